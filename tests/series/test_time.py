"""`Completer` on data in time, as users hold them."""

import numpy as np
import polars as pl
import pytest
from series.examples import HOUR, START, completed, fitted, holes, long_table, rmse, sensors, wandering

import tenfill
from tenfill.series import fit
from tenfill.series.process import BRIEF, FULL

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")
VALUES = sensors()


@pytest.mark.parametrize(
    ("kind", "most"), [("outages", 0.55), ("blackouts", 0.6), ("days", 0.95), ("next", 1.15)]
)
def test_each_pattern_of_holes_is_filled_well_and_honestly(kind, most):
    """The error is set beside that of knowing the cycles exactly, and nothing of the weather."""
    runs, ideal = [], []
    for seed in range(3):
        values = sensors(seed)
        hidden = holes(kind, values.shape, seed)
        runs.append(completed(long_table(values, hidden), values))
        ideal.append(np.hypot(1, rmse(sensors(seed, weather=0)[hidden], values[hidden])))
    errors, coverage, models = zip(*runs, strict=True)
    assert np.mean(errors) < most * np.mean(ideal)
    assert 0.78 < np.mean(coverage) < 0.97
    assert np.mean([model.report_.holdout_rmse for model in models]) == pytest.approx(
        np.mean(errors), rel=0.3
    )
    for report in (model.report_ for model in models):
        assert report.holdout_rmse < 1.05 * min(
            report.baselines[name] for name in ("interpolation", "seasonal")
        )


@pytest.mark.parametrize("form", ["date and hour", "text", "numbers", "jitter", "wide"])
def test_the_form_of_the_time_makes_no_difference(form):
    hidden = holes("days", VALUES.shape) | holes("outages", VALUES.shape)
    table, time = long_table(VALUES, hidden), pl.col("time")
    plain = completed(table, VALUES)[0]
    if form == "wide":
        wide = tenfill.complete(table.pivot("site", index="time", values="value"))
        assert rmse(wide.drop("time").to_numpy().T[hidden], VALUES[hidden]) == pytest.approx(plain, rel=0.05)
        return
    seconds = pl.Series(np.random.default_rng(0).integers(-20, 20, len(table)) * np.timedelta64(1000, "ms"))
    changed = {
        "date and hour": [time.dt.date(), time.dt.hour().alias("hour")],
        "text": [time.dt.strftime("%d/%m/%Y %H:%M")],
        "numbers": [time.rank("dense")],
        "jitter": [time + seconds],
    }[form]
    error, _, model = completed(table.with_columns(changed), VALUES)
    assert model.model_.timeline.cycles.periods == (24, 168)
    assert error < 1.1 * plain


def test_cycles_follow_the_wall_clock_across_a_change():
    times = pl.Series(np.datetime64("2024-03-01T00", "us") + HOUR * np.arange(24 * 34)).dt.replace_time_zone(
        "UTC"
    )
    local = times.dt.convert_time_zone("Europe/Berlin")
    values = 100.0 * (local.dt.hour() == 8).to_numpy() + np.random.default_rng(0).normal(
        20, 1, (3, len(times))
    )
    table = long_table(values, holes("next", values.shape)).with_columns(time=pl.concat([local] * 3))
    assert completed(table, values)[0] < 1.5


def test_nights_and_weekends_without_rows_are_no_holes():
    values = sensors(days=84)
    table = long_table(values, holes("outages", values.shape))
    is_open = table["time"].dt.hour().is_between(8, 17) & (table["time"].dt.weekday() < 6)
    error, _, model = completed(table.filter(is_open), values.ravel()[is_open])
    assert model.model_.timeline.cycles.periods == (10, 50)
    assert error < 2.5
    lower, upper = model.predict_interval(
        [(START + 24 * HOUR + 2 * HOUR, "site 0"), (START + 34 * HOUR, "site 0")]
    )
    assert (upper - lower)[0] > 2 * (upper - lower)[1]


def test_a_series_that_leads_another_fills_it():
    rng = np.random.default_rng(0)
    upstream = wandering(rng, (1500,), 0.5)
    values = np.array([upstream, np.roll(upstream, 3)]) + 0.1 * rng.standard_normal((2, 1500))
    hidden = holes("outages", values.shape) & [[False], [True]]
    assert completed(long_table(values, hidden), values)[0] < 0.5


@pytest.mark.parametrize("split", [False, True])
def test_trend_and_season_are_carried_forward(split):
    rng, months = np.random.default_rng(0), np.arange(120)
    values = rng.uniform(50, 500, (4, 1)) * 1.01**months * (1 + 0.3 * (months % 12 == 11))
    values *= np.exp(0.01 * rng.standard_normal(values.shape))
    table = long_table(values, months >= 108, (np.datetime64("2010-01") + months).astype("M8[us]"))
    if split:
        table = table.with_columns(time=pl.col("time").dt.year(), month=pl.col("time").dt.month())
    assert completed(table, values)[0] < 0.04 * values[:, 108:].mean()


