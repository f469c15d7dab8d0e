// Counts the heap allocations of the whole process, on any thread.
#pragma once

#include <cstdint>

namespace tops::test {

// False without glibc, and under a sanitizer that has a malloc of its own.
bool can_count_allocations();
int64_t allocation_count();

}  // namespace tops::test
