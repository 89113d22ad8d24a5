"""Each back end of the row solver against the normal equations, written out."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.stats import truncnorm

from tenfill.backends.factors import Factors
from tenfill.backends.interface import Gaussian, Step, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.reference import ReferenceSolver
from tenfill.backends.solver import label_errors, solve_rows
from tenfill.backends.vector.solver import VectorSolver
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.model.likelihoods.real import Student
from tenfill.runtime.threads import using_threads


@pytest.fixture(params=[VectorSolver, ReferenceSolver])
def problem(request):
    def make(shape, rank, rows, dtype, seed=0, weighted=False):
        rng = np.random.default_rng(seed)
        coords = np.column_stack([(size * rng.random(rows) ** 2).astype(np.int32) for size in shape])
        weights = rng.uniform(0.5, 2, rows) if weighted else None
        observed = Observations(coords, rng.standard_normal(rows), shape, weights)
        factors = Factors.of([rng.standard_normal((size, rank)) * 0.8 for size in shape], dtype)
        return observed, replace(Layout.of(LocalDataset(observed), dtype), backend=request.param), factors

    return make


def design(observed, factors, mode, label):
    rows = observed.take(observed.coords[:, mode] == label)
    others = [factors[m][rows.coords[:, m]].astype(float) for m in range(len(rows.shape)) if m != mode]
    return rows, np.prod(others, axis=0)


def median_over_mean(tails):
    """Of Student's gamma multiplier, after Wilson and Hilferty."""
    return (1 - 2 * tails / (9 + 9 * tails)) ** 3


def twin(observed, factors, mode, precisions, means, gain=1.0, scales=None, tails=0.0, share=1.0):
    solved, squared = [], []
    for label, current in enumerate(factors[mode]):
        rows, products = design(observed, factors, mode, label)
        mass = gain * rows.mass
        if scales is not None:
            mass = mass * scales[rows.coords + factors.offsets[:-1]].prod(axis=1)
        errors = rows.values - products @ current
        mass = share * mass * median_over_mean(tails) * (1 + tails) / (1 + tails * mass * errors**2)
        gram = products.T @ (mass[:, None] * products) + precisions[label]
        solved.append(
            np.linalg.solve(gram, products.T @ (mass * rows.values) + precisions[label] @ means[label])
        )
        squared.append(mass @ errors**2)
    return np.array(solved), np.array(squared)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-3), (np.float64, 1e-10)])
@pytest.mark.parametrize(
    ("shape", "rank", "rows"),
    [
        ((40, 7), 1, 300),
        ((50, 9, 33), 16, 4000),
        ((3, 20, 5, 6), 21, 90_000),
        ((4,) * 8, 7, 900),
        ((90, 8, 8), 40, 99),
    ],
)
def test_ridge_rows_match_the_twin(problem, shape, rank, rows, dtype, tolerance):
    observed, layout, factors = problem(shape, rank, rows, dtype)
    for mode, size in enumerate(shape):
        expected, _ = twin(observed, factors, mode, [0.5 * np.eye(rank)] * size, np.zeros((size, rank)))
        trial = factors.copy()
        solve_rows(layout, trial, mode, 0.5)
        np.testing.assert_allclose(trial[mode], expected, atol=tolerance)
        assert not trial.table[:, rank:].any()


@pytest.mark.parametrize(("shape", "rows"), [((37, 9, 12), 3000), ((2, 30, 30), 80_000)])
def test_weights_tails_and_priors_match_the_twin(problem, shape, rows):
    rank, rng = 11, np.random.default_rng(1)
    observed, layout, factors = problem(shape, rank, rows, np.float64, weighted=True)
    root = rng.standard_normal((rank, rank))
    ridge, coupled, strength = rng.uniform(1, 2, rank), root @ root.T, rng.uniform(0, 2, shape[0])
    means, scales = rng.standard_normal((shape[0], rank)), rng.uniform(0.5, 2, sum(shape))
    active = np.arange(shape[0]) % 3 != 1
    precisions = [np.diag(ridge) + amount * coupled for amount in strength]
    expected, squared = twin(observed, factors, 0, precisions, means, 1.5, scales, 0.2, 0.5)
    expected = np.where(active[:, None], expected, factors[0])
    prior, weighting = (
        Gaussian(np.diag(ridge), coupled, strength, means),
        Weighting(Student(0.2), 1.5, scales, 0.5),
    )
    drawn = label_errors(layout, factors, 0, weighting, 1).sum()
    assert drawn * median_over_mean(0.2) == pytest.approx(squared.sum(), rel=0.03)
    found = solve_rows(layout, factors, 0, prior, weighting, Step(active=active))
    np.testing.assert_allclose(factors[0], expected, atol=1e-10)
    np.testing.assert_allclose(found, squared * active)


