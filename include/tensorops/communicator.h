/* Communicators: the groups of processes that collective ops, such as all_reduce, run over. Each process in
 * a group is called a rank. The rules of tensorops.h hold here too.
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

/* A communicator is a number, so that it can be the value of an op's attribute. No number is ever used twice,
 * so a command or a plan whose communicator has been released fails with an error. */
typedef int64_t tops_communicator;

/* The communicator of this process alone, on any device. It always exists, and needs neither MPI nor NCCL. */
#define TOPS_ALONE 0

/* Options for tops_communicator_create. Zero is the default of every field but `size`. */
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

/* Creates a communicator. All the ranks call this together. `options` may be null, for MPI_COMM_WORLD. If the
 * module for MPI or NCCL cannot be opened, the error is TOPS_ERROR_DEVICE.
 *
 * It starts MPI if the program has not. MPI is then finalised when the process exits with status 0; at any
 * other status it is not, so that mpirun ends the job instead of waiting for it. Without glibc the status is
 * not known, so it is always finalised, and a collective that waits for this rank fails. */
TOPS_API tops_error* tops_communicator_create(const tops_communicator_options* options,
                                              tops_communicator* communicator);

/* Releases a communicator. All the ranks call this too, once their queued collectives are done. */
TOPS_API void tops_communicator_release(tops_communicator communicator);

/* Returns this process's rank, counted from 0. */
TOPS_API int32_t tops_communicator_rank(tops_communicator communicator);

/* Returns the number of ranks, or 0 if there is no such communicator. */
TOPS_API int32_t tops_communicator_size(tops_communicator communicator);

#ifdef __cplusplus
}
#endif

#endif
