#include "properties/mutations.h"

#include <algorithm>
#include <cfloat>

#include "client/handles.h"

namespace tops::conformance {
namespace {

constexpr int64_t kMaxElements = 4000;
constexpr int64_t kMaxRank = 16;

constexpr int64_t power(int exponent) { return int64_t{1} << exponent; }

constexpr auto kExtents = std::to_array<int64_t>({0, 0, 1, 1, 2, 3, 4, 5, 6, 8, 17, 33});
constexpr auto kHuge = std::to_array<int64_t>({power(31), power(32) + 2, power(40), power(48) + 6, power(56),
                                               power(60), power(61), power(62), INT64_MAX - 1, INT64_MAX});
constexpr auto kOrdinaryReals = std::to_array<double>({0, -0.0, 1, -1, 0.5, 0.25, 2, 3, -0.75});
constexpr auto kExtremeReals =
    std::to_array<double>({NAN, HUGE_VAL, -HUGE_VAL, DBL_MAX, -DBL_MAX, DBL_TRUE_MIN, FLT_MAX, FLT_MIN, 1e-60,
                           1e60, 0x1p63, 65536});

// ---- Arrays ----------------------------------------------------------------------------------------------

// Unchanged if that would make it large.
Array resized(const Array& array, const Shape& shape, Random& random) {
  Real elements = 1;
  for (const int64_t extent : shape) elements *= std::max<int64_t>(extent, 1);
  if (elements > kMaxElements) return array;
  if (array.bits.empty()) return random.array(array.dtype, shape, Values::Grid);
  std::vector<Bits> bits(count(shape) * part_count(array.dtype));
  for (Bits& element : bits) element = random.pick(array.bits);
  return from_bits(array.dtype, shape, bits);
}

tops_dtype any_type(Random& random) {
  return one_in(20, random) ? random.pick(kStorageTypes) : random.pick(kAllTypes);
}

Array retyped(const Array& array, tops_dtype dtype, Random& random) {
  const auto is_small = [](Real value) { return std::abs(value) < 1000; };
  const bool keeps_values =
      part_count(dtype) == part_count(array.dtype) && std::ranges::all_of(array.values, is_small);
  return keeps_values ? from_values(dtype, array.shape, array.values)
                      : random.array(dtype, array.shape, Values::Ordinary);
}

Array any_scalar(Random& random) {
  const tops_dtype dtype = random.pick(std::array{TOPS_BOOL, TOPS_INT64, TOPS_UINT64, TOPS_FLOAT64});
  return scalar(dtype, one_in(3, random) ? random.pick(special_values(dtype).values) : random.below(7) - 2);
}

// ---- Attributes ------------------------------------------------------------------------------------------

int64_t any_integer(Random& random) {
  if (!one_in(3, random)) return one_in(4, random) ? random.below(41) - 20 : random.below(6) - 1;
  return one_in(8, random) ? INT64_MIN : random.pick(kHuge) * (one_in(4, random) ? -1 : 1);
}

Shape any_list(const Attr* old, Random& random) {
  if (old != nullptr && !old->list.empty() && one_in(2, random)) {
    Shape list = old->list;
    list[random.below(std::ssize(list))] = any_integer(random);
    return list;
  }
  if (one_in(10, random))
    return Shape(random.pick(std::array{15, 16, 17, 33, 65536, 65537}), random.below(3));
  Shape list(random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 4, 6}));
  for (int64_t& value : list) value = any_integer(random);
  return list;
}

double any_real(Random& random) {
  return one_in(2, random) ? random.pick(kOrdinaryReals) : random.pick(kExtremeReals);
}

std::vector<double> any_reals(const Attr* old, Random& random) {
  const Shape whole = any_list(nullptr, random);
  std::vector<double> list(whole.begin(), whole.end());
  if (old != nullptr && !old->reals.empty() && one_in(2, random)) list = old->reals;
  if (!list.empty()) list[random.below(std::ssize(list))] = any_real(random);
  return list;
}

