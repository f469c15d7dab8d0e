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

#include "backends/cpu/gemm/rows.h"
#include "backends/cpu/gemm/strided.h"

namespace tops::cpu::gemm {

// The rest of an epilogue, for sums in float32.
class Tail {
 public:
  // Writes that block of the output, from the values that the stages gave. Any thread may call it.
  virtual void write(Range rows, Range columns, Strided<float> values) const = 0;

 protected:
  ~Tail() = default;
};

// The vectors have an element for each column, of any float type, and are absent if their `data` is null.
struct Stages {
  static Matrix vector(const tops_operand* x) {
    return x != nullptr ? Matrix{address_of(*x), x->dtype, 0, x->strides[0]} : Matrix{};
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
  // Neither is NaN or -0, and `high` is not +0 either.
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  const Tail* tail = nullptr;
};

template <class T> class Epilogue {
 public:
  // Where the stages put their values: the output itself, or a buffer for a block of it.
  struct Target {
    T* at(int64_t row, int64_t column) const { return data + (row * stride + column - origin); }

    T* data;
    int64_t stride;
    int64_t origin;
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

  // Asks for the memory that `apply` will touch.
  void prefetch(std::span<const int64_t> rows, Range columns, Target target) const;

 private:
  // A step of 0 repeats a block of one number.
  struct Vector {
    const T* data = nullptr;
    int64_t step = 0;
  };
  struct Strip;

  static Vector read(Call call, Matrix given, int64_t count, const T* otherwise);
  void add_norm(Call call, const Stages::Norm& norm);
  template <bool Normalises, bool Adds> bool apply_as(const Strip& strip, Range columns) const;

  const Rows* out_;
  const Rows* residual_;
  const Tail* tail_;
  // Without a mean, the value is fma(sum, factor, bias).
  Vector bias_;
  Vector mean_;
  Vector factor_;
  Vector shift_;
  T low_;
  T high_;
  bool is_direct_;
  bool is_empty_;
  bool has_whole_factors_ = true;
};

}  // namespace tops::cpu::gemm
