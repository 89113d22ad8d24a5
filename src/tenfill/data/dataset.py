"""Observations held in parts, and the few operations that reach them.

Every fit is written against `Dataset` and `Parts`, so it runs unchanged wherever the parts lie.
The functions passed in are pure and defined at module level; their arguments and the results
of `map` are about the size of the factors, never of the observations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.observations import Observations
from tenfill.kernels.keys import counting_sort, hash_rows, uniform
from tenfill.runtime.threads import chunks, parallel_map

Part = TypeVar("Part")
Result = TypeVar("Result")


class Parts(ABC, Generic[Part]):
    """Pieces of data that stay where they are."""

    @abstractmethod
    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """`function(part, *args)` of each part, brought back in order."""

    @abstractmethod
    def derive(self, function: Callable[..., Result], *args: Any) -> "Parts[Result]":
        """`function(part, *args)` of each part, left where the part is."""

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of `function(part, *args)` over the parts."""
        first, *rest = self.map(function, *args)
        return sum(rest, first)


@dataclass(frozen=True)
class Moments:
    """The weighted mean and standard deviation of some values, their range and their total weight."""

    mean: float
    deviation: float
    least: float
    greatest: float
    mass: float


class Dataset(Parts[Observations]):
    """The observations of one tensor, in parts of no particular order."""

    shape: tuple[int, ...]

    @property
    @abstractmethod
    def group_size(self) -> int:
        """The rows that make one task of a good length, where this dataset lies."""

    @abstractmethod
    def transform(self, function: Callable[..., Observations], *args: Any) -> "Dataset":
        """The dataset whose parts are `function(part, *args)`, of the same shape."""

    @abstractmethod
    def regroup(
        self, route: Callable[[Observations], Ints], groups: int, build: Callable[[int, Observations], Result]
    ) -> Parts[Result]:
        """Send each row to the group in range(groups) that `route` names, then `build(group, rows)`.

        Rows keep their order within a group, and a group may be empty.
        """

    @cached_property
    def size(self) -> int:
        """The number of observations."""
        return self.sum(len)

    @cached_property
    def counts(self) -> list[Ints]:
        """For each mode, the number of observations of each label."""
        return np.split(self.sum(_count_labels), np.cumsum(self.shape)[:-1])

    @cached_property
    def moments(self) -> Moments:
        """A summary of the values, exact at any offset and scale."""
        ranges = np.array(self.map(_value_range))
        least, greatest = float(ranges[:, 0].min()), float(ranges[:, 1].max())
        width = (greatest - least) or 1.0
        mass, total, _ = self.sum(_power_sums, least, width)
        mean = least + width * total / mass
        deviation = width * np.sqrt(self.sum(_power_sums, mean, width)[2] / mass)
        return Moments(float(mean), float(deviation), least, greatest, float(mass))

    def gather(self, function: Callable[..., Observations], *args: Any) -> Observations:
        """The few rows that `function(part, *args)` picks from each part, brought together."""
        return Observations.join(self.map(function, *args))

    def sample(self, rows: int, modes: Sequence[int] | None = None) -> Observations:
        """About `rows` rows at random, or all if there are fewer. Rows that agree in `modes` stay together."""
        return self.gather(pick, rows / self.size, modes)


def pick(part: Observations, share: float, modes: Sequence[int] | None = None) -> Observations:
    """A random `share` of the rows, the same on every call. Rows that agree in `modes` stay together."""
    if share >= 1:
        return part
    if modes is None:
        return part.take(row_draws(part.coords, seed=1) < share)
    return part.take(uniform(hash_rows(part.coords, modes, seed=1)) < share)


def row_draws(coords: Ints, seed: int) -> Floats:
    """A number in [0, 1) for each row, which differs even between the repeats of a cell."""
    numbered = np.column_stack([coords, np.arange(len(coords), dtype=np.int32)])
    return uniform(hash_rows(numbered, range(numbered.shape[1]), seed))


def _count_labels(part: Observations) -> Ints:
    return np.concatenate([np.bincount(part.coords[:, m], minlength=d) for m, d in enumerate(part.shape)])


def _value_range(part: Observations) -> tuple[float, float]:
    return part.values.min(initial=np.inf), part.values.max(initial=-np.inf)


def _power_sums(part: Observations, centre: float, scale: float) -> Floats:
    mass, values = part.mass, (part.values - centre) / scale
    return np.array([mass.sum(), mass @ values, (mass * values) @ values])


class LocalParts(Parts[Part]):
    """Parts in this process, worked on by its threads."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return parallel_map(lambda part: function(part, *args), self.parts)

    def derive(self, function: Callable[..., Result], *args: Any) -> "LocalParts[Result]":
        return LocalParts(self.map(function, *args))


class LocalDataset(LocalParts[Observations], Dataset):
    """Observations in this process. The parts are views of `observations`."""

    def __init__(self, observations: Observations) -> None:
        # A part is long enough to outweigh the per-label arrays that functions return for it.
        length = max(1 << 17, 4 * sum(observations.shape))
        super().__init__([observations.take(rows) for rows in chunks(max(len(observations), 1), length)])
        self.observations = observations
        self.shape = observations.shape

    @property
    def group_size(self) -> int:
        return int(np.clip(self.size // 32, 1 << 14, 1 << 17))

    def transform(self, function: Callable[..., Observations], *args: Any) -> "LocalDataset":
        return LocalDataset(self.gather(function, *args))

    def regroup(
        self, route: Callable[[Observations], Ints], groups: int, build: Callable[[int, Observations], Result]
    ) -> LocalParts[Result]:
        if groups == 1:
            return LocalParts([build(0, self.observations)])
        order, bounds = counting_sort(np.concatenate(self.map(route)), groups)

        def build_group(group: int) -> Result:
            return build(group, self.observations.take(order[bounds[group] : bounds[group + 1]]))

        return LocalParts(parallel_map(build_group, range(groups)))
