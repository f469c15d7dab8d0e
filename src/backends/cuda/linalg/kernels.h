// The device code around cuSOLVER's routines. Only CUDA has it, so it is embedded apart from the shared
// kernels, and follows them in the source.
#pragma once

#include "backends/cuda/linalg/arguments.h"

namespace tops {
namespace gpu {

// Real numbers are read with an imaginary part of 0.
template <class W> struct Numbers {
  W* data;
  int parts;

  Pair<Lane<W>> get(int64_t at) const { return {data[at * parts], parts == 2 ? data[2 * at + 1] : W(0)}; }
  void set(int64_t at, Pair<Lane<W>> z) const {
    data[at * parts] = z.x.value;
    if (parts == 2) data[2 * at + 1] = z.y.value;
  }
};

// Counted from 0.
inline int64_t pivot_at(const FactorArgs& args, const Buffers& buffers, int64_t at) {
  return args.pivot_bytes == 4 ? array_at<int32_t>(buffers, FactorArgs::kPivots)[at] - 1
                               : array_at<int64_t>(buffers, FactorArgs::kPivots)[at] - 1;
}

// Runs Each::run(args, buffers, n) on a thread for each n below Each::count(args).
template <class Each> struct ForEach {
  using Args = typename Each::Args;
  using Shared = NoShared;
  enum { kThreads = kBlockThreads, kResidentBlocks = 1 };

  static TOPS_INLINE void run(Thread self, const Args& args, const Buffers& buffers, Shared&) {
    if (self.in_grid() < Each::count(args)) Each::run(args, buffers, self.in_grid());
  }
};

template <class W> struct MoveElement {
  using Args = MoveArgs;
  using V = Lane<W>;

  static int64_t count(const Args& args) { return args.count; }

  static TOPS_INLINE void run(const Args& args, const Buffers& buffers, int64_t n) {
    // Neighbouring threads write neighbours.
    const bool goes_down = args.strides[0][0] == 1;
    const int64_t inner = goes_down ? args.rows : args.columns;
    const int64_t outer = goes_down ? args.columns : args.rows;
    const int64_t i = goes_down ? n % inner : n / inner % outer;
    const int64_t j = goes_down ? n / inner % outer : n % inner;
    const Offsets<int64_t, 3> start = locate<0, 3>(args.batch, n / inner / outer);
    const int64_t matrix = start.at[2];
    const int32_t* infos = array_at<int32_t>(buffers, Args::kInfos);
    const V peak = args.rules.failure != kIgnoresFailure ? array_at<W>(buffers, Args::kPeaks)[matrix] : W(1);
    const V nan = V::highest() - V::highest();
    Pair<V> z = {nan, nan};
    if (isfinite(peak) && (infos == nullptr || infos[matrix] == 0)) {
      z = read(args, buffers, start.at[1], matrix, i, j);
      if (args.rules.conjugates != 0) z = conjugate(z);
      if (args.rules.scaling != 0 && peak != 0) z = without_power(z, exponent(peak) * V(-args.rules.scaling));
    } else if (args.rules.failure == kFailureGivesIdentity) {
      z = {V(i == j), V(0)};
    }
    const Numbers<W> to = {array_at<W>(buffers, Args::kTo), args.parts[0]};
    to.set(start.at[0] + i * args.strides[0][0] + j * args.strides[0][1], z);
  }

  static TOPS_INLINE Pair<V> read(const Args& args, const Buffers& buffers, int64_t start, int64_t matrix,
                                  int64_t i, int64_t j) {
    const int64_t* order = array_at<int64_t>(buffers, Args::kOrder);
    if (order != nullptr) i = order[matrix * args.rows + i];
    const int32_t kept = args.rules.kept;
    const int32_t diagonal = i == j ? args.rules.diagonal : int32_t(kDiagonalAsItIs);
    if (diagonal == kDiagonalOnes) return {V(1), V(0)};
    if (kept == kKeepsNothing || (kept == kKeepsLower && j > i) || (kept == kKeepsUpper && j < i))
      return {V(0), V(0)};
    const Numbers<W> from = {array_at<W>(buffers, Args::kFrom), args.parts[1]};
    const int64_t step = args.strides[1][1];
    const int64_t at = start + i * args.strides[1][0] + j * step;
    const Pair<V> z = from.get(at);
    if (const W* eigenvalues = array_at<W>(buffers, Args::kEigenvalues)) {
      // Of a conjugate pair, the one with the positive imaginary part comes first.
      const W imaginary = eigenvalues[2 * (matrix * args.columns + j) + 1];
      if (imaginary > 0 && j + 1 < args.columns) return {z.x, from.get(at + step).x};
      if (imaginary < 0 && j > 0) return {from.get(at - step).x, -z.x};
    }
    if (diagonal == kDiagonalNanIfZero && complex_is_zero(z)) return {z.x / z.x, z.y};
    return {z.x, diagonal == kDiagonalReal ? V(0) : z.y};
  }
};

// The batched routines take an array of their matrices' addresses.
struct ListAddress {
  using Args = AddressArgs;

