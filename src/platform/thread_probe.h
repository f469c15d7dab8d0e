// Checks that the system will grant an OpenMP team its threads and memory, since libgomp exits if it does
// not.
#pragma once

namespace tops {

// Whether that many more threads can start now, with memory to spare for the team's records.
bool can_start_threads(int threads) noexcept;

}  // namespace tops
