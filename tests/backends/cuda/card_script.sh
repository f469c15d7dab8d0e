#!/usr/bin/env bash
# run_on_gpu reports as it goes, and fails on a missing library and when its time runs out.
# shellcheck source=tests/backends/gpu/common.sh
source "$SOURCE/tests/backends/gpu/common.sh"

mkdir built
ln -s "$BUILD"/{bin,lib} built
run=(env TENSOROPS_BUILD_DIR=built "$SOURCE/tests/cuda/run_on_gpu")

expect 0 "${run[@]}" --out whole libraries
matches "$(<whole/summary.txt)" '^libraries +passed .* cuDNN.loaded' '^libraries +passed +the whole stage'
matches "$(<whole/libraries.log)" '^add: ok +add '

expect 1 env TENSOROPS_CUDNN="$scratch/missing.so" "${run[@]}" --out lacking libraries
matches "$(<lacking/summary.txt)" '^libraries +FAILED .* cuDNN.missing.*missing.so' '^libraries +passed .* cuBLASLt.loaded'

expect 1 env TENSOROPS_CACHE_DIR="$scratch/empty" "${run[@]}" --out late --seconds 2 full bench
matches "$(<late/summary.txt)" '^full +LATE ' '^bench +LATE +not started: bench$'

expect 1 "${run[@]}" --out none nonsense
matches "$err" "no stage 'nonsense'"
