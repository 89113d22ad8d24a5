"""The wedge operator, and the start that rests on it."""

import numpy as np
import pytest
from synthetic import planted

from tenfill import Completer, CPCompleter
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.graph.eigen import leading_eigenvectors
from tenfill.graph.wedges import WedgeGraph


@pytest.mark.parametrize("mode", range(4))
def test_the_operator_is_the_gram_matrix_without_its_diagonal(mode):
    rng = np.random.default_rng(0)
    tensor = rng.standard_normal((9, 7, 5, 3)) * (rng.random((9, 7, 5, 3)) < 0.3)
    cells = np.argwhere(tensor).astype(np.int32)
    values = tensor[*cells.T]
    # Each cell twice, with values that average to its own.
    observed = Observations(np.vstack([cells, cells]), np.append(values + 1, values - 1), tensor.shape)
    unfolding = np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)
    expected = unfolding @ unfolding.T
    np.fill_diagonal(expected, 0)
    found = WedgeGraph.of(LocalDataset(observed), mode).apply(np.eye(len(expected)))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("size", "rank"), [(30, 30), (600, 600), (600, 5)])
def test_leading_eigenvectors_match_a_dense_solver(size, rank):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.standard_normal((size, rank)))[0]
    matrix = (basis * np.append([9.0, 7, 5, -20], rng.uniform(-1, 1, rank - 4)) @ basis.T).astype(np.float32)
    spectrum = leading_eigenvectors(lambda vectors: matrix @ vectors, size, 3, rng)
    np.testing.assert_allclose(spectrum.values, [9, 7, 5], rtol=1e-3)
    np.testing.assert_allclose(np.abs(spectrum.vectors.T @ basis[:, :3]), np.eye(3), atol=1e-2)


def test_the_graph_start_succeeds_where_a_random_one_finds_nothing():
    problem = planted((500,) * 3, 5, int(6 * 500**1.5))
    errors = {
        init: problem.error(CPCompleter(5, 0.3, init=init, max_iter=40).fit(problem.X, problem.y))
        for init in ("graph", "random")
    }
    assert errors["graph"] < 0.1
    assert errors["random"] > 0.8


@pytest.mark.parametrize(
    ("shape", "rank", "rows"), [((300,) * 3, 5, 31_000), ((1500, 300, 40), 4, 35_000), ((50,) * 4, 3, 15_000)]
)
def test_completer_recovers_a_planted_tensor_and_its_rank_from_few_rows(shape, rank, rows):
    problem = planted(shape, rank, rows, seed=1)
    model = Completer().fit(problem.X, problem.y)
    assert problem.error(model) < 0.15
    assert model.report_.rank == rank
