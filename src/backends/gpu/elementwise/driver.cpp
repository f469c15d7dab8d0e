#include "backends/gpu/elementwise/driver.h"

#include <bit>
#include <cstdlib>

#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops::gpu {
namespace {

constexpr int64_t kPackBytes = 16;
// A multiprocessor's threads must have about this much in flight, each, to keep memory busy.
constexpr int64_t kBytesInFlight = 32;
// Memory moves in sectors of this size, so an input whose neighbours lie further apart wastes most of each.
constexpr int64_t kSectorBytes = 32;

class MapLauncher {
 public:
  MapLauncher(const MapFunction& function, OperandList outputs, OperandList inputs)
      : function_(function), outputs_(static_cast<int>(outputs.size())), nest_(shape_of(*outputs[0])) {
    for (const OperandList list : {outputs, inputs}) {
      for (const tops_operand* x : list)
        operands_[nest_.add_operand(broadcast_strides(*x, outputs[0]->rank))] = x;
    }
    nest_.sort_by(0);
    nest_.merge();
    nest_.pad_to(1);
    last_ = nest_.rank() - 1;
    int64_t most = nest_.count();
    for (int port = 0; port < ports(); ++port) {
      buffers_[port] = buffer_of(*operands_[port]);
      args_.formats[port] = format_of(*operands_[port]);
      args_.steps[port] = nest_.stride(port, last_);
      most = std::max(most, reach(nest_, port));
    }
    index_ = index_name(most);
    args_.options = function.options;
    args_.saturate = function.saturate ? 1 : 0;
  }

  void run(Call call) {
    if (nest_.count() < kMinSpecialised) return run_any(call);
    const int axis = transposed_axis();
    axis >= 0 ? run_tiles(call, axis) : run_chunks(call);
  }

 private:
  int ports() const { return nest_.operand_count(); }
  int size(int port) const { return dtype_size(operands_[port]->dtype); }

  template <class Name> std::string operands_name(const std::string& output, Name input) const {
    std::string inputs;
    for (int port = outputs_; port < ports(); ++port)
      inputs += concat(port == outputs_ ? "" : ", ", input(port));
    return instance("Operands", "Function", type_name(lane_type(function_.working_type)), output, outputs_,
                    inputs);
  }

  void start(Call call, const std::string& kernel, int64_t blocks) const {
    const std::string definitions =
        concat(function_.definitions,
               "struct Function { template <class V> static TOPS_INLINE auto apply(TOPS_THREAD const V* x, "
               "TOPS_CONSTANT const MapArgs& args) { return ",
               function_.expression, "; } };\n");
    if (function_.constants == nullptr) return launch(call, kernel, {blocks}, args_, buffers_, definitions);
    launch(call, instance("WithExtra", kernel, "ChainConstants"), {blocks},
           Extended<MapArgs, ChainConstants>{args_, *function_.constants}, buffers_, definitions);
  }

  // Makes the nest step over `count` elements of an axis at once. The kernel's axes start at the innermost.
  void coarsen(int axis, int64_t count, int64_t extent) {
    args_.nest.axes[axis] = axis_of(extent);
    for (int port = 0; port < ports(); ++port) args_.nest.strides[axis][port] *= count;
  }

  void run_any(Call call) {
    describe(nest_, args_.nest);
    args_.chunks = nest_.count();
    start(call,
          instance(
              "Map",
              operands_name(any_port(*operands_[0]), [this](int port) { return any_port(*operands_[port]); }),
              "int64_t", 0, 1, 1),
          ceil_div(args_.chunks, kBlockThreads));
  }

  // As many elements as fill a pack of the widest operand, if the outputs can be written so.
  int64_t chunk_width() const {
    int widest = 1;
    for (int port = 0; port < ports(); ++port)
      widest = std::max(widest, args_.steps[port] != 0 ? size(port) : 1);
    const auto fits = [this](int64_t width) {
      for (int port = 0; port < outputs_; ++port) {
        if (!runs_are_packs(*operands_[port], nest_, port, width)) return false;
      }
      return last_ == 0 || nest_.extent(last_) % width == 0;
    };
    int64_t width = kPackBytes / widest;
    while (width > 1 && !fits(width)) width /= 2;
    return width;
  }