@pytest.mark.parametrize("relaxation", [1.0, 1.6])
def test_draws_follow_the_posterior(problem, relaxation):
    observed, layout, factors = problem((2, 6, 6), 3, 12, np.float64)
    rows, products = design(observed, factors, 0, 0)
    covariance = np.linalg.inv(products.T @ products + np.eye(3))
    draws = []
    for seed in np.random.default_rng(0).integers(2**62, size=6000):
        solve_rows(layout, factors, 0, 1.0, step=Step(seed, relaxation))
        draws.append(factors[0][0].copy())
    np.testing.assert_allclose(np.mean(draws, axis=0), covariance @ products.T @ rows.values, atol=0.04)
    np.testing.assert_allclose(np.cov(draws, rowvar=False), covariance, atol=0.05)


def test_nonnegative_rows_reach_the_constrained_optimum(problem):
    observed, layout, factors = problem((5, 20, 20), 4, 800, np.float64)
    factors[0][:] = 0
    solve_rows(layout, factors, 0, 0.0, step=Step(nonneg=True))
    for label in range(5):
        rows, products = design(observed, factors, 0, label)
        np.testing.assert_allclose(factors[0][label], nnls(products, rows.values)[0], atol=1e-6)


def test_rows_with_too_few_observations_and_no_ridge_still_fit_them(problem):
    observed, layout, factors = problem((60, 30, 30), 8, 100, np.float64)
    solve_rows(layout, factors, 0, 0.0)
    assert np.isfinite(factors.table).all()
    assert np.median(np.abs(factors.values(observed.coords) - observed.values)) < 1e-8


def test_threads_do_not_change_a_draw(problem):
    _, layout, factors = problem((300, 40, 2), 9, 120_000, np.float32)
    results = []
    for threads in (1, 3):
        trial = factors.copy()
        with using_threads(threads):
            for mode in range(3):
                solve_rows(layout, trial, mode, 1.0, step=Step(5 + mode))
        results.append(trial.table)
    np.testing.assert_array_equal(*results)


def test_values_match_einsum_and_refuse_cells_outside(problem):
    observed, _, factors = problem((7, 8, 9), 19, 500, np.float64)
    dense = np.einsum("ir,jr,kr->ijk", *factors.matrices)
    np.testing.assert_allclose(factors.values(observed.coords), dense[tuple(observed.coords.T)])
    for cell in ([7, 0, 0], [0, -1, 0]):
        with pytest.raises(ValueError, match="outside"):
            factors.values(np.array([cell]))


def test_a_range_counts_by_its_mean_under_the_present_fit(problem):
    observed, plain, factors = problem((9, 7), 3, 200, np.float64)
    fitted = factors.values(observed.coords)
    ranges = np.where(np.arange(200)[:, None] % 2, fitted[:, None] + [-0.5, np.inf], observed.spans)
    expected = replace(
        observed, values=np.where(np.arange(200) % 2, fitted + truncnorm.mean(-0.5, np.inf), observed.values)
    )
    expected, _ = twin(expected, factors, 0, [np.eye(3)] * 9, np.zeros((9, 3)))
    layout = replace(
        Layout.of(LocalDataset(replace(observed, ranges=ranges)), np.float64), backend=plain.backend
    )
    solve_rows(layout, factors, 0, 1.0, Weighting(Student(0.0)))
    np.testing.assert_allclose(factors[0], expected, atol=1e-10)


def test_a_pickle_of_factors_holds_no_padding():
    factors = Factors.of([np.arange(1000.0)[:, None]] * 2)
    assert len(pickle.dumps(factors)) < 1.1 * factors.stacked.nbytes
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(factors)).table, factors.table)


def test_the_narrowest_vectors_give_the_same_rows():
    """A generic processor has 16-byte vectors, as NEON does."""
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "priors_match_the_twin and Vector"]
    run = subprocess.run(
        command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
