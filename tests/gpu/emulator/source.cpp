#include "gpu/emulator/source.h"

#include <dlfcn.h>

#include <cstring>

#include "support/scratch_folder.h"

namespace emulator {

using tops::test::read_file;
using tops::test::ScratchFolder;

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
std::optional<std::string> build_library(const std::string& command, const std::string& source,
                                         std::string& log) {
  const ScratchFolder folder;
  const bool is_for_large = source.find("Port<", source.rfind("using Kernel =")) != std::string::npos;
  const std::string whole = command + " -pipe -shared -fPIC -nostdlib -fvisibility=hidden -fno-exceptions " +
                            "-ffp-contract=off -fno-strict-aliasing -fwrapv -fsanitize=alignment,bounds " +
                            "-fsanitize-undefined-trap-on-error " + (is_for_large ? "-O1 '" : "-O0 '") +
                            folder.write("kernel", source) + "' -o '" + folder / "kernel.so" + "' 2>'" +
                            folder / "log" + "'";
  const bool is_built = std::system(whole.c_str()) == 0;
  log = read_file(folder / "log");
  return is_built ? std::optional(read_file(folder / "kernel.so")) : std::nullopt;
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
