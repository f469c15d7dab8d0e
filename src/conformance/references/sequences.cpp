// lstm, gru, causal_conv and gated_delta, one sample and one step at a time.
#include <algorithm>

#include "conformance/references/families.h"
#include "conformance/references/tape.h"

namespace tops::conformance {
namespace {

using Id = Tape::Id;
using Ids = Tape::Ids;

// One run of a problem. Its first input starts with the batch and the steps.
struct Run {
  Run(const Problem& given, size_t lengths_slot)
      : problem(given),
        lengths(given.input(lengths_slot)),
        batch(given.inputs[0].shape[0]),
        steps(given.inputs[0].shape[1]) {
    for (size_t slot = 0; slot < problem.inputs.size(); ++slot) {
      const Array& x = problem.inputs[slot];
      if (x && is_float(x.dtype) == (slot == lengths_slot))
        throw Refusal{"an input has the wrong kind of type"};
      inputs.push_back(tape.input(x));
    }
  }

  const Shape& shape(size_t slot) const { return problem.inputs[slot].shape; }
  // Zeros, if it is absent.
  Ids input(size_t slot, int64_t count = 0) const { return problem.input(slot) ? inputs[slot] : Ids(count); }
  int64_t length(int64_t sample) const {
    if (!lengths) return steps;
    return static_cast<int64_t>(
        std::clamp<Real>(lengths.values[sample % std::ssize(lengths.values)], 0, steps));
  }

  void add_output(tops_dtype dtype, const Shape& extents, const Ids& ids) {
    outputs.push_back(ids);
    results.push_back(tape.exact(dtype, extents, ids));
  }
  // It has the type of the input that it continues, if that is given.
  void add_state(size_t slot, tops_dtype otherwise, const Shape& extents, const Ids& ids) {
    add_output(problem.input(slot) ? problem.inputs[slot].dtype : otherwise, extents, ids);
  }

  const Problem& problem;
  const Array& lengths;
  int64_t batch;
  int64_t steps;
  Tape tape;
  std::vector<Ids> inputs;
  std::vector<Ids> outputs;
  Exacts results;
};

// ---- lstm and gru

enum RecurrentSlot : size_t {
  kX,
  kWeightIh,
  kWeightHh,
  kBiasIh,
  kBiasHh,
  kLengths,
  kHidden,
  kCell,
  kPeephole
};

class Recurrent {
 public:
  explicit Recurrent(Run& run)
      : run_(run),
        tape_(run.tape),
        is_lstm_(std::string_view(run.problem.op) == "lstm"),
        units_(run.shape(kWeightHh)[1]),
        hidden_(run.input(kHidden, run.batch * units_)),
        cell_(run.input(kCell, run.batch * units_)) {}

  void compute() {
    const int64_t features = run_.shape(kX)[2];
    Ids out(run_.batch * run_.steps * units_);
    for (int64_t sample = 0; sample < run_.batch; ++sample) {
      for (int64_t n = 0; n < run_.length(sample); ++n) {
        const int64_t step = run_.problem.integer("reverse", 0) != 0 ? run_.length(sample) - 1 - n : n;
        const int64_t row = sample * run_.steps + step;
        const Ids a = linear(kWeightIh, kBiasIh, run_.inputs[kX].data() + row * features);
        Id* hidden = hidden_.data() + sample * units_;
        is_lstm_ ? lstm_step(a, hidden, cell_.data() + sample * units_) : gru_step(a, hidden);
        std::copy_n(hidden, units_, out.begin() + row * units_);
      }
    }
    const tops_dtype type = run_.problem.inputs[kX].dtype;
    run_.add_output(type, {run_.batch, run_.steps, units_}, out);
    run_.add_state(kHidden, type, {run_.batch, units_}, hidden_);
    if (is_lstm_) run_.add_state(kCell, type, {run_.batch, units_}, cell_);
  }

 private:
  Ids linear(size_t weight, size_t bias, const Id* x) {
    const int64_t columns = run_.shape(weight)[1];
    Ids sums = run_.input(bias, run_.shape(weight)[0]);
    for (int64_t i = 0; i < std::ssize(run_.inputs[weight]); ++i)
      sums[i / columns] = tape_.add_product(sums[i / columns], run_.inputs[weight][i], x[i % columns]);
    return sums;
  }

