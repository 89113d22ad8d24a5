"""How a tensor is measured: at some cells, at all of them, or by inner products with other tensors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.solver import solve_rows
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.inference.start import graph_start
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.sos.atoms import Atoms, khatri_rao
from tenfill.sos.compression import along_modes
from tenfill.sos.tensors import DenseTensor, Pattern, SparseTensor, Tensor, other_modes, peaks

Model = Atoms | Floats


class Design(ABC):
    """A linear map to n measurements, and the loss `floor + shares @ (values - measurements) ** 2`.

    `values` and `shares` are (n,). The values are of about unit size.
    """

    shape: tuple[int, ...]
    values: Floats
    shares: Floats
    floor = 0.0
    proximal_seconds = 0.0  # about what the first call of `proximal` adds

    @abstractmethod
    def measure(self, model: Model) -> Floats:
        """The measurements of a tensor, given as atoms or whole: (n,)."""

    @abstractmethod
    def adjoint(self, amounts: Floats) -> Tensor:
        """The sum of the measuring tensors, each times its amount."""

    @abstractmethod
    def gram(self, atoms: Atoms) -> Floats:
        """The inner products of the unit atoms' measurements, weighted by the shares: (rank, rank)."""

    @abstractmethod
    def work(self, rank: int) -> float:
        """About how many nanoseconds the loss and its gradient take."""

    def proximal(self, target: Floats, stiffness: float) -> Floats:
        """The whole tensor that minimises the loss plus stiffness / 2 * |. - target|^2."""
        shares, pull = (self.adjoint(amounts).dense() for amounts in (self.shares, self.shares * self.values))
        return (2 * pull + stiffness * target) / (2 * shares + stiffness)

    def curvature(self, factors: Sequence[Floats], mode: int) -> Floats:
        """About half the loss's second derivative by each entry of one factor."""
        return self.adjoint(self.shares).contract([factor**2 for factor in factors], mode)

    def first_atoms(self, rank: int, rng: np.random.Generator) -> Atoms:
        """Up to `rank` atoms from a spectral start, which power iteration from random points would miss."""
        pull = self.pull(self.values)
        bases = [np.linalg.svd(pull.unfolding(mode), full_matrices=False)[0][:, :4] for mode in range(3)]
        core = DenseTensor(along_modes(pull.dense(), [basis.T for basis in bases]))
        found = peaks(core, rank, 10, rng).distinct(0.5)
        return Atoms(np.zeros(len(found)), tuple(map(np.matmul, bases, found.factors)))

    def sweep(self, atoms: Atoms, alpha: float, count: int) -> Atoms | None:
        """The atoms after `count` passes of alternating least squares, or None if that is not offered."""
        return None

    def reweighted(self, weights: Floats) -> "Design":
        """With the shares multiplied by `weights`, (n,). Only a design of cells takes any but ones."""
        return self

    def loss(self, residuals: Floats) -> float:
        """The mean squared error, given the values less the measurements."""
        return self.floor + float(self.shares @ residuals**2)

    def pull(self, residuals: Floats) -> Tensor:
        """The negative gradient of the loss."""
        return self.adjoint(2 * self.shares * residuals)


class Completion(Design):
    """Distinct cells. A cell's repeats are merged into their mean, and their scatter into `floor`."""

    def __init__(self, pattern: Pattern, values: Floats, shares: Floats, floor: float = 0.0) -> None:
        self.pattern, self.shape = pattern, pattern.shape
        self.values, self.shares, self.floor = values, shares, floor

    @staticmethod
    def of(coords: Ints, values: Floats, shares: Floats, shape: tuple[int, ...]) -> "Completion":
        """From cells, (n, 3), that may repeat."""
        pattern, positions = Pattern.of(coords, shape)
        totals = np.bincount(positions, shares).astype(float)
        means = np.bincount(positions, shares * values) / totals
        return Completion(pattern, means, totals, float(shares @ (values - means[positions]) ** 2))

    def reweighted(self, weights: Floats) -> "Completion":
        return Completion(self.pattern, self.values, self.shares * weights)

    def measure(self, model: Model) -> Floats:
        return entries(whole(model) if self.pattern.is_dense_at(len(model)) else model, self.pattern.coords)

    def adjoint(self, amounts: Floats) -> Tensor:
        return SparseTensor(self.pattern, amounts)

    def gram(self, atoms: Atoms) -> Floats:
        def part(rows: slice) -> Floats:
            columns = np.sqrt(self.shares[rows, None]) * np.ones(len(atoms))
            for factor, labels in zip(atoms.factors, self.pattern.coords[rows].T, strict=True):
                columns *= factor.take(labels, axis=0)
            return columns.T @ columns

        atoms = Atoms(atoms.weights, tuple(map(np.ascontiguousarray, atoms.factors)))
        return np.sum(parallel_map(part, chunks(len(self.values), 1 << 12)), axis=0)

    def work(self, rank: int) -> float:
        count = prod(self.shape) / 5 if self.pattern.is_dense_at(rank) else len(self.values)
        return count * (20 + rank / 2) + 50 * sum(self.shape) * rank

    @cached_property
    def _layout(self) -> Layout:
        weights = None if np.ptp(self.shares) == 0 else self.shares / self.shares.mean()
        return Layout.of(
            LocalDataset(Observations(self.pattern.coords, self.values, self.shape, weights)), np.float64
        )

    def first_atoms(self, rank: int, rng: np.random.Generator) -> Atoms:
        return Atoms.of(graph_start(self._layout, rank, rng).matrices)

    def sweep(self, atoms: Atoms, alpha: float, count: int) -> Atoms:
        factors = Factors.of(atoms.balanced())
        for _ in range(count):
            for mode in range(3):
                # |a| <= (|a|^2 / |a_now| + |a_now|) / 2, so this ridge cannot raise the objective.
                norms = np.maximum(factors.norms, 1e-20)
                ridge = alpha / self.shares.mean() * norms[other_modes(mode)].prod(axis=0) / (2 * norms[mode])
                solve_rows(self._layout, factors, mode, ridge)
            factors.balance()
        return Atoms.of(factors.matrices)


