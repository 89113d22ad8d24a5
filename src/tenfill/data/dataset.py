"""Observations held in parts, and the few operations that reach them.

Every fit is written against `Dataset` and `Parts`, so it runs unchanged wherever the parts lie.
The functions passed in are pure and defined at module level; their arguments and the results
of `map` are about the size of the factors, never of the observations.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.keys import counting_sort, hash_rows, uniform
from tenfill.data.observations import Observations
from tenfill.runtime.threads import chunks, parallel_map

Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_GATHERED_ROWS = 1_000_000  # From a cluster, for a feature that needs them in one place.
_ENOUGH_ROWS = 48


class Parts(ABC, Generic[Part]):
    """Pieces of data that stay where they are."""

    @abstractmethod
    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """`function(part, *args)` of each part, brought back in order."""

    @abstractmethod
    def derive(self, function: Callable[..., Result], *args: Any) -> "Parts[Result]":
        """`function(part, *args)` of each part, left where the part is."""

    def fold(self, combine: Callable[[Any, Any], Any], function: Callable[..., Any], *args: Any) -> Any:
        """The results of `map`, combined two at a time, in any order and close to where they arise."""
        return reduce(combine, self.map(function, *args))

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of `function(part, *args)` over the parts."""
        total = self.fold(_Sum.plus, _Sum.of, function, args)
        return total.value.astype(np.float32, copy=False) if total.single else total.value


class _Sum(NamedTuple):
    """Single precision is added in double, so that the order of the terms leaves no trace in it."""

    value: Any
    single: bool

    @staticmethod
    def of(part: Any, function: Callable[..., Any], args: tuple[Any, ...]) -> "_Sum":
        value = function(part, *args)
        return _Sum(value, getattr(value, "dtype", None) == np.float32)

    def plus(self, other: "_Sum") -> "_Sum":
        value = np.add(self.value, other.value, dtype=float) if self.single else self.value + other.value
        return _Sum(value, self.single)


@dataclass(frozen=True)
class Moments:
    """The weighted mean and standard deviation of some values, their range and their total weight."""

    mean: float
    deviation: float
    least: float
    greatest: float
    mass: float


