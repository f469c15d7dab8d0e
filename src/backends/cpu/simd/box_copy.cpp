#include "backends/cpu/simd/box_copy.h"

#include <numeric>

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/convert.h"
#include "base/checked.h"

namespace tops::cpu {
namespace {

using Bytes = Vec<uint8_t>;

// One step fills some lanes of a vector from a window of the source. Its lanes are units of one, two or four
// bytes: the widest that divide an element and that the tier can shuffle.
struct Step {
  Bytes positions;  // in the window; all ones for a lane that keeps what it has
  uint64_t lanes;   // a bit for each lane that is filled
  int64_t window;   // its offset, in bytes
};

#if defined(TOPS_AVX512)
constexpr int unit_of(int size) { return std::min(size, 4); }
#elif defined(TOPS_AVX2)
constexpr int unit_of(int size) { return size >= 4 ? 4 : 1; }
#else
constexpr int unit_of(int /*size*/) { return 1; }
#endif

constexpr int64_t window_bytes(int unit) { return unit == 1 ? 16 : Bytes::kLanes; }

#ifdef TOPS_SSE2
constexpr bool kCanShuffle = false;
#else
constexpr bool kCanShuffle = true;
#endif

// The lanes that the step fills are zeros before.
template <int Unit>
TOPS_INLINE Bytes apply(Bytes held, [[maybe_unused]] const Step& step,
                        [[maybe_unused]] const std::byte* window) {
  using Batch [[maybe_unused]] = Bytes::Batch;
#if defined(TOPS_AVX512)
  if constexpr (Unit == 1) {
    const __m512i repeated = _mm512_broadcast_i32x4(detail::read<__m128i>(window));
    return Batch(_mm512_mask_shuffle_epi8(held.raw, step.lanes, repeated, step.positions.raw));
  }
  const auto whole = detail::read<__m512i>(window);
  if constexpr (Unit == 2)
    return Batch(_mm512_mask_permutexvar_epi16(held.raw, step.lanes, step.positions.raw, whole));
  return Batch(_mm512_mask_permutexvar_epi32(held.raw, step.lanes, step.positions.raw, whole));
#elif defined(TOPS_AVX2)
  if constexpr (Unit == 1) {
    const __m256i repeated = _mm256_broadcastsi128_si256(detail::read<__m128i>(window));
    return held | Batch(_mm256_shuffle_epi8(repeated, step.positions.raw));
  }
  const __m256 moved = _mm256_permutevar8x32_ps(detail::read<__m256>(window), step.positions.raw);
  return std::bit_cast<Bytes>(
      _mm256_blendv_ps(moved, std::bit_cast<__m256>(held), std::bit_cast<__m256>(step.positions)));
#elif defined(TOPS_NEON)
  return Batch(vqtbx1q_u8(held.raw, detail::read<uint8x16_t>(window), step.positions.raw));
#else
  return held;
#endif
}

}  // namespace

// The steps that write a period: a few whole planes of a flat destination. A window may cover the gaps
// between the source's elements, but nothing before the period's first or after its last.
class BoxCopy::Shuffles {
 public:
  // Null if they would be no faster.
  static const Shuffles* make(Call call, Box from, int64_t rows, int64_t cols, int64_t planes) {
    const int size = dtype_size(from.dtype);
    const int64_t plane_bytes = rows * cols * size;
    const auto span = [&](int64_t period) {
      return size * (1 + (period - 1) * std::abs(from.plane_stride) + (rows - 1) * std::abs(from.row_stride) +
                     (cols - 1) * std::abs(from.col_stride));
    };
    // Whole vectors, if a few planes make them.
    int64_t period = Bytes::kLanes / std::gcd<int64_t>(Bytes::kLanes, plane_bytes);
    if (period * plane_bytes > kMaxBytes / 2) period = ceil_div(kMaxBytes / 4, plane_bytes);
    while (span(period) < window_bytes(unit_of(size)) && period * plane_bytes <= kMaxBytes) period *= 2;
    constexpr int64_t kUsesToRepay = 32;
    if (!kCanShuffle || period * plane_bytes > kMaxBytes || planes < kUsesToRepay * period) return nullptr;
    auto* shuffles = new (call.scratch<Shuffles>(1)) Shuffles(from, period, plane_bytes);
    return shuffles->find_steps(from, rows, cols) ? shuffles : nullptr;
  }

  int64_t period() const { return period_; }

