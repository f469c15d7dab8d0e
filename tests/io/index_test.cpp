// A model in several .safetensors files.
#include <sys/stat.h>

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
namespace fs = std::filesystem;

// It has a, b and c, which hold `first` and the next two numbers.
void save_shard(const std::string& path, float first) {
  const Tensor x = Tensor::of<float>({3}, {first, first + 1, first + 2});
  const Tensors parts = {x.slice(0, 0, 1), x.slice(0, 1, 2), x.slice(0, 2, 3)};
  const std::array<const char*, 3> names = {"a", "b", "c"};
  const std::array<const char*, 2> keys = {"format", "shard"};
  const std::array<const char*, 2> values = {"pt", path.c_str()};
  check(tops_safetensors_save(path.c_str(), names.data(), pointers_to(parts).data(), 3, keys.data(),
                              values.data(), 2));
}

struct Model : ScratchFolder {
  Model() {
    fs::create_directory(*this / "more");
    save_shard(*this / "one", 10);
    save_shard(*this / "more/two", 20);
  }

  void expect_refused(const std::string& text, const std::string& cause,
                      tops_code code = TOPS_ERROR_FORMAT) const {
    const std::string index = write("index.json", text);
    tops_safetensors* file = nullptr;
    expect_error(tops_safetensors_open(index.c_str(), &file), code, index, cause);
    CHECK(Safetensors(file) == nullptr);
  }
};

std::string index_of(const std::string& shard) { return R"({"weight_map": {"a": ")" + shard + R"("}})"; }

}  // namespace

TEST_CASE("index: the tensors are those that it lists, each from the shard that it names") {
  const Model model;
  const std::string text =
      "{\r\n\t\"metadata\": {\"total_size\": 8, \"by\": \"me\", \"more\": {\"weight_map\": [1.5, null]}},\r\n"
      "\t\"other\": [\"x\", {\"c\": \"one\"}],\r\n"
      "\t\"weight_map\": {\"b\": \"./more//two\", \"a\": \"one\"}\r\n}\r\n";
  const std::string start = GENERATE(""s, "\xef\xbb\xbf"s, "\n\n        "s);
  const Safetensors file = open_safetensors(model.write("index.json", start + text), GENERATE(false, true));
  CHECK(names_of(file) == std::vector<std::string>{"a", "b"});
  CHECK(get(file, "a").values<float>() == Floats{10});
  CHECK(get(file, "b").values<float>() == Floats{21});
  CHECK(tops_safetensors_metadata_count(file.get()) == 3);
  CHECK(tops_safetensors_metadata(file.get(), "total_size") == "8"s);
  CHECK(tops_safetensors_metadata(file.get(), "by") == "me"s);
  CHECK(tops_safetensors_metadata(file.get(), "format") == "pt"s);
}

TEST_CASE("index: it and its shards may be symbolic links, as in Hugging Face's cache") {
  const Model blobs;
  blobs.write("0123abcd", index_of("model-1.safetensors"));
  const ScratchFolder snapshot;
  fs::create_symlink(blobs / "0123abcd", snapshot / "index.json");
  fs::create_symlink(fs::relative(blobs / "one", snapshot.path()), snapshot / "model-1.safetensors");
  CHECK(get(open_safetensors(snapshot / "index.json"), "a").values<float>() == Floats{10});
}

TEST_CASE("index: a shard that has changed is named") {
  const Model model;
  const Safetensors file =
      open_safetensors(model.write("index.json", R"({"weight_map": {"a": "one", "b": "more/two"}})"));
  model.write("one", "other");
  Tensor x;
  expect_error(tops_safetensors_tensor(file.get(), "a", x.slot()), TOPS_ERROR_IO, "index.json",
               "shard 'one': tensor 'a': the file has changed");
  CHECK(get(file, "b").values<float>() == Floats{21});
}

TEST_CASE("index: a shard that cannot be used is refused with the cause") {
  const Model model;
  for (const std::string& outside : {model / "one", "../one"s, "more/../one"s, ".."s})
    model.expect_refused(index_of(outside), "is outside the index's folder");
  model.expect_refused(index_of(""), "is not the name of a file");
  model.expect_refused(index_of(R"(one\u0000)"), "null character");
  model.expect_refused(index_of("absent"), "shard 'absent': cannot open the file", TOPS_ERROR_IO);
  model.expect_refused(index_of("more"), "is a directory", TOPS_ERROR_IO);
  model.expect_refused(index_of("index.json"), "shard 'index.json': it is not a .safetensors file but JSON");
  model.expect_refused(R"({"weight_map": {"d": "one"}})",
                       "tensor 'd' in shard 'one', which does not have it");
  REQUIRE(mkfifo((model / "pipe").c_str(), 0600) == 0);
  model.expect_refused(index_of("pipe"), "must be a regular file", TOPS_ERROR_IO);
}

TEST_CASE("index: text of the wrong form is refused with the cause") {
  const Model model;
  model.expect_refused(R"({"hidden_size": 576})", "lacks the weight_map");
  model.expect_refused(R"({"weight_map": {"a": "one")", "the index is not valid JSON at its end");
  model.expect_refused(R"({"weight_map": {}, "weight_map": {}})", "weight_map twice");
  model.expect_refused(R"({"weight_map": {"a": "one", "a": "one"}})", "two tensors are named 'a'");
  model.expect_refused("\xff\xfe{\0\r\0\n\0 \0 \0"s, "must be saved as UTF-8");
  for (const std::string value : {"1", "null", "[]", R"("one")"})
    model.expect_refused(R"({"weight_map": )" + value + "}", "weight_map must be an object");
  for (const std::string value : {"1", "null", "[]", "{}"})
    model.expect_refused(R"({"weight_map": {"a": )" + value + "}}",
                         "the shard of tensor 'a' must be a string");
}
