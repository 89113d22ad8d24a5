"""Sending rows to their groups, across workers.

It is a sort-based shuffle. In one round, each worker sorts each of its bundles by group, into a file.
Then one task for each range of groups fetches that range of every file, and builds a bundle. So a row is
written once and crosses the network at most once, and the tasks grow with the data, not with its square.
"""

import asyncio
import io
import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Worker, get_worker
from distributed.protocol.serialize import to_serialize
from distributed.utils import sync

from tenfill.arrays import Ints
from tenfill.cluster.bundles import Bundles, Step, host
from tenfill.cluster.payloads import Bundle, Payload, Snapshot
from tenfill.cluster.workers import Workers, finish, share, working
from tenfill.data.keys import counting_sort
from tenfill.data.observations import Observations

Route = Callable[[Observations], Ints]
Build = Callable[[int, Observations], Any]


class _Lost(Exception):
    """The files that a bundle is built from are gone."""


class Shuffled(Bundles):
    """The groups that `Dataset.regroup` makes of the `rows` that `steps` make of `source`.

    They are spread evenly over the workers. Those that a worker takes with it are sorted again.
    """

    def __init__(
        self,
        source: Bundles,
        steps: Sequence[Snapshot[Step]],
        rows: int,
        route: Route,
        groups: int,
        build: Build,
    ) -> None:
        count = min(Workers.of(source.client).bundles_for(rows), groups)
        self._source, self._steps = source, steps
        self._plan = Snapshot.of((route, build, np.arange(count + 1) * groups // count))
        super().__init__(self._sort(range(count)))
        self.locate()

    def mend(self, failed: Sequence[int]) -> None:
        if others := [index for index in failed if not isinstance(self.futures[index].exception(), _Lost)]:
            super().mend(others)
        for index, future in zip(failed, self._sort(failed), strict=True):
            self.futures[index] = future

    def _sort(self, wanted: Sequence[int]) -> list[Any]:
        """The futures of the bundles with these numbers, once they are done."""
        client, folder = self._source.client, f"tenfill-sort-{uuid4().hex}"
        route, build, edges = self._plan.open()
        try:
            writers = self._source.visit([*self._steps, Snapshot.of(_Write(folder, route, edges))])
            files: dict[str, list[int]] = {}
            for source, [address] in enumerate(writers):
                files.setdefault(address, []).append(source)
            shared, slots = share(client, _Gather(folder, files, build, edges)), Workers.of(client).slots
            futures = [
                client.submit(
                    _built, shared, index, workers=[slots[turn % len(slots)]], allow_other_workers=True
                )
                for turn, index in enumerate(wanted)
            ]
            finish(client, futures)
            return futures
        finally:
            client.run(_remove, folder, on_error="ignore")


@dataclass(frozen=True)
class _Write:
    """The step that sorts a bundle into a file, and yields its worker's address.

    The file has a record for each range of groups between `edges`: the rows, and the bounds of each group
    among them. The records' offsets come first.
    """

    folder: str
    route: Route
    edges: Ints

    def each(self, parts: Iterator[Observations], bundle: int) -> Iterator[str]:
        worker, rows = host.get(), Observations.join(list(parts))
        order, bounds = counting_sort(self.route(rows), self.edges[-1])
        path = Path(worker.local_directory, self.folder, str(bundle))
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            offsets = [file.seek(8 * len(self.edges))]
            for first, end in pairwise(self.edges):
                own = bounds[first : end + 1]
                pickle.dump((rows.take(order[own[0] : own[-1]]), own - own[0]), file, protocol=5)
                offsets.append(file.tell())
            file.seek(0)
            file.write(np.array(offsets, np.int64).tobytes())
        _serve_records(worker)
        yield worker.address


def _records(directory: str, folder: str, sources: Sequence[int], index: int) -> bytes | None:
    """Record `index` of each of these bundles' files, end to end; None if they have been removed."""
    records = []
    for source in sources:
        try:
            with Path(directory, folder, str(source)).open("rb") as file:
                file.seek(8 * index)
                start, end = np.frombuffer(file.read(16), np.int64)
                file.seek(start)
                records.append(file.read(end - start))
        except FileNotFoundError:
            return None
    return b"".join(records)


def _serve_records(worker: Worker) -> None:
    """Let the worker's peers ask for its records, without going through the scheduler."""

    async def tenfill_records(folder: str, sources: Sequence[int], index: int) -> Any:
        return to_serialize(await asyncio.to_thread(_records, worker.local_directory, folder, sources, index))

    worker.handlers["tenfill_records"] = tenfill_records


@dataclass(frozen=True)
class _Gather:
    """`files` gives each worker's address the numbers of the bundles that it has sorted into `folder`."""

    folder: str
    files: dict[str, list[int]]
    build: Build
    edges: Ints

    def groups(self, worker: Worker, index: int) -> Iterator[Any]:
        """The built groups of range `index`."""
        records = self._read(worker, index)
        for place, group in enumerate(range(self.edges[index], self.edges[index + 1])):
            pieces = [rows.take(slice(*bounds[place : place + 2])) for rows, bounds in records]
            yield self.build(group, Observations.join(pieces))

    def _read(self, worker: Worker, index: int) -> list[tuple[Observations, Ints]]:
        replies = sync(worker.loop, self._ask_peers, worker, index)
        if own := self.files.get(worker.address):
            replies[worker.address] = _records(worker.local_directory, self.folder, own, index)
        records: dict[int, tuple[Observations, Ints]] = {}
        for address, sources in self.files.items():
            if (reply := replies.pop(address, None)) is None:
                raise _Lost(f"The rows that {address} sorted are gone, and will be sorted again.")
            stream = io.BytesIO(reply)
            records |= {source: pickle.load(stream) for source in sources}
        return [records[source] for source in sorted(records)]

    async def _ask_peers(self, worker: Worker, index: int) -> dict[str, Any]:
        async def ask(address: str) -> Any:
            try:
                peer = worker.rpc(address)
                return await peer.tenfill_records(
                    folder=self.folder, sources=self.files[address], index=index
                )
            except OSError:
                return None

        # Dask would try to reach a dead one for half a minute.
        alive = await worker.scheduler.ncores(workers=list(self.files.keys() - {worker.address}))
        return dict(zip(alive, await asyncio.gather(*map(ask, alive)), strict=True))


def _built(shared: Payload[_Gather], index: int) -> Bundle[Any]:
    with working():
        return Bundle.of(shared.value.groups(get_worker(), index))


def _remove(folder: str, dask_worker: Worker) -> None:
    shutil.rmtree(Path(dask_worker.local_directory, folder), ignore_errors=True)
