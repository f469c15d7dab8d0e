// The loops of the elementwise ops on complex numbers. A formula gets a vector of real parts and one of
// imaginary parts.
#include <bit>
#include <utility>

#include "backends/cpu/elementwise/complex_driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/complex_parts.h"
// These need the primitives.
// clang-format off
#include "formula/all.h"
#include "formula/complex.h"
#include "formula/complex_ops.h"
// clang-format on

namespace tops::cpu {
namespace {

using formula::Pair;

// `Member` numbers the formula's functions as ComplexCall does.
template <class Formula, int Member, class... Args> TOPS_INLINE auto apply(Args... args) {
  if constexpr (Member == 0) return Formula::forward(args...);
  if constexpr (Member == 1) return Formula::backward(args...);
  if constexpr (Member == 2) return Formula::backward_second(args...);
  if constexpr (Member == 3) return Formula::backward_third(args...);
}

template <class Formula, int Member, class T, int... I> struct FormulaLoop {
  using V = Vec<T>;
  using Result = decltype(apply<Formula, Member>(((void)I, Pair<V>())...));
  static constexpr bool kGivesComplex = std::is_same_v<Result, Pair<V>>;
  static constexpr bool kGivesReal = std::is_same_v<Result, V>;
  // The order of the lanes matters only if the result is not zipped again.
  static constexpr int kGroup = kGivesComplex ? kSegmentLanes<T> : V::kLanes;

  static void blocks(const LoopArgs& args, int64_t count) {
    std::array from = {reinterpret_cast<const T*>(args.inputs[I])...};
    const std::array steps = {int64_t{2} * V::kLanes * args.steps[I]...};
    std::byte* output = args.output;
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const Result result = apply<Formula, Member>(load_parts<kGroup>(from[I])...);
      ((from[I] += steps[I]), ...);
      if constexpr (kGivesComplex) {
        T* to = reinterpret_cast<T*>(output) + 2 * i;
        store(to, shuffle<ZipInGroups<0, kGroup>>(result.x, result.y));
        store(to + V::kLanes, shuffle<ZipInGroups<1, kGroup>>(result.x, result.y));
      } else {
        store(reinterpret_cast<std::conditional_t<kGivesReal, T, Boolean>*>(output) + i, result);
      }
    }
  }

  [[gnu::flatten]] static void inlined_blocks(const LoopArgs& args, int64_t count) { blocks(args, count); }

  static constexpr Loop loop() {
    using namespace formula;
    constexpr auto kIsAny = []<class... Listed>(Listed...) {
      return (std::is_same_v<Formula, Listed> || ...);
    };
    constexpr bool kIsCheap =
        kIsAny(ComplexCast(), ComplexReal(), ComplexImag(), ComplexConj(), ComplexNegative(), ComplexAdd(),
               ComplexSubtract(), ComplexMultiply(), ComplexSquare());
    constexpr tops_dtype kType = complex_type(kDtypeOf<T>);
    Loop made = {nullptr, sizeof...(I), kType,
                 kGivesComplex ? kType
                 : kGivesReal  ? kDtypeOf<T>
                               : TOPS_BOOL,
                 !kIsCheap};
    // The others share their long functions, which keeps the library small.
    if constexpr (kIsCheap || (Member == 0 && kIsAny(ComplexAbs(), ComplexDivide(), ComplexExp()))) {
      made.blocks = inlined_blocks;
    } else {
      made.blocks = blocks;
    }
    return made;
  }
};

// For float32 parts, then for float64 ones.
using LoopsByWidth = std::array<Loop, 2>;

template <class Formula, int Member, int Arguments> constexpr LoopsByWidth loops_of() {
  if constexpr (Arguments == 0 || !(is_enabled(TOPS_COMPLEX64) || is_enabled(TOPS_COMPLEX128))) {
    return {};
  } else {
    return []<int... I>(std::integer_sequence<int, I...>) {
      return LoopsByWidth{FormulaLoop<Formula, Member, float, I...>::loop(),
                          FormulaLoop<Formula, Member, double, I...>::loop()};
    }
    (std::make_integer_sequence<int, Arguments>());
  }
}

// 0 if there is no such formula.
constexpr int argument_count(const ComplexSpec& spec, int member) {
  if (member == 0) return spec.argument_count;
  return has_formula(spec.gradients[member - 1]) ? 1 + std::popcount(spec.gradients[member - 1]) : 0;
}

struct ComplexOp {
  void run(Call call, const ComplexCall& operands, int member) const {
    run_complex_loop(call, loops[member][operands.type == TOPS_FLOAT64 ? 1 : 0], operands);
  }

  ComplexSpec spec;
  std::array<LoopsByWidth, 4> loops;
};

#define TOPS_LOOPS(Formula, member, ...) \
  loops_of<formula::Formula, member, argument_count({__VA_ARGS__}, member)>()
#define TOPS_ENTRY(Formula, ...)                                                       \
  ComplexOp{{__VA_ARGS__},                                                             \
            {TOPS_LOOPS(Formula, 0, __VA_ARGS__), TOPS_LOOPS(Formula, 1, __VA_ARGS__), \
             TOPS_LOOPS(Formula, 2, __VA_ARGS__), TOPS_LOOPS(Formula, 3, __VA_ARGS__)}},
constexpr std::array kOps = {TOPS_COMPLEX_OPS(TOPS_ENTRY)};
#undef TOPS_ENTRY
#undef TOPS_LOOPS

}  // namespace

void add_complex(KernelList& kernels) { add_complex_formulas<ComplexOp>(kernels, kOps); }

}  // namespace tops::cpu
