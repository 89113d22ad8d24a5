"""Weighted sums of unit rank-one tensors: the distributions among the pseudodistributions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.errors import InputError


@dataclass(frozen=True)
class Atoms:
    """The tensor sum of weights[l] * a_l (x) b_l (x) c_l, with unit columns in the three `factors`.

    `weights` is (rank,) and not negative, so its sum bounds the nuclear norm at every degree.
    """

    weights: Floats
    factors: tuple[Floats, ...]

    def __post_init__(self) -> None:
        widths = [factor.shape[1:] for factor in self.factors]
        if self.weights.ndim != 1 or widths != 3 * [self.weights.shape]:
            raise InputError("A model needs three factors, each with one column for every weight.")

    @staticmethod
    def of(matrices: Sequence[Floats]) -> "Atoms":
        """The sum of the outer products of the columns, without those that vanish."""
        lengths = np.array([np.linalg.norm(matrix, axis=0) for matrix in matrices], float)
        kept = lengths.prod(axis=0) > 0
        units = (matrix[:, kept] / length for matrix, length in zip(matrices, lengths[:, kept], strict=True))
        return Atoms(lengths[:, kept].prod(axis=0), tuple(units))

    @staticmethod
    def none(shape: Sequence[int]) -> "Atoms":
        """The zero tensor."""
        return Atoms(np.zeros(0), tuple(np.zeros((size, 0)) for size in shape))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each mode."""
        return tuple(len(factor) for factor in self.factors)

    @property
    def mass(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    def balanced(self) -> list[Floats]:
        """Factors that carry the weights in equal parts."""
        return [factor * np.cbrt(self.weights) for factor in self.factors]

    def scaled(self, factor: float) -> "Atoms":
        """The tensor times a number that is not negative."""
        return Atoms(self.weights * factor, self.factors)

    def select(self, chosen: Ints | Bools | slice) -> "Atoms":
        """Some of the atoms."""
        return Atoms(self.weights[chosen], tuple(factor[:, chosen] for factor in self.factors))

    def beside(self, other: "Atoms") -> "Atoms":
        """The sum of two tensors."""
        factors = tuple(np.hstack(pair) for pair in zip(self.factors, other.factors, strict=True))
        return Atoms(np.concatenate([self.weights, other.weights]), factors)

    def overlaps(self, other: "Atoms") -> Floats:
        """The inner products of the unit atoms: (len(self), len(other))."""
        return np.prod(
            [own.T @ theirs for own, theirs in zip(self.factors, other.factors, strict=True)], axis=0
        )

    def distinct(self, overlap: float) -> "Atoms":
        """Without the atoms that overlap an earlier one this much."""
        return self.select(np.triu(self.overlaps(self), 1).max(axis=0, initial=0) <= overlap)

    def merged(self, overlap: float) -> "Atoms":
        """Largest first, each atom taking over the weight of the smaller ones that overlap it this much."""
        ordered = self.select(np.argsort(-self.weights))
        close, kept = np.tril(ordered.overlaps(ordered) > overlap, -1), np.ones(len(self), bool)
        for later in np.flatnonzero(close.any(axis=1)):
            heirs = np.flatnonzero(close[later] & kept)
            if len(heirs):
                ordered.weights[heirs[0]] += ordered.weights[later]
                kept[later] = False
        return ordered.select(kept)

    def at(self, coords: Ints) -> Floats:
        """The entries at the cells `coords`, (n, 3)."""
        return Factors.of([self.factors[0] * self.weights, *self.factors[1:]]).values(coords)

    def dense(self) -> Floats:
        """Every entry."""
        first, second, third = self.factors
        return ((first * self.weights) @ khatri_rao(second, third).T).reshape(self.shape)


def khatri_rao(left: Floats, right: Floats) -> Floats:
    """Column by column, the flattened outer products: (len(left) * len(right), rank)."""
    return (left[:, None] * right).reshape(len(left) * len(right), left.shape[1])
