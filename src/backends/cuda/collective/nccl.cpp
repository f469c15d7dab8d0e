// Transfers of CUDA memory, as NCCL's collectives. This is a module of its own, beside the plugin.
#include <nccl.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "backends/cuda/libraries.h"
#include "base/transport.h"

// clang-format off
#define TOPS_NCCL_FUNCTIONS(F) \
  F(ncclGetErrorString) F(ncclGetLastError) F(ncclGetUniqueId) F(ncclCommInitRankConfig) F(ncclCommFinalize) \
  F(ncclCommDestroy) F(ncclCommAbort) F(ncclCommGetAsyncError) F(ncclCommCount) F(ncclCommUserRank) \
  F(ncclCommCuDevice) F(ncclAllReduce) F(ncclReduce) F(ncclReduceScatter) F(ncclBroadcast) F(ncclAllGather) \
  F(ncclGroupStart) F(ncclGroupEnd) F(ncclSend) F(ncclRecv)
// clang-format on

namespace tops::cuda {
namespace {

constexpr std::chrono::milliseconds kWatchdogInterval(100);

struct Nccl {
  Nccl() { open_libraries(); }

  void* library = open_nccl().handle;
  TOPS_NCCL_FUNCTIONS(TOPS_FOUND_POINTER)
};

const Nccl& nccl() try {
  static const Nccl opened;
  return opened;
} catch (const Error& error) {
  fail(error.code(), "NCCL cannot be used: ", error.what());
}

// The last error is the process's, and may be an earlier call's.
void check_nccl(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess) return;
  const std::string_view last = nccl().ncclGetLastError(nullptr);
  fail(TOPS_ERROR_DEVICE, "NCCL failed while ", doing, ": ", nccl().ncclGetErrorString(result),
       last.empty() ? "" : "; its last warning: ", last);
}

// Integers are unsigned, so that they wrap.
ncclDataType_t summed_as(tops_dtype dtype) {
  if (is_float(dtype)) return dtype == TOPS_FLOAT64 ? ncclFloat64 : ncclFloat32;
  return dtype_size(dtype) == 8 ? ncclUint64 : ncclUint32;
}

// NCCL works on the device whose context is current.
class InContext {
 public:
  explicit InContext(CUcontext context) { check(api().cuCtxPushCurrent(context), "choosing a device"); }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    CUcontext ours = nullptr;
    api().cuCtxPopCurrent(&ours);
  }
};

