"""The graph start: components found from so few observations that random starts find nothing.

Each round searches for rank-one terms in what the earlier ones leave, which is an easier problem, and
fits all the terms together. Where rows are ample, a sample of them serves, whose size the shape sets.
Where they are scarce, a search that finds nothing is followed by a harder one.

Rows are counted against the root of the number of cells. That ratio, the *reach*, is about the
highest rank that a plain search finds, and its square is the number of a label's wedges.
"""

from collections.abc import Callable
from functools import partial
from math import prod, sqrt

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.interface import Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.solver import solve_rows
from tenfill.data.dataset import Dataset
from tenfill.graph.guesses import Effort, Residuals, least_energy, significant_terms
from tenfill.graph.magnitudes import MAX_COMPONENTS, terms_by_magnitude
from tenfill.graph.thinning import FEW_ROWS, thinned
from tenfill.model.likelihoods.real import Student
from tenfill.runtime.progress import advance

Search = Callable[[Residuals, np.random.Generator], Factors]

_AMPLE = 32  # The reach from which a sample of the rows serves.
_SCARCE = 10  # Below this reach, a wide search is worth its cost, which is that of three narrow ones.
_ROUNDS = 8
_UNGUIDED = partial(significant_terms, effort=Effort(guided=0, free=6))
_BRIEF = partial(significant_terms, effort=Effort(guided=4, free=2, wedges=256, skips_longest=True))
_NARROW = partial(significant_terms, effort=Effort(guided=8, free=8))
_WIDE = partial(significant_terms, effort=Effort(guided=16, free=8, width=48))


def graph_start(layout: Layout, rank: int, rng: np.random.Generator, *, spare: bool = True) -> Factors:
    """Up to `rank` components that stand out in values of about unit size, roughly fitted.

    Where random starts succeed too, one round is enough if `spare` random components are to follow.
    A fit without any can settle short of a component, so for it the search goes on.
    """
    shape, rows = layout.shape, layout.data.size
    root, fibres = sqrt(prod(shape)), prod(shape) / max(shape)
    if rows < _AMPLE * root and max(shape) > 32:
        return _grown(layout, layout.data, rank, _searches(shape, rows), _ROUNDS, rng)
    # Random guesses succeed from about a row for each fibre of the longest mode.
    easy = rows >= fibres or max(shape) <= 32
    # Enough for a dozen equal components, and for one with a fortieth of the variance to be significant.
    wanted = max(12 * root, 40 * least_energy(shape), FEW_ROWS) * (1 if spare else max(1, rank / 8))
    guided = min(rows, wanted) < fibres and max(shape) > 32
    # Wedges fall with the square of the share of rows that is kept, so guides are made from more.
    source = thinned(layout.data, 4 * wanted if guided else wanted)
    sample = _sample(layout, source, wanted)
    model = _grown(
        sample, source, rank, [_BRIEF if guided else _UNGUIDED], 1 if easy and spare else _ROUNDS, rng
    )
    if model.rank or easy:
        return model
    return _grown(_sample(layout, source, source.size), source, rank, [_NARROW], _ROUNDS, rng)


def random_components(
    shape: tuple[int, ...], rank: int, size: float, dtype: type, rng: np.random.Generator
) -> Factors:
    """Gaussian components whose sum has entries of about this `size`."""
    scale = (size / np.sqrt(max(rank, 1))) ** (1 / len(shape))
    return Factors.of([scale * rng.standard_normal((length, rank), np.float32) for length in shape], dtype)


def _searches(shape: tuple[int, ...], rows: int) -> list[Search]:
    """The searches that could succeed on scarce rows, the cheapest first."""
    reach = rows / sqrt(prod(shape))
    if rows < 2 * least_energy(shape):  # Only a term that holds most of the variance would be significant.
        return [_UNGUIDED] if rows > least_energy(shape) else []
    searches: list[Search] = [_NARROW]
    if len(shape) > 2 and rows > FEW_ROWS and reach < MAX_COMPONENTS:
        searches.append(partial(terms_by_magnitude, fewest=max(2, reach / 2)))
    if reach < _SCARCE:
        searches.append(_WIDE)
    return searches


def _grown(
    layout: Layout, source: Dataset, rank: int, searches: list[Search], rounds: int, rng: np.random.Generator
) -> Factors:
    """What some `rounds` find in a layout whose rows are those of `source`, or a sample of them."""
    model = Factors.zeros(layout.shape, 0, layout.dtype)
    moments = thinned(layout.data, FEW_ROWS).moments
    if abs(moments.mean) > moments.deviation / 2:
        # The first term is then nearly constant. A search on few rows would give its labels mixed signs.
        model = Factors.of([np.ones((size, 1)) for size in layout.shape], layout.dtype)
        model[0][:] = moments.mean
        _polish(layout, model)
    hardest = len(searches)
    for done in range(rounds if model.rank < rank and searches else 0):
        advance("Starting", done / rounds)
        residuals = Residuals.of(layout, source, model)
        for tried, search in enumerate(searches[:hardest], 1):
            if (found := search(residuals, rng)).rank:
                # What is left is easier than this, unless it is weaker.
                hardest = tried + 1
                break
        else:
            break
        model = model.beside(found.select(slice(rank - model.rank)))
        if _polish(layout, model) < 1e-6 or model.rank == rank:
            break
    return model


def _sample(layout: Layout, source: Dataset, rows: float) -> Layout:
    """That many rows of `source` or more, sorted. It is the `layout`'s data, or a sample of those."""
    sample = thinned(source, rows)
    return layout if sample is layout.data else Layout.of(sample, layout.dtype)


def _polish(layout: Layout, model: Factors) -> float:
    """Fit the components together, and return about the variance that they leave.

    The ridge falls with that variance, as a prior's would. The tails are heavy, or a component
    would soon be spent on each outlier. They are roughly right, so six rows for each number will do.
    """
    layout = _sample(layout, layout.data, max(6 * max(model.rank, 5) * sum(layout.shape), FEW_ROWS))
    variance = 1.0
    for sweep in range(10):
        before = variance
        model.balance()
        for mode in range(len(model.shape)):
            squared = solve_rows(layout, model, mode, 2.0, Weighting(Student(tails=0.1), 1 / variance)).sum()
            variance = max(variance * float(squared) / layout.data.size, 1e-7)
        if sweep and variance > 0.98 * before:
            break
    return variance
