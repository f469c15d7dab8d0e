// The files here are put together by hand. tests/python/test_safetensors.py exchanges them with the format's
// own package.
#include <sys/resource.h>
#include <tensorops/io.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "files.h"
#include "support.h"
#include "support/scratch_folder.h"

namespace {

using namespace tops::client;
using namespace tops::test;
using namespace std::string_literals;
namespace fs = std::filesystem;

using Strings = std::vector<const char*>;

tops_error* try_save(const std::string& path, const Strings& names, const Tensors& tensors,
                     const Strings& keys = {}, const Strings& values = {}) {
  return tops_safetensors_save(path.c_str(), names.data(), pointers_to(tensors).data(), count_of(names),
                               keys.data(), values.data(), count_of(keys));
}

std::string with_length(const std::string& header) { return bytes_of<uint64_t>({header.size()}) + header; }

// The elements start `past` bytes after a multiple of 64.
std::string file_of(const std::string& header, const std::string& elements = "", size_t past = 0) {
  return with_length(header + std::string(63 - (header.size() + 7) % 64 + past, ' ')) + elements;
}

std::string entry(const std::string& name, const std::string& type, const std::string& shape, size_t begin,
                  size_t end) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":[)" + shape + R"(],"data_offsets":[)" +
         std::to_string(begin) + ',' + std::to_string(end) + "]}";
}

std::string object(const std::vector<std::string>& members) {
  std::string text;
  for (const std::string& member : members) text += (text.empty() ? "" : ",") + member;
  return '{' + text + '}';
}

// A file with the float32 tensor x, which is {1, 2, 3}.
std::string small_file(size_t past = 0) {
  return file_of(object({entry("x", "F32", "3", 0, 12)}), bytes_of<float>({1, 2, 3}), past);
}

void expect_unreadable(const std::string& path, const std::string& cause,
                       tops_code code = TOPS_ERROR_FORMAT) {
  tops_safetensors* file = nullptr;
  expect_error(tops_safetensors_open(path.c_str(), &file), code, path, cause);
  CHECK(Safetensors(file) == nullptr);
}

void expect_refused(const std::string& bytes, const std::string& cause) {
  expect_unreadable(ScratchFolder().write("in.safetensors", bytes), cause);
}

void expect_bad_header(const std::string& header, const std::string& cause, size_t element_bytes = 0) {
  expect_refused(with_length(header) + std::string(element_bytes, 'e'), cause);
}

void expect_no_tensor(const std::string& path, const std::string& name, tops_code code,
                      const std::string& cause) {
  Tensor tensor;
  expect_error(tops_safetensors_tensor(open_safetensors(path).get(), name.c_str(), tensor.slot()), code, path,
               cause);
  CHECK(tensor.get() == nullptr);
}

}  // namespace

// ---- Loading ---------------------------------------------------------------------------------------------

TEST_CASE("safetensors: every type loads at any alignment, and saves as it came") {
  const bool map = GENERATE(false, true);
  const ScratchFolder folder;
  const Strings types = {"BOOL", "I8",  "I16",  "I32", "I64", "U8",      "U16",     "U32",
                         "U64",  "F16", "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2", "C64"};
  // The format lacks only the last type.
  REQUIRE((count_of(types) + 1 == TOPS_COMPLEX128 && tops_dtype_name(TOPS_COMPLEX128 + 1) == nullptr));
  for (tops_dtype dtype = TOPS_BOOL; dtype <= count_of(types); ++dtype) {
    const size_t size = tops_dtype_size(dtype);
    const std::string elements = dtype == TOPS_BOOL ? "\1\0\0\1\1\0"s : bytes_of(counting<uint8_t>(6 * size));
    const std::string header = object({entry("x", types[dtype - 1], "2,3", 0, elements.size())});
    for (size_t past = 0; past < 8; ++past) {
      CAPTURE(header, past);
      const std::string path = folder.write("in.safetensors", file_of(header, elements, past));
      if (tops_dtype_enabled(dtype) == 0) {
        expect_no_tensor(path, "x", TOPS_ERROR_TYPE, "TENSOROPS_DTYPES");
        continue;
      }
      const Safetensors file = open_safetensors(path, map);
      const Tensor x = get(file, "x");
      CHECK(x.dtype() == dtype);
      CHECK(x.shape() == Shape{2, 3});
      CHECK(bytes_of(x) == elements);
      CHECK(tops_tensor_is_read_only(x.get()) == 1);
      CHECK(reinterpret_cast<uintptr_t>(tops_tensor_data(x.get())) % size == 0);
      CHECK(tops_tensor_data(get(file, "x").get()) == tops_tensor_data(x.get()));
      check(try_save(folder / "out.safetensors", {"x"}, {x}));
      CHECK(read_file(folder / "out.safetensors") == file_of(header, elements));
    }
  }
}

