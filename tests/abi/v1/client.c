/* A program as version 1 had them written, which calls every function of that version and uses the plugin
 * beside it. It is built against the stored headers, and like them is never edited. It writes its files in
 * the current folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorops/communicator.h>
#include <tensorops/graph.h>
#include <tensorops/io.h>
#include <tensorops/ops.h>

static void expect(int holds, const char* what, const char* why) {
  if (holds) return;
  fprintf(stderr, "FAILED: %s %s\n", what, why);
  exit(1);
}

static void expect_code(tops_error* error, tops_code code, const char* what) {
  expect(tops_error_code(error) == code, what, tops_error_message(error));
  tops_error_release(error);
}

#define EXPECT(condition) expect(condition, #condition, "")
#define REFUSED(call, code) expect_code(call, code, #call)
#define OK(call) REFUSED(call, TOPS_OK)
#define SAME(a, b) EXPECT(strcmp(a, b) == 0)
#define HOLDS(tensor, ...) \
  EXPECT(holds(tensor, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float)))
#define IN(...) \
  (const tops_tensor*[]) { __VA_ARGS__ }

/* Every tensor has a place here, and is released at the end. */
static tops_tensor* made[100];
static int made_count;
static tops_tensor** next(void) { return &made[made_count++]; }
static tops_tensor* last(void) { return made[made_count - 1]; }

static int holds(const tops_tensor* tensor, const float* values, size_t count) {
  tops_tensor* copy = NULL;
  OK(tops_copy(NULL, tensor, &copy, NULL));
  const int same = (size_t)tops_tensor_count(copy) == count && tops_tensor_dtype(copy) == TOPS_FLOAT32 &&
                   memcmp(tops_tensor_data(copy), values, count * sizeof(float)) == 0;
  tops_tensor_release(copy);
  return same;
}

static const int64_t three[] = {3};
static float x_data[] = {2, 3, 4}, y_data[] = {5};
static tops_tensor *x, *y;
static int releases;
static void count_release(void* context) { ++*(int*)context; }

static void use_tensors(void) {
  tops_dtype dtype = TOPS_DTYPE_NONE;
  OK(tops_dtype_find("float32", &dtype));
  EXPECT(dtype == TOPS_FLOAT32 && tops_dtype_size(dtype) == 4 && tops_dtype_enabled(dtype));
  SAME(tops_dtype_name(TOPS_FLOAT8_E5M2), "float8_e5m2");

  const tops_wrap_options options = {sizeof options, 1, NULL, 0, count_release, &releases};
  OK(tops_tensor_wrap(x_data, dtype, 1, three, NULL, &options, next()));
  x = last();
  OK(tops_tensor_wrap(y_data, dtype, 1, (int64_t[]){1}, NULL, NULL, next()));
  y = last();
  EXPECT(tops_tensor_kind(x) == TOPS_KIND_DENSE && tops_tensor_is_read_only(x) &&
         tops_tensor_byte_offset(x) == 0);
  SAME(tops_device_name(tops_tensor_device(x)), "cpu");
  *next() = tops_tensor_retain(x);

  OK(tops_tensor_broadcast(x, 2, (int64_t[]){2, 3}, next()));
  tops_tensor* view = last();
  OK(tops_tensor_permute(view, 2, (int64_t[]){1, 0}, next()));
  view = last();
  OK(tops_tensor_slice(view, 0, 0, 3, 2, next()));
  view = last();
  OK(tops_tensor_flip(view, 0, next()));
  view = last();
  EXPECT(tops_tensor_rank(view) == 2 && tops_tensor_shape(view)[0] == 2 &&
         tops_tensor_strides(view)[0] == -2);
  EXPECT(!tops_tensor_is_contiguous(view));
  REFUSED(tops_tensor_reshape(view, 1, (int64_t[]){5}, next()), TOPS_ERROR_SHAPE);

  struct DLManagedTensorVersioned* managed = NULL;
  OK(tops_tensor_to_dlpack(view, &managed));
  OK(tops_tensor_from_dlpack(managed, next()));
  HOLDS(last(), 4, 4, 2, 2);

  tops_tensor **yes = next(), **less = next(), **more = next();
  OK(tops_scalar_bool(1, yes));
  OK(tops_scalar_int(-1, less));
  OK(tops_scalar_uint(7, more));
  OK(tops_multiply(NULL, x, *yes, next(), NULL));
  HOLDS(last(), 2, 3, 4);
  OK(tops_multiply(NULL, x, *less, next(), NULL));
  HOLDS(last(), -2, -3, -4);
  OK(tops_add(NULL, x, *more, next(), NULL));
  HOLDS(last(), 9, 10, 11);
}

