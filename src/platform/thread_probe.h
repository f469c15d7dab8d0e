// A trial of what an OpenMP runtime will ask of the system for a team.
#pragma once

namespace tops {

// Whether that many more threads can start now, with memory to spare for the team's records.
bool can_start_threads(int threads) noexcept;

}  // namespace tops
