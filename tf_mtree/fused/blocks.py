"""Matrix products that read their operands where they lie.

BLAS first repacks both matrices, which for a level of a few nodes costs more than the product.
Numba cannot keep a block of sums in vector registers, so the inner loops are written in LLVM.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS, VECTORS, LANES = 4, 3, 8  # 12 sums and 4 operands fill the 16 registers of AVX2.
_FLOAT, _INDEX, _INT = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_ZERO = _VECTOR([0.0] * LANES)


class _Block:
    """Emits the code for `ROWS` rows of the result. Addresses and steps are in bytes."""

    def __init__(self, builder: Any, arguments: Any) -> None:
        self.ir = builder
        a, a_row, self.b, self.b_row, out, out_row, *rest = arguments
        rows, self.depth, self.skipped, self.add = rest
        # Spare rows repeat the last real one, and so store the same numbers again.
        last = builder.sub(rows, _INDEX(1))
        lines = [
            builder.select(builder.icmp_signed("<", last, _INDEX(r)), last, _INDEX(r))
            for r in range(ROWS)
        ]
        self.starts = [self.moved(a, line, a_row) for line in lines]
        self.outs = [self.moved(out, line, out_row) for line in lines]
        self.sums = [
            [cgutils.alloca_once_value(builder, _ZERO) for _ in range(VECTORS)] for _ in lines
        ]

    def moved(self, address: Any, count: Any, step: Any) -> Any:
        count, step = (_INDEX(x) if isinstance(x, int) else x for x in (count, step))
        return self.ir.add(address, self.ir.mul(count, step))

    def load(self, address: Any, kind: Any = _VECTOR) -> Any:
        return self.ir.load(self.ir.inttoptr(address, kind.as_pointer()), align=4)

    def repeated(self, number: Any) -> Any:
        kind = ir.VectorType(number.type, LANES)
        first = self.ir.insert_element(kind(ir.Undefined), number, _INT(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_INT, LANES)([0] * LANES))

    def from_lane(self, first: Any, start: int = 0) -> Any:
        """Which lanes, numbered from `start`, are at `first` or later."""
        lanes = ir.VectorType(_INT, LANES)(list(range(start, start + LANES)))
        return self.ir.icmp_signed(">=", lanes, self.repeated(self.ir.trunc(first, _INT)))

    def accumulate(self, left: Callable[[Any], Any], rights: list[Any]) -> None:
        for start, sums in zip(self.starts, self.sums, strict=True):
            value = left(start)
            for total, right in zip(sums, rights, strict=True):
                term = self.ir.fmul(value, right, flags=["contract"])
                self.ir.store(self.ir.fadd(self.ir.load(total), term, flags=["contract"]), total)

    def store(self, results: list[tuple[Any, Any, Any]]) -> None:
        """Each is an address, a value, and whether to write it. All are read before any write."""
        new = []
        for address, value, wanted in results:
            old = self.load(address, value.type)
            value = self.ir.select(self.add, self.ir.fadd(old, value), value)
            new.append((address, self.ir.select(wanted, value, old)))
        for address, value in new:
            self.ir.store(value, self.ir.inttoptr(address, value.type.as_pointer()), align=4)


def _plain(block: _Block) -> None:
    """`VECTORS * LANES` columns of a @ b: each number of a, times a stretch of a row of b."""
    with cgutils.for_range(block.ir, block.depth) as step:
        row = block.moved(block.b, step.index, block.b_row)
        block.accumulate(
            lambda a: block.repeated(block.load(block.moved(a, step.index, 4), _FLOAT)),
            [block.load(block.moved(row, v, 4 * LANES)) for v in range(VECTORS)],
        )
    wanted = [block.from_lane(block.skipped, v * LANES) for v in range(VECTORS)]
    block.store(
        [
            (block.moved(out, v, 4 * LANES), block.ir.load(sums[v]), wanted[v])
            for out, sums in zip(block.outs, block.sums, strict=True)
            for v in range(VECTORS)
        ]
    )


def _flipped(block: _Block) -> None:
    """`VECTORS` columns of a @ bᵀ: dot products of rows, a vector at a time."""
    builder = block.ir

    def accumulate(position: Any, mask: Callable[[Any], Any]) -> None:
        rows = (block.moved(block.b, v, block.b_row) for v in range(VECTORS))
        rights = [mask(block.load(block.moved(row, position, 4))) for row in rows]
        block.accumulate(lambda a: mask(block.load(block.moved(a, position, 4))), rights)

    with cgutils.for_range(builder, builder.udiv(block.depth, _INDEX(LANES))) as step:
        accumulate(builder.mul(step.index, _INDEX(LANES)), lambda vector: vector)
    left = block.from_lane(builder.sub(_INDEX(LANES), builder.urem(block.depth, _INDEX(LANES))))
    accumulate(builder.sub(block.depth, _INDEX(LANES)), lambda v: builder.select(left, v, _ZERO))
    signature = ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    reduce = cgutils.get_or_insert_function(builder.module, signature, name)
    block.store(
        [
            (
                block.moved(out, v, 4),
                builder.call(reduce, [_FLOAT(-0.0), builder.load(sums[v])], fastmath=["reassoc"]),
                builder.icmp_signed(">=", _INDEX(v), block.skipped),
            )
            for out, sums in zip(block.outs, block.sums, strict=True)
            for v in range(VECTORS)
        ]
    )


def _callable(emit: Callable[[_Block], None]) -> Any:
    """Takes `(a, a_row, b, b_row, out, out_row, rows, depth, skipped)` and `add`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        emit(_Block(builder, [*cgutils.unpack_tuple(builder, arguments[0]), arguments[1]]))

    signature = types.void(types.UniTuple(types.int64, 9), types.boolean)
    return intrinsic(lambda context, numbers, add: (signature, generate))


plain_block, flipped_block = _callable(_plain), _callable(_flipped)
