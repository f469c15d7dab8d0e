#include "backends/gpu/emulator/counts.h"

emulator::Counts emulator_counts = {};
