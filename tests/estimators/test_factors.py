"""Factors to publish: symmetric modes, and the stability of components."""

import numpy as np
import pytest
import tensorly as tl
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import planted, with_holes

import tenfill
from tenfill import CPCompleter
from tenfill.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("shape", "symmetric"),
    [((20, 20, 8), (0, 1)), ((8, 20, 20), (2, 1)), ((14,) * 3, (0, 1, 2)), ((50, 50), (0, 1))],
)
def test_swapped_modes_share_one_factor(shape, symmetric, tmp_path):
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((shape[symmetric[0]], 3))
    factors = [shared if m in symmetric else rng.standard_normal((size, 3)) for m, size in enumerate(shape)]
    tensor = tl.cp_to_tensor((np.array([1.0, -1, 1]), factors))
    problem = with_holes(tensor / tensor.std(), 0.7, 0.1)
    model = CPCompleter(3, symmetric=symmetric, n_jobs=1).fit(problem.X, problem.y)
    assert problem.error(model) < 0.9 * problem.error(CPCompleter(3, n_jobs=1).fit(problem.X, problem.y))
    same = np.abs if len(shape) == 2 else np.asarray
    for mode in symmetric:
        assert_allclose(same(model.factors_[mode]), same(model.factors_[symmetric[0]]), atol=1e-5)
    model.save(tmp_path / "model")
    estimates = tenfill.load(tmp_path / "model").predict(problem.X_test)
    assert_allclose(tl.cp_to_tensor(model.to_tensorly())[tuple(problem.X_test.T)], estimates, atol=1e-5)


def test_swapped_groups_give_one_estimate_for_both_orders():
    effect = np.outer(*np.random.default_rng(0).random((2, 8)))
    problem = with_holes(effect[:, :, None, None] + effect, 0.7, 0.02)
    model = CPCompleter(symmetric=[(0, 1), (2, 3)], n_jobs=1).fit(problem.X, problem.y)
    estimates = model.predict(problem.X_test)
    assert problem.error(model) < 0.01
    assert_array_equal(estimates, model.predict(problem.X_test[:, [2, 3, 0, 1]]))
    assert_allclose(tl.cp_to_tensor(model.to_tensorly())[tuple(problem.X_test.T)], estimates)


@pytest.mark.parametrize("alpha", [None, 0.05])
@pytest.mark.parametrize(("shape", "rows"), [((30, 25, 20), 4000), ((10,) * 4, 3000), ((70, 50), 2500)])
def test_true_components_are_stable_and_spare_ones_are_not(shape, rows, alpha):
    problem, model = planted(shape, 3, rows, 0.3), CPCompleter(5, alpha, n_jobs=1)
    stability = model.stability(problem.X, problem.y)
    assert stability.shape == model.weights_.shape
    assert stability[:3].min() > 0.95
    assert stability[3:].max() < 0.8


def test_stability_leaves_a_fitted_model_as_it_is_and_needs_its_data():
    problem = planted((20, 20, 20), 2, 2000)
    model = CPCompleter(n_jobs=1).fit(problem.X, problem.y + 1e4)
    weights = model.weights_
    assert model.stability(problem.X, problem.y + 1e4, refits=2)[:3].min() > 0.95
    assert model.weights_ is weights
    with pytest.raises(InputError, match="other labels"):
        model.stability(problem.X + 1, problem.y)
    with pytest.raises(InputError, match="refits"):
        model.stability(problem.X, problem.y, refits=0)
