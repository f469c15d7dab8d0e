// Scopes. They only keep results and errors, and leave the work to the other functions of the C API.
#include <tensorops/scope.h>

#include <algorithm>
#include <vector>

#include "barrier.h"
#include "core/stream.h"
#include "layout/axes.h"

using namespace tops;

struct tops_scope {
  struct Entry {
    void (*release)(void*);
    void* handle;
  };

  tops_scope(tops_scope* around, tops_stream* on)
      : outer(around), root(around ? around->root : this), stream(on) {}
  tops_scope(const tops_scope&) = delete;
  tops_scope& operator=(const tops_scope&) = delete;
  ~tops_scope() {
    tops_scope_clear(this);
    tops_graph_release(own_graph);
  }

  tops_scope* outer;
  tops_scope* root;  // the outermost, whose `error` is that of them all
  tops_stream* stream;
  tops_graph* own_graph = nullptr;
  OwnedError error;
  std::vector<Entry> entries;  // oldest first
  tops_tensor* slot = nullptr;
};

namespace {

constexpr tops_error kNoScope = {TOPS_ERROR_MEMORY, true, "out of memory"};

template <class T, void (*Release)(T*)> void release_as(void* handle) { Release(static_cast<T*>(handle)); }
constexpr auto kReleaseTensor = release_as<tops_tensor, tops_tensor_release>;
void delete_scope(void* scope) { delete static_cast<tops_scope*>(scope); }

// Runs `body` unless the scope has an error, and keeps what it throws.
template <class Body> bool attempt(tops_scope* scope, Body body) { return TOPS_TRY(scope, api(body)) != 0; }

// The same for a body that returns a value, which is zero after an error.
template <class Body> auto value_of(tops_scope* scope, Body body) {
  decltype(body()) value{};
  attempt(scope, [&] { value = body(); });
  return value;
}

// And for one that returns a TensorRef, which the scope takes over.
template <class Body> tops_tensor* tensor_of(tops_scope* scope, Body body) {
  return tops_scope_own(scope, value_of(scope, body).release());
}

// For a call that may set the null entries of `results` to new tensors. Each gets its entry in the scope
// first, so that nothing can fail once the call has done its work.
template <class Call> bool fill(tops_scope* scope, tops_tensor** results, int32_t count, Call call) {
  if (tops_scope_ok(scope) == 0) return false;
  auto& entries = scope->entries;
  const auto first = std::ssize(entries);
  attempt(scope, [&] {
    for (int32_t i = 0; results != nullptr && i < count; ++i) {
      if (results[i] == nullptr) entries.push_back({kReleaseTensor, &results[i]});
    }
    check(call());
  });
  for (auto entry = entries.begin() + first; entry != entries.end(); ++entry)
    entry->handle = *static_cast<tops_tensor**>(entry->handle);
  return tops_scope_ok(scope) != 0;
}

void free_nested(tops_scope* scope) {
  auto& entries = scope->outer->entries;
  // From the end, where it usually is.
  const auto entry = std::ranges::find(entries.rbegin(), entries.rend(), scope, &tops_scope::Entry::handle);
  entries.erase(std::next(entry).base());
  delete scope;
}

// Null if it has none, which is then the scope's error.
tops_graph* recording_graph(tops_scope* scope, const char* function) {
  return value_of(scope, [&] {
    tops_graph* graph = tops_scope_graph(scope);
    if (graph == nullptr)
      fail(TOPS_ERROR_ARGUMENT, function, " needs a scope that records, as from tops_scope_enter_graph");
    return graph;
  });
}

const tops_tensor& require_dense(const tops_tensor* tensor) {
  if (require(tensor, "tensor").kind != TOPS_KIND_DENSE)
    fail(TOPS_ERROR_ARGUMENT, "only a dense tensor can be read, not a scalar, a symbol or a shape-only one");
  return *tensor;
}

TensorRef copy_to(const tops_device* device, tops_dtype dtype, const tops_tensor& x, tops_stream* stream) {
  TensorRef copy = create_tensor(device_or_cpu(device), dtype, x.own_shape);
  tops_command* made = nullptr;
  check(tops_command_create(TOPS_BUILT_IN "copy", nullptr, 0, &made));
  const std::unique_ptr<tops_command, decltype(&tops_command_release)> command(made, tops_command_release);
  const tops_tensor* input = &x;
  tops_tensor* output = copy.get();
  check(tops_forward(command.get(), stream, &input, 1, &output, 1, 0));
  return copy;
}

// Waits for the scope's stream, and returns the one that can copy `x` to the CPU.
tops_stream* reading_stream(const tops_scope& scope, const tops_tensor& x) {
  check(tops_stream_wait(scope.stream));
  return x.device == tops_stream_device(scope.stream) || x.device != &kCpu ? scope.stream : nullptr;
}

TensorRef copy_to_cpu(tops_dtype dtype, const tops_tensor& x, tops_stream* stream) {
  TensorRef copy = copy_to(nullptr, dtype, x, stream);
  check(tops_stream_wait(stream));
  return copy;
}

template <class T> T item(tops_scope* scope, const tops_tensor* tensor, tops_dtype dtype) {
  return value_of(scope, [&] {
    const tops_tensor& x = require_dense(tensor);
    if (x.count != 1) fail(TOPS_ERROR_SHAPE, "an item needs one element, but the shape is ", x.own_shape);
    return *static_cast<const T*>(copy_to_cpu(dtype, x, reading_stream(*scope, x))->data);
  });
}

}  // namespace

