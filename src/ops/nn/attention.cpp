// attention, and its decomposition into matmul and softmax for a block of queries at a time.
#include "ops/nn/geometry/attention.h"

#include <cmath>
#include <functional>
#include <limits>

#include "layout/broadcast.h"
#include "ops/common.h"
#include "ops/gemm/geometry/product.h"
#include "ops/geometry/pieces.h"
#include "ops/nn/geometry/sequence.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum AttentionLayout::Slot;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_dropout(Call call, double chance) {
  if (!(chance >= 0 && chance <= 1))
    fail(TOPS_ERROR_ARGUMENT, "dropout must be from 0 to 1, but is ", chance);
  if (chance > 0 && call.find_attr("seed") == nullptr)
    fail(TOPS_ERROR_ARGUMENT, "dropout is above 0, but no seed is given");
  const Value counter = call.input(kCounter);
  if (counter == nullptr || (counter->rank == 0 && counter->dtype == TOPS_INT64)) return;
  fail(counter->rank != 0 ? TOPS_ERROR_SHAPE : TOPS_ERROR_TYPE, "counter must be one int64, but is ",
       dtype_name(counter->dtype), " of shape ", shape_of(*counter));
}

void infer(Call call) {
  const AttentionLayout layout(call);
  require_float(*call.input(kQ), "q");
  require_float(*call.input(kK), "k");
  require_float(*call.input(kV), "v");
  check_finite_non_negative(call.attr("softcap"));
  // Kernels may hold these in float32.
  if (!std::isfinite(static_cast<float>(layout.scale)))
    fail(TOPS_ERROR_ARGUMENT, "scale must be finite in float32, but is ", layout.scale);
  if (layout.scale != 0 && !std::isnormal(static_cast<float>(layout.scale)) &&
      call.input(kQ)->dtype != TOPS_FLOAT64)
    fail(TOPS_ERROR_ARGUMENT, "scale is ", layout.scale, ", which is too small for float32");
  if (layout.softcap != 0 && !std::isnormal(static_cast<float>(layout.softcap)))
    fail(TOPS_ERROR_ARGUMENT, "softcap is ", layout.softcap, ", which is too small for float32");
  if (layout.offset && !layout.causal) fail(TOPS_ERROR_ARGUMENT, "offset is given, but causal is not set");
  if (const Value mask = call.input(kMask)) {
    if (is_integer(mask->dtype))
      fail(TOPS_ERROR_TYPE, "mask must be bool or a float, but is ", dtype_name(mask->dtype));
    const Dims scores = layout.as_given(layout.scores_shape());
    require_broadcast(*mask, "mask", scores,
                      layout.has_heads ? "[batch, heads, queries, keys]" : "[batch, queries, keys]");
    call.set_broadcast(kMask, scores);
  }
  if (const Value lengths = call.input(kLengths)) check_lengths(*lengths, layout.batches);
  check_dropout(call, layout.dropout);
  for (const int slot : {kQ, kK, kV}) {
    const tops_operand& x = *call.input(slot);
    if (x.shape[0] != layout.batches) call.set_broadcast(slot, layout.as_given(layout.with_heads(x).shape));
  }
  call.set_output(0, call.input(kQ)->dtype,
                  layout.as_given({layout.batches, layout.heads, layout.queries, layout.value_width}));
}

// The right operand of a matmul in which masked keys have a weight of 0. That would not cancel a NaN or an
// infinity, so the matmul reads zeros instead of them. Two more matmuls count, for each result, the unmasked
// infinities of each sign.
class MaskedFactor {
 public:
  MaskedFactor(Call call, View x, const Dims& result)
      : call_(call), steps_(call), finite_(finite_part(call, x)) {
    for (const size_t side : {0, 1}) {
      const tops_operand infinity = scalar_operand(kInfinities.at(side));
      const Value is_short =
          steps_.apply(TOPS_BOOL, side == 0 ? "less" : "greater", {x.operand(), &infinity});
      flags_.at(side) = steps_.apply("cast", {steps_.apply(TOPS_BOOL, "logical_not", {is_short})});
      counts_.at(side) = call.temporary(steps_.type(), result);
      fill(call, *counts_.at(side), 0);
    }
  }

