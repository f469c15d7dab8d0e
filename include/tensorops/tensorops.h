/* tensorops: tensor operators, forward and backward, behind a stable C ABI.
 *
 * An op is a named operation, such as "add". Its operands go in numbered slots, and its settings are named
 * attributes. A command is an op together with values for its attributes. To run one, make it with
 * tops_command_create and pass it, a stream and tensors to tops_forward or tops_backward. The generated
 * header ops.h has a helper for each op that does both steps.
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

/* The version of the binary interface. A plugin must have been built for the same one. */
#define TOPS_ABI_VERSION 1

/* The prefix of a qualified name, which always means a built-in op, backend or device type. */
#define TOPS_BUILT_IN "tensorops::"

/* The handles. Each is opaque, and is used only through the functions below. */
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

/* The kind of failure that an error reports. */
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

/* Returns the error's code, or TOPS_OK if `error` is null. */
TOPS_API tops_code tops_error_code(const tops_error* error);

/* Returns one line of UTF-8 that names the op, the operand and what was expected, or "" if `error` is null.
 * The text lives as long as the error. */
TOPS_API const char* tops_error_message(const tops_error* error);

/* Frees an error and its message. */
TOPS_API void tops_error_release(tops_error* error);

/* ---- Element types ------------------------------------------------------------------------------------- */

/* The type of a tensor's elements. Higher codes than these are reserved. */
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
  TOPS_FLOAT8_E5M2 = 15,   /* up to 57344 */
  /* A real part and then an imaginary one, as in C. Only ops with TOPS_OP_TAKES_COMPLEX take them. */
  TOPS_COMPLEX64 = 16, /* two float32 */
  TOPS_COMPLEX128 = 17 /* two float64 */
};

/* Returns the type's name, such as "float32", or null if the code is not that of a type. */
TOPS_API const char* tops_dtype_name(tops_dtype dtype);

/* Returns the size of one element in bytes. */
TOPS_API int64_t tops_dtype_size(tops_dtype dtype);

/* Returns 1 if ops take this type, or 0 if the build left it out with the CMake option TENSOROPS_DTYPES. */
TOPS_API int32_t tops_dtype_enabled(tops_dtype dtype);

/* Finds a type by its name. An unknown name is TOPS_ERROR_NOT_FOUND. */
TOPS_API tops_error* tops_dtype_find(const char* name, tops_dtype* dtype);

/* ---- Devices and backends ------------------------------------------------------------------------------ */

/* Wherever a device is expected, null means the CPU. */

/* Finds a device by its name: "cpu", or a plugin's device type with an optional index, as in "cuda" and
 * "cuda:1". The device is never released.
 *
 * The first use of a device type opens its driver; if that fails, the error is TOPS_ERROR_DEVICE. An unknown
 * type, or an index that the driver does not have, is TOPS_ERROR_NOT_FOUND. */
TOPS_API tops_error* tops_device_find(const char* name, const tops_device** device);

/* Returns the device's full name, such as "cpu" or "cuda:0". */
TOPS_API const char* tops_device_name(const tops_device* device);

/* The bits of `tops_backend_info.flags`. */
enum {
  /* A float32 or bfloat16 below 2^-126 may count as zero, in an operand, a result or an intermediate. */
  TOPS_BACKEND_FLUSHES_SUBNORMALS = 1,
  /* It calls a vendor's library for a few ops. Its results repeat, but their bits may depend on alignment and
   * on the rest of the batch. It is not asked when the caller names another backend. */
  TOPS_BACKEND_VENDOR = 2
};

/* Describes a backend, which is a set of kernels for one device type. The CPU has one backend for each
 * instruction set, called a tier: "avx512", "avx2", "sse2" and "neon". */
typedef struct tops_backend_info {
  uint32_t size;
  int32_t priority; /* higher is asked first */
  const char* name;
  const char* device_type; /* "cpu", "cuda", ... */
  const char* origin;      /* the plugin's file, or "built-in" */
  uint64_t flags;
} tops_backend_info;

/* List the backends that are loaded, in order of falling priority. */
TOPS_API int32_t tops_backend_count(void);
TOPS_API const tops_backend_info* tops_backend_at(int32_t index);

/* Describes one thing that the search for plugins met: a plugin's file, a folder, or a setting that could not
 * be followed. The search runs once, at the first call that needs ops, backends or device types. */
