// Cancelling, and reports of progress. The endless calls repeat a few elements, and would take days.
#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <thread>

#include "graph/support.h"

namespace tops::test {
namespace {

constexpr int64_t kEndless = int64_t{1} << 44;

Tensor ones(const Shape& shape) {
  return filled({shape.back() > 4096 ? 1 : shape.back()}, 1).broadcast(shape);
}

// A stream whose progress function cancels the call at its `patience`th report.
struct Watcher {
  Watcher(int threads, size_t reports) : patience(reports) {
    tops_stream_options options{};
    options.size = sizeof options;
    options.threads = threads;
    options.progress_context = this;
    options.progress = [](void* context, const char* op, double done) -> int32_t {
      Watcher& self = *static_cast<Watcher*>(context);
      self.ops.emplace_back(op);
      self.shares.push_back(done);
      self.is_on_caller = self.is_on_caller && std::this_thread::get_id() == self.caller;
      return self.shares.size() == self.patience ? 1 : 0;
    };
    stream = Stream(options);
  }

  size_t patience;
  std::vector<std::string> ops;
  std::vector<double> shares;
  std::thread::id caller = std::this_thread::get_id();
  bool is_on_caller = true;
  Stream stream;
};

// A stream that is cancelled just as a call hands its work to the threads.
struct Ambush {
  Ambush() {
    tops_stream_options options{};
    options.size = sizeof options;
    options.threads = 2;
    options.pool_context = this;
    options.pool = [](void* context, int32_t count, void (*task)(void*, int32_t), void* task_context) {
      Ambush& self = *static_cast<Ambush*>(context);
      if (self.is_armed) check(tops_stream_cancel(self.stream.get()));
      for (int32_t i = 0; i < count; ++i) task(task_context, i);
    };
    stream = Stream(options);
  }

