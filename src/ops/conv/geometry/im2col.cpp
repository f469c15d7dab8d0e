#include "ops/conv/geometry/im2col.h"

#include "layout/broadcast.h"
#include "ops/gemm/geometry/product.h"
#include "ops/geometry/pieces.h"

namespace tops {
namespace {

using enum ConvProduct::Role;

void copy(Call call, View from, View to) { call.run("cast", {from.operand()}, to.operand()); }

// Fills `to` with one of `values` for each index along `axis`, or with zeros if `values` is null.
void fill_along(Call call, View to, int axis, const tops_operand* values) {
  if (values == nullptr) return call.run("cast", {constant<0>()}, to.operand());
  View line(*values);
  while (line.shape.rank() < to.shape.rank() - axis) line.insert(1);
  copy(call, broadcast_view(*line.operand(), to.shape), to);
}

// A temporary that serves one region after another.
class Buffer {
 public:
  explicit Buffer(Call call) : call_(call) {}

  // Its start, as a row-major tensor. The elements last until a larger shape is asked for.
  View as(const Dims& shape) {
    const int64_t count = element_count(shape);
    const int64_t held = memory_ != nullptr ? memory_->shape[0] : 0;
    if (memory_ == nullptr || count > held)
      memory_ = call_.temporary(working_float(call_), {std::max(count, 2 * held)});
    View view(*memory_);
    view.shape = shape;
    view.strides = row_major_strides(shape);
    return view;
  }

 private:
  Call call_;
  const tops_operand* memory_ = nullptr;
};

struct Buffers {
  explicit Buffers(Call call) : padded(call), columns(call), features(call), weights(call) {}

  Buffer padded;
  Buffer columns;
  Buffer features;
  Buffer weights;
};

// Here channels come before the batch, so that the windows of several samples are the columns of one matrix
// for each group.
class Im2col {
 public:
  Im2col(Call call, const ConvProduct& product, Buffers& buffers)
      : call_(call),
        product_(product),
        windows_(product.windows),
        buffers_(buffers),
        weight_(*product.operands[kWeight]),
        groups_(call.attr("groups").integer),
        batch_(product.operands[kImage]->shape[0]),
        terms_(element_count({weight_.shape + 1, weight_.rank - 1})),
        row_(element_count(windows_.positions) / windows_.positions[0]) {
    // A piece is some whole samples, or else some rows of one. On the CPU it stays in the cache.
    const int64_t max_elements = call->queue == nullptr ? 1 << 20 : 1 << 25;
    const int64_t rows = max_elements / std::max<int64_t>(element_count({groups_, terms_, row_}), 1);
    rows_ = std::clamp<int64_t>(rows, 1, windows_.positions[0]);
    samples_ = std::clamp<int64_t>(rows / windows_.positions[0], 1, std::max<int64_t>(batch_, 1));
  }

  void run() {
    product_.result == kImage ? to_image() : product_.result == kWeight ? to_weight() : to_features();
  }

 private:
  void to_features() {
    View weights = weight_matrices();
    std::optional<View> biases;
    if (product_.bias != nullptr) biases = View(*product_.bias).split(0, groups_).insert(2);
    for_each_unfolded([&] {
      call_.run("matmul", {weights.operand(), columns().operand(), biases ? biases->operand() : nullptr},
                feature_matrices().operand(), {dtype_attr(working_float(call_))});
      copy(call_, buffers_.features.as(piece().shape), piece());
    });
  }

  void to_weight() {
    View sums = buffers_.weights.as({groups_, weight_.shape[0] / groups_, terms_});
    fill_along(call_, sums, 0, nullptr);
    for_each_unfolded([&] {
      copy(call_, piece(), buffers_.features.as(piece().shape));
      call_.run("matmul",
                {feature_matrices().operand(), transposed_matrices(columns()).operand(), sums.operand()},
                sums.operand());
    });
    copy(call_, buffers_.weights.as(shape_of(weight_)), View(weight_));
  }

  void to_image() {
    View weights(
        row_major_as(call_, *transposed_matrices(weight_matrices()).operand(), working_float(call_)));
    for (sample_ = 0; sample_ < batch_; sample_ = next_sample()) {
      fill_along(call_, padded(), 0, product_.bias);
      for (first_row_ = 0; first_row_ < windows_.positions[0]; first_row_ = next_row()) {
        copy(call_, piece(), buffers_.features.as(piece().shape));
        call_.run("matmul", {weights.operand(), feature_matrices().operand()}, columns().operand());
        add_kernel_elements(buffers_.columns.as(piece_windows().shape), piece_windows(), windows_.rank());
      }
      copy(call_, windows_.image_in(padded()), samples_of(kImage));
    }
  }

  int64_t next_sample() const { return next_piece(call_, sample_, samples_, batch_); }
  int64_t next_row() const { return next_piece(call_, first_row_, rows_, windows_.positions[0]); }
  int64_t sample_count() const { return std::min(samples_, batch_ - sample_); }
  int64_t row_count() const { return std::min(rows_, windows_.positions[0] - first_row_); }
  int64_t position_count() const { return sample_count() * row_count() * row_; }