TEST_CASE("safetensors: a tensor outlives its handle and its file") {
  const bool map = GENERATE(false, true);
  const ScratchFolder folder;
  const std::string path = folder.write("in.safetensors", small_file());
  Tensor view = get(open_safetensors(path, map), "x").flip(0);
  check(try_save(path, {"x"}, {view}));
  CHECK(get(open_safetensors(path), "x").values<float>() == std::vector<float>{3, 2, 1});
  fs::remove(path);
  CHECK(view.values<float>() == std::vector<float>{3, 2, 1});
#ifdef __linux__
  const auto mapped = [&] { return read_file("/proc/self/maps").find(path) != std::string::npos; };
  CHECK(mapped() == map);
  view = Tensor();
  CHECK_FALSE(mapped());
#endif
}

TEST_CASE("safetensors: offsets beyond 4 GiB are followed") {
  const ScratchFolder folder;
  constexpr size_t kLarge = size_t{5} << 30;
  const std::string header = file_of(
      object({entry("large", "F32", "5,268435456", 0, kLarge), entry("x", "F32", "1", kLarge, kLarge + 4)}));
  const std::string path = folder.write("in.safetensors", header);
  fs::resize_file(path, header.size() + kLarge);  // a hole, which takes no space
  std::ofstream(path, std::ios::binary | std::ios::app) << bytes_of<float>({7});
  const Safetensors file = open_safetensors(path);
  CHECK(Tensor::make(tops_safetensors_describe, file.get(), "large").shape() == Shape{5, 268435456});
  CHECK(get(file, "x").values<float>() == std::vector<float>{7});
  const Safetensors mapped = open_safetensors(path, true);
  CHECK(get(mapped, "large").shape() == Shape{5, 268435456});
  CHECK(get(mapped, "x").values<float>() == std::vector<float>{7});
}

TEST_CASE("safetensors: names and metadata are listed in order and found") {
  const ScratchFolder folder;
  const Safetensors file = open_safetensors(folder.write(
      "in.safetensors",
      file_of(object({entry(R"(\u00e9\n\ud83d\ude00)", "F32", "", 4, 8), entry("b", "F32", "2,0", 8, 8),
                      R"("__metadata__":{"format":"pt","":"a \"b\""})", entry("", "F32", "1", 0, 4)}),
              bytes_of<float>({1, 2}))));
  CHECK(names_of(file) == std::vector<std::string>{"", "b", "é\n😀"});
  CHECK(get(file, "").values<float>() == std::vector<float>{1});
  CHECK(get(file, "b").shape() == Shape{2, 0});
  CHECK(get(file, "é\n😀").rank() == 0);
  CHECK(get(file, "é\n😀").values<float>() == std::vector<float>{2});
  CHECK(tops_safetensors_has(file.get(), "b") == 1);
  CHECK(tops_safetensors_has(file.get(), "a") == 0);
  CHECK(tops_safetensors_has(file.get(), "__metadata__") == 0);

  REQUIRE(tops_safetensors_metadata_count(file.get()) == 2);
  CHECK(tops_safetensors_metadata_key(file.get(), 1) == "format"s);
  CHECK(tops_safetensors_metadata(file.get(), "format") == "pt"s);
  CHECK(tops_safetensors_metadata(file.get(), "") == "a \"b\""s);
  CHECK(tops_safetensors_metadata(file.get(), "form") == nullptr);
  for (const int32_t index : {-1, 3}) {
    CHECK(tops_safetensors_name(file.get(), index) == nullptr);
    CHECK(tops_safetensors_metadata_key(file.get(), index) == nullptr);
  }
}

