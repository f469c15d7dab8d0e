"""Attention."""

import math

from graph import maps

from tensorops import ops

from .common import arange, on_axis, reshape, unsqueeze, widened


def in_heads(x, count):
    return x if x.ndim == 4 else reshape(x, [*x.shape[:2], count, -1]).permute(0, 2, 1, 3)


def also_hiding(mask, visible):
    if mask is None:
        return visible
    return ops.logical_and(mask, visible) if mask.dtype == "bool" else ops.where(visible, mask, -math.inf)


def shown_scores(mode, q, k, mask, scale, softcap):
    """The optional output, which our op never holds whole."""
    k = ops.take(k, ops.floor_divide(arange(q.shape[1]), q.shape[1] // k.shape[1]), axis=1)
    scores = ops.multiply(ops.matmul(widened(q), k.permute(0, 1, 3, 2)), scale or q.shape[3] ** -0.5)
    if mode >= 1 and softcap > 0:
        scores = ops.multiply(ops.tanh(ops.divide(scores, softcap)), softcap)
    if mode >= 2:
        scores = also_hiding(scores, mask) if mask.dtype == "bool" else ops.add(scores, mask)
    return ops.cast(ops.softmax(scores) if mode == 3 else scores, dtype=q.dtype)


@maps("Attention")
def attention(
    q,
    k,
    v,
    mask=None,
    past_k=None,
    past_v=None,
    lengths=None,
    *,
    is_causal,
    softcap,
    qk_matmul_output_mode,
    output_count,
    scale=None,
    q_num_heads=None,
    kv_num_heads=None,
    left_window_size=-1,
    right_window_size=-1,
    softmax_precision=None,
):
    is_flat = q.ndim == 3
    q, k, v = in_heads(q, q_num_heads), in_heads(k, kv_num_heads), in_heads(v, kv_num_heads)
    past = 0
    if past_k is not None:
        past, k, v = past_k.shape[2], ops.concat(past_k, k, axis=2), ops.concat(past_v, v, axis=2)
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None and mask.shape[-1] < keys:
        mask = ops.pad(mask, False if mask.dtype == "bool" else -math.inf, after=[keys - mask.shape[-1]])

    # How far each key lies after each query. We have no sliding window, so that becomes part of the mask.
    offset = past if lengths is None else ops.subtract(on_axis(lengths, 0, 4), queries)
    ahead = ops.subtract(arange(keys), ops.add(unsqueeze(arange(queries), 1), offset))
    if left_window_size >= 0:
        mask = also_hiding(mask, ops.greater_equal(ahead, -left_window_size))
    if right_window_size >= 0:
        mask = also_hiding(mask, ops.less_equal(ahead, right_window_size))

    causal = {"causal": True, "offset": past if lengths is None else None} if is_causal else {}
    out = ops.attention(q, k, v, mask, lengths, scale=scale, softcap=softcap, **causal)
    if is_flat:
        out = reshape(out.permute(0, 2, 1, 3), [out.shape[0], queries, -1])
    if output_count < 4:
        return out, k, v
    mask = also_hiding(mask, ops.less_equal(ahead, 0 if is_causal else keys + queries))
    if lengths is not None:
        mask = also_hiding(mask, ops.less(arange(keys), on_axis(lengths, 0, 4)))
    return out, k, v, shown_scores(qk_matmul_output_mode, q, k, mask, scale, softcap)
