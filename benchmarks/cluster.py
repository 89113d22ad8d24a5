"""Fits on a Dask cluster on loopback: a small job, a sweep, a fit beyond the workers' memory, and accuracy.

python -m benchmarks.cluster small
python -m benchmarks.cluster speed
python -m benchmarks.cluster memory
python -m benchmarks.cluster accuracy --cases FOLDER
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client

from benchmarks.common import isolated, load_case, table, timed
from tenfill import Completer, CPCompleter, NeighborCompleter
from tenfill.backends.factors import Factors
from tenfill.runtime.progress import listening

MODES = ["i", "j", "k"]
SIZE, TRUE_RANK, NOISE = 5000, 8, 0.1
PARTITION_ROWS = 1_000_000


def partition(number: int) -> pd.DataFrame:
    """Uniform noisy cells of one tensor of unit variance."""
    matrices = np.random.default_rng(0).standard_normal((3, SIZE, TRUE_RANK)) / TRUE_RANK ** (1 / 6)
    rng = np.random.default_rng([1, number])
    coords = rng.integers(SIZE, size=(PARTITION_ROWS, 3), dtype=np.int32)
    values = Factors.of(list(matrices)).values(coords) + NOISE * rng.standard_normal(PARTITION_ROWS)
    return pd.DataFrame(coords, columns=MODES).assign(value=values)


def two_workers(**options: Any) -> Client:
    """A client of two one-thread worker processes. Its scheduler runs in this process."""
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options)


@dataclass(frozen=True)
class Sweeps:
    """A fit's `seconds`, and the median time and loopback traffic of its sweeps."""

    seconds: float
    sweep_seconds: float
    sweep_megabytes: float

    @staticmethod
    def of(model: Any, frame: Any) -> "Sweeps":
        """Fit `model` to a pandas or a Dask frame."""
        marks = [(np.nan, np.nan)] * 2

        def mark(stage: str, _: float) -> None:
            if stage == "Fitting":
                marks.append((time.perf_counter(), psutil.net_io_counters(True)["lo"].bytes_sent / 1e6))

        with listening(mark):
            _, seconds = timed(model.fit, frame[MODES], frame["value"])
        steps = np.diff(marks[2:], axis=0)
        return Sweeps(seconds, *(np.median(steps, axis=0) if len(steps) else marks[0]))


def _small_job(rows: int, folder: str) -> list[Any]:
    rng, size = np.random.default_rng(0), round((2 * rows) ** (1 / 3))
    coords = rng.integers(size, size=(rows, 3), dtype=np.int32)
    values = Factors.of(list(rng.standard_normal((3, size, 3)))).values(coords)
    frame = pd.DataFrame(coords, columns=MODES).assign(value=values + NOISE * rng.standard_normal(rows))
    frame.assign(value=frame["value"].mask(frame.index % 10 == 0)).to_parquet(f"{folder}/in.parquet")

    def seconds(*options: str) -> float:
        words = [sys.executable, "-m", "tenfill", "complete", "in.parquet", "-o", "out.parquet", *options]
        return timed(subprocess.run, words, cwd=folder, check=True, capture_output=True)[1]

    seconds()  # Compiles.
    alone, with_workers = seconds(), seconds("--workers", "2")
    with two_workers() as client:
        return [f"{rows:,}", alone, with_workers, seconds("--scheduler", client.scheduler.address)]


def small() -> None:
    """The whole command on small tables. The cluster behind --scheduler is running, but has had no job."""
    with tempfile.TemporaryDirectory() as folder:
        header = ["Rows", "tenfill complete (s)", "With --workers 2 (s)", "With --scheduler (s)"]
        table(header, (_small_job(rows, folder) for rows in (1000, 50_000)))


def _speed_of(millions: int, sweeps: int, on_cluster: bool) -> Sweeps:
    model = CPCompleter(
        32, 0.1, dtype="float32", init="random", max_iter=sweeps, tol=0, holdout=None, n_jobs=2
    )
    if not on_cluster:
        return Sweeps.of(model, pd.concat(map(partition, range(millions)), ignore_index=True))
    with two_workers():
        return Sweeps.of(model, dd.from_map(partition, range(millions)))


