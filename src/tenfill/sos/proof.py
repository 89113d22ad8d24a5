"""Degree-4 proofs that bound the injective norm of a tensor of any size.

For unit x, y, z, Cauchy-Schwarz gives <G, x (x) y (x) z>^2 <= <y z', M(y z')>, with M as in `slices`.
Any operator whose quadratic form vanishes on rank-one matrices may be added to M, and the largest
eigenvalue of the sum bounds the square of the norm. Three such operators are used: one cancels the
eigenvalue that a symmetric tensor has at the identity, one blends M with the unfolding's Gram matrix,
and one makes given maxima into eigenvectors.
"""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np
from scipy.linalg import orth
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, minres

from tenfill.arrays import Floats
from tenfill.runtime.progress import advance
from tenfill.sos.atoms import Atoms, khatri_rao
from tenfill.sos.eigenvalue import DENSE_ORDER, ROUNDING, Bound, dense_bound, estimate_largest, lanczos_bound
from tenfill.sos.slices import SliceSquares
from tenfill.sos.tensors import Tensor, other_modes

MatrixMap = Callable[[Floats], Floats]

_MAX_STEPS = 400
_USUAL_STEPS = 40
_MAX_ORDER = 2**24  # entries of the matrices that M acts on
_MAX_CORRECTION = 2**26  # entries of the matrices K, together
# In steps of `SliceSquares.work`, of which a core does about 2e9 a second.
FULL_WORK = 2e12  # for the proof that is most likely to be the best
FURTHER_WORK = 1e10  # for all others
QUICK_WORK = 1e9  # the same where another route is to follow


def injective_bound(
    tensor: Tensor,
    maxima: Atoms,
    rng: np.random.Generator,
    work: float = FULL_WORK,
    further: float = FURTHER_WORK,
) -> Bound:
    """An upper bound on the injective norm, valid at every degree from 4.

    `maxima` are believed to be the highest points, weighted by their heights. The bound meets them if
    they are right and the tensor is small elsewhere. The first proof may take this much
    `work`, and all others together `further`.
    """
    size = float(np.linalg.norm(tensor.values))
    if not size:
        return Bound(0.0, "dense")
    best = Bound(size**2 * (1 + ROUNDING), "dense")
    goal = maxima.weights.max(initial=0.0) ** 2 * (1 + 1e-6)
    for bound in _attempts(tensor, maxima, rng, work, further):
        best = min(best, bound)
        if best.value <= goal:
            break
    return Bound(float(np.sqrt(max(best.value, 0))), best.proof)


def spectral_edge(tensor: Tensor, maxima: Atoms, rng: np.random.Generator) -> tuple[float, float]:
    """Guesses at the least height of `maxima` that `injective_bound` could meet: at all, and quickly."""
    mode = int(np.argmax(tensor.shape))
    order = prod(tensor.shape) // tensor.shape[mode]
    if _is_too_large(order, len(maxima)):
        return np.inf, np.inf
    squares = SliceSquares.of(tensor, mode)
    operator, steps = _blended(squares), FURTHER_WORK / (squares.work + 20 * order)
    known = orth(khatri_rao(*(maxima.factors[other][:, : order - 1] for other in other_modes(mode)))).T
    apply, start = _on_vectors(operator, squares.shape), rng.standard_normal(order)
    square = estimate_largest(apply, start, known, int(np.clip(steps / 4, 1, 30)))
    # At x times a semicircle's edge, k steps gain a factor exp(k acosh(x)), and a proof needs about exp(25).
    margin = 1.004 * np.cosh(25 / np.clip(10 * steps, 25, _MAX_STEPS))
    return max(square, 0.0) ** 0.5, max(square * margin, 0.0) ** 0.5


def _is_too_large(order: int, rank: int) -> bool:
    return order > _MAX_ORDER or rank * order > _MAX_CORRECTION


def _on_vectors(operator: MatrixMap, shape: tuple[int, ...]) -> Callable[[Floats], Floats]:
    return lambda vector: operator(vector.reshape(shape)).ravel()


def _attempts(
    tensor: Tensor, maxima: Atoms, rng: np.random.Generator, allowed: float, spare: float
) -> Iterator[Bound]:
    """Bounds on the square of the norm, for as long as the work allows."""
    modes = sorted(range(3), key=lambda mode: -tensor.shape[mode])
    if min(tensor.shape) == 1:  # A matrix, for which the unfolding is exact.
        yield _unfolding_bound(tensor, modes[1], rng)
    for corrected in (True, False) if len(maxima) else (False,):
        for mode in modes:
            order = prod(tensor.shape) // tensor.shape[mode]
            rank = len(maxima) if corrected else 0
            if _is_too_large(order, rank) or order * _USUAL_STEPS * 30 > allowed:
                continue
            squares = SliceSquares.of(tensor, mode)
            work = squares.work + order * (20 + rank * (rank + 10))
            if work * _USUAL_STEPS + squares.work * rank > allowed:
                continue
            advance("Proving the bound", 0.0)
            dense = order <= DENSE_ORDER and order * squares.work <= FURTHER_WORK
            yield _slice_bound(squares, mode, maxima.select(slice(rank)), dense, rng)
            allowed = spare = spare - work * _USUAL_STEPS
    for mode in modes:
        yield _unfolding_bound(tensor, mode, rng)


