// The driver of softmax and the norms: each row is read from memory once, and its passes run in the cache.
#include "backends/cpu/nn/normalise.h"

#include <optional>
#include <string_view>

#include "backends/common/norm_call.h"
#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu {
namespace {

// Whether a view at the rows' rank is the same for every row.
bool is_shared(const NormRows& rows, const View& view) {
  return element_count(pick(view.shape, ~rows.axes())) == 1;
}

struct Operand {
  Operand(const NormRows& all, View view)
      : shared(is_shared(all, view)),
        rows(*broadcast_view(*view.operand(), all.shape()).operand(), all.axes()) {}

  bool shared;
  gemm::Rows rows;
};

// A few rows of an operand as T: in place if possible, else in a buffer.
template <class T> class RowBuffer {
 public:
  RowBuffer(const Operand& operand, int64_t height, Scratch& scratch) : operand_(&operand) {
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

  const Operand* operand_;
  T* buffer_ = nullptr;
  bool is_read_ = false;
};

template <class T> using RowPass = void (*)(const ContiguousRow<T>&, T eps);

// The terms of the parameters' gradients are added up in parts of `rows_in_part` rows.
template <class T> struct Job {
  RowPass<T> pass;
  const NormCall& norm;
  Operand x;
  Operand g;
  Operand out;
  Operand weight;
  Operand bias;
  int64_t height = 1;
  bool is_uncached = false;
  bool streams = false;
  int64_t rows_in_part = 1;
  T* weight_parts = nullptr;
  T* bias_parts = nullptr;
};

template <class T> class Worker {
 public:
  Worker(const Job<T>& job, Scratch& scratch)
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
      for (int64_t i = range.first; i < range.end(); ++i) job_->pass(row_at(range, i), job_->norm.eps);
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

  const Job<T>* job_;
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

template <class T> Job<T> job_for(const NormCall& norm, RowPass<T> pass) {
  const NormRows& rows = norm.rows;
  const auto whole = [&](const tops_operand* x) { return Operand(rows, rows.whole(*x)); };
  const auto parameter = [&](const tops_operand* p) { return Operand(rows, rows.parameter(*p)); };
  const tops_operand* out = norm.out != nullptr ? norm.out : norm.g;
  const int64_t row_bytes = rows.width() * int64_t{sizeof(T)};
  Job<T> job = {
      pass, norm, whole(norm.x), whole(norm.g), whole(out), parameter(norm.weight), parameter(norm.bias)};
  // Strided rows are read enough at a time to use whole cache lines, unless the buffer would be very large.
  const int64_t across =
      job.x.rows.is_plain(norm.x->dtype) ? 1 : std::min<int64_t>(16, (4 << 20) / row_bytes);
  job.height = std::min(std::max({(8 << 10) / row_bytes, across, int64_t{1}}), rows.count());
  job.is_uncached = bytes_of(rows.count(), 2 * row_bytes) >= kUncachedBytes;
  job.streams = job.is_uncached && row_bytes >= kStreamBurst && uses_streaming() &&
                address_of(*out) != address_of(*norm.x) && address_of(*out) != address_of(*norm.g);
  return job;
}

template <class T> void normalise(Call call, const NormCall& norm, RowPass<T> pass) {
  const NormRows& rows = norm.rows;
  Job<T> job = job_for(norm, pass);
  const auto fuses = [&](const tops_operand* p) {
    return p == nullptr || is_shared(rows, rows.parameter(*p));
  };
  const bool has_parts = norm.weight_grad != nullptr || norm.bias_grad != nullptr;
  if (has_parts && fuses(norm.weight_grad) && fuses(norm.bias_grad))
    job.rows_in_part = std::clamp<int64_t>(rows.count() / 16, 1, 32);
  const auto allocate_parts = [&](T*& data) {
    View parts = parts_of(call, norm, job.rows_in_part);
    data = reinterpret_cast<T*>(address_of(*parts.operand()));
    return parts;
  };
  const View g = rows.whole(*norm.g);
  const View weight_terms = norm.weight_grad != nullptr ? allocate_parts(job.weight_parts) : g;
  const View bias_terms =
      norm.bias_grad != nullptr && job.rows_in_part > 1 ? allocate_parts(job.bias_parts) : g;

  const Split parts = {rows.count(), job.rows_in_part};
  // More than the arithmetic, since a lone thread would also wait for the rows that others have just written.
  constexpr double kTermsPerElement = 24;
  const double terms = kTermsPerElement * static_cast<double>(element_count(rows.shape()));
  Workers<Worker<T>> workers(call, std::min(useful_threads(call, terms), parts.count()),
                             [&](Scratch& scratch) { return Worker<T>(job, scratch); });
  const Split shares = {rows.count(), ceil_div(parts.count(), workers.size()) * parts.size};
  call.parallel_for(shares.count(), [&](int64_t share, int32_t) { workers[share].run(shares[share]); });
  norm.sum_into(call, weight_terms, norm.weight_grad);
  norm.sum_into(call, bias_terms, norm.bias_grad);
}

template <template <class> class Formula, bool Forward, class T>
[[gnu::noinline, gnu::flatten]] void row_pass(const ContiguousRow<T>& row, T eps) {
  if constexpr (Forward) {
    Formula<Vec<T>>::forward(row, eps);
  } else {
    Formula<Vec<T>>::backward(row, eps);
  }
}

template <template <class> class Formula, bool Forward> void run(Call call) {
  const NormCall norm(call);
  if (norm.finishes_without_rows(call)) return;
  norm.type == TOPS_FLOAT64 ? normalise(call, norm, row_pass<Formula, Forward, double>)
                            : normalise(call, norm, row_pass<Formula, Forward, float>);
}

}  // namespace

template <class T> void normalise_row(const ContiguousRow<T>& row, T eps, bool is_forward) {
  (is_forward ? row_pass<formula::ByVariance, true, T> : row_pass<formula::ByVariance, false, T>)(row, eps);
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
