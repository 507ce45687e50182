"""Arrays that reuse the memory of earlier steps, which spares a page fault for every 4 kB."""

import collections
import math
import weakref

import numpy as np

_LINE = 16  # Floats. TensorFlow takes over an array without a copy if it starts on 64 bytes.
_LARGEST_KEPT, _FLOAT = 2**25, np.dtype(np.float32)
# By capacity. Stacked passes hold many small arrays at once.
_spare: dict[int, collections.deque[np.ndarray]] = {
    2**bits: collections.deque(maxlen=24 if bits <= 19 else 3) for bits in range(64)
}

Shape = tuple[int, ...]


def starts(shapes: list[Shape]) -> list[int]:
    """Where each of these arrays starts in their room, and where the last one ends."""
    found = [at := 0]
    for shape in shapes:
        found.append(at := at - (-math.prod(shape) // _LINE) * _LINE)
    return found


def allocate(shapes: list[Shape]) -> np.ndarray:
    """Uninitialised room for these arrays. It is reused once nothing refers to any of it."""
    size = starts(shapes)[-1]
    capacity = 1 << size.bit_length()
    try:
        block = _spare[capacity].pop()
    except IndexError:
        block = np.empty(capacity + _LINE, np.float32)
        block = block[-block.ctypes.data // 4 % _LINE :]
    # Views of this array refer to it, where views of a slice would refer to `block`.
    lent = np.frombuffer(block.data, np.float32, size)
    if capacity <= _LARGEST_KEPT:
        weakref.finalize(lent, _spare[capacity].append, block).atexit = False
    return lent


def carve(room: np.ndarray, shapes: list[Shape]) -> list[np.ndarray]:
    """The arrays in what `allocate` gave for the same shapes."""
    places = zip(shapes, starts(shapes), strict=False)
    return [np.ndarray(shape, _FLOAT, room, 4 * start) for shape, start in places]


def empty(*shapes: Shape) -> list[np.ndarray]:
    """Uninitialised float32 vectors and matrices."""
    return carve(allocate(list(shapes)), list(shapes))
