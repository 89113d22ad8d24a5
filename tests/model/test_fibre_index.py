"""The look-up of residuals by fibre, against its plain NumPy twin."""

import numpy as np

from tenfill.model.terms.fibre_index import FibreIndex


def test_sums_match_the_twin():
    rng = np.random.default_rng(0)
    coords = np.argwhere(rng.random((6, 12, 5)) < 0.4).astype(np.int32)
    residuals, places = rng.standard_normal(len(coords)).astype(np.float32), rng.permutation(12) * 0.7
    cells = np.argwhere(np.ones((7, 12, 5))).astype(np.int32)
    sums = FibreIndex.of(coords, residuals, 1, places).sums(cells, places[cells[:, 1]], 8.0, 3, 12)

    together = (cells[:, None, [0, 2]] == coords[None, :, [0, 2]]).all(axis=2)
    distances = np.abs(places[cells[:, 1], None] - places[coords[:, 1]])
    for found, reach in zip(sums, (np.inf, 8, 2, 0.5), strict=True):
        weights = together * np.exp(-distances / reach)
        np.testing.assert_allclose(found, [weights @ residuals, weights.sum(axis=1)], atol=1e-4)
