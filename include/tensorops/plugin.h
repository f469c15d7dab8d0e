/* The interface for plugins, which add ops, kernels for existing ops, or devices.
 *
 * A plugin is a shared library that exports tops_plugin_open and does not link libtensorops: all that it
 * needs from the core comes through `tops_host`. It is never unloaded. Everything that it describes must live
 * until the process ends, and its functions may be called from several threads at once. No exception or
 * longjmp may leave them. The rules for structs and names in tensorops.h hold here too.
 *
 * Two plugins may not define one name, and the later is skipped. A plugin that takes a built-in name replaces
 * nothing inside the library, whose own ops and kernels use qualified names. A plugin may use those as well,
 * for a kernel's op, a backend's device type and the op that it runs.
 */
#ifndef TENSOROPS_PLUGIN_H
#define TENSOROPS_PLUGIN_H

#include <tensorops/tensorops.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tops_host tops_host;

/* ---- Calls --------------------------------------------------------------------------------------------- */

/* A tensor as a kernel sees it. Strides count elements and are never null. The element with all indices zero
 * lies `byte_offset` bytes into `data`. A scalar has rank 0, and its value is in host memory whatever the
 * device. */
typedef struct tops_operand {
  uint32_t size;
  tops_kind kind;
  tops_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides;
  void* data;
  int64_t byte_offset;
} tops_operand;

/* One run of a command, as a plugin's function receives it. Each array of operands has an entry for every
 * slot of the op, and more if the last slot is variadic. The entry of an absent slot is null. The call, and
 * all that it points to, is valid only until the function returns. */
typedef struct tops_call {
  uint32_t size;
  tops_pass pass;
  const tops_host* host;
  const tops_op_info* op;
  const tops_attr* const* attrs; /* in the op's order, with defaults filled in; TOPS_ATTR_NONE if omitted */
  int32_t input_count;
  int32_t output_count;
  const tops_operand* const* inputs;
  const tops_operand* const* outputs;
  const tops_operand* const* output_grads; /* backward only, `output_count` entries */
  const tops_operand* const* input_grads;  /* backward only, `input_count` entries: write those not null */
  const void* data;                        /* of the tops_kernel or tops_op_def whose function is running */
  int32_t threads;
  int32_t device_index;
  void* queue; /* the driver's queue; null on the CPU */
  /* Version 1.0 lacks the fields from here on, so check `size`. */
  int32_t preparing; /* nonzero in a call of a prepare function */
  const void* state; /* what the prepare function kept for this call; null if nothing, as in any eager call */
} tops_call;

/* The type of an op's inference, of a kernel and of a decomposition. It returns null on success, or else an
 * error from `tops_host.error`, which the core then owns. The core puts the op's name in front of the
 * message. */
typedef tops_error* (*tops_call_fn)(const tops_call* call);

/* Defines a derived form of a constant: its elements in an arrangement that suits a kernel, such as packed
 * panels. See `tops_host.derived_form`. */
typedef struct tops_form_def {
  uint32_t size;
  /* Two requests mean one form if their views of the constant, their names and their parameters are equal. So
   * start the name with the backend's, and list all else that the form depends on as parameters. */
  int32_t parameter_count;
  const char* name;
  const int64_t* parameters;
  int64_t bytes;
  /* Fills `form`, a vector of `bytes` uint8 on the call's device, aligned to 64. It may use the host as the
   * kernel may. The form is dropped if this fails, or if the call is cancelled meanwhile. */
  tops_error* (*make)(const tops_call* call, void* context, const tops_operand* form);
  void* context;
  /* Optional, on the CPU, for a form that loses nothing: writes every element of the view back from it. The
   * core may then free the constant's plain elements, and call this on any thread when they are needed. */
  void (*restore)(const tops_operand* form, const int64_t* parameters, const tops_operand* view);
} tops_form_def;

/* The functions that the core offers to a plugin. Where one takes a call, that must be the very pointer that
 * the core passed, not a pointer to a copy. */
struct tops_host {
  uint32_t size;
  uint32_t abi_version;

  /* Makes an error, with a copy of `message`. Never returns null. */
  tops_error* (*error)(tops_code code, const char* message);

  /* For inference. `input` and `output` are indices into the call's arrays. */

