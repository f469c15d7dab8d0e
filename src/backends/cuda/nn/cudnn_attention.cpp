// 16-bit attention by cuDNN's fused kernels. cuDNN knows them by the form of the graph, so the order of the
// operations here is its own.
#include "backends/cuda/cudnn/graph.h"

#include <limits>

#include "backends/gpu/elementwise/driver.h"
#include "backends/gpu/nn/attention.h"
#include "base/checked.h"
#include "layout/broadcast.h"
#include "ops/geometry/pieces.h"
#include "ops/nn/geometry/attention.h"

namespace tops::cuda {
namespace {

using enum AttentionLayout::Slot;
using Tensor = Graph::Tensor;

// Earlier versions have faults in these kernels that NVIDIA's front end works around.
constexpr size_t kOldestCudnn = 91600;
constexpr int64_t kMaxWidth = 256;
constexpr int64_t kMaxElements = int64_t{1} << 30;
constexpr int64_t kPackElements = kCudnnAlignment / 2;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

View transposed(View x) { return x.transpose(2, 3); }

// Whether cuDNN can read or write `x` where it lies.
bool is_usable(const tops_operand& x) {
  for (int axis = 0; axis < 3; ++axis) {
    if (x.shape[axis] > 1 && (x.strides[axis] <= 0 || x.strides[axis] % kPackElements != 0)) return false;
  }
  return x.strides[3] == 1 && is_aligned(x);
}

// The stride of an axis with one element means nothing, but cuDNN looks at it.
View tidied(View x) {
  for (int axis = 2; axis >= 0; --axis) {
    if (x.shape[axis] == 1) x.strides[axis] = x.shape[axis + 1] * x.strides[axis + 1];
  }
  return x;
}

// What one graph reads and writes: the whole call, or some of its samples or heads.
struct Piece {
  // Keeps `count` of the `all` equal parts of an axis.
  void narrow(int axis, int64_t first, int64_t count, int64_t all) {
    const auto keep = [&](View& x) {
      if (const int64_t part = x.shape[axis] / all; part > 0) x.slice(axis, first * part, count * part);
    };
    for (View* x : {&q, &k, &v, &out}) keep(*x);
    for (std::optional<View>* x : {&mask, &grad, &q_grad, &k_grad, &v_grad}) {
      if (*x) keep(**x);
    }
  }

  View q, k, v, out;
  std::optional<View> mask{}, grad{}, q_grad{}, k_grad{}, v_grad{};
  // For each query: the logarithm of its softmax's divisor, and the dot product of its result and gradient.
  std::optional<View> statistics{}, deltas{};
  std::optional<View> query_counts{}, key_counts{};
};

// The temporaries of one piece. Pieces are equal and run in turn, so each later one gets the first's again.
class PieceMemory {
 public:
  explicit PieceMemory(Call call) : call_(call) {}

  void start_piece() { next_ = 0; }

  const tops_operand* temporary(tops_dtype dtype, const Dims& shape) {
    if (next_ == taken_.size()) taken_.push_back(call_.temporary(dtype, shape));
    return taken_[next_++];
  }

 private:
  Call call_;
  std::vector<const tops_operand*> taken_;
  size_t next_ = 0;
};

// NOLINTBEGIN(bugprone-unchecked-optional-access): a pass reads only the views that it has set
class AttentionGraph {
 public:
  AttentionGraph(Call call, const AttentionLayout& layout, const Piece& piece)
      : graph_(call),
        layout_(layout),
        piece_(piece),
        type_(cudnn_float(call.input(kQ)->dtype)),
        q_(tensor(piece.q)),
        keys_(tensor(transposed(tidied(piece.k)))),
        scale_(graph_.number(static_cast<float>(layout.scale))),
        square_{q_.shape[0], q_.shape[1], layout.queries, layout.keys},
        column_{q_.shape[0], q_.shape[1], layout.queries, 1} {
    if (!piece.key_counts) return;
    query_counts_ = tensor(*piece.query_counts);
    key_counts_ = tensor(*piece.key_counts);
  }

