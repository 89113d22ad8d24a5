"""The projections at an orthogonal tensor, and the subgradients of the nuclear norm there.

Equations and theorems are those of Foster and Risteski, "Sum-of-squares meets square loss" (2019).
`factors` are three matrices, (mode size, rank), whose columns span the subspaces U, V and W.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import orth

from tenfill.arrays import Floats
from tenfill.errors import InputError
from tenfill.sos.atoms import Atoms
from tenfill.sos.compression import along_modes
from tenfill.sos.inputs import read_array
from tenfill.sos.norms import injective_norm
from tenfill.sos.results import OPTIMAL_GAP
from tenfill.sos.routes import check_settings

MAX_PERTURBATION = 1 / 64


def project_parallel(tensor: Any, factors: Sequence[Any], term: int | None = None) -> Floats:
    """The part of `tensor` that leaves the factors' spans in at most one mode: equation (12).

    `term` picks one of its four pieces, from equation (11): 0 stays in all three spans, and 1, 2 or 3
    leaves the span in that mode alone.
    """
    return _project(tensor, factors, term, inside=True)


def project_perpendicular(tensor: Any, factors: Sequence[Any], term: int | None = None) -> Floats:
    """The part of `tensor` that leaves the factors' spans in at least two modes: equation (12).

    `term` picks one of its four pieces, from equation (11): 0 leaves all three spans, and 1, 2 or 3 stays
    in the span in that mode alone.
    """
    return _project(tensor, factors, term, inside=False)


def subgradient(weights: Any, factors: Sequence[Any], perturbation: Any = None, degree: int = 6) -> Floats:
    """A subgradient of the nuclear norm at the tensor sum of weights[l] u_l (x) v_l (x) w_l: Theorem 4.

    Each factor must have orthonormal columns. The result is the sum of sign(weights[l]) u_l (x) v_l (x) w_l
    and the perpendicular part of `perturbation`, whose injective norm at `degree - 2` must be provably at
    most 1/64.
    """
    check_settings(degree, "auto")
    weights, matrices = read_array(weights, "weights", 1), _read_factors(factors)
    identity = np.eye(len(weights))
    if any(m.shape[1] != len(weights) or not np.allclose(m.T @ m, identity, atol=1e-6) for m in matrices):
        raise InputError(f"Each factor must have {len(weights)} orthonormal columns, one for each weight.")
    signs = Atoms.of([matrices[0] * np.sign(weights), *matrices[1:]]).dense()
    if perturbation is None:
        return signs
    if degree < 6:
        raise InputError("A perturbation gives a subgradient only from degree 6.")
    perpendicular = project_perpendicular(perturbation, matrices)
    size = injective_norm(perturbation, degree - 2)
    if size.upper > MAX_PERTURBATION * (1 + OPTIMAL_GAP):
        raise InputError(
            f"The perturbation's injective norm must be at most 1/64 = {MAX_PERTURBATION}; it lies between "
            f"{size.lower:.6g} and {size.upper:.6g}. Divide it by {size.upper / MAX_PERTURBATION:.6g}."
        )
    return signs + perpendicular


def _read_factors(factors: Sequence[Any]) -> list[Floats]:
    if len(factors) != 3:
        raise InputError(f"factors must hold three matrices, one for each mode; got {len(factors)}.")
    return [read_array(factor, "A factor", 2) for factor in factors]


def _project(tensor: Any, factors: Sequence[Any], term: int | None, inside: bool) -> Floats:
    array, bases = read_array(tensor, "The tensor", 3), [orth(matrix) for matrix in _read_factors(factors)]
    if tuple(map(len, bases)) != array.shape:
        raise InputError(
            f"The factors have {tuple(map(len, bases))} rows, but the tensor has shape {array.shape}."
        )
    if term not in (None, 0, 1, 2, 3):
        raise InputError(f"term must be 0, 1, 2, 3 or None; got {term!r}.")
    total = np.zeros_like(array)
    for exception in range(4) if term is None else [term]:
        piece = array
        for mode, basis in enumerate(bases):
            before = [None] * mode
            within = along_modes(along_modes(piece, [*before, basis.T]), [*before, basis])
            piece = within if inside != (exception == mode + 1) else piece - within
        total += piece
    return total
