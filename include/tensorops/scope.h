/* Scopes: calls that return their results, with one check and one release at the end.
 *
 * A scope has a stream, owns the results that are made in it, and keeps the first error. From that error on,
 * every call in it does nothing and returns null or zero. So calls can nest, and need no check until the
 * program reads a result's elements or ends the scope.
 *
 * An op is called in a scope with tops_s_NAME from ops.h, as in `tops_s_relu(s, tops_s_add(s, a, b, NULL),
 * NULL)`. Everything else is here. The rules of tensorops.h hold, but for these:
 *
 * Errors     A function keeps its error in the scope. One that returns `int32_t` returns what tops_scope_ok
 *            then would. A null scope is one that could not be allocated, and holds TOPS_ERROR_MEMORY.
 * Ownership  A result lives until its scope ends or is cleared, and must not be released. To keep a tensor
 *            for longer, use tops_tensor_retain or tops_scope_leave.
 * Threads    A scope and those nested in it are for one thread at a time.
 */
#ifndef TENSOROPS_SCOPE_H
#define TENSOROPS_SCOPE_H

#include <stddef.h>
#include <tensorops/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The handle of a scope. */
typedef struct tops_scope tops_scope;

/* ---- Beginning and ending ------------------------------------------------------------------------------ */

/* Creates a scope whose calls run on `stream`, or are recorded if that is a graph's. The stream must outlive
 * the scope. The result needs no check. */
TOPS_API tops_scope* tops_scope_begin(tops_stream* stream);

/* Frees the scope and all that it owns, newest first. Returns its error, which the caller releases, or null.
 * It does not wait for a device's queued work. A nested scope gives a copy of the error, which stays. */
TOPS_API tops_error* tops_scope_end(tops_scope* scope);

/* Frees all that the scope owns, as a loop does after each turn. An error stays. */
TOPS_API void tops_scope_clear(tops_scope* scope);

/* Return the scope's stream, and the graph that it records into or null. Neither is a new reference. */
TOPS_API tops_stream* tops_scope_stream(const tops_scope* scope);
TOPS_API tops_graph* tops_scope_graph(const tops_scope* scope);

/* ---- Nested scopes ------------------------------------------------------------------------------------- */

/* A nested scope belongs to the one around it, which frees it unless it has been left or ended before. They
 * have one error between them, so an error in either stops both, and they can safely use each other's
 * results. Scopes from two calls of tops_scope_begin know nothing of each other's errors. */

/* Create a nested scope: on the same stream, on another, or on that of a new graph for the scope's device.
 * The last owns its graph. These work after an error too, and their results need no check. */
TOPS_API tops_scope* tops_scope_enter(tops_scope* scope);
TOPS_API tops_scope* tops_scope_enter_stream(tops_scope* scope, tops_stream* stream);
TOPS_API tops_scope* tops_scope_enter_graph(tops_scope* scope);

/* Frees a nested scope and all that it owns, except for `result`, which it gives to the scope around it and
 * returns. `result` may be null. A scope that is not nested stays, and gets TOPS_ERROR_ARGUMENT. */
TOPS_API tops_tensor* tops_scope_leave(tops_scope* scope, tops_tensor* result);

/* ---- Errors -------------------------------------------------------------------------------------------- */

/* Returns 1 if there has been no error. */
TOPS_API int32_t tops_scope_ok(const tops_scope* scope);

/* Returns the first error, or null. It lives as long as the scope. */
TOPS_API const tops_error* tops_scope_error(const tops_scope* scope);

/* Takes over `error`, which may be null. The scope keeps it if it is the first, and otherwise releases it. */
TOPS_API int32_t tops_scope_check(tops_scope* scope, tops_error* error);

/* Gives the scope an error of the program's own, unless it has one. The message is copied. */
TOPS_API void tops_scope_fail(tops_scope* scope, tops_code code, const char* message);

/* ---- Any other call ------------------------------------------------------------------------------------ */

/* Makes a call that returns an error, unless the scope `s` has one, and keeps its error. For example,
 * `TOPS_TRY(s, tops_npy_save(path, x))`. It evaluates `s` more than once.
 *
 * The test comes before the call's arguments are evaluated. So make an optional operand beforehand, or its
 * failure would look to the call like an omission. */
