"""The statements of Foster and Risteski's paper, on random tensors.

An inequality a <= b fails only if a's verified lower bound passes b's verified upper bound; `solved` makes
sure that those bounds are tight.
"""

from itertools import combinations

import numpy as np
import pytest
from sos.helpers import orthogonal

from tenfill import InputError, sos

SHAPES = [(2, 2, 3), (3, 3, 3), (2, 3, 4)]


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def tensor(rng, request):
    return rng.normal(size=SHAPES[request.node.callspec.params["rng"]])


def solved(result):
    assert result.status == "optimal"
    return result


def injective(tensor, degree):
    return solved(sos.injective_norm(tensor, degree, solver="sdp"))


def nuclear(tensor, degree):
    return solved(sos.nuclear_norm(tensor, degree, solver="sdp"))


@pytest.mark.parametrize("degree", [4, 6])
def test_lemma_2_orthogonal_tensors_have_exact_norms(rng, degree):
    weights = rng.normal(size=3)
    tensor, _ = orthogonal(rng, (3, 4, 5), weights)
    assert injective(tensor, degree).value == pytest.approx(np.abs(weights).max(), rel=1e-5)
    assert nuclear(tensor, degree).value == pytest.approx(np.abs(weights).sum(), rel=1e-5)


@pytest.mark.parametrize("degree", [4, 6])
def test_lemma_3_projections_contract(rng, tensor, degree):
    factors = [rng.normal(size=(size, rng.integers(1, size))) for size in tensor.shape]
    whole = injective(tensor, degree).upper
    for project in (sos.project_parallel, sos.project_perpendicular):
        assert all(injective(project(tensor, factors, term), degree).lower <= whole for term in range(4))
        assert injective(project(tensor, factors), degree).lower <= 4 * whole


def test_lemma_4_flattenings_bound_the_nuclear_norm(tensor):
    norm = nuclear(tensor, 6)
    for mode, size in enumerate(tensor.shape):
        flat = np.linalg.norm(np.moveaxis(tensor, mode, 0).reshape(size, -1), "nuc")
        assert flat <= norm.upper
        assert norm.lower <= np.sqrt(np.delete(tensor.shape, mode).min()) * flat


def test_proposition_3_two_modes_inside_leave_nothing_perpendicular(rng):
    factors = [rng.normal(size=(size, 2)) for size in (4, 5, 6)]
    for count in range(4):
        for inside in combinations(range(3), count):
            vectors = [
                f @ rng.normal(size=2) if m in inside else rng.normal(size=len(f))
                for m, f in enumerate(factors)
            ]
            left = sos.project_perpendicular(np.einsum("i,j,k->ijk", *vectors), factors)
            assert (np.abs(left).max() < 1e-12) == (count >= 2)


def test_the_projections_are_those_of_equation_11(rng):
    tensor, factors = rng.normal(size=(3, 4, 5)), [rng.normal(size=(size, 2)) for size in (3, 4, 5)]
    u, v, w = (factor @ np.linalg.pinv(factor) for factor in factors)
    not_u, not_v, not_w = np.eye(3) - u, np.eye(4) - v, np.eye(5) - w
    parallel = [(u, v, w), (not_u, v, w), (u, not_v, w), (u, v, not_w)]
    perpendicular = [(not_u, not_v, not_w), (u, not_v, not_w), (not_u, v, not_w), (not_u, not_v, w)]
    for project, terms in ((sos.project_parallel, parallel), (sos.project_perpendicular, perpendicular)):
        for term, matrices in enumerate(terms):
            expected = np.einsum("ai,bj,ck,ijk->abc", *matrices, tensor)
            np.testing.assert_allclose(project(tensor, factors, term), expected, atol=1e-12)
    np.testing.assert_allclose(
        sos.project_parallel(tensor, factors) + sos.project_perpendicular(tensor, factors), tensor
    )


def test_the_norms_are_ordered(tensor):
    frobenius = np.linalg.norm(tensor)
    attained, decomposed = (
        norm(tensor, solver="factored") for norm in (sos.injective_norm, sos.nuclear_norm)
    )
    assert attained.lower <= injective(tensor, 6).upper
    assert injective(tensor, 6).lower <= injective(tensor, 4).upper <= frobenius
    assert injective(tensor, 4).lower <= attained.upper
    assert frobenius <= nuclear(tensor, 4).lower <= nuclear(tensor, 6).upper
    assert nuclear(tensor, 6).lower <= decomposed.upper
    assert decomposed.lower <= nuclear(tensor, 4).upper


@pytest.mark.parametrize("degree", [4, 6])
def test_the_norms_are_dual(rng, tensor, degree):
    other = rng.normal(size=tensor.shape)
    assert abs(np.vdot(tensor, other)) <= nuclear(tensor, degree).upper * injective(other, degree).upper
    for norm, dual_norm in ((sos.injective_norm, sos.nuclear_norm), (sos.nuclear_norm, sos.injective_norm)):
        result = norm(tensor, degree, solver="sdp")
        assert np.vdot(result.dual, tensor) == pytest.approx(result.lower, rel=1e-9)
        size = dual_norm(result.dual, degree)
        assert size.lower <= 1 + 1e-9
        assert size.value == pytest.approx(1, rel=1e-4)


def test_inequality_27_and_theorem_4(rng):
    weights = np.array([2.0, -1.0])
    tensor, factors = orthogonal(rng, (3, 3, 4), weights)
    perturbation = rng.normal(size=tensor.shape)
    perturbation /= 64 * injective(perturbation, 4).upper
    slope = sos.subgradient(weights, factors, perturbation)
    assert np.abs(slope - sos.subgradient(weights, factors)).max() > 1e-4
    assert injective(slope, 6).value == pytest.approx(1, rel=1e-5)
    step = 0.1 * rng.normal(size=tensor.shape)
    assert sos.nuclear_norm(tensor + step).upper >= 3 + np.vdot(slope, step)
    with pytest.raises(InputError, match="1/64"):
        sos.subgradient(weights, factors, 1.1 * perturbation)


def test_inequality_14_descent_directions_are_nearly_parallel(rng):
    tensor, factors = orthogonal(rng, (3, 3, 3), [2, 1])
    other = tensor + 0.2 * sos.project_perpendicular(rng.normal(size=tensor.shape), factors)
    step = other * (3 / nuclear(other, 6).upper) - tensor
    outside = nuclear(sos.project_perpendicular(step, factors), 4)
    assert 0 < outside.upper <= 64 * nuclear(sos.project_parallel(step, factors, 0), 4).lower


def test_a_subgradient_needs_an_orthogonal_tensor():
    with pytest.raises(InputError, match="orthonormal"):
        sos.subgradient([1, 1], [np.ones((3, 2))] * 3)
