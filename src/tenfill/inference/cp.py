"""One CP model, from the start to the last sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry, with_images
from tenfill.inference.als import Descent, mean_values, tied_modes
from tenfill.inference.search import MAX_CHOSEN_RANK, Search, alive, filled
from tenfill.inference.start import graph_start
from tenfill.model.unseen import with_mean_rows
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages

_DEFAULT_RANK, _DEFAULT_ALPHA = 2, 0.01  # Where nothing is held out to choose by.
_STAGE_SWEEPS = 10
_NEARLY_EXACT = 1e-3  # A relative error below which single precision would become the limit.


@dataclass(frozen=True)
class Settings:
    """The parameters of `CPCompleter`, checked. A `dtype` of None is float32 while that suffices."""

    rank: int | None
    alpha: float | None
    nonneg: bool
    dtype: type | None
    graph: bool
    max_iter: int
    tol: float
    seed: int
    symmetry: Symmetry

    def descent(self, factors: Factors, alpha: float) -> Descent:
        """A descent from these factors."""
        return Descent(factors, alpha, self.nonneg, tied_modes(self.symmetry))

    def images(self, data: Dataset) -> Dataset:
        """The rows under every swap."""
        return data if len(self.symmetry.swaps) == 1 else data.transform(with_images, self.symmetry)


@dataclass
class Progress:
    """A descent and the sweeps that it has had."""

    descent: Descent
    sweeps: int = 0


def fit_cp(
    data: Dataset, split: tuple[Dataset, Observations] | None, settings: Settings, stages: Stages
) -> tuple[Progress, Floats | None]:
    """Fit values of unit size: on the training rows of `split` first, then on all of `data`.

    The two share `max_iter` sweeps. Also returns the estimates of the held-out rows, from between them.
    """
    train, held = split or (data, None)
    train = settings.images(train)
    layouts = cache(partial(Layout.of, train))
    progress = stages.run(lambda: _begin(layouts, held, settings, stages))
    predicted = None
    if held is not None:
        progress = _sweep(progress, layouts, settings, settings.max_iter * 3 // 4, stages)
        factors = with_mean_rows(progress.descent.factors, train.counts)
        predicted = mean_values(factors, settings.symmetry, held.coords).astype(float)
        progress.descent = settings.descent(factors, progress.descent.alpha)
        layouts = cache(partial(Layout.of, settings.images(data)))
    return _sweep(progress, layouts, settings, settings.max_iter, stages), predicted


def _begin(
    layouts: Callable[[type], Layout], held: Observations | None, settings: Settings, stages: Stages
) -> Progress:
    layout = layouts(settings.dtype or np.float32)
    rng, rank, alpha = np.random.default_rng(settings.seed), settings.rank, settings.alpha
    start = Factors.zeros(layout.shape, 0, layout.dtype)
    if settings.graph:
        own = np.random.default_rng([settings.seed, 1])
        start = stages.run(partial(graph_start, layout, rank or MAX_CHOSEN_RANK, own, spare=rank is None))
    if held is not None and (rank is None or alpha is None):
        search = Search(layout, held, settings.nonneg, settings.symmetry, rng, stages)
        best = search.best(start, rank, alpha)
        if best.error < _NEARLY_EXACT and settings.dtype is None:
            search = Search(layouts(np.float64), held, settings.nonneg, settings.symmetry, rng, stages)
            precise = Factors.of(alive(best.factors).matrices)
            best = search.best(precise, rank or precise.rank, alpha)
        kept = alive(best.factors)
        return Progress(settings.descent(kept if kept.rank and rank is None else best.factors, best.alpha))
    factors = filled(
        start, rank or max(start.rank, _DEFAULT_RANK), 0.3 if start.rank else 1.0, settings.nonneg, rng
    )
    return Progress(settings.descent(factors, _DEFAULT_ALPHA if alpha is None else alpha))


def _sweep(
    progress: Progress, layouts: Callable[[type], Layout], settings: Settings, last: int, stages: Stages
) -> Progress:
    """Sweep until the descent settles or has had `last` sweeps."""

    def stage(progress: Progress) -> Progress:
        for _ in range(min(_STAGE_SWEEPS, last - progress.sweeps)):
            exact = (
                progress.descent.squared_error < _NEARLY_EXACT**2 * layouts(progress.descent.dtype).data.size
            )
            if exact and settings.dtype is None and progress.descent.dtype is np.float32:
                progress.descent = progress.descent.afresh(np.float64)
            progress.descent.sweep(layouts(progress.descent.dtype), settings.tol)
            progress.sweeps += 1
            advance("Fitting", progress.sweeps / settings.max_iter)
            if progress.descent.settled:
                break
        return progress

    return stages.repeat(progress, stage, lambda state: state.sweeps >= last or state.descent.settled)
