// Memory over a long life.
#include <unistd.h>

#include <fstream>

#include "faults/shortage.h"

namespace tops::test {
namespace {

int64_t resident_bytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  REQUIRE(std::ifstream("/proc/self/statm") >> mapped >> resident);
  return resident * sysconf(_SC_PAGESIZE);
}

TEST_CASE("a million calls do not grow memory") {
  NEEDS_HEAP();
  const Command add("add");
  const Stream threads(kTeam);
  const Tensor x = counting({4, 8});
  const Tensor large = counting({1 << 18});
  const Graph graph;
  const Plan plan = graph.output({graph.ops()("abs", {graph.input(x)})}).compile();
  // Each round runs five ops. The sizes of their temporaries keep changing.
  const auto run_rounds = [&](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const Tensor rows = x.slice(0, 0, 1).broadcast({1 + i % 64, 8});
      add.forward({x, Tensor::scalar_int(i)});
      add.forward({x, x.flip(0)});
      Command("sum").forward({x});
      add.backward({rows}, {x.slice(0, 0, 1), rows}, {}, 1);
      plan.run({x});
      if (i % 256 != 0) continue;
      add.forward({large, large}, {}, threads);
      add.forward({x, x}, {}, Stream(1));
      message_of([&] { add.forward({x, large}); });
    }
  };
  run_rounds(1024);
  const int64_t resident = resident_bytes();
  const HeapUse before = heap_use();
  run_rounds(200000);
  const HeapUse after = heap_use();
  CHECK(after.blocks == before.blocks);
  CHECK(after.mappings == before.mappings);
  // A block may be a little larger than was asked for, and the heap may hold a freed result or two.
  CHECK(after.bytes < before.bytes + 4096);
  CHECK(resident_bytes() < resident + (4 << 20));
}

}  // namespace
}  // namespace tops::test
