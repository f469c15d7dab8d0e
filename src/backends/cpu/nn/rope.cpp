// rope: rotary position embeddings, from positions or from given tables of cosines and sines.
#include "backends/cpu/elementwise/driver.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/nn/row_driver.h"
#include "backends/cpu/parallel/tasks.h"
#include "backends/cpu/simd/convert.h"
#include "backends/cpu/simd/formula_loop.h"
#include "base/checked.h"
#include "ops/nn/geometry/rotary.h"

namespace tops::cpu {
namespace {

using formula::Rotation;

enum Slot { kX, kPositions, kCos, kSin };

struct Tables {
  const tops_operand* cos;
  const tops_operand* sin;
};

formula::Pair<Vec<double>> cos_and_sin(Vec<uint64_t> turn) {
  using V = Vec<double>;
  using Angle = formula::Turn;
  const auto to_double = [](Vec<uint64_t> x) { return V(xsimd::to_float(reinterpret<int64_t>(x).raw)); };
  return formula::cos_and_sin(to_double(Angle::rest(turn)) * Angle::radians<double>(),
                              to_double(Angle::quarters(turn)));
}

// A float position is a whole number, whose angles wrap exactly, and a fraction.
struct Position {
  explicit Position(uint64_t number) : whole(number) {}
  explicit Position(double number)
      : whole(formula::Cast<int64_t>::from(std::nearbyint(number), false)),
        fraction(number - std::nearbyint(number)) {}

  Vec<uint64_t> turns(const uint64_t* frequencies) const {
    const Vec<uint64_t> exact = Vec<uint64_t>(whole) * load(frequencies);
    if (fraction == 0 || std::isnan(fraction)) return exact;
    std::array<uint64_t, Vec<uint64_t>::kLanes> rest;
    for (size_t i = 0; i < rest.size(); ++i)
      rest[i] = static_cast<int64_t>(fraction * static_cast<double>(static_cast<int64_t>(frequencies[i])));
    return exact + load(rest.data());
  }

  uint64_t whole;
  double fraction = 0;  // NaN, if the position is not finite
};

// One row for each position.
Tables tables_from_positions(Call call, int64_t pairs, tops_dtype dtype) {
  View given = stored_positions(*call.input(kPositions));
  const bool is_real = is_float(given.operand()->dtype);
  const tops_operand* positions = call.temporary(is_real ? TOPS_FLOAT64 : TOPS_UINT64, given.shape);
  copy(call, *positions, *given.operand());
  Dims shape = given.shape;
  shape.push_back(pairs);
  const Tables tables{call.temporary(dtype, shape), call.temporary(dtype, shape)};

  const int64_t padded = round_up(pairs, kBlock);
  const std::span<uint64_t> frequencies(call.scratch<uint64_t>(padded), padded);
  if (call.is_preparing()) return tables;
  rope_frequencies(call.attr("theta").real, pairs, frequencies);
  const int64_t count = element_count(given.shape);
  constexpr int64_t kCost = 64;  // of one entry, in bytes moved
  parallel_ranges(call, count, bytes_of(count * pairs, kCost),
                  [&](int64_t begin, int64_t end, int /*worker*/) {
                    alignas(kCacheLine) std::array<std::array<double, kBlock>, 2> block;
                    for (int64_t row = begin; row < end; ++row) {
                      const Position position =
                          is_real ? Position(reinterpret_cast<const double*>(address_of(*positions))[row])
                                  : Position(reinterpret_cast<const uint64_t*>(address_of(*positions))[row]);
                      for (int64_t first = 0; first < pairs; first += kBlock) {
                        const int64_t part = std::min(kBlock, pairs - first);
                        for (int64_t i = 0; i < part; i += Vec<double>::kLanes) {
                          const auto [cos, sin] = cos_and_sin(position.turns(&frequencies[first + i]));
                          store(&block[0][i], cos);
                          store(&block[1][i], sin);
                        }
                        if (std::isnan(position.fraction)) block[0].fill(position.fraction);
                        const int64_t offset = (row * pairs + first) * dtype_size(dtype);
                        convert(address_of(*tables.cos) + offset, dtype, block[0].data(), TOPS_FLOAT64, part);
                        convert(address_of(*tables.sin) + offset, dtype, block[1].data(), TOPS_FLOAT64, part);
                      }
                    }
                  });
  return tables;
}

// `x` itself if the row loops can read it as `dtype`, else a copy that they can.
const tops_operand* as_rows(Call call, const tops_operand& x, tops_dtype dtype) {
  if (x.dtype == dtype && has_contiguous_rows(x)) return &x;
  const tops_operand* rows = call.temporary(dtype, shape_of(x));
  copy(call, *rows, x);
  return rows;
}

struct RopeParams {
  int64_t pairs;
  int64_t extent;
  double direction;
};

// Rotates `count` pairs from pair i on; all of a vector's lanes if `Whole`.
template <bool Interleaved, bool Whole, class T, class V>
TOPS_INLINE void rotate_pairs(const RowBatch& rows, int64_t row, int64_t i, int64_t count, int64_t pairs,
                              V direction) {
  using Lane = typename V::Lane;
  const auto read = [](const auto* from, int64_t n) { return Whole ? load(from) : load_first<V>(from, n); };
  const auto write = [](T* to, V x, int64_t n) { return Whole ? store(to, x) : store_first(to, x, n); };
  const int64_t first = Interleaved ? 2 * i : i;
  const int64_t first_count = Interleaved ? std::min<int64_t>(2 * count, V::kLanes) : count;
  const int64_t second = Interleaved ? first + first_count : i + pairs;
  const int64_t second_count = 2 * count - first_count;

  const V u = read(rows.row<const T>(1, row) + first, first_count);
  const V v = read(rows.row<const T>(1, row) + second, second_count);
  const V a = Interleaved ? shuffle<Unzip<0>>(u, v) : u;
  const V b = Interleaved ? shuffle<Unzip<1>>(u, v) : v;
  const V cos = read(rows.row<const Lane>(2, row) + i, count);
  const V sin = read(rows.row<const Lane>(3, row) + i, count) * direction;
  const V p = Rotation::first(a, b, cos, sin);
  const V q = Rotation::second(a, b, cos, sin);
  write(rows.row<T>(0, row) + first, Interleaved ? shuffle<Zip<0>>(p, q) : p, first_count);
  write(rows.row<T>(0, row) + second, Interleaved ? shuffle<Zip<1>>(p, q) : q, second_count);
}

template <bool Interleaved, class T>
[[gnu::flatten]] void rotate_rows(const RowBatch& given, RopeParams params) {
  using V = VectorOf<T>;
  const RowBatch rows = given;  // a copy that no store can alias
  const V direction = params.direction;
  const int64_t body = params.pairs - params.pairs % V::kLanes;
  const int64_t width = 2 * params.pairs;
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t i = 0; i < body; i += V::kLanes)
      rotate_pairs<Interleaved, true, T>(rows, row, i, V::kLanes, params.pairs, direction);
    if (body != params.pairs)
      rotate_pairs<Interleaved, false, T>(rows, row, body, params.pairs - body, params.pairs, direction);
    if (width != params.extent) {
      std::memmove(rows.row<T>(0, row) + width, rows.row<const T>(1, row) + width,
                   (params.extent - width) * sizeof(T));
    }
  }
}

