// A stand-in for NCCL, built against its header. Like all the emulator's work, a collective runs only when
// its stream is waited for. It then goes through MPI. Misuse ends the process.
#include <mpi.h>
#include <nccl.h>

#include <cstring>
#include <utility>

#include "cuda/emulator/vendor.h"

struct ncclComm {
  MPI_Comm mpi;
  CUcontext context;
  int rank = 0;
  int size = 0;
  bool is_destroyed = false;
  std::shared_ptr<emulator::Timeline> last_used = {};
};

namespace {

using namespace emulator;

constexpr std::string_view kId = "made by rank 0";

struct Message {
  void* data;
  size_t bytes;
  int peer;
  bool is_sent;
};

struct Group {
  bool is_open = false;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Message> messages;
};

Group& group() {
  thread_local Group only;
  return only;
}

MPI_Datatype type_of(ncclDataType_t type) {
  const std::map<ncclDataType_t, MPI_Datatype> types = {{ncclUint8, MPI_UINT8_T},
                                                        {ncclUint32, MPI_UINT32_T},
                                                        {ncclUint64, MPI_UINT64_T},
                                                        {ncclFloat32, MPI_FLOAT},
                                                        {ncclFloat64, MPI_DOUBLE}};
  return types.at(type);
}

MPI_Op op_of(ncclRedOp_t op) {
  insist(op == ncclSum, "only sums are emulated");
  return MPI_SUM;
}

template <class Work> ncclResult_t queue(ncclComm_t comm, cudaStream_t stream, Work work) {
  insist(!comm->is_destroyed, "the communicator is open");
  insist(comm->context == current_context(), "the communicator's device is current");
  const CUresult result = on_stream(stream, [&](Timeline& timeline) {
    comm->last_used = timeline_of(stream);
    timeline.work.emplace_back([work] { return work() == MPI_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN; });
    return CUDA_SUCCESS;
  });
  insist(result == CUDA_SUCCESS, "the stream is of the communicator's device");
  return ncclSuccess;
}

ncclResult_t add_to_group(Message message, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream) {
  insist(group().is_open, "sends and receives that wait for one another are in a group");
  insist(type == ncclUint8, "only bytes are sent");
  group().comm = comm;
  group().stream = stream;
  group().messages.push_back(message);
  return ncclSuccess;
}

ncclComm_t join(CUcontext context) {
  auto* comm = new ncclComm{MPI_COMM_NULL, context};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm->mpi);
  MPI_Comm_rank(comm->mpi, &comm->rank);
  MPI_Comm_size(comm->mpi, &comm->size);
  return comm;
}

}  // namespace

// One that a test can bring as its own.
extern "C" void* emulated_communicator() { return join(primary_context(0)); }

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an emulated error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  std::memcpy(uniqueId->internal + NCCL_UNIQUE_ID_BYTES - kId.size(), kId.data(), kId.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  insist(std::string_view(commId.internal, NCCL_UNIQUE_ID_BYTES).ends_with(kId),
         "every rank has the whole id");
  insist(current_context() != nullptr, "a device is current");
  *comm = join(current_context());
  insist(rank == (*comm)->rank && nranks == (*comm)->size, "the ranks are MPI's");
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const std::lock_guard lock(driver_mutex());
  if (comm->last_used) comm->last_used->run_to(comm->last_used->mark());
  comm->is_destroyed = true;
  return ncclSuccess;
}

// NOLINTBEGIN(misc-misplaced-const, readability-avoid-const-params-in-decls)
ncclResult_t ncclCommCount(const ncclComm_t comm, int* count) {
  *count = comm->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(const ncclComm_t comm, int* rank) {
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(const ncclComm_t comm, int* device) {
  *device = comm->context == primary_context(0) ? 0 : 1;
  return ncclSuccess;
}
// NOLINTEND(misc-misplaced-const, readability-avoid-const-params-in-decls)

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, [=] {
    return MPI_Allreduce(sendbuff == recvbuff ? MPI_IN_PLACE : sendbuff, recvbuff, static_cast<int>(count),
                         type_of(datatype), op_of(op), comm->mpi);
  });
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, [=] {
    const bool is_root = comm->rank == root;
    return MPI_Reduce(is_root && sendbuff == recvbuff ? MPI_IN_PLACE : sendbuff, is_root ? recvbuff : nullptr,
                      static_cast<int>(count), type_of(datatype), op_of(op), root, comm->mpi);
  });
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return queue(comm, stream, [=] {
    return MPI_Reduce_scatter_block(sendbuff, recvbuff, static_cast<int>(recvcount), type_of(datatype),
                                    op_of(op), comm->mpi);
  });
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  insist(datatype == ncclUint8, "only bytes are broadcast");
  return queue(comm, stream, [=] {
    if (comm->rank == root) std::memmove(recvbuff, sendbuff, count);
    return MPI_Bcast(recvbuff, static_cast<int>(count), MPI_BYTE, root, comm->mpi);
  });
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  const auto count = static_cast<int>(sendcount);
  return queue(comm, stream, [=] {
    return MPI_Allgather(sendbuff, count, type_of(datatype), recvbuff, count, type_of(datatype), comm->mpi);
  });
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_to_group({const_cast<void*>(sendbuff), count, peer, true}, datatype, comm, stream);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_to_group({recvbuff, count, peer, false}, datatype, comm, stream);
}

ncclResult_t ncclGroupStart() {
  group() = {true, nullptr, nullptr, {}};
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const Group ended = std::exchange(group(), {});
  return queue(ended.comm, ended.stream, [ended] {
    std::vector<MPI_Request> requests;
    for (const Message& each : ended.messages) {
      const auto bytes = static_cast<int>(each.bytes);
      MPI_Request* request = &requests.emplace_back();
      each.is_sent ? MPI_Isend(each.data, bytes, MPI_BYTE, each.peer, 0, ended.comm->mpi, request)
                   : MPI_Irecv(each.data, bytes, MPI_BYTE, each.peer, 0, ended.comm->mpi, request);
    }
    return MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  });
}
