"""Matrix products for few rows, a block of the result at a time.

BLAS first repacks both matrices, which for one level's nodes can cost more than the product.
Numba cannot keep a block of sums in vector registers, so the inner loop is written in LLVM.
"""

# Numba supplies an intrinsic's first argument.
# mypy: disable-error-code="call-arg"

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tf_mtree.engine.kernel.compiling import inlined

# A block's sums and operands fill the vector registers. Past `MOST_ROWS`, BLAS is as fast.
_FEATURES = llvmlite.binding.get_host_cpu_features()
if _FEATURES.get("avx512f"):
    _ROWS, _VECTORS, _LANES, MOST_ROWS = 6, 4, 16, 256
else:
    _ROWS, _VECTORS, _LANES, MOST_ROWS = 4, 3, 8, 256 if _FEATURES.get("avx2") else 0
_WIDTH, LEAST_COLUMNS = _VECTORS * _LANES, 2 * _LANES
_DEPTH = 96  # A panel of b with this many rows stays in the first-level cache.
_COPIES_FROM = 49  # This many rows of a repay an aligned copy of the panel.
_STRIDE = 64  # The bytes in a cache line.

_FLOAT, _INDEX, _INT = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, _LANES)


def _prefetch(code: Any, address: Any, offsets: range) -> None:
    """Asks for the cache lines at these offsets. An address that is not mapped does no harm."""
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    hint = code.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], signature)
    for offset in offsets:
        place = code.inttoptr(code.add(address, _INDEX(offset)), cgutils.voidptr_t)
        code.call(hint, [place, _INT(0), _INT(3), _INT(1)])  # To read, to keep, and of data.


def _emit(code: Any, vectors: int, numbers: Any, add: Any) -> None:
    """`_ROWS` rows of a @ b: each number of a, times a stretch of a row of b. Steps are bytes."""
    a, a_row, a_column, b, b_row, out, out_row, rows, depth, skipped = numbers

    def moved(address: Any, count: Any, step: Any) -> Any:
        return code.add(address, code.mul(count, step))

    def at(address: Any, kind: Any) -> Any:
        return code.inttoptr(address, kind.as_pointer())

    def along(row: Any) -> list[Any]:
        return [at(code.add(row, _INDEX(4 * _LANES * v)), _VECTOR) for v in range(vectors)]

    def repeated(number: Any) -> Any:
        kind = ir.VectorType(number.type, _LANES)
        first = code.insert_element(kind(ir.Undefined), number, _INT(0))
        return code.shuffle_vector(first, first, ir.VectorType(_INT, _LANES)([0] * _LANES))

    # Spare rows repeat the last real one, and so store the same numbers again.
    last = code.sub(rows, _INDEX(1))
    lines = [_INDEX(r) for r in range(_ROWS)]
    lines = [code.select(code.icmp_signed("<", last, line), last, line) for line in lines]
    zero = _VECTOR([0.0] * _LANES)
    sums = [[cgutils.alloca_once_value(code, zero) for _ in range(vectors)] for _ in lines]
    starts = [moved(a, line, a_row) for line in lines]
    # The processor does not foresee steps as long as a row, so it is told of this block of `out`,
    # and of the next block of b.
    width = 4 * _LANES * vectors
    for line in lines:
        _prefetch(code, moved(out, line, out_row), range(0, width + 1, _STRIDE))
    with cgutils.for_range(code, depth) as step:
        _prefetch(code, right_row := moved(b, step.index, b_row), range(2 * width, width, -_STRIDE))
        rights = [code.load(place, align=4) for place in along(right_row)]
        for start, totals in zip(starts, sums, strict=True):
            left = repeated(code.load(at(moved(start, step.index, a_column), _FLOAT), align=4))
            for total, right in zip(totals, rights, strict=True):
                term = code.fmul(left, right, flags=["contract"])
                code.store(code.fadd(code.load(total), term, flags=["contract"]), total)

    results, first = [], repeated(code.trunc(skipped, _INT))
    for line, totals in zip(lines, sums, strict=True):
        for v, place in enumerate(along(moved(out, line, out_row))):
            lanes = ir.VectorType(_INT, _LANES)(list(range(v * _LANES, (v + 1) * _LANES)))
            old, new = code.load(place, align=4), code.load(totals[v])
            new = code.select(add, code.fadd(old, new), new)
            results.append((code.select(code.icmp_signed(">=", lanes, first), new, old), place))
    for value, place in results:  # Only now, or a repeated row would be added twice.
        code.store(value, place, align=4)


def _block(vectors: int) -> Any:
    def generate(context: Any, code: Any, _: Any, arguments: Any) -> None:
        _emit(code, vectors, cgutils.unpack_tuple(code, arguments[0]), arguments[1])

    signature = types.void(types.UniTuple(types.int64, 10), types.boolean)
    return intrinsic(lambda context, numbers, add: (signature, generate))


_wide, _narrow = _block(_VECTORS), _block(LEAST_COLUMNS // _LANES)


@intrinsic
def _room_for_panel(_: Any) -> Any:
    def generate(context: Any, code: Any, *_: Any) -> Any:
        with code.goto_entry_block():
            room = code.alloca(_FLOAT, _DEPTH * _WIDTH)
        room.align = 64
        return code.ptrtoint(room, _INDEX)

    return types.int64(), generate


@intrinsic
def _copy(_: Any, target: Any, source: Any, wide: Any) -> Any:
    """One row of a panel."""

    def generate(context: Any, code: Any, _: Any, arguments: Any) -> None:
        with code.if_else(arguments[2]) as branches:
            for branch, width in zip(branches, (_WIDTH, LEAST_COLUMNS), strict=True):
                with branch:
                    row = ir.VectorType(_FLOAT, width).as_pointer()
                    to, start = (code.inttoptr(address, row) for address in arguments[:2])
                    code.store(code.load(start, align=4), to, align=4)

    return types.void(types.int64, types.int64, types.boolean), generate


@inlined
def by_blocks(a: Any, b: Any, out: Any, flip_a: bool, add: bool) -> None:
    """As `product`, for a `b` that has some rows and at least `LEAST_COLUMNS`."""
    (rows, columns), depth = out.shape, len(b)
    a_row, a_column = (4, a.strides[0]) if flip_a else (a.strides[0], 4)
    copy: Any = _room_for_panel()
    out_row, panels = out.strides[0], -(-depth // _DEPTH)
    for panel in range(panels):
        top, bottom = depth * panel // panels, depth * (panel + 1) // panels
        first = 0
        while first < columns:
            wide = columns - first > LEAST_COLUMNS and columns >= _WIDTH
            width = _WIDTH if wide else LEAST_COLUMNS
            column = min(first, columns - width)  # The last block overlaps the one before it.
            right, b_row = np.int64(b.ctypes.data) + top * b.strides[0] + 4 * column, b.strides[0]
            if rows >= _COPIES_FROM:
                for line in range(bottom - top):
                    _copy(copy + 4 * _WIDTH * line, right + line * b_row, wide)
                right, b_row = copy, 4 * _WIDTH
            for row in range(0, rows, _ROWS):
                left = np.int64(a.ctypes.data) + row * a_row + top * a_column
                place = np.int64(out.ctypes.data) + row * out_row + 4 * column
                operands = (left, a_row, a_column, right, b_row, place, out_row)
                block = (*operands, rows - row, bottom - top, first - column)
                if wide:
                    _wide(block, add or panel > 0)
                else:
                    _narrow(block, add or panel > 0)
            first += width
