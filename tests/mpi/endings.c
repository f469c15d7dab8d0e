/* The last rank ends as the argument says, while the others wait for it in a collective. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <tensorops/communicator.h>
#include <tensorops/ops.h>
#include <unistd.h>

int main(int argc, char** argv) {
  tops_communicator world = TOPS_ALONE;
  float number = 1;
  tops_tensor* x = NULL;
  tops_error* error = tops_communicator_create(NULL, &world);
  if (error == NULL) error = tops_tensor_wrap(&number, TOPS_FLOAT32, 0, NULL, NULL, NULL, &x);
  if (error == NULL) error = tops_all_reduce(NULL, x, world, &x, NULL);
  if (argc > 1 && tops_communicator_rank(world) == tops_communicator_size(world) - 1) {
    if (strcmp(argv[1], "killed") == 0) raise(SIGKILL);
    return 7;
  }
  if (error == NULL) error = tops_all_reduce(NULL, x, world, &x, NULL);
  if (error != NULL) {
    fprintf(stderr, "%s\n", tops_error_message(error));
    return 1;
  }
  printf("%g\n", number);
  fflush(stdout);
  if (fork() == 0) return 0; /* which must leave its parent's MPI alone */
  wait(NULL);
  tops_error_release(tops_all_reduce(NULL, x, world, &x, NULL));
  tops_communicator_release(world);
  return 0;
}
