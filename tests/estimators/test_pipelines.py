"""What pipelines and services pass and ask for: rows as dicts, and deviations."""

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from synthetic import planted

import tenfill
from tenfill.errors import InputError

PROBLEM = planted((15, 12, 10), 2, 3000, noise=0.3)


@pytest.mark.parametrize("kind", [tenfill.Completer, tenfill.CPCompleter])
def test_deviations_are_those_of_the_errors(kind):
    pipeline = make_pipeline(kind(n_jobs=1)).fit(PROBLEM.X, PROBLEM.y)
    mean, deviation = pipeline.predict(PROBLEM.X_test, return_std=True)
    assert_array_equal(mean, pipeline.predict(PROBLEM.X_test))
    assert_allclose(deviation.mean(), 0.3, 0.15)
    assert pipeline.predict(PROBLEM.X[:0], return_std=True)[1].shape == (0,)


def test_the_deviation_of_a_yes_or_no_follows_from_its_probability():
    model = tenfill.Completer(n_jobs=1).fit(PROBLEM.X, PROBLEM.y > 0)
    chance, deviation = model.predict(PROBLEM.X_test, return_std=True)
    assert_allclose(deviation, np.sqrt(chance * (1 - chance)))


def test_a_list_of_dicts_is_a_table():
    rows = [{"a": f"a{a}", "b": b, "day": datetime.date(2024, 1, 1 + c)} for a, b, c in PROBLEM.X.tolist()]
    model = tenfill.CPCompleter(2, n_jobs=1).fit(rows, PROBLEM.y)
    assert model.feature_names_in_.tolist() == ["a", "b", "day"]
    shuffled = [{"note": [1], **dict(reversed(row.items()))} for row in rows[:9]]
    assert_array_equal(model.predict(shuffled), model.predict(pl.DataFrame(rows[:9])))
    with pytest.warns(tenfill.TenfillWarning, match="1 label"):
        assert model.predict([rows[0], {**rows[0], "b": "new"}])[0] == model.predict(rows[:1])[0]
    with pytest.raises(InputError, match=r"missing label .* row 1"):
        model.predict([rows[0], {"a": "a1", "b": 1}])
    with pytest.raises(InputError, match="lacks"):
        model.predict([{"a": "a1", "b": 1}])
