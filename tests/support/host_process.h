// A fixture for what happens once in a process: it runs a program that opens the library with dlopen.
#pragma once

#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "support/api.h"
#include "support/child.h"
#include "support/scratch_folder.h"

namespace tops::test {

namespace fs = std::filesystem;

class Host {
 protected:
  // The standard output and error of a program, run in the scratch folder.
  std::string run_program(const std::string& settings, const std::string& program,
                          const std::string& arguments) const {
    const std::string line = "cd '" + root.string() + "' && env -u TENSOROPS_PLUGIN_PATH -u TENSOROPS_CPU " +
                             "-u OMP_NUM_THREADS " + settings + " " EMULATOR " '" + program + "' " +
                             arguments + " 2>&1";
    std::FILE* pipe = popen(line.c_str(), "r");
    REQUIRE(pipe != nullptr);
    std::string output = "\n";
    for (std::array<char, 1024> chunk{}; std::fgets(chunk.data(), chunk.size(), pipe);)
      output += chunk.data();
    const int status = pclose(pipe);
    if (WIFEXITED(status) && WEXITSTATUS(status) == kCannotRun) SKIP(output.substr(1));
    CAPTURE(line, output);
    REQUIRE(status == 0);
    return output;
  }

  // What discovery finds, as host.cpp prints it.
  std::string run(const std::string& settings, const std::string& library = LIBRARY_FILE) const {
    return run_program(settings, HOST_PROGRAM, "'" + library + "'");
  }

  std::string searching(const std::string& folders) const {
    return run("TENSOROPS_PLUGIN_PATH='" + folders + "'");
  }

  fs::path place(const std::string& path) const {
    fs::create_directories((root / path).parent_path());
    return root / path;
  }
  void add_plugin(const std::string& path, const std::string& variant = "variant") const {
    fs::copy_file(BINARY_FOLDER "/variants/" + variant + ".so", place(path));
  }
  void write(const std::string& path, const std::string& text) const { std::ofstream(place(path)) << text; }

  ScratchFolder scratch;
  fs::path root = fs::canonical(scratch.path());
};

inline bool has(const std::string& output, const std::string& text) {
  return output.find(text) != std::string::npos;
}

// What follows `start`, up to the end of its line.
inline std::string rest_of_line(const std::string& output, const std::string& start) {
  const size_t found = output.find(start);
  if (found == std::string::npos) return "no line with " + start;
  return output.substr(found + start.size(), output.find('\n', found + 1) - found - start.size());
}

}  // namespace tops::test