static void use_helpers(void) {
  OK(tops_distance(NULL, x, y, next(), &(tops_distance_options){.metric = "minkowski", .p = TOPS_SET(1)}));
  HOLDS(last(), 6);
  OK(tops_topk(NULL, x, 2, next(), NULL, &(tops_topk_options){.largest = TOPS_SET(0)}));
  HOLDS(last(), 2, 3);
  OK(tops_concat(NULL, IN(x, y), 2, next(), NULL));
  HOLDS(last(), 2, 3, 4, 5);
  OK(tops_multiply_backward(NULL, x, x, y, NULL, NULL, next(), NULL));
  HOLDS(last(), 29);

  EXPECT(tops_communicator_size(TOPS_ALONE) == 1 && tops_communicator_rank(TOPS_ALONE) == 0);
  OK(tops_all_reduce(NULL, x, TOPS_ALONE, next(), NULL));
  HOLDS(last(), 2, 3, 4);
  REFUSED(tops_communicator_create(&(tops_communicator_options){0, 0, NULL, NULL}, &(tops_communicator){0}),
          TOPS_ERROR_ARGUMENT);
  tops_communicator_release(TOPS_ALONE);
}

static void use_registry(void) {
  EXPECT(strncmp(tops_version(), "1.", 2) == 0);
  const tops_plugin_info* plugin = tops_plugin_at(tops_plugin_count() - 1);
  SAME(plugin->detail, "v1");
  EXPECT(plugin->loaded && tops_backend_at(tops_backend_count() - 1)->name != NULL);

  const tops_op* op = NULL;
  REFUSED(tops_op_find("v1_scal", &op), TOPS_ERROR_NOT_FOUND);
  OK(tops_op_find("v1_scale", &op));
  const tops_op_info* info = tops_op_describe(op);
  EXPECT(info->flags == TOPS_OP_DIFFERENTIABLE && info->input_count == 2 && info->backward_ulps == 2);
  EXPECT(tops_op_input(op, 1)->needs_inputs == 3 && tops_op_output(op, 0)->in_place == 1);
  EXPECT(tops_op_attr(op, 0)->default_value->real == 2 && !tops_op_decomposes(op, TOPS_FORWARD));
  const tops_backend_info* backend = tops_op_backend(op, TOPS_BACKWARD, 0);
  EXPECT(backend->priority == 5 && backend->flags == TOPS_BACKEND_FLUSHES_SUBNORMALS);
  SAME(backend->origin, plugin->path);
  EXPECT(tops_op_at(tops_op_count() - 1) != NULL);
}

static void run_plain(const char* op) {
  tops_command* command = NULL;
  OK(tops_command_create(op, NULL, 0, &command));
  SAME(tops_op_describe(tops_command_op(command))->name, op);
  OK(tops_forward(command, NULL, IN(x), 1, next(), 1, 0));
  tops_command_release(command);
}

static void run_in_turn(void* calls, int32_t count, void (*task)(void* context, int32_t i), void* context) {
  ++*(int*)calls;
  for (int32_t i = 0; i < count; ++i) task(context, i);
}

static void use_commands(const tops_command* scale) {
  run_plain("v1_fourth");
  HOLDS(last(), 16, 81, 256);
  run_plain("v1_head");
  HOLDS(last(), 2, 3);

  int calls = 0;
  tops_stream* stream = NULL;
  tops_command* kept = NULL;
  OK(tops_stream_create(
      &(tops_stream_options){sizeof(tops_stream_options), 3, NULL, run_in_turn, &calls, NULL, 0}, &stream));
  OK(tops_command_with_backend(scale, "v1-cpu", &kept));
  OK(tops_scalar_float(0.5, next()));
  const tops_tensor* half = last();
  OK(tops_forward(kept, stream, IN(x, half), 2, next(), 1, 0));
  HOLDS(last(), 10, 15, 20);
  EXPECT(calls == 1 && tops_stream_threads(stream) == 3);
  tops_command_release(kept);
  tops_stream_release(stream);

  /* A later library knows of more fields, and may not write them. */
  tops_needs needs[2] = {{sizeof(tops_needs), 0, 0, 0, 0}, {77, 0, 0, 0, 0}};
  OK(tops_backward_needs(scale, 2, needs));
  EXPECT(needs[0].output_grads == 1 && needs[0].inputs == 3 && needs[0].outputs == 0 && needs[1].size == 77);
  tops_tensor **dx = next(), **dy = next();
  OK(tops_backward(scale, NULL, IN(x), 1, IN(x, y), 2, NULL, 0, dx, 2, 3, 0));
  OK(tops_backward(scale, NULL, IN(x), 1, IN(x, y), 2, NULL, 0, dx, 2, 3, 2));
  HOLDS(*dx, 100, 150, 200);
  HOLDS(*dy, 580);

  OK(tops_tensor_shape_only(TOPS_FLOAT32, 1, (int64_t[]){9}, next()));
  const tops_tensor* nine = last();
  OK(tops_infer(scale, IN(nine, y), 2, next(), 1));
  EXPECT(tops_tensor_kind(last()) == TOPS_KIND_SHAPE && tops_tensor_count(last()) == 9);
}

