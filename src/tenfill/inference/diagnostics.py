"""What the chains say of themselves: whether they agree, and how many directions they use."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpstrf

from tenfill.arrays import Floats, Ints
from tenfill.data.symmetry import Symmetry
from tenfill.model.posterior import Block, Posterior

_FAR = 10.0  # Times the energy that noise could give a direction.


def split_r_hat(chains: Sequence[Sequence[Block]], symmetry: Symmetry, coords: Ints) -> float:
    """Gelman and Rubin's potential scale reduction of a new observation, in the median of these cells.

    Each chain's blocks are split in two. It is 1 if all the halves predict alike, and grows as
    their means part by more than their own spreads. Factors themselves cannot be compared, since
    their order and scales are arbitrary.
    """
    halves = [
        Posterior(symmetry, tuple(half))
        for own in chains
        for half in (own[: len(own) // 2], own[len(own) // 2 :])
        if half
    ]
    if len(halves) < 2:
        return np.inf
    means = [half.means(coords) for half in halves]
    within = np.mean(
        [half.spreads(coords, mean) ** 2 for half, mean in zip(halves, means, strict=True)], axis=0
    )
    return float(np.sqrt(1 + np.median(np.var(means, axis=0, ddof=1) / within)))


def effective_rank(posterior: Posterior, mass: Floats, margin: float = 1.0) -> int:
    """The most directions along any mode with `margin` times the energy that noise could give one.

    `mass` is each table row's weight. Counting components would overstate the rank, since
    several can share one direction.
    """
    factors, whole, centred = posterior.blocks[-1].mean, [], []
    for rows, weights in zip(factors.matrices, np.split(mass, factors.offsets[1:-1]), strict=True):
        shares = weights.astype(float) / weights.sum()
        whole.append((rows.T * shares) @ rows)
        centred.append(whole[-1] - np.outer(shares @ rows, shares @ rows))
    least = margin * _noise_energy(posterior, mass)
    energies = (
        np.linalg.eigvals(gram @ np.prod(whole[:mode] + whole[mode + 1 :], axis=0)).real
        for mode, gram in enumerate(centred)
    )
    return max(1, *(int((energy > least).sum()) for energy in energies))


def _noise_energy(posterior: Posterior, mass: Floats) -> float:
    factors = posterior.blocks[-1].mean
    return max(2 * len(mass) * len(factors.shape) / mass.sum() / posterior.noise.usual(factors.offsets), 1e-7)


def leading_columns(posterior: Posterior, mass: Floats) -> list[Ints]:
    """For each block, its biases and the components that add most to those before them.

    They are as many as add far more than noise could in any block, and at most the effective rank.
    """
    n_modes, least = len(posterior.shape), _FAR * _noise_energy(posterior, mass)
    orders, count = [], 1
    for block in posterior.blocks:
        parts = [own[:, n_modes:].astype(float) for own in block.mean.matrices]
        root, order, *_ = dpstrf(np.prod([own.T @ own / len(own) for own in parts], axis=0))
        orders.append(n_modes + order - 1)
        count = max(count, int(np.cumprod(root.diagonal() ** 2 > least).sum()))
    count = min(count, effective_rank(posterior, mass))
    return [np.append(np.arange(n_modes), order[:count]) for order in orders]


def has_spectral_gap(posterior: Posterior, mass: Floats) -> bool:
    """Whether a few directions stand far out of the noise, none is near it, and columns are to spare."""
    room = min(posterior.width - len(posterior.shape) - 1, max(posterior.shape) // 2)
    return effective_rank(posterior, mass) == effective_rank(posterior, mass, margin=_FAR) < room
