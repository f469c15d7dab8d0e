#!/usr/bin/env bash
# Data-parallel training follows the loss of one process.
# shellcheck source=tests/project/common.sh
source "$SOURCE/tests/project/common.sh"

data=("$SOURCE"/examples/data/{digits,digits_labels}.npy)

# follows EXPECTED GOT: each epoch's loss is within 1%.
follows() {
  equals "$(grep -c ^epoch <<<"$2")" "$(grep -c ^epoch <<<"$1")"
  paste <(grep ^epoch <<<"$1") <(grep ^epoch <<<"$2") |
    awk '!($8 > 0.99 * $4 && $8 < 1.01 * $4) { failed = 1 } END { exit failed || NR == 0 }' || fail "$1" "$2"
}

alone=$("$BUILD/bin/example_digits" "${data[@]}")
for ranks in 1 2 3 4; do
  expect 0 "$MPIEXEC" -n $ranks "$BUILD/bin/example_digits_mpi" "${data[@]}"
  follows "$alone" "$out"
  matches "$out" 'held out: 3(49|5[0-9]) of 359'
done

# Three rows a batch, so that one of four ranks has none.
sparse() { "$MPIEXEC" -n "$1" "$BUILD/bin/example_digits_mpi_sparse" "${data[@]}"; }
follows "$(sparse 1)" "$(sparse 4)"