class Dataset(Parts[Observations]):
    """The observations of one tensor, in order. No result should depend on where they are cut into parts."""

    shape: tuple[int, ...]

    @property
    def group_size(self) -> int:
        """The rows that make one task of a good length."""
        return int(np.clip(self.size // 32, 1 << 14, 1 << 17))

    @property
    def is_gatherable(self) -> bool:
        """Whether this process holds every row, or could at little cost."""
        return True

    @abstractmethod
    def transform(self, function: Callable[..., Observations], *args: Any) -> "Dataset":
        """The dataset whose parts are `function(part, *args)`, of the same shape."""

    @abstractmethod
    def transform_numbered(self, function: Callable[..., Observations], *args: Any) -> "Dataset":
        """As `transform`, with `function(part, first, *args)`; `first` counts the rows before the part."""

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

    def checksum(self) -> int:
        """64 bits that change with any cell, value or weight, and with the order of the rows."""
        return self.transform_numbered(_row_hashes).sum(_total_hash) % 2**64

    def gather(self, function: Callable[..., Observations], *args: Any) -> Observations:
        """The few rows that `function(part, *args)` picks from each part, brought together."""
        return Observations.join(self.map(function, *args))

    def sample(self, rows: int, modes: Sequence[int] | None = None) -> Observations:
        """About `rows` rows at random, or all if fewer. Rows that agree in `modes` stay together."""
        if rows >= self.size:
            return self.collect()
        if modes is None:
            return self.transform_numbered(_pick_rows, rows / self.size).collect()
        return self.gather(pick, rows / self.size, modes)

    def sample_by_label(self, rows: int) -> tuple[Observations, Floats]:
        """About as many `rows`, among which those of rare labels are the likeliest; and the chance of each.

        If the rows can be gathered, every label keeps enough for a quantile, however many that makes.
        """
        counts, cap = np.concatenate(self.counts), float(self.size)
        while np.minimum(counts, cap).sum() > rows and (cap > _ENOUGH_ROWS or not self.is_gatherable):
            cap /= 1.2
        if self.size <= rows or (self.is_gatherable and np.minimum(counts, cap).sum() >= 2 * self.size):
            return self.collect(), np.ones(self.size)
        chances = [cap / np.maximum(own, cap) for own in self.counts]
        found = self.transform_numbered(_pick_by_label, chances).collect()
        return found, _chances(found, chances)

    def collect(self) -> Observations:
        """Every row, in this process."""
        return self.gather(Observations.take, slice(None))


def parts_of(rows: Observations) -> list[Observations]:
    """Views of `rows`, at least one, long enough to outweigh the per-label arrays that are made from each."""
    return [rows.take(span) for span in chunks(max(len(rows), 1), max(1 << 17, 4 * sum(rows.shape)))]


def pick(part: Observations, share: float, modes: Sequence[int]) -> Observations:
    """A random `share` of the cells, the same on every call. Cells that agree in `modes` stay together."""
    if share >= 1:
        return part
    return part.take(uniform(hash_rows(part.coords, modes, seed=1)) < share)


def _pick_rows(part: Observations, first: int, share: float) -> Observations:
    return part.take(row_draws(part.coords, 1, first) < share)


def _pick_by_label(part: Observations, first: int, chances: Sequence[Floats]) -> Observations:
    return part.take(row_draws(part.coords, 2, first) < _chances(part, chances))


def _chances(part: Observations, chances: Sequence[Floats]) -> Floats:
    return reduce(np.maximum, map(np.take, chances, part.coords.T))


def row_draws(coords: Ints, seed: int, first: int = 0) -> Floats:
    """A number in [0, 1) for each row, numbered from `first`. It differs even between a cell's repeats."""
    return uniform(hash_rows(coords, range(coords.shape[1]), seed, first))


def _row_hashes(part: Observations, first: int) -> Observations:
    """Each row's value, replaced by a hash of all that there is to the row."""
    numbers = np.column_stack([part.values, part.mass, part.spans]).view(np.int32)
    return Observations(part.coords, row_draws(np.hstack([part.coords, numbers]), 0, first), part.shape)


def _total_hash(part: Observations) -> int:
    return int(part.values.view(np.uint64).sum())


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
        super().__init__(parts_of(observations))
        self.observations = observations
        self.shape = observations.shape

    def collect(self) -> Observations:
        return self.observations

    def transform(self, function: Callable[..., Observations], *args: Any) -> "LocalDataset":
        parts, whole = self.map(function, *args), self.observations
        pairs = list(zip(parts, self.parts, strict=True))
        if len(parts) > 1 and all(
            new.coords is old.coords and new.weights is old.weights and new.ranges is old.ranges
            for new, old in pairs
        ):
            # Most transforms change the values alone, and need no second copy of the rest.
            return LocalDataset(replace(whole, values=np.concatenate([part.values for part in parts])))
        return LocalDataset(Observations.join(parts))

    def transform_numbered(self, function: Callable[..., Observations], *args: Any) -> "LocalDataset":
        numbered = list(zip(self.parts, accumulate(map(len, self.parts), initial=0), strict=False))
        return LocalDataset(Observations.join(parallel_map(lambda pair: function(*pair, *args), numbered)))

    def regroup(
        self, route: Callable[[Observations], Ints], groups: int, build: Callable[[int, Observations], Result]
    ) -> LocalParts[Result]:
        if groups == 1:
            return LocalParts([build(0, self.observations)])
        order, bounds = counting_sort(np.concatenate(self.map(route)), groups)

        def build_group(group: int) -> Result:
            return build(group, self.observations.take(order[bounds[group] : bounds[group + 1]]))

        return LocalParts(parallel_map(build_group, range(groups)))
