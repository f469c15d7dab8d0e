#include "backends/cpu/conv/regions.h"

namespace tops::cpu::conv {
namespace {

using enum ConvProduct::Role;

Axes padded(int64_t samples, const Dims& spatial, int64_t in_front) {
  Axes result = {samples, in_front, in_front, in_front};
  std::copy_backward(spatial.begin(), spatial.end(), result.end());
  return result;
}

// The run that starts at a result, and goes on in steps of `period` for as long as the taps stay the same.
// Each tap enters and leaves the image once, so the run's end can be searched for. It is usually near the
// start or the end of the axis.
Run run_from(const ConvProduct& product, int axis, int64_t first, int64_t period, int64_t extent) {
  const ConvProduct::Role input = product.result == kImage ? kFeatures : kImage;
  const ConvProduct::Terms terms = product.terms(axis, first);
  const auto is_alike = [&](int64_t n) {
    const ConvProduct::Terms other = product.terms(axis, first + n * period);
    return other.count == terms.count && (terms.count == 0 || other.first[kWeight] == terms.first[kWeight]);
  };
  int64_t alike = 0;
  int64_t end = ceil_div(extent - first, period);
  if (terms.count == 0) {
    // There may be results with no terms on both sides of others.
    while (alike + 1 < end && is_alike(alike + 1)) ++alike;
    return {.first = first, .count = alike + 1, .taps = 0};
  }
  if (end > 1 && !is_alike(1)) end = 1;
  for (int64_t back = 1; alike + 1 < end; back *= back < end ? 2 : 1) {
    const int64_t probe = std::max(end - back, (alike + end) / 2);
    (is_alike(probe) ? alike : end) = probe;
  }
  return {first,
          end,
          terms.first[input],
          terms.count,
          terms.first[kWeight],
          terms.step[kWeight],
          terms.step[input]};
}

}  // namespace

Axes extents_of(const tops_operand& x) { return padded(x.shape[0], spatial(x), 1); }

// A stride that is never applied may be large enough to overflow.
Axes steps_of(const tops_operand& x) {
  Axes steps = padded(x.strides[0], {x.strides + 2, x.rank - 2}, 0);
  const Axes extents = extents_of(x);
  for (int axis = 0; axis < 4; ++axis) steps[axis] = extents[axis] > 1 ? steps[axis] : 0;
  return steps;
}

Axes dense_steps(const Axes& extents, int64_t pitch) {
  Axes steps = {0, 0, 0, pitch};
  for (int axis = 2; axis >= 0; --axis) steps[axis] = steps[axis + 1] * extents[axis + 1];
  return steps;
}

Range span_of(const Box& box, const Axes& extents) {
  if (box[0].count == 0) return {};
  Range span = {0, 1};
  for (int axis = 0; axis < 4; ++axis) {
    span.first = span.first * extents[axis] + box[axis].first;
    span.count = (span.count - 1) * extents[axis] + box[axis].count;
  }
  return span;
}

Boxes::Boxes(const Axes& extents, int64_t max_pixels, int64_t least, int64_t multiple) : extents_(extents) {
  const Axes inner = dense_steps(extents);
  while (axis_ < 3 && (inner[axis_] > max_pixels || outer_ * extents[axis_] < least))
    outer_ *= extents[axis_++];
  pieces_ = std::max(ceil_div(extents[axis_], max_pixels / inner[axis_]), ceil_div(least, outer_));
  if (outer_ % multiple != 0) pieces_ = round_up(pieces_, multiple);
  pieces_ = std::min(pieces_, extents[axis_]);
}

Box Boxes::operator[](int64_t index) const {
  Box box;
  for (int axis = 3; axis > axis_; --axis) box[axis] = {0, extents_[axis]};
  const int64_t piece = index % pieces_;
  const auto start = [&](int64_t n) {
    return static_cast<int64_t>(static_cast<__int128>(n) * extents_[axis_] / pieces_);
  };
  box[axis_] = {start(piece), start(piece + 1) - start(piece)};
  index /= pieces_;
  for (int axis = axis_ - 1; axis >= 0; index /= extents_[axis--]) box[axis] = {index % extents_[axis], 1};
  return box;
}

Axes Boxes::largest() const {
  Axes extents = extents_;
  std::fill_n(extents.begin(), axis_, 1);
  extents[axis_] = ceil_div(extents[axis_], pieces_);
  return extents;
}

int64_t Boxes::max_pixels() const {
  const Axes extents = largest();
  return extents[0] * dense_steps(extents)[0];
}

Geometry::Geometry(Call call, const ConvProduct& product)
    : in(extents_of(product.input())),
      out(extents_of(product.out())),
      kernel(padded(1, product.windows.kernel, 1)),
      span{1, 1, 1, 1},
      period(span),
      advance(span) {
  const Windows& windows = product.windows;
  const int missing = 4 - windows.rank();
  int64_t most = missing;
  for (int axis = missing; axis < 4; ++axis) {
    span[axis] = windows.span(axis - missing);
    (product.result == kImage ? period : advance)[axis] = windows.stride[axis - missing];
    most += std::min(out[axis], 2 * kernel[axis] + std::min(period[axis], out[axis]));
  }
  Run* next = call.scratch<Run>(most);
  for (int axis = 0; axis < 4 && !call.is_preparing(); ++axis) {
    const Run* first = next;
    if (axis < missing) *next++ = {.count = out[axis]};
    for (int64_t phase = 0; axis >= missing && phase < std::min(period[axis], out[axis]); ++phase) {
      for (int64_t n = 0, end = ceil_div(out[axis] - phase, period[axis]); n < end; n += next++->count)
        *next = run_from(product, axis - missing, phase + n * period[axis], period[axis], out[axis]);
    }
    runs[axis] = {first, next};
  }
}

Box Geometry::max_input_box(const Axes& results) const {
  Box box;
  for (int axis = 0; axis < 4; ++axis) {
    // The sum is unsigned since a transpose's result and its window may each be nearly 2^63 long.
    const uint64_t reach = static_cast<uint64_t>((results[axis] - 1) * advance[axis]) + (span[axis] - 1);
    box[axis].count = static_cast<int64_t>(std::min<uint64_t>(reach / period[axis] + 1, in[axis]));
  }
  return box;
}

Run Geometry::clipped(int axis, Run run, Range range) const {
  const auto before = [&](int64_t index) {
    return std::min(ceil_div(std::max<int64_t>(index - run.first, 0), period[axis]), run.count);
  };
  const int64_t skipped = before(range.first);
  run.count = before(range.end()) - skipped;
  if (run.count == 0) return run;
  run.first += skipped * period[axis];
  run.pixel += skipped * advance[axis];
  return run;
}

Run Geometry::with_tap(int axis, int64_t tap, Range range) const {
  Run found = {.count = 0, .tap = tap};
  for (const Run& whole : runs[axis]) {
    if (tap < whole.tap || tap >= whole.tap + whole.taps) continue;
    const Run run = clipped(axis, whole, range);
    if (found.count == 0) {
      found.first = run.first;
      found.pixel = run.pixel + (tap - run.tap) * run.pixel_step;
    }
    found.count += run.count;
  }
  return found;
}

Box Geometry::input_box(const Box& box) const {
  Box read;
  for (int axis = 0; axis < 4; ++axis) {
    int64_t low = in[axis];
    int64_t high = -1;
    for (const Run& whole : runs[axis]) {
      const Run run = clipped(axis, whole, box[axis]);
      if (run.count == 0 || run.taps == 0) continue;
      const int64_t across = (run.taps - 1) * run.pixel_step;
      low = std::min(low, run.pixel + std::min<int64_t>(across, 0));
      high = std::max(high, run.pixel + (run.count - 1) * advance[axis] + std::max<int64_t>(across, 0));
    }
    if (high < 0) return {};
    read[axis] = {low, high + 1 - low};
  }
  return read;
}

Regions::Regions(const Geometry& geometry, const Axes& steps, const FilterLayout& layout, int64_t max_pixels,
                 Scratch& scratch)
    : geometry_(&geometry),
      steps_(steps),
      numbering_(dense_steps(geometry.out)),
      channels_(layout.channels),
      joins_taps_(!layout.is_depthwise),
      regions_(scratch.take<Region>(max_pixels)),
      offsets_(scratch.take<int64_t>(max_pixels)),
      numbers_(scratch.take<int64_t>(max_pixels)) {}

void Regions::list(const Box& box, int64_t origin) {
  count_ = 0;
  listed_ = 0;
  std::array<const Run*, 4> runs = {};
  std::array<Run, 4> parts;
  const auto for_each_run = [&](int axis, auto visit) {
    for (const Run& run : geometry_->runs[axis]) {
      runs[axis] = &run;
      parts[axis] = geometry_->clipped(axis, run, box[axis]);
      if (parts[axis].count > 0) visit();
    }
  };
  for_each_run(0, [&] {
    for_each_run(1, [&] { for_each_run(2, [&] { for_each_run(3, [&] { add(runs, parts, origin); }); }); });
  });
}

void Regions::add(const std::array<const Run*, 4>& runs, const std::array<Run, 4>& parts, int64_t origin) {
  const bool has_terms = std::ranges::min(parts, {}, &Run::taps).taps > 0;
  int64_t offset = has_terms ? -origin : 0;
  int64_t number = 0;
  Axes reads = {};
  Axes writes = {};
  for (int axis = 0; axis < 4; ++axis) {
    offset += has_terms ? parts[axis].pixel * steps_[axis] : 0;
    number += parts[axis].first * numbering_[axis];
    if (parts[axis].count == 1) continue;
    reads[axis] = has_terms ? geometry_->advance[axis] * steps_[axis] : 0;
    writes[axis] = geometry_->period[axis] * numbering_[axis];
  }
  const int64_t first = listed_;
  for (int64_t n = 0; n < parts[0].count; ++n) {
    for (int64_t d = 0; d < parts[1].count; ++d) {
      for (int64_t h = 0; h < parts[2].count; ++h, listed_ += parts[3].count) {
        int64_t* offsets = offsets_ + listed_;
        int64_t* numbers = numbers_ + listed_;
        const int64_t read = offset + n * reads[0] + d * reads[1] + h * reads[2];
        const int64_t written = number + n * writes[0] + d * writes[1] + h * writes[2];
        for (int64_t w = 0, count = parts[3].count; w < count; ++w) {
          offsets[w] = read + w * reads[3];
          numbers[w] = written + w * writes[3];
        }
      }
    }
  }
  regions_[count_++] = {{first, listed_ - first}, runs};
}

int64_t Regions::segments(const Region& region, Range terms, Segment* to) const {
  const Run& depths = *region.runs[1];
  const Run& rows = *region.runs[2];
  const Run& columns = *region.runs[3];
  const Axes& kernel = geometry_->kernel;
  const int64_t term_step = columns.tap_step * channels_;
  int64_t count = 0;
  for (int64_t d = 0; d < depths.taps; ++d) {
    for (int64_t h = 0; h < rows.taps; ++h) {
      const int64_t row = (depths.tap + d * depths.tap_step) * kernel[2] + rows.tap + h * rows.tap_step;
      const int64_t row_term = (row * kernel[3] + columns.tap) * channels_;
      const int64_t row_offset = d * depths.pixel_step * steps_[1] + h * rows.pixel_step * steps_[2];
      if (row_term >= terms.end()) return count;
      const bool skips = term_step > 0 && terms.first > row_term;
      for (int64_t w = skips ? (terms.first - row_term) / term_step : 0; w < columns.taps; ++w) {
        const int64_t term = row_term + w * term_step;
        if (term >= terms.end()) return count;
        const int64_t first = std::max(term, terms.first);
        const Segment next = {row_offset + w * columns.pixel_step * steps_[3] + (first - term), first,
                              std::min(term + channels_, terms.end()) - first};
        if (next.count <= 0) continue;
        if (joins_taps_) {
          count = append(to, count, next);
        } else {
          to[count++] = next;
        }
      }
    }
  }
  return count;
}

}  // namespace tops::cpu::conv
