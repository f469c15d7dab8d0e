// The backward passes of the factorisations. They are decompositions into products and triangular solves.
#pragma once

#include "base/call.h"

namespace tops::ops {

void cholesky_backward(Call call);
void qr_backward(Call call);
void lu_backward(Call call);
void svd_backward(Call call);
void svdvals_backward(Call call);
void eigh_backward(Call call);
void eigvalsh_backward(Call call);
void eig_backward(Call call);
void eigvals_backward(Call call);
void solve_backward(Call call);  // of solve_triangular too
void inv_backward(Call call);
void slogdet_backward(Call call);

}  // namespace tops::ops
