// The calls that the host programs make. None of it needs libstdc++, which a host in C would not have.
#pragma once

#include <array>
#include <cstdlib>

#include "support/child.h"
#include "support/heap.h"
#include "support/loaded_library.h"

// Ends the program unless the condition holds.
#define EXPECT(condition) ((condition) ? void() : tops::test::leave(1, "failed: " #condition))

namespace tops::test {

[[noreturn]] inline void leave(int code, const char* reason) {
  arm_failure(false);
  std::puts(reason);
  std::fflush(nullptr);
  std::_Exit(code);
}

// A run of the probe plugin's tasks, which checks that each ran once.
class Probe {
 public:
  static constexpr int kTasks = 16;

  // The first `meet` tasks wait for each other.
  Probe(int32_t threads, int64_t meet) {
    const std::array<tops_attr, 2> attrs = {
        {{sizeof(tops_attr), TOPS_ATTR_INT, "tasks", kTasks, 0, nullptr, nullptr, 0, nullptr},
         {sizeof(tops_attr), TOPS_ATTR_INT, "meet", meet, 0, nullptr, nullptr, 0, nullptr}}};
    tops_stream_options options{};
    options.size = sizeof options;
    options.threads = threads;
    const std::array<int64_t, 2> shape = {kTasks, 5};
    EXPECT(!API(tops_command_create)("probe_tasks", attrs.data(), 2, &command_));
    EXPECT(!API(tops_stream_create)(&options, &stream_));
    EXPECT(!API(tops_tensor_wrap)(rows_.data(), TOPS_FLOAT32, 2, shape.data(), nullptr, nullptr, &out_));
  }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() {
    API(tops_tensor_release)(out_);
    API(tops_stream_release)(stream_);
    API(tops_command_release)(command_);
  }

  // How many workers took part, or 0 if memory ran out.
  int run() {
    if (tops_error* error = API(tops_forward)(command_, stream_, nullptr, 0, &out_, 1, 0)) {
      EXPECT(API(tops_error_code)(error) == TOPS_ERROR_MEMORY);
      API(tops_error_release)(error);
      return 0;
    }
    unsigned workers = 0;
    for (const auto& row : rows_) {
      EXPECT(row[0] == 1);
      workers |= 1U << static_cast<int>(row[1]);
    }
    return __builtin_popcount(workers);
  }

 private:
  std::array<std::array<float, 5>, kTasks> rows_{};
  tops_command* command_ = nullptr;
  tops_stream* stream_ = nullptr;
  tops_tensor* out_ = nullptr;
};

inline bool has_threads(int threads) { return Probe(threads, threads).run() == threads; }

}  // namespace tops::test
