// The parts of the kernels that do not depend on the fold: reading, transposing and packing rows.
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/prepacked.h"
#include "backends/cpu/gemm/unpacked_kernel.h"
#include "backends/cpu/simd/bytes.h"

namespace tops::cpu::gemm {
namespace {

template <class Word> using Square = std::array<Vec<Word>, kLanes<Word>>;

template <class Word> TOPS_INLINE void transpose(Square<Word>& square) {
#ifdef TOPS_AVX512
  // xsimd goes through memory here. Each round of zips moves one bit of the row's number into the lane's.
  constexpr int kHalf = kLanes<Word> / 2;
  TOPS_UNROLL for (int round = 1; round < kLanes<Word>; round *= 2) {
    const Square<Word> from = square;
    TOPS_UNROLL for (int i = 0; i < kHalf; ++i) {
      square[2 * i] = shuffle<Zip<0>>(from[i], from[i + kHalf]);
      square[2 * i + 1] = shuffle<Zip<1>>(from[i], from[i + kHalf]);
    }
  }
#else
  std::array<typename Vec<FloatOf<Word>>::Batch, kLanes<Word>> batches;
  TOPS_UNROLL for (int i = 0; i < kLanes<Word>; ++i) batches[i] = reinterpret<FloatOf<Word>>(square[i]).raw;
  xsimd::transpose(batches.data(), batches.data() + kLanes<Word>);
  TOPS_UNROLL for (int i = 0; i < kLanes<Word>; ++i) square[i] =
      reinterpret<Word>(Vec<FloatOf<Word>>(batches[i]));
#endif
}

// One vector from each of as many rows as there are lanes, transposed so that each row has a lane.
template <class Word, class Element = Word>
TOPS_INLINE Square<Word> read_transposed(const std::byte* const* rows, int64_t vector) {
  Square<Word> square;
  TOPS_UNROLL for (int i = 0; i < kLanes<Word>; ++i) {
    square[i] = read_vector<Element>(rows[i] + vector * kLanes<Word> * int64_t{sizeof(Element)});
  }
  transpose<Word>(square);
  return square;
}

int64_t panel_columns(const RowLayout& layout) { return kPanelRowBytes / layout.word_bytes; }

// The padding of the last vector is packed too, but never read.
int64_t panel_bytes(const RowLayout& layout) {
  return layout.vectors(0) * kVectorBytes * panel_columns(layout);
}

// Packs whole panels of a transposed y whose words hold two elements. Half a vector of columns from each of
// two elements is then what `permute` pairs up, so nothing is transposed. False if it refuses one.
bool pack_pairs(const RowLayout& layout, int64_t slab, Matrix from, int64_t panels, std::byte* data) {
  constexpr int64_t kHalf = kVectorBytes / 2;
  const int64_t count = layout.elements(slab).count;
  const int64_t vectors = layout.vectors(slab);
  const int64_t stride = from.col_stride * element_size(from.dtype);
  const int64_t size = panel_bytes(layout);
  for (int64_t chain = 0; chain < kLanes<float>; ++chain, data += vectors * kPanelRowBytes) {
    for (int64_t step = 0; step < 2 * vectors; ++step) {
      const int64_t k = chain + step * kLanes<float>;
      const std::byte* row = from.data + std::min(k, count - 1) * stride;
      prefetch(row, panels * kPanelVectors * kHalf, stride);
      std::byte* to = data + step / 2 * kPanelRowBytes + step % 2 * kHalf;
      for (int64_t panel = 0; panel < panels; ++panel, row += kPanelVectors * kHalf, to += size) {
        TOPS_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          k < count ? std::memcpy(to + v * kVectorBytes, row + v * kHalf, kHalf)
                    : std::memset(to + v * kVectorBytes, 0, kHalf);
        }
      }
    }
    for (int64_t panel = 0; panel < panels; ++panel) {
      if (!layout.permute(data + panel * size, vectors * kPanelVectors)) return false;
    }
  }
  return true;
}

}  // namespace

