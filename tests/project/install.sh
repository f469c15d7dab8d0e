#!/usr/bin/env bash
# Installs the build and then moves it to $PREFIX, which has a space in it, for the other tests to use.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

expect 0 "$CMAKE" --install "$BUILD" --config "$CONFIG" --prefix "$scratch/first"
rm -rf "$PREFIX"
mv first "$PREFIX"

# Nothing refers to where the sources, the build, the dependencies or the install itself were.
search_paths=$(find "$PREFIX" -type f \( -name '*.so*' -o -perm -u+x \) -exec readelf -d {} + | grep PATH)
matches "$search_paths" '\[[$]ORIGIN/'
for place in "$SOURCE" "$BUILD" "$XSIMD_HEADERS" "$scratch"; do
  expect 1 grep -rIF -- "$place" "$PREFIX"
  expect 1 grep -F -- "$place" <<<"$search_paths"
done
expect 1 grep -rE 'xsimd|dlpack|nlohmann|Catch2' "$PREFIX/$LIBDIR/cmake" "$PREFIX/$LIBDIR/pkgconfig"

# The moved program finds the moved library, and that finds every module that the build has.
equals "$(ls "$PREFIX/$LIBDIR/tensorops" 2>/dev/null)" "$(ls "$BUILD/lib/tensorops" 2>/dev/null)"
expect 0 "$BUILD/bin/tensorops" info
built=$(tr -s ' \n' ' ' <<<"$out")
expect 0 "$PREFIX/bin/tensorops" info
moved=$(tr -s ' \n' ' ' <<<"$out")
equals "${moved//"$(realpath "$PREFIX/$LIBDIR")"/LIB}" "${built//"$(realpath "$BUILD/lib")"/LIB}"