constexpr auto kRotateRows = [] {
  std::array<std::array<void (*)(const RowBatch&, RopeParams), 2>, kDtypeCount> table{};
  for_each_element([&]<class T>(std::type_identity<T>) {
    if constexpr (is_float(kDtypeOf<T>)) table[kDtypeOf<T>] = {rotate_rows<false, T>, rotate_rows<true, T>};
  });
  return table;
}();

void rotate(Call call, const tops_operand& out, const tops_operand& x, double direction) {
  const RopeParams params{rope_width(call, x) / 2, x.shape[x.rank - 1], direction};
  if (params.pairs == 0) return copy(call, out, x);
  const tops_dtype dtype = x.dtype == out.dtype ? x.dtype : holding_float(x.dtype, out.dtype);
  const tops_dtype lane = compute_float(dtype);
  const Tables tables = call.input(kPositions) != nullptr ? tables_from_positions(call, params.pairs, lane)
                                                          : Tables{as_rows(call, *call.input(kCos), lane),
                                                                   as_rows(call, *call.input(kSin), lane)};
  const tops_operand* to =
      out.dtype == dtype && has_contiguous_rows(out) ? &out : call.temporary(dtype, shape_of(out));
  const auto loop = kRotateRows[dtype][call.flag("interleaved") ? 1 : 0];
  for_each_row(call, std::array{to, as_rows(call, x, dtype), tables.cos, tables.sin},
               [&](const RowBatch& rows) { loop(rows, params); });
  if (to != &out) copy(call, out, *to);
}

template <Slot Table> struct TableGradient {
  template <class V> static auto bind(const double* /*attrs*/) {
    return [](V ga, V gb, V a, V b) {
      return Table == kCos ? Rotation::cos_gradient(ga, gb, a, b) : Rotation::sin_gradient(ga, gb, a, b);
    };
  }
};

template <Slot Table> void table_gradient(Call call) {
  const tops_operand* gradient = call.input_grad(Table);
  if (gradient == nullptr) return;
  auto [ga, gb] = rope_pairs(call, *call.output_grad());
  auto [a, b] = rope_pairs(call, *call.input(kX));
  const bool wide = gradient->dtype == TOPS_FLOAT64 ||
                    holding_float(call.input(kX)->dtype, call.output_grad()->dtype) == TOPS_FLOAT64;
  const Loop loop =
      wide ? formula_loop<TableGradient<Table>, double, 4>() : formula_loop<TableGradient<Table>, float, 4>();
  run_elementwise(call, loop, std::array{ga.operand(), gb.operand(), a.operand(), b.operand()}, *gradient);
}

void forward(Call call) { rotate(call, *call.output(), *call.input(kX), 1); }

// x's gradient comes last, because it may overwrite the output's.
void backward(Call call) {
  table_gradient<kCos>(call);
  table_gradient<kSin>(call);
  if (call.input_grad(kX) != nullptr) rotate(call, *call.input_grad(kX), *call.output_grad(), -1);
}

}  // namespace

void add_rope(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<forward, backward>("rope")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