  bool is_armed = true;
  Stream stream;
};

constexpr int64_t kLarge = 1 << 18;

TEST_CASE("a progress function cancels an endless call") {
  const int threads = GENERATE(1, 2);
  const auto cancels = [&](const char* op, const Tensors& inputs, const Attrs& attrs = {}) {
    CAPTURE(op, threads, inputs[0].shape());
    Watcher watcher(threads, 2);
    CHECK_REFUSED(Command(op, attrs).forward(inputs, {}, watcher.stream), CANCELLED, op, "cancelled");
    CHECK(watcher.ops == std::vector<std::string>{op, op});
    CHECK(watcher.is_on_caller);
    CHECK((0 <= watcher.shares[0] && watcher.shares[0] <= 1));
    // Only that call was cancelled.
    CHECK(values(Command("negative").forward({floats({1})}, {}, watcher.stream)[0]) == Floats{-1});
  };
  cancels("sum", {ones({kEndless})});
  cancels("max", {ones({64, kEndless})}, {int_attr("axes", 1)});
  cancels("var", {ones({kEndless, 64})}, {int_attr("axes", 0)});
  cancels("distance", {ones({kEndless}), ones({kEndless})});
  for (const int64_t queries : {1, 100, 20000}) {
    cancels("knn", {ones({queries, 32}), ones({kEndless / 1024, 32})}, {int_attr("k", 3)});
  }
  cancels("radius_search", {ones({500, 32}), filled({32}, 9).broadcast({kEndless / 1024, 32})},
          {float_attr("radius", 1)});
}

TEST_CASE("progress rises through a search") {
  Watcher watcher(2, 4);
  CHECK_REFUSED(
      Command("knn", {int_attr("k", 1)}).forward({ones({4000, 32}), ones({1 << 28, 32})}, {}, watcher.stream),
      CANCELLED, "knn");
  CHECK(std::ranges::is_sorted(watcher.shares));
  CHECK(watcher.shares.front() < watcher.shares.back());
}

TEST_CASE("another thread cancels a stream, until it is resumed") {
  const Stream stream(2);
  std::thread canceller([&] { tops_error_release(tops_stream_cancel(stream.get())); });
  CHECK_REFUSED(Command("sum").forward({ones({kEndless})}, {}, stream), CANCELLED, "sum");
  canceller.join();

  const Tensor x = floats({1});
  CHECK_REFUSED(Command("negative").forward({x}, {x}, stream), CANCELLED, "negative");
  CHECK_REFUSED(Command("negative").backward({x}, {}, {}, 1, {}, stream), CANCELLED, "negative");
  CHECK(values(x) == Floats{1});
  check(tops_stream_resume(stream.get()));
  CHECK(values(Command("negative").forward({x}, {}, stream)[0]) == Floats{-1});
}

TEST_CASE("only a stream of the caller's own can be cancelled") {
  CHECK_ERROR(tops_stream_cancel(nullptr), ARGUMENT, "null stream");
  CHECK_ERROR(tops_stream_cancel(tops_graph_stream(Graph().get())), ARGUMENT, "only records");
}

TEST_CASE("a command that writes over its input runs to its end") {
  const Tensor x = filled({kLarge}, 1);
  CHECK_REFUSED(Command("negative").forward({x}, {}, Ambush().stream), CANCELLED, "negative");
  Command("negative").forward({x}, {x}, Ambush().stream);
  CHECK((values(x) == Floats(kLarge, -1)));
}

TEST_CASE("any op that takes plain arrays can be cancelled, in both passes") {
  const Tensor x = filled({512, 512}, 0.5);
  int cancelled = 0;
  for (int32_t i = 0; i < tops_op_count(); ++i) {
    const tops_op_info& op = *tops_op_describe(tops_op_at(i));
    Tensors inputs;
    for (int32_t slot = 0; slot < op.input_count; ++slot) {
      if ((tops_op_input(tops_op_at(i), slot)->flags & TOPS_SLOT_OPTIONAL) == 0) inputs.push_back(x);
    }
    // A call that is too small for threads finishes, and some ops refuse these operands.
    const auto attempt = [&](const std::function<void()>& call) {
      try {
        call();
      } catch (const Error& error) {
        CAPTURE(error.what());
        CHECK(error.code() != TOPS_ERROR_INTERNAL);
        cancelled += error.code() == TOPS_ERROR_CANCELLED ? 1 : 0;
      }
    };
    attempt([&] { Command(op.name).forward(inputs, {}, Ambush().stream); });
    attempt([&] {
      const Tensors outputs = Command(op.name).forward(inputs);
      const uint64_t all = (uint64_t{1} << inputs.size()) - 1;
      Command(op.name).backward({outputs[0]}, inputs, outputs, all, {}, Ambush().stream);
    });
  }
  CHECK(cancelled > tops_op_count());
  CHECK_REFUSED(Command("add").backward({x}, {x, x}, {}, 3, {}, Ambush().stream), CANCELLED, "add backward");
}

TEST_CASE("a gradient is added whole or not at all") {
  const Tensor x = filled({kLarge}, 1);
  const Tensor total = filled({kLarge}, 5);
  CHECK_REFUSED(Command("square").backward({x}, {x}, {}, 0, {total}, Ambush().stream, 1), CANCELLED,
                "square");
  CHECK((values(total) == Floats(kLarge, 5)));
}

TEST_CASE("a plan stops before its first write to the caller's tensors, or not at all") {
  const Tensor a = filled({kLarge}, 1);
  const Tensor b = filled({kLarge}, 1);
  const auto run = [&](bool reads_first) {
    const Graph graph;
    const Ops ops = graph.ops();
    ops.into(a, "add", {a, reads_first ? ops("max", {b}) : number(1)});
    ops.into(b, "add", {b, ops("max", {a})});
    Ambush ambush;
    ambush.is_armed = false;
    const Plan plan = graph.compile(Fusion::On, ambush.stream);
    ambush.is_armed = true;
    plan.run();
    CHECK_REFUSED(plan.run(), CANCELLED, "cancelled");
  };
  CHECK_REFUSED(run(true), CANCELLED, "max");
  CHECK((values(a) == Floats(kLarge, 1) && values(b) == Floats(kLarge, 1)));
  run(false);
  CHECK((values(a) == Floats(kLarge, 2) && values(b) == Floats(kLarge, 3)));
}

}  // namespace
}  // namespace tops::test
