"""Parts that lie on workers, and the rounds that visit them.

A bundle is a list of parts, held as the future of a pure function, so Dask can spill it to disk
and can compute it again if its worker dies. A round is not made of tasks, though. It is one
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
from dataclasses import dataclass
from functools import cache, reduce
from traceback import format_tb
from typing import Any

from distributed import Client, Future, Worker, get_client, rejoin, secede, wait

from tenfill.cluster.payloads import Snapshot
from tenfill.cluster.workers import RELEASE, ask, check_release
from tenfill.errors import InputError
from tenfill.runtime.threads import using_threads

_FAILURES = 10  # Of one round. Beyond that, the round itself must be what kills the workers.
_PAUSE = 0.2  # Seconds, in which the scheduler learns of a loss.
_PULSE = 30.0  # Seconds between tasks that tell the scheduler that it is not idle.
_GONE = "The observations are no longer on the cluster. Fit again, and keep its client open."

Combine = Callable[[Any, Any], Any]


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


def through(steps: Sequence[Call], parts: Sequence[Any], bundle: int) -> Iterator[Any]:
    """A bundle's parts after these steps, one at a time."""
    return reduce(lambda made, step: step.each(made, bundle), steps, iter(parts))


class Bundles:
    """Futures of payloads that each hold a list of parts. They are released with this object.

    A pickled copy reaches the same bundles from a worker, for as long as the original lives.
    """

    def __init__(self, futures: Sequence["Future[Any]"]) -> None:
        self.futures = list(futures)
        self._keys = [future.key for future in futures]
        self._homes: list[str | None] = [None] * len(self.futures)
        self._pulse = time.monotonic()

    @property
    def client(self) -> Client:
        """The client of the futures, or else the one at hand."""
        client = self.futures[0].client or get_client()
        if client.status in ("closing", "closed"):
            raise InputError(_GONE)
        return client

    def visit(self, steps: Sequence[Snapshot[Call]], combine: Combine | None = None) -> list[Any]:
        """Each bundle's list of results of the steps or, given `combine`, one result for each reply."""
        results: dict[int, Any] = {}
        waiting, failures = set(range(len(self.futures))), 0
        while waiting:
            homes = self.locate()
            plan: dict[str, dict[int, Any]] = {}
            for index in sorted(waiting):
                plan.setdefault(homes[index], {})[index] = self._keys[index]
            replies = self.client.run(_visit, _Round(RELEASE, plan, steps, combine), on_error="return")
            for address in plan.keys() & replies.keys():
                if isinstance(reply := replies[address], BaseException):
                    failures += 1
                    if not isinstance(reply, OSError) or failures > _FAILURES * len(replies):
                        raise reply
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
        homes = self._homes
        while None in homes:
            held = ask(self.client, "who_has", keys=self._keys)
            homes = [min(held[key], default=None) for key in self._keys]
            if None in homes:
                self._await()
        self._homes = homes
        return homes

    def _await(self) -> None:
        if self.futures[0].client:
            for future in wait(self.futures).done:
                if future.status == "error":
                    future.result()
            time.sleep(_PAUSE / 20)
            return
        # A copy owns no futures, so it can only ask after them.
        states = ask(self.client, "get_task_status", keys=self._keys)
        if {None, "released", "erred"} & set(states.values()):
            raise InputError(_GONE)
        with ExitStack() as stack:
            with suppress(ValueError):  # A task gives up its thread, which the lost bundles may need.
                secede()
                stack.callback(rejoin)
            time.sleep(_PAUSE)


@dataclass(frozen=True)
class _Round:
    """`plan` gives each worker's address the keys of its bundles, by their numbers."""

    release: str
    plan: dict[str, dict[int, Any]]
    steps: Sequence[Snapshot[Call]]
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

    def work(lane: int, index: int, parts: list[Any]) -> None:
        with using_threads(1):
            if round.combine is None:
                results[index] = list(through(steps, parts, index))
                return
            for result in through(steps, parts, index):
                results[lane] = round.combine(results[lane], result) if lane in results else result

    async def follow(indices: list[int]) -> None:
        for index in indices:
            if (payload := _fetch(dask_worker, keys[index])) is not None:
                await asyncio.wrap_future(_threads(threads).submit(work, indices[0], index, payload.value))
                visited.append(index)

    await asyncio.gather(*(follow(list(keys)[lane::threads]) for lane in range(threads)))
    if round.combine is not None and results:
        results = {min(results): reduce(round.combine, (results[lane] for lane in sorted(results)))}
    return visited, results


def _fetch(worker: Worker, key: Any) -> Any:
    """A bundle, or None. One on disk stays there: in memory, it would push out the next one needed."""
    on_disk = getattr(worker.data, "disk", {})
    return on_disk[key] if key in on_disk else worker.data.get(key)


# Not the worker's own threads: tasks that predict from the observations wait for rounds on those.
_threads = cache(ThreadPoolExecutor)

# A worker would log a line for each of a fit's thousands of rounds.
logging.getLogger("distributed.worker").addFilter(lambda record: record.args != (_visit.__name__,))
