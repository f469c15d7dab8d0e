// The files here are put together by hand. tests/model/test_gguf.py exchanges them with the format's own
// package, and with llama.cpp.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "io/gguf_files.h"
#include "support.h"
#include "support/scratch_folder.h"

namespace {

using namespace tops::client;
using namespace tops::test;
using namespace tops::test::gguf;
using namespace std::string_literals;

using Strings = std::vector<std::string>;
using Writer = Owned<tops_gguf_writer, tops_gguf_writer_release>;

const std::string kSixFloats = bytes_of<float>({1, 2, 3, 4, 5, 6});
const std::string kFourBlocks = bytes_of(counting<uint8_t>(size_t{4} * 34));

std::string nested(int depth) {
  std::string bytes;
  for (int i = 1; i < depth; ++i) bytes += array(TOPS_GGUF_ARRAY, 1);
  return pair("deep", TOPS_GGUF_ARRAY, bytes + array(TOPS_GGUF_INT8, 0));
}

// Neither list is in sorted order.
std::string sample(size_t alignment = 32) {
  Strings pairs = {
      pair("u8", TOPS_GGUF_UINT8, "\xff"),
      pair("i8", TOPS_GGUF_INT8, "\xff"),
      pair("u16", TOPS_GGUF_UINT16, "\xfe\xff"),
      pair("i16", TOPS_GGUF_INT16, "\xfe\xff"),
      pair("u32", TOPS_GGUF_UINT32, u32(-3)),
      pair("i32", TOPS_GGUF_INT32, u32(-3)),
      pair("u64", TOPS_GGUF_UINT64, u64(uint64_t{1} << 63)),
      pair("i64", TOPS_GGUF_INT64, u64(-4)),
      pair("f32", TOPS_GGUF_FLOAT32, bytes_of<float>({0.5})),
      pair("f64", TOPS_GGUF_FLOAT64, bytes_of<double>({0.1})),
      pair("yes", TOPS_GGUF_BOOL, "\1"),
      pair("é", TOPS_GGUF_STRING, text("a\0\xff"s)),
      pair("words", TOPS_GGUF_ARRAY, array(TOPS_GGUF_STRING, 2) + text("") + text(std::string(70'000, 'w'))),
      pair("lists", TOPS_GGUF_ARRAY,
           array(TOPS_GGUF_ARRAY, 2) + array(TOPS_GGUF_STRING, 0) + array(TOPS_GGUF_INT16, 2) +
               bytes_of<int16_t>({7, -8})),
      nested(8)};
  if (alignment != 32) pairs.push_back(pair("general.alignment", TOPS_GGUF_UINT32, u32(alignment)));
  const std::string x = padded(kSixFloats, alignment);
  const std::string blocks = padded(kFourBlocks, alignment);
  return header(
             pairs,
             {entry("x", {3, 2}, kF32, 0), entry("none", {0, 5}, kF32, x.size()),
              entry("blocks", {64, 1, 2}, kQ8_0, x.size()), entry("one", {}, kF32, x.size() + blocks.size())},
             alignment) +
         x + blocks + padded(bytes_of<float>({9}), alignment);
}

void expect_unreadable(const std::string& path, const std::string& cause,
                       tops_code code = TOPS_ERROR_FORMAT) {
  tops_gguf* file = nullptr;
  expect_error(tops_gguf_open(path.c_str(), &file), code, path, cause);
  CHECK(Gguf(file) == nullptr);
}

void refuses(const std::string& bytes, const std::string& cause) {
  expect_unreadable(ScratchFolder().write("in.gguf", bytes), cause);
}

void expect_unsaved(const GgufLists& lists, tops_code code, const std::string& cause,
                    const std::string& name = "out.gguf") {
  const ScratchFolder folder;
  const std::string path = folder.write(name, "old");
  expect_error(lists.save(path), code, path, cause);
  CHECK(read_file(path) == "old");
  CHECK(folder.entry_count() == 1);
}

tops_gguf_value value_of(tops_gguf_type type, const void* items, int64_t count = 1, bool is_array = false) {
  return {sizeof(tops_gguf_value), type, is_array, count, items, nullptr};
}

std::string part_name(int number, int count) {
  return "m-0000" + std::to_string(number) + "-of-0000" + std::to_string(count) + ".gguf";
}

// With one tensor of six floats.
std::string part(const std::string& name, int number, int count, int tensors) {
  return header({pair("split.no", TOPS_GGUF_UINT16, little_endian(number, 2)),
                 pair("split.count", TOPS_GGUF_UINT16, little_endian(count, 2)),
                 pair("split.tensors.count", TOPS_GGUF_INT32, u32(tensors))},
                {entry(name, {6}, kF32, 0)}) +
         padded(kSixFloats);
}

}  // namespace

// ---- Reading ---------------------------------------------------------------------------------------------

TEST_CASE("a GGUF file's tensors are row-major constants, in the file's order") {
  std::string bytes = sample(GENERATE(8, 32, 4096));
  bytes[4] = GENERATE('\2', '\3');
  Gguf file = open_gguf(ScratchFolder().write("in.gguf", bytes));
  const GgufLists lists(file);
  CHECK(Strings(lists.names.begin(), lists.names.end()) == Strings{"x", "none", "blocks", "one"});
  CHECK(tops_gguf_count(file.get()) == 4);
  CHECK(tops_gguf_has(file.get(), "one") == 1);
  CHECK(tops_gguf_has(file.get(), "two") == 0);
  CHECK(lists.formats[0] == nullptr);
  CHECK(lists.formats[2] == "q8_0"s);
  CHECK(Tensor::make(tops_gguf_describe, file.get(), "blocks").shape() == Shape{2, 1, 68});
  Tensor none;
  expect_error(tops_gguf_tensor(file.get(), "block", none.slot()), TOPS_ERROR_NOT_FOUND, "in.gguf",
               "did you mean 'blocks'");
  CHECK(get(file, "x").data<float>() == lists.tensors[0].data<float>());

  file.reset();
  CHECK(tops_tensor_is_constant(lists.tensors[2].get()) == 1);
  CHECK(lists.tensors[0].shape() == Shape{2, 3});
  CHECK(bytes_of(lists.tensors[0]) == kSixFloats);
  CHECK(lists.tensors[1].shape() == Shape{5, 0});
  CHECK(lists.tensors[2].dtype() == TOPS_UINT8);
  CHECK(bytes_of(lists.tensors[2]) == kFourBlocks);
  CHECK(lists.tensors[3].values<float>() == std::vector<float>{9});
}

TEST_CASE("GGUF metadata is read as integers, floats, strings and arrays") {
  const Gguf file = open_gguf(ScratchFolder().write("in.gguf", sample()));
  const auto value = [&](const char* key) { return tops_gguf_metadata(file.get(), key); };
  CHECK(tops_gguf_metadata_count(file.get()) == 15);
  CHECK(tops_gguf_metadata_key(file.get(), 1) == "i8"s);

  int64_t integer = 0;
  const std::vector<std::pair<const char*, int64_t>> integers = {
      {"u8", 255},         {"i8", -1},  {"u16", 65534}, {"i16", -2},
      {"u32", 4294967293}, {"i32", -3}, {"i64", -4},    {"yes", 1}};
  for (const auto& [key, expected] : integers) {
    CHECK(tops_gguf_value_int(value(key), 0, &integer) == 1);
    CHECK(integer == expected);
  }
  for (const char* key : {"u64", "f32", "é", "lists", "absent"})
    CHECK(tops_gguf_value_int(value(key), 0, &integer) == 0);
  for (const int64_t index : {-1, 1}) CHECK(tops_gguf_value_int(value("u8"), index, &integer) == 0);
  CHECK(integer == 1);

  double number = 0;
  const std::vector<std::pair<const char*, double>> floats = {
      {"f32", 0.5}, {"f64", 0.1}, {"u64", 0x1p63}, {"i8", -1}};
  for (const auto& [key, expected] : floats) {
    CHECK(tops_gguf_value_float(value(key), 0, &number) == 1);
    CHECK(number == expected);
  }
  CHECK(tops_gguf_value_float(value("yes"), 0, &number) == 0);

  CHECK(std::string(tops_gguf_value_string(value("é"), 0, &integer), 4) == "a\0\xff\0"s);
  CHECK(integer == 3);
  CHECK(value("é")->is_array == 0);
  CHECK(tops_gguf_value_string(value("words"), 0, nullptr) == ""s);
  CHECK(tops_gguf_value_string(value("words"), 1, nullptr) == std::string(70'000, 'w'));
  CHECK(tops_gguf_value_string(value("words"), 2, nullptr) == nullptr);
  CHECK(tops_gguf_value_string(value("u8"), 0, nullptr) == nullptr);

  CHECK(tops_gguf_value_array(value("lists"), 0)->count == 0);
  CHECK(tops_gguf_value_int(tops_gguf_value_array(value("lists"), 1), 1, &integer) == 1);
  CHECK(integer == -8);
  CHECK(tops_gguf_value_array(value("words"), 0) == nullptr);
}

TEST_CASE("GGUF's getters take null") {
  CHECK(tops_gguf_count(nullptr) + tops_gguf_metadata_count(nullptr) + tops_gguf_has(nullptr, "x") == 0);
  CHECK(tops_gguf_name(nullptr, 0) == nullptr);
  CHECK(tops_gguf_format(nullptr, "x") == nullptr);
  CHECK(tops_gguf_metadata(nullptr, "x") == nullptr);
  CHECK(tops_gguf_block_elements(nullptr) + tops_gguf_block_bytes("float32") == 0);
  CHECK(tops_gguf_block_elements("iq2_xxs") == 256);
  CHECK(tops_gguf_block_bytes("iq2_xxs") == 66);
}

TEST_CASE("a GGUF file may lack its last padding, but nothing else") {
  const ScratchFolder folder;
  const std::string bytes =
      header({pair("k", TOPS_GGUF_STRING, text("v"))}, {entry("x", {6}, kF32, 0)}) + kSixFloats;
  CHECK(bytes_of(get(open_gguf(folder.write("in.gguf", bytes)), "x")) == kSixFloats);
  CHECK(tops_gguf_count(open_gguf(folder.write("in.gguf", start(0, 0))).get()) == 0);
  for (size_t size = 1; size < bytes.size(); ++size) refuses(bytes.substr(0, size), "truncated");
  refuses(padded(bytes) + "!", "too long: no tensor has its last 1 bytes");
}

TEST_CASE("what is not a GGUF file that can be read is named") {
  refuses("", "the file is empty");
  refuses("version https://git-lfs.github.com/spec/v1\n", "git lfs pull");
  refuses("tjgg" + u32(3), "GGML files");
  refuses("GGUF" + u32(1) + u64(0), "version 1, and only versions 2 and 3");
  refuses("GGUF" + u32(4) + u64(0) + u64(0), "version 4");
  refuses("GGUF\0\0\0\3"s + u64(0) + u64(0), "big-endian");
  expect_unreadable(FilledPipe(start(0, 0)).path(), "regular file", TOPS_ERROR_IO);
}

TEST_CASE("bad GGUF metadata is refused") {
  const std::string yes = pair("k", TOPS_GGUF_BOOL, "\1");
  refuses(header({yes, yes}), "two metadata keys are named 'k'");
  refuses(header({pair("", TOPS_GGUF_BOOL, "\1")}), "key is empty");
  for (const std::string& key : {"a\0"s, "\xff"s, "\xc0\x80"s, "\xed\xa0\x80"s, "\xe2\x82"s})
    refuses(header({pair(key, TOPS_GGUF_BOOL, "\1")}), "has a null byte or is not UTF-8");
  refuses(header({pair("k", TOPS_GGUF_BOOL, "\2")}), "metadata 'k': it has a bool that is neither 0 nor 1");
  refuses(header({pair("k", 13, u64(0))}), "its type, 13,");
  refuses(header({pair("k", TOPS_GGUF_ARRAY, array(-1, 0))}), "its type, -1,");
  refuses(header({nested(9)}), "nested too deeply; the limit is 8");
  for (const uint32_t alignment : {0U, 24U, 1U << 25})
    refuses(header({pair("general.alignment", TOPS_GGUF_UINT32, u32(alignment))}),
            "a power of two up to 16777216");
  refuses(header({pair("general.alignment", TOPS_GGUF_UINT64, u64(32))}), "must be one uint32");
}

TEST_CASE("bad GGUF tensors are refused") {
  const auto bad = [](const Strings& entries, size_t bytes, const char* cause) {
    refuses(header({}, entries) + std::string(bytes, 'e'), cause);
  };
  const std::string x = entry("x", {16}, kF32, 0);
  bad({x, entry("x", {8}, kF32, 64)}, 96, "two tensors are named 'x'");
  bad({x, entry("y", {8}, kF32, 32)}, 64, "tensor 'y' (32 bytes at offset 32) overlaps tensor 'x'");
  bad({x, entry("y", {8}, kF32, 96)}, 128, "no tensor has the 32 bytes before tensor 'y'");
  bad({entry("x", {1}, kF32, 4)}, 32, "not aligned to 32 bytes");
  bad({entry("x", {8}, kF32, uint64_t{INT64_MAX} - 31)}, 32, "lies outside");
  bad({entry("x", {8}, kF32, -32)}, 32, "its offset, 18446744073709551584, is too large");
  bad({entry("x", {UINT64_MAX}, kF32, 0)}, 32, "an extent");
  bad({entry("x", {1ULL << 32, 1ULL << 32}, kI8, 0)}, 32, "overflows");
  bad({entry("x", {1ULL << 62}, kF32, 0)}, 32, "overflows");
  bad({entry("x", {uint64_t{INT64_MAX} - 31}, kQ8_0, 0)}, 32, "overflows");
  bad({entry("x", {48, 2}, kQ8_0, 0)}, 128,
      "48 weights, which is not a multiple of the 32 in a block of q8_0");
  bad({entry("x", {}, kQ8_0, 0)}, 64, "no axes");
  bad({entry("x", std::vector<uint64_t>(17, 1), kF32, 0)}, 32, "17 axes; the limit is 16");
  bad({entry("x", {32}, 4, 0)}, 32, "tensor 'x': its type, 4, is unknown");
}

TEST_CASE("a GGUF file that is written into gives no more tensors") {
  const ScratchFolder folder;
  const std::string path = folder.write("in.gguf", sample());
  const Gguf file = open_gguf(path);
  folder.write("in.gguf", sample(64));
  Tensor x;
  expect_error(tops_gguf_tensor(file.get(), "x", x.slot()), TOPS_ERROR_IO, path, "has changed");
}

// ---- Writing ---------------------------------------------------------------------------------------------

TEST_CASE("a GGUF file that is loaded and saved over itself has the same bytes") {
  const ScratchFolder folder;
  const std::string bytes = sample(GENERATE(1, 32, 4096));
  const std::string path = folder.write("in.gguf", bytes);
  check(GgufLists(open_gguf(path)).save(folder / "out.gguf"));
  CHECK(read_file(folder / "out.gguf") == bytes);
  check(GgufLists(open_gguf(path)).save(path));
  CHECK(read_file(path) == bytes);
}

TEST_CASE("a GGUF save takes any strides, C strings and any true byte") {
  const ScratchFolder folder;
  const char* word = "word";
  const uint8_t truth = 7;
  const Tensor x = Tensor::of<float>({3, 2}, {1, 4, 2, 5, 3, 6}).permute({1, 0});
  check(GgufLists()
            .add("x", x)
            .set("s", value_of(TOPS_GGUF_STRING, static_cast<const void*>(&word)))
            .set("b", value_of(TOPS_GGUF_BOOL, &truth))
            .save(folder / "out"));
  CHECK(read_file(folder / "out") ==
        header({pair("s", TOPS_GGUF_STRING, text("word")), pair("b", TOPS_GGUF_BOOL, "\1")},
               {entry("x", {3, 2}, kF32, 0)}) +
            padded(kSixFloats));
  check(tops_gguf_save((folder / "out").c_str(), nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(read_file(folder / "out") == header({}));
}

TEST_CASE("a GGUF save of bad tensors leaves the old file") {
  const Tensor x = Tensor::of<float>({2}, {1, 2});
  const Tensor blocks = Tensor::of<uint8_t>({34}, counting<uint8_t>(34));
  expect_unsaved(GgufLists().add("x", x).add("x", x), TOPS_ERROR_ARGUMENT, "two tensors are named 'x'");
  expect_unsaved(GgufLists().add(nullptr, x), TOPS_ERROR_ARGUMENT, "names[0] is null");
  expect_unsaved(GgufLists().add("\xff", x), TOPS_ERROR_ARGUMENT, "not UTF-8");
  expect_unsaved(GgufLists().add(std::string(64, 'n').c_str(), x), TOPS_ERROR_ARGUMENT, "the limit is 63");
  expect_unsaved(GgufLists().add("x", x.reshape({1, 1, 1, 1, 2})), TOPS_ERROR_SHAPE, "the limit is 4");
  expect_unsaved(GgufLists().add("x", Tensor::shape_only(TOPS_FLOAT32, {0})), TOPS_ERROR_ARGUMENT, "dense");
  expect_unsaved(GgufLists().add("x", blocks), TOPS_ERROR_TYPE, "give their format");
  expect_unsaved(GgufLists().add("x", blocks, "int4"), TOPS_ERROR_ARGUMENT, "'int4' is not one of");
  expect_unsaved(GgufLists().add("x", blocks, "q4_0"), TOPS_ERROR_SHAPE, "not a multiple of the 18");
  expect_unsaved(GgufLists().add("x", x, "q4_0"), TOPS_ERROR_TYPE, "must be uint8, not float32");
  expect_unsaved(GgufLists().add("x", x), TOPS_ERROR_ARGUMENT, "1 tensors cannot fill 2 parts",
                 part_name(1, 2));
  expect_unsaved(GgufLists().add("x", x), TOPS_ERROR_ARGUMENT, "name of its first part", part_name(2, 2));
}

TEST_CASE("a GGUF save of bad metadata leaves the old file") {
  const auto bad = [](const tops_gguf_value& value, const char* cause, const char* key = "k") {
    expect_unsaved(GgufLists().set(key, value), TOPS_ERROR_ARGUMENT, cause);
  };
  const uint32_t three = 3;
  const char* no_text = nullptr;
  const tops_gguf_value good = value_of(TOPS_GGUF_UINT32, &three);
  expect_unsaved(GgufLists().set("k", good).set("k", good), TOPS_ERROR_ARGUMENT, "two metadata keys");
  bad(good, "key is empty", "");
  bad(good, "power of two", "general.alignment");
  bad({}, "set its size field");
  bad(value_of(13, &three), "its type, 13,");
  bad(value_of(TOPS_GGUF_UINT32, nullptr), "items are null", "general.alignment");
  bad(value_of(TOPS_GGUF_UINT8, &three, 2), "count must be 1");
  bad(value_of(TOPS_GGUF_UINT8, &three, -1, true), "negative");
  bad(value_of(TOPS_GGUF_UINT32, &three, INT64_MAX, true), "past the limit of 100000000 bytes");
  bad(value_of(TOPS_GGUF_STRING, static_cast<const void*>(&no_text)), "string 0 is null");
  bad(value_of(TOPS_GGUF_ARRAY, &good, 1, true), "must have is_array set");
  tops_gguf_value cycle = value_of(TOPS_GGUF_ARRAY, nullptr, 1, true);
  cycle.items = &cycle;
  bad(cycle, "nested too deeply");
}

TEST_CASE("a GGUF writer takes a tensor in pieces, and names only a whole file") {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old");
  const Tensor x = Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor blocks = Tensor::of<uint8_t>({4, 34}, counting<uint8_t>(kFourBlocks.size()));
  const auto begin = [&] {
    tops_gguf_writer* made = nullptr;
    check(GgufLists()
              .add("x", Tensor::shape_only(TOPS_FLOAT32, {2, 3}))
              .add("b", blocks, "q8_0")
              .pass(tops_gguf_writer_create, path, &made));
    Writer writer(made);
    check(tops_gguf_writer_append(made, x.slice(0, 0, 1).get()));
    return writer;
  };
  begin();
  CHECK(folder.entry_count() == 1);

  const Writer writer = begin();
  const auto append = [&](const Tensor& piece) { return tops_gguf_writer_append(writer.get(), piece.get()); };
  expect_error(append(x), TOPS_ERROR_SHAPE, path, "'x' lacks only 12 bytes");
  expect_error(append(blocks), TOPS_ERROR_TYPE, path, "'x' is float32");
  check(append(x.slice(0, 1, 2)));
  expect_error(tops_gguf_writer_commit(writer.get()), TOPS_ERROR_ARGUMENT, path, "'b' still lacks 136 bytes");
  check(append(blocks));
  expect_error(append(blocks), TOPS_ERROR_ARGUMENT, path, "every tensor has been written");
  CHECK(read_file(path) == "old");
  check(tops_gguf_writer_commit(writer.get()));
  expect_error(tops_gguf_writer_commit(writer.get()), TOPS_ERROR_ARGUMENT, path, "has been committed");
  CHECK(read_file(path) == header({}, {entry("x", {3, 2}, kF32, 0), entry("b", {32, 4}, kQ8_0, 32)}) +
                               padded(kSixFloats) + padded(kFourBlocks));
}

// ---- Parts -----------------------------------------------------------------------------------------------

TEST_CASE("a split GGUF model is opened by its first part, and saved as it was") {
  const ScratchFolder folder;
  const Strings names = {"c", "a", "b"};
  for (int i = 0; i < 3; ++i) folder.write(part_name(i + 1, 3), part(names[i], i, 3, 3));
  const Gguf file = open_gguf(folder / part_name(1, 3));
  const GgufLists lists(file);
  CHECK(Strings(lists.names.begin(), lists.names.end()) == names);
  const ScratchFolder out;
  check(lists.save(out / part_name(1, 3)));
  for (int i = 0; i < 3; ++i) CHECK(read_file(out / part_name(i + 1, 3)) == part(names[i], i, 3, 3));
}

TEST_CASE("splitting a GGUF model and merging it again changes nothing") {
  const ScratchFolder folder;
  const int parts = GENERATE(1, 2, 3, 4);
  check(GgufLists(open_gguf(folder.write("in", sample(64)))).save(folder / part_name(1, parts)));
  CHECK(folder.entry_count() == 1 + parts);
  check(GgufLists(open_gguf(folder / part_name(1, parts))).save(folder / "out"));
  CHECK(read_file(folder / "out") == sample(64));
}

TEST_CASE("no part of a GGUF model is saved unless all are") {
  const ScratchFolder folder;
  const std::string first = folder.write(part_name(1, 3), "old");
  std::filesystem::create_directory(folder / part_name(3, 3));
  const Tensor x = Tensor::of<float>({1}, {1});
  expect_error(GgufLists().add("a", x).add("b", x).add("c", x).save(first), TOPS_ERROR_IO,
               folder / part_name(3, 3), "directory");
  CHECK(read_file(first) == "old");
  CHECK(folder.entry_count() == 2);
}

TEST_CASE("the parts of a GGUF model must belong together") {
  const ScratchFolder folder;
  const std::string first = folder.write(part_name(1, 2), part("a", 0, 2, 2));
  expect_unreadable(first, "part 2 of 2: " + (folder / part_name(2, 2)) + ": cannot open", TOPS_ERROR_IO);
  const auto bad_second = [&](const std::string& bytes, const char* cause) {
    folder.write(part_name(2, 2), bytes);
    expect_unreadable(first, cause);
  };
  bad_second(part("a", 1, 2, 2), "two tensors are named 'a'");
  bad_second(part("b", 0, 2, 2), "should be part 2 of 2 of a model with 2 tensors, but is part 1 of 2");
  bad_second(part("b", 1, 3, 2), "but is part 2 of 3");
  bad_second(part("b", 1, 2, 3), "but is part 2 of 2 of a model with 3 tensors");
  bad_second(header({}), "but is part 1 of 1");
  bad_second(part("b", 1, 2, 2).substr(0, 150), "truncated");
  folder.write(part_name(1, 2), part("a", 0, 2, 3));
  bad_second(part("b", 1, 2, 3), "split.tensors.count is 3, but there are 2");

  expect_unreadable(folder / part_name(2, 2), "open the first part, whose name ends in -00001-of-00002.gguf");
  refuses(part("a", 0, 2, 2), "only if its name ends in -00001-of-00002.gguf");
  refuses(part("a", 2, 2, 2), "split.no is 2, but must be from 0 to 1");
  refuses(header({pair("split.count", TOPS_GGUF_UINT8, "\2")}), "has no split.no");
  refuses(header({pair("split.count", TOPS_GGUF_STRING, text("2"))}), "must be one integer");
  CHECK(tops_gguf_count(open_gguf(folder.write("merged", part("a", 0, 0, 1))).get()) == 1);
}
