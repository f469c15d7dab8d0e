#!/usr/bin/env bash
# The project inside another, and its options. This only configures and plans: a second build would take minutes.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

configure() {
  "$CMAKE" -S "$SOURCE/tests/project/consumer" -B consumer -DTENSOROPS_SOURCE="$SOURCE" \
    -DCMAKE_INCLUDE_PATH="$XSIMD_HEADERS;$DLPACK_HEADERS;$JSON_HEADERS;$CLI11_HEADERS" "$@"
}

expect 0 configure -DTENSOROPS_DTYPES=float32,bool
expect 0 ninja -C consumer -t commands first
matches "$out" 'tensorops_generate header' 'TOPS_DTYPE_MASK=0x1002 '
for module in "$BUILD"/lib/tensorops/*.so; do
  [[ ! -e $module ]] || matches "$out" "-o [^ ]*/lib/tensorops/${module##*/}"
done
# Our flags and our build type stay ours.
expect 1 grep -E -- '-W[a-z]|-O3|-ffp-contract' <<<"$(grep -E -- '-c .*/first\.c' <<<"${out//"$CFLAGS"/}")"

expect 1 configure -DTENSOROPS_DTYPES='float32;flaot64'
matches "$err" "'flaot64' is not a type"
expect 1 configure -DTENSOROPS_DTYPES=
matches "$err" "names no type"

# What examples/run builds: no program, and of the tiers at most the one that this build has loaded first.
expect 0 configure -DTENSOROPS_DTYPES=all -DTENSOROPS_BUILD_PROGRAM=OFF -DTENSOROPS_CPU_MODULES=host
expect 0 ninja -C consumer -t targets all
targets=$out
expect 1 grep -E 'tensorops_(check|program)' <<<"$targets"
best=$(env -u TENSOROPS_CPU "$BUILD/bin/tensorops" info | awk '$2 == "cpu," { print $1; exit }')
if [[ -e $BUILD/lib/tensorops/cpu-avx2.so && -e $BUILD/lib/tensorops/cpu-avx512.so ]]; then
  equals "$(grep -Eo 'cpu-avx[0-9]+' <<<"$targets" | sort -u)" "$(grep -Eo 'cpu-avx[0-9]+' <<<"cpu-$best")"
fi

# On a machine without MPI.
rm -r consumer
expect 0 configure -DMPI_C_COMPILER=/bin/false
matches "$out" 'The MPI module is not built'
