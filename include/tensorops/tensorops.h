/* tensorops: tensor operators, forward and backward, behind a stable C ABI.
 *
 * These rules hold for every function unless its own comment says otherwise.
 *
 * Errors     A function that can fail returns `tops_error*`: null on success, else an error that the caller
 *            frees. A refused call has written nothing; one that runs out of memory or is cancelled may have
 *            written part of an output. The library never aborts, exits or prints. Getters cannot fail: given
 *            a null handle or an index out of range they return zero or null.
 * Ownership  A non-const handle that comes back through an out-parameter is the caller's to release. Release
 *            functions accept null. A const pointer that is returned lives as long as the handle it came
 *            from; ops, backends and devices live until the process ends. Arguments are only borrowed.
 * Threads    Any thread may call anything, on shared handles too. The caller keeps a write to a tensor's
 *            elements from racing with another use of them.
 * Structs    A struct starts with its own size, which whoever fills it sets with sizeof, and only ever grows
 *            at its end. An array of structs is walked by the size of its first element.
 * Names      A plugin's op, backend or device type may have the name of a built-in one. That name then means
 *            the plugin's, and the built-in one is listed under its qualified name: TOPS_BUILT_IN and then
 *            its own, as in "tensorops::add". A qualified name always means the built-in one.
 */
#ifndef TENSOROPS_TENSOROPS_H
#define TENSOROPS_TENSOROPS_H

#include <stdint.h>

#if defined(__GNUC__)
#define TOPS_API __attribute__((visibility("default")))
#else
#define TOPS_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define TOPS_ABI_VERSION 1

#define TOPS_BUILT_IN "tensorops::"

typedef struct tops_error tops_error;
typedef struct tops_device tops_device;
typedef struct tops_tensor tops_tensor;
typedef struct tops_stream tops_stream;
typedef struct tops_event tops_event;
typedef struct tops_op tops_op;
typedef struct tops_command tops_command;

/* The library's version, as "major.minor.patch". */
TOPS_API const char* tops_version(void);

/* ---- Errors -------------------------------------------------------------------------------------------- */

typedef int32_t tops_code;
enum {
  TOPS_OK = 0,
  TOPS_ERROR_ARGUMENT = 1,    /* a null handle, a bad count, a bad attribute or value */
  TOPS_ERROR_NOT_FOUND = 2,   /* no op, attribute, type, backend or device has that name */
  TOPS_ERROR_SLOTS = 3,       /* the set of operands given is not one that the op takes */
  TOPS_ERROR_SHAPE = 4,       /* shapes or axes that do not fit, or a size that overflows */
  TOPS_ERROR_TYPE = 5,        /* an element type that is wrong here, or left out of this build */
  TOPS_ERROR_OVERLAP = 6,     /* an output may share memory with itself or another operand */
  TOPS_ERROR_UNSUPPORTED = 7, /* a valid problem that no backend takes; also how a kernel declines */
  TOPS_ERROR_MEMORY = 8,
  TOPS_ERROR_DEVICE = 9,
  TOPS_ERROR_IO = 10,     /* the operating system refused a file operation */
  TOPS_ERROR_FORMAT = 11, /* a file's content is malformed */
  TOPS_ERROR_INTERNAL = 12,
  TOPS_ERROR_CANCELLED = 13 /* by tops_stream_cancel, or by the stream's progress function */
};

/* TOPS_OK for null. */
TOPS_API tops_code tops_error_code(const tops_error* error);
/* One line of UTF-8 that names the op, the operand and what was expected; "" for null. */
TOPS_API const char* tops_error_message(const tops_error* error);
TOPS_API void tops_error_release(tops_error* error);

/* ---- Element types ------------------------------------------------------------------------------------- */

