"""Upper bounds on the largest eigenvalue of a symmetric operator.

Lanczos approaches that eigenvalue from below, yet it also bounds it from above. Its k-th vector is
p(A) q for a known polynomial p and the random start q, and has length one. So |p(lambda)| |<u, q>| <= 1
for every eigenpair, and <u, q> is rarely tiny. Beyond the last Ritz value p rises steeply, which leaves
little room for an eigenvalue there. Only the three-term recurrence is used, not orthogonality, so the
argument survives rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal
from scipy.optimize import brentq

from tenfill.arrays import Floats
from tenfill.sos.results import FAILURE_PROBABILITY, Proof

Operator = Callable[[Floats], Floats]

DENSE_ORDER = 1024
ROUNDING = 1e-11  # relative to the operator's norm
_RISK = FAILURE_PROBABILITY / 20  # No result rests on more than twenty runs.
_SLACK = 0.01  # how near the bound must come to a Ritz value that it cannot pass


@dataclass(frozen=True, order=True)
class Bound:
    """An upper bound, and how it was proved."""

    value: float
    proof: Proof


def dense_bound(matrix: Floats) -> Bound:
    """For a symmetric matrix, from its whole spectrum."""
    values = np.linalg.eigvalsh(matrix)
    return Bound(float(values[-1] + ROUNDING * np.abs(values).max()), "dense")


def lanczos_bound(
    apply: Operator,
    order: int,
    steps: int,
    rng: np.random.Generator,
    leading: tuple[Floats, Floats] | None = None,
) -> Bound:
    """For an operator on vectors of length `order`, in at most `steps` products.

    `leading` holds rows, (k, order), that nearly span the leading eigenvectors, and their images. That block
    and its coupling to the rest are bounded directly, so the result is as sharp as they are exact.
    """
    top = coupling = 0.0
    known: Floats = np.empty((0, order))
    if leading is not None:
        squares, rotation = np.linalg.eigh(leading[0] @ leading[0].T)
        # Nearly dependent rows would cost accuracy, and something must be left for Lanczos.
        kept = np.flatnonzero(squares > 1e-4 * squares[-1])[-(order - 1) :]
        known, images = ((rotation[:, kept] / np.sqrt(squares[kept])).T @ rows for rows in leading)
        block = images @ known.T
        top = dense_bound((block + block.T) / 2).value
        coupling = float(np.linalg.norm(images - block @ known))

    def outside(vector: Floats) -> Floats:
        return vector - (known @ vector) @ known if len(known) else vector

    vector = outside(rng.standard_normal(order))
    previous = np.zeros_like(vector)
    vector /= np.linalg.norm(vector)
    diagonal: list[float] = []
    lengths: list[float] = []
    best = np.inf
    for _ in range(steps):
        fresh = apply(vector) - (lengths[-1] if lengths else 0) * previous
        diagonal.append(float(fresh @ vector))
        fresh = outside(fresh - diagonal[-1] * vector)
        ritz = eigvalsh_tridiagonal(diagonal, lengths)
        lengths.append(float(np.linalg.norm(fresh)))
        size = max(np.abs(ritz).max(), lengths[-1], abs(top), 1e-150)
        rest = _highest_eigenvalue(ritz, np.maximum(lengths, ROUNDING * size), _RISK / np.sqrt(order))
        best = min(best, (top + rest) / 2 + np.hypot((top - rest) / 2, coupling) + ROUNDING * size)
        settled = rest <= ritz[-1] + _SLACK * size and ritz[-1] > top
        if best <= top + 1e-7 * size or settled or lengths[-1] <= ROUNDING * size:
            break
        previous, vector = vector, fresh / lengths[-1]
    return Bound(float(best), "lanczos")


def _highest_eigenvalue(ritz: Floats, lengths: Floats, overlap: float) -> float:
    """Where p(x) = prod(x - ritz) / prod(lengths) reaches 1 / overlap, beyond its last root."""
    target = np.log(lengths).sum() - np.log(overlap)

    def excess(log_distance: float) -> float:
        return np.log(ritz[-1] - ritz + np.exp(log_distance)).sum() - target

    far = target / len(ritz) + 1e-6
    near = far - 60
    return float(ritz[-1] + np.exp(near if excess(near) > 0 else brentq(excess, near, far, xtol=1e-9) + 1e-8))
