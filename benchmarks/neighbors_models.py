"""Shah and Yu's latent variable models, and collaborative filtering on the flattened matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from tenfill.arrays import Floats, Ints

NOISE = 0.1


@dataclass(frozen=True)
class Latent:
    """Noisy cells of a symmetric tensor, noiseless test cells, and each label's `Lambda Q e_a`."""

    coords: Ints
    values: Floats
    test_coords: Ints
    test_values: Floats
    points: Floats

    def error(self, predicted: Floats) -> float:
        """The mean squared error over the tensor's variance."""
        return float(np.mean((predicted - self.test_values) ** 2) / self.test_values.var())

    def rank_correlation(self, distances: Floats) -> float:
        """Spearman's correlation of `distances` with the true ones, over the first 500 labels that occur."""
        points = self.points[np.unique(self.coords)[:500]]
        pairs = np.tril_indices(len(points), -1)
        found = distances[pairs]
        return (
            float(spearmanr(found, cdist(points, points, "sqeuclidean")[pairs])[0]) if np.ptp(found) else 0.0
        )


def latent(model: str, n: int, excess: float, seed: int = 0, tests: int = 5000) -> Latent:
    """Three sets of unordered triples, each of density n^(excess - 3/2), pooled.

    Model "A" has the eigenfunctions 1, sqrt(2) cos(pi x) and sqrt(2) cos(2 pi x), with weights
    0.25, 0.2 and 0.15. Model "B" has the one function 0.2 + 0.8 x.
    """
    rng = np.random.default_rng(seed)
    theta = rng.random(n)
    if model == "A":
        functions = np.cos(np.pi * theta[:, None] * np.arange(3)) * np.sqrt([1, 2, 2])
        weights = np.array([0.25, 0.2, 0.15])
    else:
        functions, weights = 0.2 + 0.8 * theta[:, None], np.ones(1)
    rows = 3 * round(n ** (excess + 1.5) / 6)
    coords = np.sort(rng.integers(n, size=(rows + tests, 3), dtype=np.int32), axis=1)
    values = functions[coords].prod(axis=1) @ weights
    noisy = values[:rows] + NOISE * rng.standard_normal(rows)
    return Latent(coords[:rows], noisy, coords[rows:], values[rows:], functions * weights)


def _flattened(coords: Ints, n: int) -> tuple[Ints, Ints]:
    """The row and the column of each sorted triple in the n x n^2 matrix, once for each of its labels."""
    a, b, c = coords.astype(np.int64).T
    return np.concatenate([a, b, c]), np.concatenate([b * n + c, a * n + c, a * n + b])


def connected_share(problem: Latent) -> float:
    """The share of the labels in the largest component of the pooled observations' graph."""
    n = len(problem.points)
    rows, columns = _flattened(problem.coords, n)
    seen = sparse.csr_array((np.ones(len(rows)), (rows, np.unique(columns, return_inverse=True)[1])))
    return float(np.bincount(connected_components(seen @ seen.T)[1]).max() / n)


def flattened_error(problem: Latent) -> float:
    """The error of classical collaborative filtering on the flattened matrix, at its best settings.

    Two rows are as far apart as their mean squared difference over the columns that they share. A
    cell gets the mean of the near rows in its column, drawn towards the overall mean. The threshold
    and that pull are chosen on the test cells, which favours this baseline.
    """
    n, mean = len(problem.points), problem.values.mean()
    rows, columns = _flattened(problem.coords, n)
    shape, places = (n * n, n), (columns, rows)
    seen = sparse.csr_array((np.ones(len(rows)), places), shape=shape)
    values = sparse.csr_array((np.tile(problem.values - mean, 3), places), shape=shape)
    values.data /= seen.data
    seen.data[:] = 1

    shared, squares = (seen.T @ seen).toarray(), (values.power(2).T @ seen).toarray()
    gaps = squares + squares.T - 2 * (values.T @ values).toarray()
    distances = np.divide(gaps, shared, out=np.full((n, n), np.inf), where=shared > 0)
    test_rows, test_columns = _flattened(problem.test_coords, n)
    found = values[test_columns].tocoo()
    apart, cells = distances[test_rows[found.row], found.col], found.row % len(problem.test_values)
    errors = []
    for threshold in (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, np.inf):
        near = apart <= threshold
        total = np.bincount(cells[near], found.data[near], len(problem.test_values))
        count = np.bincount(cells[near], minlength=len(total))
        errors += [problem.error(mean + total / (count + pull)) for pull in (0.01, 0.3, 1, 3, 100)]
    return min(errors)
