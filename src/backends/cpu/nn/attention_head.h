// attention's operands, and one head of keys or values packed for its GEMMs.
#pragma once

#include "backends/cpu/nn/attention_products.h"
#include "backends/cpu/simd/convert.h"
#include "ops/nn/geometry/attention.h"
#include "ops/nn/geometry/sequence.h"

namespace tops::cpu::attention {

using enum AttentionLayout::Slot;

// A tensor of four axes, as a matrix for each sample and head.
struct Heads {
  // An empty one has no memory to step through, and its address may be null.
  explicit Heads(View x)
      : data(address_of(*x.operand())),
        dtype(x.operand()->dtype),
        strides(element_count(x.shape) == 0 ? Dims{0, 0, 0, 1} : x.strides) {}

  Matrix at(int64_t sample, int64_t head) const {
    const int64_t offset = sample * strides[0] + head * strides[1];
    return {data + offset * element_size(dtype), dtype, strides[2], strides[3]};
  }

  // Whether its rows, of that width, are whole vectors of T.
  template <class T> bool has_vectors(int64_t width) const {
    return dtype == kDtypeOf<T> && strides[3] == 1 && width % Vec<T>::kLanes == 0;
  }

  std::byte* data;
  tops_dtype dtype;
  Dims strides;
};

// The operands of a call. Each head of k has a row of scores for each query of each head that it serves. The
// rows are numbered query by query, so that a block's rows see about as many keys as each other, and a single
// query fills a tile with its heads.
struct Job : AttentionLayout {
  explicit Job(Call call)
      : AttentionLayout(call),
        q(with_heads(*call.input(kQ))),
        k(with_heads(*call.input(kK))),
        v(with_heads(*call.input(kV))) {
    constexpr int64_t kMaxQueries = 16 * int64_t{kTileRows};
    constexpr int64_t kScoresInCache = 48 << 10;
    height = std::clamp<int64_t>(kScoresInCache / std::max<int64_t>(keys, 1), kMaxQueries / 4, kMaxQueries);
    height = std::min(height - height % kTileRows, round_up(std::max<int64_t>(rows(), 1), kTileRows));
    // With no rows the mask is empty, though the gradients of k and v are not.
    if (call.input(kMask) != nullptr && rows() > 0) mask.emplace(mask_of(*call.input(kMask)));
    if (const tops_operand* given = sample_lengths(call, kLengths, batches))
      lengths = reinterpret_cast<const int64_t*>(address_of(*given));
    if (call.input(kCounter) != nullptr && !call.is_preparing())
      counter = number_in<uint64_t>(*call.input(kCounter));
  }

  std::optional<Heads> heads_if(const tops_operand* x) const {
    return x != nullptr ? std::optional(Heads(with_heads(*x))) : std::nullopt;
  }

  int64_t rows() const { return queries * group(); }
  Split blocks() const { return {rows(), height}; }
  int64_t length(int64_t sample) const {
    return lengths != nullptr ? std::clamp<int64_t>(lengths[sample], 0, keys) : keys;
  }
  // Whether the rows of a head of k differ in their masks.
  bool has_row_masks() const {
    return mask && ((queries > 1 && mask->strides[2] != 0) || (group() > 1 && mask->strides[1] != 0));
  }

