"""The moment program: pseudodistributions on three unit spheres, reduced by symmetry.

Moments are taken of products of spherical harmonics, one harmonic per mode. That basis does four jobs:

- The spheres hold identically, so the only constraint left is that the moment matrix be positive.
- Flipping the signs of two of x, y, z changes no third moment, so the matrix splits into four blocks.
- The map from moments to the matrix commutes with rotations, so its columns are orthogonal, and a
  projection on its range is a division.
- The uniform distribution has the identity as its matrix, and the squares of the basis sum to a
  constant. A nearly feasible point on either side is therefore repaired by adding to one number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from scipy import linalg, sparse

from tenfill.arrays import Floats, Ints
from tenfill.errors import LimitError
from tenfill.sos.harmonics import Degrees, Products, harmonic_count, product_table

MEMORY_LIMIT = 4 * 2**30
_BYTES_PER_ENTRY = 400  # the solver's history and work arrays, for each entry of a block's triangle
_BYTES_PER_TERM = 70  # the peak while the sparse map is assembled


def _layout(shape: tuple[int, ...], degree: int) -> list[dict[Degrees, int]]:
    """For each block, the number of basis polynomials of each degree in (x, y, z)."""
    half = degree // 2
    blocks: dict[tuple[int, int], dict[Degrees, int]] = {}
    for a, b, c in product(range(half + 1), repeat=3):
        if a + b + c <= half and (count := prod(map(harmonic_count, shape, (a, b, c)))):
            blocks.setdefault(((a + c) % 2, (b + c) % 2), {})[a, b, c] = count
    return list(blocks.values())


def block_sizes(shape: tuple[int, ...], degree: int) -> list[int]:
    """The orders of the four blocks of the moment matrix."""
    return [sum(block.values()) for block in _layout(shape, degree)]


def step_work(shape: tuple[int, ...], degree: int) -> int:
    """The cubes of the blocks' orders, summed. A core does about 2e10 of this a second."""
    return sum(size**3 for size in block_sizes(shape, degree))


def check_memory(shape: tuple[int, ...], degree: int, terms: int = 0) -> None:
    """Refuse a program that is too large to hold, with `terms` nonzeros in its map if they are known."""
    sizes = block_sizes(shape, degree)
    needed = sum(size * (size + 1) // 2 for size in sizes) * _BYTES_PER_ENTRY + terms * _BYTES_PER_TERM
    if needed > MEMORY_LIMIT:
        raise LimitError(
            f"The full degree-{degree} program for {' x '.join(map(str, shape))} has blocks of order up to "
            f"{max(sizes):,} and needs about {needed / 2**30:,.1f} GB of memory; the limit is "
            f'{MEMORY_LIMIT // 2**30} GB. The solvers "factored" and "auto" give bounds at this size.'
        )


class Block:
    """One diagonal block, stored as its lower triangle and scaled so that dot products are traces."""

    def __init__(self, start: int, counts: dict[Degrees, int]) -> None:
        self.counts = counts
        self.size = sum(counts.values())
        self.span = slice(start, start + self.size * (self.size + 1) // 2)
        # The solver works on D M D, with this diagonal D. At any point each degree's part then has length
        # one, or a half if it is not multilinear, which saves about a quarter of the steps.
        lengths = [(1 if max(degrees) < 2 else 0.5) / count**0.5 for degrees, count in counts.items()]
        self.scales = np.repeat(lengths, list(counts.values()))
        rows, columns = np.tril_indices(self.size)
        self._lower = rows * self.size + columns
        self._factors = np.where(rows == columns, 1, np.sqrt(2))
        self._places = np.empty((self.size, self.size), np.intp)
        self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))

    def unpack(self, packed: Floats) -> Floats:
        """This block's matrix, (size, size), out of the vector that holds all four."""
        return (packed[self.span] / self._factors).take(self._places)

    def pack(self, matrix: Floats) -> Floats:
        """The inverse of `unpack`, for this block's span."""
        return matrix.take(self._lower) * self._factors


