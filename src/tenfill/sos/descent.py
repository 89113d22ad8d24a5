"""The factored route: descent on the objective over sums of atoms, of a rank that it finds itself.

Each round adds the rank-one terms that the gradient pulls on harder than the penalty resists, moves all
atoms, merges those that met, and solves for the weights, which removes the atoms that do not pay. A point
at which no rank-one term is left to add is optimal for the true nuclear norm.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize, nnls

from tenfill.arrays import Floats
from tenfill.runtime.progress import advance
from tenfill.sos.atoms import Atoms
from tenfill.sos.designs import Design
from tenfill.sos.objective import Objective
from tenfill.sos.results import OPTIMAL_GAP
from tenfill.sos.tensors import peaks

_SAME_ATOM = 0.9999
_WIDE_RANK = 1024
_OVERHEAD = 1e5  # nanoseconds of each evaluation that do not depend on its size


@dataclass(frozen=True)
class Effort:
    """When to stop: at this apparent `gap`, after this many `rounds`, or after about this many `seconds`.

    Seconds are estimated from sizes, so that a seed gives one result on any machine, and a large problem
    is allowed a fixed number of evaluations instead. `steps` limits the quasi-Newton steps of a round.
    A `wide` descent may pass `max_rank`, for as long as further atoms pay.
    """

    gap: float
    rounds: int
    steps: int
    seconds: float
    wide: bool = False

    @property
    def exact(self) -> bool:
        """Whether the aim is a point that a proof can certify."""
        return self.gap < OPTIMAL_GAP


EXACT = Effort(gap=2e-7, rounds=60, steps=200, seconds=20)
ROUGH = Effort(gap=1e-2, rounds=4, steps=20, seconds=3)


@dataclass(frozen=True)
class Descent:
    """Where a descent ended.

    `alpha` is the penalty, or the radius's multiplier. `apparent_gap` is the gap if the highest point that
    power iteration found on the gradient is the highest there is. `full` says that the limit on the rank
    keeps that gap open.
    """

    atoms: Atoms
    alpha: float
    residuals: Floats
    apparent_gap: float
    full: bool


def max_rank(objective: Objective) -> int:
    """The most atoms that a model may have: fewer where each costs more."""
    return int(np.clip(np.sqrt(4e8 / len(objective.design.values)), 48, 128))


def descend(objective: Objective, start: Atoms, effort: Effort, rng: np.random.Generator) -> Descent:
    """Minimise `objective` from `start`, ignoring any entry bound."""
    design, narrow = objective.design, max_rank(objective)
    limit = _WIDE_RANK if effort.wide else narrow
    budget = max(effort.seconds * 1e9, 20 * effort.seconds * design.work(8))
    atoms, alpha = _reweigh(objective, start.merged(_SAME_ATOM))
    last = np.inf
    for done in range(effort.rounds + 1):
        residuals = design.values - design.measure(atoms)
        value = objective.value(residuals, atoms.mass)
        work, many = design.work(len(atoms)) + _OVERHEAD, len(atoms) > narrow
        count = max(8 if work > 1e7 else 16, len(atoms) // 2)
        polished = effort.exact and done > 0
        starts = atoms if polished and not many else None
        found = peaks(design.pull(residuals), count, 25 if polished else 6, rng, starts)
        height = found.weights.max(initial=alpha if len(atoms) else 0.0)
        gap = objective.gap(objective.lower_bound(residuals, height), value)
        full = len(atoms) >= 0.9 * narrow and gap > 1e-3
        stalled = last - value <= (3e-3 if many else 1e-3 * min(gap, 1) if full else 1e-14) * value
        closed = gap <= effort.gap and (done or not len(atoms))
        if closed or stalled or done == effort.rounds or budget <= 0:
            break
        if effort.exact:
            advance("Fitting", done / effort.rounds)
        last = value

        found = found.distinct(0.9)
        fresh = found.select(
            (found.weights > alpha * (1 + 1e-7)) & (found.overlaps(atoms) < 0.999).all(axis=1)
        )
        room = int(np.clip(limit - len(atoms), 0, max(4, len(atoms) // 2)))
        atoms, alpha = _reweigh(objective, atoms.beside(fresh.select(slice(room)).scaled(0)))
        # A penalty far below the pull would let the atoms chase noise before the signal is all found.
        can_sweep = 0 < len(atoms) <= narrow and gap > 1e-3
        swept = design.sweep(atoms, max(alpha, height / 8), 5) if can_sweep else None
        atoms = atoms if swept is None else swept
        budget -= work * (120 if many else 40)
        if swept is None or effort.exact or not objective.alpha:
            steps = effort.steps if gap < 0.05 or work < 1e6 else min(effort.steps, 20)
            atoms, evaluations = move(objective, atoms, alpha, 60 if many else steps)
            budget -= work * evaluations
        atoms, alpha = _reweigh(objective, atoms.merged(_SAME_ATOM))
    return Descent(atoms, alpha, residuals, gap, full)


def refit(design: Design, atoms: Atoms, steps: int) -> Atoms:
    """The atoms moved towards the least loss, with no penalty to shrink them."""
    swept = design.sweep(atoms, 0.0, steps) if len(atoms) else atoms
    return move(Objective(design), atoms, 0.0, 10 * steps)[0] if swept is None else swept


def _reweigh(objective: Objective, atoms: Atoms) -> tuple[Atoms, float]:
    """The best weights for these atoms, without those of weight zero, and the penalty that holds there."""
    design = objective.design
    if not len(atoms):
        return atoms, objective.alpha
    gram = design.gram(atoms)
    pull = np.einsum("ir,ir->r", design.pull(design.values).contract(atoms.factors, 0), atoms.factors[0])
    # Tied weakly to the present weights, the problem is definite even for dependent atoms.
    tie = 1e-9 * (np.diag(gram) + 1e-6 * np.diag(gram).max()) + 1e-100
    root = np.linalg.cholesky(gram + np.diag(tie))
    linear = pull + 2 * tie * atoms.weights
    alpha, steps = objective.alpha, 50 * len(atoms)
    target = solve_triangular(root, (linear - alpha) / 2, lower=True)
    best = nnls(root.T, target, maxiter=steps)[0]
    if best.sum() > objective.radius:  # The radius enters as one more equation, of great weight.
        heavy = 1e5 * np.diag(root).max()
        rows = np.vstack([np.full(len(atoms), heavy), root.T])
        best = nnls(rows, np.append(heavy * objective.radius, target), maxiter=steps)[0]
        alpha = max(float(best @ (linear - 2 * root @ (best @ root)) / best.sum()), 0.0)
    best *= min(1.0, objective.radius / (best.sum() or 1.0))
    return Atoms(best, atoms.factors).select(best > 0), alpha


def move(objective: Objective, atoms: Atoms, alpha: float, steps: int) -> tuple[Atoms, int]:
    """Up to `steps` of L-BFGS on all factors at once, and the number of evaluations that they took.

    The mass is written as the mean of the factors' cubed lengths, which is smooth and equals it at the best
    balance. A radius enters as an augmented Lagrangian around the multiplier `alpha`.
    """
    if not len(atoms):
        return atoms, 0
    design, start = objective.design, atoms.balanced()
    cuts = np.cumsum(design.shape)[:-1]
    fitted = design.measure(atoms)
    size = float(design.shares @ (design.values - fitted) ** 2) + alpha * atoms.mass + 1e-30
    stiffness = 0.0 if objective.alpha else 20 * float(design.shares @ fitted**2) / objective.radius**2
    curvature = 2 * np.vstack([design.curvature(start, mode) for mode in range(3)])
    curvature += alpha * np.cbrt(atoms.weights) + 1e-6 * curvature.mean(axis=0) + 1e-100
    units = np.sqrt(size / curvature)

    def factors_at(point: Floats) -> list[Floats]:
        return np.split(point.reshape(units.shape) * units, cuts)

    def evaluate(point: Floats) -> tuple[float, Floats]:
        factors = factors_at(point)
        lengths = np.sqrt([np.einsum("ir,ir->r", factor, factor) for factor in factors])
        mass = (lengths**3).sum() / 3
        price, penalty = alpha, alpha * mass
        if stiffness:
            excess = max(mass - objective.radius, -alpha / stiffness)
            price, penalty = alpha + stiffness * excess, (alpha + stiffness * excess / 2) * excess
        residuals = design.values - design.measure(Atoms(np.ones(len(atoms)), tuple(factors)))
        pull = design.pull(residuals)
        slopes = [price * lengths[mode] * factors[mode] - pull.contract(factors, mode) for mode in range(3)]
        return (design.shares @ residuals**2 + penalty) / size, (np.vstack(slopes) * units).ravel() / size

    options = {"maxiter": steps, "ftol": 1e-14, "gtol": 1e-9}
    result = minimize(
        evaluate, (np.vstack(start) / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return Atoms.of(factors_at(result.x)), result.nfev
