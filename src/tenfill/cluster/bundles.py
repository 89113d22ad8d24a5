"""Parts that lie on workers, and the rounds that visit them.

A bundle is a list of parts, held as the future of a task, so Dask can spill it to disk
and it can be made again if its worker dies. A round is not made of tasks, though. It is one
message to each worker, which works through the bundles that it holds and sends one reply. So a
round takes a few milliseconds, its arguments travel once to a worker, the scheduler's work does not
grow with the data, and no bundle is ever moved to even out a round.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, reduce
from itertools import chain
from traceback import format_tb
from typing import Any, Protocol

from distributed import Client, Future, Worker, get_client, rejoin, secede
from distributed.spill import SpillBuffer
from distributed.utils import sync

from tenfill.cluster.payloads import Bundle, Snapshot
from tenfill.cluster.workers import RELEASE, ask, check_release, finish, working
from tenfill.errors import InputError

_FAILURES = 10  # Of one round. Beyond that, the round itself must be what kills the workers.
_PAUSE = 0.2  # Seconds, in which the scheduler learns of a loss.
_PULSE = 30.0  # Seconds between tasks that tell the scheduler that it is not idle.
DYING = "Workers keep dying, perhaps for want of memory: {}"
_GONE = "The observations are no longer on the cluster. Fit again, and keep its client open."

Combine = Callable[[Any, Any], Any]

host: ContextVar[Worker] = ContextVar("host")  # The worker on which a step is being taken.


class Step(Protocol):
    """What a round does with the parts of a bundle, or with the results of the step before."""

    def each(self, parts: Iterator[Any], bundle: int) -> Iterator[Any]:
        """The results for the bundle with this number, at least one."""


@dataclass(frozen=True)
class Call:
    """`function(part, *args)`. Given `firsts`, each bundle's first row number, the part's comes second."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    firsts: Sequence[int] | None = None

    def each(self, parts: Iterator[Any], bundle: int) -> Iterator[Any]:
        """The step's result for each of a bundle's parts."""
        first = 0 if self.firsts is None else self.firsts[bundle]
        for part in parts:
            if self.firsts is None:
                yield self.function(part, *self.args)
            else:
                yield self.function(part, first, *self.args)
                first += len(part)


class Bundles:
    """The futures of some bundles. They are released with this object.

    A pickled copy reaches the same bundles from a worker, for as long as the original lives.
    """

    def __init__(self, futures: Sequence["Future[Any]"]) -> None:
        self.futures = list(futures)
        self._homes: list[str | None] = [None] * len(self.futures)
        self._pulse = time.monotonic()

    @property
    def client(self) -> Client:
        """The client of the futures, or else the one at hand."""
        client = self.futures[0].client or get_client()
        if client.status in ("closing", "closed"):
            raise InputError(_GONE)
        return client

    def visit(self, steps: Sequence[Snapshot[Step]], combine: Combine | None = None) -> list[Any]:
        """Each bundle's list of results of the steps or, given `combine`, one result for each reply."""
        results: dict[int, Any] = {}
        waiting, failures = set(range(len(self.futures))), 0
        while waiting:
            homes = self.locate()
            plan: dict[str, dict[int, Any]] = {}
            for index in sorted(waiting):
                plan.setdefault(homes[index], {})[index] = self.futures[index].key
            replies = self.client.run(_visit, _Round(RELEASE, plan, steps, combine), on_error="return")
            for address in plan.keys() & replies.keys():
                if isinstance(reply := replies[address], BaseException):
                    failures += 1
                    if not isinstance(reply, OSError):
                        raise reply
                    if failures > _FAILURES * len(replies):
                        raise InputError(DYING.format(reply)) from reply
                elif isinstance(answer := reply.open(), Exception):
                    raise answer
                else:
                    waiting.difference_update(answer[0])
                    results |= answer[1]
            if waiting:
                self._homes = [None] * len(self.futures)
                time.sleep(_PAUSE)
        if time.monotonic() > self._pulse + _PULSE:
            self._pulse = time.monotonic()
            self.client.submit(int, pure=False)
        return [results[index] for index in sorted(results)]

    def locate(self) -> list[Any]:
        """The worker that holds each bundle, once all are computed. Raises the error of any that failed."""
        homes, failures = self._homes, 0
        while None in homes:
            held = ask(self.client, "who_has", keys=self._keys)
            homes = [min(held[key], default=None) for key in self._keys]
            if None in homes and (failed := self._await()):
                failures += 1
                if failures > _FAILURES:
                    raise InputError(DYING.format(self.futures[failed[0]].exception()))
                self.mend(failed)
        self._homes = homes
        return homes

    def mend(self, failed: Sequence[int]) -> None:
        """Replace the futures with these numbers, which have failed, or else raise their error."""
        self.futures[failed[0]].result()

    @property
    def _keys(self) -> list[Any]:
        return [future.key for future in self.futures]

    def _await(self) -> list[int]:
        """Wait for the bundles, and give the numbers of those that failed."""
        if self.futures[0].client:
            finish(self.client, self.futures)
            time.sleep(_PAUSE / 20)
            return [index for index, future in enumerate(self.futures) if future.status == "error"]
        # A copy owns no futures, so it can only ask after them.
        states = ask(self.client, "get_task_status", keys=self._keys)
        if {None, "released", "erred"} & set(states.values()):
            raise InputError(_GONE)
        with ExitStack() as stack:
            with suppress(ValueError):  # A task gives up its thread, which the lost bundles may need.
                secede()
                stack.callback(rejoin)
            time.sleep(_PAUSE)
        return []


