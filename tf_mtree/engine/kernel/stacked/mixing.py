"""What a round does to each node round its two passes, each step followed by its derivative."""

from typing import Any

import numpy as np

from tf_mtree.engine.kernel.arithmetic import F, add, add_product, clear, dot, gelu, multiply, total
from tf_mtree.engine.kernel.compiling import compiled


@compiled()
def drop(x: Any, draws: Any, rate: float, out: Any) -> None:
    """Dropout, which is its own derivative: an entry stays if its draw reaches `rate`."""
    least, factor = F(rate), F(1 / (1 - rate))
    for j in range(len(out)):
        own, draw, kept = x[j], draws[j], out[j]
        for a in range(len(kept)):
            kept[a] = own[a] * factor if draw[a] >= least else F(0)


@compiled()
def normalize(
    skip: Any, w: Any, epsilon: float, mixed: Any, normal: Any, spreads: Any, out: Any
) -> None:
    """out = layer_norm(skip + gelu(mixed + b)), where `w` is b, the scale and the offset.

    It leaves the slope of GELU in `mixed`, the normalised sum in `normal`, and the inverse of
    each row's deviation in `spreads`.
    """
    (bias, scale, offset), size = w, out.shape[1]
    for j in range(len(out)):
        z, y, own, result = mixed[j], normal[j], skip[j], out[j]
        for a in range(size):
            y[a], z[a] = gelu(z[a] + bias[a])
        add(y, own)
        mean = total(y) / F(size)
        for a in range(size):
            y[a] -= mean
        inverse = spreads[j] = F(1) / np.sqrt(dot(y, y) / F(size) + F(epsilon))
        for a in range(size):
            y[a] *= inverse
        for a in range(size):
            result[a] = y[a] * scale[a] + offset[a]


@compiled()
def normalize_back(
    d_out: Any,
    scale: Any,
    slopes: Any,
    normal: Any,
    spreads: Any,
    d_w: Any,
    d_mixed: Any,
    d_skip: Any,
) -> None:
    (d_bias, d_scale, d_offset), size = d_w, d_out.shape[1]
    for gradient in d_w:
        clear(gradient)
    for j in range(len(d_out)):
        y, d_y = normal[j], d_skip[j]
        add(d_offset, d_out[j])
        add_product(d_scale, d_out[j], y)
        multiply(d_y, d_out[j], scale)
        mean, along, inverse = total(d_y) / F(size), dot(d_y, y) / F(size), spreads[j]
        for a in range(size):
            d_y[a] = (d_y[a] - mean - y[a] * along) * inverse
        multiply(d_mixed[j], d_y, slopes[j])
        add(d_bias, d_mixed[j])
