// Elements in memory, and ports. A port is a type that says how a kernel loads and stores one operand: its
// element type and access pattern, either fixed at compile time (Port) or read at run time (AnyPort).
#pragma once

namespace tops {
namespace gpu {

#define TOPS_CODE(code, T) code,
enum { kNoType, TOPS_ELEMENT_TYPES(TOPS_CODE) };
#undef TOPS_CODE

struct Buffers {
  TOPS_GLOBAL char* at[kMaxBuffers];
};

template <class T> TOPS_GLOBAL T* array_at(TOPS_THREAD const Buffers& buffers, int index) {
  return reinterpret_cast<TOPS_GLOBAL T*>(buffers.at[index]);
}

struct Operand {
  TOPS_GLOBAL char* data;
  Format format;
};

// Neighbouring elements, which move in accesses of up to 16 bytes.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

// ---- Conversions

template <class T> T element_with(uint64_t bits) { return T(bits); }
template <> inline Boolean element_with(uint64_t bits) { return {uint8_t(bits)}; }
template <> inline Float16 element_with(uint64_t bits) { return {uint16_t(bits)}; }
template <> inline BFloat16 element_with(uint64_t bits) { return {uint16_t(bits)}; }
template <> inline Float8E4M3 element_with(uint64_t bits) { return {uint8_t(bits)}; }
template <> inline Float8E5M2 element_with(uint64_t bits) { return {uint8_t(bits)}; }
template <> inline float element_with(uint64_t bits) { return as_float(uint32_t(bits)); }

template <class T> auto number_in(T element) { return value_of(element); }

template <class To> struct Narrow {
  template <class T> static To from(T x, bool saturate) { return Cast<To>::from(x, saturate); }
};

#ifdef TOPS_HAS_NATIVE_HALVES
inline float number_in(Float16 element) { return native::decode_float16(element.bits); }
template <> struct Narrow<Float16> {
  template <class T> static Float16 from(T x, bool saturate) {
    return {native::encode_float16(before_encoding<Float16>(x, saturate))};
  }
};
template <> struct Narrow<BFloat16> {
  template <class T> static BFloat16 from(T x, bool saturate) {
    return {native::encode_bfloat16(before_encoding<BFloat16>(x, saturate))};
  }
};
#endif

template <class To, class T> To element_of(Lane<T> x, bool saturate) {
  return Narrow<To>::from(x.value, saturate);
}
template <class To> To element_of(bool mask, bool /*saturate*/) {
  return Narrow<To>::from(uint8_t(mask), false);
}

// How numbers become lanes of the type that a kernel works in.
template <class W> struct Working {
  using V = Lane<W>;
  template <class T> static V from(T number) { return Cast<W>::from(number, false); }
};
template <> struct Working<Boolean> {
  using V = Lane<uint8_t>;
  template <class T> static V from(T number) { return Cast<Boolean>::from(number, false).byte; }
};

template <> inline Float64 element_with(uint64_t bits) { return as_float(bits); }

template <> struct Working<ExactNumber> {
  using V = Exact<Lane<Float64>>;
  template <class T> static V from(T number) {
    const ExactNumber exact = to_exact(number);
    return V(exact.rounded, exact.rest);
  }
};
template <class To> To element_of(Exact<Lane<Float64>> x, bool /*saturate*/) {
  return from_exact<To>(ExactNumber(x.rounded.value, x.rest.value));
}

// Keys that sort as the numbers do, whatever their type.
template <bool NanIsLeast> struct Ordered { uint64_t key; };

template <bool NanIsLeast> struct Working<Ordered<NanIsLeast>> {
  using V = Lane<uint64_t>;
  template <class T> static V from(T number) {
    return NanIsLeast && isnan(Lane<T>(number)) ? 0 : order_key(number);
  }
};

template <class W> using LaneOf = typename Working<W>::V;

// ---- Ports

enum Access {
  kPacked,    // neighbours, aligned to a pack
  kStrided,   // anywhere
  kRepeated,  // one element for a whole pack
  kConstant,
  kStaged  // strided, and read along the other axis of a tile
};

template <class T, Access How> struct Port {
  using Stored = T;
  enum { kIsPacked = How == kPacked, kIsStaged = How == kStaged };

  template <int N, class Index> static TOPS_INLINE Pack<T, N> fetch(Operand from, Index offset, Index step) {
    TOPS_GLOBAL const T* first = reinterpret_cast<TOPS_GLOBAL const T*>(from.data) + offset;
    if (How == kPacked) return *reinterpret_cast<TOPS_GLOBAL const Pack<T, N>*>(first);
    Pack<T, N> pack;
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      pack.at[n] =
          How == kConstant ? element_with<T>(from.format.bits) : T(first[How == kRepeated ? 0 : n * step]);
    }
    return pack;
  }