/* Codes from 16 up are kept for complex and quantised types. */
typedef int32_t tops_dtype;
enum {
  TOPS_DTYPE_NONE = 0,
  TOPS_BOOL = 1, /* one byte; any nonzero byte reads as true, and only 0 and 1 are written */
  TOPS_INT8 = 2,
  TOPS_INT16 = 3,
  TOPS_INT32 = 4,
  TOPS_INT64 = 5,
  TOPS_UINT8 = 6,
  TOPS_UINT16 = 7,
  TOPS_UINT32 = 8,
  TOPS_UINT64 = 9,
  TOPS_FLOAT16 = 10,
  TOPS_BFLOAT16 = 11,
  TOPS_FLOAT32 = 12,
  TOPS_FLOAT64 = 13,
  /* Storage types, which only ops with TOPS_OP_TAKES_STORAGE_TYPES take: cast and copy. */
  TOPS_FLOAT8_E4M3FN = 14, /* up to 448, with NaN but no infinity */
  TOPS_FLOAT8_E5M2 = 15    /* up to 57344 */
};

/* "float32" and so on; null for a code that is no type. */
TOPS_API const char* tops_dtype_name(tops_dtype dtype);
/* Bytes in one element. */
TOPS_API int64_t tops_dtype_size(tops_dtype dtype);
/* 1 if ops take this type, 0 if the build left it out (TENSOROPS_DTYPES). */
TOPS_API int32_t tops_dtype_enabled(tops_dtype dtype);
TOPS_API tops_error* tops_dtype_find(const char* name, tops_dtype* dtype);

/* ---- Devices and backends ------------------------------------------------------------------------------ */

/* Wherever a device is expected, null means the CPU. */

/* `name` is "cpu", or a plugin's device type with an optional index: "cuda", "cuda:1". The first use of a
 * device type opens its driver. */
TOPS_API tops_error* tops_device_find(const char* name, const tops_device** device);
TOPS_API const char* tops_device_name(const tops_device* device);

enum {
  /* A float32 or bfloat16 below 2^-126 may count as zero, in an operand, in a result or on the way. */
  TOPS_BACKEND_FLUSHES_SUBNORMALS = 1,
  /* It calls a vendor's library for a few ops. Its results repeat, but their bits may depend on alignment and
   * on the rest of the batch. It is not asked when the caller names another backend. */
  TOPS_BACKEND_VENDOR = 2
};

/* A backend is a set of kernels for one device type. Each CPU tier is one: "avx512", "avx2", "sse2", "neon".
 */
typedef struct tops_backend_info {
  uint32_t size;
  int32_t priority; /* higher is asked first */
  const char* name;
  const char* device_type; /* "cpu", "cuda", ... */
  const char* origin;      /* the plugin's file, or "built-in" */
  uint64_t flags;
} tops_backend_info;

/* Backends, best first. */
TOPS_API int32_t tops_backend_count(void);
TOPS_API const tops_backend_info* tops_backend_at(int32_t index);

/* What discovery looked at: plugin files, search folders, and settings that it could not follow. */
typedef struct tops_plugin_info {
  uint32_t size;
  int32_t loaded;
  const char* path;
  const char* detail; /* the plugin's name if loaded, else why it was skipped */
} tops_plugin_info;

TOPS_API int32_t tops_plugin_count(void);
TOPS_API const tops_plugin_info* tops_plugin_at(int32_t index);

/* A vendor's library that a device's plugin opens when it needs it. */
typedef struct tops_library_info {
  uint32_t size;
  int32_t loaded;
  const char* name;    /* "NVRTC", "cuDNN", ... */
  const char* backend; /* the one that takes no call without it, or "" */
  const char* version; /* "" if not loaded */
  const char* detail;  /* its file if loaded, else why it is not */
} tops_library_info;

/* Null past the last. It tries to load the libraries up to that one, which can take a second. */
TOPS_API const tops_library_info* tops_library_at(int32_t index);

/* ---- Tensors ------------------------------------------------------------------------------------------- */

/* A handle's type, shape and strides never change. Strides count elements and may be zero or negative; null
 * strides mean row-major. The rank is at most 16. A const handle is one whose elements are not written. */

typedef int32_t tops_kind;
enum {
  TOPS_KIND_DENSE = 1,  /* elements in a device's memory */
  TOPS_KIND_SCALAR = 2, /* a number that takes its type from the tensors beside it, on any device */
  TOPS_KIND_SHAPE = 3   /* a type and a shape with no elements */
};

