"""Carrying an error over from held-out rows to wanted cells whose labels are larger or smaller."""

from collections.abc import Callable

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.table.schema import Cells
from tenfill.validation.baselines import Baseline, fit_product
from tenfill.validation.calibration import Forecast

_SAMPLE_ROWS = 20_000
_LEADING_ROWS = 20  # The fewest that may decide the error.


def label_variances(
    data: Dataset, forecast: Callable[[Cells], Forecast], observe: Callable[[Floats], Floats]
) -> Baseline:
    """The variance that a model states at observed cells, as a product of label effects, in any unit.

    It says how large a cell's errors are for its labels' sake, whatever is known around it.
    """
    coords = data.sample(_SAMPLE_ROWS).coords
    mean, location, spread = forecast(Cells.known(coords))
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    errors = np.array([observe(location + node * spread) - mean for node in nodes])
    variances = weights @ (errors / (np.abs(errors).max() or 1.0)) ** 2
    return fit_product(LocalDataset(Observations(coords, variances, data.shape)))


def matched_sizes(weights: Floats, held: Floats, wanted: Floats) -> tuple[Floats, float]:
    """Weights, and a factor on the RMSE, that take it from rows of the variances `held` to those `wanted`.

    This is a ratio estimate. Rows that are larger than any wanted cell, or than nearly all other
    rows, count only as much as those would.
    """
    cap = min(wanted.max(), np.sort(held[weights > 0])[-_LEADING_ROWS:][0])
    if not cap > 0:
        return weights, 1.0
    weights = weights * cap / np.maximum(held, cap)
    return weights, float(np.sqrt(wanted.mean() / np.average(held, weights=weights)))
