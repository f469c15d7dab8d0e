// Moves a strip, which is up to one line for each lane, between memory and a tile.
#pragma once

#include "backends/cpu/fourier/roots.h"

namespace tops::cpu {

// Steps, strides and offsets count real numbers, of which an element has one or two.
template <class T> struct Strip {
  T* data = nullptr;
  int64_t parts = 1;
  int64_t step = 0;
  int64_t elements = 0;  // of each line
  int64_t lines = 0;
  int64_t stride = 0;                // from one line to the next
  const int64_t* offsets = nullptr;  // of each line, if only runs of them have that stride
};

// The n-th real number of a line is the (n * pitch) ^ flip-th of a tile. So a pitch of 2 pairs real numbers
// with complex ones, and a flip of 1 swaps the parts.
struct Placing {
  int pitch = 1;
  int flip = 0;
};

template <class T> void load_strip(Vec<T>* tile, const Strip<T>& strip, Placing placing);

// `slots` says which vector of the tile holds each of its numbers.
template <class T>
void store_strip(const Strip<T>& strip, const Vec<T>* tile, const int32_t* slots, Placing placing, T scale);

// The first `count` lanes, from or to neighbouring complex numbers.
template <class T> TOPS_INLINE Point<T> load_points(const T* from, int64_t count = Vec<T>::kLanes) {
  using V = Vec<T>;
  const bool is_whole = count >= V::kLanes;
  const int64_t past = 2 * count - V::kLanes;
  const V low = is_whole ? load(from) : load_first<V>(from, std::min<int64_t>(2 * count, V::kLanes));
  const V high = is_whole ? load(from + V::kLanes) : past > 0 ? load_first<V>(from + V::kLanes, past) : V(0);
  return {shuffle<Unzip<0>>(low, high), shuffle<Unzip<1>>(low, high)};
}

template <class T> TOPS_INLINE void store_points(T* to, Point<T> points, int64_t count = Vec<T>::kLanes) {
  constexpr int kLanes = Vec<T>::kLanes;
  const Vec<T> low = shuffle<Zip<0>>(points.x, points.y);
  const Vec<T> high = shuffle<Zip<1>>(points.x, points.y);
  if (count >= kLanes) {
    store(to, low);
    store(to + kLanes, high);
    return;
  }
  store_first(to, low, std::min<int64_t>(2 * count, kLanes));
  if (2 * count > kLanes) store_first(to + kLanes, high, 2 * count - kLanes);
}

// The tile's vectors, with the real and the imaginary ones in turn.
template <class T> Vec<T>* vectors_of(Point<T>* tile) { return reinterpret_cast<Vec<T>*>(tile); }

}  // namespace tops::cpu