class Whole(Design):
    """Every cell, once."""

    def __init__(self, tensor: Floats) -> None:
        self.shape, self.values = tensor.shape, tensor.ravel()
        self.shares = np.full(tensor.size, 1 / tensor.size)

    def measure(self, model: Model) -> Floats:
        return whole(model).ravel()

    def adjoint(self, amounts: Floats) -> Tensor:
        return DenseTensor(amounts.reshape(self.shape))

    def gram(self, atoms: Atoms) -> Floats:
        return atoms.overlaps(atoms) / len(self.values)

    def work(self, rank: int) -> float:
        return len(self.values) * (4 + rank / 4) + 50 * sum(self.shape) * rank


class Sensing(Design):
    """Inner products with `gain` times the tensors in `sensors`, (n, d1, d2, d3), of about unit entries."""

    def __init__(self, sensors: Floats, gain: float, values: Floats, shares: Floats) -> None:
        self.shape, self.values, self.shares = sensors.shape[1:], values, shares
        self._sensors, self._gain = sensors.reshape(len(sensors), -1), gain
        self.proximal_seconds = 3e-10 * sensors.size * min(self._sensors.shape)
        self._tasks = chunks(len(sensors), max(64, (1 << 22) // prod(self.shape)))

    def measure(self, model: Model) -> Floats:
        flat = self._gain * whole(model).ravel()
        return np.concatenate(parallel_map(lambda rows: self._sensors[rows] @ flat, self._tasks))

    def adjoint(self, amounts: Floats) -> Tensor:
        parts = parallel_map(lambda rows: self._gain * amounts[rows] @ self._sensors[rows], self._tasks)
        return DenseTensor(np.sum(parts, axis=0).reshape(self.shape))

    def gram(self, atoms: Atoms) -> Floats:
        first, second, third = atoms.factors
        pairs = self._gain * khatri_rao(second, third)

        def part(rows: slice) -> Floats:
            slices = (self._sensors[rows].reshape(-1, len(pairs)) @ pairs).reshape(-1, *first.shape)
            columns = np.einsum("nir,ir->nr", slices, first) * np.sqrt(self.shares[rows, None])
            return columns.T @ columns

        return np.sum(parallel_map(part, self._tasks), axis=0)

    def work(self, rank: int) -> float:
        return self._sensors.size / 2 + prod(self.shape) * rank / 4 + 50 * sum(self.shape) * rank

    def curvature(self, factors: Sequence[Floats], mode: int) -> Floats:
        squares = np.prod([(factors[other] ** 2).sum(axis=0) for other in other_modes(mode)], axis=0)
        return np.broadcast_to(squares, factors[mode].shape)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        """The loss's nonzero curvatures, their directions as rows, and its pull at zero."""
        weighted = self._sensors * (self._gain * np.sqrt(2 * self.shares[:, None]))
        _, singular, directions = np.linalg.svd(weighted, full_matrices=False)
        return singular**2, directions, self.pull(self.values).values

    def proximal(self, target: Floats, stiffness: float) -> Floats:
        curvatures, directions, pull = self._spectrum
        step = (directions @ pull - curvatures * (directions @ target.ravel())) / (curvatures + stiffness)
        return target + (step @ directions).reshape(self.shape)


def entries(model: Model, coords: Ints) -> Floats:
    """A tensor's entries at the cells `coords`, (n, 3)."""
    return model.at(coords) if isinstance(model, Atoms) else model[tuple(coords.T)]


def whole(model: Model) -> Floats:
    """A tensor as an array."""
    return model.dense() if isinstance(model, Atoms) else model
