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
 *   a symbol         Of this graph. It can be an output only if it is an input, a bound tensor, or a view of
 *                    one: the result of a command is never overwritten.
 *
 * Compiling a graph gives a plan, which can be run many times.
 *
 * A run has the effect of the commands in their order. Those on which no output and no write depends are
 * dropped, unless they are collectives. Ops with TOPS_OP_DYNAMIC_SHAPE and copies between devices are
 * refused. A later error names its command by number, counted from 0 in the order of recording.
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
 * shape-only and is not kept. */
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
 * attribute as the command has it. */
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

/* Marks the commands so far as having run, for a caller that runs a graph in parts. Later plans leave those
 * commands out, but gradients still pass through them. The outputs so far become the next inputs, in their
 * order. Compiling fails if a later command reads any other result of those commands. */
TOPS_API tops_error* tops_graph_advance(tops_graph* graph);

/* Records the backward pass from the float symbol `result`, and sets `grads[i]` to a new symbol for the
 * gradient with respect to the float symbol `by[i]`. That is zeros if `result` does not depend on it. `seed`
 * is the gradient of `result`: a tensor of its shape, a scalar, or null for ones. Only what these gradients
 * need is computed and kept. A gradient may have any strides.
 *
 * It fails if a command on the path from `by[i]` to `result` has no derivative, as a backward command has
 * none. It also fails if that path leads through a write to a tensor, if `result` reads the memory of `by[i]`
 * through another handle, or if a tensor whose values are needed has been overwritten since it was read.
 *
 * A write that is computed from an earlier gradient, such as an optimiser's step, does not count as part of
 * the path. `by[i]` then means what the tensor holds after that write. */
TOPS_API tops_error* tops_graph_grad(tops_graph* graph, const tops_tensor* result, const tops_tensor* seed,
                                     const tops_tensor* const* by, int32_t count, tops_tensor** grads);

/* ---- Plans --------------------------------------------------------------------------------------------- */

/* Options for tops_graph_compile. Zero is the default of every field but `size`. */
typedef struct tops_compile_options {
  uint32_t size;
  int32_t no_fusion; /* nonzero: every command is a step of its own */
} tops_compile_options;

/* Compiles what has been recorded so far into a plan that runs on `stream`, which must be on the graph's
 * device. The plan keeps the stream alive, and does not need the graph. `options` may be null.
 *
 * A plan is a list of steps. A step is one command, or a fused chain: a sequence of elementwise commands,
 * perhaps with a reduction at its end, that runs as one kernel.
 *
 * Compiling allocates all the memory that runs will need. To learn how much that is, and to check that a
 * backend takes each step, it makes a dry run of each distinct step on placeholder tensors, which need memory
 * of their own meanwhile. It may read the graph's dense tensors, and writes none. */
TOPS_API tops_error* tops_graph_compile(const tops_graph* graph, tops_stream* stream,
                                        const tops_compile_options* options, tops_plan** plan);

/* Frees a plan and its memory. */
TOPS_API void tops_plan_release(tops_plan* plan);

/* Runs the plan on its stream. The counts must equal the graph's numbers of inputs and outputs. An entry of
 * `outputs` is a row-major tensor to write, or null, which is set to a new tensor that the caller releases.
 * Nothing else is allocated. What a run writes may share no byte with its other inputs, outputs and dense
 * tensors.
 *
 * Threads may share a plan, and their runs take turns. The child of a fork does not wait for a run of its
 * parent's.
 *
 * Once the arguments have passed their checks, only the data can cause an error, such as an index out of
 * range or a scalar that does not fit its type. What the run would have written is then unspecified. */
TOPS_API tops_error* tops_plan_run(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                                   tops_tensor** outputs, int32_t output_count);

/* Describes a plan. */
typedef struct tops_plan_info {
  uint32_t size;
  int32_t input_count;
  int32_t output_count;
  int64_t command_count; /* those that run, with the backward pass */
  int64_t step_count;    /* the same, where a fused chain counts once */
  int64_t peak_bytes; /* all that the plan holds on its device: values between steps, and kernels' scratch */
} tops_plan_info;

/* Returns the plan's description, which lives as long as the plan. */
TOPS_API const tops_plan_info* tops_plan_describe(const tops_plan* plan);

/* Sets `text` to a drawing of the plan in Graphviz's DOT language, with a box round each fused chain. The
 * text lives as long as the plan. */
TOPS_API tops_error* tops_plan_dot(const tops_plan* plan, const char** text);

#ifdef __cplusplus
}
#endif

#endif
