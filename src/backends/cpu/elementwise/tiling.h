// The one driver of elementwise work, for a Loop or another body of that form (body.h). map.h says what it
// does.
#pragma once

#include <bit>
#include <cstdlib>
#include <numeric>
#include <span>

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/body.h"
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/gather.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "layout/loop_nest.h"

namespace tops::cpu {
namespace mapping {

inline constexpr int kOutput = 0;  // the inputs follow
inline constexpr int kMaxPorts = kMaxLoopInputs + 1;

// The staged tiles of all operands share this, so that they stay in the first-level cache.
inline constexpr int64_t kStageBytes = 32 << 10;
// A transposed tile is read in short runs and written in short runs unless it is large. It goes through the
// second.
inline constexpr int64_t kTransposeStageBytes = 256 << 10;
inline constexpr int64_t kTransposedRunBytes = 512;
inline constexpr int64_t kStagedTile = 2048;     // elements, unless transposing
inline constexpr int64_t kUnstagedTile = 16384;  // only a unit of work
// Rows shorter than this are packed several to a call of the loop.
inline constexpr int64_t kLongRow = 256;
// Runs this long pay for starting on a cache line of the output.
inline constexpr int64_t kAlignedRun = 1024;

// How an operand reaches the loop.
enum class Access : uint8_t {
  Direct,
  Repeated,  // one value for the tile, in one block
  Staged,    // through a contiguous tile of the loop's type
};

struct Port {
  Matrix memory;  // the two innermost axes
  Access access;
  int64_t stage;  // where its tile or block is among a task's
};

// Calls the loop on one run of elements.
template <class Body> class Runner {
 public:
  // `uncached` has a bit for each port that the loop takes from memory.
  Runner(const Body& loop, unsigned uncached, bool in_place)
      : loop_(loop), uncached_(uncached), in_place_(in_place) {}

  void run(LoopArgs args, int64_t count) const {
    if (count >= kAlignedRun) {
      const int64_t head = bytes_to_line(args.output) / element_size(loop_.output_type);
      loop_.run(args, head);
      loop_.advance(args, head);
      count -= head;
    }
    if (uncached_ == 0) return loop_.run(args, count);
    uses_streaming() ? run_in_bursts<true>(args, count) : run_in_bursts<false>(args, count);
  }

 private:
  bool is_uncached(int port) const { return ((uncached_ >> port) & 1) != 0; }

  template <bool Streaming> void run_in_bursts(LoopArgs args, int64_t count) const {
    alignas(kCacheLine) std::array<std::byte, kStreamBurst> burst;
    const int inputs = loop_.input_count;
    const int output_size = element_size(loop_.output_type);
    int widest = output_size;
    for (int i = 0; i < inputs; ++i) widest = std::max(widest, element_size(input_type(loop_, i)));
    const int64_t length = std::max(kBlock, (Streaming ? kStreamBurst : kPrefetchBurst) / widest);
    const bool streams = Streaming && is_uncached(kOutput) && !in_place_;
    for (; count > 0; count -= length) {
      const int64_t part = std::min(count, length);
      for (int i = 0; i < inputs; ++i) {
        if (!is_uncached(i + 1)) continue;
        const int input_size = element_size(input_type(loop_, i));
        Streaming ? prefetch(args.inputs[i], part * input_size)
                  : prefetch_near(args.inputs[i], part * input_size);
      }
      std::byte* output = args.output;
      if (!Streaming && is_uncached(kOutput)) prefetch_near(output, part * output_size);
      if (streams) args.output = burst.data();
      part == length ? loop_.blocks(args, part) : loop_.run(args, part);
      if (streams) stream_bytes(output, burst.data(), part * output_size);
      args.output = output;
      loop_.advance(args, part);
    }
  }

  const Body& loop_;
  unsigned uncached_;
  bool in_place_;
};

// The two innermost axes are cut into tiles; the others are plain outer loops.
template <class Body> class Mapping {
 public:
  Mapping(const Body& loop, std::span<const tops_operand* const> inputs, const tops_operand& output,
          const double* attrs)
      : loop_(loop), attrs_(attrs), port_count_(loop.input_count + 1), outer_(shape_of(output)) {
    const auto operand = [&](int port) -> const tops_operand& {
      return port == kOutput ? output : *inputs[port - 1];
    };
    for (int port = 0; port < port_count_; ++port)
      outer_.add_operand(broadcast_strides(operand(port), output.rank));
    outer_.sort_by(kOutput);
    outer_.merge();
    outer_.pad_to(2);
    choose_row_axis(inputs);

    const int last = outer_.rank() - 1;
    rows_ = outer_.extent(last - 1);
    cols_ = outer_.extent(last);
    int64_t element_bytes = 0;
    unsigned moving = 0;
    for (int port = 0; port < port_count_; ++port) {
      const tops_operand& x = operand(port);
      ports_[port].memory = {address_of(x), x.dtype, outer_.stride(port, last - 1),
                             outer_.stride(port, last)};
      const bool moves =
          ports_[port].memory.col_stride != 0 && (rows_ == 1 || ports_[port].memory.row_stride != 0);
      element_bytes += moves ? dtype_size(x.dtype) : 0;
      moving |= moves ? 1U << port : 0;
      in_place_ = in_place_ || (port != kOutput && address_of(x) == address_of(output));
    }
    bytes_ = bytes_of(outer_.count(), element_bytes);
    outer_.drop_innermost(2);
    choose_tiles();
    for (int port = 0; port < port_count_ && bytes_ >= kUncachedBytes; ++port)
      uncached_ |= ports_[port].access == Access::Direct ? moving & (1U << port) : 0;
  }

  int64_t bytes() const { return bytes_; }
  int64_t tile_count() const { return outer_.count() * row_tiles_ * col_tiles_; }

  // What each thread needs beyond its stack.
  int64_t scratch_bytes() const { return stage_bytes_ > kStageBytes ? stage_bytes_ : 0; }

  void run(int64_t begin, int64_t end, std::byte* scratch) const {
    alignas(kCacheLine) std::array<std::byte, kStageBytes> stack;
    Task task{scratch != nullptr ? scratch : stack.data(), {}};
    int64_t plane = begin / (row_tiles_ * col_tiles_);
    int64_t index = begin % (row_tiles_ * col_tiles_);
    for (; begin < end; ++plane, index = 0) {
      const LoopNest::Offsets offsets = outer_.offsets(plane);
      for (; begin < end && index < row_tiles_ * col_tiles_; ++begin, ++index) {
        // A transposed input is the operand that the hardware cannot prefetch unless tiles follow its memory.
        const int64_t row = transposes_ ? index % row_tiles_ : index / col_tiles_;
        const int64_t col = transposes_ ? index / row_tiles_ : index % col_tiles_;
        run_tile(task, offsets, row * tile_rows_, col);
      }
    }
    if (bytes_ >= kUncachedBytes) finish_streaming();
  }

 private:
  struct Staged {
    const std::byte* source = nullptr;
    int64_t rows = 0;
    int64_t cols = 0;
    bool operator==(const Staged&) const = default;
  };
  struct Task {
    std::byte* stage;
    std::array<Staged, kMaxPorts> staged;  // a broadcast input's tile is often still there
  };

  tops_dtype loop_type(int port) const {
    return port == kOutput ? loop_.output_type : input_type(loop_, port - 1);
  }

  // Rows run along the axis on which a transposed input is densest; failing that, along one worth a tile.
  void choose_row_axis(std::span<const tops_operand* const> inputs) {
    const int last = outer_.rank() - 1;
    int best = last - 1;
    for (int port = 1; port < port_count_ && !transposes_; ++port) {
      int64_t least = std::abs(outer_.stride(port, last));
      for (int axis = 0; axis < last; ++axis) {
        const int64_t stride = std::abs(outer_.stride(port, axis));
        if (stride == 0 || stride >= least) continue;
        least = stride;
        best = axis;
        transposes_ = true;
        transposed_size_ = dtype_size(inputs[port - 1]->dtype);
      }
    }
    for (int axis = last - 1; axis >= 0 && outer_.extent(best) * outer_.extent(last) < kBlock; --axis) {
      if (outer_.extent(axis) > outer_.extent(best)) best = axis;
    }
    outer_.move_axis(best, last - 1);
  }

  // Returns how many elements a tile has room for.
  int64_t choose_access() {
    int64_t staged_size = 0;
    int64_t reserved = 0;
    for (int port = 0; port < port_count_; ++port) {
      const Matrix& memory = ports_[port].memory;
      const bool one_row = rows_ == 1 || !(packs_ || transposes_);
      const bool contiguous = packs_ ? memory.is_flat(rows_, cols_) : memory.col_stride == 1 || cols_ == 1;
      Access& access = ports_[port].access;
      access = contiguous && memory.dtype == loop_type(port) ? Access::Direct : Access::Staged;
      if (port != kOutput && memory.col_stride == 0 && (one_row || memory.row_stride == 0))
        access = Access::Repeated;
      if (access == Access::Staged) staged_size += element_size(loop_type(port));
      if (access == Access::Repeated) reserved += kBlock * element_size(loop_type(port));
    }
    stages_ = staged_size != 0;
    if (!stages_) return kUnstagedTile;
    return (stage_bytes_ - reserved) / staged_size / kBlock * kBlock;
  }

  void choose_tiles() {
    packs_ = rows_ > 1 && cols_ < kLongRow;
    if (transposes_ && !packs_ && rows_ >= kBlock && bytes_ > kTransposeStageBytes)
      stage_bytes_ = kTransposeStageBytes;
    int64_t room = choose_access();
    if (packs_ && cols_ > room) {
      packs_ = false;
      room = choose_access();
    }
    if (packs_) {
      // Whole blocks, if that leaves enough rows.
      const int64_t most = std::min(room, transposes_ ? room : kStagedTile) / cols_;
      const int64_t multiple = kBlock / std::gcd(kBlock, cols_);
      tile_rows_ = most >= multiple ? most / multiple * multiple : most;
      tile_cols_ = cols_;
    } else if (transposes_) {
      const int64_t run = scratch_bytes() > 0 ? kTransposedRunBytes / transposed_size_ : 32;
      tile_rows_ = std::min(
          {rows_, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(room / (2 * kBlock)))), run});
      tile_cols_ = std::max<int64_t>(room / tile_rows_ / kBlock - 1, 1) * kBlock;
    } else {
      tile_cols_ = stages_ ? std::min(room - kBlock, kStagedTile) : room;
    }
    row_tiles_ = ceil_div(rows_, tile_rows_);
    col_tiles_ = ceil_div(cols_, tile_cols_);

