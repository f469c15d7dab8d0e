// A stand-in for NCCL, built against its header. Like all the emulator's work, a collective runs only when
// its stream is waited for. It then goes through MPI, which a single rank does not need. Misuse ends the
// process. The rules are those of nccl.h, and of "Error handling and communicator abort" and "Thread Safety"
// in NCCL's user guide.
#include <mpi.h>
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>
#include <utility>

#include "backends/cuda/emulator/vendor.h"

// Never freed, so that a late use is seen.
struct ncclComm {
  CUcontext context;
  int rank;
  int size;
  bool is_blocking;
  MPI_Comm mpi = MPI_COMM_NULL;

  std::atomic<bool> is_in_call = false;
  std::atomic<bool> is_freed = false;
  std::atomic<ncclResult_t> error = ncclSuccess;
  bool is_finalized = false;
  bool is_cut_off = false;  // one of its queued collectives will never end
  std::shared_ptr<emulator::Timeline> last_used = {};

  // What a nonblocking call has yet to do, after it has been polled a few times.
  std::function<void()> in_progress = {};
  int polls = 0;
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

size_t bytes_of(size_t count, ncclDataType_t type) {
  return count * (type == ncclUint8 ? 1 : type == ncclUint32 || type == ncclFloat32 ? 4 : 8);
}

std::atomic<int> open_count = 0;
std::string planted_fault;

bool is_planted(std::string_view fault) {
  if (planted_fault != fault) return false;
  planted_fault.clear();
  return true;
}

class InCall {
 public:
  explicit InCall(ncclComm_t comm) : comm_(comm) {
    insist(!comm->is_in_call.exchange(true), "one thread at a time uses a communicator");
    insist(!comm->is_freed, "a communicator is not used after it is destroyed or aborted");
  }
  InCall(const InCall&) = delete;
  InCall& operator=(const InCall&) = delete;
  ~InCall() { comm_->is_in_call = false; }

 private:
  ncclComm_t comm_;
};

ncclResult_t start(ncclComm_t comm, const std::function<void()>& rest) {
  insist(!comm->in_progress, "a nonblocking call is polled to its end before the next");
  if (comm->is_blocking) {
    rest();
    return comm->error;
  }
  comm->in_progress = rest;
  comm->polls = 0;
  return ncclInProgress;
}

// The kernel of a collective whose peer is lost. It writes nothing, and its stream sees no error.
void spin_until_aborted(ncclComm_t comm) {
  comm->error = ncclRemoteError;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!comm->is_freed) {
    insist(std::chrono::steady_clock::now() < deadline,
           "a communicator with an asynchronous error is aborted");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void launch(ncclComm_t comm, cudaStream_t stream, const std::function<int()>& work) {
  if (is_planted("launch")) {
    comm->error = ncclSystemError;
    return;
  }
  comm->is_cut_off = comm->is_cut_off || is_planted("network");
  const CUresult result = on_stream(stream, [&](Timeline& timeline) {
    comm->last_used = timeline_of(stream);
    timeline.work.emplace_back([comm, work, is_cut_off = comm->is_cut_off] {
      if (is_cut_off) spin_until_aborted(comm);
      return comm->is_freed || work() == MPI_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
    });
    return CUDA_SUCCESS;
  });
  insist(result == CUDA_SUCCESS, "the stream is of the communicator's device");
}

// With one rank, every collective is this copy.
struct Copy {
  const void* from;
  void* to;
  size_t bytes;
};

ncclResult_t queue(ncclComm_t comm, cudaStream_t stream, Copy alone, std::function<int()> work) {
  const InCall in_call(comm);
  insist(!comm->is_finalized && comm->error == ncclSuccess,
         "the communicator is not finalised and has not failed");
  insist(comm->context == current_context(), "the communicator's device is current");
  if (comm->size == 1) {
    work = [alone] {
      std::memmove(alone.to, alone.from, alone.bytes);
      return MPI_SUCCESS;
    };
  }
  return start(comm, [=] { launch(comm, stream, work); });
}

void flush(ncclComm_t comm) {
  const std::lock_guard lock(driver_mutex());
  if (comm->last_used) comm->last_used->run_to(comm->last_used->mark());
}

ncclResult_t free_communicator(ncclComm_t comm) {
  comm->is_freed = true;
  --open_count;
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

void connect(ncclComm_t comm) {
  if (is_planted("connect")) comm->error = ncclSystemError;
  if (comm->size == 1 || comm->error != ncclSuccess) return;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm->mpi);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm->mpi, &rank);
  MPI_Comm_size(comm->mpi, &size);
  insist(rank == comm->rank && size == comm->size, "the ranks are MPI's");
}

ncclResult_t join(ncclComm_t* made, CUcontext context, int rank, int size, bool is_blocking) {
  insist(context != nullptr, "a device is current");
  ++open_count;
  *made = new ncclComm{context, rank, size, is_blocking};
  return start(*made, [comm = *made] { connect(comm); });
}

}  // namespace

