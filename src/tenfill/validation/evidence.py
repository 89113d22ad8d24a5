"""What a model predicted for held-out rows, and what that says of the cells that are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.table.schema import Schema
from tenfill.validation.calibration import (
    SCORES,
    Calibration,
    Forecast,
    banded_quantiles,
    ignorance,
    root_mean_square,
)
from tenfill.validation.components import find_components, label_counts
from tenfill.validation.contexts import MAX_LEVEL, Surroundings, distances, distinct
from tenfill.validation.holdout import Holdout
from tenfill.validation.holes import LEAST_LABELS
from tenfill.validation.widening import LEAST_ROWS, Widening, fit_widening


@dataclass(frozen=True)
class Trial:
    """What a model fitted to `train` predicted for the rows `held`, and the spread it stated, if any.

    A model with a latent scale gives its locations there and their errors, as `latent`.
    `growth` is the final model's spread over this one's, at each of the holdout's wanted cells, and
    `credit` its error over this one's. `baselines` are the predictions of any that the model brings along.
    """

    train: Dataset
    held: Observations
    predicted: Floats
    spread: Floats | None = None
    latent: tuple[Floats, Floats] | None = None
    growth: Floats | None = None
    credit: float = 1.0
    baselines: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """The rows `held` in all trials, their `contexts` and `forecast`, and the `calibration` they give."""

    held: Observations
    contexts: Ints
    forecast: Forecast
    calibration: Calibration

    @staticmethod
    def of(data: Dataset, holdout: Holdout, trials: Sequence[Trial]) -> "Evidence":
        """Pool one or more trials of a model that was then fitted to `data`."""
        schema, held = holdout.schema, Observations.join([trial.held for trial in trials])
        surroundings = Surroundings(holdout.footprints, find_components(data, schema.symmetry))
        units = np.concatenate([_units(holdout, own, index) for index, own in enumerate(trials)])
        contexts = np.vstack([surroundings.held_out(schema, own.train, own.held.coords) for own in trials])
        location, errors = np.hstack(
            [trial.latent or (trial.predicted, trial.held.values - trial.predicted) for trial in trials]
        )
        is_new, unknown = contexts[:, : len(schema.modes)].any(axis=1), data.moments.deviation
        typical = root_mean_square(errors if is_new.all() else errors[~is_new])
        spreads = [trial.spread for trial in trials if trial.spread is not None]
        stated = np.concatenate(spreads) if spreads else np.hypot(typical, is_new * unknown)
        if holdout.wanted is not None and (
            growth := [own.growth for own in trials if own.growth is not None]
        ):
            wanted = surroundings.contexts(schema, holdout.wanted)
            stated = stated * _growth_by_context(contexts, wanted, np.median(growth, axis=0))
        forecast = Forecast(np.concatenate([trial.predicted for trial in trials]), location, stated)
        if len(held) < 2:
            return Evidence(held, contexts, forecast, uncalibrated(data, holdout))
        scores = np.divide(errors, stated, out=np.zeros_like(errors), where=stated > 0)
        trusted = np.array([*_trusted_labels(schema), 0, *[MAX_LEVEL] * len(holdout.footprints)])
        widening, scores = fit_widening(scores, contexts, units, trusted)
        shape, blind = banded_quantiles(location, scores), ignorance(location + errors, stated)
        calibration = Calibration(SCORES, *shape, typical, unknown, surroundings, widening, blind)
        return Evidence(held, contexts, forecast, calibration)

    def weights(self, wanted: Ints) -> Floats:
        """Weights that give the held-out rows the `wanted` contexts, or the nearest that enough rows have."""
        (kinds, which), (asked, each) = distinct(self.contexts), distinct(wanted)
        counts = np.bincount(which)
        apart = distances(asked, kinds)
        # A context with few rows is made up from those that are nearest to it.
        reach = np.array(
            [np.sort(np.repeat(row, counts.clip(max=LEAST_ROWS)))[:LEAST_ROWS][-1] for row in apart]
        )
        near = apart <= reach[:, None]
        return (np.bincount(each) / (near @ counts) @ near)[which] * self.held.mass


def _units(holdout: Holdout, trial: Trial, index: int) -> Ints:
    """A key for each held-out row of the `index`-th trial, which rows that err together share.

    Those are the rows of a forecast, of a new label, or else of the largest unit that was held out.
    """
    schema, coords = holdout.schema, trial.held.coords
    numbered = np.array([np.unique(own, return_inverse=True)[1] for own in holdout.unit_draws(coords)])
    kinds = np.argmax([np.bincount(own)[own] for own in numbered], axis=0)
    keys = numbered[kinds, np.arange(len(coords))]
    for mode, counts in enumerate(label_counts(trial.train, schema.symmetry)):
        codes, known = coords[:, mode], schema.positions[mode]
        is_new = counts[codes] == 0 if known is None else known[codes] > known[counts > 0].max()
        kinds = np.where(is_new, -1 - schema.symmetry.orbit(mode)[0], kinds)
        keys = np.where(is_new, codes * (known is None), keys)
    return hash_rows(np.column_stack([kinds, keys]), range(2), index)


def _growth_by_context(held: Ints, wanted: Ints, growth: Floats) -> Floats:
    """For each held-out row, how much wider the final model is in its context, though it errs no more."""
    kinds, which = distinct(np.sign(np.vstack([held, wanted])))
    asked = (growth[which[len(held) :] == kind] for kind in range(len(kinds)))
    return np.array([max(1, np.median(own)) if len(own) else 1 for own in asked])[which[: len(held)]]


def uncalibrated(data: Dataset, holdout: Holdout) -> Calibration:
    """Where nothing was held out: a normal law, as wide as the data."""
    width, widening = data.moments.deviation, Widening.none(len(holdout.schema.modes) + 1)
    return Calibration(
        SCORES, np.zeros(1), SCORES[None], width, width, Surroundings(), widening, np.zeros((2, 1))
    )


def _trusted_labels(schema: Schema) -> list[int]:
    """A model's prior speaks for a new label if it was learned from enough, and near those along a line."""
    return [
        0 if len(mode.labels) < LEAST_LABELS else MAX_LEVEL if mode.positions is None else 1
        for mode in schema.modes
    ]
