// The weights that a block of queries gives to one head of keys.
#pragma once

#include "backends/cpu/nn/attention_head.h"
#include "backends/cpu/nn/attention_softmax.h"
// This needs the vector primitives, which the headers above bring.
#include "formula/trigonometry.h"
// And this needs that.
#include "formula/attention.h"

namespace tops::cpu::attention {

// The softmax of a block's scaled, capped and masked scores. Until a row is normalised, its weights are yet
// to be divided by their total.
template <class T> class Weights {
  using V = Vec<T>;

 public:
  Weights(const Job& job, Scratch& scratch, bool keeps_caps)
      : job_(&job),
        group_(job.group()),
        has_row_masks_(job.has_row_masks()),
        is_bool_mask_(job.mask && job.mask->dtype == TOPS_BOOL),
        keys_(job, scratch, job.k, job.width, true),
        queries_(padded_rows<T>(scratch, job.height, job.width)),
        unscaled_(padded_rows<T>(scratch, 1, job.width)),
        weights_(allocate_scores(scratch)),
        caps_(keeps_caps && job.softcap != 0 ? allocate_scores(scratch) : weights_),
        mask_(has_row_masks_ ? allocate_scores(scratch)
                             : Strided<T>{job.mask ? padded_rows<T>(scratch, 1, job.keys).data : nullptr, 0}),
        totals_(scratch.take<T>(job.height)),
        seen_by_row_(scratch.take<int64_t>(job.height)) {}

  Strided<T> allocate_scores(Scratch& scratch) const {
    const int64_t stride = gemm::padded_stride<T>(job_->keys);
    return {scratch.take<T>(job_->height * stride), stride};
  }

  // Heads of k are numbered through the whole batch. False if it is open already.
  bool open(int64_t index) {
    if (index == index_) return false;
    index_ = index;
    const int64_t sample = index / job_->key_heads;
    const bool keeps_mask = sample == sample_ && (!job_->mask || job_->mask->strides[1] == 0);
    sample_ = sample;
    head_ = index % job_->key_heads;
    if (!keeps_mask) find_visible_keys();
    attach(keys_);
    return true;
  }
  void attach(PackedHead<T>& packed) const { packed.open(sample_, head_, end_); }
  Matrix of_keys(const Heads& x) const { return x.at(sample_, head_); }
  Matrix of_row(const Heads& x, int64_t row) const {
    const int64_t index = block_.first + row;
    return x.at(sample_, head_ * group_ + index % group_).at(index / group_, 0);
  }

  // The index of a row's first weight among those of the whole call, in row-major order.
  uint64_t position(int64_t row) const {
    const int64_t index = block_.first + row;
    return ((static_cast<uint64_t>(index_) * group_ + index % group_) * job_->queries + index / group_) *
           job_->keys;
  }

  // The keys from this one on are all hidden from a row.
  int64_t seen(int64_t row) const { return seen_by_row_[row]; }
  // The most for any row of the block.
  int64_t seen() const { return seen_; }
  // The block's queries, times the scale.
  Strided<T> queries() const { return queries_; }
  // tanh(score / softcap).
  Strided<T> caps() const { return caps_; }
  // What normalises a row.
  T factor(int64_t row) const { return totals_[row] == 0 ? 0 : 1 / totals_[row]; }

  // Calls visit(row, address) for each of the block's rows in x, whose type is T.
  template <class Visit> void for_each_row(const Heads& x, Visit visit) const {
    const int64_t count = block_.count;
    const int64_t group = group_;
    const int64_t stride = x.strides[2];
    for (int64_t first = 0; first < std::min(group, count); ++first) {
      T* data = reinterpret_cast<T*>(of_row(x, first).data);
      for (int64_t row = first, n = 0; row < count; row += group, ++n) visit(row, data + n * stride);
    }
  }
  void read_rows(Strided<T> to, const Heads& from, int64_t width) const {
    for (int64_t row = 0; width > 0 && row < std::min(group_, block_.count); ++row)
      transfer(same_head(to, row), of_row(from, row), ceil_div(block_.count - row, group_), width);
  }
  void write_rows(const Heads& to, Strided<T> from, int64_t width) const {
    for (int64_t row = 0; width > 0 && row < std::min(group_, block_.count); ++row)
      transfer(of_row(to, row), same_head(from, row), ceil_div(block_.count - row, group_), width);
  }
  void scale_rows(Strided<T> x) const {
    for (int64_t row = 0; row < block_.count; ++row) scale(x.row(row), x.row(row), job_->width, job_->scale);
  }

  // A row's weights are 0 from its own last visible key to the block's.
  const Strided<T>& compute(int64_t first, int64_t count) {
    block_ = {first, count};
    count_seen();
    read_queries();
    keys_.multiply(weights_, queries_, count, seen_);
    for (int64_t row = 0; job_->softcap != 0 && row < count; ++row) cap(row);
    for (int64_t row = 0; applies_mask_ && row < count; ++row) apply_mask(row);
    for (int64_t row = 0; row < count; ++row) hide_unseen(row);
    constexpr int kRows = 4;
    int64_t done = 0;
    for (; done + kRows <= count; done += kRows) exponentiate_rows<kRows>(done);
    for (; done < count; ++done) exponentiate_rows<1>(done);
    for (int64_t row = 0; row < count; ++row) {
      if (!(totals_[row] > 0) && seen(row) > 0) repair(row);
    }
    return weights_;
  }

  void normalise(int64_t row) {
    if (totals_[row] == 1) return;
    scale(weights_.row(row), weights_.row(row), seen(row), factor(row));
    totals_[row] = 1;
  }

  // Writes -0 as the weight of each key that is hidden from a row of the block.
  [[gnu::cold]] void mark_hidden() const {
    for (int64_t row = 0; row < block_.count; ++row) mark_hidden(row);
  }

 private:
  // A row of a block, and the later ones that belong to its head of q.
  Matrix same_head(Strided<T> x, int64_t row) const {
    return row_major(x.row(row), kDtypeOf<T>, x.row_stride * group_);
  }

  TOPS_INLINE static void scale(T* to, const T* from, int64_t count, V factor) {
    for (int64_t i = 0; i < count; i += V::kLanes) store(to + i, load(from + i) * factor);
  }

  void read_queries() const {
    if (!job_->q.has_vectors<T>(job_->width)) {
      read_rows(queries_, job_->q, job_->width);
      return scale_rows(queries_);
    }
    for_each_row(job_->q, [to = queries_.data, stride = queries_.row_stride, width = job_->width,
                           factor = V(job_->scale)](int64_t row, const T* query) {
      scale(to + row * stride, query, width, factor);
    });
  }

  T hiding_entry() const { return is_bool_mask_ ? 0 : -std::numeric_limits<T>::infinity(); }

  // The count, less the keys at the end that a row of the mask hides.
  int64_t trimmed(const T* mask, int64_t count) const {
    const T hides = hiding_entry();
    while (count >= V::kLanes && all(load(mask + count - V::kLanes) == hides)) count -= V::kLanes;
    while (count > 0 && mask[count - 1] == hides) --count;
    return count;
  }

  // A mask that all the rows share is read here. If it only hides padding at the end, that is all it takes.
  void find_visible_keys() {
    end_ = length_ = job_->length(sample_);
    applies_mask_ = has_row_masks_;
    if (!job_->mask || has_row_masks_ || length_ == 0) return;
    transfer(matrix_of(mask_), job_->mask->at(sample_, head_ * group_), 1, length_);
    end_ = trimmed(mask_.data, length_);
    for (int64_t i = 0; i < end_ && !applies_mask_; i += V::kLanes)
      applies_mask_ =
          any(ContiguousRow<T>::inside(std::min<int64_t>(V::kLanes, end_ - i), added(0, i), V(0)) != 0);
  }

  void count_seen() {
    const int64_t count = block_.count;
    std::fill_n(seen_by_row_, count, end_);
    for (int64_t row = 0; job_->causal && row < count; ++row)
      seen_by_row_[row] = std::min(job_->seen((block_.first + row) / group_, length_), end_);
    seen_ = seen(count - 1);
    if (!job_->mask || !has_row_masks_) return;
    read_rows(mask_, *job_->mask, seen_);
    for (int64_t row = 0; row < count; ++row) seen_by_row_[row] = trimmed(mask_.row(row), seen(row));
    seen_ = *std::max_element(seen_by_row_, seen_by_row_ + count);
  }

  void cap(int64_t row) const {
    const V limit = job_->softcap;
    for (int64_t i = 0; i < seen(row); i += V::kLanes) {
      const V capped = formula::Tanh::forward(load(weights_.row(row) + i) / limit);
      store(caps_.row(row) + i, capped);
      store(weights_.row(row) + i, capped * limit);
    }
  }

  // What the mask adds to a vector of scores: -inf hides a key.
  V added(int64_t row, int64_t i) const {
    if (!job_->mask) return 0;
    const V entry = load(mask_.row(row) + i);
    return is_bool_mask_ ? select(entry != 0, V(0), V::lowest()) : entry;
  }

  void apply_mask(int64_t row) const {
    const bool is_bool = is_bool_mask_;
    const V hides = hiding_entry();
    const T* mask = mask_.row(row);
    T* scores = weights_.row(row);
    for (int64_t i = 0, count = seen(row); i < count; i += V::kLanes) {
      const V entry = load(mask + i);
      const V score = load(scores + i);
      store(scores + i, select(entry == hides, V::lowest(), is_bool ? score : score + entry));
    }
  }

  void hide_unseen(int64_t row) const {
    T* scores = weights_.row(row);
    const int64_t lanes = seen(row) % V::kLanes;
    int64_t i = seen(row) - lanes;
    if (lanes != 0) {
      store(scores + i, ContiguousRow<T>::inside(lanes, load(scores + i), V::lowest()));
      i += V::kLanes;
    }
    for (const int64_t end = seen_; i < end; i += V::kLanes) store(scores + i, V::lowest());
  }

  template <int Rows> void exponentiate_rows(int64_t first) const {
    exponentiate<Rows>(weights_.row(first), weights_.row_stride, seen_, totals_ + first);
  }

  void mark_hidden(int64_t row) const {
    T* weights = weights_.row(row);
    for (int64_t i = 0; i < seen(row); i += V::kLanes)
      store(weights + i, select(added(row, i) == V::lowest(), -V(0), load(weights + i)));
    std::fill(weights + seen(row), weights + seen_, -T{0});
  }

  // For a row whose softmax failed: its scores overflowed, or it sees a NaN, or it sees nothing.
  [[gnu::noinline]] void repair(int64_t row) {
    if (sees_only_finite(row, seen(row))) {
      recompute_scores(row, seen(row));
      hide_unseen(row);
      exponentiate_rows<1>(row);
    }
    normalise(row);
    mark_hidden(row);
  }

  // Also false if it sees no key. It leaves the row's query in `unscaled_`.
  bool sees_only_finite(int64_t row, int64_t count) {
    const Panels<T> keys = keys_.first(count);
    bool sees = false;
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const int64_t lanes = std::min<int64_t>(V::kLanes, count - i);
      V greatest = ContiguousRow<T>::inside(lanes, added(row, i), V::lowest());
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
      const V entry = added(row, i);
      store(caps_.row(row) + i, scoring.capped(product));
      store(weights_.row(row) + i, select(entry == V::lowest(), entry, scoring.of(product, entry)));
    }
  }

  const Job* job_;
  int64_t group_;
  bool has_row_masks_;
  bool is_bool_mask_;
  bool applies_mask_ = false;
  PackedHead<T> keys_;
  Strided<T> queries_;
  Strided<T> unscaled_;
  Strided<T> weights_;
  Strided<T> caps_;
  Strided<T> mask_;  // with a stride of 0 if the rows share it
  T* totals_;
  int64_t* seen_by_row_;
  int64_t index_ = -1;
  int64_t sample_ = -1;
  int64_t head_ = 0;
  int64_t length_ = 0;
  int64_t end_ = 0;  // the keys from this one on are hidden from the whole head
  int64_t seen_ = 0;
  Range block_;
};

}  // namespace tops::cpu::attention
