"""Rank-one terms, by power iteration on many guesses at once.

On few rows a guess must already overlap with a term to find it. The leading eigenvectors of each
mode's wedge graph hold that much of every term, even where no eigenvalue stands clear of the bulk.
So guesses are iterated first within those *guides*, and then freely.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Shard
from tenfill.backends.layout import Layout
from tenfill.backends.residuals import subtract
from tenfill.backends.vector.products import rank_one_sums
from tenfill.data.dataset import Dataset, Parts, pick
from tenfill.data.observations import Observations
from tenfill.graph.thinning import FEW_ROWS
from tenfill.graph.wedges import WedgeGraph, squashed

_SIGNIFICANT = 1.15  # Times the energy that a rank-one term finds in pure noise.
_ALIKE = 0.15  # A guess that overlaps so much with a better one may be on its way there.
_CLIP = 1.5  # Entries are held to this many times their root mean square, or guesses settle on a few rows.


@dataclass(frozen=True)
class Effort:
    """Steps within the guides and without, for some `guesses`.

    A guide is that many `vectors`, from about that many `wedges` a label. Where guides are sharp,
    the longest mode can follow the others without one.
    """

    guided: int
    free: int
    guesses: int = 16
    vectors: int = 16
    wedges: int = 4096
    skips_longest: bool = False


@dataclass(frozen=True)
class Residuals:
    """The `layout` of what a `model` leaves, with a `sample` of its values and a typical size of those.

    The layout's rows are those of `source`, or some of them. Guides are made from all.
    """

    layout: Layout
    source: Dataset
    model: Factors
    sample: Floats
    scale: float

    @staticmethod
    def of(layout: Layout, source: Dataset, few: Observations, model: Factors) -> "Residuals":
        """The residuals from `model`, given a `few` of the rows."""
        sample = few.values - model.values(few.coords) if model.rank else few.values
        sizes = np.abs(sample[sample != 0])
        scale = 2 * float(np.median(sizes)) if len(sizes) else 1.0
        return Residuals(subtract(layout, model), source, model, sample, scale)

    def guides(self, effort: Effort, rng: np.random.Generator) -> dict[int, Floats]:
        """The leading eigenvectors of each mode that has more labels than that."""
        shape = self.source.shape
        guides: dict[int, Floats] = {}
        if not effort.guided:
            return guides
        modes = sorted(
            (mode for mode, size in enumerate(shape) if size > effort.vectors), key=shape.__getitem__
        )
        share = (effort.wedges * prod(shape) / self.source.size + FEW_ROWS) / self.source.size
        for mode in modes[:-1] if effort.skips_longest else modes:
            rows = self.source.transform(_bounded_fibres, mode, share, self.model, 0.6 * self.scale)
            graph = WedgeGraph.of(rows, mode)
            guides[mode] = graph.spectrum(effort.vectors, rng, 6, graph.bethe_balance).vectors
        return guides


def least_energy(shape: tuple[int, ...]) -> float:
    """How many rows' worth of the squared values a term has to explain, to be more than noise."""
    return _SIGNIFICANT * float(np.sqrt(shape).sum()) ** 2


def significant_terms(residuals: Residuals, rng: np.random.Generator, effort: Effort) -> Factors:
    """The distinct significant rank-one terms of the residuals, the strongest first."""
    layout, scale, guides = residuals.layout, residuals.scale, residuals.guides(effort, rng)
    shards = [parts.derive(_squashed_shard, scale) for parts in layout.shards]
    guesses = Factors.zeros(layout.shape, effort.guesses, layout.dtype)
    guesses.stacked[:] = rng.standard_normal(guesses.stacked.shape, np.float32)
    for mode, vectors in guides.items():
        guesses[mode][:] = _normalised(vectors[:, :16] @ guesses[mode][:16])
    fading = (1 / (1 + np.arange(effort.vectors, dtype=np.float32) / 32))[:, None]
    for step in range(effort.guided + effort.free):
        # Modes without a guide go first, or their random entries would spoil the others'.
        for mode in sorted(range(len(layout.shape)), key=guides.__contains__):
            sums = label_sums(shards[mode], layout.shape[mode], _sums, guesses)
            better = sums[:, 0]
            if step < effort.guided and mode in guides:
                better = guides[mode] @ (fading * (guides[mode].T @ better))
            guesses[mode][:] = last = _normalised(better)
    linear = np.einsum("ir,ir->r", last, sums[:, 0], dtype=float)
    amounts = linear / np.maximum(np.einsum("ir,ir->r", last**2, sums[:, 1], dtype=float), 1e-30)
    guesses[0][:] *= (scale * amounts).astype(layout.dtype)
    energies, power = amounts * linear, np.mean(np.tanh(residuals.sample / scale) ** 2)
    significant = np.argsort(-energies)[: np.sum(energies > power * least_energy(layout.shape))]
    return distinct(guesses.select(significant))


def distinct(terms: Factors) -> Factors:
    """The terms without those that repeat an earlier one."""
    units = [
        matrix / np.maximum(norm, 1e-30) for matrix, norm in zip(terms.matrices, terms.norms, strict=True)
    ]
    overlap = np.abs(np.prod([unit.T @ unit for unit in units], axis=0))
    chosen: list[int] = []
    for term in range(terms.rank):
        if (overlap[term, chosen] < _ALIKE).all():
            chosen.append(term)
    return terms.select(chosen)


def label_sums(
    shards: Parts[Shard], labels: int, add: Callable[..., None], factors: Factors, *args: Any
) -> Floats:
    """Two sums for each label and column, (labels, 2, rank), from `add(shard, factors, out, *args)`."""
    sums: Floats = np.zeros((labels, 2, factors.rank), factors.dtype)
    for first, own in shards.map(_shard_sums, add, factors, args):
        sums[first : first + len(own)] += own
    return sums


def _shard_sums(
    shard: Shard, add: Callable[..., None], factors: Factors, args: tuple[Any, ...]
) -> tuple[int, Floats]:
    out: Floats = np.zeros((len(shard.bounds) - 1, 2, factors.table.shape[1]), factors.dtype)
    add(shard, factors, out, *args)
    return shard.first, out[:, :, : factors.rank]


def _sums(shard: Shard, guesses: Factors, out: Floats) -> None:
    rank_one_sums(guesses.table, shard.bounds, shard.rows, shard.values, out)


def _normalised(columns: Floats) -> Floats:
    """Columns scaled to a root mean square of one, then clipped."""
    size = np.sqrt(np.einsum("ir,ir->r", columns, columns) / len(columns))
    scaled = columns / np.where(size > 0, size, 1)
    return scaled.clip(-_CLIP, _CLIP, out=scaled)


def _bounded_fibres(
    part: Observations, mode: int, share: float, model: Factors, scale: float
) -> Observations:
    """The squashed residuals of a `share` of the fibres along `mode`, which hold as much of its wedges."""
    part = pick(part, share, [other for other in range(len(part.shape)) if other != mode])
    return squashed(part, model.values(part.coords) if model.rank else 0.0, scale)


def _squashed_shard(shard: Shard, scale: float) -> Shard:
    values = np.tanh(shard.values / scale)
    return shard._replace(
        values=values * np.sqrt(np.minimum(shard.weights, 1)) if len(shard.weights) else values
    )