  /* Sets an output's type and shape. An extent that depends on the data is -1. */
  void (*set_output)(const tops_call* call, int32_t output, tops_dtype dtype, int32_t rank,
                     const int64_t* shape);
  /* Sets the type to which the core converts a scalar input, saturating integers, before a kernel sees it.
   * Without this the scalar stays bool, int64, uint64, float64 or complex128. */
  void (*set_scalar_type)(const tops_call* call, int32_t input, tops_dtype dtype);
  /* Sets the shape to which an input is broadcast. Backward kernels then write a gradient of that shape, in a
   * float type of the core's choice, and the core sums it down to the input's shape. */
  void (*set_broadcast)(const tops_call* call, int32_t input, int32_t rank, const int64_t* shape);

  /* For kernels and decompositions. */

  /* Calls task(context, i, worker) for each i in [0, count) and returns when all have returned. `worker` is
   * below `call->threads`, and no two tasks with the same one run at once. Tasks run in any order, with
   * the default floating-point modes. They may not call the host, except for `error` and `should_stop`. */
  void (*parallel_for)(const tops_call* call, int64_t count,
                       void (*task)(void* context, int64_t i, int32_t worker), void* context);
  /* Gives a new row-major tensor on the call's device, aligned to 64 bytes, that lasts until the call's work
   * is done. The plugin does not free it: the stream recycles its memory. */
  tops_error* (*temporary)(const tops_call* call, tops_dtype dtype, int32_t rank, const int64_t* shape,
                           const tops_operand** operand);
  /* Allocates an output of an op with TOPS_OP_DYNAMIC_SHAPE. Until then, the entry of an optional output is
   * shape-only if the caller wants it, and null if not. */
  tops_error* (*allocate_output)(const tops_call* call, int32_t output, int32_t rank, const int64_t* shape,
                                 const tops_operand** operand);
  /* Runs another op forward on the call's stream, with all the usual checks. The operands may be any views of
   * the call's own or of temporaries, or scalars; every required output must be given. If the caller named a
   * backend, that one is asked first. */
  tops_error* (*run)(const tops_call* call, const char* op, const tops_attr* attrs, int32_t attr_count,
                     const tops_operand* const* inputs, int32_t input_count,
                     const tops_operand* const* outputs, int32_t output_count);

  /* Says whether the call has been cancelled. Long work should ask every few milliseconds. `worker` is the
   * task's, or 0 outside tasks, and `done` is the fraction of the work so far, or negative if unknown. Once
   * this has returned nonzero the call is cancelled, whatever its function returns. Version 1.0 lacks this
   * field, so check `size`. */
  int32_t (*should_stop)(const tops_call* call, int32_t worker, double done);

  /* For a prepare function, once at most. Gives `bytes` of zeroed host memory, aligned for any standard type.
   * Each run of the prepared call finds it as `call->state`. Calls that are alike share it, so it may depend
   * only on attributes, types, shapes and strides. It is freed with no notice to the plugin. */
  tops_error* (*keep_state)(const tops_call* call, int64_t bytes, void** state);

  /* For kernels. If `view` is a view of an input that is a constant, this sets `form` to a derived form of
   * it, which is made first if need be and is valid for the call. It sets null if the input is no constant,
   * while the call is being prepared, or if the form cannot be had now, as when memory is short. The kernel
   * must then give the same bits from the elements. */
  tops_error* (*derived_form)(const tops_call* call, const tops_operand* view, const tops_form_def* def,
                              const tops_operand** form);
  /* For a kernel with `derived_inputs`. Call it before reading the elements of such an input, or of a view of
   * one. `make` need not. */
  tops_error* (*need_elements)(const tops_call* call, const tops_operand* view);
};

/* ---- Ops ----------------------------------------------------------------------------------------------- */

/* Defines a new op. `inputs`, `outputs` and `attrs` are arrays, whose lengths are in `info`. The op's
 * functions find `data` in `tops_call.data`. */
