"""Holding out in the pattern of the holes."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from synthetic import planted

from tenfill import CPCompleter, HoldoutSplit
from tenfill.estimators.inputs import read_training
from tenfill.validation.holdout import choose_holdout

SHAPE = (30, 20, 48)
CELLS = np.argwhere(np.ones(SHAPE))


def pattern_of(X):
    schema, data = read_training(X, np.zeros(len(X)), None, [2], None)
    return choose_holdout(data, schema, seed=0)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_scattered_holes_are_copied_as_cells(share):
    assert pattern_of(np.argwhere(np.random.default_rng(0).random(SHAPE) > share)).by == "cells"


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_missing_fibres_are_copied_as_fibres(mode):
    rng = np.random.default_rng(0)
    seen = (rng.random([1 if m == mode else size for m, size in enumerate(SHAPE)]) > 0.3) & (
        rng.random(SHAPE) > 0.1
    )
    holdout = pattern_of(np.argwhere(seen))
    assert (holdout.by, holdout.mode) == ("fibres", mode)


def test_gaps_are_copied_as_runs():
    holdout = pattern_of(np.argwhere(np.random.default_rng(0).random((30, 20, 8)).repeat(6, axis=2) > 0.2))
    assert (holdout.by, holdout.mode) == ("runs", 2)
    assert 6 <= holdout.run <= 10


def test_repeated_measurements_are_held_out_by_row():
    assert pattern_of(np.random.default_rng(0).integers(4, size=(2000, 3))).by == "rows"


@pytest.mark.parametrize(
    ("by", "mode", "together"), [("cells", None, [0, 1, 2]), ("fibres", 2, [0, 1]), ("labels", 0, [0])]
)
def test_splits_partition_the_rows_and_keep_units_whole(by, mode, together):
    X, tested = np.vstack([CELLS, CELLS[::7]]), []
    for train, test in HoldoutSplit(by, mode, n_splits=4).split(X):
        assert len(train) + len(test) == len(X)
        assert not set(map(tuple, X[train][:, together].tolist())) & set(
            map(tuple, X[test][:, together].tolist())
        )
        tested += test.tolist()
    assert sorted(tested) == list(range(len(X)))


def test_latest_trains_on_the_past_only():
    splits = list(HoldoutSplit("latest", 2, n_splits=3).split(CELLS))
    assert CELLS[splits[0][1], 2].max() == 47
    assert [CELLS[train, 2].max() + 1 for train, _ in splits] == [CELLS[test, 2].min() for _, test in splits]


def test_a_cell_and_its_mirror_stay_on_one_side():
    X = np.argwhere(np.ones((12, 12, 5)))
    _, test = next(HoldoutSplit("cells", symmetric=(0, 1)).split(X))
    assert set(map(tuple, X[test].tolist())) == set(map(tuple, X[test][:, [1, 0, 2]].tolist()))


def test_it_serves_cross_val_score():
    problem = planted((15, 15, 15), 2, 2000)
    assert (
        cross_val_score(CPCompleter(2, 0.05), problem.X, problem.y, cv=HoldoutSplit(n_splits=3)).min() > 0.95
    )


def test_too_few_units_are_refused():
    with pytest.raises(ValueError, match="too few"):
        list(HoldoutSplit("labels", 1, n_splits=25).split(CELLS))
