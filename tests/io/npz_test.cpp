// tests/python/test_npz.py exchanges archives with NumPy.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "files.h"
#include "support.h"
#include "support/scratch_folder.h"

namespace {

using namespace tops::client;
using namespace tops::test;
using namespace std::string_literals;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

std::string three() { return npy_of("3,") + bytes_of<float>({1, 2, 3}); }

void expect_unreadable(const std::string& path, const std::string& cause,
                       tops_code code = TOPS_ERROR_FORMAT) {
  tops_npz* file = nullptr;
  expect_error(tops_npz_open(path.c_str(), &file), code, path, cause);
  CHECK(Npz(file) == nullptr);
}

void expect_refused(const std::string& bytes, const std::string& cause) {
  expect_unreadable(ScratchFolder().write("in.npz", bytes), cause);
}

// The member x.npy is refused, and the one after it is not.
void expect_fails_alone(const Member& member, const std::string& cause, tops_code code = TOPS_ERROR_FORMAT) {
  const ScratchFolder folder;
  const std::string path = folder.write("in.npz", zip_of({member, {"good.npy", three()}}));
  const Npz file = open_npz(path);
  Tensor x;
  expect_error(tops_npz_tensor(file.get(), "x", x.slot()), code, path, cause);
  CHECK(get(file, "good").values<float>() == Floats{1, 2, 3});
}

tops_error* try_save(const std::string& path, const std::vector<const char*>& names, const Tensors& tensors,
                     bool compress = false) {
  const tops_npz_save_options options = {sizeof options, compress};
  return tops_npz_save(path.c_str(), names.data(), pointers_to(tensors).data(), count_of(names),
                       compress ? &options : nullptr);
}

}  // namespace

// ---- Loading ---------------------------------------------------------------------------------------------

TEST_CASE("npz: NumPy's archives load, stored or deflated") {
  CHECK(get(open_npz(FIXTURES "archive.npz"), "x").values<int16_t>() == counting<int16_t>(24));
  const Npz file = open_npz(FIXTURES "compressed.npz");
  CHECK(names_of(file) == Names{"x", "column_major", "é", "arr_0"});
  for (const char* name : {"x", "column_major"}) {
    const Tensor x = get(file, name);
    CHECK(x.shape() == Shape{2, 3, 4});
    CHECK(bytes_of(x) == bytes_of(counting<int16_t>(24)));
    CHECK(tops_tensor_is_read_only(x.get()) == 1);
    const Tensor described = Tensor::make(tops_npz_describe, file.get(), name);
    CHECK(described.shape() == x.shape());
    CHECK(described.dtype() == TOPS_INT16);
    CHECK(tops_tensor_data(described.get()) == nullptr);
  }
  CHECK(get(file, "é").shape() == Shape{3, 0});
  CHECK(get(file, "arr_0").values<float>() == Floats{2.5});
  CHECK(tops_npz_has(file.get(), "x") == 1);
  CHECK(tops_npz_has(file.get(), "x.npy") == 0);
  Tensor x;
  expect_error(tops_npz_tensor(file.get(), "arr0", x.slot()), TOPS_ERROR_NOT_FOUND, "compressed.npz",
               "did you mean 'arr_0'");
}

TEST_CASE("npz: what other programs add to an archive is passed over") {
  const ScratchFolder folder;
  const std::vector<Member> members = {{"arrays/", ""},
                                       {"arrays/x.npy", three(), deflate_block(three())},
                                       {"__MACOSX/arrays/._x.npy", "attributes"}};
  const Npz file = open_npz(folder.write("in.npz", zip_of(members, std::string(UINT16_MAX, 'c'))));
  CHECK(names_of(file) == Names{"arrays/x"});
  CHECK(get(file, "arrays/x").values<float>() == Floats{1, 2, 3});
}

TEST_CASE("npz: a member that cannot be had fails alone") {
  const std::string content = three();
  std::string flipped = content;
  flipped.back() ^= 1;
  expect_fails_alone({"x.npy", read_file(FIXTURES "objects.npy")}, "pickled Python objects", TOPS_ERROR_TYPE);
  expect_fails_alone({"x", "some notes"}, "tensor 'x': it is not a .npy file");
  expect_fails_alone({"x.npy", ""}, "is empty");
  expect_fails_alone({"x.npy", content + content}, "but more bytes follow");
  expect_fails_alone({"x.npy", npy_of("4,") + bytes_of<float>({1, 2, 3})}, "takes 16 bytes, but 12 follow");
  expect_fails_alone({"x.npy", content, deflate_block(flipped)}, "checksum is wrong");
  expect_fails_alone({.name = "x.npy", .content = content, .deflated = flipped, .method = 0},
                     "checksum is wrong");
  expect_fails_alone({"x.npy", content, deflate_block(content + "more")}, "holds more than its size");
  expect_fails_alone({"x.npy", content, deflate_block(content.substr(0, content.size() - 1))}, "holds less");
  expect_fails_alone({"x.npy", content, deflate_block(content).substr(0, 40)}, "it is cut short");
  expect_fails_alone({"x.npy", content, "\7"}, "cannot be inflated");
}

