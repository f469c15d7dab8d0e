#!/usr/bin/env bash
# The `tensorops` program.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/../project/common.sh"
PATH=$BUILD/bin:$PATH

expect 0 tensorops --help
matches "$out" '^Usage: tensorops' '^  check '
usage=$out
expect 0 tensorops help
equals "$out" "$usage"
expect 0 tensorops check --help
matches "$out" --full '--backend NAME' '--seed N'
expect 0 tensorops --version
equals "$out" "tensorops $VERSION"

mkdir plugins
echo 'not a library' >plugins/broken.so
expect 0 env OMP_NUM_THREADS=3 TENSOROPS_PLUGIN_PATH="$scratch/plugins" tensorops info
matches "$out" '^Threads: 3$' '^  (sse2|neon) +cpu, built-in$' '^  enabled .*float32'
matches "$(sed -n '/^Skipped/,$p' <<<"$out")" 'plugins/broken\.so'
op_count=$(sed -n 's/^Ops: //p' <<<"$out")

expect 0 tensorops ops
matches "$out" '^  knn\(queries, base; .*metric="euclidean".*\) -> distances, indices$' '^  clip\(x, min\?, max\?\) -> out$'
equals "$(grep -c '^  ' <<<"$out")" "$op_count"
expect 0 tensorops ops knn round
matches "$out" '^  k: int .*Required' 'One of: even, away' '^  Accuracy ' '^  forward .*(sse2|neon)'
expect 1 tensorops ops knn cdsit
matches "$err" 'cdsit.*cdist'
equals "$out" ""

expect 0 tensorops check --seed=7 abs negative
matches "$out" "^tensorops $VERSION on $(uname -s)" '^ok +abs ' '^ok +negative '
matches "${out##*$'\n'}" '^[1-9][0-9]* passed, 0 failed, [0-9]+ skipped$'
# --backend takes one word, so `abs` is an op. A command's name after another command is an op's name too.
expect 1 tensorops check --backend nowhere abs
matches "$err" "no backend named 'nowhere'"
expect 1 tensorops ops info
matches "$err" info
expect 1 tensorops check --backend nowhere
matches "$err" nowhere
expect 1 tensorops check no_such_op
matches "$err" no_such_op

# misused CAUSE ARGUMENT...
misused() {
  expect 2 tensorops "${@:2}"
  matches "$err" "$1"
  equals "$out" ""
}
misused '^Usage'
misused "'inf' is not a command" inf
misused 'not expected: extra$' info extra
misused 'not expected: --all$' ops --all
misused 'not expected: --fast$' check --fast
misused '--backend: 1 required NAME missing' check --backend
misused "not '-1'" check --seed -1
misused "not '0x10'" check --seed 0x10
misused "'-1' is neither an option nor an op" ops -1
