#include "backends/cpu/elementwise/tile_plan.h"

#include <bit>
#include <cstdlib>
#include <numeric>

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops::cpu {
namespace {

// The staged tiles of all operands share this, so that they stay in the first-level cache.
constexpr int64_t kStageBytes = 32 << 10;
// A small transposed tile would be both read and written in short runs, so large transposes get this larger
// buffer, which lives in the second-level cache.
constexpr int64_t kTransposeStageBytes = 256 << 10;
// How much of a transposed operand a tile takes in one run. Long runs matter most to the output.
constexpr int64_t kInputRunBytes = 128;
constexpr int64_t kOutputRunBytes = 1024;
constexpr int64_t kStagedTileBytes = 8 << 10;  // of the widest operand, unless one is transposed
constexpr int64_t kUnstagedTile = 16384;       // elements; with no buffer, a tile is only a unit of work
// Rows with fewer elements or bytes than these are packed several to a call of the loop.
constexpr int64_t kLongRow = 256;
constexpr int64_t kLongRowBytes = 1024;

// The axis on which an operand has its smallest stride, if that is not the last. Otherwise -1.
int transposed_axis(const LoopNest& nest, int operand, int last) {
  int64_t least = std::abs(nest.stride(operand, last));
  int best = -1;
  for (int axis = 0; axis < nest.rank(); ++axis) {
    const int64_t stride = std::abs(nest.stride(operand, axis));
    if (stride == 0 || stride >= least) continue;
    least = stride;
    best = axis;
  }
  return best;
}

int widest_size(const TilePlan::Signature& loop) {
  int widest = 1;
  for (int n = 0; n < loop.operand_count; ++n) widest = std::max(widest, element_size(loop.types[n]));
  return widest;
}

}  // namespace

struct TilePlan::Task {
  struct Staged {
    const std::byte* source = nullptr;
    int64_t height = 0;
    int64_t cols = 0;
    bool operator==(const Staged&) const = default;
  };

  // Whether an input must be copied again. One that is broadcast often need not.
  bool is_stale(int operand, Staged wanted) {
    if (staged[operand] == wanted) return false;
    staged[operand] = wanted;
    return true;
  }

  std::byte* stage;
  RunLoop loop;
  LoopArgs args;
  std::array<Staged, kMaxOperands> staged;
};

TilePlan::TilePlan(Call call, const Signature& loop, std::span<const tops_operand* const> inputs,
                   const tops_operand& output)
    : loop_(loop), outer_(shape_of(output)), stage_bytes_(kStageBytes) {
  for (int n = 0; n < loop.operand_count; ++n) {
    const tops_operand& x = n == kOutput ? output : *inputs[n - 1];
    outer_.add_operand(broadcast_strides(x, output.rank));
    operands_[n].data = address_of(x);
    operands_[n].box.dtype = x.dtype;
    in_place_ = in_place_ || (n != kOutput && address_of(x) == address_of(output));
  }
  const int64_t count = outer_.count();
  order_axes();
  choose_axes();
  int64_t element_bytes = 0;
  unsigned moving = 0;
  for (int n = 0; n < loop.operand_count; ++n) {
    const Box& box = operands_[n].box;
    const bool moves =
        box.col_stride != 0 && (rows_ == 1 || box.row_stride != 0) && (planes_ == 1 || box.plane_stride != 0);
    element_bytes += moves ? dtype_size(box.dtype) : 0;
    moving |= moves ? 1U << n : 0;
  }
  bytes_ = bytes_of(count, element_bytes);
  choose_tiles();
  if (tiling_ == Tiling::Packed) plan_copies(call);
  for (int n = 0; n < loop.operand_count && bytes_ >= kUncachedBytes; ++n)
    uncached_ |= operands_[n].access == Access::Direct ? moving & (1U << n) : 0;
}

int64_t TilePlan::scratch_bytes() const { return stage_bytes_ > kStageBytes ? stage_bytes_ : 0; }

// The loop follows the output's memory, unless following an input's leaves fewer bytes to transpose.
void TilePlan::order_axes() {
  outer_.sort_by(kOutput);
  outer_.merge();
  // The loop would read its inputs in short runs, which is slow unless they are in the cache.
  int element_bytes = 0;
  for (int n = 0; n < loop_.operand_count; ++n) element_bytes += dtype_size(operands_[n].box.dtype);
  if (bytes_of(outer_.count(), element_bytes) > kUncachedBytes / 4) return;
  const auto transposed_bytes = [&](int last) {
    int bytes = 0;
    for (int n = 0; n < loop_.operand_count; ++n)
      bytes += transposed_axis(outer_, n, last) >= 0 ? dtype_size(operands_[n].box.dtype) : 0;
    return bytes;
  };
  const int last = outer_.rank() - 1;
  for (int n = 1; n < loop_.operand_count && last > 0; ++n) {
    const int axis = transposed_axis(outer_, n, last);
    bool is_whole = axis >= 0;
    for (int other = 0; other <= last; ++other) is_whole = is_whole && outer_.stride(n, other) != 0;
    if (!is_whole || transposed_bytes(axis) >= transposed_bytes(last)) continue;
    outer_.sort_by(n);
    break;
  }
}

// The rows are on the axis along which a transposed operand is contiguous. Where a tile would be small, a
// longer axis is taken for its outermost.
void TilePlan::choose_axes() {
  outer_.pad_to(3);
  const int last = outer_.rank() - 1;
  const int widest = widest_size(loop_);
  for (int n = 0; n < loop_.operand_count; ++n) {
    const int axis = transposed_size_ == 0 ? transposed_axis(outer_, n, last) : -1;
    if (axis < 0) continue;
    outer_.move_axis(axis, last - 1);
    transposed_size_ = dtype_size(operands_[n].box.dtype);
  }
  cols_ = outer_.extent(last);
  rows_ = outer_.extent(last - 1);
  // Even if every operand is staged, a tile must hold a plane.
  const int64_t room = std::min(kStageBytes / 2 / widest / loop_.operand_count, BoxCopy::kMaxPlane);
  const bool has_small_planes = rows_ * cols_ <= room && outer_.extent(last - 2) > 1;
  const bool has_short_rows =
      rows_ > 1 && cols_ < std::max(kLongRow, kLongRowBytes / widest) && cols_ <= 2 * room - kBlock;
  tiling_ = has_short_rows ? Tiling::Packed : transposed_size_ != 0 ? Tiling::Transposed : Tiling::Rows;
  const bool has_planes = has_short_rows && has_small_planes;
  if (has_planes) {
    int best = last - 2;
    for (int axis = best - 1; axis >= 0 && outer_.extent(best) * rows_ * cols_ < kLongRow; --axis) {
      if (outer_.extent(axis) > outer_.extent(best)) best = axis;
    }
    interleaves_ = best != last - 2;
    outer_.move_axis(best, last - 2);
    planes_ = outer_.extent(last - 2);
  } else if (has_short_rows) {
    planes_ = std::exchange(rows_, 1);
  }
  for (int n = 0; n < loop_.operand_count; ++n) {
    Box& box = operands_[n].box;
    box.plane_stride = outer_.stride(n, has_planes ? last - 2 : last - 1);
    box.row_stride = rows_ > 1 ? outer_.stride(n, last - 1) : 0;
    box.col_stride = outer_.stride(n, last);
  }
  outer_.drop_innermost(has_planes ? 3 : 2);
}

// Chooses each operand's Access, and returns how many elements a tile can hold.
int64_t TilePlan::choose_access() {
  int64_t staged_size = 0;
  int64_t reserved = 0;
  for (int n = 0; n < loop_.operand_count; ++n) {
    const Box& box = operands_[n].box;
    const bool is_packed = tiling_ == Tiling::Packed;
    const bool is_contiguous = is_packed ? box.is_flat(rows_, cols_) : box.col_stride == 1 || cols_ == 1;
    const bool is_constant =
        box.col_stride == 0 && (!is_packed || (box.row_stride == 0 && box.plane_stride == 0));
    Access& access = operands_[n].access;
    access = is_contiguous && box.dtype == loop_.types[n] ? Access::Direct : Access::Staged;
    if (n != kOutput && is_constant) access = Access::Broadcast;
    if (access == Access::Staged) staged_size += element_size(loop_.types[n]);
    rearranges_ = rearranges_ || (access == Access::Staged && (!is_packed || box.plane_stride != 0));
    if (access == Access::Broadcast) reserved += kBlock * element_size(loop_.types[n]);
  }
  stages_ = staged_size != 0;
  only_moves_ = stages_ && loop_.is_copy && operands_[0].box.dtype == operands_[1].box.dtype && !in_place_ &&
                scratch_bytes() == 0;
  if (!stages_) return kUnstagedTile;
  return (stage_bytes_ - reserved) / staged_size / kBlock * kBlock;
}

void TilePlan::choose_tiles() {
  if (tiling_ == Tiling::Transposed && rows_ >= kBlock && bytes_ > kTransposeStageBytes)
    stage_bytes_ = kTransposeStageBytes;
  const int64_t capacity = choose_access();
  const int64_t preferred = transposed_size_ != 0 || !stages_
                                ? capacity
                                : std::min(capacity, kStagedTileBytes / widest_size(loop_));
  tile_cols_ = cols_;
  if (tiling_ == Tiling::Packed) {
    // Whole blocks, if that leaves enough planes.
    const int64_t most = std::max<int64_t>(preferred / (rows_ * cols_), 1);
    const int64_t multiple = transposed_size_ != 0 && rows_ == 1 ? kBlock / transposed_size_
                                                                 : kBlock / std::gcd(kBlock, rows_ * cols_);
    tile_height_ = most >= multiple ? most / multiple * multiple : most;
  } else if (tiling_ == Tiling::Transposed) {
    const bool transposes_output = operands_[kOutput].box.col_stride != 1 && scratch_bytes() > 0;
    const int64_t run = (transposes_output     ? kOutputRunBytes
                         : scratch_bytes() > 0 ? kInputRunBytes
                                               : kCacheLine) /
                        transposed_size_;
    const auto most = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(capacity / (3 * kBlock))));
    tile_height_ = std::min({rows_, most, rows_ < 2 * run ? rows_ : run});
    tile_cols_ = (capacity / tile_height_ / kBlock - 2) * kBlock;
  } else {
    tile_cols_ = stages_ ? std::min(capacity - kBlock, preferred) : capacity;
    tile_height_ = tile_cols_ < cols_ ? 1 : std::max<int64_t>(kUnstagedTile / cols_, 1);
  }
  row_tiles_ = ceil_div(planes_ * (tiling_ == Tiling::Packed ? 1 : rows_), tile_height_);
  col_tiles_ = ceil_div(cols_, tile_cols_);

  int64_t used = 0;
  for (int n = 0; n < loop_.operand_count; ++n) {
    operands_[n].stage = used;
    if (operands_[n].access == Access::Direct) continue;
    used += (operands_[n].access == Access::Staged ? capacity : kBlock) * element_size(loop_.types[n]);
  }
}

