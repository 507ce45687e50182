"""Matrix products and activations, in float32."""

# Numba supplies an intrinsic's first argument.
# mypy: disable-error-code="call-arg"

import platform
from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from tf_mtree.engine.kernel.blocks import LEAST_COLUMNS, MOST_ROWS, by_blocks
from tf_mtree.engine.kernel.compiling import compiled, inlined, summing

F = np.float32
_TRANSPOSED, _AS_IS = b"TN"
_ROUNDER = F(1.5 * 2**23)  # A float32 of this size has no fraction.

# By name, because compiled code that holds an address cannot be cached.
_ADDRESS = get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
llvmlite.binding.add_symbol("tf_mtree_sgemm", _ADDRESS)
_sgemm = types.ExternalFunction("tf_mtree_sgemm", types.void(*[types.voidptr] * 13))


@intrinsic
def _at(_: Any, kind: Any) -> Any:
    """The address of a number, which is how Fortran takes it."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)

    return types.voidptr(kind), generate


_MATRIX = types.Array(types.float32, 2, "A", readonly=True)


@compiled(types.void(_MATRIX, _MATRIX, types.float32[:, :], *[types.boolean] * 3))
def product(a: Any, b: Any, out: Any, flip_a: bool, flip_b: bool, add: bool) -> None:
    """`out = a @ b`, or `out += a @ b`; a flipped matrix is read transposed.

    Each may be a block of a larger array, but its rows must be contiguous.
    """
    if not out.size:
        return
    (rows, columns), depth = out.shape, a.shape[0 if flip_a else 1]
    if rows <= MOST_ROWS and columns >= LEAST_COLUMNS and depth and not flip_b:
        by_blocks(a, b, out, flip_a, add)
        return
    row_a, row_b, row_out = a.strides[0], b.strides[0], out.strides[0]
    # BLAS reads columns, so it computes outᵀ = bᵀ aᵀ. Its integers have 32 or 64 bits, by its
    # build. One of 64 serves both, since TensorFlow's processors all put the low half first.
    _sgemm(
        _at(np.uint8(_TRANSPOSED if flip_b else _AS_IS)),
        _at(np.uint8(_TRANSPOSED if flip_a else _AS_IS)),
        _at(np.int64(columns)),
        _at(np.int64(rows)),
        _at(np.int64(depth)),
        _at(F(1)),
        b.ctypes.data,
        _at(np.int64(max(row_b // 4, b.shape[1], 1))),
        a.ctypes.data,
        _at(np.int64(max(row_a // 4, a.shape[1], 1))),
        _at(F(add)),
        out.ctypes.data,
        _at(np.int64(max(row_out // 4, columns, 1))),
    )


@inlined
def tanh(x: Any) -> Any:
    """Lambert's continued fraction at x/2, doubled. Unlike libm's, it vectorises."""
    x = F(9) if x > F(9) else x  # Comparisons, because `min` would drop a NaN.
    x = F(0.5) * (F(-9) if x < F(-9) else x)
    s = x * x
    p = x * (F(135135) + s * (F(17325) + s * (F(378) + s)))
    q = F(135135) + s * (F(62370) + s * (F(3150) + s * F(28)))
    return F(2) * p * q / (p * p + q * q)


@inlined
def sigmoid(x: Any) -> Any:
    return F(0.5) + F(0.5) * tanh(F(0.5) * x)


@inlined
def decay(x: Any) -> Any:
    """exp(x) for x up to 0, as 2^k exp(r) with a whole k and a small r."""
    x = F(-87) if x < F(-87) else x
    rounded = x * F(1.442695) + _ROUNDER  # Its lowest bits are k.
    k = rounded - _ROUNDER
    r = x - k * F(0.693359375) + k * F(2.12194440e-4)  # ln 2 in two parts, the first exact.
    tail = F(1 / 24) + r * (F(1 / 120) + r * (F(1 / 720) + r * F(1 / 5040)))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * tail)))
    return series * np.int32((F(rounded).view(np.int32) + 127) << 23).view(F)


@inlined
def gelu(x: Any) -> tuple[Any, Any]:
    """x Φ(x) and its derivative. Φ is formula 26.2.17 of Abramowitz and Stegun."""
    t, density = F(1) / (F(1) + F(0.2316419) * abs(x)), F(0.39894228) * decay(F(-0.5) * x * x)
    series = F(1.781477937) + t * (F(-1.821255978) + t * F(1.330274429))
    tail = density * t * (F(0.319381530) + t * (F(-0.356563782) + t * series))
    below = tail if x < 0 else F(1) - tail
    return x * below, below + x * density


@summing
def total(a: Any) -> Any:
    """Σ a"""
    result = F(0)
    for k in range(len(a)):
        result += a[k]
    return result


@summing
def dot(a: Any, b: Any) -> Any:
    """Σ a ⊙ b"""
    result = F(0)
    for k in range(len(a)):
        result += a[k] * b[k]
    return result


@inlined
def clear(out: Any) -> None:
    for k in range(len(out)):
        out[k] = 0


@inlined
def add(out: Any, a: Any) -> None:
    """out += a"""
    for k in range(len(out)):
        out[k] += a[k]


@inlined
def multiply(out: Any, a: Any, b: Any) -> None:
    """out = a ⊙ b"""
    for k in range(len(out)):
        out[k] = a[k] * b[k]


@inlined
def add_product(out: Any, a: Any, b: Any) -> None:
    """out += a ⊙ b"""
    for k in range(len(out)):
        out[k] += a[k] * b[k]


FLUSH_TO_ZERO = 0x9FC0  # x86's default mode, but with denormal numbers read and written as 0.


@intrinsic
def _swap_mode(_: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return arguments[0]
        old, new = (cgutils.alloca_once_value(builder, arguments[0]) for _ in range(2))
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, slot in (("stmxcsr", old), ("ldmxcsr", new)):
            call = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.sse.{name}")
            builder.call(call, [builder.bitcast(slot, cgutils.voidptr_t)])
        return builder.load(old)

    return types.uint32(types.uint32), generate


@compiled(types.uint32(types.uint32))
def swap_float_mode(mode: int) -> int:
    """Sets this thread's mode on x86, and returns the one before.

    Vanishing gradients and decayed weights are denormal, which slows many x86 cores tenfold.
    """
    return _swap_mode(mode)
