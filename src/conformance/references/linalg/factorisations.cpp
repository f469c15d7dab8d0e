// The factorisations and solvers, for one matrix.
#include <algorithm>
#include <numeric>

#include "conformance/references/families.h"
#include "conformance/references/linalg/definition.h"

namespace tops::conformance {
namespace linalg {
namespace {

// Whether roundings, magnified so much, may be as large as `margin`.
bool is_doubtful(const Case& c, Real condition, Real margin = 1) {
  return !(64 * c.epsilon * condition < margin);
}

Real relative(const Matrix& error, Real size) { return largest(error) == 0 ? 0 : largest(error) / size; }
Real unless(bool is_right) { return is_right ? 0 : kInf; }
bool is_upper(const Matrix& x) { return largest(x - upper_triangle(x)) == 0; }
Real from_orthonormal(const Matrix& q) { return largest(adjoint(q) * q - identity(q.columns)); }
Number phase(Number x) { return x == Real{0} ? 1 : x / std::abs(x); }

bool has_real_diagonal(const Matrix& x, Real least = -kInf) {
  for (int64_t i = 0; i < x.least(); ++i) {
    if (x(i, i).imag() != 0 || x(i, i).real() < least) return false;
  }
  return true;
}

bool ascends(const Matrix& column, Real direction = 1) {
  for (int64_t i = 1; i < column.rows; ++i) {
    if (direction * (column(i).real() - column(i - 1).real()) < 0) return false;
  }
  return true;
}

// The largest of some values over the least distance between two.
Real crowding(const Matrix& values) {
  Real gap = largest(values);
  for (int64_t i = 0; i < values.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) gap = std::min(gap, std::abs(values(i) - values(j)));
  }
  return gap > 0 ? largest(values) / gap : kInf;
}

// Elimination then meets a pivot of 0 in any precision.
bool has_zero_line(const Matrix& a) {
  const Matrix turned = transposed(a);
  for (int64_t j = 0; j < a.columns; ++j) {
    if (column_dot(a, j, a, j) == Real{0} || column_dot(turned, j, turned, j) == Real{0}) return true;
  }
  return false;
}

// The columns past the first `count` follow the complement of those, without turning within it.
void align_complement(const Matrix& exact, Matrix& moved, int64_t count) {
  if (count == exact.columns) return;
  const Matrix first = corner(moved, moved.rows, count);
  const Matrix projected = exact - first * (adjoint(first) * exact);
  for (int64_t i = 0; i < moved.rows; ++i) {
    for (int64_t j = count; j < moved.columns; ++j) moved(i, j) = projected(i, j);
  }
}

// ---- Eigenvalues

// The columns of `both`, which are eigenvalues and perhaps eigenvectors, in another order.
Matrices reordered(Matrices both, const Indices& order) {
  const Matrices given = both;
  both[0] = tabulate(given[0].rows, 1, [&](int64_t i, int64_t) { return given[0](order[i]); });
  if (both.size() > 1)
    both[1] =
        tabulate(given[1].rows, given[1].rows, [&](int64_t i, int64_t j) { return given[1](i, order[j]); });
  return both;
}

Matrices eigh(const Case& c) {
  const Schur schur(c.a);
  const Matrix values =
      tabulate(c.a.rows, 1, [&](int64_t i, int64_t) { return Number(schur.t(i, i).real()); });
  Indices order(c.a.rows);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int64_t i, int64_t j) { return values(i).real() < values(j).real(); });
  return reordered({values, schur.q}, order);
}

Matrices eig(const Case& c) {
  const Schur schur(c.a);
  const Matrix& t = schur.t;
  Matrix y = identity(t.rows);
  for (int64_t j = 0; j < t.rows; ++j) {
    for (int64_t i = j - 1; i >= 0; --i) {
      for (int64_t k = i + 1; k <= j; ++k) y(i, j) += t(i, k) * y(k, j);
      y(i, j) /= t(j, j) - t(i, i);
    }
    scale_column(y, j, schur.has_converged ? 1 / std::sqrt(column_dot(y, j, y, j).real()) : kNan);
  }
  return {tabulate(t.rows, 1, [&](int64_t i, int64_t) { return t(i, i); }), schur.q * y};
}

template <Matrices (*Factorise)(const Case&), int Slot> Matrices only(const Case& c) {
  return {Factorise(c)[Slot]};
}

