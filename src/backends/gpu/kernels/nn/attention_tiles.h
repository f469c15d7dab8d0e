// What attention's kernels share: one head's operands as sources for tiles, and the scores of a tile.
#pragma once

namespace tops {
namespace gpu {

// The rows of one head of k, or those of all the heads that it serves.
template <class W> struct HeadRows {
  using Row = int64_t;
  using Term = int64_t;
  enum { kAlongTerms = 1 };

  Operand operand;
  int64_t start;
  int64_t member_stride;
  int64_t row_stride;
  int64_t column_stride;
  Axis group;

  TOPS_INLINE Row row(int32_t i) const {
    const int32_t query = divide(i, group);
    return start + (i - query * int32_t(group.extent)) * member_stride + query * row_stride;
  }
  Term term(int32_t k) const { return k * column_stride; }
  TOPS_INLINE typename Lane<W>::Bits fetch(Row i, Term k) const { return AnyFloat<W>::read(operand, i + k); }
  TOPS_INLINE Lane<W> lane(typename Lane<W>::Bits bits) const {
    return AnyFloat<W>::lane(bits, operand.format);
  }

  TOPS_INLINE Lane<W> load(Row i, int32_t k) const { return AnyFloat<W>::load(operand, i + term(k)); }
  TOPS_INLINE void store(Row i, int32_t k, Lane<W> x) const { AnyFloat<W>::store(operand, i + term(k), x); }
};

// Their transpose, from row `first` on.
template <class W> struct HeadColumns {
  using Row = int64_t;
  using Term = int64_t;
  enum { kAlongTerms = 0 };

  HeadRows<W> rows;
  int32_t first;

  Row row(int32_t i) const { return rows.term(i); }
  TOPS_INLINE Term term(int32_t k) const { return rows.row(first + k); }
  TOPS_INLINE typename Lane<W>::Bits fetch(Row i, Term k) const { return rows.fetch(k, i); }
  TOPS_INLINE Lane<W> lane(typename Lane<W>::Bits bits) const { return rows.lane(bits); }
};

// A tile of weights in shared memory. The odd length of a row spreads a column over the banks.
template <class W, int Rows, int Columns> struct Weights { Slot<Lane<W>> at[Rows][Columns + 1]; };

template <class W, class Held> struct HeldRows {
  using Row = int32_t;
  using Term = int32_t;
  enum { kAlongTerms = 0 };

  TOPS_SHARED const Held* held;

  Row row(int32_t i) const { return i; }
  Term term(int32_t k) const { return k; }
  TOPS_INLINE typename Lane<W>::Bits fetch(Row i, Term k) const {
    return as_bits(from_slot(held->at[i][k]).value);
  }
  Lane<W> lane(typename Lane<W>::Bits bits) const { return as_float(bits); }
};

// One row of q or of k.
struct StridedRow {
  Operand operand;
  int64_t start;
  int64_t stride;
};

template <class V> TOPS_OUTLINE V compressed_score(V score) { return Scoring<V>::compressed(score); }

// A score and its derivative, where the plain arithmetic gave NaN or an infinity.
template <class W>
TOPS_OUTLINE Pair<Lane<W>> rescaled_score(StridedRow q, StridedRow k, int32_t width, Scoring<Lane<W>> scoring,
                                          Lane<W> added) {
  using V = Lane<W>;
  Scaled<V> product = {V(0), V(0)};
  TOPS_ROLLED for (int32_t n = 0; n < width && !isnan(product.fraction); ++n) {
    product = Scoring<V>::add_product(product, AnyFloat<W>::load(q.operand, q.start + n * q.stride),
                                      AnyFloat<W>::load(k.operand, k.start + n * k.stride));
  }
  return {scoring.of(product, added), Tanh::backward(scoring.scale, scoring.capped(product))};
}

// Whether dropout keeps the weight at a position of its stream.
template <class W>
TOPS_OUTLINE bool keeps_weight(uint64_t seed, uint64_t counter, uint64_t position, float chance) {
  const Words<uint32_t> words =
      stream_words(seed, counter, uint32_t(position >> 2), uint32_t(position >> 34), 0);
  // An index that is not constant would move the words out of the registers.
  uint32_t word = 0;
  TOPS_UNROLL for (uint32_t n = 0; n < 4; ++n) word = position % 4 == n ? words.at[n] : word;
  return Kept::draw(unit_number(word, 0, Width<32>()), 0.0f, chance, 0.0f, 0.0f);
}

// A hidden key's weight is held as -0, which tells it from a weight that underflowed.
template <class V> V hidden_mark() { return -V(0); }
template <class V> bool is_marked(V weight) {
  return as_bits(weight.value) == as_bits(hidden_mark<V>().value);
}

// One head of k in one sample.
template <class W> struct Head {
  using Args = AttentionArgs;
  using V = Lane<W>;

  TOPS_CONSTANT const Args* args;
  TOPS_THREAD const Buffers* buffers;
  int64_t index;
  int64_t sample;
  int32_t length;

  static TOPS_INLINE Head open(TOPS_CONSTANT const Args& args, TOPS_THREAD const Buffers& buffers,
                               int64_t index) {
    const int64_t sample = index / args.key_heads;
    const int64_t given =
        args.has_lengths ? int64_t(array_at<int64_t>(buffers, Args::kLengths)[sample]) : args.keys;
    return {&args, &buffers, index, sample, int32_t(given < 0 ? 0 : least<int64_t>(given, args.keys))};
  }

  TOPS_INLINE HeadRows<W> rows(int n, bool of_keys) const {
    const HeadsFormat f = args->operands[n];
    const int64_t start = sample * f.sample + (index - sample * args->key_heads) * f.head;
    const Axis one = {1, 1, 0};
    const Axis group = args->group;
    return {{buffers->at[n], f.format}, start, f.member, f.row, f.column, of_keys ? one : group};
  }
  TOPS_INLINE HeadRows<W> rows(int n) const { return rows(n, n == Args::kK || n == Args::kV); }

  // How many of the first keys a row sees.
  TOPS_INLINE int32_t seen(int32_t row) const {
    if (row >= args->rows) return 0;
    if (!args->is_causal) return length;
    const int32_t count = divide(row, args->group) + args->shift + (args->adds_length ? length : 0);
    return count < 0 ? 0 : least<int32_t>(count, length);
  }
  // By any of `count` rows.
  TOPS_INLINE int32_t seen(int32_t first_row, int32_t count) const {
    return seen(least<int32_t>(first_row + count, args->rows) - 1);
  }

  // What the mask adds to a score: -inf hides the key.
  TOPS_INLINE V added(int32_t row, int32_t key) const {
    if (!args->has_mask) return 0;
    const HeadRows<W> mask = rows(Args::kMask);
    if (mask.operand.format.dtype != TOPS_BOOL) return mask.load(mask.row(row), key);
    return select(mask.operand.data[mask.row(row) + mask.term(key)] != 0, V(0), V::lowest());
  }

  // For a key that the row sees: its score, and the score's derivative by q.k.
  TOPS_INLINE Pair<V> score(int32_t row, int32_t key, V product, V added) const {
    const Scoring<V> scoring = {parameter_in<W>(args->scale), parameter_in<W>(args->cap)};
    const Pair<V> plain = scoring.of(product);
    const V sum = plain.x + added;
    if (isfinite(product) && abs(sum) <= Scoring<V>::far()) return {sum, plain.y};
    if (isfinite(product) && isfinite(sum)) return {compressed_score(sum), plain.y};
    return rescaled_score<W>(one_row(Args::kQ, row), one_row(Args::kK, key), args->width, scoring, added);
  }

  // `x` times what dropout multiplies a weight by.
  TOPS_INLINE V dropped(int32_t row, int32_t key, V x) const {
    if (!args->has_dropout) return x;
    const int64_t members = args->group.extent;
    const int32_t query = divide(row, args->group);
    const uint64_t line =
        uint64_t(index) * args->rows + (row - query * members) * divide(args->rows, args->group) + query;
    const uint64_t counter = args->counter.is_constant
                                 ? uint64_t(args->counter.bits)
                                 : uint64_t(*array_at<uint64_t>(*buffers, Args::kCounter));
    const bool is_kept = keeps_weight<W>(args->seed, counter, line * args->keys + key, args->dropout);
    return x * select(is_kept, parameter_in<W>(args->dropout_gain), V(0));
  }

  TOPS_INLINE StridedRow one_row(int n, int32_t i) const {
    const HeadRows<W> all = rows(n);
    return {all.operand, all.row(i), all.column_stride};
  }

  // A power of two by which a row's exponentials add up to less than 1, so that their weighted sum cannot
  // overflow.
  static TOPS_INLINE V unit(int32_t seen) { return two_to(-1 - exponent(V(seen + 1))); }

  // A row's entry in kStats. It has one for each band of its result, or each part of its keys.
  TOPS_INLINE TOPS_GLOBAL V* stats_at(int32_t row, int32_t entry, int32_t size) const {
    return array_at<V>(*buffers, Args::kStats) + ((index * args->rows + row) * args->entries + entry) * size;
  }
};

// The products of a block, one after another, on a tile with one stage.
template <class W, class Shape> struct HeadProducts {
  using V = Lane<W>;
  using Own = ProductTile<W, Shape>;
  enum { kColumns = Shape::kColumns, kOwn = Shape::kRows * Shape::kColumns };
  enum { kHeight = Own::XSide::kRows, kWidth = Own::YSide::kRows };
  using Held = Weights<W, kHeight, kWidth>;

  struct Shared {
    typename Own::Stages stages;
    Held held;
  };

  // Adds the products of rows of operand x, such as q, with rows of y, such as k.
  static TOPS_INLINE void add_dots(TOPS_THREAD Own& tile, Head<W> head, int x, int32_t first_row, int y,
                                   int32_t first_key, int32_t width, TOPS_SHARED Shared& shared) {
    using X = GatherLoader<typename Own::XSide, HeadRows<W>>;
    using Y = GatherLoader<typename Own::YSide, HeadRows<W>>;
    tile.fold(X::open(head.rows(x), tile.self, first_row, head.args->rows),
              Y::open(head.rows(y), tile.self, first_key, head.length), width, shared.stages);
  }

  // A thread's part of a tile.
  struct Totals {
    V at[Shape::kRows][Shape::kColumns];
  };

  // The sum of `count` rows of a matrix of `width` columns, weighted by what is held.
  static TOPS_INLINE Totals weighted(int self, HeadColumns<W> matrix, int32_t count, int32_t first_column,
                                     int32_t width, TOPS_SHARED Shared& shared) {
    using X = GatherLoader<typename Own::XSide, HeldRows<W, Held>>;
    using Y = GatherLoader<typename Own::YSide, HeadColumns<W>>;
    Own tile;
    tile.clear(self);
    tile.fold(X::open(HeldRows<W, Held>{&shared.held}, self, 0, kHeight),
              Y::open(matrix, self, first_column, width), count, shared.stages);
    Totals totals;
    bool has_nan = false;
    TOPS_UNROLL for (int n = 0; n < kOwn; ++n) {
      totals.at[n / kColumns][n % kColumns] = tile.sum(n / kColumns, n % kColumns);
      has_nan = has_nan || isnan(totals.at[n / kColumns][n % kColumns]);
    }
    // A NaN may come from the row of a hidden key. The other rows are summed again in the same order, which
    // gives the same bits.
    TOPS_ROLLED for (int n = 0; has_nan && n < kOwn; ++n) {
      const int32_t column = least<int32_t>(first_column + tile.column(n % kColumns), width - 1);
      V sum = 0;
      TOPS_ROLLED for (int32_t k = 0; k < count && !isnan(sum); ++k) {
        const V weight = from_slot(shared.held.at[tile.row(n / kColumns)][k]);
        if (!is_marked(weight)) sum = fma(weight, matrix.rows.load(matrix.term(k), column), sum);
      }
      // An index that is not constant would move the totals out of the registers.
      TOPS_UNROLL for (int m = 0; m < kOwn; ++m) {
        if (m == n) totals.at[m / kColumns][m % kColumns] = sum + 0;
      }
    }
    return totals;
  }
};

// Merges the values of the `Across` threads that share a row. Each gets the same bits.
template <int Across, class M, class V> TOPS_INLINE V along_row(V own) {
  TOPS_UNROLL for (int distance = 1; distance < Across; distance *= 2) {
    own = M::merge(Pair<V>{own, own}, Pair<V>{exchange(own, distance), own}).x;
  }
  return own;
}

}  // namespace gpu
}  // namespace tops
