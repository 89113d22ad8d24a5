"""NeighborCompleter: its accuracy on latent models, its curves, real cases and its speed.

python -m benchmarks.neighbors latent
python -m benchmarks.neighbors curves --plot docs/images/neighbors.png
python -m benchmarks.neighbors cases FOLDER
python -m benchmarks.neighbors speed
"""

import argparse
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tenfill
from benchmarks.common import Case, isolated, load_case, planted, table
from benchmarks.neighbors_models import Latent, connected_share, flattened_error, latent
from tenfill.arrays import Floats

Row = Sequence[object]

MODELS = [("A", 300, 0.45), ("A", 1000, 0.35), ("A", 3000, 0.25), ("B", 500, 0.45), ("A", 150, 0.8)]
SIZES, EXCESS = (125, 250, 500, 1000, 2000, 4000), 0.25
SIZE, EXCESSES = 1000, (-0.2, -0.1, 0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
METHODS = ("All walks", "Tree", "Flattened matrix")
SPEED_PROBLEMS = [
    ((300, 300, 300), 100_000),
    ((1000, 1000, 1000), 500_000),
    ((100_000, 50, 50), 500_000),
    ((100_000, 1000, 100), 500_000),
    ((40, 40, 40, 40, 40), 200_000),
]
PREDICTIONS = 100_000


def score(problem: Latent, walks: str) -> tuple[float, float]:
    """MSE / variance, and the distances' rank correlation with the true ones."""
    model = tenfill.NeighborCompleter(walks=walks, symmetric=(0, 1, 2)).fit(problem.coords, problem.values)
    return problem.error(model.predict(problem.test_coords)), problem.rank_correlation(model.distances(0))


def latent_rows(seeds: int) -> Iterator[Row]:
    """Each model's worst seed over all walks, and its first seed with trees."""
    for model, n, excess in MODELS:
        problems = [latent(model, n, excess, seed) for seed in range(seeds)]
        errors, correlations = zip(*(score(problem, "all") for problem in problems), strict=True)
        rows = f"{len(problems[0].values):,}"
        yield model, n, excess, rows, max(errors), min(correlations), *score(problems[0], "tree")


def curve(points: Sequence[tuple[int, float]]) -> Floats:
    """Print, and return, the error of each of `METHODS` on model A at each (n, e)."""
    rows = []
    for n, excess in points:
        problem = latent("A", n, excess)
        errors = score(problem, "all")[0], score(problem, "tree")[0], flattened_error(problem)
        rows.append((n, excess, 3 * n ** (excess - 0.5), connected_share(problem), *errors))
    table(["n", "e", "Pooled density x n", "Largest component", *METHODS], rows)
    return np.array(rows)[:, -len(METHODS) :]


def plot_curves(path: Path) -> None:
    """Error against n and against e."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    by_size, by_excess = figure.subplots(1, 2, sharey=True)
    for axes, steps, errors in (
        (by_size, SIZES, curve([(n, EXCESS) for n in SIZES])),
        (by_excess, EXCESSES, curve([(SIZE, excess) for excess in EXCESSES])),
    ):
        for method, column, marker in zip(METHODS, errors.T, "os^", strict=True):
            axes.semilogy(steps, column, marker=marker, markersize=4, label=method)
        axes.grid(alpha=0.3)
    by_size.set(xscale="log", xlabel="n", ylabel="MSE / variance", title=f"e = {EXCESS}: density below 1/n")
    by_size.set_xticks(SIZES, map(str, SIZES))
    by_size.minorticks_off()
    by_size.legend(loc="lower left")
    by_excess.set(xlabel="e, for three sets of density n^(e - 3/2)", title=f"n = {SIZE}")
    # A label of the pooled graph has (3p)^2 n^3 / 2 wedges, and a giant component needs one.
    marks = {"graph connects": -np.log(4.5) / 2 / np.log(SIZE), "density 1/n": 0.5 - np.log(3) / np.log(SIZE)}
    for text, place in marks.items():
        by_excess.axvline(place, color="grey", linestyle=":")
        by_excess.text(place - 0.025, 0.3, text, rotation=90, transform=by_excess.get_xaxis_transform())
    figure.savefig(path, dpi=90)


def run_case(path: Path) -> Row:
    """One real case: its error beside the mean's."""
    case = load_case(path)
    with warnings.catch_warnings(action="ignore", category=tenfill.TenfillWarning):
        model = tenfill.NeighborCompleter(symmetric=case.symmetric).fit(case.coords, case.values)
        return case.name, case.rmse(model.predict(case.test_coords)), case.rmse(case.values.mean())


def run_speed(estimator: str, case: Case) -> tuple[float, float, float]:
    """Wall and CPU seconds to fit and to predict `PREDICTIONS` cells, once compiled, and the error."""
    make, warm = getattr(tenfill, estimator), planted((20, 20, 20), 2, 2000)
    cells = np.random.default_rng(0).integers(case.shape, size=(PREDICTIONS, len(case.shape)))
    cells[: len(case.test_coords)] = case.test_coords
    with warnings.catch_warnings(action="ignore", category=tenfill.TenfillWarning):
        make().fit(warm.coords, warm.values).predict(warm.test_coords)
        wall, cpu = time.perf_counter(), time.process_time()
        predicted = make(symmetric=case.symmetric).fit(case.coords, case.values).predict(cells)
    return (
        time.perf_counter() - wall,
        time.process_time() - cpu,
        case.rmse(predicted[: len(case.test_coords)]),
    )


def speed_rows() -> Iterator[Row]:
    """Planted tensors of rank 3, and latent model A, under both estimators."""
    cases = [planted(shape, 3, rows) for shape, rows in SPEED_PROBLEMS]
    a = latent("A", 1000, 0.35)
    cases.append(
        Case("A, n = 1000", (1000,) * 3, a.coords, a.values, a.test_coords, a.test_values, (), (0, 1, 2))
    )
    for case in cases:
        for estimator in ("NeighborCompleter", "Completer"):
            result, _, memory = isolated(run_speed, estimator, case)
            yield case.name, f"{len(case.values):,}", estimator, *result, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("latent").add_argument("--seeds", type=int, default=3)
    parts.add_parser("curves").add_argument("--plot", type=Path, default=Path("neighbors.png"))
    parts.add_parser("cases").add_argument("folder", type=Path)
    parts.add_parser("speed")
    options = parser.parse_args()
    if options.part == "latent":
        scores = [
            f"{route}: {name}" for route in METHODS[:2] for name in ("MSE / variance", "rank correlation")
        ]
        table(["Model", "n", "e", "Rows", *scores], latent_rows(options.seeds))
    elif options.part == "curves":
        plot_curves(options.plot)
    elif options.part == "cases":
        runs = (isolated(run_case, path) for path in sorted(options.folder.glob("*.npz")))
        table(["Case", "RMSE", "The mean's", "Seconds", "Peak MB"], ((*row, *cost) for row, *cost in runs))
    else:
        table(["Tensor", "Rows", "Estimator", "Seconds", "CPU seconds", "RMSE", "Peak MB"], speed_rows())


if __name__ == "__main__":
    main()
