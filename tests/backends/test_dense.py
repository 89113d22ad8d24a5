"""The dense solver against the vector solver, which forms each label's normal equations."""

from dataclasses import replace

import numpy as np
import pytest

from tenfill.backends import dense, layout
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Gaussian, Step, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.reference import ReferenceSolver
from tenfill.backends.solver import label_errors, solve_rows
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.model.likelihoods.real import Student
from tenfill.runtime.threads import using_threads


@pytest.fixture(autouse=True)
def dense_at_any_size(monkeypatch):
    for name in ("_DENSE_DRAW", "_DENSE_OPTIMUM", "_LEAST_DENSE_WORK", "_LEAST_ROWS_A_COLUMN"):
        monkeypatch.setattr(layout, name, 0)
    monkeypatch.setattr(layout, "_SLAB_CELLS", 2000)


def problem(shape, rank, censored=False):
    rng = np.random.default_rng(0)
    coords = np.argwhere(rng.random(shape) < 0.6).astype(np.int32)
    values = rng.standard_normal(len(coords))
    ranges = np.where(values[:, None] < 0, [-np.inf, 0], values[:, None]) if censored else None
    rows = Observations(coords, values, shape, rng.uniform(0.5, 2, len(coords)), ranges)
    factors = Factors.of([rng.normal(0.3, 0.6, (size, rank)) for size in shape], np.float32)
    return Layout.of(LocalDataset(rows)), factors


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize(("shape", "rank"), [((90, 75), 5), ((7, 70, 11), 19), ((5, 6, 4, 9), 16)])
def test_it_reaches_the_optimum(monkeypatch, shape, rank, censored):
    monkeypatch.setattr(dense, "_OPTIMUM_TOLERANCE", 1e-9)
    (own, factors), rng = problem(shape, rank, censored), np.random.default_rng(1)
    weighting = Weighting(Student(0.05), 1.5, rng.uniform(0.7, 1.4, sum(shape)), 0.5)
    for mode, size in enumerate(shape):
        assert own.is_dense(mode, rank, is_draw=False)
        root, step = rng.standard_normal((rank, 3 * rank)), Step(active=np.arange(size) % 3 != 1)
        prior = Gaussian(
            np.zeros((rank, rank)), root @ root.T / rank, rng.uniform(1, 2, size), rng.random((size, rank))
        )
        found, expected = factors.copy(), factors.copy()
        errors = solve_rows(own, found, mode, prior, weighting, step)
        exact = solve_rows(replace(own, backend=ReferenceSolver), expected, mode, prior, weighting, step)
        np.testing.assert_allclose(errors, exact, rtol=1e-4)
        np.testing.assert_allclose(found.table, expected.table, atol=0.01)


@pytest.mark.parametrize("relaxation", [1.0, 1.85])
def test_draws_follow_the_posterior(relaxation):
    own, factors = problem((3, 9, 8), 6)
    rows = own.data.collect()
    rows = rows.take(rows.coords[:, 0] == 1)
    design = factors[1][rows.coords[:, 1]] * factors[2][rows.coords[:, 2]]
    precision = (design.T * rows.mass) @ design + 3 * np.eye(6)
    mean, draws = np.linalg.solve(precision, design.T @ (rows.mass * rows.values)), []
    for seed in np.random.default_rng(0).integers(2**53, size=6000):
        solve_rows(own, factors, 0, 3.0, step=Step(seed, relaxation))
        draws.append((factors[0][1] - mean) @ np.linalg.cholesky(precision))
    np.testing.assert_allclose(np.mean(draws[50:], axis=0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(draws[50:], rowvar=False), np.eye(6), atol=0.06 * relaxation**2)


def test_errors_alone_are_the_same():
    (own, factors), weighting = problem((7, 70, 11), 9), Weighting(Student(0.0), 2.0)
    expected = label_errors(replace(own, backend=ReferenceSolver), factors, 1, weighting, 1)
    np.testing.assert_allclose(label_errors(own, factors, 1, weighting, 1), expected, rtol=1e-4)


def test_threads_do_not_change_a_draw():
    own, factors = problem((30, 20, 25), 9)
    results = [factors.copy(), factors.copy()]
    for threads, result in zip((1, 3), results, strict=True):
        with using_threads(threads):
            solve_rows(own, result, 0, 1.0, Weighting(Student()), Step(5, 1.5))
    np.testing.assert_array_equal(results[0].table, results[1].table)


def test_repeated_cells_are_left_to_the_vector_solver():
    rows = problem((7, 9, 11), 3)[0].data.collect()
    assert not Layout.of(LocalDataset(Observations.join([rows, rows.take(slice(1))]))).is_dense(0, 3, True)