  void forward(Workspace& workspace) {
    const Tensor seen = hide_later_keys(scores());
    const Tensor top = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, seen, wide(column_));
    const Tensor powers = apply(CUDNN_POINTWISE_EXP, {apply(CUDNN_POINTWISE_SUB, {seen, top})});
    const Tensor total = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, wide(column_));
    graph_.pointwise(CUDNN_POINTWISE_ADD, {top, apply(CUDNN_POINTWISE_LOG, {total})},
                     tensor(*piece_.statistics));
    const Tensor weights =
        graph_.pointwise(CUDNN_POINTWISE_DIV, {powers, total}, graph_.virtual_tensor(type_, square_));
    graph_.matmul(weights, tensor(piece_.v), tensor(piece_.out),
                  {.rows = query_counts_, .terms = key_counts_});
    graph_.run(workspace, {.is_compiled = true});
  }

  // cuDNN's other form adds up q's gradient by atomics. This one repeats its results, but keeps the scores'
  // gradients in its workspace.
  void backward(Workspace& workspace) {
    const Tensor grad = tensor(*piece_.grad);
    const Tensor along = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD,
                                       apply(CUDNN_POINTWISE_MUL, {grad, tensor(piece_.out)}), wide(column_));
    const Tensor deltas =
        graph_.pointwise(CUDNN_POINTWISE_MUL, {along, graph_.number(1.0F)}, tensor(*piece_.deltas));

    const Tensor shifted = apply(CUDNN_POINTWISE_SUB, {scores(), tensor(*piece_.statistics)});
    const Tensor weights = apply(CUDNN_POINTWISE_EXP, {hide_later_keys(shifted)});
    write_key_gradient(weights, grad, *piece_.v_grad);

    const Tensor weight_grads = graph_.matmul(grad, tensor(transposed(tidied(piece_.v))), wide(square_),
                                              {.rows = query_counts_, .columns = key_counts_});
    const Tensor by_scores =
        apply(CUDNN_POINTWISE_MUL, {apply(CUDNN_POINTWISE_SUB, {weight_grads, deltas}), weights});
    const Tensor by_products = apply(CUDNN_POINTWISE_MUL, {by_scores, scale_});
    write_key_gradient(by_products, q_, *piece_.k_grad);

