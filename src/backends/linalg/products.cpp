#include "backends/linalg/products.h"

#include "backends/linalg/transfer.h"

namespace tops::blas {
namespace {

using cpu::Range;
using cpu::Split;

// The recursion on a triangle ends at this order.
constexpr int64_t kLeaf = 16;

template <class T> double terms_of(int64_t rows, int64_t columns, int64_t depth) {
  return static_cast<double>(rows * columns) * static_cast<double>(depth * kParts<T> * kParts<T>);
}

// One task of a product. It goes through a long sum in steps, between which it can be cancelled.
template <class T> void multiply_block(Context& context, const Product<T>& whole, Range rows, Range columns) {
  Product<T> part = whole;
  part.c = whole.c.block(rows.first, columns.first, rows.count, columns.count);
  part.diagonal += rows.first - columns.first;
  for (int64_t k = 0; k < whole.a.columns; k += 4 * kSlab) {
    const int64_t depth = std::min(4 * kSlab, whole.a.columns - k);
    part.a = whole.a.block(rows.first, k, rows.count, depth);
    part.b = whole.b.block(k, columns.first, depth, columns.count);
    part.overwrites = whole.overwrites && k == 0;
    context.count(terms_of<T>(rows.count, columns.count, depth));
    context.kernels<T>().multiply(part, context.packing());
  }
}

// The leaf of `apply`, for a lower triangle and so few columns that scalars are faster.
template <class T> void apply_by_elements(Operation operation, const Triangle<T>& t, const Matrix<T>& b) {
  const bool solves = operation == Operation::Solve;
  for (int64_t step = 0; step < b.rows; ++step) {
    const int64_t i = solves ? step : b.rows - 1 - step;
    const T pivot = t.has_unit_diagonal ? number<T>(1) : t.matrix.value(i, i);
    const Divisor<T> divisor(pivot);
    for (int64_t j = 0; j < b.columns; ++j) {
      T sum = {};
      for (int64_t k = 0; k < i; ++k) sum = sum + t.matrix.value(i, k) * b(k, j);
      b(i, j) = !solves               ? pivot * b(i, j) + sum
                : t.has_unit_diagonal ? b(i, j) - sum
                                      : divisor(b(i, j) - sum);
    }
  }
}

// The same for a b with contiguous rows.
template <class T>
void apply_by_rows(const Context& context, Operation operation, const Triangle<T>& t, const Matrix<T>& b) {
  const bool solves = operation == Operation::Solve;
  std::array<T, kLeaf> factors;
  for (int64_t step = 0; step < b.rows; ++step) {
    const int64_t i = solves ? step : b.rows - 1 - step;
    const Matrix<T> row = vector_at(&b(i, 0), b.columns);
    for (int64_t k = 0; k < i; ++k) factors[k] = t.matrix.value(i, k);
    if (!solves && !t.has_unit_diagonal) scale(context, row, t.matrix.value(i, i));
    if (i > 0)
      context.kernels<T>().add_columns(row.data, number<T>(solves ? -1 : 1), b.row_range(0, i).transposed(),
                                       factors.data(), 1);
    if (solves && !t.has_unit_diagonal) divide(context, row, t.matrix.value(i, i));
  }
}

template <class T> Matrix<T> upside_down(const Matrix<T>& x) {
  return {&x(x.rows - 1, 0), x.rows, x.columns, -x.row_stride, x.column_stride, x.is_conjugated};
}

template <class T>
void apply_leaf(Context& context, Operation operation, Triangle<T> t, const Matrix<T>& given) {
  const bool is_narrow = given.columns < 4 || given.rows * given.columns <= 32;
  const bool is_copied = !is_narrow && given.column_stride != 1;
  const Matrix<T> rows =
      is_copied ? Matrix<T>{context.spare<T>(), given.rows, given.columns, kMaxPanel, 1} : given;
  if (is_copied) context.kernels<T>().copy(rows, given);
  // With its rows and its columns in reverse, an upper triangle is a lower one.
  if (t.is_upper) t.matrix = upside_down(upside_down(t.matrix).transposed()).transposed();
  const Matrix<T> b = t.is_upper ? upside_down(rows) : rows;
  is_narrow ? apply_by_elements(operation, t, b) : apply_by_rows(context, operation, t, b);
  if (is_copied) context.kernels<T>().copy(given, rows);
}

}  // namespace

template <class T> void multiply(Context& context, Product<T> product) {
  if (product.c.columns != 1 &&
      (product.c.row_stride != 1 || (product.c.rows == 1 && product.diagonal != 0))) {
    product = {product.c.transposed(), product.alpha, product.b.transposed(), product.a.transposed(),
               product.overwrites};
  }
  const Matrix<T>& c = product.c;
  if (c.rows == 0 || c.columns == 0) return;
  if (c.columns == 1 || product.a.columns == 0) {
    if (product.overwrites) fill(c, T{});
    if (product.a.columns > 0) add_product(context, c, product.alpha, product.a, product.b);
    return;
  }
  constexpr int64_t kHeight = kBlockBytes / sizeof(T);
  constexpr int64_t kWidth = 1536;
  const double terms = terms_of<T>(c.rows, c.columns, product.a.columns);
  const int64_t threads = context.threads_for(terms);
  if (threads == 1 && c.rows <= kHeight && c.columns <= kWidth)
    return multiply_block(context, product, {0, c.rows}, {0, c.columns});
  // The cut changes no bit. Each task packs its own rows of a, so the columns are cut only as far as the
  // threads need.
  const Split rows = {c.rows, round_up(ceil_div(c.rows, ceil_div(c.rows, kHeight)), kHeight / 4)};
  const bool is_even = threads == 1 || (rows.count() % threads == 0 && product.diagonal != 0);
  const int64_t pieces =
      is_even ? 1 : std::min(ceil_div(4 * threads, rows.count()), std::max(threads, c.columns / 96));
  const Split columns = Split::into(std::max(pieces, ceil_div(c.columns, kWidth)), c.columns);
  const int64_t tasks = rows.count() * columns.count();
  // The last rows of a triangle are its longest, and go first.
  context.share(tasks, terms, [&](Context& own, int64_t task) {
    const Range band = rows[(tasks - 1 - task) / columns.count()];
    const Range range = columns[task % columns.count()];
    if (range.first - band.end() < product.diagonal) multiply_block(own, product, band, range);
  });
}

Split panels_of(int64_t columns, double terms, int64_t widest) {
  if (columns <= 32 || (columns <= widest && terms * static_cast<double>(columns) < kSharedTerms))
    return {columns, widest};
  return {columns, round_up(ceil_div(columns, round_up(ceil_div(columns, widest), 2)), 16)};
}

template <class T>
void apply(Context& context, Operation operation, const Triangle<T>& t, const Matrix<T>& b) {
  if (b.rows == 0 || b.columns == 0) return;
  if (b.rows <= kLeaf) return apply_leaf(context, operation, t, b);
  // The rows of `source` do not depend on those of `target`.
  const int64_t half = round_up(b.rows / 2, kLeaf);
  const Range head = {0, half};
  const Range tail = {half, b.rows - half};
  const Range source = t.is_upper ? tail : head;
  const Range target = t.is_upper ? head : tail;
  const auto recurse = [&](Range rows) {
    apply(context, operation, t.block(rows.first, rows.count), b.row_range(rows.first, rows.count));
  };
  const bool solves = operation == Operation::Solve;
  recurse(solves ? source : target);
  multiply<T>(context, {b.row_range(target.first, target.count), number<T>(solves ? -1 : 1),
                        t.matrix.block(target.first, source.first, target.count, source.count),
                        b.row_range(source.first, source.count)});
  recurse(solves ? target : source);
}

// With v and t written out, each panel of c takes three plain products while it is in the cache.
template <class T>
void reflect(Context& context, const Matrix<T>& c, const Matrix<T>& v, const Triangle<T>& t) {
  constexpr int64_t kWidest = kSpareBytes / (2 * kMaxReflectors * int64_t{sizeof(Complex<double>)});
  const int64_t count = v.columns;
  Matrix<T> dense_t = {reinterpret_cast<T*>(context.workspace), count, count, 1, count};
  Matrix<T> dense_v = {dense_t.data + kMaxReflectors * kMaxReflectors, v.rows, count, 1, padded<T>(v.rows)};
  transfer(context, dense_v, v, Part::UnitLower);
  t.is_upper ? transfer(context, dense_t.transposed(), t.matrix.transposed(), Part::Lower)
             : transfer(context, dense_t, t.matrix, Part::Lower);
  dense_v.is_conjugated = v.is_conjugated;
  dense_t.is_conjugated = t.matrix.is_conjugated;

  const double terms = terms_of<T>(c.rows, 2, count);
  const Split panels = panels_of(c.columns, terms, kWidest);
  const T one = number<T>(1);
  context.share(panels.count(), terms * static_cast<double>(c.columns), [&](Context& own, int64_t i) {
    const Matrix<T> panel = c.column_range(panels[i].first, panels[i].count);
    const Matrix<T> along = c.row_stride == 1 ? Matrix<T>{own.spare<T>(), count, panel.columns, 1, count}
                                              : Matrix<T>{own.spare<T>(), count, panel.columns, kWidest, 1};
    Matrix<T> weighted = along;
    weighted.data += kMaxReflectors * kWidest;
    multiply<T>(own, {along, one, dense_v.adjoint(), panel, true});
    multiply<T>(own, {weighted, one, dense_t, along, true});
    multiply<T>(own, {panel, number<T>(-1), dense_v, weighted});
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPS_INSTANTIATE(T)                                                       \
  template void multiply(Context&, Product<T>);                                   \
  template void apply(Context&, Operation, const Triangle<T>&, const Matrix<T>&); \
  template void reflect(Context&, const Matrix<T>&, const Matrix<T>&, const Triangle<T>&);
TOPS_LINALG_TYPES(TOPS_INSTANTIATE)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tops::blas