@dataclass(frozen=True)
class _Round:
    """`plan` gives each worker's address the keys of its bundles, by their numbers."""

    release: str
    plan: dict[str, dict[int, Any]]
    steps: Sequence[Snapshot[Step]]
    combine: Combine | None


async def _visit(round: _Round, dask_worker: Worker) -> Snapshot[Any]:
    """An error is returned, which sets it apart from the loss of the worker."""
    try:
        return Snapshot.of(await _work_through(round, dask_worker))
    except Exception as error:
        error.add_note(f"On the worker {dask_worker.address}:\n{''.join(format_tb(error.__traceback__))}")
        return Snapshot.of(error)


async def _work_through(round: _Round, dask_worker: Worker) -> tuple[list[int], dict[int, Any]]:
    """The numbers of the bundles that were still here, and their results."""
    check_release(round.release)
    keys, threads = round.plan.get(dask_worker.address, {}), dask_worker.state.nthreads
    steps = [step.open() for step in round.steps] if keys else []
    visited: list[int] = []
    results: dict[int, Any] = {}

    def work(indices: list[int]) -> None:
        host.set(dask_worker)
        with working():
            for index in indices:
                if (bundle := sync(dask_worker.loop, _fetch, dask_worker, keys[index])) is None:
                    continue
                made = reduce(lambda parts, step: step.each(parts, index), steps, iter(bundle))
                if round.combine is None:
                    results[index] = list(made)
                else:
                    earlier = [results.pop(indices[0])] if indices[0] in results else []
                    results[indices[0]] = reduce(round.combine, chain(earlier, made))
                visited.append(index)

    lanes = [list(keys)[lane::threads] for lane in range(min(threads, len(keys)))]
    await asyncio.gather(*(asyncio.wrap_future(_threads(threads).submit(work, lane)) for lane in lanes))
    if round.combine is not None and results:
        results = {min(results): reduce(round.combine, (results[lane] for lane in sorted(results)))}
    return visited, results


async def _fetch(worker: Worker, key: Any) -> Bundle[Any] | None:
    """A bundle, or None. One on disk is mapped and stays there: in memory, it would push out the next."""
    data: Any = worker.data
    if not isinstance(data, SpillBuffer) or key not in data.disk:
        return data.get(key)
    disk: Any = data.disk
    files = disk.data.d
    before, files.memmap = files.memmap, True
    try:
        return disk[key]
    finally:
        files.memmap = before


# Not the worker's own threads: tasks that predict from the observations wait for rounds on those.
_threads = cache(ThreadPoolExecutor)

# A worker would log a line for each of a fit's thousands of rounds.
logging.getLogger("distributed.worker").addFilter(lambda record: record.args != (_visit.__name__,))
