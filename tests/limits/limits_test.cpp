// Each limit of docs/limits.md and docs/files.md: what is past it gets the limit's own error, with little
// memory to spare.
#include <tensorops/io.h>

#include <catch2/catch_test_macros.hpp>
#include <functional>

#include "client/handles.h"
#include "io/gguf_files.h"
#include "support/memory_cap.h"
#include "support/scratch_folder.h"

namespace {

using namespace tops::client;
using namespace tops::test;
using namespace std::string_literals;

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kVast = int64_t{1} << 62;

void expect_refusal(tops_code code, const std::string& cause, const std::function<void()>& call,
                    int64_t memory = 8 * kMiB) {
  tops_op_count();  // discovery maps the plugins
  Error error(TOPS_OK, "it was not refused");
  {
    const MemoryCap cap(memory);
    if (!cap.holds()) SKIP("memory cannot be capped here");
    try {
      call();
    } catch (const Error& refusal) {
      error = refusal;
    }
  }
  const std::string message = error.what();
  CAPTURE(message, cause);
  CHECK(error.code() == code);
  CHECK(message.find(cause) != std::string::npos);
}

// One element, seen in any shape.
Tensor repeated(const Shape& shape) { return Tensor::of<float>({}, {1}).broadcast(shape); }

std::string repeated(const std::string& text, int64_t times) {
  std::string all;
  for (int64_t i = 0; i < times; ++i) all += text;
  return all;
}

std::string safetensors(const std::string& header) { return little_endian(header.size(), 8) + header; }

void load_npy(const std::string& path) { Tensor::make(tops_npy_load, path.c_str()); }

// These two ask for the tensor x.
void load_safetensors(const std::string& path) { get(open_safetensors(path), "x"); }
void load_npz(const std::string& path) { get(open_npz(path), "x"); }

}  // namespace

// ---- Tensors ---------------------------------------------------------------------------------------------

TEST_CASE("the cap bites, and what is within the limits but past memory says so") {
  expect_refusal(TOPS_ERROR_MEMORY, "cannot allocate 268435456 bytes",
                 [] { Tensor::create(TOPS_FLOAT32, {64 * kMiB}); });
  expect_refusal(TOPS_ERROR_MEMORY, "negative: out of memory", [] {
    run("negative", {repeated({kMiB, kMiB})});
  });
}

TEST_CASE("a tensor has at most 16 axes") {
  CHECK(Tensor::create(TOPS_FLOAT32, Shape(16, 1)).rank() == 16);
  expect_refusal(TOPS_ERROR_SHAPE, "16", [] { Tensor::create(TOPS_FLOAT32, Shape(17, 4)); });
  expect_refusal(TOPS_ERROR_SHAPE, "16",
                 [] { Tensor::make(tops_tensor_create, nullptr, TOPS_FLOAT32, INT32_MAX, Shape(1).data()); });
  expect_refusal(TOPS_ERROR_SHAPE, "16", [] { repeated(Shape(17, 4)); });
  expect_refusal(TOPS_ERROR_SHAPE, "at most 16 axes",
                 [] { run("tile", {repeated({4})}, {list_attr("repetitions", Shape(17, 4))}); });
}

TEST_CASE("counts and sizes stay below 2^63") {
  CHECK(Tensor::shape_only(TOPS_FLOAT32, {kVast / 2 - 1}).count() == kVast / 2 - 1);
  expect_refusal(TOPS_ERROR_SHAPE, "byte size", [] { Tensor::create(TOPS_FLOAT32, {kVast / 2}); });
  expect_refusal(TOPS_ERROR_SHAPE, "element count", [] { Tensor::create(TOPS_FLOAT32, {kVast, 2}); });
  expect_refusal(TOPS_ERROR_SHAPE, "element count", [] { Tensor::create(TOPS_FLOAT32, {kVast, 0, 2}); });
  expect_refusal(TOPS_ERROR_SHAPE, "byte range", [] {
    float element = 0;
    Tensor::wrap(&element, TOPS_FLOAT32, {2}, {kVast / 4});
  });
  expect_refusal(TOPS_ERROR_SHAPE, "overflows 64 bits", [] {
    run("add", {repeated({kMiB * kMiB, 1}), repeated({kMiB * kMiB})});
  });
  expect_refusal(TOPS_ERROR_SHAPE, "overflows 64 bits",
                 [] { run("pad", {repeated({2})}, {int_attr("after", INT64_MAX)}); });
  expect_refusal(TOPS_ERROR_ARGUMENT, "cannot be counted",
                 [] { run("arange", {Tensor::scalar_float(0x1p62)}); });
}