#define TOPS_TRY(s, call) tops_scope_check(s, tops_scope_ok(s) ? (call) : NULL)

/* The same for a function `f` whose last parameter receives a new tensor. It takes the other arguments, and
 * returns the tensor, which the scope owns. For example, `TOPS_MAKE(s, tops_npy_load, path)`. */
#define TOPS_MAKE(s, f, ...) tops_scope_take(s, tops_scope_ok(s) ? f(__VA_ARGS__, tops_scope_slot(s)) : NULL)

/* The two halves of TOPS_MAKE. The first returns the address of a null handle, for a call to fill. The second
 * takes over that call's error and its tensor, and returns the tensor. */
TOPS_API tops_tensor** tops_scope_slot(tops_scope* scope);
TOPS_API tops_tensor* tops_scope_take(tops_scope* scope, tops_error* error);

/* Takes over one reference to `tensor`, which may be null, and returns it. After an error it releases the
 * reference at once, and returns null. */
TOPS_API tops_tensor* tops_scope_own(tops_scope* scope, tops_tensor* tensor);

/* The same for anything else, such as memory from malloc: `release(handle)` is called when the scope frees
 * what it owns, or at once after an error. A null handle is ignored. `release` may not use the scope. */
TOPS_API void* tops_scope_defer(tops_scope* scope, void (*release)(void* handle), void* handle);

/* As tops_forward, on the scope's stream, for a command that is kept or a plugin's op. The scope owns the
 * tensors to which null entries of `outputs` are set. */
TOPS_API int32_t tops_scope_forward(tops_scope* scope, const tops_command* command,
                                    const tops_tensor* const* inputs, int32_t input_count,
                                    tops_tensor** outputs, int32_t output_count, uint64_t wanted);

/* ---- Making tensors ------------------------------------------------------------------------------------ */

/* In C, stands for the two arguments that give a rank and a shape, or a count and a list of axes. For
 * example, `tops_scope_reshape(s, x, TOPS_DIMS(-1, 8))`. */
#define TOPS_DIMS(...) (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / 8), ((int64_t[]){__VA_ARGS__})

/* Return a scalar, as tops_scalar_bool and the others do. */
TOPS_API tops_tensor* tops_scope_bool(tops_scope* scope, int32_t value);
TOPS_API tops_tensor* tops_scope_int(tops_scope* scope, int64_t value);
TOPS_API tops_tensor* tops_scope_uint(tops_scope* scope, uint64_t value);
TOPS_API tops_tensor* tops_scope_float(tops_scope* scope, double value);
TOPS_API tops_tensor* tops_scope_complex(tops_scope* scope, double real, double imag);

/* As tops_tensor_create, on the stream's device. */
TOPS_API tops_tensor* tops_scope_create(tops_scope* scope, tops_dtype dtype, int32_t rank,
                                        const int64_t* shape);

/* As tops_tensor_wrap, for row-major memory on the CPU. For strides or options, use TOPS_MAKE. */
TOPS_API tops_tensor* tops_scope_wrap(tops_scope* scope, void* data, tops_dtype dtype, int32_t rank,
                                      const int64_t* shape);

/* As tops_tensor_shape_only. */
TOPS_API tops_tensor* tops_scope_shape_only(tops_scope* scope, tops_dtype dtype, int32_t rank,
                                            const int64_t* shape);

/* As tops_tensor_constant, on the scope's stream. */
TOPS_API tops_tensor* tops_scope_constant(tops_scope* scope, const tops_tensor* tensor);

/* Returns a copy of a dense tensor on the stream's device, or the tensor itself if it needs no moving. */
TOPS_API tops_tensor* tops_scope_to_device(tops_scope* scope, tops_tensor* tensor);

/* ---- Views --------------------------------------------------------------------------------------------- */

/* As tops_tensor_reshape and tops_tensor_reshape_or_copy. */
TOPS_API tops_tensor* tops_scope_reshape(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                         const int64_t* shape);
TOPS_API tops_tensor* tops_scope_reshape_or_copy(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                                 const int64_t* shape);

