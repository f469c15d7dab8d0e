// grouped_matmul. All groups share one parallel loop, and no scratch memory depends on their sizes, so that a
// plan can prepare for any routing.
#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/dot.h"
#include "backends/cpu/gemm/float_gemm.h"
#include "backends/cpu/gemm/gemv.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "ops/gemm/geometry/groups.h"

namespace tops::cpu::gemm {
namespace {

using enum grouped::Slot;

Rows rows_of(View matrices) { return Rows::along_last_axis(*matrices.operand()); }

// For more than a few rows.
template <class T> BlockKernel<T>* make_gemm(const Problem& problem, Scratch& scratch) {
  return takes_prepacked_y(problem, kNumberType<T>) ? make_float_gemm<T>(problem, scratch)
                                                    : make_dot_kernel<T>(problem, scratch);
}

// The rows of each group. After the last comes one more, of the rows that are left over.
class Groups {
 public:
  // Fails for bad offsets, unless the call is only being prepared.
  explicit Groups(Call call)
      : count_(call.input(kOffsets)->shape[0]),
        rows_((call->pass == TOPS_FORWARD ? call.output() : call.output_grad())->shape[0]),
        ends_(reinterpret_cast<const int64_t*>(
            address_of(row_major_as(call, *call.input(kOffsets), TOPS_INT64)))) {
    for (int64_t group = 0; group < count_ && !call.is_preparing(); ++group) {
      if (ends_[group] >= start(group) && ends_[group] <= rows_) continue;
      fail(TOPS_ERROR_ARGUMENT, "offsets[", group, "] is ", ends_[group], ", but must be from ", start(group),
           ", where that group starts, to ", rows_, ", the number of rows");
    }
  }

  int64_t count() const { return count_; }
  Range operator[](int64_t group) const {
    return {start(group), (group < count_ ? ends_[group] : rows_) - start(group)};
  }

 private:
  int64_t start(int64_t group) const { return group == 0 ? 0 : ends_[group - 1]; }

