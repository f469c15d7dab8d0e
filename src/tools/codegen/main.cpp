// A tool of the build, never installed:
//   tensorops_generate header TEMPLATE OUTPUT
//   tensorops_generate reference FOLDER
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "tools/codegen/generate.h"

namespace tops::tools {
namespace {

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// An unchanged file keeps its time, so that relinking the library does not recompile all that includes ops.h.
void update_file(const std::string& path, const std::string& text) {
  if (read_file(path) == text) return;
  const std::string temporary = path + ".tmp";
  std::ofstream file(temporary);
  file << text;
  file.close();
  if (!file) throw std::runtime_error("cannot write " + temporary);
  std::filesystem::rename(temporary, path);
}

// CMakeLists.txt sees to it that there are no plugins beside the library either.
std::vector<OpDescription> builtin_ops() {
  unsetenv("TENSOROPS_PLUGIN_PATH");
  return describe_all_ops();
}

std::string header(const std::string& template_path) {
  constexpr std::string_view kMark = "@HELPERS@\n";
  std::string text = read_file(template_path);
  const size_t position = text.find(kMark);
  if (position == std::string::npos)
    throw std::runtime_error(template_path + " is missing or has no @HELPERS@");
  return text.replace(position, kMark.size(), c_helpers(builtin_ops()));
}

void write_reference(const std::filesystem::path& folder) {
  for (const Page& page : reference_pages(builtin_ops())) {
    const std::filesystem::path path = folder / page.path;
    std::filesystem::create_directories(path.parent_path());
    update_file(path, page.text);
  }
}

void generate(const Strings& words) {
  if (words.size() == 3 && words[0] == "header") return update_file(words[2], header(words[1]));
  if (words.size() == 2 && words[0] == "reference") return write_reference(words[1]);
  throw std::runtime_error("expected 'header TEMPLATE OUTPUT' or 'reference FOLDER'");
}

}  // namespace
}  // namespace tops::tools

int main(int argc, char** argv) {
  try {
    tops::tools::generate({argv + 1, argv + argc});
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "tensorops_generate: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
