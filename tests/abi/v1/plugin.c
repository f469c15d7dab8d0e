/* A plugin as version 1 had them written, which uses every function of the host and of a driver. It is built
 * against the stored headers, and like them is never edited. It takes float32 vectors alone. */
#include <stdlib.h>
#include <string.h>
#include <tensorops/plugin.h>

static float* element(const tops_operand* x, int64_t i) {
  return (float*)((char*)x->data + x->byte_offset) + (i ? i * x->strides[0] : 0);
}

/* ---- v1_scale: gain * x * y, where y is a scalar or has one element --------------------------------------
 */

static tops_error* infer_scale(const tops_call* call) {
  const tops_operand* x = call->inputs[0];
  if (x->dtype != TOPS_FLOAT32 || x->rank != 1) return call->host->error(TOPS_ERROR_TYPE, "x is no vector");
  if (call->inputs[1]->kind == TOPS_KIND_SCALAR) call->host->set_scalar_type(call, 1, TOPS_FLOAT32);
  call->host->set_broadcast(call, 1, x->rank, x->shape);
  call->host->set_output(call, 0, x->dtype, x->rank, x->shape);
  return NULL;
}

static void scale_one(void* context, int64_t i, int32_t worker) {
  const tops_call* call = context;
  const float gain = worker < call->threads ? (float)call->attrs[0]->real * *(const float*)call->data : 0;
  const float x = *element(call->inputs[0], i), y = *element(call->inputs[1], 0);
  if (call->pass == TOPS_FORWARD) {
    *element(call->outputs[0], i) = gain * x * y;
    return;
  }
  const float g = *element(call->output_grads[0], i);
  if (call->input_grads[0]) *element(call->input_grads[0], i) = g * gain * y;
  if (call->input_grads[1]) *element(call->input_grads[1], i) = g * gain * x;
}

static tops_error* scale(const tops_call* call) {
  call->host->parallel_for(call, call->inputs[0]->shape[0], scale_one, (void*)call);
  return NULL;
}

/* ---- v1_fourth: x to the fourth, as a decomposition ------------------------------------------------------
 */

static tops_error* infer_same(const tops_call* call) {
  const int64_t unknown = -1;
  const tops_operand* x = call->inputs[0];
  call->host->set_output(call, 0, x->dtype, 1, call->op->flags & TOPS_OP_DYNAMIC_SHAPE ? &unknown : x->shape);
  return NULL;
}

static tops_error* fourth(const tops_call* call) {
  const tops_host* host = call->host;
  const tops_operand *x = call->inputs[0], *square = NULL;
  tops_error* error = host->temporary(call, x->dtype, x->rank, x->shape, &square);
  if (!error) error = host->run(call, "multiply", NULL, 0, (const tops_operand*[]){x, x}, 2, &square, 1);
  if (error) return error;
  return host->run(call, "multiply", NULL, 0, (const tops_operand*[]){square, square}, 2, call->outputs, 1);
}

/* ---- v1_head: as many elements as the first one says -----------------------------------------------------
 */

static tops_error* head(const tops_call* call) {
  const int64_t count = (int64_t)*element(call->inputs[0], 0);
  const tops_operand* out = NULL;
  tops_error* error = call->host->allocate_output(call, 0, 1, &count, &out);
  if (!error) memcpy(element(out, 0), element(call->inputs[0], 0), (size_t)count * sizeof(float));
  return error;
}

/* ---- The device "v1", which is host memory ----------------------------------------------------------------
 */

static const tops_host* the_host;
static int own_queue, an_event;

static tops_error* open_devices(int32_t* count) {
  *count = 2;
  return NULL;
}

/* The byte before the aligned memory says how far back its block starts. */
static tops_error* allocate_pinned(int32_t device, int64_t bytes, void** memory) {
  unsigned char* block = device == 1 ? malloc((size_t)bytes + 64) : NULL;
  if (!block) return the_host->error(TOPS_ERROR_MEMORY, "v1 has no memory");
  const size_t skip = 64 - (uintptr_t)block % 64;
  block[skip - 1] = (unsigned char)skip;
  *memory = block + skip;
  return NULL;
}

static void release_pinned(int32_t device, void* memory) {
  unsigned char* aligned = memory;
  if (device == 1) free(aligned - aligned[-1]);
}

static tops_error* allocate(int32_t device, void* queue, int64_t bytes, void** memory) {
  (void)queue;
  return allocate_pinned(device, bytes, memory);
}

static void release(int32_t device, void* queue, void* memory) {
  (void)queue;
  release_pinned(device, memory);
}

static tops_error* queue_wrap(int32_t device, void* native, void** queue) {
  (void)device;
  *queue = native;
  return NULL;
}

static tops_error* queue_create(int32_t device, void** queue) {
  return queue_wrap(device, &own_queue, queue);
}
static void* queue_native(void* queue) { return queue; }
static void forget(void* handle) { (void)handle; }

