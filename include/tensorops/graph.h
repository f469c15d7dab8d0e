/* Graphs: record commands once, then differentiate, fuse and replay them. The rules of tensorops.h hold here.
 *
 * A graph has a stream of its own, on which tops_forward, tops_backward and the helpers of ops.h check their
 * command and record it instead of running it. Their new outputs are symbols: shape-only tensors that stand
 * for values of the graph. Symbols have strides and views, are released as any tensor is, and keep their
 * graph alive.
 *
 * An operand of a recorded command is one of these:
 *
 *   a scalar         Fixed from then on. For a number that changes between runs, use tops_graph_scalar.
 *   a dense tensor   Kept alive, and read or written at every run. No gradient passes it.
 *   a symbol         Of this graph. It can be an output too, unless it is read-only.
 *
 * Compiling a graph gives a plan, which can be run many times, by many threads, and at many sizes.
 *
 * A run has the effect of the commands in their order. Those on which no output and no write depends are
 * dropped, unless they are collectives or have TOPS_OP_DYNAMIC_SHAPE. A later error names its command by
 * number, counted from 0 in the order of recording.
 */
#ifndef TENSOROPS_GRAPH_H
#define TENSOROPS_GRAPH_H

#include <tensorops/tensorops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A graph is a list of recorded commands, and a plan is a compiled graph. */
typedef struct tops_graph tops_graph;
typedef struct tops_plan tops_plan;

/* The times of the steps of one run. */
typedef struct tops_profile tops_profile;

/* ---- Recording ----------------------------------------------------------------------------------------- */

/* A call that is refused leaves the graph as it was. */

/* Creates an empty graph for tensors on `device`. */
TOPS_API tops_error* tops_graph_create(const tops_device* device, tops_graph** graph);

/* Drops the caller's reference. The graph is freed once its symbols have been released too. */
TOPS_API void tops_graph_release(tops_graph* graph);

/* Returns the stream that records into the graph. It belongs to the graph, so do not release it. Waits and
 * events on it are refused. */
TOPS_API tops_stream* tops_graph_stream(tops_graph* graph);

/* Returns the graph that a symbol belongs to, without a new reference, or null for any other tensor. */
TOPS_API tops_graph* tops_tensor_graph(const tops_tensor* tensor);

/* Adds an input to the graph, and gives a new symbol for it. Each run is given the inputs in the order in
 * which they were added. This one must then have the type, shape and strides of `like`, which may be
 * shape-only and is not kept. To let its shape vary, see tops_graph_name_axis. */
TOPS_API tops_error* tops_graph_input(tops_graph* graph, const tops_tensor* like, tops_tensor** symbol);

/* Adds an input that is a scalar of the same type as the scalar `like`, and gives a new symbol for it. The
 * symbol can be used wherever a scalar can, and its type is promoted as a scalar's is.
 *
 * Recording and compiling check the value of `like`. Each run checks the value that it is given, and fails if
 * that would change the shape or type of a result, as it can in `arange`. */
TOPS_API tops_error* tops_graph_scalar(tops_graph* graph, const tops_tensor* like, tops_tensor** symbol);

/* Lets random ops draw new numbers at each run. `seed` and `offset` are integer symbols from
 * tops_graph_scalar. Every command that is recorded from now on and has an integer attribute `seed` takes its
 * attributes `seed` and `offset` from them at each run, and so do its gradients. A null symbol leaves that
 * attribute as the command has it. The `offset` of `attention` places its diagonal, and is never replaced. */
TOPS_API tops_error* tops_graph_set_seed(tops_graph* graph, const tops_tensor* seed,
                                         const tops_tensor* offset);

/* Gives a new symbol for a dense tensor, such as a weight, so that it can have a gradient. The tensor is then
 * called bound: it is kept alive, and every run uses its current elements. Take views of the symbol, not of
 * the tensor. */
TOPS_API tops_error* tops_graph_bind(tops_graph* graph, const tops_tensor* tensor, tops_tensor** symbol);

/* Gives a new symbol with the same elements as `tensor`, through which no gradient passes. `tensor` is a
 * symbol or a dense tensor. */
