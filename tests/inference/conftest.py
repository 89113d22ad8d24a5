import numpy as np
import pytest

from tenfill.inference import gibbs
from tenfill.model import noise
from tenfill.model.priors import exchangeable, markov, wishart

TWINS = {
    "cross": lambda left, right: left.T @ right,
    "cholesky": lambda matrix: np.linalg.cholesky(matrix + np.diag(1e-7 * matrix.diagonal())),
    "inverse_root": lambda matrix: np.linalg.inv(TWINS["cholesky"](matrix)),
}


@pytest.fixture
def interpreted(monkeypatch):
    """The kernels of the priors and the noise as plain Python, with NumPy for their linear algebra."""
    for module in (exchangeable, gibbs, markov, noise, wishart):
        for name, value in list(vars(module).items()):
            if hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, TWINS.get(name, value.py_func))
