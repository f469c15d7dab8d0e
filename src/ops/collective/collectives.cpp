// Ops over the ranks of a communicator.
//
// Neither MPI nor NCCL adds 16-bit floats in float32, or promises what becomes of a NaN in a maximum, and MPI
// may saturate narrow integers. So they are asked only for sums of types of 32 bits or more. For any other
// reduction, each rank is sent its share of every tensor and reduces that with an ordinary op. This moves no
// more bytes than a ring all-reduce does.
#include "base/checked.h"
#include "layout/axes.h"
#include "ops/collective/communicators.h"
#include "ops/common.h"
#include "ops/schema.h"
#include "ops/steps.h"

namespace tops::ops {
namespace {

using enum Transfer::Kind;
enum Reduction { kSum, kMean, kMax, kMin };

CommunicatorRef communicator_of(Call call) {
  const int64_t number = communicator_number(call->attrs);
  CommunicatorRef found = find_communicator(number);
  if (!found) fail(TOPS_ERROR_ARGUMENT, "there is no communicator ", number, ", or it has been released");
  return found;
}

Reduction reduction_of(Call call) {
  const tops_attr* given = call.find_attr("reduction");
  return given != nullptr ? static_cast<Reduction>(given->integer) : kSum;
}

int concat_axis_of(Call call) {
  const tops_attr* given = call.find_attr("concat_axis");
  return given != nullptr ? resolve_axis(given->integer, shape_of(*call.input(0))) : axis_of(call);
}

// The first elements of a row-major tensor, as a vector.
View flat(const tops_operand& x, int64_t count) {
  View view(x);
  view.shape = {count};
  view.strides = {1};
  return view;
}

// A row-major complex tensor as a real one, whose last axis is twice as long.
View as_parts(const tops_operand& x) {
  View view = View(x).part(0);
  if (x.rank == 0) view.insert(0);
  view.shape.back() *= 2;
  view.strides = row_major_strides(view.shape);
  return view;
}

// Runs a collective from `x` into `to`. The two may have different float types.
class Collective {
 public:
  explicit Collective(Call call)
      : call_(call), ranks_(communicator_of(call)), reduction_(reduction_of(call)) {
    if (const tops_attr* root = call.find_attr("root")) root_ = static_cast<int>(root->integer);
  }

  void all_reduce(const tops_operand& x, const tops_operand& to) const {
    const tops_operand& result = receive_buffer(to, x.dtype);
    is_plain_sum(x) ? add(AllReduce, packed(x), result) : reduce_by_shares(x, result);
    deliver(result, to);
  }

  void reduce(const tops_operand& x, const tops_operand& to) const {
    const tops_operand& result = receive_buffer(to, x.dtype);
    is_plain_sum(x) ? add(Reduce, packed(x), result) : reduce_by_shares(x, result);
    is_root() ? deliver(result, to) : fill(call_, to, 0);
  }

  void broadcast(const tops_operand& x, const tops_operand& to) const {
    const tops_operand& result = receive_buffer(to, x.dtype);
    transfer(Broadcast, is_root() ? packed(x) : result, result);
    deliver(result, to);
  }

  void all_gather(const tops_operand& x, const tops_operand& to) const {
    move(AllGather, x, *blocks(to, axis_of(call_)).operand());
  }

  void reduce_scatter(const tops_operand& x, const tops_operand& to) const {
    View parts = blocks(x, axis_of(call_));
    const tops_operand& result = receive_buffer(to, x.dtype);
    const tops_operand& send = packed(*parts.operand());
    is_plain_sum(x) ? add(ReduceScatter, send, result) : reduce_own_share(send, result);
    deliver(result, to);
  }

  void all_to_all(const tops_operand& x, int split_axis, const tops_operand& to, int concat_axis) const {
    move(AllToAll, *blocks(x, split_axis).operand(), *blocks(to, concat_axis).operand());
  }

 private:
  bool is_root() const { return ranks_->rank == root_; }
  bool is_plain_sum(const tops_operand& x) const { return reduction_ <= kMean && dtype_size(x.dtype) >= 4; }

  // A cast also makes each bool 0 or 1.
  const tops_operand& packed(const tops_operand& x) const {
    return x.dtype == TOPS_BOOL ? *Steps(call_).apply(TOPS_BOOL, "cast", {&x})
                                : row_major_as(call_, x, x.dtype);
  }
  // `to` itself if a transfer can write it, and else a row-major temporary for `deliver` to copy from.
  const tops_operand& receive_buffer(const tops_operand& to, tops_dtype dtype) const {
    return to.dtype == dtype && contiguous_count(to) >= 0 ? to : *call_.temporary(dtype, shape_of(to));
  }
  void deliver(const tops_operand& result, const tops_operand& to) const {
    if (&result != &to) call_.run("cast", {&result}, &to);
  }

