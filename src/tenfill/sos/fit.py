"""Fitting the sum-of-squares estimator, with a certificate."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats
from tenfill.sos.atoms import Atoms
from tenfill.sos.box import descend_in_box
from tenfill.sos.descent import EXACT
from tenfill.sos.designs import Model
from tenfill.sos.objective import Objective
from tenfill.sos.proof import injective_bound
from tenfill.sos.results import Certificate, Proof
from tenfill.sos.routes import Search, close_gap
from tenfill.sos.splitting import Witness
from tenfill.sos.tensors import peaks


@dataclass(frozen=True)
class Fit:
    """A feasible tensor and its certificate. It has `converged` if it is optimal, or no atom improves it."""

    model: Model
    certificate: Certificate
    converged: bool


def certified_fit(
    objective: Objective, start: Atoms, degree: int, solver: str, rng: np.random.Generator
) -> Fit:
    """Minimise `objective` under the nuclear norm of this degree. The factored route begins at `start`."""
    search = _FitSearch(objective, start, rng)
    close_gap(search, degree, solver)
    lower = min(search.lower, search.upper)
    certificate = Certificate(
        search.upper, lower, search.gap, search.mass, degree, search.route, search.proof
    )
    return Fit(search.model, certificate, search.settled or certificate.status == "optimal")


class _FitSearch(Search):
    def __init__(self, objective: Objective, start: Atoms, rng: np.random.Generator) -> None:
        self.objective, self.design, self.start, self.rng = objective, objective.design, start, rng
        self.shape = self.design.shape
        self.model: Model = Atoms.none(self.shape)
        self.mass, self.settled = 0.0, False
        self.lower, self.upper = self.design.floor, self.design.loss(self.design.values)
        self.proof: Proof = "dense"

    @property
    def gap(self) -> float:
        return self.objective.gap(self.lower, self.upper)

    def factored(self) -> None:
        boxed = descend_in_box(self.objective, self.start, EXACT, self.rng)
        descent = boxed.descent
        atoms = descent.atoms.scaled(boxed.shrink)
        self._offer_model(atoms, atoms.mass)
        self.settled = descent.apparent_gap < 1e-2
        # Away from a stationary point no proof can close the gap, so none is worth a long wait.
        stationary = self.settled and not descent.full
        maxima = peaks(boxed.pull, 0, 1, self.rng, descent.atoms) if stationary else Atoms.none(self.shape)
        bound = injective_bound(boxed.pull, maxima, self.rng, thorough=stationary)
        self._offer_bound(descent.residuals, bound.value, boxed.multipliers, bound.proof)

    def proximal(self, mass: float, tensor: Floats, p: float, q: float) -> tuple[float, Floats]:
        alpha, bound = self.objective.alpha, self.objective.max_abs
        # Mass can always be added without a change in the tensor, so the radius is met with equality.
        return mass - alpha / p if alpha else self.objective.radius, self.design.proximal(tensor, q).clip(
            -bound, bound
        )

    def use_primal(self, witness: Witness) -> None:
        mass = min(witness.mass, self.objective.radius)
        self._offer_model(witness.tensor * (mass / witness.mass if mass else 0.0), mass)

    def use_dual(self, witness: Witness) -> None:
        residuals = self.design.values - self.design.measure(witness.tensor)
        # The pull and the proved dual differ by the box's multipliers, and elsewhere by rounding.
        difference = np.abs(self.design.pull(residuals).dense() - witness.dual)
        held = np.abs(witness.tensor) >= self.objective.max_abs
        dual_norm = witness.dual_norm + float(np.linalg.norm(difference[~held]))
        self._offer_bound(residuals, dual_norm, float(difference[held].sum()), "moments")

    def _offer_model(self, model: Model, mass: float) -> None:
        value = self.objective.value(self.design.values - self.design.measure(model), mass)
        if value < self.upper:
            self.model, self.mass, self.upper = model, mass, value

    def _offer_bound(self, residuals: Floats, dual_norm: float, multipliers: float, proof: Proof) -> None:
        bound = self.objective.lower_bound(residuals, dual_norm, multipliers)
        if bound > self.lower:
            self.lower, self.proof = bound, proof
