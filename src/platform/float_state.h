// Keeps the host's floating-point state and ours apart.
#pragma once

#include <cstdint>

#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cfenv>
#endif

namespace tops {

// While one lives, its thread rounds to nearest, keeps subnormals and traps nothing. Afterwards the modes and
// the sticky flags are as they were. Writing these registers is slow, so it is done only when they differ.
class DefaultFloatState {
 public:
  DefaultFloatState(const DefaultFloatState&) = delete;
  DefaultFloatState& operator=(const DefaultFloatState&) = delete;

#if defined(__x86_64__)
  DefaultFloatState() : sse_(read_sse()), x87_status_(read_x87_status()) {
    asm volatile("fnstcw %0" : "=m"(x87_control_));
    if ((sse_ & ~kFlags) != kSseDefault) write_sse(kSseDefault);
    if (x87_control_ != kX87Default) write_x87(kX87Default, 0);
  }
  ~DefaultFloatState() {
    if (read_sse() != sse_) write_sse(sse_);
    if (x87_control_ != kX87Default || ((read_x87_status() ^ x87_status_) & kFlags) != 0) {
      write_x87(x87_control_, x87_status_);
    }
  }

 private:
  static constexpr uint32_t kFlags = 0x3f;
  static constexpr uint32_t kSseDefault = 0x1f80;
  static constexpr uint16_t kX87Default = 0x37f;

  static uint32_t read_sse() {
    uint32_t value = 0;
    asm volatile("stmxcsr %0" : "=m"(value) : : "memory");
    return value;
  }
  static void write_sse(uint32_t value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }

  // The x87 unit serves `long double` and parts of the C library.
  static uint16_t read_x87_status() {
    uint16_t value = 0;
    asm volatile("fnstsw %0" : "=a"(value) : : "memory");
    return value;
  }
  static void write_x87(uint16_t control, uint16_t status) {
    struct {
      uint32_t control, status, rest[5];
    } environment{};
    asm volatile("fnstenv %0" : "=m"(environment));
    environment.control = control;
    environment.status = (environment.status & ~kFlags) | (status & kFlags);
    asm volatile("fldenv %0" : : "m"(environment) : "memory");
  }

  uint32_t sse_;
  uint16_t x87_status_;
  uint16_t x87_control_ = 0;

#elif defined(__aarch64__)
  DefaultFloatState() : status_(read_status()) {
    asm volatile("mrs %0, fpcr" : "=r"(control_));
    if (control_ != 0) write_control(0);
  }
  ~DefaultFloatState() {
    if (read_status() != status_) asm volatile("msr fpsr, %0" : : "r"(status_) : "memory");
    if (control_ != 0) write_control(control_);
  }

 private:
  static uint64_t read_status() {
    uint64_t value = 0;
    asm volatile("mrs %0, fpsr" : "=r"(value) : : "memory");
    return value;
  }
  static void write_control(uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }

  uint64_t status_;
  uint64_t control_ = 0;

#else
  DefaultFloatState() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatState() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace tops
