#include "backends/gpu/gemm/gemm.h"

#include "base/checked.h"

namespace tops::gpu {
namespace {

// The arguments of TileShape, and how many steps are unrolled.
struct Tiling {
  int down;
  int across;
  int rows;
  int columns;
  int depth;
  int stages;
  int resident;
  int unroll;

  int64_t blocks(const GemmProblem& p) const {
    return ceil_div(p.x.shape[0], int64_t{down} * rows) * ceil_div(p.y.shape[0], int64_t{across} * columns);
  }
};

constexpr Tiling kSmall = {8, 8, 2, 2, 8, 1, 1, 1};
constexpr Tiling kMedium = {16, 16, 4, 4, 8, 2, 2, 8};
constexpr Tiling kLarge = {16, 16, 8, 8, 8, 2, 1, 8};

int cascade_levels(const GemmProblem& p) { return p.width() <= int64_t{kChunk} * kChunk ? 1 : kMaxLevels; }

// Every tiling sums a pair in the same order, so the choice changes no bit.
Tiling choose_tiling(const GemmProblem& p, int64_t min_large) {
  const Metric& metric = p.metric;
  if (!p.specialised || metric.is_costly || metric.lane_bytes() > 8) return kSmall;
  if (p.x.shape[0] <= kFewRows) {
    // These are memory-bound: a thread has one row of y, and a stage takes a whole cache line of each.
    return {1, 128, p.x.shape[0] == 1 ? 1 : 8, 1, static_cast<int>(128 / metric.lane_bytes()), 1, 4, 8};
  }
  const bool fits_registers = metric.lane_bytes() == 4 && metric.sums != 2 && cascade_levels(p) == 1;
  return fits_registers && p.x.shape[0] > 64 && kLarge.blocks(p) >= min_large ? kLarge : kMedium;
}

std::string arguments_of(const GemmProblem& problem, const Tiling& t, bool may_pack) {
  const std::string shape =
      instance("TileShape", t.down, t.across, t.rows, t.columns, t.depth, t.stages, t.resident);
  return concat(problem.names(may_pack), ", ", shape, ", ", cascade_levels(problem), ", ", t.unroll);
}

std::string kernel_name(const GemmProblem& problem, const Tiling& t, const std::string& epilogue,
                        bool may_pack = true) {
  return instance("PairwiseGemm", arguments_of(problem, t, may_pack), epilogue);
}

bool repays_specialising(const View& x, const View& y, int64_t batch_count) {
  constexpr double kMinTerms = 1 << 20;
  return static_cast<double>(element_count(x.shape)) * static_cast<double>(y.shape[0] * batch_count) >=
         kMinTerms;
}

}  // namespace

GemmProblem::GemmProblem(const View& x_rows, const View& y_rows, const Metric& its_metric,
                         int64_t batch_count)
    : x(x_rows),
      y(y_rows),
      result_type(its_metric.working_type),
      metric(its_metric),
      specialised(repays_specialising(x, y, batch_count)) {}

GemmProblem::GemmProblem(Call call, const View& x_rows, const View& y_rows)
    : x(x_rows),
      y(y_rows),
      result_type(pair_result_type(call, *x.operand(), *y.operand())),
      metric(Metric::of(call, *x.operand(), *y.operand(), result_type)),
      specialised(repays_specialising(x, y, 1)) {
  if (metric.counts_bits()) view_bits(x, y, 0b10, Dims(x.shape));
}

std::string GemmProblem::names(bool may_pack) const {
  return concat(metric.name, ", ", type_name(metric.working_type), ", ",
                specialised ? matrix_port(x, may_pack) : kAnyPort, ", ",
                specialised ? matrix_port(y, may_pack) : kAnyPort);
}

PairArgs GemmProblem::args() const {
  const double tiny = metric.working_type == TOPS_FLOAT32
                          ? underflow_bound<float>(metric.id, metric.parameter)
                          : underflow_bound<double>(metric.id, metric.parameter);
  return {matrix_format(x), matrix_format(y), width(),
          parameter_format(metric.parameter, metric.working_type),
          parameter_format(tiny, metric.working_type)};
}

BufferList GemmProblem::buffers(BufferList others) const {
  others[kPairX] = buffer_of(x);
  others[kPairY] = buffer_of(y);
  return others;
}

GemmProblem GemmProblem::swapped() const { return with_x(y).with_y(x); }

GemmProblem GemmProblem::with_x(const View& rows) const {
  GemmProblem part = *this;
  part.x = rows;
  return part;
}

GemmProblem GemmProblem::with_y(const View& rows) const {
  GemmProblem part = *this;
  part.y = rows;
  return part;
}

GemmTiles tiles_for(Call call, const GemmProblem& problem, int64_t count, bool may_pack) {
  const Tiling t = choose_tiling(problem, ceil_div(min_large_tiles(call), count));
  return {arguments_of(problem, t, may_pack), int64_t{t.down} * t.rows, int64_t{t.across} * t.columns,
          t.down * t.across};
}

void pairwise_gemm(Call call, const GemmProblem& problem, const std::string& epilogue, GemmArgs args,
                   const BufferList& buffers) {
  const Tiling t = choose_tiling(problem, min_large_tiles(call));
  args.pairs = problem.args();
  launch(call, kernel_name(problem, t, epilogue), {t.blocks(problem), t.down * t.across}, args,
         problem.buffers(buffers));
}

void batched_gemm(Call call, const GemmProblem& problem, const View& out, const LoopNest& batches) {
  const Tiling t = choose_tiling(problem, ceil_div(min_large_tiles(call), batches.count()));
  BatchArgs args = {};
  args.each.pairs = problem.args();
  args.each.out = matrix_format(out);
  args.blocks = t.blocks(problem);
  describe(batches, args.batches);
  const std::array formats = {args.each.pairs.x.format, args.each.pairs.y.format, args.each.out.format};
  bool may_pack = true;
  for (const int n : {kPairX, kPairY, kPairOut}) {
    args.sizes[n] = dtype_size(formats[n].dtype);
    may_pack = may_pack && steps_by_packs(batches, n, batches.rank(), kMatrixPack);
  }
  BufferList buffers;
  buffers[kPairOut] = buffer_of(out);
  const std::string epilogue =
      instance("MatrixEpilogue", problem.specialised ? matrix_port(out, may_pack) : kAnyPort);
  launch(call, instance("Batched", kernel_name(problem, t, epilogue, may_pack)),
         {args.blocks * batches.count(), t.down * t.across}, args, problem.buffers(buffers));
}

}  // namespace tops::gpu
