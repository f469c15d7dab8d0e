// What the processor and the operating system support. Nothing else in the library asks the processor.
#pragma once

namespace tops {

// All are false on Arm, where NEON is the one tier.
struct CpuFeatures {
  bool avx2 : 1;    // with FMA, F16C, BMI1, BMI2 and POPCNT
  bool avx512 : 1;  // F, CD, BW, DQ and VL
  bool avx512_vnni : 1;
  bool avx512_bf16 : 1;
  bool avx512_vpopcntdq : 1;
  bool os_saves_avx : 1;  // the registers, across a context switch
  bool os_saves_avx512 : 1;
  bool is_skylake_server : 1;  // Skylake-SP, Cascade Lake or Cooper Lake
};

// Only the first call reads the processor, which a virtual machine makes slow.
CpuFeatures cpu_features() noexcept;

}  // namespace tops