// One that a test can bring as its own.
extern "C" void* emulated_communicator(int rank, int size, bool is_blocking) {
  ncclComm_t comm = nullptr;
  join(&comm, primary_context(0), rank, size, is_blocking);
  return comm;
}

// Makes the next `connect` or `launch` fail, or the `network` fail under the next collective.
extern "C" void emulated_fault(const char* fault) { planted_fault = fault; }

extern "C" int emulated_open_communicators() { return open_count; }

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "an emulated network error" : "an emulated error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  std::memcpy(uniqueId->internal + NCCL_UNIQUE_ID_BYTES - kId.size(), kId.data(), kId.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  insist(config->size == initial.size && config->magic == initial.magic, "the configuration is initialised");
  insist(std::string_view(commId.internal, NCCL_UNIQUE_ID_BYTES).ends_with(kId),
         "every rank has the whole id");
  return join(comm, current_context(), rank, nranks, config->blocking != 0);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  insist(ndev == 1, "only one rank in a process is emulated");
  return join(comm, primary_context(devlist != nullptr ? *devlist : 0), 0, 1, true);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  constexpr int kPolls = 3;
  const InCall in_call(comm);
  if (comm->in_progress && ++comm->polls == kPolls) std::exchange(comm->in_progress, {})();
  *asyncError = comm->in_progress ? ncclInProgress : comm->error.load();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const InCall in_call(comm);
  insist(!comm->is_cut_off || !comm->is_blocking, "a call that could hang for good is nonblocking");
  insist(!std::exchange(comm->is_finalized, true), "a communicator is finalised once");
  return start(comm, [comm] {
    if (comm->is_cut_off) comm->error = ncclRemoteError;
    if (comm->error == ncclSuccess) flush(comm);
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const InCall in_call(comm);
  insist(!comm->is_cut_off && comm->error == ncclSuccess,
         "a communicator that has failed is aborted, not destroyed");
  insist(!comm->in_progress, "a nonblocking call is polled to its end before the next");
  flush(comm);
  return free_communicator(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const InCall in_call(comm);
  return free_communicator(comm);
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
  return queue(comm, stream, {sendbuff, recvbuff, bytes_of(count, datatype)}, [=] {
    return MPI_Allreduce(sendbuff == recvbuff ? MPI_IN_PLACE : sendbuff, recvbuff, static_cast<int>(count),
                         type_of(datatype), op_of(op), comm->mpi);
  });
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return queue(comm, stream, {sendbuff, recvbuff, bytes_of(count, datatype)}, [=] {
    const bool is_root = comm->rank == root;
    return MPI_Reduce(is_root && sendbuff == recvbuff ? MPI_IN_PLACE : sendbuff, is_root ? recvbuff : nullptr,
                      static_cast<int>(count), type_of(datatype), op_of(op), root, comm->mpi);
  });
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return queue(comm, stream, {sendbuff, recvbuff, bytes_of(recvcount, datatype)}, [=] {
    return MPI_Reduce_scatter_block(sendbuff, recvbuff, static_cast<int>(recvcount), type_of(datatype),
                                    op_of(op), comm->mpi);
  });
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  insist(datatype == ncclUint8, "only bytes are broadcast");
  return queue(comm, stream, {sendbuff, recvbuff, bytes_of(count, datatype)}, [=] {
    if (comm->rank == root) std::memmove(recvbuff, sendbuff, count);
    return MPI_Bcast(recvbuff, static_cast<int>(count), MPI_BYTE, root, comm->mpi);
  });
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  const auto count = static_cast<int>(sendcount);
  return queue(comm, stream, {sendbuff, recvbuff, bytes_of(sendcount, datatype)}, [=] {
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
  const auto sent = std::ranges::find(ended.messages, true, &Message::is_sent);
  const auto received = std::ranges::find(ended.messages, false, &Message::is_sent);
  insist(sent != ended.messages.end() && received != ended.messages.end(), "a group sends and receives");
  return queue(ended.comm, ended.stream, {sent->data, received->data, sent->bytes}, [ended] {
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
