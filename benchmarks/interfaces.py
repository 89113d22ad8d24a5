"""Every step through every interface, at two sizes ten times apart: skewed rows, text labels, dates."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xarray

import tenfill
from benchmarks.common import isolated, planted, table, timed
from tenfill.backends.layout import Layout
from tenfill.estimators.inputs import read_problem
from tenfill.inference.start import graph_start
from tenfill.runtime.threads import using_threads


def skewed_table(rows: int) -> pl.DataFrame:
    """Users and items with heavy-tailed counts, whose number grows with the rows, over 60 days."""
    rng = np.random.default_rng(0)
    shape = (rows // 100, rows // 500, 60)
    coords = [(size * rng.random(rows) ** 2).astype(int) for size in shape]
    factors = [rng.standard_normal((size, 5)) for size in shape]
    values = np.prod([factor[codes] for factor, codes in zip(factors, coords, strict=True)], axis=0).sum(
        axis=1
    )
    frame = pl.DataFrame(
        {"user": coords[0], "item": coords[1], "day": coords[2], "value": values + rng.normal(0, 0.5, rows)}
    )
    names = (pl.format(f"{name}-{{}}", name).alias(name) for name in ("user", "item"))
    return frame.with_columns(*names, (pl.col("day") + 20_000).cast(pl.Date))


def steps(rows: int) -> dict[str, float]:
    """The seconds of each step on a table of this many rows."""
    warnings.simplefilter("ignore", tenfill.TenfillWarning)
    frame, seconds = skewed_table(rows), {}
    X, y = frame.drop("value"), frame["value"]

    def step(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result, seconds[name] = timed(function, *args, **kwargs)
        return result

    with using_threads(None):
        data = step("Encode, polars", read_problem, X, y, None, None, None).data
        step("Encode, pandas", read_problem, X.to_pandas(), y, None, None, None)
        step(
            "Encode, integer array",
            read_problem,
            X.select(pl.all().rank("dense")).to_numpy(),
            y,
            None,
            None,
            None,
        )
        layout = Layout.of(data)
        step("Sort by each mode", lambda: layout.shards)
        step("Graph start", graph_start, layout, 13, np.random.default_rng(0))
    one = step("CPCompleter.fit", tenfill.CPCompleter().fit, X, y)
    step("CPCompleter.predict", one.predict, X)
    step("CPCompleter.top_k, 1,000 users", one.top_k, X.drop("item").head(1000), "item")
    step("NeighborCompleter.fit", tenfill.NeighborCompleter().fit, X, y)
    late = rows // 100
    model = step("Completer.fit", tenfill.Completer().fit, X[late:], y[late:])
    step("update, 1% of the rows", model.update, X[:late], y[:late])
    step("predict", model.predict, X)
    step("predict, one row", model.predict, X.head(1))
    step("predict_interval", model.predict_interval, X)
    step("sample, 100 draws of 1% of the rows", model.sample, X[:late], 100)
    step("top_k, 1,000 users", model.top_k, X.drop("item").head(1000), "item", exclude_observed=True)
    with tempfile.TemporaryDirectory() as folder:
        step("save", model.save, Path(folder, "model"))
        step("load", tenfill.load, Path(folder, "model"))
    holed = frame.with_columns(pl.when(pl.int_range(rows) % 10 > 0).then("value").alias("value"))
    step("complete, polars", tenfill.complete, holed)
    step("complete, pandas", tenfill.complete, holed.to_pandas())
    case = planted((rows // 500, 40, 25), 5, rows)
    array = np.full(case.shape, np.nan)
    array[*case.coords.T] = case.values
    step("complete, array", tenfill.complete, array)
    step("complete, xarray", tenfill.complete, xarray.DataArray(array))
    return seconds


def warm_steps(rows: int) -> dict[str, float]:
    """`steps`, once the kernels are loaded."""
    steps(5000)
    return steps(rows)


def very_sparse() -> None:
    """100,000 observations of a tensor with 10^11 cells."""
    case = planted((10_000, 10_000, 1000), 5, 100_000)
    tenfill.Completer().fit(case.coords, case.values).predict_interval(case.coords)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller size")
    rows = parser.parse_args().rows
    (small, _, low), (large, _, high) = isolated(warm_steps, rows), isolated(warm_steps, 10 * rows)
    lines = [
        [name, f"{small[name]:.3f}", f"{large[name]:.3f}", f"{large[name] / small[name]:.1f}"]
        for name in small
    ]
    lines.append(["Peak memory of all the steps, MB", f"{low:.0f}", f"{high:.0f}", f"{high / low:.1f}"])
    table(["Step", f"{rows:,} rows, s", f"{10 * rows:,} rows, s", "Growth"], lines)
    _, seconds, memory = isolated(very_sparse)
    print(f"\n100,000 observations of 10,000 x 10,000 x 1,000: {seconds:.1f} s, {memory:.0f} MB")


if __name__ == "__main__":
    main()