  static View finite_part(Call call, View x) {
    const Steps steps(call);
    const Value is_finite = steps.apply(TOPS_BOOL, "isfinite", {x.operand()});
    return View(*steps.apply(x.operand()->dtype, "where", {is_finite, x.operand(), zero()}));
  }

  const View& finite() const { return finite_; }

  // `seen` is a block of the left side, with 1 for each weight that counts. The functions cut that block's
  // part out of the right side and out of the result.
  template <class Terms, class Results> void count(View seen, Terms terms, Results results) const {
    for (const size_t side : {0, 1}) {
      View counts = results(View(*counts_.at(side)));
      call_.run("matmul", {seen.operand(), terms(View(*flags_.at(side))).operand(), counts.operand()},
                counts.operand());
    }
  }

  // Adds each infinity that was met. A NaN counts as both.
  void finish(View result) const {
    const Value to = result.operand();
    for (const size_t side : {0, 1}) {
      const tops_operand infinity = scalar_operand(kInfinities.at(side));
      const Value is_met = steps_.apply(TOPS_BOOL, "not_equal", {counts_.at(side), zero()});
      call_.run("where", {is_met, steps_.apply(to->dtype, "add", {to, &infinity}), to}, to);
    }
  }

 private:
  static constexpr std::array kInfinities = {kInfinity, -kInfinity};

  Call call_;
  Steps steps_;
  View finite_;
  std::array<Value, 2> flags_ = {};
  std::array<Value, 2> counts_ = {};
};

// Everything is seen as [batch, heads of k, heads of q for each, rows, columns].
class Blocks {
 public:
  explicit Blocks(Call call)
      : call_(call),
        steps_(call),
        layout_(call),
        height_(block_height(layout_)),
        lengths_(sample_lengths()),
        key_indices_(count_to(layout_.keys)),
        q_(grouped(*call.input(kQ))),
        k_(of_keys(*call.input(kK))),
        v_(of_keys(*call.input(kV))),
        weights_(block_buffer(layout_.keys)) {
    if (layout_.softcap != 0) capped_ = block_buffer(layout_.keys);
    if (layout_.dropout > 0) factors_ = block_buffer(layout_.keys);
    if (layout_.causal || lengths_ != nullptr) ends_ = View(*seen_counts());
    if (!ends_ && call.input(kMask) == nullptr) return;
    visible_ = View(*call.temporary(TOPS_BOOL, weights_.shape));
    before_end_ = View(*call.temporary(TOPS_BOOL, {layout_.batches, 1, 1, height_, layout_.keys}));
  }

  void forward() {
    if (layout_.heads == 0) return;
    const View out = grouped(*call_.output());
    std::optional<MaskedFactor> masked;
    if (visible_) masked.emplace(call_, v_, out.shape);
    while (advance()) {
      find_weights();
      drop(block(weights_), block(weights_));
      multiply(block(weights_), masked ? masked->finite() : v_, rows(out));
      if (masked) masked->count(visible_as_floats(), std::identity(), [this](View x) { return rows(x); });
    }
    if (masked) masked->finish(out);
  }

  void backward() {
    const Value dq = call_.input_grad(kQ);
    const Value dk = zeroed_sums(kK, layout_.width);
    const Value dv = zeroed_sums(kV, layout_.value_width);
    const View g = grouped(*call_.output_grad());
    std::optional<MaskedFactor> masked;
    if (visible_ && dv != nullptr) masked.emplace(call_, g, shape_of(*dv));
    // A NaN or an infinity in q or k reaches what sees it through the scores.
    const View q = dk != nullptr ? MaskedFactor::finite_part(call_, q_) : q_;
    const View k = dq != nullptr ? MaskedFactor::finite_part(call_, k_) : k_;
    const View score_grads = block_buffer(layout_.keys);
    const View mean = block_buffer(1);
    const View terms = block_buffer(layout_.keys);
    while (advance()) {
      find_weights();
      View p = block(weights_);
      View ds = block(score_grads);
      hide(p, 0);
      if (dv != nullptr)
        multiply(transposed_matrices(drop(p, ds)), rows(masked ? masked->finite() : g), View(*dv), dv);
      multiply(rows(g), transposed_matrices(v_), ds);
      drop(ds, ds);
      through_softmax(ds, block(terms), block(mean));
      if (dq != nullptr) multiply(ds, k, rows(grouped(*dq)));
      if (dk != nullptr) multiply(transposed_matrices(ds), rows(q), View(*dk), dk);
      if (masked)
        masked->count(
            transposed_matrices(visible_as_floats()), [this](View x) { return rows(x); }, std::identity());
    }
    if (masked) masked->finish(View(*dv));
    if (dk != nullptr) sum_to(call_, *dk, *of_keys(*call_.input_grad(kK)).operand());
    if (dv != nullptr) sum_to(call_, *dv, *of_keys(*call_.input_grad(kV)).operand());
  }

