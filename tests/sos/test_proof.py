from itertools import permutations

import numpy as np
import pytest
from sos.helpers import orthogonal

from tenfill.sos.atoms import Atoms
from tenfill.sos.box import largest_entries
from tenfill.sos.eigenvalue import lanczos_bound
from tenfill.sos.proof import _Correction, _without_identity, injective_bound
from tenfill.sos.slices import SliceSquares
from tenfill.sos.tensors import DenseTensor, SparseTensor, peaks


def thinned(rng, shape, density):
    array = rng.normal(size=shape) * (rng.random(shape) < density)
    return array, SparseTensor.of(np.argwhere(array), array[array != 0], shape)


@pytest.mark.parametrize("density", [0.002, 0.08, 0.6])
@pytest.mark.parametrize("mode", range(3))
def test_slice_squares_and_contractions_match_einsum(mode, density):
    rng = np.random.default_rng(mode)
    array, sparse = thinned(rng, (13, 60, 60), density)
    slices = np.moveaxis(array, mode, 0)
    matrix, factors = rng.normal(size=slices.shape[1:]), [rng.normal(size=(size, 11)) for size in array.shape]
    contracted = np.einsum("ijk,jr,kr->ir", slices, *factors[:mode], *factors[mode + 1 :], optimize=True)
    for tensor in (sparse, DenseTensor(array)):
        squares = SliceSquares.of(tensor, mode)
        np.testing.assert_allclose(squares(matrix), (slices @ matrix.T @ slices).sum(axis=0), atol=1e-9)
        np.testing.assert_allclose(tensor.contract(factors, mode), contracted, atol=1e-9)
        if mode == 0:
            assert squares.symmetry() == pytest.approx(np.trace(squares(np.eye(60))))


def test_the_added_operators_are_symmetric_and_vanish_on_rank_one_matrices():
    rng = np.random.default_rng(0)
    array = rng.normal(size=(4, 6, 6))
    array += array.transpose(0, 2, 1)
    squares = SliceSquares.of(DenseTensor(array), 0)
    left, right = Atoms.of(rng.normal(size=(3, 6, 3))).factors[:2]
    correction = _Correction(left, right, rng.normal(size=(3, 6, 6)))
    operator = correction.added_to(_without_identity(squares, np.sum(array**2)))
    (y, z), (first, second) = rng.normal(size=(2, 6)), rng.normal(size=(2, 6, 6))
    assert y @ operator(np.outer(y, z)) @ z == pytest.approx(np.sum((y @ array @ z) ** 2))
    assert np.vdot(first, operator(second)) == pytest.approx(np.vdot(operator(first), second))
    alone = correction.added_to(np.zeros_like)
    np.testing.assert_allclose(
        correction.at_points(), [alone(np.outer(*pair)) for pair in zip(left.T, right.T, strict=True)]
    )


@pytest.mark.parametrize("steps", [1, 5, 20, 120, 400])
@pytest.mark.parametrize("seed", range(5))
def test_lanczos_bounds_from_above_after_any_number_of_steps(seed, steps):
    rng = np.random.default_rng(seed)
    spectrum = np.append(rng.uniform(-1, 1, 5000), 1.02)
    bound = lanczos_bound(spectrum.__mul__, len(spectrum), steps, rng).value
    assert 1.02 <= bound < (1.035 if steps == 400 else np.inf)


@pytest.mark.parametrize(("hidden", "blur", "most"), [(0.5, 0, 2 + 1e-6), (0.5, 1e-3, 2.1), (2.1, 0, 2.13)])
def test_known_eigenvectors_sharpen_the_bound_and_wrong_ones_cannot_break_it(hidden, blur, most):
    rng = np.random.default_rng(0)
    spectrum = np.concatenate([[2, 2, hidden], rng.uniform(-1, 1, 3000)])
    rows = np.eye(2, len(spectrum)) + blur * rng.normal(size=(2, len(spectrum)))
    bound = lanczos_bound(spectrum.__mul__, len(spectrum), 400, rng, (rows, rows * spectrum))
    assert spectrum.max() <= bound.value <= most


@pytest.mark.parametrize(("size", "proof"), [(12, "dense"), (36, "lanczos")])
def test_the_bound_meets_a_spike_and_is_not_fooled_by_a_lower_one(size, proof):
    rng = np.random.default_rng(0)
    array = orthogonal(rng, (size,) * 3, [8, 7])[0] * size**0.75 + rng.normal(size=(size,) * 3)
    found = peaks(DenseTensor(array), 16, 200, rng).distinct(0.9)
    bound = injective_bound(DenseTensor(array), found.select(slice(1)), rng)
    assert found.weights[0] <= bound.value <= found.weights[0] * (1 + 1e-6)
    assert bound.proof == proof
    assert injective_bound(DenseTensor(array), found.select(slice(1, 2)), rng).value >= found.weights[0]


def test_a_symmetric_tensor_is_bounded_almost_as_well_as_any():
    rng = np.random.default_rng(0)
    array = rng.normal(size=(24, 24, 24))
    tensor = DenseTensor(sum(map(array.transpose, permutations(range(3)))))
    attained = peaks(tensor, 16, 50, rng).weights[0]
    assert attained <= injective_bound(tensor, Atoms.none(tensor.shape), rng).value < 1.25 * attained


def test_largest_entries_match_the_dense_tensor():
    rng = np.random.default_rng(0)
    atoms = Atoms.of([rng.normal(size=(size, 3)) for size in (130, 120, 110)])
    cells, entries = largest_entries(atoms, 9.0)
    assert sorted(map(tuple, cells)) == sorted(map(tuple, np.argwhere(np.abs(atoms.dense()) > 9))) != []
    np.testing.assert_allclose(entries, atoms.at(cells))