    int64_t used = 0;
    for (int port = 0; port < port_count_; ++port) {
      ports_[port].stage = used;
      if (ports_[port].access == Access::Direct) continue;
      used += (ports_[port].access == Access::Staged ? room : kBlock) * element_size(loop_type(port));
    }
  }

  void run_tile(Task& task, const LoopNest::Offsets& offsets, int64_t row, int64_t col_tile) const {
    const auto memory_at = [&](int port, int64_t col) {
      Matrix memory = ports_[port].memory.at(row, col);
      memory.data += offsets[port] * element_size(memory.dtype);
      return memory;
    };
    // Tiles after the first start on a cache line of the output. That one is longer, by less than a block.
    const Matrix start = memory_at(kOutput, 0);
    const int64_t shift = bytes_to_line(start.data) / element_size(start.dtype);
    const int64_t col = col_tile == 0 ? 0 : col_tile * tile_cols_ + shift;
    const int64_t cols = std::min(cols_, (col_tile + 1) * tile_cols_ + shift) - col;
    const int64_t rows = std::min(tile_rows_, rows_ - row);
    if (cols <= 0) return;

    std::array<Matrix, kMaxPorts> tiles;
    LoopArgs args;
    args.attrs = attrs_;
    for (int port = 0; port < port_count_; ++port) {
      tiles[port] = open(task, port, memory_at(port, col), rows, cols);
      if (port != kOutput) args.steps[port - 1] = ports_[port].access == Access::Repeated ? 0 : 1;
    }

    const Runner runner(loop_, uncached_, in_place_);
    for (int64_t i = 0; i < (packs_ ? 1 : rows); ++i) {
      args.output = tiles[kOutput].at(i, 0).data;
      for (int port = 1; port < port_count_; ++port) args.inputs[port - 1] = tiles[port].at(i, 0).data;
      runner.run(args, packs_ ? rows * cols : cols);
    }
    if (ports_[kOutput].access != Access::Direct)
      transfer(memory_at(kOutput, col), tiles[kOutput], rows, cols);
  }

