// One head of keys and values, and the weights that a block of its queries gives them.
#pragma once

#include "backends/cpu/nn/attention_products.h"
#include "layout/broadcast.h"
#include "ops/nn/geometry/attention.h"
// This needs the vector primitives, which the headers above bring.
#include "formula/trigonometry.h"
// And this needs that.
#include "formula/attention.h"

namespace tops::cpu::attention {

using enum AttentionLayout::Slot;

// A tensor of four axes, as a matrix for each sample and head.
struct Heads {
  explicit Heads(const tops_operand& x, const Dims& shape)
      : Heads(address_of(x), x.dtype, broadcast_strides(x, shape.rank())) {}
  // An empty one has no memory to step through, and its address may be null.
  explicit Heads(const tops_operand& x)
      : Heads(address_of(x), x.dtype, element_count(shape_of(x)) == 0 ? Dims{0, 0, 0, 1} : strides_of(x)) {}

  Matrix at(int64_t sample, int64_t head) const {
    const int64_t offset = sample * strides[0] + head * strides[1];
    return {data + offset * element_size(dtype), dtype, strides[2], strides[3]};
  }

  std::byte* data;
  tops_dtype dtype;
  Dims strides;

 private:
  Heads(std::byte* first, tops_dtype type, const Dims& steps) : data(first), dtype(type), strides(steps) {}
};

inline std::optional<Heads> heads_if(const tops_operand* x) {
  return x != nullptr ? std::optional(Heads(*x)) : std::nullopt;
}

// The operands of a call. Each head of k has a row of scores for each query of each head that it serves. The
// rows are numbered query by query, so that a block's rows see about as many keys as each other, and a single
// query fills a tile with its heads.
struct Job : AttentionLayout {
  explicit Job(Call call)
      : AttentionLayout(call), q(*call.input(kQ)), k(*call.input(kK)), v(*call.input(kV)) {
    constexpr int64_t kMaxQueries = 16 * int64_t{kTileRows};
    constexpr int64_t kScoresInCache = 48 << 10;
    height = std::clamp<int64_t>(kScoresInCache / std::max<int64_t>(keys, 1), kMaxQueries / 4, kMaxQueries);
    height = std::min(height - height % kTileRows, round_up(std::max<int64_t>(rows(), 1), kTileRows));
    if (call.input(kMask) != nullptr) mask.emplace(*call.input(kMask), scores_shape());
    if (call.input(kLengths) == nullptr) return;
    const tops_operand* given = call.temporary(TOPS_INT64, {batches});
    call.run("cast", {broadcast_view(*call.input(kLengths), {batches}).operand()}, given,
             {flag_attr("saturate")});
    lengths = reinterpret_cast<const int64_t*>(address_of(*given));
  }

  int64_t rows() const { return queries * group(); }
  Split blocks() const { return {rows(), height}; }
  int64_t length(int64_t sample) const {
    return lengths != nullptr ? std::clamp<int64_t>(lengths[sample], 0, keys) : keys;
  }