  View samples_of(ConvProduct::Role role) const {
    return View(*product_.operands[role]).transpose(0, 1).slice(1, sample_, sample_count());
  }
  View piece() const { return samples_of(kFeatures).slice(2, first_row_, row_count()); }
  View padded() const {
    return buffers_.padded.as(prefixed(groups_ * weight_.shape[1], samples_, windows_.padded()))
        .slice(1, 0, sample_count());
  }
  View piece_windows() const {
    return windows_.unfolded(padded()).slice(windows_.rank() + 2, first_row_, row_count());
  }

  View columns() const { return buffers_.columns.as({groups_, terms_, position_count()}); }
  View feature_matrices() const {
    return buffers_.features.as({groups_, weight_.shape[0] / groups_, position_count()});
  }
  View weight_matrices() const {
    View matrices(weight_);
    if (weight_.dtype != working_float(call_) || contiguous_count(weight_) < 0) {
      matrices = buffers_.weights.as(matrices.shape);
      copy(call_, View(weight_), matrices);
    }
    matrices.shape = {groups_, weight_.shape[0] / groups_, terms_};
    matrices.strides = row_major_strides(matrices.shape);
    return matrices;
  }

  // Calls visit() with each piece's windows in `columns`.
  template <class Visit> void for_each_unfolded(Visit visit) {
    if (windows_.padded() != windows_.image) fill_along(call_, padded(), 0, nullptr);
    for (sample_ = 0; sample_ < batch_; sample_ = next_sample()) {
      copy(call_, samples_of(kImage), windows_.image_in(padded()));
      for (first_row_ = 0; first_row_ < windows_.positions[0]; first_row_ = next_row()) {
        copy(call_, piece_windows(), buffers_.columns.as(piece_windows().shape));
        visit();
      }
    }
  }

  // Along an axis where windows overlap, each kernel element is added on its own.
  void add_kernel_elements(View from, View to, int axes) const {
    if (axes == 0) return call_.run("add", {to.operand(), from.operand()}, to.operand());
    const int axis = axes - 1;
    if ((windows_.kernel[axis] - 1) * windows_.dilation[axis] < windows_.stride[axis])
      return add_kernel_elements(from, to, axis);
    for (int64_t n = 0; n < windows_.kernel[axis]; n = next_piece(call_, n, 1, windows_.kernel[axis]))
      add_kernel_elements(View(from).slice(axis + 1, n, 1), View(to).slice(axis + 1, n, 1), axis);
  }

  Call call_;
  const ConvProduct& product_;
  const Windows& windows_;
  Buffers& buffers_;
  const tops_operand& weight_;
  int64_t groups_;
  int64_t batch_;
  int64_t terms_;  // in one feature
  int64_t row_;    // output positions for each index along the first spatial axis
  int64_t rows_;
  int64_t samples_;
  int64_t sample_ = 0;
  int64_t first_row_ = 0;
};

// There may be four regions for each element of a two-dimensional kernel, and no two are alike. So preparing
// stops after this many, and a plan's run may have to allocate for the rest.
constexpr int64_t kMaxPreparedRegions = 1024;

// The product has no padding left before that axis. `regions` counts those so far.
void run_regions(Call call, const ConvProduct& product, int axis, Buffers& buffers, int64_t& regions) {
  if (axis == product.windows.rank()) return Im2col(call, product, buffers).run();
  const ConvProduct::Role summed = product.result == kWeight ? kFeatures : kWeight;
  const int64_t extent = product.out().shape[axis + 2];
  for (int64_t first = 0, end = 0; first < extent; first = end) {
    if (++regions > kMaxPreparedRegions && call.is_preparing()) return;
    const ConvProduct::Terms terms = product.terms(axis, first);
    const auto is_alike = [&](int64_t index) {
      const ConvProduct::Terms other = product.terms(axis, index);
      return other.count == terms.count && other.first[summed] == terms.first[summed];
    };
    // Both ends of the terms only fall as the index rises, so a binary search finds the region's end.
    end = first + 1;
    for (int64_t unlike = extent; end < unlike;) {
      const int64_t middle = end + (unlike - end) / 2;
      if (is_alike(middle)) {
        end = middle + 1;
      } else {
        unlike = middle;
      }
    }
    View out = View(product.out()).slice(axis + 2, first, end - first);
    if (terms.count == 0) {
      fill_along(call, out, 1, product.bias);
      continue;
    }
    ConvProduct region = product;
    Windows& windows = region.windows;
    windows.kernel[axis] = summed == kWeight ? terms.count : end - first;
    windows.positions[axis] = summed == kWeight ? end - first : terms.count;
    windows.before[axis] = windows.after[axis] = 0;
    windows.image[axis] = windows.reach(axis);
    View image = View(*product.operands[kImage]).slice(axis + 2, terms.first[kImage], windows.image[axis]);
    View other = View(*product.operands[summed]).slice(axis + 2, terms.first[summed], terms.count);
    region.operands[kImage] = image.operand();
    region.operands[summed] = other.operand();
    region.operands[product.result] = out.operand();
    run_regions(call, region, axis + 1, buffers, regions);
  }
}

}  // namespace

void im2col_by_regions(Call call, const ConvProduct& product) {
  Buffers buffers(call);
  // An image's padding is only written to, and then cut off.
  if (product.result == kImage) return Im2col(call, product, buffers).run();
  int64_t regions = 0;
  run_regions(call, product, 0, buffers, regions);
}

}  // namespace tops
