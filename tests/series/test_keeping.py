"""Saving, updating and resuming a model of series."""

import numpy as np
import pytest
from series.examples import HOUR, START, fitted, holes, long_table, rmse, sensors

import tenfill
from tenfill.series import fit
from tenfill.series.panel import Panel

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")
VALUES = sensors()
CELLS = long_table(VALUES).drop("value")
SPARSE = np.random.default_rng(0).random(VALUES.shape) < 0.5


@pytest.fixture(scope="module", params=["process", "with factors"])
def hidden(request):
    return holes("outages", VALUES.shape) | (SPARSE & (request.param == "with factors"))


def test_a_file_gives_the_same_answers_and_holds_observations_only_if_asked(hidden, tmp_path):
    spoiled = VALUES.copy()
    site, hour = np.argwhere(~hidden)[1000]
    spoiled[site, hour] += 8
    model, changed = fitted(VALUES, hidden), fitted(spoiled, hidden)
    assert (model.model_.tensor is not None) == (hidden.mean() > 0.5)
    for kept, same in ((True, model), (False, model.shareable())):
        model.save(tmp_path / "model", observations=kept)
        loaded = tenfill.load(tmp_path / "model")
        assert np.array_equal(loaded.predict_with_interval(CELLS), same.predict_with_interval(CELLS))
        assert np.array_equal(loaded.sample(CELLS[:50], 3), same.sample(CELLS[:50], 3))
        assert loaded.report_ == same.report_
    assert loaded.model_.surface.values is None
    assert np.abs(changed.shareable().predict(CELLS) - loaded.predict(CELLS)).max() < 4
    met = rmse(loaded.predict(CELLS)[hidden.ravel()], VALUES[hidden])
    assert loaded.report_.holdout_rmse == pytest.approx(met, rel=0.25)


@pytest.mark.parametrize("kept", [True, False])
def test_the_next_days_are_taken_in_one_at_a_time(hidden, kept, tmp_path):
    first, table = 24 * 31, long_table(VALUES, hidden)
    model = fitted(VALUES[:, :first], hidden[:, :first])
    for start in range(first, VALUES.shape[1], 24):
        model.save(tmp_path / "model", observations=kept)
        rows = table.filter(np.tile(np.arange(VALUES.shape[1]) // 24 == start // 24, 6)).drop_nans()
        model = tenfill.load(tmp_path / "model").update(rows.drop("value"), rows["value"])
    late = hidden & (np.arange(VALUES.shape[1]) >= first)
    errors = [rmse(own.predict(CELLS)[late.ravel()], VALUES[late]) for own in (model, fitted(VALUES, hidden))]
    lower, upper = (own[late.ravel()] for own in model.predict_interval(CELLS))
    assert errors[0] < (1.15 if kept else 1.4) * errors[1]
    assert np.mean((lower <= VALUES[late]) & (VALUES[late] <= upper)) > 0.75


def test_an_update_brings_a_new_series_and_leaves_the_distant_past_alone(hidden):
    model, past = fitted(VALUES[:5], hidden[:5]), CELLS[:300]
    before = model.predict(past)
    rows = long_table(VALUES, hidden)[-400:].drop_nans()
    model.update(rows.drop("value"), rows["value"])
    late = hidden[5, -400:]
    assert rmse(model.predict(CELLS[-400:])[late], VALUES[5, -400:][late]) < 3.5
    assert model.predict(past) == pytest.approx(before, abs=0.5)


def test_an_update_far_from_the_data_is_refused_and_changes_nothing():
    model = fitted(VALUES)
    before = model.predict(CELLS)
    with pytest.raises(tenfill.InputError, match="no times like"):
        model.update([(START + 2 * 10**6 * HOUR, "site 0")], [50.0])
    assert np.array_equal(model.predict(CELLS), before)


@pytest.mark.parametrize("kept", [True, False])
def test_an_update_brings_hours_that_the_series_never_had(kept, tmp_path):
    hours = np.tile(np.arange(VALUES.shape[1]), len(VALUES))
    table, is_late = long_table(VALUES), hours % 24 == 23
    known, new = table.filter(~is_late), table.filter(is_late)
    tenfill.Completer().fit(known.drop("value"), known["value"]).save(tmp_path / "model", observations=kept)
    model = tenfill.load(tmp_path / "model").update(new[::2].drop("value"), new[::2]["value"] + 30)
    assert rmse(model.predict(new[1::2].drop("value")), new[1::2]["value"].to_numpy() + 30) < 8
    assert rmse(model.predict(known.drop("value")), known["value"].to_numpy()) < 4


def test_a_fit_that_was_cut_short_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    hidden, calls, panel_of = holes("outages", VALUES.shape), [], Panel.of
    whole = fitted(VALUES, hidden, n_jobs=1).predict(CELLS)

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return panel_of(*arguments)

    monkeypatch.setattr(fit.Panel, "of", counted)
    with pytest.raises(KeyboardInterrupt):
        fitted(VALUES, hidden, checkpoint=tmp_path, n_jobs=1)
    assert np.array_equal(fitted(VALUES, hidden, checkpoint=tmp_path, n_jobs=2).predict(CELLS), whole)
    assert len(calls) == 4 + 5  # Two of the seven were kept.


def test_a_default_file_holds_nothing_of_a_series_with_few_values(tmp_path):
    values, hidden = VALUES.copy(), np.zeros(VALUES.shape, bool)
    values[0], hidden[0, 2:] = values[0] + 30, True
    fitted(values, hidden).save(tmp_path / "model")
    frame = tenfill.load(tmp_path / "model").model_.surface.frame
    assert np.abs(np.abs(values[0, :2, None] - frame.origin) - frame.scale).min() > 1
    assert np.abs(values[0, :2].mean() - frame.origin).min() > 1


def test_a_default_file_takes_in_a_new_series_of_few_values_and_holds_nothing_of_it():
    model = fitted(VALUES).shareable()
    cells = [(START + hour * HOUR, "elsewhere") for hour in (838, 839)]
    model.update(cells, [500.0, 520.0])
    assert model.model_.surface.frame.origin.max() < 200
    assert (model.predict(cells) < 200).all()
