// What LAPACK calls: the BLAS, a few of its own routines that are replaced, and Fortran's runtime. Each
// covers only the cases that the module's calls lead to. None is exported, so a host's BLAS is neither used
// nor hidden.
#include <string_view>

#include "backends/linalg/lapack.h"
#include "backends/linalg/products.h"
#include "backends/linalg/transfer.h"

namespace tops::blas {
namespace {

bool is(Text option, char capital) { return (*option & ~0x20) == capital; }

void require(bool is_covered) {
  if (!is_covered) throw Abandoned();
}

template <class T> Matrix<T> vector(In count, T* data, In step) {
  return vector_at(*step < 0 && *count > 0 ? data + int64_t{1 - *count} * *step : data, std::max(*count, 0),
                   *step);
}

template <class T> Matrix<T> matrix(In rows, In columns, T* data, In stride) {
  return {data, *rows, *columns, 1, *stride};
}

template <class T> Matrix<T> turned(Text how, const Matrix<T>& x) {
  return is(how, 'N') ? x : is(how, 'T') ? x.transposed() : x.adjoint();
}

// A factor that has these extents once it is turned.
template <class T> Matrix<T> factor(Text how, In rows, In columns, T* data, In stride) {
  return turned(how,
                is(how, 'N') ? matrix(rows, columns, data, stride) : matrix(columns, rows, data, stride));
}

template <class T> Triangle<T> triangle(Text part, Text how, Text diagonal, In order, T* data, In stride) {
  return {turned(how, matrix(order, order, data, stride)), is(part, 'U') == is(how, 'N'), is(diagonal, 'U')};
}

template <class T> T as(T x) { return x; }
template <class T>
requires kIsComplex<T> T as(Real<T> x) { return number<T>(x); }

// As BLAS's beta does: 0 overwrites.
template <class T> void weigh(const Matrix<T>& x, T beta) {
  if (beta == T{}) return fill(x, beta);
  for (int64_t j = 0; j < x.columns && beta != number<T>(1); ++j)
    scale(Context::current(), x.column_range(j, 1), beta);
}

template <class T> struct Blas {
  using R = Real<T>;

  static void copy(In n, T* x, In incx, T* y, In incy) {
    const Matrix<T> from = vector(n, x, incx);
    const Matrix<T> to = vector(n, y, incy);
    if (is_long_run(from) && is_long_run(to)) return static_cast<void>(std::copy_n(x, *n, y));
    for (int64_t i = 0; i < to.rows; ++i) to(i) = from(i);
  }
  static void swap(In n, T* x, In incx, T* y, In incy) { exchange(vector(n, x, incx), vector(n, y, incy)); }
  template <class Factor> static void scal(In n, const Factor* alpha, T* x, In incx) {
    scale(Context::current(), vector(n, x, incx), as<T>(*alpha));
  }
  static void axpy(In n, const T* alpha, T* x, In incx, T* y, In incy) {
    T one = number<T>(1);
    add_product(Context::current(), vector(n, y, incy), *alpha, vector(n, x, incx), vector_at(&one, 1));
  }
  template <bool Conjugates> static T dot(In n, T* x, In incx, T* y, In incy) {
    Matrix<T> first = vector(n, x, incx);
    first.is_conjugated = !Conjugates;
    return blas::dot(Context::current(), first, vector(n, y, incy));
  }
  static R nrm2(In n, T* x, In incx) { return length_of(Context::current(), vector(n, x, incx)); }
  static R asum(In n, T* x, In incx) {
    R sum = 0;
    for_each_element(vector(n, x, incx), [&](T element) { sum += taxicab(element); });
    return sum;
  }
  static Int iamax(In n, T* x, In incx) {
    return *n < 1 ? 0 : static_cast<Int>(pivot_of(Context::current(), vector(n, x, incx))) + 1;
  }
  static void rot(In n, T* x, In incx, T* y, In incy, const R* c, const R* s) {
    rotate(vector(n, x, incx), vector(n, y, incy), *c, *s);
  }

  static void gemv(Text how, In m, In n, const T* alpha, T* a, In lda, T* x, In incx, const T* beta, T* y,
                   In incy) {
    if (*m == 0 || *n == 0) return;
    const Matrix<T> sums = vector(is(how, 'N') ? m : n, y, incy);
    weigh(sums, *beta);
    add_product(Context::current(), sums, *alpha, turned(how, matrix(m, n, a, lda)),
                vector(is(how, 'N') ? n : m, x, incx));
  }
  static void ger(In m, In n, const T* alpha, T* x, In incx, T* y, In incy, T* a, In lda) {
    add_outer(Context::current(), matrix(m, n, a, lda), *alpha, vector(m, x, incx),
              vector(n, y, incy).adjoint());
  }
  static void hemv(Text part, In n, const T* alpha, T* a, In lda, T* x, In incx, const T* beta, T* y,
                   In incy) {
    require(is(part, 'L') && *incx == 1 && *incy == 1);
    weigh(vector(n, y, incy), *beta);
    add_hermitian_product(Context::current(), y, *alpha, matrix(n, n, a, lda), x);
  }
  // This and the other updates of a lower triangle may write the upper one too, where LAPACK keeps nothing.
  static void her2(Text part, In n, const T* alpha, T* x, In incx, T* y, In incy, T* a, In lda) {
    require(is(part, 'L'));
    const T mirrored = conj(*alpha);
    ger(n, n, alpha, x, incx, y, incy, a, lda);
    ger(n, n, &mirrored, y, incy, x, incx, a, lda);
  }
  template <Operation How>
  static void trv(Text part, Text how, Text diagonal, In n, T* a, In lda, T* x, In incx) {
    apply(Context::current(), How, triangle(part, how, diagonal, n, a, lda), vector(n, x, incx));
  }

  static void gemm(Text how_a, Text how_b, In m, In n, In k, const T* alpha, T* a, In lda, T* b, In ldb,
                   const T* beta, T* c, In ldc) {
    const bool overwrites = *beta == T{};
    if (!overwrites) weigh(matrix(m, n, c, ldc), *beta);
    multiply<T>(Context::current(), {matrix(m, n, c, ldc), *alpha, factor(how_a, m, k, a, lda),
                                     factor(how_b, k, n, b, ldb), overwrites});
  }
  static void herk(Text part, Text how, In n, In k, const R* alpha, T* a, In lda, const R* beta, T* c,
                   In ldc) {
    require(is(part, 'L') && is(how, 'N') && *beta == 1);
    add_to_lower(matrix(n, n, c, ldc), number<T>(*alpha), matrix(n, k, a, lda), matrix(n, k, a, lda));
  }
  static void her2k(Text part, Text how, In n, In k, const T* alpha, T* a, In lda, T* b, In ldb,
                    const R* beta, T* c, In ldc) {
    require(is(part, 'L') && is(how, 'N') && *beta == 1);
    add_to_lower(matrix(n, n, c, ldc), *alpha, matrix(n, k, a, lda), matrix(n, k, b, ldb));
    add_to_lower(matrix(n, n, c, ldc), conj(*alpha), matrix(n, k, b, ldb), matrix(n, k, a, lda));
  }
  template <Operation How>
  static void trm(Text side, Text part, Text how, Text diagonal, In m, In n, const T* alpha, T* a, In lda,
                  T* b, In ldb) {
    const bool is_left = is(side, 'L');
    const Triangle<T> given = triangle(part, how, diagonal, is_left ? m : n, a, lda);
    const Triangle<T> t = is_left ? given : given.transposed();
    const Matrix<T> all = is_left ? matrix(m, n, b, ldb) : matrix(m, n, b, ldb).transposed();
    weigh(matrix(m, n, b, ldb), *alpha);
    Context& context = Context::current();
    if (all.columns <= kMaxPanel && all.rows <= 32) return apply(context, How, t, all);
    const double terms = static_cast<double>(all.rows * (all.rows + 32) * kParts<T> * kParts<T>) / 2;
    const cpu::Split panels = panels_of(all.columns, terms);
    context.share(panels.count(), terms * static_cast<double>(all.columns), [&](Context& own, int64_t i) {
      apply(own, How, t, all.column_range(panels[i].first, panels[i].count));
    });
  }

  // LAPACK's own is on one thread, and strides through memory.
  static void laswp(In n, T* a, In lda, In first, In last, In pivots, In step) {
    require(*step == 1);
    const auto exchange_rows = [a, pivots, stride = int64_t{*lda}, begin = *first - 1,
                                end = *last](cpu::Range columns) {
      for (int64_t j = columns.first; j < columns.end(); ++j) {
        T* const column = a + j * stride;
        T* const next = j + 1 < columns.end() ? column + stride : column;
        for (int64_t i = begin; i < end; ++i) {
          const int64_t other = pivots[i] - 1;
          __builtin_prefetch(next + other);
          std::swap(column[i], column[other]);
        }
      }
    };
    const double terms = 4 * kTermsPerByte * sizeof(T) * *n * (*last - *first + 1);
    if (terms < kSharedTerms) return exchange_rows({0, *n});
    const cpu::Split bands = {*n, 32};
    Context::current().share(bands.count(), terms, [&](Context& own, int64_t i) {
      own.count(terms / static_cast<double>(bands.count()));
      exchange_rows(bands[i]);
    });
  }

  // LAPACK's own makes seven passes, two of them scalar and transposing.
  static void larfb(Text side, Text how, Text direction, Text storage, In m, In n, In k, T* v, In ldv, T* t,
                    In ldt, T* c, In ldc) {
    if (*m <= 0 || *n <= 0) return;
    require(is(direction, 'F') && *k <= kMaxReflectors);
    const bool is_left = is(side, 'L');
    const Matrix<T> columns = factor(is(storage, 'C') ? "N" : "C", is_left ? m : n, k, v, ldv);
    const Triangle<T> weights = triangle("U", is(how, 'N') ? "N" : "C", "N", k, t, ldt);
    if (is_left) return reflect(Context::current(), matrix(m, n, c, ldc), columns, weights);
    reflect(Context::current(), matrix(m, n, c, ldc).transposed(), columns.adjoint().transposed(),
            weights.transposed());
  }

  // LAPACK's own is not vectorised. Each rotation is of two neighbouring rows or columns.
  static void lasr(Text side, Text pivot, Text direction, In m, In n, const R* c, const R* s, T* a, In lda) {
    require(is(pivot, 'V'));
    const Matrix<T> x = is(side, 'R') ? matrix(m, n, a, lda) : matrix(m, n, a, lda).transposed();
    for (int64_t step = 0; step + 1 < x.columns; ++step) {
      const int64_t j = is(direction, 'F') ? step : x.columns - 2 - step;
      rotate(x.column_range(j, 1), x.column_range(j + 1, 1), c[j], s[j]);
    }
  }

 private:
  static void add_to_lower(const Matrix<T>& c, T alpha, const Matrix<T>& a, const Matrix<T>& b) {
    multiply<T>(Context::current(), {c, alpha, a, b.adjoint(), false, 0});
  }

  static void rotate(const Matrix<T>& x, const Matrix<T>& y, R c, R s) {
    if (is_long_run(x) && is_long_run(y) && x.rows >= 2 * kShort)
      return Context::current().kernels<T>().rotate(parts_of(x.data), parts_of(y.data), x.rows * kParts<T>, c,
                                                    s);
    for (int64_t i = 0; i < x.rows; ++i) {
      const T first = x(i);
      x(i) = first * c + y(i) * s;
      y(i) = y(i) * c - first * s;
    }
  }
};

// The constants of a float type. The C translation of LAPACK would find them by trial, which threads cannot
// share.
template <class R> R machine_constant(Text which) {
  using Limits = std::numeric_limits<R>;
  switch (*which & ~0x20) {
    case 'E':
      return Limits::epsilon() / 2;
    case 'P':
      return Limits::epsilon();
    case 'B':
      return Limits::radix;
    case 'S':
    case 'U':
      return Limits::min();
    case 'O':
      return Limits::max();
    default:
      throw Abandoned();
  }
}

bool is_qr(std::string_view routine) { return routine == "GEQRF" || routine.ends_with("GQR"); }

// Each pass over the columns of such a matrix is slow, so even a few of them repay a block.
bool is_tall(Int rows, Int columns) { return rows >= 512 && columns < 128; }

// Whether it forms or applies an orthogonal factor. Its third size is then the number of reflectors.
bool is_orthogonal(std::string_view routine) {
  return routine.starts_with("OR") || routine.starts_with("UN");
}

// How many reflectors a routine takes at once, given its sizes.
Int block_size(std::string_view routine, Int first, Int second, Int third) {
  const Int least = std::min({first, second, is_orthogonal(routine) ? third : first});
  if (is_qr(routine) && is_tall(first, second)) return 8;
  if (routine == "GEQRF" || routine == "GELQF") return least < 256 ? 16 : 32;
  if (is_orthogonal(routine)) return least < 128 ? 16 : least < 768 ? 32 : kMaxReflectors;
  return 32;
}

// The size below which a routine does not work in blocks.
Int crossover(std::string_view routine, Int first, Int second, Int third) {
  if (is_orthogonal(routine) && std::min(first, second) >= third + 64) return 0;  // even the last reaches far
  if (routine == "GEBRD" || routine == "GEHRD") return 96;
  return is_qr(routine) && is_tall(first, second) ? 8 : 32;
}

}  // namespace

// An argument of any type. It is passed as a pointer is.
struct Address {
  template <class T> operator T*() const {
    return static_cast<T*>(address);
  }  // NOLINT(google-explicit-constructor)
  void* address;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TOPS_LIST_3(type) type a, type b, type c
#define TOPS_LIST_4(type) TOPS_LIST_3(type), type d
#define TOPS_LIST_5(type) TOPS_LIST_4(type), type e
#define TOPS_LIST_6(type) TOPS_LIST_5(type), type f
#define TOPS_LIST_7(type) TOPS_LIST_6(type), type g
#define TOPS_LIST_8(type) TOPS_LIST_7(type), type h
#define TOPS_LIST_9(type) TOPS_LIST_8(type), type i
#define TOPS_LIST_10(type) TOPS_LIST_9(type), type j
#define TOPS_LIST_11(type) TOPS_LIST_10(type), type k
#define TOPS_LIST_12(type) TOPS_LIST_11(type), type l
#define TOPS_LIST_13(type) TOPS_LIST_12(type), type m

// Defines `name` as a function of Blas<T> that reads so many arguments.
#define TOPS_ROUTINE(name, T, function, count)                                                 \
  auto name##_(TOPS_LIST_##count(Address))->decltype(Blas<T>::function(TOPS_LIST_##count())) { \
    return Blas<T>::function(TOPS_LIST_##count());                                             \
  }
// The same for each type.
#define TOPS_ROUTINES(s, d, c, z, function, count) \
  TOPS_ROUTINE(s, float, function, count)          \
  TOPS_ROUTINE(d, double, function, count)         \
  TOPS_ROUTINE(c, C, function, count) TOPS_ROUTINE(z, Z, function, count)
#define TOPS_PREFIXED(name, function, count) \
  TOPS_ROUTINES(s##name, d##name, c##name, z##name, function, count)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

// clang-format off
TOPS_PREFIXED(copy, copy, 5)
TOPS_PREFIXED(swap, swap, 5)
TOPS_PREFIXED(axpy, axpy, 6)
TOPS_PREFIXED(gemv, gemv, 11)
TOPS_PREFIXED(trmv, trv<Operation::Multiply>, 8)
TOPS_PREFIXED(trsv, trv<Operation::Solve>, 8)
TOPS_PREFIXED(gemm, gemm, 13)
TOPS_PREFIXED(trmm, trm<Operation::Multiply>, 11)
TOPS_PREFIXED(trsm, trm<Operation::Solve>, 11)
TOPS_PREFIXED(laswp, laswp, 7)
TOPS_PREFIXED(larfb, larfb, 13)
TOPS_PREFIXED(lasr, lasr, 9)
TOPS_ROUTINES(sdot, ddot, cdotc, zdotc, dot<true>, 5)
TOPS_ROUTINES(snrm2, dnrm2, scnrm2, dznrm2, nrm2, 3)
TOPS_ROUTINES(sasum, dasum, scasum, dzasum, asum, 3)
TOPS_ROUTINES(isamax, idamax, icamax, izamax, iamax, 3)
TOPS_ROUTINES(srot, drot, csrot, zdrot, rot, 7)
TOPS_ROUTINES(sger, dger, cgerc, zgerc, ger, 9)
TOPS_ROUTINES(ssymv, dsymv, chemv, zhemv, hemv, 10)
TOPS_ROUTINES(ssyr2, dsyr2, cher2, zher2, her2, 9)
TOPS_ROUTINES(ssyrk, dsyrk, cherk, zherk, herk, 10)
TOPS_ROUTINES(ssyr2k, dsyr2k, cher2k, zher2k, her2k, 12)
TOPS_ROUTINE(sscal, float, scal<float>, 4)
TOPS_ROUTINE(dscal, double, scal<double>, 4)
TOPS_ROUTINE(cscal, C, scal<C>, 4)
TOPS_ROUTINE(zscal, Z, scal<Z>, 4)
TOPS_ROUTINE(csscal, C, scal<float>, 4)
TOPS_ROUTINE(zdscal, Z, scal<double>, 4)
TOPS_ROUTINE(cdotu, C, dot<false>, 5)
TOPS_ROUTINE(zdotu, Z, dot<false>, 5)

// LAPACK's own would print, and end the process.
void xerbla_() { throw Abandoned(); }
// clang-format on

Int lsame_(Text a, Text b) { return is(a, static_cast<char>(*b & ~0x20)) ? 1 : 0; }

float slamch_(Text which) { return machine_constant<float>(which); }
double dlamch_(Text which) { return machine_constant<double>(which); }
// A sum that the compiler cannot keep in a wider register. These share an object file with the two above.
float slamc3_(const float* a, const float* b) { return *a + *b; }
double dlamc3_(const double* a, const double* b) { return *a + *b; }

// LAPACK's questions about tuning. Every routine that asks has a name of six letters.
Int ilaenv_(In question, Text name, Text options, In first, In second, In third, In fourth) {
  constexpr Length kLetters = 6;
  if (*question >= 12) return iparmq_(question, name, options, first, second, third, fourth, kLetters, 1);
  const std::string_view routine(name + 1, kLetters - 1);
  switch (*question) {
    case 1:
      return block_size(routine, *first, *second, *third);
    case 2:
      return 2;  // the least useful block
    case 3:
      return crossover(routine, *first, *second, *third);
    case 9:
      return 25;  // the order at which divide and conquer stops dividing
    default:
      return 1;  // NaN and infinity are safe to compute with
  }
}

void _gfortran_concat_string(Length length, char* to, Length first_length, Text first, Length second_length,
                             Text second) {
  for (Length i = 0; i < length; ++i)
    to[i] = i < first_length ? first[i] : i - first_length < second_length ? second[i - first_length] : ' ';
}

}  // extern "C"

}  // namespace tops::blas
