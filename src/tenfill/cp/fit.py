"""One CP model, from the start to the last sweep."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats
from tenfill.cp.als import Descent
from tenfill.cp.factors import Factors
from tenfill.cp.search import MAX_CHOSEN_RANK, Search, alive, filled
from tenfill.cp.start import graph_start
from tenfill.data.dataset import Dataset
from tenfill.data.layout import Layout
from tenfill.data.observations import Observations
from tenfill.runtime.progress import advance

_DEFAULT_RANK, _DEFAULT_ALPHA = 2, 0.1  # Where nothing is held out to choose by.
_NEARLY_EXACT = 1e-3  # A relative error below which single precision would become the limit.


@dataclass(frozen=True)
class Settings:
    """The parameters of `CPCompleter`, checked. A `dtype` of None means single precision while it suffices."""

    rank: int | None
    alpha: float | None
    nonneg: bool
    dtype: type | None
    graph: bool
    max_iter: int
    tol: float
    seed: int


@dataclass
class Progress:
    """All that a fit needs to go on.

    `predicted` is None until the sweeps on the training rows are over, and then holds their
    estimates of the held-out rows.
    """

    descent: Descent
    sweeps: int = 0
    predicted: Floats | None = None


def fit_cp(
    data: Dataset,
    split: tuple[Dataset, Observations] | None,
    settings: Settings,
    resume: Progress | None = None,
    keep: Callable[[Progress], None] = lambda _: None,
) -> Progress:
    """Fit values of unit size: on the training rows of `split` first, then on all of `data`.

    The two stages share `max_iter` sweeps. `keep` sees the progress after each, and a fit that
    is given it as `resume` ends exactly where this one does.
    """
    progress = resume
    if split is not None and (progress is None or progress.predicted is None):
        train, held = split
        layout = Layout.of(train, settings.dtype or np.float32)
        progress = progress or _begin(layout, held, settings)
        _sweep(progress, layout, settings, settings.max_iter * 3 // 4, keep)
        estimates = progress.descent.factors.values(held.coords)
        progress = Progress(
            progress.descent.afresh(estimates.dtype.type), progress.sweeps, estimates.astype(float)
        )
        del layout
    layout = Layout.of(
        data, progress.descent.factors.table.dtype.type if progress else settings.dtype or np.float32
    )
    progress = progress or _begin(layout, None, settings)
    _sweep(progress, layout, settings, settings.max_iter, keep)
    return progress


def _begin(layout: Layout, held: Observations | None, settings: Settings) -> Progress:
    rng, rank, alpha = np.random.default_rng(settings.seed), settings.rank, settings.alpha
    start = Factors.zeros(layout.shape, 0, layout.dtype)
    if settings.graph:
        start = graph_start(layout, rank or MAX_CHOSEN_RANK, rng)
    if held is not None and (rank is None or alpha is None):
        search = Search(layout, held, settings.nonneg, rng)
        best = search.best(start, rank, alpha)
        if best.error < _NEARLY_EXACT and settings.dtype is None:
            search = Search(Layout.of(layout.data, np.float64), held, settings.nonneg, rng)
            precise = Factors.of(alive(best.factors).matrices)
            best = search.best(precise, rank or precise.rank, alpha)
        kept = alive(best.factors)
        return Progress(
            Descent(kept if kept.rank and rank is None else best.factors, best.alpha, settings.nonneg)
        )
    factors = filled(
        start, rank or max(start.rank, _DEFAULT_RANK), 0.3 if start.rank else 1.0, settings.nonneg, rng
    )
    return Progress(Descent(factors, _DEFAULT_ALPHA if alpha is None else alpha, settings.nonneg))


def _sweep(
    progress: Progress, layout: Layout, settings: Settings, last: int, keep: Callable[[Progress], None]
) -> None:
    while progress.sweeps < last and not progress.descent.settled:
        exact = progress.descent.squared_error < _NEARLY_EXACT**2 * layout.data.size
        if exact and settings.dtype is None and progress.descent.factors.table.dtype != np.float64:
            progress.descent = progress.descent.afresh(np.float64)
        if progress.descent.factors.table.dtype != layout.dtype:
            layout = Layout.of(layout.data, np.float64)
        progress.descent.sweep(layout, settings.tol)
        progress.sweeps += 1
        keep(progress)
        advance("Fitting", progress.sweeps / settings.max_iter)