/* A row-major tensor that owns its memory. The elements start undefined. */
TOPS_API tops_error* tops_tensor_create(const tops_device* device, tops_dtype dtype, int32_t rank,
                                        const int64_t* shape, tops_tensor** tensor);

/* The same on the CPU, in pinned memory where `device` has that. Copies between it and the device are faster,
 * and do not block the caller: so wait for the stream before you touch the elements again. */
TOPS_API tops_error* tops_tensor_create_pinned(const tops_device* device, tops_dtype dtype, int32_t rank,
                                               const int64_t* shape, tops_tensor** tensor);

typedef struct tops_wrap_options {
  uint32_t size;
  int32_t read_only;         /* nonzero: the tensor and its views are refused as outputs */
  const tops_device* device; /* where `data` lives */
  int64_t byte_offset;       /* from `data` to the first element, for devices whose buffers are handles */
  /* Called once, on any thread, when the last handle to the memory is gone. Not called if wrapping fails. */
  void (*release)(void* context);
  void* context;
} tops_wrap_options;

/* A tensor over the caller's memory, which must outlive it and its views. `data` points at the element with
 * all indices zero and must be aligned to the element size. `options` may be null. */
TOPS_API tops_error* tops_tensor_wrap(void* data, tops_dtype dtype, int32_t rank, const int64_t* shape,
                                      const int64_t* strides, const tops_wrap_options* options,
                                      tops_tensor** tensor);

/* A shape-only tensor: for tops_infer, and for a backward slot whose values are not needed. */
TOPS_API tops_error* tops_tensor_shape_only(tops_dtype dtype, int32_t rank, const int64_t* shape,
                                            tops_tensor** tensor);