  // The operand's tile as the loop sees it, filled if it is an input.
  Matrix open(Task& task, int port, Matrix memory, int64_t rows, int64_t cols) const {
    const Access access = ports_[port].access;
    if (access == Access::Direct) return memory;
    const Matrix tile =
        row_major(task.stage + ports_[port].stage, loop_type(port), access == Access::Staged ? cols : 0);
    const Staged wanted =
        access == Access::Staged ? Staged{memory.data, rows, cols} : Staged{memory.data, 1, kBlock};
    if (port != kOutput && task.staged[port] != wanted) {
      transfer(tile, memory, wanted.rows, wanted.cols);
      task.staged[port] = wanted;
    }
    return tile;
  }

  const Body& loop_;
  const double* attrs_;
  int port_count_;
  LoopNest outer_;
  std::array<Port, kMaxPorts> ports_;
  int64_t rows_ = 1;
  int64_t cols_ = 1;
  int64_t tile_rows_ = 1;
  int64_t tile_cols_ = 1;
  int64_t row_tiles_ = 1;
  int64_t col_tiles_ = 1;
  int64_t bytes_ = 0;
  int64_t stage_bytes_ = kStageBytes;
  int64_t transposed_size_ = 1;
  unsigned uncached_ = 0;  // as Runner takes it
  bool transposes_ = false;
  bool packs_ = false;
  bool stages_ = false;
  bool in_place_ = false;
};

