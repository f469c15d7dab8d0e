#!/usr/bin/env bash
# The backends on cuBLASLt and cuDNN are right, and the plugin's own kernels stand in when a library does not serve.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

backend=$1
shift
if [[ $(tensorops info) != *" $backend "* ]]; then
  echo "$backend is not built: its headers were missing"
  exit 77
fi

graphs=${GRAPHS:-$scratch/graphs.txt}
rm -f "$graphs"
for op in "$@"; do
  # Nearly all that full depth adds to attention is float32, which cuDNN leaves to the plugin's own kernels.
  depth=(--full)
  [[ $op != attention ]] || depth=()
  expect 0 env EMULATOR_CUDNN_GRAPHS="$graphs" tensorops check "${depth[@]}" --backend "$backend" "$op"
  matches "$out" "^ok +$op "
done
# The library is reached, unless the caller names another backend.
expect 1 env EMULATOR_VENDOR=wrong tensorops check --backend "$backend" "$@"
for op in "$@"; do matches "$out" "^FAIL +$op "; done
expect 0 env EMULATOR_VENDOR=wrong tensorops check --backend cuda "$1"
for setting in EMULATOR_VENDOR=refuse EMULATOR_VENDOR=fail; do
  expect 0 env "$setting" tensorops check --backend "$backend" "$1"
  matches "$out" "^ok +$1 "
done

# Without its library the backend is not said to pass.
export "TENSOROPS_${backend^^}=$scratch/missing.so"
expect 1 tensorops check --backend "$backend" "$1"
matches "$err" 'did not load.*missing.so'
expect 0 tensorops info
matches "$out" "^  $backend +unusable: "
