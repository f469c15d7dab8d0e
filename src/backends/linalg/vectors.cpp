#include "backends/linalg/vectors.h"

#include <array>

#include "backends/cpu/parallel/range.h"

namespace tops::blas {
namespace {

using cpu::Range;
using cpu::Split;

// A vector that is strided or conjugated is copied so many elements at a time. A long dot product is summed
// in such blocks too, so that its error does not grow with its length.
template <class T> constexpr int64_t kBlock = 8192 / sizeof(T);

template <class T> class Gathered {
 public:
  explicit Gathered(const Matrix<T>& x) : x_(x), is_copy_(x.row_stride != 1 || x.is_conjugated) {
    for (int64_t i = 0; i < x.rows && is_copy_; ++i) copy_[i] = x.value(i);
  }

  T* data() { return is_copy_ ? copy_.data() : x_.data; }
  void scatter() const {
    for (int64_t i = 0; i < x_.rows && is_copy_; ++i) x_(i) = copy_[i];
  }

 private:
  Matrix<T> x_;
  bool is_copy_;
  std::array<T, kBlock<T>> copy_;
};

// Calls visit(range) on blocks of [0, extent).
template <class T, class Visit> void for_each_block(int64_t extent, Visit visit) {
  for (int64_t first = 0; first < extent; first += kBlock<T>) visit(Range{0, extent}.part(first, kBlock<T>));
}

// Cuts the work on a matrix along one axis, in a way that changes no bit.
template <class T, class Task>
void share_axis(Context& context, const Matrix<T>& a, int64_t extent, Task task) {
  const double terms = kTermsPerByte * sizeof(T) * static_cast<double>(a.rows * a.columns);
  context.count(terms);
  // Each step cuts a matrix differently, and so passes it between the cores. That pays only if it is too
  // large for one core's cache, and is no narrow panel.
  const int64_t threads = std::min(a.rows, a.columns) <= 32 ? 1 : context.threads_for(terms / 4);
  if (threads == 1) return task(Range{0, extent});
  const Split parts = {extent, round_up(ceil_div(extent, threads), extent < 256 ? 4 : 16)};
  context.share(parts.count(), terms, [&](Context& /*own*/, int64_t part) { task(parts[part]); });
}

template <class T>
void add_by_columns(const Kernels<T>& kernels, const Matrix<T>& y, T alpha, const Matrix<T>& a,
                    const Matrix<T>& x) {
  if (y.row_stride == 1 && !x.is_conjugated)
    return kernels.add_columns(y.data, alpha, a, x.data, x.row_stride);
  for_each_block<T>(a.rows, [&](Range rows) {
    Gathered<T> sums(y.row_range(rows.first, rows.count));
    for_each_block<T>(a.columns, [&](Range terms) {
      kernels.add_columns(sums.data(), alpha, a.block(rows.first, terms.first, rows.count, terms.count),
                          Gathered<T>(x.row_range(terms.first, terms.count)).data(), 1);
    });
    sums.scatter();
  });
}

}  // namespace

template <class T>
void add_long_product(Context& context, const Matrix<T>& y, T alpha, const Matrix<T>& a, const Matrix<T>& x) {
  const Kernels<T>& kernels = context.kernels<T>();
  const bool has_columns = a.row_stride == 1 && !a.is_conjugated && a.rows > 1;
  const bool has_rows = a.column_stride == 1 && (a.columns > 1 || !has_columns);
  share_axis(context, a, a.rows, [&](Range rows) {
    const Matrix<T> sums = y.row_range(rows.first, rows.count);
    const Matrix<T> band = a.row_range(rows.first, rows.count);
    if (has_columns && !has_rows) return add_by_columns(kernels, sums, alpha, band, x);
    for_each_block<T>(a.columns, [&](Range terms) {
      Gathered<T> factor(x.row_range(terms.first, terms.count));
      const Matrix<T> block = band.column_range(terms.first, terms.count).transposed();
      if (has_rows) return kernels.add_dots(sums.data, sums.row_stride, alpha, block, factor.data());
      for (int64_t i = 0; i < rows.count; ++i) {
        Gathered<T> row(block.column_range(i, 1));
        kernels.add_dots(&sums(i), 1, alpha, vector_at(row.data(), terms.count), factor.data());
      }
    });
  });
}

template <class T>
void add_long_outer(Context& context, const Matrix<T>& a, T alpha, const Matrix<T>& x, const Matrix<T>& y) {
  share_axis(context, a, a.columns, [&](Range columns) {
    for_each_block<T>(a.rows, [&](Range rows) {
      context.kernels<T>().add_outer(a.block(rows.first, columns.first, rows.count, columns.count), alpha,
                                     Gathered<T>(x.row_range(rows.first, rows.count)).data(),
                                     y.column_range(columns.first, columns.count));
    });
  });
}

// A band of columns adds to all of y below it, so each but the first has sums of its own. How many there are
// changes the bits, and so follows from the size alone.
template <class T>
void add_hermitian_product(Context& context, T* y, T alpha, const Matrix<T>& a, const T* x) {
  const int64_t order = a.rows;
  const int64_t bytes = order * order / 2 * int64_t{sizeof(T)};
  const int64_t bands = bytes < (192 << 10) ? 1 : bytes < (4 << 20) ? 2 : bytes < (16 << 20) ? 4 : 16;
  const double terms = 2 * kTermsPerByte * static_cast<double>(bytes);
  context.count(terms);
  if (bands == 1) return context.kernels<T>().add_hermitian(y, alpha, a, x);
  // The bands have equal areas.
  const auto start = [&](int64_t band) {
    const double share_left = 1 - static_cast<double>(band) / static_cast<double>(bands);
    return order - static_cast<int64_t>(static_cast<double>(order) * std::sqrt(share_left));
  };
  T* const others = reinterpret_cast<T*>(context.workspace);
  context.share(bands, terms, [&](Context& own, int64_t band) {
    const int64_t first = start(band);
    T* sums = band == 0 ? y : others + (band - 1) * order;
    if (band > 0) std::fill_n(sums, order - first, T{});
    own.kernels<T>().add_hermitian(sums, alpha, a.block(first, first, order - first, start(band + 1) - first),
                                   x + first);
  });
  const T one = number<T>(1);
  for (int64_t band = 1; band < bands; ++band) {
    const int64_t first = start(band);
    context.kernels<T>().add_columns(y + first, one, vector_at(others + (band - 1) * order, order - first),
                                     &one, 0);
  }
}

template <class T> Real<T> length_of(Context& context, const Matrix<T>& x) {
  using Limits = std::numeric_limits<Real<T>>;
  Real<T> sum = real(dot(context, x, x));
  if (sum >= Limits::min() / (Limits::epsilon() * Limits::epsilon()) && sum <= Limits::max())
    return std::sqrt(sum);
  // Squares have overflowed, or those that underflowed may matter.
  Real<T> most = 0;
  for (int64_t i = 0; i < x.rows; ++i) most = std::max({most, std::abs(real(x(i))), std::abs(imag(x(i)))});
  if (most == 0) return sum;
  double scaled = 0;
  for (int64_t i = 0; i < x.rows; ++i) scaled += real((x(i) / most) * conj(x(i) / most));
  return most * static_cast<Real<T>>(std::sqrt(scaled));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPS_INSTANTIATE(T)                                                                          \
  template void add_long_product(Context&, const Matrix<T>&, T, const Matrix<T>&, const Matrix<T>&); \
  template void add_long_outer(Context&, const Matrix<T>&, T, const Matrix<T>&, const Matrix<T>&);   \
  template void add_hermitian_product(Context&, T*, T, const Matrix<T>&, const T*);                  \
  template Real<T> length_of(Context&, const Matrix<T>&);
TOPS_LINALG_TYPES(TOPS_INSTANTIATE)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tops::blas