    const View k = tidied(piece_.k);
    graph_.matmul(by_products,
                  graph_.reshape(keys_, graph_.virtual_tensor(CUDNN_DATA_FLOAT, k.shape, k.strides)),
                  tensor(*piece_.q_grad), {.rows = query_counts_, .terms = key_counts_});
    graph_.run(workspace);  // its engines compile for each size
  }

 private:
  Tensor tensor(const View& x) { return graph_.tensor(*(x.strides[3] == 1 ? tidied(x) : View(x)).operand()); }
  Tensor wide(const Dims& shape) { return graph_.virtual_tensor(CUDNN_DATA_FLOAT, shape); }

  // The result has the first input's shape.
  Tensor apply(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> inputs,
               cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return graph_.pointwise(mode, inputs, graph_.virtual_tensor(type, inputs.begin()->shape), type);
  }

  Tensor keep(const Tensor& x, const Tensor& is_seen) {
    return apply(CUDNN_POINTWISE_BINARY_SELECT, {x, graph_.number(kHidden), is_seen});
  }

  Tensor scores() {
    const Tensor products =
        graph_.matmul(q_, keys_, wide(square_), {.rows = query_counts_, .columns = key_counts_});
    Tensor x = apply(CUDNN_POINTWISE_MUL, {products, scale_});
    if (piece_.mask) x = apply(CUDNN_POINTWISE_ADD, {x, tensor(*piece_.mask)});
    if (!key_counts_ || !query_counts_) return x;
    const Tensor rows = graph_.index(x, 2);
    const Tensor columns = graph_.index(x, 3);
    return keep(x, apply(CUDNN_POINTWISE_LOGICAL_AND,
                         {apply(CUDNN_POINTWISE_CMP_LT, {rows, *query_counts_}, CUDNN_DATA_BOOLEAN),
                          apply(CUDNN_POINTWISE_CMP_LT, {columns, *key_counts_}, CUDNN_DATA_BOOLEAN)},
                         CUDNN_DATA_BOOLEAN));
  }

  Tensor hide_later_keys(const Tensor& x) {
    // The default offset lets the last query see every key.
    if (!layout_.causal || (!layout_.offset && layout_.queries == 1)) return x;
    Tensor last_seen = graph_.index(x, 2);
    const Tensor columns = graph_.index(x, 3);
    const auto move = [&](cudnnPointwiseMode_t mode, const std::optional<Tensor>& counts, int64_t count) {
      const Tensor by = counts ? *counts : graph_.number(static_cast<int32_t>(count));
      last_seen = apply(mode, {last_seen, by}, CUDNN_DATA_INT32);
    };
    // cuDNN takes a mask only with a diagonal that is counted from the first key.
    const int64_t offset = layout_.offset.value_or(layout_.keys - layout_.queries);
    if (layout_.offset || piece_.mask) {
      if (offset > 0) move(CUDNN_POINTWISE_ADD, {}, offset);
    } else if (key_counts_ || offset != 0) {
      move(CUDNN_POINTWISE_ADD, key_counts_, layout_.keys);
      move(CUDNN_POINTWISE_SUB, query_counts_, layout_.queries);
    }
    return keep(x, apply(CUDNN_POINTWISE_CMP_GE, {last_seen, columns}, CUDNN_DATA_BOOLEAN));
  }

  // factors^T rows, summed over the heads of a group.
  void write_key_gradient(const Tensor& factors, const Tensor& rows, const View& to) {
    Dims shape = square_;
    Dims strides = row_major_strides(shape);
    std::swap(shape[2], shape[3]);
    std::swap(strides[2], strides[3]);
    const Tensor transposed_factors = graph_.reshape(factors, graph_.virtual_tensor(type_, shape, strides));
    const Graph::Lengths lengths = {.rows = key_counts_, .terms = query_counts_};
    const Tensor out = tensor(to);
    shape[3] = out.shape[3];
    if (shape == out.shape) {
      graph_.matmul(transposed_factors, rows, out, lengths);
    } else {
      graph_.reduce(CUDNN_REDUCE_TENSOR_ADD,
                    graph_.matmul(transposed_factors, rows, graph_.virtual_tensor(type_, shape), lengths),
                    out);
    }
  }

  Graph graph_;
  const AttentionLayout& layout_;
  const Piece& piece_;
  cudnnDataType_t type_;
  Tensor q_;
  Tensor keys_;  // transposed
  Tensor scale_;
  Dims square_;  // the scores' shape
  Dims column_;  // one number for each query
  std::optional<Tensor> query_counts_;
  std::optional<Tensor> key_counts_;
};

class Attention {
 public:
  explicit Attention(Call call) : call_(call), layout_(call), type_(common_type(call, kMask)) {
    if (!is_half(type_)) decline("it takes only 16-bit floats");
    if (!layout_.is_plain(call)) decline("it takes only four axes, with no broadcast batch and no dropout");
    for (const int64_t width : {layout_.width, layout_.value_width}) {
      if (width == 0 || width % kPackElements != 0 || width > kMaxWidth)
        decline("it takes widths that are multiples of 8, up to 256");
    }
    for (const int slot : {kQ, kK, kV}) {
      const int64_t count = element_count(shape_of(*call.input(slot)));
      if (count == 0 || count >= kMaxElements) decline("an operand is empty or too large");
    }
    if (layout_.keys == 1) decline("there is only one key");
    if (layout_.softcap > 0 || !(static_cast<float>(layout_.scale) > 0))
      decline("it takes no softcap, and only a scale above 0");
    if (layout_.causal && layout_.offset.value_or(layout_.keys - layout_.queries) < 0)
      decline("the first query sees no key");
    if (const tops_operand* mask = call.input(kMask)) require_usable(*mask);
    require_cudnn(kOldestCudnn);
  }

  void forward() const {
    Piece whole = inputs(output_view(call_.output(), shape_of(*call_.output())));
    PieceMemory memory(call_);
    add_row_stats(whole, 0, memory);
    Workspace workspace(call_);
    AttentionGraph(call_, layout_, whole).forward(workspace);
    clear_padding(whole, memory);
    // An added mask may be finite and still take a whole row's scores out of cuDNN's range.
    const bool adds_mask = whole.mask && call_.input(kMask)->dtype != TOPS_BOOL;
    const gpu::NonFiniteFlags non_finite =
        gpu::find_non_finite(call_, {whole.out.operand(), adds_mask ? whole.statistics->operand() : nullptr});
    deliver(whole.out, call_.output());
    gpu::repair_attention(call_, non_finite);
  }