typedef struct tops_op_def {
  uint32_t size;
  const tops_op_info* info;
  const tops_slot_info* inputs;
  const tops_slot_info* outputs;
  const tops_attr_info* attrs;
  /* Inference: checks shapes, types and attributes, and calls `set_output` for every output. It may read the
   * values of scalars, but of no tensor. `call->outputs` holds the outputs that the caller gave, for an op
   * that takes its type or shape from them.
   *
   * It also runs before a backward pass, with `call->pass` set to TOPS_BACKWARD. A required input that the
   * caller left out is then replaced by a shape-only copy of the first output gradient, and an output that
   * the caller left out by its gradient. */
  tops_call_fn infer;
  /* Decompositions, which run a pass as other ops through `tops_host.run` when no backend takes the call.
   * Either may be null. */
  tops_call_fn forward;
  tops_call_fn backward;
  const void* data;
  /* Optional: prepare functions for the decompositions, as in tops_kernel. A decomposition that reads no
   * element itself is its own prepare function. */
  tops_call_fn prepare_forward;
  tops_call_fn prepare_backward;
} tops_op_def;

/* ---- Backends ------------------------------------------------------------------------------------------ */

/* The bits of `tops_kernel.flags`. */
enum {
  /* Without it, the kernel is never asked to run a call that has a complex operand or result. */
  TOPS_KERNEL_TAKES_COMPLEX = 1
};

/* A backend's implementation of the op with the name `op`. Its functions find `data` in `tops_call.data`.
 *
 * A kernel runs after the core has checked slots, shapes, types, devices and overlap, and only if some output
 * has elements or is still to be allocated. It always overwrites its results, since the core does the
 * accumulating of gradients. To decline a call, it returns TOPS_ERROR_UNSUPPORTED with the reason before it
 * writes anything. The core then asks the next backend.
 *
 * A plan prepares each call before it runs it. A prepare function gets the call with `preparing` set. Its
 * operands have their types, shapes, strides and alignment, and scalars have values, but it may neither read
 * nor write a tensor's elements, and it queues no work. It declines as the kernel would, or else asks the
 * host for the temporaries and the other ops that the kernel will ask for, in the same order. Meanwhile `run`
 * only prepares its op, `parallel_for` runs no task, and a temporary has memory only on the CPU. So a kernel
 * that works only in tasks is its own prepare function. A kernel with none is tried by running it on zeros.
 */
typedef struct tops_kernel {
  uint32_t size;
  const char* op;
  tops_call_fn forward; /* either may be null */
  tops_call_fn backward;
  const void* data;
  tops_call_fn prepare_forward; /* optional */
  tops_call_fn prepare_backward;
  /* A mask of the inputs that the forward pass may read through derived forms alone. The core then leaves it
   * to the kernel to call `tops_host.need_elements`. */
  uint64_t derived_inputs;
  uint64_t flags; /* TOPS_KERNEL_* */
} tops_kernel;

/* Defines a backend: a named set of kernels for one device type. Backends are asked in order of falling
 * priority. */
typedef struct tops_backend_def {
  uint32_t size;
  int32_t priority; /* the CPU tiers have 10 (baseline), 20 (AVX2) and 30 (AVX-512) */
  const char* name;
  const char* device_type;
  const tops_kernel* kernels;
  int32_t kernel_count;
  uint64_t flags; /* TOPS_BACKEND_* */
} tops_backend_def;

/* ---- Devices ------------------------------------------------------------------------------------------- */

/* The bits of `tops_driver.flags`. */
enum {
  /* Memory is a handle with no arithmetic on it (Metal), so views move `byte_offset` instead of `data`. */
  TOPS_DRIVER_HANDLES = 1,
  TOPS_DRIVER_FLUSHES_SUBNORMALS = 2 /* gives its backends TOPS_BACKEND_FLUSHES_SUBNORMALS */
};

/* Defines a device type by its memory, queues and events. Its kernels come from a backend. `device` is an
 * index below the count that `open` gave. Queues and events are the driver's own non-null pointers. Every
 * function is required unless it is marked as optional.
 *
 * Work on a queue runs in order, possibly long after the call that queued it. The core keeps the memory of
 * operands alive until then, but a kernel must copy whatever else it needs from its call, scalars
 * included. */
