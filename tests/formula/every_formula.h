// Instantiates every formula on the minimal target of target.h. The dialect tests compile this header as
// C++14 and with NVRTC, and run nothing. A new elementwise op is covered through its family's list; any other
// new formula needs a line in use_every_formula. TOPS_BREAK_THE_DIALECT adds a formula that must be refused.
#pragma once

#include "formula/target.h"

// The primitives must be declared before the formulas that use them.
#include "formula/all.h"
#include "formula/attention.h"
#include "formula/convolution.h"
#include "formula/cross_entropy.h"
#include "formula/fourier.h"
#include "formula/interpolation.h"
#include "formula/points.h"
#include "formula/recurrent.h"
#include "formula/sampling.h"
// clang-format off
#include "formula/complex.h"
#include "formula/complex_ops.h"
#include "formula/blocks.h"
#include "formula/block_search.h"
#include "formula/block_encoders.h"
#include "formula/plain_codes.h"
// clang-format on

namespace tops {
namespace formula {

// Calls a member with as many zeros as it takes; a zero converts to a V, a choice or a flag. An op need not
// have every gradient, so one that no count fits is passed over.
#define TOPS_CALLER(member)                                                                             \
  template <class F, class V, class... Zeros>                                                           \
  auto call_##member(int, Zeros... zeros)->decltype(F::template member<V>(zeros...), 0) {               \
    F::template member<V>(zeros...);                                                                    \
    return 0;                                                                                           \
  }                                                                                                     \
  template <class F, class V, class... Zeros> int call_##member(long, Zeros...) { return 0; }           \
  template <class F, class V> int any_##member() {                                                      \
    return call_##member<F, V>(0, 0) + call_##member<F, V>(0, 0, 0) + call_##member<F, V>(0, 0, 0, 0) + \
           call_##member<F, V>(0, 0, 0, 0, 0) + call_##member<F, V>(0, 0, 0, 0, 0, 0) +                 \
           call_##member<F, V>(0, 0, 0, 0, 0, 0, 0);                                                    \
  }
TOPS_CALLER(forward)
TOPS_CALLER(backward)
TOPS_CALLER(backward_second)
TOPS_CALLER(backward_third)

// The same for a formula of complex numbers, whose arguments are all Pairs.
template <class F, class... Z> void use_complex(Z... z) {
  (void)(call_forward<F, Reals>(0, z...) + call_backward<F, Reals>(0, z...) +
         call_backward_second<F, Reals>(0, z...) + call_backward_third<F, Reals>(0, z...));
}

// Mirrors base/elementwise.h, which is C++20.
namespace Typing {
template <class A, class B> struct WorksIn {
  using First = A;
  using Second = B;
};
using Float = WorksIn<Reals, Reals>;
using Maths = Float;
using Loss = Float;
using Classify = Float;
using Number = WorksIn<Reals, Integers>;
using Select = Number;
using Logical = Number;
using Bits = WorksIn<Integers, Integers>;
using Measure = WorksIn<Reals, Exact<Reals>>;
using Compare = Measure;
using Replace = Measure;
}  // namespace Typing

template <class F, class Types> void use_elementwise() {
  any_forward<F, typename Types::First>();
  any_forward<F, typename Types::Second>();
  any_backward<F, Reals>();
  any_backward_second<F, Reals>();
  any_backward_third<F, Reals>();
}

template <class M, class V> void use_sums(V v) {
  const Slice<V> slice{v, v, {v, v}};
  const Sums<V> sums = M::step(M::template start<V>(), v, v, slice);
  M::finish(M::merge(sums, sums), slice);
}

template <class M> void use_metric(Reals v) {
  use_sums<M>(v);
  M::gradient(v, v, M::swapped(Sums<Reals>{v, v, v}), Slice<Reals>{v, v, {v, v}});
}

template <class M> void use_rescaling_metric(Reals v) {
  use_metric<Rescaled<M>>(v);
  use_sums<Largest<M>>(v);
  M::in_range(Sums<Reals>{v, v, v});
  Largest<M>::units(Sums<Reals>{v, v, v});
}

template <class M> void use_statistic(Reals v) {
  use_sums<M>(v);
  M::slope(v, v, M::summary(Sums<Reals>{v, v, v}, Slice<Reals>{v, v, {v, v}}));
}

struct OneElement {
  Terms<Reals> terms;

  Reals length() const { return Reals(1); }
  bool writes() const { return true; }
  template <class Pass> Sums<Reals> sum(Pass pass) const { return pass.step(Metric::start<Reals>(), terms); }
  template <class F> Reals greatest(F f) const { return f(terms); }
  template <class F> Pair<Reals> front(F f) const { return f(terms); }
  template <class F> void rarely(F f) const { f(*this); }
  template <class F> OneElement with(F f) const { return {{f(terms), terms.g, terms.weight, terms.bias}}; }
  template <class F> void share(F f) const { f(terms); }
  template <class F> void write(F f) const { f(terms); }
};

template <class N> void use_normalisation(Reals v) {
  N::forward(OneElement{{v, v, v, v}}, v);
  N::backward(OneElement{{v, v, v, v}}, v);
}

template <class From> void use_casts_from(From element) {
  Cast<Float64>::from(value_of(element), true);
  Cast<Boolean>::from(value_of(element), true);
  Cast<int8_t>::from(value_of(element), true);
  Cast<uint64_t>::from(value_of(element), true);
  Cast<Float16>::from(value_of(element), true);
  Cast<BFloat16>::from(value_of(element), true);
  Cast<Float8E4M3>::from(value_of(element), true);
  Cast<Float8E5M2>::from(value_of(element), true);
  Cast<float>::from(value_of(element), true);
}

