#include "backends/cpu/quantised/config.h"

#include "backends/cpu/narrow/features.h"
#include "backends/cpu/quantised/micro_kernels.h"

namespace tops::cpu::quantised {
namespace {

// In the order of BlockFormat.
#define TOPS_CONFIG(Format, name) config_of<Gguf<formula::Format>, Dot>(),
template <class Dot>
constexpr std::array kConfigs = {TOPS_BLOCK_FORMATS(TOPS_CONFIG) config_of<Plain<8, true>, Dot>(),
                                 config_of<Plain<8, false>, Dot>(), config_of<Plain<4, true>, Dot>(),
                                 config_of<Plain<4, false>, Dot>()};
#undef TOPS_CONFIG

const auto& configs() {
  using narrow::Feature;
#if defined(TOPS_NEON)
  return narrow::is_usable(Feature::ArmDotprod) ? kConfigs<ByteQuads> : kConfigs<WidenedBytes>;
#elif defined(TOPS_SSE2)
  return kConfigs<WidenedBytes>;
#else
  return narrow::is_usable(kLanes == 16 ? Feature::Avx512Vnni : Feature::AvxVnni) ? kConfigs<ByteQuads>
                                                                                  : kConfigs<BytePairs>;
#endif
}

}  // namespace

const Config& find_config(BlockFormat format) { return configs()[static_cast<size_t>(format)]; }

}  // namespace tops::cpu::quantised
