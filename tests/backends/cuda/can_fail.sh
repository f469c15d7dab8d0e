#!/usr/bin/env bash
# The emulator catches the faults that it is there for.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

# planted OLD_TEXT NEW_TEXT TEST_CASE: runs the case on kernels with that change, which must fail it.
planted() {
  local status=0
  out=$(TENSOROPS_CACHE_DIR='' EMULATOR_DELETE=$1 EMULATOR_INSERT=$2 "$BUILD/bin/test_gpu_kernels" --abort "$3" 2>&1) ||
    status=$?
  ((status != 0)) || fail "'$3' passed without '$1'"
  [[ $out != *NVRTC* ]] || fail "the changed kernel did not compile" "$out"
}

planted 'native::barrier();  // the tile is whole' '' transposes
matches "$out" 'from_bits.*== problem|the bits on . threads differ'

# Reads past the last column, and throws the values away.
planted 'least(column, last_column)' column transposes
matches "$out" CUDA_ERROR_ILLEGAL_ADDRESS

expect 0 test_gpu_streams '[event]'
EMULATOR_DROP_WAITS=1 expect 1 test_gpu_streams --abort '[event]'
matches "$out" 'fetch\(x, second\) =='
