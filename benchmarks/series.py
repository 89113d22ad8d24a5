"""Series in time: real tables with their holes, fresh holes in them beside simple peers, and large grids."""

import argparse
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import tenfill
from benchmarks.common import geometric_mean, isolated, table, timed
from tenfill.arrays import Bools, Floats
from tenfill.series.trend import interpolated, profile

PATTERNS = ("outages", "blackouts", "days", "next")


@dataclass(frozen=True)
class Run:
    """The `errors` at the scored cells, whether each is `inside` its interval, and its depth in its gap."""

    errors: Floats
    inside: Bools
    depths: Floats
    reported: float
    seconds: float
    totals_inside: Bools

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))


def as_grid(frame: pl.DataFrame, value: str) -> Floats:
    """Sites by times."""
    return frame.sort("site", "time")[value].cast(float).to_numpy().reshape(frame["site"].n_unique(), -1)


def run(given: pl.DataFrame, truth: Floats, *, with_totals: bool = False) -> Run:
    """Fill a table of time, site and value, with no settings."""
    value, model = given.columns[-1], tenfill.Completer()
    filled, seconds = timed(tenfill.complete, given, method=model)
    holes = np.isnan(as_grid(given, value))
    scored, steps = holes & ~np.isnan(truth), np.arange(truth.shape[1])
    mean, lower, upper = (as_grid(filled, name)[scored] for name in (value, "lower", "upper"))
    since = steps - np.maximum.accumulate(np.where(holes, -np.inf, steps), axis=1)
    until = np.minimum.accumulate(np.where(holes, np.inf, steps)[:, ::-1], axis=1)[:, ::-1] - steps
    within = np.zeros(0, bool)
    if with_totals:
        rows = given.sort("site", "time").with_columns(truth=truth.ravel(), hole=holes.ravel())
        days = rows.group_by("site", pl.col("time").dt.truncate("1d")).agg(pl.sum("truth", "hole"))
        days = days.sort("site", "time").hstack(
            tenfill.totals(given, by=["site", "time:day"]).sort("site", "time")["lower", "upper"]
        )
        days = days.filter(pl.col("hole") > 2, pl.col("truth").is_not_nan())
        within = days.select(pl.col("truth").is_between("lower", "upper")).to_series().to_numpy()
    inside = (lower <= truth[scored]) & (truth[scored] <= upper)
    depths = np.minimum(since, until)[scored]
    return Run(mean - truth[scored], inside, depths, model.report_.holdout_rmse, seconds, within)


def given_cases(folder: Path) -> Iterator[list[object]]:
    """Each case of `cases.json`, beside the best of the errors that it records."""
    ratios = []
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        if case["kind"] == "time":
            (value,), whole = case["values"], pl.read_parquet(folder / f"{name.split('-')[0]}.parquet")
            found = run(pl.read_parquet(folder / f"{name}.parquet"), as_grid(whole, value))
            ratios.append(found.rmse / min(case["peers"][value].values()))
            figures = [found.rmse, float(np.abs(found.errors).mean()), f"{ratios[-1]:.3f}"]
            trust = [f"{found.reported / found.rmse:.2f}", f"{found.inside.mean():.0%}"]
            yield [name, *figures, *trust, f"{found.seconds:.1f}"]
    yield ["geometric mean", "", "", f"{geometric_mean(ratios):.3f}", "", "", ""]


def quantities(folder: Path) -> Iterator[list[object]]:
    """Each quantity of the cases that have several."""
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        if case["kind"] == "quantities":
            given, whole = (pl.read_parquet(folder / f"{own}.parquet") for own in (name, name.split("-")[0]))
            (filled, seconds), ratios = timed(tenfill.complete, given, case["modes"], case["values"]), []
            for value in case["values"]:
                errors = (as_grid(filled, value) - as_grid(whole, value))[np.isnan(as_grid(given, value))]
                ratios.append(np.sqrt(np.nanmean(errors**2)) / min(case["peers"][value].values()))
                yield [name, value, f"{ratios[-1]:.3f}"]
            yield [name, f"geometric mean ({seconds:.0f} s)", f"{geometric_mean(ratios):.3f}"]