TEST_CASE("safetensors: headers load however they are spelled") {
  const ScratchFolder folder;
  const std::string plain = object({entry("x", "F32", "1", 0, 4)});
  const auto padded_to = [&](size_t length) { return plain + std::string(length - plain.size(), ' '); };
  const std::string deep = std::string(1000000, '[') + std::string(1000000, ']');
  for (
      const std::string& header : {
          " {\r\n\t\"x\" : { \"data_offsets\" : [ 0 , 4 ] , \"shape\" : [ 1 ] , \"dtype\" : \"F32\" } }\n"s,
          object({R"("__metadata__":null)", entry("x", "F32", "1", 0, 4)}),
          object({entry("x", "F32", "1", 0, 4), R"("__metadata__":{})"}),
          R"({"x":{"dtype":"F32","more":{"shape":[-1.5,null,true,{"dtype":""}]},"shape":[1],"data_offsets":[0,4]}})"s,
          R"({"x":{"more":)" + deep + R"(,"dtype":"F32","shape":[1],"data_offsets":[0,4]}})",
          // These lengths start like a pickle, JSON text and gzip.
          padded_to(0x280),
          padded_to('{'),
          padded_to(0x8b1f),
      }) {
    CAPTURE(header.substr(0, 120));
    const Safetensors file =
        open_safetensors(folder.write("in.safetensors", with_length(header) + bytes_of<float>({7})));
    CHECK(names_of(file) == std::vector<std::string>{"x"});
    CHECK(tops_safetensors_metadata_count(file.get()) == 0);
    CHECK(get(file, "x").values<float>() == std::vector<float>{7});
  }
}

TEST_CASE("safetensors: a tensor that cannot be had fails alone") {
  const ScratchFolder folder;
  const std::string long_name = "model." + std::string(100, 'n') + ".weight";
  const std::string path =
      folder.write("in.safetensors",
                   file_of(object({entry(long_name, "F32", "", 0, 4), entry("scales", "F8_E8M0", "8", 4, 12),
                                   entry("packed", "F4", "8", 12, 16),
                                   entry("deep", "F32", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", 16, 20),
                                   entry("vast", "F32", "4294967296,4294967296,0", 20, 20)}),
                           bytes_of<float>({7, 0, 0, 0, 0})));
  CHECK(names_of(open_safetensors(path)).size() == 5);
  CHECK(get(open_safetensors(path), long_name).values<float>() == std::vector<float>{7});
  expect_no_tensor(path, "scales", TOPS_ERROR_TYPE, R"(tensor 'scales': its type, "F8_E8M0")");
  expect_no_tensor(path, "packed", TOPS_ERROR_TYPE, R"("F4")");
  expect_no_tensor(path, "deep", TOPS_ERROR_SHAPE, "tensor 'deep': a tensor can have at most 16 axes");
  expect_no_tensor(path, "vast", TOPS_ERROR_SHAPE, "overflows");
  expect_no_tensor(path, long_name.substr(6), TOPS_ERROR_NOT_FOUND, "did you mean '" + long_name + "'?");
}

TEST_CASE("safetensors: another kind of file is named") {
  expect_refused("", "is empty");
  expect_refused("text", R"(it is only "text")");
  expect_refused("1,2,3\n4,5,6\n", R"(starts with "1,2,3\x0a4)");
  expect_refused(std::string(100, '\0'), R"(starts with "\x00\x00)");
  expect_refused("version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 269060552\n",
                 "git lfs pull");
  expect_refused("{\n  \"model_type\": \"llama\"\n}\n", "but JSON text");
  expect_refused("<!DOCTYPE html>\n<html></html>", "HTML");
  expect_refused("GGUF\3\0\0\0\1\0\0\0"s, "GGUF");
  expect_unreadable(FIXTURES "list.pickle", "Python pickle");
  expect_unreadable(FIXTURES "archive.npz", "zip archive");
  expect_unreadable(FIXTURES "float32.npy", "but a .npy file");
}

TEST_CASE("safetensors: a header that is too large is refused unread") {
  const ScratchFolder folder;
  expect_refused(bytes_of<uint64_t>({UINT64_MAX}) + "{}", "18446744073709551615 bytes long; the limit");
  expect_refused(bytes_of<uint64_t>({100'000'000}) + "{}", "100000000 bytes long, but 2 follow");
  const std::string path = folder.write("in.safetensors", bytes_of<uint64_t>({100'000'001}) + "{}");
  fs::resize_file(path, 200'000'000);
  expect_unreadable(path, "100000001 bytes long; the limit is 100000000");
}

TEST_CASE("safetensors: a header that is not JSON is refused with the place") {
  expect_bad_header("{", "not valid JSON at its end: unexpected end of input");
  expect_bad_header("{'x':1}", R"(at its byte 1, "'x':1}")");
  expect_bad_header("{} x", "at its byte 3");
  expect_bad_header("{}\0x"s, "its byte 2 is zero");
  expect_bad_header("{\"\xff\":1}", "UTF-8");
  expect_bad_header(R"({"\ud800":1})", "surrogate");
  expect_bad_header(R"({"x":{"shape":[1e999]}})", "a number is out of range");
}