  // The workspace grows with the square of the lengths, so few enough heads go at a time to bound it.
  void backward() const {
    // On Blackwell's servers only one engine repeats its results, and the heuristics do not find it.
    const int generation = queue_at(call_->queue).device.architecture() / 10;
    if (generation == 10) decline("its results would differ between runs");
    if (generation != 9 && std::max(layout_.width, layout_.value_width) > kMaxWidth / 2)
      decline("on this card its backward pass takes widths up to 128");
    const int64_t groups_at_once = kMaxWorkspace / (2 * layout_.group() * layout_.queries * layout_.keys);
    if (groups_at_once == 0) decline("its workspace would be too large");
    const int64_t groups = greatest_divisor(layout_.key_heads, groups_at_once);
    const int64_t samples = greatest_divisor(layout_.batches, groups_at_once / layout_.key_heads);

    Piece whole = inputs(output_view(nullptr, shape_of(*call_.output_grad())));
    whole.grad = readable(*call_.output_grad());
    whole.q_grad = output_view(call_.input_grad(kQ), whole.q.shape);
    whole.k_grad = output_view(call_.input_grad(kK), whole.k.shape);
    whole.v_grad = output_view(call_.input_grad(kV), whole.v.shape);
    Workspace workspace(call_);
    PieceMemory memory(call_);
    for (int64_t sample = 0; sample < layout_.batches;
         sample = next_piece(call_, sample, samples, layout_.batches)) {
      for (int64_t group = 0; group < layout_.key_heads;
           group = next_piece(call_, group, groups, layout_.key_heads)) {
        memory.start_piece();
        Piece piece = whole;
        piece.narrow(0, sample, samples, layout_.batches);
        piece.narrow(1, group, groups, layout_.key_heads);
        add_row_stats(piece, sample, memory);
        AttentionGraph(call_, layout_, piece).forward(workspace);
        AttentionGraph(call_, layout_, piece).backward(workspace);
        clear_padding(piece, memory);
      }
    }
    const gpu::NonFiniteFlags non_finite = gpu::find_non_finite(
        call_, {whole.q_grad->operand(), whole.k_grad->operand(), whole.v_grad->operand()});
    deliver(*whole.q_grad, call_.input_grad(kQ));
    deliver(*whole.k_grad, call_.input_grad(kK));
    deliver(*whole.v_grad, call_.input_grad(kV));
    gpu::repair_attention(call_, non_finite);
  }

 private:
  static constexpr int64_t kMaxWorkspace = int64_t{1} << 30;

  // Equal pieces share a plan.
  static int64_t greatest_divisor(int64_t count, int64_t most) {
    int64_t divisor = std::clamp<int64_t>(most, 1, count);
    while (count % divisor != 0) --divisor;
    return divisor;
  }

  void require_usable(const tops_operand& mask) const {
    if (is_scalar(mask) || mask.rank == 0 || mask.shape[mask.rank - 1] != layout_.keys)
      decline("it takes only a mask with an entry for each key");
    if (element_count(shape_of(mask)) >= kMaxElements) decline("the mask is too large");
    // Its backward pass recomputes each weight from the row's log-sum-exp, which loses its digits if the mask
    // adds a large number.
    if (mask.dtype != TOPS_BOOL && (mask.dtype != type_ || call_->pass == TOPS_BACKWARD))
      decline("it takes an added mask only forward, and of q's type");
    if (layout_.causal && !layout_.offset && layout_.queries > 1 && call_.input(kLengths) != nullptr)
      decline("it takes no mask if the diagonal follows the lengths");
  }

  Piece inputs(const View& out) const {
    Piece piece = {readable(*call_.input(kQ)), readable(*call_.input(kK)), readable(*call_.input(kV)), out};
    if (const tops_operand* mask = call_.input(kMask)) piece.mask = added_mask(View(*mask));
    return piece;
  }