void TilePlan::plan_copies(Call call) {
  const auto plan = [&](Box to, Box from) {
    // One that is the same for every tile is copied once.
    return BoxCopy(
        call, to, from, rows_, cols_,
        from.plane_stride == 0 && outer_.count() == 1 && !only_moves_ ? 0 : planes_ * outer_.count());
  };
  if (only_moves_) {
    operands_[kOutput].copy = plan(operands_[kOutput].box, operands_[1].box);
    return;
  }
  for (int n = 0; n < loop_.operand_count; ++n) {
    Operand& operand = operands_[n];
    const Box tile = Box::flat(loop_.types[n], rows_, cols_);
    if (operand.access == Access::Staged)
      operand.copy = n == kOutput ? plan(operand.box, tile) : plan(tile, operand.box);
  }
}

void TilePlan::run(int64_t begin, int64_t end, std::byte* scratch, const double* attrs, RunLoop loop) const {
  alignas(kCacheLine) std::array<std::byte, kStageBytes> stack;
  Task task{scratch != nullptr ? scratch : stack.data(), loop, {}, {}};
  for (int n = 1; n < loop_.operand_count; ++n)
    task.args.steps[n - 1] = operands_[n].access == Access::Broadcast ? 0 : 1;
  task.args.attrs = attrs;
  const int64_t tiles = row_tiles_ * col_tiles_;
  const int64_t outer_count = outer_.count();
  const Box& output = operands_[kOutput].box;
  while (begin < end) {
    const LoopNest::Offsets offsets = outer_.offsets(interleaves_ ? begin % outer_count : begin / tiles);
    Pointers start;
    for (int n = 0; n < loop_.operand_count; ++n)
      start[n] = operands_[n].data + offsets[n] * dtype_size(operands_[n].box.dtype);
    if (interleaves_) {
      run_packed(task, start, begin++ / outer_count * tile_height_);
      continue;
    }
    for (int64_t index = begin % tiles; begin < end && index < tiles; ++begin, ++index) {
      // Tiles follow the output's memory, so that no two threads write lines that are neighbours.
      if (tiling_ == Tiling::Packed) {
        run_packed(task, start, index * tile_height_);
      } else if (tiling_ == Tiling::Transposed && std::abs(output.row_stride) < std::abs(output.col_stride)) {
        run_rows(task, start, index % row_tiles_ * tile_height_, index / row_tiles_);
      } else {
        run_rows(task, start, index / col_tiles_ * tile_height_, index % col_tiles_);
      }
    }
  }
  if (bytes_ >= kUncachedBytes) finish_streaming();
}

