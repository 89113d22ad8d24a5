"""Fitting several quantities: each by itself, and then with what the others can add."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.informed import (
    LEAST_ROWS,
    ByCell,
    Correction,
    Fit,
    Held,
    Informed,
    Sources,
    with_width,
)
from tenfill.estimators.settings import real_number, seed_of
from tenfill.table.quantities import Quantities, Quantity
from tenfill.table.schema import MAX_MODES
from tenfill.table.source import find_name
from tenfill.validation.baselines import fit_additive
from tenfill.validation.holdout import choose_holdout

BY_QUANTITY = {"family": "auto", "bounds": "auto"}  # Settings that may be a mapping from the quantities.
_JOINT_SETTINGS = ("random_state", "n_jobs", "time_budget", "checkpoint", "features", "symmetric")
_MAX_FOLDS, _ENOUGH_ROWS, _ENOUGH_UNITS = 3, 300, 20


def fit_quantities(estimator: BaseCompleter, quantities: Quantities) -> list[Fit]:
    """A fit of each quantity, by a copy of `estimator`.

    A model that reads its problem's companions by itself is left as it is.
    """
    maker = _Maker.of(estimator, [own.name for own in quantities.members])
    fits = [maker.alone(quantities, index) for index in range(len(quantities.members))]
    free = [index for index, fit in enumerate(fits) if not getattr(fit.model, "companions_", None)]
    schema, members = quantities.schema, quantities.members
    if len(free) < 2 or not any(_can_learn(members[index]) for index in free):
        return fits
    residuals = {index: ByCell.residuals(schema, members[index].rows, fits[index]) for index in free}
    for group in _related(quantities, residuals):
        some = Quantities(schema, [members[index] for index in group])
        informed = _informed(
            maker, some, [fits[index] for index in group], [residuals[index] for index in group]
        )
        for index, fit in zip(group, informed, strict=True):
            fits[index] = fit
    return fits


@dataclass
class _Maker:
    """Makes copies of an estimator, with the `settings` of each quantity, and fits them."""

    kind: type
    settings: dict[str, dict[str, Any]]
    count: int = 0

    @staticmethod
    def of(estimator: BaseCompleter, names: list[str]) -> "_Maker":
        given = estimator.get_params(deep=False)
        if given.get("time_budget") is not None:  # Three quarters are for the trials and the joint fits.
            given["time_budget"] = real_number("time_budget", given["time_budget"]) / (4 * len(names))
        settings = {name: dict(given) for name in names}
        for key, default in BY_QUANTITY.items():
            if isinstance(given.get(key), Mapping):
                named = {find_name(name, names, "quantity"): own for name, own in given[key].items()}
                for name in names:
                    settings[name][key] = named.get(name, default)
        return _Maker(type(estimator), settings)

    @property
    def shared(self) -> dict[str, Any]:
        return next(iter(self.settings.values()))

    def alone(self, quantities: Quantities, index: int) -> Fit:
        name = quantities.members[index].name
        try:
            return self._fitted(self.settings[name], quantities, index)
        except InputError as error:
            raise type(error)(f"{name}: {error}") from None

    def joint(self, quantities: Quantities) -> BaseCompleter | None:
        """The fit of all as one, unless the method cannot take a further mode."""
        if len(quantities.schema.modes) < MAX_MODES:
            with suppress(InputError):
                kept = {key: self.shared[key] for key in _JOINT_SETTINGS if key in self.shared}
                return self._fitted(kept, _standardised(quantities).stacked(), 0).model
        return None

    def _fitted(self, settings: dict[str, Any], quantities: Quantities, index: int) -> Fit:
        self.count += 1
        if isinstance(folder := settings.get("checkpoint"), str | PathLike):
            settings = settings | {"checkpoint": Path(folder) / f"fit-{self.count}"}
        problem, recoding = quantities.problem(index)
        return Fit(self.kind(**settings).fit_problem(problem), recoding)


def _can_learn(quantity: Quantity) -> bool:
    """Whether it has holes, and rows enough for the folds to hold out what a regression needs."""
    return quantity.n_wanted > 0 and len(quantity.rows) >= 3 * LEAST_ROWS


def _units(rows: Observations) -> tuple[float, float]:
    moments = LocalDataset(rows).moments
    return moments.mean, moments.deviation or 1.0


def _standardised(quantities: Quantities) -> Quantities:
    members = [replace(own, rows=own.rows.rescaled(*_units(own.rows))) for own in quantities.members]
    return replace(quantities, members=members)


def _related(quantities: Quantities, residuals: dict[int, ByCell]) -> list[list[int]]:
    """Groups of quantities that may inform each other. Any other is left out, and so costs them nothing.

    Two are unrelated if they share enough cells, and neither their residuals there go together nor their
    departures from additive effects, in sign or in size.
    """
    from scipy.sparse.csgraph import connected_components

    signs = {}
    for index, residual in residuals.items():
        rows = quantities.members[index].rows
        departures = rows.errors(fit_additive(LocalDataset(rows)).predict(rows.coords))
        signs[index] = [
            residual,
            *(ByCell.of(quantities.schema, rows.coords, d) for d in (departures, abs(departures))),
        ]
    links = np.zeros((len(quantities.members),) * 2, bool)
    for pair in combinations(signs, 2):
        links[pair] = any(map(_go_together, *(signs[index] for index in pair)))
    labels = connected_components(links, directed=False)[1]
    groups = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return [group for group in groups if group[1:] and any(_can_learn(quantities.members[i]) for i in group)]


def _go_together(one: ByCell, other: ByCell) -> bool:
    pairs = np.array([one.find(other.keys), other.numbers])
    pairs = pairs[:, ~np.isnan(pairs[0])]
    if pairs.shape[1] < np.clip(min(len(one.keys), len(other.keys)) / 4, LEAST_ROWS, 1000):
        return True  # Sparse quantities seldom meet, and have the most to gain from a joint fit.
    first, second = (_ranks(own) for own in pairs)
    # Below 0.1, a correlation explains less than a hundredth.
    return bool(abs(np.mean(first * second)) > max(0.1, 3.5 / np.sqrt(len(first))))


def _ranks(numbers: Floats) -> Floats:
    ranks = np.unique(numbers, return_inverse=True)[1]
    return (ranks - ranks.mean()) / (ranks.std() or 1.0)


def _sources(
    quantities: Quantities, residuals: Sequence[ByCell], joint: BaseCompleter | None, index: int
) -> Sources:
    others = [*residuals[:index], *residuals[index + 1 :]]
    return Sources(quantities.schema, others, joint, index, *_units(quantities.members[index].rows))


def _corrections(fit: Fit, sources: Sources, coords: Any) -> tuple[Floats, Floats, Floats]:
    cells = fit.recoding(coords.T)
    mean, width = with_width(fit.model, cells)
    return mean, width, sources.at(fit.model.schema_, cells, mean, width)


def _informed(maker: _Maker, quantities: Quantities, fits: list[Fit], residuals: list[ByCell]) -> list[Fit]:
    """The `fits`, each with the correction that held-out rows bear out."""
    held = _held_out(maker, quantities)
    corrections = {index: Correction.of(own, fits[index].model.calibration_) for index, own in held.items()}
    used = {index: [own for own in found.regressions if own] for index, found in corrections.items()}
    has_joint = any(abs(own.amounts[0]) > 1e-3 for found in used.values() for own in found)
    joint, fits = maker.joint(quantities) if has_joint else None, list(fits)
    for index in (index for index in used if used[index]):
        fit, sources = fits[index], _sources(quantities, residuals, joint, index)
        ratio = corrections[index].ratio(
            held[index], _corrections(fit, sources, quantities.members[index].wanted)[2]
        )
        if ratio < 1:
            fits[index] = replace(fit, model=Informed(fit.model, sources, corrections[index], ratio))
    return fits


def _held_out(maker: _Maker, quantities: Quantities) -> dict[int, Held]:
    """Trials of the quantities that have holes, on rows that are held out of all their fits at once.

    The pattern is that of the holes of all the quantities together, so those that fail at once are
    held out at once.
    """
    stacked = quantities.stacked()
    problem, recoding = stacked.problem(0)
    rows, members = stacked.members[0].rows, quantities.members
    holdout = choose_holdout(
        problem, seed_of(maker.shared["random_state"]), maker.shared.get("holdout") or "auto"
    )
    draws, codes = holdout.unit_draws(recoding(rows.coords.T).coords), rows.coords[:, -1]
    found: dict[int, list[Held]] = {index: [] for index, own in enumerate(members) if own.n_wanted}
    for fold in range(_MAX_FOLDS):
        is_held = (draws // holdout.share == fold).any(axis=0) & np.isin(codes, list(found))
        hidden = [is_held[codes == index] for index in range(len(members))]
        if any(own.all() for own in hidden) or not is_held.any():
            continue
        rest = [replace(own, rows=own.rows.take(~out)) for own, out in zip(members, hidden, strict=True)]
        trial = replace(quantities, members=rest)
        fits, joint = [maker.alone(trial, index) for index in range(len(members))], maker.joint(trial)
        residuals = [
            ByCell.residuals(trial.schema, own.rows, fit) for own, fit in zip(rest, fits, strict=True)
        ]
        for index in (index for index in found if hidden[index].any()):
            out, sources = members[index].rows.take(hidden[index]), _sources(trial, residuals, joint, index)
            mean, width, corrections = _corrections(fits[index], sources, out.coords)
            units = draws.min(axis=0)[is_held & (codes == index)]
            found[index].append(Held(mean, width, out.errors(mean), corrections, units))
        tested = [np.concatenate([np.empty(0), *(own.units for own in parts)]) for parts in found.values()]
        is_enough = all(len(own) >= _ENOUGH_ROWS and len(np.unique(own)) >= _ENOUGH_UNITS for own in tested)
        if is_enough or holdout.by == "latest":
            break
    return {index: Held.join(parts) for index, parts in found.items() if parts}
