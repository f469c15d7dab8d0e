// The routines of LAPACK that are called. Fortran takes every argument by its address, and then the length of
// each string.
#pragma once

#include "backends/common/blas.h"

namespace tops::blas {

using Int = int32_t;
using In = const Int*;
using Text = const char*;
using Length = size_t;

// clang-format off
template <class T> using Potrf = void(Text, In n, T* a, In lda, Int* info, Length);
template <class T> using Getrf = void(In m, In n, T* a, In lda, Int* pivots, Int* info);
template <class T> using Geqrf = void(In m, In n, T* a, In lda, T* tau, T* work, In lwork, Int* info);
template <class T> using Orgqr = void(In m, In n, In k, T* a, In lda, const T* tau, T* work, In lwork, Int* info);
template <class R> using Syevd = void(Text, Text, In n, R* a, In lda, R* w, R* work, In lwork,
                                      Int* iwork, In liwork, Int* info, Length, Length);
template <class R> using Heevd = void(Text, Text, In n, Complex<R>* a, In lda, R* w, Complex<R>* work, In lwork,
                                      R* rwork, In lrwork, Int* iwork, In liwork, Int* info, Length, Length);
// The complex forms of these two take a real workspace as well.
template <class T, class... Reals>
using Gesdd = void(Text, In m, In n, T* a, In lda, Real<T>* s, T* u, In ldu, T* vt, In ldvt, T* work, In lwork,
                   Reals..., Int* iwork, Int* info, Length);
template <class R> using RealGeev = void(Text, Text, In n, R* a, In lda, R* wr, R* wi, R* vl, In ldvl, R* vr, In ldvr,
                                         R* work, In lwork, Int* info, Length, Length);
template <class R> using ComplexGeev = void(Text, Text, In n, Complex<R>* a, In lda, Complex<R>* w, Complex<R>* vl,
                                            In ldvl, Complex<R>* vr, In ldvr, Complex<R>* work, In lwork, R* rwork,
                                            Int* info, Length, Length);

using C = Complex<float>;
using Z = Complex<double>;

extern "C" {
Potrf<float> spotrf2_;    Potrf<double> dpotrf2_;    Potrf<C> cpotrf2_;         Potrf<Z> zpotrf2_;
Getrf<float> sgetrf2_;    Getrf<double> dgetrf2_;    Getrf<C> cgetrf2_;         Getrf<Z> zgetrf2_;
Geqrf<float> sgeqrf_;     Geqrf<double> dgeqrf_;     Geqrf<C> cgeqrf_;          Geqrf<Z> zgeqrf_;
Orgqr<float> sorgqr_;     Orgqr<double> dorgqr_;     Orgqr<C> cungqr_;          Orgqr<Z> zungqr_;
Syevd<float> ssyevd_;     Syevd<double> dsyevd_;     Heevd<float> cheevd_;      Heevd<double> zheevd_;
Gesdd<float> sgesdd_;     Gesdd<double> dgesdd_;     Gesdd<C, float*> cgesdd_;  Gesdd<Z, double*> zgesdd_;
RealGeev<float> sgeev_;   RealGeev<double> dgeev_;   ComplexGeev<float> cgeev_; ComplexGeev<double> zgeev_;

// The parameters of the QR iteration for eigenvalues.
Int iparmq_(In question, Text name, Text options, In n, In low, In high, In lwork, Length, Length);
}
// clang-format on

// The one of four routines that is for T.
template <class T, class... Routines> auto routine(Routines*... all) {
  return std::get<(kIsComplex<T> ? 2 : 0) + (sizeof(Real<T>) == 8 ? 1 : 0)>(std::tuple(all...));
}

// A size as an argument. Inference has refused those that do not fit.
class Size {
 public:
  explicit Size(int64_t size) : size_(static_cast<Int>(size)) {}
  operator In() const { return &size_; }  // NOLINT(google-explicit-constructor)

 private:
  Int size_;
};

}  // namespace tops::blas
