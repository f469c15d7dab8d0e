#!/usr/bin/env bash
# Usage: other_builds.sh without_on_exit|mpich
# The module as it is built where there is no glibc, and with MPICH.
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"

endings=$BUILD/bin/mpi_endings

# use MODULE: `preload` then starts a program on a copy of the library that has that module.
use() {
  mkdir -p "$1/tensorops/transports"
  cp -L "$BUILD/lib/libtensorops.so.1" "$1"
  cp "$BUILD/tests/distributed/$1.so" "$1/tensorops/transports/mpi.so"
  preload=(env LD_PRELOAD="$scratch/$1/libtensorops.so.1")
}

# job LAUNCHER RANKS PROGRAM...
job() { timeout 120 "$1" -n "$2" "${preload[@]}" "${@:3}"; }

# A launcher gives the status of the first rank that fails, or mixes them. 124 is the timeout's.
fails_with() {
  local status=0
  err=$("${@:2}" 2>&1) || status=$?
  ((status != 0 && status != 124)) || fail "'${*:2}' exited with $status" "$err"
  matches "$err" "$1"
}

# ends_well LAUNCHER FAILURE...
ends_well() {
  expect 0 job "$1" 2 "$endings" open
  equals "$out$err" $'4\n4'
  for mode in "${@:2}"; do fails_with 'rank 1 has exited' job "$1" 2 "$endings" "$mode"; done
}

if [[ $1 == without_on_exit ]]; then
  use openmpi_without_on_exit
  ends_well "$MPIEXEC" fails unchecked
  exit
fi

preload=()
fails_with 'started 2 ranks \(PMI_SIZE\), but Open MPI sees only this one' job "$MPICH_EXEC" 2 "$endings"

use mpich_without_on_exit
ends_well "$MPICH_EXEC" fails unchecked

use mpich
ends_well "$MPICH_EXEC" early absent
for ranks in 1 2; do expect 0 job "$MPICH_EXEC" $ranks "$BUILD/bin/test_mpi_unlinked" '~[large]'; done
fails_with 'started 2 ranks \(OMPI_COMM_WORLD_SIZE\), but MPICH sees only this one' job "$MPIEXEC" 2 "$endings"
fails_with 'has loaded Open MPI, but the MPI module was built with MPICH' \
  "${preload[@]}" "$BUILD/bin/test_mpi" 'a released communicator is an error'
