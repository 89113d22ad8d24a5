"""Features as the columns of a regression: one by one, and in groups that are trusted together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy
from scipy.sparse import csr_array, issparse, vstack

from tenfill.arrays import Floats, Ints
from tenfill.graph.svd import leading_singular
from tenfill.runtime.threads import in_chunks
from tenfill.table.features import Features

_FEW_LEVELS = 12  # As many values may be categories, and more categories make a group.
_FEW_COLUMNS = 24  # Up to as many get curves of their own.
_MOST_LEVELS = 64  # Of a category, along an order.
_MOST_DIRECTIONS = 400  # Of a dense group.
_COORDINATES = ("lat latitude", "lon lng long longitude"), ("x easting", "y northing")


@dataclass(frozen=True)
class Group:
    """A `basis`, (columns, labels), and the `spectra`, (choices, columns), that its variances may have.

    A sparse basis has at most one entry for each label.
    """

    basis: Any
    spectra: Floats

    @staticmethod
    def of(basis: Floats, powers: Sequence[float]) -> "Group":
        """Uncorrelated columns, whose variances may be raised to these `powers`. Each choice sums to one."""
        basis = (basis - basis.mean(axis=1, keepdims=True)).astype(np.float32)
        variances = np.einsum("cn,cn->c", basis, basis).astype(float) / basis.shape[1]
        kept = variances > 1e-7 * variances.max()
        shares = variances[kept] ** np.array(powers)[:, None]
        return Group(basis[kept], shares / shares.sum(axis=1, keepdims=True) / variances[kept])

    @cached_property
    def axes(self) -> tuple[Any, Any, Floats]:
        """The Gram matrix; for each spectrum, a root of it under which that is diagonal; those diagonals."""
        gram = (self.basis @ self.basis.T).astype(float)
        if issparse(gram):
            return gram, None, gram.diagonal()[None]
        roots = np.sqrt(self.spectra)[:, :, None]
        values, vectors = np.linalg.eigh(roots * gram * roots.transpose(0, 2, 1))
        return gram, roots * vectors, np.maximum(values, 0)


@dataclass(frozen=True)
class Design:
    """`singles`, (columns, labels) with unit variances, and then the columns of the `groups`."""

    singles: Floats
    groups: tuple[Group, ...] = ()

    @staticmethod
    def of(features: Features, *, ordered: bool) -> "Design":
        """The design of a table. Along an order it is all singles, since no Gram matrix stays the same."""
        gaps, known = np.isnan(features.numbers), features.known
        points, numbers = _coordinates(features)
        numbers = numbers[np.fmin.reduce(numbers[:, :known], 1) < np.fmax.reduce(numbers[:, :known], 1)]
        numbers /= np.fmax.reduce(np.abs(numbers), 1, keepdims=True)  # Squares must not overflow.
        levels = np.count_nonzero(np.diff(np.sort(numbers[:, :: known // 2000 + 1])) > 0, axis=1) + 1
        categories, parts = list(features.categories), [standardised(numbers, known)]
        measured, groups = np.flatnonzero(levels > 2), [] if points is None else [_surface(points)]
        # Unnamed coordinates are likely to be the only measurements, or the first.
        if 0 < len(measured) <= _FEW_LEVELS // 2:
            groups.append(_surface(parts[0][measured], is_guess=len(measured) not in (2, 3) or bool(groups)))
        if len(measured) > 2 and points is None:
            groups.append(_surface(parts[0][measured[:2]], is_guess=True))
        if len(measured) <= _FEW_COLUMNS:
            parts += [_curves(column, known) for column in numbers[levels > _FEW_LEVELS] if len(measured) > 2]
            categories += [
                np.nan_to_num(scipy.stats.rankdata(column, "dense", nan_policy="omit")).astype(int) - 1
                for column in numbers[(levels > 2) & (levels <= _FEW_LEVELS)]
            ]
        patterns = {row.tobytes(): row for row in gaps[gaps.any(axis=1)]}
        parts += [standardised(row[None], known, 1.0) for row in patterns.values()]
        for indicators in (_indicators(codes, known) for codes in categories):
            if ordered or indicators.shape[0] <= _FEW_LEVELS:
                parts.append(standardised(indicators[:_MOST_LEVELS].toarray(), known, 1.0))
            else:
                groups.append(Group(indicators, np.ones((1, indicators.shape[0]))))
        singles = np.vstack(parts)
        if ordered:
            return Design(
                np.vstack([singles, *(standardised(own.basis[:_MOST_LEVELS], known) for own in groups)])
            )
        return Design(
            singles, (*groups, *([_pooled(singles)] if len(singles) > max(_FEW_COLUMNS, known / 20) else []))
        )

    @property
    def bases(self) -> list[Any]:
        """The singles, and each group's basis."""
        return [self.singles, *(group.basis for group in self.groups)]

    @cached_property
    def spans(self) -> list[slice]:
        """Where the columns of each of the `bases` lie among all."""
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *(own.shape[0] for own in self.bases)]))]

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.spans[-1].stop)

    @property
    def size(self) -> int:
        """The number of labels."""
        return int(self.singles.shape[1])

    def take(self, labels: Ints | slice, scales: Floats | float = 1.0) -> "Design":
        """The design of some labels, each times its scale."""

        def taken(basis: Any) -> Any:
            if issparse(basis):
                return csr_array(basis[:, labels] * scales, dtype=np.float32)
            return np.multiply(basis[:, labels], scales, dtype=np.float32, order="C")

        return Design(taken(self.singles), tuple(replace(own, basis=taken(own.basis)) for own in self.groups))

    def times(self, coefficients: Floats) -> Floats:
        """Each label's sum of its columns times their `coefficients`, (width, k): (labels, k)."""
        total = np.zeros((self.size, coefficients.shape[1]), np.float32)
        for basis, span in zip(self.bases, self.spans, strict=True):
            own = coefficients[span].astype(np.float32)
            if 4 * len(used := np.flatnonzero(own.any(axis=1))) > len(own):
                total += basis.T @ own
            elif len(used):
                total += basis[used].T @ own[used]
        return total

    def matrix(self, columns: Ints) -> csr_array:
        """Some of the columns, in rising order, as one matrix: (labels, columns)."""
        chosen = (
            columns[(span.start <= columns) & (columns < span.stop)] - span.start for span in self.spans
        )
        return csr_array(
            vstack([csr_array(basis[own]) for basis, own in zip(self.bases, chosen, strict=True)]).T
        )


