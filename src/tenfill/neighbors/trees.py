"""Steps 2 and 3 of Shah and Yu: the bipartite graph, and its breadth-first trees without repeats."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tenfill.arrays import Floats, Ints
from tenfill.runtime.jit import kernel


@dataclass(frozen=True)
class BipartiteGraph:
    """The graph of a flattened tensor: vertex a < `labels` is a label, and the rest are tuples of labels.

    Attributes:
        labels: the number of labels.
        coordinates: (vertices, modes - 1) the labels that a vertex uses up. A label repeats itself.
        starts: (vertices + 1,) where each vertex's edges begin.
        targets: the far end of each edge.
        weights: the observed value on each edge.
    """

    labels: int
    coordinates: Ints
    starts: Ints
    targets: Ints
    weights: Floats

    @classmethod
    def of(cls, flattened: sparse.csr_array, tuples: Ints, rng: np.random.Generator) -> "BipartiteGraph":
        """The graph of a (labels, tuples) matrix whose columns stand for the rows of `tuples`.

        Where two edges conflict a tree takes the first, so each vertex's edges are shuffled: in
        sorted order, trees would favour the labels that sort first.
        """
        labels = flattened.shape[0]
        edges = flattened.tocoo()
        sources = np.concatenate([edges.row, edges.col + labels]).astype(np.int64)
        order = np.argsort((sources << 31) | rng.integers(2**31, size=len(sources)))
        own = np.repeat(np.arange(labels)[:, None], tuples.shape[1], axis=1)
        return cls(
            labels,
            np.vstack([own, tuples]).astype(np.int32),
            np.searchsorted(sources[order], np.arange(labels + len(tuples) + 1)).astype(np.int64),
            np.concatenate([edges.col + labels, edges.row])[order].astype(np.int32),
            np.tile(edges.data, 2)[order].astype(np.float64),
        )


@dataclass(frozen=True)
class Forest:
    """One tree per root. A tree's vertices are listed layer by layer, and the rest of its row is unset.

    Attributes:
        vertices: (roots, labels) the vertices, the root first.
        parents: (roots, labels) the place of each vertex's parent in the same row; -1 for the root.
        products: (roots, labels) the product of the weights on the path from the root.
        bounds: (roots, layers + 2) where each layer begins, and where the last one ends.
    """

    vertices: Ints
    parents: Ints
    products: Floats
    bounds: Ints

    def layer(self, layer: int, graph: BipartiteGraph) -> sparse.csr_array:
        """The path products in a layer over its size: (roots, labels) if it is even, else (roots, tuples).

        These are the paper's normalised N and W. An empty layer is an empty sum: the zero vector.
        """
        begin, end = self.bounds[:, layer], self.bounds[:, layer + 1]
        sizes = end - begin
        starts = np.concatenate([[0], np.cumsum(sizes)])
        trees = np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(starts[-1]) + (begin - starts[:-1])[trees]
        first, stop = (graph.labels, len(graph.coordinates)) if layer % 2 else (0, graph.labels)
        return sparse.csr_array(
            (self.products[trees, places] / sizes[trees], self.vertices[trees, places] - first, starts),
            shape=(len(sizes), stop - first),
        )


def grow_trees(graph: BipartiteGraph, roots: Ints, layers: int) -> Forest:
    """Breadth-first trees of `layers` layers below each root, in none of which a label occurs twice."""
    shape = (len(roots), graph.labels)  # Every vertex uses up a label, so no tree is larger.
    forest = Forest(
        np.empty(shape, np.int32),
        np.empty(shape, np.int32),
        np.empty(shape),
        np.zeros((len(roots), layers + 2), np.int64),
    )
    forest.vertices[:, 0], forest.parents[:, 0], forest.products[:, 0], forest.bounds[:, 1] = roots, -1, 1, 1
    _grow(
        graph.coordinates,
        graph.starts,
        graph.targets,
        graph.weights,
        forest.vertices,
        forest.parents,
        forest.products,
        forest.bounds,
    )
    return forest


@kernel
def _grow(
    coordinates: Ints,
    starts: Ints,
    targets: Ints,
    weights: Floats,
    vertices: Ints,
    parents: Ints,
    products: Floats,
    bounds: Ints,
) -> None:
    """Fill in each tree below its root."""
    used_by = np.full(vertices.shape[1], -1, np.int64)
    for tree in range(len(vertices)):
        used_by[vertices[tree, 0]] = tree
        size = 1
        for layer in range(bounds.shape[1] - 2):
            for parent in range(bounds[tree, layer], bounds[tree, layer + 1]):
                for edge in range(starts[vertices[tree, parent]], starts[vertices[tree, parent] + 1]):
                    vertex = targets[edge]
                    free = True
                    for slot in range(coordinates.shape[1]):
                        free &= used_by[coordinates[vertex, slot]] != tree
                    if free:
                        for slot in range(coordinates.shape[1]):
                            used_by[coordinates[vertex, slot]] = tree
                        vertices[tree, size] = vertex
                        parents[tree, size] = parent
                        products[tree, size] = products[tree, parent] * weights[edge]
                        size += 1
            bounds[tree, layer + 2] = size
