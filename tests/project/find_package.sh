#!/usr/bin/env bash
# CMake projects against the moved install: a program that links the library, a plugin, and a program that uses
# dlopen.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

expect 0 "$CMAKE" -S "$SOURCE/tests/project/consumer" -B consumer -DCMAKE_PREFIX_PATH="$PREFIX"
matches "$out" "plugins go in .*/${PREFIX##*/}/$LIBDIR/tensorops\$"
expect 0 "$CMAKE" --build consumer

expect 0 consumer/first
equals "$out" "3 4 11"

expect 0 "$CMAKE" -S "$SOURCE/examples/plugin" -B plugin -DCMAKE_PREFIX_PATH="$PREFIX"
expect 0 "$CMAKE" --build plugin
expect 0 env TENSOROPS_PLUGIN_PATH="$scratch/plugin" "$PREFIX/bin/tensorops" ops softshrink

# A plugin's op stays out of the generated files.
expect 0 env TENSOROPS_PLUGIN_PATH="$scratch/plugin" "$GENERATE" reference docs
expect 1 grep -r softshrink docs

# Opened by a relative path, from a program that then leaves the folder, it still finds its modules.
expect 1 grep tensorops <(readelf -d consumer/open_library | grep NEEDED)
expect 0 "$PREFIX/bin/tensorops" info
backends=$(sed -n '/^Backends/,/^$/p' <<<"$out" | awk '/^  [^ ]/ { print $1 }')
cd "$PREFIX/$LIBDIR"
expect 0 "$scratch/consumer/open_library" ./libtensorops.so.1
equals "$out" "$backends"$'\n'"-1.5 2"