RowReader::RowReader(const RowLayout& layout, Scratch& scratch)
    : layout_(layout),
      needs_padding_(layout.width == 0 || layout.bytes(layout.slabs() - 1) % kVectorBytes != 0 ||
                     layout.padding != 0),
      stride_((layout.vectors(0) + layout.padding) * kVectorBytes),
      buffer_(scratch.take<std::byte>(kMaxRows * stride_)) {}

const std::byte* const* RowReader::read_unpadded(const RowSelection& selection, int64_t count, int64_t slab) {
  const Rows& rows = *selection.rows;
  if (!rows.is_plain(rows.dtype())) return nullptr;
  const std::byte* start = rows.row(0) + slab * layout_.slab_elements * element_size(rows.dtype());
  const int64_t row_bytes = rows.row_bytes();
  if (selection.list != nullptr) {
    for (int64_t n = 0; n < kMaxRows; ++n)
      pointers_[n] = start + selection.list[std::min(n, count - 1)] * row_bytes;
  } else {
    const int64_t step = selection.step * row_bytes;
    start += selection.first * row_bytes;
    for (int64_t n = 0; n < kMaxRows; ++n) pointers_[n] = start + std::min(n, count - 1) * step;
  }
  count_ = 0;
  return pointers_.data();
}

const std::byte* const* RowReader::read(const RowSelection& selection, int64_t count, int64_t slab) {
  if (selection.list == nullptr && selection == selection_ && count == count_ && slab == slab_)
    return pointers_.data();
  const bool as_they_are = selection.rows->dtype() == layout_.dtype && layout_.permute == nullptr;
  if (!as_they_are || read_in_place(selection, count, slab) == nullptr) read_copies(selection, count, slab);
  selection_ = selection;
  count_ = count;
  slab_ = slab;
  return pointers_.data();
}

void RowReader::read_copies(const RowSelection& selection, int64_t count, int64_t slab) {
  if (selection.step == 1) copy(*selection.rows, {selection.first, count}, slab, 0);
  for (int64_t n = 0; n < kMaxRows; ++n) {
    const bool again = n >= count || (n > 0 && selection[n] == selection[n - 1]);
    if (!again && selection.step != 1) copy(*selection.rows, {selection[n], 1}, slab, n);
    pointers_[n] = again ? pointers_[n - 1] : buffer_ + n * stride_;
  }
}

void RowReader::prefetch(const Rows& rows, Range range, int64_t slab) const {
  if (!rows.is_plain(rows.dtype())) return;
  const Range elements = layout_.elements(slab);
  const int64_t size = element_size(rows.dtype());
  for (int64_t n = range.first; n < range.end(); ++n) {
    cpu::prefetch(rows.row(n), elements.count * size, elements.first * size);
  }
}

void RowReader::copy(const Rows& rows, Range range, int64_t slab, int64_t slot) {
  std::byte* to = buffer_ + slot * stride_;
  const int64_t vectors = layout_.vectors(slab) + layout_.padding;
  for (int64_t vector = layout_.bytes(slab) / kVectorBytes; vector < vectors; ++vector) {
    for (int64_t n = 0; n < range.count; ++n)
      std::memset(to + n * stride_ + vector * kVectorBytes, 0, kVectorBytes);
  }
  rows.read(range, layout_.elements(slab), layout_.dtype, to, stride_ / element_size(layout_.dtype));
  if (layout_.permute == nullptr) return;
  for (int64_t n = 0; n < range.count; ++n) all_accepted_ &= layout_.permute(to + n * stride_, vectors);
}

template <class Word> void transpose_every(void* vectors, int64_t stride) {
  auto* first = static_cast<Vec<Word>*>(vectors);
  Square<Word> square;
  TOPS_UNROLL for (int n = 0; n < kLanes<Word>; ++n) square[n] = first[n * stride];
  transpose<Word>(square);
  TOPS_UNROLL for (int n = 0; n < kLanes<Word>; ++n) first[n * stride] = square[n];
}
template void transpose_every<float>(void*, int64_t);
template void transpose_every<double>(void*, int64_t);

