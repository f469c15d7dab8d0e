// What a product does to its sums on their way to the output, while they are in the cache.
//
// The output is a matrix: of a conv, with a row for each pixel and a column for each channel. The cheap
// stages that networks are made of run in one loop, and give the bits of the separate ops:
//
//   value = clamp(batch_norm(sum + bias) + residual)
//
// Anything else is a Tail, which takes over from there. A kernel that has a block of sums ends with:
//
//   epilogue.write(rows, columns, {sums, stride});
#pragma once

#include <limits>
#include <span>

#include "backends/cpu/gemm/register_tile.h"
#include "backends/cpu/gemm/rows.h"
// This must follow the vector primitives.
#include "formula/transform.h"

namespace tops::cpu::gemm {

// The rest of an epilogue, for sums in float32.
class Tail {
 public:
  // Writes that block of the output, from the values that the stages gave. Any thread may call it.
  virtual void write(Range rows, Range columns, Strided<float> values) const = 0;
  // Puts the results, which must be float32, in place of the values instead.
  virtual void replace(Range rows, Range columns, Strided<float> values) const = 0;

 protected:
  ~Tail() = default;
};

// The vectors have an element for each column, of any float type, and are absent if their `data` is null.
struct Stages {
  static Matrix vector(const tops_operand* x) {
    return x != nullptr ? Matrix{address_of(*x), x->dtype, 0, x->strides[0]} : Matrix{};
  }

  bool is_only_bias() const {
    return norm == nullptr && residual == nullptr && tail == nullptr && low == Stages().low &&
           high == Stages().high;
  }

  struct Norm {
    Matrix weight;
    Matrix bias;
    Matrix mean;
    Matrix variance;
    double eps;
    bool is_folded;  // into one multiply-add with the product's bias, which changes bits
  };

