"""What the experts said of held-out rows, and the weights and the trials that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.series.blend import blend, mixed, widths
from tenfill.series.experts import FORMS
from tenfill.series.grid import BEYOND, KINDS, UNSEEN, Frame
from tenfill.series.model import Surface, surface_of
from tenfill.series.panel import BASELINES, EXPERTS, Panel, Weighing
from tenfill.series.timeline import Timeline
from tenfill.validation.report import Trial

_BLOCKS = 24  # Of time, within which errors run together.
_TELLING_ERRORS = 25  # Independent ones, from which on the forecasts that were tried count in full.
_DECISIVE = 10  # A series whose errors are more times the usual ones counts as if they were that many.
# The factors' share at each kind of step. They are tried only where the process is in doubt, and their final
# fit has more sweeps than a fold's; but they know no trend.
_SHARES, _OUTDONE_SHARE = (0.75, 1 / 3, 0.1), 0.97
# The experts' weights at each kind of step, beforehand.
_PRIORS = np.array([[0.4, 0.4, 0, 0.2, 0, 0], [0.5, 0.5, 0, 0, 0, 0], [0.5, 0.5, 0, 0, 0, 0]])


@dataclass(frozen=True)
class Fold:
    """The `panel` of the `values` that were left of a `frame`, when the rows `held`, at `steps`, were taken.

    `theirs` are the factors' means, spreads and credits at those rows, (forms, 3, n), if they were tried.
    """

    train: Dataset
    held: Observations
    steps: Ints
    frame: Frame
    values: Floats
    panel: Panel
    theirs: Floats | None = None

    @property
    def cells(self) -> tuple[Ints, Ints]:
        """The row and the column of each held-out row."""
        return self.frame.rows(self.held.coords[:, :-1]), self.steps - self.frame.first

    def surface(self, mean: Floats, spread: Floats, timeline: Timeline) -> Surface:
        """The surface of these estimates of the holes, as far as the held-out rows need it."""
        if not np.isnan(self.values[self.cells]).all():
            return surface_of(self.frame, self.values, self.panel.kinds, mean, spread, timeline)
        return Surface(self.frame, self.panel.kinds, mean, spread, self.values)


@dataclass(frozen=True)
class _Errors:
    """The `errors`, (k, n), of some estimates of held-out rows of these `kinds`, `series` and `steps`."""

    errors: Floats
    kinds: Ints
    series: Ints
    steps: Ints

    def weights(self, kind: int, prior: Floats, chosen: Bools | bool) -> Floats:
        """The blend for one kind, from the `chosen` rows. Large series count for more, up to a point."""
        if not len(rows := np.flatnonzero((self.kinds == kind) & chosen)):
            return prior
        errors, series = self.errors[:, rows], np.unique(self.series[rows], return_inverse=True)[1]
        sizes = np.abs(errors).mean(axis=0)
        typical = (np.bincount(series, sizes) + 5 * np.median(sizes)) / (np.bincount(series) + 5)
        units = np.maximum(typical, _DECISIVE * np.median(typical)).clip(1e-300)
        return blend(errors / units[series], prior, [series, _blocks(self.steps[rows])])


def _blocks(steps: Ints) -> Ints:
    times, which = np.unique(steps, return_inverse=True)
    return which * _BLOCKS // max(len(times), 1)


def _halves(folds: Sequence[Fold]) -> Ints:
    """Which half each held-out row is in. A half is reported on with the weights of the other."""
    steps, rows, kinds = np.hstack(
        [[own.steps, own.cells[0], own.panel.kinds[own.cells[1]]] for own in folds]
    )
    halves = rows % 2
    for kind in np.unique(kinds):
        if len(np.unique(blocks := _blocks(steps[kinds == kind]))) > 7:
            halves[kinds == kind] = blocks // 2 % 2
    return halves


def weigh(folds: Sequence[Fold], half: int | None = None) -> Weighing:
    """The weighing that the held-out rows call for, or that one `half` of them does."""
    parts = [np.empty((EXPERTS + len(FORMS) + 3, 0))]
    for fold in folds:
        (rows, columns), frame, panel = fold.cells, fold.frame, fold.panel
        scale = np.where(np.isnan(fold.values[rows, columns]), frame.scale[rows], np.nan)  # Holes alone.
        errors = fold.held.values - frame.origin[rows] - scale * panel.means[:, rows, columns]
        parts.append(
            np.vstack(
                [errors, scale * panel.spreads[:, rows, columns], panel.kinds[columns], rows, fold.steps]
            )
        )
    errors, spreads, places = np.split(np.hstack(parts), [EXPERTS, EXPERTS + len(FORMS)])
    found, chosen = _Errors(errors, *places.astype(np.int64)), ~np.isnan(errors[0])
    if half is not None:
        chosen &= _halves(folds) == half
    weights = np.array([found.weights(kind, _PRIORS[kind], chosen) for kind in range(BEYOND + 1)])
    # The first form follows a level that wanders, and its own spread grows with the horizon.
    doubt, first = 1 - _credence_ahead(folds), np.eye(EXPERTS)[0]
    weights[BEYOND] += doubt * (first - weights[BEYOND])
    misses = np.einsum("ne,en->n", weights[found.kinds], errors)
    multiples = []
    for kind in range(BEYOND + 1):
        own = chosen & (found.kinds == kind)
        own = own if own.sum() > 20 else chosen
        used = np.append(True, weights[:, 1 : len(FORMS)].any(axis=0))
        multiples.append(np.zeros(len(FORMS)))
        multiples[-1][used] = widths(misses[own], spreads[used][:, own])
    multiples[BEYOND] += doubt * (first[: len(FORMS)] - multiples[BEYOND])
    return Weighing(weights, np.array(multiples))


def _credence_ahead(folds: Sequence[Fold]) -> float:
    """How far to believe the forecasts that were tried. One that errs all along is a single observation."""
    totals, squares, rows = 0.0, 0.0, 0
    for fold in folds:
        (series, columns), frame, panel = fold.cells, fold.frame, fold.panel
        estimates = frame.origin[series] + frame.scale[series] * panel.means[0, series, columns]
        scores = fold.held.errors(estimates) / (frame.scale[series] * panel.spreads[0, series, columns]).clip(
            1e-300
        )
        own = (panel.kinds[columns] == BEYOND) & ~np.isnan(scores)
        scores, thirds = scores[own].clip(-3, 3), _blocks(fold.steps[own]) * 3 // _BLOCKS
        totals += np.sum(np.bincount(thirds, scores) ** 2)
        squares, rows = squares + scores @ scores, rows + len(scores)
    return min(1.0, rows * squares / totals / _TELLING_ERRORS) if totals else 1.0


@dataclass(frozen=True)
class Verdict:
    """The `weighing`, the factors' `shares`, and each fold's trials with and without the observations."""

    weighing: Weighing
    shares: Floats
    trials: list[Trial]
    shared_trials: list[Trial]

    @staticmethod
    def of(folds: Sequence[Fold], timeline: Timeline, *, is_outdone: bool = False) -> "Verdict":
        """The verdict of these folds. A process that `is_outdone` by the factors was fitted in one form."""
        weighing = weigh(folds)
        if not folds:
            return Verdict(weighing, np.eye(len(KINDS))[UNSEEN], [], [])

        def at_held(surfaces: Sequence[Surface]) -> Floats:
            pairs = zip(surfaces, folds, strict=True)
            return np.hstack([own.at(fold.held.coords[:, :-1], fold.steps, timeline) for own, fold in pairs])

        halves, weighings = _halves(folds), [weigh(folds, half) for half in range(2)]
        first, second = (
            at_held([fold.surface(*own(fold.panel), timeline) for fold in folds]) for own in weighings
        )
        ours = np.where(halves == 0, second, first)
        shared = at_held([fold.surface(*weighing(fold.panel), timeline).outlined(timeline) for fold in folds])
        simple = {
            name: at_held(
                [fold.surface(fold.panel.means[k], fold.panel.spreads[0], timeline) for fold in folds]
            )[0]
            for k, name in enumerate(BASELINES, -len(BASELINES))
        }
        held, kinds = Observations.join([fold.held for fold in folds]), ours[2].astype(int)
        untried = [np.full((2, 3, len(fold.held)), np.nan) for fold in folds]
        theirs = np.dstack(
            [gap if f.theirs is None else f.theirs[[0, -1]] for f, gap in zip(folds, untried, strict=True)]
        )
        is_tried, rows = ~np.isnan(theirs[0, 0]), np.concatenate([fold.cells[0] for fold in folds])
        steps = np.concatenate([fold.steps for fold in folds])
        found = _Errors(held.errors(np.array([ours[0], theirs[0, 0]])), kinds, rows, steps)

        def shares(chosen: Bools) -> Floats:
            tested = [np.sum(is_tried & (kinds == kind)) > 0.03 * is_tried.sum() for kind in range(UNSEEN)]
            priors = np.maximum(_SHARES, _OUTDONE_SHARE * is_outdone)
            own = [
                found.weights(k, np.array([1 - priors[k], priors[k]]), chosen)[1] if tested[k] else 0
                for k in range(UNSEEN)
            ]
            return np.array([*own, 1.0])

        crossed = (
            np.array([shares(is_tried & (halves != half)) for half in range(2)])[halves, kinds] * is_tried
        )
        final, bounds = shares(is_tried), np.cumsum([0, *(len(fold.held) for fold in folds)])

        def trials(own: Floats, other: Floats) -> list[Trial]:
            # The spreads that are calibrated must be like those that the final shares give.
            parts = own[:2], np.nan_to_num(other[:2])
            mean, spread = mixed(*parts, crossed)[0], mixed(*parts, final[kinds] * is_tried)[1]
            credits = 1 + crossed * np.nan_to_num(other[2] - 1)
            cuts = map(slice, bounds, bounds[1:])
            return [
                Trial(
                    fold.train,
                    fold.held,
                    mean[cut],
                    spread[cut],
                    credit=float(credits[cut].mean()),
                    baselines={k: v[cut] for k, v in simple.items()},
                )
                for fold, cut in zip(folds, cuts, strict=True)
            ]

        weighing = weighing.in_first_form() if is_outdone else weighing
        return Verdict(weighing, final, trials(ours, theirs[0]), trials(shared, theirs[1]))


def score_grids(folds: Sequence[Fold], trials: Sequence[Trial]) -> list[Floats]:
    """Each fold's errors over their spreads, on its grid."""
    grids = []
    for fold, trial in zip(folds, trials, strict=True):
        assert trial.spread is not None
        scores = (fold.held.errors(trial.predicted) / trial.spread.clip(1e-300)).clip(-10, 10)
        plain = replace(fold.frame, origin=0 * fold.frame.origin, scale=fold.frame.scale**0)
        grids.append(plain.scatter(fold.held.coords[:, :-1], fold.steps, scores))
    return grids
