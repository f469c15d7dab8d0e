// A rank's part in a communicator, and how the others learn that it has ended.
//
// MPI_Finalize waits for every rank, and a collective waits for ever for one that is finalising. So a rank
// that leaves sends the next one a notice. A rank that gets one while it waits for the sender passes it on,
// and fails.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>

namespace tops::mpi {

// Every function needs the caller to hold lock_mpi().
class Membership {
 public:
  // Of a duplicate of `parent`, or of the world if that is null. A duplicate keeps its messages apart from
  // the program's, and has errors that return.
  static Membership& join(const MPI_Comm* parent);
  // It must not be used afterwards.
  void release();

  // Returns when every rank has called it. Fails if one has left instead.
  void barrier();

  MPI_Comm comm = MPI_COMM_NULL;
  int rank = 0;
  int size = 1;

 private:
  struct Notice {
    int64_t rank;
    int64_t barriers;  // how many it passed
  };

  static Membership& duplicate(MPI_Comm parent);
  static int leave_all(MPI_Comm self, int key, void* value, void* state);
  void leave(Notice notice);

  int64_t barriers_ = 0;
  Notice received_ = {0, INT64_MAX};
  Notice sent_{};
  std::array<MPI_Request, 2> requests_ = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};  // for those two
  bool has_left_ = false;
  bool is_released_ = false;
};

}  // namespace tops::mpi
