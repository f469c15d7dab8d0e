#!/usr/bin/env bash
# docs/ops.md says what the registry says.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

"$GENERATE" reference ops.md
diff -u "$SOURCE/docs/ops.md" ops.md || fail "docs/ops.md is stale. Run: cmake --build $BUILD --target docs"
