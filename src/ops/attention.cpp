// attention, and its decomposition into matmul and softmax for a block of queries at a time.
#include "layout/attention.h"

#include <cmath>
#include <limits>

#include "layout/broadcast.h"
#include "layout/product.h"
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum AttentionLayout::Slot;

void infer(Call call) {
  const AttentionLayout layout(call);
  require_float(*call.input(kQ), "q");
  require_float(*call.input(kK), "k");
  require_float(*call.input(kV), "v");
  check_finite_non_negative(call.attr("softcap"));
  // Kernels may hold these in float32.
  if (!std::isfinite(static_cast<float>(layout.scale)))
    fail(TOPS_ERROR_ARGUMENT, "scale must be finite in float32, but is ", layout.scale);
  if (layout.softcap != 0 && !std::isnormal(static_cast<float>(layout.softcap)))
    fail(TOPS_ERROR_ARGUMENT, "softcap is ", layout.softcap, ", which is too small for float32");
  if (layout.offset && !layout.causal) fail(TOPS_ERROR_ARGUMENT, "offset is given, but causal is not set");
  if (const Value mask = call.input(kMask)) {
    if (is_integer(mask->dtype))
      fail(TOPS_ERROR_TYPE, "mask must be bool or a float, but is ", dtype_name(mask->dtype));
    require_broadcast(*mask, "mask", layout.scores_shape(), "[batch, heads, queries, keys]");
    call.set_broadcast(kMask, layout.scores_shape());
  }
  if (const Value lengths = call.input(kLengths)) {
    if (!is_integer(lengths->dtype))
      fail(TOPS_ERROR_TYPE, "lengths must be integers, but are ", dtype_name(lengths->dtype));
    require_broadcast(*lengths, "lengths", {layout.batches}, "[batch]");
  }
  call.set_output(0, call.input(kQ)->dtype,
                  {layout.batches, layout.heads, layout.queries, layout.value_width});
}

// Everything is seen as [batch, heads of k, heads of q for each, rows, columns].
class Blocks {
 public:
  explicit Blocks(Call call)
      : call_(call),
        steps_(call),
        layout_(call),
        height_(block_height(layout_)),
        lengths_(sample_lengths()),
        places_(count_to(layout_.keys)),
        k_(filled_part(kK)),
        v_(filled_part(kV)),
        weights_(room(layout_.keys)) {
    if (layout_.softcap != 0) capped_ = room(layout_.keys);
    if (!layout_.causal && lengths_ == nullptr) return;
    ends_ = View(*seen_counts());
    visible_ = View(*call.temporary(TOPS_BOOL, {layout_.batches, 1, 1, height_, layout_.keys}));
  }

  void forward() {
    while (advance()) {
      find_weights();
      View out = rows(*call_.output());
      call_.run("matmul", {block(weights_).operand(), v_.operand()}, out.operand(),
                {dtype_attr(out.operand()->dtype)});
    }
  }

  void backward() {
    const Value dq = call_.input_grad(kQ);
    const Value dk = zeroed_sums(kK, layout_.width);
    const Value dv = zeroed_sums(kV, layout_.value_width);
    const View slopes = room(layout_.keys);
    const View mean = room(1);
    const View terms = room(layout_.keys);
    while (advance()) {
      find_weights();
      View p = block(weights_);
      View g = rows(*call_.output_grad());
      View ds = block(slopes);
      if (dv != nullptr) multiply(transposed_matrices(p), g, View(*dv), dv);
      multiply(g, transposed_matrices(v_), ds);
      View term = block(terms);
      call_.run("multiply", {p.operand(), ds.operand()}, term.operand());
      sum_to(call_, *term.operand(), *block(mean).operand());
      update("subtract", ds, block(mean).operand());
      update("multiply", ds, p.operand());
      if (const Value to = call_.input_grad(kMask)) call_.run("cast", {ds.operand()}, rows(*to).operand());
      if (capped_) {
        call_.run("square", {block(*capped_).operand()}, term.operand());
        call_.run("subtract", {one(), term.operand()}, term.operand());
        update("multiply", ds, term.operand());
      }
      update("multiply", ds, layout_.scale);
      if (dq != nullptr) multiply(ds, k_, rows(*dq));
      if (dk != nullptr) multiply(transposed_matrices(ds), rows(*call_.input(kQ)), View(*dk), dk);
    }
    if (dk != nullptr) sum_to(call_, *dk, *View(*call_.input_grad(kK)).insert(2).operand());
    if (dv != nullptr) sum_to(call_, *dv, *View(*call_.input_grad(kV)).insert(2).operand());
  }

 private:
  static int64_t block_height(const AttentionLayout& layout) {
    constexpr int64_t kMostScores = 1 << 24;
    const int64_t each = std::max<int64_t>(element_count({layout.batches, layout.heads, layout.keys}), 1);
    return std::clamp<int64_t>(kMostScores / each, 1, std::max<int64_t>(layout.queries, 1));
  }

