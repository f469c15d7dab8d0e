/* A typed helper for every built-in op, over the generic calls of tensorops.h, whose rules hold here too.
 * This file is made from the registry when the library is built. Each op has, in this order of parameters:
 *
 *   tops_NAME(stream, inputs, attributes, outputs, options)
 *   tops_NAME_backward(stream, output gradients, inputs, attributes, outputs, input gradients, options)
 *   tops_NAME_command(attributes, options, command)
 *
 * What is required is a parameter, and what is optional is a field of `options`, which may be null. A field that
 * is zero has its default, so a later field breaks no caller. A number is given with TOPS_SET, and so is a flag
 * that is true by default, as in `.largest = TOPS_SET(0)`. A list is a pointer and a count, and with a pointer
 * that is not null a count of 0 is the empty list.
 *
 *   tops_tensor* out = NULL;
 *   error = tops_cdist(NULL, x, y, &out, &(tops_cdist_options){.metric = "minkowski", .p = TOPS_SET(3)});
 *
 * These structs are compiled into the caller, and a later version may put a field between any two. So name the
 * fields that you set, and do not pass one between binaries.
 *
 * A result is passed as the address of a handle. If the handle is a tensor, that is written; if it is null, it
 * becomes a new tensor for the caller to release. So initialise it. A null address means that the result is not
 * wanted. Backward takes the options that forward took, and null for any tensor that it does not need.
 *
 * Any number of inputs, as tops_concat takes, are an array and a count. Their gradients are an array of as many
 * handles, each of which is written or made in the same way.
 *
 * Each call makes and releases a command. To pay for that only once, keep the one from tops_NAME_command and
 * run it with tops_forward and tops_backward.
 */
#ifndef TENSOROPS_OPS_H
#define TENSOROPS_OPS_H

#include <stddef.h>
#include <tensorops/tensorops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Numbers for which zero is a value like any other. In C, initialise one with TOPS_SET(n), or assign it
 * (tops_optional_int)TOPS_SET(n). In C++ the number alone will do too. */
#ifdef __cplusplus
#define TOPS_SET(number) (number)
#define TOPS_DETAIL_OPTIONAL(name, type) \
  name() = default;                      \
  constexpr name(type number) : value(number), set(1) {}
#else
#define TOPS_SET(number) {.value = (number), .set = 1}
#ifdef __GNUC__
/* C takes `.axis = 0` for the first member, and it would mean the default. With this one the compiler objects. */
#define TOPS_DETAIL_OPTIONAL(name, type) __extension__ char give_it_with_TOPS_SET[0];
#else
#define TOPS_DETAIL_OPTIONAL(name, type)
#endif
#endif

typedef struct tops_optional_int {
  TOPS_DETAIL_OPTIONAL(tops_optional_int, int64_t)
  int64_t value;
  int32_t set;
} tops_optional_int;

typedef struct tops_optional_float {
  TOPS_DETAIL_OPTIONAL(tops_optional_float, double)
  double value;
  int32_t set;
} tops_optional_float;

#undef TOPS_DETAIL_OPTIONAL

/* ---- What the helpers share. Names that start with tops_detail may change. ----------------------------- */

#define TOPS_DETAIL_OPTION(field, none) (options ? options->field : (none))

static inline tops_attr tops_detail_integer(const char* name, int given, tops_attr_type type, int64_t value) {
  tops_attr attr = {sizeof(tops_attr), given || value ? type : 0, name, value, 0, NULL, NULL, 0};
  return attr;
}

static inline tops_attr tops_detail_float(const char* name, int given, double value) {
  tops_attr attr = tops_detail_integer(name, given || value != 0, TOPS_ATTR_FLOAT, 0);
  attr.real = value;
  return attr;
}

static inline tops_attr tops_detail_string(const char* name, const char* value) {
  tops_attr attr = tops_detail_integer(name, value != NULL, TOPS_ATTR_STRING, 0);
  attr.string = value;
  return attr;
}

static inline tops_attr tops_detail_list(const char* name, int required, const int64_t* list, int64_t count) {
  tops_attr attr = tops_detail_integer(name, required || list || count, TOPS_ATTR_INTS, 0);
  attr.list = list;
  attr.count = count;
  return attr;
}

static inline tops_error* tops_detail_command(const char* op, tops_attr* attrs, int32_t count,
                                              const char* backend, tops_command** command) {
  int32_t given = 0;
  tops_command* any_backend = NULL;
  tops_error* error = NULL;
  for (int32_t i = 0; i < count; ++i) {
    if (attrs[i].type != TOPS_ATTR_NONE) attrs[given++] = attrs[i];
  }
  error = tops_command_create(op, attrs, given, backend ? &any_backend : command);
  if (backend && !error) error = tops_command_with_backend(any_backend, backend, command);
  tops_command_release(any_backend);
  return error;
}

/* The results of a call, as the generic calls take them. */
typedef struct tops_detail_results {
  tops_tensor* tensors[64];
  uint64_t given;
  uint64_t missing;
} tops_detail_results;

static inline void tops_detail_gather(tops_detail_results* results, tops_tensor** const* places, int32_t count) {
  results->given = results->missing = 0;
  for (int32_t i = 0; i < count; ++i) {
    results->tensors[i] = places[i] ? *places[i] : NULL;
    if (places[i]) *(*places[i] ? &results->given : &results->missing) |= UINT64_C(1) << i;
  }
}

static inline void tops_detail_deliver(tops_detail_results* results, tops_tensor** const* places, int32_t count) {
  for (int32_t i = 0; i < count; ++i) {
    if (!places[i]) {
      tops_tensor_release(results->tensors[i]);
    } else if (!*places[i]) {
      *places[i] = results->tensors[i];
    }
  }
}

/* These three release `command`. */

static inline tops_error* tops_detail_forward(tops_command* command, tops_stream* stream,
                                              const tops_tensor* const* inputs, int32_t input_count,
                                              tops_tensor** const* outputs, int32_t output_count) {
  tops_detail_results results;
  tops_error* error = NULL;
  tops_detail_gather(&results, outputs, output_count);
  error = tops_forward(command, stream, inputs, input_count, results.tensors, output_count, results.missing);
  tops_detail_deliver(&results, outputs, output_count);
  tops_command_release(command);
  return error;
}

static inline tops_error* tops_detail_backward(tops_command* command, tops_stream* stream,
                                               const tops_tensor* const* inputs, tops_tensor** const* input_grads,
                                               int32_t input_count, const tops_tensor* const* outputs,
                                               const tops_tensor* const* output_grads, int32_t output_count,
                                               int32_t accumulate) {
  tops_detail_results results;
  tops_error* error = NULL;
  tops_detail_gather(&results, input_grads, input_count);
  error = tops_backward(command, stream, output_grads, output_count, inputs, input_count, outputs, output_count,
                        results.tensors, input_count, results.missing, accumulate ? results.given : 0);
  tops_detail_deliver(&results, input_grads, input_count);
  tops_command_release(command);
  return error;
}

/* For an op whose only input is a list, which has one bit in the masks. */
static inline tops_error* tops_detail_list_backward(tops_command* command, tops_stream* stream,
                                                    const tops_tensor* const* inputs, tops_tensor** input_grads,
                                                    int32_t input_count, const tops_tensor* const* outputs,
                                                    const tops_tensor* const* output_grads, int32_t output_count,
                                                    int32_t accumulate) {
  tops_error* error =
      tops_backward(command, stream, output_grads, output_count, inputs, input_count, outputs, output_count,
                    input_grads, input_grads ? input_count : 0, 1, accumulate ? 1 : 0);
  tops_command_release(command);
  return error;
}

/* ---- cast ---------------------------------------------------------------------------------------------- */

/* x in another type or layout, rounded once to nearest even. A float becomes an integer by truncating and
 * saturating, and NaN becomes 0.
 *
 * x: Broadcast to the output's shape, if an output is given.
 * Types: the float8 storage types too
 * In place: out may be x
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. A gradient that is summed over broadcast
 *     axes has the error of `sum` on top.
 */