// ---- Calls -----------------------------------------------------------------------------------------------

TEST_CASE("a call has no more operands than its op has slots, but a list has any number") {
  const Tensor x = repeated({1});
  const std::vector<const tops_tensor*> many(4 * kMiB, x.get());
  expect_refusal(TOPS_ERROR_SLOTS, "4194304 entries but the op has 2", [&] {
    Tensor out;
    check(tops_forward(Command("add").get(), nullptr, many.data(), count_of(many), out.slot(), 1, 0));
  });
  CHECK(run("concat", Tensors(10000, x)).values<float>() == std::vector<float>(10000, 1));
}

TEST_CASE("a list attribute has at most 65,536 entries") {
  CHECK_NOTHROW(Command("sum", {list_attr("axes", Shape(65536))}));
  const Shape one = {0};
  for (const int64_t count : {int64_t{65537}, INT64_MAX}) {
    tops_attr axes = list_attr("axes", one);
    axes.count = count;
    expect_refusal(TOPS_ERROR_ARGUMENT, "between 0 and 65536", [&] { Command("sum", {axes}); });
  }
}

TEST_CASE("a norm's finite power is from 1/1024 to 65,536") {
  for (const double ord : {0x1p-10, 0x1p16})
    CHECK_NOTHROW(run("vector_norm", {repeated({1})}, {float_attr("ord", ord)}));
  for (const double ord : {0x1p-11, 65537.0})
    expect_refusal(TOPS_ERROR_ARGUMENT, "from 1/1024 to 65536",
                   [&] { run("vector_norm", {repeated({kMiB * kMiB})}, {float_attr("ord", -ord)}); });
}

TEST_CASE("a message quotes only the start of a name") {
  const std::string name(32 * kMiB, 'n');
  const std::string start = name.substr(0, 160) + "...'";
  expect_refusal(TOPS_ERROR_NOT_FOUND, "'" + start, [&] { find_op(name.c_str()); });
  expect_refusal(TOPS_ERROR_NOT_FOUND, "'" + start, [&] { Command("sum", {int_attr(name.c_str(), 1)}); });
  expect_refusal(TOPS_ERROR_ARGUMENT, "'" + start,
                 [&] { Command("pad", {string_attr("mode", name.c_str())}); });
}

TEST_CASE("a stream has at most 1,024 threads") {
  CHECK(tops_stream_threads(Stream(1024).get()) == 1024);
  for (const int32_t threads : {1025, INT32_MAX})
    expect_refusal(TOPS_ERROR_ARGUMENT, "between 0 and 1024", [&] { return Stream(threads); });
}

// ---- Files -----------------------------------------------------------------------------------------------

TEST_CASE("a .npy header takes at most 1 MiB, and is checked before anything is allocated") {
  const ScratchFolder folder;
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (0,)}";
  header.resize(kMiB, ' ');
  CHECK_NOTHROW(load_npy(folder.write("in.npy", npy(header))));
  const auto refuses = [&](const std::string& bytes, tops_code code, const char* cause) {
    const std::string path = folder.write("in.npy", bytes);
    std::filesystem::resize_file(path, 5000 * kMiB);  // with a hole, which takes no room
    expect_refusal(code, cause, [&] { load_npy(path); });
  };
  refuses(npy(header + ' '), TOPS_ERROR_FORMAT, "the limit is 1048576");
  refuses("\x93NUMPY\2\0\xff\xff\xff\xff"s, TOPS_ERROR_FORMAT, "the limit is 1048576");
  refuses(npy_of(repeated("1,", 500000)), TOPS_ERROR_SHAPE, "at most 16 axes");
  refuses(npy_of(repeated("(", 1000000)), TOPS_ERROR_FORMAT, "expected an extent");
  refuses(npy_of("2000000000,"), TOPS_ERROR_FORMAT, "truncated");
  refuses(npy_of("4294967296, 4294967296"), TOPS_ERROR_SHAPE, "overflows 64 bits");
}

