"""Alike series in groups, each of which is one process, so that the cost is linear in their number."""

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.graph.svd import leading_singular
from tenfill.series.cycles import Cycles, changes

_MOST_SERIES, _LEAST_SERIES = 64, 12
_MOST_ENTRIES = 30_000_000  # Of a group's Markov factor, which grows with the square of the holes at a step.
_SAMPLE_STEPS = 4000


def group_series(values: Floats, cycles: Cycles, n_companions: int = 0) -> list[Ints]:
    """The rows of each group: a set that is too large is cut across the direction in which it varies most."""
    holes = np.isnan(values).mean(axis=0)
    entries = 1.5 * (holes @ holes + cycles.reach)
    # Series that seldom meet say little of each other, and cost the most.
    density = 1 - holes[holes < 1].mean()
    size = int(
        np.clip(
            min(np.sqrt(_MOST_ENTRIES / entries), 2 * density * _MOST_SERIES), _LEAST_SERIES, _MOST_SERIES
        )
    )
    size = max(size // (1 + n_companions), min(size, _LEAST_SERIES))
    if len(values) <= size:
        return [np.arange(len(values))]
    moves = changes(values, cycles)[1][:, :: values.shape[1] // _SAMPLE_STEPS + 1]
    vectors, sizes, _ = leading_singular(moves, 16)
    places = vectors * sizes

    def cut(rows: Ints, count: int) -> list[Ints]:
        if count == 1:
            return [np.sort(rows)]
        centred = places[rows] - places[rows].mean(axis=0)
        order = rows[np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1], kind="stable")]
        middle = len(rows) * (count // 2) // count
        return cut(order[:middle], count // 2) + cut(order[middle:], count - count // 2)

    return cut(np.arange(len(values)), -(-len(values) // size))


def smaller(groups: list[Ints]) -> list[Ints]:
    """The groups cut up, where factors tell what series share, and the process only what is local in time."""
    return [part for rows in groups for part in np.array_split(rows, max(len(rows) // _LEAST_SERIES, 1))]
