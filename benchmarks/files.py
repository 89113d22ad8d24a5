"""How long the command takes to start, to compile, and to read and write a large file."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import planted, table, timed
from tenfill.arrays import Ints
from tenfill.cli.inputs import load_table
from tenfill.formats.files import Destination, read_table
from tenfill.formats.results import write_output
from tenfill.table.filling import Estimates, Filling
from tenfill.table.source import Dialect
from tenfill.table.wanted import WantedCells


def write_sample(path: Path, shape: tuple[int, ...], rows: int, prefix: str = "site") -> None:
    """A CSV with a mode of text, one of dates and others of integers. A tenth of its values are blank."""
    case = planted(shape, rank=3, rows=rows)
    site, day, *others = case.coords.T
    values = np.where(np.arange(rows) % 10, (50 + 10 * case.values).round(2), np.nan)
    columns = {"site": prefix + pl.Series(site).cast(pl.String), "day": np.datetime64("2020-01-01") + day}
    columns |= {f"slot{index}": codes for index, codes in enumerate(others)}
    pl.DataFrame({**columns, "value": values}, nan_to_null=True).write_csv(path)


def best_of(repeats: int, function: Callable[[], object]) -> float:
    """The least of several times."""
    return min(timed(function)[1] for _ in range(repeats))


def command_times(folder: Path, repeats: int) -> Iterator[tuple[str, float, str]]:
    """Whole processes, starting from an empty compile cache, and whether each said that it compiled."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}

    def measure(name: str, times: int, *arguments: str) -> tuple[str, float, str]:
        command = [sys.executable, "-m", "tenfill", *arguments]
        options = {"cwd": folder, "env": environment, "capture_output": True, "check": True}
        runs = [timed(subprocess.run, command, **options) for _ in range(times)]
        return name, min(seconds for _, seconds in runs), "yes" if b"Compiling" in runs[0][0].stderr else "no"

    write_sample(folder / "small.csv", (12, 20, 8), 1000)
    write_sample(folder / "five.csv", (6, 8, 4, 4, 3), 1000)
    yield measure("--help", 5 * repeats, "--help")
    yield measure("1,000 rows, first run", 1, "complete", "small.csv")
    yield measure("1,000 rows", repeats, "complete", "small.csv")
    yield measure("1,000 rows, five modes, first run", 1, "complete", "five.csv")
    yield measure("1,000 rows, --rank 5, first run", 1, "complete", "small.csv", "--rank", "5")
    yield measure("1,000 rows, --rank 19, first run", 1, "complete", "small.csv", "--rank", "19")


def all_but_the_model(source: Path, output: Path) -> None:
    """Everything that `tenfill complete` does, with ready-made numbers in place of a model's."""

    def estimate(coords: Ints, ranges: object = None) -> Estimates:
        mean = np.linspace(1, 99, len(coords))
        return Estimates(coords, mean, {"lower": mean - 1, "upper": mean + 1})

    encoded, wide = load_table(str(source), {})
    write_output(Destination.of(str(output), ""), [Filling.of(WantedCells.of(encoded), estimate)], wide)


def wide_times(folder: Path, height: int, suffix: str, repeats: int) -> list[object]:
    """All but the model, for a table of 5,000 series and for its long form."""
    rng = np.random.default_rng(0)
    values = np.where(rng.random((height, 5000)) < 0.1, np.nan, rng.normal(50, 10, (height, 5000)).round(2))
    wide = pl.DataFrame(values, [f"site{index}" for index in range(5000)], orient="row").fill_nan(None)
    wide.insert_column(0, pl.Series("day", np.datetime64("2020-01-01") + np.arange(height)))
    source, output, seconds = folder / f"in.{suffix}", folder / f"out.{suffix}", []
    for frame in (wide.unpivot(index="day"), wide):
        Destination.of(str(source), "").write([frame])
        seconds.append(best_of(repeats, lambda: all_but_the_model(source, output)))
    return [f"{height:,}", suffix, *seconds, seconds[1] / seconds[0]]


def csv_times(folder: Path, rows: int, prefix: str, repeats: int) -> list[object]:
    """polars alone, then tenfill's reader and writer, then those with the encoding and the added columns."""
    source, output = folder / "large.csv", folder / "out.csv"
    write_sample(source, (30_000, 700, 24), rows, prefix)
    destination = Destination(str(output), "csv")
    alone = best_of(repeats, lambda: pl.read_csv(source).write_csv(output))
    plain = best_of(repeats, lambda: destination.write([read_table(str(source), Dialect()).frame]))
    whole = best_of(repeats, lambda: all_but_the_model(source, output))
    return [
        f"{rows:,}",
        "ASCII" if prefix.isascii() else "accents",
        alone,
        plain,
        plain / alone,
        whole,
        whole / alone,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["command", "csv", "wide"])
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows, repeats = Path(scratch), arguments.rows, arguments.repeats
        if arguments.only in (None, "command"):
            table(["tenfill", "seconds", "compiled"], command_times(folder, repeats))
        if arguments.only in (None, "csv"):
            files = [(rows // 10, "site"), (rows, "site"), (rows, "sité")]
            header = [
                "rows",
                "labels",
                "polars s",
                "read and write s",
                "ratio",
                "all but the model s",
                "ratio",
            ]
            table(header, (csv_times(folder, *file, repeats) for file in files))
        if arguments.only in (None, "wide"):
            shapes = [(200, "csv"), (1000, "csv"), (200, "parquet"), (1000, "parquet")]
            header = ["rows", "format", "long s", "wide s", "ratio"]
            table(header, (wide_times(folder, *shape, repeats) for shape in shapes))


if __name__ == "__main__":
    main()
