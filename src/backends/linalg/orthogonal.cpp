// The ops that stand on Householder reflections: qr, and the singular value and eigenvalue problems.
#include "backends/linalg/batch.h"
#include "backends/linalg/lapack.h"

namespace tops::blas {
namespace {

// One of LAPACK's work arrays. Until it is taken, a routine that is given it only says how long it should be.
template <class T> struct Work {
  T* data() { return length < 0 ? &answer : memory; }

  int64_t wanted() const {
    if constexpr (std::is_integral_v<T>) {
      return answer;
    } else {
      // A float may have rounded it down.
      return static_cast<int64_t>(static_cast<double>(real(answer)) * (1 + 0x1p-22)) + 1;
    }
  }
  void take(Scratch& scratch, int64_t at_least = 1) {
    length = static_cast<Int>(std::max(wanted(), at_least));
    memory = scratch.take<T>(length);
  }

  Int length = -1;
  T answer = {};
  T* memory = nullptr;
};

// As load_scaled, for the routines that scale a matrix themselves. They start from the largest magnitude,
// which may overflow though no part does.
template <class T>
Real<T> load_measurable(Context& context, const Matrix<T>& to, const Matrix<T>& from, Part part) {
  const Real<T> largest = load(context, to, from, part);
  if (!std::isfinite(largest)) return 0;
  const Real<T> factor = largest > std::numeric_limits<Real<T>>::max() / 2 ? 0.5 : 1;
  rescale(to, factor);
  return factor;
}

template <class T> class Orthogonal : public Job {
 protected:
  Orthogonal(const Batch& batch, double cost) : batch_(batch) {
    terms = terms_of_job<T>(batch, cost);
    // For `reflect`, which is also enough for add_hermitian_product.
    const int64_t side = std::max(batch.rows(), batch.columns());
    workspace_bytes =
        (kMaxReflectors * kMaxReflectors + padded<T>(side) * std::min(batch.least(), kMaxReflectors)) *
        int64_t{sizeof(T)};
  }

  // Whether there is more than the first output.
  bool has_vectors() const { return batch_.call->output_count > 1; }

  const Batch& batch_;
};

template <class T> class Qr final : public Orthogonal<T> {
 public:
  Qr(const Batch& batch, Scratch& scratch)
      : Orthogonal<T>(batch, 3),
        width_(batch.matrix<T>(1).columns),
        a_(take_matrix<T>(scratch, batch.rows(), std::max(batch.columns(), width_))),
        tau_(scratch.take<T>(batch.least())) {
    this->terms *= static_cast<double>(a_.columns) / static_cast<double>(batch.columns());
    factorise();
    const int64_t wanted = work_.wanted();
    form_q();
    work_.take(scratch, wanted);
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    const Batch& batch = this->batch_;
    const Real<T> factor = load_scaled(context, a_.column_range(0, batch.columns()), batch.matrix<T>(0, at));
    if (factor == 0) return false;
    factorise();
    const Matrix<T> r = batch.matrix<T>(2, at);
    transfer(context, r.transposed(), a_.block(0, 0, r.rows, r.columns).transposed(), Part::Lower);
    rescale(r, 1 / factor);
    form_q();
    transfer(context, batch.matrix<T>(1, at), a_.column_range(0, width_));
    return true;
  }

 private:
  void factorise() {
    Int info = 0;
    routine<T>(sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_)(Size(a_.rows), Size(this->batch_.columns()), a_.data,
                                                   Size(a_.column_stride), tau_, work_.data(), &work_.length,
                                                   &info);
  }

  void form_q() {
    Int info = 0;
    routine<T>(sorgqr_, dorgqr_, cungqr_, zungqr_)(Size(a_.rows), Size(width_), Size(this->batch_.least()),
                                                   a_.data, Size(a_.column_stride), tau_, work_.data(),
                                                   &work_.length, &info);
  }

  int64_t width_;  // of q
  Matrix<T> a_;
  T* tau_;
  Work<T> work_;
};

// A wide matrix is factorised as its transpose, since reflections are faster along columns.
template <class T> class Svd final : public Orthogonal<T> {
 public:
  using R = Real<T>;

  Svd(const Batch& batch, Scratch& scratch)
      : Orthogonal<T>(batch, 16),
        is_wide_(batch.rows() < batch.columns()),
        a_(take_matrix<T>(scratch, std::max(batch.rows(), batch.columns()), batch.least())),
        values_(scratch.take<R>(a_.columns)),
        integers_(scratch.take<Int>(8 * a_.columns)) {
    const int64_t k = a_.columns;
    if (this->has_vectors()) {
      const bool is_full = batch.call.flag("full_matrices");
      job_ = is_full ? "A" : "S";
      u_ = take_matrix<T>(scratch, a_.rows, is_full ? a_.rows : k);
      vh_ = take_matrix<T>(scratch, k, k);
      this->terms *= std::max(1.0, static_cast<double>(u_.columns) / static_cast<double>(8 * k));
    }
    // This is not part of the answer to a query.
    if (kIsComplex<T>)
      reals_ = scratch.take<R>(this->has_vectors() ? k * std::max(5 * k + 5, 2 * (a_.rows + k) + 1) : 7 * k);
    factorise();
    work_.take(scratch);
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    const auto operand = [&](int index) {
      const Matrix<T> x = this->batch_.template matrix<T>(index, at);
      return is_wide_ ? x.transposed() : x;
    };
    const R factor = load_measurable(context, a_, operand(0), Part::All);
    if (factor == 0 || !factorise()) return false;
    const Matrix<R> s = this->batch_.template matrix<R>(this->has_vectors() ? 2 : 1, at);
    for (int64_t i = 0; i < s.rows; ++i) s(i) = std::abs(values_[i]) / factor;  // LAPACK may give -0
    if (!this->has_vectors()) return true;
    transfer(context, operand(is_wide_ ? 3 : 1), u_);
    transfer(context, operand(is_wide_ ? 1 : 3), vh_);
    return true;
  }

 private:
  bool factorise() {
    Int info = 0;
    const auto call = [&](auto... reals) {
      routine<T>(sgesdd_, dgesdd_, cgesdd_, zgesdd_)(
          job_, Size(a_.rows), Size(a_.columns), a_.data, Size(a_.column_stride), values_, u_.data,
          Size(u_.column_stride), vh_.data, Size(vh_.column_stride), work_.data(), &work_.length, reals...,
          integers_, &info, 1);
    };
    if constexpr (kIsComplex<T>) {
      call(reals_);
    } else {
      call();
    }
    return info == 0;
  }

  bool is_wide_;
  Matrix<T> a_;
  R* values_;
  Int* integers_;
  R* reals_ = nullptr;
  Text job_ = "N";
  Matrix<T> u_ = vector_at(a_.data, 0);
  Matrix<T> vh_ = u_;
  Work<T> work_;
};

template <class T> class Eigh final : public Orthogonal<T> {
 public:
  using R = Real<T>;

  Eigh(const Batch& batch, Scratch& scratch)
      : Orthogonal<T>(batch, 8),
        is_upper_(batch.call.flag("upper")),
        a_(take_matrix<T>(scratch, batch.rows(), batch.rows())),
        values_(scratch.take<R>(a_.rows)) {
    factorise();
    // With only what it asks for, it would apply the reflectors to the vectors one by one.
    work_.take(scratch,
               work_.wanted() + (this->has_vectors() ? (a_.rows + kMaxReflectors + 1) * kMaxReflectors : 0));
    integers_.take(scratch);
    if (kIsComplex<T>) reals_.take(scratch);
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    const Batch& batch = this->batch_;
    const Matrix<T> x = batch.matrix<T>(0, at);
    const R factor = load_measurable(context, a_, is_upper_ ? x.transposed() : x, Part::Hermitian);
    if (factor == 0 || !factorise()) return false;
    rescale(vector_at(values_, a_.rows), 1 / factor);
    transfer(context, batch.matrix<R>(1, at), vector_at(values_, a_.rows));
    if (!this->has_vectors()) return true;
    // The transpose of x is its conjugate.
    if (kIsComplex<T> && is_upper_) for_each_element(a_, [](T& element) { element = conj(element); });
    transfer(context, batch.matrix<T>(2, at), a_);
    return true;
  }

 private:
  bool factorise() {
    Int info = 0;
    const auto call = [&](auto... reals) {
      routine<T>(ssyevd_, dsyevd_, cheevd_, zheevd_)(
          this->has_vectors() ? "V" : "N", "L", Size(a_.rows), a_.data, Size(a_.column_stride), values_,
          work_.data(), &work_.length, reals..., integers_.data(), &integers_.length, &info, 1, 1);
    };
    if constexpr (kIsComplex<T>) {
      call(reals_.data(), &reals_.length);
    } else {
      call();
    }
    return info == 0;
  }

  bool is_upper_;
  Matrix<T> a_;
  R* values_;
  Work<T> work_;
  Work<R> reals_;
  Work<Int> integers_;
};

template <class T> class Eig final : public Orthogonal<T> {
 public:
  using R = Real<T>;

  Eig(const Batch& batch, Scratch& scratch)
      : Orthogonal<T>(batch, 32),
        a_(take_matrix<T>(scratch, batch.rows(), batch.rows())),
        vectors_(this->has_vectors() ? take_matrix<T>(scratch, a_.rows, a_.rows) : a_),
        values_(scratch.take<T>(a_.rows)),
        reals_(scratch.take<R>(2 * a_.rows)) {
    factorise();
    work_.take(scratch);
  }

  bool run(Context& context, const Batch::Offsets& at) override {
    const Batch& batch = this->batch_;
    const R largest = load(context, a_, batch.matrix<T>(0, at));
    if (!std::isfinite(largest)) return false;
    // geev would scale a matrix from a little further out itself, but that of OpenBLAS 0.3.30 fails to undo
    // it.
    constexpr int kMaxExponent = sizeof(R) == 4 ? 32 : 400;
    const int exponent = largest == 0 ? 0 : std::ilogb(largest);
    const R factor = std::ldexp(R{1}, std::clamp(exponent, -kMaxExponent, kMaxExponent) - exponent);
    rescale(a_, factor);
    if (!factorise()) return false;
    const Matrix<Complex<R>> values = batch.matrix<Complex<R>>(1, at);
    for (int64_t i = 0; i < a_.rows; ++i)
      values(i) = Complex<R>{real(values_[i]), kIsComplex<T> ? imag(values_[i]) : reals_[i]} / factor;
    if (!this->has_vectors()) return true;
    const Matrix<Complex<R>> vectors = batch.matrix<Complex<R>>(2, at);
    if constexpr (kIsComplex<T>) {
      transfer(context, vectors, vectors_);
    } else {
      for (int64_t j = 0; j < a_.rows; ++j) unpack(vectors, j);
    }
    return true;
  }

 private:
  bool factorise() {
    Int info = 0;
    const Size order(a_.rows);
    const Size stride(a_.column_stride);
    const Text job = this->has_vectors() ? "V" : "N";
    const auto geev = routine<T>(sgeev_, dgeev_, cgeev_, zgeev_);
    if constexpr (kIsComplex<T>) {
      geev("N", job, order, a_.data, stride, values_, vectors_.data, stride, vectors_.data, stride,
           work_.data(), &work_.length, reals_, &info, 1, 1);
    } else {
      geev("N", job, order, a_.data, stride, values_, reals_, vectors_.data, stride, vectors_.data, stride,
           work_.data(), &work_.length, &info, 1, 1);
    }
    return info == 0;
  }

  // A conjugate pair of a real matrix shares two columns: the parts of the first one's vector. It moves `j`
  // to the second of those.
  void unpack(const Matrix<Complex<R>>& to, int64_t& j) const requires(!kIsComplex<T>) {
    const bool is_pair = reals_[j] != 0 && j + 1 < a_.rows;
    for (int64_t i = 0; i < a_.rows; ++i) {
      to(i, j) = {vectors_(i, j), is_pair ? vectors_(i, j + 1) : 0};
      if (is_pair) to(i, j + 1) = conj(to(i, j));
    }
    if (is_pair) ++j;
  }

  Matrix<T> a_;
  Matrix<T> vectors_;
  T* values_;
  R* reals_;  // the imaginary parts of a real matrix's eigenvalues, or a complex one's workspace
  Work<T> work_;
};

}  // namespace

MakeJob orthogonal_job(Method method) {
  return method == Method::Qr     ? make_job<Qr>
         : method == Method::Svd  ? make_job<Svd>
         : method == Method::Eigh ? make_job<Eigh>
                                  : make_job<Eig>;
}

}  // namespace tops::blas
