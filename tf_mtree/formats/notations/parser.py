"""The notations as libraries of `Parser`, and the columns that usually hold them."""

from collections.abc import Sequence

from tf_mtree.errors import InputError
from tf_mtree.formats.notations.formula import formula_tree
from tf_mtree.formats.notations.smiles import rdkit_release, smiles_tree
from tf_mtree.formats.options import FORMULA, SMILES, plain
from tf_mtree.trees.tree import Tree

_COLUMNS = {
    SMILES: ("smiles", "canonicalsmiles", "isomericsmiles"),
    FORMULA: ("formula", "expression", "equation"),
}


def usual_columns(notation: str) -> list[list[str]]:
    """The `plain` names of the one or two columns that hold a notation, pairs first."""
    names = _COLUMNS[notation]
    pairs = [[name + a, name + b] for name in names for a, b in ("ab", "12")]
    return pairs + [[name] for name in names]


def are_smiles(columns: Sequence[str]) -> bool:
    """Whether the names of these columns say that they hold SMILES."""
    return bool(columns) and all(SMILES in plain(name) for name in columns)


class NotationParser:
    """Parses SMILES or formulas. It has no cache, since parsing is about as quick as one."""

    def __init__(self, notation: str) -> None:
        self._is_smiles = notation == SMILES

    def model(self) -> str | None:
        """The release of the library on which the trees depend, if there is one."""
        return rdkit_release() if self._is_smiles else None

    def trees(self, texts: list[str]) -> list[Tree | InputError]:
        """A tree or an error for each text."""
        if self._is_smiles and not rdkit_release():  # No text is at fault, so none is skipped.
            advice = "In the tf-mtree folder, run `pip install '.[chem]'`."
            raise InputError(f"reading SMILES needs RDKit. {advice}")
        return list(map(self._tree, texts))

    def _tree(self, text: str) -> Tree | InputError:
        try:
            return smiles_tree(text) if self._is_smiles else formula_tree(text)
        except InputError as error:
            return error