typedef struct tops_plugin_info {
  uint32_t size;
  int32_t loaded;
  const char* path;
  const char* detail; /* the plugin's name if loaded, else why it was skipped */
} tops_plugin_info;

/* List the results of the search for plugins. Use them to find out why a plugin was not loaded. */
TOPS_API int32_t tops_plugin_count(void);
TOPS_API const tops_plugin_info* tops_plugin_at(int32_t index);

/* Describes a vendor's library, such as cuDNN, that a device's plugin opens when it needs it. */
typedef struct tops_library_info {
  uint32_t size;
  int32_t loaded;
  const char* name;    /* "NVRTC", "cuDNN", ... */
  const char* backend; /* the backend that cannot work without it, or "" */
  const char* version; /* "" if not loaded */
  const char* detail;  /* its file if loaded, else why it is not */
} tops_library_info;

/* Returns the vendor's library with this index, or null past the last one. It tries to load all the libraries
 * up to that one, which can take a second. */
TOPS_API const tops_library_info* tops_library_at(int32_t index);

/* ---- Tensors ------------------------------------------------------------------------------------------- */

/* A tensor has an element type, a shape and strides, none of which ever changes. Its rank, the number of
 * axes, is at most 16. Strides count elements, not bytes, and may be zero or negative; null strides mean
 * row-major. A function that takes a const handle does not write the elements. */

/* What a tensor handle holds. */
typedef int32_t tops_kind;
enum {
  TOPS_KIND_DENSE = 1,  /* elements in a device's memory */
  TOPS_KIND_SCALAR = 2, /* a number that takes its type from the tensors beside it, on any device */
  TOPS_KIND_SHAPE = 3   /* a type and a shape with no elements */
};

/* Creates a row-major tensor that owns its memory. The elements start undefined. A negative extent or a size
 * that overflows is TOPS_ERROR_SHAPE, and a lack of memory is TOPS_ERROR_MEMORY. */
TOPS_API tops_error* tops_tensor_create(const tops_device* device, tops_dtype dtype, int32_t rank,
                                        const int64_t* shape, tops_tensor** tensor);

/* Creates a row-major tensor on the CPU, in memory that is pinned for `device`, or in ordinary memory if the
 * device has no pinned kind. Copies between pinned memory and the device are faster, and do not block the
 * caller. So wait for the stream before you touch the elements again. */
TOPS_API tops_error* tops_tensor_create_pinned(const tops_device* device, tops_dtype dtype, int32_t rank,
                                               const int64_t* shape, tops_tensor** tensor);

/* Options for tops_tensor_wrap. Zero is the default of every field but `size`. */
typedef struct tops_wrap_options {
  uint32_t size;
  int32_t read_only;         /* nonzero: the tensor and its views are refused as outputs */
  const tops_device* device; /* where `data` lives */
  int64_t byte_offset;       /* from `data` to the first element, for devices whose buffers are handles */
  /* Called once, on any thread, when the last handle to the memory is gone. Not called if wrapping fails. */
  void (*release)(void* context);
  void* context;
} tops_wrap_options;

/* Creates a tensor over the caller's memory, with no copy. The memory must outlive the tensor and its views.
 * `data` points at the element with all indices zero. It must be aligned to the size of an element, or of one
 * part of a complex one, or the error is TOPS_ERROR_ARGUMENT. The shape and the strides are copied. `options`
 * may be null. */
TOPS_API tops_error* tops_tensor_wrap(void* data, tops_dtype dtype, int32_t rank, const int64_t* shape,
                                      const int64_t* strides, const tops_wrap_options* options,
                                      tops_tensor** tensor);

/* Creates a constant: a read-only, row-major copy of a dense tensor on the stream's device, whose elements
 * nothing can change. It waits for the stream. Given a constant that is there already, and can have derived
 * forms, it adds a reference and copies nothing. Views of a constant are constants, and so are the tensors of
 * .safetensors, .npz and .gguf files.
 *
 * Use constants for weights. A kernel may keep a derived form of one, such as a matrix packed for its
 * products. That is made at the first use, shared by all calls, views, plans and threads, and freed with the
 * constant. It changes no bit of a result, and a call that finds no memory for it only runs more slowly. */