  static int64_t count(const Args& args) { return args.count; }

  static TOPS_INLINE void run(const Args& args, const Buffers& buffers, int64_t n) {
    array_at<char*>(buffers, Args::kAddresses)[n] =
        buffers.at[Args::kMatrices] + locate<0, 1>(args.batch, n).at[0];
  }
};

// The row of a matrix that LU's interchanges bring to each place. A thread undoes them, from the last.
struct TraceRow {
  using Args = FactorArgs;

  static int64_t count(const Args& args) { return args.count * args.rows; }

  static TOPS_INLINE void run(const Args& args, const Buffers& buffers, int64_t n) {
    const int64_t steps = least(args.rows, args.columns);
    const int64_t first = n / args.rows * steps;
    int64_t row = n % args.rows;
    // No later step touches this place.
    for (int64_t step = least(row, steps - 1); step >= 0; --step) {
      const int64_t pivot = pivot_at(args, buffers, first + step);
      row = row == step ? pivot : row == pivot ? step : row;
    }
    array_at<int64_t>(buffers, Args::kOut)[n] = row;
  }
};

// Writes the sign and then the logarithm, as two elements of the factors' type.
template <class W> struct LogDeterminant {
  using Args = FactorArgs;
  using Wide = Lane<Float64>;

  static int64_t count(const Args& args) { return args.count; }

  static TOPS_INLINE void run(const Args& args, const Buffers& buffers, int64_t n) {
    const Numbers<W> out = {array_at<W>(buffers, Args::kOut), args.parts};
    const Numbers<W> factors = {array_at<W>(buffers, Args::kFactors), args.parts};
    // The determinant is product * 2^power.
    Pair<Wide> product = {1, 0};
    Wide power = 0;
    const bool is_singular = array_at<int32_t>(buffers, Args::kInfos)[n] != 0;
    for (int64_t i = 0; i < args.rows && !is_singular; ++i) {
      const Pair<Lane<W>> pivot = factors.get((n * args.rows + i) * args.rows + i);
      product =
          normalised(complex_product(product, normalised({pivot.x.value, pivot.y.value}, power)), power);
      if (pivot_at(args, buffers, n * args.rows + i) != i) product = opposite(product);
    }
    const Wide size = sqrt(product.x * product.x + product.y * product.y);
    const Wide logarithm = log(size) + power * log(Wide(2));
    out.set(2 * n, {is_singular ? 0 : (product.x / size).value, is_singular ? 0 : (product.y / size).value});
    out.set(2 * n + 1, {is_singular ? Wide::lowest().value : logarithm.value, 0});
  }

  // Moves its power of two to `power`.
  static Pair<Wide> normalised(Pair<Wide> z, Wide& power) {
    const Wide own = exponent(larger_part(z));
    power = power + own;
    return without_power(z, own);
  }
};

// A column of Q, from the reflectors that geqrf left. cuBLAS has no batched routine for that.
template <class W> struct ReflectColumn {
  using Args = FactorArgs;
  using V = Lane<W>;

  static int64_t count(const Args& args) { return args.count * args.q_columns; }

  static TOPS_INLINE void run(const Args& args, const Buffers& buffers, int64_t n) {
    const int64_t matrix = n / args.q_columns;
    const int64_t column = n % args.q_columns;
    const int64_t steps = least(args.rows, args.columns);
    const Numbers<W> q = {array_at<W>(buffers, Args::kOut) + n * args.rows * args.parts, args.parts};
    const Numbers<W> factors = {array_at<W>(buffers, Args::kFactors), args.parts};
    const Numbers<W> tau = {array_at<W>(buffers, Args::kTau), args.parts};
    for (int64_t i = 0; i < args.rows; ++i) q.set(i, {V(i == column), V(0)});
    // q -= tau v (v^H q), where v is 1 on the diagonal. Later reflectors leave this column as it is.
    for (int64_t step = least(column, steps - 1); step >= 0; --step) {
      const int64_t v = (matrix * args.columns + step) * args.rows;
      Pair<V> dot = q.get(step);
      for (int64_t i = step + 1; i < args.rows; ++i)
        dot = plus(dot, complex_product(conjugate(factors.get(v + i)), q.get(i)));
      const Pair<V> share = opposite(complex_product(tau.get(matrix * steps + step), dot));
      q.set(step, plus(q.get(step), share));
      for (int64_t i = step + 1; i < args.rows; ++i)
        q.set(i, plus(q.get(i), complex_product(factors.get(v + i), share)));
    }
  }

  static Pair<V> plus(Pair<V> a, Pair<V> b) { return {a.x + b.x, a.y + b.y}; }
};

}  // namespace gpu
}  // namespace tops
