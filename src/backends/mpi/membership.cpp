#include "backends/mpi/membership.h"

#include <list>
#include <mutex>

#include "backends/mpi/library.h"
#include "base/error.h"

namespace tops::mpi {
namespace {

// A membership stays here after its release, until its two notices have arrived.
struct Memberships {
  std::mutex mutex;
  std::list<Membership> all;
  int key = MPI_KEYVAL_INVALID;
};

// Never destroyed, since MPI is finalised at exit.
Memberships& memberships() {
  static auto* const only = new Memberships();
  return *only;
}

}  // namespace

Membership& Membership::join(const MPI_Comm* parent) {
  if (parent != nullptr) return duplicate(*parent);
  // Duplicating is a collective too.
  static Membership& world = duplicate(MPI_COMM_WORLD);
  world.barrier();
  return duplicate(world.comm);
}

Membership& Membership::duplicate(MPI_Comm parent) {
  Memberships& known = memberships();
  std::list<Membership> node(1);
  Membership& fresh = node.front();
  check(MPI_Comm_dup(parent, &fresh.comm), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(fresh.comm, MPI_ERRORS_RETURN);
  MPI_Comm_rank(fresh.comm, &fresh.rank);
  MPI_Comm_size(fresh.comm, &fresh.size);
  check(MPI_Irecv(&fresh.received_, 2, MPI_INT64_T, (fresh.rank + fresh.size - 1) % fresh.size, 0, fresh.comm,
                  fresh.requests_.data()),
        "MPI_Irecv");

  const std::lock_guard lock(known.mutex);
  known.all.splice(known.all.end(), node);
  // MPI_Finalize begins by deleting this attribute, whoever calls it.
  if (known.key == MPI_KEYVAL_INVALID) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave_all, &known.key, &known);
    MPI_Comm_set_attr(MPI_COMM_SELF, known.key, nullptr);
  }
  return fresh;
}

void Membership::release() {
  Memberships& known = memberships();
  const std::lock_guard lock(known.mutex);
  if (has_left_) return;  // MPI still has a barrier on it
  leave({rank, barriers_});
  MPI_Comm_free(&comm);
  is_released_ = true;
  known.all.remove_if([](Membership& each) {
    int is_done = 0;
    if (each.is_released_) MPI_Testall(2, each.requests_.data(), &is_done, MPI_STATUSES_IGNORE);
    return is_done != 0;
  });
}

void Membership::barrier() {
  MPI_Request& notice = requests_[0];
  const auto is_hopeless = [&] { return notice == MPI_REQUEST_NULL && received_.barriers <= barriers_; };
  MPI_Request arrivals = MPI_REQUEST_NULL;
  if (!is_hopeless()) check(MPI_Ibarrier(comm, &arrivals), "MPI_Ibarrier");
  while (!is_hopeless()) {
    std::array<MPI_Request, 2> either = {arrivals, notice};
    int which = 0;
    check(MPI_Waitany(2, either.data(), &which, MPI_STATUS_IGNORE), "MPI_Waitany");
    notice = either[1];
    if (which == 0) return void(++barriers_);
  }
  leave(received_);
  fail(TOPS_ERROR_DEVICE, "rank ", received_.rank, " has exited, or released the communicator");
}

void Membership::leave(Notice notice) {
  if (has_left_) return;
  has_left_ = true;
  sent_ = notice;
  MPI_Isend(&sent_, 2, MPI_INT64_T, (rank + 1) % size, 0, comm, &requests_[1]);
}

int Membership::leave_all(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* state) {
  Memberships& known = *static_cast<Memberships*>(state);
  const std::lock_guard lock(known.mutex);
  for (Membership& each : known.all) each.leave({each.rank, each.barriers_});
  for (Membership& each : known.all) MPI_Waitall(2, each.requests_.data(), MPI_STATUSES_IGNORE);
  return MPI_SUCCESS;
}

}  // namespace tops::mpi
