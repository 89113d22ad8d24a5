import numpy as np
import pytest
from sos.helpers import orthogonal

from tenfill import LimitError, sos
from tenfill.sos.harmonics import harmonic_count, product_table
from tenfill.sos.moments import MomentProgram, block_sizes


def multiplication(table, size, first, second, total):
    means = np.zeros([harmonic_count(size, degree) for degree in (first, second, total)])
    if (first, second, total) in table:
        means[tuple(table[first, second, total].indices)] = table[first, second, total].means
    return means


@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_the_table_multiplies_harmonics_at_a_point(size):
    table = product_table(size, 3)
    point = np.random.default_rng(size).normal(size=size)
    values = {0: np.ones(1), 1: np.sqrt(size) * point / np.linalg.norm(point)}
    for total in range(2, 7):
        first, second = total // 2, total - total // 2
        means = multiplication(table, size, first, second, total)
        values[total] = np.einsum("ijk,i,j->k", means, values[first], values[second]) / (means**2).sum((0, 1))
    for first, second in np.ndindex(4, 4):
        expanded = sum(
            multiplication(table, size, first, second, total) @ values[total] for total in range(7)
        )
        np.testing.assert_allclose(expanded, np.outer(values[first], values[second]), atol=1e-9)
    for degree, row in values.items():
        assert row @ row == pytest.approx(harmonic_count(size, degree))


@pytest.mark.parametrize(("shape", "degree"), [((2, 3, 4), 6), ((1, 2, 5), 4), ((2, 2, 3), 10)])
def test_the_map_has_orthogonal_columns(shape, degree):
    program = MomentProgram(shape, degree)
    gram = program.matrix.T @ program.matrix
    np.testing.assert_allclose(gram.diagonal(), program.column_squares)
    assert abs(gram).sum() - gram.diagonal().sum() < 1e-8
    assert np.ptp(program.column_squares[program.third]) < 1e-10


def test_block_sizes():
    assert sorted(block_sizes((5, 5, 5), 6)) == [168, 200, 200, 200]
    assert sorted(block_sizes((12, 12, 12), 4)) == [156, 156, 156, 232]


@pytest.mark.parametrize("seed", range(5))
def test_any_point_is_repaired_into_a_true_bound(seed):
    rng = np.random.default_rng(seed)
    program = MomentProgram((2, 3, 3), 4 + 2 * (seed % 2))
    tensor, _ = orthogonal(rng, program.shape, [3, -1])
    moments = rng.normal(size=program.matrix.shape[1]) * 0.1**seed
    moments[program.third] = tensor.ravel()
    assert program.mass_bound(moments) >= 4
    assert program.injective_bound(rng.normal(size=program.matrix.shape[0]) * 0.1**seed, tensor) >= 3


def test_a_program_beyond_memory_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.setattr("tenfill.sos.moments.product_table", None)
    tensor = np.random.default_rng(0).normal(size=(30, 30, 30))
    with pytest.raises(LimitError, match=r"30 x 30 x 30 .* order up to 33,7\d\d .* GB .*factored"):
        sos.nuclear_norm(tensor, solver="sdp")
