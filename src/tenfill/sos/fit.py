"""Fitting the sum-of-squares estimator, with a certificate."""

from dataclasses import dataclass, replace
from itertools import islice
from math import prod
from time import monotonic

import numpy as np

from tenfill.arrays import Floats
from tenfill.runtime.progress import advance
from tenfill.sos.atoms import Atoms
from tenfill.sos.block import USUAL_PROOFS, OneBlock, block_seconds
from tenfill.sos.box import descend_in_box
from tenfill.sos.descent import EXACT
from tenfill.sos.designs import Model, whole
from tenfill.sos.ladder import climb
from tenfill.sos.objective import Objective
from tenfill.sos.proof import FULL_WORK, QUICK_WORK, injective_bound, spectral_edge
from tenfill.sos.results import OPTIMAL_GAP, Certificate, Proof
from tenfill.sos.routes import Search, close_gap
from tenfill.sos.splitting import Witness
from tenfill.sos.tensors import peaks, slice_mass

# With no deadline, the one block is begun if it should take the first, and given work for the second.
_USUAL_SECONDS, _MOST_SECONDS = 20, 60
_MAX_PROOFS = 1000
_MAX_WHOLE_CELLS = 2**21


@dataclass(frozen=True)
class Fit:
    """A feasible tensor and its certificate. It has `converged` if it is optimal, or no atom improves it.

    `atoms` are those of the factored route, whether or not they are the `model`.
    """

    model: Model
    atoms: Atoms
    certificate: Certificate
    converged: bool


def certified_fit(
    objective: Objective, start: Atoms, degree: int, solver: str, deadline: float, rng: np.random.Generator
) -> Fit:
    """Minimise `objective` under the nuclear norm of this degree. The factored route begins at `start`."""
    search = _FitSearch(objective, start, rng)
    search.deadline = deadline if solver == "auto" else np.inf
    close_gap(search, degree, solver)
    if search.lower > search.upper:
        raise ArithmeticError(
            f"A lower bound, {search.lower!r}, passed the value of a feasible tensor, {search.upper!r}, so "
            "no certificate is given. This is a fault in tenfill; please report it."
        )
    certificate = Certificate(
        search.upper, search.lower, search.gap, search.mass, degree, search.route, search.proof
    )
    return Fit(search.model, search.atoms, certificate, bool(search.settled or search.gap < 1e-2))


