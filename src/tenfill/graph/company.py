"""Which cells a label has, as features of it: a user is described by the films that they chose to rate."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset
from tenfill.data.symmetry import Symmetry
from tenfill.graph.eigen import Spectrum, leading_eigenvectors

_LEAST_LABELS = 200  # Fewer cannot teach a regression on their company.
_AMPLE_ROWS = 500  # A label with as many needs no prior.
_DIRECTIONS = 48
_SIGNIFICANT = 1.25  # Times the eigenvalue that shuffled cells give.


def company(data: Dataset, symmetry: Symmetry, mode: int) -> tuple[Floats, Floats]:
    """The logarithm of each label's count, and its leading directions among the labels that it occurs with.

    Both are (features, labels), and have no rows where chance would explain them, or the labels need no help.
    """
    size, nothing = data.shape[mode], np.empty((0, data.shape[mode]), np.float32)
    counts = np.sum([data.counts[other] for other in symmetry.orbit(mode)], axis=0)
    is_full = data.size * len(symmetry.swaps) > np.prod(data.shape, dtype=float) / 2
    if size < _LEAST_LABELS or np.median(counts) > _AMPLE_ROWS or is_full or not data.is_gatherable:
        return nothing, nothing
    activity = np.log(np.maximum(counts, 1))[None] if counts.var() > 2 * counts.mean() else nothing
    coords, rng = symmetry.images(data.collect().coords), np.random.default_rng(0)
    # Where a label would meet most of another mode's by chance, to have met them says little.
    others = [m for m, length in enumerate(data.shape) if m != mode and len(coords) < 2 * size * length]
    if not others:
        return activity, nothing
    real, shuffled = (
        _links(own, coords, size, others) for own in (coords[:, mode], rng.permutation(coords[:, mode]))
    )
    # The first direction only repeats the counts.
    second = [
        _spectrum(own if size < own.shape[1] else own.T, 2).values[1:].sum() for own in (real, shuffled)
    ]
    if second[0] < _SIGNIFICANT * second[1] + 1e-6:
        return activity, nothing
    found = _spectrum(real, _DIRECTIONS)
    return activity, (found.vectors * np.sqrt(np.maximum(found.values, 0))).T[1:]


def _links(labels: Ints, coords: Ints, size: int, others: Sequence[int]) -> csr_array:
    """Which labels of the `others` each label meets, scaled so that neither busy nor rare ones dominate."""
    met = [
        csr_array((np.ones(len(labels), bool), (labels, codes)), (size, codes.max() + 1))
        for codes in coords.T[others]
    ]
    matrix = hstack(met, "csr", np.float32)
    rows, columns = ((sums + sums.mean() / 2) ** -0.5 for sums in (matrix.sum(axis=1), matrix.sum(axis=0)))
    return csr_array(matrix * rows[:, None] * columns, dtype=np.float32)


def _spectrum(links: csr_array, count: int) -> Spectrum:
    rng = np.random.default_rng(0)
    return leading_eigenvectors(lambda vectors: links @ (links.T @ vectors), links.shape[0], count, rng, 4)
