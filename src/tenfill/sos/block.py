"""The one-block relaxation: a part of the degree-4 program that reaches far larger tensors.

Unfold T along its longest mode to p x N. The moments of x and y (x) z make [[X, T], [T', W]] positive
semidefinite, with the mass as the trace of X and of W, and W is its own partial transpose W^G, where
W^G[(j, k), (j', k')] = W[(j, k'), (j', k)]. Only that much is asked here. On the dual side, the largest
eigenvalue of G'G + D - D^G bounds the squared injective norm of G, for every symmetric D.

Douglas-Rachford splitting moves G and D together, in single precision. No iterate is trusted: the
bounds are proved apart, in double precision.
"""

import itertools
from collections.abc import Iterator
from math import prod

import numpy as np
from scipy import linalg

from tenfill.arrays import Floats
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.sos.atoms import Atoms, khatri_rao
from tenfill.sos.eigenvalue import ROUNDING, cholesky_bound
from tenfill.sos.splitting import ProximalStep, Witness
from tenfill.sos.tensors import DenseTensor, other_modes

_MAX_ORDER = 10_500  # of the block, which takes about 30 bytes an entry
_RELAXATION = 1.6
_STEPS_A_PROOF = 5
USUAL_PROOFS = 3  # in `block_seconds`


def block_seconds(shape: tuple[int, ...]) -> float:
    """About the time that one core takes to reach a first useful bound; infinite if it is too large."""
    columns = prod(shape) // max(shape)
    order = max(shape) + columns
    return 1e-9 * order**2 * min(order, 4 * columns + 300) if order <= _MAX_ORDER else np.inf


