"""Linear algebra for Gaussian draws."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from tenfill.arrays import Floats


def inverse_root(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix's lower Cholesky factor."""
    lower, failed = dpotrf(matrix + np.diag(1e-7 * matrix.diagonal()), lower=True)
    if failed:  # Rounding has made it indefinite.
        return np.diag(matrix.diagonal() ** -0.5)
    return dtrtri(lower, lower=True)[0]
