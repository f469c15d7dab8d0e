#include "backends/cuda/emulator/lapack.h"

#include <numeric>

namespace emulator {
namespace {

using lapack::Matrix;
using lapack::tabulate;
using Real = long double;

cudaDataType part_of(cudaDataType type) {
  return type == CUDA_C_64F || type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
}

Matrix take_finite(const Strided& a) {
  Matrix x = a.read();
  insist(std::isfinite(largest(x)), "an iteration is given finite elements");
  a.spoil();
  return x;
}

// I - tau v v^H, where v is 1 at `step` and lies below that in its column.
void reflect(Matrix& x, const Matrix& packed, int64_t step, Number tau, int64_t first_column) {
  for (int64_t j = first_column; j < x.columns; ++j) {
    Number dot = x(step, j);
    for (int64_t i = step + 1; i < x.rows; ++i) dot += conj(packed(i, step)) * x(i, j);
    x(step, j) -= tau * dot;
    for (int64_t i = step + 1; i < x.rows; ++i) x(i, j) -= tau * dot * packed(i, step);
  }
}

// A unit eigenvector, by back substitution. Its largest element is real.
Matrix eigenvector(const lapack::Schur& schur, int64_t j) {
  const Matrix& t = schur.t;
  const Real least = std::max(largest(t), Real{1}) * std::numeric_limits<Real>::epsilon();
  Matrix y(t.rows, 1);
  y(j) = 1;
  for (int64_t i = j - 1; i >= 0; --i) {
    for (int64_t k = i + 1; k <= j; ++k) y(i) += t(i, k) * y(k);
    y(i) /= std::abs(t(j, j) - t(i, i)) < least ? least : t(j, j) - t(i, i);
  }
  y = schur.q * y;
  const Number peak = std::ranges::max(y.elements, {}, [](Number z) { return std::abs(z); });
  scale_column(y, 0, Real{1} / peak);
  scale_column(y, 0, 1 / std::sqrt(column_dot(y, 0, y, 0).real()));
  return y;
}

}  // namespace

Strided::Strided(void* its_data, cudaDataType its_type, int64_t its_rows, int64_t its_columns,
                 int64_t its_leading)
    : data(its_data), type(its_type), rows(its_rows), columns(its_columns), leading(its_leading) {
  insist(rows > 0 && columns > 0 && leading >= rows, "columns have elements, and do not overlap");
}

Strided Strided::next(int64_t count) const {
  const int64_t bytes = (part_of(type) == CUDA_R_64F ? 8 : 4) * (is_complex() ? 2 : 1);
  return {static_cast<char*>(data) + count * leading * columns * bytes, type, rows, columns, leading};
}

Strided Strided::values(void* memory) const {
  return {memory, part_of(type), std::min(rows, columns), 1, std::min(rows, columns)};
}

Matrix Strided::read() const {
  const Elements parts = {data, part_of(type)};
  return tabulate(rows, columns, [&](int64_t i, int64_t j) {
    const int64_t at = i + j * leading;
    return is_complex() ? Number(parts.get(2 * at), parts.get(2 * at + 1)) : parts.get(at);
  });
}

void Strided::write(const Matrix& x) const {
  const Elements parts = {data, part_of(type)};
  const Real error = vendor_is("wrong") ? 1.01L : 1;
  for (int64_t n = 0; n < rows * columns; ++n) {
    const Number z = x(n % rows, n / rows) * error;
    const int64_t at = n % rows + n / rows * leading;
    parts.set(is_complex() ? 2 * at : at, static_cast<double>(z.real()));
    if (is_complex()) parts.set(2 * at + 1, static_cast<double>(z.imag()));
  }
}

void Strided::spoil() const {
  write(tabulate(rows, columns, [](int64_t, int64_t) { return Number(NAN, NAN); }));
}

int potrf(const Strided& a) {
  const Matrix l = cholesky(a.read());
  for (int i = 0; i < a.rows; ++i) {
    if (!(l(i, i).real() > 0)) return i + 1;
  }
  a.write(tabulate(a.rows, a.rows, [&](int64_t i, int64_t j) { return i >= j ? l(i, j) : NAN; }));
  return 0;
}

int getrf(const Strided& a, const std::function<void(int64_t, int64_t)>& note_pivot) {
  const lapack::Elimination found(a.read());
  std::vector<int64_t> rows(a.rows);
  std::iota(rows.begin(), rows.end(), 0);
  int info = 0;
  for (int step = 0; step < found.u.rows; ++step) {
    const auto pivot =
        std::ranges::find_if(rows, [&](int64_t row) { return found.p(row, step) == Number(1); });
    note_pivot(step, pivot - rows.begin() + 1);
    std::swap(rows[step], *pivot);
  }
  a.write(tabulate(a.rows, a.columns,
                   [&](int64_t i, int64_t j) { return i > j ? found.l(i, j) : found.u(i, j); }));
  const Matrix rounded = a.read();
  for (auto step = static_cast<int>(found.u.rows); step > 0; --step)
    info = rounded(step - 1, step - 1) == Number(0) ? step : info;
  return info;
}

void geqrf(const Strided& a, const Strided& tau) {
  Matrix x = a.read();
  Matrix factors(tau.rows, 1);
  for (int64_t k = 0; k < tau.rows; ++k) {
    Real tail = 0;
    for (int64_t i = k + 1; i < x.rows; ++i) tail += norm(x(i, k));
    if (tail == 0 && x(k, k).imag() == 0) continue;
    const Real beta = -std::copysign(std::sqrt(tail + norm(x(k, k))), x(k, k).real());
    factors(k) = (beta - x(k, k)) / beta;
    for (int64_t i = k + 1; i < x.rows; ++i) x(i, k) /= x(k, k) - beta;
    x(k, k) = beta;
    reflect(x, x, k, conj(factors(k)), k + 1);
  }
  a.write(x);
  tau.write(factors);
}

void orgqr(const Strided& a, const Strided& tau) {
  const Matrix packed = a.read();
  const Matrix factors = tau.read();
  Matrix q = corner(lapack::identity(a.rows), a.rows, a.columns);
  for (int64_t k = tau.rows - 1; k >= 0; --k) reflect(q, packed, k, factors(k), 0);
  a.write(q);
}

void trsm(const Strided& a, bool is_upper, bool has_unit_diagonal, const Strided& b) {
  const Matrix t = a.read();
  Matrix x = b.read();
  for (int64_t n = 0; n < x.rows * x.columns; ++n) {
    const int64_t i = is_upper ? x.rows - 1 - n % x.rows : n % x.rows;
    const int64_t j = n / x.rows;
    for (int64_t k = is_upper ? i + 1 : 0; k < (is_upper ? x.rows : i); ++k) x(i, j) -= t(i, k) * x(k, j);
    if (!has_unit_diagonal) x(i, j) /= t(i, i);
  }
  b.write(x);
}

lapack::Matrices gesvd(const Strided& a) { return singular_triplets(take_finite(a)); }

void syev(const Strided& a, const Strided& values) {
  const Matrix upper = take_finite(a);
  const lapack::Schur schur(tabulate(
      a.rows, a.rows, [&](int64_t i, int64_t j) { return i <= j ? upper(i, j) : conj(upper(j, i)); }));
  std::vector<int64_t> order(a.rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return schur.t(i, i).real(); });
  values.write(tabulate(a.rows, 1, [&](int64_t i, int64_t) { return schur.t(order[i], order[i]); }));
  a.write(tabulate(a.rows, a.rows, [&](int64_t i, int64_t j) { return schur.q(i, order[j]); }));
}

