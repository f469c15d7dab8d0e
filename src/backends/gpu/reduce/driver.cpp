#include "backends/gpu/reduce/driver.h"

#include <bit>
#include <cstdlib>
#include <vector>

#include "backends/common/general_calls.h"
#include "backends/gpu/fusion/fused_operand.h"
#include "backends/gpu/variants.h"
#include "base/checked.h"
#include "layout/broadcast.h"
// This needs the primitives that common/formulas.h brings.
#include "formula/statistics.h"

namespace tops::gpu {
namespace {

constexpr int64_t kGroup = 4;  // neighbouring elements that one worker takes
// Along a slice, this many workers read a whole line of memory between them. Across slices, a block has as
// many warps.
constexpr int64_t kFewWorkers = 8;

int bits_for(int64_t workers, int64_t most) {
  return std::countr_zero(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(workers, 1, most))));
}

class Reduction {
 public:
  // Without `out` the slices keep their order.
  Reduction(const Metric& metric, const Slices& slices, const tops_operand* out)
      : metric_(metric),
        operands_{out, &slices.x, &slices.y},
        chain_(FusedOperand::of(slices.x)),
        kept_(pick(slices.shape, ~slices.axes)),
        reduced_(pick(slices.shape, slices.axes)) {
    const int rank = slices.shape.rank();
    kept_.add_operand(pick(
        out ? unreduced_strides(strides_of(*out), slices.axes, rank) : Dims::filled(rank, 0), ~slices.axes));
    for (const tops_operand* x : {&slices.x, &slices.y}) {
      kept_.add_operand(pick(broadcast_strides(*x, rank), ~slices.axes));
      reduced_.add_operand(pick(broadcast_strides(*x, rank), slices.axes));
    }
    const int lead = reach(reduced_, 0) != 0 ? 0 : 1;
    reduced_.sort_by(lead);
    if (out != nullptr) kept_.sort_by(ReduceArgs::kX + lead);
    for (LoopNest* nest : {&kept_, &reduced_}) {
      nest->merge();
      nest->pad_to(1);
    }
    across_ = std::abs(reduced_.stride(lead, reduced_.rank() - 1)) != 1;

    describe(kept_, args_.kept);
    describe(reduced_, args_.reduced);
    args_.parameter = parameter_format(metric.parameter, metric.working_type);
    args_.slices = kept_.count();
    args_.length = reduced_.count();
    args_.writes_out = out != nullptr ? 1 : 0;
    for (int n = out != nullptr ? 0 : 1; n < 3; ++n) {
      args_.formats[n] = format_of(*operands_[n]);
      if (FusedOperand::of(*operands_[n]) == nullptr) buffers_[n] = buffer_of(*operands_[n]);
    }
  }

  void run(Call call, const tops_operand* statistics) {
    const std::vector<Level> levels = plan(call);
    const int last_pass = metric_.rescales ? kRescaledPass : kFirstPass;
    // A single launch does all of its own passes. Otherwise each pass needs all the launches of the one
    // before.
    const bool takes_turns = levels.size() > 1 && metric_.rescales;
    if (statistics != nullptr) {
      buffers_[ReduceArgs::kState] = buffer_of(*statistics);
    } else if (takes_turns) {
      buffers_[ReduceArgs::kState] = scratch(call, args_.slices, kStatistics * metric_.lane_bytes());
    }
    args_.writes_state = statistics != nullptr || takes_turns ? 1 : 0;
    for (args_.first_pass = kFirstPass; args_.first_pass <= last_pass;
         args_.first_pass = args_.last_pass + 1) {
      args_.last_pass = takes_turns ? args_.first_pass : last_pass;
      for (const Level& level : levels) {
        args_.terms = level.terms;
        args_.leaves = level.leaves;
        args_.worker_bits = level.worker_bits;
        buffers_[ReduceArgs::kPartsIn] = std::exchange(buffers_[ReduceArgs::kPartsOut], level.parts);
        const Grid grid = {ceil_div(args_.slices * level.leaves, kBlockThreads >> level.worker_bits)};
        if (&level != levels.data()) {
          launch(call, part_kernel(), grid, args_, buffers_);
        } else if (chain_ != nullptr) {
          chain_->launch(call, element_kernel(), grid, args_, buffers_);
        } else {
          launch(call, element_kernel(), grid, args_, buffers_);
        }
      }
    }
  }

 private:
  struct Level {
    int64_t terms;
    int worker_bits;
    int64_t leaves;
    Buffer parts;
  };

