// The files in data/ were written by NumPy: see make_fixtures.py.
#include <sys/resource.h>
#include <sys/stat.h>
#include <tensorops/io.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <limits>

#include "client/handles.h"
#include "support.h"
#include "support/scratch_folder.h"

namespace {

using namespace tops::client;
using namespace tops::test;
using namespace std::string_literals;
namespace fs = std::filesystem;

Tensor load(const std::string& path) { return Tensor::make(tops_npy_load, path.c_str()); }
void save(const std::string& path, const Tensor& tensor) { check(tops_npy_save(path.c_str(), tensor.get())); }
std::string fixture(const std::string& name) { return FIXTURES + name + ".npy"; }

// A version 1.0 file, put together without the library.
std::string npy(const std::string& header, const std::string& elements = "") {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size() % 256) + static_cast<char>(header.size() / 256) +
         header + elements;
}

std::string dictionary(const std::string& descr, const std::string& shape, const char* fortran = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
}

void expect_unreadable(const std::string& path, tops_code code, const std::string& cause) {
  Tensor tensor;
  expect_error(tops_npy_load(path.c_str(), tensor.slot()), code, path, cause);
  CHECK(tensor.get() == nullptr);
}

void expect_unwritable(const std::string& path, const Tensor& tensor, tops_code code,
                       const std::string& cause) {
  expect_error(tops_npy_save(path.c_str(), tensor.get()), code, path, cause);
}

struct Sample {
  tops_dtype dtype;
  std::string bytes;
};

template <class T> Sample integers() {
  using Limits = std::numeric_limits<T>;
  return {kDtypeOf<T>, bytes_of<T>({0, 1, 2, 100, Limits::min(), Limits::max()})};
}

template <class T> Sample floats() {
  return {kDtypeOf<T>, bytes_of<T>({0.0, -0.0, 1.5, -2.0, 65504.0, std::numeric_limits<T>::infinity()})};
}

std::vector<Sample> samples() {
  return {{TOPS_BOOL, "\1\0\0\1\1\0"s},
          integers<int8_t>(),
          integers<int16_t>(),
          integers<int32_t>(),
          integers<int64_t>(),
          integers<uint8_t>(),
          integers<uint16_t>(),
          integers<uint32_t>(),
          integers<uint64_t>(),
          {TOPS_FLOAT16, bytes_of<uint16_t>({0, 0x8000, 0x3e00, 0xc000, 0x7bff, 0x7c00})},
          floats<float>(),
          floats<double>()};
}

}  // namespace

// ---- Loading ---------------------------------------------------------------------------------------------

TEST_CASE("every shared type loads from both byte orders, and saves as NumPy does") {
  const ScratchFolder folder;
  for (const Sample& sample : samples()) {
    const std::string name = tops_dtype_name(sample.dtype);
    if (tops_dtype_enabled(sample.dtype) == 0) {
      expect_unreadable(fixture(name), TOPS_ERROR_TYPE, "TENSOROPS_DTYPES");
      continue;
    }
    for (const std::string& file : {name, tops_dtype_size(sample.dtype) > 1 ? name + "_big_endian" : name}) {
      CAPTURE(file);
      const Tensor tensor = load(fixture(file));
      CHECK(tensor.dtype() == sample.dtype);
      CHECK(tensor.shape() == Shape{2, 3});
      CHECK(bytes_of(tensor) == sample.bytes);
      save(folder / "out.npy", tensor);
      CHECK(read_file(folder / "out.npy") == read_file(fixture(name)));
    }
  }
}

TEST_CASE("later versions and column-major files load as row-major tensors") {
  for (const char* name : {"version_2", "version_3", "column_major", "column_major_big_endian"}) {
    CAPTURE(name);
    const Tensor tensor = load(fixture(name));
    CHECK(tensor.shape() == Shape{2, 3, 4});
    CHECK(bytes_of(tensor) == bytes_of(counting<int16_t>(24)));
  }
}

TEST_CASE("rank 0, rank 1 and empty arrays load and save") {
  const ScratchFolder folder;
  CHECK(load(fixture("rank_0")).values<float>() == std::vector{2.5F});
  CHECK(load(fixture("rank_1")).values<float>() == std::vector{1.0F, 2.0F, 3.0F});
  CHECK(load(fixture("no_elements")).shape() == Shape{3, 0, 2});
  for (const char* name : {"rank_0", "rank_1", "no_elements"}) {
    save(folder / "out.npy", load(fixture(name)));
    CHECK(read_file(folder / "out.npy") == read_file(fixture(name)));
  }
}