static void use_device(const tops_command* scale) {
  const tops_device* device = NULL;
  tops_stream *stream = NULL, *wrapped = NULL;
  tops_event* event = NULL;
  int32_t done = 0;
  OK(tops_device_find("v1:1", &device));
  tops_stream_options options = {sizeof options, 0, device, NULL, NULL, NULL, 0};
  OK(tops_stream_create(&options, &stream));
  options.native = &done;
  options.wrap_native = 1;
  OK(tops_stream_create(&options, &wrapped));
  EXPECT(tops_stream_native(wrapped) == &done && tops_stream_device(stream) == device);

  tops_tensor **there = next(), **back = next(), **first = next(), **result = next();
  OK(tops_tensor_create(device, TOPS_FLOAT32, 1, three, there));
  OK(tops_tensor_create_pinned(device, TOPS_FLOAT32, 1, three, back));
  OK(tops_copy(stream, x, there, NULL));
  OK(tops_tensor_slice(*there, 0, 1, 2, 1, first));
  OK(tops_forward(scale, stream, IN(*there, *first), 2, result, 1, 0));
  OK(tops_event_record(stream, &event));
  OK(tops_stream_wait_event(wrapped, event));
  OK(tops_event_wait(event));
  OK(tops_event_query(event, &done));
  OK(tops_copy(wrapped, *result, back, NULL));
  OK(tops_stream_wait(wrapped));
  EXPECT(done == 1);
  HOLDS(*back, -60, -90, -120);
  tops_event_release(event);
  tops_stream_release(wrapped);
  tops_stream_release(stream);
}

static void use_graphs(const tops_command* scale) {
  tops_graph* graph = NULL;
  tops_plan* plan = NULL;
  const char* dot = NULL;
  tops_tensor **input = next(), **weight = next(), **fixed = next(), **product = next(), **sum = next();
  OK(tops_graph_create(NULL, &graph));
  OK(tops_graph_input(graph, x, input));
  OK(tops_graph_bind(graph, y, weight));
  OK(tops_graph_detach(graph, *weight, fixed));
  OK(tops_forward(scale, tops_graph_stream(graph), IN(*input, *weight), 2, product, 1, 0));
  OK(tops_add(tops_graph_stream(graph), *product, *fixed, sum, NULL));
  OK(tops_graph_grad(graph, *sum, NULL, IN(*weight), 1, next()));
  EXPECT(tops_tensor_graph(last()) == graph);
  OK(tops_graph_output(graph, *sum));
  OK(tops_graph_output(graph, last()));
  OK(tops_graph_compile(graph, NULL, &(tops_compile_options){sizeof(tops_compile_options), 1}, &plan));
  tops_graph_release(graph);

  const tops_plan_info* info = tops_plan_describe(plan);
  EXPECT(info->input_count == 1 && info->output_count == 2 && info->step_count == info->command_count);
  tops_tensor **value = next(), **gradient = next();
  OK(tops_plan_run(plan, IN(x), 1, value, 2));
  HOLDS(*value, 105, 155, 205);
  HOLDS(*gradient, 90);
  OK(tops_plan_dot(plan, &dot));
  EXPECT(strstr(dot, "v1_scale") != NULL);
  tops_plan_release(plan);
}

static void use_files(void) {
  OK(tops_npy_save("x.npy", x));
  OK(tops_npy_load("x.npy", next()));
  HOLDS(last(), 2, 3, 4);
  OK(tops_npy_load_rows("x.npy", 1, 3, next()));
  HOLDS(last(), 3, 4);
  OK(tops_npy_describe("x.npy", next()));
  EXPECT(tops_tensor_count(last()) == 3);

  const char *names[] = {"y", "x"}, *key = "made by", *value = "v1";
  tops_safetensors* file = NULL;
  REFUSED(tops_safetensors_open("x.npy", &file), TOPS_ERROR_FORMAT);
  OK(tops_safetensors_save("x.safetensors", names, IN(y, x), 2, &key, &value, 1));
  OK(tops_safetensors_open("x.safetensors", &file));
  EXPECT(tops_safetensors_count(file) == 2 && tops_safetensors_has(file, "y"));
  EXPECT(tops_safetensors_metadata_count(file) == 1);
  SAME(tops_safetensors_metadata(file, tops_safetensors_metadata_key(file, 0)), value);
  OK(tops_safetensors_tensor(file, tops_safetensors_name(file, 0), next()));
  tops_safetensors_release(file);
  HOLDS(last(), 2, 3, 4);
}

int main(void) {
  use_tensors();
  use_helpers();
  use_registry();
  const tops_attr gain = {sizeof gain, TOPS_ATTR_FLOAT, "gain", 0, 10, NULL, NULL, 0};
  tops_command* scale = NULL;
  OK(tops_command_create("v1_scale", &gain, 1, &scale));
  use_commands(scale);
  use_device(scale);
  use_graphs(scale);
  tops_command_release(scale);
  use_files();

  EXPECT(releases == 0);
  for (int i = 0; i < made_count; ++i) tops_tensor_release(made[i]);
  EXPECT(releases == 1);
  return 0;
}
