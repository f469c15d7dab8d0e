#!/usr/bin/env bash
# Usage: example.sh python3|luajit|rustc
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/../project/common.sh"

if ! command -v "$1" >/dev/null; then
  echo "$1 is not installed; tests/run --deps-only installs it"
  exit 77
fi

example=$SOURCE/examples/ffi/cdist
case $1 in
  python3) program=(python3 -I -S "$example.py") ;; # -S hides every installed package
  luajit) program=(luajit "$example.lua") ;;
  rustc)
    expect 0 rustc --edition 2021 --deny warnings "$example.rs"
    expect 0 readelf -d cdist
    expect 1 grep tensorops <<<"$out"
    program=(./cdist)
    ;;
esac

# The manual shows what all three print.
documented=$(sed -n '/^distances:/,/^error/p' "$SOURCE/docs/other-languages.md")
matches "$documented" '^distances: 25 8$' '^gradient of x: -6 -8 -4 -4$' '^error 4: cdist: '

expect 0 "${program[@]}" "$LIBRARIES/libtensorops.so.1"
equals "$out$err" "$documented"
expect 0 env LD_LIBRARY_PATH="$LIBRARIES" "${program[@]}"
equals "$out$err" "$documented"

expect 1 "${program[@]}" "$scratch/absent.so"
matches "$err" 'absent\.so'
