"""Leading singular vectors of a matrix that is at hand."""

import numpy as np

from tenfill.arrays import Floats

_EXACT = 400  # Up to this many rows or columns, their Gram matrix is quicker than random projections.


def leading_singular(matrix: Floats, count: int, steps: int = 7) -> tuple[Floats, Floats, Floats]:
    """Up to `count` left vectors as columns, their values, and the right vectors as rows."""
    if len(matrix) > matrix.shape[1]:
        right, sizes, left = leading_singular(matrix.T, count, steps)
        return left.T, sizes, right.T
    if len(matrix) > _EXACT:
        from sklearn.utils.extmath import randomized_svd  # Small jobs are spared its import.

        return randomized_svd(matrix, count, n_iter=steps, random_state=0)
    squares, left = np.linalg.eigh((wide := matrix.astype(float)) @ wide.T)
    sizes, left = np.sqrt(squares[::-1][:count].clip(0)), left[:, ::-1][:, :count]
    right = left.T @ wide / np.where(sizes > 1e-7 * sizes[0], sizes, np.inf)[:, None]
    return left.astype(matrix.dtype), sizes.astype(matrix.dtype), right.astype(matrix.dtype)
