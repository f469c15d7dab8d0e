/* The last rank ends as the argument says, while the others wait for it in a collective.
 *
 *   killed, fails, early   by a signal, with status 7, or with status 0
 *   unchecked              with status 7, on a communicator with no_checks
 *   absent                 with status 0, and the collective makes another communicator
 *   open                   it does not end early, and no rank releases the communicator
 *   foreign                no rank starts, since `mpi` is what MPICH calls its world
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tensorops/communicator.h>
#include <tensorops/ops.h>
#include <unistd.h>

static void check(tops_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", tops_error_message(error));
  exit(1);
}

static const char* mode = "";
static int is(const char* name) { return strcmp(mode, name) == 0; }

/* A child must leave its parent's MPI alone. */
static int is_refused_in_child(tops_communicator world, tops_tensor* x) {
  if (fork() == 0) {
    const char* message = tops_error_message(tops_all_reduce(NULL, x, world, &x, NULL));
    tops_communicator_release(world);
    exit(strstr(message, "forked child") == NULL);
  }
  int status = 1;
  wait(&status);
  return status == 0;
}

int main(int argc, char** argv) {
  if (argc > 1) mode = argv[1];
  const int32_t foreign[] = {0x44000000, 0};
  const tops_communicator_options options = {
      .size = sizeof options, .no_checks = is("unchecked"), .mpi = is("foreign") ? foreign : NULL};
  tops_communicator world = TOPS_ALONE;
  float number = 1;
  tops_tensor* x = NULL;
  check(tops_communicator_create(&options, &world));
  check(tops_tensor_wrap(&number, TOPS_FLOAT32, 0, NULL, NULL, NULL, &x));
  check(tops_all_reduce(NULL, x, world, &x, NULL));
  if (tops_communicator_rank(world) == tops_communicator_size(world) - 1) {
    if (is("killed")) raise(SIGKILL);
    if (is("fails") || is("unchecked")) return 7;
    if (is("early") || is("absent")) return 0;
  }
  if (is("absent")) check(tops_communicator_create(NULL, &world));
  if (!is_refused_in_child(world, x)) return 2;
  check(tops_all_reduce(NULL, x, world, &x, NULL));
  printf("%g\n", number);
  if (!is("open")) tops_communicator_release(world);
  return 0;
}