  Id clipped(Id x) {
    const Real limit = run_.problem.real("clip", 0);
    return limit > 0 && std::abs(tape_.value(x)) > limit
               ? tape_.constant(std::copysign(limit, tape_.value(x)))
               : x;
  }

  void lstm_step(const Ids& a, Id* hidden, Id* cell) {
    const Ids b = linear(kWeightHh, kBiasHh, hidden);
    const Ids peephole = run_.input(kPeephole);
    for (int64_t unit = 0; unit < units_; ++unit) {
      const auto sum = [&](int64_t gate) {
        return tape_.add(a[gate * units_ + unit], b[gate * units_ + unit]);
      };
      const auto gate = [&](int64_t number, int64_t hole) {
        if (peephole.empty()) return tape_.sigmoid(clipped(sum(number)));
        return tape_.sigmoid(
            clipped(tape_.add_product(sum(number), peephole[hole * units_ + unit], cell[unit])));
      };
      const Id added = tape_.multiply(gate(0, 0), tape_.tanh(clipped(sum(2))));
      cell[unit] = tape_.add_product(added, gate(1, 1), cell[unit]);
      hidden[unit] = tape_.multiply(gate(3, 2), tape_.tanh(cell[unit]));
    }
  }

  void gru_step(const Ids& a, Id* hidden) {
    const bool resets_first = run_.problem.integer("linear_before_reset", 1) == 0;
    Ids b = linear(kWeightHh, kBiasHh, hidden);
    Ids gates;
    for (int64_t i = 0; i < 2 * units_; ++i) gates.push_back(tape_.sigmoid(clipped(tape_.add(a[i], b[i]))));
    Ids terms;
    for (int64_t unit = 0; unit < units_; ++unit)
      terms.push_back(tape_.multiply(gates[unit], resets_first ? hidden[unit] : b[2 * units_ + unit]));
    if (resets_first) b = linear(kWeightHh, kBiasHh, terms.data());
    for (int64_t unit = 0; unit < units_; ++unit) {
      const int64_t third = 2 * units_ + unit;
      const Id candidate = tape_.tanh(clipped(tape_.add(a[third], resets_first ? b[third] : terms[unit])));
      const Id kept = gates[units_ + unit];
      hidden[unit] = tape_.add_product(tape_.multiply(kept, hidden[unit]),
                                       tape_.subtract(tape_.constant(1), kept), candidate);
    }
  }