// Where the library takes one type for another, the field that a reference reads is set too.
Attr any_value(const tops_attr_info& info, const Attr* old, Random& random) {
  const auto type =
      static_cast<tops_attr_type>(one_in(8, random) ? 1 + random.below(TOPS_ATTR_FLOATS + 1) : info.type);
  Attr attr{info.name, type, type == TOPS_ATTR_BOOL ? random.below(2) : any_integer(random)};
  if (type == TOPS_ATTR_DTYPE && !one_in(8, random)) attr.integer = any_type(random);
  attr.real = static_cast<double>(attr.integer);
  attr.list = type == TOPS_ATTR_INTS ? any_list(old, random) : Shape{attr.integer};
  attr.reals.assign(attr.list.begin(), attr.list.end());
  if (type == TOPS_ATTR_FLOAT) attr.reals = {attr.real = any_real(random)};
  if (type == TOPS_ATTR_FLOATS) attr.reals = any_reals(old, random);
  if (type != TOPS_ATTR_STRING) return attr;
  attr.integer = any_type(random);
  attr.string = info.choice_count > 0 ? info.choices[random.below(info.choice_count)]
                                      : tops_dtype_name(static_cast<tops_dtype>(attr.integer));
  if (one_in(8, random)) attr.string = random.pick(std::array<const char*, 3>{nullptr, "", "\xff%s\n"});
  return attr;
}

// ---- Problems --------------------------------------------------------------------------------------------

class Mutator {
 public:
  Mutator(Mutant& mutant, Random& random)
      : mutant_(mutant),
        inputs_(mutant.problem.inputs),
        attrs_(mutant.problem.attrs),
        op_(client::find_op(mutant.problem.op)),
        info_(*tops_op_describe(op_)),
        random_(random) {}

  void mutate() {
    constexpr std::array kChanges = {
        &Mutator::change_slot,      &Mutator::change_shape,  &Mutator::change_extent_everywhere,
        &Mutator::add_axes,         &Mutator::change_kind,   &Mutator::change_type,
        &Mutator::change_all_types, &Mutator::change_element};
    // The more attributes, the more of the changes are to them.
    if (random_.below(info_.attr_count + 4) < info_.attr_count) return change_attr();
    (this->*random_.pick(kChanges))();
  }

  // Mostly beside an empty axis, since only then can the call be made.
  void stretch() {
    if (!one_in(4, random_)) replace_extent(any_extent(), 0);
    const int64_t extent = any_extent();
    if (extent <= 0) return;
    mutant_.stretched = extent;
    mutant_.huge = random_.pick(kHuge);
  }

 private:
  template <class Change> void change_one(Change change) {
    if (inputs_.empty()) return;
    Array& input = inputs_[random_.below(std::ssize(inputs_))];
    if (input) input = change(input, random_);
  }

  template <class Change> void change_tensors(Change change) {
    for (Array& input : inputs_) {
      if (input && !input.is_scalar) input = change(input);
    }
  }

  // -1 if none is found.
  int64_t any_extent() {
    const Shape shape = inputs_.empty() ? Shape{} : random_.pick(inputs_).shape;
    return shape.empty() ? -1 : random_.pick(shape);
  }

  void replace_extent(int64_t from, int64_t to) {
    change_tensors([&](const Array& input) {
      Shape shape = input.shape;
      std::ranges::replace(shape, from, to);
      return shape == input.shape ? input : resized(input, shape, random_);
    });
  }

  void change_slot() {
    const size_t slot = random_.below(std::max(info_.input_count, client::count_of(inputs_)) + 1);
    inputs_.resize(std::max(inputs_.size(), slot + 1));
    const Array other = random_.pick(inputs_);
    inputs_[slot] = one_in(2, random_) ? Array() : other ? other : any_scalar(random_);
  }

  void change_shape() { change_one(with_other_shape); }
  void change_type() { change_one(with_other_type); }
  void change_element() { change_one(with_odd_element); }

  void change_extent_everywhere() {
    const int64_t from = any_extent();
    replace_extent(from, random_.pick(kExtents));
  }

