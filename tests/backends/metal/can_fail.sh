#!/usr/bin/env bash
# The emulator catches the faults that it is there for.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

violated=70 # the emulator's exit status

# planted STATUS OLD_TEXT NEW_TEXT REGEX: runs a kernel with that change.
planted() {
  EMULATOR_DELETE=$2 EMULATOR_INSERT=$3 expect "$1" test_gpu_streams --abort '[event]'
  matches "$(tr -s ' \n' ' ' <<<"$out$err")" "$4"
}

expect 0 test_gpu_streams '[event]'
planted 1 'inline float abs(float x)' 'inline double abs(double x)' "type 'double' requires"
planted 1 'TOPS_GLOBAL char* data;' 'TOPS_SHARED char* data;' 'error: .*__local char'
planted 1 'TOPS_GLOBAL char* data;' 'char* data;' 'no address space'
planted 1 'return metal::fabs(x);' 'return [=]() { return x; }();' 'a lambda'
planted 1 'V at[N][kInputs];' 'V at[N][kInputs], none[N - N];' 'zero size arrays'
planted 1 '#pragma METAL fp contract(off)' '' 'would be fused'
planted 1 '[[buffer(1)]]' '[[bufer(1)]]' 'an unknown attribute'
planted $violated '[[buffer(1)]]' '[[buffer(12)]]' 'what is bound at index 12 is not what the kernel takes'
planted 1 '[[buffer(1)]]' '[[buffer(2)]]' 'used twice'

EMULATOR_DROP_WAITS=1 expect 1 test_gpu_streams --abort '[event]'
matches "$out" 'fetch\(x, second\) =='

misused() {
  expect $violated metal_misuse "$1"
  matches "$err" "$2"
}
expect 0 metal_misuse
misused selector 'NSString does not know the selector UTF8string'
misused leak 'leaked: NSString'
misused release 'was released'
misused pool 'no pool in place'

expect 1 "$CXX" -std=c++20 -fsyntax-only -I"$SOURCE/src" -DWRONG_ARGUMENT_COUNT "$SOURCE/tests/backends/metal/misuse.cpp"
matches "$err" 'a colon for each argument'
