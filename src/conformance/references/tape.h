// For a reference that is a long computation. It writes only the forward pass, on a Tape's numbers, and gets
// the gradients by reverse-mode differentiation, and the magnitudes at which errors are measured.
#pragma once

#include "conformance/problem.h"

namespace tops::conformance {

// A number, and the sum of the magnitudes of its terms. A term that was itself computed counts with its own
// sum, times the derivative by it. To first order, rounding errors are in proportion to that.
struct Measured {
  static Measured exact(Real value) { return {value, std::abs(value)}; }

  Measured operator+(Measured other) const { return {value + other.value, magnitude + other.magnitude}; }
  Measured operator-(Measured other) const { return {value - other.value, magnitude + other.magnitude}; }
  Measured operator*(Measured other) const {
    return {value * other.value, magnitude * std::abs(other.value) + std::abs(value) * other.magnitude};
  }
  // Of a function of this number.
  Measured mapped(Real result, Real slope) const {
    return {result, std::abs(result) + std::abs(slope) * magnitude};
  }

  Real value = 0;
  Real magnitude = 0;
};

class Tape {
 public:
  // A number on the tape. The default one is a constant 0.
  using Id = size_t;
  using Ids = std::vector<Id>;

  Id constant(Real value) { return record({Measured::exact(value)}); }
  // An absent array gives `count` zeros.
  Ids input(const Array& x, int64_t count = 0) {
    Ids ids(x ? 0 : count);
    for (const Real value : x.values) ids.push_back(constant(value));
    return ids;
  }
  Real value(Id x) const { return nodes_[x].number.value; }

  Id add(Id x, Id y) { return record({at(x) + at(y), {x, y}, {kOne, kOne}}); }
  Id subtract(Id x, Id y) { return record({at(x) - at(y), {x, y}, {kOne, Measured{-1, 0}}}); }
  Id multiply(Id x, Id y) { return record({at(x) * at(y), {x, y}, {at(y), at(x)}}); }
  // sum + x y
  Id add_product(Id sum, Id x, Id y) { return add(sum, multiply(x, y)); }

  Id exp(Id x) {
    const Measured y = at(x).mapped(std::exp(value(x)), std::exp(value(x)));
    return record({y, {x}, {y}});
  }
  Id sigmoid(Id x) {
    const Real s = 1 / (1 + std::exp(-value(x)));
    const Measured y = at(x).mapped(s, s * (1 - s));
    return record({y, {x}, {y * (Measured::exact(1) - y)}});
  }
  Id tanh(Id x) {
    const Real t = std::tanh(value(x));
    const Measured y = at(x).mapped(t, 1 - t * t);
    return record({y, {x}, {Measured::exact(1) - y * y}});
  }

  Exact exact(tops_dtype dtype, const Shape& shape, const Ids& ids) const {
    return gathered(dtype, shape, ids, [this](Id x) { return at(x); });
  }

  // The gradient of each of the problem's float inputs. An output whose gradient is absent counts for
  // nothing.
  Exacts gradients(const Problem& problem, const std::vector<Ids>& inputs, const std::vector<Ids>& outputs,
                   const Arrays& grads) const {
    std::vector<Measured> sums(nodes_.size());
    for (size_t slot = 0; slot < std::min(outputs.size(), grads.size()); ++slot) {
      for (size_t i = 0; i < grads[slot].values.size(); ++i)
        sums[outputs[slot][i]] = sums[outputs[slot][i]] + Measured::exact(grads[slot].values[i]);
    }
    for (Id id = nodes_.size() - 1; id > 0; --id) {
      for (const size_t side : {0, 1}) {
        const Id source = nodes_[id].sources[side];
        if (source != 0) sums[source] = sums[source] + sums[id] * nodes_[id].slopes[side];
      }
    }
    Exacts all(problem.inputs.size());
    for (size_t slot = 0; slot < all.size(); ++slot) {
      const Array& x = problem.inputs[slot];
      if (is_float(x.dtype))
        all[slot] = gathered(x.dtype, x.shape, inputs[slot], [&](Id id) { return sums[id]; });
    }
    return all;
  }

 private:
  // As a factor, it adds no rounding.
  static constexpr Measured kOne = {1, 0};

  struct Node {
    Measured number;
    std::array<Id, 2> sources = {};
    std::array<Measured, 2> slopes = {};
  };

  template <class Read>
  static Exact gathered(tops_dtype dtype, const Shape& shape, const Ids& ids, Read read) {
    Exact all{dtype, shape};
    for (const Id id : ids) {
      all.values.push_back(read(id).value);
      all.scales.push_back(read(id).magnitude);
    }
    return all;
  }

  Measured at(Id x) const { return nodes_[x].number; }
  Id record(const Node& node) {
    nodes_.push_back(node);
    return nodes_.size() - 1;
  }

  std::vector<Node> nodes_ = std::vector<Node>(1);
};

}  // namespace tops::conformance