// ---- Beginning and ending --------------------------------------------------------------------------------

tops_scope* tops_scope_begin(tops_stream* stream) {
  return api_getter([&] { return new tops_scope(nullptr, stream); });
}

tops_error* tops_scope_end(tops_scope* scope) {
  if (scope != nullptr && scope->outer == nullptr) return std::unique_ptr<tops_scope>(scope)->error.release();
  const tops_error* error = tops_scope_error(scope);
  tops_error* copy = error != nullptr ? make_error(error->code, error->message) : nullptr;
  if (scope != nullptr) free_nested(scope);
  return copy;
}

void tops_scope_clear(tops_scope* scope) {
  if (scope == nullptr) return;
  tops_tensor_release(std::exchange(scope->slot, nullptr));
  for (auto& entries = scope->entries; !entries.empty(); entries.pop_back())
    entries.back().release(entries.back().handle);
}

tops_stream* tops_scope_stream(const tops_scope* scope) { return scope ? scope->stream : nullptr; }

tops_graph* tops_scope_graph(const tops_scope* scope) {
  return scope && scope->stream ? scope->stream->graph() : nullptr;
}

// ---- Nested scopes ---------------------------------------------------------------------------------------

tops_scope* tops_scope_enter(tops_scope* scope) {
  return tops_scope_enter_stream(scope, tops_scope_stream(scope));
}

// It is made after an error too, since a null one would report a lack of memory in place of that error.
tops_scope* tops_scope_enter_stream(tops_scope* scope, tops_stream* stream) {
  if (scope == nullptr) return nullptr;
  tops_scope* entered = nullptr;
  tops_error* error = api([&] {
    auto nested = std::make_unique<tops_scope>(scope, stream);
    scope->entries.push_back({delete_scope, nested.get()});
    entered = nested.release();
  });
  tops_scope_check(scope, error);
  return entered;
}

tops_scope* tops_scope_enter_graph(tops_scope* scope) {
  tops_scope* nested = tops_scope_enter(scope);
  if (nested == nullptr) return nullptr;
  TOPS_TRY(nested, tops_graph_create(tops_stream_device(nested->stream), &nested->own_graph));
  nested->stream = tops_graph_stream(nested->own_graph);
  return nested;
}

tops_tensor* tops_scope_leave(tops_scope* scope, tops_tensor* result) {
  if (scope == nullptr || scope->outer == nullptr) {
    tops_scope_fail(scope, TOPS_ERROR_ARGUMENT, "only a nested scope can be left; use tops_scope_end");
    return nullptr;
  }
  tops_scope* outer = scope->outer;
  tops_tensor_retain(result);
  free_nested(scope);
  return tops_scope_own(outer, result);
}

// ---- Errors ----------------------------------------------------------------------------------------------

int32_t tops_scope_ok(const tops_scope* scope) { return tops_scope_error(scope) == nullptr; }

const tops_error* tops_scope_error(const tops_scope* scope) {
  return scope ? scope->root->error.get() : &kNoScope;
}

int32_t tops_scope_check(tops_scope* scope, tops_error* error) {
  OwnedError owned(error);
  if (scope != nullptr && !scope->root->error) scope->root->error = std::move(owned);
  return tops_scope_ok(scope);
}

void tops_scope_fail(tops_scope* scope, tops_code code, const char* message) {
  TOPS_TRY(scope, make_error(code, message));
}

// ---- Any other call --------------------------------------------------------------------------------------

tops_tensor** tops_scope_slot(tops_scope* scope) { return scope ? &scope->slot : nullptr; }

tops_tensor* tops_scope_take(tops_scope* scope, tops_error* error) {
  tops_scope_check(scope, error);
  return scope ? tops_scope_own(scope, std::exchange(scope->slot, nullptr)) : nullptr;
}

