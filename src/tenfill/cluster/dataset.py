"""`Dataset` and `Parts` on a cluster."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, TypeVar

from tenfill.arrays import Ints
from tenfill.cluster.bundles import Bundles, Call, Combine, Step
from tenfill.cluster.payloads import Snapshot
from tenfill.cluster.shuffle import Shuffled
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset, LocalDataset, Parts
from tenfill.data.observations import Observations

Part = TypeVar("Part")
Result = TypeVar("Result")

# A fit makes thousands of rounds. On no more rows than these, their messages take longer than their work.
MAX_LOCAL_ROWS = MAX_GATHERED_ROWS


class ClusterParts(Parts[Part]):
    """The parts in `bundles`, after `steps`.

    Steps are taken again whenever the parts are read. Their results would each take as much memory
    as the data, which costs more than the steps do once it no longer fits.
    """

    def __init__(self, bundles: Bundles, steps: Sequence[Snapshot[Step]] = ()) -> None:
        self.bundles, self.steps = bundles, steps

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [
            result for bundle in self.bundles.visit(self._then(Call(function, args))) for result in bundle
        ]

    def derive(self, function: Callable[..., Result], *args: Any) -> "ClusterParts[Result]":
        return ClusterParts(self.bundles, self._then(Call(function, args)))

    def fold(self, combine: Combine, function: Callable[..., Any], *args: Any) -> Any:
        return reduce(combine, self.bundles.visit(self._then(Call(function, args)), combine))

    def _then(self, step: Step) -> list[Snapshot[Step]]:
        return [*self.steps, Snapshot.of(step)]


class ClusterDataset(ClusterParts[Observations], Dataset):
    """Observations on the workers of a cluster."""

    def __init__(
        self, shape: tuple[int, ...], bundles: Bundles, steps: Sequence[Snapshot[Step]] = ()
    ) -> None:
        super().__init__(bundles, steps)
        self.shape = shape

    @cached_property
    def _firsts(self) -> list[int]:
        """The number of each bundle's first row, and then the number of rows."""
        return list(accumulate(map(sum, self.bundles.visit(self._then(Call(len, ())))), initial=0))

    @cached_property
    def size(self) -> int:
        return self._firsts[-1]

    @property
    def group_size(self) -> int:
        # The groups of a local fit give its very numbers. Only large data need longer ones, so that
        # a frequent label is cut into few parts, each of which sends back a Gram matrix.
        return max(super().group_size, min(self.size // 256, 1 << 22))

    @property
    def is_gatherable(self) -> bool:
        return self.size <= MAX_GATHERED_ROWS

    def placed(self) -> Dataset:
        """The same rows where they are fitted soonest: in this process, if they are few."""
        return LocalDataset(self.collect()) if self.size <= MAX_LOCAL_ROWS else self

    def transform(self, function: Callable[..., Observations], *args: Any) -> "ClusterDataset":
        return ClusterDataset(self.shape, self.bundles, self._then(Call(function, args)))

    def transform_numbered(self, function: Callable[..., Observations], *args: Any) -> "ClusterDataset":
        return ClusterDataset(self.shape, self.bundles, self._then(Call(function, args, self._firsts)))

    def regroup(
        self, route: Callable[[Observations], Ints], groups: int, build: Callable[[int, Observations], Result]
    ) -> ClusterParts[Result]:
        return ClusterParts(Shuffled(self.bundles, self.steps, self.size, route, groups, build))
