// The table of micro-kernels.
#include "backends/cpu/narrow/config.h"

#include "backends/cpu/narrow/features.h"
#include "backends/cpu/narrow/micro_kernels.h"

namespace tops::cpu::narrow {
namespace {

struct Entry {
  Feature needs;
  Config config;
};

// Best first.
constexpr std::array kEntries = {
#ifdef TOPS_NEON
    // Without SDOT, bytes multiply no faster than floats.
    Entry{Feature::ArmDotprod, byte_quad_config<Neon>(Scheme::Int8, Encoding::Signed)},
    Entry{Feature::ArmDotprod, byte_quad_config<Neon>(Scheme::Exact, Encoding::Signed)},
    Entry{Feature::ArmBf16, bfloat_pair_config<Neon>()},
    Entry{Feature::None, widened_bfloat_config<Neon>()},
#elif defined(TOPS_SSE2)
    Entry{Feature::None, widened_byte_config<Sse2>(Scheme::Int8)},
    Entry{Feature::None, widened_byte_config<Sse2>(Scheme::Exact)},
    Entry{Feature::None, widened_bfloat_config<Sse2>()},
#elif defined(TOPS_AVX512)
    Entry{Feature::AmxInt8, amx_config<Amx>(Scheme::Int8)},
    Entry{Feature::AmxInt8, amx_config<Amx>(Scheme::Exact)},
    Entry{Feature::AmxBf16, amx_config<Amx>(Scheme::Bfloat16)},
    Entry{Feature::Avx512Vnni, byte_quad_config<Avx<64> >(Scheme::Int8, Encoding::Unsigned)},
    Entry{Feature::Avx512Vnni, byte_quad_config<Avx<64> >(Scheme::Exact, Encoding::Unsigned)},
    Entry{Feature::Avx512Bf16, bfloat_pair_config<Avx<64> >()},
    Entry{Feature::None, byte_pair_config<Avx<64> >()},
    Entry{Feature::None, widened_byte_config<Avx<64> >(Scheme::Exact)},
    Entry{Feature::None, widened_bfloat_config<Avx<64> >()},
#else
    Entry{Feature::AvxVnni, byte_quad_config<Avx<32> >(Scheme::Int8, Encoding::Unsigned)},
    Entry{Feature::AvxVnni, byte_quad_config<Avx<32> >(Scheme::Exact, Encoding::Unsigned)},
    Entry{Feature::None, byte_pair_config<Avx<32> >()},
    Entry{Feature::None, widened_byte_config<Avx<32> >(Scheme::Exact)},
    Entry{Feature::None, widened_bfloat_config<Avx<32> >()},
#endif
};

}  // namespace

const Config* find_config(Scheme scheme) {
  for (const Entry& entry : kEntries) {
    if (entry.config.scheme == scheme && is_usable(entry.needs)) return &entry.config;
  }
  return nullptr;
}

}  // namespace tops::cpu::narrow