void TilePlan::run_packed(Task& task, const Pointers& start, int64_t first) const {
  const int64_t planes = std::min(tile_height_, planes_ - first);
  const auto memory = [&](int n) {
    return start[n] + first * operands_[n].box.plane_stride * dtype_size(operands_[n].box.dtype);
  };
  const Operand& output = operands_[kOutput];
  if (only_moves_) return output.copy.run(memory(kOutput), memory(1), planes);
  for (int n = 1; n < loop_.operand_count; ++n) {
    const Operand& input = operands_[n];
    std::byte* tile = task.stage + input.stage;
    task.args.inputs[n - 1] = input.access == Access::Direct ? memory(n) : tile;
    if (input.access == Access::Direct || !task.is_stale(n, {memory(n), planes})) continue;
    input.access == Access::Staged ? input.copy.run(tile, memory(n), planes)
                                   : fill_block(tile, loop_.types[n], memory(n), input.box.dtype);
  }
  task.args.output = output.access == Access::Direct ? memory(kOutput) : task.stage + output.stage;
  task.loop(task.args, planes * rows_ * cols_);
  if (output.access != Access::Direct) output.copy.run(memory(kOutput), task.args.output, planes);
}

void TilePlan::run_rows(Task& task, const Pointers& start, int64_t row, int64_t col_tile) const {
  const auto memory_at = [&](int n, int64_t down, int64_t col) {
    const Box& box = operands_[n].box;
    return Matrix{start[n], box.dtype, box.row_stride, box.col_stride}.at(row + down, col);
  };
  // Tiles after the first start on a cache line of the output. The first is therefore longer, by less than a
  // block.
  const Matrix corner = memory_at(kOutput, 0, 0);
  const int64_t shift = corner.col_stride == 1 ? bytes_to_line(corner.data) / element_size(corner.dtype) : 0;
  const int64_t col = col_tile == 0 ? 0 : col_tile * tile_cols_ + shift;
  const int64_t cols = std::min(cols_, (col_tile + 1) * tile_cols_ + shift) - col;
  const int64_t rows = std::min(tile_height_, rows_ - row);
  if (cols <= 0) return;
  if (only_moves_) return transfer(memory_at(kOutput, 0, col), memory_at(1, 0, col), rows, cols);

  // The rows that are staged at once. Where each operand's next row is, and how far the one after it is.
  const int64_t together = tiling_ == Tiling::Transposed ? rows : 1;
  const int64_t pitch =
      (ceil_div(cols, kBlock) | 1) * kBlock;  // so that the rows fall in different cache sets
  Pointers next;
  std::array<int64_t, kMaxOperands> steps;
  for (int n = 0; n < loop_.operand_count; ++n) {
    const Operand& operand = operands_[n];
    const bool is_staged = operand.access == Access::Staged;
    next[n] = is_staged ? task.stage + operand.stage : memory_at(n, 0, col).data;
    steps[n] = !is_staged     ? operand.box.row_stride * dtype_size(operand.box.dtype)
               : together > 1 ? pitch * element_size(loop_.types[n])
                              : 0;
  }
  const auto tile_of = [&](int n) {
    return row_major(task.stage + operands_[n].stage, loop_.types[n], pitch);
  };
  for (int64_t i = 0; i < rows; ++i) {
    for (int n = 1; n < loop_.operand_count; ++n) {
      const Operand& input = operands_[n];
      std::byte* own = next[n] + i * steps[n];
      if (input.access == Access::Broadcast) {
        if (task.is_stale(n, {own}))
          fill_block(task.stage + input.stage, loop_.types[n], own, input.box.dtype);
        own = task.stage + input.stage;
      } else if (input.access == Access::Staged && (i == 0 || together == 1)) {
        const Matrix memory = memory_at(n, i, col);
        if (task.is_stale(n, {memory.data, together, cols})) transfer(tile_of(n), memory, together, cols);
      }
      task.args.inputs[n - 1] = own;
    }
    task.args.output = next[kOutput] + i * steps[kOutput];
    task.loop(task.args, cols);
    if (operands_[kOutput].access != Access::Direct && (i + 1 == rows || together == 1))
      transfer(memory_at(kOutput, i + 1 - together, col), tile_of(kOutput), together, cols);
  }
}

}  // namespace tops::cpu