  Run& run_;
  Tape& tape_;
  bool is_lstm_;
  int64_t units_;
  Ids hidden_;
  Ids cell_;
};

void recurrent(Run& run) { Recurrent(run).compute(); }

// ---- causal_conv

enum ConvSlot : size_t { kSignal, kTaps, kBias, kConvLengths, kConvState };

void causal_conv(Run& run) {
  const int64_t channels = run.shape(kTaps)[0];
  const int64_t taps = run.shape(kTaps)[1];
  const Ids bias = run.input(kBias, channels);
  Ids state = run.input(kConvState, run.batch * (taps - 1) * channels);
  Ids out(run.inputs[kSignal].size());
  for (int64_t n = 0; n < run.batch * channels; ++n) {
    const int64_t sample = n / channels;
    const int64_t channel = n % channels;
    const auto old = [&](int64_t row) -> Id& {
      return state[(sample * (taps - 1) + row) * channels + channel];
    };
    Ids window;
    for (int64_t row = 0; row + 1 < taps; ++row) window.push_back(old(row));
    for (int64_t step = 0; step < run.length(sample); ++step) {
      const int64_t at = (sample * run.steps + step) * channels + channel;
      window.push_back(run.inputs[kSignal][at]);
      Id sum = bias[channel];
      for (int64_t tap = 0; tap < taps; ++tap)
        sum = run.tape.add_product(sum, run.inputs[kTaps][channel * taps + tap], window[tap]);
      out[at] = run.problem.integer("silu", 0) != 0 ? run.tape.multiply(sum, run.tape.sigmoid(sum)) : sum;
      window.erase(window.begin());
    }
    for (int64_t row = 0; row + 1 < taps; ++row) old(row) = window[row];
  }
  const tops_dtype type = run.problem.inputs[kSignal].dtype;
  run.add_output(type, run.shape(kSignal), out);
  run.add_state(kConvState, type, {run.batch, taps - 1, channels}, state);
}

// ---- gated_delta

enum DeltaSlot : size_t { kQ, kK, kV, kLogDecay, kBeta, kDeltaLengths, kDeltaState };

void gated_delta(Run& run) {
  Tape& tape = run.tape;
  const int64_t groups = run.shape(kQ)[2];
  const int64_t width = run.shape(kQ)[3];
  const int64_t heads = run.shape(kV)[2];
  const int64_t columns = run.shape(kV)[3];
  if (heads != 0 && (groups == 0 || heads % groups != 0)) throw Refusal{"the heads do not divide"};
  const bool has_scale = run.problem.attr("scale") != nullptr;
  const Id scale =
      tape.constant(has_scale ? run.problem.real("scale", 0) : 1 / std::sqrt(std::max<Real>(width, 1)));
  const Ids& logs = run.inputs[kLogDecay];
  const bool by_row = run.shape(kLogDecay).size() == 4;
  Ids state = run.input(kDeltaState, run.batch * heads * width * columns);
  Ids out(run.inputs[kV].size());
  for (int64_t n = 0; n < run.batch * heads * columns; ++n) {
    const int64_t sample = n / columns / heads;
    const int64_t head = n / columns % heads;
    const auto entry = [&](int64_t row) -> Id& {
      return state[(n / columns * width + row) * columns + n % columns];
    };
    for (int64_t step = sample * run.steps; step < sample * run.steps + run.length(sample); ++step) {
      const int64_t at = step * heads + head;
      const int64_t keys = (step * groups + head / (heads / groups)) * width;
      const auto recall = [&](size_t slot) {
        Id sum = 0;
        for (int64_t row = 0; row < width; ++row)
          sum = tape.add_product(sum, entry(row), run.inputs[slot][keys + row]);
        return sum;
      };
      for (int64_t row = 0; row < width; ++row)
        entry(row) = tape.multiply(entry(row), tape.exp(logs[by_row ? at * width + row : at]));
      const int64_t value = at * columns + n % columns;
      const Id change =
          tape.multiply(run.inputs[kBeta][at], tape.subtract(run.inputs[kV][value], recall(kK)));
      for (int64_t row = 0; row < width; ++row)
        entry(row) = tape.add_product(entry(row), run.inputs[kK][keys + row], change);
      out[value] = tape.multiply(scale, recall(kQ));
    }
  }
  const tops_dtype type = run.problem.inputs[kV].dtype;
  run.add_output(type, run.shape(kV), out);
  run.add_state(kDeltaState, compute_type(type), {run.batch, heads, width, columns}, state);
}

// ---- The problems

// Draws a problem's inputs, one after another.
class Drawn {
 public:
  // With `is_whole` it has every input, and its gradients are also compared with finite differences.
  Drawn(tops_dtype type, const Shape& sizes, bool is_whole, Random& random)
      : type_(type), batch_(sizes[0]), steps_(sizes[1]), is_whole_(is_whole), random_(random) {
    problem_.all_layouts = count(sizes) < 100;
    problem_.gradients = is_whole ? Gradients::Differences : Gradients::Analytic;
  }

  bool chance(int64_t one_in) { return random_.below(one_in) == 0; }
  void set(const Attr& attr) { problem_.attrs.push_back(attr); }

  // For an input with the steps, and the batch before them.
  void add_steps(const Shape& rest, Real low, Real high) {
    Shape shape = {batch_, steps_};
    shape.insert(shape.end(), rest.begin(), rest.end());
    stepped_ |= bit(problem_.inputs.size());
    add(shape, low, high);
  }
  void add(const Shape& shape, Real low, Real high) {
    const bool is_mixed = !is_whole_ && !problem_.inputs.empty() && chance(8);
    problem_.inputs.push_back(random_.between(is_mixed ? TOPS_FLOAT32 : type_, shape, low, high));
  }
  void add_optional(const Shape& shape, bool is_state = false) {
    if (!is_whole_ && chance(3)) return problem_.inputs.push_back({});
    if (is_state) states_ |= bit(problem_.inputs.size());
    add(shape, -1, 1);
  }

