"""Certified fits: the gap on planted problems and real cases, very large problems, and 3-XOR."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import Case, isolated, load_case, planted, table, timed
from tenfill import SoSCompleter, xor
from tenfill.sos import Atoms

RANK, UNITS, NOISE = 3, 40, 0.1
RESULT = ["Terms", "Covers", "Route", "Gap", "RMSE", "Seconds", "CPU seconds"]


def cube(size: int, seed: int = 0) -> tuple[Case, float, float]:
    """A planted problem of 40 d^1.5 rows, its alpha0, and the sum of its terms' weights: the true norm."""
    rows = int(UNITS * size**1.5)
    case = planted((size,) * 3, RANK, rows, seed, NOISE)
    truth = Atoms.of(list(np.random.default_rng(seed).standard_normal((3, size, RANK))))
    alpha0 = 2 * NOISE * np.sqrt((size + 2 * size**1.5) / (rows * size**3))
    return case, alpha0, truth.mass * case.test_values.std() / truth.at(case.test_coords).std()


def certify(case: Case, jobs: int | None, **settings: Any) -> list[Any]:
    """One whole `fit`, which is not told the rank and includes the held-out trials: a `RESULT`."""
    model, cpu = SoSCompleter(symmetric=case.symmetric, n_jobs=jobs, **settings), time.process_time()
    seconds = timed(model.fit, case.coords, case.values)[1]
    cpu, found = time.process_time() - cpu, model.certificate_
    error = case.rmse(model.predict(case.test_coords))
    return [model.report_.rank, found.covers, found.solver, found.gap, error, seconds, cpu]


def compile_kernels() -> None:
    certify(planted((40,) * 3, 2, 5000), 1, alpha=1e-3)


def gaps(sizes: list[int], seeds: int, jobs: int | None) -> Iterator[list[object]]:
    """The widest gap over the seeds, and the most processor seconds, for each of three settings."""
    for size in sizes:
        runs = [
            [
                certify(case, jobs, **one)
                for one in ({"alpha": alpha0}, {"alpha": alpha0 / 2}, {"radius": norm})
            ]
            for case, alpha0, norm in (cube(size, seed) for seed in range(seeds))
        ]
        yield [size, *(max(run[one][column] for run in runs) for one in range(3) for column in (3, -1))]


def large(size: int, jobs: int | None) -> list[Any]:
    compile_kernels()
    case, _, _ = cube(size)
    return [case.name, f"{len(case.values):,}", *certify(case, jobs)]


def real_cases(folder: Path, jobs: int | None) -> Iterator[list[object]]:
    for case in map(load_case, sorted(folder.glob("*.npz"))):
        if len(case.shape) == 3:
            yield [case.name, f"{len(case.values):,}", *certify(case, jobs)]


def three_xor(variables: int, runs: int, refuted: int, jobs: int | None) -> Iterator[list[object]]:
    count = int(4 * variables**1.5)
    families = {
        "planted": [xor.planted_instance(variables, count, 0.1, seed) for seed in range(runs)],
        "random": [xor.random_instance(variables, count, runs + seed) for seed in range(runs)],
    }
    for truth, instances in families.items():
        answers = [timed(xor.distinguish, one.clauses, one.signs, 0.1, n_jobs=jobs) for one in instances]
        proofs = [timed(xor.refute, one.clauses, one.signs, n_jobs=jobs) for one in instances[:refuted]]
        bounds = [proof.bound for proof, _ in proofs]
        margins = [
            bound - one.satisfied(one.assignment)
            for bound, one in zip(bounds, instances, strict=False)
            if one.assignment is not None
        ]
        yield [
            truth,
            f"{sum(answer == truth for answer, _ in answers)} of {runs}",
            answers[-1][1],
            f"{min(bounds):.4f} to {max(bounds):.4f} ({len(bounds)} runs)",
            min(margins, default=""),
            proofs[-1][1],
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["gaps", "large", "xor"]
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--sizes", type=int, nargs="+", default=[40, 80, 150, 300], help="for gaps")
    parser.add_argument("--seeds", type=int, default=2, help="for gaps")
    parser.add_argument("--large", type=int, nargs="+", default=[1000, 3000], help="sizes for large")
    parser.add_argument("--cases", type=Path, help="a folder of real cases, to fit with no settings")
    parser.add_argument("--runs", type=int, default=20, help="3-XOR instances of each kind")
    parser.add_argument("--refuted", type=int, default=20, help="how many of them to refute")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    compile_kernels()
    if "gaps" in options.parts:
        settings = ["alpha0", "alpha0 / 2", "the true norm"]
        header = ["d", *(name for one in settings for name in (f"Gap at {one}", "CPU seconds"))]
        table(header, gaps(options.sizes, options.seeds, options.jobs))
    if "large" in options.parts:
        runs = (isolated(large, size, options.jobs) for size in options.large)
        table(["Shape", "Rows", *RESULT, "Peak MB"], ([*row, round(peak)] for row, _, peak in runs))
    if "xor" in options.parts:
        header = ["3-XOR, 300 variables", "Decided right", "Seconds", "Bound", "Least margin", "Seconds"]
        table(header, three_xor(300, options.runs, options.refuted, options.jobs))
    if options.cases:
        table(["Case", "Rows", *RESULT], real_cases(options.cases, options.jobs))


if __name__ == "__main__":
    main()
