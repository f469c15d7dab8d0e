#include "conformance/references/linalg/matrix.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tops::conformance::linalg {
namespace {

constexpr Real kEpsilon = std::numeric_limits<Real>::epsilon();

// std::abs guards against overflow, at many times the cost. A Real holds the square of every type it judges.
Real magnitude(Number x) { return std::sqrt(x.real() * x.real() + x.imag() * x.imag()); }
Real taxicab(Number x) { return std::abs(x.real()) + std::abs(x.imag()); }

// The unitary matrix with the columns [c, s] and [-conj(s), conj(c)], on the axes i and j.
struct Rotation {
  // Its adjoint takes [x, y] to [length, 0].
  static Rotation along(int64_t i, int64_t j, Number x, Number y) {
    const Real length = std::hypot(magnitude(x), magnitude(y));
    return length == 0 ? Rotation{i, j, 1, 0} : Rotation{i, j, x / length, y / length};
  }

  void turn_columns(Matrix& x) const {
    for (int64_t row = 0; row < x.rows; ++row) {
      const Number first = x(row, i);
      x(row, i) = first * c + x(row, j) * s;
      x(row, j) = x(row, j) * conj(c) - first * conj(s);
    }
  }

  // By its adjoint.
  void turn_rows(Matrix& x) const {
    for (int64_t column = 0; column < x.columns; ++column) {
      const Number first = x(i, column);
      x(i, column) = conj(c) * first + conj(s) * x(j, column);
      x(j, column) = c * x(j, column) - s * first;
    }
  }

  int64_t i, j;
  Number c, s;
};

// The eigenvalue of the 2 by 2 block that ends at `last` which is nearer to that element.
Number wilkinson_shift(const Matrix& t, int64_t last) {
  const Number half = (t(last - 1, last - 1) - t(last, last)) / Real{2};
  const Number cross = t(last - 1, last) * t(last, last - 1);
  const Number root = std::sqrt(half * half + cross);
  const Number far = taxicab(half + root) > taxicab(half - root) ? half + root : half - root;
  return far == Real{0} ? t(last, last) : t(last, last) - cross / far;
}

// Makes columns i and j of w orthogonal, and returns whether they were not.
bool orthogonalise(Matrix& w, Matrix& v, int64_t i, int64_t j, Real negligible) {
  const Real first = column_dot(w, i, w, i).real();
  const Real second = column_dot(w, j, w, j).real();
  const Number cross = column_dot(w, i, w, j);
  const Real size = magnitude(cross);
  if (size <= 2 * kEpsilon * std::sqrt(first) * std::sqrt(second) || std::min(first, second) <= negligible)
    return false;
  const Real cotangent = (second - first) / (2 * size);
  const Real tangent =
      std::copysign(Real{1}, cotangent) / (std::abs(cotangent) + std::hypot(Real{1}, cotangent));
  const Rotation rotation = Rotation::along(i, j, 1, -tangent * conj(cross) / size);
  rotation.turn_columns(w);
  rotation.turn_columns(v);
  return true;
}

}  // namespace

Matrix tabulate(int64_t rows, int64_t columns, const std::function<Number(int64_t, int64_t)>& element) {
  Matrix x(rows, columns);
  for (int64_t at = 0; at < rows * columns; ++at) x.elements[at] = element(at / columns, at % columns);
  return x;
}

Matrix identity(int64_t order) {
  return tabulate(order, order, [](int64_t i, int64_t j) { return Number(i == j ? 1 : 0); });
}

Matrix diagonal(const Matrix& column) {
  return tabulate(column.rows, column.rows, [&](int64_t i, int64_t j) { return i == j ? column(i) : 0; });
}

Matrix transposed(const Matrix& x) {
  return tabulate(x.columns, x.rows, [&](int64_t i, int64_t j) { return x(j, i); });
}

Matrix adjoint(const Matrix& x) {
  return tabulate(x.columns, x.rows, [&](int64_t i, int64_t j) { return conj(x(j, i)); });
}

Matrix corner(const Matrix& x, int64_t rows, int64_t columns) {
  return tabulate(rows, columns, [&](int64_t i, int64_t j) { return x(i, j); });
}

