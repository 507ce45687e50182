"""Jobs that arrive during a batch make the next one."""

import threading

import pytest

from tf_mtree.serving.batcher import Batcher, Busy


@pytest.fixture
def held():
    """A batcher that is at work on job 0, what lets it go on, and its batches."""
    started, go_on, batches = threading.Event(), threading.Event(), []

    def work(jobs):
        started.set()
        go_on.wait()
        batches.append(jobs)
        if "crash" in jobs:
            raise RuntimeError
        return [KeyError(job) if job == "bad" else [job] for job in jobs]

    batcher = Batcher(work, batch_size=10, queue_size=40)
    batcher.submit(0, 1)
    started.wait()
    yield batcher, go_on, batches
    go_on.set()
    batcher.close()


def test_waiting_jobs_are_joined_up_to_a_size_and_get_their_own_results(held):
    batcher, go_on, batches = held
    sizes = {1: 4, "bad": 3, "gone": 1, 2: 3, 3: 1, 4: 25, 5: 1}
    futures = {job: batcher.submit(job, size) for job, size in sizes.items()}
    assert futures["gone"].cancel()
    go_on.set()
    assert [futures[job].result() for job in range(1, 6)] == [[1], [2], [3], [4], [5]]
    assert isinstance(futures["bad"].exception(), KeyError)
    assert batches == [[0], [1, "bad", 2], [3], [4], [5]]


def test_a_full_queue_refuses_until_it_has_room_and_outlives_a_crash(held):
    batcher, go_on, _ = held
    crash = batcher.submit("crash", 40)
    with pytest.raises(Busy):
        batcher.submit(1, 1)
    go_on.set()
    assert isinstance(crash.exception(), RuntimeError)
    assert batcher.submit(1, 40).result() == [1]
