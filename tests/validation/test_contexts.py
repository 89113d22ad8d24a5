"""Contexts, against what looking at every observation gives."""

import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from tenfill.data import dataset
from tenfill.estimators.inputs import read_problem
from tenfill.table.columns import read_columns
from tenfill.table.schema import Cells
from tenfill.validation.components import find_components
from tenfill.validation.contexts import Surroundings
from tenfill.validation.footprint import Footprint


@pytest.fixture(autouse=True, params=[1, 3])
def parts(request, monkeypatch):
    """No answer depends on how the rows are dealt into parts."""
    count = request.param
    monkeypatch.setattr(
        dataset, "parts_of", lambda rows: [rows.take(slice(k, None, count)) for k in range(count)]
    )


def problem_of(X, **structure):
    return read_problem(X, np.zeros(len(X)), **structure)


@pytest.mark.parametrize("seed", range(5))
def test_the_depth_in_a_long_gap_is_the_distance_to_an_observation(seed):
    rng = np.random.default_rng(seed)
    seen = (rng.random((12, 20)) > 0.3).repeat(5, axis=1)
    seen[0] = True
    problem, cells = problem_of(np.argwhere(seen), ordered=[1]), np.argwhere(np.ones(seen.shape))
    footprint = Footprint.of(problem.data, problem.schema, (0,), 1)
    expected = [np.abs(np.flatnonzero(seen[line]) - step).min() for line, step in cells]
    np.testing.assert_array_equal(footprint.gaps(problem.schema, Cells.known(cells)).min(axis=0), expected)


def test_scattered_holes_leave_no_trace_in_a_footprint():
    seen = np.random.default_rng(0).random((40, 100)) > 0.3
    problem = problem_of(np.argwhere(seen), ordered=[1])
    assert len(Footprint.of(problem.data, problem.schema, (0,), 1).starts) < 50


def test_a_fibre_is_seen_in_either_order_of_symmetric_modes():
    problem = problem_of(np.array([(0, 1, 0), (2, 1, 0), (2, 3, 1)]), symmetric=(0, 1))
    surroundings = Surroundings((Footprint.of(problem.data, problem.schema, (0, 1), None),))
    cells = problem.schema.encode(
        read_columns(np.array([(1, 0, 1), (1, 2, 1), (0, 2, 0), (0, 9, 0), (9, 0, 0)]))
    )
    assert surroundings.contexts(problem.schema, cells).tolist() == [
        [0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [0, 0, 0, 0, 1],
        [1, 0, 0, 0, 0],
        [1, 0, 0, 0, 0],
    ]


def test_a_new_label_on_a_line_has_a_level_for_each_doubling_of_its_distance():
    problem = problem_of(np.argwhere(np.ones((3, 10))) * 10, ordered=[1])
    cells = problem.schema.encode(
        read_columns(np.array([(0, at) for at in (90, 45, 100, 110, 130, 140, -160)]))
    )
    assert Surroundings().contexts(problem.schema, cells)[:, 1].tolist() == [0, 1, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("seed", range(10))
def test_groups_are_the_connected_components_of_a_pair_of_modes(seed):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(40, size=(rng.integers(20, 60), 2))
    problem = problem_of(np.array([(*pair, third) for pair in pairs for third in range(8)]))
    rows, (first, second, _) = problem.data.collect().coords, problem.data.shape
    graph = coo_matrix((np.ones(len(rows)), (rows[:, 0], first + rows[:, 1])), shape=[first + second] * 2)
    groups, cells = connected_components(graph)[1], np.argwhere(np.ones((first, second, 1)))
    (split,) = find_components(problem.data, problem.schema.symmetry)
    np.testing.assert_array_equal(split.separates(cells), groups[cells[:, 0]] != groups[first + cells[:, 1]])


def test_lone_cells_are_not_listed_as_groups():
    problem = problem_of(np.vstack([np.argwhere(np.ones((5, 5))), [(7, 7), (8, 8)]]))
    assert not find_components(problem.data, problem.schema.symmetry)