def _unfolding_bound(tensor: Tensor, mode: int, rng: np.random.Generator) -> Bound:
    matrix = tensor.unfolding(mode)
    matrix = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    if matrix.shape[0] <= DENSE_ORDER:
        gram = matrix @ matrix.T
        return dense_bound(gram.toarray() if issparse(gram) else gram)  # type: ignore[union-attr]
    return lanczos_bound(lambda vector: matrix @ (vector @ matrix), matrix.shape[0], _MAX_STEPS, rng)


def _slice_bound(
    squares: SliceSquares, mode: int, maxima: Atoms, dense: bool, rng: np.random.Generator
) -> Bound:
    operator = _blended(squares)
    order, leading, allowance = prod(squares.shape), None, 0.0
    if len(maxima):
        left, right = (maxima.factors[other] for other in other_modes(mode))
        points = left.T[:, :, None] * right.T[:, None]
        images = np.array([operator(point) for point in points])
        correction = _Correction.fitted(left, right, maxima.weights[:, None, None] ** 2 * points - images)
        operator, allowance = correction.added_to(operator), correction.rounding
        leading = points.reshape(-1, order), (images + correction.at_points()).reshape(-1, order)
    apply = _on_vectors(operator, squares.shape)
    if dense:
        bound = dense_bound(np.array([apply(unit) for unit in np.eye(order)]))
    else:
        steps = int(np.clip(FULL_WORK / 10 / (squares.work + 20 * order), 60, _MAX_STEPS))
        bound = lanczos_bound(apply, order, steps, rng, leading)
    return Bound(bound.value + allowance, bound.proof)


def _blended(squares: SliceSquares) -> MatrixMap:
    """(1 - t) M + t G'G, for the unfolding G. The share t keeps the slices' eigenvalues in the bulk."""
    unfolding = squares.unfolding
    energies = (unfolding**2).sum(axis=1)
    crosswise = _without_identity(squares, energies.sum())
    share = min(np.linalg.norm(energies / (energies.max() or 1)) / np.sqrt(unfolding.shape[1]) * 0.6, 0.5)

    def apply(matrix: Floats) -> Floats:
        spread = (share * (unfolding @ matrix.ravel())) @ unfolding
        return (1 - share) * crosswise(matrix) + spread.reshape(matrix.shape)

    return apply


def _without_identity(squares: SliceSquares, energy: float) -> MatrixMap:
    """M, less t (tr(V) I - V') if the slices are nearly symmetric. `energy` is their sum of squares."""
    rows, columns = squares.shape
    if rows != columns or (symmetry := squares.symmetry()) < energy / 2:
        return squares
    identity = np.eye(rows)
    return lambda matrix: squares(matrix) - symmetry / rows**2 * (np.trace(matrix) * identity - matrix.T)


class _Correction:
    """Z(V) = sum_l E_l <K_l, V> + K_l <E_l, V> - E_l V' K_l - K_l V' E_l, where E_l = v_l w_l'.

    `left` and `right` hold the unit vectors v_l and w_l as columns, and `matrices` is K, (rank, rows,
    columns). The quadratic form of Z is zero on rank-one matrices, whatever K is.
    """

    def __init__(self, left: Floats, right: Floats, matrices: Floats) -> None:
        self.left, self.right, self.matrices = left, right, matrices

    @staticmethod
    def fitted(left: Floats, right: Floats, misses: Floats) -> "_Correction":
        """The least correction with Z(E_l) = misses[l], or as nearly so as can be."""

        def images(flat: Floats) -> Floats:
            return _Correction(left, right, flat.reshape(misses.shape)).at_points().ravel()

        # The system is singular, and consistent only at exact maxima; the shift keeps K of moderate size.
        system = LinearOperator((misses.size, misses.size), images, dtype=float)
        solution, _ = minres(system, misses.ravel(), shift=-1e-7, rtol=1e-7, maxiter=60)
        return _Correction(left, right, solution.reshape(misses.shape))

    @property
    def rounding(self) -> float:
        """A bound on what rounding can add to an eigenvalue, since the terms of Z cancel."""
        return ROUNDING * float(np.linalg.norm(self.matrices))

    def added_to(self, operator: MatrixMap) -> MatrixMap:
        """The sum of `operator` and Z."""
        left, right, matrices = self.left, self.right, self.matrices
        flat = matrices.reshape(len(matrices), -1)

        def apply(matrix: Floats) -> Floats:
            on_right, on_left = (matrix @ right).T, left.T @ matrix
            rows = (flat @ matrix.ravel())[:, None] * right.T - (on_right[:, None] @ matrices)[:, 0]
            columns = (matrices @ on_left[:, :, None])[:, :, 0]
            spread = (np.einsum("lj,jl->l", on_right, left) @ flat).reshape(matrix.shape)
            return operator(matrix) + spread + np.hstack([left, -columns.T]) @ np.vstack([rows, right.T])

        return apply

    def at_points(self) -> Floats:
        """Z(E_m) for every m, (rank, rows, columns), in the time of a few products with K."""
        left, right, matrices = self.left, self.right, self.matrices
        left_overlaps, right_overlaps = left.T @ left, right.T @ right
        on_left, on_right = left.T @ matrices, matrices @ right  # (l, m, columns) and (l, rows, m)
        inner = np.einsum("lmk,km->lm", on_left, right)
        rows = inner[:, :, None] * right.T[:, None] - right_overlaps[:, :, None] * on_left
        columns = np.ascontiguousarray((left_overlaps[:, None] * on_right).T)
        out = np.tensordot(left_overlaps * right_overlaps, matrices, 1)
        for point, image in enumerate(out):
            image += np.hstack([left, -columns[point]]) @ np.vstack([rows[:, point], right.T])
        return out
