// Prints the best CPU module that this machine runs, or nothing. CMake runs it as it configures.
#include <cstdio>

#include "platform/cpu_features.cpp"  // one file is all that CMake 3.21's try_run takes

int main() {
  const tops::CpuFeatures has = tops::cpu_features();
  if (has.avx2 && has.os_saves_avx) std::fputs(has.avx512 && has.os_saves_avx512 ? "avx512" : "avx2", stdout);
}