  Matrix bias = {};
  const Norm* norm = nullptr;
  const Rows* residual = nullptr;  // plain, and of the type of the sums
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  const Tail* tail = nullptr;
};

template <class T> class Epilogue {
 public:
  // Where the stages put their values: the output itself, or a buffer for a block of it.
  struct Target {
    T* data;
    int64_t stride;
    int64_t origin;  // the offset that `data` has in a whole output of that stride
  };

  // `out` and what `stages` points to must outlive this.
  Epilogue(Call call, const Rows& out, const Stages& stages);

  // Whether the stages write the output itself, so that no buffer is needed.
  bool is_direct() const { return is_direct_; }
  // Whether the stages would change nothing but the sign of a zero.
  bool is_empty() const { return is_empty_; }

  // These return false if a value before the residual may be infinite or NaN, or a norm's factor has lost
  // digits. Only then may the values differ from those of conv and batch_norm, which take care of both.

  // A whole block. It overwrites the sums, which may be that block of the output.
  bool write(Range rows, Range columns, Strided<T> sums) const;

  // The same in steps, for sums that come a few scattered rows at a time.
  Target open(Range rows, Range columns, Strided<T> buffer) const;
  bool apply(std::span<const int64_t> rows, Range columns, Strided<T> sums, Target target) const;
  void close(Range rows, Range columns, Strided<T> buffer) const;
  // For a target of the caller's own, where the results are to stay.
  void close_in_place(Range rows, Range columns, Strided<T> values) const;

  // `apply` for a tile that is still in registers. What it returns may be added up, for `is_exact`. A
  // micro-kernel takes the first case, and only if the bounds are simple: more code there makes GCC spill a
  // sum in its loop.
  enum class Case { Simple, AnyBounds, FewLanes };
  bool has_simple_bounds() const { return has_simple_bounds_; }
  template <Case kCase = Case::Simple, int Height, int Vectors>
  TOPS_INLINE Vec<T> finish(RegisterTile<T, Height, Vectors>& tile, const int64_t* rows, int64_t column,
                            const Target& target, int64_t lanes = 0) const;
  bool is_exact(Vec<T> total) const { return has_whole_factors_ && all(isfinite(total)); }

 private:
  // A step of 0 repeats a block of one number.
  struct Vector {
    const T* data = nullptr;
    int64_t step = 0;
  };

  static Vector read(Call call, Matrix given, int64_t count, const T* otherwise);
  void add_norm(Call call, const Stages::Norm& norm);
  template <int Height>
  Vec<T> apply_to(const int64_t* rows, Range columns, const T* sums, int64_t stride,
                  const Target& target) const;

  const Rows* out_;
  const Tail* tail_;
  // Each is absent if its `data` is null. A factor with no mean is that of a folded norm.
  Strided<const T> residual_ = {};
  Vector bias_;
  Vector mean_;
  Vector factor_;
  Vector shift_;
  T low_;
  T high_;
  // Neither is NaN or -0, and the upper one is not +0 either. Then the clamp is one instruction for each,
  // which passes a NaN on, and a zero as it is.
  bool has_simple_bounds_;
  // So where the lower bound is +0, adding this to the bias and to the shift keeps -0 from reaching it.
  // Otherwise it is -0, which changes nothing.
  T zero_;
  bool has_low_;
  bool has_high_;
  bool is_direct_;
  bool is_empty_;
  bool has_whole_factors_ = true;
};

template <class T>
template <typename Epilogue<T>::Case kCase, int Height, int Vectors>
TOPS_INLINE Vec<T> Epilogue<T>::finish(RegisterTile<T, Height, Vectors>& tile, const int64_t* rows,
                                       int64_t column, const Target& target, int64_t lanes) const {
  using V = Vec<T>;
  constexpr bool kIsPartial = kCase == Case::FewLanes;
  constexpr int64_t kRowBytes = Vectors * sizeof(V);
  const auto get = [=](const T* from, int v) {
    return kIsPartial ? load_first<V>(from, lanes) : load(from + v * V::kLanes);
  };
  const auto at = [=](Vector x, int v) { return get(x.data + column * x.step, v); };
  const auto for_each_row = [&](int v, auto formula) {
    TOPS_UNROLL for (auto& row : tile.sums) row[v] = formula(row[v]);
  };
  if (factor_.data != nullptr && mean_.data == nullptr) {
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v)
        for_each_row(v, [factor = at(factor_, v), bias = at(bias_, v)](V x) { return fma(x, factor, bias); });
  } else if (bias_.data != nullptr) {
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v)
        for_each_row(v, [bias = at(bias_, v) + zero_](V x) { return x + bias; });
  }
  if (mean_.data != nullptr) {
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) {
      for_each_row(v, [mean = at(mean_, v), factor = at(factor_, v), shift = at(shift_, v) + zero_](V x) {
        return (x - mean) * factor + shift;
      });
    }
  }
  const V total = tile.non_finite();
  // The rows that follow are usually the next tile's.
  if (residual_.data != nullptr) {
    TOPS_UNROLL for (int r = 0; r < Height; ++r) {
      const T* from = residual_.row(rows[r]) + column;
      prefetch(from, kRowBytes, Height * residual_.row_stride * int64_t{sizeof(T)});
      TOPS_UNROLL for (int v = 0; v < Vectors; ++v) tile.sums[r][v] = tile.sums[r][v] + get(from, v);
    }
  }
  if (kCase == Case::Simple || has_simple_bounds_) {
    if (has_low_) tile.for_each([low = V(low_)](V& x, int, int) { x = at_least(x, low); });
    if (has_high_) tile.for_each([high = V(high_)](V& x, int, int) { x = at_most(x, high); });
  } else {
    tile.for_each([&](V& x, int, int) { x = formula::Clip::forward(x, V(low_), V(high_)); });
  }
  T* const data = target.data;
  const int64_t stride = target.stride;
  const int64_t start = column - target.origin;
  TOPS_UNROLL for (int r = 0; r < Height; ++r) {
    T* to = data + (rows[r] * stride + start);
    prefetch(to, kRowBytes, Height * stride * int64_t{sizeof(T)});
    TOPS_UNROLL for (int v = 0; v < Vectors; ++v) kIsPartial ? store_first(to, tile.sums[r][v], lanes)
                                                             : store(to + v * V::kLanes, tile.sums[r][v]);
  }
  return total;
}

}  // namespace tops::cpu::gemm
