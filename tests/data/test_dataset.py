import numpy as np

from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.validation.baselines import fit_additive, fitted_baselines


def skewed(rows):
    rng = np.random.default_rng(0)
    coords = np.column_stack([500 * rng.random(rows) ** 4, rng.integers(20, size=rows)]).astype(np.int32)
    values = np.log1p(coords[:, 0]) + coords[:, 1] / 10 + rng.standard_normal(rows)
    return LocalDataset(Observations(coords, values, (500, 20)))


def test_a_sample_by_label_keeps_the_rows_of_rare_labels_and_gives_its_chances():
    data = skewed(60_000)
    rows, chances = data.sample_by_label(10_000)
    rare = data.counts[0] <= 40
    assert rare.any() and len(rows) < 25_000
    assert np.array_equal(np.bincount(rows.coords[:, 0], minlength=500)[rare], data.counts[0][rare])
    assert abs(np.average(rows.values, weights=1 / chances) - data.moments.mean) < 0.05


def test_baselines_of_many_rows_are_all_but_those_of_every_row():
    data = skewed(900_000)
    rows = data.sample(20_000)
    found, exact = (
        np.std(rows.values - own.predict(rows.coords))
        for own in (fitted_baselines(data)["additive"], fit_additive(data))
    )
    assert found < 1.005 * exact