class MomentProgram:
    """The linear map from moments to the blocks, and the proofs that can be read from either side.

    `moments[0]` is the mass E[1], and `moments[third]` is E[x (x) y (x) z], flattened.
    """

    def __init__(self, shape: tuple[int, ...], degree: int) -> None:
        check_memory(shape, degree)
        self.shape, self.degree = shape, degree
        self.blocks: list[Block] = []
        for counts in _layout(shape, degree):
            self.blocks.append(Block(self.blocks[-1].span.stop if self.blocks else 0, counts))
        tables = {size: product_table(size, degree // 2) for size in set(shape)}
        pieces = [
            piece for block in self.blocks for piece in _pieces(block, [tables[size] for size in shape])
        ]
        check_memory(shape, degree, sum(prod(len(part.means) for part in piece.parts) for piece in pieces))

        starts = {(0, 0, 0): 0, (1, 1, 1): 1}
        count = 1 + prod(shape)
        for piece in pieces:
            if piece.moment not in starts:
                starts[piece.moment] = count
                count += prod(map(harmonic_count, shape, piece.moment))
        self.third = slice(1, 1 + prod(shape))
        terms = [piece.terms(shape, starts[piece.moment]) for piece in pieces]
        rows, columns, values = map(np.concatenate, zip(*terms, strict=True))
        self.matrix = sparse.csr_array((values, (rows, columns)), shape=(self.blocks[-1].span.stop, count))
        self.column_squares = np.bincount(columns, values**2, count)

    def mass_bound(self, moments: Floats) -> float:
        """The mass of a true pseudodistribution with the third moments of `moments`."""
        packed = self.matrix @ moments
        deficits = [
            _deficit(block.unpack(packed) / np.outer(block.scales, block.scales)) for block in self.blocks
        ]
        return max(float(moments[0]) + max(deficits), 0.0)

    def injective_bound(self, gram: Floats, tensor: Floats) -> float:
        """A number U for which U - <tensor, x (x) y (x) z> is a sum of squares on the spheres.

        `gram` holds the blocks of an approximate proof. It is first moved to match every coefficient but
        the constant, then each block is shifted until it is positive.
        """
        coefficients = self.matrix.T @ gram
        constant, coefficients[0] = coefficients[0], 0
        coefficients[self.third] += tensor.ravel()
        exact = gram - self.matrix @ (coefficients / self.column_squares)
        shifts = [_deficit(block.unpack(exact)) * (block.scales**2).sum() for block in self.blocks]
        return max(float(constant + sum(shifts)), 0.0)


def _deficit(matrix: Floats) -> float:
    """The least shift that makes a symmetric matrix positive, with room for rounding. It may be negative."""
    least = linalg.eigh(matrix, eigvals_only=True, subset_by_index=(0, 0), check_finite=False)[0]
    return float(8 * len(matrix) * np.finfo(float).eps * np.linalg.norm(matrix) - least)


@dataclass(frozen=True)
class _Piece:
    """How the moments of one degree enter one rectangle of a block."""

    block: Block
    corner: tuple[int, int]
    row: Degrees
    column: Degrees
    moment: Degrees
    parts: list[Products]  # one per mode

    def terms(self, shape: tuple[int, ...], first_moment: int) -> tuple[Ints, Ints, Floats]:
        """Positions in the packed blocks, positions among the moments, and coefficients."""
        indices, values = np.zeros((3, 1), np.int64), np.ones(1)
        for mode, part in enumerate(self.parts):
            counts = [harmonic_count(shape[mode], own[mode]) for own in (self.row, self.column, self.moment)]
            indices = ((indices.T * counts).T[:, :, None] + part.indices[:, None, :]).reshape(3, -1)
            values = np.outer(values, part.means).ravel()
        if self.moment == (1, 1, 1):  # A harmonic of degree one is a coordinate times the root of the size.
            values *= np.sqrt(prod(shape))
        rows, columns = indices[0] + self.corner[0], indices[1] + self.corner[1]
        values *= (
            self.block.scales[rows] * self.block.scales[columns] * np.where(rows == columns, 1, np.sqrt(2))
        )
        positions = self.block.span.start + rows * (rows + 1) // 2 + columns
        lower = rows >= columns
        return (
            positions[lower].astype(np.int32),
            (first_moment + indices[2, lower]).astype(np.int32),
            values[lower],
        )


def _pieces(block: Block, tables: list[dict[Degrees, Products]]) -> Iterator[_Piece]:
    offsets = np.cumsum([0, *block.counts.values()]).tolist()
    for (top, row), (left, column) in product(zip(offsets, block.counts, strict=False), repeat=2):
        if top < left:
            continue
        options = [
            [
                (total, table[a, b, total])
                for total in range(abs(a - b), a + b + 1, 2)
                if (a, b, total) in table
            ]
            for a, b, table in zip(row, column, tables, strict=True)
        ]
        for (a, x), (b, y), (c, z) in product(*options):
            yield _Piece(block, (top, left), row, column, (a, b, c), [x, y, z])