  Heads q;
  Heads k;
  Heads v;
  std::optional<Heads> mask;
  const int64_t* lengths = nullptr;
  int64_t height;
};

// Keys or values, packed as the right operand of a GEMM. A head's rows are packed lazily, as far as they are
// asked for.
template <class T> class PackedHead {
 public:
  PackedHead(Scratch& scratch, int64_t keys, int64_t width, bool is_transposed)
      : width_(width), is_transposed_(is_transposed) {
    const Extents size = is_transposed ? Extents{width, keys, 0} : Extents{keys, width, 0};
    panels_ = {scratch.take<T>(size.rows * round_up(size.columns, kPanelColumns<T>)), kPanelColumns<T>,
               size.rows * kPanelColumns<T>};
  }

  void open(Matrix head, int64_t length) {
    head_ = head;
    length_ = length;
    done_ = 0;
  }

  Panels<T> first(int64_t count) {
    for (; done_ < count; done_ += kPanelColumns<T>) {
      const int64_t keys = std::min(kPanelColumns<T>, length_ - done_);
      if (is_transposed_) copy(panels_.at(0, done_), head_.at(done_, 0).transposed(), width_, keys);
      for (int64_t column = 0; !is_transposed_ && column < width_; column += kPanelColumns<T>)
        copy(panels_.at(done_, column), head_.at(done_, column), keys,
             std::min(kPanelColumns<T>, width_ - column));
    }
    return panels_;
  }

 private:
  // What pads a panel is never used, but could be slow to multiply.
  static void copy(T* to, Matrix from, int64_t rows, int64_t columns) {
    if (columns < kPanelColumns<T>) std::fill_n(to, rows * kPanelColumns<T>, T{0});
    if (rows > 0) transfer(row_major(to, kDtypeOf<T>, kPanelColumns<T>), from, rows, columns);
  }

  int64_t width_;
  bool is_transposed_;
  Panels<T> panels_ = {};
  Matrix head_ = {};
  int64_t length_ = 0;
  int64_t done_ = 0;
};

// The attention weights of one block of queries: the softmax of their scaled, capped and masked scores.
template <class T> class Weights {
  using V = Vec<T>;

 public:
  Weights(const Job& job, Scratch& scratch, bool keeps_caps)
      : job_(&job),
        keys_(scratch, job.keys, job.width, true),
        queries_(gemm::padded_matrix<T>(scratch, job.height, job.width)),
        unscaled_(gemm::padded_matrix<T>(scratch, 1, job.width)),
        weights_(allocate_scores(scratch)),
        mask_(job.mask ? scratch.take<T>(job.keys) : nullptr),
        caps_(keeps_caps && job.softcap != 0 ? allocate_scores(scratch) : weights_) {}

  // The columns are padded too, so that the transpose also has whole tiles of rows.
  Strided<T> allocate_scores(Scratch& scratch) const {
    return gemm::padded_matrix<T>(scratch, job_->height, job_->keys + kTileRows);
  }

  // Heads of k are numbered through the whole batch. False if it is open already.
  bool open(int64_t index) {
    if (index == index_) return false;
    index_ = index;
    sample_ = index / job_->key_heads;
    head_ = index % job_->key_heads;
    length_ = job_->length(sample_);
    attach(keys_, job_->k);
    return true;
  }
  void attach(PackedHead<T>& packed, const Heads& x) const { packed.open(of_keys(x), length_); }
  Matrix of_keys(const Heads& x) const { return x.at(sample_, head_); }
  Matrix of_row(const Heads& x, int64_t row) const {
    const int64_t index = block_.first + row;
    return x.at(sample_, head_ * job_->group() + index % job_->group()).at(index / job_->group(), 0);
  }

  // How many keys, from the first, `causal` and `lengths` let a row see.
  int64_t seen(int64_t row) const { return job_->seen((block_.first + row) / job_->group(), length_); }
  // The most for any row of the block.
  int64_t seen() const { return seen(block_.count - 1); }
  // The block's queries, times the scale.
  Strided<T> queries() const { return queries_; }
  // tanh(score / softcap).
  Strided<T> caps() const { return caps_; }

  void read_rows(Strided<T> to, const Heads& from, int64_t width) const {
    for (int64_t row = 0; width > 0 && row < block_.count; ++row)
      transfer(matrix_of(to.at(row, 0)), of_row(from, row), 1, width);
  }
  void write_rows(const Heads& to, Strided<T> from, int64_t width) const {
    for (int64_t row = 0; width > 0 && row < block_.count; ++row)
      transfer(of_row(to, row), matrix_of(from.at(row, 0)), 1, width);
  }
  void scale_rows(Strided<T> x) const {
    const V scale = job_->scale;
    for (int64_t row = 0; row < block_.count; ++row) {
      for (int64_t i = 0; i < job_->width; i += V::kLanes)
        store(x.row(row) + i, load(x.row(row) + i) * scale);
    }
  }

  // Zeroes a row of scores from its own last visible key to the block's.
  void clear_unseen(Strided<T> scores, int64_t row) const {
    std::fill(scores.row(row) + seen(row), scores.row(row) + round_up(seen(), kTileRows), T{0});
  }

  Strided<T> compute(Range block) {
    block_ = block;
    read_rows(queries_, job_->q, job_->width);
    scale_rows(queries_);
    gemm::small_gemm(weights_, queries_, keys_.first(seen()), {block.count, seen(), job_->width});
    for (int64_t row = 0; row < block.count; ++row) {
      const int64_t count = seen(row);
      if (job_->softcap != 0) cap(row, count);
      if (job_->mask) apply_mask(row, count);
      if (count > 0 && !softmax(weights_.row(row), count)) repair(row, count);
      clear_unseen(weights_, row);
    }
    return weights_;
  }

  // Writes -0 as the weight of each key that is hidden from a row of the block.
  [[gnu::cold]] void mark_hidden() const {
    for (int64_t row = 0; row < block_.count; ++row) {
      read_mask(row, seen(row));
      mark_masked(row, seen(row));
      std::fill(weights_.row(row) + seen(row), weights_.row(row) + seen(), -T{0});
    }
  }

 private:
  // False if the weights are NaN, or all 0.
  [[gnu::flatten, gnu::noinline]] static bool softmax(T* scores, int64_t count) {
    return any(formula::Softmax<V>::normalise(ContiguousRow<T>{count, scores, scores, scores}) > 0);
  }

  void cap(int64_t row, int64_t count) const {
    const V limit = job_->softcap;
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const V capped = formula::Tanh::forward(load(weights_.row(row) + i) / limit);
      store(caps_.row(row) + i, capped);
      store(weights_.row(row) + i, capped * limit);
    }
  }

