#include "backends/mpi/mismatch.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "base/error.h"

namespace tops::mpi {
namespace {

#if defined(OPEN_MPI)
constexpr const char* kOwnName = "Open MPI";
constexpr std::array kOtherNames = {"MPICH", "MVAPICH", "Intel(R) MPI"};
#elif defined(MPICH)
constexpr const char* kOwnName = "MPICH";
constexpr std::array kOtherNames = {"Open MPI"};
#else
constexpr const char* kOwnName = "an MPI other than Open MPI and MPICH";
constexpr std::array<const char*, 0> kOtherNames = {};
#endif

constexpr const char* kRebuild = ", or build tensorops with the other MPI";

}  // namespace

void check_library(const MPI_Comm* given) {
  std::string version(std::max(MPI_MAX_LIBRARY_VERSION_STRING, 8192), '\0');  // MPICH's limit
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  for (const char* name : kOtherNames) {
    if (!version.starts_with(name)) continue;
    fail(TOPS_ERROR_DEVICE, "the program has loaded ", name, ", but the MPI module was built with ", kOwnName,
         ": use that in the program", kRebuild);
  }
  int is_started = 0;
  MPI_Initialized(&is_started);
  if (given == nullptr || is_started != 0) return;
  if (*given == MPI_COMM_WORLD || *given == MPI_COMM_SELF || *given == MPI_COMM_NULL) return;
  fail(TOPS_ERROR_ARGUMENT, "`mpi` is not a communicator of ", kOwnName,
       ", which the MPI module was built with: use that in the program", kRebuild);
}

// A job inside another, as under a batch system, also inherits the outer one's variable.
void check_launcher() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > 1) return;
  std::string evidence;
  for (const char* variable : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}) {
    const char* ranks = std::getenv(variable);
    const long count = ranks != nullptr ? std::strtol(ranks, nullptr, 10) : 0;
    if (count == 1) return;
    if (count > 1) evidence = concat(count, " ranks (", variable, ")");
  }
  if (evidence.empty()) return;
  fail(TOPS_ERROR_DEVICE, "the launcher started ", evidence, ", but ", kOwnName,
       " sees only this one, so they do not match: use the mpiexec of ", kOwnName, kRebuild);
}

}  // namespace tops::mpi
