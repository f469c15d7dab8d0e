/* The op `await`, whose name and attribute `lambda` are Python keywords. Each pass sets x[0] to 1 and waits
 * for another thread to set x[1]; its result is then x[1] times `lambda`. Tensors are two contiguous doubles.
 * With `address`, the doubles there stand for x, so that a plan's dry run reaches them too.
 */
#include <stddef.h>
#include <tensorops/plugin.h>
#include <time.h>

enum { PATIENCE_SECONDS = 60 }; /* only so that a failing test ends */

static tops_error* infer(const tops_call* call) {
  const int64_t shape[] = {2};
  call->host->set_output(call, 0, TOPS_FLOAT64, 1, shape);
  return NULL;
}

static tops_error* run(const tops_call* call) {
  const tops_attr* address = call->attrs[1];
  volatile double* x = call->inputs[0]->data;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  if (address->type == TOPS_ATTR_INT) x = (double*)(intptr_t)address->integer;
  double* result = (call->pass == TOPS_FORWARD ? call->outputs : call->input_grads)[0]->data;
  const time_t deadline = time(NULL) + PATIENCE_SECONDS;
  x[0] = 1;
  while (x[1] == 0) {
    if (time(NULL) > deadline) return call->host->error(TOPS_ERROR_INTERNAL, "no other thread answered");
  }
  result[0] = result[1] = x[1] * call->attrs[0]->real;
  return NULL;
}

static const tops_slot_info input = {.size = sizeof(tops_slot_info),
                                     .flags = TOPS_SLOT_DIFFERENTIABLE,
                                     .name = "x",
                                     .needs_output_grads = 1,
                                     .needs_inputs = 1};
static const tops_slot_info output = {
    .size = sizeof(tops_slot_info), .flags = TOPS_SLOT_DIFFERENTIABLE, .name = "out"};
static const tops_attr_info attrs[] = {
    {.size = sizeof(tops_attr_info), .type = TOPS_ATTR_FLOAT, .name = "lambda", .required = 1},
    {.size = sizeof(tops_attr_info), .type = TOPS_ATTR_INT, .name = "address"}};
static const tops_op_info info = {.size = sizeof(tops_op_info),
                                  .flags = TOPS_OP_DIFFERENTIABLE,
                                  .name = "await",
                                  .family = "probe",
                                  .doc = "Has \"\"\" and \\N in its text, which a stub must escape.",
                                  .input_count = 1,
                                  .output_count = 1,
                                  .attr_count = 2};
static const tops_op_def op = {.size = sizeof(tops_op_def),
                               .info = &info,
                               .inputs = &input,
                               .outputs = &output,
                               .attrs = attrs,
                               .infer = infer};
static const tops_kernel kernel = {
    .size = sizeof(tops_kernel), .op = "await", .forward = run, .backward = run};
static const tops_backend_def backend = {.size = sizeof(tops_backend_def),
                                         .name = "handshake",
                                         .device_type = "cpu",
                                         .kernels = &kernel,
                                         .kernel_count = 1};
static const tops_plugin description = {.size = sizeof(tops_plugin),
                                        .abi_version = TOPS_ABI_VERSION,
                                        .name = "handshake",
                                        .ops = &op,
                                        .backends = &backend,
                                        .op_count = 1,
                                        .backend_count = 1};

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  (void)host;
  *plugin = &description;
  return NULL;
}
