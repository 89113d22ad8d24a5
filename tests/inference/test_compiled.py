"""The sweep in one kernel, against the sweep in the interpreter."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import planted

from tenfill.backends.layout import Layout
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry, with_images
from tenfill.inference.beginning import begin
from tenfill.inference.compiled import Compiled
from tenfill.inference.gibbs import Target
from tenfill.model.likelihoods.real import Student
from tenfill.model.priors.base import Covariates
from tenfill.model.priors.design import Design

SHAPE = (9, 9, 14)


def start(rows, symmetric=None, design=None):
    rng, problem = np.random.default_rng(0), planted(SHAPE, 2, rows)
    ranges = np.where(problem.y[:, None] < -1, [-np.inf, -1], problem.y[:, None])
    data = Observations(problem.X.astype(np.int32), problem.y, SHAPE, rng.uniform(0.5, 2, rows), ranges)
    symmetry = Symmetry.parse(symmetric, 3, int)
    known = Covariates(None, design), Covariates(None), Covariates(rng.permutation(np.geomspace(1, 50, 14)))
    target = Target(Layout.of(LocalDataset(with_images(data, symmetry))), known, symmetry)
    return target, begin([target], 1, Student(), 0)[0]


def both(target, chain, sweeps):
    compiled, total, rng = chain.copy(), np.zeros_like(chain.factors.table), chain.generator()
    Compiled.of(target, chain).run(compiled, sweeps, total)
    expected = np.zeros_like(total)
    for _ in range(sweeps):
        chain.sweep(target, rng)
        expected += chain.factors.table
    numbers = [
        [
            sums,
            own.noise.precision,
            own.noise.scales,
            own.priors[2].law,
            *(one.precision for one in own.priors),
        ]
        for sums, own in ((total, compiled), (expected, chain))
    ]
    return zip(*numbers, strict=True)


@pytest.mark.parametrize(("rows", "symmetric"), [(500, None), (500, (0, 1)), (40_000, None)])
def test_it_gives_the_very_same_numbers(rows, symmetric):
    for found, expected in both(*start(rows, symmetric), 12):
        np.testing.assert_array_equal(found, expected)


def test_machine_code_draws_as_its_source_does(request):
    target, chain = start(500)
    Compiled.of(target, chain).run(chain.copy(), 1, chain.factors.table.copy())  # Compiles it.
    request.getfixturevalue("interpreted")
    for found, expected in both(target, replace(chain, sweeps=20), 2):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_a_prior_that_it_does_not_know_is_left_to_the_interpreter():
    assert Compiled.of(*start(500, design=Design(np.eye(2, 9, dtype=np.float32)))) is None
