#!/usr/bin/env bash
# Other systems than the emulator's usual one.
# shellcheck source=tests/gpu/common.sh
source "$SOURCE/tests/gpu/common.sh"

expect 0 tensorops info
matches "$out" '^  metal +metal:0 metal:1$'

EMULATOR_MACOS=14 expect 0 test_gpu_streams '[event]'

# absent REASON VARIABLE=VALUE
absent() {
  expect 0 env "$2" tensorops info
  matches "$(tr -s ' \n' ' ' <<<"$out")" " metal none: .*$1"
  expect 0 env "$2" tensorops check abs
  matches "$out" '^ok +abs ' "skipped: metal cannot be opened.*$1"
}
absent 'Metal was not found' LD_LIBRARY_PATH=
absent 'none is an Apple M1 or later' EMULATOR_FAMILY=6

EMULATOR_THREADS=128 expect 1 test_gpu_streams --abort '[event]'
matches "$(tr -s ' \n' ' ' <<<"$out")" 'an emulated GPU: it needs 256 threads in a group, and can have 128'
