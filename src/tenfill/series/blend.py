"""The weights of several estimates, from their errors on held-out rows."""

from collections.abc import Sequence

import numpy as np
import scipy

from tenfill.arrays import Floats, Ints

_DOUBT = 0.15  # How far a weight may lie from its prior, beforehand.
_TELLING_ROWS = 20_000
_WIDEST = (
    8.0  # In typical errors. A row that all estimates miss by more counts as one that they miss by that.
)


def blend(errors: Floats, prior: Floats, clusters: Sequence[Ints]) -> Floats:
    """Weights that are at least zero and add up to one, for estimates with these `errors`, (k, n).

    They move from the `prior` as far as the rows warrant, given that those of a cluster err together,
    and at least until the blend is as good as any estimate that the prior leaves out.
    """
    if not (size := np.abs(errors).min(axis=0)).any():
        exact = ~errors.any(axis=1)
        return exact / exact.sum() if exact.any() else prior
    errors = errors / np.maximum(size, _WIDEST * size.mean())
    apart = errors - prior @ errors
    if not (curvature := np.sum(apart**2)) > 0:
        return prior
    values, vectors = np.linalg.eigh(errors @ errors.T)
    root, weights = np.sqrt(values.clip(0))[:, None] * vectors.T, prior
    free = prior
    for is_first in (True, False, False):
        slopes = apart * (weights @ errors)
        noise = max(sum(np.sum(np.bincount(own, slope) ** 2) for slope in slopes) for own in clusters)
        # A prior that errs many times as much as the blend is simply wrong, and counts for little.
        left = np.sum((root @ weights) ** 2) / max(np.sum((root @ prior) ** 2), 1e-300)
        ridge = np.sqrt(noise / curvature * left) / (100 * _DOUBT if is_first else _DOUBT)
        firm = 100 * np.sqrt(values[-1])
        design = np.vstack([root, ridge * np.eye(len(prior)), np.full(len(prior), firm)])
        weights = scipy.optimize.nnls(
            design, np.concatenate([0 * prior, ridge * prior, [firm]]), maxiter=100
        )[0]
        free = weights if is_first else free
    floor = np.sum(root[:, prior == 0] ** 2, axis=0).min(initial=np.inf)
    for _ in range(4):
        weights = (weights + free) / 2 if np.sum((root @ weights) ** 2) > floor else weights
    weights[weights < 0.02] = 0
    return weights / weights.sum()


def mixed(ours: Floats, theirs: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The mean and spread of a mixture, from those of its parts, (2, n), and the second's `shares`."""
    apart = theirs[0] - ours[0]
    within = np.hypot(np.sqrt(1 - shares) * ours[1], np.sqrt(shares) * theirs[1])
    return ours[0] + shares * apart, np.hypot(within, np.sqrt(shares * (1 - shares)) * apart)


def widths(errors: Floats, spreads: Floats) -> Floats:
    """Multiples of the `spreads`, (k, n), whose sum is likeliest as the scale of Laplace `errors`."""
    some = slice(None, None, len(errors) // _TELLING_ROWS + 1)
    errors, spreads = errors[some], spreads[:, some]
    sizes, weights = np.abs(errors) * np.sqrt(2), np.full(len(spreads), 1 / len(spreads))
    spreads = np.maximum(spreads, 1e-290)
    for _ in range(30 if len(errors) > 20 else 0):
        scales = (weights := weights.clip(1e-6)) @ spreads
        ratios = np.minimum(sizes, 10 * scales) / scales
        weights = weights * ((spreads / scales) @ ratios + 1) / (np.sum(spreads / scales, axis=1) + 1)
    return weights
