#include "backends/gpu/emulator/source.h"

#include <dlfcn.h>

#include <atomic>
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

// Makes a file from `text`, once in a process. Returns the name of the text's file, which `suffix` follows.
std::optional<std::string> build_once(const std::string& command, const std::string& text, const char* suffix,
                                      std::string& log) {
  static std::mutex mutex;
  static const ScratchFolder folder;
  const std::lock_guard lock(mutex);
  const std::string name = std::to_string(std::hash<std::string>()(command + text)) + ".h";
  const std::string built = folder / (name + suffix);
  if (!std::filesystem::exists(built) && !run(command, folder.write(name, text), built, log))
    return std::nullopt;
  return folder / name;
}

// Declares what small problems' kernels spend the most time on, in compiling or in running: AnyPort's
// conversions, with `member` before each, and the long functions of the maths, with `function`.
std::string shared_functions(std::string_view member, std::string_view function) {
  std::string text = "namespace tops { namespace gpu {\n";
  const auto add = [&](std::initializer_list<std::string_view> words) {
    for (const std::string_view word : words) text += word;
  };
  constexpr const char* kWrite = " void AnyPort::write(TOPS_GLOBAL char*, int32_t, int64_t, ";
  for (const char* type : {"int8_t", "int16_t", "int32_t", "int64_t", "uint8_t", "uint16_t", "uint32_t",
                           "uint64_t", "float", "Float64", "ExactNumber"}) {
    add({member, " LaneOf<", type, "> AnyPort::convert<", type, ">(uint64_t, int32_t);\n"});
    add({member, kWrite, "LaneOf<", type, ">, bool);\n"});
  }
  add({member, kWrite, "bool, bool);\n} namespace formula {\n"});
  for (const char* v : {"gpu::Lane<float>", "gpu::Lane<Float64>"}) {
    for (const char* name : {"exp", "expm1", "log", "log1p", "erf", "erfc"})
      add({function, " ", v, " ", name, "(", v, ");\n"});
    for (const char* name : {"power", "root"}) add({function, " ", v, " ", name, "(", v, ", ", v, ");\n"});
    add({function, " NearOne<", v, "> bounded_exp(", v, ");\n"});
    add({function, " Wide<", v, "> wide_log2(", v, ");\n"});
    add({function, " Pair<", v, "> cos_and_sin(", v, ");\n"});
  }
  return text + "} }\n";
}

// All do but those for small problems alone. In these only an 8-bit float has a port of its own. Products
// are the exception, as a conv's decomposition gives them large problems too.
bool repays_optimising(std::string_view variant) {
  const auto names = [&](const char* text) { return variant.find(text) != std::string::npos; };
  return !names("AnyPort") || (names("TileShape") && names("Dot")) || (names("Port<") && !names("Float8"));
}

// Where a kernel is kept for the other test programs, which ask for many of the same. Empty if nowhere. The
// name covers the headers that `common` includes, as well as its own text.
std::string cached_file(const std::string& command, const std::string& common, const std::string& variant) {
  const char* folder = std::getenv("EMULATOR_CACHE");
  std::string log;
  const auto header = folder != nullptr ? build_once(command + "-E -P", common, ".i", log) : std::nullopt;
  if (!header) return "";
  const size_t key = std::hash<std::string>()(command + read_file(*header + ".i") + variant);
  return std::string(folder) + "/" + std::to_string(key) + ".so";
}

// Another process may be reading the file, or writing the same. Failing only costs time.
void store(const std::string& built, const std::string& cached) {
  const std::string own =
      cached + "." + std::to_string(getpid()) + "." + std::to_string(std::hash<std::string>()(built));
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(cached).parent_path(), error);
  if (std::filesystem::copy_file(built, own, error)) std::filesystem::rename(own, cached, error);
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

// A misaligned access traps.
std::optional<std::string> build_library(const Compiler& compiler, const std::string& source,
                                         std::string& log) {
  const size_t start = std::min(source.rfind("namespace tops { namespace gpu {\n"), source.size());
  const std::string common = source.substr(0, start);
  std::string variant = source.substr(start);
  const std::string base = compiler.command +
                           " -pipe -fPIC -fvisibility=hidden -fno-exceptions -fno-asynchronous-unwind-tables "
                           "-ffp-contract=off -fno-strict-aliasing -fwrapv -fsanitize=alignment,bounds "
                           "-fsanitize-undefined-trap-on-error ";
  const std::string command = base + (repays_optimising(variant) ? "-O1 " : "-O0 ");
  const std::string cached =
      cached_file(base, common, (repays_optimising(variant) ? "-O1" : "-O0") + variant);
  if (std::error_code error; std::filesystem::exists(cached, error)) return read_file(cached);
  // Reading what all variants share would take half of each one's time.
  const std::optional<std::string> header = build_once(command + compiler.precompiling, common, ".gch", log);
  if (!header) return std::nullopt;

  // A process that builds many kernels builds their shared functions once, optimised, and links them in. An
  // inline member is instantiated even if it is `extern`, but a specialisation has the same symbol.
  constexpr int kBeforeSharing = 8;
  static std::atomic<int> built = 0;
  std::string link = "'" EMULATOR_LINKER "' -shared -z noexecstack";
  if (variant.find("AnyPort") != std::string::npos && ++built > kBeforeSharing) {
    const std::optional<std::string> shared =
        build_once(base + "-O1 -c", common + shared_functions("template", "template"), ".o", log);
    if (!shared) return std::nullopt;
    variant = shared_functions("template <>", "extern template") + variant;
    link += " '" + *shared + ".o'";
  }
  // Clang would start twice if it linked too, and starting takes a third of its time.
  const ScratchFolder folder;
  if (!run(command + "-c -include '" + *header + "'", folder.write("kernel", variant), folder / "kernel.o",
           log) ||
      !run(link, folder / "kernel.o", folder / "kernel.so", log)) {
    return std::nullopt;
  }
  if (!cached.empty()) store(folder / "kernel.so", cached);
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
