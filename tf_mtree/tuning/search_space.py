"""What a search may change, around a recipe's own values."""

from typing import Any

from tf_mtree.parts.catalog import BASELINES, CHILD_SUM_CELLS, EDGE_VECTOR_CELLS
from tf_mtree.recipes.settings import Settings, replaced_options
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus
from tf_mtree.trees.tree import trees_of

_USUAL_RATES = {"adam": 2e-3, "adagrad": 0.05, "adadelta": 1.0, "sgd": 0.1}


def _cells(job: Job, base: Settings, corpus: Corpus) -> list[str]:
    """Returns the cells that can read this corpus under the `base` settings."""
    if base.worlds:
        return [base.cell]
    if base.parent_relations or trees_of(corpus.sample[0])[0].edge_features is not None:
        return list(EDGE_VECTOR_CELLS)
    binary = job.binarize or (job.structure == "constituency" and not job.train)
    return [*CHILD_SUM_CELLS, *["nary-lstm"] * (binary or base.cell == "nary-lstm")]


def _architectures(base: Settings, corpus: Corpus) -> dict[str, list[Any]]:
    """Returns the further settings, with their values, that a search around `best` tries."""
    is_pair = len(trees_of(corpus.sample[0])) == 2
    return {
        "word_lstm": [0, base.units // 2],
        **({} if base.rounds else {"top_down": [False, True]}),
        "readout": ["root"] if base.supervise_nodes else ["root", "max"],
        "attention": [base.attention, 2 * base.attention, 0] if is_pair else [0],
        "input_dropout": [0.0, 0.1, 0.3],
        "recurrent_dropout": [0.0, 0.1, 0.25],
        "averaging": [base.averaging, 0.0],
    }


def sample_settings(hp: Any, job: Job, base: Settings, corpus: Corpus) -> dict[str, Any]:
    """Draws from Keras-Tuner's `hp` every searched setting that the job leaves open."""

    def scaled(value: int, *factors: float) -> list[int]:
        return [max(1, round(value * factor)) for factor in factors]

    choices: dict[str, list[Any]] = {
        "cell": _cells(job, base, corpus),
        "units": scaled(base.units, 0.5, 1, 1.5, 2),
        "relation_size": scaled(base.relation_size, 0.5, 1),
        "hidden": scaled(base.hidden, 1, 2, 4) if base.hidden else [0],
        "dropout": [0.0, 0.1, 0.3, 0.5],
        "optimizer": [base.optimizer, "adam", "adagrad"],
        "batch_size": scaled(base.batch_size, 0.5, 1, 2, 4),
    }
    if base.rounds:
        choices["rounds"] = [base.rounds, 1, base.rounds + 1]
    if job.recipe == "best" and not (base.worlds or base.cell in BASELINES):
        choices |= _architectures(base, corpus)
    fixed = {*job.settings, *replaced_options(job.settings)}
    drawn = {
        # Keras-Tuner gives a choice between booleans back as a number.
        name: type(values[0])(hp.Choice(name, list(dict.fromkeys(values))))
        for name, values in choices.items()
        if name not in fixed
    }
    if "learning_rate" not in job.settings:
        optimizer = drawn.get("optimizer", base.optimizer)
        usual = base.learning_rate if optimizer == base.optimizer else _USUAL_RATES[optimizer]
        factor = hp.Float("rate_factor", 0.25, 4.0, sampling="log", default=1.0)
        drawn["learning_rate"] = float(f"{usual * factor:.3g}")
        if "embedding_scale" not in job.settings and base.embedding_optimizer != optimizer:
            # The tables keep their own rule, so they keep their own rate.
            drawn["embedding_scale"] = base.embedding_scale * base.learning_rate / usual
    return drawn