 private:
  static int64_t block_height(const AttentionLayout& layout) {
    constexpr int64_t kMaxScores = 1 << 24;
    const int64_t each = std::max<int64_t>(element_count({layout.batches, layout.heads, layout.keys}), 1);
    return std::clamp<int64_t>(kMaxScores / each, 1, std::max<int64_t>(layout.queries, 1));
  }

  bool advance() {
    if (count_ > 0) first_ = next_piece(call_, first_, height_, layout_.queries);
    count_ = std::min(height_, layout_.queries - first_);
    return count_ > 0 && layout_.heads > 0;
  }

  View block_buffer(int64_t columns) const {
    return View(*call_.temporary(steps_.type(),
                                 {layout_.batches, layout_.key_heads, layout_.group(), height_, columns}));
  }
  View block(View buffer) const { return buffer.slice(3, 0, count_); }
  // An operand that has a row for each head and query, and the block's part of that.
  View grouped(const tops_operand& x) const { return grouped(layout_.with_heads(x)); }
  View grouped(View view) const {
    if (layout_.heads > 0) return view.split(1, layout_.key_heads);
    view.insert(1, layout_.key_heads).shape[2] = layout_.group();
    return view;
  }
  View rows(View x) const { return x.slice(3, first_, count_); }

  View of_keys(const tops_operand& x) const { return layout_.with_heads(x).insert(2); }

  Value count_to(int64_t count) const {
    const tops_operand end = scalar_operand(count);
    const Value numbers = call_.temporary(TOPS_INT64, {count});
    call_.run("arange", {&end}, numbers);
    return numbers;
  }

  Value sample_lengths() const {
    if (call_.input(kLengths) == nullptr) return nullptr;
    const tops_operand keys = scalar_operand(layout_.keys);
    const Value lengths = call_.temporary(TOPS_INT64, {layout_.batches, 1, 1, 1, 1});
    View given = broadcast_view(*call_.input(kLengths), {layout_.batches});
    while (given.shape.rank() < lengths->rank) given.insert(1);
    call_.run("cast", {given.operand()}, lengths, {flag_attr("saturate")});
    call_.run("clip", {lengths, zero(), &keys}, lengths);
    return lengths;
  }

  // AttentionLayout::seen, for each sample and query.
  Value seen_counts() const {
    const tops_operand keys = scalar_operand(layout_.keys);
    const Value lengths = lengths_ != nullptr ? lengths_ : &keys;
    const Value ends = call_.temporary(TOPS_INT64, {layout_.batches, 1, 1, layout_.queries, 1});
    if (!layout_.causal) {
      call_.run("cast", {broadcast_view(*lengths, shape_of(*ends)).operand()}, ends);
      return ends;
    }
    const int64_t shift = layout_.offset.value_or(-layout_.queries) + 1;
    const tops_operand shift_operand = scalar_operand(shift);
    View numbers = broadcast_view(*View(*count_to(layout_.queries)).insert(1).operand(), shape_of(*ends));
    call_.run("add", {numbers.operand(), &shift_operand}, ends);
    call_.run(layout_.offset ? "minimum" : "add", {ends, lengths}, ends);
    return ends;
  }

  Value zeroed_sums(int slot, int64_t width) const {
    if (call_.input_grad(slot) == nullptr) return nullptr;
    const Value sums = call_.temporary(
        steps_.type(), {layout_.batches, layout_.key_heads, layout_.group(), layout_.keys, width});
    fill(call_, *sums, 0);
    return sums;
  }

