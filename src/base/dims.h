// Shapes and strides, held without allocation.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/error.h"

namespace tops {

inline constexpr int kMaxRank = 16;

class Dims {
 public:
  // Entries past the rank stay uninitialised: several of these are made on every call.
  Dims() {}  // NOLINT(modernize-use-equals-default)
  Dims(const int64_t* values, int64_t rank) {
    for (int64_t i = 0; i < rank; ++i) push_back(values[i]);
  }
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), std::ssize(values)) {}
  static Dims filled(int rank, int64_t value) {
    Dims dims;
    for (int i = 0; i < rank; ++i) dims.push_back(value);
    return dims;
  }

  int rank() const { return rank_; }
  const int64_t* data() const { return values_.data(); }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t& back() { return values_[rank_ - 1]; }
  int64_t back() const { return values_[rank_ - 1]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + rank_; }

  void push_back(int64_t value) {
    if (rank_ == kMaxRank) fail(TOPS_ERROR_SHAPE, "a tensor can have at most ", kMaxRank, " axes");
    values_[rank_++] = value;
  }
  void insert(int axis, int64_t value) {
    push_back(value);
    std::rotate(values_.begin() + axis, values_.begin() + rank_ - 1, values_.begin() + rank_);
  }

  void erase(int axis) {
    std::copy(values_.begin() + axis + 1, values_.begin() + rank_--, values_.begin() + axis);
  }
  void pop_back() { --rank_; }

  friend bool operator==(const Dims& a, const Dims& b) { return std::ranges::equal(a, b); }

 private:
  int rank_ = 0;
  std::array<int64_t, kMaxRank> values_;
};

// Writes "[2, 3]".
void append_to(std::string& text, const Dims& dims);

// Fails on a negative extent, or if the product of the nonzero extents overflows.
int64_t element_count(const Dims& shape);

Dims row_major_strides(const Dims& shape);

}  // namespace tops
