"""Projection on the positive semidefinite cone, linearised.

The projection is homogeneous, so its derivative at a matrix, applied to that matrix, is the projection
itself, and nearby it is right to first order. That takes four thin matrix products instead of an
eigendecomposition. The error only slows the solver, whose bounds are verified apart.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.runtime.threads import parallel_map
from tenfill.sos.moments import Block


class Cone:
    """The cone of all the blocks, as seen from `point`, where the projection has this total `rank`."""

    def __init__(self, blocks: list[Block], point: Floats) -> None:
        self._threaded = blocks[0].size > 64
        self._parts = self._each(lambda block: _Derivative(block, point), blocks)
        self.rank = sum(part.rank for part in self._parts)

    def project(self, point: Floats) -> Floats:
        """About the nearest positive blocks, packed like `point`."""
        return np.concatenate(self._each(lambda part: part.apply(point), self._parts))

    def _each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return parallel_map(function, items) if self._threaded else list(map(function, items))


class _Derivative:
    def __init__(self, block: Block, point: Floats) -> None:
        self._block = block
        values, self._vectors = np.linalg.eigh(block.unpack(point))
        self.rank = int((values > 0).sum())
        cut = block.size - self.rank
        self._positive = np.ascontiguousarray(self._vectors[:, cut:])
        # Divided differences of max(., 0), with the positive corner halved since it is added twice.
        self._shares = np.full((block.size, self.rank), 0.5)
        self._shares[:cut] = values[cut:] / (values[cut:] - values[:cut, None])

    def apply(self, point: Floats) -> Floats:
        rotated = self._vectors.T @ (self._block.unpack(point) @ self._positive)
        half = (self._vectors @ (self._shares * rotated)) @ self._positive.T
        return self._block.pack(half + half.T)
