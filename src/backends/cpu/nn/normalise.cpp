// The driver of softmax and the norms: each row is read from memory once, and its passes run in the cache.
#include "backends/cpu/nn/normalise.h"

#include <optional>
#include <string_view>

#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/nn/lane_worker.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"
#include "layout/axis_order.h"

namespace tops::cpu {
namespace {

// A few rows of an operand as T: in place if possible, else in a buffer.
template <class T> class RowBuffer {
 public:
  RowBuffer(const NormOperand& operand, int64_t height, Scratch& scratch) : operand_(&operand) {
    if (operand.rows.is_plain(kDtypeOf<T>)) return;
    buffer_ = scratch.take<T>((operand.shared ? 1 : height) * width());
  }

  bool is_direct() const { return buffer_ == nullptr; }

  void read(Range range) {
    if (is_direct() || is_read_) return;
    is_read_ = operand_->shared;
    operand_->rows.read(is_read_ ? Range{0, 1} : range, {0, width()}, kDtypeOf<T>, buffer_, width());
  }

  void write(Range range) const {
    if (!is_direct()) operand_->rows.write(range, {0, width()}, kDtypeOf<T>, buffer_, width());
  }

  T* row(Range range, int64_t i) const {
    if (is_direct()) return reinterpret_cast<T*>(operand_->rows.row(i));
    return buffer_ + (operand_->shared ? 0 : (i - range.first) * width());
  }

  // The row to prefetch, some way ahead. For a buffered operand it is the current row.
  const T* row_ahead(Range range, int64_t i) const {
    const int64_t lead = 1 + kPrefetchDistance / 2 / (width() * int64_t{sizeof(T)});
    return row(range, is_direct() ? std::min(i + lead, operand_->rows.count() - 1) : i);
  }

 private:
  int64_t width() const { return operand_->rows.width(); }

  const NormOperand* operand_;
  T* buffer_ = nullptr;
  bool is_read_ = false;
};

template <class T> class RowWorker {
 public:
  RowWorker(const NormJob<T>& job, Scratch& scratch)
      : job_(&job), width_(job.x.rows.width()), x_(job.x, job.height, scratch) {
    const NormCall& norm = job.norm;
    if (!norm.is_forward) g_.emplace(job.g, job.height, scratch);
    if (norm.out != nullptr) out_.emplace(job.out, job.height, scratch);
    if (norm.has_parameters) weight_.emplace(job.weight, job.height, scratch);
    if (norm.has_parameters && norm.is_forward) bias_.emplace(job.bias, job.height, scratch);
    if (!norm.has_parameters) kept_ = scratch.take<T>(width_);
  }

  void run(Range rows) {
    for (int64_t first = rows.first; first < rows.end(); first += job_->height) {
      const Range range = rows.part(first, job_->height);
      x_.read(range);
      for (auto* buffer : {&g_, &weight_, &bias_}) {
        if (*buffer) (*buffer)->read(range);
      }
      for (int64_t i = range.first; i < range.end(); ++i)
        job_->passes.on_row(row_at(range, i), job_->norm.eps);
      if (out_) out_->write(range);
    }
    if (job_->streams) finish_streaming();
  }

 private:
  ContiguousRow<T> row_at(Range range, int64_t i) const {
    ContiguousRow<T> row = {width_, x_.row(range, i), out_ ? out_->row(range, i) : nullptr, kept_};
    if (g_) row.g = g_->row(range, i);
    if (weight_) row.weight = weight_->row(range, i);
    if (bias_) row.bias = bias_->row(range, i);
    row.weight_sums = part(job_->weight_parts, i);
    row.bias_sums = part(job_->bias_parts, i);
    if (!job_->is_uncached) return row;
    row.next_x = x_.row_ahead(range, i);
    if (g_) row.next_g = g_->row_ahead(range, i);
    row.streams = job_->streams && out_ && out_->is_direct();
    if (out_ && !row.streams) row.next_out = out_->row_ahead(range, i);
    return row;
  }

  T* part(T* parts, int64_t i) const {
    if (parts == nullptr) return nullptr;
    T* sums = parts + i / job_->rows_in_part * width_;
    if (i % job_->rows_in_part == 0) std::fill_n(sums, width_, T{0});
    return sums;
  }

  const NormJob<T>* job_;
  int64_t width_;
  RowBuffer<T> x_;
  std::optional<RowBuffer<T>> g_;
  std::optional<RowBuffer<T>> out_;
  std::optional<RowBuffer<T>> weight_;
  std::optional<RowBuffer<T>> bias_;
  T* kept_ = nullptr;
};

// A temporary with one row of sums for each part, at the rank of the rows.
View parts_of(Call call, const NormCall& norm, int64_t rows_in_part) {
  const NormRows& rows = norm.rows;
  const int64_t count = ceil_div(rows.count(), rows_in_part);
  View parts(*call.temporary(norm.type, {count, rows.width()}));
  parts.shape = parts.strides = rows.shape();
  int64_t along = 1;
  int64_t down = 1;
  for (int axis = parts.shape.rank() - 1; axis >= 0; --axis) {
    const bool in_row = contains(rows.axes(), axis);
    if (!in_row && rows_in_part > 1) parts.shape[axis] = count / down;
    parts.strides[axis] = in_row ? along : down * rows.width();
    (in_row ? along : down) *= parts.shape[axis];
  }
  return parts;
}

// An operand of x's shape. If its rows are scattered, they are worked on in a copy that has them contiguous.
class WholeOperand {
 public:
  WholeOperand(Call call, const NormRows& rows, const tops_operand& x) : own_(rows.whole(x)), used_(own_) {
    constexpr int64_t kWorthCopying = 1024;
    if (element_count(own_.shape) < kWorthCopying || !gemm::Rows(*own_.operand(), rows.axes()).is_scattered())
      return;
    is_copy_ = true;
    used_ = View(*call.temporary(x.dtype, own_.shape));
    Dims order = list_of(all_axes(own_.shape.rank()) & ~rows.axes());
    for (const int64_t axis : list_of(rows.axes())) order.push_back(axis);
    used_.strides = strides_in_order(order, own_.shape);
  }

