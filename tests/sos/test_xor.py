from itertools import product

import numpy as np
import pytest

from tenfill import Completer, CPCompleter, InputError, NeighborCompleter, SoSCompleter, xor


@pytest.mark.parametrize("seed", range(3))
def test_instances_are_told_apart(seed):
    planted, random = xor.planted_instance(100, 4000, 0.1, seed), xor.random_instance(100, 4000, seed)
    assert planted.satisfied(planted.assignment) == pytest.approx(0.9, abs=0.02)
    assert xor.distinguish(planted.clauses + 1, planted.signs) == "planted"
    assert xor.distinguish(random.clauses, random.signs) == "random"


@pytest.mark.parametrize(
    "completer",
    [Completer(), CPCompleter(), NeighborCompleter(), SoSCompleter(radius=60.0, solver="factored")],
)
def test_any_completer_serves(completer):
    planted, random = xor.planted_instance(20, 900, 0.05), xor.random_instance(20, 900)
    assert xor.distinguish(planted.clauses, planted.signs, 0.1, completer=completer) == "planted"
    assert xor.distinguish(random.clauses, random.signs, 0.1, completer=completer) == "random"
    assert not hasattr(completer, "report_")


@pytest.mark.parametrize("seed", range(10))
def test_repeats_and_high_noise_do_not_make_a_random_instance_look_planted(seed):
    random = xor.random_instance(6, 2000, seed)
    assert len(np.unique(np.column_stack([random.clauses, random.signs]), axis=0)) <= 6**3
    assert xor.distinguish(random.clauses, random.signs, noise=0.24) == "random"


@pytest.mark.parametrize("seed", range(6))
def test_the_refutation_holds_against_every_assignment(seed):
    instance = xor.planted_instance(8, 300, [0, 0.2, 0.5][seed % 3], seed)
    best = max(map(instance.satisfied, product((-1, 1), repeat=8)))
    proof = xor.refute(instance.clauses, instance.signs)
    assert best <= proof.bound <= best + 0.15
    assert proof.failure_probability == 0


def test_a_larger_random_instance_is_refuted_and_a_planted_one_is_not():
    planted, random = xor.planted_instance(60, 1860), xor.random_instance(60, 1860)
    assert xor.refute(random.clauses, random.signs).bound < 0.7
    assert xor.refute(planted.clauses, planted.signs).bound >= planted.satisfied(planted.assignment)


@pytest.mark.parametrize(
    ("clauses", "signs", "noise", "message"),
    [
        ([[0, 1, 2]], [1], 0.25, "below 1/4"),
        ([[0, 1]], [1], 0.1, "shape"),
        ([[0, -1, 2]], [1], 0.1, "negation"),
        ([[0, 1.5, 2]], [1], 0.1, "whole"),
        ([[0, 1, 2]], [0], 0.1, "-1 or 1"),
        ([[0, 1, 2]], [1, 1], 0.1, "1 clauses"),
    ],
)
def test_bad_input(clauses, signs, noise, message):
    with pytest.raises(InputError, match=message):
        xor.distinguish(clauses, signs, noise)
