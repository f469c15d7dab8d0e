/* A small convolutional net learns handwritten digits, and is tested on rows that it has never seen.
 *
 *   digits data/digits.npy data/digits_labels.npy [SEED]
 *
 * Only the forward pass is written out, in digits_parts/net.h. Recorded in a graph, it becomes one plan with
 * its gradients and the optimiser's step. The test calls the same function on an ordinary stream.
 *
 * Build it with: cc digits.c $(pkg-config --cflags --libs tensorops)
 */
#include "digits_parts/training.h"

static tops_plan* compile_step(tops_tensor* const* weights, Samples samples, tops_tensor* const* like) {
  tops_graph* graph = NULL;
  tops_tensor *inputs[INPUTS], *bound[WEIGHTS], *grads[WEIGHTS], *loss = NULL;
  check(tops_graph_create(NULL, &graph));
  tops_stream* recorder = tops_graph_stream(graph);
  for (int i = 0; i < INPUTS; ++i) check(tops_graph_input(graph, like[i], &inputs[i]));
  for (int i = 0; i < WEIGHTS; ++i) check(tops_graph_bind(graph, weights[i], &bound[i]));

  const Samples batch = pick(recorder, samples, inputs[ROWS]);
  tops_tensor* logits = forward(recorder, bound, batch.images);
  check(tops_cross_entropy(recorder, logits, batch.labels, &loss,
                           &(tops_cross_entropy_options){.label_smoothing = TOPS_SET(SMOOTHING)}));
  check(tops_graph_output(graph, loss));

  check(tops_graph_grad(graph, loss, NULL, (const tops_tensor* const*)bound, WEIGHTS, grads));
  for (int i = 0; i < WEIGHTS; ++i) record_update(recorder, bound[i], grads[i], inputs);

  tops_plan* plan = NULL;
  check(tops_graph_compile(graph, NULL, NULL, &plan));
  release_samples(batch);
  release_all((tops_tensor*[]){logits, loss}, 2);
  release_all(inputs, INPUTS);
  release_all(bound, WEIGHTS);
  release_all(grads, WEIGHTS);
  tops_graph_release(graph);
  return plan;
}

int main(int argc, char** argv) { return learn_digits(argc, argv, compile_step, 1); }
