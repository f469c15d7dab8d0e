#!/usr/bin/env bash
# What the installed binaries show to the dynamic linker.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"
shopt -s nullglob

library=$PREFIX/$LIBDIR/libtensorops.so

# The names of versions are symbols too, of type A.
exported() { nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort; }

matches "$(readelf -d "$library")" 'SONAME.*\[libtensorops\.so\.1\]'
[[ -e $library.1 ]] || fail "$library.1 is missing"

# Exactly the declared functions, each with a version.
declared=$(cat "$PREFIX"/include/tensorops/*.h | tr '\n' ' ' | grep -oP 'TOPS_API [^;(#]*\b\Ktops_\w+(?=\()' |
  grep -vx tops_plugin_open | sort)
matches "$declared" '^tops_forward$' '^tops_npy_load$'
equals "$(exported "$library" | sed 's/@.*//' | sort)" "$declared"
expect 1 grep -v @@ <(exported "$library")

for module in "$PREFIX/$LIBDIR"/tensorops/*.so; do
  equals "$(exported "$module" | sed 's/@.*//')" tops_plugin_open
  expect 1 grep 'NEEDED.*tensorops' <(readelf -d "$module")
done

# LAPACK is private, and needs neither a BLAS nor Fortran's runtime.
linalg=$PREFIX/$LIBDIR/tensorops/libraries/linalg.so
equals "$(exported "$linalg" | sed 's/@.*//')" tops_linalg_open
expect 1 grep -E 'NEEDED.*(blas|lapack|fortran|tensorops)' <(readelf -d "$linalg")

# Only these link their libraries, so a program that makes no communicator loads neither.
for module in "$PREFIX/$LIBDIR"/tensorops/transports/*.so; do
  equals "$(exported "$module" | sed 's/@.*//')" tops_transport_open
done
expect 1 grep -E 'NEEDED.*(mpi|nccl)' <(readelf -d "$library" "$PREFIX/$LIBDIR"/tensorops/*.so)

# Sanitizers and coverage add initialisers of their own.
[[ $CXXFLAGS != *-fsanitize* && $CXXFLAGS != *-coverage* ]] || exit 0

expect 1 grep _GLOBAL__sub_I <(nm "$library")

# Code in a module may run only after the core has checked the processor, so it has no more to run on loading than
# the toolchain gives to any library.
initialisers() { size -A "$1" | awk '$1 ~ /^\.(init_array|ctors)/ { bytes += $2 } END { print bytes + 0 }'; }
"$CXX" -shared -fPIC -x c++ - -o plain.so <<<'int x = 1;'
"$CXX" -shared -fPIC -x c++ - -o eager.so <<<'int f(); int x = f();'
(($(initialisers eager.so) > $(initialisers plain.so))) || fail "a static initialiser goes unseen"
for module in "$PREFIX/$LIBDIR"/tensorops/*.so; do
  (($(initialisers "$module") <= $(initialisers plain.so))) || fail "$module has a static initialiser"
done
