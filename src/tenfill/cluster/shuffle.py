"""Sending rows to their groups, across workers.

Each bundle of the result holds a range of groups. Sending a shard from every bundle to every other
would take a number of tasks that grows with the square of the data, so the rows travel in stages:
each cuts a range into a few narrower ones, and joins what neighbouring bundles have for each.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
from dask.task_spec import Task, TaskRef

from tenfill.arrays import Ints
from tenfill.cluster.bundles import Bundles, Call, through
from tenfill.cluster.payloads import Payload, Snapshot, unpack
from tenfill.cluster.workers import Workers, quietly_large
from tenfill.data.keys import counting_sort
from tenfill.data.observations import Observations
from tenfill.runtime.threads import using_threads

_FAN = 12  # The most shards into which a stage cuts a bundle.


@dataclass(frozen=True)
class Grouping:
    """The arguments of `Dataset.regroup`, for the parts that `steps` make."""

    steps: Sequence[Snapshot[Call]]
    route: Callable[[Observations], Ints]
    groups: int
    build: Callable[[int, Observations], Any]


def shuffle(source: Bundles, rows: int, grouping: Grouping) -> Bundles:
    """The built groups of a dataset of this many rows, spread evenly over the workers."""
    client, workers, graph = source.client, Workers.of(source.client), _Graph(source, grouping)
    count = min(workers.bundles_for(rows), grouping.groups)
    last = graph.send(graph.sources, np.arange(count + 1) * grouping.groups // count)
    with quietly_large():
        built = client.get(graph.tasks, [task.key for task in last], sync=False)
    # Where a bundle is built is up to the scheduler, but a round takes as long as its busiest worker.
    bundles = Bundles(
        [
            client.submit(_keep, future, workers=[address], allow_other_workers=True, pure=False)
            for future, address in zip(built, cycle(workers.slots))
        ]
    )
    del built
    bundles.locate()  # One shuffle at a time needs less memory.
    return bundles


class _Graph:
    """The tasks of one shuffle."""

    def __init__(self, source: Bundles, grouping: Grouping) -> None:
        self.token, snapshot = uuid4().hex, Snapshot.of(grouping)
        self.tasks: dict[Any, Any] = {future.key: future for future in source.futures}
        self.sources = [TaskRef(key) for key in self.tasks]
        self.grouping = self.add(unpack, snapshot.header, snapshot.buffers)

    def add(self, function: Callable[..., Any], *args: Any) -> TaskRef:
        key = f"tenfill-{function.__name__.strip('_')}-{self.token}", len(self.tasks)
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def send(self, bundles: Sequence[TaskRef], edges: Ints) -> list[TaskRef]:
        """A task for each range of groups between `edges`, from `bundles` that hold their rows in order."""
        ranges = len(edges) - 1
        stages = next(stages for stages in range(1, 64) if _FAN**stages >= ranges)
        fan = next(fan for fan in range(1, _FAN + 1) if fan**stages >= ranges)
        cuts = np.arange(fan + 1) * ranges // fan
        split = [
            self.add(_split, self.grouping, bundle, index if bundles is self.sources else None, edges[cuts])
            for index, bundle in enumerate(bundles)
        ]
        built = []
        for shard in range(fan):
            shards = [self.add(getitem, whole, shard) for whole in split]
            within = edges[cuts[shard] : cuts[shard + 1] + 1]
            if len(within) == 2:
                built.append(self.add(_build, self.grouping, within, *shards))
            else:
                bounds = np.unique(np.arange(len(within)) * len(shards) // (len(within) - 1))
                joined = [self.add(_join, *shards[start:end]) for start, end in pairwise(bounds)]
                built += self.send(joined, within)
        return built


def _split(
    shared: Payload[Grouping], bundle: Payload[list[Observations]], index: int | None, edges: Ints
) -> list[Payload[list[Observations]]]:
    """A bundle's rows for each range of groups. `index` is its number, if its steps are still to be taken."""
    grouping = shared.value
    with using_threads(1):
        steps = [] if index is None else [step.open() for step in grouping.steps]
        ranges = np.repeat(np.arange(-1, len(edges) - 1, dtype=np.int32), np.diff(edges, prepend=0))
        shards = [
            list(_sorted_runs(part, ranges[grouping.route(part)], len(edges) - 1))
            for part in through(steps, bundle.value, index or 0)
        ]
    return [Payload([Observations.join(column)]) for column in zip(*shards, strict=True)]


def _join(*shards: Payload[list[Observations]]) -> Payload[list[Observations]]:
    return Payload([part for shard in shards for part in shard.value])


def _build(
    shared: Payload[Grouping], edges: Ints, *shards: Payload[list[Observations]]
) -> Payload[list[Any]]:
    grouping, (first, end) = shared.value, edges.tolist()
    rows = Observations.join(_join(*shards).value)
    with using_threads(1):
        groups = _sorted_runs(rows, grouping.route(rows) - first, end - first)
        return Payload([grouping.build(first + index, group) for index, group in enumerate(groups)])


def _sorted_runs(part: Observations, keys: Ints, size: int) -> Iterator[Observations]:
    order, bounds = counting_sort(keys, size)
    return (part.take(order[start:end]) for start, end in pairwise(bounds))


def _keep(bundle: Payload[list[Any]]) -> Payload[list[Any]]:
    return bundle
