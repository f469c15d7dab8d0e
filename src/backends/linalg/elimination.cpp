// The ops that stand on triangular factors. LAPACK's recursive routines factorise a matrix, unless it is so
// small that their calls would cost more than the arithmetic.
#include <utility>

#include "backends/linalg/groups.h"
#include "backends/linalg/lapack.h"
#include "backends/linalg/products.h"
#include "ops/linalg/geometry/matrices.h"

namespace tops::blas {
namespace {

// Whether it fits the first-level cache.
template <class T> bool is_small(const Matrix<T>& a) {
  return a.rows * a.columns * int64_t{sizeof(T)} <= (32 << 10);
}

// False if it is not positive definite. The upper triangle is left unspecified.
template <class T> bool cholesky(Context& context, const Matrix<T>& a) {
  if (!is_small(a)) {
    Int info = 0;
    routine<T>(spotrf2_, dpotrf2_, cpotrf2_, zpotrf2_)("L", Size(a.rows), a.data, Size(a.column_stride),
                                                       &info, 1);
    return info == 0;
  }
  for (int64_t j = 0; j < a.rows; ++j) {
    const Matrix<T> column = a.block(j, j, a.rows - j, 1);
    if (j > 0)
      add_product(context, column, number<T>(-1), a.block(j, 0, column.rows, j),
                  a.block(j, 0, 1, j).adjoint());
    if (!(real(column(0)) > 0)) return false;
    const Real<T> root = std::sqrt(real(column(0)));
    divide(context, column, number<T>(root));
    column(0) = number<T>(root);
  }
  return true;
}

template <class T> class Cholesky final : public Job {
 public:
  Cholesky(const Batch& batch, Scratch& scratch)
      : batch_(batch),
        a_(take_matrix<T>(scratch, batch.rows(), batch.rows())),
        is_upper_(batch.call.flag("upper")) {
    terms = terms_of_job<T>(batch, 0.5);
    prefer_groups<T>(*this, batch.rows(), 0);
  }

  uint64_t run_group(Context& context, const Batch::Run& run) override {
    const Group<T> a(context, 0, run, a_.rows, a_.rows);
    a.load(lower(0, run.at), 0);
    const uint64_t done = context.kernels<T>().cholesky_group(a.data(), a_.rows, run.count);
    a.store(lower(1, run.at), 1);
    return done;
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    const Real<T> factor = load_scaled(context, a_, lower(0, at), Part::Hermitian);
    if (factor == 0 || !cholesky(context, a_)) return false;
    if (factor != 1) rescale(a_, 1 / std::sqrt(factor));
    transfer(context, lower(1, at), a_, Part::Hermitian);
    return true;
  }

 private:
  // The transpose of x is u^T conj(u).
  Matrix<T> lower(int operand, const Batch::Offsets& at) const {
    return is_upper_ ? batch_.matrix<T>(operand, at).transposed() : batch_.matrix<T>(operand, at);
  }

  const Batch& batch_;
  Matrix<T> a_;
  bool is_upper_;
};

// p l u = factor x, for the first input x. Both triangles are in `both`.
template <class T> struct Factors {
  Factors(const Batch& batch, Scratch& scratch)
      : both(take_matrix<T>(scratch, batch.rows(), batch.columns())),
        pivots(scratch.take<Int>(batch.least())) {}

  // False if the matrix is not finite. One that is broadcast is factorised only once.
  bool factorise(Context& context, const Matrix<T>& x) {
    if (x.data == source) return factor != 0;
    source = nullptr;
    factor = load_scaled(context, both, x);
    if (factor != 0) is_singular = is_small(both) ? eliminate(context) : recurse();
    source = x.data;
    return factor != 0;
  }

  // Replaces b by p^T b.
  template <class Element> void permute(const Matrix<Element>& b) const {
    for (int64_t i = 0; i < std::min(both.rows, both.columns); ++i) {
      if (pivots[i] != i + 1)
        exchange(b.row_range(i, 1).transposed(), b.row_range(pivots[i] - 1, 1).transposed());
    }
  }

  Matrix<T> both;
  Int* pivots;  // the row, counted from 1, that each step exchanged with its own
  Real<T> factor = 0;
  bool is_singular = false;
  const T* source = nullptr;

 private:
  // These two return whether a pivot was 0.
  bool recurse() const {
    Int info = 0;
    routine<T>(sgetrf2_, dgetrf2_, cgetrf2_, zgetrf2_)(Size(both.rows), Size(both.columns), both.data,
                                                       Size(both.column_stride), pivots, &info);
    return info != 0;
  }

  bool eliminate(Context& context) const {
    const Matrix<T> a = {both.data, both.rows, both.columns, 1, both.column_stride};
    bool has_zero = false;
    for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
      const int64_t pivot = k + pivot_of(context, a.block(k, k, a.rows - k, 1));
      pivots[k] = static_cast<Int>(pivot + 1);
      exchange(a.row_range(k, 1).transposed(), a.row_range(pivot, 1).transposed());
      if (a(k, k) == T{}) {
        has_zero = true;
      } else if (k + 1 < a.rows) {
        const Matrix<T> below = a.block(k + 1, k, a.rows - k - 1, 1);
        divide(context, below, a(k, k));
        if (const int64_t rest = a.columns - k - 1; rest > 0)
          add_outer(context, a.block(k + 1, k + 1, below.rows, rest), number<T>(-1), below,
                    a.block(k, k + 1, 1, rest));
      }
    }
    return has_zero;
  }
};

template <class T> class Lu final : public Job {
 public:
  Lu(const Batch& batch, Scratch& scratch)
      : batch_(batch), factors_(batch, scratch), rows_(scratch.take<Int>(batch.rows())) {
    terms = terms_of_job<T>(batch, 1);
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    if (!factors_.factorise(context, batch_.matrix<T>(0, at))) return false;
    const Matrix<T> p = batch_.matrix<T>(1, at);
    const Matrix<T> u = batch_.matrix<T>(3, at);
    T zero = {};
    transfer(context, p, {&zero, p.rows, p.rows, 0, 0});
    for (Int i = 0; i < p.rows; ++i) rows_[i] = i;
    factors_.permute(vector_at(rows_, p.rows));
    for (int64_t j = 0; j < p.rows; ++j) p(rows_[j], j) = number<T>(1);
    transfer(context, batch_.matrix<T>(2, at), factors_.both.column_range(0, u.rows), Part::UnitLower);
    transfer(context, u.transposed(), factors_.both.row_range(0, u.rows).transposed(), Part::Lower);
    rescale(u, 1 / factors_.factor);
    return true;
  }

 private:
  const Batch& batch_;
  Factors<T> factors_;
  Int* rows_;
};

template <class T> class Slogdet final : public Job {
 public:
  using R = Real<T>;

  Slogdet(const Batch& batch, Scratch& scratch) : batch_(batch), factors_(batch, scratch) {
    terms = terms_of_job<T>(batch, 1);
    prefer_groups<T>(*this, batch.rows(), 0);
  }

  uint64_t run_group(Context& context, const Batch::Run& run) override {
    const int64_t order = batch_.rows();
    const Group<T> a(context, 0, run, order, order);
    a.load(batch_.matrix<T>(0, run.at), 0);
    const uint64_t done = context.kernels<T>().solve_group(a.data(), a.data(), order, 0, run.count);
    for (int64_t lane = 0; lane < run.count; ++lane) {
      double product = 1;  // which holds that of so few moderate pivots
      for (int64_t i = 0; i < order; ++i) product *= real(a.at(i, i)[lane]);
      batch_.matrix<T>(1, run.at).data[lane * run.step[1]] =
          number<T>(static_cast<R>(std::copysign(1.0, product)));
      batch_.matrix<R>(2, run.at).data[lane * run.step[2]] = static_cast<R>(std::log(std::abs(product)));
    }
    return done;
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    if (!factors_.factorise(context, batch_.matrix<T>(0, at))) return false;
    T& sign = batch_.matrix<T>(1, at)(0);
    R& logarithm = batch_.matrix<R>(2, at)(0);
    sign = T{};
    logarithm = -std::numeric_limits<R>::infinity();
    if (factors_.is_singular) return true;
    // The magnitudes are multiplied while that is safe, which saves most of the logarithms.
    T turn = number<T>(1);
    double product = 1;
    double sum =
        factors_.factor == 1 ? 0 : -std::log(double{factors_.factor}) * static_cast<double>(batch_.rows());
    for (int64_t i = 0; i < batch_.rows(); ++i) {
      const T pivot = factors_.both(i, i);
      const R size = magnitude(pivot);
      turn = turn * (pivot / (factors_.pivots[i] == i + 1 ? size : -size));
      if (const double next = product * size; std::isnormal(next)) {
        product = next;
      } else {
        sum += std::log(std::exchange(product, size));
      }
    }
    sign = turn / magnitude(turn);
    logarithm = static_cast<R>(sum + std::log(product));
    return true;
  }

 private:
  static R magnitude(T x) { return kIsComplex<T> ? std::hypot(real(x), imag(x)) : std::abs(real(x)); }

  const Batch& batch_;
  Factors<T> factors_;
};

// Solves for the columns of the last operand, a panel at a time.
template <class T> class Substitution : public Job {
 protected:
  Substitution(const Batch& batch, double factorising)
      : batch_(batch), result_(batch.call->input_count), columns_(batch.matrix<T>(result_).columns) {
    column_terms_ = static_cast<double>((batch.rows() + 12) * (batch.rows() + 12) * kParts<T> * kParts<T>);
    panels_ = panels_of(columns_, column_terms_);
    terms = terms_of_job<T>(batch, factorising) + column_terms_ * static_cast<double>(columns_ + kShort);
    // Vectors run along the rows, unless those are too short.
    const int64_t width = std::min(columns_, panels_.size);
    layout_ = columns_ < 4 ? Matrix<T>{nullptr, batch.rows(), width, 1, batch.rows()}
                           : Matrix<T>{nullptr, batch.rows(), width, padded<T>(width), 1};
    panel_bytes = batch.rows() * padded<T>(width) * int64_t{sizeof(T)};
  }

  // solve(context, panel, first column) fills the panel.
  template <class Solve> void solve_panels(Context& context, const Batch::Offsets& at, Solve solve) const {
    const auto run = [&](Context& own, cpu::Range columns) {
      Matrix<T> panel = layout_;
      panel.data = own.panel<T>();
      panel.columns = columns.count;
      solve(own, panel, columns.first);
      transfer(own, batch_.matrix<T>(result_, at).column_range(columns.first, columns.count), panel);
    };
    if (columns_ <= panels_.size) return run(context, {0, columns_});
    context.share(panels_.count(), column_terms_ * static_cast<double>(columns_),
                  [&](Context& own, int64_t i) { run(own, panels_[i]); });
  }

  const Batch& batch_;

 private:
  int result_;
  int64_t columns_;
  double column_terms_;
  cpu::Split panels_;
  Matrix<T> layout_;
};

// inv is the solution for the identity.
template <class T> class Solve final : public Substitution<T> {
 public:
  Solve(const Batch& batch, Scratch& scratch) : Substitution<T>(batch, 1), factors_(batch, scratch) {
    prefer_groups<T>(*this, batch.rows(), batch.matrix<T>(1).columns);
  }

  uint64_t run_group(Context& context, const Batch::Run& run) override {
    const Batch& batch = this->batch_;
    const int result = batch.call->input_count;
    const Matrix<T> x = batch.matrix<T>(result, run.at);
    const Group<T> a(context, 0, run, x.rows, x.rows);
    const Group<T> b(context, 1, run, x.rows, x.columns);
    a.load(batch.matrix<T>(0, run.at), 0);
    if (result == 2) {
      b.load(batch.matrix<T>(1, run.at), 1);
    } else {
      b.clear();
      for (int64_t i = 0; i < x.rows; ++i) std::fill_n(b.at(i, i), kGroup<T>, number<T>(1));
    }
    const uint64_t done = context.kernels<T>().solve_group(a.data(), b.data(), x.rows, x.columns, run.count);
    b.store(x, result);
    return done;
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    const Batch& batch = this->batch_;
    if (!factors_.factorise(context, batch.matrix<T>(0, at)) || factors_.is_singular) return false;
    this->solve_panels(context, at, [&](Context& own, const Matrix<T>& b, int64_t first) {
      if (batch.call->input_count == 2) {
        transfer(own, b, batch.matrix<T>(1, at).column_range(first, b.columns));
      } else {
        std::fill_n(b.data, std::max(b.rows * b.row_stride, b.columns * b.column_stride), T{});
        for (int64_t j = 0; j < b.columns; ++j) b(first + j, j) = number<T>(1);
      }
      rescale(b, factors_.factor);
      factors_.permute(b);
      apply<T>(own, Operation::Solve, {factors_.both, false, true}, b);
      apply<T>(own, Operation::Solve, {factors_.both, true, false}, b);
    });
    return true;
  }

 private:
  Factors<T> factors_;
};

// The triangle is read in place.
template <class T> class SolveTriangular final : public Substitution<T> {
 public:
  SolveTriangular(const Batch& batch, Scratch& /*scratch*/)
      : Substitution<T>(batch, 0), system_(batch.call) {}

  bool run(Context& context, const Batch::Offsets& at) override {
    const Batch& batch = this->batch_;
    const Matrix<T> a = batch.matrix<T>(0, at);
    for (int64_t i = 0; i < a.rows && !system_.has_unit_diagonal; ++i) {
      if (a(i, i) == T{} || !is_finite(a(i, i))) return false;
    }
    this->solve_panels(context, at, [&](Context& own, const Matrix<T>& b, int64_t first) {
      transfer(own, b, batch.matrix<T>(1, at).column_range(first, b.columns));
      apply<T>(own, Operation::Solve, {a, system_.is_upper, system_.has_unit_diagonal}, b);
    });
    // An infinity or a NaN in the triangle shows in every column of the solution.
    if (is_finite(batch.matrix<T>(2, at).column_range(0, 1))) return true;
    const Matrix<T> upper = system_.is_upper ? a : a.transposed();
    for (int64_t j = 1; j < a.columns; ++j) {
      if (!is_finite(upper.block(0, j, j, 1))) return false;
    }
    return true;
  }

 private:
  static bool is_finite(T x) { return std::isfinite(real(x)) && std::isfinite(imag(x)); }
  static bool is_finite(const Matrix<T>& column) {
    for (int64_t i = 0; i < column.rows; ++i) {
      if (!is_finite(column(i))) return false;
    }
    return true;
  }

  LinearSystem system_;
};

}  // namespace

MakeJob elimination_job(Method method) {
  switch (method) {
    case Method::Cholesky:
      return make_job<Cholesky>;
    case Method::Lu:
      return make_job<Lu>;
    case Method::Slogdet:
      return make_job<Slogdet>;
    case Method::Solve:
    case Method::Inv:
      return make_job<Solve>;
    case Method::SolveTriangular:
      return make_job<SolveTriangular>;
    default:
      return nullptr;
  }
}

}  // namespace tops::blas