  int64_t count_;
  int64_t rows_;
  const int64_t* ends_;
};

// Where one thread computes a block: in the output if it can, and else in a buffer.
template <class T> class BlockOutput {
 public:
  BlockOutput(const Rows& out, int64_t elements, Scratch& scratch)
      : out_(out), buffer_(out.is_plain(kNumberType<T>) ? nullptr : scratch.take<T>(elements)) {}

  // Calls compute(values, stride).
  template <class Compute> void write(Range rows, Range columns, Compute compute) const {
    if (buffer_ == nullptr)
      return compute(reinterpret_cast<T*>(out_.row(rows.first)) + columns.first, out_.row_stride());
    compute(buffer_, columns.count);
    out_.write(rows, columns, kNumberType<T>, buffer_, columns.count);
  }

 private:
  const Rows& out_;
  T* buffer_;
};

// One thread's part of the forward pass. The problem's y is the whole stack of matrices.
template <class T> class GroupWriter {
 public:
  GroupWriter(const Problem& problem, const Rows& out, const Rows* bias, Scratch& scratch)
      : width_(out.width()),
        bias_(bias),
        kernels_{make_gemv(problem, scratch), make_gemm<T>(problem, scratch)},
        output_(out, std::max(elements(false), elements(true)), scratch),
        bias_row_(bias != nullptr ? scratch.take<T>(std::max(shape(false).columns, shape(true).columns))
                                  : nullptr) {}

  BlockShape shape(bool has_many_rows) const { return kernels_[has_many_rows]->block_shape(); }

  // A negative group stands for zeros.
  void write(int64_t group, bool has_many_rows, Range band, Range columns) const {
    BlockKernel<T>& kernel = *kernels_[has_many_rows];
    kernel.set_band(band);
    const int64_t height = Split::into(ceil_div(band.count, shape(has_many_rows).rows), band.count).size;
    if (bias_ != nullptr && group >= 0) bias_->read({group, 1}, columns, kNumberType<T>, bias_row_, 0);
    for (int64_t first = band.first; first < band.end(); first += height) {
      const Range rows = band.part(first, height);
      output_.write(rows, columns, [&](T* values, int64_t stride) {
        if (group >= 0)
          kernel.compute_block(rows, {group * width_ + columns.first, columns.count}, values, stride);
        for (int64_t row = 0; row < rows.count; ++row) {
          T* line = values + row * stride;
          if (group < 0) {
            std::fill_n(line, columns.count, T{0});
          } else if (bias_ != nullptr) {
            std::transform(line, line + columns.count, bias_row_, line, std::plus<T>());
          }
        }
      });
    }
  }

 private:
  // A run may find that y is a constant, so a plan needs the scratch for that too.
  static BlockKernel<T>* make_gemv(const Problem& problem, Scratch& scratch) {
    if (problem.prepacked_y != nullptr) return make_prepacked_gemv<T>(problem, scratch);
    if (scratch.is_preparing()) make_prepacked_gemv<T>(problem, scratch);
    const GemvMaker<T> make = find_gemv<T>(problem);
    return make != nullptr ? make(problem, scratch) : make_dot_kernel<T>(problem, scratch);
  }

  int64_t elements(bool has_many_rows) const {
    return shape(has_many_rows).rows * shape(has_many_rows).columns;
  }

  int64_t width_;
  const Rows* bias_;
  std::array<BlockKernel<T>*, 2> kernels_;  // for few rows and for many
  BlockOutput<T> output_;
  T* bias_row_;
};

template <class T> void multiply(Call call, const Problem& problem, const Groups& groups) {
  const Rows out = Rows::along_last_axis(*call.output());
  const auto bias =
      call.input(kBias) ? std::optional(Rows::along_last_axis(*call.input(kBias))) : std::nullopt;
  // Fewer rows than a tile take as long as a tile, since they wait for memory.
  const double rows = static_cast<double>(out.count()) +
                      kTileRows * static_cast<double>(std::min(groups.count(), out.count()));
  const double terms = rows * static_cast<double>(out.width()) * static_cast<double>(problem.width() + 16);
  StealingLoop loop(call, useful_threads(call, terms), [&](Scratch& scratch) {
    return GroupWriter<T>(problem, out, bias ? &*bias : nullptr, scratch);
  });
  // A task is a band of one group's rows and a block of columns. There are two for each thread, if there can
  // be.
  constexpr int64_t kBandRows = 512;
  int64_t bands = 0;
  for (int64_t group = 0; group <= groups.count() && !call.is_preparing(); ++group)
    bands += ceil_div(groups[group].count, kBandRows);
  const int64_t pieces = loop.size() == 1 ? 1 : ceil_div(2 * loop.size(), std::max<int64_t>(bands, 1));
  const int64_t share = round_up(ceil_div(out.width(), pieces), kPanelColumns<T>);
  const auto cut = [&](Range group) {
    return std::pair(Split::into(std::max<int64_t>(ceil_div(group.count, kBandRows), 1), group.count),
                     Split{out.width(), std::min(share, loop.first().shape(group.count > kFewRows).columns)});
  };
  const std::span task_ends(call.scratch<int64_t>(checked_add(groups.count(), 1, "the number of groups")),
                            groups.count() + 1);
  int64_t tasks = call.is_preparing() ? loop.size() : 0;
  for (int64_t group = 0; group <= groups.count() && !call.is_preparing(); ++group) {
    const auto [down, across] = cut(groups[group]);
    task_ends[group] = tasks += down.count() * across.count();
  }
  loop.run(tasks, [&](const GroupWriter<T>& writer, int64_t task) {
    const int64_t group = std::ranges::upper_bound(task_ends, task) - task_ends.begin();
    const Range own = groups[group];
    const auto [down, across] = cut(own);
    task -= group == 0 ? 0 : task_ends[group - 1];
    const Range band = down[task / across.count()];
    writer.write(group < groups.count() ? group : -1, own.count > kFewRows,
                 {own.first + band.first, band.count}, across[task % across.count()]);
  });
}

void forward(Call call) {
  const Groups groups(call);
  if (groups.count() == 0) return call.run("cast", {constant<0>()}, call.output());
  const tops_dtype compute = working_float(call);
  const tops_operand& a = *call.input(kA);
  View y = View(*call.input(kB)).transpose(1, 2);
  // The kernels read x again for each block of y, so they should not have to gather it.
  Problem problem = {rows_of(View(a.strides[1] == 1 ? a : row_major_as(call, a, a.dtype))), rows_of(y)};
  const std::optional<PrepackedY> prepacked =
      takes_prepacked_y(problem, compute) ? PrepackedY::of(call, y) : std::nullopt;
  prepacked ? void(problem.prepacked_y = &*prepacked) : need_elements(call, *y.operand());
  (compute == TOPS_FLOAT32 ? multiply<float> : multiply<double>)(call, problem, groups);
}

// A kernel is made for one length of sum, and here each group has its own. So each task makes a kernel, in a
// block of memory that is enough for one over all the rows.
template <class T> void sum_groups(Call call, grouped::GroupSums sums) {
  const Groups groups(call);
  const tops_operand& given = *sums.x.transpose(0, 1).operand();
  // Only sums of more than one chain can use the instruction for bfloat16.
  const bool is_bfloat = given.dtype == TOPS_BFLOAT16 && sums.y.operand()->dtype == TOPS_BFLOAT16 &&
                         given.shape[1] / groups.count() > RowLayout::kChainWords;
  const View x(row_major_as(call, given, is_bfloat ? TOPS_BFLOAT16 : kNumberType<T>));
  const View y = sums.y.transpose(0, 1);
  const auto problem_of = [&](Range rows, Range columns, Range terms) {
    return Problem{
        rows_of(View(x).slice(0, rows.first, rows.count).slice(1, terms.first, terms.count)),
        rows_of(View(y).slice(0, columns.first, columns.count).slice(1, terms.first, terms.count))};
  };
  constexpr int64_t kMaxColumns = 512 / sizeof(T);
  const Problem longest =
      problem_of({0, x.shape[0]}, {0, std::min(y.shape[0], kMaxColumns)}, {0, x.shape[1]});
  Scratch measured(call);
  const BlockShape shape = make_float_gemm<T>(longest, measured)->block_shape();
  if (!takes_prepacked_y(longest, kNumberType<T>)) make_dot_kernel<T>(longest, measured);
  const int64_t bytes = measured.bytes();

  const Rows out = rows_of(sums.to);
  const Split down = {x.shape[0], shape.rows};
  const Split across = {y.shape[0], shape.columns};
  const double terms = static_cast<double>(x.shape[0]) * static_cast<double>(y.shape[0]) *
                       (static_cast<double>(x.shape[1]) + 16 * static_cast<double>(groups.count()));
  using Worker = std::pair<std::byte*, BlockOutput<T>>;
  StealingLoop loop(call, useful_threads(call, terms), [&](Scratch& scratch) {
    return Worker{scratch.take<std::byte>(bytes), BlockOutput<T>(out, shape.rows * shape.columns, scratch)};
  });
  const int64_t blocks = down.count() * across.count();
  loop.run(groups.count() * blocks, [&](const Worker& worker, int64_t task) {
    const int64_t group = task / blocks;
    const Range rows = down[task % blocks / across.count()];
    const Range columns = across[task % across.count()];
    if (groups[group].count == 0 && out.is_plain(out.dtype())) {
      for (int64_t row = rows.first; row < rows.end() && columns.first == 0; ++row)
        std::memset(out.row(group * down.extent + row), 0, out.width() * element_size(out.dtype()));
      return;
    }
    const Problem problem = problem_of(rows, columns, groups[group]);
    Scratch scratch(call, worker.first, bytes);
    BlockKernel<T>& kernel = *make_gemm<T>(problem, scratch);
    kernel.set_band({0, rows.count});
    worker.second.write(
        {group * down.extent + rows.first, rows.count}, columns, [&](T* values, int64_t stride) {
          const Split parts = {rows.count, kernel.block_shape().rows};
          for (int64_t n = 0; n < parts.count(); ++n)
            kernel.compute_block(parts[n], {0, columns.count}, values + parts[n].first * stride, stride);
        });
  });
}

void backward(Call call) {
  grouped::backward(call, working_float(call) == TOPS_FLOAT32 ? sum_groups<float> : sum_groups<double>);
}

}  // namespace
}  // namespace tops::cpu::gemm

namespace tops::cpu {

void add_grouped_matmul(KernelList& kernels) {
  static constexpr std::array kKernels = {
      with_derived_inputs(kernel<gemm::forward, gemm::backward>("grouped_matmul"), 1 << grouped::kB)};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
