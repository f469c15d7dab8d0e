// The implementation of the elementwise driver (driver.h), for any body (simd/body.h).
//
// run_tiled is the entry point. Contiguous operands that fit the cache go straight to the loop. For the rest,
// a TilePlan cuts the work into tiles, and stages each operand that the loop cannot read in place: it copies
// the tile into a contiguous buffer of the loop's type. A ContiguousRunner then calls the loop on each row of
// the tile, and adds prefetches and streaming stores for work that does not fit the cache.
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
namespace tiling {

inline constexpr int kOutput = 0;  // operands are numbered: the output, then the inputs
inline constexpr int kMaxLoopOperands = kMaxLoopInputs + 1;

// The staged tiles of all operands share this, so that they stay in the first-level cache.
inline constexpr int64_t kStageBytes = 32 << 10;
// A small transposed tile would be both read and written in short runs, so large transposes get this larger
// buffer, which lives in the second-level cache.
inline constexpr int64_t kTransposeStageBytes = 256 << 10;
inline constexpr int64_t kTransposedRunBytes = 512;
inline constexpr int64_t kStagedTile = 2048;     // elements, unless transposing
inline constexpr int64_t kUnstagedTile = 16384;  // elements; with no buffer, a tile is only a unit of work
// Rows shorter than this are packed several to a call of the loop.
inline constexpr int64_t kLongRow = 256;
// Runs this long pay for starting on a cache line of the output.
inline constexpr int64_t kAlignedRun = 1024;

// How an operand reaches the loop.
enum class Access : uint8_t {
  Direct,     // in place
  Broadcast,  // one value for the tile, in one block
  Staged,     // through a contiguous tile of the loop's type
};

struct TiledOperand {
  Matrix memory;  // the two innermost axes
  Access access;
  int64_t stage;  // the offset of its tile or block in a task's staging buffer
};

// Calls the loop on one contiguous run of elements.
template <class Body> class ContiguousRunner {
 public:
  // `uncached` has a bit for each operand that the loop reads or writes in main memory.
  ContiguousRunner(const Body& loop, unsigned uncached, bool in_place)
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
  bool is_uncached(int operand) const { return ((uncached_ >> operand) & 1) != 0; }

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
template <class Body> class TilePlan {
 public:
  TilePlan(const Body& loop, std::span<const tops_operand* const> inputs, const tops_operand& output,
           const double* attrs)
      : loop_(loop), attrs_(attrs), operand_count_(loop.input_count + 1), outer_(shape_of(output)) {
    const auto operand_at = [&](int operand) -> const tops_operand& {
      return operand == kOutput ? output : *inputs[operand - 1];
    };
    for (int operand = 0; operand < operand_count_; ++operand)
      outer_.add_operand(broadcast_strides(operand_at(operand), output.rank));
    outer_.sort_by(kOutput);
    outer_.merge();
    outer_.pad_to(2);
    choose_row_axis(inputs);

    const int last = outer_.rank() - 1;
    rows_ = outer_.extent(last - 1);
    cols_ = outer_.extent(last);
    int64_t element_bytes = 0;
    unsigned moving = 0;
    for (int operand = 0; operand < operand_count_; ++operand) {
      const tops_operand& x = operand_at(operand);
      operands_[operand].memory = {address_of(x), x.dtype, outer_.stride(operand, last - 1),
                                   outer_.stride(operand, last)};
      const bool moves = operands_[operand].memory.col_stride != 0 &&
                         (rows_ == 1 || operands_[operand].memory.row_stride != 0);
      element_bytes += moves ? dtype_size(x.dtype) : 0;
      moving |= moves ? 1U << operand : 0;
      in_place_ = in_place_ || (operand != kOutput && address_of(x) == address_of(output));
    }
    bytes_ = bytes_of(outer_.count(), element_bytes);
    outer_.drop_innermost(2);
    choose_tiles();
    for (int operand = 0; operand < operand_count_ && bytes_ >= kUncachedBytes; ++operand)
      uncached_ |= operands_[operand].access == Access::Direct ? moving & (1U << operand) : 0;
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
        // The hardware can prefetch a transposed input only if the order of the tiles follows its memory.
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
    std::array<Staged, kMaxLoopOperands> staged;  // a broadcast input's tile is often still there
  };

  tops_dtype loop_type(int operand) const {
    return operand == kOutput ? loop_.output_type : input_type(loop_, operand - 1);
  }

  // Chooses the axis of a tile's rows: the one on which a transposed input has its smallest stride. If the
  // tile would then be smaller than a block, a longer axis is taken.
  void choose_row_axis(std::span<const tops_operand* const> inputs) {
    const int last = outer_.rank() - 1;
    int best = last - 1;
    for (int operand = 1; operand < operand_count_ && !transposes_; ++operand) {
      int64_t least = std::abs(outer_.stride(operand, last));
      for (int axis = 0; axis < last; ++axis) {
        const int64_t stride = std::abs(outer_.stride(operand, axis));
        if (stride == 0 || stride >= least) continue;
        least = stride;
        best = axis;
        transposes_ = true;
        transposed_size_ = dtype_size(inputs[operand - 1]->dtype);
      }
    }
    for (int axis = last - 1; axis >= 0 && outer_.extent(best) * outer_.extent(last) < kBlock; --axis) {
      if (outer_.extent(axis) > outer_.extent(best)) best = axis;
    }
    outer_.move_axis(best, last - 1);
  }

  // Chooses each operand's Access, and returns how many elements a tile can hold.
  int64_t choose_access() {
    int64_t staged_size = 0;
    int64_t reserved = 0;
    for (int operand = 0; operand < operand_count_; ++operand) {
      const Matrix& memory = operands_[operand].memory;
      const bool one_row = rows_ == 1 || !(packs_ || transposes_);
      const bool contiguous = packs_ ? memory.is_flat(rows_, cols_) : memory.col_stride == 1 || cols_ == 1;
      Access& access = operands_[operand].access;
      access = contiguous && memory.dtype == loop_type(operand) ? Access::Direct : Access::Staged;
      if (operand != kOutput && memory.col_stride == 0 && (one_row || memory.row_stride == 0))
        access = Access::Broadcast;
      if (access == Access::Staged) staged_size += element_size(loop_type(operand));
      if (access == Access::Broadcast) reserved += kBlock * element_size(loop_type(operand));
    }
    stages_ = staged_size != 0;
    if (!stages_) return kUnstagedTile;
    return (stage_bytes_ - reserved) / staged_size / kBlock * kBlock;
  }

  void choose_tiles() {
    packs_ = rows_ > 1 && cols_ < kLongRow;
    if (transposes_ && !packs_ && rows_ >= kBlock && bytes_ > kTransposeStageBytes)
      stage_bytes_ = kTransposeStageBytes;
    int64_t capacity = choose_access();
    if (packs_ && cols_ > capacity) {
      packs_ = false;
      capacity = choose_access();
    }
    if (packs_) {
      // Whole blocks, if that leaves enough rows.
      const int64_t most = std::min(capacity, transposes_ ? capacity : kStagedTile) / cols_;
      const int64_t multiple = kBlock / std::gcd(kBlock, cols_);
      tile_rows_ = most >= multiple ? most / multiple * multiple : most;
      tile_cols_ = cols_;
    } else if (transposes_) {
      const int64_t run = scratch_bytes() > 0 ? kTransposedRunBytes / transposed_size_ : 32;
      tile_rows_ = std::min(
          {rows_, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(capacity / (2 * kBlock)))), run});
      tile_cols_ = std::max<int64_t>(capacity / tile_rows_ / kBlock - 1, 1) * kBlock;
    } else {
      tile_cols_ = stages_ ? std::min(capacity - kBlock, kStagedTile) : capacity;
    }
    row_tiles_ = ceil_div(rows_, tile_rows_);
    col_tiles_ = ceil_div(cols_, tile_cols_);

    int64_t used = 0;
    for (int operand = 0; operand < operand_count_; ++operand) {
      operands_[operand].stage = used;
      if (operands_[operand].access == Access::Direct) continue;
      used += (operands_[operand].access == Access::Staged ? capacity : kBlock) *
              element_size(loop_type(operand));
    }
  }

