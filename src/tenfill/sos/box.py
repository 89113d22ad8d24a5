"""The entry bound on the factored route, by multipliers on the cells that would break it."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.errors import LimitError
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.sos.atoms import Atoms
from tenfill.sos.descent import Descent, Effort, descend
from tenfill.sos.designs import Completion
from tenfill.sos.objective import Objective
from tenfill.sos.tensors import Tensor

MAX_CELLS = 10**10
_MAX_HELD = 20_000
_ROUNDS = 20


@dataclass(frozen=True)
class Boxed:
    """A descent, and what the bound needs: `pull` is the loss's pull less multipliers of this total size.

    `descent.atoms` times `shrink` lies inside the box.
    """

    descent: Descent
    pull: Tensor
    multipliers: float = 0.0
    shrink: float = 1.0


def check_box(shape: tuple[int, ...]) -> None:
    """Refuse an entry bound on more cells than can be checked."""
    if prod(shape) > MAX_CELLS:
        raise LimitError(
            f"max_abs is checked at every cell, and this tensor has {prod(shape):.3g}; the limit is "
            f"{MAX_CELLS:.0g}. Leave max_abs out and clip the predictions."
        )


def descend_in_box(objective: Objective, start: Atoms, effort: Effort, rng: np.random.Generator) -> Boxed:
    """Minimise `objective`, entry bound included.

    In the augmented Lagrangian, a cell that is held at the bound acts as a heavy extra observation whose
    value the multiplier shifts. So each round is a plain descent, and its pull has the multipliers in it.
    """
    design, bound = objective.design, objective.max_abs
    descent = descend(objective, start, effort, rng)
    if bound == np.inf or not isinstance(design, Completion):
        return Boxed(descent, design.pull(descent.residuals))
    cells, entries = largest_entries(descent.atoms, bound)
    if not len(cells):
        return Boxed(descent, design.pull(descent.residuals))

    held, multipliers, least = cells[:0], entries[:0], np.inf
    share = 2 / sum(design.shape)  # Several times what the data have to say about one entry.
    inner = replace(effort, rounds=4, seconds=effort.seconds / 40)
    for done in range(_ROUNDS):
        held, multipliers, signs = _active(held, multipliers, cells, entries)
        targets = signs * bound - multipliers / (2 * share)
        extended = Completion.of(
            np.vstack([design.pattern.coords, held]),
            np.concatenate([design.values, targets]),
            np.concatenate([design.shares, np.full(len(held), share)]),
            design.shape,
        )
        descent = descend(replace(objective, design=extended), descent.atoms, inner, rng)
        at_held = descent.atoms.at(held)
        multipliers = 2 * share * (at_held - targets)
        total = float(np.abs(multipliers).sum())
        slack = np.abs(multipliers) @ (bound - np.sign(multipliers) * at_held)
        pressing = multipliers * signs > 0  # A cell whose multiplier pushes it outward is let go.
        held, multipliers = held[pressing], multipliers[pressing]
        cells, entries = largest_entries(descent.atoms, bound)
        shrink = bound / np.abs(entries).max(initial=bound)
        fitted = design.measure(descent.atoms)
        value = objective.value(design.values - shrink * fitted, shrink * descent.atoms.mass)
        # Letting a cell go can overshoot, so the last round need not be the best.
        if value <= least * (1 + effort.gap):
            least, pull = value, extended.pull(descent.residuals)
            best = Boxed(replace(descent, residuals=design.values - fitted), pull, total, shrink)
        is_met = max(1 - shrink, abs(slack), descent.apparent_gap / 10) <= effort.gap
        if is_met or (descent.full and done >= 3):
            break
    return best


def _active(held: Ints, multipliers: Floats, cells: Ints, entries: Floats) -> tuple[Ints, Floats, Floats]:
    """The held cells and the offending ones together, with their multipliers and the side each is held to."""
    joined, first = np.unique(np.vstack([held, cells]), axis=0, return_index=True)
    signs = np.sign(np.concatenate([multipliers, entries]))
    return joined, np.concatenate([multipliers, np.zeros(len(cells))])[first], signs[first]


def largest_entries(atoms: Atoms, bound: float) -> tuple[Ints, Floats]:
    """The cells, (k, 3), whose entries pass `bound` in size, and those entries; of very many, the largest."""
    first, second, third = atoms.factors
    reach = np.linalg.norm(third, axis=1).max()

    def scan(fibres: slice) -> tuple[Ints, Floats]:
        rows, columns = np.divmod(np.arange(fibres.start, fibres.stop), len(second))
        products = first[rows] * atoms.weights * second[columns]
        suspects = np.flatnonzero(np.linalg.norm(products, axis=1) * reach > bound)
        values = (products[suspects] @ third.T).ravel()
        found = np.flatnonzero(np.abs(values) > bound)
        found = found[_largest(values[found])]
        return (suspects[found // len(third)] + fibres.start) * len(third) + found % len(third), values[found]

    keys, entries = np.zeros(0, np.int64), np.zeros(0)
    tasks = chunks(len(first) * len(second), 1 + (1 << 20) // max(len(third), len(atoms)))
    for batch in chunks(len(tasks), 32):
        parts = [(keys, entries), *parallel_map(scan, tasks[batch])]
        keys, entries = map(np.concatenate, zip(*parts, strict=True))
        kept = _largest(entries)
        keys, entries = keys[kept], entries[kept]
    return np.column_stack(np.unravel_index(keys, atoms.shape)), entries


def _largest(values: Floats) -> Ints | slice:
    return np.argpartition(-np.abs(values), _MAX_HELD)[:_MAX_HELD] if len(values) > _MAX_HELD else slice(None)
