"""The graph start: components found from so few observations that random starts find nothing.

Each round searches for rank-one terms in what the earlier ones leave, which is an easier problem, and
fits all the terms together. Where rows are ample, a sample of them serves, whose size the shape sets.
Where they are scarce, a search that finds nothing is followed by a harder one.

Rows are counted against the root of the number of cells. That ratio, the *reach*, is about the
highest rank that a plain search finds, and its square is the number of a label's wedges.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod, sqrt

import numpy as np

from tenfill.backends.factors import Factors
from tenfill.backends.interface import Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.solver import solve_rows
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.graph.guesses import Effort, Residuals, least_energy, significant_terms
from tenfill.graph.magnitudes import MAX_COMPONENTS, terms_by_magnitude
from tenfill.graph.thinning import FEW_ROWS, thinned
from tenfill.model.likelihoods.real import Student
from tenfill.runtime.progress import advance

Search = Callable[[Residuals, np.random.Generator], Factors]

_AMPLE = 32  # The reach from which a sample of the rows serves.
_SCARCE = 10  # Below this reach, a wide search is worth its cost, which is that of three narrow ones.
_UNGUIDED = partial(significant_terms, effort=Effort(guided=0, free=6))
_NARROW = partial(significant_terms, effort=Effort(guided=8, free=8))
_WIDE = partial(significant_terms, effort=Effort(guided=16, free=8, guesses=48, vectors=48))


@dataclass(frozen=True)
class _Plan:
    """The searches of a round, cheapest first; the most rounds; and the most sweeps that follow each."""

    searches: list[Search]
    rounds: int = 8
    sweeps: int = 10


def graph_start(layout: Layout, rank: int, rng: np.random.Generator, *, spare: bool = True) -> Factors:
    """Up to `rank` components that stand out in values of about unit size, roughly fitted.

    Where random starts succeed too, one round is enough if `spare` random components are to follow.
    A fit without any can settle short of a component, so for it the search goes on.
    """
    shape, rows = layout.shape, layout.data.size
    # Random guesses succeed from about a row for each fibre of the second longest mode, and on short modes.
    root, fibres = sqrt(prod(shape)), prod(shape) / sorted(shape)[-2] if max(shape) > 32 else 0
    if fibres and rows < _AMPLE * root:
        source = thinned(layout.data, rows)
        return _grown(_sorted(source, layout), source, rank, _Plan(_searches(shape, rows)), rng)
    if len(shape) == 2 and not spare:  # On ample rows a matrix has no false minima, and no slow beginning.
        return Factors.zeros(shape, 0, layout.dtype)
    # The rows in which this many equal components are within reach, significant, and found unguided.
    sought, easy = 8 if spare else max(rank, 4), rows >= fibres
    to_reach, to_test = max(sought, 12) * root, max(3 * sought * least_energy(shape), FEW_ROWS)
    to_guess = fibres * sought / 4
    if easy and to_guess <= 2 * max(to_reach, to_test):
        source = thinned(layout.data, max(to_reach, to_test, to_guess))
        # Unless it is on a sample, polishing costs more than the sweeps of the fit itself.
        plan = _Plan([_UNGUIDED], sweeps=3 if source.size == rows else _Plan.sweeps)
        sample = _sorted(source, layout)
    else:  # Wedges fall with the square of the share of rows that is kept, so guides are made from more.
        source = thinned(layout.data, max(4 * to_reach, to_test))
        brief = Effort(guided=4, free=2, guesses=32, wedges=4 * max(sought, 8) ** 2, skips_longest=True)
        plan = _Plan([partial(significant_terms, effort=brief)])
        sample = _sorted(thinned(source, to_test), layout)
    model = _grown(sample, source, rank, replace(plan, rounds=1) if easy and spare else plan, rng)
    if model.rank or easy:
        return model
    return _grown(_sorted(source, layout), source, rank, _Plan([_NARROW]), rng)


def random_components(
    shape: tuple[int, ...], rank: int, size: float, dtype: type, rng: np.random.Generator
) -> Factors:
    """Gaussian components whose sum has entries of about this `size`."""
    scale = (size / np.sqrt(max(rank, 1))) ** (1 / len(shape))
    return Factors.of([scale * rng.standard_normal((length, rank), np.float32) for length in shape], dtype)


def _searches(shape: tuple[int, ...], rows: int) -> list[Search]:
    """The searches that could succeed on scarce rows."""
    reach = rows / sqrt(prod(shape))
    if rows < 2 * least_energy(shape):  # Only a term that holds most of the variance would be significant.
        return [_UNGUIDED] if rows > least_energy(shape) else []
    searches: list[Search] = [_NARROW]
    if len(shape) > 2 and rows > FEW_ROWS and reach < MAX_COMPONENTS:
        searches.append(partial(terms_by_magnitude, fewest=max(2, reach / 2)))
    if reach < _SCARCE:
        searches.append(_WIDE)
    return searches


def _grown(layout: Layout, source: Dataset, rank: int, plan: _Plan, rng: np.random.Generator) -> Factors:
    """What the rounds find in a layout whose rows are those of `source`, or a sample of them."""
    model = Factors.zeros(layout.shape, 0, layout.dtype)
    few = LocalDataset(thinned(layout.data, FEW_ROWS).collect())
    moments = few.moments
    if abs(moments.mean) > moments.deviation / 2:
        # The first term is then nearly constant. A search on few rows would give its labels mixed signs.
        model = Factors.of([np.ones((size, 1)) for size in layout.shape], layout.dtype)
        model[0][:] = moments.mean
        _polish(layout, model, plan.sweeps)
    hardest = len(plan.searches)
    for done in range(plan.rounds if model.rank < rank and plan.searches else 0):
        advance("Starting", done / plan.rounds)
        residuals = Residuals.of(layout, source, few.observations, model)
        for tried, search in enumerate(plan.searches[:hardest], 1):
            if (found := search(residuals, rng)).rank:
                # What is left is an easier problem unless it is far weaker, which its magnitudes would show.
                hardest = max(tried, 2)
                break
        else:
            break
        model = model.beside(found.select(slice(rank - model.rank)))
        if _polish(layout, model, plan.sweeps) < 1e-6 or model.rank == rank:
            break
    return model


def _sorted(data: Dataset, known: Layout) -> Layout:
    """The layout of `data`, which may be the `known` one."""
    return known if data is known.data else Layout.of(data, known.dtype)


def _polish(layout: Layout, model: Factors, sweeps: int) -> float:
    """Fit the components together, and return about the variance that they leave."""
    # They are roughly right, so six rows for each of their numbers will do.
    rows = max(6 * max(model.rank, 5) * sum(layout.shape), FEW_ROWS)
    sample, variance = _sorted(thinned(layout.data, rows), layout), 1.0
    for done in range(sweeps):
        before, variance = variance, _sweep(sample, model, variance)
        if done and variance > 0.98 * before:
            break
    # Or the next search would take the sample's errors, and its rare labels, for components.
    return variance if sample is layout else _sweep(layout, model, variance)


def _sweep(layout: Layout, model: Factors, variance: float) -> float:
    """Solve for every mode, and return the new variance of the noise.

    The ridge falls with that variance, as a prior's would. The tails are heavy, or a component
    would soon be spent on each outlier.
    """
    model.balance()
    for mode in range(len(model.shape)):
        squared = solve_rows(layout, model, mode, 2.0, Weighting(Student(tails=0.1), 1 / variance)).sum()
        variance = max(variance * float(squared) / layout.data.size, 1e-7)
    return variance
