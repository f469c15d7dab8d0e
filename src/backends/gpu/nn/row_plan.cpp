#include "backends/gpu/nn/row_plan.h"

#include <bit>
#include <cstdlib>

#include "backends/gpu/network.h"
#include "base/checked.h"
#include "layout/broadcast.h"

namespace tops::gpu {
namespace {

// What a thread holds of x and g together, as lanes.
constexpr int64_t kHeldBytes = 128;
// A short row is shared out thinly among a few threads, which then reach whole sectors of memory.
constexpr int64_t kShallowDepth = 8;
constexpr int64_t kFewThreads = 4;
// Two such blocks fit a multiprocessor, so that one can load while the other computes.
constexpr int64_t kMaxTeam = 512;
// Up to this length a row is one team's, which may find it in the cache when it reads it again.
constexpr int64_t kMaxUncutLength = 1 << 17;
constexpr int64_t kPieceLength = 1 << 14;
// The same where neighbouring threads have different rows.
constexpr int64_t kMaxTeamAcross = kBlockThreads / kWarp;
constexpr int64_t kPieceLengthAcross = 1 << 10;
// A row on the fallback path has a warp up to this length, and then a block.
constexpr int64_t kMaxLengthForWarp = 512;
// A team sums its columns over this many rows at least, so that their sums take little memory.
constexpr int64_t kMinRowsPerTeam = 4;
// Even in a small problem, a thread takes long over such a row unless its loops are unrolled.
constexpr int64_t kMinUnrolledWidth = 128;

int bits_for(int64_t count) { return std::countr_zero(std::bit_ceil(static_cast<uint64_t>(count))); }

LoopNest nest_along(const Dims& shape, const RowOperands& operands, AxisSet axes) {
  LoopNest nest(pick(shape, axes));
  for (const std::optional<View>& view : operands)
    nest.add_operand(pick(view ? view->strides : Dims::filled(shape.rank(), 0), axes));
  nest.sort_by(RowArgs::kX);
  nest.merge();
  nest.pad_to(1);
  return nest;
}

// The first operands, with their strides times `units`.
template <int Operands>
void describe_in(const LoopNest& loops, const std::array<int64_t, Operands>& units, Nest<Operands>& nest) {
  nest.rank = loops.rank();
  for (int axis = 0; axis < loops.rank(); ++axis) {
    const int from = loops.rank() - 1 - axis;
    nest.axes[axis] = axis_of(loops.extent(from));
    for (int n = 0; n < Operands; ++n) nest.strides[axis][n] = loops.stride(n, from) * units[n];
  }
}

}  // namespace

RowPlan::RowPlan(Call call, tops_dtype type, const Dims& shape, AxisSet axes, const RowOperands& operands)
    : call_(call),
      type_(type),
      operands_(operands),
      rows_(nest_along(shape, operands, ~axes)),
      elements_(nest_along(shape, operands, axes)),
      depth_(kHeldBytes / dtype_size(type) / (operands[RowArgs::kGrad] ? 2 : 1)) {
  std::array<int64_t, RowArgs::kWithExtras> sizes = {};
  for (int n = 0; n < RowArgs::kWithExtras; ++n) {
    const tops_operand& x = operand(n);
    args.formats[n] = format_of(x);
    buffers[n] = buffer_of(x);
    sizes[n] = dtype_size(x.dtype);
  }
  describe_in<RowArgs::kWithExtras>(rows_, sizes, args.rows);
  describe_in<RowArgs::kOperands>(elements_, {1, 1, 1, 1, 1}, args.elements);
  args.count = rows_.count();
  args.width = elements_.count();
  args.writes = operands[RowArgs::kOut] ? 1 : 0;
  choose_teams();
  choose_ports();
  if (args.pieces == 1) return;
  buffers[RowArgs::kSummaries] =
      scratch(call, args.count * (args.pieces + 1), (3 + kMaxRowSums) * dtype_size(type));
}

// An absent operand is the neutral constant: 1 for the weight, and otherwise 0.
const tops_operand& RowPlan::operand(int n) {
  std::optional<View>& view = operands_[n];
  if (view) return *view->operand();
  return n == RowArgs::kWeight ? *constant<1>() : *constant<0>();
}

// What decides the order of a row's sums follows from its own extents and strides.
void RowPlan::choose_teams() {
  const int last = elements_.rank() - 1;
  const int64_t width = args.width;
  const int64_t inner = elements_.extent(last);
  // Where x is strided, a run still saves on addresses, and the result's may be packed.
  run_ = std::min<int64_t>(inner & -inner, 16 / dtype_size(args.formats[RowArgs::kX].dtype));
  is_across_ = std::abs(elements_.stride(RowArgs::kX, last)) > 1 || (run_ == inner && width > inner);

  int64_t team = ceil_div(width, depth_);
  args.piece_length = width;
  if (is_across_) {
    holds_ = team <= kMaxTeamAcross;
    team = std::min(team, kMaxTeamAcross);
    args.piece_length = std::min(width, kPieceLengthAcross);
    // Where rows are few, a warp has several members of each team.
    args.lane_bits = bits_for(std::clamp<int64_t>(args.count, 2, kWarp));
  } else if (team <= kMaxTeam) {
    holds_ = true;
    team = std::max(team, std::min(ceil_div(width, kShallowDepth), kFewThreads));
  } else if (width <= kMaxUncutLength) {
    team = kMaxTeam;
  } else {
    team = kBlockThreads;
    args.piece_length = kPieceLength;
  }
  args.team_bits = bits_for(team);
  args.run_bits = bits_for(run_);
  args.depth = static_cast<int32_t>(depth_);
  args.pieces = ceil_div(width, args.piece_length);
  args.chunks = static_cast<int32_t>(ceil_div(args.piece_length, depth_ << args.team_bits));
  args.teams = args.count * args.pieces;
  args.rows_per_team = 1;
  threads_ = std::max<int>(kBlockThreads, 1 << args.team_bits);
  args.general_bits = bits_for(width <= kMaxLengthForWarp ? kWarp : threads_);
}

void RowPlan::choose_ports() {
  const int last = elements_.rank() - 1;
  unrolls_ = args.count * args.width >= kMinSpecialised ||
             (args.width >= kMinUnrolledWidth && last == 0 && !is_across_);
  for (int n = 0; n < RowArgs::kOperands; ++n) {
    const tops_operand& x = operand(n);
    ports_ += ", ";
    if (!operands_[n] && (unrolls_ || n == RowArgs::kGrad)) {
      ports_ += instance("FixedPort", n == RowArgs::kWeight ? 1 : 0);
    } else if (!unrolls_) {
      ports_ += any_port(x);
    } else if (run_ == 1) {
      ports_ += port_name(x, 1, true);
    } else {
      ports_ +=
          port_name(x, elements_.stride(n, last),
                    runs_are_packs(x, elements_, n, run_) && steps_by_packs(rows_, n, rows_.rank(), run_));
    }
  }
}

std::string RowPlan::layout() const {
  int64_t most = args.width;
  for (int n = 0; n < RowArgs::kOperands; ++n) most = std::max(most, reach(elements_, n));
  const int rank = unrolls_ && elements_.rank() <= 2 ? elements_.rank() : 0;
  const bool has_scalar_parameters =
      unrolls_ && reach(elements_, RowArgs::kWeight) == 0 && reach(elements_, RowArgs::kBias) == 0;
  const int64_t depth = unrolls_ && args.width <= kShallowDepth << args.team_bits ? kShallowDepth : depth_;
  return concat("RowLayout<", type_name(type_), ", ", index_name(most), ", ", rank, ", ", unrolls_ ? run_ : 0,
                ", ", depth, has_scalar_parameters ? ", true" : ", false", ports_, ">");
}

void RowPlan::gradients_by_rows() {
  gradients_ = kByRows;
  args.has_weight_grad = operands_[RowArgs::kFirstExtra] ? 1 : 0;
  args.has_bias_grad = operands_[RowArgs::kSecondExtra] ? 1 : 0;
}

// Whether an operand is there, and has stride 0 along the axes of a nest from the one given.
bool RowPlan::repeats(int n, const LoopNest& nest, int first_axis) const {
  for (int axis = first_axis; axis < nest.rank(); ++axis) {
    if (nest.stride(n, axis) != 0) return false;
  }
  return operands_[n].has_value();
}

void RowPlan::gradients_by_partials() {
  const int last = elements_.rank() - 1;
  const int64_t run = unrolls_ ? run_ : 1;
  int64_t owners = args.count;
  int64_t each = args.width;
  bool has_bias = false;
  if (holds_ && elements_.rank() < kMaxRank && repeats(RowArgs::kFirstExtra, rows_, 0)) {
    gradients_ = kByColumns;
    has_bias = repeats(RowArgs::kSecondExtra, rows_, 0);
    const int64_t enough = kEnoughBlocks * (threads_ >> args.team_bits);
    const int64_t rows_per_team =
        std::clamp<int64_t>(ceil_div(args.count, enough), kMinRowsPerTeam, RowArgs::kMaxRowsPerTeam);
    args.rows_per_team = static_cast<int32_t>(std::min(rows_per_team, args.count));
    args.teams = owners = ceil_div(args.count, args.rows_per_team);
  } else if (run > 1 && !is_across_ && repeats(RowArgs::kFirstExtra, elements_, last)) {
    gradients_ = kByRuns;
    has_bias = repeats(RowArgs::kSecondExtra, elements_, last);
    each /= run;
  } else {
    gradients_ = kByElements;
  }
  const bool is_transposed = is_across_ && run == 1 && gradients_ == kByElements;
  args.partial_steps[0] = is_transposed ? 1 : each;
  args.partial_steps[1] = is_transposed ? owners : 1;
  args.bias_partials = owners * each;
  args.has_weight_grad = 1;
  args.has_bias_grad = has_bias ? 1 : 0;
  partials_ = call_.temporary(type_, {has_bias ? 2 : 1, args.bias_partials});
  buffers[RowArgs::kPartials] = buffer_of(*partials_);
}

void RowPlan::sum_partials() {
  if (partials_ == nullptr) return;
  sum_partial(RowArgs::kFirstExtra, View(*partials_).erase(0));
  if (has_bias_grad()) sum_partial(RowArgs::kSecondExtra, View(*partials_).slice(0, 1, 1).erase(0));
}

// The terms are given the axes of both nests, and the gradient is seen along the same.
void RowPlan::sum_partial(int n, View terms) {
  View gradient(operand(n));
  terms.shape = terms.strides = gradient.shape = gradient.strides = Dims();
  int64_t step = args.partial_steps[1];
  const auto add_outer_axis = [&](int64_t extent, int64_t stride) {
    if (extent == 1) return;
    terms.insert(0, extent).strides[0] = step;
    gradient.insert(0, stride != 0 ? extent : 1).strides[0] = stride;
    step *= extent;
  };
  for (int axis = elements_.rank() - 1; axis >= 0; --axis) {
    const bool is_of_runs = gradients_ == kByRuns && axis == elements_.rank() - 1;
    add_outer_axis(elements_.extent(axis) / (is_of_runs ? run_ : 1), elements_.stride(n, axis));
  }
  step = args.partial_steps[0];
  if (gradients_ == kByColumns) add_outer_axis(args.teams, 0);
  for (int axis = rows_.rank() - 1; axis >= 0 && gradients_ != kByColumns; --axis)
    add_outer_axis(rows_.extent(axis), rows_.stride(n, axis));
  sum_to(call_, *terms.operand(), *gradient.operand());
}

std::string RowPlan::kernel(const std::string& policy) const {
  constexpr std::array kNames = {"kNoParameterGradients", "kByRows", "kByColumns", "kByRuns", "kByElements"};
  return instance("RowKernel", policy, layout(), threads_, holds_ ? "true" : "false", kNames[gradients_],
                  has_bias_grad() && gradients_ != kByRows ? "true" : "false");
}

std::span<const RowStage> RowPlan::stages() const {
  static constexpr std::array kStages = {kWholeRow, kSummarisePieces, kMergePieces, kWritePieces};
  return args.pieces == 1 ? std::span(kStages).first(1) : std::span(kStages).subspan(1);
}

RowArgs RowPlan::args_at(RowStage stage) const {
  RowArgs at = args;
  at.stage = stage;
  if (stage != kMergePieces) return at;
  at.teams = args.count;
  at.team_bits = bits_for(std::min<int64_t>(args.pieces, threads_));
  at.lane_bits = 0;
  at.chunks = 0;
  return at;
}

Grid RowPlan::grid_for(const RowArgs& at) const {
  return {ceil_div(at.teams, threads_ >> at.team_bits), threads_};
}

}  // namespace tops::gpu
