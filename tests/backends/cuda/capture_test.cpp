// Calls while the host captures a stream into a CUDA graph. These run on the emulator and on a real card
// alike.
#include <catch2/generators/catch_generators.hpp>
#include <future>
#include <thread>
#include <utility>

#include "backends/cuda/native.h"
#include "graph/support.h"

namespace tops::test {
namespace {

class CudaGraph {
 public:
  CudaGraph(CUstream stream, const std::function<void()>& work,
            CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL)
      : stream_(stream) {
    REQUIRE(DRIVER(cuStreamBeginCapture)(stream, mode) == CUDA_SUCCESS);
    CHECK_NOTHROW(work());
    CUgraph graph = nullptr;
    REQUIRE(DRIVER(cuStreamEndCapture)(stream, &graph) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuGraphInstantiateWithFlags)(&instance_, graph, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuGraphDestroy)(graph) == CUDA_SUCCESS);
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() { DRIVER(cuGraphExecDestroy)(instance_); }

  void launch() const { REQUIRE(DRIVER(cuGraphLaunch)(instance_, stream_) == CUDA_SUCCESS); }

 private:
  CUstream stream_;
  CUgraphExec instance_ = nullptr;
};

struct Host {
  Tensor up(const Tensor& x) const { return copy_to(device(), x, stream); }
  void set(const Tensor& x, const Tensor& to) const { Command("copy").forward({to}, {x}, stream); }

