"""Fit several methods to one split of the data, and score them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing as take_rows  # Public, in spite of its name.

from tenfill.arrays import Bools, Floats
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.inputs import read_training
from tenfill.estimators.settings import real_number, seed_of
from tenfill.filling.methods import make_estimator
from tenfill.report.evaluation import Evaluation, Result, Score, coverage, expecting_unseen_labels
from tenfill.table.columns import read_numbers
from tenfill.validation.baselines import fit_additive
from tenfill.validation.calibration import root_mean_square
from tenfill.validation.holdout import Holdout, choose_holdout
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
    for name, share in (("level", level), ("test_size", test_size)):
        if share is not None and real_number(name, share) >= 1:
            raise InputError(f"{name} must lie between 0 and 1; got {share!r}.")
    schema, data = read_training(X, y, sample_weight, ordered, symmetric)
    assert isinstance(data, LocalDataset)
    # The estimators hold rows out too. Under their own seed, this split would take the very rows they want.
    split = choose_holdout(data, schema, seed_of(random_state) ^ 1, holdout, test_size)
    split = replace(split, scattered=0.0)  # Single cells beside the fibres would flatter every method.
    shared = {"ordered": ordered, "symmetric": symmetric, "holdout": holdout, "random_state": random_state}
    estimators = _estimators(methods, shared, settings, split)
    is_held = _held_rows(split, data.observations)
    train, held = data.observations.take(~is_held), data.observations.take(is_held)

    rows = np.arange(len(y))
    if sample_weight is not None:  # Rows of weight zero are not among the observations.
        rows = rows[read_numbers(sample_weight, len(rows), "sample_weight") > 0]
    X_train, X_held = take_rows(X, rows[~is_held]), take_rows(X, rows[is_held])
    results, refusals = [], {}
    for name, estimator in estimators.items():
        started = time.perf_counter()
        try:
            estimator.fit(X_train, train.values, train.weights)
        except InputError as error:
            refusals[name] = error
        else:
            results.append(
                _result(name, estimator, time.perf_counter() - started, X_held, held, split, level)
            )
    if not results:
        raise next(iter(refusals.values()))
    return Evaluation(
        split,
        train,
        held,
        tuple(sorted(results, key=lambda result: result.rmse)),
        tuple(sorted(_baselines(train, held, split), key=lambda score: score.rmse)),
        {name: str(error) for name, error in refusals.items()},
        value or str(getattr(y, "name", None) or "value"),
        level,
    )


def _estimators(
    methods: Any, shared: dict[str, Any], settings: dict[str, Any], split: Holdout
) -> dict[str, BaseCompleter]:
    if not methods:
        raise InputError("methods must name at least one method.")
    if isinstance(methods, Mapping):
        estimators = {str(name): clone(estimator) for name, estimator in methods.items()}
        unused = set(settings)
    else:
        names = [methods] if isinstance(methods, str) else methods
        estimators = {name: make_estimator(name, {}, {}) for name in names}
        unused = set(settings).difference(*(estimator.get_params() for estimator in estimators.values()))
        for estimator in estimators.values():
            known = estimator.get_params()
            estimator.set_params(**{key: item for key, item in (shared | settings).items() if key in known})
            # A method that knows no order holds out the nearest thing that it can, for its own choices.
            if "ordered" not in known and split.by in ("runs", "latest"):
                estimator.set_params(holdout=("labels", split.mode) if split.by == "latest" else "cells")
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
    additive = fit_additive(LocalDataset(train))
    return [
        _score("additive", additive.predict(held.coords), held, holdout),
        _score("mean", np.full(len(held), additive.mean), held, holdout),
    ]


def _result(
    name: str,
    model: BaseCompleter,
    seconds: float,
    X: Any,
    held: Observations,
    holdout: Holdout,
    level: float,
) -> Result:
    with expecting_unseen_labels():
        predicted, lower, upper = model.predict_with_interval(X, level)
    return Result(
        **vars(_score(name, predicted, held, holdout)),
        model=model,
        lower=lower,
        upper=upper,
        coverage=coverage(held, lower, upper),
        width=float(np.mean(upper - lower)),
        seconds=seconds,
    )