  View view() const { return used_; }
  View read(Call call) {
    if (is_copy_) copy(call, *used_.operand(), *own_.operand());
    return used_;
  }
  void write(Call call) {
    if (is_copy_) copy(call, *own_.operand(), *used_.operand());
  }

 private:
  View own_;
  View used_;
  bool is_copy_ = false;
};

template <class T> void plan_rows(NormJob<T>& job, bool fuses_parts) {
  const NormCall& norm = job.norm;
  const NormRows& rows = norm.rows;
  const int64_t row_bytes = rows.width() * int64_t{sizeof(T)};
  // Strided rows are read enough at a time to use whole cache lines, unless the buffer would be very large.
  const bool is_plain = job.x.rows.is_plain(norm.x->dtype) && job.out.rows.is_plain(job.out.rows.dtype());
  const int64_t across =
      is_plain ? 1 : std::min<int64_t>(kCacheLine / dtype_size(norm.x->dtype), (4 << 20) / row_bytes);
  job.height = std::min(round_up(std::max<int64_t>((8 << 10) / row_bytes, 1), std::max<int64_t>(across, 1)),
                        rows.count());
  job.is_uncached = bytes_of(rows.count(), 2 * row_bytes) >= kUncachedBytes;
  job.streams = job.is_uncached && row_bytes >= kStreamBurst / 2 && uses_streaming() && norm.out != nullptr &&
                address_of(*norm.out) != address_of(*norm.x) && address_of(*norm.out) != address_of(*norm.g);
  if (fuses_parts) job.rows_in_part = std::clamp<int64_t>(rows.count() / 16, 1, 32);
}

template <class Worker, class T> void run_workers(Call call, const NormJob<T>& job) {
  const NormRows& rows = job.norm.rows;
  const Split parts = {rows.count(), job.rows_in_part};
  // More than the arithmetic, since a lone thread would also wait for the rows that others have just written.
  constexpr double kTermsPerElement = 24;
  const double terms = kTermsPerElement * static_cast<double>(element_count(rows.shape()));
  Workers<Worker> workers(call, std::min(useful_threads(call, terms), parts.count()),
                          [&](Scratch& scratch) { return Worker(job, scratch); });
  const Split shares = {rows.count(), ceil_div(parts.count(), workers.size()) * parts.size};
  call.parallel_for(shares.count(), [&](int64_t share, int32_t) { workers[share].run(shares[share]); });
}

template <class T> void normalise(Call call, const NormCall& norm, NormPasses<T> passes) {
  const NormRows& rows = norm.rows;
  const NormOperand x(rows, WholeOperand(call, rows, *norm.x).read(call));
  const NormOperand g = norm.is_forward ? x : NormOperand(rows, WholeOperand(call, rows, *norm.g).read(call));
  std::optional<WholeOperand> out;
  if (norm.out != nullptr) out.emplace(call, rows, *norm.out);
  const auto parameter = [&](const tops_operand* p) {
    return norm.has_parameters ? NormOperand(rows, rows.parameter(*p)) : x;
  };
  NormJob<T> job = {passes,
                    norm,
                    x,
                    g,
                    out ? NormOperand(rows, out->view()) : g,
                    parameter(norm.weight),
                    parameter(norm.bias)};

  const auto fuses = [&](const tops_operand* p) {
    return p == nullptr || is_shared(rows, rows.parameter(*p));
  };
  const bool fuses_parts = fuses(norm.weight_grad) && fuses(norm.bias_grad);
  // A row that fills a few vectors is as fast by itself, unless it must be transposed for that.
  const int64_t max_width = x.rows.is_transposed() ? LaneRows<T>::kMaxWidth : 2 * Vec<T>::kLanes - 1;
  const bool has_lanes = rows.width() <= max_width && rows.count() >= 4 && fuses_parts;
  if (has_lanes) {
    job.height = job.rows_in_part = LaneWorker<T>::height_for(rows.width(), rows.count());
  } else {
    plan_rows(job, fuses_parts && (norm.weight_grad != nullptr || norm.bias_grad != nullptr));
  }
  const auto allocate_parts = [&](T*& data) {
    View parts = parts_of(call, norm, job.rows_in_part);
    data = reinterpret_cast<T*>(address_of(*parts.operand()));
    return parts;
  };
  const View whole_g = rows.whole(*norm.g);
  const View weight_terms = norm.weight_grad != nullptr ? allocate_parts(job.weight_parts) : whole_g;
  const View bias_terms =
      norm.bias_grad != nullptr && job.rows_in_part > 1 ? allocate_parts(job.bias_parts) : whole_g;

  has_lanes ? run_workers<LaneWorker<T>>(call, job) : run_workers<RowWorker<T>>(call, job);
  norm.sum_into(call, weight_terms, norm.weight_grad);
  norm.sum_into(call, bias_terms, norm.bias_grad);
  if (out) out->write(call);
}

template <template <class> class Formula, bool Forward, class Row, class T>
[[gnu::noinline, gnu::flatten]] void row_pass(const Row& row, T eps) {
  if constexpr (Forward) {
    Formula<Vec<T>>::forward(row, eps);
  } else {
    Formula<Vec<T>>::backward(row, eps);
  }
}

template <template <class> class Formula, bool Forward, class T>
constexpr NormPasses<T> kPasses = {row_pass<Formula, Forward, ContiguousRow<T>, T>,
                                   row_pass<Formula, Forward, LaneRows<T>, T>};

template <template <class> class Formula, bool Forward> void run(Call call) {
  const NormCall norm(call);
  if (norm.finishes_without_rows(call)) return;
  norm.type == TOPS_FLOAT64 ? normalise(call, norm, kPasses<Formula, Forward, double>)
                            : normalise(call, norm, kPasses<Formula, Forward, float>);
}

}  // namespace

template <class T> void normalise_row(const ContiguousRow<T>& row, T eps, bool is_forward) {
  (is_forward ? kPasses<formula::ByVariance, true, T> : kPasses<formula::ByVariance, false, T>)
      .on_row(row, eps);
}

template void normalise_row(const ContiguousRow<float>&, float, bool);
template void normalise_row(const ContiguousRow<double>&, double, bool);

void add_normalise(KernelList& kernels) {
#define TOPS_KERNEL(Formula, name) kernel<run<formula::Formula, true>, run<formula::Formula, false>>(name),
  static constexpr std::array kKernels = {TOPS_NORMALISATIONS(TOPS_KERNEL)};
#undef TOPS_KERNEL
  for (const tops_kernel& one : kKernels) {
    // That has a kernel of its own.
    if (std::string_view(one.op) != "batch_norm") kernels.add({&one, 1});
  }
}

}  // namespace tops::cpu
