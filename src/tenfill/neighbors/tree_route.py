"""Steps 1 and 4 of Shah and Yu as printed: the sample split, and distances between trees.

A tensor that is not symmetric is read as a symmetric one over the labels of all its modes. With
more than three modes, the tuples on the far side of the graph grow from pairs to match.
"""

from dataclasses import dataclass
from math import comb, log

import numpy as np
from scipy import sparse

from tenfill.arrays import Bools, Floats, Ints
from tenfill.data.dataset import LocalDataset
from tenfill.data.keys import hash_rows
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.errors import LimitError
from tenfill.neighbors.distances import DistanceTable
from tenfill.neighbors.trees import BipartiteGraph, grow_trees
from tenfill.runtime.threads import chunks, parallel_map

MAX_TREE_LABELS = 6000
MAX_DEPTH = 4
_ROOTS_PER_TASK = 64


@dataclass(frozen=True)
class TreeDistances:
    """The result of Steps 1 to 4.

    Attributes:
        distances: one table for each mode.
        third: the set of observations that is left for averaging.
        depth: the depth t of the trees.
        threshold: the theorem's threshold, with its free constant at 1.
        empty: the share of the trees that end before layer 2t + 1.
    """

    distances: tuple[DistanceTable, ...]
    third: LocalDataset
    depth: int
    threshold: float
    empty: float


def measure_trees(observed: Observations, symmetry: Symmetry, depth: int | None, seed: int) -> TreeDistances:
    """Split the observations, and measure every mode's distances at `depth`, by default the paper's."""
    if max(observed.shape) > MAX_TREE_LABELS:
        raise LimitError(
            f'walks="tree" compares all pairs of labels, and takes at most {MAX_TREE_LABELS:,} in a mode; '
            f'got {max(observed.shape):,}. Use walks="all".'
        )
    rng = np.random.default_rng(seed)
    sets, cells = split_sample(observed.coords, symmetry, rng)
    # The paper assumes values of size at most 1. An offset would drown the products along a path.
    centre = float(observed.values.mean())
    unit = observed.rescaled(centre, np.abs(observed.values - centre).max() or 1.0)
    offsets, labels = embed(observed.shape, symmetry)
    (first, second), tuples = flatten([unit.take(sets == 0), unit.take(sets == 1)], symmetry)
    graph = BipartiteGraph.of(first, tuples, rng)

    modes = len(observed.shape)
    density = cells / 3 / comb(labels + modes - 1, modes)
    depth = paper_depth(labels, density, modes) if depth is None else depth
    tables, empty = {}, 0
    for offset, size in dict(zip(offsets, observed.shape, strict=True)).items():
        table, ended = tree_distances(graph, second, slice(offset, offset + size), depth, density)
        tables[offset] = DistanceTable(table)
        empty += ended
    return TreeDistances(
        tuple(tables[offset] for offset in offsets),
        LocalDataset(observed.take(sets == 2)),
        depth,
        paper_threshold(labels, density, modes, depth),
        empty / labels,
    )


def split_sample(coords: Ints, symmetry: Symmetry, rng: np.random.Generator) -> tuple[Ints, int]:
    """Step 1: each row's set, 0 to 2, and the number of distinct cells.

    A cell's repeats and images stay together, and the last set is never empty.
    """
    keys = hash_rows(symmetry.canonical(coords), range(coords.shape[1]))
    distinct, cell = np.unique(keys, return_inverse=True)
    return 2 - rng.permutation(len(distinct))[cell] % 3, len(distinct)


def embed(shape: tuple[int, ...], symmetry: Symmetry) -> tuple[Ints, int]:
    """Where each mode's labels begin among those of all modes, and their number. Swappable modes share."""
    leaders = [symmetry.orbit(mode)[0] for mode in range(len(shape))]
    starts = np.cumsum([0] + [size * (leaders[mode] == mode) for mode, size in enumerate(shape)])
    return starts[leaders], int(starts[-1])


