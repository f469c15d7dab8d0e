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

# A rank that finalises would wait for the others, as they do for it.
for mode in early absent; do
  expect 1 job "$mode"
  matches "$err" 'rank 2 has exited'
  equals "$out" ""
done

expect 1 "$program" foreign
matches "$err" 'not a communicator of Open MPI'

# A job of one rank may run inside another launcher's.
expect 0 env PMI_SIZE=2 "$MPIEXEC" -n 1 "$program"
equals "$out" 1

# Without mpirun it is the only rank.
expect 0 "$program"
equals "$out" 1

# The module is optional.
mkdir lib
cp -L "$BUILD/lib/libtensorops.so.1" lib
expect 1 env LD_PRELOAD="$scratch/lib/libtensorops.so.1" "$program"
matches "$err" 'optional module .*transports/mpi\.so cannot be opened'
