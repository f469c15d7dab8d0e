#!/usr/bin/env bash
# A user's C programs and a third party's plugin, built through pkg-config against the moved install.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

# A copy, because a plugin is added to it.
cp -R "$PREFIX" "own prefix"
lib="$scratch/own prefix/$LIBDIR"
export PKG_CONFIG_PATH=$lib/pkgconfig
equals "$(pkg-config --modversion tensorops)" "$VERSION"

# shellcheck disable=SC2162 # pkg-config escapes the spaces in a path with backslashes.
{
  read -a flags <<<"$CFLAGS -std=c99 -pedantic -Wall -Wextra -Werror $(pkg-config --cflags tensorops)"
  read -a libs <<<"$(pkg-config --libs tensorops)"
  read plugindir <<<"$(pkg-config --variable=plugindir tensorops)"
}

for program in first knn; do
  "$CC" "${flags[@]}" "$SOURCE/examples/$program.c" "${libs[@]}" -Wl,-rpath,"$lib" -o $program
done
expect 0 ./first
equals "$out" "3 4 11"

# The figures are SciPy's.
expect 0 ./knn --classify "$SOURCE"/examples/data/{digits,digits_labels}.npy
matches "$out" 'CPU tier: [a-z0-9]+, threads: [1-9]' '^euclidean: 1776 of 1797 ' '^manhattan: 1770 of 1797 '

expect 1 "own prefix/bin/tensorops" ops softshrink
mkdir -p "$plugindir"
"$CC" "${flags[@]}" -shared -fPIC "$SOURCE"/examples/plugin/softshrink.c -o "$plugindir/softshrink.so"
expect 0 "own prefix/bin/tensorops" ops softshrink
matches "$out" '^softshrink\(' '^  backward +[a-z]'
