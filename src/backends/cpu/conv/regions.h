// Which terms each result of a convolution has, so that no kernel ever meets the padding.
//
// A *region* is a set of results whose terms have the same elements of the filter, called taps: the interior
// of the image, an edge or a corner, and in a strided transpose each phase of those. Within a region the
// terms lie at the same offsets from each result's first input pixel. A conv and its transpose differ only in
// these.
//
// A result's terms are numbered tap * channels + channel, whether or not they fall in the padding.
#pragma once

#include "backends/cpu/conv/filters.h"
#include "backends/cpu/parallel/range.h"
#include "backends/cpu/parallel/workers.h"
#include "ops/conv/geometry/convolution.h"

namespace tops::cpu::conv {

// An entry for the samples, and one for each of three spatial axes. Images of fewer have ones in front.
using Axes = std::array<int64_t, 4>;
using Box = std::array<Range, 4>;

// Of a tensor [batch, channels, ...].
Axes extents_of(const tops_operand& x);
Axes steps_of(const tops_operand& x);

// The strides of pixels that lie in row-major order, `pitch` elements apart.
Axes dense_steps(const Axes& extents, int64_t pitch = 1);

// The pixels from a box's first to its last, numbered in row-major order.
Range span_of(const Box& box, const Axes& extents);

// Cuts an image's pixels into boxes of about equal size, each a range in row-major order.
class Boxes {
 public:
  // At least `least` of them if there are so many pixels, and a multiple of `multiple` if that is cheap.
  Boxes(const Axes& extents, int64_t max_pixels, int64_t least = 1, int64_t multiple = 1);

  int64_t count() const { return outer_ * pieces_; }
  Box operator[](int64_t index) const;
  Axes largest() const;
  int64_t max_pixels() const;

 private:
  Axes extents_;
  int axis_ = 0;  // that is cut into pieces. A box has one index along those before it.
  int64_t pieces_ = 1;
  int64_t outer_ = 1;
};

// Results along one axis that have the same taps.
struct Run {
  int64_t first = 0;
  int64_t count = 1;
  int64_t pixel = 0;  // that the first of them reads for its first tap
  int64_t taps = 1;
  int64_t tap = 0;  // the first
  int64_t tap_step = 0;
  int64_t pixel_step = 0;  // from one tap to the next
};

// The runs of a product whose result is the features or the image. The other of the two is its input.
struct Geometry {
  Geometry(Call call, const ConvProduct& product);

  // The most input pixels along each axis that a box of so many results reads.
  Box max_input_box(const Axes& results) const;
  // The most that lie between the first and the last of those.
  int64_t max_input_span(const Axes& results) const { return span_of(max_input_box(results), in).count; }
  // The input pixels that a box of results reads. It is empty along every axis if there are none.
  Box input_box(const Box& box) const;

  // The part of a run in a range of results.
  Run clipped(int axis, Run run, Range range) const;
  // Of a range of features, those that have one tap inside the image, as a run of that tap alone.
  Run with_tap(int axis, int64_t tap, Range range) const;

  Axes in;
  Axes out;
  Axes kernel;
  Axes span;     // of a window
  Axes period;   // between the results of a run
  Axes advance;  // between the pixels that they read
  // Empty while the call is being prepared.
  std::array<std::span<const Run>, 4> runs;
};

// Terms that are neighbours both in the input and in the filters. A depthwise segment lies within one tap.
struct Segment {
  int64_t offset;  // in the input, from a result's first pixel
  int64_t term;
  int64_t count;
};

// Adds one to a list of `count`, as a part of the last if it goes on from that. Returns the new count.
inline int64_t append(Segment* list, int64_t count, Segment next) {
  Segment* last = count > 0 ? &list[count - 1] : nullptr;
  if (last != nullptr && last->term + last->count == next.term && last->offset + last->count == next.offset) {
    last->count += next.count;
    return count;
  }
  list[count] = next;
  return count + 1;
}

// The results of one box, listed region by region.
class Regions {
 public:
  struct Region {
    Range results;  // in the two lists
    std::array<const Run*, 4> runs;
  };

  // The input's pixels are `steps` apart.
  Regions(const Geometry& geometry, const Axes& steps, const FilterLayout& layout, int64_t max_pixels,
          Scratch& scratch);

  // Offsets in the input will count from its element `origin`.
  void list(const Box& box, int64_t origin);

  std::span<const Region> all() const { return {regions_, static_cast<size_t>(count_)}; }
  // For each result: the offset of its first input pixel, and its own number in row-major order.
  const int64_t* offsets() const { return offsets_; }
  const int64_t* numbers() const { return numbers_; }

  // Writes a region's segments among some terms, and returns how many there are: no more than the terms.
  int64_t segments(const Region& region, Range terms, Segment* to) const;

 private:
  void add(const std::array<const Run*, 4>& runs, const std::array<Run, 4>& parts, int64_t origin);

  const Geometry* geometry_;
  Axes steps_;
  Axes numbering_;
  int64_t channels_;
  bool joins_taps_;
  Region* regions_;
  int64_t* offsets_;
  int64_t* numbers_;
  int64_t count_ = 0;
  int64_t listed_ = 0;
};

}  // namespace tops::cpu::conv
