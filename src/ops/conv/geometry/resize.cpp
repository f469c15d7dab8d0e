#include "ops/conv/geometry/resize.h"

#include <cmath>

#include "layout/axes.h"

namespace tops {
namespace {

// Up to this, the products of extents and coordinates are exact in float64.
constexpr double kMaxProduct = 0x1p50;

// The choices of `aspect`, in order.
enum Aspect { kStretch, kNotLarger, kNotSmaller };

Dims named_axes(Call call, const Dims& shape) {
  const tops_attr* given = call.find_attr("axes");
  if (given == nullptr) {
    if (shape.rank() < 3)
      fail(TOPS_ERROR_SHAPE, "x has shape ", shape, ", with no axis after [batch, channels]");
    return list_of(all_axes(shape.rank()) & ~all_axes(2));
  }
  resolve_axes(given, shape);
  Dims axes;
  for (const int64_t axis : std::span(given->list, given->count)) axes.push_back(resolve_axis(axis, shape));
  return axes;
}

const tops_attr* list_for_axes(Call call, const char* name, int count) {
  const tops_attr* list = call.find_attr(name);
  if (list != nullptr && list->count != 1 && list->count != count) {
    fail(TOPS_ERROR_ARGUMENT, name, " has ", list->count,
         " entries, but must have one, or one for each of the ", count, " axes that are resized");
  }
  return list;
}

int64_t checked_extent(double extent, const ResizedAxis& a) {
  if (!(extent * std::max<double>(static_cast<double>(a.pixels), 1) <= kMaxProduct)) {
    fail(TOPS_ERROR_SHAPE, "axis ", a.axis, " would go from ", a.pixels, " elements to ", extent,
         ", but the product of the two must be at most 2^50");
  }
  return static_cast<int64_t>(extent);
}

void read_extents(ResizedAxis& a, const tops_attr* size, const tops_attr* scales, int n) {
  if (size != nullptr) {
    a.positions = size->list[n % size->count];
    if (a.positions < 0) fail(TOPS_ERROR_ARGUMENT, "size must be 0 or more, but has ", a.positions);
    a.to = static_cast<double>(a.positions);
    a.from = static_cast<double>(a.pixels);
  }
  if (scales == nullptr) return;
  a.to = scales->reals[n % scales->count];
  a.from = 1;
  a.is_ratio = false;
  if (!(a.to > 0 && a.to <= kMaxProduct))
    fail(TOPS_ERROR_ARGUMENT, "scales must be above 0 and at most 2^50, but has ", a.to);
  const double scaled = a.to * static_cast<double>(a.pixels);
  if (size == nullptr) a.positions = checked_extent(std::floor(scaled), a);
  if (a.positions > 0 && a.pixels > 0 && scaled < 0.5)
    fail(TOPS_ERROR_ARGUMENT, "a scale of ", a.to, " leaves nothing of the ", a.pixels, " elements of axis ",
         a.axis);
}

// Each result takes about 1 / scale elements, even one that lies far past the end of x.
void check_widened(const ResizedAxis& a) {
  constexpr double kMaxExcess = 64;
  const double scaled = a.to * static_cast<double>(a.pixels);
  if (a.to >= 1 || a.pixels == 0 || static_cast<double>(a.positions) <= kMaxExcess * scaled) return;
  fail(TOPS_ERROR_ARGUMENT, "size is ", a.positions, " for axis ", a.axis, ", but its scale gives ", scaled,
       " elements; with antialias, size may be at most ", kMaxExcess, " times that");
}

// Gives every axis the least or the greatest of their scales.
void keep_aspect(std::span<ResizedAxis> axes, bool least) {
  if (axes.empty()) return;
  for (const ResizedAxis& a : axes) {
    if (a.pixels == 0)
      fail(TOPS_ERROR_SHAPE, "x has no element along axis ", a.axis, ", and so no aspect ratio");
  }
  const auto scale = [](const ResizedAxis& a) { return a.to / a.from; };
  const ResizedAxis chosen = least ? std::ranges::min(axes, {}, scale) : std::ranges::max(axes, {}, scale);
  for (ResizedAxis& a : axes) {
    a.positions = checked_extent(std::floor(scale(chosen) * static_cast<double>(a.pixels) + 0.5), a);
    a.to = chosen.to;
    a.from = chosen.from;
  }
}

void read_roi(Call call, std::span<ResizedAxis> axes) {
  const tops_attr* roi = call.find_attr("roi");
  if (roi == nullptr) return;
  if (static_cast<Coordinates>(call.attr("coordinates").integer) != Coordinates::kCrop)
    fail(TOPS_ERROR_ARGUMENT, "roi is only for the coordinates tf_crop_and_resize");
  if (roi->count != 2 * std::ssize(axes)) {
    fail(TOPS_ERROR_ARGUMENT, "roi has ", roi->count, " entries, but must have two for each of the ",
         std::ssize(axes), " axes that are resized");
  }
  for (const double end : std::span(roi->reals, roi->count)) {
    if (!(std::abs(end) <= 1024)) fail(TOPS_ERROR_ARGUMENT, "roi must be from -1024 to 1024, but has ", end);
  }
  for (size_t n = 0; n < axes.size(); ++n) {
    axes[n].roi_start = roi->reals[n];
    axes[n].roi_end = roi->reals[axes.size() + n];
  }
}

}  // namespace

Resizing::Resizing(Call call) : is_pool(call.find_attr("mode") == nullptr), shape(shape_of(*call.input(0))) {
  const Dims named = named_axes(call, shape);
  const tops_attr* size = list_for_axes(call, "size", named.rank());
  const tops_attr* scales = list_for_axes(call, "scales", named.rank());
  if (size == nullptr && scales == nullptr) fail(TOPS_ERROR_ARGUMENT, "size or scales must be given");
  const std::span all(axes.data(), named.rank());
  for (int n = 0; n < named.rank(); ++n) {
    axes[n] = {static_cast<int>(named[n]), shape[static_cast<int>(named[n])], 0, 1, 1, true};
    read_extents(axes[n], size, scales, n);
    if (scales != nullptr && call.flag("antialias")) check_widened(axes[n]);
  }
  if (const int64_t aspect = is_pool ? int64_t{kStretch} : call.attr("aspect").integer; aspect != kStretch) {
    if (scales != nullptr) fail(TOPS_ERROR_ARGUMENT, "aspect must be stretch when scales is given");
    keep_aspect(all, aspect == kNotLarger);
  }
  read_roi(call, all);
  std::ranges::sort(all, {}, &ResizedAxis::axis);
  for (const ResizedAxis& a : all) {
    if (a.positions == a.pixels && a.to == a.from && a.roi_start == 0 && a.roi_end == 1) continue;
    if (a.pixels == 0 && a.positions > 0) fail(TOPS_ERROR_SHAPE, "x has no element along axis ", a.axis);
    shape[a.axis] = checked_extent(static_cast<double>(a.positions), a);
    axes[count++] = a;
  }
}

}  // namespace tops
