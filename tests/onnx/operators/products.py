"""Matrix products."""

from graph import maps, maps_each

from tensorops import ops

from .common import move_axis, unsqueeze

maps_each(MatMul=ops.matmul)


@maps("Gemm")
def gemm(a, b, c=None, *, alpha, beta, transA, transB):
    a, b = (
        move_axis(x, -1, -2) if transposed and x.ndim > 1 else x
        for x, transposed in ((a, transA), (b, transB))
    )
    bias = c if c is None or beta == 1 else ops.multiply(c, beta)
    return ops.matmul(a if alpha == 1 else ops.multiply(a, alpha), b, bias)


@maps("MatMulInteger")
def matmul_integer(a, b, a_zero=None, b_zero=None):
    if a_zero is not None:
        a = ops.subtract(ops.cast(a, dtype="int16"), unsqueeze(a_zero, -1) if a_zero.ndim == 1 else a_zero)
    if b_zero is not None:
        b = ops.subtract(ops.cast(b, dtype="int16"), b_zero)
    return ops.matmul(a, b)