TOPS_API tops_error* tops_graph_detach(tops_graph* graph, const tops_tensor* tensor, tops_tensor** symbol);

/* Adds an output to the graph: the elements of a symbol or a dense tensor, as they are at this point in the
 * recording. Each run gives the outputs in the order in which they were added. */
TOPS_API tops_error* tops_graph_output(tops_graph* graph, const tops_tensor* tensor);

/* Give the input or the output with this index a name, which is copied. The plan's description and its errors
 * use it. */
TOPS_API tops_error* tops_graph_name_input(tops_graph* graph, int32_t index, const char* name);
TOPS_API tops_error* tops_graph_name_output(tops_graph* graph, int32_t index, const char* name);

/* Marks the commands so far as having run, for a caller that runs a graph in parts. Later plans leave those
 * commands out, but gradients still pass through them. The outputs so far become the next inputs, in their
 * order. Compiling fails if a later command reads any other result of those commands, or an output that is a
 * view whose shape varies. A backward pass computes again what it needs of such results instead, so give
 * later runs the same inputs.
 *
 * The results of an op with TOPS_OP_DYNAMIC_SHAPE must all be outputs. A later write to any of the outputs
 * writes the run's input. */
TOPS_API tops_error* tops_graph_advance(tops_graph* graph);

/* Records the backward pass from the float symbol `result`, and sets `grads[i]` to a new symbol for the
 * gradient with respect to the float symbol `by[i]`. That is zeros if `result` does not depend on it. `seed`
 * is the gradient of `result`: a tensor of its shape, a scalar, or null for ones. Only what these gradients
 * need is computed and kept. A gradient may have any strides.
 *
 * `result` may itself depend on gradients, provided that those pass only the built-in elementwise ops,
 * reductions, casts, matmul and views.
 *
 * Gradients pass writes to the results of commands. If `by[i]` is a result that has been overwritten, it
 * means what it holds now or, if it is detached, what it held when it was detached. The call fails if
 * `result` also depends on its other contents.
 *
 * It fails if a command on the path from `by[i]` to `result` has no derivative, if that path leads through a
 * write to an input or a dense tensor, if `result` reads the memory of `by[i]` through another handle, or if
 * an input or a dense tensor whose values are needed has been overwritten since it was read.
 *
 * A write to one of those that is computed from an earlier gradient, such as an optimiser's step, does not
 * count as part of the path. `by[i]` then means what the tensor holds after that write. */
TOPS_API tops_error* tops_graph_grad(tops_graph* graph, const tops_tensor* result, const tops_tensor* seed,
                                     const tops_tensor* const* by, int32_t count, tops_tensor** grads);

/* Bracket commands whose results a backward pass computes again instead of keeping them, which trades time
 * for memory. Only what the bracketed commands read from outside is kept. The gradients' bits do not change.
 * Collectives, ops with TOPS_OP_DYNAMIC_SHAPE and writes to inputs or dense tensors are not repeated.
 *
 * Brackets may nest, and the outermost counts, for the gradients that are taken after its end. Ending one
 * that has not begun fails. */
TOPS_API tops_error* tops_graph_begin_checkpoint(tops_graph* graph);
TOPS_API tops_error* tops_graph_end_checkpoint(tops_graph* graph);

/* ---- Sizes that vary ----------------------------------------------------------------------------------- */

/* A symbol's shape is only an example if it depends on a named axis of an input, or on an op with
 * TOPS_OP_DYNAMIC_SHAPE. Commands are checked at the example's sizes when they are recorded, and at each
 * run's own. Ranks and types never vary. */

/* Gives an axis of a symbol a name, made of letters, digits and '_', that does not start with a digit. All
 * axes of one name must have one extent in a run, or it fails with TOPS_ERROR_SHAPE and names them.
 *
 * An input's named axis takes its extent from each run's tensor, which may then have any strides. Name it
 * before any command or view uses the input. An int64 input from tops_graph_scalar may be named too, with
 * axis 0, and its value is then the size. Naming any other symbol's axis only gives tops_graph_size a name
 * for the extent that it has. */
TOPS_API tops_error* tops_graph_name_axis(tops_graph* graph, const tops_tensor* symbol, int64_t axis,
                                          const char* name);