// For each exact eigenvalue, the nearest of `found` that is left.
Indices matching(const Matrix& exact, const Matrix& found) {
  Indices order(exact.rows);
  std::iota(order.begin(), order.end(), 0);
  for (auto next = order.begin(); next != order.end(); ++next) {
    const Number wanted = exact(next - order.begin());
    std::iter_swap(next, std::min_element(next, order.end(), [&](int64_t i, int64_t j) {
                     return std::abs(found(i) - wanted) < std::abs(found(j) - wanted);
                   }));
  }
  return order;
}

void align_eigen(const Matrices& exact, Matrices& moved) {
  moved = reordered(moved, matching(exact[0], moved[0]));
  for (int64_t j = 0; j < exact[0].rows && exact.size() > 1; ++j)
    scale_column(moved[1], j, phase(column_dot(moved[1], j, exact[1], j)));
}

Sensitivity assess_eigh(const Case& c, const Matrices& exact) {
  return {{c.side() * largest(exact[0]), kInf}, crowding(exact[0])};
}

Real eigh_residual(const Case& c, const Matrices& exact, const Matrices& got) {
  if (got.size() == 1) return unless(ascends(got[0]));
  return std::max({relative(c.a * got[1] - got[1] * diagonal(got[0]), largest(exact[0])),
                   from_orthonormal(got[1]), unless(ascends(got[0]))});
}

Sensitivity assess_eig(const Case& c, const Matrices& exact) {
  const Real shrinkage = std::max<Real>(largest(c.a) / largest(exact[0]), 1);
  return {{kInf, kInf}, condition(eig(c)[1]) * crowding(exact[0]) * shrinkage};
}

// The eigenvalues of a defective matrix are far more sensitive than their sum is.
Real eig_residual(const Case& c, const Matrices& exact, const Matrices& got) {
  const Real size = c.side() * largest(c.a);
  Matrix trace(1, 1);
  for (int64_t i = 0; i < c.a.rows; ++i) trace(0) += c.a(i, i) - got[0](i);
  Real worst = relative(trace, size);
  if (const Real sensitivity = condition(eig(c)[1]); !is_doubtful(c, sensitivity * sensitivity)) {
    const Matrix error = reordered({got[0]}, matching(exact[0], got[0]))[0] - exact[0];
    worst = std::max(worst, relative(error, sensitivity * largest(c.a)));
  }
  if (got.size() == 1) return worst;
  for (int64_t j = 0; j < c.a.rows; ++j)
    worst = std::max(worst, std::abs(column_dot(got[1], j, got[1], j).real() - 1));
  return std::max(worst, relative(c.a * got[1] - got[1] * diagonal(got[0]), size));
}

// ---- Singular values

Matrices svd(const Case& c) {
  Matrices all = singular_triplets(c.a);
  if (c.flag("full_matrices", true)) return all;
  return {corner(all[0], c.a.rows, c.a.least()), all[1], corner(all[2], c.a.least(), c.a.columns)};
}

Sensitivity assess_svd(const Case& c, const Matrices& exact) {
  const Matrix& s = exact[exact.size() / 2];
  const Real scale = c.side() * largest(s);
  // 0 is among the neighbours.
  const Real crowded =
      crowding(tabulate(s.rows + 1, 1, [&](int64_t i, int64_t) { return i < s.rows ? s(i) : 0; }));
  return {exact.size() == 1 ? Reals{scale} : Reals{kInf, scale, kInf}, crowded};
}

Real svd_residual(const Case& c, const Matrices& exact, const Matrices& got) {
  const Matrix& s = got[got.size() / 2];
  const Real order = unless(ascends(s, -1) && has_real_diagonal(diagonal(s), 0));
  if (got.size() == 1) return order;
  const Matrix product = corner(got[0], c.a.rows, s.rows) * diagonal(s) * corner(got[2], s.rows, c.a.columns);
  return std::max({relative(product - c.a, largest(exact[1])), from_orthonormal(got[0]),
                   from_orthonormal(adjoint(got[2])), order});
}

void align_svd(const Matrices& exact, Matrices& moved) {
  const Matrix exact_v = adjoint(exact[2]);
  Matrix v = adjoint(moved[2]);
  for (int64_t j = 0; j < exact[1].rows; ++j) {
    const Number shared = phase(column_dot(moved[0], j, exact[0], j) + column_dot(v, j, exact_v, j));
    scale_column(moved[0], j, shared);
    scale_column(v, j, shared);
  }
  align_complement(exact[0], moved[0], exact[1].rows);
  align_complement(exact_v, v, exact[1].rows);
  moved[2] = adjoint(v);
}

// ---- Triangular factors

Matrices cholesky_factor(const Case& c) { return {c.flag("upper") ? adjoint(cholesky(c.a)) : cholesky(c.a)}; }

