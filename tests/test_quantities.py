"""Several quantities: as columns, as a mode and as variables, from Python and from the command."""

import numpy as np
import polars as pl
import pytest
import xarray as xr
from click.testing import CliRunner
from sklearn.exceptions import NotFittedError

import tenfill
from tenfill import InputError
from tenfill.cli import main
from tenfill.table.plan import Plan
from tenfill.table.request import Request
from tenfill.table.source import Table

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

SHAPE, MODES = (20, 15, 8), ["site", "item", "slot"]
RNG = np.random.default_rng(0)
CODES = np.indices(SHAPE).reshape(3, -1)
SIZE = CODES.shape[1]


def signal():
    return np.prod([RNG.uniform(0.5, 1.5, size)[codes] for size, codes in zip(SHAPE, CODES, strict=True)], 0)


# Most of the noise is common to heat and dust. Nothing is common to them and the hum.
COMMON = RNG.normal(size=SIZE)
TRUTH = {
    "heat": -1000 * (signal() + 0.2 * COMMON + 0.05 * RNG.normal(size=SIZE)),
    "dust": 0.001 * (signal() + 0.2 * COMMON + 0.05 * RNG.normal(size=SIZE)),
    "hum": signal() + 0.2 * RNG.normal(size=SIZE),
}
HOLES = {name: RNG.random(SIZE) < 0.2 for name in TRUTH}
LABELS = pl.DataFrame(
    {mode: [f"{mode}{code}" for code in own] for mode, own in zip(MODES, CODES, strict=True)}
)
TABLE = LABELS.with_columns(
    pl.Series(name, np.where(HOLES[name], np.nan, TRUTH[name]), nan_to_null=True) for name in TRUTH
)
PAIR = ["heat", "dust"]
QUICK = {"method": "cp", "rank": 1, "alpha": 1e-6}


def error(filled, name, rows=None):
    rows = HOLES[name] if rows is None else rows
    return np.sqrt(np.mean((np.ravel(filled[name]) - TRUTH[name])[rows] ** 2))


def coverage(filled, name, rows):
    return (
        filled.select(pl.lit(TRUTH[name]).is_between(f"lower_{name}", f"upper_{name}"))
        .filter(rows)
        .mean()[0, 0]
    )


@pytest.fixture(scope="module")
def fitted():
    model = tenfill.CPCompleter(1, 1e-6, n_jobs=1)
    return tenfill.complete(TABLE, value=list(TRUTH), method=model), model


def test_each_column_is_filled_and_described(fitted):
    filled, model = fitted
    added = [f"{part}_{name}" for name in TRUTH for part in ("filled", "lower", "upper")]
    assert filled.columns == [*TABLE.columns, *added]
    for name, holes in HOLES.items():
        assert filled[f"filled_{name}"].to_list() == holes.tolist()
        assert filled[name].filter(~holes).equals(TABLE[name].drop_nulls())
        np.testing.assert_allclose(
            model.quantities_[name].predict(TABLE.filter(holes)), filled[name].filter(holes)
        )
        assert 0.8 < model.report_[name].holdout_rmse / error(filled, name) < 1.25
        assert f"{name}: Held-out RMSE" in str(model.report_)
    with pytest.raises(NotFittedError, match="quantities_"):
        model.predict(TABLE)


@pytest.mark.parametrize(("name", "other"), [PAIR, PAIR[::-1]])
def test_quantities_inform_each_other_and_intervals_say_where(fitted, name, other):
    filled, alone = fitted[0], tenfill.complete(TABLE, MODES, name, **QUICK)
    beside, without = HOLES[name] & ~HOLES[other], HOLES[name] & HOLES[other]
    assert error(filled, name, beside) < 0.5 * error(alone, name, beside)
    assert error(filled, name, without) < 1.05 * error(alone, name, without)
    assert 0.84 < coverage(filled, name, beside) < 0.96
    assert 0.8 < coverage(filled, name, without) < 0.98


def test_an_unrelated_quantity_changes_nothing(fitted):
    assert tenfill.complete(TABLE, MODES, PAIR, **QUICK)[PAIR].equals(fitted[0][PAIR])
    assert tenfill.complete(TABLE, MODES, "hum", **QUICK)["hum"].equals(fitted[0]["hum"])


