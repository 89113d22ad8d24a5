"""Linear algebra for Gaussian draws, in double precision, which kernels can call too.

LAPACK reads these arrays as their transposes, so its upper triangle is their lower one.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from tenfill.arrays import Floats
from tenfill.runtime.jit import helper, kernel


def _routine(library: str, name: str, arguments: int) -> Any:
    """One of SciPy's routines, under a name by which cached machine code finds it in any process."""
    add_symbol(f"tenfill_{name}", get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(f"tenfill_{name}", types.void(*[types.voidptr] * arguments))


_gemm, _potrf, _trtri = (
    _routine("blas", "dgemm", 13),
    _routine("lapack", "dpotrf", 5),
    _routine("lapack", "dtrtri", 6),
)
_LETTERS, _AMOUNTS = np.frombuffer(b"UNT", np.uint8).copy(), np.array([0.0, 1.0])


@helper
def cross(left: Floats, right: Floats) -> Floats:
    """`left.T @ right`."""
    sizes, out = np.zeros(3, np.int32), np.zeros((left.shape[1], right.shape[1]))
    sizes[0], sizes[1], sizes[2] = right.shape[1], left.shape[1], len(left)
    m, n, k, one = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes, _AMOUNTS[1:].ctypes
    _gemm(
        _LETTERS[1:].ctypes,
        _LETTERS[2:].ctypes,
        m,
        n,
        k,
        one,
        right.ctypes,
        m,
        left.ctypes,
        n,
        one,
        out.ctypes,
        m,
    )
    return out


@helper
def cholesky(matrix: Floats) -> Floats:
    """The lower factor of a positive definite matrix, or of its diagonal if rounding has spoiled it."""
    lower, state = np.zeros((len(matrix), len(matrix))), np.zeros(2, np.int32)
    for i in range(len(matrix)):
        for j in range(i):
            lower[i, j] = matrix[i, j]
        lower[i, i] = matrix[i, i] * (1 + 1e-7)
    state[0] = len(matrix)
    _potrf(_LETTERS.ctypes, state.ctypes, lower.ctypes, state.ctypes, state[1:].ctypes)
    for i in range(len(matrix) if state[1] else 0):
        for j in range(i + 1):
            lower[i, j] = np.sqrt(matrix[i, i]) * (i == j)
    return lower


@kernel
def inverse_root(matrix: Floats) -> Floats:
    """The inverse of a matrix's `cholesky` factor."""
    lower, state = cholesky(matrix), np.zeros(2, np.int32)
    state[0] = len(matrix)
    _trtri(_LETTERS.ctypes, _LETTERS[1:].ctypes, state.ctypes, lower.ctypes, state.ctypes, state[1:].ctypes)
    return lower
