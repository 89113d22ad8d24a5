"""The solver of the full program: Douglas-Rachford splitting between the cone and the moments.

A problem enters only through its proximal step on the mass and the third moments, so norms, completion
and sensing share this loop. No iterate is trusted: every few steps both sides are repaired into proofs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log

import numpy as np

from tenfill.arrays import Floats
from tenfill.runtime.progress import advance
from tenfill.sos.anderson import Anderson
from tenfill.sos.cone import Cone
from tenfill.sos.moments import MomentProgram, step_work
from tenfill.sos.results import OPTIMAL_GAP, TARGET_GAP, relative_gap

# (mass, tensor, p, q) -> the minimiser of the objective + p/2 (. - mass)^2 + q/2 |. - tensor|^2
ProximalStep = Callable[[float, Floats, float, float], tuple[float, Floats]]

_EXACT_STEPS = 8  # After these, one eigendecomposition serves several steps.
_RENEW_EVERY = 5
_MAX_STEPS = 6000
_EARLY_STEPS = (3, 7, 13, 21)  # Too soon for the repairs to say which side lags.
# After this much work (see `step_work`), a solver that gains slowly settles for a gap that counts as closed.
_PATIENCE = 4e11


@dataclass(frozen=True)
class Witness:
    """Proved: `tensor` has nuclear norm at most `mass`, and `dual` has injective norm at most `dual_norm`."""

    tensor: Floats
    mass: float
    dual: Floats
    dual_norm: float


def solve(program: MomentProgram, proximal: ProximalStep, record: Callable[[Witness], float]) -> None:
    """Iterate until the gap closes. `record` takes each witness and returns the best gap so far."""
    matrix, squares = program.matrix, program.column_squares
    transposed = matrix.T
    point = np.zeros(matrix.shape[0])
    anderson = Anderson(len(point))
    order, work = sum(block.size for block in program.blocks), step_work(program.shape, program.degree)
    first_stiffness = stiffness = 0.1 / squares[0]
    repairs: list[tuple[float, float]] = []
    gap, early = 1.0, set(_EARLY_STEPS)

    for count in range(1, _MAX_STEPS + 1):
        if count <= _EXACT_STEPS or count % _RENEW_EVERY == 0:
            cone = Cone(program.blocks, point)
            if count > _EXACT_STEPS:
                anderson.skip()
        positive = cone.project(point)
        negative = positive - point
        moments = transposed @ (positive + negative) / squares
        target = moments[program.third].reshape(program.shape).copy()
        target_mass = moments[0]
        mass, tensor = proximal(target_mass, target, stiffness * squares[0], stiffness * squares[1])
        moments[0], moments[program.third] = mass, tensor.ravel()

        change = _size_ratio(positive, negative, cone.rank, order) if count in early else 1.0
        if not 0.4 < change < 2.5 and count < 100:  # Still far off, as under a tiny penalty.
            early.add(count + 4)
        if count % (10 if count < 200 else 20) == 0:
            dual = stiffness * squares[1] * (tensor - target)
            dual_norm = program.injective_bound(stiffness * negative, dual)
            witness = Witness(tensor, program.mass_bound(moments), dual, dual_norm)
            before, gap = gap, record(witness)
            crawling = count * work > _PATIENCE and gap > 0.7 * before
            if gap <= (0.9 * OPTIMAL_GAP if crawling else TARGET_GAP):
                return
            advance("Solving the moment program", log(min(gap, 1)) / log(TARGET_GAP))
            price = stiffness * squares[0] * (target_mass - mass)
            repairs.append((relative_gap(mass, witness.mass), relative_gap(price, dual_norm)))
            if not any(repairs[-1]):  # Both sides are feasible with room to spare, so neither lags.
                early.add(count + 1)
            elif len(repairs) >= 4 + count // 600:
                change = _repair_ratio(repairs[-3:])

        if not 1 / 1.6 < change < 1.6 and 1e-12 < stiffness * change / first_stiffness < 1e5:
            stiffness *= change
            point = positive - negative / change
            anderson.forget()
            repairs.clear()
            continue
        point = anderson.advance(point, matrix @ moments - positive)


def _size_ratio(positive: Floats, negative: Floats, rank: int, order: int) -> float:
    """The factor on the stiffness that gives the two sides' eigenvalues about the same size."""
    if rank in (0, order):
        return 0.2 if rank else 5.0
    ratio = np.linalg.norm(negative) / np.linalg.norm(positive) * np.sqrt(rank / (order - rank))
    return float(np.clip(ratio, 0.1, 10))


def _repair_ratio(repairs: list[tuple[float, float]]) -> float:
    """The factor on the stiffness that makes the repairs of the two sides cost about the same."""
    primal, dual = np.exp(np.log(np.array(repairs) + 1e-12).mean(axis=0))
    return float(np.clip(np.sqrt(primal / dual), 0.2, 5))
