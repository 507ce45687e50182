"""From an export's outputs to what `mtree predict` prints.

It goes by the outputs' names alone, since the head may be a class that a client cannot import.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.serving.rest import Unavailable
from tf_mtree.trees.tree import Example, trees_of


class Predictions:
    """Reads the responses of the export that has these notes.

    Attributes:
        node_details: The keys that a per-node prediction has only on request, with their outputs.
    """

    def __init__(self, notes: Mapping[str, Any]) -> None:
        has_columns = {"labels", "probabilities"} <= {*notes["outputs"]}
        self._notes, self._names = notes, notes["labels"] if has_columns else []
        self._classes = dict(zip(notes["labels"] or (), notes["classes"] or (), strict=True))
        # All of a task's outputs are its head's. A user's own model may have further ones.
        of_head = notes["per_node"] if notes["run"] else ["probabilities"] * bool(self._names)
        always = ("node_labels", "interval")
        self.node_details = {f"node_{key}": key for key in of_head if key not in always}

    def of(
        self, outputs: Mapping[str, Any], examples: Sequence[Example], probabilities: bool
    ) -> Iterator[dict[str, Any]]:
        """A prediction for each row of a response."""
        self._check(outputs, len(examples))
        keys = [key for key in self._notes["outputs"] if not (self._names and key == "labels")]
        for position, example in enumerate(examples):
            row = {key: outputs[key][position] for key in keys}
            # Padding, and the nodes that binarising adds, come after those that the user gave.
            size = max(map(len, trees_of(example)))
            row |= {key: row[key][:size] for key in self._notes["per_node"]}
            yield self._of_nodes(row, probabilities) if "node_labels" in row else self._of_tree(row)

    def _check(self, outputs: Mapping[str, Any], count: int) -> None:
        """Refuses the outputs of another model, which a server may hold under the same name."""
        is_ours = sorted(outputs) == self._notes["outputs"]
        if not is_ours or (self._names and outputs["labels"][:1] != [self._names]):
            raise Unavailable(
                "the server's model has other outputs or labels than this export. "
                "Give the export that it serves."
            )
        if uneven := [key for key, rows in outputs.items() if len(rows) != count]:
            raise InputError(f"the output `{uneven[0]}` has no row for each item. Send one alone.")

    def _of_tree(self, row: dict[str, Any]) -> dict[str, Any]:
        if not self._names:
            return row
        if "chosen" in row:
            both = zip(self._classes.values(), row.pop("chosen"), strict=True)
            row = {"labels": [label for label, is_chosen in both if is_chosen]} | row
        if "label" in row:
            row["label"] = self._classes[row["label"]]
        return row | {"probabilities": self._named(row["probabilities"])}

    def _of_nodes(self, row: dict[str, Any], probabilities: bool) -> dict[str, Any]:
        answers = row.pop("node_labels")
        if self._names:
            answers = [self._classes[name] for name in answers]
        if self._names and probabilities:
            row["probabilities"] = list(map(self._named, row["probabilities"]))
        details = {name: row.pop(key) for name, key in self.node_details.items()}
        return {"node_labels": answers} | (details if probabilities else {}) | row

    def _named(self, probabilities: Sequence[float]) -> dict[str, float]:
        return dict(zip(self._names, probabilities, strict=True))
