#include "backends/cpu/reduce/driver.h"

#include <bit>
#include <cstdlib>

#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/reduce/fused_operand.h"
#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops::cpu {
namespace {

// Slices whose elements are this far apart get a lane each, as short ones do.
constexpr int64_t kAcrossStride = 16;
constexpr int64_t kGatheredTile = 8192;  // elements
constexpr int64_t kMaxSubtrees = 64;

// The axes of `shape` that are in `axes`.
LoopNest nest_over(const Dims& shape, AxisSet axes, const std::array<Dims, 4>& strides) {
  LoopNest nest(pick(shape, axes));
  for (const Dims& of_operand : strides) nest.add_operand(pick(of_operand, axes));
  return nest;
}

int64_t innermost_stride(const LoopNest& nest, int operand) { return nest.stride(operand, nest.rank() - 1); }

// The tree's left side is always a power of two, so every aligned power of two of leaves is a subtree.
int64_t split(int64_t begin, int64_t end) {
  return begin + static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(end - begin - 1)));
}

// As `transfer`, but from a FusedOperand. That is row-major, so one of the two strides of `from` is 1.
void transfer_fused(const tops_operand& x, Matrix to, Matrix from, int64_t rows, int64_t cols,
                    std::byte* spare) {
  if (from.col_stride != 1 && cols > 1)
    return transfer_fused(x, to.transposed(), from.transposed(), cols, rows, spare);
  const auto& source = *static_cast<const FusedOperand*>(x.data);
  const int64_t first = (from.data - address_of(x)) / dtype_size(x.dtype);
  const bool is_direct = to.dtype == x.dtype && to.is_flat(rows, cols);
  const Matrix made = row_major(is_direct ? to.data : spare, x.dtype, cols);
  if (from.is_flat(rows, cols)) {
    source.produce(first, rows * cols, made.data);
  } else {
    for (int64_t row = 0; row < rows; ++row)
      source.produce(first + row * from.row_stride, cols, made.at(row, 0).data);
  }
  if (!is_direct) transfer(to, made, rows, cols);
}

}  // namespace

struct ReduceDriver::Pass {
  const ReduceLoops& loops;
  const Group& group;
  const SliceConstants& constants;
  tops_dtype element;  // what the loop reads
  int64_t leaves_at_once;
};

ReduceDriver::ReduceDriver(Call call, const ReduceLoops& loops, const tops_operand& x, const tops_operand& y,
                           const Dims& shape, AxisSet axes, const tops_operand& result)
    : call_(call),
      inputs_{&x, &y},
      result_(result),
      accumulator_(loops.accumulator),
      kept_({}),
      reduced_({}) {
  const int rank = shape.rank();
  std::array<Dims, 4> strides = {broadcast_strides(x, rank), broadcast_strides(y, rank), Dims(),
                                 unreduced_strides(strides_of(result), axes, rank)};
  for (int axis = 0; axis < rank; ++axis) {
    strides[kOrder].push_back(std::max(std::abs(strides[kX][axis]), std::abs(strides[kY][axis])));
  }
  kept_ = nest_over(shape, ~axes, strides);
  reduced_ = nest_over(shape, axes, strides);
  for (LoopNest* nest : {&kept_, &reduced_}) {
    nest->sort_by(kOrder);
    nest->merge();
    nest->pad_to(nest == &kept_ ? 1 : 2);
  }

  length_ = reduced_.count();
  across_ = length_ < loops.short_slice || innermost_stride(reduced_, kOrder) >= kAcrossStride;
  // A group of a few short slices would be all overhead.
  constexpr int64_t kSmallGroup = 256;
  for (int last = kept_.rank() - 1, axis = last - 1; axis >= 0; --axis) {
    const bool is_small = kept_.extent(last) < loops.lanes && kept_.extent(last) * length_ < kSmallGroup;
    if (!is_small || is_fused(x) || kept_.extent(axis) <= kept_.extent(last)) continue;
    kept_.move_axis(axis, last);
    interleaves_ = true;
  }
  leaf_length_ =
      across_ ? ReduceLoops::kLeafDepth : ReduceLoops::kLeafDepth * ReduceLoops::kAccumulators * loops.lanes;
  leaves_ = ceil_div(length_, leaf_length_);
  bytes_ = bytes_of(kept_.count() * std::max<int64_t>(length_, 1),
                    dtype_size(x.dtype) + (&x == &y ? 0 : dtype_size(y.dtype)));

  const LoopNest& vectors = across_ ? kept_ : reduced_;
  const bool gathers = is_fused(x) || innermost_stride(vectors, kX) != 1 ||
                       innermost_stride(vectors, kY) != 1 || x.dtype != y.dtype ||
                       (across_ ? loops.across : loops.along)[x.dtype] == nullptr;
  const int64_t piece = std::clamp<int64_t>(length_, 1, leaf_length_);
  const int64_t line = kept_.extent(kept_.rank() - 1);
  // A fused kernel prefetches further along its inputs, which helps only if slices are read one after
  // another.
  const int64_t long_slices = is_fused(x) ? 1 : 8;
  const int64_t max_group = across_ ? 2048 : leaves_ > 1 ? long_slices : 64;
  group_size_ =
      std::clamp<int64_t>(gathers ? kGatheredTile / piece : max_group, 1, std::min(max_group, line));
  const int64_t groups = kept_.count() / line * ceil_div(line, group_size_);
  splits_slices_ = groups < int64_t{4} * call->threads && leaves_ > 1 && bytes_ / groups >= 2 * kMinTaskBytes;

  const int size = dtype_size(accumulator_);
  pitch_ = round_up(group_size_, kBlock) * size;
  tile_bytes_ = round_up(group_size_ * piece * size, kCacheLine);
  const auto levels = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(leaves_)));
  worker_bytes_ = 2 * tile_bytes_ + (Group::kVisitorTotals + levels) * totals_bytes();
}

