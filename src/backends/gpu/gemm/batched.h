// A batched matmul, as the first matrix of each operand and the strides to the others.
#pragma once

#include "layout/loop_nest.h"
#include "ops/gemm/geometry/product.h"

namespace tops::gpu {

struct BatchedMatrices {
  enum Operand { kX, kY, kOut };

  explicit BatchedMatrices(const RowProduct& product)
      : x(product.broadcast(product.x)),
        y(product.broadcast(product.y)),
        out(product.out),
        batches({product.out.shape.data(), product.batch_rank()}) {
    for (View* matrix : {&x, &y, &out}) {
      batches.add_operand({matrix->strides.data(), product.batch_rank()});
      while (matrix->shape.rank() > 2) matrix->erase(0);
    }
    batches.merge();
    batches.pad_to(1);
  }

  View x;
  View y;
  View out;
  LoopNest batches;
};

}  // namespace tops::gpu
