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

// The restore function of a form of Scheme::Exact, whose columns are Encoding::Signed.
void unpack(const tops_operand* form, const int64_t* parameters, const tops_operand* y) {
  constexpr int64_t kWords = 256;
  const gemm::Rows columns = gemm::Rows::along_last_axis(*y);
  const int64_t step = parameters[kPanelColumns];
  const Split pieces = {columns.width(), kWords * int64_t{sizeof(uint32_t)}};
  for (int64_t column = 0; column < columns.count(); ++column) {
    const uint32_t* words = reinterpret_cast<const uint32_t*>(address_of(*form)) +
                            first_word(column, step, parameters[kColumnWords]);
    for (int64_t piece = 0; piece < pieces.count(); ++piece) {
      std::array<uint32_t, kWords> buffer;
      for (int64_t n = 0; n < ceil_div(pieces[piece].count, sizeof(uint32_t)); ++n)
        buffer[n] = words[(piece * kWords + n) * step];
      columns.write({column, 1}, pieces[piece], TOPS_INT8, buffer.data(), 0);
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
  // A smaller one would be mostly padding. The limit is the same for every config, as the bits must be.
  return View(y).operand()->dtype == (config.scheme == Scheme::Exact ? TOPS_INT8 : TOPS_FLOAT32) &&
         depth >= kBlock && depth <= kMaxDepth && columns >= kBlock && columns <= kMaxColumns;
}

bool PackedFactor::load(Call call) {
  const bool is_exact = config_->scheme == Scheme::Exact;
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
      call, y, {TOPS_BUILT_IN "cpu.narrow_panels", parameters, bytes, is_exact ? unpack : nullptr}, make);
  if (form == nullptr) return false;
  data_ = address_of(*form);
  // Irregular rows and columns are computed from them.
  if (!is_exact) need_elements(call, y);
  return true;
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