template <class Word> void transpose_rows(const std::byte* const* rows, int64_t vectors, void* words) {
  auto* to = static_cast<Vec<Word>*>(words);
  for (int64_t vector = 0; vector < vectors; ++vector) {
    const Square<Word> square = read_transposed<Word>(rows, vector);
    TOPS_UNROLL for (const Vec<Word>& word : square)* to++ = word;
  }
}
template void transpose_rows<float>(const std::byte* const*, int64_t, void*);
template void transpose_rows<double>(const std::byte* const*, int64_t, void*);

BlockShape choose_block_shape(const RowLayout& layout, int64_t x_rows, int64_t y_rows) {
  // At most half of the smallest L2 cache that the tier's processors commonly have.
  constexpr int64_t kPackedBytes = kVectorBytes == 64 ? 512 << 10 : 200 << 10;
  constexpr int64_t kMaxColumns = 512;
  // Searches keep a block's values in L2 too. Wide rows get few columns and so many rows, which is what
  // repays packing each slab again for each block.
  const int64_t pairs = layout.slabs() > 1 && kVectorBytes == 64 ? 48 << 10 : 24 << 10;
  const int64_t panels = std::max<int64_t>(kPackedBytes / panel_bytes(layout), 1);
  const int64_t columns = std::min({panels * panel_columns(layout), kMaxColumns, y_rows});
  return {std::min({round_up(pairs / columns, kTileRows), kMaxBlockRows, x_rows}), columns};
}

PackedBlock::PackedBlock(const RowLayout& layout, int64_t columns, Scratch& scratch,
                         const PrepackedY* prepacked)
    : layout_(layout),
      reader_(layout, scratch),
      panel_bytes_(panel_bytes(layout)),
      data_(scratch.take<std::byte>(ceil_div(columns, panel_columns(layout)) * panel_bytes_)),
      panels_(data_),
      prepacked_(prepacked) {}

void PackedBlock::pack(const Rows& y, Range range, int64_t slab) {
  if (range == range_ && slab == slab_) return;
  range_ = range;
  slab_ = slab;
  words_ = layout_.words(slab);
  chain_bytes_ = layout_.vectors(slab) * kPanelRowBytes;
  if (prepacked_ != nullptr) return use_prepacked();
  const int64_t done = pack_transposed(y);
  const bool widens = layout_.dtype == TOPS_FLOAT32 && layout_.permute == nullptr &&
                      reader_.read_in_place(RowSelection::run(y, range.first), 1, slab) != nullptr;
  if (widens && y.dtype() == TOPS_FLOAT16) return pack_words<Float16>(y, done);
  if (widens && y.dtype() == TOPS_BFLOAT16) return pack_words<BFloat16>(y, done);
  layout_.word_bytes == sizeof(float) ? pack_words<float>(y, done) : pack_words<double>(y, done);
}

// The micro-kernel reads them in place, unless they are of 16-bit floats.
void PackedBlock::use_prepacked() {
  const std::byte* stored = prepacked_->panel(range_.first, slab_);
  const tops_dtype dtype = prepacked_->layout().dtype;
  panel_bytes_ = layout_.vectors(slab_) * kVectorBytes * panel_columns(layout_);
  panels_ = dtype == layout_.dtype ? stored : data_;
  if (panels_ == stored) return;
  const int64_t count = ceil_div(range_.count, panel_columns(layout_)) * panel_bytes_ / layout_.word_bytes;
  transfer(row_major(data_, layout_.dtype, count), row_major(const_cast<std::byte*>(stored), dtype, count), 1,
           count);
}

int64_t PackedBlock::pack_transposed(const Rows& y) {
  const std::optional<Matrix> from = y.as_transposed(range_);
  if (!from || layout_.width == 0 || !is_float(y.dtype())) return 0;
  const int64_t panels = range_.count / panel_columns(layout_);
  const Matrix corner = from->at(0, layout_.elements(slab_).first);
  // After a refusal the rows go through the reader, which notes it.
  if (layout_.permute != nullptr)
    return pack_pairs(layout_, slab_, corner, panels, data_) ? panels * panel_columns(layout_) : 0;
  if (layout_.dtype != compute_float(y.dtype())) return 0;
  const auto copy = y.dtype() == TOPS_FLOAT64   ? &PackedBlock::copy_transposed<double>
                    : y.dtype() == TOPS_FLOAT32 ? &PackedBlock::copy_transposed<float>
                    : y.dtype() == TOPS_FLOAT16 ? &PackedBlock::copy_transposed<Float16>
                                                : &PackedBlock::copy_transposed<BFloat16>;
  (this->*copy)(corner, panels);
  return panels * panel_columns(layout_);
}