Matrix upper_triangle(const Matrix& x) {
  return tabulate(x.rows, x.columns, [&](int64_t i, int64_t j) { return i <= j ? x(i, j) : 0; });
}

Matrix operator*(const Matrix& x, const Matrix& y) {
  return tabulate(x.rows, y.columns, [&](int64_t i, int64_t j) {
    Number sum;
    for (int64_t k = 0; k < x.columns; ++k) sum += x(i, k) * y(k, j);
    return sum;
  });
}

Matrix operator-(Matrix x, const Matrix& y) {
  for (size_t at = 0; at < x.elements.size(); ++at) x.elements[at] -= y.elements[at];
  return x;
}

Number column_dot(const Matrix& x, int64_t i, const Matrix& y, int64_t j) {
  Number sum;
  for (int64_t row = 0; row < x.rows; ++row) sum += conj(x(row, i)) * y(row, j);
  return sum;
}

void scale_column(Matrix& x, int64_t j, Number factor) {
  for (int64_t row = 0; row < x.rows; ++row) x(row, j) *= factor;
}

Real largest(const Matrix& x) {
  Real most = 0;
  for (const Number& element : x.elements) {
    const Real size = magnitude(element);
    most = std::isnan(size) ? kInf : std::max(most, size);
  }
  return most;
}

Real condition(const Matrix& square) {
  const auto norm = [](const Matrix& x) {
    Real sum = 0;
    for (int64_t j = 0; j < x.columns; ++j) sum += column_dot(x, j, x, j).real();
    return std::sqrt(sum);
  };
  const Real product = norm(square) * norm(Elimination(square).solve(identity(square.rows)));
  return std::isnan(product) ? kInf : std::max<Real>(product, 1);
}

Elimination::Elimination(Matrix x) : p(identity(x.rows)) {
  for (int64_t k = 0; k < x.least(); ++k) {
    int64_t pivot = k;
    Real runner_up = 0;
    for (int64_t i = k + 1; i < x.rows; ++i) {
      const int64_t loser = taxicab(x(i, k)) > taxicab(x(pivot, k)) ? std::exchange(pivot, i) : i;
      runner_up = std::max(runner_up, taxicab(x(loser, k)));
    }
    if (x(pivot, k) == Real{0}) continue;
    margin = std::min(margin, 1 - runner_up / taxicab(x(pivot, k)));
    for (int64_t j = 0; j < x.columns; ++j) std::swap(x(k, j), x(pivot, j));
    for (int64_t i = 0; i < x.rows; ++i) std::swap(p(i, k), p(i, pivot));
    sign = pivot == k ? sign : -sign;
    for (int64_t i = k + 1; i < x.rows; ++i) {
      x(i, k) /= x(k, k);
      for (int64_t j = k + 1; j < x.columns; ++j) x(i, j) -= x(i, k) * x(k, j);
    }
  }
  l = tabulate(x.rows, x.least(),
               [&](int64_t i, int64_t j) { return i > j ? x(i, j) : Number(i == j ? 1 : 0); });
  u = upper_triangle(corner(x, x.least(), x.columns));
}

Matrix Elimination::solve(const Matrix& b) const {
  Matrix x = transposed(p) * b;
  for (int64_t j = 0; j < x.columns; ++j) {
    for (int64_t i = 0; i < x.rows; ++i) {
      for (int64_t k = 0; k < i; ++k) x(i, j) -= l(i, k) * x(k, j);
    }
    for (int64_t i = x.rows - 1; i >= 0; --i) {
      for (int64_t k = i + 1; k < x.rows; ++k) x(i, j) -= u(i, k) * x(k, j);
      x(i, j) /= u(i, i);
    }
  }
  return x;
}