  void multiply(View a, View b, View to, Value added = nullptr) const {
    call_.run("matmul", {a.operand(), b.operand(), added}, to.operand(), {dtype_attr(to.operand()->dtype)});
  }
  void update(const char* op, View x, Value y) const { call_.run(op, {x.operand(), y}, x.operand()); }
  void update(const char* op, const View& x, double number) const {
    const tops_operand y = scalar_operand(number);
    update(op, x, &y);
  }

  // Sets the entries of hidden keys.
  void hide(View scores, double value) const {
    if (!visible_) return;
    const tops_operand hidden = scalar_operand(value);
    call_.run("where", {block(*visible_).operand(), scores.operand(), &hidden}, scores.operand());
  }

  // The result overwrites the weights.
  View visible_as_floats() const {
    View floats = block(weights_);
    if (visible_) call_.run("cast", {block(*visible_).operand()}, floats.operand());
    return floats;
  }

  void apply_mask(const View& scores) const {
    if (!visible_ || !before_end_) return;
    View visible = block(*visible_);
    View before_end = block(*before_end_);
    if (ends_) call_.run("less", {key_indices_, rows(*ends_).operand()}, before_end.operand());
    if (const Value given = call_.input(kMask)) {
      View mask = rows(grouped(layout_.mask_of(*given)));
      const double hiding = given->dtype == TOPS_BOOL ? 0 : -kInfinity;
      const tops_operand hides = scalar_operand(hiding);
      if (given->dtype != TOPS_BOOL) update("add", scores, mask.operand());
      call_.run("not_equal", {mask.operand(), &hides}, visible.operand());
      if (ends_) update("logical_and", visible, before_end.operand());
    } else {
      call_.run("cast", {broadcast_view(*before_end.operand(), visible.shape).operand()}, visible.operand());
    }
    hide(scores, -kInfinity);
  }

  void find_weights() const {
    View scores = block(weights_);
    multiply(rows(q_), transposed_matrices(k_), scores);
    update("multiply", scores, layout_.scale);
    if (capped_) {
      const tops_operand cap = scalar_operand(layout_.softcap);
      update("divide", scores, &cap);
      call_.run("tanh", {scores.operand()}, block(*capped_).operand());
      call_.run("multiply", {block(*capped_).operand(), &cap}, scores.operand());
    }
    apply_mask(scores);
    call_.run("softmax", {scores.operand()}, scores.operand());
    if (factors_) draw_factors(block(*factors_));
  }

  // Each head's rows are a run of the stream of their own.
  void draw_factors(View factors) const {
    const int64_t heads = layout_.batches * layout_.heads;
    fill(call_, *factors.operand(), 1);
    for (int64_t head = 0; head < heads; head = next_piece(call_, head, 1, heads)) {
      View own = factors;
      own.advance(head * height_ * layout_.keys);
      own.erase(0).erase(0).erase(0);
      const uint64_t offset = (static_cast<uint64_t>(head) * layout_.queries + first_) * layout_.keys;
      call_.run("dropout", {own.operand(), call_.input(kCounter)}, own.operand(),
                {float_attr("p", layout_.dropout), call_.attr("seed"),
                 integer_attr("offset", TOPS_ATTR_INT, static_cast<int64_t>(offset))});
    }
  }

  // Gives `x` after dropout, which is in `to` if there is any.
  View drop(View x, View to) const {
    if (!factors_) return x;
    call_.run("multiply", {x.operand(), block(*factors_).operand()}, to.operand());
    return to;
  }

  // Turns the gradients of the block's weights into those of its products q.k, and writes the mask's.
  void through_softmax(View ds, View term, View mean) const {
    View p = block(weights_);
    hide(ds, 0);
    call_.run("multiply", {p.operand(), ds.operand()}, term.operand());
    sum_to(call_, *term.operand(), *mean.operand());
    update("subtract", ds, mean.operand());
    update("multiply", ds, p.operand());
    hide(ds, 0);
    if (const Value to = call_.input_grad(kMask))
      call_.run("cast", {ds.operand()}, rows(grouped(*to)).operand());
    if (capped_) {
      call_.run("square", {block(*capped_).operand()}, term.operand());
      call_.run("subtract", {one(), term.operand()}, term.operand());
      update("multiply", ds, term.operand());
      hide(ds, 0);
    }
    update("multiply", ds, layout_.scale);
  }

