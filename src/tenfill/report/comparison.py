"""Fit several methods to one split of the data, and score them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from tenfill.arrays import Bools, Floats
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.inputs import read_problem
from tenfill.estimators.methods import make_estimator
from tenfill.estimators.settings import real_number, seed_of
from tenfill.report.evaluation import Evaluation, Result, Score, coverage, estimate
from tenfill.table.problem import Problem
from tenfill.table.source import as_list
from tenfill.validation.baselines import BASELINES, baseline_names
from tenfill.validation.calibration import root_mean_square
from tenfill.validation.holdout import Holdout, choose_holdout
from tenfill.validation.level import check_level
from tenfill.validation.report import standard_error

DEFAULT_METHODS = ("auto", "cp", "neighbors")


def evaluate(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    methods: Sequence[str] | Mapping[str, BaseCompleter] = DEFAULT_METHODS,
    holdout: Any = "auto",
    test_size: float | None = None,
    level: float = 0.9,
    ordered: Any = None,
    symmetric: Any = None,
    random_state: Any = 0,
    value: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Hold some rows out, fit each method to the rest, and score it beside the baselines.

    Parameters
    ----------
    X, y, sample_weight
        As for `Completer.fit`.
    methods : names from "auto", "cp", "neighbors" and "sos", or a mapping of names to estimators
        Estimators are cloned, and keep their own parameters.
    holdout : a pattern of `HoldoutSplit`, or (pattern, mode)
    test_size : float, optional
        The share of the rows to hold out: a tenth by default, and at most about 100,000 rows.
    level : float
        Of the intervals.
    value : str, optional
        What to call the values; by default, the name of `y`.
    ordered, symmetric, random_state, **settings
        Each goes to those of the named methods that have such a parameter.
    """
    problem = read_problem(X, y, sample_weight, ordered, symmetric)
    shared = {"ordered": ordered, "symmetric": symmetric, "holdout": holdout, "random_state": random_state}

    def own_problem(estimator: BaseCompleter) -> Problem:
        structure = (getattr(estimator, name, None) for name in ("ordered", "symmetric"))
        return read_problem(X, y, sample_weight, *structure)

    return compare(
        replace(problem, value_name=value or problem.value_name),
        methods,
        shared | settings,
        test_size,
        level,
        own_problem if isinstance(methods, Mapping) else None,
    )


def compare(
    problem: Problem,
    methods: Sequence[str] | Mapping[str, BaseCompleter],
    settings: Mapping[str, Any],
    test_size: float | None,
    level: float,
    own_problem: Callable[[BaseCompleter], Problem] | None = None,
) -> Evaluation:
    """`evaluate`, for observations that are already encoded. `settings` include `holdout` and `random_state`.

    `own_problem` encodes the same rows under an estimator's own `ordered` and `symmetric`.
    """
    check_level(level)
    if test_size is not None and real_number("test_size", test_size) >= 1:
        raise InputError(f"test_size must lie between 0 and 1; got {test_size!r}.")
    # The estimators hold rows out too. Under their own seed, this split would take the very rows they want.
    split = choose_holdout(problem, seed_of(settings["random_state"]) ^ 1, settings["holdout"], test_size)
    split = split.unmixed()  # Single cells beside a harder pattern would flatter every method.
    estimators, rows = _estimators(methods, settings), problem.data.collect()
    is_held = _held_rows(split, rows)
    train, held = rows.take(~is_held), rows.take(is_held)
    plain = replace(problem, schema=replace(problem.schema, symmetry=Symmetry.none(len(rows.shape))))
    results, refusals = [], {}
    for name, estimator in estimators.items():
        started = time.perf_counter()
        try:
            shared = problem if hasattr(estimator, "symmetric") else plain
            own = own_problem(estimator) if own_problem else shared
            estimator.fit_problem(own.hiding(is_held))
        except InputError as error:
            refusals[name] = error
        else:
            results.append(_result(name, estimator, own, time.perf_counter() - started, held, split, level))
    if not results:
        raise next(iter(refusals.values()))
    return Evaluation(
        split,
        train,
        held,
        is_held,
        tuple(sorted(results, key=lambda result: result.rmse)),
        tuple(sorted(_baselines(train, held, split), key=lambda score: score.rmse)),
        {name: str(error) for name, error in refusals.items()},
        problem.value_name,
        level,
    )


def _estimators(methods: Any, settings: Mapping[str, Any]) -> dict[str, BaseCompleter]:
    if not methods:
        raise InputError("methods must name at least one method.")
    unused = settings.keys() - {"ordered", "symmetric", "holdout", "random_state"}
    if isinstance(methods, Mapping):
        estimators = {str(name): clone(estimator) for name, estimator in methods.items()}
    else:
        estimators = {name: make_estimator(name, {}) for name in as_list(methods)}
        for estimator in estimators.values():
            known = estimator.get_params()
            estimator.set_params(**{key: item for key, item in settings.items() if key in known})
            unused -= known.keys()
    if unused:
        raise InputError(f"None of the methods {list(estimators)} takes the setting {min(unused)!r}.")
    return estimators


def _held_rows(holdout: Holdout, rows: Observations) -> Bools:
    """A share of the rows, counted from the first draw so that it is never empty, however few the units."""
    draws = holdout.draws(rows.coords)
    is_held = draws < draws.min() + holdout.share
    if is_held.all():
        raise InputError(
            f"Holding out {holdout} would leave nothing to fit: the {len(rows):,} observation(s) are too few."
        )
    return is_held


def _score(name: str, predicted: Floats, held: Observations, holdout: Holdout) -> Score:
    errors = held.values - predicted
    rmse = root_mean_square(errors, held.weights)
    mae = float(np.average(np.abs(errors), weights=held.weights))
    return Score(name, predicted, rmse, standard_error(errors, rmse, held, holdout), mae)


def _baselines(train: Observations, held: Observations, holdout: Holdout) -> list[Score]:
    data = LocalDataset(train)
    return [
        _score(name, BASELINES[name](data).predict(held.coords), held, holdout)
        for name in baseline_names(data)
    ]


def _result(
    name: str,
    model: BaseCompleter,
    problem: Problem,
    seconds: float,
    held: Observations,
    holdout: Holdout,
    level: float,
) -> Result:
    predicted, lower, upper = estimate(model, holdout.schema, held.coords, level)
    return Result(
        **vars(_score(name, predicted, held, holdout)),
        model=model,
        problem=problem,
        lower=lower,
        upper=upper,
        coverage=coverage(held, lower, upper),
        width=float(np.mean(upper - lower)),
        seconds=seconds,
    )
