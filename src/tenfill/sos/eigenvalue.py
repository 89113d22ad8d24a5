"""Upper bounds on the largest eigenvalue of a symmetric operator.

Lanczos approaches that eigenvalue from below, yet it also bounds it from above. Its k-th vector is
p(A) q for a known polynomial p and the random start q, and has length one. So |p(lambda)| |<u, q>| <= 1
for every eigenpair, and <u, q> is rarely tiny. Beyond the last Ritz value p rises steeply, which leaves
little room for an eigenvalue there. Only the three-term recurrence is used, not orthogonality, so the
argument survives rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack
from scipy.optimize import brentq

from tenfill.arrays import Floats
from tenfill.sos.results import FAILURE_PROBABILITY, Proof

Operator = Callable[[Floats], Floats]

DENSE_ORDER = 1024
ROUNDING = 1e-11  # relative to the operator's norm
_RISK = FAILURE_PROBABILITY / 40  # No result rests on more than forty runs.
_SLACK = 0.01  # how near the bound must come to a Ritz value that it cannot pass
_PATIENCE = 1 / 3  # the share of the steps that is spent on that


@dataclass(frozen=True, order=True)
class Bound:
    """An upper bound, and how it was proved."""

    value: float
    proof: Proof


def dense_bound(matrix: Floats) -> Bound:
    """For a symmetric matrix, from its whole spectrum."""
    values = np.linalg.eigvalsh(matrix)
    return Bound(float(values[-1] + ROUNDING * np.abs(values).max()), "dense")


def cholesky_bound(matrix: Floats) -> float:
    """For a symmetric matrix A of any order: a number t for which t I - A has a Cholesky factor."""
    order = len(matrix)
    if order <= DENSE_ORDER:
        return dense_bound(matrix).value
    *_, (ritz, _) = islice(_lanczos(matrix.__matmul__, np.cos(np.arange(order) ** 2), matrix[:0]), 50)
    size = float(np.abs(ritz).max()) or 1.0
    margin = 5e-4 * size
    while True:
        shifted = -matrix
        shifted.flat[:: order + 1] += ritz[-1] + margin
        # The computed factor is exact for a matrix that differs by this much (Demmel's bound).
        rounding = 2 * order * np.finfo(float).eps * shifted.trace()
        if not lapack.dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)[1]:
            return float(ritz[-1] + margin + rounding + ROUNDING * size)
        margin *= 4


def estimate_largest(apply: Operator, start: Floats, known: Floats, steps: int) -> float:
    """A guess at the largest eigenvalue: the Ritz value, and what that would lack under a semicircle law."""
    *_, (ritz, lengths) = islice(_lanczos(apply, start, known), steps)
    return float(ritz[-1] + 2 * lengths[-1] * (1 - np.cos(np.pi / (len(ritz) + 1))))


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

    best = np.inf
    for ritz, lengths in islice(_lanczos(apply, rng.standard_normal(order), known), steps):
        size = max(np.abs(ritz).max(), lengths[-1], abs(top), 1e-150)
        rest = _highest_eigenvalue(ritz, np.maximum(lengths, ROUNDING * size), _RISK / np.sqrt(order))
        best = min(best, (top + rest) / 2 + np.hypot((top - rest) / 2, coupling) + ROUNDING * size)
        settled = ritz[-1] > top and (rest <= ritz[-1] + _SLACK * size or len(ritz) >= _PATIENCE * steps)
        if best <= top + 1e-7 * size or settled:
            break
    return Bound(float(best), "lanczos")


def _lanczos(apply: Operator, start: Floats, known: Floats) -> Iterator[tuple[Floats, list[float]]]:
    """After each product, the Ritz values and the recurrence's lengths, outside the unit rows `known`."""

    def outside(vector: Floats) -> Floats:
        return vector - (known @ vector) @ known if len(known) else vector

    vector = outside(start)
    vector, previous = vector / np.linalg.norm(vector), np.zeros_like(vector)
    diagonal: list[float] = []
    lengths: list[float] = []
    while True:
        fresh = apply(vector) - (lengths[-1] if lengths else 0) * previous
        diagonal.append(float(fresh @ vector))
        fresh = outside(fresh - diagonal[-1] * vector)
        ritz = eigvalsh_tridiagonal(diagonal, lengths)
        lengths.append(float(np.linalg.norm(fresh)))
        yield ritz, lengths
        if lengths[-1] <= ROUNDING * np.abs(ritz).max():
            return
        previous, vector = vector, fresh / lengths[-1]


def _highest_eigenvalue(ritz: Floats, lengths: Floats, overlap: float) -> float:
    """Where p(x) = prod(x - ritz) / prod(lengths) reaches 1 / overlap, beyond its last root."""
    target = np.log(lengths).sum() - np.log(overlap)

    def excess(log_distance: float) -> float:
        return np.log(ritz[-1] - ritz + np.exp(log_distance)).sum() - target

    far = target / len(ritz) + 1e-6
    near = far - 60
    return float(ritz[-1] + np.exp(near if excess(near) > 0 else brentq(excess, near, far, xtol=1e-9) + 1e-8))
