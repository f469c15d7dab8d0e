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

static tops_plan* compile_step(tops_tensor* const* weights, Samples samples, tops_tensor* const* like) {
  tops_graph* graph = NULL;
  tops_tensor *inputs[INPUTS], *bound[WEIGHTS], *grads[WEIGHTS], *sums[WEIGHTS] = {NULL};
  tops_tensor *rows = NULL, *own_total = NULL, *size = NULL, *own_loss = NULL, *loss = NULL;
  check(tops_graph_create(NULL, &graph));
  tops_stream* recorder = tops_graph_stream(graph);
  for (int i = 0; i < INPUTS; ++i) check(tops_graph_input(graph, like[i], &inputs[i]));
  for (int i = 0; i < WEIGHTS; ++i) check(tops_graph_bind(graph, weights[i], &bound[i]));

  /* The parts may be uneven, or empty. So each adds its terms up, and divides by the size of the whole batch.
   */
  const int64_t rank = tops_communicator_rank(world), ranks = tops_communicator_size(world);
  check(tops_tensor_slice(inputs[ROWS], 0, BATCH * rank / ranks, BATCH * (rank + 1) / ranks, 1, &rows));
  const Samples part = pick(recorder, samples, rows);
  tops_tensor* logits = forward(recorder, bound, part.images);
  check(tops_cross_entropy(
      recorder, logits, part.labels, &own_total,
      &(tops_cross_entropy_options){.reduction = "sum", .label_smoothing = TOPS_SET(SMOOTHING)}));
  check(tops_scalar_int(BATCH, &size));
  check(tops_divide(recorder, own_total, size, &own_loss, NULL));
  check(tops_all_reduce(recorder, own_loss, world, &loss, NULL));
  check(tops_graph_output(graph, loss));

  check(tops_graph_grad(graph, own_loss, NULL, (const tops_tensor* const*)bound, WEIGHTS, grads));
  for (int i = 0; i < WEIGHTS; ++i) {
    check(tops_all_reduce(recorder, grads[i], world, &sums[i], NULL));
    record_update(recorder, bound[i], sums[i], inputs);
  }

  tops_plan* plan = NULL;
  check(tops_graph_compile(graph, NULL, NULL, &plan));
  release_samples(part);
  release_all((tops_tensor*[]){rows, logits, own_total, size, own_loss, loss}, 6);
  release_all(inputs, INPUTS);
  release_all(bound, WEIGHTS);
  release_all(grads, WEIGHTS);
  release_all(sums, WEIGHTS);
  tops_graph_release(graph);
  return plan;
}

int main(int argc, char** argv) {
  check(tops_communicator_create(NULL, &world));
  const int status = learn_digits(argc, argv, compile_step, tops_communicator_rank(world) == 0);
  tops_communicator_release(world);
  return status;
}
