"""The tasks on the built-in corpora."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from tf_mtree.corpora import logic, sick, snli, sst
from tf_mtree.corpora.folder import Splits
from tf_mtree.heads import Classes, Head, Scale
from tf_mtree.heads.target import Target
from tf_mtree.recipes import published
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus, Task


def _sentences(
    read: Callable[..., Splits], head: Head, recipes: Mapping[str, Settings], **options: Any
) -> Task:
    """A task on a corpus of sentences, which a parser gives their trees if it has none."""

    def load(job: Job) -> Corpus:
        train, dev, test = read(job.data, job.structure or "", parser := job.parser())
        return Corpus(train, dev, test, Target(head), parser.used)

    fixed: Any = {name: lambda _, own=own: own for name, own in recipes.items()}
    return Task(load, fixed, target=Target(head), **options)


def _formulas(job: Job) -> Corpus:
    train, dev, test = logic.load(job.data, job.max_size)
    return Corpus(train, dev, test, Target(Classes(logic.LABELS)))


BUILT_IN = {
    "logic": Task(
        _formulas,
        {
            "quick": lambda _: published.LOGIC_QUICK,
            "paper": lambda job: published.logic_paper(job.max_size, job.settings.get("cell")),
            "best": lambda job: published.logic_best(job.max_size, job.settings.get("cell")),
        },
        structures=("operator", "constituency", "sequence"),
        shape=logic.shaped,
        group=logic.size_bin,
        target=Target(Classes(logic.LABELS)),
        options=("max_size",),
        default_recipe=lambda job: "paper" if job.data else "quick",
        reads_formulas=True,
    ),
    "sick-entailment": _sentences(sick.load, Classes(sick.LABELS), published.SICK_ENTAILMENT),
    "sick-relatedness": _sentences(
        functools.partial(sick.load, scores=True),
        Scale(1, 5),
        published.SICK_RELATEDNESS,
        objective="pearson",
    ),
    "sst-fine": _sentences(sst.load, Classes(sst.LABELS), published.SST_FINE),
    "sst-binary": _sentences(
        sst.load, Classes(["negative", "positive"]), published.SST_BINARY, relabel=sst.binary
    ),
    "snli": _sentences(snli.load, Classes(snli.LABELS), published.SNLI),
}
