#!/usr/bin/env bash
# How a job ends: a rank that dies takes the others with it, and mpirun says which it was.
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"

program=$BUILD/bin/mpi_endings
job() { timeout 120 "$MPIEXEC" -n 3 "$program" "$@"; }

# The program finalises nothing itself.
expect 0 job
equals "$out" $'9\n9\n9'
equals "$err" ""

expect 137 job killed
matches "$err" 'rank 2 .*signal 9'
equals "$out" ""

expect 7 job fails
matches "$err" 'Exit code: +7'
equals "$out" ""

# Without mpirun it is the only rank.
expect 0 "$program"
equals "$out" 1

# The module is optional.
mkdir lib
cp -L "$BUILD/lib/libtensorops.so.1" lib
expect 1 env LD_PRELOAD="$scratch/lib/libtensorops.so.1" "$program"
matches "$err" 'optional module .*transports/mpi\.so cannot be opened'
