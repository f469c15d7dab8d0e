#!/usr/bin/env bash
# The backend on cuSOLVER is right, and says why when its library does not serve.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

if [[ $(tensorops info) != *" cusolver "* ]]; then
  echo "cusolver is not built: its headers were missing or too old"
  exit 77
fi

ops=(cholesky qr lu svd svdvals eigh eigvalsh eig eigvals solve solve_triangular inv slogdet)
expect 0 tensorops check --backend cusolver "${ops[@]}"
for op in "${ops[@]}"; do matches "$out" "^ok +$op +[1-9][0-9]* passed, 0 failed, 0 skipped"; done

expect 1 env EMULATOR_VENDOR=wrong tensorops check --backend cusolver cholesky svdvals solve
for op in cholesky svdvals solve; do matches "$out" "^FAIL +$op "; done
# An iteration that does not converge gives NaN.
expect 1 env EMULATOR_VENDOR=refuse tensorops check --backend cusolver eigvalsh
matches "$out" ' is -?nan, not '
expect 1 env EMULATOR_VENDOR=fail tensorops check --backend cusolver inv
matches "$out" 'cuSOLVER failed with status 1'

export TENSOROPS_CUSOLVER=$scratch/missing.so
expect 1 tensorops check --backend cusolver inv
matches "$err" 'did not load.*missing.so'
