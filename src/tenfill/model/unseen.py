"""Where labels that were not seen stand among those that were."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors


@dataclass(frozen=True)
class Bracket:
    """For each of k new labels, the `codes`, (2, k), of the known ones beside it, and the `gaps` to them.

    A gap is infinite where there is no such label, or no order.
    """

    codes: Ints
    gaps: Floats

    @staticmethod
    def of(known: Floats | None, new: Floats) -> "Bracket":
        """Bracket the positions `new`, which may be NaN, by the positions `known`."""
        if known is None:
            return Bracket(np.zeros((2, len(new)), np.intp), np.full((2, len(new)), np.inf))
        order = np.argsort(known)
        places = np.searchsorted(known, new, sorter=order) + np.array([[-1], [0]])
        codes = order.take(places, mode="clip")
        absent = (places < 0) | (places == len(known)) | np.isnan(new)
        return Bracket(codes, np.where(absent, np.inf, np.abs(known[codes] - new)))


def with_mean_rows(factors: Factors, counts: Sequence[Ints]) -> Factors:
    """A copy in which labels without observations have their mode's mean row, where a ridge leaves zeros."""
    result = factors.copy()
    for matrix, count in zip(result.matrices, counts, strict=True):
        if not count.all():
            matrix[count == 0] = matrix[count > 0].mean(axis=0)
    return result


def interpolated_rows(factor: Floats, known: Floats | None, new: Floats) -> Floats:
    """Rows of `factor` for new labels: between their neighbours if they have any, else the mean row."""
    bracket = Bracket.of(known, new)
    nearness = 1 / np.maximum(bracket.gaps, 1e-300)
    total = nearness.sum(axis=0)
    between = np.einsum("sk,skr->kr", nearness / np.where(total > 0, total, 1), factor[bracket.codes])
    return np.where(total[:, None] > 0, between, factor.mean(axis=0))