TEST_CASE("what a GGUF header claims takes no memory until the file bears it out") {
  using namespace gguf;
  const ScratchFolder folder;
  const auto refuses = [&](const std::string& start, int64_t size, const char* cause,
                           int64_t memory = 8 * kMiB) {
    const std::string path = folder.write("in.gguf", start);
    std::filesystem::resize_file(path, size);
    expect_refusal(
        TOPS_ERROR_FORMAT, cause, [&] { open_gguf(path); }, memory);
  };
  const auto list = [](tops_gguf_type type, uint64_t count) {
    return start(0, 1) + pair("k", TOPS_GGUF_ARRAY, array(type, count));
  };
  for (const uint64_t count : {uint64_t{90'000'000}, uint64_t{1} << 61, UINT64_MAX}) {
    for (const std::string& claim :
         {start(count, 0), start(0, count), start(0, 1) + u64(count), list(TOPS_GGUF_UINT64, count),
          list(TOPS_GGUF_STRING, count), list(TOPS_GGUF_ARRAY, count)})
      refuses(claim, kMiB, "does not fit in the file's 1048576 bytes");
  }
  refuses(start(1'000'001, 0), 200 * kMiB, "the limit is 1000000");
  refuses(start(0, 100'001), 200 * kMiB, "the limit is 100000");
  refuses(list(TOPS_GGUF_UINT8, 100'000'000), 200 * kMiB, "past the limit of 100000000 bytes");
  // Each array would fit alone.
  refuses(list(TOPS_GGUF_ARRAY, 500'000) + repeated(array(TOPS_GGUF_ARRAY, 500'000), 6), 8 * kMiB,
          "does not fit", 32 * kMiB);
  // Zeros are empty strings, and empty arrays.
  for (const auto& [type, each] : {std::pair{TOPS_GGUF_STRING, 8}, {TOPS_GGUF_ARRAY, 12}})
    refuses(list(type, 8 * kMiB / each), 9 * kMiB, "too long", 32 * kMiB);
}

TEST_CASE("a .safetensors header takes at most 100,000,000 bytes") {
  const ScratchFolder folder;
  const std::string path = folder.write("in.safetensors", little_endian(100'000'001, 8) + "{");
  std::filesystem::resize_file(path, 200 * kMiB);
  expect_refusal(TOPS_ERROR_FORMAT, "the limit is 100000000", [&] { load_safetensors(path); });
}

TEST_CASE("a .safetensors header within that takes memory in proportion") {
  constexpr int64_t kSize = 8 * kMiB;
  const ScratchFolder folder;
  const auto refuses = [&](const std::string& header, tops_code code, const char* cause, int64_t times) {
    const std::string path = folder.write("in.safetensors", safetensors(header));
    expect_refusal(
        code, cause, [&] { load_safetensors(path); }, times * kSize);
  };
  const std::string zeros = repeated("0,", kSize / 2) + "0]}}";
  refuses(R"({"x":{"dtype":"F32","data_offsets":[0,0],"shape":[)" + zeros, TOPS_ERROR_SHAPE,
          "at most 16 axes", 2);
  refuses(R"({"x":{"dtype":"F32","shape":[0],"data_offsets":[)" + zeros, TOPS_ERROR_FORMAT, "2 data_offsets",
          2);
  refuses(R"({"x":{"more":)" + std::string(kSize, '['), TOPS_ERROR_FORMAT, "not valid JSON at its end", 12);
  refuses("{" + std::string(kSize, '\n') + "?", TOPS_ERROR_FORMAT, "not valid JSON at its byte", 12);
}

TEST_CASE("a .safetensors file has at most 1,048,576 metadata keys") {
  const ScratchFolder folder;
  const std::string path = folder.write(
      "in.safetensors", safetensors(R"({"__metadata__":{)" + repeated(R"("":"",)", 3 * kMiB) + R"("":""}})"));
  expect_refusal(
      TOPS_ERROR_FORMAT, "the limit is 1048576", [&] { load_safetensors(path); }, 128 * kMiB);
  const std::vector<const char*> keys(kMiB + 1, "");
  expect_refusal(TOPS_ERROR_ARGUMENT, "the limit is 1048576", [&] {
    check(tops_safetensors_save(path.c_str(), nullptr, nullptr, 0, keys.data(), keys.data(), count_of(keys)));
  });
}

TEST_CASE("an index takes at most 100,000,000 bytes, and lists at most 1,048,576 tensors") {
  const ScratchFolder folder;
  const std::string path =
      folder.write("index.json", R"({"weight_map":{)" + repeated(R"("":"a",)", 2 * kMiB));
  expect_refusal(
      TOPS_ERROR_FORMAT, "the limit is 1048576", [&] { load_safetensors(path); }, 128 * kMiB);
  std::filesystem::resize_file(path, 100'000'001);
  expect_refusal(TOPS_ERROR_FORMAT, "the limit is 100000000", [&] { load_safetensors(path); });
}

TEST_CASE("an archive's directory takes at most 100,000,000 bytes") {
  const ScratchFolder folder;
  const std::string path = folder.write("in.npz", "PK\3\4");
  std::filesystem::resize_file(path, 100'000'001);
  std::ofstream(path, std::ios::binary | std::ios::app)
      << "PK\5\6" << little_endian(0, 8) << little_endian(100'000'001, 8) << little_endian(0, 2);
  expect_refusal(TOPS_ERROR_FORMAT, "the limit is 100000000", [&] { load_npz(path); });
}

TEST_CASE("an archive cannot claim more than it holds") {
  const ScratchFolder folder;
  const auto refuses = [&](const std::vector<Member>& members, const char* cause) {
    const std::string path = folder.write("in.npz", zip_of(members));
    expect_refusal(TOPS_ERROR_FORMAT, cause, [&] { load_npz(path); });
  };
  const std::string vast = npy_of("1099511627776,");
  refuses({{"x.npy", vast, deflate_block(vast)}}, "takes 4398046511104 bytes, but 0 follow");
  refuses({{"x.npy", vast, deflate_block(vast), vast.size() + (uint64_t{4} << 40)}}, "cannot hold");
  refuses({{"x.npy", vast, deflate_block(vast), UINT64_MAX}}, "cannot hold");
  const std::string small = npy_of("1,") + std::string(60000, '\0');
  refuses({{"x.npy", small, deflate_block(small), 50 * kMiB}}, "but more bytes follow");
  refuses({{"x.npy", small}, {.name = "y.npy", .content = small, .offset = 0}}, "overlaps");
}

TEST_CASE("a loader that drops each tensor holds one at a time") {
  constexpr int64_t kBytes = 128 * kMiB;  // more than malloc keeps of what earlier tests have freed
  std::string header = "{";
  for (int i = 0; i < 3; ++i) {
    header += '"' + std::to_string(i) + R"(":{"dtype":"F32","shape":[)" + std::to_string(kBytes / 4) +
              R"(],"data_offsets":[)" + std::to_string(i * kBytes) + ',' + std::to_string((i + 1) * kBytes) +
              "]},";
  }
  header.back() = '}';
  const ScratchFolder folder;
  const std::string path = folder.write("in.safetensors", safetensors(header));
  std::filesystem::resize_file(path, safetensors(header).size() + 3 * kBytes);
  // Only holding two at once is refused.
  const auto load = [&] {
    const Safetensors file = open_safetensors(path);
    get(file, "1");
    const Tensors held = {get(file, "0"), get(file, "0"), get(file, "2")};
  };
  expect_refusal(TOPS_ERROR_MEMORY, "tensor '2': out of memory", load, kBytes + 8 * kMiB);
}

TEST_CASE("the name that is suggested for a tensor is among the 2,000 that sort nearest") {
  // X would be nearer, but a thousand names lie between.
  std::string header = "{";
  for (const std::string& name : {"X"s, "x_"s})
    header += '"' + name + R"(":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},)";
  for (int i = 0; i < 1000; ++i)
    header += "\"between " + std::to_string(i) + R"(":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},)";
  header.back() = '}';
  const ScratchFolder folder;
  const std::string path = folder.write("in.safetensors", safetensors(header));
  expect_refusal(TOPS_ERROR_NOT_FOUND, "did you mean 'x_'", [&] { load_safetensors(path); });
}
