"""Rotary embedding."""

from graph import maps

from tensorops import ops

from .common import reshape, unsqueeze


@maps("RotaryEmbedding")
def rotary_embedding(x, cos, sin, positions=None, *, interleaved, rotary_embedding_dim, num_heads=None):
    # x is [batch, heads, length, width], or [batch, length, heads * width].
    heads, head_axis = (x, 1) if x.ndim == 4 else (reshape(x, [*x.shape[:2], num_heads, -1]), 2)
    width = rotary_embedding_dim or heads.shape[-1]
    if positions is not None:
        cos, sin = ops.take(cos, positions, axis=0), ops.take(sin, positions, axis=0)
    cos, sin = unsqueeze(cos, head_axis), unsqueeze(sin, head_axis)
    return reshape(ops.rope(heads, cos=cos, sin=sin, interleaved=bool(interleaved), width=width), x.shape)
