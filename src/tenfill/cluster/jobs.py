"""A client for one command, and plain jobs over the partitions of a table."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import dask.bag
from distributed import Client, Future, KilledWorker, LocalCluster, Security

from tenfill.cluster.bundles import DYING, Bundles
from tenfill.cluster.dataset import ClusterDataset
from tenfill.cluster.payloads import Bundle, Payload
from tenfill.cluster.workers import Workers, active_client, share, working
from tenfill.data.dataset import Dataset, parts_of
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.runtime.threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
# Ctrl-C reaches local workers too. The driver stops them, without a traceback from each. As a preload,
# this also runs in a worker that replaces a lost one.
_IGNORE_INTERRUPTS = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connected(scheduler: str | None, workers: int | None, n_jobs: int | None) -> Iterator[Client]:
    """A client of the `scheduler`, or else of new `workers` on loopback that share `n_jobs` threads."""
    with ExitStack() as stack:
        if scheduler is None:
            # Or a worker that is slow to restart would be given up, and the job would wait for it.
            stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(1, thread_count(n_jobs) // (workers or 1)),
                host="127.0.0.1",
                security=Security.temporary(),  # Or any user of the machine could run code on them.
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Or its health checks claim 8787.
                silence_logs=logging.CRITICAL,
                preload=[_IGNORE_INTERRUPTS],
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
        else:
            try:
                client = stack.enter_context(Client(scheduler, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {scheduler}: {error}.") from None
        try:
            yield client
        except KilledWorker as error:
            raise InputError(DYING.format(error)) from None


def fold(
    combine: Callable[[Result, Result], Result], function: Callable[[Item], Result], items: Sequence[Item]
) -> Result:
    """`function` of each item, combined on the workers."""
    results = dask.bag.from_sequence(items, partition_size=1).map(function)
    return active_client().compute(results.fold(combine)).result()


def dataset_of(
    function: Callable[[Item], Observations], items: Sequence[Item], shape: tuple[int, ...]
) -> Dataset:
    """The observations `function(item)` of each item in turn. Unless few, they stay on the workers."""
    client = active_client()
    parts = client.map(_parts, list(map(Payload, items)), function=share(client, function), pure=False)
    return ClusterDataset(shape, Bundles(parts)).placed()


def _parts(item: Payload[Item], function: Payload[Callable[[Item], Observations]]) -> Bundle[Observations]:
    return Bundle.of(parts_of(_call(function, item)))


def stream(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`function` of each item, in order. The workers keep only a few items ahead of the reader."""
    if not items:
        return
    client = active_client()
    shared, ahead = share(client, function), len(Workers.of(client).slots)
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(client.submit(_call, shared, Payload(item), pure=False))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _call(function: Payload[Callable[[Item], Result]], item: Payload[Item]) -> Result:
    with working():
        return function.value(item.value)
