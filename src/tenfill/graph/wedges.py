"""The wedge operator of a mode.

Two observations that agree in every mode but one form a wedge. Summed over the wedges between two
labels, the products of their values make a matrix W that carries the mode's factor space from
about rank * sqrt(cells) observations on. W is the Gram matrix of the mode's unfolding without its
diagonal, and is applied as two sparse products, never formed.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from tenfill.arrays import Floats, Ints
from tenfill.data.dataset import Dataset, Parts
from tenfill.data.keys import fibre_keys, runs
from tenfill.data.observations import Observations
from tenfill.graph.eigen import Spectrum, leading_eigenvectors


@dataclass(frozen=True)
class WedgeGraph:
    """W, as the rows of the unfolding that hold a wedge: `parts` are (fibres, labels) sparse matrices.

    `diagonal` is what their Gram matrix has and W lacks. `norms` are the lengths of W's rows,
    if no two wedges join the same labels.
    """

    parts: Parts[csr_array]
    diagonal: Floats
    norms: Floats

    @staticmethod
    def of(data: Dataset, mode: int) -> "WedgeGraph":
        """The graph of `data`'s values as they are.

        Repeated cells are averaged. A weight below one shrinks its value by the weight's root.
        """
        groups = max(1, data.size // max(4 * data.group_size, 16 * data.shape[mode]))
        parts = data.regroup(partial(_route, mode, groups), groups, partial(_unfold, mode))
        diagonal, squares = parts.sum(_squares)
        return WedgeGraph(parts, diagonal, np.sqrt(np.maximum(squares, 0)))

    def apply(self, vectors: Floats) -> Floats:
        """W @ vectors, for (n_labels, k) float32."""
        vectors = np.ascontiguousarray(vectors, np.float32)
        return self.parts.sum(_gram_product, vectors) - self.diagonal[:, None].astype(np.float32) * vectors

    @property
    def balance(self) -> Floats:
        """Row and column scales that keep a few heavy labels from taking over the eigenvectors."""
        return (self.norms + (0.2 * self.norms.mean() or 1.0)) ** -0.5

    @property
    def bethe_balance(self) -> Floats:
        """The scales of the Bethe Hessian, whose eigenvectors are close to those of non-backtracking walks.

        A walk that steps back returns to a label with its squared norm. Those that do not grow, on noise,
        by the mean of the squared norms that a step meets.
        """
        squares = self.norms**2
        return (squares + (1.5 * (squares @ squares) / max(squares.sum(), 1e-300) or 1.0)) ** -0.5

    def spectrum(
        self, count: int, rng: np.random.Generator, steps: int = 10, balance: Floats | None = None
    ) -> Spectrum:
        """The leading eigenpairs of B W B, with B the diagonal matrix of `balance`, by default its own."""
        scale = (self.balance if balance is None else balance).astype(np.float32)[:, None]
        return leading_eigenvectors(lambda v: scale * self.apply(scale * v), len(scale), count, rng, steps)


def squashed(part: Observations, centre: Floats | float, scale: float) -> Observations:
    """Values as tanh((value - centre) / scale), so that no wedge outweighs the rest."""
    return replace(part, values=np.tanh((part.values - centre) / scale))


def _route(mode: int, groups: int, part: Observations) -> Ints:
    return (fibre_keys(part.coords, mode) % np.uint64(groups)).astype(np.int32)


def _unfold(mode: int, _: int, part: Observations) -> csr_array:
    # The low bits of each fibre's hash give way to the label, so that one sort finds cells and fibres.
    bits = np.uint64(part.shape[mode].bit_length())
    keys = fibre_keys(part.coords, mode) >> bits << bits | part.coords[:, mode].astype(np.uint64)
    order = np.argsort(keys)
    keys, mass = keys[order], part.mass[order]
    cells = runs(keys)[:-1]
    values, mass = np.add.reduceat(mass * part.values[order], cells), np.add.reduceat(mass, cells)
    values /= np.maximum(mass, np.sqrt(mass))
    lengths = np.diff(runs(keys[cells] >> bits))
    shared = np.repeat(lengths > 1, lengths)
    bounds = np.cumsum(np.append(0, lengths[lengths > 1]), dtype=np.int32)
    entries = values[shared].astype(np.float32), part.coords[order[cells[shared]], mode], bounds
    return csr_array(entries, shape=(len(bounds) - 1, part.shape[mode]))


def _squares(unfolding: csr_array) -> Floats:
    values = unfolding.data.astype(float) ** 2
    fibres = np.repeat(np.add.reduceat(values, unfolding.indptr[:-1]), np.diff(unfolding.indptr))
    sums = (values, values * (fibres - values))
    return np.stack([np.bincount(unfolding.indices, own, unfolding.shape[1]) for own in sums], dtype=float)


def _gram_product(unfolding: csr_array, vectors: Floats) -> Floats:
    return unfolding.T @ (unfolding @ vectors)
