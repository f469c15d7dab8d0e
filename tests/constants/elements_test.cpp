// A constant's plain elements: who can reach them, and when they take memory.
#include <dlpack/dlpack.h>
#include <tensorops/io.h>

#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "constants/support.h"
#include "support/sanitizers.h"
#include "support/scratch_folder.h"

namespace tops::test {
namespace {

struct ExportRelease {
  void operator()(DLManagedTensorVersioned* managed) const { managed->deleter(managed); }
};
using Export = std::unique_ptr<DLManagedTensorVersioned, ExportRelease>;

Export exported(const Tensor& x) {
  DLManagedTensorVersioned* managed = nullptr;
  check(tops_tensor_to_dlpack(x.get(), &managed));
  return Export(managed);
}
float* elements_of(const Export& x) { return static_cast<float*>(x->dl_tensor.data); }

// Weights whose plain elements have been dropped.
class Packed {
 protected:
  Packed() { CHECK(is_same(linear(x, frozen), product)); }

  // The product is that of the elements that the library reads.
  bool is_consistent(const Tensor& weights) const {
    const Tensor result = linear(x, weights);
    return is_same(result, linear(x, run("copy", {weights})));
  }

  std::string saved() const {
    const char* name = "w";
    const tops_tensor* tensor = frozen.get();
    const std::string path = folder / "w.safetensors";
    check(tops_safetensors_save(path.c_str(), &name, &tensor, 1, nullptr, nullptr, 0));
    return path;
  }

  static auto open(const std::string& path, bool map = false) {
    const tops_safetensors_options options = {sizeof options, map ? 1 : 0};
    tops_safetensors* file = nullptr;
    check(tops_safetensors_open_with(path.c_str(), &options, &file));
    return Owned<tops_safetensors, tops_safetensors_release>(file);
  }
  static Tensor load(const std::string& path, bool map = false) {
    return Tensor::make(tops_safetensors_tensor, open(path, map).get(), "w");
  }

