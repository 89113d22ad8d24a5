"""The tree route against the paper: its Figure 1, its rules for trees and its formulas."""

from itertools import combinations, combinations_with_replacement, permutations
from math import comb

import numpy as np
import pytest

from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.neighbors.tree_route import (
    MAX_DEPTH,
    embed,
    flatten,
    measure_trees,
    paper_depth,
    paper_threshold,
    split_sample,
    tree_distances,
)
from tenfill.neighbors.trees import BipartiteGraph, grow_trees
from tenfill.runtime.threads import using_threads

FIGURE_1 = {(1, 3, 4): 0.2, (1, 2, 5): 0.3, (2, 3, 4): 0.5, (2, 4, 5): 0.7, (2, 5, 6): 0.11, (3, 5, 6): 0.13}
SHAPES = [
    ((14, 14, 14), (0, 1, 2)),
    ((9, 7, 8), None),
    ((9, 9, 6), (0, 1)),
    ((15, 12), None),
    ((12, 12, 12, 12), (0, 1, 2, 3)),
    ((7, 4, 7, 4, 3), [(0, 1), (2, 3)]),
]


def symmetry_of(modes, symmetric):
    return Symmetry.parse(symmetric, modes, int)


def graph_of(observed, symmetry, seed):
    (matrix,), tuples = flatten([observed], symmetry)
    return BipartiteGraph.of(matrix, tuples, np.random.default_rng(seed))


def figure_graph(seed):
    observed = Observations(np.array(list(FIGURE_1), np.int32), np.array([*FIGURE_1.values()]), (7, 7, 7))
    return graph_of(observed, symmetry_of(3, (0, 1, 2)), seed)


def name(graph, vertex):
    return int(vertex) if vertex < graph.labels else tuple(graph.coordinates[vertex].tolist())


def edges_of_tree(graph, root, layers):
    forest = grow_trees(graph, np.array([root]), layers)
    vertices, parents = forest.vertices[0], forest.parents[0]
    return frozenset(
        (name(graph, vertices[parents[place]]), name(graph, vertices[place]))
        for place in range(1, forest.bounds[0, -1])
    )


def random_observations(shape, rows, rng):
    return Observations(rng.integers(shape, size=(rows, len(shape)), dtype=np.int32), rng.random(rows), shape)


def test_figure_1_graph_joins_each_label_to_the_other_two():
    graph = figure_graph(0)
    edges = {
        (label, name(graph, graph.targets[edge])): graph.weights[edge]
        for label in range(7)
        for edge in range(graph.starts[label], graph.starts[label + 1])
    }
    assert edges == {
        (label, tuple(other for other in triple if other != label)): value
        for triple, value in FIGURE_1.items()
        for label in triple
    }


def test_figure_1_root_1_has_one_tree():
    """The edges from (2, 5) to 4 and from (3, 4) to 2 would repeat a label."""
    trees = {edges_of_tree(figure_graph(seed), 1, 5) for seed in range(10)}
    assert trees == {frozenset({(1, (3, 4)), (1, (2, 5)), ((2, 5), 6)})}


def test_figure_1_root_4_has_two_maximal_trees():
    """(2, 3) conflicts with both (1, 3) and (2, 5), which do not conflict with each other."""
    trees = {edges_of_tree(figure_graph(seed), 4, 5) for seed in range(20)}
    assert trees == {frozenset({(4, (2, 3))}), frozenset({(4, (1, 3)), (4, (2, 5)), ((2, 5), 6)})}


def test_figure_1_vectors_are_path_products_over_the_size_of_the_layer():
    graph = next(g for g in map(figure_graph, range(20)) if len(edges_of_tree(g, 4, 3)) == 3)
    forest = grow_trees(graph, np.array([4]), 3)

    def vector(layer):
        row = forest.layer(layer, graph)
        return {
            name(graph, index + layer % 2 * 7): value
            for index, value in zip(row.indices, row.data, strict=True)
        }

    assert vector(0) == {4: 1.0}
    assert vector(1) == pytest.approx({(1, 3): 0.2 / 2, (2, 5): 0.7 / 2})
    assert vector(2) == pytest.approx({6: 0.7 * 0.11})
    assert vector(3) == {}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("shape", "symmetric"), SHAPES)
