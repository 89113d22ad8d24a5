"""Whether the default can be believed, on the scenarios of a range of seeds."""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr
from scipy.stats import binom

import tenfill
from benchmarks.common import geometric_mean, table, timed
from benchmarks.scenarios import Scenario, scenario
from tenfill.arrays import Bools, Floats

FLOOR, COVERAGE, FACTOR = 1.1, 0.8, 1.25


@dataclass(frozen=True)
class Outcome:
    """How a scenario was filled: the RMSE `met` and `reported`, and which hidden values were `covered`.

    It is clearly worse if it misses the floor by over two standard errors, cell for cell against a baseline.
    """

    scenario: Scenario
    met: float
    met_se: float
    reported: float
    baselines: dict[str, float]
    is_clearly_worse: bool
    covered: Bools
    is_possible: bool
    seconds: float

    @property
    def against_baseline(self) -> float:
        """The RMSE over that of the best baseline, which is chosen with hindsight."""
        return self._over(self.met, min(self.baselines.values()))

    @property
    def honesty(self) -> float:
        """The error reported over the error met."""
        return self._over(self.reported, self.met)

    def is_honest(self, errors: float = 0.0) -> bool:
        """Whether the report is near the RMSE met, give or take so many of that one's standard errors."""
        slack = FACTOR * (1 + errors * self.met_se / (self.met or 1.0))
        return 1 / slack <= self.honesty <= slack

    def _over(self, error: float, other: float) -> float:
        rounding = 1e-9 * (np.abs(self.scenario.values).max() or 1.0)
        return float((error + rounding) / (other + rounding))

    @property
    def faults(self) -> list[str]:
        """Why the fill fails, if it does. Coverage fails if chance would explain it once in 40 or less."""
        too_few = binom.cdf(self.covered.sum(), len(self.covered), COVERAGE) < 0.025
        checks = {"error": not self.against_baseline <= FLOOR, "coverage": too_few}
        return [name for name, fails in (checks | {"impossible": not self.is_possible}).items() if fails]


def simple_estimates(case: Scenario) -> Iterator[tuple[str, Floats]]:
    """Each simple baseline's estimates of every cell, by code that shares nothing with tenfill."""
    seen, values = ~case.hidden, case.values[~case.hidden]
    mean = values.mean()
    labels = [sparse.eye(codes.max() + 1, format="csr")[codes] for codes in case.coords.T]
    yield "mean", np.full(len(seen), mean)
    design = sparse.hstack(labels, format="csr")
    yield "additive", mean + design @ lsqr(design[seen], values - mean, damp=1.0)[0]

    def ratios(own: sparse.csr_matrix, others: Floats) -> Floats:
        totals, exposure = own[seen].T @ values, own[seen].T @ others[seen]
        known = totals[exposure > 0] / exposure[exposure > 0]
        typical = np.full(len(totals), known.mean() if len(known) else 0.0)
        return own @ np.divide(totals, exposure, out=typical, where=exposure > 0)

    factors = np.ones((len(labels), len(seen)))
    for mode, own in enumerate(labels):
        yield f"means of m{mode}", ratios(own, factors[0])
    if values.min() >= 0:
        for mode in list(range(len(labels))) * 20:
            factors[mode] = ratios(labels[mode], np.delete(factors, mode, axis=0).prod(axis=0))
        yield "product", factors.prod(axis=0)


def outcome(case: Scenario, n_jobs: int | None = 1) -> Outcome:
    """Fill a scenario's table as a user would."""
    model, truth = tenfill.Completer(ordered=case.ordered, n_jobs=n_jobs), case.values[case.hidden]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tenfill.TenfillWarning)
        filled, seconds = timed(tenfill.complete, case.table, method=model)
    mean, lower, upper = columns = filled.select("value", "lower", "upper").to_numpy()[case.hidden].T
    least = {"real": -np.inf, "ratings": 1}.get(case.kind, 0)
    greatest = {"binary": 1, "ratings": 5}.get(case.kind, np.inf)
    is_possible = np.isfinite(columns).all() and least <= columns.min() and columns.max() <= greatest
    if case.kind in ("sparse counts", "large counts", "binary"):
        is_possible &= (columns[1:] % 1 == 0).all()

    def rmse(estimates: Floats) -> float:
        return float(np.sqrt(np.mean((estimates - truth) ** 2)))

    simple = {name: own[case.hidden] for name, own in simple_estimates(case)}
    excess = (mean - truth) ** 2 - (FLOOR * (np.array(list(simple.values())) - truth)) ** 2
    return Outcome(
        case,
        rmse(mean),
        float(np.std((mean - truth) ** 2) / np.sqrt(len(truth)) / (2 * rmse(mean) or 1.0)),
        model.report_.holdout_rmse,
        {name: rmse(own) for name, own in simple.items()},
        bool((excess.mean(axis=1) > 2 * excess.std(axis=1) / np.sqrt(len(truth))).any()),
        (lower <= truth) & (truth <= upper),
        bool(is_possible and (lower <= upper).all()),
        seconds,
    )


def summary(name: str, outcomes: Sequence[Outcome]) -> list[object]:
    """One row of the table. Coverage is the mean over scenarios, so that large ones do not decide it."""
    honesty = np.array([own.honesty for own in outcomes])
    large = [own.covered[own.scenario.large[own.scenario.hidden]] for own in outcomes]
    return [
        name,
        f"{sum(not own.faults for own in outcomes)} of {len(outcomes)}",
        sum(not own.faults or (own.faults == ["error"] and not own.is_clearly_worse) for own in outcomes),
        geometric_mean(own.against_baseline for own in outcomes),
        f"{np.mean([own.covered.mean() for own in outcomes]):.1%}",
        f"{np.mean(shares):.1%}" if (shares := [own.mean() for own in large if len(own)]) else "",
        float(np.nanmedian(honesty)),
        *(f"{np.mean([own.is_honest(errors) for own in outcomes]):.0%}" for errors in (0, 2)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--all", action="store_true", help="list every scenario, and not only the failures")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    outcomes: list[Outcome] = []

    def listed() -> Iterator[list[object]]:
        for seed in range(options.first, options.stop):
            outcomes.append(own := outcome(scenario(seed), options.jobs))
            if own.faults or options.all:
                covered = f"{own.covered.mean():.0%} of {len(own.covered)}"
                yield [seed, own.scenario, own.against_baseline, covered, own.honesty, ", ".join(own.faults)]

    table(["Seed", "Scenario", "RMSE / best baseline", "Covered", "Reported / met", "Faults"], listed())
    groups = {"all": outcomes}
    for trait in ("kind", "spread", "holes"):
        for own in sorted(outcomes, key=lambda own: getattr(own.scenario, trait)):
            groups.setdefault(getattr(own.scenario, trait), []).append(own)
    for name, least, most in (("under 200 rows", 0, 200), ("200 rows or more", 200, np.inf)):
        groups[name] = [own for own in outcomes if least <= (~own.scenario.hidden).sum() < most]
    header = [
        "Scenarios",
        "Pass",
        "Or miss by noise",
        "RMSE / best baseline",
        "Covered",
        "Largest labels covered",
    ]
    table(
        [*header, "Median reported / met", f"Within {FACTOR}", "Give or take the noise in what was met"],
        (summary(name, group) for name, group in groups.items() if group),
    )
    print(f"\n{sum(own.seconds for own in outcomes):.0f} s in all.")


if __name__ == "__main__":
    main()