TEST_CASE("headers load however they are spelled") {
  const ScratchFolder folder;
  const std::string elements = bytes_of<float>({1, 2, 3});
  for (const std::string& header : {
           "{'descr':'<f4','fortran_order':False,'shape':(3,)}"s,
           R"({"shape": [3], "fortran_order": false, "descr": "<f4"})"s,
           "{u'descr': u'<f4', u'fortran_order': False, u'shape': (3L,), }      \n"s,
           " {\r\n\t'descr' : '<f4' ,\n 'fortran_order' : True , 'shape' : ( 3 , ) }\0\0\0\n"s,
           dictionary("<f4", "(3)"),
           dictionary("f4", "(3,)"),
           dictionary("=f4", "(3,)"),
           dictionary("|f4", "(3,)"),
           dictionary("<f", "(3,)"),
           dictionary("float32", "(3,)"),
           dictionary("<f4", "(3,)") + std::string(60000, ' '),
       }) {
    CAPTURE(header);
    const Tensor tensor = load(folder.write("in.npy", npy(header, elements)));
    CHECK(tensor.dtype() == TOPS_FLOAT32);
    CHECK(tensor.shape() == Shape{3});
    CHECK(bytes_of(tensor) == elements);
  }
}

TEST_CASE("a malformed or absurd header is refused with its cause") {
  const ScratchFolder folder;
  const auto refuses = [&](const std::string& bytes, const char* cause, tops_code code = TOPS_ERROR_FORMAT) {
    expect_unreadable(folder.write("in.npy", bytes), code, cause);
    expect_unreadable(FilledPipe(bytes).path(), code, cause);
  };
  refuses("", "is empty");
  refuses("1,2,3\n4,5,6\n", R"(starts with "1,2,3\x0a4)");
  refuses("\x1f\x8b\x08", "gzip");
  refuses("\x93NUMPY\4\0\0\0"s, "version is 4.0");
  refuses("\x93NUMPY\1\1\0\0"s, "version is 1.1");
  refuses("\x93NUMPY\2\0\xff\xff\xff\xff"s, "4294967295 bytes");
  refuses(npy(""), "expected \"{\"");
  refuses(npy("{'descr': '<f4"), "quoted string");
  refuses(npy("{'descr': '<f4' 'shape': ()}"), "expected \"}\"");
  refuses(npy("{'descr': '<f4', 'shape': ()}"), "no 'fortran_order'");
  refuses(npy("{'fortran_order': False, 'shape': ()}"), "no 'descr'");
  refuses(npy("{'descr': '<f4', 'fortran_order': False}"), "no 'shape'");
  refuses(npy("{'shape': (), 'shape': (1,)}"), "repeated key, \"shape\"");
  refuses(npy("{'strides': ()}"), "\"strides\"");
  refuses(npy(dictionary("<f4", "()") + "x"), "nothing after");
  refuses(npy(dictionary("<f4", "()", "1")), "True or False");
  refuses(npy(dictionary("<f3", "()")), "\"<f3\"");
  refuses(npy(dictionary("\xff\n", "()")), R"("\xff\x0a")");
  refuses(npy(dictionary("<f16", "()")), "long doubles", TOPS_ERROR_TYPE);
  refuses(npy(dictionary("<V2", "()")), "bfloat16", TOPS_ERROR_TYPE);
  refuses(npy(dictionary("<f1", "()")), "8-bit floats", TOPS_ERROR_TYPE);
  refuses(npy(dictionary("<f4", "(2.5,)")), "\".5");
  refuses(npy(dictionary("<f4", "(-1,)")), "an extent");
  refuses(npy(dictionary("<f4", "(9223372036854775808,)")), "an extent");
  refuses(npy(dictionary("<f4", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)")), "16 axes", TOPS_ERROR_SHAPE);
  refuses(npy(dictionary("<f4", "(4294967296, 4294967296)")), "overflows", TOPS_ERROR_SHAPE);
  refuses(npy(dictionary("<f4", "(4611686018427387904,)")), "overflows", TOPS_ERROR_SHAPE);
  // Had the tensor been allocated first, this would be a memory error.
  refuses(npy(dictionary("<f4", "(1000000000, 1000000000)"), "abcd"), "truncated");
  refuses(npy(dictionary("<f4", "(1,)"), "abcdefgh"), "more bytes");
}

TEST_CASE("a file that is cut anywhere is refused as truncated") {
  const ScratchFolder folder;
  for (const char* name : {"float32", "version_2"}) {
    const std::string whole = read_file(fixture(name));
    for (size_t length = 1; length < whole.size(); ++length) {
      expect_unreadable(folder.write("in.npy", whole.substr(0, length)), TOPS_ERROR_FORMAT, "truncated");
    }
  }
}

TEST_CASE("what NumPy saves but a tensor cannot hold is named") {
  expect_unreadable(fixture("complex"), TOPS_ERROR_TYPE, "complex long doubles");
  expect_unreadable(fixture("strings"), TOPS_ERROR_TYPE, "holds strings");
  expect_unreadable(fixture("dates"), TOPS_ERROR_TYPE, "holds dates");
  expect_unreadable(fixture("structured"), TOPS_ERROR_TYPE, "named fields");
  expect_unreadable(fixture("objects"), TOPS_ERROR_TYPE, "pickled");
  expect_unreadable(FIXTURES "archive.npz", TOPS_ERROR_FORMAT, "zip archive");
  expect_unreadable(FIXTURES "list.pickle", TOPS_ERROR_FORMAT, "Python pickle");
}

TEST_CASE("bad paths and null arguments are refused") {
  const ScratchFolder folder;
  Tensor tensor = load(fixture("rank_1"));
  expect_unreadable(folder / "absent.npy", TOPS_ERROR_IO, "No such file");
  expect_unreadable(folder.path(), TOPS_ERROR_IO, "is a directory");
  expect_error(tops_npy_load(nullptr, tensor.slot()), TOPS_ERROR_ARGUMENT, "", "path");
  expect_error(tops_npy_load("x.npy", nullptr), TOPS_ERROR_ARGUMENT, "", "tensor");
  expect_error(tops_npy_save(nullptr, tensor.get()), TOPS_ERROR_ARGUMENT, "", "path");
  expect_error(tops_npy_save((folder / "x.npy").c_str(), nullptr), TOPS_ERROR_ARGUMENT, "", "tensor");
}

TEST_CASE("a pipe loads, and so does the first of several appended arrays") {
  const ScratchFolder folder;
  const std::string two = read_file(fixture("column_major")) + read_file(fixture("rank_1"));
  CHECK(load(folder.write("in.npy", two)).values<int16_t>() == counting<int16_t>(24));
  CHECK(load(FilledPipe(two).path()).values<int16_t>() == counting<int16_t>(24));
}

TEST_CASE("any nonzero byte is a true bool, and only 0 and 1 are written") {
  const ScratchFolder folder;
  std::string raw = "\0\2\xff"s;
  CHECK(bytes_of(load(folder.write("in.npy", npy(dictionary("|b1", "(3,)"), raw)))) == "\0\1\1"s);
  save(folder / "out.npy", Tensor::wrap(raw.data(), TOPS_BOOL, {3}));
  CHECK(read_file(folder / "out.npy").ends_with("\n\0\1\1"s));
}

// ---- Saving ----------------------------------------------------------------------------------------------

TEST_CASE("any strides are saved in row-major order") {
  const ScratchFolder folder;
  const Tensor x = Tensor::of({2, 3, 4}, counting<int32_t>(24));
  for (const Tensor& view :
       {x.permute({2, 0, 1}), x.flip(1), x.slice(2, 1, 4, 2), x.broadcast({3, 2, 3, 4})}) {
    save(folder / "out.npy", view);
    const Tensor back = load(folder / "out.npy");
    CHECK(back.shape() == view.shape());
    CHECK(back.values<int32_t>() == view.values<int32_t>());
  }
}

TEST_CASE("arrays larger than the buffer are rearranged piece by piece") {
  const ScratchFolder folder;
  const std::vector<int64_t> values = counting<int64_t>(size_t{3} * 1100003);
  for (const Shape& shape : {Shape{3, 1100003}, Shape{1100003, 3}}) {
    const Tensor transposed = Tensor::of(shape, values).permute({1, 0});
    const std::string expected = bytes_of(transposed.values<int64_t>());
    const std::string extents = '(' + std::to_string(shape[1]) + ',' + std::to_string(shape[0]) + ')';
    // As plain bools, so that a failure does not print megabytes.
    const bool loaded =
        bytes_of(load(folder.write("in.npy", npy(dictionary("<i8", extents, "True"), bytes_of(values))))) ==
        expected;
    save(folder / "out.npy", transposed);
    const bool saved = read_file(folder / "out.npy").substr(128) == expected;
    CHECK(loaded);
    CHECK(saved);
  }
}

TEST_CASE("a save that fails leaves the old file and nothing else") {
  const ScratchFolder folder;
  const std::string path = folder.write("out.npy", "old");
  const Tensor x = Tensor::of({1000}, counting<float>(1000));
  expect_unwritable(path, Tensor::create(TOPS_BFLOAT16, {2}), TOPS_ERROR_TYPE, "no bfloat16");
  expect_unwritable(path, Tensor::create(TOPS_FLOAT8_E4M3FN, {2}), TOPS_ERROR_TYPE, "no float8_e4m3fn");
  expect_unwritable(path, Tensor::create(TOPS_FLOAT8_E5M2, {2}), TOPS_ERROR_TYPE, "no float8_e5m2");
  expect_unwritable(path, Tensor::shape_only(TOPS_FLOAT32, {2}), TOPS_ERROR_ARGUMENT, "dense");
  expect_unwritable(folder / "absent/out.npy", x, TOPS_ERROR_IO, "No such file");
  expect_unwritable(folder.path(), x, TOPS_ERROR_IO, "is a directory");

  // This one fails after the header has been written.
  rlimit limit{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0);
  const rlimit small{1000, limit.rlim_max};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  tops_error* error = tops_npy_save(path.c_str(), x.get());
  setrlimit(RLIMIT_FSIZE, &limit);
  expect_error(error, TOPS_ERROR_IO, path, "file size limit");

  CHECK(read_file(path) == "old");
  CHECK(folder.entry_count() == 1);
}

TEST_CASE("a save replaces the file instead of writing into it") {
  const ScratchFolder folder;
  std::ifstream reader(folder.write("out.npy", "old"));
  save(folder / "out.npy", load(fixture("rank_1")));
  CHECK(std::string(std::istreambuf_iterator<char>(reader), {}) == "old");
  CHECK(read_file(folder / "out.npy") == read_file(fixture("rank_1")));
  CHECK(folder.entry_count() == 1);
}

TEST_CASE("a save goes through symbolic links") {
  const ScratchFolder folder;
  const Tensor x = load(fixture("rank_1"));
  fs::create_directory(folder / "inner");
  fs::create_symlink("../target.npy", folder / "inner/second");
  fs::create_symlink(folder / "inner/second", folder / "first");
  for (const char* target : {"dangling", "existing"}) {
    CAPTURE(target);
    save(folder / "first", x);
    CHECK(fs::is_symlink(folder / "first"));
    CHECK(fs::is_symlink(folder / "inner/second"));
    CHECK(read_file(folder / "target.npy") == read_file(fixture("rank_1")));
    folder.write("target.npy", "old");
  }
  fs::create_symlink("loop", folder / "loop");
  expect_unwritable(folder / "loop", x, TOPS_ERROR_IO, "symbolic links");
}

TEST_CASE("a save respects permissions and special files") {
  const ScratchFolder folder;
  const Tensor x = load(fixture("rank_1"));
  const std::string path = folder / std::string(255, 'n');
  const mode_t old_mask = umask(027);
  save(path, x);
  umask(old_mask);
  CHECK(fs::status(path).permissions() == fs::perms{0640});

  fs::permissions(path, fs::perms{0604});
  save(path, x);
  CHECK(fs::status(path).permissions() == fs::perms{0604});

  fs::permissions(path, fs::perms{0444});
  if (geteuid() != 0) expect_unwritable(path, x, TOPS_ERROR_IO, "Permission denied");

  REQUIRE(mkfifo((folder / "fifo").c_str(), 0600) == 0);
  expect_unwritable(folder / "fifo", x, TOPS_ERROR_IO, "not a regular file");
  CHECK(fs::is_fifo(folder / "fifo"));
}

TEST_CASE("some rows are what a slice of the whole has, in either axis order") {
  const ScratchFolder folder;
  std::string elements;
  for (int n = 0; n < 5 * 3 * 2; ++n) elements += {'\0', static_cast<char>(n)};
  for (const char* order : {"False", "True"}) {
    const std::string path = folder.write(
        "rows.npy", npy("{'descr': '>i2', 'fortran_order': "s + order + ", 'shape': (5, 3, 2)}\n", elements));
    const Tensor whole = load(path);
    const Tensor described = Tensor::make(tops_npy_describe, path.c_str());
    CHECK(tops_tensor_kind(described.get()) == TOPS_KIND_SHAPE);
    CHECK(described.shape() == Shape{5, 3, 2});
    for (int64_t start = 0; start <= 5; ++start) {
      for (int64_t stop = start; stop <= 5; ++stop) {
        const Tensor rows = Tensor::make(tops_npy_load_rows, path.c_str(), start, stop);
        CHECK(rows.shape() == Shape{stop - start, 3, 2});
        CHECK(rows.values<int16_t>() == whole.slice(0, start, stop).values<int16_t>());
      }
    }
    for (const auto& [start, stop] : {std::pair<int64_t, int64_t>{-1, 2}, {3, 2}, {0, 6}})
      CHECK_THROWS_AS(Tensor::make(tops_npy_load_rows, path.c_str(), start, stop), Error);
  }
  for (const std::string& wrong : {elements.substr(1), elements + "x"}) {
    const std::string path =
        folder.write("wrong.npy", npy("{'descr': '<i2', 'fortran_order': False, 'shape': (30,)}\n", wrong));
    CHECK_THROWS_AS(Tensor::make(tops_npy_describe, path.c_str()), Error);
    CHECK_THROWS_AS(Tensor::make(tops_npy_load_rows, path.c_str(), int64_t{0}, int64_t{1}), Error);
  }
}