Sensitivity assess_cholesky(const Case& c, const Matrices& exact) {
  const Matrix values = eigh(c)[0];
  const Real lowest = values(0).real();
  const Real spread = c.side() * largest(values) / std::abs(lowest);
  const bool is_near = is_doubtful(c, spread);
  if (!has_real_diagonal(c.a, std::numeric_limits<Real>::min()) || (lowest < 0 && !is_near))
    return {.scales = {0}, .failure = {kNan}};
  // Products of the factor's elements may underflow.
  const Real least_normal = c.epsilon < 0x1p-30L ? 0x1p-1022L : 0x1p-126L;
  if (is_near || lowest < least_normal * c.epsilon) return {.scales = {kInf}, .may_fail = true};
  return {{spread * largest(exact[0])}, spread};
}

Real cholesky_residual(const Case& c, const Matrices& /*exact*/, const Matrices& got) {
  const Matrix u = c.flag("upper") ? got[0] : adjoint(got[0]);
  return std::max(relative(adjoint(u) * u - c.a, largest(c.a)),
                  unless(is_upper(u) && has_real_diagonal(u, 0)));
}

Matrices qr(const Case& c) {
  const Householder both(c.a);
  const int64_t inner = c.problem->string("mode", "") == "complete" ? c.a.rows : c.a.least();
  return {corner(both.q, c.a.rows, inner), corner(both.r, inner, c.a.columns)};
}

// The condition number of the square corner of a factor, beside the whole of it.
Real corner_condition(const Matrix& factor) {
  const Matrix square = corner(factor, factor.least(), factor.least());
  return largest(square) == 0 ? kInf : condition(square) * largest(factor) / largest(square);
}

Sensitivity assess_qr(const Case& c, const Matrices& exact) {
  const Real sensitivity = c.side() * corner_condition(exact[1]);
  if (is_doubtful(c, sensitivity, Householder(c.a).margin)) return {{kInf, kInf}};
  return {{exact[0].columns > c.a.least() ? kInf : sensitivity, sensitivity * largest(exact[1])},
          sensitivity};
}

Real qr_residual(const Case& c, const Matrices& exact, const Matrices& got) {
  return std::max({relative(got[0] * got[1] - c.a, largest(exact[1])), from_orthonormal(got[0]),
                   unless(is_upper(got[1]) && has_real_diagonal(got[1]))});
}

void align_qr(const Matrices& exact, Matrices& moved) {
  const int64_t count = exact[1].least();
  for (int64_t j = 0; j < count; ++j) {
    if (exact[1](j, j).real() * moved[1](j, j).real() >= 0) continue;
    scale_column(moved[0], j, -1);
    for (int64_t k = 0; k < moved[1].columns; ++k) moved[1](j, k) *= -1;
  }
  align_complement(exact[0], moved[0], count);
}

Matrices lu(const Case& c) {
  const Elimination all(c.a);
  return {all.p, all.l, all.u};
}

Sensitivity assess_lu(const Case& c, const Matrices& exact) {
  const Real sensitivity = corner_condition(exact[1]) * corner_condition(exact[2]);
  const Real margin = Elimination(c.a).margin;
  if (is_doubtful(c, sensitivity, margin)) return {{kInf, kInf, kInf}};
  return {{0, sensitivity, sensitivity * largest(exact[2])}, std::max(sensitivity, 1 / margin)};
}

Real lu_residual(const Case& c, const Matrices& /*exact*/, const Matrices& got) {
  const auto is_bit = [](Number x) { return x == Real{0} || x == Real{1}; };
  const bool permutes = std::ranges::all_of(got[0].elements, is_bit) && from_orthonormal(got[0]) == 0;
  const Matrix unit = corner(identity(c.a.rows), c.a.rows, c.a.least());
  // Complex pivots are chosen by |re| + |im|.
  const bool is_pivoted = largest(upper_triangle(got[1]) - unit) == 0 && largest(got[1]) < 1.42L;
  return std::max(relative(got[0] * got[1] * got[2] - c.a, std::max(largest(c.a), largest(got[2]))),
                  unless(permutes && is_pivoted && is_upper(got[2])));
}

// ---- Systems

Matrices solve(const Case& c) { return {Elimination(c.a).solve(c.b)}; }
Matrices inv(const Case& c) { return {Elimination(c.a).solve(identity(c.a.rows))}; }