TEST_CASE("safetensors: a header of the wrong form is refused with its cause") {
  expect_bad_header("[]", "it must be an object, not an array");
  expect_bad_header(std::string(1000000, '['), "it must be an object");
  expect_bad_header(R"({"x":null})", "tensor 'x' must be an object, not null");
  expect_bad_header(R"({"x":{"shape":[],"data_offsets":[0,0]}})", "tensor 'x' has no 'dtype'");
  expect_bad_header(R"({"x":{"dtype":"U8","data_offsets":[0,0]}})", "no 'shape'");
  expect_bad_header(object({entry("a", "U8", "0", 0, 0), R"("x":{"dtype":"U8","shape":[]})"}),
                    "no 'data_offsets'");
  expect_bad_header(R"({"x":{"shape":[],"shape":[]}})", "'shape' twice");
  expect_bad_header(R"({"x":{"dtype":4}})", "the dtype of tensor 'x' must be a string, not 4");
  expect_bad_header(R"({"x":{"shape":3}})", "the shape of tensor 'x' must be an array, not 3");
  expect_bad_header(R"({"x":{"data_offsets":{}}})", "must be an array, not an object");
  expect_bad_header(R"({"x":{"data_offsets":[-1,0]}})", "an offset of tensor 'x' must be an integer");
  expect_bad_header(R"({"x":{"dtype":"U8","shape":[0],"data_offsets":[0]}})", "2 data_offsets, not 1");
  expect_bad_header(R"({"x":{"dtype":"U8","shape":[0],"data_offsets":[0,0,0]}})", "2 data_offsets, not 3");
  for (const char* extent :
       {"-1", "2.0", "true", "[1]", R"("1")", "9223372036854775808", "18446744073709551616"}) {
    expect_bad_header(object({entry("x", "U8", extent, 0, 0)}), "an extent of tensor 'x' must be an integer");
  }
  expect_bad_header(R"({"__metadata__":"pt"})", "__metadata__ must be an object, not a string");
  expect_bad_header(R"({"__metadata__":{"step":1}})", "the metadata for 'step' must be a string, not 1");
  expect_bad_header(R"({"__metadata__":{},"__metadata__":{}})", "__metadata__ twice");
  expect_bad_header(R"({"__metadata__":{"a":"1","a":"2"}})", "two metadata keys are named 'a'");
  expect_bad_header(R"({"__metadata__":{"a":"1\u00002"}})", "null character");
  expect_bad_header(object({entry(R"(x\u0000y)", "U8", "0", 0, 0)}), R"(null character in it, "x\x00y")");
  expect_bad_header(object({entry("x", "U8", "", 0, 1), entry(R"(\u0078)", "U8", "", 1, 2)}),
                    "two tensors are named 'x'", 2);
}