def test_a_year_is_a_cycle_of_daily_data():
    rng, days = np.random.default_rng(0), np.arange(1200)
    values = 10 * np.cos(2 * np.pi * days / 365.25) + rng.standard_normal((2, 1200))
    model = fitted_on(values[:, :1000], START + 24 * HOUR * days[:1000])
    later = np.array([1100, 1190, 2000, 3100])
    estimates = model.predict([(START + 24 * HOUR * day, "site 0") for day in later])
    assert estimates == pytest.approx(10 * np.cos(2 * np.pi * later / 365.25), abs=1.5)


def fitted_on(values, times):
    table = long_table(values, times=times)
    return tenfill.Completer().fit(table.drop("value"), table["value"])


def test_intervals_widen_into_a_gap_and_into_the_future():
    walks = np.random.default_rng(0).standard_normal((5, 600)).cumsum(axis=1)
    model = fitted(walks, (np.arange(600) >= 300) & (np.arange(600) < 360))
    lower, upper = model.predict_interval(
        [(START + HOUR * hour, "site 0") for hour in (300, 330, 600, 620, 5000)]
    )
    edge, middle, first, later, far = upper - lower
    assert 2 * edge < middle
    assert 2 * first < later < far


def test_years_have_an_order_and_ids_have_none():
    rng = np.random.default_rng(0)
    values = 100 + rng.normal(3, 1, (40, 25)).cumsum(axis=1)
    table = pl.DataFrame(
        {
            "country": np.repeat(rng.permutation(40), 25),
            "year": np.tile(np.arange(2000, 2025), 40),
            "value": np.where(np.arange(25) == 24, np.nan, values).ravel(),
        }
    )
    error, _, model = completed(table, values)
    assert [mode.positions is not None for mode in model.schema_.modes] == [False, True]
    assert error < 1.4
    assert completed(table, values, ordered=False)[0] > 10


def test_one_series_alone():
    hidden = holes("blackouts", (1, VALUES.shape[1]))
    error, coverage, model = completed(long_table(VALUES[:1], hidden).drop("site"), VALUES[0])
    assert error < 3
    assert coverage > 0.8
    assert model.predict(pl.DataFrame({"time": [START + 2000 * HOUR]})) == pytest.approx(
        VALUES[0].mean(), abs=20
    )


def test_each_row_may_have_a_time_of_its_own():
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 1000, (150, 14)), axis=1)
    curves = 100 + 10 * rng.standard_normal((150, 1)) + 8 * wandering(rng, (150, 1000), 0.997)
    values = np.take_along_axis(curves, days.astype(int), 1) + rng.standard_normal(days.shape)
    table = pl.DataFrame(
        {
            "time": START + (days.ravel() * 86400).astype("m8[s]"),
            "patient": np.repeat(np.arange(150), 14),
            "value": np.where(rng.random(days.shape) < 0.2, np.nan, values).ravel(),
        }
    )
    error, coverage, _ = completed(table, values)
    assert error < 4.4  # The patient's own mean gives 6.
    assert 0.85 < coverage < 0.96


@pytest.mark.parametrize("typo", [1e5, 400.0])
def test_a_typo_is_listed_and_does_no_harm(typo):
    hidden, spoiled = holes("outages", VALUES.shape), VALUES.copy()
    site, hour = np.argwhere(~hidden[:, :-1] & hidden[:, 1:])[3]
    spoiled[site, hour] = typo
    error, _, model = completed(long_table(spoiled, hidden), VALUES)
    assert error < 1.1 * completed(long_table(VALUES, hidden), VALUES)[0]
    assert [(own.cell[1], own.value) for own in model.report_.outliers] == [(f"site {site}", typo)]
    assert model.report_.outliers[0].expected == pytest.approx(VALUES[site, hour], abs=10)


def test_series_of_any_size_copies_and_constants_stand_side_by_side():
    values = np.vstack([VALUES[:3] * [[1e-6], [1], [1e6]], VALUES[1], 1e9 + VALUES[4], np.full(840, 7.0)])
    hidden = holes("outages", values.shape)
    hidden[3] &= ~hidden[1]
    filled = tenfill.complete(long_table(values, hidden))["value"].to_numpy().reshape(values.shape)
    errors = [rmse(*(own[k, hidden[k]] for own in (filled, values))) for k in range(6)]
    assert (errors < np.array([3e-6, 3, 3e6, 0.3, 3, 1e-3])).all()


