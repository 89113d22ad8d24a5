"""Leading eigenvectors of a symmetric operator that is costly to call but takes many vectors at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from tenfill.arrays import Floats


@dataclass(frozen=True)
class Spectrum:
    """The largest eigenvalues, (k,), in falling order, and their unit `vectors`, (size, k)."""

    values: Floats
    vectors: Floats


def leading_eigenvectors(
    apply: Callable[[Floats], Floats], size: int, count: int, rng: np.random.Generator, steps: int = 10
) -> Spectrum:
    """Up to `count` leading eigenpairs, by block Lanczos: `steps` calls of `apply` on float32 columns."""
    count = min(count, size)
    block = max(count, 16)
    if size <= block * steps:
        basis = np.eye(size, dtype=np.float32)
        projected = np.hstack([apply(basis[:, start : start + block]) for start in range(0, size, block)])
    else:
        basis = np.empty((size, block * steps), np.float32, order="F")
        projected = np.zeros((block * steps, block * steps))
        fresh = rng.standard_normal((size, block), np.float32)
        for start in range(0, block * steps, block):
            known, new = basis[:, :start], slice(start, start + block)
            fresh = (
                fresh - known @ projected[:start, start - block : start].astype(np.float32)
                if start
                else fresh
            )
            for _ in range(2):  # Once is not enough where the operator's range runs out.
                fresh = _orthonormal(fresh, rng)
                fresh -= known @ (known.T @ fresh)
            basis[:, new] = _orthonormal(fresh, rng)
            fresh = apply(basis[:, new])
            projected[: new.stop, new] = basis[:, : new.stop].T @ fresh
    last = len(projected) - 1
    values, vectors = eigh(projected, lower=False, subset_by_index=[last - count + 1, last])
    vectors = basis @ vectors[:, ::-1].astype(np.float32)
    signs = np.copysign(
        np.float32(1), rng.standard_normal(size, np.float32) @ vectors
    )  # Not left to rounding.
    return Spectrum(values[::-1].astype(float), vectors * signs)


def _orthonormal(columns: Floats, rng: np.random.Generator) -> Floats:
    """An orthonormal basis of the same size, with random directions for those that the columns lack."""
    wide = columns.astype(float)
    values, rotation = np.linalg.eigh(wide.T @ wide)
    lost = values <= 1e-10 * values[-1]
    basis = columns @ (rotation / np.sqrt(np.where(lost, 1, values))).astype(np.float32)
    basis[:, lost] = rng.standard_normal((len(basis), lost.sum())) / np.sqrt(len(basis))
    return basis