def test_quantities_that_fail_together_claim_no_gain():
    holes, model = HOLES["heat"], tenfill.CPCompleter(1, 1e-6, n_jobs=1)
    table = LABELS.with_columns(pl.Series(name, np.where(holes, np.nan, TRUTH[name])) for name in PAIR)
    filled = tenfill.complete(table, value=PAIR, method=model)
    for name in PAIR:
        assert 0.8 < model.report_[name].holdout_rmse / error(filled, name, holes) < 1.25
        assert 0.84 < coverage(filled, name, holes) < 0.96


def test_a_mode_of_quantities_is_found_by_its_name_and_gives_what_columns_do(fitted):
    long, model = TABLE.unpivot(index=MODES), tenfill.CPCompleter(1, 1e-6, n_jobs=1)
    filled = tenfill.complete(long, method=model)
    assert filled.columns == [*long.columns, "filled", "lower", "upper"]
    assert set(model.quantities_) == set(TRUTH)
    assert model.predict(long).shape == (len(long),)
    for name in TRUTH:
        own = {name: filled.filter(variable=name)["value"]}
        assert error(own, name) == pytest.approx(error(fitted[0], name), rel=0.1)
    named = tenfill.complete(long.rename({"variable": "what"}), quantity="what", **QUICK)
    assert named["value"].equals(filled["value"])
    tenfill.complete(long, quantity=False, method=model)
    assert not hasattr(model, "quantities_")


def test_a_method_that_needs_the_mode_keeps_it():
    long = pl.DataFrame({"at": range(400)}).hstack(TABLE[:400][PAIR]).unpivot(index="at")
    filled = tenfill.complete(long, ordered="at", **QUICK)
    assert filled.equals(tenfill.complete(long, ordered="at", quantity=False, **QUICK))


def dataset():
    return xr.Dataset(
        {name: (MODES, TABLE[name].to_numpy().reshape(SHAPE), {"units": name}) for name in PAIR}
    )


def test_the_variables_of_a_dataset(fitted):
    given = dataset().assign(
        whole=(MODES, np.ones(SHAPE, np.int8)), height=("site", np.full(SHAPE[0], np.nan))
    )
    given["flat"] = given["heat"].isel(slot=0)
    given["dust"] = given["dust"].T
    model = tenfill.CPCompleter(1, 1e-6, n_jobs=1)
    filled = tenfill.complete(given, method=model)
    assert set(model.report_) == {"heat", "dust", "whole", "flat"}
    xr.testing.assert_identical(filled[["whole", "height"]], given[["whole", "height"]])
    assert filled["flat"].notnull().all()
    for name in PAIR:
        xr.testing.assert_identical(filled[name].where(given[name].notnull()), given[name])
        assert error(filled.transpose(*MODES), name) == pytest.approx(error(fitted[0], name), rel=0.1)


def test_each_quantity_has_its_own_family_and_bounds():
    rng = np.random.default_rng(1)
    table = TABLE[:240].with_columns(hum=pl.Series(rng.poisson(3, 240)).scatter([5, 99], None))
    model = tenfill.Completer(bounds={"HEAT": (-900, 0)}, n_jobs=1)
    filled = tenfill.complete(table, MODES, ["heat", "hum"], method=model)
    assert {name: own.family_ for name, own in model.quantities_.items()} == {"heat": "real", "hum": "count"}
    assert filled["lower_heat"].min() == -900
    assert (filled["upper_hum"].drop_nulls() % 1 == 0).all()


def test_an_informed_model_draws_and_gives_chances_as_its_intervals_say(monkeypatch):
    monkeypatch.setattr("tenfill.estimators.quantities._MAX_FOLDS", 1)
    rows, model = HOLES["heat"][:1440] & ~HOLES["dust"][:1440], tenfill.Completer(n_jobs=1)
    tenfill.complete(TABLE[:1440], MODES, PAIR, method=model)
    heat, X = model.quantities_["heat"], TABLE[:1440].filter(rows)
    (mean, lower, upper), draws = heat.predict_with_interval(X), heat.sample(X, 300)
    assert (upper - lower).mean() < 0.7 * np.subtract(*heat.alone.predict_interval(X)[::-1]).mean()
    np.testing.assert_allclose(heat.probability_above(X, upper), 0.05, atol=0.01)
    assert 0.8 < ((lower < draws) & (draws < upper)).mean() < 0.98
    assert 0.7 < heat.predict(X, return_std=True)[1].mean() / (mean - TRUTH["heat"][:1440][rows]).std() < 1.5