  // `x` with `axis` split into one part for each rank. A new first axis indexes the parts.
  View blocks(const tops_operand& x, int axis) const {
    View view = View(x).split(axis, ranks_->size);
    for (; axis > 0; --axis) view.transpose(axis, axis - 1);
    return view;
  }

  void transfer(Transfer::Kind kind, const tops_operand& send, const tops_operand& receive) const {
    if (is_complex(send.dtype))
      return transfer(kind, *as_parts(send).operand(), *as_parts(receive).operand());
    ranks_->transfer(call_, kind, send, receive, root_);
  }

  void move(Transfer::Kind kind, const tops_operand& x, const tops_operand& to) const {
    const tops_operand& result = receive_buffer(to, x.dtype);
    transfer(kind, packed(x), result);
    deliver(result, to);
  }

  void add(Transfer::Kind kind, const tops_operand& send, const tops_operand& result) const {
    transfer(kind, send, result);
    const int64_t size = ranks_->size;
    const tops_operand divisor = scalar_operand(size);
    if (reduction_ == kMean && (kind != Reduce || is_root()))
      call_.run("divide", {&result, &divisor}, &result);
  }

  // The first axis of `shares` has an entry for each rank.
  void reduce_own_share(const tops_operand& shares, const tops_operand& result) const {
    const Value own = call_.temporary(shares.dtype, shape_of(shares));
    transfer(AllToAll, shares, *own);
    if (element_count(shape_of(result)) == 0) return;
    const Dims first = {0};
    reduction_ == kSum
        ? call_.run("sum", {own}, &result, {list_attr("axes", first), dtype_attr(result.dtype)})
        : call_.run(call_.attr("reduction").string, {own}, &result, {list_attr("axes", first)});
  }

  void reduce_by_shares(const tops_operand& x, const tops_operand& result) const {
    const int64_t count = element_count(shape_of(x));
    const int64_t share = ceil_div(count, int64_t{ranks_->size});
    const int64_t padding = share * ranks_->size - count;
    const Value own = call_.temporary(x.dtype, {share});
    if (padding == 0) {
      reduce_own_share(*flat(packed(x), count).split(0, ranks_->size).operand(), *own);
      return transfer(AllGather, *own, result);
    }
    const Value padded = call_.temporary(x.dtype, {ranks_->size, share});
    View unpadded = shaped_like(*padded, x);
    call_.run("cast", {&x}, unpadded.operand());
    fill(call_, *flat(*padded, count + padding).slice(0, count, padding).operand(), 0);
    reduce_own_share(*padded, *own);
    transfer(AllGather, *own, *padded);
    deliver(*unpadded.operand(), result);
  }