TOPS_API tops_error* tops_tensor_constant(tops_stream* stream, const tops_tensor* tensor,
                                          tops_tensor** constant);

/* Creates a shape-only tensor, which has a type and a shape but no elements. Use it with tops_infer, and in a
 * slot of tops_backward whose values are not needed. */
TOPS_API tops_error* tops_tensor_shape_only(tops_dtype dtype, int32_t rank, const int64_t* shape,
                                            tops_tensor** tensor);

/* Create a scalar, which is a plain number for use as an input on any device. A scalar cannot be an output,
 * and a dense tensor of rank 0 is not a scalar. Release it with tops_tensor_release. */
TOPS_API tops_error* tops_scalar_bool(int32_t value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_int(int64_t value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_uint(uint64_t value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_float(double value, tops_tensor** scalar);
TOPS_API tops_error* tops_scalar_complex(double real, double imag, tops_tensor** scalar);

/* Adds a reference to the tensor and returns it. Each reference needs one tops_tensor_release. */
TOPS_API tops_tensor* tops_tensor_retain(tops_tensor* tensor);

/* Drops one reference. The memory is freed once no tensor, view or queued work uses it. */
TOPS_API void tops_tensor_release(tops_tensor* tensor);

/* Return the tensor's kind, its element type and its device. */
TOPS_API tops_kind tops_tensor_kind(const tops_tensor* tensor);
TOPS_API tops_dtype tops_tensor_dtype(const tops_tensor* tensor);
TOPS_API const tops_device* tops_tensor_device(const tops_tensor* tensor);

/* Return the number of axes, and arrays with the extent and the stride of each. The arrays live as long as
 * the tensor. */
TOPS_API int32_t tops_tensor_rank(const tops_tensor* tensor);
TOPS_API const int64_t* tops_tensor_shape(const tops_tensor* tensor);
TOPS_API const int64_t* tops_tensor_strides(const tops_tensor* tensor);

/* Returns the number of elements. */
TOPS_API int64_t tops_tensor_count(const tops_tensor* tensor);

/* Returns 1 if the tensor is refused as an output. */
TOPS_API int32_t tops_tensor_is_read_only(const tops_tensor* tensor);

/* Returns 1 if the tensor is a constant, or a view of one. */
TOPS_API int32_t tops_tensor_is_constant(const tops_tensor* tensor);

/* Returns the bytes that the derived forms of a constant take now, with those of all its views. It is 0 for
 * any other tensor. */
TOPS_API int64_t tops_tensor_derived_bytes(const tops_tensor* tensor);

/* Returns 1 if the elements lie in row-major order with no gaps. */
TOPS_API int32_t tops_tensor_is_contiguous(const tops_tensor* tensor);

/* Return where the elements are. The element with all indices zero lies tops_tensor_byte_offset bytes into
 * tops_tensor_data. The offset is 0 wherever memory has addresses, as on the CPU and CUDA. On Metal the data
 * is a buffer's handle. A shape-only tensor has null data.
 *
 * A constant's elements are only for reading. One from tops_tensor_constant gives a copy that lasts as long
 * as it does, or null if there is no memory for that. One from a file gives its own elements, and has no
 * derived forms from then on. */
TOPS_API void* tops_tensor_data(const tops_tensor* tensor);
TOPS_API int64_t tops_tensor_byte_offset(const tops_tensor* tensor);

/* A view is a new tensor over the same memory. It copies nothing, keeps the memory alive, and is released
 * like any other tensor. A negative axis counts from the last. A shape or an axis that does not fit is
 * TOPS_ERROR_SHAPE. */

/* Makes a view with a new shape and the same number of elements. One extent may be -1, and is then worked out
 * from the others. It fails if the strides are such that the new shape would need a copy. */
TOPS_API tops_error* tops_tensor_reshape(const tops_tensor* tensor, int32_t rank, const int64_t* shape,
                                         tops_tensor** view);

/* As tops_tensor_reshape, but where that would fail for the strides it gives a row-major copy, made on the
 * stream. So treat the result as read-only: it may or may not share the tensor's memory. */
TOPS_API tops_error* tops_tensor_reshape_or_copy(tops_stream* stream, const tops_tensor* tensor, int32_t rank,
                                                 const int64_t* shape, tops_tensor** result);

/* Makes a view with two axes exchanged. The axes -1 and -2 transpose a matrix, or each one of a stack. */
TOPS_API tops_error* tops_tensor_transpose(const tops_tensor* tensor, int64_t axis, int64_t other_axis,
                                           tops_tensor** view);

/* Makes a view with the axes in another order: axis i of the view is axis `axes[i]` of the tensor. */
TOPS_API tops_error* tops_tensor_permute(const tops_tensor* tensor, int32_t rank, const int64_t* axes,
                                         tops_tensor** view);

/* Makes a view of the elements start, start + step, ... below stop along one axis. It requires 0 <= start <=
 * stop <= extent and step >= 1. */
TOPS_API tops_error* tops_tensor_slice(const tops_tensor* tensor, int64_t axis, int64_t start, int64_t stop,
                                       int64_t step, tops_tensor** view);

/* Makes a view that repeats the elements to fill `shape`, by NumPy's rules of broadcasting. */
TOPS_API tops_error* tops_tensor_broadcast(const tops_tensor* tensor, int32_t rank, const int64_t* shape,
                                           tops_tensor** view);

/* Makes a view with one axis reversed. */
TOPS_API tops_error* tops_tensor_flip(const tops_tensor* tensor, int64_t axis, tops_tensor** view);

/* The tensor of DLPack 1.x, through which libraries share memory with no copy. Include dlpack.h yourself to
 * look inside the struct. */
struct DLManagedTensorVersioned;

/* Imports a DLPack tensor. On success the new tensor owns `managed`, and will call its deleter. On failure
 * the caller still owns it. */
TOPS_API tops_error* tops_tensor_from_dlpack(struct DLManagedTensorVersioned* managed, tops_tensor** tensor);

/* Exports a dense tensor through DLPack. The export keeps the memory alive until its deleter is called, by
 * the caller or by the consumer that is given `managed`. A constant from tops_tensor_constant exports a copy,
 * and one from a file has no derived forms while the export lasts.
 *
 * If several other wrapped or imported tensors have already exported the same bytes, the export may keep the
 * memory alive through one of those, so that round trips do not build an endless chain of owners. This
 * tensor's `release` function may then be called before the export's deleter. */
TOPS_API tops_error* tops_tensor_to_dlpack(const tops_tensor* tensor,
                                           struct DLManagedTensorVersioned** managed);

/* ---- Streams and events -------------------------------------------------------------------------------- */

/* A stream says where a call runs: on the CPU with some number of threads, or on a queue of another device.
 * Wherever a stream is expected, null means the CPU with the default thread count. Work on a CPU stream is
 * done when the call returns. Work on another device is queued in order, and keeps its tensors alive. */

/* The program's own thread pool, for a stream to use in place of the library's threads. It must call
 * `task(task_context, i)` once for each i in [0, count), on any threads and in any order, and return when all
 * those calls have returned. Tasks never wait for one another. */
typedef void (*tops_thread_pool)(void* pool_context, int32_t count,
                                 void (*task)(void* task_context, int32_t i), void* task_context);

/* A function that is called about 20 times a second during a long call or a long run of a plan. Returning
 * nonzero cancels that work. `done` goes from 0 to 1, and drops again where an op starts another pass over
 * its data.
 *
 * It is called only while the work can still be cancelled. It runs on the thread that made the call or, if
 * the stream has a pool, on any one of the pool's threads. It may use the library, but not the call's
 * operands or the plan that is running. */
typedef int32_t (*tops_progress_fn)(void* progress_context, const char* op, double done);

/* Options for tops_stream_create. Zero is the default of every field but `size`. */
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

/* Creates a stream. `options` may be null, for the CPU with the default thread count. */
TOPS_API tops_error* tops_stream_create(const tops_stream_options* options, tops_stream** stream);

/* Waits for the stream's queued work, and then releases the stream. Errors of that work are not reported.
 * Work that was captured into a device's graph, such as a CUDA graph, keeps its tensors alive for as long as
 * that graph lasts. */
TOPS_API void tops_stream_release(tops_stream* stream);

/* Return the stream's device, its number of CPU threads, and the device's own stream behind it, such as a
 * cudaStream_t. The last is null on the CPU. */
TOPS_API const tops_device* tops_stream_device(const tops_stream* stream);
TOPS_API int32_t tops_stream_threads(const tops_stream* stream);
TOPS_API void* tops_stream_native(const tops_stream* stream);
/* Blocks until the queued work is done, and returns any error that it met. */
TOPS_API tops_error* tops_stream_wait(tops_stream* stream);

/* Tells the library that you queue work of your own, which uses `tensor`, on the stream's native stream. When
 * the tensor's memory is released, it is then reused only after the work that this stream has queued by that
 * time. This holds until the stream is released.
 *
 * It does nothing on the CPU, or for memory that the library did not allocate on the stream's device. The
 * error is TOPS_ERROR_UNSUPPORTED if the driver cannot delay the reuse of its memory in this way. */
TOPS_API tops_error* tops_stream_record_use(tops_stream* stream, const tops_tensor* tensor);

/* Cancel a stream's work, and let it work again. Between the two, the stream's calls and runs of plans fail
 * with TOPS_ERROR_CANCELLED: new ones at once, and those under way at their next piece of work.
 *
 * No operand is left half updated. A command that writes over its own input, a plan that has begun to write
 * its inputs or bound tensors, and a collective all run to their end. So does work that a device has queued.
 *
 * The stream may not be null. Given a stream, both functions only set a flag, and are safe in a signal
 * handler. */
TOPS_API tops_error* tops_stream_cancel(tops_stream* stream);
TOPS_API tops_error* tops_stream_resume(tops_stream* stream);

/* Creates an event that marks the work queued on the stream so far. On the CPU that work is already done. */
TOPS_API tops_error* tops_event_record(tops_stream* stream, tops_event** event);

/* Frees an event. */
TOPS_API void tops_event_release(tops_event* event);

/* Sets `done` to 1 if the work that the event marks has finished, and otherwise to 0. It does not wait. */
TOPS_API tops_error* tops_event_query(const tops_event* event, int32_t* done);

/* Blocks the calling thread until the work that the event marks has finished. */
TOPS_API tops_error* tops_event_wait(const tops_event* event);

/* Makes the work that is queued on `stream` from now on start after the event. If the stream is on the CPU,
 * or the event belongs to another device type, the calling thread waits for the event instead. */
TOPS_API tops_error* tops_stream_wait_event(tops_stream* stream, const tops_event* event);

/* ---- Attributes ---------------------------------------------------------------------------------------- */

/* The type of an attribute's value. The comment on each names the field of tops_attr that holds the value. */
typedef int32_t tops_attr_type;
enum {
  TOPS_ATTR_NONE = 0,   /* omitted */
  TOPS_ATTR_BOOL = 1,   /* `integer`; an INT of 0 or 1 is accepted too */
  TOPS_ATTR_INT = 2,    /* `integer` */
  TOPS_ATTR_FLOAT = 3,  /* `real`; an INT is accepted too */
  TOPS_ATTR_STRING = 4, /* `string`; kernels also find the index of a choice in `integer` */
  TOPS_ATTR_DTYPE = 5,  /* `integer`; a STRING with the type's name is accepted too */
  TOPS_ATTR_INTS = 6,   /* `count` values at `list`; an INT is accepted as a list of one */
  TOPS_ATTR_FLOATS = 7  /* `count` values at `reals`; a FLOAT, an INT and INTS are accepted too */
};

/* The value of one attribute, by name. `type` says which of the fields after `name` is read. */
typedef struct tops_attr {
  uint32_t size;
  tops_attr_type type;
  const char* name;
  int64_t integer;
  double real;
  const char* string;
  const int64_t* list;
  int64_t count;
  const double* reals; /* version 1.0 lacks this field */
} tops_attr;

/* ---- The registry -------------------------------------------------------------------------------------- */

/* The registry describes every op: its input slots, its output slots and its attributes. It does not change
 * once it is loaded.
 *
 * A set of slots is given as a mask, in which bit i stands for slot i. The last slot may be variadic, which
 * means that it takes a list of tensors. It then has one bit for the whole list. */

/* The bits of `tops_slot_info.flags`. */
enum {
  TOPS_SLOT_OPTIONAL = 1,
  TOPS_SLOT_VARIADIC = 2,
  TOPS_SLOT_DIFFERENTIABLE = 4 /* has a gradient, when its type is a float or complex */
};

/* Describes one input or output slot of an op. */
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
  /* The in-place rule, as a mask. For an output: the inputs that it may overwrite. For an input: the output
   * gradients that its gradient may overwrite. */
  uint64_t in_place;
} tops_slot_info;

/* Describes one attribute of an op. */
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

/* The bits of `tops_op_info.flags`. */
enum {
  TOPS_OP_DIFFERENTIABLE = 1,
  TOPS_OP_DYNAMIC_SHAPE = 2, /* output sizes depend on the data: it allocates them and waits for its stream */
  TOPS_OP_CROSSES_DEVICES = 4, /* operands may live on other devices than the stream's */
  TOPS_OP_TAKES_STORAGE_TYPES = 8,
  TOPS_OP_TAKES_COMPLEX = 16 /* without it, a complex operand or result is refused before inference sees it */
};

/* Describes an op. */
typedef struct tops_op_info {
  uint32_t size;
  uint32_t flags;
  const char* name;
  const char* family;
  const char* doc;
  int32_t input_count;
  int32_t output_count;
  int32_t attr_count;
  /* The legal sets of inputs, as masks. If none is listed, any set with all the required slots is legal. */
  int32_t input_mask_count;
  const uint64_t* input_masks;
  /* Error bounds per element, in units in the last place of the result's type: 0 is exact, 0.5 correctly
   * rounded. They are taken at the exact result unless `accuracy` names another magnitude. */
  double forward_ulps;
  double backward_ulps;
  const char* accuracy;
} tops_op_info;

/* List all the ops, both built in and from plugins. */
TOPS_API int32_t tops_op_count(void);
TOPS_API const tops_op* tops_op_at(int32_t index);

/* Finds an op by its name. An unknown name is TOPS_ERROR_NOT_FOUND, and the message suggests the nearest. */
TOPS_API tops_error* tops_op_find(const char* name, const tops_op** op);

/* Return the description of an op, and those of its input slots, output slots and attributes by index. */
TOPS_API const tops_op_info* tops_op_describe(const tops_op* op);
TOPS_API const tops_slot_info* tops_op_input(const tops_op* op, int32_t index);
TOPS_API const tops_slot_info* tops_op_output(const tops_op* op, int32_t index);
TOPS_API const tops_attr_info* tops_op_attr(const tops_op* op, int32_t index);

/* An op's two passes: forward computes its outputs, and backward the gradients of its inputs. */
typedef int32_t tops_pass;
enum { TOPS_FORWARD = 0, TOPS_BACKWARD = 1 };

/* Lists the backends that have a kernel for one pass of the op, in order of falling priority. Returns null
 * past the last. */
TOPS_API const tops_backend_info* tops_op_backend(const tops_op* op, tops_pass pass, int32_t index);

/* Returns 1 if the pass has a decomposition: a way to run it as a sequence of other ops, on any device, which
 * is used when no backend takes the call. */
TOPS_API int32_t tops_op_decomposes(const tops_op* op, tops_pass pass);

/* ---- Commands ------------------------------------------------------------------------------------------ */

/* Creates a command from an op's name and values for its attributes, which are checked and copied. An
 * attribute that is left out takes its default. A command never changes, so it can be run any number of times
 * and by several threads at once.
 *
 * An unknown op or attribute is TOPS_ERROR_NOT_FOUND. A bad value, or a required attribute that is missing,
 * is TOPS_ERROR_ARGUMENT. */
TOPS_API tops_error* tops_command_create(const char* op, const tops_attr* attrs, int32_t attr_count,
                                         tops_command** command);

/* Sets `kept` to a new command with the same op and attributes, which is restricted to the named backend. If
 * that backend has no kernel for the op, or declines the call, the op's decomposition runs, and offers each
 * of its steps to that backend first. An unknown backend is TOPS_ERROR_NOT_FOUND. */
TOPS_API tops_error* tops_command_with_backend(const tops_command* command, const char* backend,
                                               tops_command** kept);

/* How the tensors that a command allocates lie in memory. They never have gaps. */
typedef int32_t tops_order;
enum {
  TOPS_ORDER_ROW_MAJOR = 0, /* the default */
  /* The axes are in the order that they have in the memory of an input. A result follows the first input that
   * has its shape, or else the first that has its rank. A gradient follows its own input, or if that is
   * shape-only the gradient of an output. Where there is no such tensor, or the size depends on the data, it
   * is row-major. */
  TOPS_ORDER_LIKE_INPUTS = 1
};

/* Sets `ordered` to a new command like `command`, which allocates its results in that order. Results that the
 * caller gives keep their own strides. A graph chooses its layouts itself, and refuses a command whose order
 * is not the default with TOPS_ERROR_UNSUPPORTED. */
TOPS_API tops_error* tops_command_with_order(const tops_command* command, tops_order order,
                                             tops_command** ordered);

/* Frees a command. */
TOPS_API void tops_command_release(tops_command* command);

/* Returns the command's op. */
TOPS_API const tops_op* tops_command_op(const tops_command* command);

/* The calls below take their operands in arrays, with one entry for each slot in the op's order. The entry of
 * an unused slot is null, and slots past the array's count are taken to be null. Every dense operand must be
 * on the stream's device.
 *
 * An entry of `outputs` or `input_grads` is either a tensor of the right shape and type, which is written, or
 * null. A null entry is set to a new row-major tensor, which the caller releases, if it is a required output
 * or its bit is set in `wanted`. Otherwise that result is skipped. Bits of `wanted` past the array's count
 * are ignored, and a required output must have an entry.
 *
 * An output may be exactly the same elements as an input where the slot's in-place rule allows it. Any other
 * sharing of bytes with an output is TOPS_ERROR_OVERLAP. */

/* Runs a command's forward pass, which computes the outputs from the inputs. Slots, types, devices, shapes
 * and overlap are all checked before anything is written. A valid call that no backend takes is
 * TOPS_ERROR_UNSUPPORTED, and the message gives each backend's reason. */
TOPS_API tops_error* tops_forward(const tops_command* command, tops_stream* stream,
                                  const tops_tensor* const* inputs, int32_t input_count,
                                  tops_tensor** outputs, int32_t output_count, uint64_t wanted);

/* Runs a command's backward pass, which computes the gradients of the inputs from those of the outputs.
 * `inputs` and `outputs` are the forward call's; tops_backward_needs says which of them must be given. A
 * required input that is left out counts as having the shape and type of the first output gradient.
 *
 * An output gradient has its output's shape and any float type, or any complex type if the output is
 * complex. An input gradient has its input's shape and type, and is summed over any axes along which that
 * input was broadcast. The gradient of a real loss L by a complex x is dL/d(real x) + i dL/d(imag x).
 *
 * A gradient whose bit is set in `accumulate` is added to the tensor given instead of replacing it. Two
 * gradients that both accumulate may be the same tensor. A variadic slot has one bit in `wanted`, which asks
 * for the gradients of the floats in the list and skips any integers among them. */
TOPS_API tops_error* tops_backward(const tops_command* command, tops_stream* stream,
                                   const tops_tensor* const* output_grads, int32_t output_grad_count,
                                   const tops_tensor* const* inputs, int32_t input_count,
                                   const tops_tensor* const* outputs, int32_t output_count,
                                   tops_tensor** input_grads, int32_t input_grad_count, uint64_t wanted,
                                   uint64_t accumulate);

/* Works out the types and shapes of a command's outputs without running it. It checks the inputs, which may
 * be shape-only, and sets each of the `output_count` entries to a new shape-only tensor, which the caller
 * releases. For an op with TOPS_OP_DYNAMIC_SHAPE the error is TOPS_ERROR_UNSUPPORTED. */
TOPS_API tops_error* tops_infer(const tops_command* command, const tops_tensor* const* inputs,
                                int32_t input_count, tops_tensor** outputs, int32_t output_count);

/* The operands that a backward pass reads, as masks of slots. */
typedef struct tops_needs {
  uint32_t size;
  uint64_t output_grads;
  uint64_t inputs;
  uint64_t outputs;
  uint64_t input_shapes; /* inputs whose values are not needed, only their shape and type */
} tops_needs;

/* Says which operands tops_backward needs for the input gradients in `wanted`, so that the others need not be
 * kept after the forward pass. The caller sets `needs->size`. An op that is not differentiable is
 * TOPS_ERROR_UNSUPPORTED, and asking for an input that has no gradient is TOPS_ERROR_TYPE. */
TOPS_API tops_error* tops_backward_needs(const tops_command* command, uint64_t wanted, tops_needs* needs);

#ifdef __cplusplus
}
#endif

#endif
