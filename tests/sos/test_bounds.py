"""The ladder and the one block, against the full program."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sos.helpers import noise_penalty, orthogonal, sample

from tenfill import SoSCompleter, SoSRegressor, sos
from tenfill.sos import fit
from tenfill.sos.atoms import Atoms
from tenfill.sos.block import OneBlock
from tenfill.sos.descent import EXACT, descend
from tenfill.sos.designs import Completion
from tenfill.sos.eigenvalue import Bound, cholesky_bound
from tenfill.sos.ladder import climb
from tenfill.sos.objective import Objective


@st.composite
def objectives(draw, shortest=5):
    """Small problems with repeats, weights, unequal modes, an offset, and perhaps an entry bound."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, shortest)), draw(st.integers(3, 5)), draw(st.integers(3, 6))
    shape = tuple(rng.permutation(shape).tolist())
    tensor = rng.normal(size=shape) + draw(st.sampled_from([0, 1, 30]))
    cells, values = sample(rng, tensor, int(rng.uniform(0.5, 2) * tensor.size), 0.3)
    values /= np.sqrt(np.mean(values**2))
    weights = rng.lognormal(0, draw(st.sampled_from([0, 1])), len(values))
    design = Completion.of(cells, values, weights / weights.sum(), shape)
    max_abs = draw(st.sampled_from([np.inf, 0.9]))
    if draw(st.booleans()):
        return Objective(design, radius=rng.uniform(0.3, 1.2) * tensor.size**0.5, max_abs=max_abs)
    return Objective(design, alpha=10 ** rng.uniform(-1.7, -0.3) / tensor.size**0.5, max_abs=max_abs)


def full_program(objective):
    start, rng = Atoms.none(objective.design.shape), np.random.default_rng(0)
    return fit.certified_fit(objective, start, 4, "sdp", np.inf, rng).certificate


def descended(objective):
    return descend(objective, Atoms.none(objective.design.shape), EXACT, np.random.default_rng(0))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(objectives(), st.sampled_from([1, 1.5, 4]))
def test_no_rung_and_no_iterate_of_the_block_passes_the_full_program(objective, multiple):
    full, descent, rng = full_program(objective), descended(objective), np.random.default_rng(0)
    assert full.gap < 1e-3
    price = descent.alpha or 0.01
    rungs = list(climb(objective, descent, multiple * price, -np.inf, rng))
    assert rungs
    for residuals, bound in rungs:
        assert objective.lower_bound(residuals, bound.value) <= full.objective

    search = fit._FitSearch(objective, descent.atoms, rng)
    block = OneBlock(descent.atoms, objective.design.pull(descent.residuals).dense(), price, 5.0)
    for witness in islice(block.witnesses(search.proximal), 30):
        search.use_dual(witness)
        search.use_primal(witness)
    assert 0.7 * full.objective - 1e-4 <= search.lower <= full.objective
    assert search.upper >= full.lower_bound


@settings(max_examples=6, deadline=None, derandomize=True)
@given(objectives(2))
def test_the_block_is_exact_where_a_mode_has_two_labels(objective):
    search = fit._FitSearch(objective, Atoms.none(objective.design.shape), np.random.default_rng(0))
    design = objective.design
    block = OneBlock(
        search.atoms, design.pull(design.values).dense(), descended(objective).alpha or 0.01, 5.0
    )
    for witness in islice(block.witnesses(search.proximal), 100):
        search.use_dual(witness)
        search.use_primal(witness)
    assert search.upper - search.lower < 2e-3
    assert sos.nuclear_norm(search.model, 6).lower <= search.mass


@pytest.mark.parametrize("hidden", [0.5, 1.0001, 1.3])
def test_a_cholesky_factor_bounds_even_an_eigenvalue_that_lanczos_cannot_see(hidden):
    spectrum = np.append(hidden, np.linspace(-1, 1, 1100))
    unseen = np.eye(len(spectrum))[0]
    start = np.cos(np.arange(len(spectrum)) ** 2)
    unseen -= start * (start @ unseen) / (start @ start)
    mirror = np.eye(len(spectrum))[0] - unseen / np.linalg.norm(unseen)
    rotation = np.eye(len(spectrum)) - 2 * np.outer(mirror, mirror) / (mirror @ mirror)
    bound = cholesky_bound(rotation * spectrum @ rotation)
    assert spectrum.max() <= bound <= 1.005 + 4 * (spectrum.max() - 1)


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    return sample(rng, orthogonal(rng, (22, 21, 20), [70, 50])[0], 4000, 0.1)


@pytest.mark.parametrize(
    ("setting", "ladder", "block"),
    [({"alpha": noise_penalty(21, 4000, 0.1) / 2}, 0.06, 0.02), ({"radius": 120}, 0.15, 0.05)],
)
def test_each_route_narrows_the_gap_and_none_changes_the_fit(planted, setting, ladder, block):
    hurried, usual = (SoSCompleter(time_budget=budget, **setting).fit(*planted) for budget in (0, None))
    assert (hurried.certificate_.solver, usual.certificate_.solver) == ("factored", "block")
    assert usual.certificate_.gap < block < ladder
    assert usual.certificate_.gap < hurried.certificate_.gap < ladder
    np.testing.assert_array_equal(hurried.tensor_, usual.tensor_)


def test_the_block_serves_sensing(monkeypatch):
    monkeypatch.setattr("tenfill.sos.routes.step_work", lambda *_: np.inf)  # As for a large tensor.
    rng = np.random.default_rng(0)
    tensor, X = orthogonal(rng, (9, 8, 7), [1])[0], rng.normal(size=(150, 9, 8, 7))
    y = np.tensordot(X, tensor, 3) + 0.1 * rng.normal(size=150)
    factored, auto = (SoSRegressor(alpha=0.06, solver=solver).fit(X, y) for solver in ("factored", "auto"))
    assert auto.certificate_.solver == "block"
    assert 0 < auto.certificate_.gap < factored.certificate_.gap


def test_an_unsound_bound_is_not_hidden(planted, monkeypatch):
    monkeypatch.setattr(fit, "injective_bound", lambda *_: Bound(0.0, "dense"))
    with pytest.raises(ArithmeticError, match="lower bound"):
        SoSCompleter(alpha=1e-3).fit(*planted)