TEST_CASE("safetensors: offsets must fit the shapes and cover the file") {
  const auto refuses = [](const std::vector<std::string>& entries, size_t bytes, const char* cause) {
    expect_bad_header(object(entries), cause, bytes);
  };
  const std::string a = entry("a", "U8", "4", 0, 4);
  refuses({a}, 3, "tensor 'a' (data_offsets [0, 4]) lies outside the 3 bytes");
  refuses({entry("x", "F4", "2", 0, INT64_MAX)}, 1, "lies outside");
  refuses({entry("x", "U8", "0", 1, 1)}, 0, "lies outside");
  refuses({entry("x", "U8", "4", 4, 0)}, 4, "ends before it begins");
  refuses({entry("x", "F32", "2,3", 0, 12)}, 12, "has 12 bytes, but F32 of shape [2, 3] takes 24");
  refuses({entry("x", "F32", "0", 0, 4)}, 4, "takes 0");
  refuses({entry("x", "U8", "4294967296,4294967296", 0, 0)}, 0, "overflows");
  refuses({entry("x", "F32", "4611686018427387905", 0, 4)}, 4, "overflows");
  refuses({a, entry("b", "U8", "4", 0, 4)}, 4, "'b' (data_offsets [0, 4]) overlaps tensor 'a'");
  refuses({entry("b", "C64", "1", 3, 11), a}, 11, "'b' (data_offsets [3, 11]) overlaps tensor 'a'");
  refuses({a, entry("b", "U8", "1", 6, 7)}, 7, "the 2 bytes before tensor 'b'");
  refuses({entry("x", "U8", "1", 2, 3)}, 3, "the 2 bytes before tensor 'x'");
  refuses({a}, 9, "the last 5 bytes");
  refuses({}, 2, "the last 2 bytes");
}

TEST_CASE("safetensors: a file that is cut anywhere is refused as truncated") {
  const std::string whole = small_file();
  for (size_t length = 1; length < whole.size(); ++length)
    expect_refused(whole.substr(0, length), "truncated");
}

TEST_CASE("safetensors: bad paths and null arguments are refused") {
  const ScratchFolder folder;
  expect_unreadable(folder / "absent", "No such file", TOPS_ERROR_IO);
  expect_unreadable(folder.path(), "is a directory", TOPS_ERROR_IO);
  expect_unreadable(FilledPipe(small_file()).path(), "must be a regular file", TOPS_ERROR_IO);
  expect_unreadable("", "path is empty", TOPS_ERROR_ARGUMENT);

  const std::string path = folder.write("in.safetensors", small_file());
  const Safetensors file = open_safetensors(path);
  const auto refuses = [](tops_error* error, const char* cause) {
    expect_error(error, TOPS_ERROR_ARGUMENT, "", cause);
  };
  tops_safetensors* opened = nullptr;
  Tensor x;
  const char* name = "x";
  refuses(tops_safetensors_open(nullptr, &opened), "path is null");
  refuses(tops_safetensors_open(path.c_str(), nullptr), "opened file is null");
  refuses(tops_safetensors_tensor(nullptr, name, x.slot()), "file is null");
  refuses(tops_safetensors_tensor(file.get(), nullptr, x.slot()), "name is null");
  refuses(tops_safetensors_tensor(file.get(), name, nullptr), "tensor is null");
  refuses(tops_safetensors_save(nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0), "path is null");
  refuses(tops_safetensors_save(path.c_str(), &name, nullptr, 1, nullptr, nullptr, 0), "tensors is null");
  refuses(tops_safetensors_save(path.c_str(), nullptr, nullptr, 0, &name, nullptr, 1), "values is null");
  refuses(tops_safetensors_save(path.c_str(), nullptr, nullptr, -1, nullptr, nullptr, 0), "negative count");

  CHECK(tops_safetensors_count(nullptr) == 0);
  CHECK(tops_safetensors_name(nullptr, 0) == nullptr);
  CHECK(tops_safetensors_has(nullptr, name) == 0);
  CHECK(tops_safetensors_has(file.get(), nullptr) == 0);
  CHECK(tops_safetensors_metadata_count(nullptr) == 0);
  CHECK(tops_safetensors_metadata_key(nullptr, 0) == nullptr);
  CHECK(tops_safetensors_metadata(nullptr, name) == nullptr);
  CHECK(tops_safetensors_metadata(file.get(), nullptr) == nullptr);
  tops_safetensors_release(nullptr);
}

// ---- Saving ----------------------------------------------------------------------------------------------

