"""What the graph start costs on ample data, and how few observations recover a planted rank-5 tensor."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import tenfill
from benchmarks.common import Case, planted, table, timed
from benchmarks.peers import smurff_fit, splatt_run

RECOVERED = 0.15  # RMSE against the noiseless tensor, whose variance is one.


AMPLE = [((40, 40, 40), 4, 50_000), ((150, 100, 60), 8, 500_000), ((30,) * 4, 6, 500_000)]
AMPLE += [((1000,) * 3, 5, 3_000_000), ((2000,) * 3, 8, 3_000_000)]


def ample_rows(threads: int) -> Iterator[list[object]]:
    """Whole fits at the true rank from each start: their seconds, sweeps and errors."""

    def fit(case: Case, rank: int, init: str) -> list[object]:
        model = tenfill.CPCompleter(rank, 0.1, init=init, max_iter=60, holdout=None, n_jobs=threads)
        seconds = timed(model.fit, case.coords, case.values)[1]
        return [seconds, model.n_iter_, case.rmse(model.predict(case.test_coords))]

    fit(planted((100,) * 3, 2, 20_000), 3, "graph")  # Loads the kernels.
    for shape, rank, rows in AMPLE:
        case = planted(shape, rank, rows, 100)
        yield [case.name, rank, f"{rows:,}", *fit(case, rank, "graph"), *fit(case, rank, "random")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splatt", type=Path, help="the SPLATT program")
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 1000, 3000])
    parser.add_argument("--multiples", type=float, nargs="+", default=[3, 4])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--peer-runs", type=int, default=3)
    parser.add_argument("--peer-size", type=int, default=1000, help="the largest d at which the peers run")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    def ours(case: Case) -> float:
        return case.rmse(
            tenfill.Completer(n_jobs=options.threads).fit(case.coords, case.values).predict(case.test_coords)
        )

    def splatt(case: Case) -> float:  # The best of its settings by test error, which favours it.
        settings = [(5, 0.3), (10, 0.3), (10, 2.0), (20, 2.0)]
        return min(
            case.rmse(splatt_run(options.splatt, case, *setting, 60, options.threads)[0])
            for setting in settings
        )

    def smurff(case: Case) -> float:
        return case.rmse(smurff_fit(case, 10, options.threads))

    def score(error: Callable[[Case], float], size: int, multiple: float, runs: int) -> str:
        cases = (planted((size,) * 3, 5, round(multiple * size**1.5), 100 + seed) for seed in range(runs))
        return f"{np.sum([error(case) < RECOVERED for case in cases])} of {runs}" if runs else "-"

    def rows() -> Iterator[list[object]]:
        for size in options.sizes:
            runs = options.peer_runs if size <= options.peer_size else 0
            for multiple in options.multiples:
                contenders = [(ours, options.runs), (splatt, runs if options.splatt else 0), (smurff, runs)]
                yield [size, multiple, *(score(error, size, multiple, count) for error, count in contenders)]

    columns = [
        "Shape",
        "Rank",
        "Rows",
        "Graph start, s",
        "Sweeps",
        "RMSE",
        "Random start, s",
        "Sweeps",
        "RMSE",
    ]
    table(columns, ample_rows(options.threads))
    table(["d", "Observations / d^1.5", "Completer", "SPLATT", "SMURFF"], rows())


if __name__ == "__main__":
    main()