lapack::Matrices geev(const Strided& a) {
  const lapack::Schur schur(take_finite(a));
  const auto value = [&](int64_t i) { return schur.t(i, i); };
  lapack::Matrices found = {Matrix(a.rows, 1), Matrix(a.rows, a.rows)};
  std::vector<int64_t> left(a.rows);
  std::iota(left.rbegin(), left.rend(), 0);
  for (int64_t j = 0; !left.empty(); ++j) {
    const Number own = value(left.back());
    const Matrix vector = eigenvector(schur, left.back());
    left.pop_back();
    const auto distance = [&](int64_t i) { return std::abs(value(i) - conj(own)); };
    const auto partner = std::ranges::min_element(left, {}, distance);
    const bool is_pair =
        !a.is_complex() && partner != left.end() && distance(*partner) < std::abs(own.imag());
    const Real sign = is_pair && own.imag() < 0 ? -1 : 1;
    found[0](j) = {own.real(), is_pair || a.is_complex() ? sign * own.imag() : 0};
    for (int64_t i = 0; i < a.rows; ++i) found[1](i, j) = vector(i);
    if (!is_pair) continue;
    left.erase(partner);
    ++j;
    found[0](j) = conj(found[0](j - 1));
    for (int64_t i = 0; i < a.rows; ++i) found[1](i, j) = sign * vector(i).imag();
  }
  return found;
}

}  // namespace emulator
