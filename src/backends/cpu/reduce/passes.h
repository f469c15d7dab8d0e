// Sums a group of slices without overflow or underflow. One pass is usually enough. If a sum is out of range,
// a second pass finds what to divide each slice by, and a third sums the rescaled elements. formula/metrics.h
// describes the formulas' side of this.
#pragma once

#include "backends/cpu/reduce/driver.h"

namespace tops::cpu {

using Group = ReduceDriver::Group;

// Formulas that differ only in how they finish share their loops.
template <class M> struct Summing { using Type = M; };
template <class M>
requires requires { typename M::Like; }
struct Summing<M> {
  using Type = typename M::Like;
};
template <class M> using SummedAs = typename Summing<M>::Type;

template <class M, class Lane> constexpr ReduceLoops kReduceLoops = reduce_loops_of<M, Lane>();

// A group's sums, and the units (scale factors) by which its elements were divided.
struct Summed {
  Totals sums;
  Totals units;  // null data if they are all 1
};

// Whether `test(i)` holds in any lane that has a slice of the group.
template <class V, class Test> bool any_slice(const Group& group, Test test) {
  uint64_t found = 0;
  for (int64_t i = 0; i < group.size(); i += V::kLanes) {
    found |= test(i).bits() & ((uint64_t{1} << std::min<int64_t>(V::kLanes, group.size() - i)) - 1);
  }
  return found != 0;
}

// Runs the one or three passes. `first` has the loops of the first. It overwrites the group's totals 0 and 1.
template <class M, class Lane>
Summed sum_in_range(const Group& group, const ReduceLoops& first, SliceConstants constants) {
  using V = Vec<Lane>;
  const Totals sums = group.totals(0);
  group.reduce(first, sums, constants);
  if constexpr (M::kRescales) {
    using Largest = formula::Largest<SummedAs<M>>;
    const auto out_of_range = [&](int64_t i) { return !M::in_range(load_sums<M, V>(sums, i)); };
    if (!any_slice<V>(group, out_of_range)) return {sums, {}};
    const Totals units = constants.units = group.totals(1);
    group.reduce(kReduceLoops<Largest, Lane>, units, constants);
    const bool rescales = any_slice<V>(group, [&](int64_t i) {
      const formula::Pair<V> found = Largest::units(load_sums<Largest, V>(units, i));
      const formula::Sums<V> chosen{select(out_of_range(i), found.x, V(1)),
                                    select(out_of_range(i), found.y, V(1)), V(0)};
      store_sums<Largest>(units, i, chosen);
      return chosen.a != 1 || chosen.b != 1;
    });
    if (rescales) group.reduce(kReduceLoops<formula::Rescaled<SummedAs<M>>, Lane>, sums, constants);
    return {sums, units};
  }
  return {sums, {}};
}

// Calls visit(i, sums, slice) for the vector of slices that starts at each i.
template <class M, class Lane, class Visit>
void visit_sums(const Group& group, Summed summed, double parameter, Visit visit) {
  using V = Vec<Lane>;
  for (int64_t i = 0; i < group.size(); i += V::kLanes) {
    visit(i, load_sums<M, V>(summed.sums, i),
          formula::Slice<V>{V(parameter), V(group.length()), load_units<V>(summed.units, i)});
  }
}

// Returns the results, which replace the first of the sums.
template <class M, class Lane> Lane* finish(const Group& group, Summed summed, double parameter) {
  Lane* results = summed.sums.array<Lane>(0);
  visit_sums<M, Lane>(group, summed, parameter,
                      [&](int64_t i, auto sums, auto slice) { store(results + i, M::finish(sums, slice)); });
  return results;
}

}  // namespace tops::cpu
