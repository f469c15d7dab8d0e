// One rank on NCCL, real or stand-in, with no MPI. It needs TEST_DEVICE=cuda.
#include <dlfcn.h>

#include <filesystem>
#include <memory>

#include "base/transport.h"
#include "distributed/support.h"

namespace tops::test {
namespace {

template <class Function> Function* symbol(void* library, const char* name) {
  void* found = library != nullptr ? dlsym(library, name) : nullptr;
  if (found == nullptr) FAIL(name << " was not found");
  return reinterpret_cast<Function*>(found);
}

class Alone final : public Transport {
 public:
  tops_error* run(const Transfer& /*broadcast_in_place*/) noexcept override { return nullptr; }
};

// Only the core can make an error, so this gives a mere token.
tops_error* log_error(tops_code /*code*/, const char* message) {
  static int token = 0;
  WARN(message);
  return reinterpret_cast<tops_error*>(&token);
}

// The module's own communicator, as a job on MPI gets it.
std::unique_ptr<Transport> open_module(Transport& host, TransportFaults& faults) {
  Dl_info core = {};
  REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "tops_forward"), &core) != 0);
  const auto path = std::filesystem::path(core.dli_fname).parent_path() / "tensorops/transports/nccl.so";
  const TransportRequest request = {log_error, nullptr, &host, 0, &faults};
  Transport* transport = nullptr;
  auto* open = symbol<decltype(tops_transport_open)>(dlopen(path.c_str(), RTLD_NOW), "tops_transport_open");
  REQUIRE(open(&request, &transport) == nullptr);
  return std::unique_ptr<Transport>(transport);
}

// The library that the module finds, wherever that is.
void* open_nccl() {
  Alone host;
  TransportFaults faults;
  open_module(host, faults);
  const char* chosen = std::getenv("TENSOROPS_NCCL");  // NOLINT(concurrency-mt-unsafe)
  return dlopen(chosen != nullptr && *chosen != '\0' ? chosen : "libnccl.so.2", RTLD_NOW);
}

// Whole numbers that every type holds.
Tensor numbers(int64_t count, tops_dtype dtype) {
  std::vector<double> all(count);
  for (int64_t i = 0; i < count; ++i) all[i] = static_cast<double>(1 + (i * 7 + i / 101) % 101);
  return run("cast", {Tensor::of<double>({count}, all)}, {dtype_attr("dtype", dtype)});
}

Tensor zeros_like(const Tensor& x) { return to_device(run("subtract", {x, x})); }

}  // namespace

TEST_CASE("every collective on a caller's communicator gives one rank its own tensor") {
  REQUIRE(!is_on_cpu());
  void* nccl = open_nccl();
  void* native = nullptr;
  REQUIRE(symbol<int(void**, int, const int*)>(nccl, "ncclCommInitAll")(&native, 1, nullptr) == 0);
  {
    const Communicator one({0, 1, nullptr, native});
    CHECK(one.rank == 0);
    CHECK(one.size == 1);
    for (const char* op :
         {"all_reduce", "reduce", "reduce_scatter", "broadcast", "all_gather", "all_to_all"}) {
      for (const tops_dtype dtype : {TOPS_FLOAT32, TOPS_FLOAT64, TOPS_INT32, TOPS_INT64, TOPS_BFLOAT16}) {
        for (const int64_t count : {1, 1003, dtype == TOPS_FLOAT32 ? 1000003 : 4096}) {
          CAPTURE(op, tops_dtype_name(dtype), count);
          const Tensor x = numbers(count, dtype);
          CHECK((bits_of(to_host(one.run(op, to_device(x), {}, zeros_like(x)))) == bits_of(x)));
        }
      }
    }
    const Tensor x = to_device(floats({1, 2}));
    const Ops ops(stream().get());
    const Tensor doubled = ops("add", {x, x});
    CHECK(values(to_host(ops("add", {one.run("all_reduce", doubled, {}, doubled), x}))) == Floats{3, 6});
  }
  CHECK(symbol<int(void*)>(nccl, "ncclCommDestroy")(native) == 0);
}

TEST_CASE("the module's own communicator connects, moves every kind of transfer in order, and closes") {
  using enum Transfer::Kind;
  REQUIRE(!is_on_cpu());
  Alone host;
  TransportFaults faults;
  std::unique_ptr<Transport> transport = open_module(host, faults);
  constexpr int64_t kCount = 100003;
  const Tensor x = numbers(kCount, TOPS_FLOAT32);
  const auto address = [](const Tensor& of) { return static_cast<std::byte*>(tops_tensor_data(of.get())); };
  for (const Transfer::Kind kind : {AllReduce, Reduce, ReduceScatter, Broadcast, AllGather, AllToAll}) {
    CAPTURE(kind);
    const Tensor sent = to_device(x);
    const Tensor received = zeros_like(x);
    void* native = tops_stream_native(stream().get());
    REQUIRE(transport->run({kind, TOPS_FLOAT32, kCount, address(sent), address(received), 0, native}) ==
            nullptr);
    CHECK((bits_of(to_host(received)) == bits_of(x)));
  }
  CHECK(transport->failure() == nullptr);
  transport.reset();
  CHECK(faults.count == 0);
}

}  // namespace tops::test
