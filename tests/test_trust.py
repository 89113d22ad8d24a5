"""A quick slice of the trust benchmark."""

import numpy as np
import pytest

from benchmarks.scenarios import scenario
from benchmarks.trust import outcome


@pytest.fixture(scope="module")
def outcomes():
    cases = (scenario(seed) for seed in range(80))
    return [outcome(case) for case in cases if len(case.values) < 1000]


def test_no_estimate_or_limit_is_impossible(outcomes):
    assert [str(own.scenario) for own in outcomes if not own.is_possible] == []


def test_intervals_cover(outcomes):
    assert [str(own.scenario) for own in outcomes if "coverage" in own.faults] == []
    assert np.mean([own.covered.mean() for own in outcomes]) > 0.87


def test_errors_are_mostly_below_the_best_baseline_in_hindsight(outcomes):
    ratios = np.array([own.against_baseline for own in outcomes])
    assert np.median(ratios) < 1
    assert np.mean(ratios < 1.1) > 0.7


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_tied_counts_of_sized_labels_have_no_spread_from_rounding():
    assert outcome(scenario(1076)).faults == []