// Contiguous operands of the loop's own types need no plan while they fit the cache, and there a plan would
// show: each thread has to fetch it from the caller's core.
template <class Body>
bool run_unplanned(Call call, const Body& loop, std::span<const tops_operand* const> inputs,
                   const tops_operand& output, const double* attrs) {
  const int64_t count = contiguous_count(output);
  int element_bytes = element_size(loop.output_type);
  for (int i = 0; i < loop.input_count; ++i) element_bytes += element_size(input_type(loop, i));
  const int64_t bytes = bytes_of(count, element_bytes);
  if (count < 0 || bytes >= kUncachedBytes || output.dtype != loop.output_type) return false;
  LoopArgs args;
  for (int i = 0; i < loop.input_count; ++i) {
    if (inputs[i]->dtype != input_type(loop, i) || contiguous_count(*inputs[i]) != count) return false;
    args.inputs[i] = address_of(*inputs[i]);
    args.steps[i] = 1;
  }
  args.output = address_of(output);
  args.attrs = attrs;
  if (count < kAlignedRun) {
    loop.run(args, count);
    return true;
  }
  parallel_ranges(
      call, ceil_div(count, kAlignedRun), bytes, [loop, args, count](int64_t begin, int64_t end, int) {
        LoopArgs part = args;
        loop.advance(part, begin * kAlignedRun);
        Runner(loop, 0, false).run(part, std::min(count, end * kAlignedRun) - begin * kAlignedRun);
      });
  return true;
}

}  // namespace mapping

template <class Body>
void map_body(Call call, const Body& loop, std::span<const tops_operand* const> inputs,
              const tops_operand& output, const double* attrs) {
  if (mapping::run_unplanned(call, loop, inputs, output, attrs) || element_count(shape_of(output)) == 0)
    return;
  const mapping::Mapping plan(loop, inputs, output, attrs);
  const int64_t each = plan.scratch_bytes();
  std::byte* scratch = each > 0 ? call.scratch<std::byte>(each * call->threads) : nullptr;
  parallel_ranges(call, plan.tile_count(), plan.bytes(), [&](int64_t begin, int64_t end, int worker) {
    plan.run(begin, end, scratch + worker * each);
  });
}

}  // namespace tops::cpu