  Call call_;
  Steps steps_;
  AttentionLayout layout_;
  int64_t height_;
  Value lengths_;
  Value key_indices_;  // 0, 1, 2, ... for the keys
  View q_;
  View k_;
  View v_;
  View weights_;
  std::optional<View> capped_;   // the tanh of a softcap
  std::optional<View> factors_;  // of dropout
  std::optional<View> ends_;
  std::optional<View> visible_;  // if any key can be hidden
  std::optional<View> before_end_;
  int64_t first_ = 0;
  int64_t count_ = 0;
};

void forward(Call call) { Blocks(call).forward(); }
void backward(Call call) { Blocks(call).backward(); }

}  // namespace

void add_attention(Catalogue& catalogue) {
  constexpr Needs kAll = {.inputs = bit(kQ) | bit(kK) | bit(kV) | bit(kMask) | bit(kLengths) | bit(kCounter)};
  catalogue.add(
      "network",
      {.name = "attention",
       .doc =
           "softmax(scale q k^T + mask) v for each head, using memory that grows linearly with the numbers "
           "of queries and keys. A query that sees no key gives zeros. A key that is hidden from a query has "
           "no effect on it, nor the query on that key's gradients, even if they hold NaN or infinities. "
           "For one head, q, k, v, the mask and the result may all lack the axis of heads. Any of q, k and v "
           "may have a batch of 1, which broadcasts.",
       .inputs =
           {Slot("q", "[batch, heads, queries, width].").gradient(kAll),
            Slot("k",
                 "[batch, groups, keys, width]. Each group serves heads / groups consecutive heads of q "
                 "(grouped-query attention).")
                .gradient(kAll),
            Slot("v", "[batch, groups, keys, value width].").gradient(kAll),
            Slot("mask",
                 "It broadcasts to [batch, heads, queries, keys]. A bool says which keys are seen, and "
                 "a float is added, where -inf hides a key. Its gradient takes memory of that whole shape.")
                .optional()
                .gradient(kAll),
            Slot("lengths",
                 "Integers that broadcast to [batch]: how many keys of each sample's key-value cache are "
                 "filled, clipped to [0, keys]. The keys past that are hidden.")
                .optional(),
            Slot("counter", "For dropout, as in the op `dropout`. Omitted: 0.").optional()},
       .outputs = {output("[batch, heads, queries, value width], of q's type.")},
       .attrs = {flag("causal", "Whether query i sees only the keys up to i + offset."),
                 open_attr("offset", TOPS_ATTR_INT,
                           "Omitted: the number of keys, or the sample's length, minus the number of "
                           "queries. PyTorch's is_causal corresponds to an offset of 0."),
                 open_attr("scale", TOPS_ATTR_FLOAT, "Omitted: 1 / sqrt(width)."),
                 real("softcap", 0,
                      "If above 0, a score s becomes softcap * tanh(s / softcap) before the mask."),
                 real(
                     "dropout", 0,
                     "The chance that a weight is dropped. The weights [batch, heads, queries, keys] get the "
                     "mask and the scaling that the op `dropout` would give them. A key that is dropped is "
                     "not hidden, so its NaN still shows."),
                 open_attr("seed", TOPS_ATTR_INT, "For dropout, which needs it.")},
       .bounds = {160, 224},
       .accuracy =
           "Measured at the sum of the magnitudes of the terms, with each softmax weight multiplied by 1 + "
           "m. Here m is the greatest sum of magnitudes of the terms of any score in that weight's row. Past "
           "8,192 keys, or queries in a group, the bound grows in proportion. The gradient of a mask or of a "
           "broadcast batch has the "
           "error of `sum` on top. cuDNN rounds the weights and their gradients to q's 16-bit type, which "
           "adds 1 ULP of that type forward and 3 backward, and in float16 each of them counts as 2^-14 at "
           "least. Its bits may depend on the rest of the batch.",
       .infer = entry<infer>,
       .forward = entry<forward>,
       .backward = entry<backward>,
       .layouts = {.forward = LayoutRule::Rows}});
}

}  // namespace tops::ops
