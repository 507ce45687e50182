"""`mtree`, which sends itself a signal as an epoch begins: `signalled.py SIGNAL EPOCH ARGUMENTS`.

A signal from another process could come too late on a busy machine.
"""

import signal
import sys

from tf_mtree.cli.main import main
from tf_mtree.training.recording import WriteRun


def send(_, epoch, logs=None):
    if epoch + 1 == int(chosen):
        signal.raise_signal(signal.Signals[name])


if __name__ == "__main__":
    name, chosen = sys.argv.pop(1), sys.argv.pop(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    WriteRun.on_epoch_begin = send
    main()
