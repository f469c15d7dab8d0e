#!/usr/bin/env bash
# examples/digits.c learns, and refuses what it cannot learn from.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

digits=$BUILD/bin/example_digits
images=$SOURCE/examples/data/digits.npy
labels=$SOURCE/examples/data/digits_labels.npy

# learn LABELS [SEED]: sets $hits.
learn() {
  expect 0 "$digits" "$images" "$@"
  [[ $out =~ held\ out:\ ([0-9]+)\ of\ 359\ right ]] || fail "there is no result in:" "$out"
  hits=${BASH_REMATCH[1]}
}

learn "$labels"
((100 * hits >= 97 * 359)) || fail "under 97%:" "$out"

# write_labels FILE, from a line of input for each.
write_labels() {
  local values
  mapfile -t values
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n%b' "{'descr': '|u1', 'fortran_order': False, 'shape': (${#values[@]},)}" \
    "$(printf '\\x%02x' "${values[@]}")" >"$1"
}

# Random labels can only be learnt by heart, so a score well above chance would mean that rows have leaked.
RANDOM=1
for _ in {1..1797}; do echo $((RANDOM % 10)); done >random.txt
write_labels random.npy <random.txt
learn random.npy 1
((100 * hits < 16 * 359)) || fail "it knows random labels of rows that it should not have seen:" "$out"

# refused CAUSE ARGUMENT...
refused() {
  expect 1 "$digits" "${@:2}"
  matches "$err" "$1"
  equals "$out" ""
}
seq 100 | write_labels few.npy
sed 's/9/10/' random.txt | write_labels eleven.npy
refused '64 pixels for each' "$images" few.npy
refused 'cross_entropy.*class 10' "$images" eleven.npy
refused 'absent\.npy.*No such file' absent.npy "$labels"
refused 'SEED must be' "$images" "$labels" 1x
expect 2 "$digits" "$images"
matches "$err" '^usage'
