#include "backends/cpu/distance/quantised_base.h"

#include "backends/common/derived_form.h"
#include "backends/cpu/distance/filter.h"

namespace tops::cpu::distance {
namespace {

constexpr int64_t kBoundsInRow = 4;

int64_t padded_rows(const Problem& problem) { return round_up(problem.y.count(), QuantisedBase::kPanelRows); }
int64_t words_in_row(const Problem& problem) {
  return Quantiser::padded_width(problem.width(), QuantisedBase::kPerWord) / QuantisedBase::kPerWord;
}

// In numbers of four bytes: the centre, the bounds and the words.
int64_t form_size(const Problem& problem) {
  return words_in_row(problem) * QuantisedBase::kPerWord +
         padded_rows(problem) * (kBoundsInRow + words_in_row(problem));
}

}  // namespace

QuantisedBase::QuantisedBase(const Problem& problem, std::byte* form)
    : rows_(padded_rows(problem)),
      words_in_row_(words_in_row(problem)),
      centre_(reinterpret_cast<float*>(form)),
      bounds_(centre_ + words_in_row_ * kPerWord),
      words_(reinterpret_cast<int32_t*>(bounds_ + kBoundsInRow * rows_)) {}

bool QuantisedBase::suits(const Problem& problem) {
  // Only a broadcast view can have more rows.
  constexpr int64_t kMaxRows = int64_t{1} << 40;
  const int64_t row_bytes = 4 * (kBoundsInRow + words_in_row(problem));
  return can_filter(problem) && problem.y.count() <= kMaxRows &&
         3 * row_bytes <= 2 * problem.width() * dtype_size(problem.y.dtype());
}

std::optional<QuantisedBase> QuantisedBase::of(Call call, const Problem& problem) {
  if (call.is_preparing() || !suits(problem)) return std::nullopt;
  const std::array<int64_t, 2> parameters = {kPanelRows, problem.is_cosine() ? 1 : 0};
  const tops_operand* form = derived_form(
      call, *call.input(call.input(1) != nullptr ? 1 : 0),
      {TOPS_BUILT_IN "cpu.quantised_base", parameters, 4 * form_size(problem)},
      [&](const tops_operand& made) { QuantisedBase(problem, address_of(made)).fill(call, problem); });
  if (form == nullptr) return std::nullopt;
  return QuantisedBase(problem, address_of(*form));
}

RowBounds QuantisedBase::bounds(int64_t first) const {
  float* at = bounds_ + first;
  return {at, at + rows_, at + 2 * rows_, at + 3 * rows_};
}

void QuantisedBase::fill(Call call, const Problem& problem) const {
  struct Worker {
    Quantiser quantiser;
    Quantised rows;
  };
  const double terms = 16 * static_cast<double>(rows_) * static_cast<double>(problem.width());
  Workers<Worker> workers(call, useful_threads(call, terms), [&](Scratch& scratch) {
    Worker worker = {{problem.width(), kPerWord, problem.is_cosine(), scratch},
                     {kPanelRows, words_in_row_, scratch}};
    worker.quantiser.find_centre(problem.y);
    return worker;
  });
  std::copy_n(workers[0].quantiser.centre(), words_in_row_ * kPerWord, centre_);
  const Split panels = {problem.y.count(), kPanelRows};
  workers.run(panels.count(), [&](Worker& worker, int64_t n) {
    const Range rows = panels[n];
    Quantised to = worker.rows;
    static_cast<RowBounds&>(to) = bounds(rows.first);
    if (rows.count < kPanelRows) {
      for (float* array : {to.scale, to.error, to.norm, to.squared}) std::fill_n(array, kPanelRows, 0.0F);
      std::fill_n(to.q, kPanelRows * words_in_row_, 0);
    }
    worker.quantiser.quantise(problem.y, rows, true, kBias, to);
    transfer(row_major(panel(rows.first), TOPS_INT32, kPanelRows),
             row_major(to.q, TOPS_INT32, words_in_row_).transposed(), words_in_row_, kPanelRows);
  });
}

}  // namespace tops::cpu::distance
