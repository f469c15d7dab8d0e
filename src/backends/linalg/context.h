// The linalg module: the CPU's factorisations, by a private copy of LAPACK. LAPACK does its arithmetic
// through the BLAS, which is supplied here, so it runs on the tier's vector kernels and on the stream's
// threads. docs/internals/linear-algebra.md describes the design.
//
//   module.cpp           the entry point
//   batch.h              shares a batch between threads
//   elimination.cpp      cholesky, lu, solve, solve_triangular, inv and slogdet
//   groups.h             its small real matrices, several at once
//   orthogonal.cpp       qr, svd, eigh and eig
//   transfer.h           copies between operands and LAPACK's column-major matrices
//   lapack.h             the routines that are called
//   fortran.cpp          the routines that they call in turn, in terms of the next two files
//   vectors.h            BLAS's levels 1 and 2
//   products.h           its level 3, and block reflectors
//   context.h            This file: the threads, memory and cancellation of all those
#pragma once

#include "backends/common/blas.h"
#include "base/checked.h"
#include "base/function_ref.h"

namespace tops::blas {

// These are thrown through LAPACK's frames, which own nothing.
struct Cancelled {};
struct Abandoned {};  // LAPACK cannot go on with this matrix

// The most reflectors that are applied at once.
inline constexpr int64_t kMaxReflectors = 64;
inline constexpr int64_t kSpareBytes = 192 << 10;
// What a thread has before its panel. The first cache line is for `share`.
inline constexpr int64_t kOwnBytes = 64 + kPackingBytes + kSpareBytes;

// Work is counted in multiply-adds of a matrix product. Moving a byte takes as long as so many.
inline constexpr double kTermsPerByte = 3;
// What repays waking a second thread.
inline constexpr double kSharedTerms = 1 << 20;

struct Context {
  // The one whose Scope this thread is in. LAPACK cannot pass it on as an argument.
  static Context& current();

  class Scope {
   public:
    explicit Scope(Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    // False if there was no memory to make the context current.
    bool is_entered() const { return is_entered_; }

   private:
    void* outer_;
    bool is_entered_;
  };

  template <class T> const Kernels<T>& kernels() const { return std::get<Kernels<T>>(*tier); }

  // Each thread has three areas: for a product's kernel, for a routine that calls that, and for the job.
  std::byte* packing() const { return memory + 64; }
  template <class T> T* spare() const { return reinterpret_cast<T*>(packing() + kPackingBytes); }
  template <class T> T* panel() const { return reinterpret_cast<T*>(memory + kOwnBytes); }

  // Notes work that is about to be done. Now and then it asks the host, and may throw Cancelled.
  void count(double terms) {
    constexpr double kTermsPerPoll = 1 << 24;
    unpolled += terms;
    if (unpolled > kTermsPerPoll) poll();
  }
  void poll();

  int64_t threads_for(double terms) const {
    return terms < kSharedTerms ? 1
                                : static_cast<int64_t>(std::min<double>(threads, 2 * terms / kSharedTerms));
  }

  // Runs task(context, i) for i in [0, tasks), on other threads too if `terms` repays that. Where the cut
  // into tasks can change a bit, it must not depend on `threads`.
  void share(int64_t tasks, double terms, FunctionRef<void(Context&, int64_t)> task);

  Call call;
  const Tier* tier;
  int64_t threads;  // 1 inside a task
  std::byte* memory;
  int64_t bytes_per_thread;
  std::byte* workspace;  // for the routines that LAPACK calls, which the threads share
  int worker = 0;
  double unpolled = 0;
};

}  // namespace tops::blas
