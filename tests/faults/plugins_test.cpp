// Plugins that cannot be used.
#include "support/host_process.h"

namespace tops::test {
namespace {

TEST_CASE_METHOD(Host, "a broken plugin is skipped whole, with the reason") {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"refuses", "no licence today"},
      {"no_description", "description is null"},
      {"wrong_abi", "ABI version 2, not 1"},
      {"no_size", "size 0"},
      {"no_inference", "no inference"},
      {"variadic_first", "only the last"},
      {"bad_default", "'n' must be an integer"},
      {"takes_qualified", "'tensorops::add' is not a valid name"},
      {"null_kernels", "kernels is null"},
      {"half_driver", "lacks a function"},
      {"greedy", "it wants a petabyte"},
      {"no_entry", "does not export tops_plugin_open"},
#ifdef __ELF__  // elsewhere the loader finds these, in its own words
      {"text", "not a shared library"},
      {"empty", "not a shared library"},
      {"cut_early", "truncated"},
      {"cut_late", "truncated"},
#endif
      {"folder", "not a regular file"},
      {"dangling", "No such file"}};
  for (size_t i = 0; i < 11; ++i) add_plugin(faults[i].first + ".so");
  add_plugin("no_entry.so", "no_entry");
  write("text.so", "This is long enough to hold an ELF header, and yet it is nothing of the kind.");
  write("empty.so", "");
  write("folder.so/file", "");
  fs::create_symlink("nowhere", root / "dangling.so");
  for (const auto& [name, bytes] : {std::pair{"cut_early.so", 100}, std::pair{"cut_late.so", 2000}}) {
    add_plugin(name);
    fs::resize_file(root / name, bytes);
  }
  add_plugin("sound_and_older.so");
  add_plugin("not_a_plugin.txt");

  const std::string output = searching(root);
  for (const auto& [name, reason] : faults) {
    const std::string line = rest_of_line(output, "skipped " + (root / name).string() + ".so: ");
    CAPTURE(name, line);
    CHECK(has(line, reason));
    CHECK(!(has(output, "\nop " + name) || has(output, "\nbackend " + name)));
  }
  CHECK(has(output, "\nop sound_and_older: sound_and_older/0 sound_and_older/1\n"));
  CHECK(!has(output, "not_a_plugin"));
}

#ifdef __ELF__
TEST_CASE_METHOD(Host, "a plugin that is cut anywhere is skipped, unless all that is loaded is there") {
  add_plugin("whole.so");
  const uintmax_t size = fs::file_size(root / "whole.so");
  std::vector<std::string> names;
  for (uintmax_t bytes = 64; bytes < size; bytes += size / 50) {
    add_plugin(names.emplace_back("cut_" + std::to_string(bytes)) + ".so");
    fs::resize_file(root / (names.back() + ".so"), bytes);
  }
  const std::string output = searching(root);
  for (const std::string& name : names) {
    const std::string line = rest_of_line(output, (root / name).string() + ".so: ");
    CAPTURE(name, line);
    CHECK(has(line, "truncated") != has(output, "\nop " + name + ":"));
  }
  CHECK(has(output, "\nop whole:"));
}
#endif

}  // namespace
}  // namespace tops::test
