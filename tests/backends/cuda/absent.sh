#!/usr/bin/env bash
# With no driver, no device or no NVRTC the CPU works as before, and the program says why CUDA is absent.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

# absent REASON VARIABLE=VALUE
absent() {
  expect 0 env "$2" tensorops info
  matches "$(tr -s ' \n' ' ' <<<"$out")" " cuda none: .*$1" " cuda unusable: " " not loaded: .*$1"
  expect 0 env "$2" tensorops check abs
  matches "$out" '^ok +abs ' "skipped: cuda cannot be opened.*$1"
  expect 1 env "$2" tensorops check --backend cuda abs
  matches "$err" "$1"
}

: >libcuda.so.1 # hides a real driver too
absent 'there is no NVIDIA driver' LD_LIBRARY_PATH="$scratch"
absent CUDA_ERROR_NO_DEVICE EMULATOR_NO_DEVICE=1
absent 'NVRTC was not found' TENSOROPS_NVRTC="$scratch/missing.so"

expect 0 tensorops info
matches "$out" '^  cuda +cuda:0 cuda:1$'
