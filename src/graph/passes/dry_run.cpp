#include "graph/passes/dry_run.h"

#include <sys/mman.h>

#include <map>
#include <unordered_map>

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

// A step's operands on memory of their own, which they share among themselves just as they will in a run.
class Placeholders {
 public:
  Placeholders(const Recording& recording, const Node& node, const InPlaceRoots& roots,
               const Aliases& aliases)
      : r_(recording), node_(node) {
    std::map<Id, int> indices;
    for (const auto* values : {&node.reads, &node.writes}) {
      for (const Id value : *values) {
        Entry& entry = entries_.emplace_back(Entry{value});
        if (r_.buffer_of(value) == kNoId) continue;
        const Id memory = aliases[roots[r_.buffer_of(value)]];
        const tops_tensor& x = r_.tensor(value);
        entry.region = indices.try_emplace(memory, static_cast<int>(regions_.size())).first->second;
        if (entry.region == std::ssize(regions_)) regions_.emplace_back();
        Region& region = regions_[entry.region];
        // On a GPU a bound tensor that is only read is used itself, as a second copy of a weight may not fit.
        // On the CPU it is not, since a kernel may choose its path by the values, which may be unset.
        region.is_real =
            region.is_real && values == &node.reads && x.device == r_.device && x.device->driver != nullptr;
        if (x.count == 0) continue;
        region.begin = std::min(region.begin, x.begin / kPlanAlignment * kPlanAlignment);
        region.end = std::max(region.end, x.end);
      }
    }
  }

  std::string signature() const {
    std::string text;
    const auto add = [&](const auto&... parts) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression)
      (text.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
    };
    add(node_.command.op, node_.command.backend, node_.kind, node_.accumulate, node_.reads.size());
    for (const tops_attr* attr : std::span(node_.command.attrs->values(), node_.op().info.attr_count)) {
      add(attr->type, attr->integer, attr->real, attr->count);
      for (const int64_t item : std::span(attr->list, attr->count)) add(item);
      if (attr->string != nullptr) text.append(attr->string).push_back('\0');
    }
    for (const Entry& entry : entries_) {
      add(entry.value == kNoId);
      if (entry.value == kNoId) continue;
      const tops_tensor& x = r_.tensor(entry.value);
      add(x.kind, x.dtype, x.rank, x.scalar_bits, entry.region,
          has_placeholder(entry) ? offset_of(entry) : -1);
      for (int axis = 0; axis < x.rank; ++axis) add(x.shape[axis], x.strides[axis]);
    }
    return text;
  }

  void run(tops_stream& stream, Workspace& workspace) const {
    std::deque<Zeros> pages;
    std::vector<TensorRef> blocks;
    for (const Region& region : regions_) {
      const int64_t bytes = region.is_real ? 0 : std::max<int64_t>(region.end - region.begin, 0);
      TensorRef& block = blocks.emplace_back(pages.emplace_back(bytes).tensor());
      if (stream.queue() == nullptr) continue;
      const TensorRef zeros = std::exchange(block, stream.create(TOPS_UINT8, {bytes}));
      const Finish finish(stream);
      transfer(stream, *zeros, *block);
    }
    std::vector<TensorRef> kept;
    std::vector<tops_tensor*> tensors;
    for (const Entry& entry : entries_) {
      TensorRef tensor = entry.value != kNoId ? r_.values[entry.value].tensor : TensorRef();
      if (has_placeholder(entry))
        tensor = tensor_at(r_.tensor(entry.value), *blocks[entry.region], offset_of(entry));
      tensors.push_back(kept.emplace_back(std::move(tensor)).get());
    }
    const Finish finish(stream);
    OwnedError error(guard(make_error, [&] { run_node(node_, stream, tensors.data(), workspace); }));
    // The arguments were checked when the command was recorded, so that code is about the placeholders'
    // values.
    if (error && error->code != TOPS_ERROR_ARGUMENT) check(error.release());
  }

 private:
  static constexpr int kNoRegion = -1;

  struct Region {
    int64_t begin = INT64_MAX;
    int64_t end = 0;
    bool is_real = true;
  };
  struct Entry {
    Id value;
    int region = kNoRegion;
  };

  // Queued work must end before its memory goes. What it reports is about the values too.
  struct Finish {
    explicit Finish(tops_stream& on) : stream(on) {}
    Finish(const Finish&) = delete;
    Finish& operator=(const Finish&) = delete;
    ~Finish() {
      const OwnedError ignored(guard(make_error, [this] { stream.wait(); }));
    }

    tops_stream& stream;
  };

  bool has_placeholder(const Entry& entry) const {
    return entry.region != kNoRegion && !regions_[entry.region].is_real;
  }

  int64_t offset_of(const Entry& entry) const {
    const tops_tensor& x = r_.tensor(entry.value);
    const int64_t first = x.byte_offset + (x.device->has_addresses ? reinterpret_cast<intptr_t>(x.data) : 0);
    return x.count == 0 ? 0 : first - regions_[entry.region].begin;
  }

  const Recording& r_;
  const Node& node_;
  std::vector<Entry> entries_;
  std::vector<Region> regions_;
};

}  // namespace

void dry_run(const Recording& r, const InPlaceRoots& roots, tops_stream& stream, DryRunRecords& records,
             Workspace& workspace) {
  // A queue of its own, so that its waits neither hold up the caller's work nor swallow an error of that.
  Ref<tops_stream> own = Ref<tops_stream>::share(&stream);
  if (stream.queue() != nullptr) {
    tops_stream_options options = {};
    options.device = r.device;
    // An event of a captured stream would draw this one into the capture.
    const bool follows = !stream.is_captured();
    own = Ref<tops_stream>(new tops_stream(options));
    if (follows) own->wait_for(tops_event(stream.device(), stream.queue()));
  }
  const Aliases aliases = r.aliases();
  std::unordered_map<std::string, const Preparation*> known;
  for (const Node& node : r.nodes) {
    const Placeholders placeholders(r, node, roots, aliases);
    const Preparation*& record = known[placeholders.signature()];
    if (record == nullptr) {
      workspace.begin_dry_run(records.distinct.emplace_back());
      placeholders.run(*own, workspace);
      record = &records.distinct.back();
    }
    records.of_step.push_back(record);
  }
}

}  // namespace tops::graph