@pytest.mark.parametrize("family", ["count", "binary"])
def test_counts_and_events_keep_their_kind(family):
    rng, hidden = np.random.default_rng(0), holes("days", VALUES.shape)
    rates = np.exp((VALUES - 55) / 8)
    values = rng.poisson(rates) if family == "count" else 1.0 * (rng.poisson(rates) > 0)
    error, coverage, model = completed(long_table(values, hidden), values)
    cells = long_table(values).filter(hidden.ravel()).drop("value")
    draws = model.sample(cells, 50)
    assert model.family_ == family
    assert error < 0.95 * rmse(values.mean(axis=1, keepdims=True) + 0 * hidden, values)
    assert coverage > 0.85
    assert set(np.unique(draws)) <= set(range(1000 if family == "count" else 2))
    assert draws.mean() == pytest.approx(model.predict(cells).mean(), rel=0.1)


def test_totals_across_outages_are_covered():
    values = sensors(sites=10, days=60)
    hidden = holes("outages", values.shape) | holes("outages", values.shape, 1)
    totals = tenfill.totals(long_table(values, hidden), by=["site", "time:day"]).sort("site", "time")
    truth, counts = (own.reshape(-1, 24).sum(axis=1) for own in (values, hidden))
    inside = ((totals["lower"].to_numpy() <= truth) & (truth <= totals["upper"].to_numpy()))[counts > 6]
    assert 0.82 < inside.mean() < 0.97


def test_another_quantity_informs_and_an_unrelated_one_is_left_out():
    rng, hidden = np.random.default_rng(1), holes("outages", VALUES.shape)
    table = long_table(VALUES, hidden).with_columns(
        twin=(VALUES + 0.3 * rng.standard_normal(VALUES.shape)).ravel(), other=sensors(9).ravel()
    )
    model = tenfill.Completer()
    filled = tenfill.complete(table, value=["value", "twin", "other"], method=model)["value"].to_numpy()
    assert model.quantities_["value"].companions_ == ["twin"]
    assert rmse(filled[hidden.ravel()], VALUES[hidden]) < 0.8


def test_features_of_the_times_drive_a_forecast():
    rng, times = np.random.default_rng(0), START + 24 * HOUR * np.arange(400)
    offers = rng.random(400) < 0.2
    values = 50 + 20 * offers + rng.standard_normal((4, 400))
    features = pl.DataFrame({"time": times, "offer": np.where(offers, "yes", "no"), "noise": rng.random(400)})
    table = long_table(values, np.arange(400) >= 380, times)
    assert completed(table, values, features={"time": features})[0] < 3


def test_a_new_series_gets_what_the_others_do():
    model, hour = fitted(VALUES), 500
    cell = [(START + hour * HOUR, "elsewhere")]
    lower, upper = model.predict_interval(cell)
    assert model.predict(cell) == pytest.approx(VALUES[:, hour].mean(), abs=2)
    assert upper - lower > 2 * VALUES[:, hour].std()


@pytest.mark.parametrize("seed", range(25))
def test_any_small_table_gets_finite_estimates_and_intervals(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 5), rng.choice([8, 9, 12, 20, 50, 130])
    values = [
        rng.standard_normal(shape).cumsum(axis=1),
        rng.poisson(0.2, shape),
        np.full(shape, 3.0),
        np.exp(5 * rng.standard_normal(shape)),
        1e200 * rng.random(shape),
    ][seed % 5]
    hidden = rng.random(shape) < rng.choice([0.1, 0.6])
    hidden[0, :3] = False, False, True
    step = HOUR * rng.choice([1, 12, 24, 168])
    filled = tenfill.complete(long_table(values, hidden, START + step * np.arange(shape[1]))).filter("filled")
    lower, mean, upper = filled["lower", "value", "upper"].to_numpy().T
    assert np.isfinite([lower, mean, upper]).all()
    assert (lower <= upper).all()
    if seed % 5 not in (1, 3):  # The mean of a count, or of a heavy tail, may lie outside.
        assert ((lower <= mean) & (mean <= upper)).all()


def test_an_added_midnight_is_spelled_as_the_other_times_are():
    table = long_table(VALUES[:2, :96]).filter(np.arange(192) % 96 != 48)
    text = table.with_columns(pl.col("time").dt.strftime("%Y-%m-%d %H:%M:%S"))
    assert set(tenfill.complete(text, labels=["time"]).filter("filled")["time"]) == {"2024-01-03 00:00:00"}
    with pytest.raises(tenfill.InputError, match=r"FIRST\.\.LAST"):
        tenfill.complete(text, labels={"time": "..2024-01-09"})


