// Plans the launch of a softmax or a norm.
#include "backends/gpu/normalise.h"

#include "backends/common/formulas.h"
#include "backends/common/norm_call.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/map.h"
#include "backends/gpu/matrix.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

// Rows up to this long have a warp each, and longer ones a block.
constexpr int64_t kLongestForWarp = 512;

LoopNest nest_along(const Dims& shape, const TeamRows::Views& views, AxisSet axes) {
  LoopNest nest(pick(shape, axes));
  for (const View& view : views) nest.add_operand(pick(view.strides, axes));
  nest.merge();
  nest.pad_to(1);
  return nest;
}

// A batch_norm that is given its statistics is a map. Its gradients are left to the decomposition.
void normalise_by_statistics(Call call) {
  const tops_operand& x = *call.input(NormRows::kX);
  const NormRows rows(call, x);
  const tops_operand eps = scalar_operand(call.attr("eps").real);
  const auto parameter = [&](int slot) { return given_or_neutral(call, rows, slot); };
  map(call,
      {"ByGivenVariance::forward(x[0], x[1], ByGivenVariance::gain(x[2], x[3]), x[4], x[5])",
       working_float(call)},
      std::array{call.output()},
      std::array{&x, parameter(NormRows::kMean).operand(), parameter(NormRows::kVar).operand(), &eps,
                 parameter(NormRows::kWeight).operand(), parameter(NormRows::kBias).operand()});
}

void normalise(Call call) {
  check_types(call);
  if (call->pass == TOPS_FORWARD && has_statistics(call)) return normalise_by_statistics(call);
  const NormCall norm(call);
  if (norm.finishes_without_rows(call)) return;
  const NormRows& rows = norm.rows;
  const View g = rows.whole(*norm.g);
  const View shares = norm.weight_grad != nullptr ? View(*call.temporary(norm.type, rows.shape())) : g;
  TeamRows::Views views = {norm.out != nullptr ? rows.whole(*norm.out) : g,
                           rows.whole(*norm.x),
                           g,
                           rows.spread(*norm.weight),
                           rows.spread(*norm.bias),
                           shares};

  TeamRows teams(rows.shape(), rows.axes(), views);
  teams.args.eps = parameter_format(norm.eps, norm.type);
  teams.args.writes = norm.out != nullptr ? 1 : 0;
  teams.args.shares = norm.weight_grad != nullptr ? 1 : 0;
  launch(call,
         instance("Normalise", static_cast<const char*>(call->data), norm.is_forward ? "true" : "false",
                  type_name(norm.type), teams.ports),
         teams.grid, teams.args, teams.buffers);
  norm.sum_into(call, shares, norm.weight_grad);
  norm.sum_into(call, g, norm.bias_grad);
}

#define TOPS_KERNEL(Formula, name) \
  tops_kernel{sizeof(tops_kernel), name, entry<normalise>, entry<normalise>, #Formula},
constexpr std::array kKernels = {TOPS_NORMALISATIONS(TOPS_KERNEL)};
#undef TOPS_KERNEL

}  // namespace

TeamRows::TeamRows(const Dims& shape, AxisSet axes, Views& views) {
  args.count = element_count(pick(shape, ~axes));
  args.width = element_count(pick(shape, axes));
  args.team = args.width <= kLongestForWarp ? kWarp : kBlockThreads;
  grid = {ceil_div(args.count, kBlockThreads / args.team)};
  const LoopNest elements = nest_along(shape, views, axes);
  describe(elements, args.elements);
  describe(nest_along(shape, views, ~axes), args.rows);

  const int64_t count = args.count * args.width;
  ports = concat(count < kLeastSpecialised ? 0 : rank_argument(elements));
  for (int n = 0; n < NormArgs::kOperands; ++n) {
    args.formats[n] = format_of(*views[n].operand());
    buffers[n] = buffer_of(views[n]);
    if (n != NormArgs::kShare) ports += ", " + single_port(*views[n].operand(), count);
  }
  ports = instance("NormPorts", ports);
}

std::span<const tops_kernel> normalise_kernels() { return kKernels; }

}  // namespace tops::gpu
