"""The commands' options."""

import argparse
import dataclasses
from typing import Any

from tf_mtree.formats.dispatch import FORMATS
from tf_mtree.formats.options import ReadingOptions
from tf_mtree.parts.catalog import BASELINES, CHILD_SUM_CELLS, ORDERED_CELLS
from tf_mtree.tasks.job import STRATEGIES
from tf_mtree.tasks.registry import TASKS
from tf_mtree.tuning.tune import METHODS
from tf_mtree.version import __version__

_FILE = "a file or folder of trees in any format, or - for standard input"


def _setting(text: str) -> tuple[str, str]:
    name, found, value = text.partition("=")
    if not found:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, such as units=200, not {text!r}")
    return name.replace("-", "_"), value


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"give a whole number from 1, not {text!r}")
    return int(text)


def _declared(add: Any, training: bool) -> None:
    """Adds a flag for each of the `ReadingOptions` that is, or is not, for training alone."""
    for option in dataclasses.fields(ReadingOptions):
        traits = option.metadata
        if not traits["help"] or traits.get("training", False) != training:
            continue
        details: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if traits["metavar"]:
            details = {
                "metavar": traits["metavar"],
                "action": "append" if traits["repeats"] else None,
            }
        details |= {"choices": FORMATS} if option.name == "format" else {}
        flag = traits.get("flag", option.name).replace("_", "-")
        add(f"--{flag}", dest=option.name, help=traits["help"], **details)


def _reading(command: Any, labels: bool = True) -> None:
    add = command.add_argument_group("reading files").add_argument
    _declared(add, training=False)
    if labels:
        add("--labels", metavar="FILE", help="a file with one label a line")
    add("--skip-invalid", action="store_true", help="skip and count invalid examples")


def _parsing(command: Any) -> None:
    add = command.add_argument_group("parsing raw text").add_argument
    add(
        "--parser",
        metavar="P",
        help="stanza, spacy[:MODEL], words, smiles, formula, or tree-sitter:LANGUAGE for code "
        "(default: stanza, or words for a sequence model)",
    )
    add("--language", default="en", help="the text's language code (default: en)")
    add("--parser-dir", metavar="DIR", help="a folder of stanza models")
    add("--pretokenized", action="store_true", help="split words at spaces only")


def _training(command: Any) -> None:
    add = command.add_argument
    add("task", choices=TASKS, metavar="TASK", help="%(choices)s")
    add("--out", metavar="RUN", help="the run folder (default: runs/TASK)")
    add("--resume", action="store_true", help="go on from the folder's last checkpoint")
    add("--overwrite", action="store_true", help="replace the run in the folder")

    add = command.add_argument_group("data").add_argument
    add("--data", metavar="DIR", help="a built-in task's corpus; by default it is downloaded")
    for split in ("train", "dev", "test"):
        add(f"--{split}", metavar="FILE", help=f"your own {split} examples")
    add(
        "--labels",
        "--train-labels",
        dest="train_labels",
        metavar="FILE",
        help="one label a line, for --train",
    )
    for split in ("dev", "test"):
        add(f"--{split}-labels", metavar="FILE", help=f"the same for --{split}")
    add("--per-node", action="store_const", const=True, help="learn each node's label")
    add("--copies", action="store_true", help="similarity: learn from edited copies, not labels")
    add("--structure", metavar="S", help="dependency, constituency, amr, sequence or operator")
    add("--binarize", action="store_true", help="give no node more than two children")
    add(
        "--contract-chains",
        action=argparse.BooleanOptionalAction,
        help="make one node of each unbranched chain (default: for SWC files)",
    )
    add(
        "--vectors",
        metavar="FILE",
        help="word vectors as text or word2vec, or `glove` to download those",
    )
    add("--keep-words", type=int, metavar="N", help="also keep the first N words of --vectors")
    _declared(add, training=True)
    add("--max-size", type=_count, metavar="N", help="logic: the largest training bin (default: 6)")
    add(
        "--folds",
        type=int,
        metavar="N",
        help="train N models, each without one fold of the examples, in place of a dev split "
        "(default: 3 for classes and 5 for scores, on 100 to 1,000 examples; 0 for none)",
    )
    add("--train-share", type=float, metavar="X", help="train on this share of the examples")

    add = command.add_argument_group("model and training").add_argument
    add("--init-from", metavar="RUN", help="start from this run's weights")
    add("--recipe", metavar="R", help="quick, paper or, for a built-in task, best")
    add(
        "--cell",
        choices=CHILD_SUM_CELLS + ORDERED_CELLS + BASELINES,
        metavar="C",
        help="%(choices)s",
    )
    add("--units", type=_count, metavar="N", help="the size of a node's state")
    add("--epochs", type=_count, metavar="N", help="run exactly N, and keep the best on dev")
    add("--batch-size", type=_count, metavar="N", help="examples in a step")
    add("--learning-rate", type=float, metavar="X", help="the optimizer's rate")
    add(
        "--metric",
        metavar="M",
        help="what dev chooses by: accuracy, macro-f1, auc, loss, mse, mae, pearson, "
        "log-error, q-error, map-at-r or recall-at-1",
    )
    add("--keep-fields", metavar="A,B", help="read these even if they look like ids or the label")
    add("--class-weight", choices=["balanced"], help="weigh each class by its rarity")
    add(
        "--coverage",
        type=float,
        metavar="X",
        help="how often a score's interval holds the truth (default: 0.9; 0 for no interval)",
    )
    add("--seed", type=int, metavar="N", help="the same seed gives the same numbers (default: 0)")
    add(
        "--set",
        dest="settings",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other setting, such as dropout=0.3; see docs/reference.md",
    )
    _reading(command, labels=False)
    _parsing(command)


