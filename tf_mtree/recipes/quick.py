"""`quick`, the default recipe for users' own data, and the choice of that data's kind."""

from collections.abc import Callable
from dataclasses import replace

from tf_mtree.heads.target import Target
from tf_mtree.parts.catalog import BASELINES, MAX_ALIGNED_NODES
from tf_mtree.recipes import kinds
from tf_mtree.recipes.code_names import is_much_code
from tf_mtree.recipes.graphs import is_graph_like
from tf_mtree.recipes.kinds import Changes
from tf_mtree.recipes.profile import Profile
from tf_mtree.recipes.settings import Settings

QUICK = Settings(
    units=128,
    embedding_size=64,
    relation_size=32,
    hidden=64,
    dropout=0.2,
    learning_rate=3e-3,
    l2=1e-5,
    clip_norm=5.0,
    batch_size=32,
    epochs=30,
    decay_epochs=30,
    patience=3,
    plateau_patience=12,
    read_tags=True,
    calibrate=True,
)
QUICK_SIMILARITY = replace(
    QUICK,
    hidden=0,
    readout="max",
    l2=0.0,
    batch_size=64,
    max_nodes=2**18,  # A tree that had to leave its batch would have none to be compared with.
    calibrate=False,
    plateau_patience=0,
)

_MANY_QUESTIONS = 5000
_LOPSIDED = 0.9  # Beyond this share of one class, always naming it is hard to beat by accuracy.
# That leaves room for binarising, and for larger trees than training had.
_MOST_ALIGNED = MAX_ALIGNED_NODES // 2
# Intervals come from one model's errors, which is the nearer to the whole the more folds there are.
_FOLDS_OF_SCORES, _FOLDS_OF_CLASSES = 5, 3
_FEW = range(100, 1001)  # So many examples get folds by default.
_TRIAL_EPOCHS = 10  # A run of no more is a quick trial, which should not wait for several models.


def default_folds(count: int, target: Target, asked: Settings) -> int:
    """How many folds suit so many training examples that came without dev; 0 for none."""
    if count not in _FEW or asked.epochs <= _TRIAL_EPOCHS:
        return 0
    return _FOLDS_OF_CLASSES if target.labels else _FOLDS_OF_SCORES


def _kind(data: Profile, asked: Settings) -> Callable[[Profile, Settings], Changes]:
    """The first kind of data that fits."""
    head, per_node, is_tree = data.target.head, data.target.per_node, asked.cell not in BASELINES
    is_lone_tree = is_tree and asked.members == 1
    if head.gives_vectors:
        is_copies = head.matches_pairs and asked.abstract_code == "bodies"
        return kinds.copies if is_copies else kinds.similarity
    if is_graph_like(data, asked):
        return kinds.graphs
    if data.has_fields and asked.embedder not in ("words", "features"):
        is_whole = not (data.is_pairs or per_node or asked.supervise_nodes)
        return kinds.costs if head.logarithmic and is_whole and is_lone_tree else kinds.fields
    if per_node:
        return kinds.tagging
    # `rules` has a wide cell and little dropout, and would learn a few questions by heart.
    is_few_questions = data.is_marked and data.count < _MANY_QUESTIONS
    if asked.worlds or (data.has_few_words and not (data.has_encoder or is_few_questions)):
        return kinds.rules
    if data.is_marked and is_tree:
        return kinds.marks
    if is_much_code(data, asked):
        return kinds.code
    # Any other head may want a vector for each tree, which must not depend on the other tree.
    if data.is_pairs and is_lone_tree and (head.gives_classes or head.gives_score):
        return kinds.pairs
    return kinds.words if is_tree else kinds.sequences


def adapted(data: Profile, asked: Settings) -> tuple[Changes, list[str]]:
    """The changes to `quick` for this data, and lines that tell the user of them.

    `asked` is `quick` with the user's own choices, which the caller puts on top of the changes.
    """
    kind, notes = _kind(data, asked), []
    if kind is kinds.pairs and data.most_nodes > _MOST_ALIGNED:
        kind = kinds.words
        notes.append(
            f"A tree has {data.most_nodes:,} nodes, and the default aligns pairs of up to "
            f"{_MOST_ALIGNED}. Split the largest, which is likely to gain accuracy."
        )
    changes, name = kind(data, asked), kind.__name__
    if data.has_encoder and kind not in (kinds.marks, kinds.fields, kinds.costs, kinds.similarity):
        changes |= kinds.on_encoder(data, is_aligned=kind is kinds.pairs)
        name += ", on a pretrained encoder"
    if data.is_marked and asked.cell not in BASELINES:
        changes |= kinds.with_marks()
        name += "" if kind is kinds.marks else ", with marks"
    if data.folds:
        changes |= kinds.in_folds(data, changes["epochs"])
    if data.target.head.exclusive and not asked.metric and data.majority > _LOPSIDED:
        changes["metric"] = "macro-f1"
        notes.append(
            f"One class has {data.majority:.0%} of the labels, so the epoch and the thresholds "
            "are chosen by macro F1. --metric accuracy turns that off."
        )
    return changes, [f"The recipe is the default for {name}.", *notes]