  // There must be a period of planes at least. The last one overlaps the one before it.
  void run(std::byte* to, const std::byte* from, int64_t planes) const {
    if (unit_ == 1) return run_in<1>(to, from, planes);
    unit_ == 2 ? run_in<unit_of(2)>(to, from, planes) : run_in<unit_of(4)>(to, from, planes);
  }

 private:
  static constexpr int64_t kMaxVectors = 32;
  static constexpr int64_t kMaxBytes = kMaxVectors * Bytes::kLanes;
  // On average, for a vector. With more, a transpose by squares is faster.
  static constexpr int64_t kMaxSteps = std::max(Bytes::kLanes / 10, 4);

  Shuffles(Box from, int64_t period, int64_t plane_bytes)
      : unit_(unit_of(dtype_size(from.dtype))),
        period_(period),
        plane_bytes_(plane_bytes),
        source_plane_bytes_(from.plane_stride * dtype_size(from.dtype)),
        vectors_(ceil_div(period * plane_bytes, Bytes::kLanes)) {}

  // Where a vector starts in the period. The last overlaps the one before it.
  int64_t start_of(int64_t vector) const {
    return std::min(vector * Bytes::kLanes, period_ * plane_bytes_ - Bytes::kLanes);
  }

  bool find_steps(Box from, int64_t rows, int64_t cols) {
    const int size = dtype_size(from.dtype);
    std::array<int64_t, kMaxBytes> sources;  // of each unit, in bytes
    int64_t* end = sources.data();
    for (int64_t plane = 0; plane < period_; ++plane) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t col = 0; col < cols; ++col) {
          const int64_t element = plane * from.plane_stride + row * from.row_stride + col * from.col_stride;
          for (int byte = 0; byte < size; byte += unit_) *end++ = element * size + byte;
        }
      }
    }
    const int64_t last_window = *std::max_element(sources.data(), end) + unit_ - window_bytes(unit_);
    int count = 0;
    for (int64_t vector = 0; vector < vectors_; ++vector) {
      const int64_t* own = &sources[start_of(vector) / unit_];
      for (uint64_t missing = ~uint64_t{0} >> (64 - Bytes::kLanes / unit_); missing != 0;) {
        if (count == kMaxSteps * vectors_) return false;
        steps_[count] = lowest_window(own, missing, last_window);
        missing &= ~steps_[count++].lanes;
      }
      ends_[vector] = count;
    }
    return true;
  }

  // The step that fills the missing lane whose source is lowest, and all others that it can.
  Step lowest_window(const int64_t* sources, uint64_t missing, int64_t window) const {
    for (uint64_t rest = missing; rest != 0; rest &= rest - 1)
      window = std::min(window, sources[std::countr_zero(rest)]);
    std::array<uint8_t, Bytes::kLanes> positions;
    positions.fill(0xff);
    uint64_t lanes = 0;
    for (uint64_t rest = missing; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (sources[lane] - window >= window_bytes(unit_)) continue;
      lanes |= uint64_t{1} << lane;
      // Shuffles read a lane's low bits, and a blend its highest.
      positions[lane * unit_ + unit_ - 1] = 0;
      positions[lane * unit_] = static_cast<uint8_t>((sources[lane] - window) >> (unit_ / 2));
    }
    return {std::bit_cast<Bytes>(positions), lanes, window};
  }

  // Several periods share the loads of each step.
  template <int Unit> void run_in(std::byte* to, const std::byte* from, int64_t planes) const {
    constexpr int kTogether = 4;
    const int64_t vectors = vectors_;
    const int64_t last_start = start_of(vectors - 1);
    for (int64_t first = 0; first < planes; first += kTogether * period_) {
      std::array<std::byte*, kTogether> targets;
      std::array<const std::byte*, kTogether> sources;
      for (int n = 0; n < kTogether; ++n) {
        const int64_t plane = std::min(first + n * period_, planes - period_);
        targets[n] = to + plane * plane_bytes_;
        sources[n] = from + plane * source_plane_bytes_;
      }
      const Step* step = steps_.data();
      for (int64_t vector = 0; vector < vectors; ++vector) {
        std::array<Bytes, kTogether> held = {0, 0, 0, 0};
        for (const Step* end = steps_.data() + ends_[vector]; step != end; ++step) {
          for (int n = 0; n < kTogether; ++n)
            held[n] = apply<Unit>(held[n], *step, sources[n] + step->window);
        }
        for (int n = 0; n < kTogether; ++n)
          detail::write(targets[n] + std::min(vector * Bytes::kLanes, last_start), held[n]);
      }
    }
  }

  int unit_;
  int64_t period_;
  int64_t plane_bytes_;
  int64_t source_plane_bytes_;
  int64_t vectors_;
  std::array<int, kMaxVectors> ends_;  // of each vector's steps
  std::array<Step, kMaxVectors * kMaxSteps> steps_;
};

