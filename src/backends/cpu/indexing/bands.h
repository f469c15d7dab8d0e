// The walk that gathers and scatters share. The table is the operand that is indexed, and the list has an
// element for each index. A line is the elements along the indexed axis, and a band is some neighbouring
// lines.
#pragma once

#include "backends/cpu/simd/elements.h"
#include "backends/cpu/simd/gather.h"
#include "base/function_ref.h"
#include "layout/lines.h"
// It needs the primitives.
#include "formula/indices.h"

namespace tops::cpu {

struct Band {
  // The lines lie on two axes, and the indices on the third.
  enum Axis { kOuter, kInner, kAlong };
  using PerAxis = std::array<int64_t, 3>;

  struct Operand {
    std::byte* data;
    PerAxis strides;
  };

  // Calls visit(element of the table, that of the list, the element's offset in a table with `other`
  // strides). Each line is visited from its first index to its last.
  template <class Element, class Item, class Visit>
  void for_each(Visit visit, const PerAxis& other = {}) const;

  Operand table;
  Operand indices;
  Operand list;
  PerAxis extents;
  int64_t table_extent;
  std::array<Axis, 3> order;  // of the loops, from the outermost
};

// All the bands of a call.
class Bands {
 public:
  // `shape` is the list's, to which the indices broadcast.
  Bands(const tops_operand& table, const tops_operand& indices, const tops_operand& list, const Dims& shape,
        int axis);

  // Whether neighbouring lines are closer in memory than a line's own elements, and how many there are then.
  int64_t row_width() const { return has_rows_ ? whole_.extents[Band::kInner] : 1; }
  bool rows_share_indices() const { return whole_.indices.strides[Band::kInner] == 0; }

  // Cuts bands of whole lines: as many as fit the cache if each takes `length` elements, but no more than
  // `max_width` on the inner axis, or `max_lines` in all.
  void cut(int64_t threads, int64_t length, int64_t max_width, int64_t max_lines);
  // Cuts bands of one row each, or a part of one.
  void cut_rows(int64_t threads, int64_t max_width);
  // For a gather, in which the lines can be cut too.
  void cut_lines_too();

  int64_t count() const { return outer_count_ * pieces_[0] * pieces_[1] * pieces_[2]; }
  int64_t lines_in_band() const { return sizes_[Band::kOuter] * sizes_[Band::kInner]; }
  // What the work counts as, for parallel_ranges.
  int64_t bytes() const { return bytes_; }
  Band operator[](int64_t index) const;

 private:
  void set_sizes(const Band::PerAxis& sizes);

  LoopNest outer_;
  int64_t outer_count_;
  Band whole_;
  std::array<int, 3> element_sizes_;
  Band::PerAxis sizes_;
  Band::PerAxis pieces_;
  int64_t bytes_;
  bool has_rows_;
};

// Visits the bands of a scatter on the call's threads. A band has whole lines, so one thread applies all the
// updates of an element.
void for_each_scattered_band(Call call, const tops_operand& table, const tops_operand& indices,
                             const tops_operand& list, const Dims& shape,
                             FunctionRef<void(const Band&)> visit);

template <class Element, class Item, class Visit>
[[gnu::flatten]] void Band::for_each(Visit visit, const PerAxis& other) const {
  struct Level {
    int64_t extent, table, indices, list, other;
  };
  const auto level = [&](Axis axis) {
    return Level{extents[axis], axis == kAlong ? 0 : table.strides[axis], indices.strides[axis],
                 list.strides[axis], axis == kAlong ? 0 : other[axis]};
  };
  const Level a = level(order[0]);
  const Level b = level(order[1]);
  const Level c = level(order[2]);
  const auto nest = [&, band = *this](auto inner) {
    for (int64_t i = 0; i < a.extent; ++i) {
      auto* elements = reinterpret_cast<Element*>(band.table.data) + i * a.table;
      const auto* at = reinterpret_cast<const int64_t*>(band.indices.data) + i * a.indices;
      auto* items = reinterpret_cast<Item*>(band.list.data) + i * a.list;
      for (int64_t j = 0; j < b.extent; ++j)
        inner(elements + j * b.table, at + j * b.indices, items + j * b.list, i * a.other + j * b.other);
    }
  };
  const int64_t extent = table_extent;
  const int64_t stride = table.strides[kAlong];
  const int64_t other_stride = other[kAlong];
  if (c.indices == 0 && c.table == 1 && c.list == 1 && c.extent >= 16) {
    return nest([=](Element* elements, const int64_t* at, Item* items, int64_t offset) {
      const int64_t position = formula::wrapped_index(*at, extent);
      for (int64_t k = 0; k < c.extent; ++k)
        visit(elements[position * stride + k], items[k], offset + position * other_stride + k * c.other);
    });
  }
  nest([=](Element* elements, const int64_t* at, Item* items, int64_t offset) {
    for (int64_t k = c.extent; k > 0;
         --k, elements += c.table, at += c.indices, items += c.list, offset += c.other) {
      const int64_t position = formula::wrapped_index(*at, extent);
      visit(elements[position * stride], *items, offset + position * other_stride);
    }
  });
}

}  // namespace tops::cpu