def flatten(sets: list[Observations], symmetry: Symmetry) -> tuple[list[sparse.csr_array], Ints]:
    """Each set as a (labels, tuples) matrix over the same columns, and the labels in each column's tuple.

    An observation has one entry for each of its labels, in the column of the others. As in the
    paper, a tuple's labels are distinct. Repeats of a cell are averaged.
    """
    observed = Observations.join(sets)
    modes = len(observed.shape)
    offsets, labels = embed(observed.shape, symmetry)
    coords = (observed.coords + offsets).astype(np.int32)
    # A hole in place of the label, kept through the swaps, tells which labels belong together.
    holed = symmetry.canonical(np.vstack([np.where(np.arange(modes) == m, -1, coords) for m in range(modes)]))
    distinct = (np.diff(np.sort(holed, axis=1), axis=1) > 0).all(axis=1)
    holed, rows = holed[distinct], coords.T.ravel()[distinct]
    _, example, columns = np.unique(hash_rows(holed, range(modes)), return_index=True, return_inverse=True)
    source = np.flatnonzero(distinct) % max(len(observed), 1)
    owner = np.repeat(np.arange(len(sets)), [len(part) for part in sets])[source]

    def matrix(entries: Bools) -> sparse.csr_array:
        places, mass = (rows[entries], columns[entries]), observed.mass[source[entries]]
        weights = sparse.csr_array((mass, places), shape=(labels, len(example)))
        means = sparse.csr_array((mass * observed.values[source[entries]], places), shape=weights.shape)
        means.data /= weights.data
        return means

    return [matrix(owner == index) for index in range(len(sets))], np.sort(holed[example], axis=1)[:, 1:]


def tree_distances(
    graph: BipartiteGraph, second: sparse.csr_array, block: slice, depth: int, density: float
) -> tuple[Floats, int]:
    """Step 4 for the labels in `block`, which its trees never leave, and how many of those trees end early.

    With the layers N_t and W_(t+1) as rows, G = N M2 W' / p and dist(u, v) = G_uu + G_vv - G_uv - G_vu.
    """
    roots = np.arange(block.start, block.stop)
    tasks = chunks(len(roots), _ROOTS_PER_TASK)
    by_tuple = (second[block].T / density).tocsr()
    near, far = np.empty((2, len(roots), len(roots)))

    def grow(task: slice) -> int:
        forest = grow_trees(graph, roots[task], 2 * depth + 1)
        tuples = forest.layer(2 * depth + 1, graph)
        near[task] = forest.layer(2 * depth, graph)[:, block].toarray()
        far[task] = (tuples @ by_tuple).toarray()
        return int((np.diff(tuples.indptr) == 0).sum())

    def multiply(task: slice) -> None:
        near[task] = near[task] @ far.T

    ended = sum(parallel_map(grow, tasks))
    parallel_map(multiply, chunks(len(roots), 4 * _ROOTS_PER_TASK))
    if not depth:
        np.fill_diagonal(near, own_products(graph, second[block], block) / density)
    one_way = np.subtract(near.diagonal()[:, None], near, out=far)
    return one_way + one_way.T, ended


def own_products(graph: BipartiteGraph, second: sparse.csr_array, block: slice) -> Floats:
    """What p G_uu stands for at depth 0, for the labels in `block`, whose rows of M2 are `second`.

    As printed it is zero, since no cell is in both sets. For u != v, p G_uv is a mean product of values
    times the chance that u has one of v's tuples in the second set. Here it is the mean square times that.
    """
    size, starts = second.shape[0], graph.starts[block.start : block.stop + 1]
    edges = slice(starts[0], starts[-1])
    holders = np.bincount(second.indices, minlength=second.shape[1])[graph.targets[edges] - graph.labels]
    chance = holders.sum() / max(len(holders) * (size - 1), 1)
    owners = np.repeat(np.tile(np.arange(size), 2), np.append(np.diff(starts), np.diff(second.indptr)))
    squares = np.bincount(owners, np.append(graph.weights[edges], second.data) ** 2, size)
    return chance * squares / np.bincount(owners, minlength=size).clip(1)


def paper_depth(labels: int, density: float, modes: int) -> int:
    """The integer nearest 1 / 4e where density = labels^(e - modes / 2), and at most `MAX_DEPTH`.

    That is the theorem's depth wherever its interval holds an integer. At e <= 0 it has none.
    """
    excess = log(density) / log(labels) + modes / 2 if labels > 1 else 0.0
    return min(round(1 / (4 * excess)), MAX_DEPTH) if excess > 0 else MAX_DEPTH


def paper_threshold(labels: int, density: float, modes: int, depth: int) -> float:
    """The theorem's (n^max(0, 4et - 1) / (p n (p^2 n^3)^t))^(1/2), with the powers of n set by `modes`."""
    growth = depth * (2 * log(density) + modes * log(labels))  # ln (p^2 n^3)^t, which is 2et ln n.
    spread = max(0.0, 2 * growth - log(labels)) - log(density) - (modes - 1) / 2 * log(labels) - growth
    return float(np.exp(min(spread / 2, 700.0)))
