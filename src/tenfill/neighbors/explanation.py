"""What a neighbour model says about its labels and its estimates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tenfill.arrays import Floats

_ROWS_SHOWN = 10


class Neighbor(NamedTuple):
    """A label, and its distance from the one that was asked about."""

    label: Any
    distance: float


@dataclass(frozen=True)
class Explanation:
    """The observations behind an estimate, heaviest first: `estimate` is `weights @ values`.

    Attributes:
        estimate: what `predict` gives for the cell.
        cells: the labels of each observation.
        values: (observations,) their values.
        weights: (observations,) their weights, which are positive and sum to 1.
        thresholds: (modes,) how far from the cell they may lie; infinite for an unseen label.
        widened: whether the fitted thresholds held no observation, so that these are wider.
    """

    estimate: float
    cells: list[tuple[Any, ...]]
    values: Floats
    weights: Floats
    thresholds: Floats
    widened: bool

    def __len__(self) -> int:
        return len(self.cells)

    def __str__(self) -> str:
        where = "a widened" if self.widened else "its"
        lines = [f"{self.estimate:.6g} is the mean of {len(self):,} observation(s) in {where} neighbourhood:"]
        for cell, value, weight in zip(self.cells[:_ROWS_SHOWN], self.values, self.weights, strict=False):
            lines.append(f"  {weight:.3f} x {value:<10.6g} at {tuple(map(str, cell))}")
        if len(self) > _ROWS_SHOWN:
            lines.append(f"  and {len(self) - _ROWS_SHOWN:,} more")
        return "\n".join(lines)
