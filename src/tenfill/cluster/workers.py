"""The active cluster, and what its workers are like."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from distributed import Client, Future, get_client, wait

from tenfill.cluster.heap import reusing_memory
from tenfill.cluster.payloads import Snapshot, unpack
from tenfill.errors import InputError, LimitError
from tenfill.runtime.threads import using_threads

RELEASE = version("tenfill")
MIN_WORKER_BYTES = 500e6  # With less, Dask pauses a worker for good over the libraries alone.
_LIBRARY_BYTES = 350e6
_BYTES_PER_ROW = 512  # Of a thread's memory. Building a bundle takes several copies of its rows.
_LOOK_SECONDS, _MOST_LOOKS = 5.0, 24  # For how long every worker may be paused.
_FEWEST_ROWS, _MOST_ROWS = 1 << 17, 1 << 24


@dataclass(frozen=True)
class Workers:
    """`slots` has a worker's address for each of its threads. One task can handle `bundle_rows` rows."""

    slots: list[str]
    bundle_rows: int

    @staticmethod
    def of(client: Client) -> "Workers":
        """The workers that there are now, once there is one."""
        while not (found := ask(client, "identity")["workers"]):
            client.wait_for_workers(1)
        most = max(worker["nthreads"] for worker in found.values())
        slots = [address for turn in range(most) for address in found if turn < found[address]["nthreads"]]
        limits = np.array([worker["memory_limit"] or np.inf for worker in found.values()])
        memory = np.min((limits - _LIBRARY_BYTES) / [worker["nthreads"] for worker in found.values()])
        if limits.min() < MIN_WORKER_BYTES:
            raise LimitError(
                f"A worker needs at least {MIN_WORKER_BYTES / 1e6:.0f} MB of memory, and one has "
                f"{limits.min() / 1e6:.0f} MB. Use fewer workers, or raise their memory limit."
            )
        return Workers(slots, int(np.clip(memory / _BYTES_PER_ROW, _FEWEST_ROWS, _MOST_ROWS)))

    def bundles_for(self, rows: int) -> int:
        """The bundles into which to cut this many rows: as many for every thread."""
        return len(self.slots) * max(1, -(-rows // (self.bundle_rows * len(self.slots))))


def ask(client: Client, question: str, **details: Any) -> Any:
    """The scheduler's answer as of now. The client's own methods give cached or shortened ones."""
    return client.sync(getattr(client.scheduler, question), **details)


def finish(client: Client, futures: Sequence["Future[Any]"]) -> None:
    """Wait until each future has a result or an error. Dask would wait for ever on workers that are full."""
    looks = 0
    while looks < _MOST_LOOKS:
        with suppress(TimeoutError):
            wait(futures, _LOOK_SECONDS)
            return
        looks = looks + 1 if ask(client, "ncores") and not ask(client, "ncores_running") else 0
    raise LimitError(
        "Every worker is paused for want of memory. Raise their memory limit, or use smaller partitions."
    )


def active_client() -> Client:
    """The client that Dask would use, once it has workers that are fit for the job."""
    try:
        client = get_client()
    except ValueError:
        raise InputError(
            "Fitting a Dask data frame needs a cluster. Start one with dask.distributed.Client(), "
            "or fit in this process by passing X.compute() and y.compute()."
        ) from None
    Workers.of(client)
    return client


@contextmanager
def quietly_large() -> Iterator[None]:
    """Send a large graph without Dask's advice to scatter it: scattered data die with their worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def share(client: Client, value: object) -> Any:
    """The future of a payload with a snapshot of `value`. A worker fetches it once, for all its tasks."""
    snapshot = Snapshot.of(value)
    with quietly_large():
        return client.submit(unpack, snapshot.header, snapshot.buffers, pure=False)


@contextmanager
def working() -> Iterator[None]:
    """Work on parts, on one of a worker's threads."""
    with using_threads(1), reusing_memory():
        yield


def check_release(driver: str) -> None:
    """Refuse to work for a driver whose arguments the kernels here might misread."""
    if driver != RELEASE:
        raise InputError(
            f"The driver runs tenfill {driver}, but a worker runs {RELEASE}. Install one version everywhere."
        )