def standardised(columns: Floats, known: int, least: float = 0.0) -> Floats:
    """Columns with a mean of zero, which gaps get too, and unit variance among the first `known` labels.

    None is enlarged more than if its deviation were a tenth of `least`. Values far out are drawn in.
    """
    result = np.empty(columns.shape, np.float32)
    for start in range(0, len(columns), step := 1 + 2**20 // max(columns.shape[1], 1)):
        part = columns[start : start + step].astype(float)
        if (gaps := np.isnan(part)).any():
            part = np.where(gaps, np.nanmean(part[:, :known], axis=1, keepdims=True), part)
        part -= part[:, :known].mean(axis=1, keepdims=True)
        part /= np.maximum(part[:, :known].std(axis=1, keepdims=True), least / 10 + 1e-300)
        result[start : start + step] = part.clip(-8, 8)
    return result


def _curves(column: Floats, known: int) -> Floats:
    """Four half-waves along a column's ranks, which no skew or stray value distorts."""
    ranks = scipy.stats.rankdata(column, nan_policy="omit")
    return standardised(np.cos(np.arange(1, 5)[:, None] * np.pi * ranks / np.nanmax(ranks)), known, 1.0)


def _indicators(codes: Ints, known: int) -> csr_array:
    """A column for each category that a known label shares with another label, the commonest first."""
    counts, seen = (np.bincount(own + 1, minlength=codes.max() + 2)[1:] for own in (codes, codes[:known]))
    labels, order = np.flatnonzero(codes >= 0), np.argsort(-counts, kind="stable")
    every = csr_array((np.ones(len(labels), np.float32), (codes[labels], labels)), (len(counts), len(codes)))
    return every[order[((counts > 1) & (seen > 0))[order]]]


def _coordinates(features: Features) -> tuple[Floats | None, Floats]:
    """Points, (dimensions, labels), if two columns are named as coordinates; and the other columns."""
    words = [re.split(r"[\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) for name in features.names]
    for pair in _COORDINATES:
        found = [next((k for k, own in enumerate(words) if {*own} & {*side.split()}), -1) for side in pair]
        if min(found) < 0 or found[0] == found[1]:
            continue
        points = features.numbers[found]
        if np.unique(points[:, ~np.isnan(points).any(axis=0)], axis=1).shape[1] > 2:
            if pair is _COORDINATES[0] and np.nanmax(np.abs(points[0])) <= 90:
                north, east = np.radians(points)
                points = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
            return points / np.nanmax(np.abs(points)), np.delete(features.numbers, found, axis=0)
    return None, features.numbers


def _surface(points: Floats, *, is_guess: bool = False) -> Group:
    """The eigenfunctions of an exponential kernel, by Nystrom's method. Higher powers are smoother."""
    placed = ~np.isnan(points).any(axis=0)
    marks = np.random.default_rng(0).permutation(np.unique(points[:, placed].T, axis=0))
    marks = marks[: 100 if is_guess else int(np.clip(2e7 // points.shape[1], 100, _MOST_DIRECTIONS))]
    distances = scipy.spatial.distance.cdist(marks, marks)
    reach = 2 * np.median(distances) or 1.0
    kernel = np.exp(-distances / reach)
    usual = kernel.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(kernel - usual - usual.T + usual.mean())
    kept = np.flatnonzero(values > 1e-9 * len(marks))[::-1]
    weights = (vectors[:, kept] / np.sqrt(values[kept])).T

    def basis(labels: slice) -> Floats:
        near = np.exp(-scipy.spatial.distance.cdist(marks, points[:, labels].T) / reach) - usual
        return (weights @ np.nan_to_num(near)).astype(np.float32)

    return Group.of(in_chunks(basis, points.shape[1]), (1.0, 1.5, 2.0, 2.5))


def _pooled(singles: Floats) -> Group:
    """The principal components, which carry effects that are too weak to be seen one column at a time."""
    _, values, vectors = leading_singular(singles, _MOST_DIRECTIONS, 1)
    return Group.of(values[:, None] * vectors, (1.0,))