  Heads q;
  Heads k;
  Heads v;
  std::optional<Heads> mask;
  const int64_t* lengths = nullptr;
  uint64_t counter = 0;
  int64_t height;
  // Whether each block packs the keys and values anew. That is faster for the few rows of decoding.
  bool streams = rows() <= int64_t{2} * kTileRows;
};

// Transposes up to a vector's worth of rows into a panel. The last row also fills any lanes that are left.
// 16-bit floats move in pairs, and are widened last.
template <class T, class Stored>
TOPS_INLINE void transpose_rows(T* to, const Stored* from, int64_t stride, int64_t count, int64_t width) {
  using Moved = std::conditional_t<kIsHalf<Stored>, uint32_t, T>;
  constexpr int kColumns = kSegmentLanes<Stored>;
  std::array<const Stored*, Vec<T>::kLanes> rows;
  TOPS_UNROLL for (int i = 0; i < Vec<T>::kLanes; ++i) rows[i] =
      from + std::min<int64_t>(i, count - 1) * stride;
  // Each step prefetches as many lines of later rows as it uses up.
  constexpr int64_t kLine = kCacheLine / sizeof(Stored);
  constexpr int kStepRows = std::max<int>(Vec<T>::kLanes * kColumns / kLine, 1);
  for (int64_t column = 0; column < width; column += kColumns) {
    const int64_t ahead = (kRowsAhead + column % kLine / kColumns * kStepRows) * stride + column;
    TOPS_UNROLL for (int i = 0; i < kStepRows; ++i)
        prefetch<3>(from, 1, (ahead + i * stride) * int64_t{sizeof(Stored)});
    const auto lines = load_columns<Moved>([&](int i) { return rows[i] + column; });
    TOPS_UNROLL for (int i = 0; i < kColumns; ++i) {
      T* line = to + (column + i) * kPanelColumns<T>;
      if constexpr (std::is_same_v<Stored, Float16>) {
        store(line, low_float16(lines[i / 2] >> (16 * (i % 2))));
      } else if constexpr (std::is_same_v<Stored, BFloat16>) {
        store(line, as_float(i % 2 == 0 ? lines[i / 2] << 16 : lines[i / 2] & 0xffff0000U));
      } else {
        store(line, lines[i]);
      }
    }
  }
}

// Keys or values, as the right operand of a GEMM. A head's rows are packed lazily, as far as they are asked
// for.
template <class T> class PackedHead {
  static constexpr int64_t kLanes = Vec<T>::kLanes;

 public:
  PackedHead(const Job& job, Scratch& scratch, const Heads& x, int64_t width, bool is_transposed)
      : x_(&x),
        width_(width),
        is_transposed_(is_transposed),
        is_streamed_(job.streams),
        pack_(packer_for(x, width)),
        // A copy would not repay itself for one tile of rows.
        is_in_place_(x.has_vectors<T>(width) && !is_transposed && job.keys > 0 && job.rows() <= kTileRows) {
    if (is_in_place_) return;
    const Extents size = is_transposed ? Extents{width, job.keys, 0} : Extents{job.keys, width, 0};
    panels_ = {scratch.take<T>(size.rows * round_up(size.columns, kPanelColumns<T>)), kPanelColumns<T>,
               size.rows * kPanelColumns<T>};
  }

  void open(int64_t sample, int64_t head, int64_t length) {
    head_ = x_->at(sample, head).data;
    length_ = length;
    done_ = is_in_place_ ? length : 0;
    if (is_in_place_) panels_ = in_place<T>();
  }

  const Panels<T>& first(int64_t count) {
    for (; done_ < count; done_ += kPanelColumns<T>) (this->*pack_)(done_, done_);
    return panels_;
  }

  // Sets `to` to `a` times the first `count` rows, or their transpose. If the job streams, they pass through
  // the start of the panels a piece at a time, and the rest of that memory is never touched.
  void multiply(const Strided<T>& to, const Strided<T>& a, int64_t rows, int64_t count) {
    const auto extents = [&](int64_t keys) {
      return is_transposed_ ? Extents{rows, keys, width_} : Extents{rows, width_, keys};
    };
    if (!is_streamed_ || done_ > 0 || count == 0) return gemm::multiply(to, a, first(count), extents(count));
    if constexpr (std::is_same_v<T, float>) {
      if (!is_transposed_ && rows <= kTileRows) {
        if (pack_ == &PackedHead::pack_vectors<Float16>)
          return gemm::multiply(to, a, in_place<Float16>(), extents(count));
        if (pack_ == &PackedHead::pack_vectors<BFloat16>)
          return gemm::multiply(to, a, in_place<BFloat16>(), extents(count));
      }
    }
    const int64_t step = is_transposed_ ? std::max<int64_t>(kPanelColumns<T>, 64) : kChain;
    for (int64_t key = 0; key < count; key += step) {
      const int64_t keys = std::min(step, count - key);
      for (int64_t n = 0; n < keys; n += kPanelColumns<T>) (this->*pack_)(key + n, n);
      gemm::multiply(is_transposed_ ? to.at(0, key) : to, is_transposed_ ? a : a.at(0, key), panels_,
                     extents(keys), !is_transposed_ && key > 0);
    }
  }

 private:
  template <class Stored> Panels<Stored> in_place() const {
    return Panels<Stored>::of({reinterpret_cast<Stored*>(head_), x_->strides[2]});
  }

  // Packs up to kPanelColumns rows from `first` on, to that place in the panels.
  using Packer = void (PackedHead::*)(int64_t first, int64_t place) const;

  static Packer packer_for(const Heads& x, int64_t width) {
    if (x.has_vectors<T>(width)) return &PackedHead::pack_vectors<T>;
    if constexpr (std::is_same_v<T, float>) {
      const bool has_vectors =
          x.strides[3] == 1 && width % std::max<int64_t>(kLanes, kSegmentLanes<Float16>) == 0;
      if (has_vectors && x.dtype == TOPS_FLOAT16) return &PackedHead::pack_vectors<Float16>;
      if (has_vectors && x.dtype == TOPS_BFLOAT16) return &PackedHead::pack_vectors<BFloat16>;
    }
    return &PackedHead::pack_any;
  }

  template <class Stored> [[gnu::flatten]] void pack_vectors(int64_t first, int64_t place) const {
    const int64_t keys = std::min(kPanelColumns<T>, length_ - first);
    const int64_t stride = x_->strides[2];
    const int64_t width = width_;
    const Panels<T> panels = panels_;
    const Stored* from = reinterpret_cast<const Stored*>(head_) + first * stride;
    for (int64_t key = 0; is_transposed_ && key < keys; key += kLanes)
      transpose_rows(panels.at(0, place + key), from + key * stride, stride, keys - key, width);
    for (int64_t column = 0; !is_transposed_ && column < width; column += kPanelColumns<T>) {
      T* to = panels.at(place, column);
      const int64_t columns = std::min(kPanelColumns<T>, width - column);
      for (int64_t key = 0; key < keys; ++key, to += kPanelColumns<T>) {
        const Stored* row = from + key * stride + column;
        // The rows may be too short for the hardware to prefetch.
        prefetch<3>(row, columns * int64_t{sizeof(Stored)}, kRowsAhead * stride * int64_t{sizeof(Stored)});
        TOPS_UNROLL for (int64_t n = 0; n < kPanelColumns<T>; n += kLanes) {
          if (n < columns) store(to + n, load(row + n));
        }
      }
    }
  }

  void pack_any(int64_t first, int64_t place) const {
    const int64_t keys = std::min(kPanelColumns<T>, length_ - first);
    const Matrix from = Matrix{head_, x_->dtype, x_->strides[2], x_->strides[3]}.at(first, 0);
    if (is_transposed_) return copy(panels_.at(0, place), from.transposed(), width_, keys);
    for (int64_t column = 0; column < width_; column += kPanelColumns<T>)
      copy(panels_.at(place, column), from.at(0, column), keys, std::min(kPanelColumns<T>, width_ - column));
  }

  // What pads a vector is never used, but could be slow to multiply.
  static void copy(T* to, Matrix from, int64_t rows, int64_t columns) {
    if (columns % kLanes != 0) std::fill_n(to, rows * kPanelColumns<T>, T{0});
    transfer(row_major(to, kDtypeOf<T>, kPanelColumns<T>), from, rows, columns);
  }

  const Heads* x_;
  int64_t width_;
  bool is_transposed_;
  bool is_streamed_;
  Packer pack_;
  bool is_in_place_;
  Panels<T> panels_ = {};
  std::byte* head_ = nullptr;
  int64_t length_ = 0;
  int64_t done_ = 0;
};

}  // namespace tops::cpu::attention