TEST_CASE("npz: an archive that cannot be read is refused with the cause") {
  const Member x = {"x.npy", three()};
  expect_refused("", "is empty");
  expect_refused("1,2,3\n", R"(starts with "1,2,3)");
  expect_refused(three(), "but a .npy file");
  expect_refused(zip_of({{"model/data.pkl", "\x80"}, {"model/data/0", ""}}), "a PyTorch checkpoint");
  expect_refused(zip_of({{"notes.txt", "text"}}), "no .npy file in it; its first member is 'notes.txt'");
  expect_refused(zip_of({{.name = "x.npy", .content = three(), .flags = 1}}),
                 "member 'x.npy': it is encrypted");
  expect_refused(zip_of({{.name = "x.npy", .content = three(), .method = 12}}), "by method 12");
  expect_refused(zip_of({x, x}), "two tensors are named 'x'");
  expect_refused(zip_of({{"\xff.npy", three()}}), "is not UTF-8");
  expect_refused(zip_of({{"x\0y.npy"s, three()}}), "null character");
  expect_refused(zip_of({{.name = "x.npy", .content = three(), .size = 1000}}), "cannot hold the 1000");
  expect_refused(zip_of({{.name = "x.npy", .content = three(), .offset = 1000}}), "the offset is 1000");
  expect_refused(zip_of({x, {.name = "y.npy", .content = three(), .offset = 0}}), "overlaps");
  std::string split = zip_of({x});
  split[split.size() - 18] = 1;
  expect_refused(split, "split into several files");

  const ScratchFolder folder;
  expect_unreadable(folder / "absent", "No such file", TOPS_ERROR_IO);
  expect_unreadable(FilledPipe(zip_of({x})).path(), "must be a regular file", TOPS_ERROR_IO);
}

TEST_CASE("npz: an archive that is cut anywhere is refused as truncated") {
  const std::string whole = read_file(FIXTURES "archive.npz");
  for (size_t length = 2; length < whole.size(); length += 7)
    expect_refused(whole.substr(0, length), "truncated");
  expect_refused(whole.substr(0, whole.size() - 1), "truncated");
}

TEST_CASE("npz: null arguments are refused") {
  const Npz file = open_npz(FIXTURES "archive.npz");
  const auto refuses = [](tops_error* error, const char* cause) {
    expect_error(error, TOPS_ERROR_ARGUMENT, "", cause);
  };
  tops_npz* opened = nullptr;
  Tensor x;
  const tops_npz_save_options unsized = {};
  refuses(tops_npz_open(nullptr, &opened), "path is null");
  refuses(tops_npz_open("a", nullptr), "opened file is null");
  refuses(tops_npz_tensor(nullptr, "x", x.slot()), "file is null");
  refuses(tops_npz_describe(file.get(), nullptr, x.slot()), "name is null");
  refuses(tops_npz_save("a", nullptr, nullptr, 1, nullptr), "is null but its count is 1");
  refuses(tops_npz_save("a", nullptr, nullptr, 0, &unsized), "set its size field");
  CHECK(tops_npz_count(nullptr) == 0);
  CHECK(tops_npz_name(nullptr, 0) == nullptr);
  CHECK(tops_npz_name(file.get(), 1) == nullptr);
  CHECK(tops_npz_has(file.get(), nullptr) == 0);
  tops_npz_release(nullptr);
}

// ---- Saving ----------------------------------------------------------------------------------------------

TEST_CASE("npz: any strides are saved, in the order given") {
  const bool compress = GENERATE(false, true);
  const ScratchFolder folder;
  const std::string path = folder / "out.npz";
  const Tensor x = Tensor::of({2, 3, 4}, counting<float>(24));
  const std::vector<const char*> names = {"permuted", "", "a/b.npy", "none", "many"};
  const Tensors views = {x.permute({2, 0, 1}), x.flip(1), x, Tensor::wrap(nullptr, TOPS_FLOAT32, {0, 2}),
                         x.broadcast({5000, 2, 3, 4})};
  check(try_save(path, names, views, compress));
  CHECK((read_file(path).size() < 10000) == compress);
  const Npz file = open_npz(path);
  CHECK(names_of(file) == Names(names.begin(), names.end()));
  for (size_t i = 0; i < names.size(); ++i) {
    CHECK(get(file, names[i]).shape() == views[i].shape());
    CHECK((get(file, names[i]).values<float>() == views[i].values<float>()));
  }
  check(try_save(path, {}, {}, compress));
  CHECK(read_file(path) == zip_of({}));
  CHECK(names_of(open_npz(path)).empty());
}

TEST_CASE("npz: a save that fails leaves the old file and nothing else") {
  const ScratchFolder folder;
  const std::string path = folder.write("out.npz", "old");
  const Tensor x = Tensor::of<float>({1}, {1});
  const auto refuses = [&](tops_error* error, const char* cause) {
    expect_error(error, TOPS_ERROR_ARGUMENT, path, cause);
  };
  refuses(try_save(path, {"a", "b", "a"}, {x, x, x}), "two tensors are named 'a'");
  refuses(try_save(path, {"a\xff"}, {x}), "is not UTF-8");
  refuses(try_save(path, {"a", nullptr}, {x, x}), "names[1] is null");
  refuses(try_save(path, {"a"}, {Tensor::scalar_int(1)}), "tensor 'a': it must be dense");
  refuses(try_save(path, {"a", std::string(65532, 'n').c_str()}, {x, x}), "the limit is 65535");
  CHECK(read_file(path) == "old");
  CHECK(folder.entry_count() == 1);
}
