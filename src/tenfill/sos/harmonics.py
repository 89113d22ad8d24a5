"""Products of spherical harmonics: the multiplication table of polynomials on a sphere.

The harmonics are orthonormal under the uniform distribution. Those of degree l in d variables are
built from those of every degree p <= l in d - 1 variables, each times a function of the new variable
(the Gelfand-Tsetlin basis). An integral of three harmonics then splits into one integral per variable,
and most of them vanish.
"""

from collections import defaultdict
from itertools import product
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import eval_jacobi, roots_jacobi

from tenfill.arrays import Floats, Ints

Degrees = tuple[int, int, int]


class Products(NamedTuple):
    """The nonzero means of Y_i Y_j Y_k for three given degrees."""

    indices: Ints  # (3, count), each counted within its own degree
    means: Floats  # (count,)


def harmonic_count(size: int, degree: int) -> int:
    """How many harmonics of exactly this degree there are in `size` variables."""
    lower = comb(size + degree - 3, size - 1) if degree >= 2 else 0
    return comb(size + degree - 1, size - 1) - lower


def product_table(size: int, half: int) -> dict[Degrees, Products]:
    """Expand each product of two harmonics of degree up to `half` in harmonics again."""
    table = {
        (first, second, first ^ second): Products(np.zeros((3, 1), np.int64), np.ones(1))
        for first, second in product((0, 1), repeat=2)
    }
    for variables in range(2, size + 1):
        table = _add_variable(table, variables, half)
    return table


def _add_variable(table: dict[Degrees, Products], size: int, half: int) -> dict[Degrees, Products]:
    """The table for `size` variables, from the table for one fewer."""
    profiles, weights = _profiles(size, 2 * half)
    offsets = np.cumsum([0] + [harmonic_count(size - 1, degree) for degree in range(2 * half)])
    parts: dict[Degrees, list[Products]] = defaultdict(list)
    for inner, (indices, means) in table.items():
        first, second, third = profiles[list(inner)]
        integrals = np.einsum("aq,bq,cq->abc", first[: half + 1], second[: half + 1], third * weights)
        shifted = indices + offsets[list(inner), None]
        for a, b, c in np.argwhere(np.abs(integrals) > 1e-11).tolist():
            parts[a, b, c].append(Products(shifted, means * integrals[a, b, c]))
    return {
        degrees: Products(
            np.hstack([part.indices for part in group]), np.hstack([part.means for part in group])
        )
        for degrees, group in parts.items()
    }


def _profiles(size: int, top: int) -> tuple[Floats, Floats]:
    """The new variable's factors, (inner degree, degree, node), and the weights of an exact quadrature."""
    exponent = (size - 3) / 2
    nodes, weights = roots_jacobi(top + 1, exponent, exponent)
    weights /= weights.sum()
    profiles = np.zeros((top + 1, top + 1, len(nodes)))
    for inner in range(top + 1):
        extra = np.arange(top + 1 - inner)[:, None]
        values = eval_jacobi(extra, exponent + inner, exponent + inner, nodes) * (1 - nodes**2) ** (inner / 2)
        profiles[inner, inner:] = values / np.sqrt(values**2 @ weights)[:, None]
    return profiles, weights
