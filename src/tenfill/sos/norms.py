"""The sum-of-squares injective and nuclear norms, between verified bounds."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from tenfill.arrays import Floats
from tenfill.runtime.threads import using_threads
from tenfill.sos.atoms import Atoms
from tenfill.sos.compression import Compression
from tenfill.sos.descent import EXACT, descend
from tenfill.sos.designs import Model, Whole, whole
from tenfill.sos.eigenvalue import ROUNDING
from tenfill.sos.inputs import read_tensor
from tenfill.sos.objective import Objective
from tenfill.sos.proof import FURTHER_WORK, injective_bound
from tenfill.sos.results import TARGET_GAP, NormResult, Proof, relative_gap
from tenfill.sos.routes import Search, check_settings, close_gap
from tenfill.sos.splitting import Witness
from tenfill.sos.tensors import DenseTensor, SparseTensor, Tensor, other_modes, peaks, slice_mass

_MAX_DECOMPOSED_CELLS = 2**22
_MULTIPLIER_ROUNDS = 14


def injective_norm(
    tensor: Any, degree: int = 6, *, solver: str = "auto", random_state: Any = 0, n_jobs: int | None = None
) -> NormResult:
    """The largest pseudo-expectation of <tensor, x (x) y (x) z> over unit x, y and z.

    `tensor` is a three-way array, dense or a SciPy `coo_array`. `degree` is even and at least 4.
    `solver` is "sdp" for the full moment program, "factored" for the bounds that reach any size, or
    "auto" for the second and then, if the gap is open and the program is small enough, the first.
    """
    return _norm(_Injective, tensor, degree, solver, random_state, n_jobs)


def nuclear_norm(
    tensor: Any, degree: int = 6, *, solver: str = "auto", random_state: Any = 0, n_jobs: int | None = None
) -> NormResult:
    """The least mass of a pseudodistribution whose third moment is `tensor`: the dual of `injective_norm`.

    The parameters are those of `injective_norm`.
    """
    return _norm(_Nuclear, tensor, degree, solver, random_state, n_jobs)


def _norm(
    kind: type["_NormSearch"], given: Any, degree: int, solver: str, random_state: Any, n_jobs: int | None
) -> NormResult:
    check_settings(degree, solver)
    tensor, scale = read_tensor(given)
    rng = np.random.default_rng(random_state)
    with using_threads(n_jobs):
        compression = Compression.of(tensor.dense()) if scale and isinstance(tensor, DenseTensor) else None
        search = kind(DenseTensor(compression.core) if compression else tensor, rng)
        if scale:
            close_gap(search, int(degree), solver)
        lower, upper, dual = search.lower * (1 - ROUNDING), search.upper * (1 + ROUNDING), search.dual
        if isinstance(tensor, DenseTensor):
            dual = compression.expand(whole(dual)) if compression else whole(dual)
        if compression and compression.rest is not None:
            upper += kind.crude_bound(DenseTensor(compression.rest))
    gap = relative_gap(lower, upper)
    return NormResult(lower * scale, upper * scale, gap, dual, int(degree), search.route, search.proof)


class _NormSearch(Search):
    """`dual` lies in the unit ball of the dual norm, and its inner product with the tensor is `lower`."""

    def __init__(self, tensor: Tensor, rng: np.random.Generator) -> None:
        self.tensor, self.shape, self.rng = tensor, tensor.shape, rng
        self.lower, self.upper = 0.0, self.crude_bound(tensor)
        self.dual: Model | sparse.coo_array = Atoms.none(self.shape)
        self.proof: Proof = "dense"

    @staticmethod
    @abstractmethod
    def crude_bound(tensor: Tensor) -> float:
        """An upper bound on the norm that costs next to nothing."""

    @property
    def gap(self) -> float:
        return relative_gap(self.lower, self.upper)

    def _offer_dual(self, direction: Floats, size: float) -> bool:
        """Try a dense tensor whose dual norm is at most `size`, and say whether it was the best so far."""
        product = float(direction.ravel() @ self.tensor.values)
        if better := size > 0 and product > self.lower * size:
            self.lower, self.dual = product / size, direction / size
        return better


class _Injective(_NormSearch):
    @staticmethod
    def crude_bound(tensor: Tensor) -> float:
        return float(np.linalg.norm(tensor.values))

    def factored(self) -> None:
        steps = int(np.clip(2e8 / len(self.tensor.values), 15, 300))
        found = peaks(self.tensor, 32, steps, self.rng)
        found = peaks(self.tensor, 0, 4 * steps, self.rng, found.distinct(0.99).select(slice(8)))
        self.lower, self.dual = float(found.weights[0]), replace(found.select(slice(1)), weights=np.ones(1))
        highest = found.select(found.weights > self.lower * (1 - TARGET_GAP)).distinct(0.99)
        bound = injective_bound(self.tensor, highest, self.rng)
        self.upper, self.proof = bound.value, bound.proof

    def proximal(self, mass: float, tensor: Floats, p: float, q: float) -> tuple[float, Floats]:
        return 1.0, tensor + self.tensor.dense() / (q * self.crude_bound(self.tensor))

    def use_primal(self, witness: Witness) -> None:
        self._offer_dual(witness.tensor, witness.mass)

    def use_dual(self, witness: Witness) -> None:
        size = self.crude_bound(self.tensor)
        upper = size * witness.dual_norm + float(np.linalg.norm(self.tensor.dense() - size * witness.dual))
        if upper < self.upper:
            self.upper, self.proof = upper, "moments"


class _Nuclear(_NormSearch):
    @staticmethod
    def crude_bound(tensor: Tensor) -> float:
        """The mass of the slices' singular value decompositions or, for a sparse tensor, of its fibres."""
        if isinstance(tensor, SparseTensor):
            return min(float(np.sqrt((tensor.unfolding(mode) ** 2).sum(axis=0)).sum()) for mode in range(3))
        return slice_mass(tensor.dense())

    def factored(self) -> None:
        tensor = self.tensor
        if isinstance(tensor, SparseTensor):
            bound = injective_bound(tensor, Atoms.none(self.shape), self.rng)
            self.lower, self.proof = float(tensor.values @ tensor.values) / bound.value, bound.proof
            self.dual = sparse.coo_array((tensor.values / bound.value, tensor.pattern.coords.T), self.shape)
            return
        self._offer_unfolding()
        if self.gap > TARGET_GAP and tensor.values.size <= _MAX_DECOMPOSED_CELLS:
            self._decompose()
        if self.gap > 0.1:
            self._offer_proved(tensor, Atoms.none(self.shape))

    def _offer_unfolding(self) -> None:
        """An unfolding's polar factor has injective norm at most 1. For a matrix, that settles it."""
        mode = int(np.argmax(self.shape))
        left, _, right = np.linalg.svd(self.tensor.unfolding(mode), full_matrices=False)
        others = [self.shape[other] for other in other_modes(mode)]
        self._offer_dual(np.moveaxis((left @ right).reshape(-1, *others), 0, mode), 1.0)

    def _decompose(self) -> None:
        """The method of multipliers on "atoms = tensor": each round is a penalised fit to a shifted one."""
        target, atoms = self.tensor.dense(), Atoms.none(self.shape)
        alpha = 0.1 * peaks(self.tensor, 8, 8, self.rng).weights[0] / target.size
        shift = np.zeros(self.shape)
        for done in range(_MULTIPLIER_ROUNDS):
            design = Whole(target + shift)
            effort = replace(EXACT, rounds=6 if done else 16, seconds=0.2 if done else 3)
            descent = descend(Objective(design, alpha), atoms, effort, self.rng)
            atoms, pull = descent.atoms, design.pull(descent.residuals)
            missed = self.crude_bound(DenseTensor(target - atoms.dense()))
            self.upper = min(self.upper, atoms.mass + missed)
            if descent.full or missed <= TARGET_GAP / 10 * atoms.mass:
                break
            alpha, shift = alpha / 2, descent.residuals.reshape(self.shape) / 2
        self._offer_proved(
            pull, Atoms.none(self.shape) if descent.full else peaks(pull, 0, 1, self.rng, atoms)
        )

    def _offer_proved(self, direction: Tensor, maxima: Atoms) -> None:
        bound = injective_bound(direction, maxima, self.rng, FURTHER_WORK)
        if self._offer_dual(direction.dense(), bound.value):
            self.proof = bound.proof

    def proximal(self, mass: float, tensor: Floats, p: float, q: float) -> tuple[float, Floats]:
        return mass - 1 / p, self.tensor.dense() / np.linalg.norm(self.tensor.values)

    def use_primal(self, witness: Witness) -> None:
        self.upper = min(self.upper, witness.mass * float(np.linalg.norm(self.tensor.values)))

    def use_dual(self, witness: Witness) -> None:
        if self._offer_dual(witness.dual, witness.dual_norm):
            self.proof = "moments"
