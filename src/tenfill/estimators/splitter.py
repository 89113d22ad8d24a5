"""The estimators' own way of holding data out, as a scikit-learn splitter."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfill.arrays import Ints
from tenfill.errors import InputError
from tenfill.estimators.settings import real_number, seed_of, whole_number
from tenfill.table.columns import read_columns
from tenfill.table.problem import Problem
from tenfill.validation.holdout import choose_holdout


@dataclass
class HoldoutSplit:
    """Splits for `cross_val_score` that hold data out as it will be missing.

    Parameters
    ----------
    by : "auto", "rows", "cells", "runs", "fibres", "labels" or "latest"
        What is held out together; "auto" copies the pattern of the holes, as the estimators do.
        With "latest", split k tests on the k-th latest stretch and trains on what came before it.
    mode : name or position, optional
        The mode along which runs or fibres lie, or whose labels are held out.
    n_splits : int
    test_size : float, optional
        The share of the rows in each test set: 1 / n_splits, or a tenth for one split or "latest".
    ordered, symmetric, random_state
        As for `Completer`.
    """

    by: str = "auto"
    mode: str | int | None = None
    n_splits: int = 5
    test_size: float | None = None
    ordered: Any = None
    symmetric: Any = None
    random_state: Any = 0

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """The training and test rows of each split."""
        splits = whole_number("n_splits", self.n_splits)
        default = 0.1 if splits == 1 or self.by == "latest" else 1 / splits
        share = default if self.test_size is None else real_number("test_size", self.test_size)
        if share * splits > 1 + 1e-9:
            raise InputError(f"{splits} splits cannot each hold out {share:.0%} of the rows.")
        columns = read_columns(X)
        in_order = self.ordered is None and self.by in ("runs", "latest")
        zeros = np.zeros(len(columns[0].codes) if columns else 0)
        problem = Problem.of((columns, zeros, None), self.mode if in_order else self.ordered, self.symmetric)
        holdout = choose_holdout(problem, seed_of(self.random_state), (self.by, self.mode), share)
        draws = holdout.unmixed().unit_draws(problem.data.collect().coords)
        # Cutting at quantiles leaves no fold empty, even where the units are few.
        units, unit = np.unique(draws, return_inverse=True)
        folds = (draws if self.by == "latest" else (unit + 0.5) / len(units)) // share
        used = np.unique(folds)[:splits]
        if len(used) < splits or (folds.max() == used[-1] and (splits == 1 or self.by == "latest")):
            raise InputError(f"The data are too few for {splits} split(s) by {self.by!r}.")
        for fold in used:
            is_tested = (folds == fold).any(axis=0)
            is_trained = (folds > fold).all(axis=0) if self.by == "latest" else ~is_tested
            yield np.flatnonzero(is_trained), np.flatnonzero(is_tested)
