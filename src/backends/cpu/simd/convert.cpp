// A cast changes the width of its lanes, which xsimd's batches cannot. So the formula runs on plain numbers,
// in branch-free loops of one block that the compiler vectorises; only the 16-bit floats need explicit
// vectors.
#include "backends/cpu/simd/convert.h"

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/elements.h"

namespace tops::cpu {
namespace {

using formula::Cast;
using formula::from_exact;
using formula::to_exact;

// The 8-bit floats are rare enough for every other type to share these.
template <class Short> [[gnu::noinline]] void decode_block(float* to, const Short* from) {
#pragma omp simd
  for (int i = 0; i < kBlock; ++i) to[i] = Short::decode(uint32_t{from[i].bits});
}

template <class Short> [[gnu::noinline]] void encode_block(Short* to, const float* from) {
#pragma omp simd
  for (int i = 0; i < kBlock; ++i) to[i].bits = static_cast<uint8_t>(Short::encode(from[i]));
}

template <class To, bool Saturate, class From> TOPS_INLINE void cast_block(To* to, const From* from) {
  constexpr int kLanes = Vec<float>::kLanes;
  if constexpr (std::is_same_v<From, ExactNumber>) {
    if constexpr (!std::is_same_v<To, ExactNumber>) std::transform(from, from + kBlock, to, from_exact<To>);
  } else if constexpr (!Saturate && std::is_same_v<VectorOf<To>, Vec<float>> &&
                       std::is_same_v<VectorOf<From>, Vec<float>>) {
#pragma GCC unroll 4
    for (int i = 0; i < kBlock; i += kLanes) store(to + i, load(from + i));
  } else if constexpr (is_storage(kDtypeOf<From>)) {
    alignas(kCacheLine) std::array<float, kBlock> wide;
    decode_block(wide.data(), from);
    cast_block<To, Saturate>(to, wide.data());
  } else if constexpr (std::is_same_v<From, Boolean> && !std::is_same_v<To, Boolean>) {
    // GCC does not vectorise a conversion from `bool`.
    alignas(kCacheLine) std::array<uint8_t, kBlock> numbers;
#pragma omp simd
    for (int i = 0; i < kBlock; ++i) numbers[i] = from[i].byte < 1 ? from[i].byte : uint8_t{1};
    cast_block<To, false>(to, numbers.data());
  } else if constexpr (kIsHalf<From>) {
    alignas(kCacheLine) std::array<float, kBlock> wide;
    cast_block<float, false>(wide.data(), from);
    cast_block<To, Saturate>(to, wide.data());
  } else if constexpr (kIsHalf<To> || is_storage(kDtypeOf<To>)) {
    alignas(kCacheLine) std::array<float, kBlock> wide;
#pragma omp simd
    for (int i = 0; i < kBlock; ++i)
      wide[i] = formula::before_encoding<To>(formula::value_of(from[i]), Saturate);
    if constexpr (kIsHalf<To>) {
      cast_block<To, false>(to, wide.data());
    } else {
      encode_block(to, wide.data());
    }
  } else if constexpr (std::is_same_v<To, ExactNumber>) {
    for (int i = 0; i < kBlock; ++i) to[i] = to_exact(formula::value_of(from[i]));
  } else if constexpr (std::is_same_v<To, Boolean>) {
#pragma omp simd
    for (int i = 0; i < kBlock; ++i) to[i].byte = Cast<To>::from(formula::value_of(from[i]), false).byte;
  } else {
#pragma omp simd
    for (int i = 0; i < kBlock; ++i) to[i] = Cast<To>::from(formula::value_of(from[i]), Saturate);
  }
}

// The output may be exactly the input, so no iteration depends on another.
template <class To, class From, bool Saturate>
[[gnu::flatten]] void cast_blocks(const LoopArgs& args, int64_t count) {
  const auto* from = reinterpret_cast<const From*>(args.inputs[0]);
  const int64_t step = kBlock * args.steps[0];
  auto* to = reinterpret_cast<To*>(args.output);
  for (const To* end = to + count; to != end; to += kBlock, from += step) {
    if constexpr (kVectorsAhead > 1 && sizeof(To) == sizeof(From)) {
      alignas(kCacheLine) std::array<To, kBlock> results;
      cast_block<To, Saturate>(results.data(), from);
      copy_bytes(reinterpret_cast<std::byte*>(to), reinterpret_cast<std::byte*>(results.data()),
                 sizeof(results));
    } else {
      cast_block<To, Saturate>(to, from);
    }
  }
}

template <int Size> void copy_blocks(const LoopArgs& args, int64_t count) {
  constexpr int kLanes = Vec<uint8_t>::kLanes;
  constexpr int kGroup = std::min<int>(4, kBlock * Size / kLanes);  // see kVectorsAhead
  const auto* from = reinterpret_cast<const uint8_t*>(args.inputs[0]);
  const int64_t step = int64_t{kLanes} * args.steps[0];
  auto* to = reinterpret_cast<uint8_t*>(args.output);
  for (const uint8_t* end = to + count * Size; to != end; to += kGroup * kLanes, from += kGroup * step) {
    std::array<Vec<uint8_t>, kGroup> held;
    for (int n = 0; n < kGroup; ++n) held[n] = load(from + n * step);
    for (int n = 0; n < kGroup; ++n) store(to + n * kLanes, held[n]);
  }
}

template <class T> void repeat(std::byte* block, const std::byte* element) {
  std::fill_n(reinterpret_cast<T*>(block), kBlock, detail::read<T>(element));
}

template <class To, class From> constexpr bool can_overflow() {
  constexpr tops_dtype kTo = kDtypeOf<To>;
  constexpr tops_dtype kFrom = kDtypeOf<From>;
  if (kTo == kExactType || kFrom == kExactType) return false;
  if (is_storage(kTo)) return true;
  if (is_float(kFrom) || is_storage(kFrom)) return is_float(kTo);  // integers always saturate
  if (is_float(kTo)) return kTo == TOPS_FLOAT16 && traits(kFrom).digits >= 16;
  return is_integer(kTo) &&
         (traits(kTo).digits < traits(kFrom).digits || (is_unsigned(kTo) && is_signed(kFrom)));
}

template <class To, class From> constexpr auto choose_blocks(bool saturate) {
  if constexpr (can_overflow<To, From>()) {
    if (saturate) return &cast_blocks<To, From, true>;
  }
  constexpr bool kWraps = std::is_integral_v<To> && std::is_integral_v<From>;
  if constexpr ((kWraps && sizeof(To) == sizeof(From)) ||
                (std::is_same_v<To, From> && kDtypeOf<To> != TOPS_BOOL)) {
    return &copy_blocks<sizeof(To)>;
  } else if constexpr (kWraps) {
    return &cast_blocks<std::make_unsigned_t<To>, From, false>;
  } else {
    return &cast_blocks<To, From, false>;
  }
}

constexpr auto kCasts = [] {
  constexpr int kTypes = kExactType + 1;
  std::array<std::array<std::array<decltype(Loop::blocks), 2>, kTypes>, kTypes> table{};
  for_each_stored([&]<class To>(std::type_identity<To>) {
    for_each_stored([&]<class From>(std::type_identity<From>) {
      table[kDtypeOf<To>][kDtypeOf<From>] = {choose_blocks<To, From>(false), choose_blocks<To, From>(true)};
    });
  });
  return table;
}();

}  // namespace

Loop cast_loop(tops_dtype to, tops_dtype from, bool saturate) {
  return {kCasts[to][from][saturate ? 1 : 0], 1, from, to, false, to == from && to != TOPS_BOOL && !saturate};
}

void convert(void* to, tops_dtype to_type, const void* from, tops_dtype from_type, int64_t count) {
  LoopArgs args;
  args.inputs[0] = static_cast<const std::byte*>(from);
  args.steps[0] = 1;
  args.output = static_cast<std::byte*>(to);
  cast_loop(to_type, from_type).run(args, count);
}

void fill_block(std::byte* block, tops_dtype type, const std::byte* element, tops_dtype its_type) {
  constexpr std::array kBySize = {repeat<uint8_t>, repeat<uint16_t>, repeat<uint32_t>, repeat<uint64_t>};
  if (type == its_type) return kBySize[size_index(type)](block, element);
  alignas(kCacheLine) std::array<std::byte, kBlock * sizeof(double)> own;
  kBySize[size_index(its_type)](own.data(), element);
  convert(block, type, own.data(), its_type, kBlock);
}

}  // namespace tops::cpu
