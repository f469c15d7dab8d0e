// Plans the launches of nms.
#include "backends/gpu/conv/sampling.h"
#include "backends/gpu/indexing/sort.h"
#include "backends/gpu/kernels.h"
#include "base/checked.h"

namespace tops::gpu {
namespace {

void forward(Call call) {
  const NmsCall nms(call);
  if (nms.lines == 0 || nms.limit == 0) {
    nms.allocate(call, 0);
    return;
  }
  const tops_operand& scores = row_major_as(call, *call.input(1), nms.type);
  const tops_operand* sorted = call.temporary(nms.type, shape_of(scores));
  const tops_operand* order = call.temporary(TOPS_INT64, shape_of(scores));
  sort_lines(call, scores, scores.rank - 1, {.descending = true}, sorted, order);
  const tops_operand* classes = nms_classes(call);
  const tops_operand* counts = call.temporary(TOPS_INT64, {nms.lines});
  const tops_operand* ends = call.temporary(TOPS_INT64, {nms.lines});
  const NmsArgs args = {parameter_format(nms.iou_threshold, nms.type),
                        parameter_format(nms.score_threshold, nms.type),
                        nms.lines,
                        nms.classes,
                        nms.count,
                        nms.limit,
                        nms.has_score_threshold ? 1 : 0,
                        classes != nullptr ? 1 : 0,
                        nms.is_centred ? 1 : 0,
                        nms.is_batched ? 1 : 0};
  BufferList buffers = {Buffer{},
                        buffer_of(row_major_as(call, *call.input(0), nms.type)),
                        buffer_of(*sorted),
                        buffer_of(*order),
                        classes != nullptr ? buffer_of(*classes) : Buffer{},
                        scratch(call, nms.lines * nms.limit, sizeof(int64_t)),
                        buffer_of(*counts),
                        buffer_of(*ends)};
  launch(call, instance("SuppressBoxes", type_name(nms.type)), {nms.lines}, args, buffers);
  call.run("cumulative_sum", {counts}, ends);
  const int64_t kept = read_int64(call, buffer_of(*View(*ends).slice(0, nms.lines - 1, 1).operand()));
  buffers[NmsArgs::kOut] = buffer_of(*nms.allocate(call, kept));
  if (kept > 0)
    launch(call, "WriteKeptBoxes", {ceil_div(nms.lines * nms.limit, kBlockThreads)}, args, buffers);
}

constexpr std::array kKernels = {gpu_kernel<forward>("nms")};

}  // namespace

void add_nms(KernelList& kernels) { kernels.add(kKernels); }

}  // namespace tops::gpu
