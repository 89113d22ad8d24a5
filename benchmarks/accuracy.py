"""Error, intervals, time and memory on a folder of cases, beside the tuned peers."""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

import tenfill
from benchmarks import peers
from benchmarks.common import Case, geometric_mean, isolated, load_case, planted, table, timed
from tenfill.arrays import Floats


def measure(path: Path, threads: int) -> dict[str, float]:
    """A default `Completer` on one case."""
    warnings.simplefilter("ignore", tenfill.TenfillWarning)
    case, warm = load_case(path), planted((60, 60, 60), 2, 1500)
    tenfill.Completer(ordered=[0]).fit(warm.coords, warm.values)  # Loads the kernels.
    dense = np.random.default_rng(0).standard_normal((45, 45, 45)).cumsum(axis=0)
    tenfill.complete(np.where(np.abs(dense) < 0.3, np.nan, dense))
    model = tenfill.Completer(ordered=case.ordered, symmetric=case.symmetric, n_jobs=threads)
    _, seconds = timed(model.fit, case.coords, case.values)
    predicted, lower, upper = model.predict_with_interval(case.test_coords)
    covered = (lower <= case.test_values) & (case.test_values <= upper)
    return {
        "rmse": case.rmse(predicted),
        "reported": model.report_.holdout_rmse,
        "covered": covered.mean(),
        "worst fifth": min(covered[rows].mean() for rows in np.array_split(np.argsort(predicted), 5)),
        "bias": np.mean(case.test_values - predicted) / case.values.std(),
        "seconds": seconds,
    }


def one_cp_model(case: Case, threads: int) -> Floats:
    """A default `CPCompleter`."""
    return tenfill.CPCompleter(n_jobs=threads).fit(case.coords, case.values).predict(case.test_coords)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", type=Path, help="a folder of .npz cases; its peers.json, if any, has recorded errors"
    )
    parser.add_argument("--splatt", type=Path, help="the SPLATT program")
    parser.add_argument("--only", nargs="+", help="the cases to run")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--peer-rows", type=float, default=1e6, help="run the peers on cases of at most this many rows"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", tenfill.TenfillWarning)
    paths = [
        path for path in sorted(options.cases.glob("*.npz")) if not options.only or path.stem in options.only
    ]
    record = options.cases / "peers.json"
    recorded = json.loads(record.read_text()) if record.exists() else {}
    ours: dict[str, dict[str, float]] = {}
    ratios, speedups = [], []

    def own_rows() -> Iterator[list[object]]:
        for path in paths:
            found, _, memory = isolated(measure, path, options.threads)
            ours[path.stem], best = found, min(recorded.get(path.stem, {"": np.nan}).values())
            ratios.append(found["rmse"] / best)
            shares = [f"{found[key]:.1%}" for key in ("covered", "worst fifth", "bias")]
            yield [
                path.stem,
                found["rmse"],
                best,
                f"{ratios[-1]:.3f}",
                found["reported"],
                *shares,
                f"{found['seconds']:.1f}",
                round(memory),
            ]

    def peer_rows() -> Iterator[list[object]]:
        for case in map(load_case, paths):
            if len(case.values) > options.peer_rows:
                continue
            others: list[Callable[[Case], Floats] | None] = [
                partial(one_cp_model, threads=options.threads),
                peers.tensorly_tuned if prod(case.shape) <= peers.DENSE_CELLS else None,
                partial(peers.splatt_tuned, program=options.splatt, threads=options.threads)
                if options.splatt
                else None,
            ]
            errors = [case.rmse(other(case)) if other else "-" for other in others]
            predicted, seconds = timed(peers.smurff_tuned, case, options.threads, final=32)
            speedups.append(seconds / ours[case.name]["seconds"])
            yield [
                case.name,
                ours[case.name]["rmse"],
                *errors,
                case.rmse(predicted),
                f"{seconds:.1f}",
                f"{speedups[-1]:.1f}",
            ]

    table(
        [
            "Case",
            "RMSE",
            "Best recorded peer",
            "Ratio",
            "Reported RMSE",
            "90% intervals cover",
            "In the worst fifth",
            "Mean residual / sd",
            "Fit, s",
            "Peak MB",
        ],
        own_rows(),
    )
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.3f}")
    table(
        ["Case", "Completer", "CPCompleter", "TensorLy", "SPLATT", "SMURFF", "Tuning SMURFF, s", "Speed-up"],
        peer_rows(),
    )
    if speedups:
        print(f"\nGeometric mean of the speed-ups: {geometric_mean(speedups):.1f}")


if __name__ == "__main__":
    main()
