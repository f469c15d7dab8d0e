// The threads of a stream, as the probe plugin sees them.
#pragma once

#include <set>

#include "support/api.h"

namespace tops::test {

// What the probe's tasks saw. The first `meet` of them can only finish in time on different threads.
struct Tasks {
  Tasks(const Stream& stream, int64_t count, int64_t meet) {
    const Command command("probe_tasks", {int_attr("tasks", count), int_attr("meet", meet)});
    const Floats rows = values(command.forward({}, {}, stream)[0]);
    for (size_t i = 0; i < rows.size(); i += 5) {
      sound = sound && rows[i] == 1 && rows[i + 3] == 1 && rows[i + 4] == 1;
      workers.insert(static_cast<int>(rows[i + 1]));
      on_caller += static_cast<int>(rows[i + 2]);
    }
  }

  bool sound = true;  // each ran once, with the default modes, on a worker that was free
  std::set<int> workers;
  int on_caller = 0;
};

inline bool runs_on(int threads) {
  const Tasks tasks(Stream(threads), 200, threads);
  return tasks.sound && std::ssize(tasks.workers) == threads;
}

}  // namespace tops::test
