"""Dual points for a problem whose own residuals prove little, taken from fits under higher penalties.

A lower bound scales the residuals until their pull has a proved norm of at most the penalty. That gives
away the pull on the fitted atoms along with that of the noise. A fit under a higher penalty, a rung, has
a stronger pull on its atoms and the same on the noise, so scaling costs less. The best rung lies where
the atoms' pull just clears the rest of the spectrum. Weights lower that rest, by damping the labels and
fibres that set its edge. Any residuals give a true bound, so all of this is only a search.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.runtime.progress import advance
from tenfill.sos.atoms import Atoms
from tenfill.sos.descent import EXACT, ROUGH, Descent, descend, max_rank, move
from tenfill.sos.designs import Completion, Design
from tenfill.sos.eigenvalue import Bound
from tenfill.sos.objective import Objective
from tenfill.sos.proof import QUICK_WORK, injective_bound, spectral_edge
from tenfill.sos.tensors import Tensor, peaks

_MAX_RUNGS = 5
_EVENNESS = 3  # A label's weight falls as this power of its energy.
_HEAVY = 0.4  # A fibre with this share of the squared edge has its weight halved.


@dataclass(frozen=True)
class _Rung:
    """`atoms` fit the design under the penalty `alpha`, with the shares multiplied by `weights`, (n,)."""

    design: Design
    weights: Floats
    alpha: float
    atoms: Atoms

    @property
    def objective(self) -> Objective:
        return Objective(self.design.reweighted(self.weights), self.alpha)

    def dual(self, rng: np.random.Generator) -> tuple[Floats, Tensor, Atoms]:
        """The weighted residuals, their pull, and its maxima."""
        residuals = self.weights * (self.design.values - self.design.measure(self.atoms))
        pull = self.design.pull(residuals)
        return residuals, pull, peaks(pull, 0, 1, rng, self.atoms)


def climb(
    objective: Objective, descent: Descent, height: float, to_beat: float, rng: np.random.Generator
) -> Iterator[tuple[Floats, Bound]]:
    """Residuals and a bound on their pull's norm, from rungs that promise a lower bound over `to_beat`.

    `descent` fits `objective`, and `height` is the one that `spectral_edge` gives for its pull.
    """
    design, seed, most = objective.design, rng.integers(2**32), max_rank(objective) // 2
    # Where the penalty clears the edge already, only a few heavy labels and fibres can be in the way.
    clear = height <= descent.alpha and not descent.full
    largest = descent.atoms.select(np.argsort(-descent.atoms.weights)[: None if clear else most])
    rung, best = _Rung(design, np.ones(len(design.values)), max(height, descent.alpha), largest), None
    damping = _Damping(design, 1.5 if clear else 0.85) if isinstance(design, Completion) else None
    for done in range(_MAX_RUNGS):
        advance("Seeking a dual point", done / _MAX_RUNGS)
        rung = replace(rung, atoms=descend(rung.objective, rung.atoms, replace(ROUGH, rounds=1), rng).atoms)
        if damping:
            for _ in range(3):
                rung = replace(rung, weights=damping.weights(rung))
                rung = replace(rung, atoms=move(rung.objective, rung.atoms, rung.alpha, 12)[0])
        if clear:
            best = rung
            break
        residuals, pull, maxima = rung.dual(rng)
        # One start for every rung, so that the guesses differ by the rungs alone.
        height = max(spectral_edge(pull, maxima, np.random.default_rng(seed))[1], descent.alpha)
        if height == np.inf or (done > 1 and len(maxima) > most):  # too many atoms for a proof to meet
            break
        promise = objective.lower_bound(residuals, max(height, maxima.weights.max(initial=0)))
        step = height / rung.alpha - 1
        rung = replace(rung, alpha=height * (1 + np.clip(step, -0.2, 0.2) / 4))
        if promise > to_beat and len(maxima) <= most:
            to_beat, best = promise, rung
        if done > 1 and abs(step) < 0.01:
            break
    for _ in range(2):  # If the edge was higher than it seemed, the proof has now measured it.
        if best is None:
            return
        fitted = descend(best.objective, best.atoms, replace(EXACT, rounds=2, steps=60), rng).atoms
        residuals, pull, maxima = replace(best, atoms=fitted).dual(rng)
        bound = injective_bound(pull, maxima, rng, further=QUICK_WORK)
        yield residuals, bound
        missed = 1.001 < bound.value / best.alpha < 1.05
        best = replace(best, alpha=1.005 * bound.value, atoms=fitted) if missed else None


class _Damping:
    """Weights that lower the pull's energy on its heaviest fibres, and even it out among the labels.

    Labels with less than `light` times the typical energy are treated alike.
    """

    def __init__(self, design: Completion, light: float) -> None:
        self._groups = [*(design.pattern.fibres(mode)[1] for mode in range(3)), *design.pattern.coords.T]
        self._light = light
        self._gains = [np.ones(groups.max() + 1) for groups in self._groups]

    def weights(self, rung: _Rung) -> Floats:
        """One step towards them. They leave the pull's total energy as it is."""
        design, weights = rung.design, rung.weights.copy()
        squares = (2 * design.shares * (design.values - design.measure(rung.atoms)) / rung.alpha) ** 2 + 1e-50
        for kind, (groups, gains) in enumerate(zip(self._groups, self._gains, strict=True)):
            energies = np.bincount(groups, squares * weights**2)
            if kind >= 3:  # A label, beside the label of a typical unit of energy.
                typical = energies @ energies / energies.sum()
                excess, power = np.maximum(energies / typical, self._light), _EVENNESS
            else:  # A fibre, whose energy is a diagonal entry in a spectrum that ends near 1.
                excess, power = 1 + (energies / _HEAVY) ** 2, 1
            change = (excess**power * gains) ** (-1 / (1 + 1.5 * power))
            gains *= change
            weights *= change[groups]
        return weights * np.sqrt(squares.sum() / (squares @ weights**2))
