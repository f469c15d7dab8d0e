// Work in a forked child.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

namespace tops::test {

// What a child or a test's program exits with if this machine cannot pose its problem.
inline constexpr int kCannotRun = 77;

// What `body` returns, or 128 plus the signal that ended it. A hang ends in SIGALRM.
template <class Body> int in_child(Body body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(100);
    // NOLINTNEXTLINE(bugprone-exception-escape): else the child would go on to run the other tests
    const int code = [&]() noexcept { return body(); }();
    std::fflush(nullptr);
    _exit(code);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return -1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace tops::test
