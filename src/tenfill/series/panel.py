"""What each expert says of a whole grid of series, and how their word is weighed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.graph.svd import leading_singular
from tenfill.runtime.threads import parallel_map
from tenfill.series.context import Context
from tenfill.series.copies import Copies
from tenfill.series.cycles import Cycles, seasonal_means
from tenfill.series.experts import FORMS, estimate
from tenfill.series.grid import BEYOND, kinds_of_steps
from tenfill.series.process import FULL, Effort
from tenfill.series.regression import regressed
from tenfill.series.trend import interpolated, means_by, profile

BASELINES = ("interpolation", "seasonal")
EXPERTS = len(FORMS) + 1 + len(BASELINES)
_ROUNDING = 1e-5  # The least spread, in a series' own units.


@dataclass(frozen=True)
class Panel:
    """The `means` of each form, the regression and each baseline, and each form's `spreads`, as grids.

    They are NaN for a series without a value. A form that was not fitted repeats the first.
    """

    means: Floats
    spreads: Floats
    spikes: Floats
    kinds: Ints

    @staticmethod
    def of(
        values: Floats,
        context: Context,
        groups: Sequence[Ints],
        cycles: Cycles,
        forms: Sequence[int],
        seed: int,
        effort: Effort = FULL,
    ) -> "Panel":
        """Fit the first form, and then any others of these, to each group."""
        means = np.full((EXPERTS, *values.shape), np.nan, np.float32)
        spreads, spikes = means[: len(FORMS)].copy(), np.zeros_like(values)

        def fit(index: int) -> None:
            if not len(rows := groups[index][~np.isnan(values[groups[index]]).all(axis=1)]):
                return
            copies, own = Copies.of(np.vstack([values[rows], context.beside(rows)])), slice(len(rows))
            series, rng = copies.originals, np.random.default_rng([seed, index])
            first = estimate(series, cycles, 0, None, rng, effort)
            # A spike within a series' usual range may be what sets it apart from its neighbours.
            start = first.mean - first.spikes * (
                np.abs(first.spikes) > np.nanstd(series, axis=1)[:, None] / 2
            )
            filled = first.mean
            # Better fills are better regressors.
            for count in (len(series), copies.sources[own].max() + 1) if effort is FULL else ():
                filled = regressed(series, start, cycles, count)
                start = np.where(np.isnan(values[rows]).all(axis=0), start, filled)
            for form in range(len(FORMS)):
                found = (
                    estimate(series, cycles, form, start, rng, effort) if form and form in forms else first
                )
                means[form, rows] = copies.levels(found.mean)[own]
                spreads[form, rows] = np.abs(copies.changes(found.spread)[own]) + _ROUNDING
            means[len(FORMS), rows] = copies.levels(filled)[own]
            means[-len(BASELINES) :, rows] = interpolated(values[rows]), seasonal_means(values[rows], cycles)
            spikes[rows] = copies.changes(first.spikes)[own] * ~np.isnan(values[rows])

        parallel_map(fit, range(len(groups)))
        return Panel(means, spreads, spikes, kinds_of_steps(values))


@dataclass(frozen=True)
class Weighing:
    """For each kind of step, the `weights` of the experts' means and the `widths` of the forms' spreads."""

    weights: Floats
    widths: Floats

    def __post_init__(self) -> None:
        if (self.weights.shape, self.widths.shape) != ((BEYOND + 1, EXPERTS), (BEYOND + 1, len(FORMS))):
            raise ValueError("the weights do not match the experts")

    @property
    def forms(self) -> list[int]:
        """Those that count."""
        return np.flatnonzero((self.weights[:, : len(FORMS)] + self.widths).any(axis=0)).tolist()

    def in_first_form(self) -> "Weighing":
        """The same weighing, for panels in which the other forms repeat the first."""
        weights, widths = self.weights.copy(), self.widths.copy()
        for own in (weights[:, : len(FORMS)], widths):
            own[:, 0], own[:, 1:] = own.sum(axis=1), 0
        return Weighing(weights, widths)

    def __call__(self, panel: Panel) -> tuple[Floats, Floats]:
        """The mean and the spread of each hole."""
        mean, spread = (
            np.einsum("te,est->st", weights.astype(np.float32)[panel.kinds], own)
            for weights, own in ((self.weights, panel.means), (self.widths, panel.spreads))
        )
        return mean, spread


def outline(means: Floats, values: Floats, cycles: Cycles) -> tuple[Floats, Floats]:
    """The filled series, `means`, in too few numbers to give one of the `values` away; and what that misses.

    It is each series' profile, a few factors that all share, and its own mean over stretches of time.
    """
    known, has_values = ~np.isnan(values), ~np.isnan(means[:, 0])
    density = known[has_values][:, known.any(axis=0)].mean()
    counts, whole = known.sum(axis=1, keepdims=True), np.nan_to_num(np.where(known, values, means))
    periods = [period for period in (1, *cycles.periods) if period == 1 or counts.mean() >= 3 * period]
    rest = whole - profile(whole, periods[-1])
    if (rank := int(min(min(counts.mean(), density * has_values.sum()) / 3, 32))) > 0:
        size = rest.std(axis=1, keepdims=True).clip(1e-6)
        left, sizes, right = leading_singular(rest / size, rank, 2)
        rest -= size * (left * sizes) @ right
    width, knots = int(np.ceil(8 / density)), np.full_like(rest, np.nan)
    starts = np.arange(0, rest.shape[1], width)
    middles = (starts + np.append(starts[1:], rest.shape[1])) // 2
    knots[:, middles] = means_by(rest, np.arange(rest.shape[1]) // width, len(starts))[0]
    rest -= interpolated(knots)
    misses = np.sqrt(np.sum(rest**2 * known, axis=1, keepdims=True) / counts.clip(1))
    return np.where(has_values[:, None], whole - rest, np.nan), misses.astype(np.float32)
