#include "backends/cpu/gemm/prepacked.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/parallel/tasks.h"

namespace tops::cpu::gemm {
namespace {

enum class Direction { Pack, Unpack };

int batch_rank(const View& y) { return y.shape.rank() - 2; }

// Copies between a stack of matrices and its panels, bit for bit. A few words of a panel at a time go through
// a buffer, in which they are in plain order.
class PanelMover {
 public:
  PanelMover(const tops_operand& y, const tops_operand& form)
      : layout_(y),
        corner_{address_of(y), y.dtype, y.strides[y.rank - 1], y.strides[y.rank - 2]},
        matrices_({y.shape, y.rank - 2}),
        form_(address_of(form)) {
    matrices_.add_operand({y.strides, y.rank - 2});
    matrices_.pad_to(1);
  }

  int64_t panels() const { return matrices_.count() * layout_.panels; }

  // All the slabs of one of `panels()`.
  void move(int64_t index, Direction direction) const {
    const int64_t matrix = index / layout_.panels;
    const int64_t panel = index % layout_.panels;
    const Range columns = Range{0, layout_.rows}.part(panel * layout_.columns, layout_.columns);
    Matrix plain = corner_.at(0, columns.first);
    plain.data += matrices_.offsets(matrix)[0] * element_size(plain.dtype);
    for (int64_t slab = 0; slab < layout_.rows_of_y.slabs(); ++slab) {
      const Range words = layout_.rows_of_y.elements(slab);
      const Slab part = {plain.at(words.first, 0), form_ + layout_.offset(matrix, slab, panel), columns.count,
                         layout_.rows_of_y.vectors(slab)};
      for (int64_t first = 0; first < words.count; first += kWords) {
        const Range run = Range{0, words.count}.part(first, kWords);
        direction == Direction::Pack ? pack(part, run) : unpack(part, run);
      }
    }
  }

 private:
  static constexpr int64_t kWords = 64;
  using Buffer = std::array<std::byte, kWords * kPanelRowBytes>;

  struct Slab {
    Matrix plain;  // a row for each word
    std::byte* panel;
    int64_t columns;
    int64_t vectors;
  };

  std::byte* word_at(const Slab& slab, int64_t word) const {
    const int64_t chains = layout_.rows_of_y.chains;
    return slab.panel + (word % chains * slab.vectors + word / chains) * layout_.word_bytes;
  }

  void pack(const Slab& slab, Range words) const {
    alignas(kCacheLine) Buffer buffer;
    if (slab.columns < layout_.columns || words.count < kWords) buffer.fill(std::byte{0});
    transfer(row_major(buffer.data(), layout_.dtype, layout_.columns), slab.plain.at(words.first, 0),
             words.count, slab.columns);
    for (int64_t n = 0; n < round_up(words.count, layout_.lanes); ++n)
      std::memcpy(word_at(slab, words.first + n), &buffer[n * layout_.word_bytes], layout_.word_bytes);
  }

  void unpack(const Slab& slab, Range words) const {
    alignas(kCacheLine) Buffer buffer;
    for (int64_t n = 0; n < words.count; ++n)
      std::memcpy(&buffer[n * layout_.word_bytes], word_at(slab, words.first + n), layout_.word_bytes);
    const Matrix from = row_major(buffer.data(), layout_.dtype, layout_.columns);
    const Matrix to = slab.plain.at(words.first, 0);
    if (to.col_stride == 1) return transfer(to, from, words.count, slab.columns);
    transfer(to.transposed(), from.transposed(), slab.columns, words.count);
  }