  std::vector<Level> plan(Call call) const {
    std::vector<Level> levels;
    const auto add = [&](int64_t terms, int bits, int64_t depth) {
      const int64_t leaves = std::max<int64_t>(ceil_div(terms, depth << bits), 1);
      levels.push_back(
          {terms, bits, leaves,
           leaves > 1 ? scratch(call, args_.slices * leaves, 3 * metric_.lane_bytes()) : Buffer{}});
    };
    const int64_t length = args_.length;
    const int64_t needed = ceil_div(length, kLeafDepth);
    add(length,
        across_ ? bits_for(needed, kFewWorkers)
                : bits_for(std::max(needed, std::min(length / kGroup, kFewWorkers)), kWarp),
        kLeafDepth);
    while (levels.back().leaves > 1)
      add(levels.back().leaves, bits_for(levels.back().leaves / 2, kWarp), kMergeDepth);
    return levels;
  }

  std::string kernel(const std::string& terms, const std::string& out, int kept_rank, bool across) const {
    return instance("Reduce", metric_.name, type_name(metric_.working_type), terms, out, kept_rank,
                    across ? "true" : "false");
  }

  std::string part_kernel() const {
    return kernel(instance("PartTerms", type_name(metric_.working_type)), kAnyPort, 0, false);
  }

  std::string element_kernel() const {
    const char* working = type_name(metric_.working_type);
    const int64_t width = across_ ? 1 : kGroup;
    const int64_t count = args_.slices * std::max<int64_t>(args_.length, 1);
    if (count < kMinSpecialised) {
      return kernel(instance("ElementTerms", working, chain_ != nullptr ? chain_->any_port() : kAnyPort,
                             any_port(*operands_[ReduceArgs::kY]), "int64_t", 0, width, 1),
                    kAnyPort, 0, across_);
    }
    const int last = reduced_.rank() - 1;
    const bool has_runs =
        reduced_.extent(last) % width == 0 && (chain_ == nullptr || chain_->has_runs(width));
    const int64_t run = has_runs ? width : 1;
    int64_t most = std::max({count, reach(kept_, ReduceArgs::kOut), chain_ != nullptr ? chain_->reach() : 0});
    const auto port = [&](int n) {
      const tops_operand& x = *operands_[ReduceArgs::kX + n];
      most = std::max(most, reach(kept_, ReduceArgs::kX + n) + reach(reduced_, n));
      return port_name(x, reduced_.stride(n, last),
                       runs_are_packs(x, reduced_, n, run) &&
                           steps_by_packs(kept_, ReduceArgs::kX + n, kept_.rank(), run));
    };
    const std::string x = chain_ != nullptr ? chain_->port(run) : port(0);
    const std::string y = port(1);
    return kernel(
        instance("ElementTerms", working, x, y, index_name(most), rank_argument(reduced_), width, run),
        operands_[0] != nullptr ? port_name(*operands_[0], 1, false) : kAnyPort, rank_argument(kept_),
        across_);
  }

  const Metric& metric_;
  std::array<const tops_operand*, 3> operands_;
  const FusedOperand* chain_;  // if that is what x is
  LoopNest kept_;
  LoopNest reduced_;
  bool across_;
  ReduceArgs args_ = {};
  BufferList buffers_;
};

}  // namespace

void reduce(Call call, const Metric& metric, const Slices& slices, const tops_operand& out) {
  Reduction(metric, slices, &out).run(call, nullptr);
}

const tops_operand* find_statistics(Call call, const Metric& metric, const Slices& slices) {
  const tops_operand* statistics =
      call.temporary(metric.working_type, {element_count(pick(slices.shape, ~slices.axes)), kStatistics});
  Reduction(metric, slices, nullptr).run(call, statistics);
  return statistics;
}

void sum(Call call, const tops_operand& out, const tops_operand& x, AxisSet axes) {
  const double zero = 0;
  reduce(call, TOPS_METRIC(Total).in(accumulator_for(x, out.dtype)),
         {x, scalar_operand(zero), shape_of(x), axes}, out);
}

std::vector<View> broadcast_statistics(const tops_operand& statistics, const Slices& slices) {
  std::vector<View> views;
  for (int n = 0; n < kStatistics; ++n) {
    View column = View(statistics).slice(1, n, 1);
    column.shape = pick(slices.shape, ~slices.axes);
    column.strides = row_major_strides(column.shape);
    for (int axis = 0; axis < column.strides.rank(); ++axis) column.strides[axis] *= kStatistics;
    views.push_back(broadcast_reduced(*column.operand(), slices.axes, slices.shape));
  }
  return views;
}

}  // namespace tops::gpu
