"""The graph start: components found from so few observations that random starts find nothing.

Power iteration for a rank-one term needs a first guess that already overlaps with it. The leading
eigenvectors of each mode's wedge graph hold that much of every component, even where no
eigenvalue stands clear of the bulk. So many guesses are iterated at once, first within those
eigenvectors and then freely. The ones that explain more than noise could are kept and fitted,
and the search is repeated on what they leave, which is an easier problem.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Shard, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.residuals import subtract
from tenfill.backends.solver import solve_rows
from tenfill.backends.vector.products import rank_one_sums
from tenfill.graph.wedges import WedgeGraph, squashed
from tenfill.model.likelihoods.real import Student
from tenfill.runtime.progress import advance

_AMPLE_WEDGES = 4000  # Per label. With as many, random starts succeed too, and a short search will do.
_SIGNIFICANT = 1.15  # Times the energy that a rank-one term finds in pure noise.
_CLIP = 1.5  # Entries are held to this many times their root mean square, or guesses settle on a few rows.


@dataclass(frozen=True)
class _Effort:
    """How many guesses and eigenvectors, steps within the eigenvectors, free steps, and rounds."""

    width: int
    guided: int
    free: int
    rounds: int


def graph_start(layout: Layout, rank: int, rng: np.random.Generator, *, spare: bool = True) -> Factors:
    """Up to `rank` components that stand out in values of about unit size, roughly fitted.

    Where rows are ample, one round is enough if `spare` random components are to follow. A fit
    without any can settle short of a component, so for it the search goes on.
    """
    wedges = layout.data.size**2 / prod(layout.shape)
    easy = wedges > _AMPLE_WEDGES or max(layout.shape) <= 32
    effort = _Effort(16, 3, 3, 1 if spare else 4) if easy else _Effort(48, 16, 8, 6)
    max_rows = int(layout.data.size * min(1, np.sqrt(_AMPLE_WEDGES / wedges))) + 10_000
    model = Factors.zeros(layout.shape, 0, layout.dtype)
    moments = layout.data.moments
    if abs(moments.mean) > moments.deviation / 2:
        # The first term is then nearly constant. A search on few rows would give its labels mixed signs.
        model = Factors.of([np.ones((size, 1)) for size in layout.shape], layout.dtype)
        model[0][:] = moments.mean
        _polish(layout, model)
    for done in range(effort.rounds if model.rank < rank else 0):
        advance("Starting", done / effort.rounds)
        found = _search(subtract(layout, model), effort, max_rows, rng)
        if not found.rank:
            break
        model = model.beside(found.select(slice(rank - model.rank)))
        error = _polish(layout, model)
        if model.rank == rank or error < 1e-6:
            break
    return model


def random_components(
    shape: tuple[int, ...], rank: int, size: float, dtype: type, rng: np.random.Generator
) -> Factors:
    """Gaussian components whose sum has entries of about this `size`."""
    scale = (size / np.sqrt(max(rank, 1))) ** (1 / len(shape))
    return Factors.of([scale * rng.standard_normal((length, rank), np.float32) for length in shape], dtype)


def _polish(layout: Layout, model: Factors) -> float:
    """Fit the components together, and return about the variance that they leave.

    The ridge falls with that variance, as a prior's would. The tails are heavy, or a component
    would soon be spent on each outlier.
    """
    variance = 1.0
    for _ in range(10):
        model.balance()
        for mode in range(len(model.shape)):
            squared = solve_rows(layout, model, mode, 2.0, Weighting(Student(tails=0.1), 1 / variance)).sum()
            variance = max(variance * float(squared) / layout.data.size, 1e-7)
    return variance


def _search(layout: Layout, effort: _Effort, max_rows: int, rng: np.random.Generator) -> Factors:
    """The distinct significant rank-one terms of the layout's values, the strongest first."""
    sample = layout.data.sample(20_000).values
    sizes = np.abs(sample[sample != 0])
    if not len(sizes):
        return Factors.zeros(layout.shape, 0, layout.dtype)
    scale = 2 * float(np.median(sizes))
    bounded = layout.data.transform(squashed, 0.0, 0.6 * scale)
    # A mode no longer than the search is wide needs no guide.
    guides = {
        mode: WedgeGraph.of(bounded, mode, max_rows).spectrum(effort.width, rng, steps=6).vectors
        for mode, size in enumerate(layout.shape)
        if size > effort.width
    }
    fading = (1 / (1 + np.arange(effort.width, dtype=np.float32) / 32))[:, None]
    shards = [parts.derive(_squashed_shard, scale) for parts in layout.shards]
    guesses = random_components(layout.shape, effort.width, np.sqrt(effort.width), layout.dtype, rng)
    for mode, vectors in guides.items():
        guesses[mode][:] = _normalised(vectors[:, :16] @ guesses[mode][:16])
    for step in range(effort.guided + effort.free):
        for mode, parts in enumerate(shards):
            sums = np.zeros((layout.shape[mode], 2, effort.width), layout.dtype)
            for first, partial in parts.map(_sums, guesses):
                sums[first : first + len(partial)] += partial
            better = sums[:, 0]
            if step < effort.guided and mode in guides:
                better = guides[mode] @ (fading * (guides[mode].T @ better))
            guesses[mode][:] = last = _normalised(better)
    linear = np.einsum("ir,ir->r", last, sums[:, 0], dtype=float)
    amounts = linear / np.maximum(np.einsum("ir,ir->r", last**2, sums[:, 1], dtype=float), 1e-30)
    noise = np.mean(np.tanh(sample / scale) ** 2) * np.sqrt(layout.shape).sum() ** 2
    chosen = _distinct(guesses, amounts * linear / noise)
    found = guesses.select(chosen)
    found[0][:] *= (scale * amounts[chosen]).astype(layout.dtype)
    return found


def _normalised(columns: Floats) -> Floats:
    """Columns scaled to a root mean square of one, then clipped."""
    size = np.sqrt(np.einsum("ir,ir->r", columns, columns) / len(columns))
    scaled = columns / np.where(size > 0, size, 1)
    return np.clip(scaled, -_CLIP, _CLIP, out=scaled)


def _distinct(guesses: Factors, scores: Floats) -> list[int]:
    """The significant guesses, best first, without those that repeat a better one."""
    units = [
        matrix / np.maximum(norm, 1e-30) for matrix, norm in zip(guesses.matrices, guesses.norms, strict=True)
    ]
    overlap = np.abs(np.prod([unit.T @ unit for unit in units], axis=0))
    chosen: list[int] = []
    for guess in np.argsort(-scores)[: (scores > _SIGNIFICANT).sum()]:
        if (overlap[guess, chosen] < 0.3).all():
            chosen.append(int(guess))
    return chosen


def _squashed_shard(shard: Shard, scale: float) -> Shard:
    values = np.tanh(shard.values / scale)
    return shard._replace(
        values=values * np.sqrt(np.minimum(shard.weights, 1)) if len(shard.weights) else values
    )


def _sums(shard: Shard, guesses: Factors) -> tuple[int, Floats]:
    out: Floats = np.zeros((len(shard.bounds) - 1, 2, guesses.table.shape[1]), guesses.dtype)
    rank_one_sums(guesses.table, shard.bounds, shard.rows, shard.values, out)
    return shard.first, out[:, :, : guesses.rank]
