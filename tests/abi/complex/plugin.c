/* A plugin of version 1.0, which knows no complex type. It is asked first for the ops that complex calls are
 * made of, and fails the call if it is shown a type that it does not know. Otherwise it declines. Its op
 * `calls_seen` gives the number of calls that it has declined. */
#include <stddef.h>
#include <tensorops/plugin.h>

static int64_t seen;

static int has_new_type(const tops_operand* const* operands, int32_t count) {
  for (int32_t i = 0; operands && i < count; ++i) {
    if (operands[i] && operands[i]->dtype > TOPS_FLOAT8_E5M2) return 1;
  }
  return 0;
}

static tops_error* check_types(const tops_call* call) {
  const int is_new =
      has_new_type(call->inputs, call->input_count) || has_new_type(call->input_grads, call->input_count) ||
      has_new_type(call->outputs, call->output_count) || has_new_type(call->output_grads, call->output_count);
  return is_new ? call->host->error(TOPS_ERROR_INTERNAL, "the old plugin was shown a new type") : NULL;
}

static tops_error* watch(const tops_call* call) {
  tops_error* error = check_types(call);
  ++seen;
  return error ? error : call->host->error(TOPS_ERROR_UNSUPPORTED, "it only watches");
}

static tops_error* infer(const tops_call* call) {
  call->host->set_output(call, 0, TOPS_INT64, 0, NULL);
  return check_types(call);
}

static tops_error* count(const tops_call* call) {
  *(int64_t*)((char*)call->outputs[0]->data + call->outputs[0]->byte_offset) = seen;
  return NULL;
}

static const tops_slot_info input = {sizeof input, 0, "x", "", 0, 0, 0, 0, 0};
static const tops_slot_info output = {sizeof output, 0, "out", "", 0, 0, 0, 0, 0};
static const tops_op_info info = {sizeof info, 0, "calls_seen", "old", "A count.", 1, 1,
                                  0,           0, NULL,         0,     0,          ""};
static const tops_op_def op = {sizeof op, &info, &input, &output, NULL, infer, count, NULL, NULL};

#define WATCH(name) \
  { sizeof(tops_kernel), name, watch, watch, NULL }
static const tops_kernel kernels[] = {
    WATCH("cast"),   WATCH("copy"),    WATCH("add"), WATCH("multiply"),  WATCH("abs"),
    WATCH("matmul"), WATCH("nonzero"), WATCH("sum"), WATCH("attention"), WATCH("rope")};
static const tops_backend_def backend = {
    sizeof backend, 1000, "old", "cpu", kernels, sizeof kernels / sizeof *kernels, 0};
static const tops_plugin description = {
    sizeof description, TOPS_ABI_VERSION, "old", &op, &backend, NULL, 1, 1, 0};

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  (void)host;
  *plugin = &description;
  return NULL;
}