def test_months_may_have_names():
    rng, months = np.random.default_rng(0), np.arange(96)
    values = 100 + months + np.resize(rng.normal(0, 20, 12), 96) + rng.standard_normal((2, 96))
    table = long_table(values, months >= 90, (np.datetime64("2010-01") + months).astype("M8[us]"))
    table = table.with_columns(time=pl.col("time").dt.year(), month=pl.col("time").dt.strftime("%B"))
    assert completed(table, values)[0] < 2.5


def test_whole_days_are_filled_from_the_kind_of_day_that_other_series_show():
    rng, hours = np.random.default_rng(0), np.arange(24 * 60)
    is_holiday = np.repeat(rng.random(60) < 0.25, 24)
    shapes = rng.normal(0, 10, (2, 12, 24))[:, :, hours % 24]
    values = 100 + np.where(is_holiday, *shapes) + rng.standard_normal((12, len(hours)))
    assert completed(long_table(values, np.repeat(rng.random((12, 60)) < 0.1, 24, axis=1)), values)[0] < 3


def test_a_trend_is_carried_on_for_no_longer_than_it_was_seen():
    rng, years = np.random.default_rng(0), np.arange(60)
    values = 100 * np.exp(0.04 * years + 0.03 * rng.standard_normal((20, 60)).cumsum(axis=1))
    values[0, :12], hidden = 100 * 1.6 ** years[:12], (years >= 12) & (np.arange(20) == 0)[:, None]
    filled = tenfill.complete(long_table(values, hidden, START + 24 * HOUR * years))
    assert filled["value"].max() < 2 * 100 * 1.6**22


def test_an_hour_that_no_day_has_is_a_step_if_it_is_wanted():
    values = sensors(weather=0)[:3] + 20 * np.sin(np.arange(840) / 24 * 2 * np.pi)
    table = long_table(values, np.arange(840) % 24 == 12).with_columns(
        pl.col("time").dt.date(), hour=pl.col("time").dt.hour()
    )
    assert completed(table, values)[0] < 2.5
    known = table.drop_nans()
    model = tenfill.Completer().fit(known.drop("value"), known["value"])
    lower, upper = model.predict_interval(table.drop("value"))
    assert np.mean(((lower <= values.ravel()) & (values.ravel() <= upper))[12::24]) > 0.9


def test_an_event_is_ruled_out_only_if_it_is_unlikely_enough():
    values = 1.0 * (np.random.default_rng(0).random(VALUES.shape) < (VALUES - 30) / 40)
    filled = tenfill.complete(long_table(values, holes("outages", VALUES.shape))).filter("filled")
    doubtful = filled.filter(pl.col("value").is_between(0.1, 0.9))
    assert len(doubtful) > 100
    assert set(doubtful["lower", "upper"].rows()) == {(0, 1)}


def test_a_fit_that_was_not_asked_for_the_future_forecasts_a_random_walk_with_widening_intervals():
    hours, covered = np.arange(24 * 22), []
    cycle = np.outer([6, 4, 3, 1], np.sin(2 * np.pi * hours / 24))
    ideal = 1.645 * 0.3 * np.sqrt([2, 25])
    for rng in map(np.random.default_rng, range(4)):
        walk = rng.normal(0, 0.3, len(hours)).cumsum()
        values = 30 + walk + cycle + rng.normal(0, 0.3, cycle.shape)
        model = fitted(values[:, :-24], rng.random((4, 24 * 21)) < 0.05)
        lower, upper = model.predict_interval(long_table(values[:1]).drop("value")[-24:])
        widths = (upper - lower)[[0, -1]] / 2
        assert widths[1] > 1.5 * widths[0]
        assert np.abs(np.log(widths / ideal)).max() < np.log(2.5)
        steps, noise = rng.normal(0, 0.3, (2, 200, 24))
        futures = 30 + walk[-25] + cycle[0, -24:] + steps.cumsum(axis=1) + noise
        covered.append(np.mean((lower <= futures) & (futures <= upper)))
    assert np.mean(covered) > 0.8


@pytest.mark.parametrize("is_local", [False, True])
def test_the_process_is_brief_only_where_the_factors_outdo_it(monkeypatch, is_local):
    rng, efforts, effort_for = np.random.default_rng(0), [], fit.effort_for
    monkeypatch.setattr(fit, "effort_for", lambda *given: efforts.append(effort_for(*given)) or efforts[-1])
    shared = rng.standard_normal((40, 3)) @ rng.standard_normal((3, 600))
    truth = (wandering(rng, (40, 600), 0.98) if is_local else shared) + rng.normal(0, 0.1, (40, 600))
    error, covered, _ = completed(long_table(truth, rng.random(truth.shape) < 0.6), truth)
    assert efforts == [FULL if is_local else BRIEF]
    assert error < 0.3
    assert 0.85 < covered < 0.95