  bool advance() {
    first_ += count_;
    count_ = std::min(height_, layout_.queries - first_);
    return count_ > 0 && layout_.heads > 0;
  }

  View room(int64_t columns) const {
    return View(*call_.temporary(steps_.type(),
                                 {layout_.batches, layout_.key_heads, layout_.group(), height_, columns}));
  }
  View block(View room) const { return room.slice(3, 0, count_); }
  // The block's part of an operand that has a row for each head and query.
  View rows(const tops_operand& x) const {
    return View(x).split(1, layout_.key_heads).slice(3, first_, count_);
  }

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

  // With zeros past each sample's length, where there may be anything.
  View filled_part(int slot) const {
    View all = View(*call_.input(slot)).insert(2);
    if (lengths_ == nullptr) return all;
    const Value filled = steps_.apply(TOPS_BOOL, "less", {View(*places_).insert(1).operand(), lengths_});
    return View(*steps_.apply(all.operand()->dtype, "where", {filled, all.operand(), zero()}));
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

  void hide_unless(View visible, View scores) const {
    static constexpr double kHidden = -std::numeric_limits<double>::infinity();
    const tops_operand hidden = scalar_operand(kHidden);
    call_.run("where", {visible.operand(), scores.operand(), &hidden}, scores.operand());
  }

  void find_weights() const {
    View scores = block(weights_);
    multiply(rows(*call_.input(kQ)), transposed_matrices(k_), scores);
    update("multiply", scores, capped_ ? layout_.scale / layout_.softcap : layout_.scale);
    if (capped_) {
      const tops_operand cap = scalar_operand(layout_.softcap);
      call_.run("tanh", {scores.operand()}, block(*capped_).operand());
      call_.run("multiply", {block(*capped_).operand(), &cap}, scores.operand());
    }
    if (const Value given = call_.input(kMask)) {
      View mask = rows(*broadcast_view(*given, layout_.scores_shape()).operand());
      given->dtype == TOPS_BOOL ? hide_unless(mask, scores) : update("add", scores, mask.operand());
    }
    if (ends_ && visible_) {
      call_.run("less", {places_, View(*ends_).slice(3, first_, count_).operand()},
                block(*visible_).operand());
      hide_unless(block(*visible_), scores);
    }
    call_.run("softmax", {scores.operand()}, scores.operand());
  }

  Call call_;
  Steps steps_;
  AttentionLayout layout_;
  int64_t height_;
  Value lengths_;
  Value places_;  // 0, 1, 2, ... for the keys
  View k_;
  View v_;
  View weights_;
  std::optional<View> capped_;  // the tanh of a softcap
  std::optional<View> ends_;
  std::optional<View> visible_;
  int64_t first_ = 0;
  int64_t count_ = 0;
};

void forward(Call call) { Blocks(call).forward(); }
void backward(Call call) { Blocks(call).backward(); }

}  // namespace

void add_attention(Catalogue& catalogue) {
  constexpr Needs kAll = {.inputs = bit(kQ) | bit(kK) | bit(kV) | bit(kMask) | bit(kLengths)};
  catalogue.add(
      "network",
      {.name = "attention",
       .doc = "softmax(scale q k^T + mask) v for each head, in memory linear in the lengths. A query that "
              "sees no "
              "key gives zeros. Keys and values that only the mask or causal hides must be finite.",
       .inputs = {Slot("q", "[batch, heads, queries, width].").gradient(kAll),
                  Slot("k", "[batch, groups, keys, width]. Each group serves heads / groups heads in a row.")
                      .gradient(kAll),
                  Slot("v", "[batch, groups, keys, value width].").gradient(kAll),
                  Slot("mask",
                       "It broadcasts to [batch, heads, queries, keys]. A bool says which keys are seen, and "
                       "a float is added. Its gradient takes memory of that whole shape.")
                      .optional()
                      .gradient(kAll),
                  Slot("lengths",
                       "Integers that broadcast to [batch]: how much of a cache is filled, clipped to "
                       "[0, keys]. What lies past that may be anything.")
                      .optional()},
       .outputs = {output("[batch, heads, queries, value width], of q's type.")},
       .attrs = {flag("causal", "Whether query i sees only the keys up to i + offset."),
                 open_attr(
                     "offset", TOPS_ATTR_INT,
                     "Omitted: the number of keys, or the sample's length, less that of queries. PyTorch's "
                     "is_causal is 0."),
                 open_attr("scale", TOPS_ATTR_FLOAT, "Omitted: 1 / sqrt(width)."),
                 real("softcap", 0,
                      "If above 0, a score s becomes softcap tanh(s / softcap) before the mask.")},
       .bounds = {160, 224},
       .accuracy =
           "At the sum of the magnitudes of the terms, where a weight counts 1 + m times, and m is the "
           "greatest such sum for a score of its row. Past 8,192 keys, or queries in a group, it grows in "
           "proportion. A mask's gradient has the error of `sum` on top.",
       .infer = entry<infer>,
       .forward = entry<forward>,
       .backward = entry<backward>});
}

}  // namespace tops::ops
