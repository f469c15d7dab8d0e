#!/usr/bin/env bash
# Each installed header stands alone, as strict C99 and as C++.
# shellcheck source=tests/project/common.sh
source "$(dirname -- "$0")/common.sh"

equals "$(cd "$PREFIX/include" && echo */*)" "$(echo tensorops/{communicator,graph,io,ops,plugin,tensorops}.h)"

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
  "$PREFIX/bin/tensorops" ops | sed -n 's/^  \([a-z0-9_]*\)(.*/(void)tops_\1; (void)tops_\1_command;/p'
  echo '}'
} >every_op.c
matches "$(<every_op.c)" 'tops_concat;'
expect 0 "$CC" -std=c99 "${strict[@]}" every_op.c
expect 0 "$CXX" -x c++ "${strict[@]}" every_op.c

# A bare 0 must not pass for an omitted number. C objects even with no warnings asked for, and C++ takes it as set.
cat >bare_zero.c <<'END'
#include <tensorops/ops.h>
#ifdef __cplusplus
constexpr tops_topk_options options = {.axis = NUMBER};
static_assert(options.axis.set && options.axis.value == 0 && !options.largest.set);
#else
const tops_topk_options options = {.axis = NUMBER};
#endif
END
plain=(-fsyntax-only -Werror -I "$PREFIX/include" bare_zero.c)
expect 0 "$CC" -std=c99 '-DNUMBER=TOPS_SET(0)' "${plain[@]}"
expect 1 "$CC" -std=c99 -DNUMBER=0 "${plain[@]}"
for number in 0 'TOPS_SET(0)'; do
  expect 0 "$CXX" -x c++ -std=c++20 "-DNUMBER=$number" "${plain[@]}"
done
