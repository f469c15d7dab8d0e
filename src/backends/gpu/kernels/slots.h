// Lanes in shared memory. A constructor in Metal serves only a thread's own memory, so what a block shares is
// a Slot, which holds the same numbers and has no member function.
#pragma once

namespace tops {
namespace gpu {

template <class V> struct Slot;

template <class T> struct Slot<Lane<T>> { T value; };
template <class T> TOPS_INLINE Slot<Lane<T>> to_slot(Lane<T> x) { return {x.value}; }
template <class T> TOPS_INLINE Lane<T> from_slot(Slot<Lane<T>> slot) { return slot.value; }

template <> struct Slot<Lane<Float64>> { uint64_t bits; };
TOPS_INLINE Slot<Lane<Float64>> to_slot(Lane<Float64> x) { return {as_bits(x.value)}; }
TOPS_INLINE Lane<Float64> from_slot(Slot<Lane<Float64>> slot) { return as_float(slot.bits); }

template <class V> struct Slot<Exact<V>> { Slot<V> rounded, rest; };
template <class V> TOPS_INLINE Slot<Exact<V>> to_slot(Exact<V> x) {
  return {to_slot(x.rounded), to_slot(x.rest)};
}
template <class V> TOPS_INLINE Exact<V> from_slot(Slot<Exact<V>> slot) {
  return Exact<V>(from_slot(slot.rounded), from_slot(slot.rest));
}

template <class V> struct Slot<Pair<V>> { Slot<V> x, y; };
template <class V> TOPS_INLINE Slot<Pair<V>> to_slot(Pair<V> p) { return {to_slot(p.x), to_slot(p.y)}; }
template <class V> TOPS_INLINE Pair<V> from_slot(Slot<Pair<V>> slot) {
  return {from_slot(slot.x), from_slot(slot.y)};
}

template <class V> struct Slot<Sums<V>> { Slot<V> a, b, c; };
template <class V> TOPS_INLINE Slot<Sums<V>> to_slot(Sums<V> s) {
  return {to_slot(s.a), to_slot(s.b), to_slot(s.c)};
}
template <class V> TOPS_INLINE Sums<V> from_slot(Slot<Sums<V>> slot) {
  return {from_slot(slot.a), from_slot(slot.b), from_slot(slot.c)};
}

}  // namespace gpu
}  // namespace tops
