#include "graph/passes/dry_run.h"

#include <sys/mman.h>

#include "dispatch/transfer.h"

namespace tops::graph {
namespace {

// Zeros are valid indices, lengths and classes. Only the pages that a kernel writes are ever filled, so an
// operand may span more than the machine's memory.
class Zeros {
 public:
  explicit Zeros(int64_t bytes)
      : bytes_(bytes),
        data_(mmap(nullptr, std::max<int64_t>(bytes, 1), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (data_ == MAP_FAILED) fail(TOPS_ERROR_MEMORY, "out of memory: cannot allocate ", bytes, " bytes");
  }
  Zeros(const Zeros&) = delete;
  Zeros& operator=(const Zeros&) = delete;
  ~Zeros() { munmap(data_, std::max<int64_t>(bytes_, 1)); }

  TensorRef tensor() const { return wrap_tensor(data_, TOPS_UINT8, {bytes_}, {1}, {}); }

 private:
  int64_t bytes_;
  void* data_;
};

// Queued work must end before its memory goes. What it reports is about the placeholders' values.
struct Finish {
  explicit Finish(tops_stream& on) : stream(on) {}
  Finish(const Finish&) = delete;
  Finish& operator=(const Finish&) = delete;
  ~Finish() {
    const OwnedError ignored(guard(make_error, [this] { stream.wait(); }));
  }

  tops_stream& stream;
};

// A queue of its own, so that its waits neither hold up the caller's work nor swallow an error of that.
Ref<tops_stream> stream_beside(tops_stream& stream) {
  if (stream.queue() == nullptr) return Ref<tops_stream>::share(&stream);
  tops_stream_options options = {};
  options.device = &stream.device();
  // An event of a captured stream would draw this one into the capture.
  const bool follows = !stream.is_captured();
  Ref<tops_stream> own(new tops_stream(options));
  if (follows) own->wait_for(tops_event(stream.device(), stream.queue()));
  return own;
}

}  // namespace

void dry_run(const Node& node, const tops_command& command, const StepMemory& memory, tops_stream& stream,
             Workspace& workspace, Preparation& record) {
  const Ref<tops_stream> own = stream_beside(stream);
  std::deque<Zeros> pages;
  std::vector<TensorRef> blocks;
  for (const StepMemory::Region& region : memory.regions) {
    TensorRef& block = blocks.emplace_back();
    // On a GPU a weight is used itself, as a second copy may not fit. On the CPU it is not, since a kernel
    // may choose its path by the values, which may be unset.
    if (region.is_only_read_weight && own->queue() != nullptr) continue;
    const int64_t bytes = std::max<int64_t>(region.end - region.begin, 0);
    block = pages.emplace_back(bytes).tensor();
    if (own->queue() == nullptr) continue;
    const TensorRef zeros = std::exchange(block, own->create(TOPS_UINT8, {bytes}));
    const Finish finish(*own);
    transfer(*own, *zeros, *block);
  }
  std::vector<TensorRef> placeholders;
  std::vector<tops_tensor*> tensors(memory.tensors.begin(), memory.tensors.end());
  for (size_t entry = 0; entry < tensors.size(); ++entry) {
    const int region = memory.region_of[entry];
    if (region == StepMemory::kNoRegion || !blocks[region]) continue;
    tensors[entry] =
        placeholders.emplace_back(tensor_at(*tensors[entry], *blocks[region], memory.offset_of(entry))).get();
  }
  workspace.begin_dry_run(record);
  const Finish finish(*own);
  OwnedError error(guard(make_error, [&] { run_node(node, command, *own, tensors.data(), workspace); }));
  // The arguments have been checked, so that code is about the placeholders' values.
  if (error && error->code != TOPS_ERROR_ARGUMENT) check(error.release());
}

}  // namespace tops::graph