def hide(pattern: str, shape: tuple[int, ...], rng: np.random.Generator) -> Bools:
    """A tenth of an hourly grid, or its last three days."""
    hidden = np.zeros(shape, bool)
    hidden[:, -72:] = pattern == "next"
    while pattern != "next" and hidden.mean() < 0.1:
        hour = rng.integers(shape[1])
        if pattern == "outages":
            hidden[rng.integers(shape[0]), hour : hour + rng.integers(3, 73)] = True
        else:
            start, length = (hour // 24 * 24, 24) if pattern == "days" else (hour, 6)
            hidden[:, start : start + length] = True
    return hidden


def peers(values: Floats) -> list[Floats]:
    """Interpolation, the hour-of-week mean, the first on what the second leaves, and `IterativeImputer`."""
    mean = profile(values, 1)
    seasonal = mean + profile(values - mean, 168)
    iterative = IterativeImputer(random_state=0).fit_transform(values.T).T
    return [interpolated(values), seasonal, seasonal + interpolated(values - seasonal), iterative]


def fresh_holes(folder: Path, seed: int, repeats: int) -> Iterator[list[object]]:
    """Each pattern in stretches of five or six weeks, drawn at random from the hourly tables."""
    sources = [
        ("taxi", "trips"),
        ("no2", "no2"),
        ("air36", "pm25"),
        *(("beijing", own) for own in ("O3", "TEMP", "CO")),
    ]
    for pattern in PATTERNS:
        rng, runs, ratios = np.random.default_rng([seed, PATTERNS.index(pattern)]), [], []
        for name, value in sources * repeats:
            whole = pl.read_parquet(folder / f"{name}.parquet")["time", "site", value]
            times = whole["time"].unique().sort()
            midnights, length = (times.dt.hour() == 0).arg_true().to_numpy(), 24 * rng.integers(35, 42)
            start = rng.choice(midnights[midnights <= len(times) - length])
            whole = whole.filter(pl.col("time").is_in(times[start : start + length].implode())).sort(
                "site", "time"
            )
            truth = as_grid(whole, value)
            values = np.where(hide(pattern, truth.shape, rng), np.nan, truth)
            runs.append(run(whole.with_columns(pl.Series(value, values.ravel())), truth, with_totals=True))
            scored = np.isnan(values) & ~np.isnan(truth)
            ratios.append(
                runs[-1].rmse / min(np.sqrt(np.mean((own - truth)[scored] ** 2)) for own in peers(values))
            )
        inside, depths, totals = (
            np.concatenate([getattr(own, name) for own in runs])
            for name in ("inside", "depths", "totals_inside")
        )
        factors = np.exp(np.abs(np.log([own.reported / own.rmse for own in runs])))
        shares = (inside, inside[depths <= 2], inside[depths >= np.quantile(depths, 0.75)], totals)
        figures = (geometric_mean(ratios), max(ratios), np.median(factors), factors.max())
        yield [pattern, *(f"{own:.2f}" for own in figures), *(f"{own.mean():.0%}" for own in shares)]


def large(sites: int, hours: int) -> tuple[float, float]:
    """The seconds to fill outages in series with cycles, five shared factors and their own; and the error."""
    rng, steps = np.random.default_rng(0), np.arange(hours)
    shared, own = (
        lfilter([0.3], [1, -0.95], rng.standard_normal((n, hours), np.float32)) for n in (5, sites)
    )
    truth = 50 + 8 * np.sin(2 * np.pi * (steps / 24 + rng.random((sites, 1)))) + 2 * own
    truth += 2 * rng.standard_normal((sites, 5)) @ shared + rng.standard_normal(truth.shape, np.float32)
    hidden = np.repeat(rng.random((sites, hours // 20)) < 0.1, 20, axis=1)
    times = np.datetime64("2020-01-01T00", "us") + np.timedelta64(1, "h") * steps
    given = pl.DataFrame({"time": np.tile(times, sites), "value": np.where(hidden, np.nan, truth).ravel()})
    given.insert_column(
        1,
        pl.Series("site", [f"s{k}" for k in range(sites)], pl.Categorical).gather(
            np.arange(len(given)) // hours
        ),
    )
    filled, seconds = timed(tenfill.complete, given)
    return seconds, float(np.sqrt(np.mean((filled["value"].to_numpy() - truth.ravel())[hidden.ravel()] ** 2)))


def growth() -> Iterator[list[object]]:
    """A large grid, and a tenth of it either way."""
    for shape in ((200, 3_500), (20, 35_000), (200, 35_000)):
        (seconds, error), _, peak = isolated(large, *shape)
        yield [*(f"{size:,}" for size in shape), f"{seconds:.0f}", f"{peak:,.0f}", f"{error:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables, with their cases.json")
    parser.add_argument("--only", nargs="+", default=["cases", "quantities", "holes", "growth"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if "cases" in options.only:
        header = ["Case", "RMSE", "MAE", "Over the best peer's", "Reported over met", "Covered", "Seconds"]
        table(header, given_cases(options.tables))
    if "quantities" in options.only:
        table(["Case", "Quantity", "RMSE over the best peer's"], quantities(options.tables))
    if "holes" in options.only:
        header = ["Holes", "Over the best peer's", "At worst", "Report off by", "At worst", "Covered"]
        rows = fresh_holes(options.tables, options.seed, options.repeats)
        table([*header, "At a gap's edge", "In its middle", "Daily totals"], rows)
    if "growth" in options.only:
        table(["Series", "Steps", "Seconds", "Peak MB", "RMSE"], growth())


if __name__ == "__main__":
    main()
