#include "ops/linalg/geometry/matrices.h"

#include "ops/gemm/geometry/product.h"

namespace tops {

tops_dtype factorisation_type(Call call) {
  const tops_dtype first = call.output()->dtype;
  const bool has_complex = std::any_of(call->inputs, call->inputs + call->input_count,
                                       [](const tops_operand* x) { return is_complex(x->dtype); });
  return has_complex ? complex_type(first) : compute_float(first);
}

const char* why_not_factorisable(Call call) {
  const tops_dtype type = factorisation_type(call);
  for (int slot = 0; slot < call->input_count; ++slot) {
    if (call.input(slot)->dtype != type) return "the operands must be cast first";
  }
  const tops_operand& x = *call.input(0);
  return x.shape[x.rank - 2] == 0 || x.shape[x.rank - 1] == 0 ? "the matrices are empty" : nullptr;
}

View diagonal_of(View matrices) {
  const int rows = matrices.shape.rank() - 2;
  matrices.shape[rows] = std::min(matrices.shape[rows], matrices.shape.back());
  // The stride of an axis with one element may be anything, and so may overflow.
  matrices.strides[rows] = matrices.shape[rows] > 1 ? matrices.strides[rows] + matrices.strides.back() : 1;
  return matrices.erase(rows + 1);
}

LinearSystem::LinearSystem(Call call)
    : is_triangular(call.find_attr("upper") != nullptr),
      is_left(!is_triangular || call.flag("left")),
      is_vector(call.input(1)->rank == 1),
      is_upper(is_triangular && call.flag("upper") == is_left),
      has_unit_diagonal(is_triangular && call.flag("unitriangular")) {}

View LinearSystem::coefficients(const tops_operand& a) const {
  return is_left ? View(a) : transposed_matrices(View(a));
}

View LinearSystem::columns(const tops_operand& b_or_x) const {
  if (is_vector) return View(b_or_x).insert(b_or_x.rank);
  return is_left ? View(b_or_x) : transposed_matrices(View(b_or_x));
}

}  // namespace tops
