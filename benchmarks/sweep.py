"""The time of one sweep of CPCompleter beside one of SPLATT's ALS, and how far each gets."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tenfill
from benchmarks.common import Case, geometric_mean, planted, table
from benchmarks.peers import splatt_run
from tenfill.backends.vector.simd import VECTOR_BYTES
from tenfill.runtime.progress import listening

SHAPES = {
    "long rows": (1000,) * 3,
    "short rows": (25_000,) * 3,
    "four modes, long": (300,) * 4,
    "four modes, short": (20_000, 10_000, 500, 30),
}
ROWS = 1_000_000


def own_run(case: Case, rank: int, sweeps: int, threads: int, dtype: str) -> tuple[float, float]:
    """The median seconds of a sweep from a random start, and the training error after them all."""
    clock: list[float] = []
    model = tenfill.CPCompleter(
        rank, 1.0, dtype=dtype, init="random", max_iter=sweeps, tol=0, holdout=None, n_jobs=threads
    )
    with listening(lambda *_: clock.append(time.perf_counter())):
        model.fit(case.coords, case.values)
    return float(np.median(np.diff(clock))), case.rmse(model.predict(case.test_coords))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splatt", type=Path, required=True, help="the SPLATT program")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--ranks", type=int, nargs="+", default=[8, 16, 20, 32, 64])
    parser.add_argument("--sweeps", type=int, default=6)
    options = parser.parse_args()
    ratios: dict[tuple[int, str], list[float]] = {}
    progress: list[float] = []

    def rows() -> Iterator[list[object]]:
        for name, shape in SHAPES.items():
            made = planted(shape, 8, ROWS)
            case = Case(name, shape, made.coords, made.values, made.coords[:100_000], made.values[:100_000])
            for rank in options.ranks:
                row: list[object] = [name, rank]
                for threads in options.threads:
                    fitted, clock = splatt_run(options.splatt, case, rank, 1.0, options.sweeps, threads)
                    theirs = float(np.median(np.diff(clock)))
                    row.append(f"{1000 * theirs:.0f}")
                    for dtype in ("float64", "float32"):
                        seconds, error = own_run(case, rank, options.sweeps, threads, dtype)
                        ratios.setdefault((threads, dtype), []).append(theirs / seconds)
                        row.append(f"{theirs / seconds:.1f}")
                progress.append(error / case.rmse(fitted))
                yield [*row, f"{progress[-1]:.2f}"]

    print(f"{ROWS:,} rows, {8 * VECTOR_BYTES}-bit vectors")
    columns = [
        f"{what}, {threads} thread(s)"
        for threads in options.threads
        for what in ("SPLATT ms", "float64 speed-up", "float32 speed-up")
    ]
    table(["Shape", "Rank", *columns, "Training error / SPLATT's"], rows())
    summary = (
        [threads, dtype, f"{geometric_mean(found):.1f}", f"{min(found):.1f}"]
        for (threads, dtype), found in ratios.items()
    )
    table(["Threads", "Precision", "Geometric mean", "Least"], summary)
    print(f"\nTraining error / SPLATT's, geometric mean: {geometric_mean(progress):.2f}")


if __name__ == "__main__":
    main()