BoxCopy::BoxCopy(Call call, Box to, Box from, int64_t rows, int64_t cols, int64_t planes)
    : to_(to),
      from_(from),
      flat_type_(TOPS_DTYPE_NONE),
      converts_first_(false),
      rows_(rows),
      cols_(cols),
      shuffles_(nullptr) {
  if (to.dtype != from.dtype) {
    converts_first_ = to.dtype != kExactType && from.is_flat(rows, cols);
    flat_type_ =
        converts_first_ ? std::exchange(from_.dtype, to.dtype) : std::exchange(to_.dtype, from.dtype);
  }
  if (rows > 1 && std::abs(to.row_stride) < std::abs(to.col_stride)) {
    for (Box* box : {&to_, &from_}) std::swap(box->row_stride, box->col_stride);
    std::swap(rows_, cols_);
  }
  const bool has_runs = from_.col_stride == 1 && cols_ * dtype_size(from_.dtype) >= Bytes::kLanes / 2;
  if (to_.is_flat(rows_, cols_) && !from_.is_flat(rows_, cols_) && !has_runs)
    shuffles_ = Shuffles::make(call, from_, rows_, cols_, planes);
}

void BoxCopy::run(std::byte* to, const std::byte* from, int64_t planes) const {
  if (flat_type_ == TOPS_DTYPE_NONE) return rearrange(to, from, planes);
  const tops_dtype own = to_.dtype;
  const tops_dtype to_type = converts_first_ ? own : flat_type_;
  const tops_dtype from_type = converts_first_ ? flat_type_ : own;
  if (to_.is_flat(rows_, cols_) && from_.is_flat(rows_, cols_))
    return convert(to, to_type, from, from_type, planes * rows_ * cols_);
  alignas(kCacheLine) std::array<std::byte, kMaxPlane * sizeof(double)> buffer;
  const int64_t piece = std::ssize(buffer) / (rows_ * cols_ * dtype_size(own));
  for (int64_t first = 0; first < planes; first += piece) {
    const int64_t count = std::min(piece, planes - first);
    std::byte* target = to + first * to_.plane_stride * element_size(to_type);
    const std::byte* source = from + first * from_.plane_stride * element_size(from_type);
    if (converts_first_) {
      convert(buffer.data(), own, source, from_type, count * rows_ * cols_);
      rearrange(target, buffer.data(), count);
    } else {
      rearrange(buffer.data(), source, count);
      convert(target, to_type, buffer.data(), own, count * rows_ * cols_);
    }
  }
}

void BoxCopy::rearrange(std::byte* to, const std::byte* from, int64_t planes) const {
  if (shuffles_ != nullptr && planes >= shuffles_->period()) return shuffles_->run(to, from, planes);
  using Stride = int64_t Box::*;
  const auto copy_matrices = [&](Stride outer, int64_t count, Stride down, int64_t rows, int64_t cols) {
    const int size = dtype_size(to_.dtype);
    for (int64_t n = 0; n < count; ++n) {
      transfer({to + n * to_.*outer * size, to_.dtype, to_.*down, to_.col_stride},
               {const_cast<std::byte*>(from) + n * from_.*outer * size, from_.dtype, from_.*down,
                from_.col_stride},
               rows, cols);
    }
  };
  const auto continues = [&](Stride outer, Stride inner, int64_t extent) {
    return to_.*outer == to_.*inner * extent && from_.*outer == from_.*inner * extent;
  };
  if (rows_ == 1 || continues(&Box::row_stride, &Box::col_stride, cols_))
    return copy_matrices(&Box::row_stride, 1, &Box::plane_stride, planes, rows_ * cols_);
  if (continues(&Box::plane_stride, &Box::row_stride, rows_))
    return copy_matrices(&Box::plane_stride, 1, &Box::row_stride, planes * rows_, cols_);
  const bool transposes = from_.row_stride == 1 && std::min(rows_, cols_) >= 4;
  if (transposes || rows_ > planes)
    return copy_matrices(&Box::plane_stride, planes, &Box::row_stride, rows_, cols_);
  copy_matrices(&Box::row_stride, rows_, &Box::plane_stride, planes, cols_);
}

}  // namespace tops::cpu
