#include "backends/cpu/quantised/spans.h"

#include "backends/cpu/parallel/tasks.h"
#include "base/checked.h"
#include "layout/lines.h"

namespace tops::cpu {
namespace {

enum Operand { kFloats, kBytes, kScales, kZeroPoints };

// No format takes more than q8_0's 34 bytes for 32 weights.
constexpr int64_t kMaxSpanBytes = kMaxSpan / 32 * 34;

// A stretch of an operand, as contiguous elements of type T: in place if it is so already, else in a buffer.
template <class T, int64_t Capacity> class Stretch {
 public:
  Stretch(Matrix from, tops_dtype type, int64_t count) : from_(from), type_(type), count_(count) {}

  T* data() { return is_in_place() ? reinterpret_cast<T*>(from_.data) : buffer_.data(); }
  T* read() {
    if (!is_in_place()) transfer(row_major(buffer_.data(), type_, count_), from_, 1, count_);
    return data();
  }
  void write() {
    if (!is_in_place()) transfer(from_, row_major(buffer_.data(), type_, count_), 1, count_);
  }

 private:
  bool is_in_place() const { return from_.dtype == type_ && (from_.col_stride == 1 || count_ == 1); }

  Matrix from_;
  tops_dtype type_;
  int64_t count_;
  alignas(64) std::array<T, Capacity> buffer_;
};

// Blocks that hold their own scales do not care where a row ends.
void join_rows(View& floats, View& bytes) {
  if (contiguous_count(*floats.operand()) < 0 || contiguous_count(*bytes.operand()) < 0) return;
  for (View* view : {&floats, &bytes}) {
    view->shape = {element_count(view->shape)};
    view->strides = {1};
  }
}

}  // namespace

void for_each_span(Call call, const QuantisedMatrix& matrix, Direction direction, int64_t cost,
                   FunctionRef<void(const Span&, const Groups&)> convert) {
  const bool decodes = direction == Direction::Decode;
  View floats(decodes ? *call.output() : *call.input(0));
  View bytes(decodes ? *call.input(0) : *call.output());
  if (element_count(floats.shape) == 0) return;
  bytes.reinterpret(TOPS_UINT8);
  const bool has_scales = call.input(1) != nullptr;
  const bool has_zero_points = call.input(2) != nullptr;
  if (!has_scales) join_rows(floats, bytes);
  View scales = has_scales ? per_group(matrix, *bytes.operand(), *call.input(1)) : bytes;
  View zero_points = has_zero_points ? per_group(matrix, *bytes.operand(), *call.input(2)) : bytes;
  const std::array operands = {floats.operand(), bytes.operand(), scales.operand(), zero_points.operand()};
  const Lines rows(floats.shape, floats.shape.rank() - 1,
                   {operands[0], operands[1], operands[2], operands[3]});

  const BlockSize block = block_size(matrix.format);
  const int64_t width = floats.shape.back();
  const int64_t spans = ceil_div(width, kMaxSpan);
  const auto run_span = [&](int64_t index) {
    const LoopNest::Offsets row = rows.nest.offsets(index / spans);
    const auto at = [&](Operand n, int64_t column) {
      return Matrix{address_of(*operands[n]), operands[n]->dtype, 1, rows.steps[n]}.at(row[n], column);
    };
    const int64_t first = index % spans * kMaxSpan;
    const int64_t count = std::min(kMaxSpan, width - first);
    const int64_t group = has_scales ? first / matrix.group_size : 0;
    const int64_t groups = has_scales ? (first + count - 1) / matrix.group_size - group + 1 : 0;
    Stretch<float, kMaxSpan> values(at(kFloats, first), TOPS_FLOAT32, count);
    Stretch<uint8_t, kMaxSpanBytes> codes(at(kBytes, first / block.elements * block.bytes), TOPS_UINT8,
                                          count / block.elements * block.bytes);
    Stretch<float, kMaxSpan> scale(at(kScales, group), TOPS_FLOAT32, groups);
    Stretch<float, kMaxSpan> zero_point(at(kZeroPoints, group), TOPS_FLOAT32, groups);
    convert(decodes ? Span{codes.read(), values.data(), count} : Span{codes.data(), values.read(), count},
            Groups(has_scales ? scale.read() : nullptr, has_zero_points ? zero_point.read() : nullptr,
                   matrix.group_size, first - group * matrix.group_size, count));
    decodes ? values.write() : codes.write();
  };
  parallel_ranges(call, rows.count() * spans, bytes_of(element_count(floats.shape), 4 * cost),
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    for (int64_t index = begin; index < end; ++index) run_span(index);
                  });
}

}  // namespace tops::cpu
