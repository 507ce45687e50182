"""Replaces a test process that has grown large with a fresh one.

TensorFlow never frees what XLA has compiled, nor the gradients of a SavedModel that it has loaded,
so a process that ran half of the tests would grow by many gigabytes. xdist has no public way to
renew a worker, hence the bound on its version.
"""

import psutil
from xdist.scheduler import LoadFileScheduling

MOST_BYTES = 4 * 2**30


class RenewingWorkers(LoadFileScheduling):
    """`--dist loadfile`, where a large worker finishes its file and then makes way."""

    def __init__(self, config, log):
        super().__init__(config, log)
        self._retired = set()

    def mark_test_complete(self, node, *arguments):
        is_ending = self._pending_of(self.assigned_work[node]) <= 3
        if is_ending and self.workqueue and not node.shutting_down and _held(node) > MOST_BYTES:
            self._retired.add(node)
            node.shutdown()
            self.config.pluginmanager.getplugin("dsession")._clone_node(node)
        super().mark_test_complete(node, *arguments)

    def remove_node(self, node):
        crashed_in = super().remove_node(node)
        if node in self._retired:  # xdist would let the idle process live until all tests end.
            node.gateway.exit()
        return crashed_in


def _held(node):
    try:
        return psutil.Process(node.gateway._rinfo().pid).memory_info().rss
    except psutil.NoSuchProcess:  # xdist reports the crash itself.
        return 0