tops_tensor* tops_scope_own(tops_scope* scope, tops_tensor* tensor) {
  return static_cast<tops_tensor*>(tops_scope_defer(scope, kReleaseTensor, tensor));
}

void* tops_scope_defer(tops_scope* scope, void (*release)(void* handle), void* handle) {
  if (release == nullptr) tops_scope_fail(scope, TOPS_ERROR_ARGUMENT, "release is null");
  if (release == nullptr || handle == nullptr) return nullptr;
  if (attempt(scope, [&] { scope->entries.push_back({release, handle}); })) return handle;
  release(handle);
  return nullptr;
}

int32_t tops_scope_forward(tops_scope* scope, const tops_command* command, const tops_tensor* const* inputs,
                           int32_t input_count, tops_tensor** outputs, int32_t output_count,
                           uint64_t wanted) {
  return fill(scope, outputs, output_count, [&] {
    return tops_forward(command, scope->stream, inputs, input_count, outputs, output_count, wanted);
  });
}

// ---- Making tensors --------------------------------------------------------------------------------------

tops_tensor* tops_scope_bool(tops_scope* scope, int32_t value) {
  return TOPS_MAKE(scope, tops_scalar_bool, value);
}
tops_tensor* tops_scope_int(tops_scope* scope, int64_t value) {
  return TOPS_MAKE(scope, tops_scalar_int, value);
}
tops_tensor* tops_scope_uint(tops_scope* scope, uint64_t value) {
  return TOPS_MAKE(scope, tops_scalar_uint, value);
}
tops_tensor* tops_scope_float(tops_scope* scope, double value) {
  return TOPS_MAKE(scope, tops_scalar_float, value);
}
tops_tensor* tops_scope_complex(tops_scope* scope, double real, double imag) {
  return TOPS_MAKE(scope, tops_scalar_complex, real, imag);
}

tops_tensor* tops_scope_create(tops_scope* scope, tops_dtype dtype, int32_t rank, const int64_t* shape) {
  return TOPS_MAKE(scope, tops_tensor_create, tops_stream_device(tops_scope_stream(scope)), dtype, rank,
                   shape);
}

tops_tensor* tops_scope_wrap(tops_scope* scope, void* data, tops_dtype dtype, int32_t rank,
                             const int64_t* shape) {
  return TOPS_MAKE(scope, tops_tensor_wrap, data, dtype, rank, shape, nullptr, nullptr);
}

tops_tensor* tops_scope_shape_only(tops_scope* scope, tops_dtype dtype, int32_t rank, const int64_t* shape) {
  return TOPS_MAKE(scope, tops_tensor_shape_only, dtype, rank, shape);
}

tops_tensor* tops_scope_constant(tops_scope* scope, const tops_tensor* tensor) {
  return TOPS_MAKE(scope, tops_tensor_constant, tops_scope_stream(scope), tensor);
}

tops_tensor* tops_scope_to_device(tops_scope* scope, tops_tensor* tensor) {
  return tensor_of(scope, [&] {
    const tops_tensor& x = require(tensor, "tensor");
    const tops_device* device = tops_stream_device(scope->stream);
    if (x.kind != TOPS_KIND_DENSE || x.device == device) return TensorRef::share(tensor);
    return copy_to(device, x.dtype, x, scope->stream);
  });
}

// ---- Views -----------------------------------------------------------------------------------------------

tops_tensor* tops_scope_reshape(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                const int64_t* shape) {
  return TOPS_MAKE(scope, tops_tensor_reshape, tensor, rank, shape);
}

tops_tensor* tops_scope_reshape_or_copy(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                        const int64_t* shape) {
  return TOPS_MAKE(scope, tops_tensor_reshape_or_copy, tops_scope_stream(scope), tensor, rank, shape);
}

tops_tensor* tops_scope_transpose(tops_scope* scope, const tops_tensor* tensor, int64_t axis,
                                  int64_t other_axis) {
  return TOPS_MAKE(scope, tops_tensor_transpose, tensor, axis, other_axis);
}

tops_tensor* tops_scope_permute(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                const int64_t* axes) {
  return TOPS_MAKE(scope, tops_tensor_permute, tensor, rank, axes);
}

tops_tensor* tops_scope_slice(tops_scope* scope, const tops_tensor* tensor, int64_t axis, int64_t start,
                              int64_t stop, int64_t step) {
  return TOPS_MAKE(scope, tops_tensor_slice, tensor, axis, start, stop, step);
}

