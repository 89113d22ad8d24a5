"""The factored route: certified optima of large planted problems, real cases, and 3-XOR."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import isolated, load_case, planted, table, timed
from tenfill import SoSCompleter, xor

# Size, rank, rows in units of size^1.5, and alpha.
PLANTED = [(50, 2, 20, 5.6e-4), (300, 3, 40, 3.5e-5), (1000, 3, 50, 5.1e-6)]


def certify(size: int, rank: int, units: int, alpha: float, jobs: int | None) -> list[object]:
    """One whole `fit`, which is not told the rank and includes the held-out trial for `report_`."""
    warm = planted((40,) * 3, 2, 5000)
    SoSCompleter(alpha=1e-3).fit(warm.coords, warm.values)  # Compiles the kernels.
    case = planted((size,) * 3, rank, int(units * size**1.5))
    model, seconds = timed(SoSCompleter(alpha=alpha, n_jobs=jobs).fit, case.coords, case.values)
    found, error = model.certificate_, case.rmse(model.predict(case.test_coords))
    return [case.name, f"{len(case.values):,}", model.report_.rank, found.status, found.gap, error, seconds]


def real_cases(folder: Path, jobs: int | None) -> Iterator[list[object]]:
    for case in map(load_case, sorted(folder.glob("*.npz"))):
        if len(case.shape) == 3:
            model = SoSCompleter(symmetric=case.symmetric, n_jobs=jobs)
            seconds = timed(model.fit, case.coords, case.values)[1]
            error = case.rmse(model.predict(case.test_coords))
            yield [
                case.name,
                f"{len(case.values):,}",
                model.report_.rank,
                model.certificate_.gap,
                error,
                seconds,
            ]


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
    parser.add_argument("parts", nargs="*", default=["planted", "xor"], help="planted, xor or both")
    parser.add_argument("--cases", type=Path, help="a folder of real cases, to fit with no settings")
    parser.add_argument("--runs", type=int, default=20, help="3-XOR instances of each kind")
    parser.add_argument("--refuted", type=int, default=20, help="how many of them to refute")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if "planted" in options.parts:
        runs = (isolated(certify, *problem, options.jobs) for problem in PLANTED)
        header = ["Shape", "Rows", "Rank found", "Status", "Gap", "RMSE", "Seconds", "Peak MB"]
        table(header, ([*row, round(peak)] for row, _, peak in runs))
    if "xor" in options.parts:
        header = ["3-XOR, 300 variables", "Decided right", "Seconds", "Bound", "Least margin", "Seconds"]
        table(header, three_xor(300, options.runs, options.refuted, options.jobs))
    if options.cases:
        table(
            ["Case", "Rows", "Rank", "Gap", "Test RMSE", "Seconds"], real_cases(options.cases, options.jobs)
        )


if __name__ == "__main__":
    main()
