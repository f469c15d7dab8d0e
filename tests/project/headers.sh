#!/usr/bin/env bash
# Each installed header stands alone, as strict C99 and as C++.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

equals "$(cd "$PREFIX/include" && echo */*)" "$(echo tensorops/{communicator,graph,io,ops,plugin,scope,tensorops}.h)"

strict=(-fsyntax-only -pedantic-errors -Wall -Wextra -Wshadow -Wconversion -Wundef -Werror -I "$PREFIX/include")
for header in "$PREFIX"/include/tensorops/*.h; do
  printf '#include <tensorops/%s>\n' "${header##*/}" "${header##*/}" >twice.c
  expect 0 "$CC" -std=c99 -Wstrict-prototypes "${strict[@]}" twice.c
  for standard in c++11 c++20; do
    expect 0 "$CXX" -x c++ -std=$standard -Wold-style-cast "${strict[@]}" twice.c
  done
done

# Every op has its helpers, whatever macros and namespaces the names of its fields may meet.
{
  printf '#include <%s>\n' complex.h math.h stdbool.h stdlib.h tensorops/ops.h
  echo 'void use(void) {'
  "$PREFIX/bin/tensorops" ops | sed -n 's/^  \([a-z0-9_]*\)(.*/(void)tops_\1; (void)tops_\1_command; (void)tops_s_\1;/p'
  echo '}'
} >every_op.c
matches "$(<every_op.c)" 'tops_concat;'
expect 0 "$CC" -std=c99 "${strict[@]}" every_op.c
expect 0 "$CXX" -x c++ "${strict[@]}" every_op.c

# A bare number is taken as set in C++. In C the compiler or the call refuses it, even with warnings off.
cat >number.c <<'END'
#include <stdio.h>
#include <tensorops/ops.h>
int main(void) {
  float values[] = {1, 4, 9, 2};
  const int64_t shape[] = {2, 2};
  tops_tensor *x = NULL, *out = NULL;
  tops_error* error = tops_tensor_wrap(values, TOPS_FLOAT32, 2, shape, NULL, NULL, &x);
#ifdef NORM
  const tops_vector_norm_options options = {NORM};
  if (!error) error = tops_vector_norm(NULL, x, &out, &options);
#else
  const tops_topk_options options = {TOPK};
  if (!error) error = tops_topk(NULL, x, 1, &out, NULL, &options);
#endif
  if (error) puts(tops_error_message(error));
  if (!error) printf("%.0f\n", *(const float*)tops_tensor_data(out));
  tops_error_release(error);
  tops_tensor_release(out);
  tops_tensor_release(x);
  return 0;
}
END
read -ra flags <<<"$CFLAGS -w"
compile() { "$@" "${flags[@]}" -I "$PREFIX/include" number.c -x none "$PREFIX/$LIBDIR/libtensorops.so" -o number; }
printed() { LD_LIBRARY_PATH=$PREFIX/$LIBDIR ./number; }

compilers=("$CC")
[[ $CFLAGS == *-fsanitize* ]] || ! command -v clang >/dev/null || compilers+=(clang)
while read -r field number result; do
  expect 0 compile "$CXX" -x c++ -std=c++20 "-D$field=$number"
  equals "$(printed)" "$result"
  for compiler in "${compilers[@]}"; do
    expect 0 compile "$compiler" -std=c99 -O2 "-D$field=TOPS_SET($number)"
    equals "$(printed)" "$result"
    if compile "$compiler" -std=c99 -O2 "-D$field=$number" 2>/dev/null; then
      equals "$(printed | grep -o "'.*")" "'${field#*.}' must be given with TOPS_SET"
    fi
  done
done <<'END'
TOPK=.axis 0 9
TOPK=.axis 1 4
TOPK=.largest 0 1
NORM=.ord 0 4
NORM=.ord 0.5 55
END