  // What lies past a sample's length becomes NaN, and must not show.
  void add_lengths() {
    if (!is_whole_ && chance(2)) return problem_.inputs.push_back({});
    Array lengths =
        random_.between(random_.pick(std::array{TOPS_INT32, TOPS_INT64}), {batch_}, -1.5L, steps_ + 3);
    if (is_whole_) lengths = from_values(TOPS_INT64, {batch_}, {Real(steps_), Real(steps_ - 1)});
    for (size_t slot = 0; !is_whole_ && slot < problem_.inputs.size(); ++slot) {
      Array& x = problem_.inputs[slot];
      for (int64_t i = 0; has_bit(stepped_, slot) && i < std::ssize(x.values); ++i) {
        const int64_t row = i / (std::ssize(x.values) / (batch_ * steps_));
        if (row % steps_ >= lengths.values[row / steps_]) x.values[i] = kNan;
      }
      if (x) x = from_values(x.dtype, x.shape, x.values);
    }
    states_ |= bit(problem_.inputs.size());
    problem_.inputs.push_back(lengths);
  }

  Problem finish() {
    problem_.batches = {{stepped_ | states_}};
    return problem_;
  }

 private:
  tops_dtype type_;
  int64_t batch_;
  int64_t steps_;
  bool is_whole_;
  Random& random_;
  Problem problem_;
  uint64_t stepped_ = 0;
  uint64_t states_ = 0;  // the other inputs that have the batch
};

// Batch, steps, features and units. The weights are small enough for an error to fade from step to step, so
// that the bound stays tight.
template <int64_t Gates> void draw_recurrent(Drawn& drawn, const Shape& sizes) {
  const int64_t units = sizes[3];
  drawn.add_steps({sizes[2]}, -2, 2);
  for (const int64_t columns : {sizes[2], units})
    drawn.add({Gates * units, columns}, -2.0L / (columns + 1), 2.0L / (columns + 1));
  drawn.add_optional({Gates * units});
  drawn.add_optional({Gates * units});
  drawn.add_lengths();
  drawn.add_optional({sizes[0], units}, true);
  if (Gates == 4) {
    drawn.add_optional({sizes[0], units}, true);
    drawn.add_optional({3 * units});
  } else if (drawn.chance(2)) {
    drawn.set(bool_attr("linear_before_reset", false));
  }
  if (drawn.chance(2)) drawn.set(bool_attr("reverse", true));
  if (drawn.chance(4)) drawn.set(float_attr("clip", 0.7));
}

// Batch, steps, channels and taps.
void draw_causal_conv(Drawn& drawn, const Shape& sizes) {
  drawn.add_steps({sizes[2]}, -2, 2);
  drawn.add({sizes[2], sizes[3]}, -1, 1);
  drawn.add_optional({sizes[2]});
  drawn.add_lengths();
  drawn.add_optional({sizes[0], sizes[3] - 1, sizes[2]}, true);
  if (drawn.chance(2)) drawn.set(bool_attr("silu", true));
}

// Batch, steps, groups, heads, width and value width.
void draw_gated_delta(Drawn& drawn, const Shape& sizes) {
  const Real unit = 1 / std::sqrt(sizes[4] + 1.0L);
  drawn.add_steps({sizes[2], sizes[4]}, -1, 1);
  drawn.add_steps({sizes[2], sizes[4]}, -unit, unit);
  drawn.add_steps({sizes[3], sizes[5]}, -2, 2);
  drawn.add_steps(drawn.chance(3) ? Shape{sizes[3], sizes[4]} : Shape{sizes[3]}, -1, 0);
  drawn.add_steps({sizes[3]}, 0, 1);
  drawn.add_lengths();
  drawn.add_optional({sizes[0], sizes[3], sizes[4], sizes[5]}, true);
  if (drawn.chance(3)) drawn.set(float_attr("scale", -0.75));
}

struct SequenceOp {
  const char* name;
  size_t lengths_slot;
  void (*compute)(Run&);
  void (*draw)(Drawn&, const Shape& sizes);
  Shape tiny;                // with a batch of 2
  std::vector<Shape> small;  // the first is always run
  std::vector<Shape> big;
};

class SequenceReference final : public Reference {
 public:
  explicit SequenceReference(SequenceOp op) : Reference(op.name), op_(std::move(op)) {}

