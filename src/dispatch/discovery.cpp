#include "dispatch/discovery.h"

#include <dirent.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "dispatch/host.h"
#include "ops/ops.h"
#include "platform/cpu_tiers.h"
#include "platform/float_state.h"
#include "platform/shared_library.h"
#include "platform/system.h"

// The baseline CPU tier's tops_plugin_open.
extern "C" tops_error* tops_builtin_cpu_open(const tops_host* host, const tops_plugin** plugin);

namespace tops {
namespace {

constexpr const char* kBuiltIn = "built-in";
constexpr const char* kPathVariable = "TENSOROPS_PLUGIN_PATH";
constexpr const char* kTierVariable = "TENSOROPS_CPU";

using OpenFn = decltype(&tops_plugin_open);

// Sorted, so that the file system does not decide which of two clashing plugins wins.
std::vector<std::string> plugin_names(const std::string& folder) {
  const auto close = [](DIR* listing) { closedir(listing); };
  const std::unique_ptr<DIR, decltype(close)> listing(opendir(folder.c_str()), close);
  if (!listing) fail_system("the folder cannot be read: ");
  std::vector<std::string> names;
  while (const dirent* item = readdir(listing.get())) {
    const std::string_view name = item->d_name;
    if (name.ends_with(".so") && !name.starts_with('.')) names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// A plugin is started once, however often discovery has to begin again, unless it lacked memory.
const tops_plugin* start(OpenFn open) {
  struct Outcome {
    bool is_final = false;
    const tops_plugin* plugin = nullptr;
    OwnedError error;
  };
  static auto* const outcomes = new std::map<OpenFn, Outcome>();  // never destroyed, like the registry
  Outcome& outcome = (*outcomes)[open];
  if (!outcome.is_final) {
    OwnedError error(open(&kHost, &outcome.plugin));
    if (error && error->code == TOPS_ERROR_MEMORY) check(error.release());
    outcome.error = std::move(error);
    outcome.is_final = true;
  }
  if (outcome.error) fail(outcome.error->code, outcome.error->message);
  return outcome.plugin;
}

// For a step that takes as much memory as a plugin likes. One that never has enough is skipped, since it
// would otherwise fail every call.
template <class Step> auto with_second_try(Step step) {
  decltype(step()) result{};
  const auto run = [&] { return OwnedError(guard(make_error, [&] { result = step(); })); };
  OwnedError error = run();
  if (error && error->code == TOPS_ERROR_MEMORY) error = run();
  if (error) fail(TOPS_ERROR_UNSUPPORTED, error->message);
  return result;
}

class Discovery {
 public:
  explicit Discovery(Registry& found) : registry_(found), tiers_(environment(kTierVariable)) {}

  void run() {
    if (!tiers_.complaint().empty()) registry_.record(kTierVariable, false, tiers_.complaint());
    attempt(kBuiltIn, [&] { add_builtin_ops(); });
    attempt(kBuiltIn, [&] { registry_.add(start(tops_builtin_cpu_open), kBuiltIn); });
    attempt("tensorops/", [&] { search(own_folder() + "/tensorops"); });
    const std::string path = environment(kPathVariable);
    if (!path.empty()) {
      for (const std::string_view folder : split(path, ':')) search_listed(folder);
    }
    registry_.link();
  }

 private:
  template <class Step> void attempt(std::string_view path, Step step) {
    OwnedError error(guard(make_error, step));
    // That is no reason to go without something for good: the next call begins again.
    if (error && error->code == TOPS_ERROR_MEMORY) check(error.release());
    if (error) registry_.record(path, false, error->message);
  }

  void add_builtin_ops() {
    const std::vector<tops_op_def> defs = ops::builtin_ops();
    const tops_plugin plugin = {sizeof(tops_plugin),
                                TOPS_ABI_VERSION,
                                TOPS_BUILT_IN "ops",
                                defs.data(),
                                nullptr,
                                nullptr,
                                static_cast<int32_t>(defs.size()),
                                0,
                                0};
    registry_.add(&plugin, kBuiltIn);
  }

  // A relative or empty entry would let the current directory decide what code runs.
  void search_listed(std::string_view folder) {
    if (folder.starts_with('/')) return search(std::string(folder));
    registry_.record(folder.empty() ? kPathVariable : folder, false,
                     concat("entries of ", kPathVariable, " must be absolute paths"));
  }

  void search(const std::string& folder) {
    attempt(folder, [&] {
      for (const std::string& name : plugin_names(folder)) {
        const std::string path = concat(folder, folder.ends_with('/') ? "" : "/", name);
        attempt(path, [&] { load(path); });
      }
    });
  }

  void load(const std::string& path) {
    const std::string real = real_path(path);
    for (const std::string_view name : {file_name(path), file_name(real)}) {
      if (const std::string objection = tiers_.objection(name); !objection.empty()) {
        fail(TOPS_ERROR_UNSUPPORTED, objection);
      }
    }
    const DefaultFloatState float_state;  // merely loading a library built with -ffast-math changes it
    const auto open =
        reinterpret_cast<OpenFn>(with_second_try([&] { return load_symbol(real, "tops_plugin_open"); }));
    if (std::ranges::count(opened_, open) > 0) fail(TOPS_ERROR_ARGUMENT, "the same file was already opened");
    opened_.push_back(open);
    registry_.record(path, true, registry_.add(with_second_try([&] { return start(open); }), path));
  }

  Registry& registry_;
  TierPolicy tiers_;
  std::vector<OpenFn> opened_;
};

}  // namespace

std::unique_ptr<Registry> discover() {
  const DefaultFloatState float_state;
  auto found = std::make_unique<Registry>();
  Discovery(*found).run();
  return found;
}

}  // namespace tops