  Call call_;
  CommunicatorRef ranks_;
  Reduction reduction_;
  int root_ = 0;
};

// Returns the number of ranks.
int64_t check_attrs(Call call) {
  const int64_t size = communicator_of(call)->size;
  const tops_operand& x = *call.input(0);
  if (is_scalar(x)) fail(TOPS_ERROR_SLOTS, "x must be a tensor, not a scalar");
  if (const tops_attr* root = call.find_attr("root");
      root != nullptr && (root->integer < 0 || root->integer >= size))
    fail(TOPS_ERROR_ARGUMENT, "root is ", root->integer, ", but the ranks are 0 to ", size - 1);
  if (call.find_attr("reduction") == nullptr) return size;
  const Reduction reduction = reduction_of(call);
  if (reduction == kMean && !is_complex(x.dtype)) require_float(x, "x");
  if (reduction > kMean && is_complex(x.dtype))
    fail(TOPS_ERROR_TYPE, "x is complex, which has no ", call.attr("reduction").string);
  if (reduction == kSum && x.dtype == TOPS_BOOL)
    fail(TOPS_ERROR_TYPE,
         "x is bool, which has no sum; max gives whether any is true, and min whether all are");
  if (reduction > kMean && call->pass == TOPS_BACKWARD)
    fail(TOPS_ERROR_UNSUPPORTED, "only sum and mean have a gradient, not ", call.attr("reduction").string);
  return size;
}

template <bool Splits, bool Concatenates> void infer(Call call) {
  const int64_t size = check_attrs(call);
  Dims shape = shape_of(*call.input(0));
  if ((Splits || Concatenates) && shape.rank() == kMaxRank)
    fail(TOPS_ERROR_SHAPE, "x can have at most ", kMaxRank - 1, " axes");
  if (Splits) {
    const int axis = axis_of(call);
    if (shape[axis] % size != 0)
      fail(TOPS_ERROR_SHAPE, "axis ", axis, " of shape ", shape, " does not divide among ", size, " ranks");
    shape[axis] /= size;
  }
  if (Concatenates)
    shape[concat_axis_of(call)] = checked_mul(shape[concat_axis_of(call)], size, "the joined axis");
  call.set_output(0, call.input(0)->dtype, shape);
}

using Method = void (Collective::*)(const tops_operand&, const tops_operand&) const;

template <Method Forward> void forward(Call call) {
  (Collective(call).*Forward)(*call.input(0), *call.output());
}

template <Method Adjoint> void backward(Call call) {
  (Collective(call).*Adjoint)(*call.output_grad(), *call.input_grad(0));
}

// For a backward collective that only moves data, so a mean's division must be done here.
template <Method Adjoint> void backward_of_reduction(Call call) {
  if (reduction_of(call) != kMean) return backward<Adjoint>(call);
  const int64_t size = communicator_of(call)->size;
  const tops_operand divisor = scalar_operand(size);
  const Value g = call.output_grad();
  (Collective(call).*Adjoint)(*Steps(call).apply(g->dtype, "divide", {g, &divisor}), *call.input_grad(0));
}

void all_to_all_forward(Call call) {
  Collective(call).all_to_all(*call.input(0), axis_of(call), *call.output(), concat_axis_of(call));
}

void all_to_all_backward(Call call) {
  Collective(call).all_to_all(*call.output_grad(), concat_axis_of(call), *call.input_grad(0), axis_of(call));
}

constexpr AttrSpec kCommunicator = required(open_attr(
    "communicator", TOPS_ATTR_INT,
    "A tops_communicator: the group of processes, called ranks, that take part. 0 is this process alone."));
constexpr AttrSpec kAcrossRanks =
    choice("reduction", "sum mean max min",
           "How the ranks' tensors are combined. Integers wrap. Only sum and mean have a gradient.");
constexpr AttrSpec kRoot = integer("root", 0, "The rank that sends in a broadcast, or receives in a reduce.");

template <bool Splits, bool Concatenates>
Op collective(const char* name, const char* doc, std::vector<AttrSpec> attrs, tops_call_fn forward_fn,
              tops_call_fn backward_fn) {
  attrs.insert(attrs.begin(), kCommunicator);
  const uint64_t in_place = Splits || Concatenates ? 0 : bit(0);
  Op op = {.name = name,
           .doc = doc,
           .inputs = {Slot("x", "It must have the same shape and type on all ranks.")
                          .gradient({.input_shapes = bit(0)})
                          .in_place(in_place)},
           .outputs = {output().in_place(in_place)},
           .attrs = std::move(attrs),
           .flags = TOPS_OP_TAKES_COMPLEX,
           .infer = entry<infer<Splits, Concatenates>>,
           .forward = forward_fn,
           .backward = backward_fn};
  if (Splits && Concatenates) return op;
  op.bounds = {0.5, 0.5};
  op.accuracy =
      "The bound is per rank that takes part, and is measured at the sum of the magnitudes of the terms. "
      "Data that is only moved is exact.";
  return op;
}

}  // namespace

void add_collectives(Catalogue& catalogue) {
  using C = Collective;
  const auto add = [&](Op op) { catalogue.add(kCollectiveFamily.data(), std::move(op)); };
  add(collective<false, false>(
      "all_reduce", "Every rank gets the reduction of all the ranks' x, with the same bits.", {kAcrossRanks},
      entry<forward<&C::all_reduce>>, entry<backward<&C::all_reduce>>));
  add(collective<false, false>(
      "reduce", "The root gets the reduction of all the ranks' x, and the others zeros.",
      {kRoot, kAcrossRanks}, entry<forward<&C::reduce>>, entry<backward_of_reduction<&C::broadcast>>));
  add(collective<false, false>("broadcast", "Every rank gets the root's x.", {kRoot},
                               entry<forward<&C::broadcast>>, entry<backward<&C::reduce>>));
  add(collective<false, true>("all_gather",
                              "Every rank gets all the ranks' x, concatenated in the order of the ranks.",
                              {integer("axis", 0, "The axis to concatenate along.")},
                              entry<forward<&C::all_gather>>, entry<backward<&C::reduce_scatter>>));
  add(collective<true, false>(
      "reduce_scatter",
      "The reduction of all the ranks' x is split into equal parts, and rank i gets part i.",
      {integer("axis", 0, "The axis to split."), kAcrossRanks}, entry<forward<&C::reduce_scatter>>,
      entry<backward_of_reduction<&C::all_gather>>));
  add(collective<true, true>(
      "all_to_all",
      "Each rank splits x into equal parts. Rank i gets part i of each, concatenated in the order of the "
      "ranks.",
      {integer("axis", 0, "The axis to split."),
       open_attr("concat_axis", TOPS_ATTR_INT, "The axis to concatenate along. Omitted: the same as axis.")},
      entry<all_to_all_forward>, entry<all_to_all_backward>));
}

}  // namespace tops::ops
