/* Communicators: the processes that a collective op, such as all_reduce, runs over. The rules of tensorops.h
 * hold here.
 *
 * Every rank of a communicator makes the same collective calls on it, in the same order. CPU tensors go
 * through MPI, and the call returns when this rank's part is done. CUDA tensors go through NCCL, on the
 * call's stream.
 */
#ifndef TENSOROPS_COMMUNICATOR_H
#define TENSOROPS_COMMUNICATOR_H

#include <tensorops/tensorops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A number, since it is the value of an attribute. None is ever used twice, so a command or a plan whose
 * communicator has been released fails with an error. */
typedef int64_t tops_communicator;

/* This process alone, on any device. It needs neither library, and no creating. */
#define TOPS_ALONE 0

typedef struct tops_communicator_options {
  uint32_t size;
  /* Before each collective the ranks compare their calls, and if those differ, or one is refused, they all
   * get an error. Nonzero saves that exchange, and such a mistake may then hang or give wrong results. */
  int32_t no_checks;
  /* The address of an MPI_Comm, which is duplicated. Null: MPI_COMM_WORLD, unless `nccl` is given. */
  const void* mpi;
  /* An ncclComm_t with the same ranks, which stays the caller's to abort and to destroy. Without `mpi` it
   * takes only CUDA tensors, and `no_checks` must be set. Null: one is made at the first call on CUDA. If
   * that has an asynchronous error, such as a network's, it is aborted: the next wait on each CUDA stream
   * fails, and so do later CUDA collectives on the communicator. */
  void* nccl;
} tops_communicator_options;

/* All the ranks call this together. `options` may be null.
 *
 * It starts MPI if the program has not. MPI is then finalised when the process exits with status 0; at any
 * other status it is not, so that mpirun ends the job instead of waiting for it. Without glibc the status is
 * not known, so it is always finalised, and a collective that waits for this rank fails. */
TOPS_API tops_error* tops_communicator_create(const tops_communicator_options* options,
                                              tops_communicator* communicator);
/* All the ranks call this too, once their queued collectives are done. */
TOPS_API void tops_communicator_release(tops_communicator communicator);

TOPS_API int32_t tops_communicator_rank(tops_communicator communicator);
/* The number of ranks. */
TOPS_API int32_t tops_communicator_size(tops_communicator communicator);

#ifdef __cplusplus
}
#endif

#endif
