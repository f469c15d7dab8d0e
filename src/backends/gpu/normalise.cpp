// Plans the launch of a softmax or a norm.
#include "backends/common/formulas.h"
#include "backends/common/norm_call.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/matrix.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

// Rows up to this long have a warp each, and longer ones a block.
constexpr int64_t kLongestForWarp = 512;

using Views = std::array<View, NormArgs::kOperands>;

LoopNest nest_along(const NormRows& rows, const Views& views, AxisSet axes) {
  LoopNest nest(pick(rows.shape(), axes));
  for (const View& view : views) nest.add_operand(pick(view.strides, axes));
  nest.merge();
  nest.pad_to(1);
  return nest;
}

void normalise(Call call) {
  check_types(call);
  const NormCall norm(call);
  if (norm.finishes_without_rows(call)) return;
  const NormRows& rows = norm.rows;
  const View g = rows.whole(*norm.g);
  const View shares = norm.weight_grad != nullptr ? View(*call.temporary(norm.type, rows.shape())) : g;
  Views views = {norm.out != nullptr ? rows.whole(*norm.out) : g,
                 rows.whole(*norm.x),
                 g,
                 rows.spread(*norm.weight),
                 rows.spread(*norm.bias),
                 shares};

  NormArgs args = {};
  args.eps = parameter_format(norm.eps, norm.type);
  args.count = rows.count();
  args.width = rows.width();
  args.team = args.width <= kLongestForWarp ? kWarp : kBlockThreads;
  args.writes = norm.out != nullptr ? 1 : 0;
  args.shares = norm.weight_grad != nullptr ? 1 : 0;
  const LoopNest elements = nest_along(rows, views, rows.axes());
  describe(elements, args.elements);
  describe(nest_along(rows, views, ~rows.axes()), args.rows);

  const int64_t count = args.count * args.width;
  BufferList buffers;
  std::string ports = concat(count < kLeastSpecialised ? 0 : rank_argument(elements));
  for (int n = 0; n < NormArgs::kOperands; ++n) {
    args.formats[n] = format_of(*views[n].operand());
    buffers[n] = buffer_of(views[n]);
    if (n != NormArgs::kShare) ports += ", " + single_port(*views[n].operand(), count);
  }
  launch(call,
         instance("Normalise", static_cast<const char*>(call->data), norm.is_forward ? "true" : "false",
                  type_name(norm.type), instance("NormPorts", ports)),
         {ceil_div(args.count, kBlockThreads / args.team)}, args, buffers);
  norm.sum_into(call, shares, norm.weight_grad);
  norm.sum_into(call, g, norm.bias_grad);
}

#define TOPS_KERNEL(Formula, name) \
  tops_kernel{sizeof(tops_kernel), name, entry<normalise>, entry<normalise>, #Formula},
constexpr std::array kKernels = {TOPS_NORMALISATIONS(TOPS_KERNEL)};
#undef TOPS_KERNEL

}  // namespace

std::span<const tops_kernel> normalise_kernels() { return kKernels; }

}  // namespace tops::gpu