typedef struct tops_driver {
  uint32_t size;
  uint32_t flags;
  const char* device_type;    /* "cuda", "metal", ... */
  int32_t dlpack_device_type; /* a DLDeviceType, or 0 for none */

  /* Called on the first use, and again only after TOPS_ERROR_MEMORY. An error says why there is no device. */
  tops_error* (*open)(int32_t* device_count);

  /* Allocate and free device memory, of at least one byte and aligned to 64. Given a queue, both take effect
   * in that queue's order. Given a null queue, new memory is ready for any queue at once, and no queued work
   * still uses released memory. Running out of memory is TOPS_ERROR_MEMORY. */
  tops_error* (*allocate)(int32_t device, void* queue, int64_t bytes, void** memory);
  void (*release)(int32_t device, void* queue, void* memory);

  tops_error* (*queue_create)(int32_t device, void** queue);
  /* Makes a queue around the device's own stream. `native` stays the caller's, and null may stand for the
   * device's default stream. */
  tops_error* (*queue_wrap)(int32_t device, void* native, void** queue);
  void* (*queue_native)(void* queue);
  /* Blocks until the queued work is done, and returns any error that it met. */
  tops_error* (*queue_wait)(void* queue);
  /* Makes the queue's later work wait for the event. The event may be of another device of this driver, and
   * may be released as soon as this returns. */
  tops_error* (*queue_wait_event)(void* queue, void* event);
  /* Frees a queue. The core waits for the queue first. Events that were recorded on it may outlive it. */
  void (*queue_release)(void* queue);

  /* As tops_event_record, tops_event_query, tops_event_wait and tops_event_release. */
  tops_error* (*event_record)(void* queue, void** event);
  tops_error* (*event_query)(void* event, int32_t* done);
  tops_error* (*event_wait)(void* event);
  void (*event_release)(void* event);

  /* Queued copies of at least one byte, between the host and `offset` bytes into device memory. The core
   * builds every `copy` across devices from these, so a kernel sees only operands on its own device. */
  tops_error* (*upload)(void* queue, void* memory, int64_t offset, const void* host, int64_t bytes);
  tops_error* (*download)(void* queue, void* host, void* memory, int64_t offset, int64_t bytes);

  /* Optional, as a pair: pinned host memory, which the device copies by itself. It is at least one byte long,
   * and aligned to 64. */
  tops_error* (*allocate_pinned)(int32_t device, int64_t bytes, void** memory);
  void (*release_pinned)(int32_t device, void* memory);

  /* Optional: the vendor's libraries, as for tops_library_at. It may be called before `open`. */
  const tops_library_info* (*library_at)(int32_t index);

  /* Optional, for a driver that itself delays the reuse of released memory until queued work is done with it.
   * It tells the driver that the work queued on `queue` so far uses each block in `memory`, all of which came
   * from `allocate`. If `until_released` is nonzero, so may all work that the queue gets before the block is
   * released. A null queue is the device's default stream. If this succeeds, the core may release the memory
   * with a null queue before that work is done. */
  tops_error* (*memory_used)(int32_t device, void* queue, void* const* memory, int32_t count,
                             int32_t until_released);

  /* Optional, as a pair, for a device on which the program can capture a queue's work into a graph and run it
   * later, as with CUDA graphs. The core neither records nor queries events of its own on a captured queue.
   * It keeps the work's memory until `ended` is called, which must happen once, on any thread, when the graph
   * can no longer run. `ended` does not call the driver. */
  int32_t (*queue_is_captured)(void* queue);
  tops_error* (*capture_notify)(void* queue, void (*ended)(void* context), void* context);
} tops_driver;

/* ---- The entry point ----------------------------------------------------------------------------------- */

/* All that a plugin adds: arrays of ops, backends and drivers, with their lengths. */
typedef struct tops_plugin {
  uint32_t size;
  uint32_t abi_version; /* TOPS_ABI_VERSION */
  const char* name;     /* only the library's own modules have a qualified one */
  const tops_op_def* ops;
  const tops_backend_def* backends;
  const tops_driver* drivers;
  int32_t op_count;
  int32_t backend_count;
  int32_t driver_count;
} tops_plugin;

/* The one symbol that a plugin exports. It sets `plugin` to the plugin's description. It is called once, or
 * again if memory ran out. A plugin that returns an error, or describes something invalid, is skipped whole,
 * and tops_plugin_at says why. */
TOPS_API tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin);

#ifdef __cplusplus
}
#endif

#endif
