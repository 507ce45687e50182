"""SMILES to molecular graphs, through RDKit."""

import functools
import re
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.language.formulas import error_at
from tf_mtree.trees.tree import Tree

_MOST_ATOMS, _LONGEST = 1000, 10_000
# RDKit would stop reading at one of these, and give the molecule so far.
_STRAY = re.compile(r"[^!-~]")
_ALLENE = re.compile(r"(?<==)\[C@@?(?:AL[12])?\](?==)")
_POSITION = re.compile(r"position (\d+)")
# Groups that are mostly charged in water. The first atom of a match gets the name.
_IONIZABLE = {
    "acid": "[$([OX2H,OX1-][C,S,P]=O),$([nH,n-]1nnnc1),$([nH,n-]1nncn1),$([NH](C=O)S(=O)=O)]",
    "base": "[$([NX3;!$(N-[!C]);!$(N-C=,#*)]),$([NX4+;!H0]),$([NX2;!$(N-[!#6]);!$(NC=O)]=C-[NX3])]",
}
_ALWAYS_GIVEN = frozenset(("element", "neighbours", "hydrogens", "hybridization", "ring_size"))
_SHARES = ("logp", "refractivity", "polar_area")
ATOM_FIELDS = _ALWAYS_GIVEN.union(
    _SHARES, ("partial_charge", "ionizable", "ion_class", "charge", "isotope", "stereo")
)


def rdkit_release() -> str | None:
    """RDKit's year and month, or `None` without it. A release may perceive molecules anew."""
    try:
        import rdkit
    except ImportError:
        return None
    return rdkit.__version__.rpartition(".")[0]


def is_molecule(tree: Tree) -> bool:
    """Whether `smiles_tree` made a tree."""
    return _ALWAYS_GIVEN.issubset(tree.fields or ())


def _molecule(text: str) -> Any:
    """RDKit's molecule, with its atoms in the order of its canonical SMILES."""
    from rdkit import Chem, rdBase

    if stray := _STRAY.search(text):
        cause = "a SMILES has no spaces or special characters. Give a name its own column."
        raise error_at(text, stray.start(), cause)
    if allene := _ALLENE.search(text):
        raise error_at(text, allene.start(), "RDKit cannot keep an allene's stereo. Remove its @.")
    with rdBase.CaptureErrorLog() as log:
        written = Chem.MolFromSmiles(text, sanitize=False)
        if written is not None and written.GetNumAtoms() > _MOST_ATOMS:
            raise InputError(f"the molecule has over {_MOST_ATOMS:,} atoms, the limit.")
        molecule = written and Chem.MolFromSmiles(text)
    if molecule is None:
        reason = re.sub(r"^\[.*?\] (SMILES Parse Error: )?", "", log.messages.partition("\n")[0])
        reason = re.split(" for input| while parsing", reason)[0]
        cause = f"RDKit cannot read this SMILES ({reason}). Mend it."
        if position := _POSITION.search(log.messages):
            raise error_at(text, int(position[1]) - 1, cause)
        raise InputError(f"{cause}\n    {text[:80]}")
    for atom in molecule.GetAtoms():
        atom.SetAtomMapNum(0)  # It numbers the atom for a reaction, and is no part of it.
    # The first round drops the stereo that only those numbers made.
    for _ in range(2 if ":" in text else 1):
        molecule = Chem.MolFromSmiles(Chem.MolToSmiles(molecule))
        if molecule is None:
            raise InputError("RDKit cannot read its own form of this SMILES. Remove it.")
    return molecule


@functools.cache
def _pattern(smarts: str) -> Any:
    from rdkit import Chem

    return Chem.MolFromSmarts(smarts)


def _stereo(part: Any, has_any: bool, kind: Any) -> str | None:
    """An atom's or a bond's CIP label, such as R or E, or else RDKit's own name for its stereo."""
    if not has_any:
        return None
    known = part.GetPropsAsDict(includePrivate=True, includeComputed=True)
    return known.get("_CIPCode") or f"{kind}{known.get('_chiralPermutation', '')}"


def _word(atom: Any) -> str:
    """An atom as chemists write it, such as `CH3`, `nH` or `O-`. An aromatic one is lower case."""
    symbol = atom.GetSymbol().lower() if atom.GetIsAromatic() else atom.GetSymbol()
    hydrogens, charge = atom.GetTotalNumHs(), atom.GetFormalCharge()
    written = {0: "", 1: "H"}.get(hydrogens, f"H{hydrogens}")
    return symbol + written + ("+" * charge or "-" * -charge)


def _polar_areas(molecule: Any) -> np.ndarray:
    """How far the polar surface area falls as each nitrogen and oxygen in turn becomes a carbon."""
    from rdkit import Chem
    from rdkit.Chem.rdMolDescriptors import CalcTPSA

    rest = Chem.Mol(molecule)
    areas = [CalcTPSA(rest, force=True)]
    for atom in rest.GetAtoms():
        if is_polar := atom.GetSymbol() in ("N", "O"):
            atom.SetAtomicNum(6)
        areas.append(CalcTPSA(rest, force=True) if is_polar else areas[-1])
    return abs(np.diff(areas))