/* As tops_tensor_transpose and tops_tensor_permute. */
TOPS_API tops_tensor* tops_scope_transpose(tops_scope* scope, const tops_tensor* tensor, int64_t axis,
                                           int64_t other_axis);
TOPS_API tops_tensor* tops_scope_permute(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                         const int64_t* axes);

/* As tops_tensor_slice, tops_tensor_broadcast and tops_tensor_flip. */
TOPS_API tops_tensor* tops_scope_slice(tops_scope* scope, const tops_tensor* tensor, int64_t axis,
                                       int64_t start, int64_t stop, int64_t step);
TOPS_API tops_tensor* tops_scope_broadcast(tops_scope* scope, const tops_tensor* tensor, int32_t rank,
                                           const int64_t* shape);
TOPS_API tops_tensor* tops_scope_flip(tops_scope* scope, const tops_tensor* tensor, int64_t axis);

/* ---- Reading results ----------------------------------------------------------------------------------- */

/* Returns the extent of one axis, where a negative axis counts from the last. Unlike an element of
 * tops_tensor_shape, it is safe to ask for after an error. */
TOPS_API int64_t tops_scope_extent(tops_scope* scope, const tops_tensor* tensor, int64_t axis);

/* Waits for the stream, and returns a dense tensor's elements as a row-major tensor on the CPU. That is the
 * tensor itself if it is one. */
TOPS_API tops_tensor* tops_scope_to_cpu(tops_scope* scope, tops_tensor* tensor);

/* Wait for the stream, and return the only element of a dense tensor, converted as by the op `cast`. Any
 * other number of elements is TOPS_ERROR_SHAPE. */
TOPS_API int64_t tops_scope_item_int(tops_scope* scope, const tops_tensor* tensor);
TOPS_API double tops_scope_item_float(tops_scope* scope, const tops_tensor* tensor);

/* ---- Recording ----------------------------------------------------------------------------------------- */

/* These are for a scope that records into a graph. In any other they are TOPS_ERROR_ARGUMENT. */

/* As tops_graph_input, or as tops_graph_scalar if `like` is a scalar. */
TOPS_API tops_tensor* tops_scope_input(tops_scope* scope, const tops_tensor* like);

/* As tops_graph_name_axis. It returns `symbol`, so that it can enclose tops_scope_input. */
TOPS_API tops_tensor* tops_scope_name_axis(tops_scope* scope, tops_tensor* symbol, int64_t axis,
                                           const char* name);

/* Returns the token that tops_graph_size gives. */
TOPS_API int64_t tops_scope_size(tops_scope* scope, const char* expression);

/* As tops_graph_bind, tops_graph_detach and tops_graph_output. */
TOPS_API tops_tensor* tops_scope_bind(tops_scope* scope, const tops_tensor* tensor);
TOPS_API tops_tensor* tops_scope_detach(tops_scope* scope, const tops_tensor* tensor);
TOPS_API int32_t tops_scope_output(tops_scope* scope, const tops_tensor* tensor);

/* As tops_graph_grad. The scope owns the gradients. After an error, all `count` of them are set to null. */
TOPS_API int32_t tops_scope_grad(tops_scope* scope, const tops_tensor* result, const tops_tensor* seed,
                                 tops_tensor* const* by, int32_t count, tops_tensor** grads);

/* ---- Plans --------------------------------------------------------------------------------------------- */

/* As tops_graph_compile, for the scope's stream. The scope owns the plan. It is usually the scope around the
 * one that recorded `graph`, which can then be left. */
TOPS_API tops_plan* tops_scope_compile(tops_scope* scope, const tops_graph* graph,
                                       const tops_compile_options* options);

/* As tops_plan_run. The scope owns the tensors to which null entries of `outputs` are set. */
TOPS_API int32_t tops_scope_run(tops_scope* scope, tops_plan* plan, tops_tensor* const* inputs,
                                int32_t input_count, tops_tensor** outputs, int32_t output_count);

#ifdef __cplusplus
}
#endif

#endif
