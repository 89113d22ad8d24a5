"""The fit of a table's plan, for `complete`, `totals` and the commands alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.filler import Filler
from tenfill.estimators.informed import Fit
from tenfill.estimators.quantities import BY_QUANTITY, fit_quantities
from tenfill.table.filling import Estimate, Estimates, Filling
from tenfill.table.plan import Plan
from tenfill.table.quantities import Quantities
from tenfill.table.schema import Schema
from tenfill.validation.report import Report


class Reports(dict[str, Report]):
    """The report of each quantity, by its name."""

    def __str__(self) -> str:
        return "\n".join(f"{name}: " + str(own).replace("\n", "\n  ") for name, own in self.items())


def hold(estimator: Any, models: Mapping[str, BaseCompleter]) -> None:
    """Have an estimator hold the model and the report of each quantity, in place of any earlier fit."""
    state, settings = vars(estimator), estimator.get_params()
    for name in [name for name in state if name.endswith("_") and name not in settings]:
        del state[name]
    state["quantities_"], state["report_"] = models, Reports({k: own.report_ for k, own in models.items()})
    state["__sklearn_is_fitted__"] = partial(_has_own_fit, estimator)


def _has_own_fit(estimator: Any) -> bool:
    if not hasattr(estimator, "schema_"):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError("This estimator has a model for each quantity. Use those in `quantities_`.")
    return True


@dataclass(frozen=True)
class Fitted:
    """A fit for each of the plan's `quantities`, or else one for its only column, all coded from `schema`."""

    plan: Plan
    schema: Schema
    quantities: Quantities | None
    fits: Sequence[Fit]

    @staticmethod
    def of(plan: Plan, estimator: BaseCompleter, *, typed: bool = False, keeps: bool = False) -> "Fitted":
        """Fit `estimator`, or copies of it. If `typed`, labels are the dates and numbers that text spells.

        An estimator that the user `keeps` is also fitted to all the quantities of a mode as one.
        """
        quantities, settings = plan.quantities, estimator.get_params()
        by_quantity = [key for key in BY_QUANTITY if isinstance(settings.get(key), Mapping)]
        if quantities is None and by_quantity:
            raise InputError(f"{by_quantity[0]} is given by quantity, but this table has only one.")
        fits = []
        if quantities is not None:
            quantities = replace(quantities, schema=quantities.schema.typed()) if typed else quantities
            try:
                fits = fit_quantities(estimator, quantities)
            except InputError:
                if plan.is_said or by_quantity:
                    raise
                # The method needs that mode, and nobody asked for it to be taken apart.
                return Fitted.of(replace(plan, across=None), estimator, typed=typed)
            hold(estimator, {fit.model.value_name_: fit.model for fit in fits})
        if quantities is None or (keeps and plan.across is not None and not by_quantity):
            problem, recoding = plan.columns[0].problem()
            estimator.fit_problem(replace(problem, schema=problem.schema.typed()) if typed else problem)
        if quantities is None:
            estimator.__dict__.pop("quantities_", None)
        schema = plan.table.schema if quantities is None else quantities.schema
        return Fitted(
            plan, schema.typed() if typed else schema, quantities, fits or [Fit(estimator, recoding)]
        )

    @property
    def doubts(self) -> list[str]:
        """The reports' warnings, each under the name of its quantity."""
        return [
            doubt if self.quantities is None else f"{fit.model.value_name_}: {doubt}"
            for fit in self.fits
            for doubt in fit.model.report_.warnings
        ]

    def fillings(self, level: float | None) -> list[Filling]:
        """The estimates of each column's wanted cells."""
        columns = self.plan.columns
        if self.quantities is None:
            asked = [(len(columns[0]), columns[0].labels())]
        else:
            asked = [(own.n_wanted, own.use) for own in self.quantities.members]
        estimates: list[Estimate] = [
            Filler(fit.model, fit.recoding, level, *own) for fit, own in zip(self.fits, asked, strict=True)
        ]
        if self.plan.across is not None:
            estimates = [partial(_by_label, self.plan.across, estimates)]
        return list(map(Filling.of, columns, estimates))


def _by_label(
    mode: int, estimates: Sequence[Estimate], coords: Ints, ranges: Floats | None = None
) -> Estimates:
    """Each cell from the one of the `estimates` that its label in `mode` names."""
    mean = np.empty(len(coords))
    details: dict[str, Any] = {}
    for code, estimate in enumerate(estimates):
        rows = coords[:, mode] == code
        own = estimate(np.delete(coords[rows], mode, axis=1), None if ranges is None else ranges[rows])
        mean[rows] = own.mean
        for name, detail in own.details.items():
            details.setdefault(name, np.zeros(len(coords), detail.dtype))[rows] = detail
    return Estimates(coords, mean, details)