Sensitivity assess_solution(const Case& c, const Matrices& exact) {
  if (has_zero_line(c.a)) return {.scales = {0}, .failure = {kNan}};
  const Real sensitivity = condition(c.a);
  if (is_doubtful(c, sensitivity)) return {.scales = {kInf}, .may_fail = true};
  // On the way, products of a's elements and x's may overflow or underflow.
  const tops_dtype type = c.epsilon < 0x1p-30L ? TOPS_FLOAT64 : TOPS_FLOAT32;
  if (sensitivity * largest(c.b) > highest(type)) return {{kInf}};
  const Real underflow = ulp(type, 0) / c.epsilon * std::max<Real>(1, 1 / largest(c.a));
  return {{sensitivity * (largest(exact[0]) + (largest(c.b) > 0 ? underflow : 0))}, sensitivity};
}

Sensitivity assess_substitution(const Case& c, const Matrices& exact) {
  for (int64_t i = 0; i < c.a.rows; ++i) {
    if (c.a(i, i) == Real{0}) return {.scales = {0}, .failure = {kNan}};
  }
  return assess_solution(c, exact);
}

Real solve_residual(const Case& c, const Matrices& /*exact*/, const Matrices& got) {
  return relative(c.a * got[0] - c.b, largest(c.a) * largest(got[0]));
}

Real inv_residual(const Case& c, const Matrices& /*exact*/, const Matrices& got) {
  return relative(c.a * got[0] - identity(c.a.rows), largest(c.a) * largest(got[0]));
}

Matrices slogdet(const Case& c) {
  const Elimination factors(c.a);
  Matrices both(2, Matrix(1, 1));
  both[0](0) = factors.sign;
  for (int64_t i = 0; i < c.a.rows; ++i) {
    both[0](0) *= phase(factors.u(i, i));
    both[1](0) += std::log(std::abs(factors.u(i, i)));
  }
  return both;
}

Sensitivity assess_slogdet(const Case& c, const Matrices& exact) {
  if (has_zero_line(c.a)) return {.scales = {0, 0}, .failure = {0, -kInf}};
  const Real sensitivity = condition(c.a);
  if (is_doubtful(c, sensitivity)) return {{kInf, kInf}};
  return {{sensitivity, sensitivity + largest(exact[1])}, sensitivity};
}

std::vector<Definition> definitions() {
  using enum Form;
  const Output matrix = {Output::Same, 2};
  const Output reals = {Output::Part, 1};
  const Output spectrum = {Output::Complex, 1};
  const std::vector<Attrs> plain = {{}};
  const Attr upper = bool_attr("upper", true);
  const Attr right = bool_attr("left", false);
  const Attr unit = bool_attr("unitriangular", true);
  const std::vector<Attrs> triangles = {{}, {upper}};
  // clang-format off
  return {
      {"cholesky", Definite, {matrix}, triangles, cholesky_factor, assess_cholesky, cholesky_residual},
      {"qr", Any, {matrix, matrix}, {{}, {string_attr("mode", "complete")}}, qr, assess_qr, qr_residual, align_qr},
      {"lu", Any, {matrix, matrix, matrix}, plain, lu, assess_lu, lu_residual},
      {"svd", Any, {matrix, reals, matrix}, {{}, {bool_attr("full_matrices", false)}},
       svd, assess_svd, svd_residual, align_svd},
      {"svdvals", Any, {reals}, plain, only<svd, 1>, assess_svd, svd_residual},
      {"eigh", Hermitian, {reals, matrix}, triangles, eigh, assess_eigh, eigh_residual, align_eigen},
      {"eigvalsh", Hermitian, {reals}, triangles, only<eigh, 0>, assess_eigh, eigh_residual},
      {"eig", Square, {spectrum, {Output::Complex, 2}}, plain, eig, assess_eig, eig_residual, align_eigen},
      {"eigvals", Square, {spectrum}, plain, only<eig, 0>, assess_eig, eig_residual, align_eigen},
      {"solve", Square, {matrix}, plain, solve, assess_solution, solve_residual, nullptr, true},
      {"solve_triangular", Triangular, {matrix}, {{}, {upper}, {unit}, {right}, {upper, right, unit}},
       solve, assess_substitution, solve_residual, nullptr, true},
      {"inv", Square, {matrix}, plain, inv, assess_solution, inv_residual},
      {"slogdet", Square, {{Output::Same, 0}, {Output::Part, 0}}, plain, slogdet, assess_slogdet},
  };
  // clang-format on
}

}  // namespace
}  // namespace linalg

void add_factorisations(References& references) {
  for (linalg::Definition& each : linalg::definitions()) add_definition(references, std::move(each));
}

}  // namespace tops::conformance