Totals ReduceDriver::worker_totals(int worker, int index) const {
  return {scratch_ + worker * worker_bytes_ + 2 * tile_bytes_ + index * totals_bytes(), pitch_};
}

void ReduceDriver::for_each_group(FunctionRef<void(const Group&)> visit) {
  const int64_t workers = bytes_ < 2 * kMinTaskBytes ? 1 : call_->threads;
  scratch_ = call_.scratch<std::byte>(workers * worker_bytes_ +
                                      (splits_slices_ ? kMaxSubtrees * totals_bytes() : 0));
  const int64_t line = kept_.extent(kept_.rank() - 1);
  const int64_t per_line = ceil_div(line, group_size_);
  const int64_t lines = kept_.count() / line;
  const auto visit_range = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = (interleaves_ ? i / lines : i % per_line) * group_size_;
      visit(Group(*this, kept_.offsets((interleaves_ ? i % lines : i / per_line) * line + first),
                  std::min(group_size_, line - first), worker));
    }
  };
  parallel_ranges(call_, lines * per_line, splits_slices_ ? 0 : bytes_, visit_range);
}

// Elements [begin, begin + length) of each slice of the group: in place if the loop can read them there.
Matrix ReduceDriver::gather(const Pass& pass, OperandIndex operand, int64_t begin, int64_t length,
                            std::byte* buffer) const {
  const tops_operand& input = *inputs_[operand];
  const int last = reduced_.rank() - 1;
  const int64_t run = reduced_.extent(last);
  const int64_t slices = pass.group.size();
  const auto memory_at = [&](int64_t index) {
    const int64_t offset = pass.group.offsets_[operand] + reduced_.offsets(index)[operand];
    return Matrix{address_of(input) + offset * dtype_size(input.dtype), input.dtype,
                  innermost_stride(kept_, operand), reduced_.stride(operand, last)};
  };
  const Matrix first = memory_at(begin);
  const bool contiguous = across_ ? first.row_stride == 1 || slices == 1 : first.col_stride == 1;
  if (contiguous && !is_fused(input) && input.dtype == pass.element &&
      (run == length_ || begin % run + length <= run))
    return first;

  // A fused operand is the only operand, so the second tile is free to be its buffer.
  const auto read = [&](Matrix to, Matrix from, int64_t rows, int64_t cols) {
    is_fused(input) ? transfer_fused(input, to, from, rows, cols, buffer + tile_bytes_)
                    : transfer(to, from, rows, cols);
  };
  const Matrix tile =
      across_ ? Matrix{buffer, pass.element, 1, slices} : row_major(buffer, pass.element, length);
  for (int64_t done = 0; done < length;) {
    const int64_t index = begin + done;
    const Matrix from = memory_at(index);
    const Matrix to = tile.at(0, done);
    const int64_t runs_left = reduced_.extent(last - 1) - index / run % reduced_.extent(last - 1);
    const int64_t whole_runs = index % run == 0 ? std::min((length - done) / run, runs_left) : 0;
    if (whole_runs > slices && (from.col_stride == 1 || !is_fused(input))) {
      for (int64_t i = 0; i < slices; ++i) {
        read({to.at(i, 0).data, to.dtype, run * to.col_stride, to.col_stride},
             {from.at(i, 0).data, from.dtype, reduced_.stride(operand, last - 1), from.col_stride},
             whole_runs, run);
      }
      done += whole_runs * run;
      continue;
    }
    const int64_t part = std::min(length - done, run - index % run);
    if (across_) {
      read(to.transposed(), from.transposed(), part, slices);
    } else {
      read(to, from, slices, part);
    }
    done += part;
  }
  return tile;
}

