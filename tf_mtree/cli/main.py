"""The entry point: runs a command, and turns its errors into messages."""

import contextlib
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from tf_mtree.cli import commands
from tf_mtree.cli.arguments import build_parser
from tf_mtree.errors import InputError
from tf_mtree.trees.drawing import printable

_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _SafeLines(logging.Formatter):
    """Messages quote the user's files, which may hold terminal control codes."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, record.getMessage().split("\n")))


def run(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    options = vars(build_parser().parse_args(arguments))
    log, handler = logging.getLogger("tf_mtree"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_SafeLines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        has_failed = getattr(commands, options.pop("command"))(**options)
        sys.stdout.flush()
    except InputError as error:
        log.error(str(error))
        return 1
    except KeyboardInterrupt:
        log.error("Interrupted. A training run or a search goes on with --resume.")
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except OSError as error:
        log.error(f"{error.filename or 'standard output'}: {error.strerror}.")
        return 1
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True
    return 1 if has_failed else 0


def _hide_native_logs() -> None:
    """TensorFlow's C++ writes notices that no setting turns off; Python keeps the real stderr."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding="utf-8", errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    warnings.filterwarnings("ignore", module="keras")
    logging.getLogger("tensorflow").addFilter(lambda record: record.levelno >= logging.ERROR)
    logging.getLogger("absl").addFilter(lambda record: record.levelno >= logging.ERROR)


def main() -> None:
    """The `mtree` command. Setting TF_CPP_MIN_LOG_LEVEL shows TensorFlow's own logs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        _hide_native_logs()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or one process takes it all.
    gc.set_threshold(100_000)  # Imports and corpora make millions of objects that all stay.
    status = run()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or a closed pipe is reported again at exit.
    sys.exit(status)
