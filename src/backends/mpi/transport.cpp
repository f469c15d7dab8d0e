// Transfers of CPU memory, as MPI's collectives.
#include "base/transport.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <vector>

#include "backends/mpi/library.h"
#include "backends/mpi/membership.h"

namespace tops::mpi {
namespace {

// MPI counts in an int, and its own buffers grow with a message. So a long block goes in pieces.
constexpr int64_t kPieceBytes = 64 << 20;

// MPICH 4.0 reads from the address MPI_IN_PLACE when it reduces to a root other than 0 (its issue 6540).
#ifdef MPICH
constexpr bool kReducesInPlaceToAnyRoot = false;
#else
constexpr bool kReducesInPlaceToAnyRoot = true;
#endif

// A checked call starts by gathering a hash, and no rank leaves in the middle of a call unless it fails.
bool may_lack_a_rank(const Transfer& transfer) {
  const bool is_hash = transfer.kind == Transfer::Kind::AllGather && transfer.block_bytes() <= 8;
  return is_hash || !knows_exit_status();
}

// Integers are unsigned, so that they wrap.
MPI_Datatype summed_as(tops_dtype dtype) {
  if (is_float(dtype)) return dtype == TOPS_FLOAT64 ? MPI_DOUBLE : MPI_FLOAT;
  return dtype_size(dtype) == 8 ? MPI_UINT64_T : MPI_UINT32_T;
}

// One piece of each rank's block, where the blocks lie side by side.
class SpacedPieces {
 public:
  SpacedPieces(int bytes, int64_t block_bytes) : count(bytes) {
    if (bytes == block_bytes) return;
    MPI_Datatype piece{};
    check(MPI_Type_contiguous(bytes, MPI_BYTE, &piece), "MPI_Type_contiguous");
    const int status = MPI_Type_create_resized(piece, 0, block_bytes, &type);
    MPI_Type_free(&piece);
    check(status, "MPI_Type_create_resized");
    check(MPI_Type_commit(&type), "MPI_Type_commit");
    count = 1;
  }
  SpacedPieces(const SpacedPieces&) = delete;
  SpacedPieces& operator=(const SpacedPieces&) = delete;
  ~SpacedPieces() {
    if (type != MPI_BYTE) MPI_Type_free(&type);
  }

  int count;
  MPI_Datatype type = MPI_BYTE;
};

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(const TransportRequest& request) : error_(request.error) {
    const auto* given = static_cast<const MPI_Comm*>(request.native);
    start(given);
    const auto mpi_lock = lock_mpi();
    if (given != nullptr) check_usable(*given);
    membership_ = &Membership::join(given);
    comm_ = membership_->comm;
    rank = membership_->rank;
    size = membership_->size;
  }

  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;
  ~MpiTransport() override {
    try {
      const auto mpi_lock = lock_mpi();
      membership_->release();
    } catch (...) {  // NOLINT(bugprone-empty-catch): finalising frees it
    }
  }

  tops_error* run(const Transfer& transfer) noexcept override {
    return guard(error_, [&] {
      const auto mpi_lock = lock_mpi();
      if (size > 1 && may_lack_a_rank(transfer)) membership_->barrier();
      const int64_t bytes = transfer.block_bytes();
      for (int64_t done = 0; done < bytes; done += kPieceBytes) {
        run_piece(transfer, transfer.send + done, transfer.receive + done,
                  static_cast<int>(std::min(kPieceBytes, bytes - done)));
      }
    });
  }

 private:
  static void check_usable(MPI_Comm comm) {
    if (comm == MPI_COMM_NULL) fail(TOPS_ERROR_ARGUMENT, "`mpi` is MPI_COMM_NULL");
    int joins_two_groups = 0;
    MPI_Comm_test_inter(comm, &joins_two_groups);
    if (joins_two_groups != 0) fail(TOPS_ERROR_ARGUMENT, "`mpi` is an intercommunicator; merge it first");
  }

  void run_piece(const Transfer& whole, const std::byte* send, std::byte* receive, int bytes) const {
    using enum Transfer::Kind;
    const int count = bytes / dtype_size(whole.dtype);
    MPI_Datatype number = summed_as(whole.dtype);
    const auto reduce = [&](const void* from, int root) {
      const bool is_in_place = from == receive && rank == root;
      std::vector<std::byte> copy;
      if (is_in_place && root != 0 && !kReducesInPlaceToAnyRoot) copy.assign(receive, receive + bytes);
      if (is_in_place) from = copy.empty() ? MPI_IN_PLACE : copy.data();
      check(MPI_Reduce(from, rank == root ? receive : nullptr, count, number, MPI_SUM, root, comm_),
            "MPI_Reduce");
    };
    switch (whole.kind) {
      case AllReduce:
        return check(
            MPI_Allreduce(send == receive ? MPI_IN_PLACE : send, receive, count, number, MPI_SUM, comm_),
            "MPI_Allreduce");
      case Reduce:
        return reduce(send, whole.root);
      case ReduceScatter:
        if (count == whole.count && whole.count * size <= INT_MAX)
          return check(MPI_Reduce_scatter_block(send, receive, count, number, MPI_SUM, comm_),
                       "MPI_Reduce_scatter_block");
        for (int root = 0; root < size; ++root) reduce(send + root * whole.block_bytes(), root);
        return;
      case Broadcast:
        if (rank == whole.root && send != receive) std::memcpy(receive, send, bytes);
        return check(MPI_Bcast(receive, bytes, MPI_BYTE, whole.root, comm_), "MPI_Bcast");
      case AllGather: {
        const SpacedPieces each(bytes, whole.block_bytes());
        return check(MPI_Allgather(send, bytes, MPI_BYTE, receive, each.count, each.type, comm_),
                     "MPI_Allgather");
      }
      case AllToAll: {
        const SpacedPieces each(bytes, whole.block_bytes());
        return check(MPI_Alltoall(send, each.count, each.type, receive, each.count, each.type, comm_),
                     "MPI_Alltoall");
      }
    }
  }

  ErrorFactory error_;
  Membership* membership_ = nullptr;
  MPI_Comm comm_ = MPI_COMM_NULL;
};

}  // namespace
}  // namespace tops::mpi

tops_error* tops_transport_open(const tops::TransportRequest* request, tops::Transport** transport) {
  return tops::guard(request->error, [&] { *transport = new tops::mpi::MpiTransport(*request); });
}
