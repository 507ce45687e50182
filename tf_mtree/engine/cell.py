"""What the engine reads of a cell. `cells.Cell` explains each member."""

from typing import Any, Protocol

import tensorflow as tf

_EQUATIONS = {"message", "update", "project", "edge_table", "send_kernel", "receive_kernel"}


class Cell(Protocol):
    """The members of `cells.Cell` that the loop, the kernel and the forward-only sweep use."""

    units: int
    state_size: tuple[Any, ...]
    edge_input: str | None
    reads_own_relation: bool
    compute_dtype: str
    weights: list[Any]

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]: ...
    def update(self, inputs: Any, received: Any) -> tuple[tf.Tensor, ...]: ...
    def project(self, x: tf.Tensor) -> Any: ...
    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor | None: ...
    def send_kernel(self) -> tf.Tensor | None: ...
    def receive_kernel(self) -> tf.Tensor | None: ...


def state_shapes(cell: Cell) -> list[tuple[int, ...]]:
    """The shape of each part of one node's state."""
    return [tuple(tf.TensorShape(size)) for size in cell.state_size]


def replaced_equations(cell: Cell) -> set[str]:
    """The methods that have been set on this one cell, in place of its class's."""
    return _EQUATIONS & vars(cell).keys()


def declared(cell: Cell, name: str) -> Any:
    """What the cell's own class says of its equations under this name, or `None`.

    A subclass may change any equation, so it does not inherit the statement.
    """
    return getattr(cell, name) if name in vars(type(cell)) else None