  template <class W> static LaneOf<W> lane(T element, Format) { return Working<W>::from(number_in(element)); }

  template <int N, class Index, class V>
  static TOPS_INLINE void store(Operand to, Index offset, Index step, TOPS_THREAD const V* values,
                                bool saturate) {
    TOPS_GLOBAL T* first = reinterpret_cast<TOPS_GLOBAL T*>(to.data) + offset;
    Pack<T, N> pack;
    TOPS_UNROLL for (int n = 0; n < N; ++n) pack.at[n] = element_of<T>(values[n], saturate);
    if (How == kPacked) {
      *reinterpret_cast<TOPS_GLOBAL Pack<T, N>*>(first) = pack;
    } else {
      TOPS_UNROLL for (int n = 0; n < N; ++n) first[n * step] = pack.at[n];
    }
  }
};

// An operand with no memory, whose every element is its own offset.
struct CountingPort {
  using Stored = int64_t;
  enum { kIsPacked = 0, kIsStaged = 0 };

  template <int N, class Index> static TOPS_INLINE Pack<int64_t, N> fetch(Operand, Index offset, Index step) {
    Pack<int64_t, N> pack;
    TOPS_UNROLL for (int n = 0; n < N; ++n) pack.at[n] = offset + n * step;
    return pack;
  }

  template <class W> static LaneOf<W> lane(int64_t offset, Format) { return offset; }
};

// Reads the element type at run time, so that one compiled kernel serves all small problems. It does not know
// the storage types.
struct AnyPort {
  using Stored = uint64_t;
  enum { kIsPacked = 0, kIsStaged = 0 };

  template <int N, class Index>
  static TOPS_INLINE Pack<uint64_t, N> fetch(Operand from, Index offset, Index step) {
    Pack<uint64_t, N> pack;
    TOPS_UNROLL for (int n = 0; n < N; ++n) {
      pack.at[n] =
          from.format.is_constant ? from.format.bits : read(from.data, from.format.dtype, offset + n * step);
    }
    return pack;
  }

  template <class W> static LaneOf<W> lane(uint64_t bits, Format format) {
    return convert<W>(bits, format.dtype);
  }

  template <int N, class Index, class V>
  static TOPS_INLINE void store(Operand to, Index offset, Index step, TOPS_THREAD const V* values,
                                bool saturate) {
    TOPS_UNROLL for (int n = 0; n < N; ++n)
        write(to.data, to.format.dtype, offset + n * step, values[n], saturate);
  }

  static TOPS_OUTLINE uint64_t read(TOPS_GLOBAL const char* data, int32_t dtype, int64_t offset) {
#define TOPS_SIZE(code, T) dtype == (code) ? int(sizeof(T)):
    const int size = TOPS_ELEMENT_TYPES(TOPS_SIZE) 0;
#undef TOPS_SIZE
    if (size == 1) return reinterpret_cast<TOPS_GLOBAL const uint8_t*>(data)[offset];
    if (size == 2) return reinterpret_cast<TOPS_GLOBAL const uint16_t*>(data)[offset];
    if (size == 4) return reinterpret_cast<TOPS_GLOBAL const uint32_t*>(data)[offset];
    return reinterpret_cast<TOPS_GLOBAL const uint64_t*>(data)[offset];
  }