def test_every_tree_is_valid_and_maximal(shape, symmetric, seed):
    rng = np.random.default_rng(seed)
    symmetry = symmetry_of(len(shape), symmetric)
    observed = random_observations(shape, int(rng.integers(5, 120)), rng)
    offsets, labels = embed(shape, symmetry)
    cells = {tuple(sorted(cell)) for cell in (observed.coords + offsets).tolist()}
    graph = graph_of(observed, symmetry, seed)
    forest = grow_trees(graph, np.arange(labels), 5)

    def uses(vertex):
        return [int(vertex)] if vertex < labels else graph.coordinates[vertex].tolist()

    for root in range(labels):
        vertices, bounds, used = forest.vertices[root], forest.bounds[root], [root]
        assert vertices[0] == root
        for layer in range(1, 6):
            for place in range(bounds[layer], bounds[layer + 1]):
                parent = forest.parents[root, place]
                assert bounds[layer - 1] <= parent < bounds[layer]
                assert (vertices[place] >= labels) == layer % 2
                assert tuple(sorted(uses(vertices[place]) + uses(vertices[parent]))) in cells
                used += uses(vertices[place])
            assert len(used) == len(set(used))
            for above in vertices[bounds[layer - 1] : bounds[layer]]:
                for passed in graph.targets[graph.starts[above] : graph.starts[above + 1]]:
                    assert set(uses(passed)) & set(used)


def transcribed_layers(first, priority, root, depth):
    """Step 3 on a dictionary of edges. `priority` lists each vertex's edges in the order that breaks ties."""
    used, layers = {root}, [{root: 1.0}]
    for _ in range(2 * depth + 1):
        layers.append({})
        for parent, product in layers[-2].items():
            for child in priority.get(parent, []):
                labels = set(child) if isinstance(child, tuple) else {child}
                if not labels & used:
                    used |= labels
                    edge = (parent, child) if isinstance(child, tuple) else (child, parent)
                    layers[-1][child] = product * first[edge]
    return [{vertex: product / len(layer) for vertex, product in layer.items()} for layer in layers]


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize(("n", "modes", "rows"), [(40, 3, 300), (30, 2, 60), (30, 4, 2500)])
def test_distances_equal_the_formulas_written_out(n, modes, rows, depth):
    rng = np.random.default_rng(depth)
    every = np.array(list(combinations_with_replacement(range(n), modes)), np.int32)
    sets = [
        Observations(rng.permuted(rng.permutation(every)[:rows], axis=1), rng.random(rows), (n,) * modes)
        for _ in range(2)
    ]
    m1, m2 = (
        {
            (order[0], order[1:]): value
            for cell, value in zip(part.coords.tolist(), part.values, strict=True)
            for order in permutations(cell)
            if all(a < b for a, b in combinations(order[1:], 2))
        }
        for part in sets
    )
    (first, second), tuples = flatten(sets, symmetry_of(modes, tuple(range(modes))))
    graph = BipartiteGraph.of(first, tuples, rng)
    priority = {
        name(graph, vertex): [name(graph, target) for target in targets]
        for vertex, targets in enumerate(np.split(graph.targets, graph.starts[1:-1]))
    }
    assert {(label, child) for label in range(n) for child in priority[label]} == set(m1)
    p = rows / len(every)
    columns = sorted({pair for _, pair in m2})
    matrix = np.array([[m2.get((label, pair), 0.0) for pair in columns] for label in range(n)])
    layers = [transcribed_layers(m1, priority, root, depth) for root in range(n)]
    near = np.array([[tree[-2].get(label, 0.0) for label in range(n)] for tree in layers])
    far = np.array([[tree[-1].get(pair, 0.0) for pair in columns] for tree in layers])
    expected = [[(near[u] - near[v]) @ matrix @ (far[u] - far[v]) / p for v in range(n)] for u in range(n)]
    if not depth:  # The labels' mean squares stand in for G[u, u].
        chance = np.mean([sum((u, pair) in m2 for u in range(n)) / (n - 1) for _, pair in m1])
        values = [
            [value for m in (m1, m2) for (label, _), value in m.items() if label == u] for u in range(n)
        ]
        own = np.array([chance * np.mean(np.square(row or 0)) for row in values]) / p
        own -= np.einsum("uc,uc->u", matrix, far) / p
        expected = expected + (own[:, None] + own) * (1 - np.eye(n))

    found, ended = tree_distances(graph, second, slice(0, n), depth, p)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert ended == sum(not tree[-1] for tree in layers)
    assert np.any(expected) or ended == n


