// The sums of a weight's gradient: for each output channel and term, a sum over the pixels.
//
// The pixels are cut into boxes, and the boxes into parts that have sums of their own (split-K). Both decide
// the rounding, so they follow from the shapes alone.
#pragma once

#include "backends/cpu/conv/micro_kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu::conv {

// A part's sums are a matrix. A dense one has a row for each output channel of all groups, and a column for
// each term. A depthwise one has a row for each tap, and a column for each channel. A task sums one block of
// it.
template <class T> struct WeightSums {
  int64_t blocks() const { return groups.count() * rows.count() * columns.count(); }
  Strided<T> part(int64_t index) const { return sums.at(index * layout.groups * rows.extent, 0); }

  const Geometry& geometry;
  const FilterLayout& layout;
  const T* x;
  Axes steps;
  const gemm::Rows& g;
  Boxes boxes;
  // If it is not 0, all the taps share one panel of the input pixels that a box reads: at most so many.
  int64_t shared_pixels = 0;
  Split groups = {};   // a block of several has all their rows
  Split rows = {};     // of a group
  Split columns = {};  // if the taps share a panel, of one tap; a block has those of every tap
  Split parts = {};
  Strided<T> sums = {};
};

template <class T> void add_up(Call call, const WeightSums<T>& job);

}  // namespace tops::cpu::conv
