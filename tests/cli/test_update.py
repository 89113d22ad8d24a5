"""tenfill update."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import tenfill
from tenfill.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")

RNG = np.random.default_rng(0)
SITES = ["007", "7", "north", "south", "east", "west"]
VALUES = np.outer(RNG.uniform(5, 15, 31), RNG.uniform(1, 3, 6)) + RNG.normal(0, 0.1, (31, 6))
DAYS = [date(2024, 1, 1) + timedelta(day) for day in range(31)]
TABLE = pl.DataFrame({"day": np.repeat(DAYS, 6).tolist(), "site": SITES * 31, "flow": VALUES.ravel()})
OLD, NEW = TABLE[:-6], TABLE[-6:-1]


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    OLD.write_csv(folder / "old.csv")
    run("fit", folder / "old.csv", "-o", folder / "model", "--jobs", 1)
    return folder


@pytest.fixture(autouse=True)
def folder(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(saved, tmp_path / "work"))
    NEW.write_csv("new.csv")


@pytest.mark.parametrize(
    "rows",
    [
        NEW,
        NEW.select("flow", note=pl.lit("x"), Site="site", day=pl.col("day").dt.to_string("%d/%m/%Y")),
        NEW.rename({"flow": "reading"}),
        pl.concat([NEW, TABLE[-1:].with_columns(flow=None)]),
        NEW.pivot("site", index="day"),
    ],
    ids=["long", "rearranged", "renamed", "blank", "wide"],
)
def test_rows_in_any_layout_give_what_python_does(rows):
    expected = tenfill.load("model").update(NEW["day", "site"], NEW["flow"]).predict(TABLE)
    summary = run("update", "model", "-", "-o", "next", input=rows.write_csv())
    assert "Took in 5 observations. New labels: 1 of day." in summary
    np.testing.assert_allclose(tenfill.load("next").predict(TABLE), expected)
    assert expected[-1] == pytest.approx(VALUES[-1, -1], rel=0.1)


def test_a_file_is_updated_in_place_and_holds_single_rows_only_if_it_did():
    walks = np.random.default_rng(0).normal(size=(9, 9, 20)).cumsum(axis=2)
    X = np.random.default_rng(1).permutation(np.argwhere(walks))
    model = tenfill.Completer(ordered=[2], n_jobs=1).fit(X[:900], walks[tuple(X[:900].T)])
    np.savetxt("more.csv", np.c_[X[900:950], walks[tuple(X[900:950].T)]], "%d,%d,%d,%.17g")
    answers = []
    for observations in (False, True):
        model.save("model", observations=observations)
        answers.append(tenfill.load("model").update(X[900:950], walks[tuple(X[900:950].T)]).predict(X))
        run("update", "model", "more.csv", "--header-row", 0, "-o", "model")
        np.testing.assert_allclose(tenfill.load("model").predict(X), answers[-1])
    assert not np.allclose(*answers)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("day,place,flow\n2024-01-31,a,1\n", "'site' names no column"),
        ("day,site,flow\n2024-01-31,7,<1\n", "exact values"),
        ("day,site,flow\n2024-01-31,7,\n", "no observations"),
        ("day,site,flow\nsoon,7,1\n", "soon"),
    ],
)
def test_bad_rows_leave_the_model_as_it_was(text, message):
    before = Path("model").read_bytes()
    assert message in run("update", "model", "-", "-o", "model", input=text, status=1)
    assert Path("model").read_bytes() == before


def test_the_model_learns_of_a_change_of_the_clocks():
    for rows, offset in ((OLD, "+01:00"), (NEW, "+02:00")):
        rows.with_columns(pl.col("day").dt.to_string(f"%FT12:00{offset}")).write_csv(f"{offset[2]}.csv")
    run("fit", "1.csv", "-o", "model", "--jobs", 1)
    run("update", "model", "2.csv", "-o", "model")
    mode = tenfill.load("model").schema_.modes[0]
    assert set(mode.local(mode.positions) % 86400) == {12 * 3600}


def test_the_rows_are_not_overwritten_and_other_methods_are_refused():
    assert "is an input" in run("update", "model", "new.csv", "-o", "new.csv", status=1)
    run("fit", "old.csv", "-o", "cp", "--rank", 1)
    assert "cannot be updated" in run("update", "cp", "new.csv", "-o", "cp", status=1)