void ReduceDriver::run_loop(const Pass& pass, int64_t first_leaf, int64_t end_leaf, Totals totals,
                            int worker) const {
  const int64_t begin = first_leaf * leaf_length_;
  const int64_t length = std::min(end_leaf * leaf_length_, length_) - begin;
  std::byte* tiles = scratch_ + worker * worker_bytes_;
  const Matrix x = gather(pass, kX, begin, length, tiles);
  const Matrix y = inputs_[kX] == inputs_[kY] ? x : gather(pass, kY, begin, length, tiles + tile_bytes_);
  const ReduceLoops::LeafLoop loop = (across_ ? pass.loops.across : pass.loops.along)[pass.element];
  // Along a long slice a light loop runs far enough ahead without prefetching, except on Skylake servers.
  const bool is_uncached = bytes_ >= kUncachedBytes && !is_fused(*inputs_[kX]);
  const bool prefetches = is_uncached && !(pass.loops.is_light && leaves_ > 1 && uses_streaming());
  loop({x, y, pass.group.size(), begin, length, pass.constants, prefetches, is_uncached}, totals);
}

void ReduceDriver::reduce_leaves(const Pass& pass, int64_t begin, int64_t end, Totals totals, int level,
                                 int worker) const {
  if (end - begin <= pass.leaves_at_once) return run_loop(pass, begin, end, totals, worker);
  const bool is_long = (end - begin) * leaf_length_ > kMaxTaskBytes / pass.group.size();
  if (is_long && call_.should_stop(worker)) return pass.loops.start(totals, pass.group.size());
  const int64_t middle = split(begin, end);
  const Totals right = worker_totals(worker, Group::kVisitorTotals + level);
  reduce_leaves(pass, begin, middle, totals, level, worker);
  reduce_leaves(pass, middle, end, right, level + 1, worker);
  pass.loops.merge(totals, right, pass.group.size());
}

void ReduceDriver::reduce_in_parallel(const Pass& pass, Totals totals) const {
  const int64_t wanted = std::min(kMaxSubtrees, int64_t{8} * call_->threads);
  const auto span = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(leaves_, wanted))));
  const int64_t subtrees = ceil_div(leaves_, span);
  std::byte* shared = scratch_ + call_->threads * worker_bytes_;
  const auto subtree = [&](int64_t i) {
    return i == 0 ? totals : Totals{shared + i * totals_bytes(), pitch_};
  };
  parallel_ranges(call_, subtrees, bytes_ / kept_.count() * pass.group.size(),
                  [&](int64_t begin, int64_t end, int worker) {
                    for (int64_t i = begin; i < end; ++i) {
                      reduce_leaves(pass, i * span, std::min(leaves_, (i + 1) * span), subtree(i), 0, worker);
                    }
                  });
  for (int64_t width = 1; width < subtrees; width *= 2) {
    for (int64_t i = 0; i + width < subtrees; i += 2 * width) {
      pass.loops.merge(subtree(i), subtree(i + width), pass.group.size());
    }
  }
}

ReduceDriver::Group ReduceDriver::Group::head(int64_t elements) const {
  Group head = *this;
  head.length_ = std::min(length_, round_up(elements, driver_.leaf_length_));
  return head;
}

void ReduceDriver::Group::reduce(const ReduceLoops& loops, Totals totals,
                                 const SliceConstants& constants) const {
  const ReduceDriver& r = driver_;
  if (r.length_ == 0) return loops.start(totals, size_);
  const tops_dtype dtype = r.inputs_[kX]->dtype;
  const bool as_is =
      dtype == r.inputs_[kY]->dtype && (r.across_ ? loops.across : loops.along)[dtype] != nullptr;
  // Memory is read fastest from the start of a slice to its end. A tile holds only one leaf.
  const bool is_one_run = as_is && !is_fused(*r.inputs_[kX]) && !r.across_ &&
                          r.reduced_.extent(r.reduced_.rank() - 1) == r.length_ &&
                          innermost_stride(r.reduced_, kX) == 1 && innermost_stride(r.reduced_, kY) == 1;
  const Pass pass{loops, *this, constants, as_is ? dtype : r.accumulator_,
                  is_one_run ? int64_t{ReduceLoops::kMaxLeaves} : 1};
  if (r.splits_slices_ && length_ == r.length_) return r.reduce_in_parallel(pass, totals);
  r.reduce_leaves(pass, 0, ceil_div(length_, r.leaf_length_), totals, 0, worker_);
}

void ReduceDriver::Group::write(const void* values, tops_dtype type, std::byte* base) const {
  const tops_dtype dtype = driver_.result_.dtype;
  const Matrix to{base + offsets_[kResult] * dtype_size(dtype), dtype, 0,
                  innermost_stride(driver_.kept_, kResult)};
  transfer(to, row_major(const_cast<void*>(values), type, 0), 1, size_);
}

}  // namespace tops::cpu