/* Sets `size` to a token that stands for an expression of named axes, such as "batch" or "2 * (length + 1)".
 * It may use integers, + - * / %, parentheses, min(a, b) and max(a, b). Division rounds down.
 *
 * In this graph, pass the token for an extent of a reshape or a broadcast, for the start, stop or step of a
 * slice, for an integer attribute or an item of one, or to tops_scalar_int for an operand. Each run puts the
 * expression's value there. The token is not that value, so do no arithmetic on it. */
TOPS_API tops_error* tops_graph_size(tops_graph* graph, const char* expression, int64_t* size);

/* Sets the extent that is the example wherever an op that is recorded from now on has one that depends on the
 * data. It starts as 1. Set it if later commands would be refused at that size. */
TOPS_API tops_error* tops_graph_set_example_extent(tops_graph* graph, int64_t extent);

/* ---- Plans --------------------------------------------------------------------------------------------- */

/* What a plan may do to gain speed, at the price of the eager bits and of the ops' own error bounds. Each is
 * a permission, which a backend uses where it has such a kernel. docs/trades.md gives the new bounds. */
typedef uint32_t tops_trade;
enum {
  TOPS_TRADE_FOLD_BATCH_NORM = 1, /* a batch_norm with given statistics becomes one multiply-add */
  TOPS_TRADE_WINOGRAD = 2,        /* a 3x3 conv takes fewer products, by Winograd's method */
  TOPS_TRADE_BFLOAT16 = 4,        /* a matmul by a constant rounds its factors to bfloat16 */
  TOPS_TRADE_INT8 = 8             /* a matmul by a constant rounds its factors to 8-bit integers */
};

/* Options for tops_graph_compile. Zero is the default of every field but `size`. */
typedef struct tops_compile_options {
  uint32_t size;
  int32_t no_fusion; /* nonzero: every command is a step of its own, in its recorded layout */
  uint32_t trades;   /* tops_trade bits */
} tops_compile_options;

/* Compiles what has been recorded so far into a plan that runs on `stream`, which must be on the graph's
 * device. The plan keeps the stream alive, and does not need the graph. `options` may be null.
 *
 * A plan is a list of steps. A step is one command, or several that are fused into one kernel: elementwise
 * ones and perhaps a reduction, or on the CPU products. There, commands on constants alone run only once.
 *
 * Compiling prepares the plan for the recorded sizes: it checks that a backend takes each step, and allocates
 * the memory for one run. It reads no element, so its time does not depend on those sizes. The steps from an
 * op with TOPS_OP_DYNAMIC_SHAPE onwards are prepared only by a run, and may then refuse their sizes. Only a
 * plugin's kernel that has no prepare function is run, on zeros. */
TOPS_API tops_error* tops_graph_compile(const tops_graph* graph, tops_stream* stream,
                                        const tops_compile_options* options, tops_plan** plan);

/* Frees a plan and its memory. */
TOPS_API void tops_plan_release(tops_plan* plan);

/* Runs the plan on its stream. The counts must equal the graph's numbers of inputs and outputs. An entry of
 * `outputs` is a row-major tensor to write, or null, which is set to a new tensor that the caller releases.
 * What a run writes may share no byte with its other inputs, outputs and dense tensors.
 *
 * A warm run allocates nothing else. A run is not warm if its sizes are new, or if it computes constants or
 * their derived forms, or while the plan is still growing its memory for runs that overlap. A copy between
 * devices allocates, and so do the steps from an op with TOPS_OP_DYNAMIC_SHAPE onwards, and a fused
 * convolution that meets an infinity or a NaN.
 *
 * Threads may run a plan at once. Two runs take turns only if one writes what the other uses, or if the plan
 * has a collective. The child of a fork does not wait for a run of its parent's.
 *
 * Once the arguments and their sizes have passed their checks, only the data can cause an error, such as an
 * index out of range or a scalar that does not fit its type. What the run would have written is then
 * unspecified. */
TOPS_API tops_error* tops_plan_run(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                                   tops_tensor** outputs, int32_t output_count);