// After a network fault a collective never ends, and the host may then block in any call of the driver: a
// wait, a copy, or a launch into a full queue. So a watchdog thread asks for asynchronous errors, and aborts.
// NCCL allows that only while no other thread is in a call, so the communicator is nonblocking and behind a
// mutex.
//
// Aborting frees a communicator, so a caller's own is left for the caller to watch.
class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(const TransportRequest& request)
      : nccl_(nccl()),
        error_(request.error),
        host_(request.host),
        faults_(request.faults),
        comm_(static_cast<ncclComm_t>(const_cast<void*>(request.native))) {
    if (comm_ != nullptr) {
      check_nccl(nccl_.ncclCommUserRank(comm_, &rank), "giving its rank");
      check_nccl(nccl_.ncclCommCount(comm_, &size), "giving its size");
      check_nccl(nccl_.ncclCommCuDevice(comm_, &device), "giving its device");
    } else {
      rank = host_->rank;
      size = host_->size;
      device = request.device;
    }
    CUdevice card = 0;
    check(api().cuDeviceGet(&card, device), "finding a device");
    check(api().cuDevicePrimaryCtxRetain(&context_, card), "opening a device");
  }

  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;
  ~NcclTransport() override {
    if (watchdog_.joinable()) {
      std::unique_lock lock(mutex_);
      is_closing_ = true;
      lock.unlock();
      closing_.notify_one();
      watchdog_.join();
    }
    if (host_ == nullptr || comm_ == nullptr) return;
    if (state() == ncclSuccess) record_error(completed(nccl_.ncclCommFinalize(comm_)));
    if (comm_ != nullptr) nccl_.ncclCommDestroy(comm_);
  }

  tops_error* run(const Transfer& transfer) noexcept override {
    return guard(error_, [&] {
      const InContext in_context(context_);
      const std::lock_guard lock(mutex_);
      check_state();
      if (comm_ == nullptr) connect();
      check_nccl(record_error(completed(queue(transfer, static_cast<cudaStream_t>(transfer.stream)))),
                 "queueing a collective");
    });
  }

  tops_error* failure() noexcept override {
    return guard(error_, [&] {
      const std::lock_guard lock(mutex_);
      check_state();
    });
  }

 private:
  ncclResult_t async_error() const {
    ncclResult_t error = ncclSuccess;
    const ncclResult_t asked = nccl_.ncclCommGetAsyncError(comm_, &error);
    return asked != ncclSuccess ? asked : error;
  }

  // How a call ends. Until then a nonblocking communicator may not have put its kernel on the stream.
  ncclResult_t completed(ncclResult_t result) const {
    for (; result == ncclInProgress; result = async_error()) std::this_thread::yield();
    return result;
  }

  // NCCL itself survives an invalid argument, but the other ranks would wait for the collective.
  ncclResult_t record_error(ncclResult_t result) {
    if (result == ncclSuccess) return result;
    fatal_ = result;
    if (host_ == nullptr) return result;
    faults_->device = device;
    faults_->reason = nccl_.ncclGetErrorString(result);
    ++faults_->count;
    nccl_.ncclCommAbort(std::exchange(comm_, nullptr));
    return result;
  }

  ncclResult_t state() {
    return fatal_ != ncclSuccess || comm_ == nullptr ? fatal_ : record_error(completed(async_error()));
  }

  void check_state() {
    check_nccl(state(), "running an earlier collective, so the communicator is unusable");
  }

  void watch() {
    std::unique_lock lock(mutex_);
    while (!is_closing_ && state() == ncclSuccess) closing_.wait_for(lock, kWatchdogInterval);
  }

  // At the first transfer, which is when all the ranks are known to be here. If the first fails, they all
  // hear of it.
  void connect() {
    struct {
      ncclResult_t result;
      ncclUniqueId id;
    } invitation = {};
    if (rank == 0) invitation.result = nccl_.ncclGetUniqueId(&invitation.id);
    auto* bytes = reinterpret_cast<std::byte*>(&invitation);
    tops::check(host_->run({Transfer::Kind::Broadcast, TOPS_UINT8, sizeof invitation, bytes, bytes}));
    check_nccl(invitation.result, "making an id on rank 0");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclResult_t started = nccl_.ncclCommInitRankConfig(&comm_, size, invitation.id, rank, &config);
    // It may say that it has succeeded while it is still connecting.
    const ncclResult_t result = completed(started == ncclSuccess ? ncclInProgress : started);
    if (result != ncclSuccess && comm_ != nullptr) nccl_.ncclCommAbort(std::exchange(comm_, nullptr));
    check_nccl(result, "connecting, for which each rank needs a GPU of its own");
    watchdog_ = std::thread([this] { watch(); });
  }

  ncclResult_t queue(const Transfer& t, cudaStream_t stream) const {
    using enum Transfer::Kind;
    const ncclDataType_t number = summed_as(t.dtype);
    switch (t.kind) {
      case AllReduce:
        return nccl_.ncclAllReduce(t.send, t.receive, t.count, number, ncclSum, comm_, stream);
      case Reduce:
        return nccl_.ncclReduce(t.send, t.receive, t.count, number, ncclSum, t.root, comm_, stream);
      case ReduceScatter:
        return nccl_.ncclReduceScatter(t.send, t.receive, t.count, number, ncclSum, comm_, stream);
      case Broadcast:
        return nccl_.ncclBroadcast(t.send, t.receive, t.block_bytes(), ncclUint8, t.root, comm_, stream);
      case AllGather:
        return nccl_.ncclAllGather(t.send, t.receive, t.block_bytes(), ncclUint8, comm_, stream);
      default:
        return queue_all_to_all(t, stream);
    }
  }

  // ncclAlltoAll came only with 2.28.
  ncclResult_t queue_all_to_all(const Transfer& t, cudaStream_t stream) const {
    const int64_t bytes = t.block_bytes();
    ncclResult_t result = nccl_.ncclGroupStart();
    if (result != ncclSuccess) return result;
    for (int peer = 0; peer < size && result == ncclSuccess; ++peer) {
      result = nccl_.ncclSend(t.send + peer * bytes, bytes, ncclUint8, peer, comm_, stream);
      if (result == ncclSuccess)
        result = nccl_.ncclRecv(t.receive + peer * bytes, bytes, ncclUint8, peer, comm_, stream);
    }
    const ncclResult_t ended = nccl_.ncclGroupEnd();
    return result != ncclSuccess ? result : ended;
  }

  const Nccl& nccl_;
  ErrorFactory error_;
  Transport* host_;  // null if the communicator is the caller's
  TransportFaults* faults_;
  CUcontext context_ = nullptr;

  std::mutex mutex_;  // for the next three
  ncclComm_t comm_;
  ncclResult_t fatal_ = ncclSuccess;
  bool is_closing_ = false;
  std::condition_variable closing_;
  std::thread watchdog_;
};

}  // namespace
}  // namespace tops::cuda

tops_error* tops_transport_open(const tops::TransportRequest* request, tops::Transport** transport) {
  return tops::guard(request->error, [&] { *transport = new tops::cuda::NcclTransport(*request); });
}
