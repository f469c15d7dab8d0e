// Where an array's elements lie in memory, with guard bytes around and between them.
#pragma once

#include <span>
#include <vector>

#include "conformance/array.h"

namespace tops::conformance {

using Bytes = std::vector<uint8_t>;

enum class Order { RowMajor, ColumnMajor, LastAxisFirst };

// The default is contiguous and aligned to 64 bytes.
struct Layout {
  Order order = Order::RowMajor;
  uint64_t flips = 0;    // bit i reverses the axis that is i before the last
  int64_t step = 1;      // between the elements of a row
  int64_t padding = 0;   // elements left out after each row
  int64_t misalign = 0;  // elements by which the start is moved
  bool fenced = false;   // the last byte is followed by a page that cannot be read
};

enum class Results {
  Given,      // written to the caller's tensors
  Allocated,  // by the library
  InPlace     // over an operand, where the registry allows it
};

// The layouts of all the operands of a call.
struct Placement {
  const char* name = "";
  Layout first{};   // of the first tensor that is read
  Layout others{};  // of the rest of them
  Layout written{};
  Results results = Results::Given;
};

// Starts with the contiguous placement and the same one unaligned, which must give the same bits.
std::span<const Placement> placements();

// The bytes of a buffer that holds one array.
class Image {
 public:
  // Fills the guards with `filler`, and the elements too if `array` has none.
  Image(const Array& array, const Layout& layout, uint8_t filler);

  tops_dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  // The bytes before the element with all indices zero.
  int64_t origin() const { return origin_; }
  bool fenced() const { return fenced_; }
  const Bytes& bytes() const { return bytes_; }

  // The elements in a later state of the buffer.
  std::vector<Bits> elements(const Bytes& state) const;
  // Where a later state differs outside the elements, or "".
  std::string broken_guard(Bytes state) const;

 private:
  tops_dtype dtype_;
  Shape shape_;
  Shape strides_;
  int64_t origin_;
  bool fenced_;
  Indices offsets_;  // of the elements, in bytes
  Bytes bytes_;
};

}  // namespace tops::conformance