class _FitSearch(Search):
    def __init__(self, objective: Objective, start: Atoms, rng: np.random.Generator) -> None:
        self.objective, self.design, self.atoms, self.rng = objective, objective.design, start, rng
        self.shape = self.design.shape
        self.model: Model = Atoms.none(self.shape)
        self.mass, self.settled = 0.0, False
        self.lower = objective.lower_bound(np.zeros_like(self.design.values), 0.0)
        self.upper = self.design.loss(self.design.values)
        self.proof: Proof = "dense"

    @property
    def gap(self) -> float:
        return self.objective.gap(self.lower, self.upper)

    def factored(self) -> None:
        boxed = descend_in_box(self.objective, self.atoms, replace(EXACT, wide=True), self.rng)
        self._boxed, descent = boxed, boxed.descent
        self.atoms = descent.atoms.scaled(boxed.shrink)
        self._offer_model(self.atoms, self.atoms.mass)
        self._offer_remainder()
        self.settled = descent.apparent_gap < 1e-2
        # No proof can close the gap away from a stationary point, or below the edge of the spectrum.
        stationary = self.settled and not descent.full
        maxima = peaks(boxed.pull, 0, 1, self.rng, descent.atoms) if stationary else Atoms.none(self.shape)
        edge, height = spectral_edge(boxed.pull, maxima, self.rng)
        # A very large proof is left to the ladder, which needs fewer steps but knows nothing of the box.
        hopeful = stationary and edge < 1.1 * descent.alpha
        work = QUICK_WORK if not hopeful else FULL_WORK if boxed.multipliers else FULL_WORK / 6
        bound = injective_bound(boxed.pull, maxima, self.rng, work, QUICK_WORK)
        self._offer_bound(descent.residuals, bound.value, boxed.multipliers, bound.proof)
        if self.gap > 10 * OPTIMAL_GAP and descent.alpha and edge < np.inf:
            for residuals, bound in climb(self.objective, descent, height, self.lower, self.rng):
                self._offer_bound(residuals, bound.value, 0.0, bound.proof)

    def one_block(self) -> None:
        descent, last = self._boxed.descent, monotonic()
        seconds = block_seconds(self.shape) + self.design.proximal_seconds
        aim, allowed, proofs = OPTIMAL_GAP, self.deadline - last, _MAX_PROOFS
        if self.deadline == np.inf:  # Nobody asked to wait, so a dearer block settles for a wider gap.
            aim, allowed = float(np.clip(seconds / 25, 0.005, 0.04)), _USUAL_SECONDS
            proofs = int(min(USUAL_PROOFS * _MOST_SECONDS / seconds, proofs))
        if self.gap <= aim or not descent.alpha or seconds > allowed:
            return
        size = np.hypot(np.linalg.norm(self.atoms.dense()), np.linalg.norm(descent.residuals))
        block = OneBlock(self.atoms, self._boxed.pull.dense(), descent.alpha, size)
        self.route, gaps = "block", []
        for witness in islice(block.witnesses(self.proximal), proofs):
            if witness.mass < np.inf:
                self.use_primal(witness)
            gaps.append(self.objective.gap(self._use_dual(witness, "dense"), self.upper))
            stalled = len(gaps) > 5 and min(gaps[:-2]) - min(gaps) < aim / 8
            last, took = monotonic(), monotonic() - last
            if self.gap <= aim or stalled or last + took > self.deadline:
                return
            advance("Solving the one block", min(aim / self.gap, 1))

    def proximal(self, mass: float, tensor: Floats, p: float, q: float) -> tuple[float, Floats]:
        alpha, bound = self.objective.alpha, self.objective.max_abs
        # Mass can always be added without a change in the tensor, so the radius is met with equality.
        mass = mass - alpha / p if alpha else self.objective.radius
        return mass, self.design.proximal(tensor, q).clip(-bound, bound)

    def use_primal(self, witness: Witness) -> None:
        mass = min(witness.mass, self.objective.radius)
        self._offer_model(witness.tensor * (mass / witness.mass if mass else 0.0), mass)

    def use_dual(self, witness: Witness) -> None:
        self._use_dual(witness, "moments")

    def _use_dual(self, witness: Witness, proof: Proof) -> float:
        residuals = self.design.values - self.design.measure(witness.tensor)
        # The pull and the proved dual differ by the box's multipliers, and elsewhere by rounding.
        difference = np.abs(self.design.pull(residuals).dense() - witness.dual)
        held = np.abs(witness.tensor) >= self.objective.max_abs
        dual_norm = witness.dual_norm + float(np.linalg.norm(difference[~held]))
        return self._offer_bound(residuals, dual_norm, float(difference[held].sum()), proof)

    def _offer_model(self, model: Model, mass: float) -> None:
        value = self.objective.value(self.design.values - self.design.measure(model), mass)
        if value < self.upper:
            self.model, self.mass, self.upper = model, mass, value

    def _offer_remainder(self) -> None:
        """The model with its errors removed, by a remainder that pays its slices' nuclear norms."""
        is_cheap = prod(self.shape) <= _MAX_WHOLE_CELLS and self.design.proximal_seconds < 1
        if self.gap > OPTIMAL_GAP and is_cheap:
            tensor, bound = whole(self.model), self.objective.max_abs
            exact = self.design.proximal(tensor, 1e-20 * self.design.shares.mean()).clip(-bound, bound)
            if (mass := self.mass + slice_mass(exact - tensor)) <= self.objective.radius:
                self._offer_model(exact, mass)

    def _offer_bound(self, residuals: Floats, dual_norm: float, multipliers: float, proof: Proof) -> float:
        bound = self.objective.lower_bound(residuals, dual_norm, multipliers)
        if bound > self.lower:
            self.lower, self.proof = bound, proof
        return bound