template <class Element> void PackedBlock::copy_transposed(Matrix from, int64_t panels) {
  using Word = typename VectorOf<Element>::Lane;
  constexpr int64_t kColumns = kPanelVectors * kLanes<Word>;
  constexpr int64_t kWordsAhead = 16;
  const int64_t chains = layout_.chains;
  const int64_t panel_bytes = panel_bytes_;
  for (int64_t k = 0; k < words_; ++k) {
    const Element* row = reinterpret_cast<const Element*>(from.data) + k * from.col_stride;
    std::byte* to =
        data_ + (chains == 1 ? k * kPanelRowBytes
                             : k % kLanes<Word> * chain_bytes_ + k / kLanes<Word> * kPanelRowBytes);
    prefetch(row, panels * kColumns * int64_t{sizeof(Element)} + kCacheLine - 1,
             kWordsAhead * from.col_stride * int64_t{sizeof(Element)});
    for (int64_t panel = 0; panel < panels; ++panel, row += kColumns, to += panel_bytes) {
      TOPS_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        store(reinterpret_cast<Word*>(to) + v * kLanes<Word>, load(row + v * kLanes<Word>));
      }
    }
  }
}

template <class Element> void PackedBlock::pack_words(const Rows& y, int64_t done) {
  using Word = typename VectorOf<Element>::Lane;
  constexpr auto kRead = std::is_same_v<Element, Word> ? &RowReader::read : &RowReader::read_in_place;
  const int64_t vectors = layout_.vectors(slab_);
  const bool is_plain = y.is_plain(y.dtype());
  // The next rows are prefetched a little with each vector: `share` bytes of their memory if a row is one
  // slab, and otherwise a cache line of each row.
  const int64_t share = std::min(kLanes<Word> * y.row_bytes() / vectors, kLanes<Word> * kVectorBytes);
  const int64_t start = layout_.elements(slab_).first * element_size(y.dtype());
  const int64_t step = layout_.elements(slab_).count * element_size(y.dtype()) / vectors;
  const int64_t word_step = layout_.chains == 1 ? kPanelRowBytes : chain_bytes_;
  const int64_t vector_step = layout_.chains == 1 ? kLanes<Word> * kPanelRowBytes : kPanelRowBytes;
  for (int64_t group = done / kLanes<Word>; group * kLanes<Word> < range_.count; ++group) {
    const Range rows = range_.part(range_.first + group * kLanes<Word>, kLanes<Word>);
    const std::byte* const* pointers = (reader_.*kRead)(RowSelection::run(y, rows.first), rows.count, slab_);
    std::byte* to = data_ + group / kPanelVectors * panel_bytes_ + group % kPanelVectors * kVectorBytes;
    for (int64_t vector = 0; vector < vectors; ++vector, to += vector_step) {
      const Square<Word> square = read_transposed<Word, Element>(pointers, vector);
      TOPS_UNROLL for (int i = 0; i < kLanes<Word>; ++i) {
        store(reinterpret_cast<Word*>(to + i * word_step), square[i]);
      }
      // Reading down the columns defeats the hardware's prefetching.
      if (is_plain && layout_.slabs() == 1) {
        prefetch(y.row(rows.first), share, kLanes<Word> * y.row_bytes() + vector * share);
      } else if (is_plain) {
        for (int64_t n = kLanes<Word>; n < 2 * kLanes<Word>; ++n)
          prefetch(y.row(rows.first), 1, n * y.row_bytes() + start + vector * step);
      }
    }
  }
}

}  // namespace tops::cpu::gemm