  void run_chunks(Call call) {
    const int64_t width = chunk_width();
    int64_t read = 0;
    for (int port = outputs_; port < ports(); ++port) read += args_.steps[port] != 0 ? width * size(port) : 0;
    const auto unroll = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
        std::clamp<int64_t>(kBytesInFlight / std::max<int64_t>(read, 1), 1, width > 1 ? 4 : 8))));
    describe(nest_, args_.nest);
    coarsen(0, width, nest_.extent(last_) / width);
    args_.chunks = nest_.count() / width;
    args_.tail = nest_.count() % width;
    const auto name = [&](int port) {
      return port_name(*operands_[port], args_.steps[port],
                       runs_are_packs(*operands_[port], nest_, port, width));
    };
    const std::string output = port_name(*operands_[0], 1, width > 1);
    start(call, instance("Map", operands_name(output, name), index_, rank_argument(nest_), width, unroll),
          ceil_div(args_.chunks, unroll * kBlockThreads));
  }

  bool is_denser(int port, int axis, int than) const {
    const int64_t stride = std::abs(nest_.stride(port, axis));
    return stride != 0 && stride < std::abs(nest_.stride(port, than));
  }

  // The axis along which an input is dense, where that is not the outputs' and both are worth a tile; or -1.
  int transposed_axis() const {
    constexpr int64_t kMinSide = 8;
    for (int port = outputs_; port < ports() && nest_.extent(last_) >= kMinSide; ++port) {
      if (std::abs(args_.steps[port]) * size(port) < kSectorBytes) continue;
      int best = last_;
      for (int axis = 0; axis < last_; ++axis) {
        if (nest_.extent(axis) >= kMinSide && is_denser(port, axis, best)) best = axis;
      }
      if (best != last_) return best;
    }
    return -1;
  }

  void run_tiles(Call call, int axis) {
    nest_.move_axis(axis, last_ - 1);
    args_.rows = nest_.extent(last_ - 1);
    args_.columns = nest_.extent(last_);
    for (int port = 0; port < ports(); ++port) args_.row_steps[port] = nest_.stride(port, last_ - 1);
    // The larger tile must fit shared memory, and each thread's share of all inputs its registers.
    const bool is_large = std::min(args_.rows, args_.columns) >= 48 && ports() - outputs_ <= 2 &&
                          lane_bytes(function_.working_type) <= 4;
    const int64_t side = is_large ? 64 : 32;
    describe(nest_, args_.nest);
    coarsen(0, side, ceil_div(args_.columns, side));
    coarsen(1, side, ceil_div(args_.rows, side));
    const auto name = [&](int port) {
      if (!is_denser(port, last_ - 1, last_)) return port_name(*operands_[port], 1, false);
      return instance("Port", type_name(operands_[port]->dtype), "kStaged");
    };
    const int64_t planes = nest_.count() / args_.rows / args_.columns;
    start(call, instance("TiledMap", operands_name(port_name(*operands_[0], 1, false), name), index_, side),
          planes * args_.nest.axes[0].extent * args_.nest.axes[1].extent);
  }

  const MapFunction& function_;
  int outputs_;
  LoopNest nest_;
  int last_;
  const char* index_;
  std::array<const tops_operand*, kMaxBuffers> operands_;
  BufferList buffers_;
  MapArgs args_ = {};
};

}  // namespace

void map(Call call, const MapFunction& function, OperandList outputs, OperandList inputs) {
  if (element_count(shape_of(*outputs[0])) != 0) MapLauncher(function, outputs, inputs).run(call);
}

void copy(Call call, const tops_operand& to, const tops_operand& from, bool saturate) {
  View target(to);
  View source(from);
  // Pure moves go by element size.
  if (is_pure_move(to.dtype, from.dtype, saturate)) {
    for (View* view : {&target, &source}) view->reinterpret(unsigned_of_size(dtype_size(to.dtype)));
  }
  map(call, {"x[0]", source.operand()->dtype, {}, saturate}, std::array{target.operand()},
      std::array{source.operand()});
}

}  // namespace tops::gpu
