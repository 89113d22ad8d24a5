import numpy as np
import pytest

from tenfill.graph.svd import leading_singular


@pytest.mark.parametrize("shape", [(12, 300), (300, 12), (450, 500)])
def test_a_matrix_of_low_rank_comes_back(shape):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1]))
    left, sizes, right = leading_singular(matrix, 5)
    np.testing.assert_allclose(sizes[:3], np.linalg.svd(matrix, compute_uv=False)[:3])
    np.testing.assert_allclose((left * sizes) @ right, matrix, atol=1e-5)
