// What the core asks of MPI and of NCCL. Each is behind a module in tensorops/transports/, which is opened
// only when a communicator needs it. This is no part of the plugin ABI: the core and those modules are built
// together.
#pragma once

#include <atomic>
#include <cstddef>

#include "base/dtype.h"
#include "base/error.h"

namespace tops {

// A block is `count` elements. A transport adds only numbers of 32 and 64 bits, and moves anything.
struct Transfer {
  enum class Kind {
    AllReduce,      // one block in, their sum out; in place or not
    Reduce,         // the same, but only the root receives
    ReduceScatter,  // a block for each rank in, the sum of this rank's out
    Broadcast,      // the root's block; in place or not
    AllGather,      // one block in, each rank's out
    AllToAll,       // a block for each rank in, one from each out
  };

  int64_t block_bytes() const { return count * dtype_size(dtype); }

  Kind kind;
  tops_dtype dtype;
  int64_t count;  // at least 1
  const std::byte* send;
  std::byte* receive;
  int root = 0;
  void* stream = nullptr;  // CUDA's own
};

// One rank's connection to the others. It is used by one thread at a time.
class Transport {
 public:
  virtual ~Transport() = default;
  virtual tops_error* run(const Transfer& transfer) noexcept = 0;
  // Why it can take no more transfers, or null.
  virtual tops_error* failure() noexcept { return nullptr; }

  int rank = 0;
  int size = 1;
  int device = 0;  // the index of the only one that it serves
};

// Aborting a transport lets its queued transfers end as if they had succeeded. So the transport first records
// the failure here, and the next wait on a stream reports it.
struct TransportFaults {
  std::atomic<int> count = 0;
  std::atomic<int> device = 0;           // of the latest, like the next
  std::atomic<const char*> reason = "";  // lasts as long as the process
};

struct TransportRequest {
  ErrorFactory error;
  const void* native;  // the caller's communicator, as tops_communicator_options has it, or null
  // For a device's transport that wraps none: how its ranks find one another, and the device.
  Transport* host = nullptr;
  int device = 0;
  TransportFaults* faults = nullptr;
};

}  // namespace tops

// The one symbol of such a module. Only MPI's communicates here.
extern "C" TOPS_API tops_error* tops_transport_open(const tops::TransportRequest* request,
                                                    tops::Transport** transport);