  void run_tile(Task& task, const LoopNest::Offsets& offsets, int64_t row, int64_t col_tile) const {
    const auto memory_at = [&](int operand, int64_t col) {
      Matrix memory = operands_[operand].memory.at(row, col);
      memory.data += offsets[operand] * element_size(memory.dtype);
      return memory;
    };
    // Tiles after the first start on a cache line of the output. The first is therefore longer, by less than
    // a block.
    const Matrix start = memory_at(kOutput, 0);
    const int64_t shift = bytes_to_line(start.data) / element_size(start.dtype);
    const int64_t col = col_tile == 0 ? 0 : col_tile * tile_cols_ + shift;
    const int64_t cols = std::min(cols_, (col_tile + 1) * tile_cols_ + shift) - col;
    const int64_t rows = std::min(tile_rows_, rows_ - row);
    if (cols <= 0) return;

    std::array<Matrix, kMaxLoopOperands> tiles;
    LoopArgs args;
    args.attrs = attrs_;
    for (int operand = 0; operand < operand_count_; ++operand) {
      tiles[operand] = open(task, operand, memory_at(operand, col), rows, cols);
      if (operand != kOutput)
        args.steps[operand - 1] = operands_[operand].access == Access::Broadcast ? 0 : 1;
    }

    const ContiguousRunner runner(loop_, uncached_, in_place_);
    for (int64_t i = 0; i < (packs_ ? 1 : rows); ++i) {
      args.output = tiles[kOutput].at(i, 0).data;
      for (int operand = 1; operand < operand_count_; ++operand)
        args.inputs[operand - 1] = tiles[operand].at(i, 0).data;
      runner.run(args, packs_ ? rows * cols : cols);
    }
    if (operands_[kOutput].access != Access::Direct)
      transfer(memory_at(kOutput, col), tiles[kOutput], rows, cols);
  }

