"""Ample rows: the pilot sample, and the components that are kept."""

import numpy as np
import pytest
from synthetic import low_rank, planted, with_holes

from tenfill import Completer, CPCompleter
from tenfill.inference import contest


@pytest.mark.parametrize("seed", range(3))
def test_a_plainly_low_rank_is_fitted_as_well_as_by_least_squares_at_that_rank(seed):
    problem = with_holes(low_rank((30, 35, 25), 3, seed), 0.4, noise=0.3, seed=seed)
    model, best = (own.fit(problem.X, problem.y) for own in (Completer(), CPCompleter(3, 1e-3, holdout=None)))
    assert model.model_.posterior.width == 3 + 3
    assert problem.error(model) < 1.02 * problem.error(best)


def test_small_biases_are_kept():
    biases = np.random.default_rng(1).normal(0, 0.05, (30, 1, 1))
    problem = with_holes(low_rank((30, 35, 25), 3) + biases, 0.4, noise=0.3)
    assert problem.error(Completer().fit(problem.X, problem.y)) < 0.05


def test_weak_components_are_not_dropped():
    tensor = sum(0.6**k * low_rank((30, 35, 25), 1, k) for k in range(9))
    problem = with_holes(tensor, 0.4, noise=0.3)
    model, few = (own.fit(problem.X, problem.y) for own in (Completer(), CPCompleter(4)))
    assert problem.error(model) < 0.9 * problem.error(few)


@pytest.mark.parametrize(("rank", "most"), [(3, 0.5), (20, 1.0)])
def test_the_burn_in_takes_more_than_a_sample_only_if_the_rank_calls_for_it(monkeypatch, rank, most):
    sizes, thinned = [], contest.thinned

    def noted(data, rows):
        sizes.append((found := thinned(data, rows)).size / data.size)
        return found

    monkeypatch.setattr(contest, "thinned", noted)
    problem = planted((110, 100, 90), rank, 350_000)
    model = Completer().fit(problem.X, problem.y)
    assert most / 2 < max(sizes) <= most
    assert problem.error(model) < 0.03
    assert model.report_.holdout_rmse == pytest.approx(0.1, rel=0.05)