def _shares(molecule: Any) -> dict[str, list[float]]:
    """What each atom adds, with its hydrogens, to Crippen's logP and refractivity and to TPSA."""
    from rdkit import Chem
    from rdkit.Chem import rdMolDescriptors

    count, whole = molecule.GetNumAtoms(), Chem.AddHs(molecule)  # The new atoms come last.
    added = (whole.GetAtomWithIdx(index) for index in range(count, whole.GetNumAtoms()))
    owners = [*range(count), *(atom.GetNeighbors()[0].GetIdx() for atom in added)]
    crippen = np.array(rdMolDescriptors._CalcCrippenContribs(whole)).T
    shares = [np.bincount(owners, x) for x in crippen]
    shares.append(_polar_areas(molecule))
    return {name: x.round(3).tolist() for name, x in zip(_SHARES, shares, strict=True)}


def _fields(molecule: Any) -> dict[str, list[Any]]:
    """What RDKit says of each atom."""
    from rdkit.Chem import rdPartialCharges

    rdPartialCharges.ComputeGasteigerCharges(molecule)
    rings, atoms = molecule.GetRingInfo(), list(molecule.GetAtoms())
    groups = {
        match[0]: name
        for name, smarts in _IONIZABLE.items()
        for match in molecule.GetSubstructMatches(_pattern(smarts))
    }
    charges = (atom.GetDoubleProp("_GasteigerCharge") for atom in atoms)  # NaN beside a metal.
    return {
        "element": [atom.GetSymbol() for atom in atoms],
        "neighbours": [atom.GetDegree() for atom in atoms],
        "hydrogens": [atom.GetTotalNumHs() for atom in atoms],
        "hybridization": [str(atom.GetHybridization()).lower() for atom in atoms],
        "ring_size": [rings.MinAtomRingSize(index) for index in range(len(atoms))],
        "partial_charge": [round(charge, 3) if abs(charge) < 10 else None for charge in charges],
        "ionizable": [groups.get(index) for index in range(len(atoms))],
        # Whether the molecule is charged changes what each of its other parts does.
        "ion_class": [" and ".join(sorted({*groups.values()})) or "neutral"] * len(atoms),
        "charge": [atom.GetFormalCharge() or None for atom in atoms],
        "isotope": [atom.GetIsotope() or None for atom in atoms],
        "stereo": [_stereo(atom, bool(tag := atom.GetChiralTag()), tag) for atom in atoms],
        **_shares(molecule),
    }


def _bond_name(bond: Any) -> str:
    """A bond's relation, such as `aromatic`, `single ring` or `double conjugated E`."""
    words = [str(bond.GetBondType()).lower()]
    if not bond.GetIsAromatic():
        words += ["ring"] * bond.IsInRing() + ["conjugated"] * bond.GetIsConjugated()
    if stereo := _stereo(bond, bool(bond.GetStereo()), bond.GetStereo()):
        words.append(stereo)
    return " ".join(words)


def smiles_tree(text: str) -> Tree:
    """Returns a molecule's atoms as a DAG, which is the same for each SMILES of that molecule.

    The root is the most central atom, each bond leads towards it, and a bond that closes a ring is
    an extra edge. The parts of a salt or a mixture are the children of a last node, `.`.
    """
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdCIPLabeler

    if not 0 < len(text := text.strip()) <= _LONGEST:
        raise InputError(f"a SMILES must have 1 to {_LONGEST:,} characters. Mend this one.")
    with rdBase.BlockLogs():
        molecule = _molecule(text)
    try:
        rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=1_250_000)  # About a second.
    except RuntimeError:
        raise InputError("RDKit cannot name this molecule's stereo. Remove its @ marks.") from None
    words, fields = list(map(_word, molecule.GetAtoms())), _fields(molecule)
    count, distances = len(words), Chem.GetDistanceMatrix(molecule)
    parts = [sorted(part) for part in Chem.GetMolFrags(molecule)]
    centres = [part[distances[part][:, part].max(1).argmin()] for part in parts]
    depths = distances[centres].min(0).tolist()
    parents, relations, extra_edges = [-1] * count, ["root"] * count, []
    for bond in molecule.GetBonds():
        ends = (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())
        above, below = sorted(ends, key=lambda atom: (depths[atom], atom))
        if parents[below] < 0 and depths[above] < depths[below]:
            parents[below], relations[below] = above, _bond_name(bond)
        else:
            extra_edges.append((below, above, _bond_name(bond)))
    if len(parts) > 1:
        for centre in centres:
            parents[centre], relations[centre] = count, "part"
        words, parents, relations = [*words, "."], [*parents, -1], [*relations, "root"]
    given = {
        name: values + [None] * (len(words) - count)
        for name, values in fields.items()
        if any(value is not None for value in values)
    }
    return Tree(words, parents, relations, extra_edges=extra_edges, fields=given)