  // The operand's tile as the loop sees it, filled if it is an input.
  Matrix open(Task& task, int operand, Matrix memory, int64_t rows, int64_t cols) const {
    const Access access = operands_[operand].access;
    if (access == Access::Direct) return memory;
    const Matrix tile = row_major(task.stage + operands_[operand].stage, loop_type(operand),
                                  access == Access::Staged ? cols : 0);
    const Staged wanted =
        access == Access::Staged ? Staged{memory.data, rows, cols} : Staged{memory.data, 1, kBlock};
    if (operand != kOutput && task.staged[operand] != wanted) {
      transfer(tile, memory, wanted.rows, wanted.cols);
      task.staged[operand] = wanted;
    }
    return tile;
  }

  const Body& loop_;
  const double* attrs_;
  int operand_count_;
  LoopNest outer_;
  std::array<TiledOperand, kMaxLoopOperands> operands_;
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

// The fast path, for contiguous operands of the loop's own types that fit the cache. A plan would cost
// measurable time there, since each thread has to fetch it from the caller's core. Returns false if the
// operands do not qualify.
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
  if (count < kAlignedRun && !call.is_preparing()) {
    loop.run(args, count);
    return true;
  }
  parallel_ranges(
      call, ceil_div(count, kAlignedRun), bytes, [loop, args, count](int64_t begin, int64_t end, int) {
        LoopArgs part = args;
        loop.advance(part, begin * kAlignedRun);
        ContiguousRunner(loop, 0, false).run(part, std::min(count, end * kAlignedRun) - begin * kAlignedRun);
      });
  return true;
}

}  // namespace tiling

template <class Body>
void run_tiled(Call call, const Body& loop, std::span<const tops_operand* const> inputs,
               const tops_operand& output, const double* attrs) {
  if (tiling::run_unplanned(call, loop, inputs, output, attrs) || element_count(shape_of(output)) == 0)
    return;
  const tiling::TilePlan plan(loop, inputs, output, attrs);
  const int64_t each = plan.scratch_bytes();
  std::byte* scratch = each > 0 ? call.scratch<std::byte>(each * call->threads) : nullptr;
  parallel_ranges(call, plan.tile_count(), plan.bytes(), [&](int64_t begin, int64_t end, int worker) {
    plan.run(begin, end, scratch + worker * each);
  });
}

}  // namespace tops::cpu