/* Scalar operands. They are inputs only; a rank-0 dense tensor is not a scalar. */
TOPS_API tops_error* tops_scalar_bool(int32_t value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_int(int64_t value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_uint(uint64_t value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_float(double value, tops_tensor** scalar);

/* Takes one more reference and returns `tensor`. */
TOPS_API tops_tensor* tops_tensor_retain(tops_tensor* tensor);
TOPS_API void tops_tensor_release(tops_tensor* tensor);

TOPS_API tops_kind tops_tensor_kind(const tops_tensor* tensor);
TOPS_API tops_dtype tops_tensor_dtype(const tops_tensor* tensor);
TOPS_API const tops_device* tops_tensor_device(const tops_tensor* tensor);
TOPS_API int32_t tops_tensor_rank(const tops_tensor* tensor);
TOPS_API const int64_t* tops_tensor_shape(const tops_tensor* tensor);
TOPS_API const int64_t* tops_tensor_strides(const tops_tensor* tensor);
/* The number of elements. */
TOPS_API int64_t tops_tensor_count(const tops_tensor* tensor);
TOPS_API int32_t tops_tensor_is_read_only(const tops_tensor* tensor);
/* 1 if the elements lie in row-major order with no gaps. */
TOPS_API int32_t tops_tensor_is_contiguous(const tops_tensor* tensor);
/* The element with all indices zero is tops_tensor_byte_offset bytes into this. The offset is 0 wherever
 * memory has addresses (the CPU, CUDA). */
TOPS_API void* tops_tensor_data(const tops_tensor* tensor);
TOPS_API int64_t tops_tensor_byte_offset(const tops_tensor* tensor);

/* Views copy nothing and keep the memory alive. A negative axis counts from the last. */

/* One extent may be -1. Fails if the new shape would need a copy. */
TOPS_API tops_error* tops_tensor_reshape(const tops_tensor* tensor, int32_t rank, const int64_t* shape,
                                         tops_tensor** view);
/* Axis i of the view is axis `axes[i]` of the tensor. */
TOPS_API tops_error* tops_tensor_permute(const tops_tensor* tensor, int32_t rank, const int64_t* axes,
                                         tops_tensor** view);
/* Elements start, start + step, ... below stop, where 0 <= start <= stop <= extent and step >= 1. */
TOPS_API tops_error* tops_tensor_slice(const tops_tensor* tensor, int64_t axis, int64_t start, int64_t stop,
                                       int64_t step, tops_tensor** view);
TOPS_API tops_error* tops_tensor_broadcast(const tops_tensor* tensor, int32_t rank, const int64_t* shape,
                                           tops_tensor** view);
TOPS_API tops_error* tops_tensor_flip(const tops_tensor* tensor, int64_t axis, tops_tensor** view);

/* DLPack 1.x, with no copy. Include dlpack.h yourself to look inside the struct. */
struct DLManagedTensorVersioned;

/* On success the tensor owns `managed` and will call its deleter; on failure the caller still does. */
TOPS_API tops_error* tops_tensor_from_dlpack(struct DLManagedTensorVersioned* managed, tops_tensor** tensor);
/* The caller, or the consumer it hands `managed` to, calls the deleter. The export keeps the memory alive. If
 * several other wrapped or imported tensors have the same bytes exported, it may do so through one of those,
 * so that round trips build no chain; this tensor's `release` then need not wait for it. */
TOPS_API tops_error* tops_tensor_to_dlpack(const tops_tensor* tensor,
                                           struct DLManagedTensorVersioned** managed);

/* ---- Streams and events -------------------------------------------------------------------------------- */

/* Wherever a stream is expected, null means the CPU with the default thread count. Work on a CPU stream is
 * done when the call returns. Work on another device is queued in order, and keeps its tensors alive. */

/* The host's own thread pool: calls task(task_context, i) once for each i in [0, count), on any threads, in
 * any order, and returns when all have returned. Tasks never wait for one another. */
typedef void (*tops_thread_pool)(void* pool_context, int32_t count,
                                 void (*task)(void* task_context, int32_t i), void* task_context);

/* Hears of a long call or run of a plan about 20 times a second, and cancels it by returning nonzero. `done`
 * goes from 0 to 1, and falls back where an op starts another pass. It is called on the thread that made the
 * call, or with a pool on any one of its threads, and only while the call can be cancelled. It may use the
 * library, but not the call's operands or the plan that is running. */
typedef int32_t (*tops_progress_fn)(void* progress_context, const char* op, double done);

typedef struct tops_stream_options {
  uint32_t size;
  int32_t threads; /* up to 1024. 0: OMP_NUM_THREADS if set, else what affinity and cgroup quota allow */
  const tops_device* device;
  tops_thread_pool pool; /* null: the library's threads */
  void* pool_context;
  void* native;              /* the device's own stream, which stays the caller's */
  int32_t wrap_native;       /* nonzero: queue on `native`, where null may be the device's default stream */
  tops_progress_fn progress; /* may be null */
  void* progress_context;
} tops_stream_options;

/* `options` may be null. */
TOPS_API tops_error* tops_stream_create(const tops_stream_options* options, tops_stream** stream);
/* Waits for queued work first. Work that was captured keeps its tensors as long as the graph lasts. */
TOPS_API void tops_stream_release(tops_stream* stream);
TOPS_API const tops_device* tops_stream_device(const tops_stream* stream);
TOPS_API int32_t tops_stream_threads(const tops_stream* stream);
TOPS_API void* tops_stream_native(const tops_stream* stream);
/* Blocks until the queued work is done, and returns any error that it met. */
TOPS_API tops_error* tops_stream_wait(tops_stream* stream);
/* Says that you queue work of your own on the stream's native one which uses `tensor`. When the memory is
 * released, it is reused only behind what that stream then has queued. This lasts until the stream is
 * released. It does nothing on the CPU, or for memory that the library did not allocate on the stream's
 * device. TOPS_ERROR_UNSUPPORTED if the driver cannot order its memory. */
TOPS_API tops_error* tops_stream_record_use(tops_stream* stream, const tops_tensor* tensor);

/* Until tops_stream_resume, the stream's calls and runs of plans fail with TOPS_ERROR_CANCELLED: new ones at
 * once, and those under way at their next piece of work. No operand is left half updated: a command that
 * writes over its own input, a plan that has begun to write its inputs or bound tensors, and a collective all
 * run to their end. So does work that a device has queued. The stream may not be null. Given a stream, both
 * functions only set a flag, and are safe in a signal handler. */
TOPS_API tops_error* tops_stream_cancel(tops_stream* stream);
TOPS_API tops_error* tops_stream_resume(tops_stream* stream);

/* An event marks the work queued on a stream so far. */
TOPS_API tops_error* tops_event_record(tops_stream* stream, tops_event** event);
TOPS_API void tops_event_release(tops_event* event);
TOPS_API tops_error* tops_event_query(const tops_event* event, int32_t* done);
/* Blocks the calling thread. */
TOPS_API tops_error* tops_event_wait(const tops_event* event);
/* Work queued on `stream` from now on starts after the event. */
TOPS_API tops_error* tops_stream_wait_event(tops_stream* stream, const tops_event* event);

/* ---- Attributes ---------------------------------------------------------------------------------------- */

typedef int32_t tops_attr_type;
enum {
  TOPS_ATTR_NONE = 0,   /* omitted */
  TOPS_ATTR_BOOL = 1,   /* `integer`; an INT of 0 or 1 is accepted too */
  TOPS_ATTR_INT = 2,    /* `integer` */
  TOPS_ATTR_FLOAT = 3,  /* `real`; an INT is accepted too */
  TOPS_ATTR_STRING = 4, /* `string`; kernels also find the index of a choice in `integer` */
  TOPS_ATTR_DTYPE = 5,  /* `integer`; a STRING with the type's name is accepted too */
  TOPS_ATTR_INTS = 6    /* `count` values at `list`; an INT is accepted as a list of one */
};

typedef struct tops_attr {
  uint32_t size;
  tops_attr_type type;
  const char* name;
  int64_t integer;
  double real;
  const char* string;
  const int64_t* list;
  int64_t count;
} tops_attr;

/* ---- The registry -------------------------------------------------------------------------------------- */

/* In a mask of slots, bit i stands for slot i. A variadic last slot has one bit for all its tensors. */

enum {
  TOPS_SLOT_OPTIONAL = 1,
  TOPS_SLOT_VARIADIC = 2,
  TOPS_SLOT_DIFFERENTIABLE = 4 /* has a gradient, when its type is a float */
};

typedef struct tops_slot_info {
  uint32_t size;
  uint32_t flags;
  const char* name;
  const char* doc;
  /* For an input: what its gradient needs, as masks. An optional slot is needed only if forward had it. */
  uint64_t needs_output_grads;
  uint64_t needs_inputs;
  uint64_t needs_outputs;
  uint64_t needs_input_shapes; /* a shape-only tensor will do */
  /* For an output: the inputs that it may be. For an input: the output gradients that its gradient may be. */
  uint64_t in_place;
} tops_slot_info;

typedef struct tops_attr_info {
  uint32_t size;
  tops_attr_type type;
  const char* name;
  const char* doc;
  const tops_attr* default_value; /* null: required, or left to the op as `doc` says */
  const char* const* choices;     /* for a STRING: the legal values, or null for any */
  int32_t choice_count;
  int32_t required;
} tops_attr_info;

enum {
  TOPS_OP_DIFFERENTIABLE = 1,
  TOPS_OP_DYNAMIC_SHAPE = 2, /* output sizes depend on the data: it allocates them and waits for its stream */
  TOPS_OP_CROSSES_DEVICES = 4, /* operands may live on other devices than the stream's */
  TOPS_OP_TAKES_STORAGE_TYPES = 8
};

typedef struct tops_op_info {
  uint32_t size;
  uint32_t flags;
  const char* name;
  const char* family;
  const char* doc;
  int32_t input_count;
  int32_t output_count;
  int32_t attr_count;
  /* The validator: the legal masks of present inputs. With none listed, any that has the required slots. */
  int32_t input_mask_count;
  const uint64_t* input_masks;
  /* Error bounds per element, in units in the last place of the result's type: 0 is exact, 0.5 correctly
   * rounded. They are taken at the exact result unless `accuracy` names another magnitude. */
  double forward_ulps;
  double backward_ulps;
  const char* accuracy;
} tops_op_info;

TOPS_API int32_t tops_op_count(void);
TOPS_API const tops_op* tops_op_at(int32_t index);
/* The error for an unknown name suggests the nearest. */
TOPS_API tops_error* tops_op_find(const char* name, const tops_op** op);
TOPS_API const tops_op_info* tops_op_describe(const tops_op* op);
TOPS_API const tops_slot_info* tops_op_input(const tops_op* op, int32_t index);
TOPS_API const tops_slot_info* tops_op_output(const tops_op* op, int32_t index);
TOPS_API const tops_attr_info* tops_op_attr(const tops_op* op, int32_t index);

typedef int32_t tops_pass;
enum { TOPS_FORWARD = 0, TOPS_BACKWARD = 1 };

/* The backends that have a kernel for one pass of the op, best first; null past the last. */
TOPS_API const tops_backend_info* tops_op_backend(const tops_op* op, tops_pass pass, int32_t index);
/* 1 if the pass can also run as other ops, on any device, when no backend takes it. */
TOPS_API int32_t tops_op_decomposes(const tops_op* op, tops_pass pass);

/* ---- Commands ------------------------------------------------------------------------------------------ */

/* A command is an op with its attributes, which are checked and copied here. It is immutable. */
TOPS_API tops_error* tops_command_create(const char* op, const tops_attr* attrs, int32_t attr_count,
                                         tops_command** command);
/* The same command, kept to one backend. If that one lacks a kernel or declines, the op's decomposition runs,
 * and asks it first. */
TOPS_API tops_error* tops_command_with_backend(const tops_command* command, const char* backend,
                                               tops_command** kept);
TOPS_API void tops_command_release(tops_command* command);
TOPS_API const tops_op* tops_command_op(const tops_command* command);

/* In the calls below a slot that is not used is null and keeps its place, and slots past the count are null.
 *
 * An entry of `outputs` or `input_grads` is either a tensor of the right shape and type, which is written, or
 * null. A null entry gets a new row-major tensor if it is a required output or its bit is set in `wanted`,
 * and is skipped otherwise. An output may be exactly an input where the in-place rule allows; no other bytes
 * may be shared. Every dense operand must be on the stream's device. Bits of `wanted` past the array's count
 * are ignored, and a required output must have an entry. */

TOPS_API tops_error* tops_forward(const tops_command* command, tops_stream* stream,
                                  const tops_tensor* const* inputs, int32_t input_count,
                                  tops_tensor** outputs, int32_t output_count, uint64_t wanted);

/* Gives the gradients of the inputs, each with its input's shape and type, summed over any broadcast axes. An
 * output gradient has its output's shape and any float type. A gradient whose bit is set in `accumulate` is
 * added to the tensor given instead of replacing it; two that both accumulate may be one tensor. A required
 * input that is left out counts as having the shape and type of the first output gradient. A list has one bit
 * in `wanted`, which passes over any integers among its floats. */
TOPS_API tops_error* tops_backward(const tops_command* command, tops_stream* stream,
                                   const tops_tensor* const* output_grads, int32_t output_grad_count,
                                   const tops_tensor* const* inputs, int32_t input_count,
                                   const tops_tensor* const* outputs, int32_t output_count,
                                   tops_tensor** input_grads, int32_t input_grad_count, uint64_t wanted,
                                   uint64_t accumulate);

/* Checks the inputs, which may be shape-only, and sets each of `output_count` entries to a new shape-only
 * tensor. Fails for an op with TOPS_OP_DYNAMIC_SHAPE. */
TOPS_API tops_error* tops_infer(const tops_command* command, const tops_tensor* const* inputs,
                                int32_t input_count, tops_tensor** outputs, int32_t output_count);

typedef struct tops_needs {
  uint32_t size;
  uint64_t output_grads;
  uint64_t inputs;
  uint64_t outputs;
  uint64_t input_shapes; /* inputs whose values are not needed, only their shape and type */
} tops_needs;

/* Which slots tops_backward needs for the input gradients in `wanted`. The caller sets `needs->size`. */
TOPS_API tops_error* tops_backward_needs(const tops_command* command, uint64_t wanted, tops_needs* needs);

#ifdef __cplusplus
}
#endif

#endif
