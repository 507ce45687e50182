"""Makes the cell that a tree encoder runs."""

from dataclasses import dataclass
from typing import Any

from tf_mtree import cells
from tf_mtree.errors import InputError
from tf_mtree.part import Part, misplaced, restored
from tf_mtree.parts.catalog import CHILD_SUM_CELLS, EDGE_VECTOR_CELLS
from tf_mtree.parts.embedders.worlds import WorldsCell

_UNIT_SCALE: dict[str, Any] = {
    "kernel_initializer": "lecun_uniform",
    "recurrent_initializer": "lecun_uniform",
    "unit_forget_bias": True,
}


@dataclass
class CellConfig(Part):
    """A cell and its options, which are the settings of the same names.

    The encoder asks for the cell when its turn comes, since the order in which layers are made
    decides what weights a seed gives.

    Args:
        cell: The name of a built-in cell, or any cell as an object or as stored.
    """

    cell: Any
    units: int
    relation_size: int = 100
    arity: int = 2
    initial_scale: str = "small"
    saturation: float = 0.0
    forget_bias: float = 0.0
    parent_relations: bool = False
    worlds: int = 0

    @property
    def is_named(self) -> bool:
        """Whether `make` can give any number of cells. For an object it gives that object."""
        return isinstance(self.cell, str)

    def adapt(self, data: Any) -> None:
        self._data, cell, has_edge_features = data, self.cell, data.layout.edge_features
        name = cell if self.is_named else "a cell that is given as an object"
        if has_edge_features and self.is_named and cell not in EDGE_VECTOR_CELLS:
            raise InputError(f"{cell} cannot read edge_features. Use multiplicative or additive.")
        if cell == "tree-rntn" and self.arity != 2:
            raise InputError("tree-rntn joins exactly two children. Leave arity at 2.")
        if self.saturation and cell not in (*CHILD_SUM_CELLS, "nary-lstm"):
            raise misplaced("saturation", f"a Tree-LSTM cell, and not {name}", 0.0)
        if self.forget_bias and cell not in CHILD_SUM_CELLS:
            raise misplaced("forget_bias", f"a cell that sums children, not {name}", 0.0)
        embeds_relations = cell in EDGE_VECTOR_CELLS and not has_edge_features
        if self.parent_relations and not (embeds_relations and data.words):
            need = "the multiplicative or additive cell, and trees with words and no edge_features"
            raise misplaced("parent_relations", need, False)

    def make(self) -> cells.Cell:
        """Returns a cell that has adapted to the training data."""
        cell = self._built_in() if self.is_named else restored(self.cell)
        if not isinstance(cell, cells.Cell):
            raise InputError(f"cell cannot be {cell!r}. Subclass `mt.cells.Cell`.")
        cell.adapt(self._data)
        return cell

    def _built_in(self) -> cells.Cell:
        data = self._data
        relations = data.num_tokens if self.parent_relations else data.num_relations
        sizes: Any = {
            "num_relations": None if data.layout.edge_features else relations,
            "relation_size": self.relation_size,
        }
        kinds: dict[str, tuple[Any, dict[str, Any]]] = {
            "multiplicative": (cells.MultiplicativeCell, sizes),
            "additive": (cells.AdditiveCell, sizes),
            "child-sum": (cells.ChildSumCell, {}),
            "full": (cells.FullCell, {"num_relations": relations}),
            "nary-lstm": (cells.NaryLSTMCell, {"arity": self.arity}),
            "tree-rnn": (cells.TreeRNNCell, {"arity": self.arity}),
            "tree-rntn": (cells.TreeRNTNCell, {"arity": self.arity}),
        }
        kind, options = kinds[self.cell]
        if self.worlds:
            kind, options = WorldsCell, options | {"worlds": self.worlds}
        options |= _UNIT_SCALE if self.initial_scale == "unit" else {}
        options |= {"saturation": self.saturation} if self.saturation else {}
        return kind(self.units, **options)
