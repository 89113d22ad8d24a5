"""The observations that a model of series does not believe."""

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.observations import Observations
from tenfill.series.layout import Layout, placed
from tenfill.series.model import SeriesModel
from tenfill.table.problem import Problem
from tenfill.table.schema import Cells
from tenfill.validation.report import Outlier

_SCORE = 8.0  # Standard deviations.
_MOST = 1000


def find_outliers(problem: Problem, layout: Layout, spikes: Floats, model: SeriesModel) -> list[Outlier]:
    """The layout's typos, and the rows of the cells that have `spikes`; the worst first."""
    frame = layout.frame

    def spike_at(rows: Observations) -> Floats:
        series, steps = placed(problem.schema, layout.timeline, Cells.known(rows.coords))
        places = frame.rows(series.coords)
        return spikes[places, steps - frame.first] * frame.scale[places]

    far = layout.typos
    if spikes.any():
        rows = problem.data.collect()
        far = Observations.join([far, rows.take(spike_at(rows) != 0)])
    if not len(far):
        return []
    (expected, _, spread), own = model.forecast(Cells.known(far.coords)), spike_at(far)
    expected = np.where(own != 0, far.values - own, expected)
    scores = (far.values - expected) / spread.clip(1e-300)
    figures = np.column_stack([far.values, expected, scores]).tolist()
    worst = np.argsort(-np.abs(scores), kind="stable")[: min(np.sum(np.abs(scores) > _SCORE), _MOST)]
    return [Outlier(problem.schema.labels_of(far.coords[row]), *figures[row]) for row in worst]
