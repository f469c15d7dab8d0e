#include "backends/cpu/gemm/dot.h"

#include "backends/cpu/gemm/dot_folds.h"
#include "backends/cpu/gemm/fold_kernel.h"

namespace tops::cpu::gemm {

TOPS_DOT_KERNELS()

namespace {

// The sum is the value.
template <class T> struct IdentityEpilogue {
  using Problem = gemm::Problem;
  struct Constants {};
  struct Reduced {
    Vec<T> sums;
    Constants constants;
  };
  static constexpr bool kChecksRange = false;

  explicit IdentityEpilogue(const Problem& /*problem*/) {}

  static Constants constants(const Problem& /*problem*/) { return {}; }
  TOPS_INLINE static Vec<T> finish(const Reduced& reduced) { return reduced.sums; }
  TOPS_INLINE static Vec<T> finish_in_range(Vec<T> sums, Constants /*constants*/) { return sums; }
};

template <class T> struct FloatDot {
  using Lane = T;
  using Epilogue = IdentityEpilogue<T>;
  using PairFold = DotFold<T>;
  using TileFold = PairFold;

  TOPS_INLINE static Vec<T> sums(typename PairFold::State state) { return state[0]; }
};

template <class T, class Product> struct IntegerDot : IntegerFolds<Product, 1> {
  using Lane = T;
  using Epilogue = IdentityEpilogue<T>;

  TOPS_INLINE static Vec<T> sums(std::array<Int, 1> state) {
    if constexpr (std::is_integral_v<T>) {
      return state[0];
    } else {
      return Vec<T>(xsimd::to_float(state[0].raw));
    }
  }
};

template <class T> PairKernel<T>* make_integer_dot(const Problem& problem, Scratch& scratch) {
  return with_integer_product(problem, [&]<class Product>(Product, tops_dtype dtype) {
    return make_fold_kernel<T, IntegerDot<T, Product>>(problem, dtype, scratch);
  });
}

}  // namespace

bool has_wrapping_dot(tops_dtype x, tops_dtype y, tops_dtype result) {
  const auto fits = [](tops_dtype dtype) { return exact_common(dtype, TOPS_INT16) == TOPS_INT16; };
  return is_compiled(TOPS_INT16) && fits(x) && fits(y) && result == TOPS_INT32;
}

// The BF16 instruction has panels of its own.
bool takes_prepacked_y(const Problem& problem, tops_dtype compute) {
  return is_float(problem.y.dtype()) && compute_float(problem.y.dtype()) == compute &&
         !BfloatMacroKernel::applies(problem, RowLayout::of<float>(TOPS_FLOAT32, problem.width()));
}

template <class T> PairKernel<T>* make_dot_kernel(const Problem& problem, Scratch& scratch) {
  if constexpr (std::is_integral_v<T>) {
    return make_integer_dot<T>(problem, scratch);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (has_byte_dot(problem)) return make_integer_dot<T>(problem, scratch);
    }
    return make_fold_kernel<T, FloatDot<T>>(problem, kDtypeOf<T>, scratch);
  }
}

template PairKernel<float>* make_dot_kernel(const Problem&, Scratch&);
template PairKernel<double>* make_dot_kernel(const Problem&, Scratch&);
template PairKernel<int32_t>* make_dot_kernel(const Problem&, Scratch&);

}  // namespace tops::cpu::gemm
