"""Problems, measuring and printing that the benchmarks share."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints


@dataclass(frozen=True)
class Case:
    """Training rows, and test rows to score against."""

    name: str
    shape: tuple[int, ...]
    coords: Ints
    values: Floats
    test_coords: Ints
    test_values: Floats
    ordered: tuple[int, ...] = ()
    symmetric: tuple[int, ...] = ()

    def rmse(self, predicted: Floats) -> float:
        """The error of predictions of the test rows."""
        return float(np.sqrt(np.mean((predicted - self.test_values) ** 2)))


def load_case(path: Path) -> Case:
    """An .npz file with `coords`, `values`, a `test` mask, `shape`, `ordered` and `symmetric`."""
    with np.load(path) as file:
        coords, values, test = file["coords"], file["values"].astype(float), file["test"]
        shape, ordered, symmetric = (tuple(file[key].tolist()) for key in ("shape", "ordered", "symmetric"))
    return Case(
        path.stem, shape, coords[~test], values[~test], coords[test], values[test], ordered, symmetric
    )


def planted(shape: Sequence[int], rank: int, rows: int, seed: int = 0, noise: float = 0.1) -> Case:
    """Uniform noisy cells of a Gaussian CP tensor of unit variance; the test rows have no noise."""
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal((size, rank)) for size in shape]
    coords = np.column_stack([rng.integers(size, size=rows + 20_000, dtype=np.int32) for size in shape])
    values = np.zeros(len(coords))
    for component in range(rank):
        values += np.prod([factor[:, component][coords[:, m]] for m, factor in enumerate(factors)], axis=0)
    values /= values.std()
    noisy = values[:rows] + noise * rng.standard_normal(rows)
    name = " x ".join(f"{size:,}" for size in shape)
    return Case(name, tuple(shape), coords[:rows], noisy, coords[rows:], values[rows:])


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """A call's result and its seconds."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def _measured(function: Callable[..., Any], *args: Any) -> tuple[Any, float, float]:
    result, seconds = timed(function, *args)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return result, seconds, int(peak) * 1024 / 1e6


def isolated(function: Callable[..., Any], *args: Any) -> tuple[Any, float, float]:
    """Call a module-level function in a new process: its result, seconds and peak memory in MB (Linux)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, *args).result()


def geometric_mean(values: Iterable[float]) -> float:
    """The mean of ratios."""
    return float(np.exp(np.mean(np.log(list(values)))))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