def build_parser() -> argparse.ArgumentParser:
    """The parser of all commands."""
    parser = argparse.ArgumentParser(
        "mtree", description="Train and serve neural networks on trees."
    )
    parser.add_argument("--version", action="version", version=f"tf-mtree {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    train = command("train", "Train a model, and write a run folder.")
    _training(train)
    train.add_argument(
        "--distribute",
        choices=STRATEGIES,
        help="use every local device, or the workers in TF_CONFIG",
    )

    tune = command("tune", "Search settings on dev, and keep the best trial as a run folder.")
    _training(tune)
    tune.add_argument(
        "--trials", type=_count, metavar="N", help="(default: 20, or all of Hyperband's)"
    )
    tune.add_argument("--method", choices=METHODS, default="random")

    evaluate = command("evaluate", "Score a run on labelled examples.")
    evaluate.add_argument("run", metavar="RUN")
    evaluate.add_argument("file", metavar="FILE", nargs="?", help="by default the run's test split")
    evaluate.add_argument(
        "--json", dest="as_json", action="store_true", help="print JSON, not a report"
    )
    evaluate.add_argument(
        "--errors", type=_count, default=0, metavar="N", help="list the N worst mistakes"
    )
    _reading(evaluate)

    predict = command("predict", "Print a JSON line of predictions for each example, in order.")
    predict.add_argument("run", metavar="RUN")
    predict.add_argument("file", metavar="FILE", help=_FILE)
    predict.add_argument("--probabilities", action="store_true", help="give them for each node too")
    _reading(predict, labels=False)

    embed = command("embed", "Print a JSON line with the vector of each example, in order.")
    embed.add_argument("run", metavar="RUN")
    embed.add_argument("file", metavar="FILE", help=_FILE)
    embed.add_argument(
        "--save", metavar="LIBRARY", help="keep them in a file for `nearest` instead"
    )
    _reading(embed, labels=False)

    nearest = command("nearest", "Print each tree's nearest neighbours, or the near-duplicates.")
    add = nearest.add_argument
    add("run", metavar="RUN")
    paths = add(
        "paths",
        metavar="PATH",
        nargs="+",
        default=[],
        help=f"{_FILE}; or what `embed --save` wrote",
    )
    # A change may touch no file. With nargs="*", no path could follow an option.
    paths.required = False
    add("--among", metavar="FILE", help="the trees to search in; without it, the paths' own")
    one = nearest.add_mutually_exclusive_group().add_argument
    for name, purpose in {
        "groups": "list groups of near-duplicates, also with --among (default without it)",
        "pairs": "list each pair of near-duplicates, the most alike first",
    }.items():
        one(f"--{name}", dest="listing", action="store_const", const=name, help=purpose)
    add("--only-new", action="store_true", help="list the groups with a tree that --among lacks")
    add("--fail", action="store_true", help="exit with 1 if there are near-duplicates")
    add("--top", type=_count, default=5, metavar="N", help="neighbours for each tree (default: 5)")
    add("--min-score", type=float, metavar="X", help="the least cosine (0.8 for near-duplicates)")
    add(
        "--min-nodes",
        type=_count,
        metavar="N",
        help="do not search in smaller trees (60 for groups of code)",
    )
    add("--approximate", action="store_true", help="use an index: faster, and may miss a few")
    add("--json", dest="as_json", action="store_true", help="print JSON lines")
    _reading(nearest, labels=False)

    export = command("export", "Write a run as the next version of a SavedModel.")
    export.add_argument("run", metavar="RUN")
    export.add_argument("--out", metavar="DIR", help="(default: saved_models/<the run's name>)")
    export.add_argument("--xla", action="store_true", help="compile the loop with XLA")
    export.add_argument(
        "--max-nodes",
        type=_count,
        default=100_000,
        metavar="N",
        help="refuse larger trees (default: 100000)",
    )
    export.add_argument(
        "--top", type=_count, default=5, metavar="N", help="classes in `top` (default: 5)"
    )
    export.add_argument(
        "--force", action="store_true", help="add a version that the last one's clients may not fit"
    )
    export.add_argument("--unfinished", action="store_true", help="take a run that was cut off")

    add = command("serve", "Answer HTTP requests that hold raw input.").add_argument
    add("model", metavar="RUN_OR_EXPORT")
    add("--unfinished", action="store_true", help="take a run that was cut off")
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: %(default)s)")
    add("--port", type=int, default=8080, metavar="N", help="0 for any free one (default: 8080)")
    add("--backend", metavar="URL", help="have TF Serving run the model, as in http://HOST:8501")
    add(
        "--timeout",
        type=float,
        default=30.0,
        metavar="SECONDS",
        help="how long to wait for the backend (default: 30)",
    )
    add(
        "--max-body",
        type=_count,
        default=4_000_000,
        metavar="BYTES",
        help="refuse larger requests (default: %(default)s)",
    )

    parse = command("parse", "Parse raw sentences or source code into JSON lines.")
    parse.add_argument("file", metavar="FILE", help="one sentence a line, or a table of them")
    _parsing(parse)

    convert = command("convert", "Print a file of trees as JSON lines.")
    convert.add_argument("file", metavar="FILE", help=_FILE)
    convert.add_argument("--records", metavar="DIR", help="write TFRecords to this new folder")
    convert.add_argument("--shards", type=_count, default=8, metavar="N", help="(default: 8)")
    convert.add_argument("--binarize", action="store_true", help="at most two children a node")

    show = command("show", "Draw trees in the terminal, or as SVG.")
    show.add_argument("file", metavar="FILE", help=_FILE)
    show.add_argument("--run", metavar="RUN", help="add this run's forget gates and predictions")

    explain = command("explain", "Draw how far each answer falls without each subtree.")
    explain.add_argument("run", metavar="RUN")
    explain.add_argument("file", metavar="FILE", help=_FILE)
    explain.add_argument(
        "--label", metavar="CLASS", help="explain this class, not the predicted one"
    )
    _reading(explain, labels=False)

    for drawing in (show, explain):
        add = drawing.add_argument
        add("--out", metavar="FILE.svg", help="write a picture")
        add("--start", type=_count, default=1, metavar="N", help="the first example")
        add("--count", type=_count, default=10, metavar="N", help="(default: 10)")

    for reader in (parse, convert, show):
        reader.add_argument(
            "--structure",
            choices=("dependency", "constituency"),
            help="the kind of tree to parse, or to take from parallel files",
        )
        _reading(reader)
    return parser