Householder::Householder(Matrix x) : q(identity(x.rows)), r(std::move(x)) {
  for (int64_t k = 0; k < r.least(); ++k) {
    const Number head = r(k, k);
    Matrix v = tabulate(r.rows, 1, [&](int64_t i, int64_t) { return i > k ? r(i, k) : 0; });
    const Real tail = std::sqrt(column_dot(v, 0, v, 0).real());
    const Real length = std::hypot(tail, magnitude(head));
    if (length > 0)
      margin = std::min({margin, std::abs(head.real()) / length, k + 1 < r.rows ? tail / length : 1});
    if (tail == 0 && head.imag() == 0) continue;
    const Real beta = -std::copysign(length, head.real());
    const Number tau = (beta - head) / beta;
    scale_column(v, 0, Real{1} / (head - beta));
    v(k) = 1;
    Matrix weighted = v;
    scale_column(weighted, 0, tau);
    r = r - v * (adjoint(weighted) * r);
    q = q - (q * weighted) * adjoint(v);
    r(k, k) = beta;
  }
  r = upper_triangle(r);
}

Matrix cholesky(const Matrix& x) {
  Matrix l(x.rows, x.rows);
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      Number rest = x(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= l(i, k) * conj(l(j, k));
      l(i, j) = i == j ? std::sqrt(rest.real()) : rest / l(j, j).real();
    }
  }
  return l;
}

Schur::Schur(Matrix x) : q(identity(x.rows)), t(std::move(x)) {
  const auto turn = [&](int64_t i, Number first, Number second) {
    const Rotation rotation = Rotation::along(i, i + 1, first, second);
    rotation.turn_rows(t);
    rotation.turn_columns(t);
    rotation.turn_columns(q);
  };
  // Clears an element below the subdiagonal.
  const auto clear = [&](int64_t i, int64_t j) {
    turn(i - 1, t(i - 1, j), t(i, j));
    t(i, j) = 0;
  };
  for (int64_t j = 0; j < t.rows; ++j) {
    for (int64_t i = t.rows - 1; i > j + 1; --i) clear(i, j);
  }
  constexpr int kMaxSteps = 300;
  const Real negligible = kEpsilon * largest(t);
  for (int64_t last = t.rows - 1, steps = 0; last > 0 && has_converged;) {
    int64_t first = last;
    while (first > 0 && taxicab(t(first, first - 1)) > negligible) --first;
    if (first > 0) t(first, first - 1) = 0;
    if (first == last) {
      --last;
      steps = 0;
      continue;
    }
    has_converged = ++steps < kMaxSteps;
    // Now and then another shift, to break a cycle.
    const Number shift = wilkinson_shift(t, last) + (steps % 10 == 0 ? taxicab(t(last, last - 1)) : 0);
    turn(first, t(first, first) - shift, t(first + 1, first));
    for (int64_t i = first + 2; i <= last; ++i) clear(i, i - 2);
  }
}

Matrices singular_triplets(const Matrix& x) {
  if (x.rows < x.columns) {
    const Matrices turned = singular_triplets(adjoint(x));
    return {adjoint(turned[2]), turned[1], adjoint(turned[0])};
  }
  constexpr int kMaxSweeps = 40;
  const int64_t n = x.columns;
  const Real negligible = std::pow(kEpsilon * largest(x), 2);
  Matrix w = x;
  Matrix v = identity(n);
  bool has_turned = true;
  for (int sweep = 0; sweep < kMaxSweeps && std::exchange(has_turned, false); ++sweep) {
    for (int64_t pair = 0; pair < n * n; ++pair) {
      if (pair / n < pair % n && orthogonalise(w, v, pair / n, pair % n, negligible)) has_turned = true;
    }
  }
  Reals lengths;
  for (int64_t j = 0; j < n; ++j) lengths.push_back(std::sqrt(column_dot(w, j, w, j).real()));
  Indices order(n);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) { return lengths[i] > lengths[j]; });
  // This completes the left vectors, and gives those of the singular values that are 0.
  Householder left(tabulate(w.rows, n, [&](int64_t i, int64_t j) { return w(i, order[j]); }));
  for (int64_t j = 0; j < n; ++j) scale_column(left.q, j, left.r(j, j).real() < 0 ? -1 : 1);
  return {left.q, tabulate(n, 1, [&](int64_t i, int64_t) { return Number(lengths[order[i]]); }),
          tabulate(n, n, [&](int64_t i, int64_t j) { return conj(v(j, order[i])); })};
}

}  // namespace tops::conformance::linalg
