"""`tenfill.complete` on arrays with NaN holes, by default and told the rank, beside masked TensorLy."""

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorly
from tensorly.datasets import load_kinetic
from tensorly.decomposition import parafac

import tenfill
from benchmarks.common import table, timed
from tenfill.arrays import Floats

RANKS = (2, 4, 8, 16, 32)


def arrays() -> Iterator[tuple[str, Floats, Floats]]:
    """Each array's name, its values, and what estimates are scored against."""
    rng = np.random.default_rng(0)
    for shape, rank in (((40, 40, 40), 4), ((150, 100, 60), 8)):
        clean = (
            tensorly.cp_to_tensor((None, [rng.standard_normal((size, rank)) for size in shape])) / rank**0.5
        )
        yield f"planted {shape}, rank {rank}", clean + 0.3 * rng.standard_normal(shape), clean
    kinetic = load_kinetic()
    measured = np.where(kinetic.missing_values_position, np.nan, kinetic.tensor)
    yield f"kinetic fluorescence {measured.shape}", measured, measured


def tensorly_path(holed: Floats, truth: Floats, rank: int) -> tuple[float, float, float]:
    """Its least error on the hidden cells, the seconds to come within 1% of it, and the seconds in all."""
    cells = np.argwhere(np.isnan(holed) & ~np.isnan(truth))
    path, spent, resumed = [], 0.0, time.perf_counter()

    def watch(model: Any, *_: Any) -> None:
        nonlocal spent, resumed
        spent += time.perf_counter() - resumed
        path.append(
            (np.sqrt(np.mean((tensorly.cp_to_tensor(model)[*cells.T] - truth[*cells.T]) ** 2)), spent)
        )
        resumed = time.perf_counter()

    mask = ~np.isnan(holed)
    parafac(
        np.nan_to_num(holed), rank, n_iter_max=300, init="random", mask=mask, random_state=0, callback=watch
    )
    best = min(error for error, _ in path)
    return best, next(seconds for error, seconds in path if error <= 1.01 * best), spent


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore", tenfill.TenfillWarning)
    for _, values, _ in list(arrays())[1:]:  # Loads the kernels.
        tenfill.complete(np.where(np.random.default_rng(0).random(values.shape) < 0.1, np.nan, values))

    def rows() -> Iterator[list[object]]:
        for name, values, truth in arrays():
            for share in (0.1, 0.4):
                holed = np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)
                paths = {rank: tensorly_path(holed, truth, rank) for rank in RANKS}
                rank = min(paths, key=lambda rank: paths[rank][0])
                (least, told, _), search = paths[rank], sum(path[2] for path in paths.values())
                row: list[object] = [name, f"{share:.0%}", float(least), rank]
                for method, theirs in ((tenfill.CPCompleter(rank), told), ("auto", search)):
                    filled, seconds = timed(tenfill.complete, holed, method=method)
                    error = np.sqrt(np.nanmean((filled - truth)[np.isnan(holed)] ** 2))
                    row += [f"{error / least:.3f}", f"{seconds:.2f}", f"{theirs:.2f}"]
                yield row

    told = ["CPCompleter's over that", "Seconds", "TensorLy told when to stop, s"]
    default = ["The default's over that", "Seconds", "TensorLy trying five ranks, s"]
    table(["Array", "Missing", "TensorLy's least RMSE", "At rank", *told, *default], rows())


if __name__ == "__main__":
    main()