struct OneUnit {
  Reals get(int, int) const;
  void set(int, int, Reals) const;
};

struct BlockToEncode {
  using V = Reals;
  V x(int) const;
  V to_float16(V) const;
  void put_float16(int, V) const;
  void put(int, int, V, int, int) const;
};

inline void use_every_formula(Reals v) {
#define TOPS_USE(Formula, name, typing, ...) use_elementwise<Formula, typing>();
  TOPS_ELEMENTWISE_OPS(TOPS_USE)

  const Pair<Reals> z = {v, v};
#define TOPS_USE_COMPLEX(Formula, ...)                                                \
  use_complex<Formula>(z), use_complex<Formula>(z, z), use_complex<Formula>(z, z, z), \
      use_complex<Formula>(z, z, z, z, z);
  TOPS_COMPLEX_OPS(TOPS_USE_COMPLEX)

  use_elementwise<NextAfter, Typing::Bits>();
  use_elementwise<WithPositiveWeights, Typing::Loss>();
  WithPositiveWeights::backward_fourth(v, v, v, v, 0, v);

  use_metric<Dot>(v);
  use_metric<Manhattan>(v);
  use_metric<ChebyshevTies>(v);
  use_rescaling_metric<SqEuclidean>(v);
  use_rescaling_metric<Euclidean>(v);
  use_rescaling_metric<Minkowski>(v);
  use_rescaling_metric<CosineSimilarity>(v);
  use_rescaling_metric<CosineDistance>(v);
  use_rescaling_metric<Jaccard>(v);
  use_sums<Chebyshev>(v);
  use_sums<Hamming>(v);
  use_sums<Mismatches>(v);
  use_sums<BitHamming>(Integers(0));

#define TOPS_USE_STATISTIC(Formula, name) use_statistic<Formula>(v);
  TOPS_STATISTICS(TOPS_USE_STATISTIC)
  use_statistic<Product>(v);
  use_sums<RunningTotal>(v);
  using Running = RunningProduct<Reals>;
  Running::step_back(Running::product(Running::one(), scaled(v)), v, v, Running::zero());
  use_sums<Rescaled<Mean>>(v);
  UnboundedDot<Reals>::none().plus(v, v).merged(UnboundedDot<Reals>::none()).total();
  use_sums<FirstExtreme<true>>(v);
  use_sums<Extreme<false>>(Integers(0));
  use_sums<IntegerProduct>(Integers(0));

#define TOPS_USE_NORMALISATION(Formula, name) use_normalisation<Formula<Reals>>(v);
  TOPS_NORMALISATIONS(TOPS_USE_NORMALISATION)

  const SoftmaxState<Reals> powers = MergedSoftmax<Reals>::of(SoftmaxState<Reals>::none(), {v, v}).both;
  powers.mean(Scoring<Reals>{v, v}.of(v).x);
  Scoring<Reals>{v, v}.of(Scoring<Reals>::add_product({v, v}, v, v), v);
  ByGivenVariance::forward(v, v, ByGivenVariance::gain(v, v), v, v);

  RecurrentCell<Reals, OneUnit>{{}, v, true, true, true, true}.run(kLstmStep);

  using Loss = CrossEntropy<Reals>;
  const OneElement row = {{v, v, v, v}};
  Loss::forward(row, {v, v, v});
  row.share(Loss::TargetGradient{Loss::logs(row), v, v});

#define TOPS_USE_OPTIMISER(Formula, Extended, name) \
  Extended<Reals>::with({}).apply(Formula<Reals>::with(Settings<Reals>{}).apply({v, v, v, v}, v), v);
  TOPS_OPTIMISERS(TOPS_USE_OPTIMISER)

  stream_words<uint32_t>(0, 0, 0, 0, 0);
  Race::rank(tickets(v, v, v), v);
  Kept::draw(Uniform::draw(v, v, v, v, v), Normal::draw(v, v, v, v, v), dropout(v, v, v), v, v);

  Rotation::cos_gradient(Rotation::first(v, v, v, v), Rotation::second(v, v, v, v), v,
                         Rotation::sin_gradient(v, v, v, v));

  const Pair<Reals> root = Fourier::swapped(Fourier::root(v, v, Pair<Reals>{v, v}));
  Fourier::butterfly(Points<Reals, 2>{{root, Fourier::times(root, root)}}, v);
  Fourier::butterfly(Points<Reals, 8>{}, v);

#define TOPS_USE_ENCODER(Format, name) encode_block<Format>(BlockToEncode{});
  TOPS_BLOCK_FORMATS(TOPS_USE_ENCODER)
  plain_weight(plain_code(v, v, v, v, v), v, v);

  use_casts_from(Boolean{1});
  use_casts_from(int32_t(1));
  use_casts_from(uint64_t(1));
  use_casts_from(Float16{1});
  use_casts_from(BFloat16{1});
  use_casts_from(Float8E4M3{1});
  use_casts_from(Float8E5M2{1});
  use_casts_from(1.0f);
  use_casts_from(Float64(1));
}

#ifdef TOPS_BREAK_THE_DIALECT
struct Branching {
  template <class V> static V forward(V x) { return x > 0 ? x : -x; }
};
inline void use_a_branch_on_data() { use_elementwise<Branching, Typing::Number>(); }
#endif

}  // namespace formula
}  // namespace tops
