// What a test can see and set in the plugin that keeps derived forms, which exports it as `forms_state`.
#pragma once

#include <tensorops/plugin.h>

#include <atomic>

struct FormsState {
  std::atomic<int> makes = 0;
  std::atomic<int> restores = 0;
  std::atomic<int> calls_with_form = 0;
  // Called at the start of `make`, which fails with the code that it returns, unless that is 0.
  tops_code (*on_make)(const tops_call* call) = nullptr;
};
