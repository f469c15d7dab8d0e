/* digits.c, with each batch shared among the ranks of an MPI job.
 *
 *   mpirun -n 4 digits_mpi data/digits.npy data/digits_labels.npy [SEED]
 *
 * Every rank draws the same weights and batches from the seed, and takes the gradient of its own rows. The
 * sum of those has the same bits on every rank, so their weights stay the same.
 *
 * Build it with: cc digits_mpi.c $(pkg-config --cflags --libs tensorops)
 */
#include <tensorops/communicator.h>

#include "digits_parts/training.h"

static tops_communicator world;

static tops_plan* compile_step(tops_scope* s, tops_tensor* const* weights, Samples samples,
                               tops_tensor* const* like) {
  tops_scope* g = tops_scope_enter_graph(s);
  tops_tensor *inputs[INPUTS], *bound[WEIGHTS], *grads[WEIGHTS];
  for (int i = 0; i < INPUTS; ++i) inputs[i] = tops_scope_input(g, like[i]);
  for (int i = 0; i < WEIGHTS; ++i) bound[i] = tops_scope_bind(g, weights[i]);

  /* The parts may be uneven, or empty. So each adds its terms up, and divides by the whole batch's size. */
  const int64_t rank = tops_communicator_rank(world), ranks = tops_communicator_size(world);
  const int64_t start = BATCH * rank / ranks, stop = BATCH * (rank + 1) / ranks;
  const Samples part = pick(g, samples, tops_scope_slice(g, inputs[ROWS], 0, start, stop, 1));
  const tops_cross_entropy_options options = {.reduction = "sum", .label_smoothing = TOPS_SET(SMOOTHING)};
  tops_tensor* own_total = tops_s_cross_entropy(g, forward(g, bound, part.images), part.labels, &options);
  tops_tensor* own_loss = tops_s_divide(g, own_total, tops_scope_int(g, BATCH), NULL);
  tops_scope_output(g, tops_s_all_reduce(g, own_loss, world, NULL));

  tops_scope_grad(g, own_loss, NULL, bound, WEIGHTS, grads);
  for (int i = 0; i < WEIGHTS; ++i) {
    record_update(s, g, bound[i], tops_s_all_reduce(g, grads[i], world, NULL), inputs);
  }
  return tops_scope_compile(s, tops_scope_graph(g), NULL);
}

int main(int argc, char** argv) {
  check(tops_communicator_create(NULL, &world));
  const int status = learn_digits(argc, argv, compile_step, tops_communicator_rank(world) == 0);
  tops_communicator_release(world);
  return status;
}
