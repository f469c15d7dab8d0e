#include "backends/cuda/linalg/stack.h"

#include <cmath>

#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/gemm/geometry/product.h"
#include "ops/linalg/geometry/matrices.h"

namespace tops::cuda {

extern const std::string_view kLinalgKernels;

namespace {

using gpu::MoveArgs;

template <class Args>
void launch(Call call, const char* kernel, tops_dtype dtype, int64_t count, const Args& args,
            const gpu::BufferList& buffers) {
  const std::string each =
      dtype == TOPS_DTYPE_NONE ? kernel : gpu::instance(kernel, gpu::type_name(part_type(dtype)));
  // A variant's text is inside the namespaces, which the kernels open for themselves.
  gpu::launch(call, gpu::instance("ForEach", each), {ceil_div(count, gpu::kBlockThreads)}, args, buffers,
              concat("} }\n", kLinalgKernels, "namespace tops { namespace gpu {\n"));
}

// The strides of a batch along the axes of one that it broadcasts to.
Dims strides_within(const Dims& whole, const Dims& batch, const int64_t* strides) {
  Dims result = Dims::filled(whole.rank() - batch.rank(), 0);
  for (int axis = 0; axis < batch.rank(); ++axis) result.push_back(batch[axis] == 1 ? 0 : strides[axis]);
  return result;
}

template <int Operands> void describe_merged(LoopNest loops, gpu::Nest<Operands>& nest) {
  loops.merge();
  loops.pad_to(1);
  gpu::describe(loops, nest);
}

Dims with_matrix(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

Stack::Stack(Call call, tops_dtype its_dtype, const Dims& its_batch, int64_t its_rows, int64_t its_columns)
    : dtype(its_dtype),
      batch(its_batch),
      count(element_count(batch)),
      rows(its_rows),
      columns(its_columns),
      memory_(call.temporary(dtype, with_matrix(batch, columns, rows))) {}

View Stack::view() const { return transposed_matrices(View(*memory_)); }

void** Stack::addresses(Call call, const Dims& whole) const {
  Dims steps = strides_within(whole, batch, memory_->strides);
  for (int axis = 0; axis < steps.rank(); ++axis) steps[axis] *= dtype_size(dtype);
  LoopNest loops(whole);
  loops.add_operand(steps);
  gpu::AddressArgs args = {{}, loops.count()};
  describe_merged(loops, args.batch);
  const tops_operand& list = *call.temporary(TOPS_UINT64, {args.count});
  launch(call, "ListAddress", TOPS_DTYPE_NONE, args.count, args, {gpu::buffer_of(list), buffer()});
  return reinterpret_cast<void**>(address_of(list));
}

Factored::Factored(Call call, View x, const Move& how)
    : Stack(call, x.operand()->dtype, batch_of(x.shape), rows_of(x.shape), x.shape.back()),
      infos(call, TOPS_INT32, batch, 1, 1),
      call_(call),
      peaks_(call, part_type(dtype), batch, 1, 1) {
  load(view(), x, {.kept = how.kept, .diagonal = how.diagonal});
  View parts = view();
  parts.reinterpret(peaks_.dtype);
  parts.shape = {count, rows * columns * (is_complex(dtype) ? 2 : 1)};
  parts.strides = row_major_strides(parts.shape);
  View peaks = peaks_.view();
  peaks.shape = {count};
  peaks.strides = {1};
  const Dims last = {1};
  call.run("vector_norm", {parts.operand()}, peaks.operand(),
           {list_attr("axes", last), float_attr("ord", HUGE_VAL)});
  move(view(), view(), {.scaling = how.scaling}, gpu::kFailureGivesIdentity);
  call.run("cast", {constant<0>()}, infos.view().operand());
}

void Factored::move(View to, View from, const Move& how, gpu::FailureRule failure) const {
  const Dims whole = batch_of(to.shape);
  LoopNest loops(whole);
  MoveArgs args = {};
  gpu::BufferList buffers;
  for (View* x : {&to, &from}) {
    const int n = loops.add_operand(strides_within(whole, batch_of(x->shape), x->strides.data()));
    args.strides[n][0] = rows_of(x->strides);
    args.strides[n][1] = x->strides.back();
    args.parts[n] = is_complex(x->operand()->dtype) ? 2 : 1;
    buffers[n] = gpu::buffer_of(*x->operand());
  }
  loops.add_operand(strides_within(whole, batch, row_major_strides(batch).data()));
  describe_merged(loops, args.batch);
  args.count = element_count(to.shape);
  args.rows = rows_of(to.shape);
  args.columns = to.shape.back();
  args.rules = {how.kept, how.diagonal, failure, how.scaling, how.conjugates ? 1 : 0};
  buffers[MoveArgs::kPeaks] = peaks_.buffer();
  if (failure == gpu::kFailureGivesNan && how.heeds_infos) buffers[MoveArgs::kInfos] = infos.buffer();
  if (how.order != nullptr) buffers[MoveArgs::kOrder] = how.order->buffer();
  if (how.eigenvalues != nullptr) buffers[MoveArgs::kEigenvalues] = how.eigenvalues->buffer();
  launch(call_, "MoveElement", dtype, args.count, args, buffers);
}

void launch_each(Call call, const char* kernel, tops_dtype dtype, int64_t count, const gpu::FactorArgs& args,
                 const gpu::BufferList& buffers) {
  launch(call, kernel, dtype, count, args, buffers);
}

}  // namespace tops::cuda