  template <class W> static TOPS_OUTLINE LaneOf<W> convert(uint64_t bits, int32_t dtype) {
#define TOPS_CONVERT(code, T) \
  if (dtype == (code)) return Working<W>::from(number_in(element_with<T>(bits)));
    TOPS_ELEMENT_TYPES(TOPS_CONVERT)
#undef TOPS_CONVERT
    return 0;
  }

  template <class V>
  static TOPS_OUTLINE void write(TOPS_GLOBAL char* data, int32_t dtype, int64_t offset, V value,
                                 bool saturate) {
#define TOPS_WRITE(code, T) \
  if (dtype == (code)) reinterpret_cast<TOPS_GLOBAL T*>(data)[offset] = element_of<T>(value, saturate);
    TOPS_ELEMENT_TYPES(TOPS_WRITE)
#undef TOPS_WRITE
  }
};

// Reads the element type at run time too, but knows only the floats that W holds, and so is short enough to
// inline. In a tile every element that is read serves many terms, and one kernel that uses this serves all
// types.
template <class W> struct AnyFloat {
  using Stored = typename Lane<W>::Bits;

  static TOPS_INLINE Stored read(Operand from, int64_t offset) {
    if (is_short(from.format)) return reinterpret_cast<TOPS_GLOBAL const uint16_t*>(from.data)[offset];
    if (is_narrower(from.format)) return reinterpret_cast<TOPS_GLOBAL const uint32_t*>(from.data)[offset];
    return reinterpret_cast<TOPS_GLOBAL const Stored*>(from.data)[offset];
  }

  static TOPS_INLINE Lane<W> lane(Stored bits, Format format) {
    if (format.dtype == TOPS_FLOAT16) return number_in(element_with<Float16>(bits));
    if (format.dtype == TOPS_BFLOAT16) return number_in(element_with<BFloat16>(bits));
    if (is_narrower(format)) return element_with<float>(bits);
    return element_with<W>(bits);
  }

  static TOPS_INLINE Lane<W> load(Operand from, int64_t offset) {
    return lane(read(from, offset), from.format);
  }

  static TOPS_INLINE void store(Operand to, int64_t offset, Lane<W> value) {
    if (is_short(to.format) || is_narrower(to.format)) return narrow(to, offset, value);
    reinterpret_cast<TOPS_GLOBAL W*>(to.data)[offset] = value.value;
  }

  static bool is_short(Format format) {
    return format.dtype == TOPS_FLOAT16 || format.dtype == TOPS_BFLOAT16;
  }
  static bool is_narrower(Format format) { return sizeof(W) == 8 && format.dtype == TOPS_FLOAT32; }

  static TOPS_OUTLINE void narrow(Operand to, int64_t offset, Lane<W> value) {
    if (to.format.dtype == TOPS_FLOAT16) Port<Float16, kStrided>::store<1>(to, offset, offset, &value, false);
    if (to.format.dtype == TOPS_BFLOAT16)
      Port<BFloat16, kStrided>::store<1>(to, offset, offset, &value, false);
    if (is_narrower(to.format)) Port<float, kStrided>::store<1>(to, offset, offset, &value, false);
  }
};

template <class W, class P, class Index> TOPS_INLINE LaneOf<W> load_one(Operand from, Index offset) {
  return P::template lane<W>(P::template fetch<1>(from, offset, Index(0)).at[0], from.format);
}

template <class P, class Index, class V> TOPS_INLINE void store_one(Operand to, Index offset, V value) {
  P::template store<1>(to, offset, Index(0), &value, false);
}

// The host gives a metric's parameters as float32 for lanes of that type, and else as float64.
template <class W> LaneOf<W> parameter_in(Format format) {
  return Working<W>::from(element_with<typename Choose<sizeof(W) == 4, float, Float64>::Type>(format.bits));
}

}  // namespace gpu
}  // namespace tops