  void add_problems(Plan& plan) const override {
    const auto make = [this](tops_dtype type, const Shape& sizes, bool is_whole = false) {
      return [=, this](Random& random) {
        Drawn drawn(type, sizes, is_whole, random);
        op_.draw(drawn, sizes);
        return drawn.finish();
      };
    };
    plan.always(make(TOPS_FLOAT64, op_.tiny, true));
    for (int n = 0; n < 3; ++n) plan.always(make(TOPS_FLOAT32, op_.small[0]));
    plan.add(make(TOPS_INT32, op_.tiny, true));
    for (const Shape& sizes : op_.small) {
      for (const tops_dtype type : kFloatTypes) plan.add(make(type, sizes), type == TOPS_FLOAT32 ? 1 : 3);
    }
    for (const Shape& sizes : op_.big) {
      plan.add_big(make(TOPS_FLOAT32, sizes));
      plan.add_big(make(TOPS_FLOAT64, sizes), 3);
    }
  }

  Exacts forward(const Problem& problem) const override {
    Run run(problem, op_.lengths_slot);
    op_.compute(run);
    return run.results;
  }

  Exacts backward(const Problem& problem, const Arrays& /*outputs*/, const Arrays& grads) const override {
    Run run(problem, op_.lengths_slot);
    op_.compute(run);
    return run.tape.gradients(problem, run.inputs, run.outputs, grads);
  }

 private:
  SequenceOp op_;
};

}  // namespace

void add_sequences(References& references) {
  const auto add = [&](SequenceOp op) {
    references.push_back(std::make_unique<SequenceReference>(std::move(op)));
  };
  const std::vector<Shape> small = {{3, 3, 4, 5}, {0, 3, 2, 2}, {2, 0, 2, 2},  {2, 2, 0, 3}, {2, 2, 3, 0},
                                    {1, 1, 1, 1}, {1, 9, 5, 7}, {2, 3, 7, 19}, {8, 2, 3, 16}};
  const std::vector<Shape> big = {{2, 2, 9, 133}, {53, 2, 3, 17}};
  add({"lstm", kLengths, recurrent, draw_recurrent<4>, {2, 3, 2, 2}, small, big});
  add({"gru", kLengths, recurrent, draw_recurrent<3>, {2, 3, 2, 2}, small, big});
  add({"causal_conv",
       kConvLengths,
       causal_conv,
       draw_causal_conv,
       {2, 4, 2, 3},
       {{3, 9, 5, 4},
        {0, 3, 2, 2},
        {2, 0, 3, 3},
        {2, 2, 0, 3},
        {2, 5, 3, 1},
        {3, 1, 70, 4},
        {2, 2, 3, 7},
        {1, 21, 32, 2}},
       {{2, 137, 263, 4}, {2, 1100, 3, 3}, {2, 70, 17, 31}}});
  add({"gated_delta",
       kDeltaLengths,
       gated_delta,
       draw_gated_delta,
       {2, 3, 1, 2, 2, 2},
       {{2, 5, 1, 2, 3, 4},
        {0, 2, 1, 1, 2, 2},
        {2, 0, 1, 1, 2, 2},
        {1, 2, 1, 0, 2, 2},
        {1, 2, 1, 1, 0, 2},
        {1, 2, 1, 1, 2, 0},
        {1, 2, 2, 3, 2, 2},
        {2, 1, 2, 4, 19, 5},
        {1, 11, 1, 1, 4, 9}},
       {{2, 5, 1, 2, 35, 70}, {1, 3, 1, 1, 128, 9}}});
}

}  // namespace tops::conformance
