# shellcheck shell=bash
# Sourced by the tests in this folder. CMakeLists.txt sets the capitalised variables that they read.
set -euo pipefail

# The tests decide for themselves where libraries and plugins come from.
unset LD_LIBRARY_PATH TENSOROPS_PLUGIN_PATH DESTDIR

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
  printf 'FAILED: %s\n' "$@" >&2
  exit 1
}

# expect STATUS COMMAND...: runs COMMAND, and keeps what it prints in $out and $err.
expect() {
  local status=0
  "${@:2}" >"$scratch/.out" 2>"$scratch/.err" || status=$?
  out=$(<"$scratch/.out")
  err=$(<"$scratch/.err")
  ((status == $1)) || fail "'${*:2}' exited with $status, not $1" "$out" "$err"
}

# matches TEXT REGEX...: each must match some line.
matches() {
  local regex
  for regex in "${@:2}"; do
    grep -Eq -- "$regex" <<<"$1" || fail "no line matches '$regex' in:"$'\n'"$1"
  done
}

equals() { [[ $1 == "$2" ]] || fail "got:"$'\n'"$1" "expected:"$'\n'"$2"; }
