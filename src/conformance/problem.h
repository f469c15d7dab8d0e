// A test case for an op (Problem), and the results that its reference expects (Exact).
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/array.h"

namespace tops::conformance {

// An attribute that owns its list. Names and strings are literals.
struct Attr {
  const char* name = "";
  tops_attr_type type = TOPS_ATTR_NONE;
  int64_t integer = 0;
  double real = 0;
  const char* string = nullptr;
  Shape list{};
  std::vector<double> reals{};
};

using Attrs = std::vector<Attr>;

Attr bool_attr(const char* name, bool value);
Attr int_attr(const char* name, int64_t value);
Attr float_attr(const char* name, double value);
Attr string_attr(const char* name, const char* value);
Attr dtype_attr(const char* name, tops_dtype value);
Attr list_attr(const char* name, const Shape& values);
Attr reals_attr(const char* name, const std::vector<double>& values);

// An axis of independent rows: leaving some out, with the strides kept, must not change the others.
struct Batch {
  uint64_t inputs = 1;  // the inputs that have the axis
  size_t input_axis = 0;
  size_t output_axis = 0;
};

enum class Gradients {
  None,        // the data is such that they are not defined, or other problems cover them
  Analytic,    // against the reference's derivative
  NotFinite,   // the same, with a few infinities and NaNs in the outputs' gradients
  Differences  // also against finite differences of its forward pass, if all floats are float64
};

struct Problem {
  const char* op = "";
  Attrs attrs{};
  Arrays inputs{};
  Array output{};  // no elements: the type and shape of an output from which the op takes them
  Gradients gradients = Gradients::Analytic;
  bool all_layouts = false;  // whether to try every layout, or only the contiguous one and one other
  std::vector<Batch> batches{};
  bool flushes = false;     // whether it is posed for a backend that flushes subnormals
  bool for_vendor = false;  // whether it is posed for a backend that calls a vendor's library

  // An absent Array for a slot past the last.
  const Array& input(size_t slot) const;
  // Null if omitted.
  const Attr* attr(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  // An entry of a list attribute. The index wraps, so a list of one entry serves every axis.
  int64_t entry(std::string_view name, size_t index, int64_t fallback) const;
  double real(std::string_view name, double fallback) const;
  std::string_view string(std::string_view name, std::string_view fallback) const;
  tops_dtype dtype(tops_dtype fallback) const { return static_cast<tops_dtype>(integer("dtype", fallback)); }
};

// The slot that holds an entry of the inputs: the last one for all of a variadic list.
const tops_slot_info* input_slot(const tops_op* op, int32_t entry);

// With zeros for the inputs that are subnormal in float32.
Problem without_subnormals(Problem problem);

// "clip(x=float32 [3], min=int64 scalar 0)"
std::string to_text(const Problem& problem);

// The exact value of an output or a gradient. A default one stands for a slot that has none.
struct Exact {
  tops_dtype dtype = TOPS_DTYPE_NONE;
  Shape shape{};
  Reals values{};
  // The magnitude at which each element's ULPs are taken; if empty, its value's. Terms that overflow leave an
  // element unspecified, and so does an infinite scale beside a finite value.
  Reals scales{};
  bool signed_zeros = false;  // whether a zero's sign is specified
  bool summed = false;        // whether `sum`'s bound is added, for broadcast axes or a loss's reduction
  bool no_tolerance = false;  // whether it must be exact, whatever the op's bound
  double vendor_ulps = 0;     // what the op's bound adds for a vendor's library
  bool may_flush = false;     // whether a subnormal may become 0, as on a backend that flushes them
  // What each element may be off by on top of the bound. Where that is infinite, the element must not be
  // finite.
  Reals margins{};
  // For an output that has many right answers: it says what is wrong with one, and `values` is not read.
  // Every layout and backend must still give the same answer.
  std::function<std::string(const Array&)> find_fault{};

  explicit operator bool() const { return dtype != TOPS_DTYPE_NONE; }
};

using Exacts = std::vector<Exact>;

// The sums' values, with their magnitudes as the scales.
Exact totals(tops_dtype dtype, const Shape& shape, const std::vector<Sum>& sums);

// A sum for each element of each input.
class GradientSums {
 public:
  explicit GradientSums(const Problem& problem);

  std::vector<Sum>& operator[](size_t slot) { return sums_[slot]; }
  // `summed` has a bit for each slot whose Exact says so.
  Exacts totals(uint64_t summed) const;

 private:
  const Problem& problem_;
  std::vector<std::vector<Sum>> sums_;
};

// Thrown by a reference for a problem that the library must refuse.
struct Refusal {
  const char* reason;
};

}  // namespace tops::conformance