  PanelLayout layout_;
  Matrix corner_;
  LoopNest matrices_;
  std::byte* form_;
};

void unpack_panels(const tops_operand* form, const int64_t* /*parameters*/, const tops_operand* y) {
  const PanelMover mover(*y, *form);
  for (int64_t index = 0; index < mover.panels(); ++index) mover.move(index, Direction::Unpack);
}

bool is_repeated(const View& y, int axis) { return y.shape[axis] == 1 || y.strides[axis] == 0; }

// Without its broadcast axes, so that products of any batch size share a form.
View distinct_matrices(View y) {
  for (int axis = batch_rank(y) - 1; axis >= 0; --axis) {
    if (is_repeated(y, axis)) y.erase(axis);
  }
  return y;
}

void unpack_rows(const tops_operand* form, const int64_t* /*parameters*/, const tops_operand* x) {
  const Rows rows = Rows::along_last_axis(*x);
  rows.write({0, rows.count()}, {0, rows.width()}, x->dtype, address_of(*form), rows.width());
}

// Far more than any constant has room for, and little enough for the sizes below not to overflow. Only a
// broadcast view can be so large.
bool is_vast(const Dims& shape) { return element_count(shape) > int64_t{1} << 44; }

}  // namespace

PanelLayout::PanelLayout(const tops_operand& y)
    : dtype(y.dtype),
      rows_of_y(dtype == TOPS_FLOAT64 ? RowLayout::of<double>(TOPS_FLOAT64, y.shape[y.rank - 1])
                                      : RowLayout::of<float>(TOPS_FLOAT32, y.shape[y.rank - 1])),
      lanes(kVectorBytes / rows_of_y.word_bytes),
      columns(kPanelVectors * lanes),
      word_bytes(columns * element_size(dtype)),
      rows(y.shape[y.rank - 2]),
      panels(ceil_div(rows, columns)),
      matrix_bytes(panels * round_up(rows_of_y.width, lanes) * word_bytes) {}

std::optional<PrepackedY> PrepackedY::of(Call call, const View& y) {
  View distinct = distinct_matrices(y);
  const tops_operand& view = *distinct.operand();
  if (element_count(distinct.shape) == 0 || is_vast(distinct.shape)) return std::nullopt;
  const PanelLayout layout(view);
  // Panels that are mostly padding would be slower to read than the matrix.
  if (layout.matrix_bytes > 2 * layout.rows * layout.rows_of_y.width * element_size(view.dtype))
    return std::nullopt;

  static constexpr std::array<int64_t, 2> kParameters = {kVectorBytes, kPanelVectors};
  const int64_t bytes = layout.matrix_bytes * element_count({view.shape, view.rank - 2});
  const auto pack = [&](const tops_operand& form) {
    const PanelMover mover(view, form);
    parallel_ranges(call, mover.panels(), 2 * bytes, [&](int64_t begin, int64_t end, int32_t /*worker*/) {
      for (int64_t index = begin; index < end; ++index) mover.move(index, Direction::Pack);
    });
  };
  const tops_operand* form =
      derived_form(call, view, {TOPS_BUILT_IN "cpu.panels", kParameters, bytes, unpack_panels}, pack);
  if (form == nullptr) return std::nullopt;
  return PrepackedY(y, layout, address_of(*form));
}

PrepackedY::PrepackedY(const View& y, const PanelLayout& layout, const std::byte* data)
    : layout_(layout), data_(data), matrices_({y.shape.data(), batch_rank(y)}) {
  Dims steps = Dims::filled(batch_rank(y), 0);
  int64_t step = 1;
  for (int axis = batch_rank(y) - 1; axis >= 0; --axis) {
    if (!is_repeated(y, axis)) steps[axis] = std::exchange(step, step * y.shape[axis]);
  }
  matrices_.add_operand(steps);
  matrices_.merge();
  matrices_.pad_to(1);
}

std::byte* rows_form(Call call, const tops_operand& x) {
  if (is_vast(shape_of(x))) return nullptr;
  const Rows rows = Rows::along_last_axis(x);
  const int64_t row_bytes = rows.width() * element_size(x.dtype);
  const int64_t bytes = rows.count() * row_bytes;
  const auto copy = [&](const tops_operand& form) {
    parallel_ranges(call, rows.count(), 2 * bytes, [&](int64_t begin, int64_t end, int32_t /*worker*/) {
      rows.read({begin, end - begin}, {0, rows.width()}, x.dtype, address_of(form) + begin * row_bytes,
                rows.width());
    });
  };
  const tops_operand* form = derived_form(call, x, {TOPS_BUILT_IN "cpu.rows", {}, bytes, unpack_rows}, copy);
  return form != nullptr ? address_of(*form) : nullptr;
}

}  // namespace tops::cpu::gemm
