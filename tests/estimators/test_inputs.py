"""Bad, odd and extreme input, for the factor models."""

import multiprocessing
import os

import numpy as np
import pandas as pd
import pytest
from synthetic import planted

from tenfill import Completer, CPCompleter, TenfillWarning

PROBLEM = planted((15, 12, 10), 2, 900)
FRAME = pd.DataFrame(PROBLEM.X, columns=["shop", "item", "week"])
both = pytest.mark.parametrize("kind", [Completer, CPCompleter])


def spoiled(value):
    return [*PROBLEM.y[:17], value, *PROBLEM.y[18:]]


@both
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME, spoiled(np.inf), "infinite.*row 17"),
        (FRAME, spoiled(np.nan), "missing.*row 17"),
        (FRAME, spoiled(None), "missing.*row 17"),
        (FRAME, spoiled("twelve"), "'twelve' in row 17"),
        (FRAME.assign(item=FRAME["item"].mask(FRAME.index == 5)), PROBLEM.y, "'item'.*missing label.*row 5"),
        ([["a", "b"], ["c", None]], [1, 2], "1 has a missing label.*row 1"),
        (FRAME[:0], [], "no observations"),
        (FRAME, PROBLEM.y[:-1], "900 rows.*899"),
        (FRAME[["shop"]], PROBLEM.y, "2 to 8 modes"),
        (np.zeros((5, 9)), np.zeros(5), "2 to 8 modes"),
    ],
)
def test_bad_input_is_named(kind, X, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(X, y)


@both
def test_inputs_are_left_alone_and_a_failed_fit_keeps_the_model(kind):
    X, y = PROBLEM.X.astype(np.int32), PROBLEM.y.copy()
    model = kind().fit(X, y, np.ones(len(y)))
    before = model.predict(PROBLEM.X_test)
    assert (X == PROBLEM.X).all() and (y == PROBLEM.y).all()
    with pytest.raises(ValueError, match="holdout"):
        model.set_params(holdout="sideways").fit(X[:50] + 100, y[:50])
    np.testing.assert_array_equal(model.predict(PROBLEM.X_test), before)


@both
def test_threads_do_not_change_the_result(kind):
    problem = planted((60, 50, 3), 2, 40_000)
    one, three = (kind(n_jobs=jobs).fit(problem.X, problem.y).predict(problem.X_test) for jobs in (1, 3))
    np.testing.assert_array_equal(one, three)


@both
@pytest.mark.parametrize("value", [0.0, -3.5, 1e9])
def test_constant_values_come_back(kind, value):
    lower, upper = kind().fit(PROBLEM.X, np.full(900, value)).predict_interval(PROBLEM.X_test)
    np.testing.assert_allclose([lower, upper], value, rtol=1e-6)


@both
@pytest.mark.parametrize("rows", [1, 2, 5, 12])
def test_a_handful_of_rows_gives_finite_answers_near_them(kind, rows):
    X, y = PROBLEM.X[:rows], 100 + PROBLEM.y[:rows]
    predicted, lower, upper = kind().fit(X, y).predict_with_interval(X)
    assert np.abs(predicted - y).max() < 10
    assert (lower <= predicted).all() and (predicted <= upper).all()


@both
def test_a_mode_of_length_one_repeats_and_integers(kind):
    X = np.column_stack([PROBLEM.X, np.zeros(900, int)])
    model = kind().fit(
        np.vstack([X, X]), np.round(100 * np.append(PROBLEM.y + 0.1, PROBLEM.y - 0.1)).astype(int)
    )
    predicted = model.predict(np.column_stack([PROBLEM.X_test, np.zeros(3000, int)]))
    assert np.std(predicted / 100 - PROBLEM.truth) < 0.1


@both
@pytest.mark.parametrize("shape", [(60, 50), (6, 5, 5, 4, 4), (3,) * 8])
def test_two_to_eight_modes(kind, shape):
    problem = planted(shape, 2, 2500)
    assert problem.error(kind().fit(problem.X, problem.y)) < 0.1


@both
def test_weights_discount_bad_rows_and_zero_drops_them(kind):
    bad = np.arange(900) % 3 == 0
    y = PROBLEM.y + bad * np.random.default_rng(0).standard_normal(900)
    assert PROBLEM.error(kind().fit(PROBLEM.X, y, np.where(bad, 0.01, 1))) < 0.08
    dropped, absent = kind().fit(PROBLEM.X, y, ~bad), kind().fit(PROBLEM.X[~bad], y[~bad])
    np.testing.assert_allclose(dropped.predict(PROBLEM.X_test), absent.predict(PROBLEM.X_test), atol=0.05)


@both
def test_columns_are_found_by_name_and_unseen_labels_are_counted(kind):
    model = kind().fit(FRAME, PROBLEM.y)
    np.testing.assert_array_equal(
        model.predict(FRAME[["week", "shop", "item"]].assign(note="x")), model.predict(FRAME)
    )
    assert model.predict(FRAME[:0]).shape == (0,)
    np.testing.assert_array_equal(model.predict(FRAME.astype({"shop": str})), model.predict(FRAME))
    with pytest.warns(TenfillWarning, match="15 label.*'shop'"):
        lower, upper = model.predict_interval(FRAME.assign(shop=FRAME["shop"] + 100))
    known = np.subtract(*model.predict_interval(FRAME)[::-1])
    assert np.mean(upper - lower) > 2 * known.mean()


def _error_of_a_fit(_):
    problem = planted((40, 40, 40), 2, 40_000)
    return problem.error(CPCompleter(2, 0.1, n_jobs=2).fit(problem.X, problem.y))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit_after_its_parent():
    expected, results = _error_of_a_fit(0), multiprocessing.get_context("fork").SimpleQueue()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: results.put(_error_of_a_fit(0)), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert results.get() == expected


@pytest.fixture(scope="module")
def rated():
    X = pd.DataFrame({"user": PROBLEM.X[:, 0], "film": [f"film {code}" for code in PROBLEM.X[:, 1]]})
    return CPCompleter(2, 0.1).fit(X, PROBLEM.y)


def test_a_dict_of_columns_repeats_a_single_label(rated):
    films = ["film 1", "film 2"]
    expected = rated.predict([(7, film) for film in films])
    for users in (7, [7], [7, 7], np.array([7, 7]), pd.Series([7])):
        np.testing.assert_array_equal(rated.predict({"film": films, "user": users}), expected)
    np.testing.assert_array_equal(rated.predict({"user": 7, "film": "film 1"}), expected[:1])
    with pytest.raises(ValueError, match=r"one length.*'user': 3, 'film': 2"):
        rated.predict({"user": [1, 2, 3], "film": films})


@pytest.mark.parametrize("users", [7, [7], np.array([7]), pd.Series([7]), {"user": 7}, [{"user": 7}]])
def test_the_labels_of_one_mode_need_no_table(rated, users):
    np.testing.assert_array_equal(rated.top_k(users, "film")[0], rated.top_k([[7]], "film")[0])


def test_the_warning_on_unseen_labels_points_at_the_caller(rated):
    with pytest.warns(TenfillWarning, match="not seen") as caught:
        rated.predict_interval([(99, "film 1")])
        rated.top_k([99], "film")
    assert [warning.filename for warning in caught] == [__file__] * 2
