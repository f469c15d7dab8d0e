#include "backends/linalg/transfer.h"

#include <atomic>
#include <bit>

#include "backends/cpu/parallel/range.h"

namespace tops::blas {
namespace {

using cpu::Range;
using cpu::Split;

// Without their signs, floats sort as their bits do, with NaN on top.
template <class R> using Magnitude = std::conditional_t<sizeof(R) == 4, uint32_t, uint64_t>;
template <class R> Magnitude<R> magnitude_of(R x) { return std::bit_cast<Magnitude<R>>(std::abs(x)); }

template <class T> T on_diagonal(T x, Part part) {
  return part == Part::UnitLower ? number<T>(1) : part == Part::Hermitian ? number<T>(real(x)) : x;
}

template <class T> void clear(const Matrix<T>& given) {
  const Matrix<T> x = given.row_stride == 1 ? given : given.transposed();
  if (x.row_stride != 1) return fill(given, T{});
  for (int64_t j = 0; j < x.columns; ++j) std::memset(&x(0, j), 0, x.rows * sizeof(T));
}

// Mends a block that the diagonal enters at its top left corner.
template <class T> void clear_above(const Matrix<T>& x, Part part) {
  for (int64_t k = 0; k < std::min(x.rows, x.columns); ++k) {
    x(k, k) = on_diagonal(x(k, k), part);
    if (x.row_stride != 1 && k + 1 < x.columns) clear(x.block(k, k + 1, 1, x.columns - k - 1).transposed());
  }
  for (int64_t j = 1; j < x.columns && x.row_stride == 1; ++j) clear(x.block(0, j, std::min(j, x.rows), 1));
}

// Returns what `load` does, if it `measures`.
template <class T>
Real<T> copy_tile(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part, Range rows,
                  Range columns, bool measures) {
  context.count(kTermsPerByte * sizeof(T) * static_cast<double>(rows.count * columns.count));
  const int64_t above =
      part == Part::All ? 0 : std::clamp<int64_t>(columns.first - rows.first, 0, rows.count);
  if (above > 0) clear(to.block(rows.first, columns.first, above, columns.count));
  if (above == rows.count) return 0;
  const int64_t first = rows.first + above;
  const Matrix<T> rest = to.block(first, columns.first, rows.count - above, columns.count);
  context.kernels<T>().copy(rest, from.block(first, columns.first, rest.rows, rest.columns));
  if (part != Part::All && first == columns.first) clear_above(rest, part);
  return measures ? context.kernels<T>().largest(rest) : 0;
}

template <class T>
Real<T> copy_tiles(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part, bool measures) {
  using R = Real<T>;
  // The height is a multiple of the width, so the diagonal enters a tile only at the top of a column's rest.
  constexpr int64_t kWidth = 64;
  constexpr int64_t kHeight = 256;
  if (to.rows <= kHeight && to.columns <= kWidth)
    return copy_tile(context, to, from, part, {0, to.rows}, {0, to.columns}, measures);
  const Split rows = {to.rows, kHeight};
  const Split columns = {to.columns, kWidth};
  const int64_t down = rows.count();
  std::atomic<Magnitude<R>> most = 0;
  // One thread works on a narrow matrix, and should find it in its own cache.
  const bool is_narrow = std::min(to.rows, to.columns) <= 8;
  const double terms =
      is_narrow ? 0 : 2 * kTermsPerByte * sizeof(T) * static_cast<double>(to.rows * to.columns);
  context.share(down * columns.count(), terms, [&](Context& own, int64_t tile) {
    const auto size =
        magnitude_of(copy_tile(own, to, from, part, rows[tile % down], columns[tile / down], measures));
    for (auto seen = most.load(); seen < size && !most.compare_exchange_weak(seen, size);) {
    }
  });
  return std::bit_cast<R>(most.load());
}

template <bool Measures, class T>
Real<T> copy(Context& context, const Matrix<T>& given_to, const Matrix<T>& given_from, Part part) {
  if (given_to.rows * given_to.columns > 32) return copy_tiles(context, given_to, given_from, part, Measures);
  const Matrix<T> to = given_to;
  const Matrix<T> from = given_from;
  Magnitude<Real<T>> most = 0;
  for (int64_t j = 0; j < to.columns; ++j) {
    for (int64_t i = 0; i < to.rows; ++i) {
      const T x = part == Part::All || i > j ? from(i, j) : i == j ? on_diagonal(from(i, j), part) : T{};
      to(i, j) = x;
      if constexpr (Measures) most = std::max(most, std::max(magnitude_of(real(x)), magnitude_of(imag(x))));
    }
  }
  return std::bit_cast<Real<T>>(most);
}

}  // namespace

template <class T> void transfer(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part) {
  // Tiles are long in the direction in which they are written.
  const bool turns = part == Part::All && to.row_stride != 1;
  turns ? copy<false>(context, to.transposed(), from.transposed(), part)
        : copy<false>(context, to, from, part);
}

template <class T> Real<T> load(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part) {
  return copy<true>(context, to, from, part);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPS_INSTANTIATE(T)                                                   \
  template void transfer(Context&, const Matrix<T>&, const Matrix<T>&, Part); \
  template Real<T> load(Context&, const Matrix<T>&, const Matrix<T>&, Part);
TOPS_LINALG_TYPES(TOPS_INSTANTIATE)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tops::blas
