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
 *                    one: what a command has made is never overwritten.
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

typedef struct tops_graph tops_graph;
typedef struct tops_plan tops_plan;

/* ---- Recording ----------------------------------------------------------------------------------------- */

/* A call that is refused leaves the graph as it was. */

/* An empty graph, for tensors on `device`. */
TOPS_API tops_error* tops_graph_create(const tops_device* device, tops_graph** graph);
TOPS_API void tops_graph_release(tops_graph* graph);

/* The stream that records. It is the graph's, so do not release it. Waits and events on it are refused. */
TOPS_API tops_stream* tops_graph_stream(tops_graph* graph);

/* The graph that a symbol belongs to, without a new reference; null for any other tensor. */
TOPS_API tops_graph* tops_tensor_graph(const tops_tensor* tensor);

/* A symbol for the next of the tensors that each run is given. Those must have the type, shape and strides of
 * `like`, which may be shape-only and is not kept. */
TOPS_API tops_error* tops_graph_input(tops_graph* graph, const tops_tensor* like, tops_tensor** symbol);

/* A symbol for the next input of each run, which is a scalar of the same type as the scalar `like`. The
 * symbol goes wherever a scalar may, and promotes as one does. Recording and compiling check `like`'s value.
 * Each run checks its own, and fails if that would change the shape or type of a result, as in `arange`. */
TOPS_API tops_error* tops_graph_scalar(tops_graph* graph, const tops_tensor* like, tops_tensor** symbol);

/* Commands that are recorded from now on and have an integer attribute `seed` take it, and their `offset`,
 * from these integer symbols of tops_graph_scalar at each run. So do their gradients. Null leaves that
 * attribute as the command has it. */
TOPS_API tops_error* tops_graph_set_seed(tops_graph* graph, const tops_tensor* seed,
                                         const tops_tensor* offset);

/* A symbol for a dense tensor, such as a weight, so that it can have a gradient. Take views of the symbol,
 * not of the tensor. */
TOPS_API tops_error* tops_graph_bind(tops_graph* graph, const tops_tensor* tensor, tops_tensor** symbol);

/* The same elements as a symbol or a dense tensor, as a symbol that no gradient passes. */
TOPS_API tops_error* tops_graph_detach(tops_graph* graph, const tops_tensor* tensor, tops_tensor** symbol);

/* Makes a symbol or a dense tensor, as it is at this point, the next of the outputs that each run gives. */
TOPS_API tops_error* tops_graph_output(tops_graph* graph, const tops_tensor* tensor);

/* For a caller that runs a graph in parts. The commands so far count as having run: later plans leave them
 * out, but gradients still pass through them. The outputs so far become the next inputs, in their order.
 * Compiling fails if a later command reads any other result of those commands. */
TOPS_API tops_error* tops_graph_advance(tops_graph* graph);

/* Records the backward pass from the float symbol `result`, and sets grads[i] to a new symbol for the
 * gradient by the float symbol by[i]: zeros if `result` does not depend on it. `seed` is the gradient of
 * `result`: of its shape, or a scalar; null means ones. Only what these gradients need is computed and kept.
 * A gradient may have any strides.
 *
 * It fails if a command on the way has no derivative, as a backward command has none; if the way leads
 * through a write to a tensor; if it reads the memory of by[i] through another handle; or if a tensor whose
 * values are needed has been overwritten since it was read. A write that follows from an earlier gradient, as
 * an optimiser's step does, is not on the way: by[i] then means what it holds after that.
 */
TOPS_API tops_error* tops_graph_grad(tops_graph* graph, const tops_tensor* result, const tops_tensor* seed,
                                     const tops_tensor* const* by, int32_t count, tops_tensor** grads);

/* ---- Plans --------------------------------------------------------------------------------------------- */

typedef struct tops_compile_options {
  uint32_t size;
  int32_t no_fusion; /* nonzero: every command is a step of its own */
} tops_compile_options;

/* A plan for what has been recorded so far. It keeps `stream` alive, which must be on the graph's device, and
 * does not need the graph. `options` may be null.
 *
 * Compiling takes all the memory that runs will need. To learn what that is, and that a backend takes each
 * step, it runs each distinct step once on stand-in tensors, for which it needs memory meanwhile. It may read
 * the graph's dense tensors, and writes none. */
TOPS_API tops_error* tops_graph_compile(const tops_graph* graph, tops_stream* stream,
                                        const tops_compile_options* options, tops_plan** plan);
TOPS_API void tops_plan_release(tops_plan* plan);

/* Runs the plan on its stream. The counts must be the graph's. An entry of `outputs` is a row-major tensor to
 * write, or null for a new one, and nothing else is allocated. What a run writes may share no byte with its
 * other inputs, outputs and dense tensors. Runs of one plan take turns, and the child of a fork waits for
 * none of its parent's.
 *
 * Once the arguments have passed, only the data can cause an error, as an index out of range or a scalar that
 * does not fit its type does. What the run would have written is then unspecified. */
TOPS_API tops_error* tops_plan_run(tops_plan* plan, const tops_tensor* const* inputs, int32_t input_count,
                                   tops_tensor** outputs, int32_t output_count);

typedef struct tops_plan_info {
  uint32_t size;
  int32_t input_count;
  int32_t output_count;
  int64_t command_count; /* those that run, with the backward pass */
  int64_t step_count;    /* the same, where a fused chain counts once */
  int64_t peak_bytes; /* all that the plan holds on its device: values between steps, and kernels' scratch */
} tops_plan_info;

TOPS_API const tops_plan_info* tops_plan_describe(const tops_plan* plan);

/* The plan in Graphviz's DOT language, with a box round each fused chain. The text lives as long as the plan.
 */
TOPS_API tops_error* tops_plan_dot(const tops_plan* plan, const char** text);

#ifdef __cplusplus
}
#endif

#endif