tops_tensor* tops_scope_broadcast(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                  const int64_t* shape) {
  return TOPS_MAKE(scope, tops_tensor_broadcast, tensor, rank, shape);
}

tops_tensor* tops_scope_flip(tops_scope* scope, const tops_tensor* tensor, int64_t axis) {
  return TOPS_MAKE(scope, tops_tensor_flip, tensor, axis);
}

// ---- Reading results -------------------------------------------------------------------------------------

int64_t tops_scope_extent(tops_scope* scope, const tops_tensor* tensor, int64_t axis) {
  return value_of(scope, [&] {
    const Dims& shape = require(tensor, "tensor").own_shape;
    return shape[resolve_axis(axis, shape)];
  });
}

tops_tensor* tops_scope_to_cpu(tops_scope* scope, tops_tensor* tensor) {
  return tensor_of(scope, [&] {
    const tops_tensor& x = require_dense(tensor);
    tops_stream* stream = reading_stream(*scope, x);
    if (x.device == &kCpu && x.contiguous) return TensorRef::share(tensor);
    return copy_to_cpu(x.dtype, x, stream);
  });
}

int64_t tops_scope_item_int(tops_scope* scope, const tops_tensor* tensor) {
  return item<int64_t>(scope, tensor, TOPS_INT64);
}

// Through float32 where that is exact, since a build or a device may lack float64.
double tops_scope_item_float(tops_scope* scope, const tops_tensor* tensor) {
  return holding_float(tops_tensor_dtype(tensor), TOPS_FLOAT32) == TOPS_FLOAT32
             ? item<float>(scope, tensor, TOPS_FLOAT32)
             : item<double>(scope, tensor, TOPS_FLOAT64);
}

// ---- Recording -------------------------------------------------------------------------------------------

tops_tensor* tops_scope_input(tops_scope* scope, const tops_tensor* like) {
  tops_graph* graph = recording_graph(scope, __func__);
  const auto add = tops_tensor_kind(like) == TOPS_KIND_SCALAR ? tops_graph_scalar : tops_graph_input;
  return TOPS_MAKE(scope, add, graph, like);
}

tops_tensor* tops_scope_name_axis(tops_scope* scope, tops_tensor* symbol, int64_t axis, const char* name) {
  tops_graph* graph = recording_graph(scope, __func__);
  return TOPS_TRY(scope, tops_graph_name_axis(graph, symbol, axis, name)) ? symbol : nullptr;
}

int64_t tops_scope_size(tops_scope* scope, const char* expression) {
  tops_graph* graph = recording_graph(scope, __func__);
  int64_t size = 0;
  TOPS_TRY(scope, tops_graph_size(graph, expression, &size));
  return size;
}

tops_tensor* tops_scope_bind(tops_scope* scope, const tops_tensor* tensor) {
  tops_graph* graph = recording_graph(scope, __func__);
  return TOPS_MAKE(scope, tops_graph_bind, graph, tensor);
}

tops_tensor* tops_scope_detach(tops_scope* scope, const tops_tensor* tensor) {
  tops_graph* graph = recording_graph(scope, __func__);
  return TOPS_MAKE(scope, tops_graph_detach, graph, tensor);
}

int32_t tops_scope_output(tops_scope* scope, const tops_tensor* tensor) {
  tops_graph* graph = recording_graph(scope, __func__);
  return TOPS_TRY(scope, tops_graph_output(graph, tensor));
}

int32_t tops_scope_grad(tops_scope* scope, const tops_tensor* result, const tops_tensor* seed,
                        tops_tensor* const* by, int32_t count, tops_tensor** grads) {
  tops_graph* graph = recording_graph(scope, __func__);
  if (grads != nullptr) std::fill_n(grads, count, nullptr);
  return fill(scope, grads, count, [&] { return tops_graph_grad(graph, result, seed, by, count, grads); });
}

// ---- Plans -----------------------------------------------------------------------------------------------

tops_plan* tops_scope_compile(tops_scope* scope, const tops_graph* graph,
                              const tops_compile_options* options) {
  tops_plan* plan = nullptr;
  TOPS_TRY(scope, tops_graph_compile(graph, tops_scope_stream(scope), options, &plan));
  return static_cast<tops_plan*>(tops_scope_defer(scope, release_as<tops_plan, tops_plan_release>, plan));
}

int32_t tops_scope_run(tops_scope* scope, tops_plan* plan, tops_tensor* const* inputs, int32_t input_count,
                       tops_tensor** outputs, int32_t output_count) {
  return fill(scope, outputs, output_count,
              [&] { return tops_plan_run(plan, inputs, input_count, outputs, output_count); });
}