  // A real driver ends a graph on a thread of its own, some time after it is destroyed.
  bool comes_true(const std::function<bool()>& condition) const {
    for (int attempt = 0; attempt < 2000; ++attempt) {
      stream.wait();
      if (condition()) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return false;
  }

  NativeStream native;
  Stream stream = wrap_stream(device(), native.handle);
};

Owned<tops_event, tops_event_release> record(const Stream& stream) {
  tops_event* event = nullptr;
  check(tops_event_record(stream.get(), &event));
  return Owned<tops_event, tops_event_release>(event);
}

}  // namespace

TEST_CASE_METHOD(Host, "captured calls run at each launch, in every mode", "[capture]") {
  const CUstreamCaptureMode mode = GENERATE(
      CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_RELAXED);
  const Tensor x = up(counting({3}));
  Tensor earlier = plus_one(x, stream);
  Tensor y;
  const CudaGraph graph(
      native.handle,
      [&] {
        y = Command("subtract").forward({earlier, x}, {}, stream)[0];  // no other test has loaded this kernel
        earlier = {};
        for (int step = 0; step < 20; ++step) y = plus_one(y, stream);
        Command("add").forward({y, x}, {Tensor::create(TOPS_FLOAT32, {3}, device())}, stream);
      },
      mode);
  for (const float value : {1.0F, 2.0F}) {
    set(x, filled({3}, value));
    graph.launch();
    CHECK(fetch(y, stream) == values(counting({3}, 21 - value)));
  }
}

TEST_CASE("a card's first use, and a stream's whole life, may be inside a capture", "[capture]") {
  const NativeStream native;
  Tensor y;
  const CudaGraph graph(native.handle, [&] {
    const Stream stream = wrap_stream(device(), native.handle);
    const Tensor indices = copy_to(device(), Tensor::of<int32_t>({2}, {2, 0}), stream);
    y = Command("take").forward({copy_to(device(), counting({3}, 5), stream), indices}, {}, stream)[0];
  });
  graph.launch();
  CHECK(fetch(y, wrap_stream(device(), native.handle)) == Floats{7, 5});
}

TEST_CASE_METHOD(Host, "what would wait for a captured stream is refused, and the capture goes on",
                 "[capture]") {
  NEEDS_DTYPE(TOPS_INT64);
  const Tensor x = up(counting({3}));
  const Stream legacy = wrap_stream(device(), nullptr);
  Tensor y;
  const CudaGraph graph(native.handle, [&] {
    CHECK_REFUSED(stream.wait(), DEVICE, "captured into a CUDA graph");
    CHECK_REFUSED(Command("nonzero").forward({x}, {}, stream), DEVICE, "nonzero", "read back", "CUDA graph");
    const auto event = record(stream);
    int32_t done = 0;
    CHECK_ERROR(tops_event_query(event.get(), &done), DEVICE, "captured into a CUDA graph");
    CHECK_ERROR(tops_event_wait(event.get()), DEVICE, "captured into a CUDA graph");
    CHECK_ERROR(tops_stream_wait_event(legacy.get(), event.get()), DEVICE, "captured into a CUDA graph");
    CHECK_REFUSED(plus_one(x.slice(0, 0, 1).broadcast({int64_t{1} << 40}), stream), MEMORY, "bytes");
    y = plus_one(x, stream);
  });
  graph.launch();
  CHECK(fetch(y, stream) == Floats{1, 2, 3});
}

TEST_CASE_METHOD(Host, "other streams and threads go on during a capture", "[capture]") {
  const Stream other(0, device());
  const auto work = [&] { return fetch(plus_one(copy_to(device(), counting({3}), other), other), other); };
  Tensor y;
  const CudaGraph graph(native.handle, [&] {
    CHECK(work() == Floats{1, 2, 3});
    CHECK(std::async(std::launch::async, work).get() == Floats{1, 2, 3});
    const Shape shape = {3};
    Tensor::make(tops_tensor_create_pinned, device(), TOPS_FLOAT32, 1, shape.data());
    const Tensor outside = plus_one(copy_to(device(), counting({3}), other), other);
    check(tops_stream_wait_event(stream.get(), record(other).get()));
    y = plus_one(outside, stream);
  });
  graph.launch();
  CHECK(fetch(y, stream) == Floats{2, 3, 4});
}

TEST_CASE_METHOD(Host, "an event draws a second stream into a capture", "[capture]") {
  const Stream fork(0, device());
  const Tensor x = up(counting({3}));
  Tensor y;
  const CudaGraph graph(native.handle, [&] {
    y = plus_one(x, stream);
    check(tops_stream_wait_event(fork.get(), record(stream).get()));
    y = plus_one(y, fork);
    check(tops_stream_wait_event(stream.get(), record(fork).get()));
    y = plus_one(y, stream);
  });
  graph.launch();
  CHECK(fetch(y, stream) == Floats{3, 4, 5});
}

TEST_CASE("memory is released while a blocking stream's capture bars the default stream", "[capture]") {
  const NativeStream native(CU_STREAM_DEFAULT);
  const Stream legacy = wrap_stream(device(), nullptr);
  Tensor unused = Tensor::create(TOPS_FLOAT32, {3}, device());
  Tensor used = copy_to(device(), counting({3}), legacy);
  const CudaGraph graph(native.handle, [&] {
    unused = {};
    used = {};
    CHECK_REFUSED(legacy.wait(), DEVICE, "CUDA graph");
  });
  CHECK_NOTHROW(legacy.wait());
}

TEST_CASE_METHOD(Host, "a graph keeps the caller's memory until it is destroyed", "[capture]") {
  const Tensor x = up(counting({3}));
  int releases = 0;
  {
    Tensor y;
    const CudaGraph graph(native.handle, [&] { y = plus_one(lend(x, releases), stream); });
    graph.launch();
    CHECK(fetch(y, stream) == Floats{1, 2, 3});
    CHECK(releases == 0);
  }
  CHECK(comes_true([&] { return releases == 1; }));
}

TEST_CASE_METHOD(Host, "a capture does not reuse an input that an earlier graph made", "[capture]") {
  const Tensor x = up(counting({3}));
  Tensor input;
  int releases = 0;
  CudaGraph(native.handle, [&] { input = plus_one(lend(x, releases), stream); }).launch();
  REQUIRE(comes_true([&] { return releases == 1; }));
  Tensor y;
  const CudaGraph graph(native.handle, [&] {
    y = plus_one(std::exchange(input, {}), stream);
    y = plus_one(y, stream);
  });
  for (int launch = 0; launch < 2; ++launch) {
    graph.launch();
    CHECK(fetch(y, stream) == Floats{3, 4, 5});
  }
}

TEST_CASE_METHOD(Host, "a capture reuses its dropped results, and its memory ends with the graph",
                 "[capture][memory]") {
  const int64_t card = card_bytes();
  const Tensor one = up(counting({1}));
  plus_one(one, stream);
  stream.wait();
  const int64_t before = free_bytes();
  {
    // Never launched, so their size costs no time. Together they are five times the card.
    const CudaGraph graph(native.handle, [&] {
      for (int step = 0; step < 20; ++step) plus_one(one.broadcast({card / 16}), stream);
    });
    CHECK(before - free_bytes() <= card / 3);
  }
  CHECK(comes_true([&] {
    wrap_stream(device(), nullptr).wait();
    return before - free_bytes() <= card / 6;
  }));
}

TEST_CASE_METHOD(Host, "a plan is compiled and run inside a capture", "[capture]") {
  const Tensor x = up(counting({3}));
  Tensor y;
  const CudaGraph captured(native.handle, [&] {
    const Graph graph(device());
    const Ops ops = graph.ops();
    graph.output({ops("add", {ops("add", {graph.input(x), number(1)}), number(1)})});
    y = graph.compile(Fusion::Off, stream).run({x})[0];
  });
  set(x, filled({3}, 5));
  captured.launch();
  CHECK(fetch(y, stream) == Floats(3, 7));
}

}  // namespace tops::test