/* Prepares the plan for inputs like these, which may be shape-only, as a run would. It sets each of the
 * `output_count` entries to a new shape-only tensor like that output, or to null if that comes after an op
 * with TOPS_OP_DYNAMIC_SHAPE. The caller releases them. `output_count` may be 0. */
TOPS_API tops_error* tops_plan_prepare(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                                       tops_tensor** outputs, int32_t output_count);

/* ---- Descriptions and profiles ------------------------------------------------------------------------- */

/* Describes a plan at the sizes that were recorded. `peak_bytes` leaves out the steps from an op with
 * TOPS_OP_DYNAMIC_SHAPE onwards. */
typedef struct tops_plan_info {
  uint32_t size;
  int32_t input_count;
  int32_t output_count;
  int64_t command_count; /* those that run, with the backward pass */
  int64_t step_count;    /* the same, where fused commands count once */
  int64_t peak_bytes;    /* all that a run needs on its device: values between steps, and kernels' scratch */
} tops_plan_info;

/* Returns the plan's description, which lives as long as the plan. */
TOPS_API const tops_plan_info* tops_plan_describe(const tops_plan* plan);

/* Describes an input or an output of a plan. */
typedef struct tops_value_info {
  uint32_t size;
  tops_kind kind; /* dense, or a scalar */
  tops_dtype dtype;
  int32_t rank;
  const char* name;              /* "" if it has none */
  const int64_t* shape;          /* as recorded */
  const int64_t* strides;        /* likewise */
  const char* const* axis_names; /* for each axis its name, or "" */
  int32_t varies;                /* nonzero if a run may have another shape */
  int32_t is_written;            /* by a run, as every output is */
} tops_value_info;

/* Return the description of an input or an output, which lives as long as the plan. */
TOPS_API const tops_value_info* tops_plan_input(const tops_plan* plan, int32_t index);
TOPS_API const tops_value_info* tops_plan_output(const tops_plan* plan, int32_t index);

/* What a plan holds at present, and what it has done so far. */
typedef struct tops_plan_usage {
  uint32_t size;
  int64_t arena_bytes;   /* on its device, for its largest sizes and for the most runs that were at once */
  int64_t derived_bytes; /* the derived forms of its constants, and the constants that it has computed */
  int64_t prepare_count; /* how many times it has been prepared for sizes, by compiling too */
} tops_plan_usage;

/* Fills in `usage`, whose `size` the caller sets. */
TOPS_API tops_error* tops_plan_get_usage(const tops_plan* plan, tops_plan_usage* usage);

/* As tops_plan_run, but it times each step, and sets `profile` to the result. On a device with a queue it
 * waits for the stream before the first step and after each. */
TOPS_API tops_error* tops_plan_profile(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                                       tops_tensor** outputs, int32_t output_count, tops_profile** profile);

/* Frees a profile. It does not need its plan. */
TOPS_API void tops_profile_release(tops_profile* profile);

/* Describes one step of a run that was profiled. */
typedef struct tops_step_info {
  uint32_t size;
  int64_t command;      /* its number; of fused commands, that of the last */
  const char* name;     /* "matmul", "relu backward", or for a chain "add + relu" */
  const char* backend;  /* "avx2", "cuda", ..., "decomposition", or "" if the step was not prepared */
  const char* operands; /* "float32 [8, 384], float32 [384] -> float32 [8, 384]" */
  int64_t scratch_bytes;
  double start; /* in seconds from the start of the run */
  double seconds;
} tops_step_info;

/* List the steps in the order in which they ran. */
TOPS_API int32_t tops_profile_step_count(const tops_profile* profile);
TOPS_API const tops_step_info* tops_profile_step(const tops_profile* profile, int32_t index);

/* Return the profile as a table of plain text, with the steps and then the totals for each op; and as JSON in
 * the Trace Event Format, which Perfetto and chrome://tracing show. */
TOPS_API const char* tops_profile_table(const tops_profile* profile);
TOPS_API const char* tops_profile_trace(const tops_profile* profile);

/* Sets `text` to a drawing of the plan in Graphviz's DOT language, with a box round each fused step. The
 * text lives as long as the plan. */
TOPS_API tops_error* tops_plan_dot(const tops_plan* plan, const char** text);

#ifdef __cplusplus
}
#endif

#endif
