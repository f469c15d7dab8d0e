#include "gpu/emulator/source.h"

#include <dlfcn.h>

#include <cstring>
#include <mutex>

#include "support/scratch_folder.h"

namespace emulator {

using tops::test::read_file;
using tops::test::ScratchFolder;

namespace {

bool run(const std::string& command, const std::string& input, const std::string& output, std::string& log) {
  const std::string whole = command + " '" + input + "' -o '" + output + "' 2>'" + output + ".log'";
  const bool is_built = std::system(whole.c_str()) == 0;
  log = read_file(output + ".log");
  return is_built;
}

// What all variants share would take half of each one's time. Returns the file to include.
std::optional<std::string> precompile(const std::string& command, const std::string& text, std::string& log) {
  static std::mutex mutex;
  static const ScratchFolder folder;
  const std::lock_guard lock(mutex);
  const std::string name = std::to_string(std::hash<std::string>()(command + text)) + ".h";
  const std::string compiled = folder / (name + ".gch");
  if (!std::filesystem::exists(compiled) && !run(command, folder.write(name, text), compiled, log))
    return std::nullopt;
  return folder / name;
}

}  // namespace

bool plant_fault(std::string& source, std::string& log) {
  const char* old_text = std::getenv("EMULATOR_DELETE");
  if (old_text == nullptr) return true;
  const char* new_text = std::getenv("EMULATOR_INSERT");
  const size_t place = source.find(old_text);
  if (place == std::string::npos) {
    log = "EMULATOR_DELETE is not in the source";
    return false;
  }
  source.replace(place, std::strlen(old_text), new_text != nullptr ? new_text : "");
  return true;
}

// A misaligned access traps. Only the kernels for large problems repay optimising.
std::optional<std::string> build_library(const Compiler& compiler, const std::string& source,
                                         std::string& log) {
  const size_t variant = std::min(source.rfind("namespace tops { namespace gpu {\n"), source.size());
  const bool is_for_large = source.find("Port<", source.rfind("using Kernel =")) != std::string::npos;
  const std::string command = compiler.command + " -pipe -fPIC -fvisibility=hidden -fno-exceptions " +
                              "-ffp-contract=off -fno-strict-aliasing -fwrapv -fsanitize=alignment,bounds " +
                              "-fsanitize-undefined-trap-on-error " + (is_for_large ? "-O1 " : "-O0 ");
  const std::optional<std::string> header =
      precompile(command + compiler.precompiling, source.substr(0, variant), log);
  const ScratchFolder folder;
  if (!header || !run(command + "-shared -nostdlib -include '" + *header + "'",
                      folder.write("kernel", source.substr(variant)), folder / "kernel.so", log)) {
    return std::nullopt;
  }
  return read_file(folder / "kernel.so");
}

const EmulatedModule* load_library(const std::string& bytes) {
  const ScratchFolder folder;
  void* library = dlopen(folder.write("kernel.so", bytes).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  auto* module = new EmulatedModule();
  reinterpret_cast<void (*)(EmulatedModule*)>(dlsym(library, "describe_module"))(module);
  module->run = dlsym(library, "run_module");
  return module;
}

}  // namespace emulator
