/* A plugin that adds one op with its backward: softshrink moves x towards zero by `threshold`, stopping
 * there.
 *
 * The core checks slots, shapes, types and overlap, allocates outputs and accumulates gradients. What is left
 * for a plugin is the op's description, its inference and its kernels.
 */
#include <stddef.h>
#include <tensorops/plugin.h>

/* ---- The op -------------------------------------------------------------------------------------------- */

static const tops_slot_info input = {
    .size = sizeof(tops_slot_info),
    .flags = TOPS_SLOT_DIFFERENTIABLE,
    .name = "x",
    .doc = "A float32 or float64 tensor.",
    .needs_output_grads = 1, /* bit 0: the gradient of `out` */
    .needs_inputs = 1,       /* x itself */
    .in_place = 1,
};

static const tops_slot_info output = {
    .size = sizeof(tops_slot_info),
    .flags = TOPS_SLOT_DIFFERENTIABLE,
    .name = "out",
    .doc = "Has the shape and type of x.",
    .in_place = 1,
};

static const tops_attr default_threshold = {.size = sizeof(tops_attr), .type = TOPS_ATTR_FLOAT, .real = 0.5};

static const tops_attr_info threshold_attr = {
    .size = sizeof(tops_attr_info),
    .type = TOPS_ATTR_FLOAT,
    .name = "threshold",
    .doc = "How far x moves; not negative.",
    .default_value = &default_threshold,
};

static const tops_op_info info = {
    .size = sizeof(tops_op_info),
    .flags = TOPS_OP_DIFFERENTIABLE,
    .name = "softshrink",
    .family = "activation",
    .doc = "x - threshold above the threshold, x + threshold below its negative, and 0 between.",
    .input_count = 1,
    .output_count = 1,
    .attr_count = 1,
    .forward_ulps = 1,
    .backward_ulps = 0.5,
};

static int is_supported(const tops_operand* x) {
  return x->dtype == TOPS_FLOAT32 || x->dtype == TOPS_FLOAT64;
}

static tops_error* infer(const tops_call* call) {
  const tops_operand* x = call->inputs[0];
  if (!is_supported(x)) return call->host->error(TOPS_ERROR_TYPE, "x must be float32 or float64");
  if (!(call->attrs[0]->real >= 0))
    return call->host->error(TOPS_ERROR_ARGUMENT, "threshold must be at least 0");
  call->host->set_output(call, 0, x->dtype, x->rank, x->shape);
  return NULL;
}

/* ---- Its CPU kernels ----------------------------------------------------------------------------------- */

/* Tasks are cut by shape, not by thread count, so that results cannot depend on the threads. */
enum { TASK_ELEMENTS = 16384 };

/* Where element `index`, counted in row-major order, lies. A tuned kernel would walk whole rows instead. */
static int64_t offset_of(const tops_operand* x, int64_t index) {
  int64_t offset = 0;
  for (int32_t axis = x->rank - 1; axis >= 0; --axis) {
    offset += index % x->shape[axis] * x->strides[axis];
    index /= x->shape[axis];
  }
  return offset;
}

static double load(const tops_operand* x, int64_t index) {
  const void* first = (const char*)x->data + x->byte_offset;
  const int64_t offset = offset_of(x, index);
  return x->dtype == TOPS_FLOAT32 ? ((const float*)first)[offset] : ((const double*)first)[offset];
}

static void store(const tops_operand* x, int64_t index, double value) {
  void* first = (char*)x->data + x->byte_offset;
  if (x->dtype == TOPS_FLOAT32) {
    ((float*)first)[offset_of(x, index)] = (float)value;
  } else {
    ((double*)first)[offset_of(x, index)] = value;
  }
}

typedef struct {
  const tops_call* call;
  int64_t count;
} job;

static void run_task(void* context, int64_t task, int32_t worker) {
  const job* work = context;
  const tops_call* call = work->call;
  const double threshold = call->attrs[0]->real;
  (void)worker;
  for (int64_t i = task * TASK_ELEMENTS; i < (task + 1) * TASK_ELEMENTS && i < work->count; ++i) {
    const double x = load(call->inputs[0], i);
    const int stops = x >= -threshold && x <= threshold; /* false for NaN, which so propagates */
    if (call->pass == TOPS_FORWARD) {
      store(call->outputs[0], i, stops ? 0 : x - (x > 0 ? threshold : -threshold));
    } else {
      store(call->input_grads[0], i, stops ? 0 : load(call->output_grads[0], i));
    }
  }
}

static tops_error* run(const tops_call* call) {
  /* An output gradient may have any float type. Declining leaves the call to the next backend, if there is
   * one. */
  if (call->pass == TOPS_BACKWARD && !is_supported(call->output_grads[0])) {
    return call->host->error(TOPS_ERROR_UNSUPPORTED, "the gradient must be float32 or float64");
  }
  job work = {call, 1};
  for (int32_t axis = 0; axis < call->inputs[0]->rank; ++axis) work.count *= call->inputs[0]->shape[axis];
  call->host->parallel_for(call, (work.count + TASK_ELEMENTS - 1) / TASK_ELEMENTS, run_task, &work);
  return NULL;
}

/* ---- The plugin ---------------------------------------------------------------------------------------- */

static const tops_op_def op = {
    .size = sizeof(tops_op_def),
    .info = &info,
    .inputs = &input,
    .outputs = &output,
    .attrs = &threshold_attr,
    .infer = infer,
};

static const tops_kernel kernel = {
    .size = sizeof(tops_kernel),
    .op = "softshrink",
    .forward = run,
    .backward = run,
    /* `run` touches elements only in its tasks, which do not run while a call is being prepared. */
    .prepare_forward = run,
    .prepare_backward = run,
};

static const tops_backend_def backend = {
    .size = sizeof(tops_backend_def),
    .name = "softshrink-cpu",
    .device_type = "cpu",
    .kernels = &kernel,
    .kernel_count = 1,
};

static const tops_plugin description = {
    .size = sizeof(tops_plugin),
    .abi_version = TOPS_ABI_VERSION,
    .name = "softshrink",
    .ops = &op,
    .backends = &backend,
    .op_count = 1,
    .backend_count = 1,
};

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  (void)host;
  *plugin = &description;
  return NULL;
}
