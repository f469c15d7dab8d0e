// Replaces malloc, its kin and mmap for the whole process, to count allocations and to make them fail.
#pragma once

#include <cstdint>

namespace tops::test {

// False without glibc, and under a sanitizer that has a malloc of its own. The rest then does nothing.
bool can_watch_heap();

// So far, on any thread.
int64_t allocation_count();

struct HeapUse {
  int64_t blocks;
  int64_t bytes;
  int64_t mappings;
};
HeapUse heap_use();

// From now on, allocations fail that would take the heap past this many bytes.
void limit_heap(int64_t most);

enum class Failing { OnlyThatOne, AllFromThere };

// Chooses allocation `nth`, counted from 0 among those that are made while the failure is armed.
void plan_failure(int64_t nth, Failing failing);
void arm_failure(bool armed);
bool failure_was_reached();

}  // namespace tops::test
