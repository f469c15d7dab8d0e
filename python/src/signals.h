// Ctrl-C, and Python's other signal handlers, during a long call.
#pragma once

#include <cstdint>

namespace tops::python {

// Call it once, at import.
void note_main_thread();

// A tops_progress_fn. On the main thread it runs the handlers of pending signals. If one raises, the
// exception stays set for `without_gil` to find, and the call is cancelled.
int32_t handle_signals(void* context, const char* op, double done) noexcept;

}  // namespace tops::python
