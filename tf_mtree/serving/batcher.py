"""Joins the jobs that arrive while the last ones are being done."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class Busy(Exception):
    """The queue of waiting jobs is full."""


class Batcher:
    """Does jobs in batches, on one thread. It never waits for more, so a lone job starts at once.

    Args:
        work: From some jobs to a result for each. A result may be an exception.
        batch_size: The most that the sizes of a batch add up to, unless it is of one job.
        queue_size: The most that the sizes of all waiting jobs add up to.
    """

    def __init__(
        self, work: Callable[[list[Any]], list[Any]], batch_size: int, queue_size: int
    ) -> None:
        self._work, self._batch_size, self._room = work, batch_size, queue_size
        self._waiting: deque[tuple[Any, int, Future[Any]]] = deque()
        self._lock, self._thread = threading.Lock(), ThreadPoolExecutor(1)

    def submit(self, job: Any, size: int) -> Future[Any]:
        """Queues a job, and returns its future result. Raises `Busy` if the queue has no room."""
        future: Future[Any] = Future()
        with self._lock:
            if size > self._room:
                raise Busy
            self._room -= size
            self._waiting.append((job, size, future))
        self._thread.submit(self._next_batch)  # An earlier call may take this job along.
        return future

    def close(self) -> None:
        """Finishes the waiting jobs, and ends the thread."""
        self._thread.shutdown()

    def _next_batch(self) -> None:
        jobs: list[Any] = []
        futures, total = [], 0
        with self._lock:
            while self._waiting and (not jobs or total + self._waiting[0][1] <= self._batch_size):
                job, size, future = self._waiting.popleft()
                self._room += size
                if future.set_running_or_notify_cancel():
                    total += size
                    jobs.append(job)
                    futures.append(future)
        try:
            results = self._work(jobs) if jobs else []
        except Exception as error:  # Its callers would otherwise wait for ever.
            results = [error] * len(jobs)
        for future, result in zip(futures, results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
