"""The bounds that are read from the values."""

import numpy as np
import pytest

from tenfill.estimators.bounds import read_bounds
from tenfill.model.likelihoods.base import Support


@pytest.mark.parametrize(
    ("counts", "bounds"),
    [
        ({1: 11, 2: 43, 3: 488, 4: 879, 5: 112}, (1, 5)),
        ({3: 4, 4: 11, 5: 6}, (1, 5)),
        ({1: 3, 2: 6, 3: 7, 4: 2, 5: 9}, (1, 5)),
        ({2: 3, 3: 12, 4: 9}, (1, 5)),
        ({2.5: 2, 3.5: 9, 4: 8, 4.5: 3}, (0, 5)),
        ({4: 5, 7: 200, 8: 400, 9: 500, 10: 100}, (1, 10)),
        ({0: 9, 1: 9, 2: 6, 3: 3, 5: 1}, (0, np.inf)),
        ({1: 9, 2: 4, 3: 2, 4: 1, 5: 2}, (0, np.inf)),
        ({1: 1, 2: 2, 3: 1, 4: 1}, (0, np.inf)),
        ({3.1: 9, 4.2: 9, 4.9: 3}, (0, np.inf)),
    ],
)
def test_ratings_keep_to_their_scale_and_counts_have_no_top(counts, bounds):
    values = np.repeat(list(counts), list(counts.values())).astype(float)
    assert read_bounds("auto", Support(values.min(), values.max(), not (values % 1).any(), values)) == bounds
