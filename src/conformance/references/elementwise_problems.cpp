// The types, shapes and values on which every elementwise op is tried.
#include <utility>

#include "conformance/references/elementwise.h"

namespace tops::conformance {
namespace {

std::vector<Shape> small_shapes() {
  return {{},     {0},     {3, 0, 2}, {1},      {7},       {67},
          {1031}, {37, 3}, {2, 19},   {33, 35}, {5, 7, 9}, {2, 1, 2, 1, 1, 3, 1, 2, 1, 1, 2, 1, 2, 1, 1, 3}};
}

// Enough elements for several threads, as one long row, as short rows, and as blocks of a transpose.
std::vector<Shape> big_shapes() { return {{200003}, {50021, 3}, {389, 521}}; }

// Operand i takes shape i of one of these lists.
std::vector<std::vector<Shape>> broadcast_shapes() {
  return {{{33, 1}, {1, 35}, {}},  {{9, 35}, {35}, {9, 1}}, {{37, 3}, {37, 1}, {3}},
          {{3}, {701, 3}, {1, 1}}, {{}, {67}, {1}},         {{4, 1, 5}, {3, 1}, {4, 3, 1}},
          {{0, 1}, {3}, {1}},      {{1, 1}, {1}, {1, 1, 1}}};
}

Arrays sample_scalars() {
  Arrays scalars = {scalar(TOPS_BOOL, 1), scalar(TOPS_UINT64, 3), scalar(TOPS_UINT64, highest(TOPS_UINT64))};
  for (const Real value : Reals{0, 2, -1, 300, 2049, 0x1p60L + 1, lowest(TOPS_INT64)}) {
    scalars.push_back(scalar(TOPS_INT64, value));
  }
  for (const Real value : Reals{0.1L, -Real{0}, -1.5, 0x1p60L, 1e-60L, -kInf, kNan}) {
    scalars.push_back(scalar(TOPS_FLOAT64, value));
  }
  return scalars;
}

class ProblemGenerator {
 public:
  ProblemGenerator(Plan& plan, const Formula& formula, int64_t share)
      : plan_(plan), formula_(formula), share_(share), arity_(tops_op_describe(plan.op())->input_count) {}

  void add_problems() {
    plan_.adapt_with(formula_.adapt);
    for (const tops_dtype type : kAllTypes) {
      special(type);
      if (formula_.approximates() && is_float(type)) sweep(type);
      shapes(type);
      if (arity_ == 1) continue;
      broadcasts(type);
      optional_slots(type);
      scalars(type);
      for (const tops_dtype other : kAllTypes) mixed(type, other);
    }
    scalars_alone();
    big();
    smooth();
    plan_.adapt_with(nullptr);
  }

 private:
  Problem problem(Arrays inputs, Gradients gradients = Gradients::Analytic) const {
    return {.attrs = formula_.attrs, .inputs = std::move(inputs), .gradients = gradients};
  }

  Problem filled(Random& random, tops_dtype type, const std::vector<Shape>& shapes, Values values) const {
    Arrays inputs;
    for (size_t slot = 0; slot < arity_; ++slot) {
      inputs.push_back(random.array(type, shapes[slot % shapes.size()], values));
    }
    return problem(std::move(inputs));
  }

  // Every special value of the first type against every one of the last. A middle operand is random.
  Problem crossed(Random& random, tops_dtype first, tops_dtype last) const {
    Array column = special_values(first);
    const Array& row = special_values(last);
    const Shape shape = {column.shape[0], row.shape[0]};
    column.shape.push_back(1);
    Arrays inputs = {tiled(column, shape), tiled(row, shape)};
    if (arity_ == 3) inputs.insert(inputs.begin() + 1, random.array(first, shape, Values::Special));
    return problem(std::move(inputs), first == last ? Gradients::Analytic : Gradients::None);
  }

  void special(tops_dtype type) {
    if (arity_ > 1) {
      const auto make = [&](Random& random) { return crossed(random, type, type); };
      type == TOPS_FLOAT32 ? plan_.always(make) : plan_.add(make);
      return;
    }
    plan_.always([&](Random&) { return problem({special_values(type)}); });
    plan_.add([&](Random& random) { return problem({rounding_traps(type, random)}); });
    if (size_of(type) <= 2) plan_.add_big([&](Random&) { return problem({every_pattern(type)}); });
  }

  // The domain, the far reaches of an exponential, and every binade.
  void sweep(tops_dtype type) {
    const auto swept = [&](int64_t count) {
      return [this, type, count](Random& random) {
        Arrays inputs;
        for (size_t slot = 0; slot < arity_; ++slot) {
          Array input = random.between(type, {count}, formula_.domain.low, formula_.domain.high);
          for (int64_t i = 0; i < count; i += 2) {
            const int reach = std::array{4, 7, 10, 19}[random.below(4)];
            input.bits[i] = i % 4 == 0 ? random.next() >> (64 - 8 * size_of(type))
                                       : encode(type, random.symmetric() * bit(reach));
          }
          inputs.push_back(from_bits(type, {count}, input.bits));
        }
        return problem(std::move(inputs));
      };
    };
    if (size_of(type) < 4) return plan_.add(swept(1000));
    plan_.always(swept(1000));
    plan_.add_big(swept(30000));
  }