  void read_mask(int64_t row, int64_t count) const {
    if (job_->mask && count > 0)
      transfer(row_major(mask_, kDtypeOf<T>, count), of_row(*job_->mask, row), 1, count);
  }

  // What the mask that was read adds to some scores: -inf hides a key.
  V added(int64_t i, int64_t lanes) const {
    if (!job_->mask) return 0;
    const V entry = load_part(mask_ + i, lanes);
    return job_->mask->dtype == TOPS_BOOL ? select(entry != 0, V(0), V::lowest()) : entry;
  }

  void apply_mask(int64_t row, int64_t count) const {
    read_mask(row, count);
    const bool is_bool = job_->mask && job_->mask->dtype == TOPS_BOOL;
    const V hides = is_bool ? V(0) : V::lowest();
    for_each_vector<T>(0, count, [=, mask = mask_, scores = weights_.row(row)](int64_t i, int64_t lanes) {
      const V entry = load_part(mask + i, lanes);
      const V score = load(scores + i);
      store(scores + i, select(entry == hides, V::lowest(), is_bool ? score : score + entry));
    });
  }

  void mark_masked(int64_t row, int64_t count) const {
    T* weights = weights_.row(row);
    for_each_vector<T>(0, count, [&](int64_t i, int64_t lanes) {
      store_part(weights + i, select(added(i, lanes) == V::lowest(), -V(0), load(weights + i)), lanes);
    });
  }

  // For a row whose softmax failed: its scores overflowed, or it sees a NaN, or it sees nothing.
  [[gnu::noinline]] void repair(int64_t row, int64_t count) {
    if (sees_only_finite(row, count)) {
      recompute_scores(row, count);
      softmax(weights_.row(row), count);
    }
    mark_masked(row, count);
  }

  // Also false if it sees no key. It leaves the row's query in `unscaled_`.
  bool sees_only_finite(int64_t row, int64_t count) {
    const Panels<T> keys = keys_.first(count);
    bool sees = false;
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const int64_t lanes = std::min<int64_t>(V::kLanes, count - i);
      V greatest = ContiguousRow<T>::inside(lanes, added(i, lanes), V::lowest());
      const auto is_seen = greatest != V::lowest();
      if (!any(is_seen)) continue;
      sees = true;
      for (int64_t n = 0; n < job_->width; ++n) greatest = max_magnitude(abs(greatest), load(keys.at(n, i)));
      if (any(is_seen && !isfinite(greatest))) return false;
    }
    if (!sees) return false;
    transfer(matrix_of(unscaled_), of_row(job_->q, row), 1, job_->width);
    return is_finite(Panels<T>::of(unscaled_), 1, job_->width);
  }

  void recompute_scores(int64_t row, int64_t count) {
    const formula::Scoring<V> scoring = {job_->scale, job_->softcap};
    const Panels<T> keys = keys_.first(count);
    for (int64_t i = 0; i < count; i += V::kLanes) {
      formula::Scaled<V> product = {0, 0};
      for (int64_t n = 0; n < job_->width; ++n)
        product = formula::Scoring<V>::add_product(product, unscaled_.data[n], load(keys.at(n, i)));
      const V entry = added(i, std::min<int64_t>(V::kLanes, count - i));
      store(caps_.row(row) + i, scoring.capped(product));
      store(weights_.row(row) + i, select(entry == V::lowest(), entry, scoring.of(product, entry)));
    }
  }

  const Job* job_;
  PackedHead<T> keys_;
  Strided<T> queries_;
  Strided<T> unscaled_;
  Strided<T> weights_;
  T* mask_;
  Strided<T> caps_;
  int64_t index_ = -1;
  int64_t sample_ = 0;
  int64_t head_ = 0;
  int64_t length_ = 0;
  Range block_;
};

}  // namespace tops::cpu::attention
