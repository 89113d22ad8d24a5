"""Seeded tables with holes, which cross kinds of value, spreads of label size, patterns and sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

from tenfill.arrays import Bools, Floats, Ints

# Each kind of value, from a signal of unit variance, each cell's size, and the noise's deviation.
KINDS: dict[str, Callable[[Generator, Floats, Floats, Floats], Floats]] = {
    "real": lambda rng, signal, size, noise: size * rng.normal(rng.choice([0, 5]) + signal, noise),
    "skewed": lambda rng, signal, size, noise: size * rng.lognormal(0.8 * signal, noise.clip(0, 1)),
    "zeros": lambda rng, signal, size, noise: size * rng.normal(signal - rng.random(), noise).clip(0) ** 1.5,
    "claims": lambda rng, signal, size, noise: (
        size * rng.lognormal(0.5 * signal, noise.clip(0, 1)) * np.where(rng.random(len(size)) < 0.02, 30, 1)
    ),
    "sparse counts": lambda rng, signal, size, noise: 1.0 * rng.poisson(0.3 * size * np.exp(0.8 * signal)),
    "large counts": lambda rng, signal, size, noise: (
        1.0 * rng.poisson(100 * size * rng.lognormal(0.5 * signal, 0.3 * noise.clip(0, 3)))
    ),
    "binary": lambda rng, signal, size, noise: (
        1.0 * (rng.random(len(size)) < expit(2 * signal - rng.uniform(0, 3) + _tilt(size)))
    ),
    "ratings": lambda rng, signal, size, noise: (
        rng.normal(rng.uniform(3.5, 5) + 0.7 * signal + _tilt(size) / 3, noise).round().clip(1, 5)
    ),
}
# The sizes of one mode's labels.
SPREADS: dict[str, Callable[[Generator, int], Floats]] = {
    "even": lambda rng, count: np.ones(count),
    "one outsized": lambda rng, count: np.where(rng.permutation(count) == 0, rng.choice([20, 1000]), 1.0),
    "lognormal": lambda rng, count: rng.lognormal(0, 1.5, count),
    "nine orders": lambda rng, count: rng.permutation(np.logspace(0, 9, count)),
}
HOLES = ("cells", "runs", "fibres", "slices", "new labels", "blocks", "mixture")


@dataclass(frozen=True)
class Scenario:
    """The `values` at `coords`, of which the `hidden` ones are wanted. The last mode may be in order.

    `large` marks the cells of the largest tenth of the labels, where labels differ in size.
    """

    seed: int
    kind: str
    spread: str
    holes: str
    coords: Ints
    values: Floats
    hidden: Bools
    large: Bools
    is_ordered: bool

    @property
    def table(self) -> pl.DataFrame:
        """As a user holds it: a column for each mode, and the values with their holes."""
        modes = {f"m{mode}": column for mode, column in enumerate(self.coords.T)}
        return pl.DataFrame({**modes, "value": np.where(self.hidden, np.nan, self.values)}).fill_nan(None)

    @property
    def ordered(self) -> list[str] | None:
        """The estimators' parameter of this name."""
        return [f"m{self.coords.shape[1] - 1}"] if self.is_ordered else None

    def __str__(self) -> str:
        shape, rows = " x ".join(map(str, self.coords.max(axis=0) + 1)), (~self.hidden).sum()
        return f"{self.kind}, {self.spread}, {self.holes}, {shape}, {rows:,} rows"


def scenario(seed: int) -> Scenario:
    """The same scenario for the same seed. Consecutive seeds go through the kinds and the holes in turn."""
    rng = np.random.default_rng(seed)
    kind, holes = list(KINDS)[seed % len(KINDS)], HOLES[seed % len(HOLES)]
    spread = str(rng.choice(list(SPREADS)))
    cells = np.exp(rng.uniform(np.log(30), np.log(30_000 if rng.random() < 0.1 else 6000)))
    shares = rng.dirichlet(np.full(rng.integers(2, 4 if cells < 100 else 5), 8.0))
    shape = tuple(np.maximum(np.round(cells**shares), 3).astype(int))
    is_ordered = holes in ("runs", "slices", "mixture") or rng.random() < 0.25
    if is_ordered:
        shape = tuple(sorted(shape))
    coords = np.indices(shape).reshape(len(shape), -1).T
    sized = rng.integers(len(shape) - is_ordered)
    sizes = SPREADS[spread](rng, shape[sized])
    noise = rng.choice([0.1, 0.3, 0.7]) * rng.lognormal(0, rng.choice([0, 0.5]), shape[0])[coords[:, 0]]
    values = KINDS[kind](rng, _signal(rng, coords, is_ordered), sizes[coords[:, sized]], noise)
    hidden = np.zeros(len(coords), bool)
    while hidden.sum() < 3 or (~hidden).sum() < 20 * min(1, len(coords) / 40):
        hidden = _holes(rng, holes, shape).ravel()
    large = ((sizes >= np.quantile(sizes, 0.9)) & (sizes > sizes.min()))[coords[:, sized]]
    return Scenario(seed, kind, spread, holes, coords, values, hidden, large, is_ordered)


def _tilt(size: Floats) -> Floats:
    """What a label's size does to values whose range is fixed."""
    return np.log(size / np.median(size)).clip(-3, 3)


def _signal(rng: Generator, coords: Ints, is_ordered: bool) -> Floats:
    """Label effects and a few components, which wander along an ordered mode."""
    rank, rows = rng.integers(1, 4), []
    for mode, codes in enumerate(coords.T):
        factor = rng.standard_normal((codes.max() + 1, rank + 1))
        if is_ordered and mode == coords.shape[1] - 1:
            for step in range(1, len(factor)):
                factor[step] = 0.9 * factor[step - 1] + np.sqrt(1 - 0.9**2) * factor[step]
        rows.append(factor[codes])
    effects, components = np.sum(rows, axis=0)[:, 0], np.prod(rows, axis=0)[:, 1:].sum(axis=1)
    signal = effects / effects.std() + rng.choice([0.3, 1, 2]) * components / components.std()
    return ((signal - signal.mean()) / signal.std()).clip(-4, 4)


def _holes(rng: Generator, pattern: str, shape: tuple[int, ...]) -> Bools:
    def some(share: float, *modes: int) -> Bools:
        sizes = [size if mode in modes else 1 for mode, size in enumerate(shape)]
        return np.broadcast_to(rng.random(sizes) < share, shape)

    modes, last = range(len(shape)), len(shape) - 1
    if pattern == "cells":
        return some(rng.choice([0.1, 0.3, 0.6]), *modes)
    if pattern == "runs":
        length = max(2, shape[-1] // rng.integers(4, 10))
        starts = some(0.2 / length, *modes)
        return np.any([np.roll(starts, step, axis=-1) for step in range(length)], axis=0)
    if pattern == "fibres":
        return some(0.2, *rng.permutation(len(shape))[1:])
    if pattern == "slices":
        return some(0.15, last)
    if pattern == "new labels":
        return some(0.15, rng.integers(len(shape)))
    if pattern == "blocks":
        first, second = rng.permutation(len(shape))[:2]
        return some(0.45, first) & some(0.45, second)
    return some(0.1, *modes) | _holes(rng, str(rng.choice(HOLES[1:-1])), shape)