@pytest.mark.parametrize("symmetric", [None, (0, 1, 2)])
def test_depth_0_tells_sizes_apart_as_well_as_signs(symmetric):
    rng = np.random.default_rng(0)
    sizes = np.linspace(-1, 1, 90)
    coords = rng.integers(90, size=(300_000 if symmetric else 900_000, 3), dtype=np.int32)
    observed = Observations(coords, sizes[coords].prod(axis=1), (90,) * 3)
    table = measure_trees(observed, symmetry_of(3, symmetric), 0, 0).distances[0].table
    truth = (sizes[:, None] - sizes) ** 2
    assert np.corrcoef(table.ravel(), truth.ravel())[0, 1] > 0.95


def test_an_asymmetric_tensor_is_the_symmetric_one_over_all_its_labels():
    observed = random_observations((20, 30, 25), 900, np.random.default_rng(0))
    joined = Observations(observed.coords + np.array([0, 20, 50], np.int32), observed.values, (75,) * 3)
    matrices = [
        flatten([observed], symmetry_of(3, None)),
        flatten([joined], symmetry_of(3, (0, 1, 2))),
    ]
    apart, together = (
        {(row, *tuples[column]): value for (row, column), value in matrix.todok().items()}
        for (matrix,), tuples in matrices
    )
    assert apart == pytest.approx(together)


def test_swapping_groups_keeps_each_dose_with_its_drug():
    coords = np.array([[0, 0, 1, 1, 0], [1, 1, 0, 0, 1], [0, 1, 1, 0, 2]], np.int32)
    (matrix,), _ = flatten(
        [Observations(coords, np.ones(3), (2, 2, 2, 2, 3))], symmetry_of(5, [(0, 1), (2, 3)])
    )
    last_mode = matrix[4:].toarray()
    np.testing.assert_array_equal(last_mode @ last_mode.T, [[1, 1, 0], [1, 1, 0], [0, 0, 1]])


def test_the_split_is_even_and_keeps_a_cell_in_one_set():
    rng = np.random.default_rng(0)
    coords = rng.integers(6, size=(2000, 3), dtype=np.int32)
    sets, cells = split_sample(coords, symmetry_of(3, (0, 1, 2)), rng)
    members = [{tuple(sorted(cell)) for cell in coords[sets == index].tolist()} for index in range(3)]
    assert cells == comb(8, 3) == sum(map(len, members))
    assert np.ptp([len(member) for member in members]) <= 1


@pytest.mark.parametrize("excess", [0.07, 0.11, 0.15, 0.2, 0.25, 0.35, 0.45])
def test_depth_and_threshold_follow_the_theorem(excess):
    n = 1000
    p = n ** (excess - 1.5)
    t = paper_depth(n, p, 3)
    assert (1 - 2 * excess) / (4 * excess) < t < (1 + 2 * excess) / (4 * excess)
    expected = (n ** max(0, 4 * excess * t - 1) / (p * n * (p**2 * n**3) ** t)) ** 0.5
    assert paper_threshold(n, p, 3, t) == pytest.approx(expected)


def test_depth_is_capped_at_the_connectivity_threshold_and_zero_for_dense_data():
    assert paper_depth(1000, 1000**-1.5, 3) == paper_depth(1000, 1000**-1.7, 3) == MAX_DEPTH
    assert paper_depth(1000, 0.1, 3) == 0


def test_threads_do_not_change_the_distances():
    observed = random_observations((300, 300, 300), 9000, np.random.default_rng(0))
    tables = []
    for threads in (1, 3):
        with using_threads(threads):
            tables.append(measure_trees(observed, symmetry_of(3, (0, 1, 2)), None, 0).distances[0].table)
    assert tables[0].any()
    np.testing.assert_array_equal(*tables)
