"""A worker may be lost at any stage. These workers are threads of this process, so they start at once."""

import asyncio
import logging
from itertools import count

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, Status, get_worker
from numpy.testing import assert_array_equal

from tenfill.backends.layout import Layout
from tenfill.cluster import bundles, reading, shuffle, workers
from tenfill.errors import InputError, LimitError
from tenfill.estimators.inputs import read_problem

MODES = ["shop", "day", "item"]


@pytest.fixture
def threads(loopback):
    settings = {"processes": False, "protocol": "tcp", "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with dask.config.set(scheduler=None), loopback(n_workers=3, **settings) as cluster, Client(cluster):
        yield cluster


def layout_of(frame):
    layout = Layout.of(read_problem(frame[MODES], frame.sales).data)
    assert len(layout.shards) == len(MODES)  # This sorts.
    return layout


def shards_of(layout):
    return [field for parts in layout.shards for shard in parts.map(tuple) for field in shard]


def lose(worker):
    """Cut the worker off before it can answer."""

    async def close():
        for comm in list(worker._comms):
            comm.abort()
        await worker.close(executor_wait=False)

    asyncio.run_coroutine_threadsafe(close(), worker.loop.asyncio_loop).result()


@pytest.mark.parametrize(
    ("owner", "stage"),
    [
        (reading, "_narrowed"),
        (reading, "parts_of"),
        (shuffle, "counting_sort"),
        (shuffle._Gather, "_read"),
        (None, "afterwards"),
    ],
)
def test_a_lost_worker_changes_no_shard(threads, table, monkeypatch, owner, stage):
    def losing(*args):
        if next(calls) == 1:
            lose(bundles.host.get(None) or get_worker())
        return original(*args)

    if owner:
        original, calls = getattr(owner, stage), count()
        monkeypatch.setattr(owner, stage, losing)
    layout = layout_of(dd.from_pandas(table, npartitions=6))
    if not owner:
        lose(threads.workers[0])
    for field, local in zip(shards_of(layout), shards_of(layout_of(table)), strict=True):
        assert_array_equal(field, local)
    assert len(threads.scheduler.workers) == 2


def test_a_sort_that_is_lost_again_and_again_ends(threads, table, monkeypatch):
    monkeypatch.setattr(bundles, "_FAILURES", 2)
    monkeypatch.setattr(shuffle, "_records", lambda *_: None)
    with pytest.raises(InputError, match="keep dying"):
        layout_of(dd.from_pandas(table[:100], npartitions=2))


def test_workers_that_stay_paused_end_the_fit(threads, table, monkeypatch):
    async def pause():
        for worker in threads.workers.values():
            worker.status = Status.paused

    monkeypatch.setattr(workers, "_LOOK_SECONDS", 0.01)
    threads.sync(pause)
    with pytest.raises(LimitError, match="paused"):
        layout_of(dd.from_pandas(table[:100], npartitions=2))
