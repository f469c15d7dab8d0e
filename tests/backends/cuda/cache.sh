#!/usr/bin/env bash
# The cache of compiled kernels.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

export TENSOROPS_CACHE_DIR=$scratch/cache
run() { "$BUILD/bin/test_gpu_streams" '[event]'; }
# The emulator's compiler fails when it cannot find this text.
without_compiling() { EMULATOR_DELETE='no such text' run; }

expect 1 without_compiling
expect 0 run
equals "$(stat -c %a cache/cuda)" 700
entries=(cache/cuda/*)
equals "${#entries[@]}" 1
entry=${entries[0]}
expect 0 without_compiling

flip_a_byte() { printf '\xAA\x55\xAA' | dd of="$1" bs=1 seek=$(($(stat -c %s "$1") / 2)) conv=notrunc status=none; }
for damage in flip_a_byte 'truncate -s -100' 'truncate -s 0'; do
  $damage "$entry"
  expect 1 without_compiling
  expect 0 run
  expect 0 without_compiling
done

# What others could have written is not run, and a cache that cannot be made is no error.
chmod g+w cache/cuda
expect 1 without_compiling
TENSOROPS_CACHE_DIR=$scratch/$entry/below expect 0 run
