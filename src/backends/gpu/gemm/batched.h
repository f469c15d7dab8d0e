// A matmul as the first matrix of each operand, and the steps to the others.
#pragma once

#include "layout/loop_nest.h"
#include "ops/gemm/geometry/product.h"

namespace tops::gpu {

struct Stacks {
  enum Operand { kX, kY, kOut };

  explicit Stacks(const RowProduct& product)
      : x(product.broadcast(product.x)),
        y(product.broadcast(product.y)),
        out(product.out),
        batches({product.out.shape.data(), product.batch_rank()}) {
    for (View* stack : {&x, &y, &out}) {
      batches.add_operand({stack->strides.data(), product.batch_rank()});
      while (stack->shape.rank() > 2) stack->erase(0);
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