  // These are of one piece's size, since a slice of a larger one would not be aligned.
  void add_row_stats(Piece& piece, int64_t first_sample, PieceMemory& memory) const {
    const Dims column = {piece.q.shape[0], piece.q.shape[1], layout_.queries, 1};
    piece.statistics = View(*memory.temporary(TOPS_FLOAT32, column));
    if (piece.grad) piece.deltas = View(*memory.temporary(TOPS_FLOAT32, column));
    if (call_.input(kLengths) == nullptr) return;
    View lengths(*call_.input(kLengths));
    if (element_count(lengths.shape) > 1) lengths.slice(0, first_sample, column[0]);
    piece.query_counts = View(*memory.temporary(TOPS_INT32, {column[0], 1, 1, 1}));
    gpu::copy(call_, *piece.query_counts->operand(), scalar_operand(layout_.queries));
    piece.key_counts = key_counts(*lengths.operand(), column[0], memory);
  }

  // cuDNN leaves undefined what lies past a sample's length, and so need not write a sample with no key.
  void clear_padding(Piece piece, PieceMemory& memory) const {
    if (!piece.key_counts) return;
    const tops_operand* counts = piece.key_counts->operand();
    const auto keep = [&](View x, const tops_operand* positions, const Dims& shape) {
      const tops_operand* is_kept = memory.temporary(TOPS_BOOL, shape);
      call_.run("less", {positions, counts}, is_kept);
      call_.run("where", {is_kept, x.operand(), constant<0>()}, x.operand());
    };
    keep(piece.q_grad.value_or(piece.out), constant<0>(), shape_of(*counts));
    if (!piece.k_grad || !piece.v_grad) return;
    const tops_operand end = scalar_operand(layout_.keys);
    View positions(*memory.temporary(TOPS_INT32, {layout_.keys}));
    call_.run("arange", {&end}, positions.operand());
    positions.insert(1);
    for (const View& x : {*piece.k_grad, *piece.v_grad})
      keep(x, positions.operand(), {counts->shape[0], 1, layout_.keys, 1});
  }

  // Its rows start at multiples of 16 bytes.
  View aligned_temporary(const Dims& shape) const {
    Dims padded = shape;
    padded[3] = ceil_div(shape[3], kPackElements) * kPackElements;
    return View(*call_.temporary(type_, padded)).slice(3, 0, shape[3]);
  }

  View readable(const tops_operand& x) const {
    if (x.dtype == type_ && is_usable(x)) return View(x);
    View copy = aligned_temporary(shape_of(x));
    call_.run("cast", {&x}, copy.operand());
    return copy;
  }

  View added_mask(View mask) const {
    while (mask.shape.rank() < 4) mask.insert(0);
    for (int axis = 0; axis < 3; ++axis) {
      if (mask.strides[axis] == 0) mask.shape[axis] = 1;
    }
    View added = readable(*mask.operand());
    if (mask.operand()->dtype == TOPS_BOOL)
      call_.run("log", {added.operand()}, added.operand());  // of 1 and 0
    return added;
  }

  View key_counts(const tops_operand& given, int64_t samples, PieceMemory& memory) const {
    const tops_operand* wide = memory.temporary(TOPS_INT64, {samples});
    const tops_operand* narrow = memory.temporary(TOPS_INT32, {samples});
    const tops_operand highest = scalar_operand(layout_.keys);
    gpu::copy(call_, *wide, given, true);
    call_.run("clip", {wide, constant<0>(), &highest}, wide);
    call_.run("cast", {wide}, narrow);
    View column(*narrow);
    column.shape = {samples, 1, 1, 1};
    column.strides = {1, 1, 1, 1};
    return column;
  }

  // A result is searched for what is not finite, for which it must have no gaps.
  View output_view(const tops_operand* result, const Dims& shape) const {
    return View(result != nullptr && is_usable(*result) && gpu::is_dense(*result)
                    ? *result
                    : *call_.temporary(type_, shape));
  }

  void deliver(View made, const tops_operand* result) const {
    if (result != nullptr && address_of(*made.operand()) != address_of(*result))
      call_.run("cast", {made.operand()}, result);
  }

  Call call_;
  AttentionLayout layout_;
  tops_dtype type_;
};
// NOLINTEND(bugprone-unchecked-optional-access)

}  // namespace

void cudnn_attention(Call call) {
  const Attention attention(call);
  call->pass == TOPS_FORWARD ? attention.forward() : attention.backward();
}

}  // namespace tops::cuda
