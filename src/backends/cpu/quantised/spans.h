// The driver of quantize and dequantize, which cuts rows into spans that fit a buffer on the stack.
#pragma once

#include "backends/cpu/simd/gather.h"
#include "base/function_ref.h"
#include "ops/quantised/geometry/quantised.h"

namespace tops::cpu {

// Sixteen of the largest blocks, which is one for each lane of the widest vector.
inline constexpr int64_t kMaxSpan = 4096;

// Whole blocks of one row, and their floats. Both are contiguous.
struct Span {
  uint8_t* bytes;
  float* floats;
  int64_t count;  // of floats
};

// The part of a span of a plain format that one scale covers.
struct Group {
  int64_t start;
  int64_t count;
  float scale;
  float zero_point;
};

// The groups of a span.
class Groups {
 public:
  Groups(const float* scales, const float* zero_points, int64_t size, int64_t skipped, int64_t count)
      : scales_(scales), zero_points_(zero_points), size_(size), skipped_(skipped), count_(count) {}

  template <class Visit> void for_each(Visit visit) const {
    int64_t length = size_ - skipped_;
    for (int64_t start = 0, n = 0; start < count_; start += length, length = size_, ++n) {
      length = std::min(length, count_ - start);
      visit(Group{start, length, scales_[n], zero_points_ != nullptr ? zero_points_[n] : 0.0F});
    }
  }

 private:
  const float* scales_;
  const float* zero_points_;
  int64_t size_;
  int64_t skipped_;  // the weights of the first group that come before the span
  int64_t count_;
};

enum class Direction { Decode, Encode };

// Calls `convert` on any thread, for spans that cover a call of dequantize or quantize. `cost` is how many
// times longer it takes than a copy of the floats. Only a plain format has groups.
void for_each_span(Call call, const QuantisedMatrix& matrix, Direction direction, int64_t cost,
                   FunctionRef<void(const Span&, const Groups&)> convert);

}  // namespace tops::cpu
