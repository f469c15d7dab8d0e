// The ops that carry a state along a sequence. docs/internals/sequences.md explains them.
//
//   recurrent.cpp     lstm and gru
//   causal_conv.cpp   causal_conv
//   gated_delta.cpp   gated_delta
//
// This header has what they share.
#pragma once

#include "backends/common/sequence_call.h"
#include "backends/cpu/gemm/strided.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/parallel/stealing_loop.h"

namespace tops::cpu::sequence {

template <class T> T* elements_of(const tops_operand& x) { return reinterpret_cast<T*>(address_of(x)); }

// `lengths` comes from sample_lengths.
inline int64_t length_of(const tops_operand* lengths, int64_t sample, int64_t steps) {
  return lengths != nullptr ? std::clamp<int64_t>(elements_of<int64_t>(*lengths)[sample], 0, steps) : steps;
}

// The last two axes of `x`, at an offset in elements.
inline Matrix matrix_at(const tops_operand& x, int64_t offset = 0) {
  return {address_of(x) + offset * element_size(x.dtype), x.dtype, x.strides[x.rank - 2],
          x.strides[x.rank - 1]};
}

// Without AVX-512's masks, these are too long to repeat at every access.
#ifdef TOPS_AVX512
#define TOPS_TAIL TOPS_INLINE
#else
#define TOPS_TAIL [[gnu::noinline]]
#endif
template <class T> TOPS_TAIL Vec<T> load_tail(const T* from, int64_t count) {
  return load_first<Vec<T>>(from, count);
}
template <class T> TOPS_TAIL void store_tail(T* to, Vec<T> x, int64_t count) { store_first(to, x, count); }
#undef TOPS_TAIL

// A vector, of which only `count` lanes are in memory if that is fewer than all.
template <class T> TOPS_INLINE Vec<T> load_some(const T* from, int64_t count) {
  if (count >= Vec<T>::kLanes) [[likely]]
    return load(from);
  return load_tail(from, count);
}
template <class T> TOPS_INLINE void store_some(T* to, Vec<T> x, int64_t count) {
  if (count >= Vec<T>::kLanes) [[likely]]
    return store(to, x);
  store_tail(to, x, count);
}

// Runs the one for the type that the call computes in.
template <void (*InFloat)(Call), void (*InDouble)(Call)> void by_type(Call call) {
  working_float(call) == TOPS_FLOAT64 ? InDouble(call) : InFloat(call);
}

}  // namespace tops::cpu::sequence
