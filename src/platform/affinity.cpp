#include "platform/affinity.h"

#include <unistd.h>

#ifdef __linux__

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <span>
#include <string_view>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "platform/fork.h"

namespace tops {
namespace {

using Mask = std::array<cpu_set_t, 8>;
using Path = std::array<char, PATH_MAX>;

int count_of(const Mask& mask) { return CPU_COUNT_S(sizeof mask, mask.data()); }

// OpenMP's functions of these names.
struct Runtime {
  int (*get_proc_bind)();
  int (*get_num_procs)();
  int (*get_num_places)();
  int (*get_place_num_procs)(int place);
  void (*get_place_proc_ids)(int place, int* ids);
};

// Empty for a runtime that does not bind.
struct Places {
  Mask first{};
  Mask all{};
  int usable = 0;  // GOMP_CPU_AFFINITY may list more than the mask had
};

Places places_of(const Runtime& runtime) {
  Places places;
  if (runtime.get_proc_bind() == 0) return places;
  std::array<int, 1024> ids{};
  for (int place = 0; place < runtime.get_num_places(); ++place) {
    const int count = runtime.get_place_num_procs(place);
    if (count > std::ssize(ids)) return {};
    runtime.get_place_proc_ids(place, ids.data());
    for (const int id : std::span(ids).first(count)) CPU_SET_S(id, sizeof places.all, places.all.data());
    if (place == 0) places.first = places.all;
  }
  places.usable = std::min(count_of(places.all), runtime.get_num_procs());
  return places;
}

Places own_places() {
#ifdef _OPENMP
  return places_of({[] { return static_cast<int>(omp_get_proc_bind()); }, omp_get_num_procs,
                    omp_get_num_places, omp_get_place_num_procs, omp_get_place_proc_ids});
#else
  return {};
#endif
}

// The path of the loaded runtime that comes after `skipped` others. A wheel's own copy has a name such as
// libgomp-e985bcbb.so.1.0.0. It is copied out, since dlopen inside the walk could deadlock.
bool find_runtime(int skipped, Path& path) {
  struct Search {
    int to_skip;
    Path& path;
  } search{skipped, path};
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* context) {
    auto& [to_skip, found] = *static_cast<Search*>(context);
    const std::string_view whole = object->dlpi_name != nullptr ? object->dlpi_name : "";
    const std::string_view name = whole.substr(whole.rfind('/') + 1);
    const bool is_runtime =
        name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp");
    if (!is_runtime || to_skip-- > 0) return 0;
    found[whole.copy(found.data(), found.size() - 1)] = '\0';
    return 1;
  };
  const ForkDelay delay;  // the walk holds a lock of the loader's
  return dl_iterate_phdr(visit, &search) != 0;
}

Places places_in(void* library) {
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  // LLVM's and Intel's start when they are asked anything else, and have bound nothing before that.
  int (*known_threads)(void* location) = nullptr;
  if (find(known_threads, "__kmpc_global_num_threads") && known_threads(nullptr) == 0) return {};
  Runtime runtime{};
  const bool is_whole = find(runtime.get_proc_bind, "omp_get_proc_bind") &&
                        find(runtime.get_num_procs, "omp_get_num_procs") &&
                        find(runtime.get_num_places, "omp_get_num_places") &&
                        find(runtime.get_place_num_procs, "omp_get_place_num_procs") &&
                        find(runtime.get_place_proc_ids, "omp_get_place_proc_ids");
  return is_whole ? places_of(runtime) : Places{};
}

// Of `widest` and those of all the loaded runtimes.
Places widest_places(Places widest) {
  constexpr std::array kSettings = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (std::ranges::none_of(kSettings, [](const char* name) { return std::getenv(name) != nullptr; }))
    return widest;
  Path path{};
  for (int i = 0; find_runtime(i, path); ++i) {
    void* library = dlopen(path.data(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    if (const Places places = places_in(library); places.usable > widest.usable) widest = places;
    dlclose(library);
  }
  dlerror();  // leaves nothing behind for the host's next check
  return widest;
}

}  // namespace

Affinity Affinity::allowed() noexcept {
  const Places own = own_places();
  const Places widest = widest_places(own);
  Affinity affinity;
  Mask& mask = affinity.mask_;
  const bool has_mask = sched_getaffinity(getpid(), sizeof mask, mask.data()) == 0;
  affinity.count_ = has_mask ? count_of(mask) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  affinity.is_bound_ = has_mask && widest.usable > 0;
  affinity.confines_openmp_ = count_of(own.all) < widest.usable;
  // Any other mask is one that the host has set since.
  if (affinity.is_bound_ && CPU_EQUAL_S(sizeof mask, mask.data(), widest.first.data())) {
    mask = widest.all;
    affinity.count_ = widest.usable;
  }
  return affinity;
}

void Affinity::unbind(pthread_t thread) const noexcept {
  if (is_bound_) pthread_setaffinity_np(thread, sizeof mask_, mask_.data());
}

}  // namespace tops

#else

namespace tops {

Affinity Affinity::allowed() noexcept {
  Affinity affinity;
  affinity.count_ = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return affinity;
}

void Affinity::unbind(pthread_t) const noexcept {}

}  // namespace tops

#endif
