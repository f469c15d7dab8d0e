#!/usr/bin/env bash
# examples/knn.c as examples/run uses it, on a user's files.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

knn=$BUILD/bin/example_knn
data=$SOURCE/tests/io/data

# write_npy FILE SHAPE BYTES: a uint8 array, with BYTES as printf's %b takes them.
write_npy() {
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n%b' "{'descr': '|u1', 'fortran_order': False, 'shape': ($2)}" "$3" >"$1"
}
write_npy base.npy 4,2 '\x00\x00\x03\x03\x05\x00\x09\x09'
write_npy queries.npy 2,2 '\x00\x00\x08\x08'
write_npy vector.npy 2, '\x08\x08'
write_npy none.npy 0,2 ''

expect 0 "$knn" base.npy queries.npy 3 euclidean
equals "$out" $'0 1 2\n3 1 2'
matches "$err" 'CPU tier: [a-z0-9]+, threads: [1-9]'
expect 0 "$knn" base.npy queries.npy 3 manhattan
equals "$out" $'0 2 1\n3 1 2'
expect 0 "$knn" base.npy <(cat vector.npy) 1 euclidean
equals "$out" 3
expect 0 "$knn" base.npy none.npy 1 euclidean
equals "$out" ""

# So many results take several batches. The base's rows are equal, so they come in order.
write_npy many.npy 2100,1 "$(printf '\\x07%.0s' {1..2100})"
"$knn" many.npy many.npy 2100 manhattan >many.txt
equals "$(uniq -c many.txt | sed 's/^ *//')" "2100 $(seq -s ' ' 0 2099)"

# refused CAUSE ARGUMENT...
refused() {
  expect 1 "$knn" "${@:2}"
  matches "$err" "$1"
  equals "$out" ""
}
for k in 0 -1 2.5 three '' 99999999999999999999; do
  refused "K must be a whole number.*'$k'" base.npy queries.npy "$k" euclidean
done
refused 'k must be from 0 to 4.*is 5' base.npy queries.npy 5 euclidean
refused 'euclidian.*euclidean' base.npy none.npy 1 euclidian
refused 'absent\.npy.*No such file' absent.npy queries.npy 1 euclidean
refused 'archive\.npz.*zip archive' base.npy "$data/archive.npz" 1 euclidean
refused 'version_2\.npy has 3 axes' "$data/version_2.npy" queries.npy 1 euclidean
refused '\[2, 3\].*\[4, 2\]' base.npy "$data/float32.npy" 1 euclidean

# These end before anything is installed or built.
expect 2 "$SOURCE/examples/run" base.npy
matches "$err" '^Usage'
expect 1 "$SOURCE/examples/run" base.npy absent.npy 1 euclidean
matches "$err" 'no file absent\.npy'
expect 1 "$SOURCE/examples/run" --llama absent.gguf Hello
matches "$err" 'no model absent\.gguf'