  const ScratchFolder folder;
  const Tensor w = noise({128, 256});
  const Tensor x = noise({2, 256}, 2);
  const Tensor product = linear(x, w);
  const Tensor frozen = constant(w);
};

TEST_CASE("a constant is a read-only copy, and its views are constants") {
  const Tensor source = counting({2, 3});
  const Tensor frozen = constant(transposed(source));
  source.data<float>()[0] = 9;
  CHECK(values(frozen) == Floats{0, 3, 1, 4, 2, 5});
  CHECK(tops_tensor_is_contiguous(frozen.get()) == 1);
  CHECK(is_constant(frozen.flip(0).slice(1, 0, 1).broadcast({4, 3, 2})));
  CHECK(values(frozen.flip(0).slice(1, 1, 2)) == Floats{5, 4, 3});
  CHECK(constant(frozen).get() == frozen.get());
  CHECK_FALSE(is_constant(run("copy", {frozen})));
  CHECK_REFUSED(Command("exp").forward({frozen}, {frozen}), ARGUMENT, "read-only");
  CHECK(values(constant(counting({0, 3}))).empty());
  CHECK(tops_tensor_is_constant(nullptr) == 0);
  CHECK(tops_tensor_derived_bytes(nullptr) == 0);
}

TEST_CASE("only a tensor with elements becomes a constant") {
  CHECK_REFUSED(constant(Tensor()), ARGUMENT, "tensor is null");
  CHECK_REFUSED(constant(number(1)), ARGUMENT, "scalar");
  CHECK_REFUSED(constant(Tensor::shape_only(TOPS_FLOAT32, {2})), ARGUMENT, "shape-only");
  const Graph graph;
  const Tensor x = counting({2});
  CHECK_REFUSED(constant(graph.input(x)), ARGUMENT, "symbol");
  CHECK_REFUSED(Tensor::make(tops_tensor_constant, tops_graph_stream(graph.get()), x.get()), ARGUMENT,
                "only records");
}

TEST_CASE_METHOD(Packed, "a read-only tensor that its owner changes is no constant") {
  const tops_wrap_options options = {sizeof options, 1, nullptr, 0, nullptr, nullptr};
  const Tensor wrapped = Tensor::wrap(w.data<float>(), TOPS_FLOAT32, w.shape(), {}, &options);
  CHECK_FALSE(is_constant(wrapped));
  CHECK(is_same(linear(x, wrapped), product));
  w.data<float>()[5] += 1;
  CHECK_FALSE(is_same(linear(x, wrapped), product));
}

TEST_CASE_METHOD(Packed, "a write through a pointer changes neither a constant nor its form") {
  CHECK(values(frozen) == values(w));
  CHECK(frozen.slice(0, 1, 2).data<float>() == frozen.data<float>() + 256);
  frozen.data<float>()[5000] += 1;
  CHECK(is_same(linear(x, frozen), product));
  CHECK(derived_bytes(frozen) == byte_count(w));
  CHECK(is_same(run("copy", {frozen}), w));
  CHECK(elements_of(exported(frozen))[5000] == w.data<float>()[5000]);
}

TEST_CASE_METHOD(Packed, "nor does a write through an export, or through its import") {
  const auto view_of = [](const Tensor& whole) { return whole.slice(0, 8, 100, 2).flip(1); };
  Export managed = exported(view_of(frozen));
  CHECK(managed->flags == (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED));
  managed->flags = 0;
  const Tensor imported = Tensor::make(tops_tensor_from_dlpack, managed.release());
  CHECK_FALSE(is_constant(imported));
  CHECK(values(imported) == values(view_of(w)));
  Command("exp").forward({imported}, {imported});
  CHECK(is_same(linear(x, frozen), product));
  CHECK(derived_bytes(frozen) == byte_count(w));
  CHECK(values(frozen) == values(w));
}

TEST_CASE_METHOD(Packed, "saving restores the elements, and files give constants except for .npy") {
  const int format = GENERATE(0, 1, 2);
  const std::string path = folder / "w";
  Tensor loaded;
  if (format == 0) {
    check(tops_npy_save(path.c_str(), frozen.get()));
    loaded = Tensor::make(tops_npy_load, path.c_str());
  } else if (format == 1) {
    const char* name = "w";
    const tops_tensor* tensor = frozen.get();
    check(tops_npz_save(path.c_str(), &name, &tensor, 1, nullptr));
    tops_npz* file = nullptr;
    check(tops_npz_open(path.c_str(), &file));
    loaded = Tensor::make(tops_npz_tensor, Owned<tops_npz, tops_npz_release>(file).get(), name);
  } else {
    loaded = load(saved());
  }
  CHECK(is_constant(loaded) == (format != 0));
  CHECK(tops_tensor_is_read_only(loaded.get()) == (format != 0 ? 1 : 0));
  CHECK(is_same(linear(x, loaded), product));
  CHECK(values(loaded) == values(w));
}

TEST_CASE_METHOD(Packed, "all who ask a file for a tensor share its forms, which are freed with it") {
  const auto file = open(saved());
  const auto get = [&] { return Tensor::make(tops_safetensors_tensor, file.get(), "w"); };
  Tensor first = get();
  linear(x, first);
  CHECK(derived_bytes(get()) == byte_count(w));
  CHECK(constant(first).get() == first.get());
  first = Tensor();
  CHECK(derived_bytes(get()) == 0);
}

TEST_CASE_METHOD(Packed, "a file's tensor is exported with no copy, and has no form meanwhile") {
  const Tensor loaded = load(saved());
  linear(x, loaded);
  {
    const Export managed = exported(loaded);
    CHECK(elements_of(managed) == elements_of(exported(loaded)));
    CHECK(elements_of(managed)[5000] == w.data<float>()[5000]);
    CHECK(is_same(linear(x, loaded), product));
    CHECK(derived_bytes(loaded) == 0);
    elements_of(managed)[5000] += 1;
    CHECK(is_consistent(loaded));
  }
  CHECK_FALSE(is_same(linear(x, loaded), product));
  CHECK(derived_bytes(loaded) == byte_count(w));
  CHECK(is_consistent(loaded));

  SECTION("an import of the export keeps the loan") {
    const Tensor imported = Tensor::make(tops_tensor_from_dlpack, exported(loaded).release());
    linear(x, loaded);
    imported.data<float>()[6000] += 1;
    CHECK(is_consistent(loaded));
  }
  SECTION("taking turns does not make a form each time") {
    for (int turn = 0; turn < 5; ++turn) {
      exported(loaded);
      linear(x, loaded);
    }
    CHECK(derived_bytes(loaded) == 0);
  }
}

TEST_CASE_METHOD(Packed, "a pointer to a file's tensor ends its forms") {
  const Tensor loaded = load(saved());
  linear(x, loaded);
  auto* elements = loaded.data<float>();
  CHECK(values(loaded) == values(w));
  CHECK(is_same(linear(x, loaded), product));
  elements[5000] += 1;
  CHECK(is_consistent(loaded));
  CHECK(derived_bytes(loaded) == 0);
}

TEST_CASE("a table that is also a weight is not held twice") {
  NEEDS_DTYPE(TOPS_INT64);
  const Tensor plain = noise({256, 128});
  const Tensor both = constant(plain);
  const Tensor table = both.slice(0, 0, 128);
  const Tensor rows = run("take", {table, Tensor::of<int64_t>({2}, {5, 9})}, {int_attr("axis", 0)});
  CHECK(is_same(linear(rows, table), linear(rows, plain.slice(0, 0, 128))));
  CHECK(derived_bytes(both) == 0);
  linear(rows, both.slice(0, 128, 256));
  CHECK(derived_bytes(both) == byte_count(table));
}

TEST_CASE_METHOD(Packed, "a mapped file that is rewritten leaves no stale form") {
  const std::string path = saved();
  const Tensor mapped = load(path, true);
  CHECK(is_constant(mapped));
  CHECK(is_same(linear(x, mapped), product));
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(9000) << "other bytes";
  CHECK(is_consistent(mapped));
  CHECK(derived_bytes(mapped) == 0);
  const Tensor copied = constant(mapped);
  CHECK(is_same(linear(x, copied), linear(x, mapped)));
  CHECK(derived_bytes(copied) > 0);
}

#if defined(__linux__) && !defined(HAS_SANITIZER_MALLOC)
int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST_CASE("packed weights take their memory once") {
  const Tensor w = noise({1, 1024}).broadcast({10 << 10, 1024});
  const Tensor x = noise({8, 1024});
  const Tensor expected = linear(x, w);
  const int64_t before = resident_bytes();
  const auto copies = [&] {
    return std::lround(static_cast<double>(resident_bytes() - before) / static_cast<double>(byte_count(w)));
  };
  Tensor frozen = constant(w);
  CHECK(copies() == 1);
  CHECK(is_same(linear(x, frozen), expected));
  CHECK(derived_bytes(frozen) == byte_count(w));
  CHECK(copies() == 1);
  // The gradient has panels of its own, and needs the plain elements only while it makes them.
  Command("matmul").backward({expected}, {x, transposed(frozen)}, {}, 1);
  CHECK(copies() == 2);
  // Elements that another op has needed stay.
  CHECK(is_same(run("max", {frozen}), run("max", {w})));
  linear(x, frozen);
  CHECK(copies() == 3);
  frozen = Tensor();
  CHECK(copies() == 0);
}
#endif

}  // namespace
}  // namespace tops::test