@pytest.mark.parametrize("kind", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_added_and_merged_rows_have_every_quantity(kind):
    table = pl.concat([TABLE[:238], TABLE[:1]])
    filled = tenfill.complete(kind(table), MODES, ["heat", "hum"], grid=True, repeats="mean", **QUICK)
    filled = pl.DataFrame(filled)
    assert filled[MODES].equals(LABELS[:240])
    assert filled["heat", "hum"].null_count().sum_horizontal()[0] == 0
    assert filled[-2:]["filled_heat", "filled_hum"].to_numpy().all()


def test_companions_keep_their_cells_when_rows_are_hidden():
    columns = {
        "at": [1, 2, 3, 4, 4],
        "site": list("aabbc"),
        "x": [1, 2, 3, None, None],
        "y": [5.0, 6, 7, 8, 9],
    }
    plan = Plan.of(Table(pl.DataFrame(columns)), Request(value=["x", "y"], ordered="at"))
    problem = plan.quantities.problem(0)[0]
    for own in (problem, problem.hiding(np.array([False, False, True]))):
        (companion,) = own.companions
        schema, coords = own.schema.extended(companion.cells)
        assert list(map(schema.labels_of, coords)) == list(zip(columns["at"], columns["site"], strict=True))
        assert schema.positions[0][coords[:, 0]].tolist() == columns["at"]
        assert (companion.name, companion.values.tolist()) == ("y", columns["y"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"value": []}, "empty"),
        ({"modes": MODES, "value": ["heat", "heat"]}, "only one role"),
        ({"value": ["heat", "damp"]}, "'damp' names no column"),
        ({"value": PAIR}, "measurements, not labels, in 'hum'"),
        ({"value": PAIR, "keep_wide": True}, "cannot also be wide"),
        ({"modes": MODES, "value": PAIR, "quantity": "slot"}, "not both"),
        ({"modes": MODES, "value": PAIR, "family": "count"}, "^heat: "),
        ({"modes": MODES, "value": PAIR, "family": {"damp": "real"}}, "'damp' names no quantity"),
        ({"modes": MODES, "value": "heat", "family": {"heat": "real"}}, "only one"),
        ({"modes": MODES, "value": "heat", "quantity": "slot", "labels": {"slot": ["x"]}}, "quantity 'x'"),
    ],
)
def test_what_cannot_be_done_is_said(arguments, message):
    with pytest.raises(InputError, match=message):
        tenfill.complete(TABLE, **arguments)


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [*arguments, "--rank", "1", "--alpha", "1e-6"], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


def test_the_command_reports_each_quantity(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("in.csv")
    summary = run(
        "complete",
        "in.csv",
        "--value",
        "heat,dust",
        "--value",
        "hum",
        "-o",
        "out.csv",
        "--estimates",
        "new.csv",
    )
    assert all(f"{name}: Held-out RMSE" in summary for name in TRUTH)
    filled = pl.read_csv("out.csv")
    assert filled.columns == fitted[0].columns
    np.testing.assert_allclose(filled[list(TRUTH)], fitted[0][list(TRUTH)])
    assert pl.read_csv("new.csv").equals(filled.filter(pl.any_horizontal("^filled_.*$")))
    several = ["in.csv", "--modes", "site,item,slot", "--value", "heat,dust"]
    assert "one column of values" in run("fit", *several, "-o", "model", status=1)
    assert "one quantity" in run("complete", *several, "-o", "out.npy", status=1)
    TABLE.rename({"heat": "heat, K"})[:240].write_csv("in.csv")
    assert "of heat, K by" in run("complete", *several[:-1], "heat, K")


def test_the_command_fills_the_variables_of_a_netcdf_file(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = dataset()
    given.assign(dust=given["dust"].T).to_netcdf("in.nc", engine="h5netcdf")
    run("complete", "in.nc", "-o", "out.nc")
    with xr.open_dataset("out.nc") as filled:
        assert (filled["dust"].dims, filled["dust"].attrs) == (tuple(MODES[::-1]), {"units": "dust"})
        for name in PAIR:
            assert error(filled.transpose(*MODES), name) == pytest.approx(error(fitted[0], name), rel=0.1)
            assert filled[f"filled_{name}"].equals(given[name].isnull().transpose(*filled[name].dims))
