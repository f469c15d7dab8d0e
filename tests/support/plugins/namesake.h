// The name of the built-in backend that namesake.cpp takes for its own.
#pragma once

#ifdef __x86_64__
#define BASELINE_TIER "sse2"
#else
#define BASELINE_TIER "neon"
#endif
