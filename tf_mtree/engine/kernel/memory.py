"""Arrays that reuse the memory of earlier steps, which spares a page fault for every 4 kB."""

import collections
import weakref

import numpy as np

_LINE = 16  # Floats. TensorFlow takes over an array without a copy if it starts on 64 bytes.
_LARGEST_KEPT = 2**25
_spare: dict[int, collections.deque[np.ndarray]] = collections.defaultdict(
    lambda: collections.deque(maxlen=3)
)

Shape = tuple[int, ...]


def _room(shape: Shape) -> int:
    return -(-shape[0] * (shape[1] if len(shape) > 1 else 1) // _LINE) * _LINE


def allocate(shapes: list[Shape]) -> np.ndarray:
    """Uninitialised room for these arrays. It is reused once nothing refers to any of it."""
    size = sum(map(_room, shapes))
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
    arrays, start = [], 0
    for shape in shapes:
        arrays.append(np.ndarray(shape, np.float32, room, 4 * start))
        start += _room(shape)
    return arrays


def empty(*shapes: Shape) -> list[np.ndarray]:
    """Uninitialised float32 vectors and matrices."""
    return carve(allocate(list(shapes)), list(shapes))
