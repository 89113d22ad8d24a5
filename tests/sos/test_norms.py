import numpy as np
import pytest
from scipy.sparse import coo_array
from sos.helpers import REFERENCE, orthogonal

from tenfill import InputError, sos

NORMS = {"injective": sos.injective_norm, "nuclear": sos.nuclear_norm}
MATRIX_PRODUCT = np.einsum("ab,cd,ef->acdefb", *[np.eye(2)] * 3).reshape(4, 4, 4)
W_STATE = np.array([[[0, 1], [1, 0]], [[1, 0], [0, 0]]]) / np.sqrt(3)
COMPLEX_PRODUCT = np.array([[[1, 0], [0, -1]], [[0, 1], [1, 0]]])


def assert_brackets(result, value, slack=1e-9):
    assert result.status == "optimal"
    assert result.lower <= value * (1 + slack)
    assert result.upper >= value * (1 - slack)
    assert result.value == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(("degree", "solver"), [(4, "sdp"), (6, "sdp"), (4, "auto")])
@pytest.mark.parametrize("case", REFERENCE["norms"])
def test_reference_norms(case, degree, solver, name):
    assert_brackets(NORMS[name](case["tensor"], degree, solver=solver), case[f"{name}_{degree}"], slack=3e-7)


def test_auto_climbs_to_degree_six_where_the_degrees_differ():
    case = REFERENCE["norms"][2]
    assert sos.nuclear_norm(case["tensor"], solver="factored").status == "bounded"
    result = sos.nuclear_norm(case["tensor"])
    assert_brackets(result, case["nuclear_6"], slack=3e-7)
    assert result.solver == "sdp"


@pytest.mark.parametrize("solver", ["sdp", "factored"])
@pytest.mark.parametrize(
    ("tensor", "injective", "nuclear"),
    [(MATRIX_PRODUCT, 1, 8), (W_STATE, 2 / 3, 3**0.5), (COMPLEX_PRODUCT, 1, 4)],
)
def test_known_norms(tensor, injective, nuclear, solver):
    assert_brackets(sos.injective_norm(tensor, solver=solver), injective)
    assert_brackets(sos.nuclear_norm(tensor, solver=solver), nuclear)


@pytest.mark.parametrize("degree", [8, 12])
def test_higher_degrees(degree):
    assert_brackets(sos.injective_norm(W_STATE, degree, solver="sdp"), 2 / 3)
    assert_brackets(sos.nuclear_norm(W_STATE, degree, solver="sdp"), 3**0.5)


@pytest.mark.parametrize("solver", ["sdp", "factored"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 1, 1), (4, 1, 3), (1, 3, 3)])
def test_a_matrix_has_its_usual_norms(shape, solver):
    tensor = np.random.default_rng(0).normal(size=shape)
    singular = np.linalg.svd(np.atleast_2d(tensor.squeeze()), compute_uv=False)
    assert_brackets(sos.injective_norm(tensor, solver=solver), singular[0])
    assert_brackets(sos.nuclear_norm(tensor, solver=solver), singular.sum())


@pytest.mark.parametrize("scale", [1e-250, -1.0, 1e250])
def test_norms_scale(scale):
    assert_brackets(sos.injective_norm(W_STATE * scale), abs(scale) * 2 / 3)
    assert_brackets(sos.nuclear_norm(W_STATE * scale), abs(scale) * 3**0.5)


@pytest.mark.parametrize("name", NORMS)
def test_zero(name):
    result = NORMS[name](np.zeros((2, 3, 4)))
    assert (result.lower, result.upper, result.status) == (0, 0, "optimal")
    np.testing.assert_array_equal(result.dual, np.zeros((2, 3, 4)))


def test_a_large_tensor_of_small_multilinear_rank_is_solved_in_full():
    rng = np.random.default_rng(0)
    bases = [np.linalg.qr(rng.normal(size=(size, 2)))[0] for size in (40, 50, 60)]
    tensor = np.einsum("abc,ia,jb,kc->ijk", W_STATE, *bases, optimize=True)
    result = sos.nuclear_norm(tensor, solver="sdp")
    assert_brackets(result, 3**0.5)
    assert np.vdot(result.dual, tensor) == pytest.approx(result.lower)


def test_a_full_rank_orthogonal_tensor_is_certified_beyond_the_full_program():
    tensor, _ = orthogonal(np.random.default_rng(0), (16, 16, 16), np.arange(1, 17))
    assert_brackets(sos.injective_norm(tensor), 16)
    assert_brackets(sos.nuclear_norm(tensor), 136)


@pytest.mark.parametrize("name", NORMS)
def test_a_large_generic_tensor_gets_a_bracket(name):
    tensor = np.random.default_rng(0).normal(size=(16, 17, 18))
    result = NORMS[name](tensor)
    assert (result.status, result.solver) == ("bounded", "factored")
    assert result.upper / 2 < result.lower < result.upper
    assert np.vdot(result.dual, tensor) == pytest.approx(result.lower)


def test_a_sparse_tensor_too_large_to_hold():
    diagonal = np.arange(0, 5000, 500)
    tensor = coo_array((np.arange(1.0, 11), (diagonal,) * 3), (5000,) * 3)
    injective, nuclear = sos.injective_norm(tensor), sos.nuclear_norm(tensor)
    assert_brackets(injective, 10)
    assert injective.dual.at(np.array([[4500] * 3])) == pytest.approx(1)
    assert nuclear.lower <= 55 <= nuclear.upper < 55.001
    assert (nuclear.dual * tensor).sum() == pytest.approx(nuclear.lower)


@pytest.mark.parametrize(
    ("tensor", "settings", "message"),
    [
        (np.ones((2, 2)), {}, "3 axes"),
        (np.ones((2, 0, 2)), {}, "empty"),
        (np.full((2, 2, 2), np.nan), {}, "NaN"),
        (np.ma.masked_equal(COMPLEX_PRODUCT, 0), {}, "masked"),
        (W_STATE * 1j, {}, "real numbers"),
        ([[["a"]]], {}, "real numbers"),
        (W_STATE, {"degree": 2}, "from 4"),
        (W_STATE, {"degree": 5}, "even"),
        (W_STATE, {"degree": 6.0}, "even"),
        (W_STATE, {"degree": 1000}, "at most"),
        (W_STATE, {"solver": "scs"}, "solver"),
    ],
)
def test_bad_input(tensor, settings, message):
    with pytest.raises(InputError, match=message):
        sos.nuclear_norm(tensor, **settings)
