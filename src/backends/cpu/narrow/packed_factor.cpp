#include "backends/cpu/narrow/packed_factor.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/narrow/encoder.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu::narrow {
namespace {

// A row is encoded whole, and a bfloat16 product is summed in one chain, whose error grows with its length.
constexpr int64_t kMaxDepth = 1 << 16;
// Only a broadcast view can have more, and the form's size could overflow.
constexpr int64_t kMaxColumns = int64_t{1} << 40;

enum Parameter { kScheme, kEncoding, kPanelColumns, kColumnWords, kParameters };

// Where word 0 of a column lies among the panels, in words. Its later words are `panel_columns` apart.
int64_t first_word(int64_t column, int64_t panel_columns, int64_t column_words) {
  return column / panel_columns * panel_columns * column_words + column % panel_columns;
}

// The most words of a column that are gathered at once.
constexpr int64_t kPieceWords = 256;
using Piece = std::array<uint32_t, kPieceWords>;

// Some elements of a column whose words hold them as they were. The first starts a word.
Piece gather(const std::byte* panels, int64_t column, int64_t panel_columns, int64_t column_words,
             Range elements, tops_dtype dtype) {
  const int64_t per_word = int64_t{sizeof(uint32_t)} / dtype_size(dtype);
  const uint32_t* words =
      reinterpret_cast<const uint32_t*>(panels) + first_word(column, panel_columns, column_words);
  Piece piece;
  for (int64_t n = 0; n < ceil_div(elements.count, per_word); ++n)
    piece[n] = words[(elements.first / per_word + n) * panel_columns];
  return piece;
}

// The restore function of a form that loses nothing.
void unpack(const tops_operand* form, const int64_t* parameters, const tops_operand* y) {
  const gemm::Rows columns = gemm::Rows::along_last_axis(*y);
  const Split pieces = {columns.width(), int64_t{sizeof(Piece)} / dtype_size(y->dtype)};
  for (int64_t column = 0; column < columns.count(); ++column) {
    for (int64_t n = 0; n < pieces.count(); ++n) {
      const Piece piece = gather(address_of(*form), column, parameters[kPanelColumns],
                                 parameters[kColumnWords], pieces[n], y->dtype);
      columns.write({column, 1}, pieces[n], y->dtype, piece.data(), 0);
    }
  }
}

View without_batch_axes(View y) {
  while (y.shape.rank() > 2) y.erase(0);
  return y;
}

}  // namespace

PackedFactor::PackedFactor(const Config& config, const View& y)
    : config_(&config),
      matrix_(without_batch_axes(y)),
      plain_(gemm::Rows::along_last_axis(*matrix_.operand())),
      columns_(round_up(plain_.count(), config.panel_columns)),
      column_bytes_(config.column_bytes(plain_.width())) {}

bool PackedFactor::suits(const Config& config, const View& y) {
  const int rank = y.shape.rank();
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (y.shape[axis] != 1) return false;
  }
  const int64_t columns = y.shape[rank - 2];
  const int64_t depth = y.shape[rank - 1];
  const tops_dtype dtype = View(y).operand()->dtype;
  const bool has_type =
      config.scheme == Scheme::Exact
          ? dtype == TOPS_INT8
          : dtype == TOPS_FLOAT32 || (dtype == TOPS_BFLOAT16 && config.scheme == Scheme::Bfloat16);
  // A smaller one would be mostly padding. The limit is the same for every config, as the bits must be.
  return has_type && depth >= kBlock && depth <= kMaxDepth && columns >= kBlock && columns <= kMaxColumns;
}

bool PackedFactor::load(Call call) {
  const bool is_lossless = plain_.dtype() != TOPS_FLOAT32;
  const std::array<int64_t, kParameters> parameters = {static_cast<int64_t>(config_->scheme),
                                                       static_cast<int64_t>(config_->columns),
                                                       config_->panel_columns, column_bytes_ / 4};
  const int64_t bytes = columns_ * (column_bytes_ + int64_t{sizeof(float) + sizeof(int32_t)});
  const auto make = [&](const tops_operand& form) {
    data_ = address_of(form);
    pack(call);
  };
  const tops_operand& y = *matrix_.operand();
  const tops_operand* form = derived_form(
      call, y, {TOPS_BUILT_IN "cpu.narrow_panels", parameters, bytes, is_lossless ? unpack : nullptr}, make);
  if (form == nullptr) return false;
  data_ = address_of(*form);
  // Irregular rows and columns are computed from them.
  if (!is_lossless) need_elements(call, y);
  return true;
}

void PackedFactor::read(int64_t column, Range elements, float* to) const {
  static_assert(kMaxRead * sizeof(uint16_t) <= sizeof(Piece));
  if (plain_.dtype() == TOPS_FLOAT32) return plain_.read({column, 1}, elements, TOPS_FLOAT32, to, 0);
  Piece piece = gather(data_, column, config_->panel_columns, column_bytes_ / 4, elements, TOPS_BFLOAT16);
  transfer(row_major(to, TOPS_FLOAT32, 0), row_major(piece.data(), TOPS_BFLOAT16, 0), 1, elements.count);
}

void PackedFactor::pack(Call call) const {
  struct Packer {
    Encoder encoder;
    uint32_t* words;
  };
  const int64_t step = config_->panel_columns;
  const int64_t column_words = column_bytes_ / 4;
  // Packing an element takes about as long as this many multiply-adds.
  constexpr double kTermsPerElement = 32;
  const double terms = kTermsPerElement * static_cast<double>(columns_ * plain_.width());
  Workers<Packer> packers(call, useful_threads(call, terms), [&](Scratch& scratch) {
    auto* buffer = scratch.take<std::byte>(Encoder::buffer_bytes(*config_, plain_.width()));
    return Packer{Encoder(*config_, Encoder::Side::Column, plain_.width(), buffer),
                  scratch.take<uint32_t>(column_words)};
  });
  packers.run(panel_count(), [&](Packer& packer, int64_t panel) {
    for (int64_t column = panel * step; column < (panel + 1) * step; ++column) {
      const bool is_padding = column >= plain_.count();
      *const_cast<float*>(scales(column)) =
          is_padding ? 0 : packer.encoder.encode(plain_, column, reinterpret_cast<std::byte*>(packer.words));
      *const_cast<int32_t*>(sums(column)) = is_padding ? 0 : packer.encoder.sum();
      uint32_t* to =
          reinterpret_cast<uint32_t*>(const_cast<std::byte*>(data_)) + first_word(column, step, column_words);
      for (int64_t n = 0; n < column_words; ++n) to[n * step] = is_padding ? 0 : packer.words[n];
    }
  });
}

}  // namespace tops::cpu::narrow
