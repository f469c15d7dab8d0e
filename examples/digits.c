/* A small convolutional net learns handwritten digits, and is tested on rows that it has never seen.
 *
 *   digits data/digits.npy data/digits_labels.npy [SEED]
 *
 * Only the forward pass is written out, in digits_parts/net.h. Recorded in a graph, it becomes one plan with
 * its gradients and the optimiser's step. The test calls the same function in an ordinary scope.
 *
 * Build it with: cc digits.c $(pkg-config --cflags --libs tensorops)
 */
#include "digits_parts/training.h"

static tops_plan* compile_step(tops_scope* s, tops_tensor* const* weights, Samples samples,
                               tops_tensor* const* like) {
  tops_scope* g = tops_scope_enter_graph(s);
  tops_tensor *inputs[INPUTS], *bound[WEIGHTS], *grads[WEIGHTS];
  for (int i = 0; i < INPUTS; ++i) inputs[i] = tops_scope_input(g, like[i]);
  for (int i = 0; i < WEIGHTS; ++i) bound[i] = tops_scope_bind(g, weights[i]);

  const Samples batch = pick(g, samples, inputs[ROWS]);
  const tops_cross_entropy_options options = {.label_smoothing = TOPS_SET(SMOOTHING)};
  tops_tensor* loss = tops_s_cross_entropy(g, forward(g, bound, batch.images), batch.labels, &options);
  tops_scope_output(g, loss);

  tops_scope_grad(g, loss, NULL, bound, WEIGHTS, grads);
  for (int i = 0; i < WEIGHTS; ++i) record_update(s, g, bound[i], grads[i], inputs);
  return tops_scope_compile(s, tops_scope_graph(g), NULL);
}

int main(int argc, char** argv) { return learn_digits(argc, argv, compile_step, 1); }
