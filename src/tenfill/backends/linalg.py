"""Linear algebra for Gaussian draws, in double precision, which kernels can call too."""

import numpy as np

from tenfill.arrays import Floats
from tenfill.runtime.jit import kernel


@kernel
def cross(left: Floats, right: Floats) -> Floats:
    """`left.T @ right`."""
    return np.dot(left.T, right)


@kernel
def cholesky(matrix: Floats) -> Floats:
    """The lower factor of a positive definite matrix, or of its diagonal if rounding has made it indefinite."""
    size = len(matrix)
    lower, is_lost = np.zeros((size, size)), False
    for i in range(size):
        own = lower[i]
        for j in range(i + 1):
            other, left = lower[j], matrix[i, j] * (1 + 1e-7 * (i == j))
            for k in range(j):
                left -= own[k] * other[k]
            own[j] = np.sqrt(left) if i == j else left / other[j]
        is_lost |= not own[i] > 0
    for i in range(size if is_lost else 0):
        for j in range(i + 1):
            lower[i, j] = np.sqrt(matrix[i, i]) * (i == j)
    return lower


@kernel
def inverse_root(matrix: Floats) -> Floats:
    """The inverse of a matrix's `cholesky` factor."""
    lower, inverse = cholesky(matrix), np.zeros((len(matrix), len(matrix)))
    for i in range(len(lower)):
        own, pivot = inverse[i], 1 / lower[i, i]
        for j in range(i):
            other, amount = inverse[j], lower[i, j] * pivot
            for k in range(j + 1):
                own[k] -= amount * other[k]
        own[i] = pivot
    return inverse
