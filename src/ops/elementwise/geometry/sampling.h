// What random_integers and multinomial share between their ops and their kernels.
#pragma once

#include <bit>

#include "base/call.h"

namespace tops {

// The values of random_integers: low + 0, ..., low + span, in two's complement.
struct IntegerRange {
  // Fails if there are none, or the type does not hold them all.
  IntegerRange(Call call, tops_dtype dtype) {
    const bool has_both = call.input(1) != nullptr;
    const tops_operand& start = has_both ? *call.input(0) : *constant<0>();
    const tops_operand& end = *call.input(has_both ? 1 : 0);
    const __int128_t least = value_of(start);
    const __int128_t greatest = value_of(end) - (call.flag("endpoint") ? 0 : 1);
    const __int128_t limit = __int128_t{1} << traits(dtype).digits;
    if (least > greatest || greatest >= limit || least < (is_signed(dtype) ? -limit : 0)) {
      fail(TOPS_ERROR_ARGUMENT, "the range from ", text_of(least), " up to ",
           call.flag("endpoint") ? "and including " : "", text_of(value_of(end)),
           least > greatest ? " is empty" : concat(" does not fit ", dtype_name(dtype)));
    }
    low = static_cast<uint64_t>(least);
    span = static_cast<uint64_t>(greatest - least);
  }

  uint64_t low;
  uint64_t span;

 private:
  // Of a scalar of int64 or uint64.
  static __int128_t value_of(const tops_operand& x) {
    uint64_t bits = 0;
    std::memcpy(&bits, address_of(x), sizeof(bits));
    return is_signed(x.dtype) ? __int128_t{static_cast<int64_t>(bits)} : __int128_t{bits};
  }
  static std::string text_of(__int128_t x) {
    return x < 0 ? concat(static_cast<int64_t>(x)) : concat(static_cast<uint64_t>(x));
  }
};

struct Multinomial {
  explicit Multinomial(Call call)
      : weights(*call.input(0)),
        classes(weights.shape[weights.rank - 1]),
        samples(call.attr("num_samples").integer),
        is_race(!call.flag("replacement") && samples > 1) {}

  int64_t rows() const { return element_count({weights.shape, weights.rank - 1}); }
  // As many as keep a row's tickets below 2^62.
  int64_t ticket_bits() const {
    return 61 - static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(classes - 1)));
  }

  // Writes the classes of greatest rank in each row, and gives those ranks.
  const tops_operand& write_winners(Call call, const tops_operand& ranks, const tops_operand& out) const {
    const tops_operand* best = call.temporary(TOPS_INT64, shape_of(out));
    call.run("topk", std::array{&ranks}, std::array{best, &out},
             std::array{integer_attr("k", TOPS_ATTR_INT, samples)});
    return *best;
  }

  const tops_operand& weights;
  int64_t classes;
  int64_t samples;
  bool is_race;  // one sample needs none, since it does not matter whether it is replaced
};

}  // namespace tops