def speed(millions: int, sweeps: int) -> None:
    """Two one-thread workers against two local threads, at rank 32."""
    local, remote = (isolated(_speed_of, millions, sweeps, on_cluster)[0] for on_cluster in (False, True))
    print(f"\n{millions} million rows of a {SIZE}^3 tensor, rank 32, {sweeps} sweeps")
    table(
        ["Executor", "Fit (s)", "Sweep (s)", "Speed", "Loopback MB a sweep"],
        [
            [name, run.seconds, run.sweep_seconds, f"{local.sweep_seconds / run.sweep_seconds:.0%}", traffic]
            for name, run, traffic in [
                ("2 local threads", local, 0),
                ("2 one-thread workers", remote, remote.sweep_megabytes),
            ]
        ],
    )


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _fit_capped(folder: str, model: Any, cap: float) -> list[Any]:
    with two_workers(memory_limit=int(cap * 1e6), local_directory=f"{folder}/spill") as client:
        started = client.run(_peak_megabytes).keys()
        run = Sweeps.of(model, dd.read_parquet(f"{folder}/rows"))
        peaks = client.run(_peak_megabytes)
    restarts = len(peaks.keys() - started)
    return [*vars(run).values(), model.report_.holdout_rmse, max(peaks.values()), restarts]


def memory(millions: int, sweeps: int, cap: float, method: str) -> None:
    """A whole fit from Parquet, with its start and its report, on workers that cannot hold the rows."""
    model = CPCompleter(TRUE_RANK, 0.1, max_iter=sweeps, tol=0) if method == "cp" else Completer()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows").mkdir()
        for number in range(millions):
            partition(number).to_parquet(f"{folder}/rows/{number:05}.parquet")
        stored = sum(path.stat().st_size for path in Path(folder, "rows").iterdir()) / 1e6
        row, _, driver = isolated(_fit_capped, folder, model, cap)
    print(
        f"\n{model}: {millions} million rows with noise {NOISE}, {20 * millions:,} MB in memory and "
        f"{stored:,.0f} MB as Parquet. Two workers of {cap:,.0f} MB; the driver includes the scheduler."
    )
    header = ["Fit (s)", "Sweep (s)", "Loopback MB a sweep", "Held-out RMSE", "Worker peak MB", "Restarts"]
    table([*header, "Driver peak MB"], [[*row, driver]])


def _errors(path: Path) -> Iterator[list[Any]]:
    case = load_case(path)
    rows = pd.DataFrame(case.coords).rename(columns=str).assign(value=case.values)
    lazy = dd.from_pandas(rows, npartitions=5)

    def error(kind: Any, frame: Any) -> float:
        model = kind().fit(frame.drop(columns="value"), frame["value"])
        return case.rmse(model.predict(case.test_coords))

    completer = partial(Completer, ordered=case.ordered, symmetric=case.symmetric)
    with mock.patch("tenfill.data.dataset.Dataset.is_gatherable", False):
        without_fibres = error(completer, rows)
    yield [case.name, "Completer", error(completer, rows), error(completer, lazy), without_fibres]
    for kind in (
        partial(CPCompleter, ordered=case.ordered),
        partial(NeighborCompleter, symmetric=case.symmetric),
    ):
        yield [case.name, kind.func.__name__, error(kind, rows), error(kind, lazy), ""]


def accuracy(paths: list[Path]) -> None:
    """Test errors here and with the rows kept on the workers, and without the correction by fibres."""
    with two_workers(), mock.patch("tenfill.cluster.dataset.MAX_LOCAL_ROWS", 0):
        rows = (row for path in paths for row in _errors(path))
        table(["Case", "Estimator", "Local RMSE", "Cluster RMSE", "Without fibres"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["small", "speed", "memory", "accuracy"])
    parser.add_argument("--millions", type=int, help="of rows; 40 for speed and 100 for memory")
    parser.add_argument("--sweeps", type=int, default=8)
    parser.add_argument("--cap", type=float, default=1000, help="each worker's memory, in MB")
    parser.add_argument("--method", choices=["cp", "auto"], default="auto", help="for memory")
    parser.add_argument(
        "--cases", type=Path, nargs="+", default=[], help="for accuracy: .npz files or folders"
    )
    options = parser.parse_args()
    if options.part == "small":
        small()
    elif options.part == "speed":
        speed(options.millions or 40, options.sweeps)
    elif options.part == "memory":
        memory(options.millions or 100, options.sweeps, options.cap, options.method)
    else:
        found = (sorted(path.glob("*.npz")) if path.is_dir() else [path] for path in options.cases)
        accuracy([path for paths in found for path in paths])


if __name__ == "__main__":
    main()