  void shapes(tops_dtype type) {
    for (const Shape& shape : small_shapes()) {
      const auto make = [&](Random& random) {
        Problem made = filled(random, type, {shape}, Values::Special);
        made.all_layouts = true;
        if (!shape.empty()) made.batches = {{bit(arity_) - 1}};
        return made;
      };
      plan_.add(make, share_);
    }
    for (const Shape& stored : std::vector<Shape>{{}, {21}, {6, 1}}) {
      const auto make = [&](Random& random) {
        Problem made = filled(random, type, {{6, 21}}, Values::Special);
        Array& input = made.inputs[random.below(std::ssize(made.inputs))];
        input = expanded(random.array(type, stored, Values::Special), {6, 21});
        made.all_layouts = true;
        return made;
      };
      plan_.add(make, share_);
    }
  }

  void broadcasts(tops_dtype type) {
    for (const std::vector<Shape>& shapes : broadcast_shapes()) {
      const auto make = [&](Random& random) {
        Problem made = filled(random, type, shapes, random.below(3) == 0 ? Values::Grid : Values::Ordinary);
        made.all_layouts = random.below(3) == 0;
        return made;
      };
      plan_.add(make, share_);
    }
  }

  void optional_slots(tops_dtype type) {
    uint64_t optional = 0;
    for (int32_t slot = 0; slot < tops_op_describe(plan_.op())->input_count; ++slot) {
      if ((tops_op_input(plan_.op(), slot)->flags & TOPS_SLOT_OPTIONAL) != 0) optional |= bit(slot);
    }
    for (uint64_t absent = optional; absent != 0; absent = (absent - 1) & optional) {
      plan_.add([&](Random& random) {
        Problem made = filled(random, type, {{9, 43}}, Values::Special);
        for (size_t slot = 0; slot < arity_; ++slot) {
          if (has_bit(absent, slot)) made.inputs[slot] = {};
        }
        return made;
      });
    }
  }

  // With three operands, the first stays a tensor and either or both of the others are scalars.
  void scalars(tops_dtype type) {
    for (const Array& number : scalars_) {
      for (const size_t slot : {arity_ - 2, arity_ - 1}) {
        const auto make = [&](Random& random) {
          Problem made = filled(random, type, {special_values(type).shape}, Values::Special);
          made.inputs[arity_ == 2 ? 1 - slot : 0] = special_values(type);
          made.inputs[slot] = number;
          if (arity_ == 3 && random.below(2) == 0) made.inputs[3 - slot] = random.pick(scalars_);
          return made;
        };
        plan_.add(make, share_);
      }
    }
  }

  void scalars_alone() {
    for (const Array& number : scalars_) {
      const auto make = [&](Random& random) {
        Arrays inputs = {number};
        while (inputs.size() < arity_) inputs.push_back(random.pick(scalars_));
        return problem(std::move(inputs));
      };
      plan_.add(make);
    }
  }

  void mixed(tops_dtype first, tops_dtype last) {
    if (first == last) return;
    plan_.add_big([&](Random& random) { return crossed(random, first, last); }, share_);
    const auto make = [&](Random& random) {
      Problem made = filled(random, first, {{5, 43}}, Values::Ordinary);
      Array& input = made.inputs[1 + random.below(std::ssize(made.inputs) - 1)];
      input = random.array(last, random.below(2) == 0 ? Shape{5, 43} : Shape{43}, Values::Ordinary);
      return made;
    };
    plan_.add(make, share_);
  }

  void big() {
    for (const Shape& shape : big_shapes()) {
      const auto make = [&](Random& random) {
        const tops_dtype type = random.below(2) == 0 ? random.pick(kFloatTypes) : random.pick(kAllTypes);
        return filled(random, type, {shape}, Values::Ordinary);
      };
      plan_.add_big(make, share_);
    }
    if (arity_ == 1) return;
    plan_.add_big(
        [&](Random& random) {
          return filled(random, TOPS_FLOAT32, {{389, 521}, {521}, {389, 1}}, Values::Ordinary);
        },
        share_);
  }

  void smooth() {
    for (const std::vector<Shape>& shapes :
         std::vector<std::vector<Shape>>{{{3, 7}}, {{2, 1, 5}, {3, 1}, {5}}}) {
      plan_.always([&](Random& random) {
        Problem made = filled(random, TOPS_FLOAT64, shapes, Values::Ordinary);
        for (Array& input : made.inputs) {
          if (formula_.approximates())
            input = random.between(TOPS_FLOAT64, input.shape, formula_.domain.low, formula_.domain.high);
        }
        made.gradients = Gradients::Differences;
        return made;
      });
    }
  }

  Plan& plan_;
  const Formula& formula_;
  int64_t share_;
  size_t arity_;
  Arrays scalars_ = sample_scalars();
};

}  // namespace

void add_elementwise_problems(Plan& plan, const Formula& formula, int64_t share) {
  ProblemGenerator(plan, formula, share).add_problems();
}

}  // namespace tops::conformance
