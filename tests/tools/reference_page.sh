#!/usr/bin/env bash
# docs/ops.md and the pages under docs/ops say what the registry says.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/../project/common.sh"

"$GENERATE" reference .
for path in ops.md ops; do
  diff -ru "$SOURCE/docs/$path" $path ||
    fail "docs/$path is stale. Delete it, then run: cmake --build $BUILD --target docs"
done
