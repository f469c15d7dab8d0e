#include "properties/placed.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "conformance/trial.h"
#include "properties/mutations.h"

namespace tops::conformance {
namespace {

// A stray read gives a NaN, which spreads.
constexpr uint8_t kFiller = 0xff;

Shape any_strides(const Shape& shape, Placed::Strides kind, Random& random) {
  Shape strides = row_major(shape);
  if (one_in(3, random)) return strides;
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (size_t i = one_in(2, random) ? order.size() : 0; i > 1; --i)
    std::swap(order[i - 1], order[random.below(static_cast<int64_t>(i))]);
  const bool overlaps = kind == Placed::Strides::MayOverlap && one_in(3, random);
  int64_t stride = 1;
  for (const size_t axis : order) {
    if (shape[axis] > 1 && one_in(4, random)) stride += 1 + random.below(2);
    strides[axis] = overlaps && one_in(2, random) ? random.below(3) : stride;
    // A step that is never taken may be of any size.
    if ((shape[axis] == 1 || count(shape) == 0) && one_in(8, random))
      strides[axis] = random.pick(std::array<int64_t, 4>{0, 77, (int64_t{1} << 40) + 1, int64_t{1} << 56});
    if (one_in(4, random)) strides[axis] = -strides[axis];
    stride *= shape[axis];
  }
  return strides;
}

int part_size(const Array& array) { return size_of(part_type(array.dtype)); }

// How many elements lie below the first, and how many there are from the lowest to the highest.
std::pair<int64_t, int64_t> reach(const Shape& shape, const Shape& strides) {
  const Indices all = offsets(shape, strides);
  if (all.empty()) return {0, 0};
  const auto [low, high] = std::ranges::minmax(all);
  return {-low, high - low + 1};
}

}  // namespace

Placed::Placed(const Array& array, const Shape& shown, Strides strides, Random& random, bool read_only)
    : array_(array) {
  if (array.is_scalar) {
    tensor_ = placeholder(array);
    return;
  }
  strides_ = any_strides(array.shape, strides, random);
  for (size_t axis = 0; axis < shown.size(); ++axis) {
    if (shown[axis] != array.shape[axis]) strides_[axis] = 0;
  }
  // Guards show a stray write, and with none a sanitizer sees a stray read too.
  const int64_t guard = one_in(2, random) ? 0 : 1 + random.below(70);
  const auto [below, span] = reach(array.shape, strides_);
  const int size = size_of(array.dtype);
  origin_ = guard + below;
  memory_ = std::make_shared<Bytes>((span + 2 * guard) * size, kFiller);
  const Indices places = byte_offsets();
  for (size_t i = 0; i < array.bits.size(); ++i)
    std::memcpy(&(*memory_)[places[i]], &array.bits[i], part_size(array));
  wrap(shown, read_only);
}

Placed Placed::shape_only(tops_dtype dtype, const Shape& shape) {
  Placed placed;
  placed.array_ = {dtype, shape};
  placed.tensor_ = client::Tensor::shape_only(dtype, shape);
  return placed;
}

Placed Placed::shared_with(const Array& form, Random& random) const {
  if (!memory_) return {};
  Placed other = *this;
  other.array_ = {form.dtype, form.shape};
  if (form.shape != array_.shape || size_of(form.dtype) != size_of(array_.dtype) || one_in(4, random)) {
    other.strides_ = any_strides(form.shape, Strides::Apart, random);
    const auto [below, span] = reach(form.shape, other.strides_);
    const int64_t spare = std::ssize(*memory_) / size_of(form.dtype) - span;
    if (spare < 0) return {};
    other.origin_ = below + random.below(spare + 1);
  }
  other.wrap(form.shape, false);
  return other;
}

void Placed::wrap(const Shape& shown, bool read_only) {
  const tops_wrap_options options = {sizeof options, read_only ? 1 : 0, nullptr, 0, nullptr, nullptr};
  tensor_ = client::Tensor::wrap(memory_->data() + origin_ * size_of(array_.dtype), array_.dtype, shown,
                                 strides_, &options);
}

// A complex element has one for each part.
Indices Placed::byte_offsets() const {
  Indices places;
  for (const int64_t element : offsets(array_.shape, strides_, origin_)) {
    for (int part = 0; part < part_count(array_.dtype); ++part)
      places.push_back(element * size_of(array_.dtype) + part * part_size(array_));
  }
  return places;
}

Array Placed::read() const {
  if (!memory_) return array_;
  const Indices places = byte_offsets();
  std::vector<Bits> bits(places.size());
  for (size_t i = 0; i < bits.size(); ++i) std::memcpy(&bits[i], &(*memory_)[places[i]], part_size(array_));
  return from_bits(array_.dtype, array_.shape, bits);
}

void Placed::copy_elements_to(Bytes& copy) const {
  for (const int64_t place : byte_offsets()) std::memcpy(&copy[place], &(*memory_)[place], part_size(array_));
}

bool Placed::overlaps_itself() const {
  Indices places = byte_offsets();
  std::ranges::sort(places);
  return std::ranges::adjacent_find(places) != places.end();
}

std::string Placed::text() const {
  if (!tensor_) return "null";
  if (!memory_) return to_text(array_) + (array_.is_scalar ? "" : " shape-only");
  return (tensor_.shape() == array_.shape ? to_text(read()) : to_text(Array{array_.dtype, tensor_.shape()})) +
         " by " + to_text(strides_);
}

}  // namespace tops::conformance