static tops_error* finish(void* handle) {
  return handle ? NULL : the_host->error(TOPS_ERROR_DEVICE, "v1 was given a null handle");
}

static tops_error* queue_wait_event(void* queue, void* event) {
  return finish(event == &an_event ? queue : NULL);
}

static tops_error* event_record(void* queue, void** event) {
  *event = &an_event;
  return finish(queue);
}

static tops_error* event_query(void* event, int32_t* done) {
  *done = event == &an_event;
  return NULL;
}

static tops_error* upload(void* queue, void* memory, int64_t offset, const void* host, int64_t bytes) {
  memcpy((char*)memory + offset, host, (size_t)bytes);
  return finish(queue);
}

static tops_error* download(void* queue, void* host, void* memory, int64_t offset, int64_t bytes) {
  memcpy(host, (char*)memory + offset, (size_t)bytes);
  return finish(queue);
}

static tops_error* scale_on_device(const tops_call* call) {
  for (int64_t i = 0; i < call->inputs[0]->shape[0]; ++i) scale_one((void*)call, i, 0);
  return finish(call->device_index == 1 ? call->queue : NULL);
}

/* ---- The description --------------------------------------------------------------------------------------
 */

#define SLOT(its_name) \
  { sizeof(tops_slot_info), TOPS_SLOT_DIFFERENTIABLE, its_name, "A vector.", 1, 3, 0, 0, 0 }
static const tops_slot_info scale_inputs[] = {SLOT("x"), SLOT("y")};
static const tops_slot_info scale_output = {
    sizeof scale_output, TOPS_SLOT_DIFFERENTIABLE, "out", "", 0, 0, 0, 0, 1};
static const tops_slot_info plain_input = {sizeof plain_input, 0, "x", "A vector.", 0, 0, 0, 0, 0};
static const tops_slot_info plain_output = {sizeof plain_output, 0, "out", "A vector.", 0, 0, 0, 0, 0};
static const tops_attr two = {sizeof two, TOPS_ATTR_FLOAT, "gain", 0, 2, NULL, NULL, 0};
static const tops_attr_info gain_attr = {
    sizeof gain_attr, TOPS_ATTR_FLOAT, "gain", "A factor.", &two, NULL, 0, 0};

static const tops_op_info infos[] = {
    {sizeof(tops_op_info), TOPS_OP_DIFFERENTIABLE, "v1_scale", "v1", "A product.", 2, 1, 1, 0, NULL, 1, 2,
     ""},
    {sizeof(tops_op_info), 0, "v1_fourth", "v1", "A power.", 1, 1, 0, 0, NULL, 2, 0, ""},
    {sizeof(tops_op_info), TOPS_OP_DYNAMIC_SHAPE, "v1_head", "v1", "A start.", 1, 1, 0, 0, NULL, 0, 0, ""}};

static const tops_op_def ops[] = {
    {sizeof(tops_op_def), &infos[0], scale_inputs, &scale_output, &gain_attr, infer_scale, NULL, NULL, NULL},
    {sizeof(tops_op_def), &infos[1], &plain_input, &plain_output, NULL, infer_same, fourth, NULL, NULL},
    {sizeof(tops_op_def), &infos[2], &plain_input, &plain_output, NULL, infer_same, NULL, NULL, NULL}};

/* The sign tells which backend ran. */
static const float plus = 1, minus = -1;
static const tops_kernel cpu_kernels[] = {{sizeof(tops_kernel), "v1_scale", scale, scale, &plus},
                                          {sizeof(tops_kernel), "v1_head", head, NULL, NULL}};
static const tops_kernel device_kernel = {sizeof(tops_kernel), "v1_scale", scale_on_device, NULL, &minus};

static const tops_backend_def backends[] = {
    {sizeof(tops_backend_def), 5, "v1-cpu", "cpu", cpu_kernels, 2, TOPS_BACKEND_FLUSHES_SUBNORMALS},
    {sizeof(tops_backend_def), 5, "v1-device", "v1", &device_kernel, 1, 0}};

static const tops_driver driver = {sizeof driver, TOPS_DRIVER_HANDLES,
                                   "v1",          0,
                                   open_devices,  allocate,
                                   release,       queue_create,
                                   queue_wrap,    queue_native,
                                   finish,        queue_wait_event,
                                   forget,        event_record,
                                   event_query,   finish,
                                   forget,        upload,
                                   download,      allocate_pinned,
                                   release_pinned};

static const tops_plugin description = {
    sizeof description, TOPS_ABI_VERSION, "v1", ops, backends, &driver, 3, 2, 1};

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  if (host->size < sizeof *host || host->abi_version != 1)
    return host->error(TOPS_ERROR_UNSUPPORTED, "no v1 host");
  the_host = host;
  *plugin = &description;
  return NULL;
}
