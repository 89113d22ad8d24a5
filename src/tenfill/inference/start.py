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
from tenfill.graph.thinning import thinned
from tenfill.graph.wedges import WedgeGraph, squashed
from tenfill.model.likelihoods.real import Student
from tenfill.runtime.progress import advance

_AMPLE_WEDGES = 1000  # Per label. With as many, random guesses succeed too, and a short search will do.
_FEW_ROWS = 1 << 13  # A pass over fewer is mostly the interpreter's time.
_SIGNIFICANT = 1.15  # Times the energy that a rank-one term finds in pure noise.
_CLIP = 1.5  # Entries are held to this many times their root mean square, or guesses settle on a few rows.


@dataclass(frozen=True)
class _Effort:
    """How many guesses and eigenvectors, steps within the eigenvectors, and free steps."""

    width: int
    guided: int
    free: int


_QUICK, _GUIDED, _THOROUGH = _Effort(16, 0, 6), _Effort(16, 4, 2), _Effort(48, 16, 8)


def graph_start(layout: Layout, rank: int, rng: np.random.Generator, *, spare: bool = True) -> Factors:
    """Up to `rank` components that stand out in values of about unit size, roughly fitted.

    Where rows are ample, a sample of them serves, and one round is enough if `spare` random components
    are to follow. A fit without any can settle short of a component, so for it the search goes on.
    """
    shape, rows = layout.shape, layout.data.size
    ample = rows**2 > _AMPLE_WEDGES * prod(shape) or max(shape) <= 32
    sought = 0 if spare else rank
    wanted = max(np.sqrt(_AMPLE_WEDGES), 3 * sought) * np.sqrt(float(prod(shape)))
    layout = _sample(layout, max(wanted, _rows_to_fit(shape, sought)))
    model = Factors.zeros(shape, 0, layout.dtype)
    moments = thinned(layout.data, layout.data.size // _FEW_ROWS).moments
    if abs(moments.mean) > moments.deviation / 2:
        # The first term is then nearly constant. A search on few rows would give its labels mixed signs.
        model = Factors.of([np.ones((size, 1)) for size in shape], layout.dtype)
        model[0][:] = moments.mean
        _polish(layout, model, ample)
    is_full = rows * max(shape) >= prod(shape) or max(shape) <= 32
    efforts = [_THOROUGH] if not ample else [_QUICK] if is_full else [_GUIDED, _THOROUGH]
    rounds = 1 if ample and spare else 6
    for done in range(rounds if model.rank < rank else 0):
        advance("Starting", done / rounds)
        left = subtract(layout, model)
        for effort in efforts:
            if (found := _search(left, effort, rng)).rank:
                efforts = [effort]
                break
        else:
            break
        model = model.beside(found.select(slice(rank - model.rank)))
        if _polish(layout, model, ample) < 1e-6 or model.rank == rank:
            break
    return model


def random_components(
    shape: tuple[int, ...], rank: int, size: float, dtype: type, rng: np.random.Generator
) -> Factors:
    """Gaussian components whose sum has entries of about this `size`."""
    scale = (size / np.sqrt(max(rank, 1))) ** (1 / len(shape))
    return Factors.of([scale * rng.standard_normal((length, rank), np.float32) for length in shape], dtype)


def _rows_to_fit(shape: tuple[int, ...], rank: int) -> int:
    """The rows that settle components which are already roughly right."""
    return max(6 * max(rank, 5) * sum(shape), _FEW_ROWS)


def _sample(layout: Layout, rows: float) -> Layout:
    """At least that many rows. Sorting more than a third of them would cost more than it saves."""
    stride = int(layout.data.size // rows)
    return Layout.of(thinned(layout.data, stride), layout.dtype) if stride >= 3 else layout


def _polish(layout: Layout, model: Factors, ample: bool) -> float:
    """Fit the components together, and return about the variance that they leave.

    The ridge falls with that variance, as a prior's would. The tails are heavy, or a component
    would soon be spent on each outlier.
    """
    if ample:
        layout = _sample(layout, _rows_to_fit(layout.shape, model.rank))
    variance = 1.0
    for sweep in range(10):
        before = variance
        model.balance()
        for mode in range(len(model.shape)):
            squared = solve_rows(layout, model, mode, 2.0, Weighting(Student(tails=0.1), 1 / variance)).sum()
            variance = max(variance * float(squared) / layout.data.size, 1e-7)
        if ample and sweep and variance > 0.97 * before:
            break
    return variance


def _search(layout: Layout, effort: _Effort, rng: np.random.Generator) -> Factors:
    """The distinct significant rank-one terms of the layout's values, the strongest first."""
    sample = thinned(layout.data, layout.data.size // _FEW_ROWS).collect().values
    sizes = np.abs(sample[sample != 0])
    if not len(sizes):
        return Factors.zeros(layout.shape, 0, layout.dtype)
    scale = 2 * float(np.median(sizes))
    guides = {}
    if effort.guided:
        bounded = layout.data.transform(squashed, 0.0, 0.6 * scale)
        max_rows = int(effort.width**2 * prod(layout.shape) / layout.data.size) + _FEW_ROWS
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