class OneBlock:
    """The iteration, begun at a fit `start` where the loss has the negative gradient `pull`.

    `price` is about the penalty on the mass, and `size` about the solution's Frobenius norm. The iterate's
    positive part holds the moments, and its negative part the multipliers.
    """

    def __init__(self, start: Atoms, pull: Floats, price: float, size: float) -> None:
        self._mode = int(np.argmax(start.shape))
        first, second, third = (start.factors[mode] for mode in (self._mode, *other_modes(self._mode)))
        self._shape = len(first), len(second), len(third)
        rows, columns = len(first), len(second) * len(third)
        self._corner, self._price = np.s_[:rows, rows:], price
        # The block holds c X and W / c, so the mass is the inner product of its diagonal with `_masses`.
        balance = 2 * np.sqrt(rows / columns)
        self._masses = np.repeat([1 / balance, balance], [rows, columns]) / 2
        self._stiffness = float(price * np.sqrt(columns) / size)

        root = np.vstack([first * balance, khatri_rao(second, third)]) * np.sqrt(start.weights / balance)
        root = root.astype(np.float32)
        self._point = _product(root, root.T)
        pull = pull * price / max(price, np.abs(pull).max())  # No entry of a dual point passes the price.
        self._point[self._corner] += self._unfolded(pull) / (2 * self._stiffness)
        self._point.T[self._corner] = self._point[self._corner]
        _diagonal(self._point)[:] -= price / self._stiffness * self._masses
        self._spare = 3 * min(rows, columns)
        side = np.eye(len(root), min(rows, columns), 0 if rows <= columns else -rows, np.float32)
        self._basis = linalg.qr(np.hstack([root, side]), mode="economic")[0]

    def witnesses(self, proximal: ProximalStep) -> Iterator[Witness]:
        """Iterate without end on the problem that `proximal` describes, with a proof every few steps."""
        point, masses = self._point, self._masses
        for count in itertools.count(1):
            root = self._positive_root()
            block = _product(root, root.T)
            point -= block  # the negative part
            if count % _STEPS_A_PROOF == 1 and count > 1:
                self._soften(root)
            block -= point  # the reflection
            target_mass, weight = _diagonal(block) @ masses, self._stiffness / (masses @ masses)
            target = np.moveaxis(block[self._corner].astype(float).reshape(self._shape), 0, self._mode)
            mass, tensor = proximal(target_mass, target, weight, 2 * self._stiffness)
            self._price, dual = weight * (target_mass - mass), 2 * self._stiffness * (tensor - target)
            dual_norm = None if count % _STEPS_A_PROOF else self._injective_bound(dual)

            point *= 2 - _RELAXATION
            point += (1 - _RELAXATION) * block
            pairs = self._pairs(block)
            pairs[:] = (pairs + pairs.swapaxes(1, 3)) / 2
            block[self._corner] = block.T[self._corner] = self._unfolded(tensor)
            _diagonal(block)[:] -= self._price / self._stiffness * masses
            point += _RELAXATION * block
            if dual_norm is not None:
                yield Witness(tensor, self._mass_bound(block, tensor), dual, dual_norm)

    def _soften(self, root: Floats) -> None:
        """Lower the stiffness if a typical positive eigenvalue is over half a typical negative one."""
        if root.size and self._price > 0:
            ratio = np.median((root**2).sum(axis=0)) * self._stiffness / (self._price * self._masses[-1])
            change = float(np.clip(2 * ratio, 1, 2))
            self._point *= change
            self._stiffness /= change

    def _positive_root(self) -> Floats:
        """R for which R R' is about the iterate's positive part.

        That part's rank starts low, and gains about min(p, N) a step. So its eigenvectors are sought
        among the last ones and their images, by Rayleigh-Ritz.
        """
        point, basis = self._point, self._basis
        if 3 * basis.shape[1] > len(point):
            values, vectors = linalg.eigh(point, driver="evd", check_finite=False)
            basis = vectors[:, -((values > 0).sum() + self._spare) :]
        else:
            images = _product(point, basis)
            fresh = images
            for _ in range(2):  # Cholesky QR, which needs a second pass to be orthonormal.
                fresh = fresh - _product(basis, _product(basis.T, fresh))
                fresh /= np.linalg.norm(fresh, axis=0) + 1e-30
                lower = np.linalg.cholesky(_product(fresh.T, fresh) + 1e-4 * np.eye(fresh.shape[1]))
                fresh = _product(fresh, np.linalg.inv(lower).T.astype(np.float32))
            basis, images = np.hstack([basis, fresh]), np.hstack([images, _product(point, fresh)])
            values, vectors = linalg.eigh(_product(basis.T, images), driver="evd", check_finite=False)
            basis = _product(basis, vectors[:, -((values > 0).sum() + self._spare) :])
        self._basis, values = basis, values[-basis.shape[1] :]
        return basis[:, values > 0] * np.sqrt(values[values > 0])

    def _injective_bound(self, dual: Floats) -> float:
        """For G = `dual`, with D from the multipliers, which `_point` now holds."""
        matrix = self._unfolded(dual)
        free = self._pairs(self._point) * (self._price * self._stiffness / self._masses[-1] / 4)
        free += free.transpose(2, 3, 0, 1)
        operator = np.subtract(free, free.swapaxes(1, 3), dtype=float).reshape(matrix.shape[1], -1)
        del free
        operator += matrix.T @ matrix
        rounding = len(matrix) * np.finfo(float).eps * np.vdot(matrix, matrix)
        return float(np.sqrt(max(cholesky_bound(operator) + rounding, 0.0)))

    def _mass_bound(self, block: Floats, tensor: Floats) -> float:
        """A bound on the nuclear norm of `tensor`, where the relaxation is exact: if a mode has two labels.

        A positive W = W^G is then a sum of terms y y' (x) z z', and so the tensor is a sum of atoms.
        """
        if min(self._shape) > 2:
            return np.inf
        block = (block + block.T).astype(float) / -2
        block[self._corner] = block.T[self._corner] = -self._unfolded(tensor)
        diagonal = -_diagonal(block)
        traces = np.add.reduceat(diagonal + cholesky_bound(block), [0, self._shape[0]])
        return float(np.sqrt(traces.prod()) * (1 + ROUNDING))

    def _unfolded(self, tensor: Floats) -> Floats:
        return DenseTensor(tensor).unfolding(self._mode)

    def _pairs(self, block: Floats) -> Floats:
        """W, as a view with the axes (j, k, j', k')."""
        return block[self._shape[0] :, self._shape[0] :].reshape(2 * self._shape[1:])


def _diagonal(matrix: Floats) -> Floats:
    return np.einsum("ii->i", matrix)


def _product(left: Floats, right: Floats) -> Floats:
    out = np.empty((len(left), right.shape[1]), left.dtype)
    parallel_map(lambda rows: np.matmul(left[rows], right, out=out[rows]), chunks(len(left), 512))
    return out