TEST_CASE("safetensors: a save puts the widest elements first, whatever the order given") {
  const ScratchFolder folder;
  const std::string path = folder / "out.safetensors";
  const Tensor flags = Tensor::of<uint8_t>({3}, {0, 2, 255}, TOPS_BOOL);
  const Tensor number = Tensor::of<int64_t>({}, {7});
  const Tensor none = Tensor::wrap(nullptr, TOPS_FLOAT32, {0, 2});
  const std::string expected =
      file_of(object({R"("__metadata__":{"a":"\"é\"\n","b":""})", entry("c", "I64", "", 0, 8),
                      entry("d", "I64", "", 8, 16), entry("b", "F32", "0,2", 16, 16),
                      entry("a", "BOOL", "3", 16, 19)}),
              bytes_of<int64_t>({7, 7}) + "\0\1\1"s);
  check(try_save(path, {"a", "b", "c", "d"}, {flags, none, number, number}, {"a", "b"}, {"\"é\"\n", ""}));
  CHECK(read_file(path) == expected);
  check(try_save(path, {"d", "c", "b", "a"}, {number, number, none, flags}, {"b", "a"}, {"", "\"é\"\n"}));
  CHECK(read_file(path) == expected);

  check(try_save(path, {}, {}));
  CHECK(read_file(path) == file_of("{}"));
  CHECK(names_of(open_safetensors(path)).empty());
}

TEST_CASE("safetensors: any strides are saved in row-major order") {
  const ScratchFolder folder;
  const Tensor x = Tensor::of({2, 3, 4}, counting<float>(24));
  const Strings names = {"permuted", "flipped", "stepped", "last", "repeated"};
  const Tensors views = {x.permute({2, 0, 1}), x.flip(1), x.slice(2, 1, 4, 2), x.slice(0, 1, 2),
                         x.broadcast({3, 2, 3, 4})};
  check(try_save(folder / "out.safetensors", names, views));
  const Safetensors file = open_safetensors(folder / "out.safetensors");
  for (size_t i = 0; i < names.size(); ++i) {
    CHECK(get(file, names[i]).shape() == views[i].shape());
    CHECK(get(file, names[i]).values<float>() == views[i].values<float>());
  }
}

TEST_CASE("safetensors: a save that fails leaves the old file and nothing else") {
  const ScratchFolder folder;
  const std::string path = folder.write("out.safetensors", "old");
  const Tensor x = Tensor::of({1000}, counting<float>(1000));
  const auto refuses = [&](tops_error* error, const char* cause, tops_code code = TOPS_ERROR_ARGUMENT) {
    expect_error(error, code, path, cause);
  };
  refuses(try_save(path, {"a", "b", "a"}, {x, x, x}), "two tensors are named 'a'");
  refuses(try_save(path, {"__metadata__"}, {x}), "tensor '__metadata__': the format keeps");
  refuses(try_save(path, {"a\xff"}, {x}), R"(the name "a\xff" is not UTF-8)");
  refuses(try_save(path, {"a", nullptr}, {x, x}), "names[1] is null");
  refuses(try_save(path, {"a", "b"}, {x, Tensor()}), "tensors[1] is null");
  refuses(try_save(path, {"a"}, {Tensor::scalar_int(1)}), "tensor 'a': it must be dense");
  refuses(try_save(path, {}, {}, {"k", "k"}, {"1", "2"}), "two metadata keys are named 'k'");
  refuses(try_save(path, {}, {}, {"k"}, {nullptr}), "values[0] is null");
  refuses(try_save(path, {}, {}, {"k"}, {"\xc3"}), "is not UTF-8");
  // Each of these characters is written as six.
  refuses(try_save(path, {}, {}, {"k"}, {std::string(size_t{1} << 24, '\1').c_str()}),
          "the limit is 100000000");
  const Tensor vast = x.slice(0, 0, 1).broadcast({int64_t{1} << 60});
  refuses(try_save(path, {"a", "b"}, {vast, vast}), "tensor 'b': its offset", TOPS_ERROR_SHAPE);

  // This one fails after the first tensor has been written.
  rlimit limit{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0);
  const rlimit small{6000, limit.rlim_max};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  tops_error* error = try_save(path, {"a", "b"}, {x, x});
  setrlimit(RLIMIT_FSIZE, &limit);
  refuses(error, "file size limit", TOPS_ERROR_IO);

  CHECK(read_file(path) == "old");
  CHECK(folder.entry_count() == 1);
}