typedef struct tops_cast_options {
  /* The only backend to ask. */
  const char* backend;
  /* The result's type. Omitted: that of the output given, else x's. */
  tops_dtype dtype;
  /* Whether a value out of range becomes the nearest finite one. If not, integers wrap and floats become
   * infinite, or NaN in float8_e4m3fn. Default: false. */
  int32_t saturate;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cast_options;

static inline tops_error* tops_cast_command(const tops_cast_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_integer("saturate", TOPS_DETAIL_OPTION(saturate, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(saturate, 0) != 0)};
  return tops_detail_command("cast", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cast(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_cast_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cast_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_cast_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_cast_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cast_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- copy ---------------------------------------------------------------------------------------------- */

/* As cast, and x and the output may be on different devices.
 *
 * x: Broadcast to the output's shape, if an output is given.
 * Devices: operands may be on different ones
 * Types: the float8 storage types too
 * In place: out may be x
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. A gradient that is summed over broadcast
 *     axes has the error of `sum` on top.
 */
typedef struct tops_copy_options {
  /* The only backend to ask. */
  const char* backend;
  /* The result's type. Omitted: that of the output given, else x's. */
  tops_dtype dtype;
  /* Whether a value out of range becomes the nearest finite one. If not, integers wrap and floats become
   * infinite, or NaN in float8_e4m3fn. Default: false. */
  int32_t saturate;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_copy_options;

static inline tops_error* tops_copy_command(const tops_copy_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_integer("saturate", TOPS_DETAIL_OPTION(saturate, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(saturate, 0) != 0)};
  return tops_detail_command("copy", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_copy(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_copy_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_copy_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_copy_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_copy_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_copy_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- ones_like ----------------------------------------------------------------------------------------- */

/* Ones, in x's shape and type.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_ones_like_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_ones_like_options;

static inline tops_error* tops_ones_like_command(const tops_ones_like_options* options,
    tops_command** command) {
  return tops_detail_command("ones_like", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_ones_like(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_ones_like_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_ones_like_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_ones_like_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_ones_like_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_ones_like_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- abs ----------------------------------------------------------------------------------------------- */

/* |x|. The lowest signed integer stays as it is.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_abs_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_abs_options;

static inline tops_error* tops_abs_command(const tops_abs_options* options, tops_command** command) {
  return tops_detail_command("abs", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_abs(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_abs_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_abs_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_abs_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_abs_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_abs_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sign ---------------------------------------------------------------------------------------------- */

/* -1, 0 or 1 by the sign of x; NaN for NaN.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_sign_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sign_options;

static inline tops_error* tops_sign_command(const tops_sign_options* options, tops_command** command) {
  return tops_detail_command("sign", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sign(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sign_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sign_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sign_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sign_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sign_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- negative ------------------------------------------------------------------------------------------ */

/* -x.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_negative_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_negative_options;

static inline tops_error* tops_negative_command(const tops_negative_options* options,
    tops_command** command) {
  return tops_detail_command("negative", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_negative(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_negative_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_negative_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_negative_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_negative_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_negative_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- ceil ---------------------------------------------------------------------------------------------- */

/* The least whole number that is not below x.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_ceil_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_ceil_options;

static inline tops_error* tops_ceil_command(const tops_ceil_options* options, tops_command** command) {
  return tops_detail_command("ceil", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_ceil(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_ceil_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_ceil_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_ceil_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_ceil_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_ceil_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- floor --------------------------------------------------------------------------------------------- */

/* The greatest whole number that is not above x.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_floor_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_floor_options;

static inline tops_error* tops_floor_command(const tops_floor_options* options, tops_command** command) {
  return tops_detail_command("floor", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_floor(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_floor_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_floor_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_floor_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_floor_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_floor_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- trunc --------------------------------------------------------------------------------------------- */

/* x without its fraction.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_trunc_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_trunc_options;

static inline tops_error* tops_trunc_command(const tops_trunc_options* options, tops_command** command) {
  return tops_detail_command("trunc", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_trunc(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_trunc_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_trunc_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_trunc_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_trunc_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_trunc_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- round --------------------------------------------------------------------------------------------- */

/* The whole number nearest to x.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_round_options {
  /* The only backend to ask. */
  const char* backend;
  /* Where a half goes: to the even neighbour, or away from zero. One of: even, away. Default: "even". */
  const char* ties;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_round_options;

static inline tops_error* tops_round_command(const tops_round_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("ties", TOPS_DETAIL_OPTION(ties, NULL))};
  return tops_detail_command("round", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_round(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_round_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_round_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_round_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_round_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_round_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- square -------------------------------------------------------------------------------------------- */

/* x squared.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward correctly rounded, backward within 2 ULP
 */
typedef struct tops_square_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_square_options;

static inline tops_error* tops_square_command(const tops_square_options* options, tops_command** command) {
  return tops_detail_command("square", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_square(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_square_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_square_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_square_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_square_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_square_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cube ---------------------------------------------------------------------------------------------- */

/* x cubed.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP
 */
typedef struct tops_cube_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cube_options;

static inline tops_error* tops_cube_command(const tops_cube_options* options, tops_command** command) {
  return tops_detail_command("cube", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cube(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_cube_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cube_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_cube_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_cube_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cube_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- reciprocal ---------------------------------------------------------------------------------------- */

/* 1 / x. For integers it truncates, and 0 gives 0.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward correctly rounded, backward within 4 ULP
 */
typedef struct tops_reciprocal_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_reciprocal_options;

static inline tops_error* tops_reciprocal_command(const tops_reciprocal_options* options,
    tops_command** command) {
  return tops_detail_command("reciprocal", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_reciprocal(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_reciprocal_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_reciprocal_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_reciprocal_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_reciprocal_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_reciprocal_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- one_minus ----------------------------------------------------------------------------------------- */

/* 1 - x.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward correctly rounded, backward exact
 */
typedef struct tops_one_minus_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_one_minus_options;

static inline tops_error* tops_one_minus_command(const tops_one_minus_options* options,
    tops_command** command) {
  return tops_detail_command("one_minus", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_one_minus(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_one_minus_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_one_minus_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_one_minus_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_one_minus_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_one_minus_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- times_one_minus ----------------------------------------------------------------------------------- */

/* x (1 - x).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 2 ULP
 */
typedef struct tops_times_one_minus_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_times_one_minus_options;

static inline tops_error* tops_times_one_minus_command(const tops_times_one_minus_options* options,
    tops_command** command) {
  return tops_detail_command("times_one_minus", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_times_one_minus(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_times_one_minus_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_times_one_minus_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_times_one_minus_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_times_one_minus_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_times_one_minus_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- clip ---------------------------------------------------------------------------------------------- */

/* x kept between min and max; max wins if they cross. NaN in any of the three propagates.
 *
 * In place: out may be x or min or max
 * Gradient of x, min, max: needs x, min, max, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_clip_options {
  /* The only backend to ask. */
  const char* backend;
  /* Omitted: no lower bound. */
  const tops_tensor* min;
  /* Backward only. The gradient of min. */
  tops_tensor** min_grad;
  /* Omitted: no upper bound. */
  const tops_tensor* max;
  /* Backward only. The gradient of max. */
  tops_tensor** max_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_clip_options;

static inline tops_error* tops_clip_command(const tops_clip_options* options, tops_command** command) {
  return tops_detail_command("clip", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_clip(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_clip_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(min, NULL), TOPS_DETAIL_OPTION(max, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_clip_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_clip_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_clip_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(min, NULL), TOPS_DETAIL_OPTION(max, NULL)};
  tops_tensor** input_grads[] = {x_grad, TOPS_DETAIL_OPTION(min_grad, NULL),
      TOPS_DETAIL_OPTION(max_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_clip_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- add ----------------------------------------------------------------------------------------------- */

/* x + y.
 *
 * In place: out may be x or y
 * Gradient of x: needs the shape of x, the gradient of out
 * Gradient of y: needs the shape of y, the gradient of out
 * Accuracy: forward correctly rounded, backward exact. A gradient that is summed over broadcast axes has the
 *     error of `sum` on top.
 */
typedef struct tops_add_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_add_options;

static inline tops_error* tops_add_command(const tops_add_options* options, tops_command** command) {
  return tops_detail_command("add", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_add(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_add_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_add_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_add_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_add_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_add_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- subtract ------------------------------------------------------------------------------------------ */

/* x - y.
 *
 * In place: out may be x or y
 * Gradient of x: needs the shape of x, the gradient of out
 * Gradient of y: needs the shape of y, the gradient of out
 * Accuracy: forward correctly rounded, backward exact. A gradient that is summed over broadcast axes has the
 *     error of `sum` on top.
 */
typedef struct tops_subtract_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_subtract_options;

static inline tops_error* tops_subtract_command(const tops_subtract_options* options,
    tops_command** command) {
  return tops_detail_command("subtract", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_subtract(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_subtract_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_subtract_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_subtract_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_subtract_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_subtract_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- multiply ------------------------------------------------------------------------------------------ */

/* x times y.
 *
 * In place: out may be x or y
 * Gradient of x: needs y, the shape of x, the gradient of out
 * Gradient of y: needs x, the shape of y, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. A gradient that is summed over broadcast
 *     axes has the error of `sum` on top.
 */
typedef struct tops_multiply_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_multiply_options;

static inline tops_error* tops_multiply_command(const tops_multiply_options* options,
    tops_command** command) {
  return tops_detail_command("multiply", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_multiply(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_multiply_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_multiply_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_multiply_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_multiply_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_multiply_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- divide -------------------------------------------------------------------------------------------- */

/* x / y. Integers give float32.
 *
 * In place: out may be x or y
 * Gradient of x: needs y, the shape of x, the gradient of out
 * Gradient of y: needs x, y, the gradient of out
 * Accuracy: forward correctly rounded, backward within 4 ULP. A gradient that is summed over broadcast axes
 *     has the error of `sum` on top.
 */
typedef struct tops_divide_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_divide_options;

static inline tops_error* tops_divide_command(const tops_divide_options* options, tops_command** command) {
  return tops_detail_command("divide", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_divide(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_divide_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_divide_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_divide_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_divide_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_divide_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- divide_no_nan ------------------------------------------------------------------------------------- */

/* As divide, but 0 where y is 0.
 *
 * In place: out may be x or y
 * Gradient of x: needs y, the shape of x, the gradient of out
 * Gradient of y: needs x, y, the gradient of out
 * Accuracy: forward correctly rounded, backward within 4 ULP. A gradient that is summed over broadcast axes
 *     has the error of `sum` on top.
 */
typedef struct tops_divide_no_nan_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_divide_no_nan_options;

static inline tops_error* tops_divide_no_nan_command(const tops_divide_no_nan_options* options,
    tops_command** command) {
  return tops_detail_command("divide_no_nan", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_divide_no_nan(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_divide_no_nan_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_divide_no_nan_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_divide_no_nan_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_divide_no_nan_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_divide_no_nan_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- squared_difference -------------------------------------------------------------------------------- */

/* (x - y) squared.
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 2 ULP. A gradient that is summed over broadcast axes has
 *     the error of `sum` on top.
 */
typedef struct tops_squared_difference_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_squared_difference_options;

static inline tops_error* tops_squared_difference_command(const tops_squared_difference_options* options,
    tops_command** command) {
  return tops_detail_command("squared_difference", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_squared_difference(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* y, tops_tensor** out, const tops_squared_difference_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_squared_difference_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_squared_difference_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_squared_difference_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_squared_difference_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- maximum ------------------------------------------------------------------------------------------- */

/* The greater of x and y. NaN propagates, and -0 is below +0.
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_maximum_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_maximum_options;

static inline tops_error* tops_maximum_command(const tops_maximum_options* options, tops_command** command) {
  return tops_detail_command("maximum", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_maximum(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_maximum_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_maximum_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_maximum_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_maximum_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_maximum_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- minimum ------------------------------------------------------------------------------------------- */

/* The lesser of x and y. NaN propagates, and -0 is below +0.
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_minimum_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_minimum_options;

static inline tops_error* tops_minimum_command(const tops_minimum_options* options, tops_command** command) {
  return tops_detail_command("minimum", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_minimum(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_minimum_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_minimum_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_minimum_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_minimum_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_minimum_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- copysign ------------------------------------------------------------------------------------------ */

/* |x| with the sign of y.
 *
 * In place: out may be x or y
 * Gradient of x: needs x, y, the gradient of out
 * Gradient of y: needs the shape of y, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_copysign_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_copysign_options;

static inline tops_error* tops_copysign_command(const tops_copysign_options* options,
    tops_command** command) {
  return tops_detail_command("copysign", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_copysign(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_copysign_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_copysign_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_copysign_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_copysign_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_copysign_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- equal --------------------------------------------------------------------------------------------- */

/* x == y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_equal_options {
  /* The only backend to ask. */
  const char* backend;
} tops_equal_options;

static inline tops_error* tops_equal_command(const tops_equal_options* options, tops_command** command) {
  return tops_detail_command("equal", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_equal(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_equal_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_equal_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- not_equal ----------------------------------------------------------------------------------------- */

/* x != y, which holds for NaN.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_not_equal_options {
  /* The only backend to ask. */
  const char* backend;
} tops_not_equal_options;

static inline tops_error* tops_not_equal_command(const tops_not_equal_options* options,
    tops_command** command) {
  return tops_detail_command("not_equal", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_not_equal(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_not_equal_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_not_equal_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- less ---------------------------------------------------------------------------------------------- */

/* x < y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_less_options {
  /* The only backend to ask. */
  const char* backend;
} tops_less_options;

static inline tops_error* tops_less_command(const tops_less_options* options, tops_command** command) {
  return tops_detail_command("less", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_less(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_less_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_less_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- less_equal ---------------------------------------------------------------------------------------- */

/* x <= y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_less_equal_options {
  /* The only backend to ask. */
  const char* backend;
} tops_less_equal_options;

static inline tops_error* tops_less_equal_command(const tops_less_equal_options* options,
    tops_command** command) {
  return tops_detail_command("less_equal", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_less_equal(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_less_equal_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_less_equal_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- greater ------------------------------------------------------------------------------------------- */

/* x > y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_greater_options {
  /* The only backend to ask. */
  const char* backend;
} tops_greater_options;

static inline tops_error* tops_greater_command(const tops_greater_options* options, tops_command** command) {
  return tops_detail_command("greater", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_greater(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_greater_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_greater_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- greater_equal ------------------------------------------------------------------------------------- */

/* x >= y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_greater_equal_options {
  /* The only backend to ask. */
  const char* backend;
} tops_greater_equal_options;

static inline tops_error* tops_greater_equal_command(const tops_greater_equal_options* options,
    tops_command** command) {
  return tops_detail_command("greater_equal", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_greater_equal(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_greater_equal_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_greater_equal_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- isclose ------------------------------------------------------------------------------------------- */

/* Whether x == y, or both are finite and |x - y| <= atol + rtol |y|.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_isclose_options {
  /* The only backend to ask. */
  const char* backend;
  /* The relative tolerance. Default: 1e-05. */
  tops_optional_float rtol;
  /* The absolute tolerance. Default: 1e-08. */
  tops_optional_float atol;
  /* Whether two NaNs are close. Default: false. */
  int32_t equal_nan;
} tops_isclose_options;

static inline tops_error* tops_isclose_command(const tops_isclose_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("rtol", TOPS_DETAIL_OPTION(rtol.set, 0), TOPS_DETAIL_OPTION(rtol.value, 0)),
      tops_detail_float("atol", TOPS_DETAIL_OPTION(atol.set, 0), TOPS_DETAIL_OPTION(atol.value, 0)),
      tops_detail_integer("equal_nan", TOPS_DETAIL_OPTION(equal_nan, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(equal_nan, 0) != 0)};
  return tops_detail_command("isclose", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_isclose(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_isclose_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_isclose_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- match --------------------------------------------------------------------------------------------- */

/* Whether a condition holds of x, with y as its comparand.
 *
 * condition: What is tested of a value v and its comparand c: |v - c| against eps, v against c, |v| against
 *     c, or v alone. One of: within_eps, beyond_eps, equal, not_equal, less, less_equal, greater,
 *     greater_equal, abs_less, abs_less_equal, abs_greater, abs_greater_equal, infinite, nan, finite,
 *     not_finite. Required.
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_match_options {
  /* The only backend to ask. */
  const char* backend;
  /* The bound on |v - c| for within_eps and beyond_eps. Default: 1e-05. */
  tops_optional_float eps;
  /* Omitted: 0. */
  const tops_tensor* y;
} tops_match_options;

static inline tops_error* tops_match_command(const char* condition, const tops_match_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("condition", condition),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("match", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_match(tops_stream* stream, const tops_tensor* x, const char* condition,
    tops_tensor** out, const tops_match_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(y, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_match_command(condition, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- replace_if ---------------------------------------------------------------------------------------- */

/* value where a condition holds of x, and x elsewhere.
 *
 * condition: What is tested of a value v and its comparand c: |v - c| against eps, v against c, |v| against
 *     c, or v alone. One of: within_eps, beyond_eps, equal, not_equal, less, less_equal, greater,
 *     greater_equal, abs_less, abs_less_equal, abs_greater, abs_greater_equal, infinite, nan, finite,
 *     not_finite. Required.
 * In place: out may be x or value or comparand
 * Gradient of x: needs x, comparand, the gradient of out
 * Gradient of value: needs x, comparand, the shape of value, the gradient of out
 * Gradient of comparand: needs the shape of comparand, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_replace_if_options {
  /* The only backend to ask. */
  const char* backend;
  /* The bound on |v - c| for within_eps and beyond_eps. Default: 1e-05. */
  tops_optional_float eps;
  /* Omitted: 0. */
  const tops_tensor* comparand;
  /* Backward only. The gradient of comparand. */
  tops_tensor** comparand_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_replace_if_options;

static inline tops_error* tops_replace_if_command(const char* condition,
    const tops_replace_if_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("condition", condition),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("replace_if", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_replace_if(tops_stream* stream, const tops_tensor* x, const tops_tensor* value,
    const char* condition, tops_tensor** out, const tops_replace_if_options* options) {
  const tops_tensor* all_inputs[] = {x, value, TOPS_DETAIL_OPTION(comparand, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_replace_if_command(condition, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_replace_if_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* value, const char* condition, const tops_tensor* out,
    tops_tensor** x_grad, tops_tensor** value_grad, const tops_replace_if_options* options) {
  const tops_tensor* all_inputs[] = {x, value, TOPS_DETAIL_OPTION(comparand, NULL)};
  tops_tensor** input_grads[] = {x_grad, value_grad, TOPS_DETAIL_OPTION(comparand_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_replace_if_command(condition, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- logical_and --------------------------------------------------------------------------------------- */

/* Whether both x and y are nonzero.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_logical_and_options {
  /* The only backend to ask. */
  const char* backend;
} tops_logical_and_options;

static inline tops_error* tops_logical_and_command(const tops_logical_and_options* options,
    tops_command** command) {
  return tops_detail_command("logical_and", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_logical_and(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_logical_and_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_logical_and_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- logical_or ---------------------------------------------------------------------------------------- */

/* Whether x or y is nonzero.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_logical_or_options {
  /* The only backend to ask. */
  const char* backend;
} tops_logical_or_options;

static inline tops_error* tops_logical_or_command(const tops_logical_or_options* options,
    tops_command** command) {
  return tops_detail_command("logical_or", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_logical_or(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_logical_or_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_logical_or_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- logical_xor --------------------------------------------------------------------------------------- */

/* Whether just one of x and y is nonzero.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_logical_xor_options {
  /* The only backend to ask. */
  const char* backend;
} tops_logical_xor_options;

static inline tops_error* tops_logical_xor_command(const tops_logical_xor_options* options,
    tops_command** command) {
  return tops_detail_command("logical_xor", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_logical_xor(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_logical_xor_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_logical_xor_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- logical_not --------------------------------------------------------------------------------------- */

/* Whether x is zero.
 *
 * In place: out may be x
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_logical_not_options {
  /* The only backend to ask. */
  const char* backend;
} tops_logical_not_options;

static inline tops_error* tops_logical_not_command(const tops_logical_not_options* options,
    tops_command** command) {
  return tops_detail_command("logical_not", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_logical_not(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_logical_not_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_logical_not_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- isnan --------------------------------------------------------------------------------------------- */

/* Whether x is NaN.
 *
 * In place: out may be x
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_isnan_options {
  /* The only backend to ask. */
  const char* backend;
} tops_isnan_options;

static inline tops_error* tops_isnan_command(const tops_isnan_options* options, tops_command** command) {
  return tops_detail_command("isnan", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_isnan(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_isnan_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_isnan_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- isinf --------------------------------------------------------------------------------------------- */

/* Whether x is an infinity.
 *
 * In place: out may be x
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_isinf_options {
  /* The only backend to ask. */
  const char* backend;
} tops_isinf_options;

static inline tops_error* tops_isinf_command(const tops_isinf_options* options, tops_command** command) {
  return tops_detail_command("isinf", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_isinf(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_isinf_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_isinf_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- isfinite ------------------------------------------------------------------------------------------ */

/* Whether x is neither NaN nor an infinity.
 *
 * In place: out may be x
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_isfinite_options {
  /* The only backend to ask. */
  const char* backend;
} tops_isfinite_options;

static inline tops_error* tops_isfinite_command(const tops_isfinite_options* options,
    tops_command** command) {
  return tops_detail_command("isfinite", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_isfinite(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_isfinite_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_isfinite_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- signbit ------------------------------------------------------------------------------------------- */

/* Whether x has a minus sign, as -0 has.
 *
 * In place: out may be x
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_signbit_options {
  /* The only backend to ask. */
  const char* backend;
} tops_signbit_options;

static inline tops_error* tops_signbit_command(const tops_signbit_options* options, tops_command** command) {
  return tops_detail_command("signbit", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_signbit(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_signbit_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_signbit_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- nan_to_num ---------------------------------------------------------------------------------------- */

/* x, with numbers in place of NaN and the infinities.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_nan_to_num_options {
  /* The only backend to ask. */
  const char* backend;
  /* What replaces NaN. Default: 0. */
  tops_optional_float nan;
  /* What replaces infinity. Omitted: the type's greatest finite value. */
  tops_optional_float posinf;
  /* What replaces -infinity. Omitted: the type's least finite value. */
  tops_optional_float neginf;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_nan_to_num_options;

static inline tops_error* tops_nan_to_num_command(const tops_nan_to_num_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("nan", TOPS_DETAIL_OPTION(nan.set, 0), TOPS_DETAIL_OPTION(nan.value, 0)),
      tops_detail_float("posinf", TOPS_DETAIL_OPTION(posinf.set, 0), TOPS_DETAIL_OPTION(posinf.value, 0)),
      tops_detail_float("neginf", TOPS_DETAIL_OPTION(neginf.set, 0), TOPS_DETAIL_OPTION(neginf.value, 0))};
  return tops_detail_command("nan_to_num", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_nan_to_num(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_nan_to_num_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_nan_to_num_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_nan_to_num_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_nan_to_num_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_nan_to_num_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- where --------------------------------------------------------------------------------------------- */

/* x where the condition, a bool, holds, and y elsewhere.
 *
 * In place: out may be condition or x or y
 * Gradient of x: needs condition, the shape of x, the gradient of out
 * Gradient of y: needs condition, the shape of y, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_where_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_where_options;

static inline tops_error* tops_where_command(const tops_where_options* options, tops_command** command) {
  return tops_detail_command("where", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_where(tops_stream* stream, const tops_tensor* condition, const tops_tensor* x,
    const tops_tensor* y, tops_tensor** out, const tops_where_options* options) {
  const tops_tensor* all_inputs[] = {condition, x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_where_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_where_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* condition, const tops_tensor* x, const tops_tensor* y, const tops_tensor* out,
    tops_tensor** x_grad, tops_tensor** y_grad, const tops_where_options* options) {
  const tops_tensor* all_inputs[] = {condition, x, y};
  tops_tensor** input_grads[] = {NULL, x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_where_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- bitwise_and --------------------------------------------------------------------------------------- */

/* x & y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_bitwise_and_options {
  /* The only backend to ask. */
  const char* backend;
} tops_bitwise_and_options;

static inline tops_error* tops_bitwise_and_command(const tops_bitwise_and_options* options,
    tops_command** command) {
  return tops_detail_command("bitwise_and", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_bitwise_and(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_bitwise_and_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_bitwise_and_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- bitwise_or ---------------------------------------------------------------------------------------- */

/* x | y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_bitwise_or_options {
  /* The only backend to ask. */
  const char* backend;
} tops_bitwise_or_options;

static inline tops_error* tops_bitwise_or_command(const tops_bitwise_or_options* options,
    tops_command** command) {
  return tops_detail_command("bitwise_or", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_bitwise_or(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_bitwise_or_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_bitwise_or_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- bitwise_xor --------------------------------------------------------------------------------------- */

/* x ^ y.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_bitwise_xor_options {
  /* The only backend to ask. */
  const char* backend;
} tops_bitwise_xor_options;

static inline tops_error* tops_bitwise_xor_command(const tops_bitwise_xor_options* options,
    tops_command** command) {
  return tops_detail_command("bitwise_xor", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_bitwise_xor(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_bitwise_xor_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_bitwise_xor_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- bitwise_invert ------------------------------------------------------------------------------------ */

/* ~x.
 *
 * In place: out may be x
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_bitwise_invert_options {
  /* The only backend to ask. */
  const char* backend;
} tops_bitwise_invert_options;

static inline tops_error* tops_bitwise_invert_command(const tops_bitwise_invert_options* options,
    tops_command** command) {
  return tops_detail_command("bitwise_invert", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_bitwise_invert(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_bitwise_invert_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_bitwise_invert_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- bitwise_left_shift -------------------------------------------------------------------------------- */

/* x << y. A count that is negative, or the type's width or more, shifts every bit out.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_bitwise_left_shift_options {
  /* The only backend to ask. */
  const char* backend;
} tops_bitwise_left_shift_options;

static inline tops_error* tops_bitwise_left_shift_command(const tops_bitwise_left_shift_options* options,
    tops_command** command) {
  return tops_detail_command("bitwise_left_shift", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_bitwise_left_shift(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* y, tops_tensor** out, const tops_bitwise_left_shift_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_bitwise_left_shift_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- bitwise_right_shift ------------------------------------------------------------------------------- */

/* x >> y, which keeps the sign. A count that is negative, or the type's width or more, shifts every bit out.
 *
 * In place: out may be x or y
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_bitwise_right_shift_options {
  /* The only backend to ask. */
  const char* backend;
} tops_bitwise_right_shift_options;

static inline tops_error* tops_bitwise_right_shift_command(const tops_bitwise_right_shift_options* options,
    tops_command** command) {
  return tops_detail_command("bitwise_right_shift", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_bitwise_right_shift(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* y, tops_tensor** out, const tops_bitwise_right_shift_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_bitwise_right_shift_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

/* ---- floor_divide -------------------------------------------------------------------------------------- */

/* The floor of the true quotient x / y. An integer over 0 gives 0, and a finite float over an infinity gives
 * a zero.
 *
 * In place: out may be x or y
 * Gradient of x: needs the shape of x, the gradient of out
 * Gradient of y: needs the shape of y, the gradient of out
 * Accuracy: forward within 1 ULP, backward exact. A gradient that is summed over broadcast axes has the error
 *     of `sum` on top.
 */
typedef struct tops_floor_divide_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_floor_divide_options;

static inline tops_error* tops_floor_divide_command(const tops_floor_divide_options* options,
    tops_command** command) {
  return tops_detail_command("floor_divide", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_floor_divide(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_floor_divide_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_floor_divide_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_floor_divide_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_floor_divide_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_floor_divide_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- truncate_divide ----------------------------------------------------------------------------------- */

/* The true quotient x / y without its fraction. An integer over 0 gives 0.
 *
 * In place: out may be x or y
 * Gradient of x: needs the shape of x, the gradient of out
 * Gradient of y: needs the shape of y, the gradient of out
 * Accuracy: forward within 1 ULP, backward exact. A gradient that is summed over broadcast axes has the error
 *     of `sum` on top.
 */
typedef struct tops_truncate_divide_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_truncate_divide_options;

static inline tops_error* tops_truncate_divide_command(const tops_truncate_divide_options* options,
    tops_command** command) {
  return tops_detail_command("truncate_divide", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_truncate_divide(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* y, tops_tensor** out, const tops_truncate_divide_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_truncate_divide_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_truncate_divide_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_truncate_divide_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_truncate_divide_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- remainder ----------------------------------------------------------------------------------------- */

/* What floor_divide leaves, with the sign of y: Python's %. An integer over 0 gives 0.
 *
 * In place: out may be x or y
 * Gradient of x: needs the shape of x, the gradient of out
 * Gradient of y: needs x, y, the gradient of out
 * Accuracy: forward correctly rounded, backward within 3 ULP. A gradient that is summed over broadcast axes
 *     has the error of `sum` on top.
 */
typedef struct tops_remainder_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_remainder_options;

static inline tops_error* tops_remainder_command(const tops_remainder_options* options,
    tops_command** command) {
  return tops_detail_command("remainder", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_remainder(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_remainder_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_remainder_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_remainder_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_remainder_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_remainder_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- fmod ---------------------------------------------------------------------------------------------- */

/* What truncate_divide leaves, with the sign of x: C's % and fmod. An integer over 0 gives 0.
 *
 * In place: out may be x or y
 * Gradient of x: needs the shape of x, the gradient of out
 * Gradient of y: needs x, y, the gradient of out
 * Accuracy: forward exact, backward within 3 ULP. A gradient that is summed over broadcast axes has the error
 *     of `sum` on top.
 */
typedef struct tops_fmod_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_fmod_options;

static inline tops_error* tops_fmod_command(const tops_fmod_options* options, tops_command** command) {
  return tops_detail_command("fmod", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_fmod(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_fmod_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_fmod_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_fmod_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_fmod_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_fmod_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- exp ----------------------------------------------------------------------------------------------- */

/* e to the power x.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward within 2 ULP, backward correctly rounded. The gradient is that at the output given, which
 *     has been rounded.
 */
typedef struct tops_exp_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_exp_options;

static inline tops_error* tops_exp_command(const tops_exp_options* options, tops_command** command) {
  return tops_detail_command("exp", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_exp(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_exp_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_exp_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_exp_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_exp_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_exp_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- expm1 --------------------------------------------------------------------------------------------- */

/* exp(x) - 1, accurate near 0.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP
 */
typedef struct tops_expm1_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_expm1_options;

static inline tops_error* tops_expm1_command(const tops_expm1_options* options, tops_command** command) {
  return tops_detail_command("expm1", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_expm1(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_expm1_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_expm1_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_expm1_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_expm1_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_expm1_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- log ----------------------------------------------------------------------------------------------- */

/* The natural logarithm.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward correctly rounded
 */
typedef struct tops_log_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_log_options;

static inline tops_error* tops_log_command(const tops_log_options* options, tops_command** command) {
  return tops_detail_command("log", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_log(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_log_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_log_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_log_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_log_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_log_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- log1p --------------------------------------------------------------------------------------------- */

/* log(1 + x), accurate near 0.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 2 ULP
 */
typedef struct tops_log1p_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_log1p_options;

static inline tops_error* tops_log1p_command(const tops_log1p_options* options, tops_command** command) {
  return tops_detail_command("log1p", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_log1p(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_log1p_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_log1p_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_log1p_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_log1p_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_log1p_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- log2 ---------------------------------------------------------------------------------------------- */

/* The logarithm to base 2; whole at its powers.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 2 ULP
 */
typedef struct tops_log2_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_log2_options;

static inline tops_error* tops_log2_command(const tops_log2_options* options, tops_command** command) {
  return tops_detail_command("log2", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_log2(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_log2_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_log2_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_log2_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_log2_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_log2_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- log10 --------------------------------------------------------------------------------------------- */

/* The logarithm to base 10; whole at its powers.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 1 ULP, backward within 3 ULP
 */
typedef struct tops_log10_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_log10_options;

static inline tops_error* tops_log10_command(const tops_log10_options* options, tops_command** command) {
  return tops_detail_command("log10", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_log10(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_log10_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_log10_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_log10_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_log10_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_log10_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sqrt ---------------------------------------------------------------------------------------------- */

/* The square root.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. The gradient is that at the output given,
 *     which has been rounded.
 */
typedef struct tops_sqrt_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sqrt_options;

static inline tops_error* tops_sqrt_command(const tops_sqrt_options* options, tops_command** command) {
  return tops_detail_command("sqrt", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sqrt(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sqrt_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sqrt_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sqrt_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sqrt_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sqrt_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- rsqrt --------------------------------------------------------------------------------------------- */

/* 1 / sqrt(x).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 3 ULP. The gradient is that at the output given, which has
 *     been rounded.
 */
typedef struct tops_rsqrt_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_rsqrt_options;

static inline tops_error* tops_rsqrt_command(const tops_rsqrt_options* options, tops_command** command) {
  return tops_detail_command("rsqrt", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_rsqrt(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_rsqrt_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_rsqrt_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_rsqrt_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_rsqrt_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_rsqrt_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- erf ----------------------------------------------------------------------------------------------- */

/* The error function.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP
 */
typedef struct tops_erf_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_erf_options;

static inline tops_error* tops_erf_command(const tops_erf_options* options, tops_command** command) {
  return tops_detail_command("erf", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_erf(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_erf_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_erf_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_erf_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_erf_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_erf_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- erfc ---------------------------------------------------------------------------------------------- */

/* 1 - erf(x), accurate in the tail.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_erfc_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_erfc_options;

static inline tops_error* tops_erfc_command(const tops_erfc_options* options, tops_command** command) {
  return tops_detail_command("erfc", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_erfc(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_erfc_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_erfc_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_erfc_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_erfc_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_erfc_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- pow ----------------------------------------------------------------------------------------------- */

/* x to the power y, with C's special cases, and exact where the type holds the result. Integers wrap, and
 * with a negative y they give 0 unless x is 1 or -1.
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 1 ULP, backward within 4 ULP. A gradient that is summed over broadcast axes has
 *     the error of `sum` on top.
 */
typedef struct tops_pow_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_pow_options;

static inline tops_error* tops_pow_command(const tops_pow_options* options, tops_command** command) {
  return tops_detail_command("pow", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_pow(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_pow_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_pow_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_pow_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_pow_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_pow_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- hypot --------------------------------------------------------------------------------------------- */

/* sqrt(x^2 + y^2), with no overflow on the way.
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP. A gradient that is summed over broadcast axes has
 *     the error of `sum` on top.
 */
typedef struct tops_hypot_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_hypot_options;

static inline tops_error* tops_hypot_command(const tops_hypot_options* options, tops_command** command) {
  return tops_detail_command("hypot", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_hypot(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_hypot_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_hypot_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_hypot_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_hypot_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_hypot_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- logaddexp ----------------------------------------------------------------------------------------- */

/* log(exp(x) + exp(y)).
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. Forward, at |max(x, y)| + log1p(exp(-|x - y|)). A
 *     gradient that is summed over broadcast axes has the error of `sum` on top.
 */
typedef struct tops_logaddexp_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_logaddexp_options;

static inline tops_error* tops_logaddexp_command(const tops_logaddexp_options* options,
    tops_command** command) {
  return tops_detail_command("logaddexp", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_logaddexp(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_logaddexp_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_logaddexp_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_logaddexp_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_logaddexp_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_logaddexp_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- xlogy --------------------------------------------------------------------------------------------- */

/* x log(y), or 0 where x is 0 and y is not NaN.
 *
 * In place: out may be x or y
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. A gradient that is summed over broadcast axes has
 *     the error of `sum` on top.
 */
typedef struct tops_xlogy_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_xlogy_options;

static inline tops_error* tops_xlogy_command(const tops_xlogy_options* options, tops_command** command) {
  return tops_detail_command("xlogy", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_xlogy(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_xlogy_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_xlogy_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_xlogy_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_xlogy_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_xlogy_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sin ----------------------------------------------------------------------------------------------- */

/* The sine of x radians, however many.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP
 */
typedef struct tops_sin_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sin_options;

static inline tops_error* tops_sin_command(const tops_sin_options* options, tops_command** command) {
  return tops_detail_command("sin", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sin(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sin_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sin_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sin_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sin_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sin_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cos ----------------------------------------------------------------------------------------------- */

/* The cosine.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP
 */
typedef struct tops_cos_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cos_options;

static inline tops_error* tops_cos_command(const tops_cos_options* options, tops_command** command) {
  return tops_detail_command("cos", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cos(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_cos_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cos_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_cos_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_cos_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cos_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- tan ----------------------------------------------------------------------------------------------- */

/* The tangent.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 3 ULP. The gradient is that at the output given, which has
 *     been rounded.
 */
typedef struct tops_tan_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_tan_options;

static inline tops_error* tops_tan_command(const tops_tan_options* options, tops_command** command) {
  return tops_detail_command("tan", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_tan(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_tan_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_tan_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_tan_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_tan_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_tan_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- asin ---------------------------------------------------------------------------------------------- */

/* The inverse sine, from -pi/2 to pi/2.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP
 */
typedef struct tops_asin_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_asin_options;

static inline tops_error* tops_asin_command(const tops_asin_options* options, tops_command** command) {
  return tops_detail_command("asin", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_asin(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_asin_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_asin_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_asin_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_asin_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_asin_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- acos ---------------------------------------------------------------------------------------------- */

/* The inverse cosine, from 0 to pi.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP
 */
typedef struct tops_acos_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_acos_options;

static inline tops_error* tops_acos_command(const tops_acos_options* options, tops_command** command) {
  return tops_detail_command("acos", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_acos(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_acos_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_acos_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_acos_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_acos_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_acos_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- atan ---------------------------------------------------------------------------------------------- */

/* The inverse tangent, from -pi/2 to pi/2.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 3 ULP
 */
typedef struct tops_atan_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_atan_options;

static inline tops_error* tops_atan_command(const tops_atan_options* options, tops_command** command) {
  return tops_detail_command("atan", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_atan(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_atan_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_atan_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_atan_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_atan_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_atan_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- atan2 --------------------------------------------------------------------------------------------- */

/* The angle whose tangent is y / x, from -pi to pi by their signs.
 *
 * In place: out may be y or x
 * Gradient of y, x: needs y, x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP. A gradient that is summed over broadcast axes has
 *     the error of `sum` on top.
 */
typedef struct tops_atan2_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_atan2_options;

static inline tops_error* tops_atan2_command(const tops_atan2_options* options, tops_command** command) {
  return tops_detail_command("atan2", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_atan2(tops_stream* stream, const tops_tensor* y, const tops_tensor* x,
    tops_tensor** out, const tops_atan2_options* options) {
  const tops_tensor* all_inputs[] = {y, x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_atan2_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_atan2_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* y, const tops_tensor* x, const tops_tensor* out, tops_tensor** y_grad,
    tops_tensor** x_grad, const tops_atan2_options* options) {
  const tops_tensor* all_inputs[] = {y, x};
  tops_tensor** input_grads[] = {y_grad, x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_atan2_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sinh ---------------------------------------------------------------------------------------------- */

/* The hyperbolic sine.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP
 */
typedef struct tops_sinh_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sinh_options;

static inline tops_error* tops_sinh_command(const tops_sinh_options* options, tops_command** command) {
  return tops_detail_command("sinh", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sinh(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sinh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sinh_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sinh_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sinh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sinh_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cosh ---------------------------------------------------------------------------------------------- */

/* The hyperbolic cosine.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP
 */
typedef struct tops_cosh_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cosh_options;

static inline tops_error* tops_cosh_command(const tops_cosh_options* options, tops_command** command) {
  return tops_detail_command("cosh", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cosh(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_cosh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cosh_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_cosh_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_cosh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cosh_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- tanh ---------------------------------------------------------------------------------------------- */

/* The hyperbolic tangent.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 4 ULP. The gradient is that at the output given, which has
 *     been rounded.
 */
typedef struct tops_tanh_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_tanh_options;

static inline tops_error* tops_tanh_command(const tops_tanh_options* options, tops_command** command) {
  return tops_detail_command("tanh", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_tanh(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_tanh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_tanh_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_tanh_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_tanh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_tanh_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- asinh --------------------------------------------------------------------------------------------- */

/* The inverse hyperbolic sine.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 3 ULP
 */
typedef struct tops_asinh_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_asinh_options;

static inline tops_error* tops_asinh_command(const tops_asinh_options* options, tops_command** command) {
  return tops_detail_command("asinh", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_asinh(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_asinh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_asinh_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_asinh_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_asinh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_asinh_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- acosh --------------------------------------------------------------------------------------------- */

/* The inverse hyperbolic cosine.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_acosh_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_acosh_options;

static inline tops_error* tops_acosh_command(const tops_acosh_options* options, tops_command** command) {
  return tops_detail_command("acosh", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_acosh(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_acosh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_acosh_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_acosh_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_acosh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_acosh_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- atanh --------------------------------------------------------------------------------------------- */

/* The inverse hyperbolic tangent.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_atanh_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_atanh_options;

static inline tops_error* tops_atanh_command(const tops_atanh_options* options, tops_command** command) {
  return tops_detail_command("atanh", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_atanh(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_atanh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_atanh_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_atanh_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_atanh_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_atanh_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- relu ---------------------------------------------------------------------------------------------- */

/* max(x, 0); NaN for NaN.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_relu_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_relu_options;

static inline tops_error* tops_relu_command(const tops_relu_options* options, tops_command** command) {
  return tops_detail_command("relu", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_relu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_relu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_relu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_relu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_relu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_relu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- leaky_relu ---------------------------------------------------------------------------------------- */

/* x where it is above 0, and else x times a slope.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded
 */
typedef struct tops_leaky_relu_options {
  /* The only backend to ask. */
  const char* backend;
  /* That slope. Default: 0.01. */
  tops_optional_float negative_slope;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_leaky_relu_options;

static inline tops_error* tops_leaky_relu_command(const tops_leaky_relu_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("negative_slope", TOPS_DETAIL_OPTION(negative_slope.set, 0), TOPS_DETAIL_OPTION(negative_slope.value, 0))};
  return tops_detail_command("leaky_relu", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_leaky_relu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_leaky_relu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_leaky_relu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_leaky_relu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_leaky_relu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_leaky_relu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- prelu --------------------------------------------------------------------------------------------- */

/* leaky_relu with weight as its slope. For a weight per channel of NCHW, give it the shape [C, 1, 1].
 *
 * In place: out may be x or weight
 * Gradient of x: needs x, weight, the gradient of out
 * Gradient of weight: needs x, the shape of weight, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. A gradient that is summed over broadcast
 *     axes has the error of `sum` on top.
 */
typedef struct tops_prelu_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_prelu_options;

static inline tops_error* tops_prelu_command(const tops_prelu_options* options, tops_command** command) {
  return tops_detail_command("prelu", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_prelu(tops_stream* stream, const tops_tensor* x, const tops_tensor* weight,
    tops_tensor** out, const tops_prelu_options* options) {
  const tops_tensor* all_inputs[] = {x, weight};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_prelu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_prelu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* weight, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** weight_grad, const tops_prelu_options* options) {
  const tops_tensor* all_inputs[] = {x, weight};
  tops_tensor** input_grads[] = {x_grad, weight_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_prelu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- elu ----------------------------------------------------------------------------------------------- */

/* x where it is above 0, and else alpha expm1(x).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_elu_options {
  /* The only backend to ask. */
  const char* backend;
  /* How far below 0 it reaches. Default: 1. */
  tops_optional_float alpha;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_elu_options;

static inline tops_error* tops_elu_command(const tops_elu_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("alpha", TOPS_DETAIL_OPTION(alpha.set, 0), TOPS_DETAIL_OPTION(alpha.value, 0))};
  return tops_detail_command("elu", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_elu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_elu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_elu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_elu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_elu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_elu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- selu ---------------------------------------------------------------------------------------------- */

/* 1.0507 times elu with an alpha of 1.6733.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_selu_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_selu_options;

static inline tops_error* tops_selu_command(const tops_selu_options* options, tops_command** command) {
  return tops_detail_command("selu", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_selu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_selu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_selu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_selu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_selu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_selu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- gelu ---------------------------------------------------------------------------------------------- */

/* x times the normal distribution's mass below x, accurate in the tail.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. The gradient's is at the sum of the magnitudes of
 *     the derivative's two terms.
 */
typedef struct tops_gelu_options {
  /* The only backend to ask. */
  const char* backend;
  /* tanh takes the mass as (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2. One of: none, tanh. Default:
   * "none". */
  const char* approximate;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_gelu_options;

static inline tops_error* tops_gelu_command(const tops_gelu_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("approximate", TOPS_DETAIL_OPTION(approximate, NULL))};
  return tops_detail_command("gelu", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_gelu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_gelu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_gelu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_gelu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_gelu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_gelu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- silu ---------------------------------------------------------------------------------------------- */

/* x sigmoid(x).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. The gradient's is at the sum of the magnitudes of
 *     the derivative's two terms.
 */
typedef struct tops_silu_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_silu_options;

static inline tops_error* tops_silu_command(const tops_silu_options* options, tops_command** command) {
  return tops_detail_command("silu", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_silu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_silu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_silu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_silu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_silu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_silu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- swiglu -------------------------------------------------------------------------------------------- */

/* silu(gate) x: the gated unit of Llama's kind, in one pass.
 *
 * In place: out may be gate or x
 * Gradient of gate: needs gate, x, the gradient of out
 * Gradient of x: needs gate, the shape of x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 6 ULP. A silu that is subnormal counts as the least normal
 *     number. The gradient's is at the sum of the magnitudes of the derivative's two terms. A gradient that
 *     is summed over broadcast axes has the error of `sum` on top.
 */
typedef struct tops_swiglu_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_swiglu_options;

static inline tops_error* tops_swiglu_command(const tops_swiglu_options* options, tops_command** command) {
  return tops_detail_command("swiglu", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_swiglu(tops_stream* stream, const tops_tensor* gate, const tops_tensor* x,
    tops_tensor** out, const tops_swiglu_options* options) {
  const tops_tensor* all_inputs[] = {gate, x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_swiglu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_swiglu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* gate, const tops_tensor* x, const tops_tensor* out, tops_tensor** gate_grad,
    tops_tensor** x_grad, const tops_swiglu_options* options) {
  const tops_tensor* all_inputs[] = {gate, x};
  tops_tensor** input_grads[] = {gate_grad, x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_swiglu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- mish ---------------------------------------------------------------------------------------------- */

/* x tanh(softplus(x)).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. The gradient's is at the sum of the magnitudes of
 *     the derivative's two terms.
 */
typedef struct tops_mish_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_mish_options;

static inline tops_error* tops_mish_command(const tops_mish_options* options, tops_command** command) {
  return tops_detail_command("mish", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_mish(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_mish_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_mish_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_mish_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_mish_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_mish_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sigmoid ------------------------------------------------------------------------------------------- */

/* 1 / (1 + exp(-x)).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 3 ULP. The gradient is that at the output given, which has
 *     been rounded.
 */
typedef struct tops_sigmoid_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sigmoid_options;

static inline tops_error* tops_sigmoid_command(const tops_sigmoid_options* options, tops_command** command) {
  return tops_detail_command("sigmoid", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sigmoid(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sigmoid_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sigmoid_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sigmoid_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sigmoid_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sigmoid_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- log_sigmoid --------------------------------------------------------------------------------------- */

/* log(sigmoid(x)).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_log_sigmoid_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_log_sigmoid_options;

static inline tops_error* tops_log_sigmoid_command(const tops_log_sigmoid_options* options,
    tops_command** command) {
  return tops_detail_command("log_sigmoid", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_log_sigmoid(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_log_sigmoid_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_log_sigmoid_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_log_sigmoid_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_log_sigmoid_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_log_sigmoid_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- softplus ------------------------------------------------------------------------------------------ */

/* log(1 + exp(beta x)) / beta. It does not overflow, so it needs no threshold.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP
 */
typedef struct tops_softplus_options {
  /* The only backend to ask. */
  const char* backend;
  /* How sharp the bend is. Default: 1. */
  tops_optional_float beta;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_softplus_options;

static inline tops_error* tops_softplus_command(const tops_softplus_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("beta", TOPS_DETAIL_OPTION(beta.set, 0), TOPS_DETAIL_OPTION(beta.value, 0))};
  return tops_detail_command("softplus", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_softplus(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_softplus_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_softplus_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_softplus_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_softplus_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_softplus_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- softsign ------------------------------------------------------------------------------------------ */

/* x / (1 + |x|).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP
 */
typedef struct tops_softsign_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_softsign_options;

static inline tops_error* tops_softsign_command(const tops_softsign_options* options,
    tops_command** command) {
  return tops_detail_command("softsign", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_softsign(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_softsign_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_softsign_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_softsign_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_softsign_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_softsign_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- hard_sigmoid -------------------------------------------------------------------------------------- */

/* clip(x + 3, 0, 6) / 6.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward correctly rounded
 */
typedef struct tops_hard_sigmoid_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_hard_sigmoid_options;

static inline tops_error* tops_hard_sigmoid_command(const tops_hard_sigmoid_options* options,
    tops_command** command) {
  return tops_detail_command("hard_sigmoid", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_hard_sigmoid(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_hard_sigmoid_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_hard_sigmoid_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_hard_sigmoid_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_hard_sigmoid_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_hard_sigmoid_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- hard_swish ---------------------------------------------------------------------------------------- */

/* x hard_sigmoid(x).
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 3 ULP, backward within 3 ULP
 */
typedef struct tops_hard_swish_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_hard_swish_options;

static inline tops_error* tops_hard_swish_command(const tops_hard_swish_options* options,
    tops_command** command) {
  return tops_detail_command("hard_swish", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_hard_swish(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_hard_swish_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_hard_swish_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_hard_swish_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_hard_swish_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_hard_swish_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- mse_loss ------------------------------------------------------------------------------------------ */

/* (x - target)^2.
 *
 * In place: out may be x or target
 * Gradient of x, target: needs x, target, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. A reduction has the error of `sum` on top. A
 *     gradient that is summed over broadcast axes has the error of `sum` on top.
 */
typedef struct tops_mse_loss_options {
  /* The only backend to ask. */
  const char* backend;
  /* What becomes of the terms. With none, they are the result. One of: mean, sum, none. Default: "mean". */
  const char* reduction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_mse_loss_options;

static inline tops_error* tops_mse_loss_command(const tops_mse_loss_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL))};
  return tops_detail_command("mse_loss", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_mse_loss(tops_stream* stream, const tops_tensor* x, const tops_tensor* target,
    tops_tensor** out, const tops_mse_loss_options* options) {
  const tops_tensor* all_inputs[] = {x, target};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_mse_loss_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_mse_loss_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* target, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** target_grad, const tops_mse_loss_options* options) {
  const tops_tensor* all_inputs[] = {x, target};
  tops_tensor** input_grads[] = {x_grad, target_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_mse_loss_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- smooth_l1_loss ------------------------------------------------------------------------------------ */

/* With d = |x - target|: d^2 / (2 beta) where d is below beta, and else d - beta / 2.
 *
 * In place: out may be x or target
 * Gradient of x, target: needs x, target, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. A reduction has the error of `sum` on top. A
 *     gradient that is summed over broadcast axes has the error of `sum` on top.
 */
typedef struct tops_smooth_l1_loss_options {
  /* The only backend to ask. */
  const char* backend;
  /* Where it turns from square to linear. 0 gives d. Default: 1. */
  tops_optional_float beta;
  /* What becomes of the terms. With none, they are the result. One of: mean, sum, none. Default: "mean". */
  const char* reduction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_smooth_l1_loss_options;

static inline tops_error* tops_smooth_l1_loss_command(const tops_smooth_l1_loss_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("beta", TOPS_DETAIL_OPTION(beta.set, 0), TOPS_DETAIL_OPTION(beta.value, 0)),
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL))};
  return tops_detail_command("smooth_l1_loss", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_smooth_l1_loss(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* target, tops_tensor** out, const tops_smooth_l1_loss_options* options) {
  const tops_tensor* all_inputs[] = {x, target};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_smooth_l1_loss_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_smooth_l1_loss_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* target, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** target_grad, const tops_smooth_l1_loss_options* options) {
  const tops_tensor* all_inputs[] = {x, target};
  tops_tensor** input_grads[] = {x_grad, target_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_smooth_l1_loss_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- binary_cross_entropy ------------------------------------------------------------------------------ */

/* -weight (pos_weight target log(x) + (1 - target) log(1 - x)). As in PyTorch, each logarithm is at least
 * -100, and the gradient divides by at least 1e-12. An x outside [0, 1] gives NaN.
 *
 * In place: out may be x or target or weight
 * Gradient of x: needs x, target, weight, the gradient of out
 * Gradient of target: needs x, weight, the shape of target, the gradient of out
 * Gradient of weight: needs x, target, the shape of weight, the gradient of out
 * Accuracy: forward within 8 ULP, backward within 8 ULP. At the sum of the magnitudes of the terms. A
 *     reduction has the error of `sum` on top. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_binary_cross_entropy_options {
  /* The only backend to ask. */
  const char* backend;
  /* Whether the probability is sigmoid(x). Then nothing is bounded, and nothing overflows. Default: false. */
  int32_t logits;
  /* How much more a target of 1 counts. Default: 1. */
  tops_optional_float pos_weight;
  /* What becomes of the terms. With none, they are the result. One of: mean, sum, none. Default: "mean". */
  const char* reduction;
  /* Omitted: 1. */
  const tops_tensor* weight;
  /* Backward only. The gradient of weight. */
  tops_tensor** weight_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_binary_cross_entropy_options;

static inline tops_error* tops_binary_cross_entropy_command(const tops_binary_cross_entropy_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("logits", TOPS_DETAIL_OPTION(logits, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(logits, 0) != 0),
      tops_detail_float("pos_weight", TOPS_DETAIL_OPTION(pos_weight.set, 0), TOPS_DETAIL_OPTION(pos_weight.value, 0)),
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL))};
  return tops_detail_command("binary_cross_entropy", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_binary_cross_entropy(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* target, tops_tensor** out, const tops_binary_cross_entropy_options* options) {
  const tops_tensor* all_inputs[] = {x, target, TOPS_DETAIL_OPTION(weight, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_binary_cross_entropy_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_binary_cross_entropy_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* target, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** target_grad, const tops_binary_cross_entropy_options* options) {
  const tops_tensor* all_inputs[] = {x, target, TOPS_DETAIL_OPTION(weight, NULL)};
  tops_tensor** input_grads[] = {x_grad, target_grad, TOPS_DETAIL_OPTION(weight_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_binary_cross_entropy_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sum ----------------------------------------------------------------------------------------------- */

/* The sum over axes. Floats are added pairwise in float32 or wider and rounded once; integers wrap.
 *
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward within 32 ULP, backward correctly rounded. At the sum of the magnitudes of the terms.
 */
typedef struct tops_sum_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's type. Omitted: x's if that is a float, uint64 if unsigned, else int64. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sum_options;

static inline tops_error* tops_sum_command(const tops_sum_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("sum", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sum(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sum_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sum_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sum_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sum_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sum_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- prod ---------------------------------------------------------------------------------------------- */

/* The product over axes. Floats overflow or underflow only if the result does; integers wrap.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 4 ULP. At the result times the number of factors. The
 *     gradient of an infinity or a NaN is NaN.
 */
typedef struct tops_prod_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's type. Omitted: x's if that is a float, uint64 if unsigned, else int64. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_prod_options;

static inline tops_error* tops_prod_command(const tops_prod_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("prod", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_prod(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_prod_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_prod_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_prod_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_prod_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_prod_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- max ----------------------------------------------------------------------------------------------- */

/* The greatest element over axes, which must have one. NaN propagates, and -0 is below +0.
 *
 * In place: no
 * Gradient of x: needs x, out, the gradient of out
 * Accuracy: forward exact, backward correctly rounded
 */
typedef struct tops_max_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_max_options;

static inline tops_error* tops_max_command(const tops_max_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("max", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_max(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_max_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_max_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_max_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_max_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_max_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- min ----------------------------------------------------------------------------------------------- */

/* The least element over axes, likewise.
 *
 * In place: no
 * Gradient of x: needs x, out, the gradient of out
 * Accuracy: forward exact, backward correctly rounded
 */
typedef struct tops_min_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_min_options;

static inline tops_error* tops_min_command(const tops_min_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("min", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_min(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_min_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_min_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_min_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_min_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_min_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- argmax -------------------------------------------------------------------------------------------- */

/* The index of the first greatest element, or of the first NaN. There must be an element.
 *
 * out: int64.
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_argmax_options {
  /* The only backend to ask. */
  const char* backend;
  /* Omitted: all of x, in row-major order. */
  tops_optional_int axis;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
} tops_argmax_options;

static inline tops_error* tops_argmax_command(const tops_argmax_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("argmax", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_argmax(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_argmax_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_argmax_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- argmin -------------------------------------------------------------------------------------------- */

/* The index of the first least element, or of the first NaN. There must be an element.
 *
 * out: int64.
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_argmin_options {
  /* The only backend to ask. */
  const char* backend;
  /* Omitted: all of x, in row-major order. */
  tops_optional_int axis;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
} tops_argmin_options;

static inline tops_error* tops_argmin_command(const tops_argmin_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("argmin", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_argmin(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_argmin_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_argmin_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- any ----------------------------------------------------------------------------------------------- */

/* Whether some element over axes is nonzero.
 *
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_any_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
} tops_any_options;

static inline tops_error* tops_any_command(const tops_any_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("any", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_any(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_any_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_any_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- all ----------------------------------------------------------------------------------------------- */

/* Whether every element over axes is nonzero.
 *
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_all_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
} tops_all_options;

static inline tops_error* tops_all_command(const tops_all_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("all", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_all(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_all_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_all_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- count_nonzero ------------------------------------------------------------------------------------- */

/* How many elements over axes are nonzero, as int64.
 *
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_count_nonzero_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
} tops_count_nonzero_options;

static inline tops_error* tops_count_nonzero_command(const tops_count_nonzero_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("count_nonzero", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_count_nonzero(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_count_nonzero_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_count_nonzero_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- mean ---------------------------------------------------------------------------------------------- */

/* The mean over axes, with no overflow on the way. That of nothing is NaN.
 *
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward within 36 ULP, backward within 1 ULP. At the mean of the magnitudes.
 */
typedef struct tops_mean_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's float type. Omitted: x's if that is one, else float32. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_mean_options;

static inline tops_error* tops_mean_command(const tops_mean_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("mean", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_mean(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_mean_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_mean_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_mean_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_mean_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_mean_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- var ----------------------------------------------------------------------------------------------- */

/* The variance over axes. It centres first, so a large mean costs no digits.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 48 ULP. The gradient's is at that of the element furthest
 *     from the mean.
 */
typedef struct tops_var_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's float type. Omitted: x's if that is one, else float32. */
  tops_dtype dtype;
  /* What is taken off the count: 1 for a sample. If nothing is left, the result is NaN. Default: 0. */
  tops_optional_float correction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_var_options;

static inline tops_error* tops_var_command(const tops_var_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_float("correction", TOPS_DETAIL_OPTION(correction.set, 0), TOPS_DETAIL_OPTION(correction.value, 0))};
  return tops_detail_command("var", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_var(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_var_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_var_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_var_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_var_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_var_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- std ----------------------------------------------------------------------------------------------- */

/* The square root of var, which may itself be out of range.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 48 ULP. The gradient's is at that of the element furthest
 *     from the mean.
 */
typedef struct tops_std_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's float type. Omitted: x's if that is one, else float32. */
  tops_dtype dtype;
  /* What is taken off the count: 1 for a sample. If nothing is left, the result is NaN. Default: 0. */
  tops_optional_float correction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_std_options;

static inline tops_error* tops_std_command(const tops_std_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_float("correction", TOPS_DETAIL_OPTION(correction.set, 0), TOPS_DETAIL_OPTION(correction.value, 0))};
  return tops_detail_command("std", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_std(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_std_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_std_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_std_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_std_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_std_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- vector_norm --------------------------------------------------------------------------------------- */

/* The norm over axes, with no overflow or underflow on the way.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 80 ULP, backward within 80 ULP. It holds for |ord| from 1/2 to 8, for 0 and for
 *     the infinities.
 */
typedef struct tops_vector_norm_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's float type. Omitted: x's if that is one, else float32. */
  tops_dtype dtype;
  /* The power. 0 counts the nonzero elements, and the infinities give the greatest and the least magnitude.
   * Default: 2. */
  tops_optional_float ord;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_vector_norm_options;

static inline tops_error* tops_vector_norm_command(const tops_vector_norm_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_float("ord", TOPS_DETAIL_OPTION(ord.set, 0), TOPS_DETAIL_OPTION(ord.value, 0))};
  return tops_detail_command("vector_norm", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_vector_norm(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_vector_norm_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_vector_norm_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_vector_norm_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_vector_norm_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_vector_norm_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- logsumexp ----------------------------------------------------------------------------------------- */

/* log(sum(exp(x))) over axes, with no overflow on the way.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 36 ULP, backward within 40 ULP. Forward, at 1 + |max| + |result|.
 */
typedef struct tops_logsumexp_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's float type. Omitted: x's if that is one, else float32. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_logsumexp_options;

static inline tops_error* tops_logsumexp_command(const tops_logsumexp_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("logsumexp", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_logsumexp(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_logsumexp_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_logsumexp_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_logsumexp_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_logsumexp_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_logsumexp_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- entropy ------------------------------------------------------------------------------------------- */

/* -sum(x log(x)) over axes, in nats. A zero adds nothing.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 36 ULP, backward within 4 ULP. At the sum of the magnitudes of the terms; the
 *     gradient's, -log(x) - 1, likewise.
 */
typedef struct tops_entropy_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* The result's float type. Omitted: x's if that is one, else float32. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_entropy_options;

static inline tops_error* tops_entropy_command(const tops_entropy_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("entropy", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_entropy(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_entropy_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_entropy_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_entropy_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_entropy_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_entropy_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cumulative_sum ------------------------------------------------------------------------------------ */

/* Running sums, which keep their rounding errors. For sums from the end, flip x and the output.
 *
 * In place: out may be x
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 2 ULP. At the sum of the magnitudes of the terms.
 */
typedef struct tops_cumulative_sum_options {
  /* The only backend to ask. */
  const char* backend;
  /* It may be omitted if x has only one. */
  tops_optional_int axis;
  /* The result's type. Omitted: x's if that is a float, uint64 if unsigned, else int64. */
  tops_dtype dtype;
  /* Whether the result starts with that of no elements, and is one longer. Default: false. */
  int32_t include_initial;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cumulative_sum_options;

static inline tops_error* tops_cumulative_sum_command(const tops_cumulative_sum_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_integer("include_initial", TOPS_DETAIL_OPTION(include_initial, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(include_initial, 0) != 0)};
  return tops_detail_command("cumulative_sum", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cumulative_sum(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_cumulative_sum_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cumulative_sum_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_cumulative_sum_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_cumulative_sum_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cumulative_sum_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cumulative_prod ----------------------------------------------------------------------------------- */

/* Running products. One that is out of range spoils no later one.
 *
 * In place: out may be x
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 8 ULP. At the result times the number of factors; the
 *     gradient's at the sum of those of its terms, while the products are in range.
 */
typedef struct tops_cumulative_prod_options {
  /* The only backend to ask. */
  const char* backend;
  /* It may be omitted if x has only one. */
  tops_optional_int axis;
  /* The result's type. Omitted: x's if that is a float, uint64 if unsigned, else int64. */
  tops_dtype dtype;
  /* Whether the result starts with that of no elements, and is one longer. Default: false. */
  int32_t include_initial;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cumulative_prod_options;

static inline tops_error* tops_cumulative_prod_command(const tops_cumulative_prod_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_integer("include_initial", TOPS_DETAIL_OPTION(include_initial, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(include_initial, 0) != 0)};
  return tops_detail_command("cumulative_prod", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cumulative_prod(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_cumulative_prod_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cumulative_prod_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_cumulative_prod_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_cumulative_prod_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cumulative_prod_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sort ---------------------------------------------------------------------------------------------- */

/* x in order along an axis. NaN is above every number, and -0 equals +0.
 *
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_sort_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* Whether the greatest comes first. Default: false. */
  int32_t descending;
  /* It changes nothing: equal elements always keep their order. Default: true. False is TOPS_SET(0). */
  tops_optional_int stable;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_sort_options;

static inline tops_error* tops_sort_command(const tops_sort_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("descending", TOPS_DETAIL_OPTION(descending, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(descending, 0) != 0),
      tops_detail_integer("stable", TOPS_DETAIL_OPTION(stable.set, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(stable.value, 0) != 0)};
  return tops_detail_command("sort", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sort(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_sort_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_sort_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_sort_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_sort_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_sort_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- argsort ------------------------------------------------------------------------------------------- */

/* The indices at which take_along_axis gives what sort does.
 *
 * out: int64.
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_argsort_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* Whether the greatest comes first. Default: false. */
  int32_t descending;
  /* It changes nothing: equal elements always keep their order. Default: true. False is TOPS_SET(0). */
  tops_optional_int stable;
} tops_argsort_options;

static inline tops_error* tops_argsort_command(const tops_argsort_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("descending", TOPS_DETAIL_OPTION(descending, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(descending, 0) != 0),
      tops_detail_integer("stable", TOPS_DETAIL_OPTION(stable.set, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(stable.value, 0) != 0)};
  return tops_detail_command("argsort", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_argsort(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_argsort_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_argsort_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- topk ---------------------------------------------------------------------------------------------- */

/* The first k elements of what sort gives, and where they are in x.
 *
 * k: How many. Required.
 * indices: int64.
 * In place: no
 * Gradient of x: needs indices, the shape of x, the gradient of values
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_topk_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* Whether the greatest come first, or the least. Default: true. False is TOPS_SET(0). */
  tops_optional_int largest;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_topk_options;

static inline tops_error* tops_topk_command(int64_t k, const tops_topk_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("k", 1, TOPS_ATTR_INT, k),
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("largest", TOPS_DETAIL_OPTION(largest.set, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(largest.value, 0) != 0)};
  return tops_detail_command("topk", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_topk(tops_stream* stream, const tops_tensor* x, int64_t k,
    tops_tensor** values, tops_tensor** indices, const tops_topk_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {values, indices};
  tops_command* command = NULL;
  tops_error* error = tops_topk_command(k, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 2);
}

static inline tops_error* tops_topk_backward(tops_stream* stream, const tops_tensor* values_grad,
    const tops_tensor* x, int64_t k, const tops_tensor* values, const tops_tensor* indices,
    tops_tensor** x_grad, const tops_topk_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {values, indices};
  const tops_tensor* output_grads[] = {values_grad, NULL};
  tops_command* command = NULL;
  tops_error* error = tops_topk_command(k, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 2, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- take ---------------------------------------------------------------------------------------------- */

/* The slices of x at some indices, whose axes take the place of the one that they index.
 *
 * indices: Integers. A negative one counts from the end, and one that is out of range is an error.
 * In place: no
 * Gradient of x: needs indices, the shape of x, the gradient of out
 * Accuracy: forward exact, backward within 2 ULP. The gradient's is at the sum of the magnitudes of the
 *     terms.
 */
typedef struct tops_take_options {
  /* The only backend to ask. */
  const char* backend;
  /* It may be omitted if x has only one. */
  tops_optional_int axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_take_options;

static inline tops_error* tops_take_command(const tops_take_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0))};
  return tops_detail_command("take", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_take(tops_stream* stream, const tops_tensor* x, const tops_tensor* indices,
    tops_tensor** out, const tops_take_options* options) {
  const tops_tensor* all_inputs[] = {x, indices};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_take_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_take_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* indices, const tops_tensor* out, tops_tensor** x_grad,
    const tops_take_options* options) {
  const tops_tensor* all_inputs[] = {x, indices};
  tops_tensor** input_grads[] = {x_grad, NULL};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_take_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- take_along_axis ----------------------------------------------------------------------------------- */

/* out[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The two have one rank, and broadcast on the other
 * axes.
 *
 * indices: Integers. A negative one counts from the end, and one that is out of range is an error.
 * In place: no
 * Gradient of x: needs indices, the shape of x, the gradient of out
 * Accuracy: forward exact, backward within 2 ULP. The gradient's is at the sum of the magnitudes of the
 *     terms.
 */
typedef struct tops_take_along_axis_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_take_along_axis_options;

static inline tops_error* tops_take_along_axis_command(const tops_take_along_axis_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0))};
  return tops_detail_command("take_along_axis", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_take_along_axis(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* indices, tops_tensor** out, const tops_take_along_axis_options* options) {
  const tops_tensor* all_inputs[] = {x, indices};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_take_along_axis_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_take_along_axis_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* indices, const tops_tensor* out, tops_tensor** x_grad,
    const tops_take_along_axis_options* options) {
  const tops_tensor* all_inputs[] = {x, indices};
  tops_tensor** input_grads[] = {x_grad, NULL};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_take_along_axis_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- scatter ------------------------------------------------------------------------------------------- */

/* x with values in the places that take_along_axis would read. Where an index repeats, the last value stays.
 * Indices that broadcast move whole rows.
 *
 * indices: Integers. A negative one counts from the end, and one that is out of range is an error.
 * values: Of x's type, or a scalar. It broadcasts to what take_along_axis would give.
 * In place: out may be x
 * Gradient of x, values: needs indices, the shape of x, the shape of values, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_scatter_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_scatter_options;

static inline tops_error* tops_scatter_command(const tops_scatter_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0))};
  return tops_detail_command("scatter", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_scatter(tops_stream* stream, const tops_tensor* x, const tops_tensor* indices,
    const tops_tensor* values, tops_tensor** out, const tops_scatter_options* options) {
  const tops_tensor* all_inputs[] = {x, indices, values};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_scatter_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_scatter_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* indices, const tops_tensor* values, const tops_tensor* out,
    tops_tensor** x_grad, tops_tensor** values_grad, const tops_scatter_options* options) {
  const tops_tensor* all_inputs[] = {x, indices, values};
  tops_tensor** input_grads[] = {x_grad, NULL, values_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_scatter_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- scatter_add --------------------------------------------------------------------------------------- */

/* As scatter, but every value is added, with the same bits in every run.
 *
 * indices: Integers. A negative one counts from the end, and one that is out of range is an error.
 * values: Of x's type, or a scalar. It broadcasts to what take_along_axis would give.
 * In place: out may be x
 * Gradient of x, values: needs indices, the shape of x, the shape of values, the gradient of out
 * Accuracy: forward within 2 ULP, backward exact. At the sum of the magnitudes of the terms. A gradient that
 *     is summed over broadcast axes has the error of `sum` on top.
 */
typedef struct tops_scatter_add_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_scatter_add_options;

static inline tops_error* tops_scatter_add_command(const tops_scatter_add_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0))};
  return tops_detail_command("scatter_add", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_scatter_add(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* indices, const tops_tensor* values, tops_tensor** out,
    const tops_scatter_add_options* options) {
  const tops_tensor* all_inputs[] = {x, indices, values};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_scatter_add_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_scatter_add_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* indices, const tops_tensor* values, const tops_tensor* out,
    tops_tensor** x_grad, tops_tensor** values_grad, const tops_scatter_add_options* options) {
  const tops_tensor* all_inputs[] = {x, indices, values};
  tops_tensor** input_grads[] = {x_grad, NULL, values_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_scatter_add_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- nonzero ------------------------------------------------------------------------------------------- */

/* Where the nonzero elements of x are, in row-major order.
 *
 * out: [rank of x, count] int64: a row of indices for each axis.
 * Output sizes: depend on the data: the op allocates its outputs and waits for its stream
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_nonzero_options {
  /* The only backend to ask. */
  const char* backend;
} tops_nonzero_options;

static inline tops_error* tops_nonzero_command(const tops_nonzero_options* options, tops_command** command) {
  return tops_detail_command("nonzero", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_nonzero(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_nonzero_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_nonzero_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- histogram ----------------------------------------------------------------------------------------- */

/* How many elements lie in each equal part of a range. The bin is floor((x - min) bins / (max - min)) in
 * float64, and the last includes max. NaN is in none, and a range of one point gets a width of 1.
 *
 * out: [bins] int64.
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_histogram_options {
  /* The only backend to ask. */
  const char* backend;
  /* How many parts. Default: 100. */
  tops_optional_int bins;
  /* Omitted: the least finite element. */
  tops_optional_float min;
  /* Omitted: the greatest finite element. */
  tops_optional_float max;
} tops_histogram_options;

static inline tops_error* tops_histogram_command(const tops_histogram_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("bins", TOPS_DETAIL_OPTION(bins.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(bins.value, 0)),
      tops_detail_float("min", TOPS_DETAIL_OPTION(min.set, 0), TOPS_DETAIL_OPTION(min.value, 0)),
      tops_detail_float("max", TOPS_DETAIL_OPTION(max.set, 0), TOPS_DETAIL_OPTION(max.value, 0))};
  return tops_detail_command("histogram", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_histogram(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_histogram_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_histogram_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- concat -------------------------------------------------------------------------------------------- */

/* The parts end to end along an axis, in their promoted type.
 *
 * parts: One or more.
 * In place: no
 * Gradient of parts: needs the shape of parts, the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_concat_options {
  /* The only backend to ask. */
  const char* backend;
  /* The one axis along which they may differ. Default: 0. */
  tops_optional_int axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_concat_options;

static inline tops_error* tops_concat_command(const tops_concat_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0))};
  return tops_detail_command("concat", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_concat(tops_stream* stream, const tops_tensor* const* parts,
    int32_t parts_count, tops_tensor** out, const tops_concat_options* options) {
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_concat_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, parts, parts_count, all_outputs, 1);
}

static inline tops_error* tops_concat_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* const* parts, int32_t parts_count, const tops_tensor* out, tops_tensor** parts_grad,
    const tops_concat_options* options) {
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_concat_command(options, &command);
  return error ? error : tops_detail_list_backward(command, stream, parts, parts_grad, parts_count,
      all_outputs, output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- tile ---------------------------------------------------------------------------------------------- */

/* Copies of x side by side.
 *
 * repetitions: How many along each axis. Of this and x's shape, the shorter gets ones in front. Required.
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward exact, backward exact. The gradient has the error of `sum`.
 */
typedef struct tops_tile_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_tile_options;

static inline tops_error* tops_tile_command(const int64_t* repetitions, int64_t repetitions_count,
    const tops_tile_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("repetitions", 1, repetitions, repetitions_count)};
  return tops_detail_command("tile", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_tile(tops_stream* stream, const tops_tensor* x, const int64_t* repetitions,
    int64_t repetitions_count, tops_tensor** out, const tops_tile_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_tile_command(repetitions, repetitions_count, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_tile_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const int64_t* repetitions, int64_t repetitions_count, const tops_tensor* out,
    tops_tensor** x_grad, const tops_tile_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_tile_command(repetitions, repetitions_count, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- tril ---------------------------------------------------------------------------------------------- */

/* x with zeros above a diagonal.
 *
 * x: [..., rows, columns].
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_tril_options {
  /* The only backend to ask. */
  const char* backend;
  /* The diagonal: 0 is the main one, and those above it count up. Default: 0. */
  tops_optional_int k;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_tril_options;

static inline tops_error* tops_tril_command(const tops_tril_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("k", TOPS_DETAIL_OPTION(k.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(k.value, 0))};
  return tops_detail_command("tril", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_tril(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_tril_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_tril_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_tril_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_tril_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_tril_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- triu ---------------------------------------------------------------------------------------------- */

/* x with zeros below a diagonal.
 *
 * x: [..., rows, columns].
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_triu_options {
  /* The only backend to ask. */
  const char* backend;
  /* The diagonal: 0 is the main one, and those above it count up. Default: 0. */
  tops_optional_int k;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_triu_options;

static inline tops_error* tops_triu_command(const tops_triu_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("k", TOPS_DETAIL_OPTION(k.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(k.value, 0))};
  return tops_detail_command("triu", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_triu(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_triu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_triu_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_triu_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_triu_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_triu_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- full ---------------------------------------------------------------------------------------------- */

/* One value throughout.
 *
 * fill_value: A scalar, or a tensor that broadcasts.
 * In place: no
 * Gradient of fill_value: needs the shape of fill_value, the gradient of out
 * Accuracy: forward exact, backward exact. A gradient that is summed over broadcast axes has the error of
 *     `sum` on top.
 */
typedef struct tops_full_options {
  /* The only backend to ask. */
  const char* backend;
  /* The result's. Omitted: that of the output given. */
  const int64_t* shape;
  int64_t shape_count;
  /* Omitted: that of the output given, else the value's, or float32 for a float scalar. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_full_options;

static inline tops_error* tops_full_command(const tops_full_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("shape", 0, TOPS_DETAIL_OPTION(shape, NULL), TOPS_DETAIL_OPTION(shape_count, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("full", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_full(tops_stream* stream, const tops_tensor* fill_value, tops_tensor** out,
    const tops_full_options* options) {
  const tops_tensor* all_inputs[] = {fill_value};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_full_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_full_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* fill_value, const tops_tensor* out, tops_tensor** fill_value_grad,
    const tops_full_options* options) {
  const tops_tensor* all_inputs[] = {fill_value};
  tops_tensor** input_grads[] = {fill_value_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_full_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- arange -------------------------------------------------------------------------------------------- */

/* start, start + step, ... short of stop. The three are scalars. If any is a float, element i is start + i
 * step in float64, and is then cast.
 *
 * start: Without stop, this is stop and start is 0.
 * In place: no
 * Gradient: none
 * Accuracy: forward exact
 */
typedef struct tops_arange_options {
  /* The only backend to ask. */
  const char* backend;
  /* Omitted: that of the output given, else int64, or float32 for floats. */
  tops_dtype dtype;
  const tops_tensor* stop;
  /* Omitted: 1. */
  const tops_tensor* step;
} tops_arange_options;

static inline tops_error* tops_arange_command(const tops_arange_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("arange", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_arange(tops_stream* stream, const tops_tensor* start, tops_tensor** out,
    const tops_arange_options* options) {
  const tops_tensor* all_inputs[] = {start, TOPS_DETAIL_OPTION(stop, NULL), TOPS_DETAIL_OPTION(step, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_arange_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

/* ---- pad ----------------------------------------------------------------------------------------------- */

/* x with elements added at the ends of its axes. A negative width cuts, which is done first.
 *
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward exact, backward within 32 ULP. The gradient's is at the sum of the magnitudes of the
 *     terms.
 */
typedef struct tops_pad_options {
  /* The only backend to ask. */
  const char* backend;
  /* How many at the start of each of the last axes. Omitted: none. */
  const int64_t* before;
  int64_t before_count;
  /* How many at their ends, likewise. */
  const int64_t* after;
  int64_t after_count;
  /* What follows [1, 2, 3]: the value; 3 3 3; 2 1 2; 3 2 1; or 1 2 3. Any width is allowed. One of: constant,
   * replicate, reflect, symmetric, circular. Default: "constant". */
  const char* mode;
  /* A scalar, for the constant mode. Omitted: 0. */
  const tops_tensor* value;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_pad_options;

static inline tops_error* tops_pad_command(const tops_pad_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("before", 0, TOPS_DETAIL_OPTION(before, NULL), TOPS_DETAIL_OPTION(before_count, 0)),
      tops_detail_list("after", 0, TOPS_DETAIL_OPTION(after, NULL), TOPS_DETAIL_OPTION(after_count, 0)),
      tops_detail_string("mode", TOPS_DETAIL_OPTION(mode, NULL))};
  return tops_detail_command("pad", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_pad(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_pad_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(value, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_pad_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_pad_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_pad_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(value, NULL)};
  tops_tensor** input_grads[] = {x_grad, NULL};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_pad_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- random_uniform ------------------------------------------------------------------------------------ */

/* Numbers from low up to, but never, high. Both are first rounded to the result's type.
 *
 * seed: Which stream of random bits. There is no hidden state: one seed and offset always give the same
 *     numbers. Required.
 * In place: no
 * Gradient: none
 * Accuracy: forward within 4 ULP. At the greater of |low| and |high|. Every backend gives the same bits.
 */
typedef struct tops_random_uniform_options {
  /* The only backend to ask. */
  const char* backend;
  /* The result's. Omitted: that of the output given. */
  const int64_t* shape;
  int64_t shape_count;
  /* A float type. Omitted: that of the output given, else float32. */
  tops_dtype dtype;
  /* The least. Default: 0. */
  tops_optional_float low;
  /* The bound. Default: 1. */
  tops_optional_float high;
  /* The first element's place in the stream; the rest follow in row-major order. For fresh numbers, add the
   * count of those used. Default: 0. */
  tops_optional_int offset;
  /* One int64 that is added to offset, so that a command can be used again. */
  const tops_tensor* counter;
} tops_random_uniform_options;

static inline tops_error* tops_random_uniform_command(int64_t seed,
    const tops_random_uniform_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("shape", 0, TOPS_DETAIL_OPTION(shape, NULL), TOPS_DETAIL_OPTION(shape_count, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_float("low", TOPS_DETAIL_OPTION(low.set, 0), TOPS_DETAIL_OPTION(low.value, 0)),
      tops_detail_float("high", TOPS_DETAIL_OPTION(high.set, 0), TOPS_DETAIL_OPTION(high.value, 0)),
      tops_detail_integer("seed", 1, TOPS_ATTR_INT, seed),
      tops_detail_integer("offset", TOPS_DETAIL_OPTION(offset.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(offset.value, 0))};
  return tops_detail_command("random_uniform", attrs, 6, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_random_uniform(tops_stream* stream, int64_t seed, tops_tensor** out,
    const tops_random_uniform_options* options) {
  const tops_tensor* all_inputs[] = {TOPS_DETAIL_OPTION(counter, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_random_uniform_command(seed, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- random_normal ------------------------------------------------------------------------------------- */

/* Normally distributed numbers. They reach 5.7 deviations, or 8.5 in float64.
 *
 * seed: Which stream of random bits. There is no hidden state: one seed and offset always give the same
 *     numbers. Required.
 * In place: no
 * Gradient: none
 * Accuracy: forward within 8 ULP. At |mean| + std sqrt(-2 log(1 - u)), for the element's first uniform number
 *     u.
 */
typedef struct tops_random_normal_options {
  /* The only backend to ask. */
  const char* backend;
  /* The result's. Omitted: that of the output given. */
  const int64_t* shape;
  int64_t shape_count;
  /* A float type. Omitted: that of the output given, else float32. */
  tops_dtype dtype;
  /* Their mean. Default: 0. */
  tops_optional_float mean;
  /* Their standard deviation. Default: 1. */
  tops_optional_float std;
  /* The first element's place in the stream; the rest follow in row-major order. For fresh numbers, add the
   * count of those used. Default: 0. */
  tops_optional_int offset;
  /* One int64 that is added to offset, so that a command can be used again. */
  const tops_tensor* counter;
} tops_random_normal_options;

static inline tops_error* tops_random_normal_command(int64_t seed, const tops_random_normal_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("shape", 0, TOPS_DETAIL_OPTION(shape, NULL), TOPS_DETAIL_OPTION(shape_count, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_float("mean", TOPS_DETAIL_OPTION(mean.set, 0), TOPS_DETAIL_OPTION(mean.value, 0)),
      tops_detail_float("std", TOPS_DETAIL_OPTION(std.set, 0), TOPS_DETAIL_OPTION(std.value, 0)),
      tops_detail_integer("seed", 1, TOPS_ATTR_INT, seed),
      tops_detail_integer("offset", TOPS_DETAIL_OPTION(offset.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(offset.value, 0))};
  return tops_detail_command("random_normal", attrs, 6, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_random_normal(tops_stream* stream, int64_t seed, tops_tensor** out,
    const tops_random_normal_options* options) {
  const tops_tensor* all_inputs[] = {TOPS_DETAIL_OPTION(counter, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_random_normal_command(seed, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

/* ---- dropout ------------------------------------------------------------------------------------------- */

/* 0 where random_uniform would be below p, and x / (1 - p) elsewhere. Backward draws the same mask again.
 *
 * seed: Which stream of random bits. There is no hidden state: one seed and offset always give the same
 *     numbers. Required.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs counter, the gradient of out
 * Accuracy: forward within 2 ULP, backward within 2 ULP
 */
typedef struct tops_dropout_options {
  /* The only backend to ask. */
  const char* backend;
  /* The chance that an element is dropped. Default: 0.5. */
  tops_optional_float p;
  /* The first element's place in the stream; the rest follow in row-major order. For fresh numbers, add the
   * count of those used. Default: 0. */
  tops_optional_int offset;
  /* One int64 that is added to offset, so that a command can be used again. */
  const tops_tensor* counter;
  /* Whether each element was kept. */
  tops_tensor** mask;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_dropout_options;

static inline tops_error* tops_dropout_command(int64_t seed, const tops_dropout_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("p", TOPS_DETAIL_OPTION(p.set, 0), TOPS_DETAIL_OPTION(p.value, 0)),
      tops_detail_integer("seed", 1, TOPS_ATTR_INT, seed),
      tops_detail_integer("offset", TOPS_DETAIL_OPTION(offset.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(offset.value, 0))};
  return tops_detail_command("dropout", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_dropout(tops_stream* stream, const tops_tensor* x, int64_t seed,
    tops_tensor** out, const tops_dropout_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(counter, NULL)};
  tops_tensor** all_outputs[] = {out, TOPS_DETAIL_OPTION(mask, NULL)};
  tops_command* command = NULL;
  tops_error* error = tops_dropout_command(seed, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 2);
}

static inline tops_error* tops_dropout_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t seed, const tops_tensor* out, tops_tensor** x_grad,
    const tops_dropout_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(counter, NULL)};
  tops_tensor** input_grads[] = {x_grad, NULL};
  const tops_tensor* all_outputs[] = {out, options && options->mask ? *options->mask : NULL};
  const tops_tensor* output_grads[] = {out_grad, NULL};
  tops_command* command = NULL;
  tops_error* error = tops_dropout_command(seed, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 2, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- distance ------------------------------------------------------------------------------------------ */

/* A metric between matching slices of x and y, which broadcast.
 *
 * In place: no
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 80 ULP, backward within 80 ULP. That is under 1e-5 relative in float32. For dot
 *     and for gradients it is taken at the sum of the magnitudes of the terms, and for the cosines and
 *     jaccard at 1. minkowski's holds for p from 1/4 to 16, and for infinity.
 */
typedef struct tops_distance_options {
  /* The only backend to ask. */
  const char* backend;
  /* jaccard is 1 - sum(min) / sum(max); hamming the fraction of elements that differ; bit_hamming the number
   * of bits that do; mismatches how many elements differ by more than eps. For dot and cosine_similarity,
   * larger is better. One of: dot, manhattan, euclidean, sqeuclidean, chebyshev, minkowski,
   * cosine_similarity, cosine_distance, jaccard, hamming, bit_hamming, mismatches. Default: "euclidean". */
  const char* metric;
  /* minkowski's power: from 1/1024 to 65536, or infinite. Default: 2. */
  tops_optional_float p;
  /* The difference that mismatches allows. Default: 1e-05. */
  tops_optional_float eps;
  /* The result's float type. Omitted: float64 if an input is 64-bit or a 32-bit integer, else float32. */
  tops_dtype dtype;
  /* The axes to reduce. Omitted: all. An empty list: none. */
  const int64_t* axes;
  int64_t axes_count;
  /* Whether the reduced axes stay, with one element each. Default: false. */
  int32_t keepdims;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_distance_options;

static inline tops_error* tops_distance_command(const tops_distance_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("metric", TOPS_DETAIL_OPTION(metric, NULL)),
      tops_detail_float("p", TOPS_DETAIL_OPTION(p.set, 0), TOPS_DETAIL_OPTION(p.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_integer("keepdims", TOPS_DETAIL_OPTION(keepdims, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(keepdims, 0) != 0)};
  return tops_detail_command("distance", attrs, 6, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_distance(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_distance_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_distance_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_distance_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_distance_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_distance_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cdist --------------------------------------------------------------------------------------------- */

/* A metric between every slice of x and every slice of y.
 *
 * out: [slices of x, slices of y], each in row-major order.
 * In place: no
 * Gradient of x, y: needs x, y, the gradient of out
 * Accuracy: forward within 80 ULP, backward within 80 ULP. That is under 1e-5 relative in float32. For dot
 *     and for gradients it is taken at the sum of the magnitudes of the terms, and for the cosines and
 *     jaccard at 1. minkowski's holds for p from 1/4 to 16, and for infinity.
 */
typedef struct tops_cdist_options {
  /* The only backend to ask. */
  const char* backend;
  /* jaccard is 1 - sum(min) / sum(max); hamming the fraction of elements that differ; bit_hamming the number
   * of bits that do; mismatches how many elements differ by more than eps. For dot and cosine_similarity,
   * larger is better. One of: dot, manhattan, euclidean, sqeuclidean, chebyshev, minkowski,
   * cosine_similarity, cosine_distance, jaccard, hamming, bit_hamming, mismatches. Default: "euclidean". */
  const char* metric;
  /* minkowski's power: from 1/1024 to 65536, or infinite. Default: 2. */
  tops_optional_float p;
  /* The difference that mismatches allows. Default: 1e-05. */
  tops_optional_float eps;
  /* The result's float type. Omitted: float64 if an input is 64-bit or a 32-bit integer, else float32. */
  tops_dtype dtype;
  /* The axes that a slice spans. Omitted: the last. */
  const int64_t* axes;
  int64_t axes_count;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cdist_options;

static inline tops_error* tops_cdist_command(const tops_cdist_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("metric", TOPS_DETAIL_OPTION(metric, NULL)),
      tops_detail_float("p", TOPS_DETAIL_OPTION(p.set, 0), TOPS_DETAIL_OPTION(p.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0))};
  return tops_detail_command("cdist", attrs, 5, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cdist(tops_stream* stream, const tops_tensor* x, const tops_tensor* y,
    tops_tensor** out, const tops_cdist_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cdist_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_cdist_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_cdist_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cdist_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- knn ----------------------------------------------------------------------------------------------- */

/* The k rows of base that are best for each query, best first. It is exact and never holds the whole matrix.
 * The lowest index wins a tie, and NaN ranks last.
 *
 * queries: [..., width].
 * base: [rows, width].
 * k: How many neighbours. Required.
 * distances: [..., k], the values that cdist gives.
 * indices: [..., k] int64, rows of base.
 * In place: no
 * Gradient of queries, base: needs queries, base, indices, the gradient of distances
 * Accuracy: forward within 80 ULP, backward within 80 ULP. That is under 1e-5 relative in float32. For dot
 *     and for gradients it is taken at the sum of the magnitudes of the terms, and for the cosines and
 *     jaccard at 1. minkowski's holds for p from 1/4 to 16, and for infinity.
 */
typedef struct tops_knn_options {
  /* The only backend to ask. */
  const char* backend;
  /* jaccard is 1 - sum(min) / sum(max); hamming the fraction of elements that differ; bit_hamming the number
   * of bits that do; mismatches how many elements differ by more than eps. For dot and cosine_similarity,
   * larger is better. One of: dot, manhattan, euclidean, sqeuclidean, chebyshev, minkowski,
   * cosine_similarity, cosine_distance, jaccard, hamming, bit_hamming, mismatches. Default: "euclidean". */
  const char* metric;
  /* minkowski's power: from 1/1024 to 65536, or infinite. Default: 2. */
  tops_optional_float p;
  /* The difference that mismatches allows. Default: 1e-05. */
  tops_optional_float eps;
  /* The result's float type. Omitted: float64 if an input is 64-bit or a 32-bit integer, else float32. */
  tops_dtype dtype;
  /* Whether query i passes over row i of base. Default: false. */
  int32_t exclude_self;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_knn_options;

static inline tops_error* tops_knn_command(int64_t k, const tops_knn_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("k", 1, TOPS_ATTR_INT, k),
      tops_detail_string("metric", TOPS_DETAIL_OPTION(metric, NULL)),
      tops_detail_float("p", TOPS_DETAIL_OPTION(p.set, 0), TOPS_DETAIL_OPTION(p.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_integer("exclude_self", TOPS_DETAIL_OPTION(exclude_self, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(exclude_self, 0) != 0)};
  return tops_detail_command("knn", attrs, 6, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_knn(tops_stream* stream, const tops_tensor* queries, const tops_tensor* base,
    int64_t k, tops_tensor** distances, tops_tensor** indices, const tops_knn_options* options) {
  const tops_tensor* all_inputs[] = {queries, base};
  tops_tensor** all_outputs[] = {distances, indices};
  tops_command* command = NULL;
  tops_error* error = tops_knn_command(k, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 2);
}

static inline tops_error* tops_knn_backward(tops_stream* stream, const tops_tensor* distances_grad,
    const tops_tensor* queries, const tops_tensor* base, int64_t k, const tops_tensor* distances,
    const tops_tensor* indices, tops_tensor** queries_grad, tops_tensor** base_grad,
    const tops_knn_options* options) {
  const tops_tensor* all_inputs[] = {queries, base};
  tops_tensor** input_grads[] = {queries_grad, base_grad};
  const tops_tensor* all_outputs[] = {distances, indices};
  const tops_tensor* output_grads[] = {distances_grad, NULL};
  tops_command* command = NULL;
  tops_error* error = tops_knn_command(k, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 2, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- radius_search ------------------------------------------------------------------------------------- */

/* Every pair at or within a radius (at or above it where larger is better), sorted by i and then j. It never
 * holds the whole matrix.
 *
 * queries: [queries, width].
 * radius: The bound on the metric. Required.
 * i: [pairs] int64, rows of queries.
 * j: [pairs] int64, rows of base.
 * values: [pairs], the values that cdist gives.
 * Output sizes: depend on the data: the op allocates its outputs and waits for its stream
 * In place: no
 * Gradient of queries, base: needs queries, base, i, j, the gradient of values
 * Accuracy: forward within 80 ULP, backward within 80 ULP. That is under 1e-5 relative in float32. For dot
 *     and for gradients it is taken at the sum of the magnitudes of the terms, and for the cosines and
 *     jaccard at 1. minkowski's holds for p from 1/4 to 16, and for infinity.
 */
typedef struct tops_radius_search_options {
  /* The only backend to ask. */
  const char* backend;
  /* jaccard is 1 - sum(min) / sum(max); hamming the fraction of elements that differ; bit_hamming the number
   * of bits that do; mismatches how many elements differ by more than eps. For dot and cosine_similarity,
   * larger is better. One of: dot, manhattan, euclidean, sqeuclidean, chebyshev, minkowski,
   * cosine_similarity, cosine_distance, jaccard, hamming, bit_hamming, mismatches. Default: "euclidean". */
  const char* metric;
  /* minkowski's power: from 1/1024 to 65536, or infinite. Default: 2. */
  tops_optional_float p;
  /* The difference that mismatches allows. Default: 1e-05. */
  tops_optional_float eps;
  /* The result's float type. Omitted: float64 if an input is 64-bit or a 32-bit integer, else float32. */
  tops_dtype dtype;
  /* [rows, width]. Omitted: the queries are joined with themselves, as pairs i < j. */
  const tops_tensor* base;
  /* Backward only. The gradient of base. */
  tops_tensor** base_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_radius_search_options;

static inline tops_error* tops_radius_search_command(double radius, const tops_radius_search_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("radius", 1, radius),
      tops_detail_string("metric", TOPS_DETAIL_OPTION(metric, NULL)),
      tops_detail_float("p", TOPS_DETAIL_OPTION(p.set, 0), TOPS_DETAIL_OPTION(p.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("radius_search", attrs, 5, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_radius_search(tops_stream* stream, const tops_tensor* queries, double radius,
    tops_tensor** i, tops_tensor** j, tops_tensor** values, const tops_radius_search_options* options) {
  const tops_tensor* all_inputs[] = {queries, TOPS_DETAIL_OPTION(base, NULL)};
  tops_tensor** all_outputs[] = {i, j, values};
  tops_command* command = NULL;
  tops_error* error = tops_radius_search_command(radius, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 3);
}

static inline tops_error* tops_radius_search_backward(tops_stream* stream, const tops_tensor* values_grad,
    const tops_tensor* queries, double radius, const tops_tensor* i, const tops_tensor* j,
    const tops_tensor* values, tops_tensor** queries_grad, const tops_radius_search_options* options) {
  const tops_tensor* all_inputs[] = {queries, TOPS_DETAIL_OPTION(base, NULL)};
  tops_tensor** input_grads[] = {queries_grad, TOPS_DETAIL_OPTION(base_grad, NULL)};
  const tops_tensor* all_outputs[] = {i, j, values};
  const tops_tensor* output_grads[] = {NULL, NULL, values_grad};
  tops_command* command = NULL;
  tops_error* error = tops_radius_search_command(radius, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 3, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- rotate_half --------------------------------------------------------------------------------------- */

/* Swaps the halves of the last axis, which must be even: [1, 2, 3, 4] gives [3, 4, 1, 2].
 *
 * In place: no
 * Gradient of x: needs the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_rotate_half_options {
  /* The only backend to ask. */
  const char* backend;
  /* Whether the new first half is negated, as in Hugging Face models: [-3, -4, 1, 2]. Default: false. */
  int32_t negate;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_rotate_half_options;

static inline tops_error* tops_rotate_half_command(const tops_rotate_half_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("negate", TOPS_DETAIL_OPTION(negate, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(negate, 0) != 0)};
  return tops_detail_command("rotate_half", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_rotate_half(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_rotate_half_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_rotate_half_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_rotate_half_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_rotate_half_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_rotate_half_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- rope ---------------------------------------------------------------------------------------------- */

/* Rotary embedding: turns each pair (a, b) of the last axis to (a cos - b sin, b cos + a sin). The angles
 * come from positions, or from two tables.
 *
 * Inputs given: (x, positions) or (x, cos, sin)
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs positions, cos, sin, the gradient of out
 * Gradient of cos, sin: needs x, the shape of cos, the shape of sin, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. At |a| + |b|. An angle from a position is within
 *     |position| * 2^-58 of the true one. A table's gradient is at the sum of the magnitudes of its terms,
 *     with the error of `sum` on top.
 */
typedef struct tops_rope_options {
  /* The only backend to ask. */
  const char* backend;
  /* Pair i turns by position * theta^(-2 i / width). Default: 10000. */
  tops_optional_float theta;
  /* Whether pair i is elements 2i and 2i + 1. If not, it is i and i + width / 2. Default: false. */
  int32_t interleaved;
  /* How many elements turn; the rest are copied. Omitted: all. */
  tops_optional_int width;
  /* Integers that broadcast to x's shape without its last axis. */
  const tops_tensor* positions;
  /* [..., width / 2], broadcast over x's other axes. */
  const tops_tensor* cos;
  /* Backward only. The gradient of cos. */
  tops_tensor** cos_grad;
  /* As cos. */
  const tops_tensor* sin;
  /* Backward only. The gradient of sin. */
  tops_tensor** sin_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_rope_options;

static inline tops_error* tops_rope_command(const tops_rope_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("theta", TOPS_DETAIL_OPTION(theta.set, 0), TOPS_DETAIL_OPTION(theta.value, 0)),
      tops_detail_integer("interleaved", TOPS_DETAIL_OPTION(interleaved, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(interleaved, 0) != 0),
      tops_detail_integer("width", TOPS_DETAIL_OPTION(width.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(width.value, 0))};
  return tops_detail_command("rope", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_rope(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_rope_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(positions, NULL), TOPS_DETAIL_OPTION(cos, NULL),
      TOPS_DETAIL_OPTION(sin, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_rope_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 4, all_outputs, 1);
}

static inline tops_error* tops_rope_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_rope_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(positions, NULL), TOPS_DETAIL_OPTION(cos, NULL),
      TOPS_DETAIL_OPTION(sin, NULL)};
  tops_tensor** input_grads[] = {x_grad, NULL, TOPS_DETAIL_OPTION(cos_grad, NULL),
      TOPS_DETAIL_OPTION(sin_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_rope_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 4, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- complex_multiply ---------------------------------------------------------------------------------- */

/* Products of complex numbers, which lie along the last axis as real and imaginary parts in turn. The other
 * axes broadcast.
 *
 * In place: no
 * Gradient of x: needs y, the shape of x, the gradient of out
 * Gradient of y: needs x, the shape of y, the gradient of out
 * Accuracy: forward within 4 ULP, backward within 4 ULP. At the sum of the magnitudes of the terms. A
 *     gradient that is summed over broadcast axes has the error of `sum` on top.
 */
typedef struct tops_complex_multiply_options {
  /* The only backend to ask. */
  const char* backend;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_complex_multiply_options;

static inline tops_error* tops_complex_multiply_command(const tops_complex_multiply_options* options,
    tops_command** command) {
  return tops_detail_command("complex_multiply", NULL, 0, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_complex_multiply(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* y, tops_tensor** out, const tops_complex_multiply_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_complex_multiply_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 2, all_outputs, 1);
}

static inline tops_error* tops_complex_multiply_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* y, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** y_grad, const tops_complex_multiply_options* options) {
  const tops_tensor* all_inputs[] = {x, y};
  tops_tensor** input_grads[] = {x_grad, y_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_complex_multiply_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 2, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- softmax ------------------------------------------------------------------------------------------- */

/* exp(x) over its sum along an axis. A row of -inf gives zeros, and so does its gradient.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the shape of x, the gradient of out
 * Accuracy: forward within 40 ULP, backward within 40 ULP. Forward, at the result times 1 + max - x; the
 *     gradient's at the sum of the magnitudes of its terms.
 */
typedef struct tops_softmax_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* The result's float type. Omitted: x's. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_softmax_options;

static inline tops_error* tops_softmax_command(const tops_softmax_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("softmax", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_softmax(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_softmax_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_softmax_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_softmax_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad, const tops_softmax_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_softmax_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- log_softmax --------------------------------------------------------------------------------------- */

/* log(softmax(x)), accurate near 0. A row of -inf stays so, and has a gradient of zeros.
 *
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs out, the shape of x, the gradient of out
 * Accuracy: forward within 40 ULP, backward within 40 ULP. Forward, at |result| plus the mean of max - x
 *     under the softmax; the gradient's at the sum of the magnitudes of its terms.
 */
typedef struct tops_log_softmax_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to work along. Default: -1. */
  tops_optional_int axis;
  /* The result's float type. Omitted: x's. */
  tops_dtype dtype;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_log_softmax_options;

static inline tops_error* tops_log_softmax_command(const tops_log_softmax_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0))};
  return tops_detail_command("log_softmax", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_log_softmax(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_log_softmax_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_log_softmax_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_log_softmax_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_log_softmax_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_log_softmax_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- rms_norm ------------------------------------------------------------------------------------------ */

/* x / sqrt(mean(x^2) + eps) * weight + bias in each slice, with no overflow on the way.
 *
 * out: Of x's type.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, weight, the gradient of out
 * Gradient of weight: needs x, the shape of weight, the gradient of out
 * Gradient of bias: needs the shape of x, the shape of bias, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 64 ULP. At the sum of the magnitudes of the terms, where a
 *     centred element counts as 1 more than it is. The gradients of weight and bias have the error of `sum`
 *     on top.
 */
typedef struct tops_rms_norm_options {
  /* The only backend to ask. */
  const char* backend;
  /* Those of a slice. Omitted: the last. */
  const int64_t* axes;
  int64_t axes_count;
  /* Omitted: the epsilon of float32, or of float64 if x is that. */
  tops_optional_float eps;
  /* It broadcasts to x's shape. */
  const tops_tensor* weight;
  /* Backward only. The gradient of weight. */
  tops_tensor** weight_grad;
  /* As weight. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_rms_norm_options;

static inline tops_error* tops_rms_norm_command(const tops_rms_norm_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("rms_norm", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_rms_norm(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_rms_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_rms_norm_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_rms_norm_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_rms_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** input_grads[] = {x_grad, TOPS_DETAIL_OPTION(weight_grad, NULL),
      TOPS_DETAIL_OPTION(bias_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_rms_norm_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- layer_norm ---------------------------------------------------------------------------------------- */

/* (x - mean) / sqrt(var + eps) * weight + bias in each slice. A large mean costs no digits.
 *
 * out: Of x's type.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, weight, the gradient of out
 * Gradient of weight: needs x, the shape of weight, the gradient of out
 * Gradient of bias: needs the shape of x, the shape of bias, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 64 ULP. At the sum of the magnitudes of the terms, where a
 *     centred element counts as 1 more than it is. The gradients of weight and bias have the error of `sum`
 *     on top.
 */
typedef struct tops_layer_norm_options {
  /* The only backend to ask. */
  const char* backend;
  /* Those of a slice. Omitted: the last. */
  const int64_t* axes;
  int64_t axes_count;
  /* Added to the variance. Where their sum is 0, x is taken to 0. Default: 1e-05. */
  tops_optional_float eps;
  /* It broadcasts to x's shape. */
  const tops_tensor* weight;
  /* Backward only. The gradient of weight. */
  tops_tensor** weight_grad;
  /* As weight. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_layer_norm_options;

static inline tops_error* tops_layer_norm_command(const tops_layer_norm_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("axes", 0, TOPS_DETAIL_OPTION(axes, NULL), TOPS_DETAIL_OPTION(axes_count, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("layer_norm", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_layer_norm(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_layer_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_layer_norm_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_layer_norm_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_layer_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** input_grads[] = {x_grad, TOPS_DETAIL_OPTION(weight_grad, NULL),
      TOPS_DETAIL_OPTION(bias_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_layer_norm_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- group_norm ---------------------------------------------------------------------------------------- */

/* layer_norm of [batch, channels, ...] over each sample's groups of channels.
 *
 * groups: How many. It must divide the channels. Required.
 * out: Of x's type.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, weight, the gradient of out
 * Gradient of weight: needs x, the shape of weight, the gradient of out
 * Gradient of bias: needs the shape of x, the shape of bias, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 64 ULP. At the sum of the magnitudes of the terms, where a
 *     centred element counts as 1 more than it is. The gradients of weight and bias have the error of `sum`
 *     on top.
 */
typedef struct tops_group_norm_options {
  /* The only backend to ask. */
  const char* backend;
  /* Added to the variance. Where their sum is 0, x is taken to 0. Default: 1e-05. */
  tops_optional_float eps;
  /* [channels]. */
  const tops_tensor* weight;
  /* Backward only. The gradient of weight. */
  tops_tensor** weight_grad;
  /* As weight. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_group_norm_options;

static inline tops_error* tops_group_norm_command(int64_t groups, const tops_group_norm_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("groups", 1, TOPS_ATTR_INT, groups),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("group_norm", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_group_norm(tops_stream* stream, const tops_tensor* x, int64_t groups,
    tops_tensor** out, const tops_group_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_group_norm_command(groups, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_group_norm_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t groups, const tops_tensor* out, tops_tensor** x_grad,
    const tops_group_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** input_grads[] = {x_grad, TOPS_DETAIL_OPTION(weight_grad, NULL),
      TOPS_DETAIL_OPTION(bias_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_group_norm_command(groups, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- batch_norm ---------------------------------------------------------------------------------------- */

/* layer_norm of [batch, channels, ...] over each channel, by the batch's own statistics unless mean and var
 * are given. For running averages, take them with `mean` and `var`.
 *
 * out: Of x's type.
 * Inputs given: (x) or (x, mean, var) or (x, weight) or (x, weight, mean, var) or (x, bias) or (x, bias,
 *     mean, var) or (x, weight, bias) or (x, weight, bias, mean, var)
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs x, weight, mean, var, the gradient of out
 * Gradient of weight: needs x, mean, var, the shape of weight, the gradient of out
 * Gradient of bias: needs the shape of x, the shape of bias, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 64 ULP. At the sum of the magnitudes of the terms, where a
 *     centred element counts as 1 more than it is. The gradients of weight and bias have the error of `sum`
 *     on top.
 */
typedef struct tops_batch_norm_options {
  /* The only backend to ask. */
  const char* backend;
  /* Added to the variance. Where their sum is 0, x is taken to 0. Default: 1e-05. */
  tops_optional_float eps;
  /* [channels]. */
  const tops_tensor* weight;
  /* Backward only. The gradient of weight. */
  tops_tensor** weight_grad;
  /* As weight. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* [channels]. */
  const tops_tensor* mean;
  /* As mean. */
  const tops_tensor* var;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_batch_norm_options;

static inline tops_error* tops_batch_norm_command(const tops_batch_norm_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("batch_norm", attrs, 1, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_batch_norm(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_batch_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL),
      TOPS_DETAIL_OPTION(mean, NULL), TOPS_DETAIL_OPTION(var, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_batch_norm_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 5, all_outputs, 1);
}

static inline tops_error* tops_batch_norm_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_batch_norm_options* options) {
  const tops_tensor* all_inputs[] = {x, TOPS_DETAIL_OPTION(weight, NULL), TOPS_DETAIL_OPTION(bias, NULL),
      TOPS_DETAIL_OPTION(mean, NULL), TOPS_DETAIL_OPTION(var, NULL)};
  tops_tensor** input_grads[] = {x_grad, TOPS_DETAIL_OPTION(weight_grad, NULL),
      TOPS_DETAIL_OPTION(bias_grad, NULL), NULL, NULL};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_batch_norm_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 5, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- matmul -------------------------------------------------------------------------------------------- */

/* a b + bias, over the last two axes. The other axes broadcast, and a vector counts as a row of a or a column
 * of b, as in NumPy. Floats of any types are converted as they are read, and summed in float32 unless one is
 * float64. Integers are exact, and wrap.
 *
 * a: [..., rows, terms].
 * b: [..., terms, columns]. Give a layer's [columns, terms] weights as a transposed view.
 * In place: out may be bias
 * Gradient of a: needs b, the shape of a, the gradient of out
 * Gradient of b: needs a, the shape of b, the gradient of out
 * Gradient of bias: needs the shape of a, the shape of b, the shape of bias, the gradient of out
 * Accuracy: forward within 80 ULP, backward within 80 ULP. At the sum of the magnitudes of the terms. The
 *     bias's gradient has the error of `sum` on top. A vendor's library adds in an order of its own, which
 *     may depend on alignment and on the rest of the batch, and it states no bound.
 */
typedef struct tops_matmul_options {
  /* The only backend to ask. */
  const char* backend;
  /* The result's type. Omitted: that of a * b, or int32 for narrower integers. */
  tops_dtype dtype;
  /* Whether cuBLASLt or cuDNN may round float32 factors to 11 bits, to use tensor cores. The error bound then
   * does not hold. Default: false. */
  int32_t allow_tf32;
  /* It broadcasts to the result's shape. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_matmul_options;

static inline tops_error* tops_matmul_command(const tops_matmul_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("dtype", TOPS_DETAIL_OPTION(dtype, 0), TOPS_ATTR_DTYPE, TOPS_DETAIL_OPTION(dtype, 0)),
      tops_detail_integer("allow_tf32", TOPS_DETAIL_OPTION(allow_tf32, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(allow_tf32, 0) != 0)};
  return tops_detail_command("matmul", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_matmul(tops_stream* stream, const tops_tensor* a, const tops_tensor* b,
    tops_tensor** out, const tops_matmul_options* options) {
  const tops_tensor* all_inputs[] = {a, b, TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_matmul_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_matmul_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* a, const tops_tensor* b, const tops_tensor* out, tops_tensor** a_grad,
    tops_tensor** b_grad, const tops_matmul_options* options) {
  const tops_tensor* all_inputs[] = {a, b, TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** input_grads[] = {a_grad, b_grad, TOPS_DETAIL_OPTION(bias_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_matmul_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- conv ---------------------------------------------------------------------------------------------- */

/* The dot product of a kernel with each window of x, as in PyTorch's conv1d to conv3d.
 *
 * x: [batch, channels, ...], with 1 to 3 more axes. Channels-last is a permuted view.
 * weight: [outputs, channels / groups, kernel...].
 * out: [batch, outputs, ...], of the type of x * weight.
 * In place: no
 * Gradient of x: needs weight, the shape of x, the gradient of out
 * Gradient of weight: needs x, the shape of weight, the gradient of out
 * Gradient of bias: needs the shape of x, the shape of weight, the shape of bias, the gradient of out
 * Accuracy: forward within 160 ULP, backward within 160 ULP. At the sum of the magnitudes of the terms. Past
 *     8,192 terms, or 64 windows that overlap in a strided result, it grows in proportion; so does the
 *     weight's gradient past 131,072 windows. The bias's gradient has the error of `sum` on top. A vendor's
 *     library adds in an order of its own, which may depend on alignment and on the rest of the batch, and it
 *     states no bound.
 */
typedef struct tops_conv_options {
  /* The only backend to ask. */
  const char* backend;
  /* From one window to the next: one entry, or one for each axis. Omitted: 1. */
  const int64_t* stride;
  int64_t stride_count;
  /* Zeros at both ends, likewise; or an entry for the start of each axis and then one for each end. Omitted:
   * 0. */
  const int64_t* padding;
  int64_t padding_count;
  /* From one element of a window to the next, likewise. Omitted: 1. */
  const int64_t* dilation;
  int64_t dilation_count;
  /* Into how many independent parts the channels and the outputs are cut. Default: 1. */
  tops_optional_int groups;
  /* Whether cuBLASLt or cuDNN may round float32 factors to 11 bits, to use tensor cores. The error bound then
   * does not hold. Default: false. */
  int32_t allow_tf32;
  /* [outputs]. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_conv_options;

static inline tops_error* tops_conv_command(const tops_conv_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("stride", 0, TOPS_DETAIL_OPTION(stride, NULL), TOPS_DETAIL_OPTION(stride_count, 0)),
      tops_detail_list("padding", 0, TOPS_DETAIL_OPTION(padding, NULL), TOPS_DETAIL_OPTION(padding_count, 0)),
      tops_detail_list("dilation", 0, TOPS_DETAIL_OPTION(dilation, NULL), TOPS_DETAIL_OPTION(dilation_count, 0)),
      tops_detail_integer("groups", TOPS_DETAIL_OPTION(groups.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(groups.value, 0)),
      tops_detail_integer("allow_tf32", TOPS_DETAIL_OPTION(allow_tf32, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(allow_tf32, 0) != 0)};
  return tops_detail_command("conv", attrs, 5, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_conv(tops_stream* stream, const tops_tensor* x, const tops_tensor* weight,
    tops_tensor** out, const tops_conv_options* options) {
  const tops_tensor* all_inputs[] = {x, weight, TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_conv_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_conv_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* weight, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** weight_grad, const tops_conv_options* options) {
  const tops_tensor* all_inputs[] = {x, weight, TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** input_grads[] = {x_grad, weight_grad, TOPS_DETAIL_OPTION(bias_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_conv_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- conv_transpose ------------------------------------------------------------------------------------ */

/* Adds a kernel, times each element of x, to a window of the result: conv's gradient by its x.
 *
 * x: [batch, channels, ...], with 1 to 3 more axes. Channels-last is a permuted view.
 * weight: [channels, outputs / groups, kernel...].
 * out: [batch, outputs, ...], of the type of x * weight.
 * In place: no
 * Gradient of x: needs weight, the shape of x, the gradient of out
 * Gradient of weight: needs x, the shape of weight, the gradient of out
 * Gradient of bias: needs the shape of x, the shape of weight, the shape of bias, the gradient of out
 * Accuracy: forward within 160 ULP, backward within 160 ULP. At the sum of the magnitudes of the terms. Past
 *     8,192 terms, or 64 windows that overlap in a strided result, it grows in proportion; so does the
 *     weight's gradient past 131,072 windows. The bias's gradient has the error of `sum` on top. A vendor's
 *     library adds in an order of its own, which may depend on alignment and on the rest of the batch, and it
 *     states no bound.
 */
typedef struct tops_conv_transpose_options {
  /* The only backend to ask. */
  const char* backend;
  /* From one window to the next: one entry, or one for each axis. Omitted: 1. */
  const int64_t* stride;
  int64_t stride_count;
  /* What is cut from the result's ends, given as for conv. Omitted: 0. */
  const int64_t* padding;
  int64_t padding_count;
  /* From one element of a window to the next, likewise. Omitted: 1. */
  const int64_t* dilation;
  int64_t dilation_count;
  /* Into how many independent parts the channels and the outputs are cut. Default: 1. */
  tops_optional_int groups;
  /* Whether cuBLASLt or cuDNN may round float32 factors to 11 bits, to use tensor cores. The error bound then
   * does not hold. Default: false. */
  int32_t allow_tf32;
  /* What is added at the end of each axis. Omitted: 0. */
  const int64_t* output_padding;
  int64_t output_padding_count;
  /* [outputs]. */
  const tops_tensor* bias;
  /* Backward only. The gradient of bias. */
  tops_tensor** bias_grad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_conv_transpose_options;

static inline tops_error* tops_conv_transpose_command(const tops_conv_transpose_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("stride", 0, TOPS_DETAIL_OPTION(stride, NULL), TOPS_DETAIL_OPTION(stride_count, 0)),
      tops_detail_list("padding", 0, TOPS_DETAIL_OPTION(padding, NULL), TOPS_DETAIL_OPTION(padding_count, 0)),
      tops_detail_list("dilation", 0, TOPS_DETAIL_OPTION(dilation, NULL), TOPS_DETAIL_OPTION(dilation_count, 0)),
      tops_detail_integer("groups", TOPS_DETAIL_OPTION(groups.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(groups.value, 0)),
      tops_detail_integer("allow_tf32", TOPS_DETAIL_OPTION(allow_tf32, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(allow_tf32, 0) != 0),
      tops_detail_list("output_padding", 0, TOPS_DETAIL_OPTION(output_padding, NULL), TOPS_DETAIL_OPTION(output_padding_count, 0))};
  return tops_detail_command("conv_transpose", attrs, 6, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_conv_transpose(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* weight, tops_tensor** out, const tops_conv_transpose_options* options) {
  const tops_tensor* all_inputs[] = {x, weight, TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_conv_transpose_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_conv_transpose_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* weight, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** weight_grad, const tops_conv_transpose_options* options) {
  const tops_tensor* all_inputs[] = {x, weight, TOPS_DETAIL_OPTION(bias, NULL)};
  tops_tensor** input_grads[] = {x_grad, weight_grad, TOPS_DETAIL_OPTION(bias_grad, NULL)};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_conv_transpose_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- attention ----------------------------------------------------------------------------------------- */

/* softmax(scale q k^T + mask) v for each head, in memory linear in the lengths. A query that sees no key
 * gives zeros. Keys and values that only the mask or causal hides must be finite.
 *
 * q: [batch, heads, queries, width].
 * k: [batch, groups, keys, width]. Each group serves heads / groups heads in a row.
 * v: [batch, groups, keys, value width].
 * out: [batch, heads, queries, value width], of q's type.
 * In place: no
 * Gradient of q, k, v, mask: needs q, k, v, mask, lengths, the gradient of out
 * Accuracy: forward within 160 ULP, backward within 224 ULP. At the sum of the magnitudes of the terms, where
 *     a weight counts 1 + m times, and m is the greatest such sum for a score of its row. Past 8,192 keys, or
 *     queries in a group, it grows in proportion. A mask's gradient has the error of `sum` on top.
 */
typedef struct tops_attention_options {
  /* The only backend to ask. */
  const char* backend;
  /* Whether query i sees only the keys up to i + offset. Default: false. */
  int32_t causal;
  /* Omitted: the number of keys, or the sample's length, less that of queries. PyTorch's is_causal is 0. */
  tops_optional_int offset;
  /* Omitted: 1 / sqrt(width). */
  tops_optional_float scale;
  /* If above 0, a score s becomes softcap tanh(s / softcap) before the mask. Default: 0. */
  tops_optional_float softcap;
  /* It broadcasts to [batch, heads, queries, keys]. A bool says which keys are seen, and a float is added.
   * Its gradient takes memory of that whole shape. */
  const tops_tensor* mask;
  /* Backward only. The gradient of mask. */
  tops_tensor** mask_grad;
  /* Integers that broadcast to [batch]: how much of a cache is filled, clipped to [0, keys]. What lies past
   * that may be anything. */
  const tops_tensor* lengths;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_attention_options;

static inline tops_error* tops_attention_command(const tops_attention_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("causal", TOPS_DETAIL_OPTION(causal, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(causal, 0) != 0),
      tops_detail_integer("offset", TOPS_DETAIL_OPTION(offset.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(offset.value, 0)),
      tops_detail_float("scale", TOPS_DETAIL_OPTION(scale.set, 0), TOPS_DETAIL_OPTION(scale.value, 0)),
      tops_detail_float("softcap", TOPS_DETAIL_OPTION(softcap.set, 0), TOPS_DETAIL_OPTION(softcap.value, 0))};
  return tops_detail_command("attention", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_attention(tops_stream* stream, const tops_tensor* q, const tops_tensor* k,
    const tops_tensor* v, tops_tensor** out, const tops_attention_options* options) {
  const tops_tensor* all_inputs[] = {q, k, v, TOPS_DETAIL_OPTION(mask, NULL),
      TOPS_DETAIL_OPTION(lengths, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_attention_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 5, all_outputs, 1);
}

static inline tops_error* tops_attention_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* q, const tops_tensor* k, const tops_tensor* v, const tops_tensor* out,
    tops_tensor** q_grad, tops_tensor** k_grad, tops_tensor** v_grad, const tops_attention_options* options) {
  const tops_tensor* all_inputs[] = {q, k, v, TOPS_DETAIL_OPTION(mask, NULL),
      TOPS_DETAIL_OPTION(lengths, NULL)};
  tops_tensor** input_grads[] = {q_grad, k_grad, v_grad, TOPS_DETAIL_OPTION(mask_grad, NULL), NULL};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_attention_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 5, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- max_pool ------------------------------------------------------------------------------------------ */

/* The greatest element of each window. Its gradient goes to the first such element, or to the first NaN.
 *
 * x: [batch, channels, ...], with 1 to 3 more axes.
 * kernel: A window's extents: one entry, or one for each axis. Required.
 * out: Of x's type.
 * In place: no
 * Gradient of x: needs x, the gradient of out
 * Accuracy: forward exact, backward within 6 ULP. At the sum of the magnitudes of the terms.
 */
typedef struct tops_max_pool_options {
  /* The only backend to ask. */
  const char* backend;
  /* From one window to the next, likewise. Omitted: kernel. */
  const int64_t* stride;
  int64_t stride_count;
  /* As for conv. Every window must hold an element of x. */
  const int64_t* padding;
  int64_t padding_count;
  /* As for conv. */
  const int64_t* dilation;
  int64_t dilation_count;
  /* Whether a last window may run past the padding, if it starts before the end of x. Default: false. */
  int32_t ceil_mode;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_max_pool_options;

static inline tops_error* tops_max_pool_command(const int64_t* kernel, int64_t kernel_count,
    const tops_max_pool_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("kernel", 1, kernel, kernel_count),
      tops_detail_list("stride", 0, TOPS_DETAIL_OPTION(stride, NULL), TOPS_DETAIL_OPTION(stride_count, 0)),
      tops_detail_list("padding", 0, TOPS_DETAIL_OPTION(padding, NULL), TOPS_DETAIL_OPTION(padding_count, 0)),
      tops_detail_list("dilation", 0, TOPS_DETAIL_OPTION(dilation, NULL), TOPS_DETAIL_OPTION(dilation_count, 0)),
      tops_detail_integer("ceil_mode", TOPS_DETAIL_OPTION(ceil_mode, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(ceil_mode, 0) != 0)};
  return tops_detail_command("max_pool", attrs, 5, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_max_pool(tops_stream* stream, const tops_tensor* x, const int64_t* kernel,
    int64_t kernel_count, tops_tensor** out, const tops_max_pool_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_max_pool_command(kernel, kernel_count, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_max_pool_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const int64_t* kernel, int64_t kernel_count, const tops_tensor* out,
    tops_tensor** x_grad, const tops_max_pool_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_max_pool_command(kernel, kernel_count, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- average_pool -------------------------------------------------------------------------------------- */

/* The mean of each window.
 *
 * x: [batch, channels, ...], with 1 to 3 more axes.
 * kernel: A window's extents: one entry, or one for each axis. Required.
 * out: Of x's type.
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward within 48 ULP, backward within 16 ULP. At the sum of the magnitudes of the terms. The
 *     gradient's grows in proportion past 8 windows that overlap along an axis.
 */
typedef struct tops_average_pool_options {
  /* The only backend to ask. */
  const char* backend;
  /* From one window to the next, likewise. Omitted: kernel. */
  const int64_t* stride;
  int64_t stride_count;
  /* As for conv. Every window must hold an element of x. */
  const int64_t* padding;
  int64_t padding_count;
  /* As for conv. */
  const int64_t* dilation;
  int64_t dilation_count;
  /* Whether a last window may run past the padding, if it starts before the end of x. Default: false. */
  int32_t ceil_mode;
  /* Whether padding counts as zeros, or is left out. Default: true. False is TOPS_SET(0). */
  tops_optional_int count_include_pad;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_average_pool_options;

static inline tops_error* tops_average_pool_command(const int64_t* kernel, int64_t kernel_count,
    const tops_average_pool_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("kernel", 1, kernel, kernel_count),
      tops_detail_list("stride", 0, TOPS_DETAIL_OPTION(stride, NULL), TOPS_DETAIL_OPTION(stride_count, 0)),
      tops_detail_list("padding", 0, TOPS_DETAIL_OPTION(padding, NULL), TOPS_DETAIL_OPTION(padding_count, 0)),
      tops_detail_list("dilation", 0, TOPS_DETAIL_OPTION(dilation, NULL), TOPS_DETAIL_OPTION(dilation_count, 0)),
      tops_detail_integer("ceil_mode", TOPS_DETAIL_OPTION(ceil_mode, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(ceil_mode, 0) != 0),
      tops_detail_integer("count_include_pad", TOPS_DETAIL_OPTION(count_include_pad.set, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(count_include_pad.value, 0) != 0)};
  return tops_detail_command("average_pool", attrs, 6, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_average_pool(tops_stream* stream, const tops_tensor* x, const int64_t* kernel,
    int64_t kernel_count, tops_tensor** out, const tops_average_pool_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_average_pool_command(kernel, kernel_count, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_average_pool_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const int64_t* kernel, int64_t kernel_count, const tops_tensor* out,
    tops_tensor** x_grad, const tops_average_pool_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_average_pool_command(kernel, kernel_count, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- upsample ------------------------------------------------------------------------------------------ */

/* x at another size, larger or smaller, as PyTorch's interpolate gives it without antialiasing.
 *
 * x: [batch, channels, ...], with 1 to 3 more axes.
 * out: Of x's type.
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward within 10 ULP, backward within 18 ULP. At the sum of the magnitudes of the terms. The
 *     nearest modes are exact going forward.
 */
typedef struct tops_upsample_options {
  /* The only backend to ask. */
  const char* backend;
  /* The new extents: one entry, or one for each axis. */
  const int64_t* size;
  int64_t size_count;
  /* In place of size: by how much each extent is multiplied. */
  const int64_t* factor;
  int64_t factor_count;
  /* nearest takes the element under a result's start, and nearest_exact under its centre. linear is also
   * bilinear and trilinear. One of: nearest, nearest_exact, linear. Default: "nearest". */
  const char* mode;
  /* For linear: whether the centres of the end elements meet, or their edges. Default: false. */
  int32_t align_corners;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_upsample_options;

static inline tops_error* tops_upsample_command(const tops_upsample_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_list("size", 0, TOPS_DETAIL_OPTION(size, NULL), TOPS_DETAIL_OPTION(size_count, 0)),
      tops_detail_list("factor", 0, TOPS_DETAIL_OPTION(factor, NULL), TOPS_DETAIL_OPTION(factor_count, 0)),
      tops_detail_string("mode", TOPS_DETAIL_OPTION(mode, NULL)),
      tops_detail_integer("align_corners", TOPS_DETAIL_OPTION(align_corners, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(align_corners, 0) != 0)};
  return tops_detail_command("upsample", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_upsample(tops_stream* stream, const tops_tensor* x, tops_tensor** out,
    const tops_upsample_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_upsample_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_upsample_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* out, tops_tensor** x_grad,
    const tops_upsample_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_upsample_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- cross_entropy ------------------------------------------------------------------------------------- */

/* -sum(weight target log_softmax(x)) over the classes. With class numbers, the mean divides by the weights of
 * those that are not ignored, and is NaN if all are.
 *
 * x: Logits: [classes], or [batch, classes, ...].
 * target: Class numbers, in x's shape without the classes; or floats of x's shape. A number that is negative
 *     or too large is an error, unless it is ignored.
 * out: Of x's type.
 * In place: no
 * Gradient of x, target: needs x, target, weight, the gradient of out
 * Accuracy: forward within 80 ULP, backward within 80 ULP. At the sum of the magnitudes of the terms, each as
 *     softmax and log_softmax state theirs.
 */
typedef struct tops_cross_entropy_options {
  /* The only backend to ask. */
  const char* backend;
  /* What becomes of the terms. With none, they are the result. One of: mean, sum, none. Default: "mean". */
  const char* reduction;
  /* A class number whose samples count for nothing. Default: -100. */
  tops_optional_int ignore_index;
  /* How much of the target is shared evenly among all the classes. Default: 0. */
  tops_optional_float label_smoothing;
  /* [classes]. Omitted: ones. */
  const tops_tensor* weight;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_cross_entropy_options;

static inline tops_error* tops_cross_entropy_command(const tops_cross_entropy_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL)),
      tops_detail_integer("ignore_index", TOPS_DETAIL_OPTION(ignore_index.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(ignore_index.value, 0)),
      tops_detail_float("label_smoothing", TOPS_DETAIL_OPTION(label_smoothing.set, 0), TOPS_DETAIL_OPTION(label_smoothing.value, 0))};
  return tops_detail_command("cross_entropy", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_cross_entropy(tops_stream* stream, const tops_tensor* x,
    const tops_tensor* target, tops_tensor** out, const tops_cross_entropy_options* options) {
  const tops_tensor* all_inputs[] = {x, target, TOPS_DETAIL_OPTION(weight, NULL)};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_cross_entropy_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 3, all_outputs, 1);
}

static inline tops_error* tops_cross_entropy_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, const tops_tensor* target, const tops_tensor* out, tops_tensor** x_grad,
    tops_tensor** target_grad, const tops_cross_entropy_options* options) {
  const tops_tensor* all_inputs[] = {x, target, TOPS_DETAIL_OPTION(weight, NULL)};
  tops_tensor** input_grads[] = {x_grad, target_grad, NULL};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_cross_entropy_command(options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 3, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- sgd ----------------------------------------------------------------------------------------------- */

/* velocity = momentum velocity + (1 - dampening) grad; param -= lr velocity.
 *
 * grad: Of param's shape and any float type, as are the states.
 * lr: The learning rate: a scalar, or a tensor with no axes.
 * In place: new_param may be param; new_velocity may be velocity
 * Gradient: none
 * Accuracy: forward within 16 ULP. At the result with every term taken by its magnitude. Where weight decay
 *     cancels the gradient, a divisor loses as many digits as their sum does.
 */
typedef struct tops_sgd_options {
  /* The only backend to ask. */
  const char* backend;
  /* This times param is added to grad first. Default: 0. */
  tops_optional_float weight_decay;
  /* How much of the velocity stays. Default: 0. */
  tops_optional_float momentum;
  /* PyTorch takes it as 0 in the first step, and when there is no momentum. Default: 0. */
  tops_optional_float dampening;
  /* Whether param moves by grad + momentum velocity instead. Default: false. */
  int32_t nesterov;
  /* Omitted: zeros. With a momentum, its output must be wanted. */
  const tops_tensor* velocity;
  tops_tensor** new_velocity;
} tops_sgd_options;

static inline tops_error* tops_sgd_command(const tops_sgd_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("weight_decay", TOPS_DETAIL_OPTION(weight_decay.set, 0), TOPS_DETAIL_OPTION(weight_decay.value, 0)),
      tops_detail_float("momentum", TOPS_DETAIL_OPTION(momentum.set, 0), TOPS_DETAIL_OPTION(momentum.value, 0)),
      tops_detail_float("dampening", TOPS_DETAIL_OPTION(dampening.set, 0), TOPS_DETAIL_OPTION(dampening.value, 0)),
      tops_detail_integer("nesterov", TOPS_DETAIL_OPTION(nesterov, 0), TOPS_ATTR_BOOL, TOPS_DETAIL_OPTION(nesterov, 0) != 0)};
  return tops_detail_command("sgd", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_sgd(tops_stream* stream, const tops_tensor* param, const tops_tensor* grad,
    const tops_tensor* lr, tops_tensor** new_param, const tops_sgd_options* options) {
  const tops_tensor* all_inputs[] = {param, grad, lr, TOPS_DETAIL_OPTION(velocity, NULL)};
  tops_tensor** all_outputs[] = {new_param, TOPS_DETAIL_OPTION(new_velocity, NULL)};
  tops_command* command = NULL;
  tops_error* error = tops_sgd_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 4, all_outputs, 2);
}

/* ---- rmsprop ------------------------------------------------------------------------------------------- */

/* mean_square = alpha mean_square + (1 - alpha) grad^2; velocity = momentum velocity + grad /
 * (sqrt(mean_square) + eps); param -= lr velocity.
 *
 * grad: Of param's shape and any float type, as are the states.
 * lr: The learning rate: a scalar, or a tensor with no axes.
 * mean_square: Zeros before the first step.
 * In place: new_param may be param; new_mean_square may be mean_square; new_velocity may be velocity
 * Gradient: none
 * Accuracy: forward within 16 ULP. At the result with every term taken by its magnitude. Where weight decay
 *     cancels the gradient, a divisor loses as many digits as their sum does.
 */
typedef struct tops_rmsprop_options {
  /* The only backend to ask. */
  const char* backend;
  /* This times param is added to grad first. Default: 0. */
  tops_optional_float weight_decay;
  /* How much of mean_square stays. Default: 0.99. */
  tops_optional_float alpha;
  /* How much of the velocity stays. Default: 0. */
  tops_optional_float momentum;
  /* Added to the divisor. Default: 1e-08. */
  tops_optional_float eps;
  /* Omitted: zeros. With a momentum, its output must be wanted. */
  const tops_tensor* velocity;
  tops_tensor** new_velocity;
} tops_rmsprop_options;

static inline tops_error* tops_rmsprop_command(const tops_rmsprop_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("weight_decay", TOPS_DETAIL_OPTION(weight_decay.set, 0), TOPS_DETAIL_OPTION(weight_decay.value, 0)),
      tops_detail_float("alpha", TOPS_DETAIL_OPTION(alpha.set, 0), TOPS_DETAIL_OPTION(alpha.value, 0)),
      tops_detail_float("momentum", TOPS_DETAIL_OPTION(momentum.set, 0), TOPS_DETAIL_OPTION(momentum.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("rmsprop", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_rmsprop(tops_stream* stream, const tops_tensor* param, const tops_tensor* grad,
    const tops_tensor* lr, const tops_tensor* mean_square, tops_tensor** new_param,
    tops_tensor** new_mean_square, const tops_rmsprop_options* options) {
  const tops_tensor* all_inputs[] = {param, grad, lr, mean_square, TOPS_DETAIL_OPTION(velocity, NULL)};
  tops_tensor** all_outputs[] = {new_param, new_mean_square, TOPS_DETAIL_OPTION(new_velocity, NULL)};
  tops_command* command = NULL;
  tops_error* error = tops_rmsprop_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 5, all_outputs, 3);
}

/* ---- adam ---------------------------------------------------------------------------------------------- */

/* m and v are running means of grad and grad^2. With M = m / (1 - beta1^step) and V = v / (1 - beta2^step),
 * param -= lr M / (sqrt(V) + eps).
 *
 * grad: Of param's shape and any float type, as are the states.
 * lr: The learning rate: a scalar, or a tensor with no axes.
 * m: Zeros before the first step.
 * v: Zeros before the first step.
 * step: Which step this is, from 1: a scalar, or a tensor with no axes.
 * In place: new_param may be param; new_m may be m; new_v may be v
 * Gradient: none
 * Accuracy: forward within 16 ULP. At the result with every term taken by its magnitude. Where weight decay
 *     cancels the gradient, a divisor loses as many digits as their sum does.
 */
typedef struct tops_adam_options {
  /* The only backend to ask. */
  const char* backend;
  /* This times param is added to grad first. Default: 0. */
  tops_optional_float weight_decay;
  /* How much of m stays. Default: 0.9. */
  tops_optional_float beta1;
  /* How much of v stays. Default: 0.999. */
  tops_optional_float beta2;
  /* Added to the divisor. Default: 1e-08. */
  tops_optional_float eps;
} tops_adam_options;

static inline tops_error* tops_adam_command(const tops_adam_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("weight_decay", TOPS_DETAIL_OPTION(weight_decay.set, 0), TOPS_DETAIL_OPTION(weight_decay.value, 0)),
      tops_detail_float("beta1", TOPS_DETAIL_OPTION(beta1.set, 0), TOPS_DETAIL_OPTION(beta1.value, 0)),
      tops_detail_float("beta2", TOPS_DETAIL_OPTION(beta2.set, 0), TOPS_DETAIL_OPTION(beta2.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("adam", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_adam(tops_stream* stream, const tops_tensor* param, const tops_tensor* grad,
    const tops_tensor* lr, const tops_tensor* m, const tops_tensor* v, const tops_tensor* step,
    tops_tensor** new_param, tops_tensor** new_m, tops_tensor** new_v, const tops_adam_options* options) {
  const tops_tensor* all_inputs[] = {param, grad, lr, m, v, step};
  tops_tensor** all_outputs[] = {new_param, new_m, new_v};
  tops_command* command = NULL;
  tops_error* error = tops_adam_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 6, all_outputs, 3);
}

/* ---- adamw --------------------------------------------------------------------------------------------- */

/* adam, with a weight decay that the means do not see.
 *
 * grad: Of param's shape and any float type, as are the states.
 * lr: The learning rate: a scalar, or a tensor with no axes.
 * m: Zeros before the first step.
 * v: Zeros before the first step.
 * step: Which step this is, from 1: a scalar, or a tensor with no axes.
 * In place: new_param may be param; new_m may be m; new_v may be v
 * Gradient: none
 * Accuracy: forward within 16 ULP. At the result with every term taken by its magnitude. Where weight decay
 *     cancels the gradient, a divisor loses as many digits as their sum does.
 */
typedef struct tops_adamw_options {
  /* The only backend to ask. */
  const char* backend;
  /* param also loses lr times this much of itself. Default: 0.01. */
  tops_optional_float weight_decay;
  /* How much of m stays. Default: 0.9. */
  tops_optional_float beta1;
  /* How much of v stays. Default: 0.999. */
  tops_optional_float beta2;
  /* Added to the divisor. Default: 1e-08. */
  tops_optional_float eps;
} tops_adamw_options;

static inline tops_error* tops_adamw_command(const tops_adamw_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("weight_decay", TOPS_DETAIL_OPTION(weight_decay.set, 0), TOPS_DETAIL_OPTION(weight_decay.value, 0)),
      tops_detail_float("beta1", TOPS_DETAIL_OPTION(beta1.set, 0), TOPS_DETAIL_OPTION(beta1.value, 0)),
      tops_detail_float("beta2", TOPS_DETAIL_OPTION(beta2.set, 0), TOPS_DETAIL_OPTION(beta2.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("adamw", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_adamw(tops_stream* stream, const tops_tensor* param, const tops_tensor* grad,
    const tops_tensor* lr, const tops_tensor* m, const tops_tensor* v, const tops_tensor* step,
    tops_tensor** new_param, tops_tensor** new_m, tops_tensor** new_v, const tops_adamw_options* options) {
  const tops_tensor* all_inputs[] = {param, grad, lr, m, v, step};
  tops_tensor** all_outputs[] = {new_param, new_m, new_v};
  tops_command* command = NULL;
  tops_error* error = tops_adamw_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 6, all_outputs, 3);
}

/* ---- lamb ---------------------------------------------------------------------------------------------- */

/* adamw, with the step rescaled to lr times param's Euclidean norm, unless either norm is 0. It takes several
 * passes over param.
 *
 * grad: Of param's shape and any float type, as are the states.
 * lr: The learning rate: a scalar, or a tensor with no axes.
 * m: Zeros before the first step.
 * v: Zeros before the first step.
 * step: Which step this is, from 1: a scalar, or a tensor with no axes.
 * In place: new_param may be param; new_m may be m; new_v may be v
 * Gradient: none
 * Accuracy: forward within 48 ULP. At the result with every term taken by its magnitude. Where weight decay
 *     cancels the gradient, a divisor loses as many digits as their sum does.
 */
typedef struct tops_lamb_options {
  /* The only backend to ask. */
  const char* backend;
  /* This times param is added to adam's direction. Default: 0. */
  tops_optional_float weight_decay;
  /* How much of m stays. Default: 0.9. */
  tops_optional_float beta1;
  /* How much of v stays. Default: 0.999. */
  tops_optional_float beta2;
  /* Added to the divisor. Default: 1e-06. */
  tops_optional_float eps;
} tops_lamb_options;

static inline tops_error* tops_lamb_command(const tops_lamb_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_float("weight_decay", TOPS_DETAIL_OPTION(weight_decay.set, 0), TOPS_DETAIL_OPTION(weight_decay.value, 0)),
      tops_detail_float("beta1", TOPS_DETAIL_OPTION(beta1.set, 0), TOPS_DETAIL_OPTION(beta1.value, 0)),
      tops_detail_float("beta2", TOPS_DETAIL_OPTION(beta2.set, 0), TOPS_DETAIL_OPTION(beta2.value, 0)),
      tops_detail_float("eps", TOPS_DETAIL_OPTION(eps.set, 0), TOPS_DETAIL_OPTION(eps.value, 0))};
  return tops_detail_command("lamb", attrs, 4, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_lamb(tops_stream* stream, const tops_tensor* param, const tops_tensor* grad,
    const tops_tensor* lr, const tops_tensor* m, const tops_tensor* v, const tops_tensor* step,
    tops_tensor** new_param, tops_tensor** new_m, tops_tensor** new_v, const tops_lamb_options* options) {
  const tops_tensor* all_inputs[] = {param, grad, lr, m, v, step};
  tops_tensor** all_outputs[] = {new_param, new_m, new_v};
  tops_command* command = NULL;
  tops_error* error = tops_lamb_command(options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 6, all_outputs, 3);
}

/* ---- all_reduce ---------------------------------------------------------------------------------------- */

/* Every rank gets the reduction of all the ranks' x, with the same bits.
 *
 * x: Of one shape and type on all ranks.
 * communicator: A tops_communicator. 0 is this process alone. Required.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. For each rank, at the sum of the
 *     magnitudes of the terms. What is only moved is exact.
 */
typedef struct tops_all_reduce_options {
  /* The only backend to ask. */
  const char* backend;
  /* Integers wrap. Only sum and mean have a gradient. One of: sum, mean, max, min. Default: "sum". */
  const char* reduction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_all_reduce_options;

static inline tops_error* tops_all_reduce_command(int64_t communicator,
    const tops_all_reduce_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("communicator", 1, TOPS_ATTR_INT, communicator),
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL))};
  return tops_detail_command("all_reduce", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_all_reduce(tops_stream* stream, const tops_tensor* x, int64_t communicator,
    tops_tensor** out, const tops_all_reduce_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_all_reduce_command(communicator, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_all_reduce_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t communicator, const tops_tensor* out, tops_tensor** x_grad,
    const tops_all_reduce_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_all_reduce_command(communicator, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- reduce -------------------------------------------------------------------------------------------- */

/* The root gets the reduction of all the ranks' x, and the others zeros.
 *
 * x: Of one shape and type on all ranks.
 * communicator: A tops_communicator. 0 is this process alone. Required.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. For each rank, at the sum of the
 *     magnitudes of the terms. What is only moved is exact.
 */
typedef struct tops_reduce_options {
  /* The only backend to ask. */
  const char* backend;
  /* A rank. Default: 0. */
  tops_optional_int root;
  /* Integers wrap. Only sum and mean have a gradient. One of: sum, mean, max, min. Default: "sum". */
  const char* reduction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_reduce_options;

static inline tops_error* tops_reduce_command(int64_t communicator, const tops_reduce_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("communicator", 1, TOPS_ATTR_INT, communicator),
      tops_detail_integer("root", TOPS_DETAIL_OPTION(root.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(root.value, 0)),
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL))};
  return tops_detail_command("reduce", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_reduce(tops_stream* stream, const tops_tensor* x, int64_t communicator,
    tops_tensor** out, const tops_reduce_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_reduce_command(communicator, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_reduce_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t communicator, const tops_tensor* out, tops_tensor** x_grad,
    const tops_reduce_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_reduce_command(communicator, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- broadcast ----------------------------------------------------------------------------------------- */

/* Every rank gets the root's x.
 *
 * x: Of one shape and type on all ranks.
 * communicator: A tops_communicator. 0 is this process alone. Required.
 * In place: out may be x; the gradient of x may be that of out
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. For each rank, at the sum of the
 *     magnitudes of the terms. What is only moved is exact.
 */
typedef struct tops_broadcast_options {
  /* The only backend to ask. */
  const char* backend;
  /* A rank. Default: 0. */
  tops_optional_int root;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_broadcast_options;

static inline tops_error* tops_broadcast_command(int64_t communicator, const tops_broadcast_options* options,
    tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("communicator", 1, TOPS_ATTR_INT, communicator),
      tops_detail_integer("root", TOPS_DETAIL_OPTION(root.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(root.value, 0))};
  return tops_detail_command("broadcast", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_broadcast(tops_stream* stream, const tops_tensor* x, int64_t communicator,
    tops_tensor** out, const tops_broadcast_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_broadcast_command(communicator, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_broadcast_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t communicator, const tops_tensor* out, tops_tensor** x_grad,
    const tops_broadcast_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_broadcast_command(communicator, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- all_gather ---------------------------------------------------------------------------------------- */

/* Every rank gets all the ranks' x, joined in their order.
 *
 * x: Of one shape and type on all ranks.
 * communicator: A tops_communicator. 0 is this process alone. Required.
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. For each rank, at the sum of the
 *     magnitudes of the terms. What is only moved is exact.
 */
typedef struct tops_all_gather_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to join along. Default: 0. */
  tops_optional_int axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_all_gather_options;

static inline tops_error* tops_all_gather_command(int64_t communicator,
    const tops_all_gather_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("communicator", 1, TOPS_ATTR_INT, communicator),
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0))};
  return tops_detail_command("all_gather", attrs, 2, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_all_gather(tops_stream* stream, const tops_tensor* x, int64_t communicator,
    tops_tensor** out, const tops_all_gather_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_all_gather_command(communicator, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_all_gather_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t communicator, const tops_tensor* out, tops_tensor** x_grad,
    const tops_all_gather_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_all_gather_command(communicator, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- reduce_scatter ------------------------------------------------------------------------------------ */

/* The reduction of all the ranks' x is cut into equal parts, and rank i gets part i.
 *
 * x: Of one shape and type on all ranks.
 * communicator: A tops_communicator. 0 is this process alone. Required.
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward correctly rounded, backward correctly rounded. For each rank, at the sum of the
 *     magnitudes of the terms. What is only moved is exact.
 */
typedef struct tops_reduce_scatter_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to cut. Default: 0. */
  tops_optional_int axis;
  /* Integers wrap. Only sum and mean have a gradient. One of: sum, mean, max, min. Default: "sum". */
  const char* reduction;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_reduce_scatter_options;

static inline tops_error* tops_reduce_scatter_command(int64_t communicator,
    const tops_reduce_scatter_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("communicator", 1, TOPS_ATTR_INT, communicator),
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_string("reduction", TOPS_DETAIL_OPTION(reduction, NULL))};
  return tops_detail_command("reduce_scatter", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_reduce_scatter(tops_stream* stream, const tops_tensor* x, int64_t communicator,
    tops_tensor** out, const tops_reduce_scatter_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_reduce_scatter_command(communicator, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_reduce_scatter_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t communicator, const tops_tensor* out, tops_tensor** x_grad,
    const tops_reduce_scatter_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_reduce_scatter_command(communicator, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

/* ---- all_to_all ---------------------------------------------------------------------------------------- */

/* Each rank cuts x into equal parts. Rank i gets part i of each, joined in the order of the ranks.
 *
 * x: Of one shape and type on all ranks.
 * communicator: A tops_communicator. 0 is this process alone. Required.
 * In place: no
 * Gradient of x: needs the shape of x, the gradient of out
 * Accuracy: forward exact, backward exact
 */
typedef struct tops_all_to_all_options {
  /* The only backend to ask. */
  const char* backend;
  /* The axis to cut. Default: 0. */
  tops_optional_int axis;
  /* The axis to join along. Omitted: the same. */
  tops_optional_int concat_axis;
  /* Backward only. Nonzero adds to the gradient tensors given. */
  int32_t accumulate;
} tops_all_to_all_options;

static inline tops_error* tops_all_to_all_command(int64_t communicator,
    const tops_all_to_all_options* options, tops_command** command) {
  tops_attr attrs[] = {
      tops_detail_integer("communicator", 1, TOPS_ATTR_INT, communicator),
      tops_detail_integer("axis", TOPS_DETAIL_OPTION(axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(axis.value, 0)),
      tops_detail_integer("concat_axis", TOPS_DETAIL_OPTION(concat_axis.set, 0), TOPS_ATTR_INT, TOPS_DETAIL_OPTION(concat_axis.value, 0))};
  return tops_detail_command("all_to_all", attrs, 3, TOPS_DETAIL_OPTION(backend, NULL), command);
}

static inline tops_error* tops_all_to_all(tops_stream* stream, const tops_tensor* x, int64_t communicator,
    tops_tensor** out, const tops_all_to_all_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** all_outputs[] = {out};
  tops_command* command = NULL;
  tops_error* error = tops_all_to_all_command(communicator, options, &command);
  return error ? error : tops_detail_forward(command, stream, all_inputs, 1, all_outputs, 1);
}

static inline tops_error* tops_all_to_all_backward(tops_stream* stream, const tops_tensor* out_grad,
    const tops_tensor* x, int64_t communicator, const tops_tensor* out, tops_tensor** x_grad,
    const tops_all_to_all_options* options) {
  const tops_tensor* all_inputs[] = {x};
  tops_tensor** input_grads[] = {x_grad};
  const tops_tensor* all_outputs[] = {out};
  const tops_tensor* output_grads[] = {out_grad};
  tops_command* command = NULL;
  tops_error* error = tops_all_to_all_command(communicator, options, &command);
  return error ? error : tops_detail_backward(command, stream, all_inputs, input_grads, 1, all_outputs,
      output_grads, 1, TOPS_DETAIL_OPTION(accumulate, 0));
}

#undef TOPS_DETAIL_OPTION

#ifdef __cplusplus
}
#endif

#endif