  // Up to the greatest rank, or just past it.
  void add_axes() {
    int64_t rank = 0;
    for (const Array& input : inputs_) rank = std::max(rank, std::ssize(input.shape));
    const int64_t more =
        one_in(3, random_) ? 1 : std::max<int64_t>(kMaxRank + 1 - random_.below(4) - rank, 0);
    const int64_t place = random_.pick(std::array<int64_t, 3>{0, 2, kMaxRank});
    const int64_t extent = 1 + random_.below(2);
    change_tensors([&](const Array& input) {
      Shape shape = input.shape;
      const auto first = shape.insert(shape.begin() + std::min(place, std::ssize(shape)), more, 1);
      if (more > 0) *first = extent;
      return resized(input, shape, random_);
    });
  }

  void change_kind() {
    change_one([](const Array& input, Random& random) {
      return input.is_scalar && one_in(2, random) ? from_bits(input.dtype, {}, input.bits)
                                                  : any_scalar(random);
    });
  }

  void change_all_types() {
    const tops_dtype from = mutant_.problem.input(0).dtype;
    const tops_dtype to = any_type(random_);
    change_tensors(
        [&](const Array& input) { return input.dtype == from ? retyped(input, to, random_) : input; });
  }

  void change_attr() {
    const tops_attr_info& info = *tops_op_attr(op_, static_cast<int32_t>(random_.below(info_.attr_count)));
    Attr attr = any_value(info, mutant_.problem.attr(info.name), random_);
    if (one_in(50, random_)) attr.name = "no_such_attribute";
    if (!one_in(50, random_))
      std::erase_if(attrs_, [&](const Attr& old) { return std::string_view(old.name) == info.name; });
    if (one_in(8, random_)) return;
    attrs_.push_back(attr);
    // Huge sizes often pass only together, as a kernel does with its padding.
    const tops_attr_info& other = *tops_op_attr(op_, static_cast<int32_t>(random_.below(info_.attr_count)));
    if (other.type != attr.type || mutant_.problem.attr(other.name) != nullptr || one_in(2, random_)) return;
    attr.name = other.name;
    if (attr.type == TOPS_ATTR_INTS && !attr.list.empty() && attr.list[0] > 0)
      attr.list[0] -= random_.below(2);
    attrs_.push_back(attr);
  }

  Mutant& mutant_;
  Arrays& inputs_;
  Attrs& attrs_;
  const tops_op* op_;
  const tops_op_info& info_;
  Random& random_;
};

}  // namespace

Shape Mutant::shown(Shape shape) const {
  std::ranges::replace(shape, stretched, huge);
  return shape;
}

Mutant mutated(const Problem& problem, Random& random) {
  Mutant mutant{problem};
  Mutator mutator(mutant, random);
  for (int left = random.pick(std::array{0, 1, 1, 1, 2, 2, 3, 8}); left > 0; --left) mutator.mutate();
  if (one_in(6, random)) mutator.stretch();
  return mutant;
}

Array with_other_shape(const Array& array, Random& random) {
  Shape shape = array.shape;
  const int64_t change = shape.empty() ? 0 : random.below(6);
  const auto axis = shape.begin() + random.below(std::ssize(shape) + (change == 0 ? 1 : 0));
  if (change == 0) {
    shape.insert(axis, random.pick(kExtents));
  } else if (change == 1) {
    shape.erase(axis, one_in(3, random) ? shape.end() : axis + 1);
  } else if (change == 2) {
    std::swap(*axis, shape.back());
  } else {
    *axis = change == 3 ? *axis + 1 : random.pick(kExtents);
  }
  return resized(array, shape, random);
}

Array with_other_type(const Array& array, Random& random) { return retyped(array, any_type(random), random); }

Array with_odd_element(const Array& array, Random& random) {
  if (array.bits.empty() || is_storage(array.dtype)) return array;
  Array changed = array;
  const int64_t at = random.below(std::ssize(array.bits));
  const Real beyond =
      one_in(2, random) ? std::ranges::max(array.values) + 1 : std::ranges::min(array.values) - 1;
  changed.bits[at] = one_in(2, random) ? encode(array.dtype, beyond)
                                       : random.pick(special_values(part_type(array.dtype)).bits);
  changed.values[at] = decode(array.dtype, changed.bits[at]);
  return changed;
}

}  // namespace tops::conformance
