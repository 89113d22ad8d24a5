"""The rates of the sum-of-squares estimators on a target that is not of low rank.

The target is an orthogonal tensor of rank 3 plus a fixed dense Gaussian tensor a tenth of its size. The
error is the squared distance to the orthogonal part, as a share of that part's own square. The penalty is
3 alpha0, where alpha0 is about the degree-4 injective norm of the gradient that the dense part causes.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from benchmarks.common import table
from tenfill import SoSCompleter, SoSRegressor
from tenfill.arrays import Floats, Ints

RANK, DENSE_SIZE, MULTIPLE = 3, 0.1, 3
ERROR_GOAL = 0.02
GRID = 2 ** (1 / 8)  # between the sample sizes that the search for the least one tries


@dataclass(frozen=True)
class Outcome:
    error: float
    certified: bool


@lru_cache(maxsize=3)
def target(size: int, seed: int) -> tuple[Floats, Floats]:
    """The orthogonal part, whose entries have a mean square of 1, and the whole."""
    rng = np.random.default_rng([size, seed])
    factors = [np.linalg.qr(rng.standard_normal((size, RANK)))[0] for _ in range(3)]
    orthogonal = np.einsum("ir,jr,kr->ijk", *factors) * np.sqrt(size**3 / RANK)
    return orthogonal, orthogonal + DENSE_SIZE * rng.standard_normal(orthogonal.shape)


def cells(size: int, rows: int, seed: int) -> Ints:
    return np.random.default_rng([size, seed, 1]).integers(size, size=(rows, 3))


def complete(size: int, rows: int, seed: int) -> Outcome:
    (orthogonal, whole), coords = target(size, seed), cells(size, rows, seed)
    alpha0 = 2 * DENSE_SIZE * np.sqrt((size + 2 * size**1.5) / (rows * size**3))
    model = SoSCompleter(alpha=MULTIPLE * alpha0, solver="factored").fit(coords, whole[tuple(coords.T)])
    return Outcome(np.mean((model.tensor_ - orthogonal) ** 2), model.certificate_.status == "optimal")


def sense(size: int, rows: int, seed: int) -> Outcome:
    orthogonal, whole = (part / size**1.5 for part in target(size, seed))
    sensors = np.random.default_rng([size, seed, 2]).standard_normal((rows, size, size, size))
    alpha0 = 2 * DENSE_SIZE * np.sqrt((size + 2 * size**1.5) / rows)
    model = SoSRegressor(alpha=MULTIPLE * alpha0, solver="factored").fit(
        sensors, np.tensordot(sensors, whole, 3)
    )
    return Outcome(np.sum((model.coef_ - orthogonal) ** 2), model.certificate_.status == "optimal")


def unfold(size: int, rows: int, seed: int) -> Outcome:
    """A nuclear-norm fit to the unfolding, by accelerated soft-impute, at the penalty of least true error."""
    orthogonal, whole = (part.reshape(size, -1) for part in target(size, seed))
    seen = np.zeros(whole.shape, bool)
    seen.flat[np.ravel_multi_index(tuple(cells(size, rows, seed).T), (size,) * 3)] = True
    fit, least = np.zeros(whole.shape), np.inf
    for threshold in np.linalg.norm(whole * seen, 2) * 0.5 ** np.arange(1, 12):
        ahead = fit
        for step in range(200):
            filled = np.where(seen, whole, ahead)
            squares, left = np.linalg.eigh(filled @ filled.T)
            kept = squares > threshold**2
            last, fit = (
                fit,
                (left[:, kept] * (1 - threshold / np.sqrt(squares[kept]))) @ (left[:, kept].T @ filled),
            )
            change = fit - last
            if step > 5 and np.linalg.norm(change) < 3e-4 * np.linalg.norm(fit):
                break
            ahead = fit + step / (step + 3) * change
        error = np.mean((fit - orthogonal) ** 2)
        if error > least:
            break
        least = error
    return Outcome(least, True)


Method = Callable[[int, int, int], Outcome]


def slope(xs: Sequence[float], ys: Sequence[float]) -> float:
    return float(np.polyfit(np.log(xs), np.log(ys), 1)[0])


def rates(method: Method, sizes: Sequence[int], units: Sequence[int], seeds: int) -> Iterator[list[object]]:
    for size in sizes:
        rows = [int(unit * size**1.5) for unit in units]
        points = [[method(size, count, seed) for seed in range(seeds)] for count in rows]
        errors = [float(np.mean([outcome.error for outcome in point])) for point in points]
        certified = [sum(outcome.certified for outcome in point) for point in points]
        marked = [f"{error:.4f} ({count}/{seeds})" for error, count in zip(errors, certified, strict=True)]
        yield [size, *marked, slope(rows, errors)]


def least_rows(method: Method, size: int, guess: float, seeds: int) -> int:
    """The least sample size on the grid at which most seeds are certified and within the goal."""

    @cache
    def succeeds(step: int) -> bool:
        wins = losses = 0
        while max(wins, losses) <= seeds // 2:
            outcome = method(size, int(guess * GRID**step), wins + losses)
            won = outcome.certified and outcome.error < ERROR_GOAL
            wins, losses = wins + won, losses + (not won)
        return wins > losses

    step = 0
    while not succeeds(step):
        step += 2
    while succeeds(step - 1):
        step -= 1
    return int(guess * GRID**step)


def thresholds(
    name: str, method: Method, sizes: Sequence[int], shown: Sequence[int], seeds: int
) -> list[object]:
    found: dict[int, int] = {}
    guess = 32 * sizes[0] ** 1.5
    for before, size in zip([sizes[0], *sizes], sizes, strict=False):
        growth = 1.5 if len(found) < 2 else slope(list(found), list(found.values()))
        guess = found[size] = least_rows(method, size, guess * (size / before) ** growth, seeds)
    return [
        name,
        *(f"{found[size]:,}" if size in found else "" for size in shown),
        slope(sizes, list(found.values())),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["completion", "sensing", "least"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name, method, sizes, units in [
        ("completion", complete, (50, 100, 200), (40, 80, 160, 320)),
        ("sensing", sense, (10, 20, 30), (16, 25, 40, 64)),
    ]:
        if name in options.parts:
            header = [f"{name}: error (certified), d", *(f"n = {unit} d^1.5" for unit in units), "Slope"]
            table(header, rates(method, sizes, units, options.seeds))
    if "least" in options.parts:
        sizes = (25, 35, 50, 70, 100, 140, 200, 280)
        row = partial(thresholds, shown=sizes, seeds=options.seeds)
        methods = [("Sum of squares, certified", complete, sizes), ("Unfolding", unfold, sizes[:5])]
        table(
            [f"Least n for error under {ERROR_GOAL}, d", *map(str, sizes), "Slope"],
            (row(*m) for m in methods),
        )


if __name__ == "__main__":
    main()
