// What the processor and the operating system support. Nothing else in the library asks the processor.
#pragma once

namespace tops {

// Those of the other architecture are false.
struct CpuFeatures {
  bool avx2 : 1;    // with FMA, F16C, BMI1, BMI2 and POPCNT
  bool avx512 : 1;  // F, CD, BW, DQ and VL
  bool avx512_vnni : 1;
  bool avx512_bf16 : 1;
  bool avx512_vpopcntdq : 1;
  bool avx_vnni : 1;
  bool amx_int8 : 1;  // with AMX-TILE, as is the next
  bool amx_bf16 : 1;
  bool os_saves_avx : 1;  // the registers, across a context switch
  bool os_saves_avx512 : 1;
  bool is_skylake_server : 1;  // Skylake-SP, Cascade Lake or Cooper Lake
  bool is_zen3_or_later : 1;

  bool arm_dotprod : 1;
  bool arm_bf16 : 1;
};

// Only the first call reads the processor, which a virtual machine makes slow.
CpuFeatures cpu_features() noexcept;

// Asks the operating system to let this process use AMX's tile registers, which it must before any thread
// does. That lasts, and raises the least size of a signal stack for the whole process.
bool request_amx() noexcept;

}  // namespace tops
