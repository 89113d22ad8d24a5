"""Holding out in the pattern of the holes."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score
from synthetic import planted

from tenfill import CPCompleter, HoldoutSplit
from tenfill.estimators.inputs import read_problem
from tenfill.table.encoded import EncodedTable
from tenfill.table.request import Request
from tenfill.table.source import Table
from tenfill.table.wanted import WantedCells
from tenfill.validation.holdout import choose_holdout

SHAPE = (30, 20, 48)
CELLS = np.argwhere(np.ones(SHAPE))


def pattern_of(X):
    return choose_holdout(read_problem(X, np.zeros(len(X)), ordered=[2]), seed=0)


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
    assert 6 <= holdout.units[0].run <= 10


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


PAIRS = np.array([cell for cell in np.ndindex(30, 30, 3) if cell[0] < cell[1]])


def assert_a_label_is_new_in_each(tested, trained):
    assert len(tested)
    assert not np.isin(tested[:, :2], trained[:, :2]).all(axis=1).any()


@pytest.mark.parametrize("mode", [0, 1])
def test_a_label_of_a_symmetric_mode_is_held_out_of_both(mode):
    for train, test in HoldoutSplit("labels", mode, symmetric=(0, 1)).split(PAIRS):
        assert len(train) + len(test) == len(PAIRS)
        assert_a_label_is_new_in_each(PAIRS[test], PAIRS[train])
    problem = read_problem(PAIRS, np.zeros(len(PAIRS)), symmetric=(0, 1))
    splits = list(choose_holdout(problem, 0, ("labels", mode), 0.2).splits(problem.data, 3))
    assert len(splits) == 3
    for train, held in splits:
        assert_a_label_is_new_in_each(held.coords, train.collect().coords)


def test_the_latest_labels_of_a_symmetric_mode_are_held_out_of_both():
    train, test = next(HoldoutSplit("latest", 0, symmetric=(0, 1), n_splits=1).split(PAIRS))
    assert PAIRS[train, :2].max() < PAIRS[test, :2].max(axis=1).min()


def test_the_holdout_keeps_the_wanted_cells_and_follows_them_in_symmetric_modes():
    frame = pl.DataFrame(PAIRS).with_columns(v=np.where(PAIRS[:, 1] == 29, np.nan, 1.0))
    problem, _ = WantedCells.of(EncodedTable.of(Table(frame), Request(symmetric=(0, 1)))).problem()
    holdout = choose_holdout(problem, seed=0)
    assert holdout.by == "labels"
    assert len(holdout.wanted.coords) == problem.n_wanted == 29 * 3
    assert holdout.wanted.unseen[1].tolist() == [29]


def wanting(hidden, ordered=None):
    """The problem of filling the hidden cells of a full grid."""
    cells = np.argwhere(np.ones(hidden.shape))
    return read_problem(cells, np.zeros(len(cells)), ordered=ordered).hiding(hidden.ravel())


@pytest.mark.parametrize("seed", range(5))
def test_missing_days_are_copied_from_midnight_to_midnight(seed):
    hours = np.arange(7, 60 * 24)
    days = np.random.default_rng(seed).choice(np.arange(2, 58, 2), 4, replace=False)
    problem = wanting(np.isin(hours // 24, days)[:, None].repeat(5, axis=1), ordered=[0])
    holdout = choose_holdout(problem, seed)
    train, held = next(holdout.splits(problem.data))
    assert str(holdout) == "runs of 24 along 0, in every fibre"
    gone = hours[problem.schema.modes[0].labels[train.counts[0] == 0]] // 24
    assert set(np.bincount(gone)[1:].tolist()) == {0, 24}
    assert len(held) + train.size == problem.data.size


def test_each_kind_of_wanted_cell_gets_its_own_unit():
    rng = np.random.default_rng(0)
    hidden = (rng.random(SHAPE) < 0.02) | (rng.random((30, 20, 1)) < 0.2) | (np.arange(30) < 2)[:, None, None]
    units = choose_holdout(wanting(hidden), 0).units
    assert [(unit.by, unit.modes) for unit in units] == [
        ("fibres", (0, 1)),
        ("labels", (0,)),
        ("cells", (0, 1, 2)),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_holes_that_fall_at_random_call_for_nothing_but_cells(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(6, 25, rng.integers(2, 4)))
    problem = wanting(rng.random(shape) < rng.uniform(0.05, 0.7), ordered=[0])
    assert str(choose_holdout(problem, 0)) == "random cells"


def test_no_fold_of_the_latest_labels_trains_on_what_follows():
    problem = wanting((np.arange(48) >= 45) & np.ones(SHAPE, bool), ordered=[2])
    holdout = choose_holdout(problem, 0).unmixed()
    splits = list(holdout.splits(problem.data, 20))
    assert (holdout.by, len(splits) > 2) == ("latest", True)
    for train, held in splits:
        assert train.collect().coords[:, 2].max() + 1 == held.coords[:, 2].min()
        assert held.coords[:, 2].min() % 3 == 0
