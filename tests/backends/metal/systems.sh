#!/usr/bin/env bash
# Other systems than the emulator's usual one.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

expect 0 tensorops info
matches "$out" '^  metal +metal:0 metal:1$'

EMULATOR_MACOS=14 expect 0 test_gpu_streams '[event]'

# A sandbox, with only the default device; a login with no display, and so no default; a virtual Mac.
EMULATOR_LISTED=0 expect 0 tensorops info
matches "$out" '^  metal +metal:0$'
EMULATOR_DEFAULT=0 expect 0 tensorops info
matches "$out" '^  metal +metal:0 metal:1$'
EMULATOR_LISTED=0 EMULATOR_FAMILY=5 expect 0 test_gpu_streams '[event]'

# absent REASON VARIABLE=VALUE...
absent() {
  expect 0 env "${@:2}" tensorops info
  matches "$(tr -s ' \n' ' ' <<<"$out")" " metal none: .*$1"
  expect 0 env "${@:2}" tensorops check abs
  matches "$out" '^ok +abs ' "skipped: metal cannot be opened.*$1"
}
absent 'Metal was not found' LD_LIBRARY_PATH=
absent "need Apple silicon.* only: another maker's GPU" EMULATOR_FAMILY=0
absent 'lists no GPU and has no default' EMULATOR_LISTED=0 EMULATOR_DEFAULT=0

# lacking VARIABLE=VALUE REGEX
lacking() {
  expect 1 env "$1" test_gpu_streams --abort '[event]'
  matches "$(tr -s ' \n' ' ' <<<"$out")" "an emulated GPU: $2"
}
lacking EMULATOR_THREADS=128 'it needs 256 threads in a group, and can have 128'
lacking EMULATOR_SIMD_WIDTH=64 'it needs SIMD groups of 32 threads, and would have 64'
lacking EMULATOR_THREADGROUP=0 'it needs [0-9]+ bytes of threadgroup memory, and can have 0'
