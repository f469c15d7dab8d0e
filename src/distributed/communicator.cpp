#include "distributed/communicator.h"

#include <unistd.h>

#include <tuple>

#include "core/transport_faults.h"
#include "dispatch/frame.h"
#include "distributed/agreement.h"
#include "ops/collective/communicators.h"
#include "platform/shared_library.h"

namespace tops {
namespace {

std::unique_ptr<Transport> open_transport(const char* name, const TransportRequest& request) {
  const std::string path = concat(own_folder(), "/tensorops/transports/", name, ".so");
  void* symbol = nullptr;
  const OwnedError error(guard(make_error, [&] { symbol = load_symbol(path, "tops_transport_open"); }));
  if (error) fail(TOPS_ERROR_DEVICE, "the optional module ", path, " cannot be opened: ", error->message);
  Transport* transport = nullptr;
  check(reinterpret_cast<decltype(&tops_transport_open)>(symbol)(&request, &transport));
  return std::unique_ptr<Transport>(transport);
}

std::string_view type_of(const tops_device& device) {
  return device.driver != nullptr ? device.driver->device_type : "cpu";
}

class Group final : public ops::Communicator {
 public:
  explicit Group(const tops_communicator_options& options) {
    const bool has_mpi = options.mpi != nullptr || options.nccl == nullptr;
    if (!has_mpi && options.no_checks == 0)
      fail(TOPS_ERROR_ARGUMENT,
           "the ranks compare their calls through MPI, so give `mpi` too, or set `no_checks`");
    if (has_mpi) mpi_ = open_transport("mpi", {make_error, options.mpi});
    if (has_mpi) std::tie(rank, size) = std::pair(mpi_->rank, mpi_->size);
    OwnedError error(guard(make_error, [&] {
      if (options.nccl != nullptr) wrap_nccl(options.nccl);
    }));
    if (has_mpi) compare_starts(error ? kFailed : options.no_checks != 0 ? kUnchecked : kChecked);
    check(error.release());
    if (options.no_checks == 0) agreement_ = std::make_unique<Agreement>(*mpi_);
  }

  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  // A forked child has neither CUDA nor the threads that NCCL's transport would wait for.
  ~Group() override {
    if (getpid() != process_) std::ignore = nccl_.release();
  }

  void transfer(Call call, Transfer::Kind kind, const tops_operand& send, const tops_operand& receive,
                int root) override {
    const Frame& frame = Frame::of(call.get());
    if (is_planning(Workspace::phase_of(frame.workspace))) {
      const auto lock = acquire_lock();
      transport_for(frame.stream.device());
      return;
    }
    Transport& transport = transport_for(frame.stream.device());
    if (must_compare()) agreement_->confirm(call, type_of(frame.stream.device()));
    const bool sends_many = kind == Transfer::Kind::ReduceScatter || kind == Transfer::Kind::AllToAll;
    const int64_t count = element_count(shape_of(send)) / (sends_many ? size : 1);
    if (count == 0) return;
    has_sent_ = true;
    check(transport.run(
        {kind, send.dtype, count, address_of(send), address_of(receive), root, frame.stream.native()}));
    is_nccl_connected_ = is_nccl_connected_ || &transport == nccl_.get();
  }

  std::unique_lock<std::mutex> begin_call() override {
    auto lock = acquire_lock();
    has_compared_ = has_sent_ = false;
    return lock;
  }

  void refuse(std::string_view reason) override {
    is_broken_ = is_broken_ || has_sent_;
    if (!is_broken_ && must_compare()) agreement_->refuse(reason);
  }

 private:
  enum Start : uint8_t { kChecked, kUnchecked, kFailed };

  // A child may have inherited the mutex held.
  std::unique_lock<std::mutex> acquire_lock() {
    if (getpid() != process_) fail(TOPS_ERROR_DEVICE, "a communicator cannot be used in a forked child");
    return std::unique_lock(mutex_);
  }

  void wrap_nccl(const void* native) {
    nccl_ = open_transport("nccl", {make_error, native});
    is_nccl_connected_ = true;
    if (!mpi_) std::tie(rank, size) = std::pair(nccl_->rank, nccl_->size);
    if (nccl_->rank == rank && nccl_->size == size) return;
    fail(TOPS_ERROR_ARGUMENT, "this is rank ", rank, " of ", size, " to MPI, but rank ", nccl_->rank, " of ",
         nccl_->size, " to NCCL");
  }

  void compare_starts(Start own) {
    std::vector<Start> all(size);
    check(mpi_->run({Transfer::Kind::AllGather, TOPS_UINT8, 1, reinterpret_cast<const std::byte*>(&own),
                     reinterpret_cast<std::byte*>(all.data())}));
    if (own == kFailed) return;
    if (const auto failed = std::ranges::find(all, kFailed); failed != all.end())
      fail(TOPS_ERROR_DEVICE, "rank ", failed - all.begin(), " could not make the communicator");
    if (std::ranges::count(all, own) != size)
      fail(TOPS_ERROR_ARGUMENT, "only some of the ranks set `no_checks`");
  }

  bool must_compare() { return !std::exchange(has_compared_, true) && agreement_; }

  Transport& transport_for(const tops_device& device) {
    if (is_broken_)
      fail(TOPS_ERROR_DEVICE,
           "an earlier call on the communicator failed midway, so its ranks are out of step");
    if (device.driver == nullptr && mpi_) return *mpi_;
    if (unqualified(type_of(device)) != "cuda")
      fail(TOPS_ERROR_DEVICE, "the communicator takes tensors on ", mpi_ ? "cpu or cuda" : "cuda",
           ", not on ", device.name);
    if (!nccl_ || (!is_nccl_connected_ && nccl_->device != device.index))
      nccl_ = open_transport("nccl", {make_error, nullptr, mpi_.get(), device.index, &transport_faults});
    if (nccl_->device != device.index)
      fail(TOPS_ERROR_DEVICE, "on this rank the communicator is for cuda:", nccl_->device, ", not for ",
           device.name);
    check(nccl_->failure());  // before the ranks compare their calls, so that the others hear of it
    return *nccl_;
  }

  pid_t process_ = getpid();
  std::mutex mutex_;
  std::unique_ptr<Transport> mpi_;
  std::unique_ptr<Transport> nccl_;
  std::unique_ptr<Agreement> agreement_;
  bool is_nccl_connected_ = false;
  bool is_broken_ = false;
  bool has_compared_ = false;  // in this call, like the next
  bool has_sent_ = false;
};

}  // namespace

tops_communicator create_communicator(const tops_communicator_options& options) {
  return ops::add_communicator(std::make_shared<Group>(options));
}

}  // namespace tops
