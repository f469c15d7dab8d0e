#include "base/dtype.h"

namespace tops {
namespace {

bool holds(tops_dtype wide, tops_dtype narrow) {
  if (wide == narrow || narrow == TOPS_BOOL) return true;
  if (is_complex(wide)) return holds(part_type(wide), part_type(narrow));
  if (is_complex(narrow) || traits(wide).digits < traits(narrow).digits) return false;
  if (is_float(narrow)) return is_float(wide) && dtype_size(wide) > dtype_size(narrow);
  return !is_unsigned(wide) || is_unsigned(narrow);
}

}  // namespace

tops_dtype exact_common(tops_dtype a, tops_dtype b) {
  if (holds(a, b)) return a;
  if (holds(b, a)) return b;
  for (const tops_dtype wide :
       {TOPS_INT16, TOPS_INT32, TOPS_INT64, TOPS_FLOAT32, TOPS_FLOAT64, TOPS_COMPLEX128}) {
    if (holds(wide, a) && holds(wide, b)) return wide;
  }
  return TOPS_DTYPE_NONE;
}

tops_dtype promote(tops_dtype a, tops_dtype b) {
  if (is_inexact(a) != is_inexact(b)) return is_inexact(a) ? a : b;
  return exact_common(a, b);
}

}  // namespace tops
