// attention, a block of queries at a time, as GEMMs around a softmax.
//
// A row's softmax is complete before its weights are used. So its result depends neither on its block nor on
// keys that it does not see, and decoding from a cache repeats a prefill's bits. Backward recomputes the
// weights.
//
// Each GEMM is checked for NaN and infinity, in its result or its right operand, whichever is small. Only if
// there is one is it computed without the hidden keys (attention_products.h).
#include "backends/cpu/kernels.h"
#include "backends/cpu/nn/attention_dropout.h"
#include "backends/cpu/nn/attention_weights.h"
#include "backends/cpu/parallel/stealing_loop.h"
#include "layout/broadcast.h"

namespace tops::cpu::attention {
namespace {

int64_t threads_for(Call call, const Job& job) {
  const auto scores = static_cast<double>(element_count({job.batches, job.heads, job.keys})) *
                      static_cast<double>(job.queries + kTileRows);
  return useful_threads(call, scores * static_cast<double>(job.width + job.value_width + 16));
}

// Each worker copies a head of k and of v, so long ones may pass the usual budget.
template <class Make> StealingLoop<Make> loop_for(Call call, const Job& job, Make make) {
  const int64_t operands = element_count({job.batches, job.heads, job.keys, job.width + job.value_width});
  return {call, threads_for(call, job), make, std::min<int64_t>(operands, int64_t{1} << 40) * 8};
}

template <class T> class Forward {
  using V = Vec<T>;

 public:
  Forward(const Job& job, Scratch& scratch)
      : job_(&job),
        weights_(job, scratch, false),
        values_(job, scratch, job.v, job.value_width, false),
        sums_(padded_rows<T>(scratch, job.height, job.value_width)),
        masked_(scratch, job.keys),
        factors_(job.dropout > 0 ? padded_rows<T>(scratch, 1, job.keys).data : nullptr) {}

  void run(int64_t head, Range block, const Heads& out) {
    if (weights_.open(head)) weights_.attach(values_);
    const Strided<T>& weights = weights_.compute(block.first, block.count);
    for (int64_t row = 0; factors_ != nullptr && row < block.count; ++row) {
      draw_factors(factors_, *job_, weights_.position(row), weights_.seen(row));
      apply_factors(weights.row(row), weights.row(row), factors_, weights_.seen(row));
    }
    values_.multiply(sums_, weights, block.count, weights_.seen());
    if (write_means(out, block.count)) return;
    const Panels<T>& values = values_.first(weights_.seen());
    const Extents extents = {block.count, job_->value_width, weights_.seen()};
    weights_.mark_hidden();
    masked_.multiply(sums_, weights, values, extents, is_unmarked<T>);
    // A sum may overflow where the mean does not.
    bool has_changed = false;
    for (int64_t row = 0; row < block.count; ++row) {
      if (is_finite(Panels<T>::of(sums_.at(row, 0)), 1, extents.columns)) continue;
      weights_.normalise(row);
      has_changed = true;
    }
    if (has_changed) masked_.multiply(sums_, weights, values, extents, is_unmarked<T>);
    write_means(out, block.count);
  }

 private:
  // Normalises the sums, which are usually fewer than the weights. False if one may not be finite.
  [[gnu::flatten, gnu::noinline]] bool write_means(const Heads& out, int64_t rows) const {
    const int64_t width = job_->value_width;
    V greatest = 0;
    const auto write = [&](int64_t row, T* to) {
      const T* sums = sums_.row(row);
      const V factor = weights_.factor(row);
      for (int64_t i = 0; i < width; i += V::kLanes) {
        const V sum = load(sums + i);
        greatest = max_magnitude(greatest, sum);
        store(to + i, sum * factor);
      }
    };
    if (out.has_vectors<T>(width)) {
      weights_.for_each_row(out, write);
    } else {
      for (int64_t row = 0; row < rows; ++row) write(row, sums_.row(row));
      weights_.write_rows(out, sums_, width);
    }
    return all(isfinite(greatest));
  }

  const Job* job_;
  Weights<T> weights_;
  PackedHead<T> values_;
  Strided<T> sums_;
  MaskedProduct<T> masked_;
  T* factors_;  // of a row, if there is dropout
};

// No bit of the forward pass depends on the height of its blocks. Low ones stay in the cache, skip more of
// the keys that only some rows see, and give more threads a task.
int64_t forward_height(const Job& job, int64_t threads) {
  const int64_t tiles = job.causal || job.has_row_masks() ? 4 : 8;
  const int64_t for_threads = ceil_div(threads, std::max<int64_t>(job.batches * job.key_heads, 1));
  const int64_t blocks = std::max({ceil_div(job.rows(), std::min(job.height, tiles * kTileRows)),
                                   std::min(for_threads, job.rows() / kTileRows), int64_t{1}});
  return round_up(Split::into(blocks, job.rows()).size, kTileRows);
}

template <class T> void forward_in(Call call) {
  Job job(call);
  const int64_t threads = threads_for(call, job);
  job.height = forward_height(job, threads);
  // Each thread's copy of a long head would otherwise take more memory than a layer's whole cache.
  constexpr int64_t kMaxCopiedBytes = 32 << 20;
  job.streams |= job.keys > kMaxCopiedBytes / threads / int64_t{sizeof(T)} /
                                std::max<int64_t>(job.width + job.value_width, 1);
  const Heads out(job.with_heads(*call.output()));
  const Split blocks = job.blocks();
  const int64_t heads = job.batches * job.key_heads;
  auto loop = loop_for(call, job, [&](Scratch& scratch) { return Forward<T>(job, scratch); });
  // A head is shared out only if there are few, since each worker that has a part must copy it.
  const int64_t parts = std::min(ceil_div(4 * loop.size(), heads), blocks.count());
  loop.run(heads * parts, [&](Forward<T>& worker, int64_t task, const StopCheck& should_stop) {
    for (int64_t block = task % parts; block < blocks.count() && !should_stop(block, blocks.count());
         block += parts)
      worker.run(task / parts, blocks[block], out);
  });
}

struct Gradients {
  Heads out;
  std::optional<Heads> q;
  std::optional<Heads> mask;
  bool of_keys;
  bool of_values;
};

template <class T> class Backward {
  using V = Vec<T>;

 public:
  Backward(const Job& job, const Gradients& wanted, Scratch& scratch)
      : job_(&job),
        wanted_(&wanted),
        weights_(job, scratch, true),
        keys_(job, scratch, job.k, job.width, false),
        values_(job, scratch, job.v, job.value_width, true),
        g_(padded_rows<T>(scratch, job.height, job.value_width)),
        dscores_(weights_.allocate_scores(scratch)),
        dq_(padded_rows<T>(scratch, job.height, job.width)),
        dk_(padded_rows<T>(scratch, job.keys, job.width)),
        dv_(padded_rows<T>(scratch, job.keys, job.value_width)),
        masked_(scratch, std::max(job.keys, job.height)),
        factors_(job.dropout > 0 ? weights_.allocate_scores(scratch) : Strided<T>{}) {}

  void start(int64_t head) {
    if (weights_.open(head)) {
      weights_.attach(keys_);
      weights_.attach(values_);
    }
    for (const Strided<T>& sums : {dk_, dv_}) std::fill(sums.data, sums.row(job_->keys), T{0});
  }

  void run(Range block) {
    const Strided<T> weights = weights_.compute(block.first, block.count);
    for (int64_t row = 0; row < block.count; ++row) weights_.normalise(row);
    const int64_t seen = weights_.seen();
    for (int64_t row = 0; factors_.data != nullptr && row < block.count; ++row)
      draw_factors(factors_.row(row), *job_, weights_.position(row), seen);
    weights_.read_rows(g_, wanted_->out, job_->value_width);
    if (wanted_->of_values) add_value_gradient(weights, {seen, job_->value_width, block.count});
    if (!wanted_->q && !wanted_->of_keys && !wanted_->mask) return;

    multiply(dscores_, g_, values_.first(seen), {block.count, seen, job_->value_width});
    dropped(dscores_, block.count);
    for (int64_t row = 0; row < block.count; ++row) score_gradient(weights.row(row), row);
    if (wanted_->of_keys) add_key_gradient({seen, job_->width, block.count});
    if (!wanted_->q) return;
    const Extents extents = {block.count, job_->width, seen};
    multiply(dq_, dscores_, keys_.first(seen), extents);
    if (!is_finite(Panels<T>::of(dq_), extents.rows, extents.columns))
      masked_.multiply(dq_, dscores_, keys_.first(seen), extents, is_nonzero<T>);
    weights_.scale_rows(dq_);
    weights_.write_rows(*wanted_->q, dq_, job_->width);
  }

  // For k or v.
  void finish(int slot, const Heads& to) const {
    const int64_t width = slot == kK ? job_->width : job_->value_width;
    if (job_->keys > 0 && width > 0)
      transfer(weights_.of_keys(to), matrix_of(slot == kK ? dk_ : dv_), job_->keys, width);
  }

 private:
  [[gnu::flatten, gnu::noinline]] static void softmax_backward(const T* weights, T* dscores, int64_t count) {
    formula::Softmax<V>::backward(ContiguousRow<T>{count, weights, dscores, nullptr, dscores}, V(0));
  }

  // The rows after dropout, which are in `dscores_` if there is any.
  Strided<T> dropped(Strided<T> x, int64_t rows) const {
    if (factors_.data == nullptr) return x;
    for (int64_t row = 0; row < rows; ++row)
      apply_factors(dscores_.row(row), x.row(row), factors_.row(row), weights_.seen());
    return dscores_;
  }

  void add_value_gradient(Strided<T> weights, Extents extents) const {
    const Panels<T> g = Panels<T>::of(g_);
    if (is_finite(g, extents.terms, extents.columns))
      return multiply(dv_, dropped(weights, extents.terms).transposed(), g, extents, true);
    weights_.mark_hidden();
    masked_.multiply(dv_, dropped(weights, extents.terms).transposed(), g, extents, is_unmarked<T>, true);
  }

  void add_key_gradient(Extents extents) const {
    const Panels<T> q = Panels<T>::of(weights_.queries());
    if (is_finite(q, extents.terms, extents.columns))
      return multiply(dk_, dscores_.transposed(), q, extents, true);
    masked_.multiply(dk_, dscores_.transposed(), q, extents, is_nonzero<T>, true);
  }

  void score_gradient(const T* weights, int64_t row) {
    const int64_t count = weights_.seen(row);
    T* dscores = dscores_.row(row);
    if (count > 0) softmax_backward(weights, dscores, count);
    if (wanted_->mask && job_->keys > 0) {
      std::fill(dscores + count, dscores + job_->keys, T{0});
      transfer(weights_.of_row(*wanted_->mask, row), matrix_of(dscores_.at(row, 0)), 1, job_->keys);
    }
    for (int64_t i = 0; job_->softcap != 0 && i < count; i += V::kLanes) {
      const V dscore = load(dscores + i);
      const V capped = load(weights_.caps().row(row) + i);
      store(dscores + i, select(dscore == 0, dscore, formula::Tanh::backward(dscore, capped)));
    }
    std::fill(dscores + count, dscores + weights_.seen(), T{0});
  }

  const Job* job_;
  const Gradients* wanted_;
  Weights<T> weights_;
  PackedHead<T> keys_;
  PackedHead<T> values_;
  Strided<T> g_;
  Strided<T> dscores_;
  Strided<T> dq_;
  Strided<T> dk_;
  Strided<T> dv_;
  MaskedProduct<T> masked_;
  Strided<T> factors_;  // if there is dropout
};

template <class T> void backward_in(Call call) {
  const Job job(call);
  const Split blocks = job.blocks();
  const Gradients wanted = {Heads(job.with_heads(*call.output_grad())), job.heads_if(call.input_grad(kQ)),
                            job.heads_if(call.input_grad(kMask)), call.input_grad(kK) != nullptr,
                            call.input_grad(kV) != nullptr};
  // With few heads, each is cut into parts that have sums of their own. The cut decides how those round, so
  // it must depend on neither the threads nor the batch.
  constexpr int64_t kMinTasks = 8;
  constexpr int64_t kMinBlocks = 4;
  const int64_t parts = std::max<int64_t>(
      std::min(kMinTasks / std::max<int64_t>(job.key_heads, 1), blocks.count() / kMinBlocks), 1);
  auto sums = reserved_list<std::pair<int, View>>(call, 2);
  for (const int slot : {kK, kV}) {
    if (call.input_grad(slot) == nullptr) continue;
    const View whole = job.with_heads(*call.input_grad(slot)).insert(0, parts);
    sums.emplace_back(slot, parts == 1 ? whole : View(*call.temporary(kDtypeOf<T>, whole.shape)));
  }

  const int64_t tasks = job.batches * job.key_heads * parts;
  auto loop = loop_for(call, job, [&](Scratch& scratch) { return Backward<T>(job, wanted, scratch); });
  loop.run(tasks, [&](Backward<T>& worker, int64_t task, const StopCheck& should_stop) {
    worker.start(task / parts);
    for (int64_t block = task % parts; block < blocks.count() && !should_stop(block, blocks.count());
         block += parts)
      worker.run(blocks[block]);
    for (const auto& [slot, all] : sums)
      worker.finish(slot, Heads(View(all).slice(0, task % parts, 1).erase(0)));
  });
  if (parts == 1) return;
  for (auto& [slot, all] : sums)
    sum_to(call, *all.operand(), *job.with_heads(*call.input_grad(slot)).operand());
}

void forward(Call call) {
  working_float(call) == TOPS_FLOAT64 ? forward_in<double>(call) : forward_in<float>(call);
}
void backward(Call call) {
  working_float(call) == TOPS_FLOAT64 ? backward_in<double>(call) : backward_in<float>(call);
}

}  // namespace
}  // namespace tops::cpu::attention

namespace tops::cpu {

void add_attention(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<attention::forward, attention::backward>("attention")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
