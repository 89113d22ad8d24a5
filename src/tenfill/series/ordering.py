"""Order that nobody declared: a numbered mode has one if a value's neighbours along it help to predict it."""

import re
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np
import polars as pl

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.keys import fibre_keys
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.series.cycles import find_periods
from tenfill.table.mode import Mode
from tenfill.table.schema import Schema
from tenfill.table.steps import regular_step

LEAST_STEPS = 8
SMOOTH = 0.08  # The least `smoothness` that is of use.
_PLAINLY_SMOOTH = 0.25  # Ids that were given out by group, or along a route, have less.
_NAMES = r"(?i)time|date|year|quarter|month|week|day|hour|minute|second|step|period|visit|\b(t|age)\b"
# Any other text that holds a number is an id.
_TIMES = r"(?i)^\d+:\d\d|\b(year|month|week|wk|day|hour)|\d ?(h|d|min|s)$"
_PARTS = r"(?i)(quarter|month|week|hour|hr|time)([ _]?of[ _]?(day|year))?"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_SAMPLE_ROWS = 50_000


def with_found_orders(schema: Schema, data: Dataset) -> Schema:
    """The schema with positions for each numbered mode whose order the values bear out."""
    modes = list(schema.modes)
    for index, mode in enumerate(modes):
        if mode.positions is not None or schema.symmetry.orbit(index)[1:] or len(mode.labels) < LEAST_STEPS:
            continue
        if mode.typed.dtype == pl.String and not mode.typed.str.contains(_TIMES).all():
            continue
        with suppress(InputError):
            ordered, rows = mode.with_order(None), whole_fibres(data, index)
            assert ordered.positions is not None
            gain, error = smoothness(rows, index, ordered.positions)
            is_time = is_year(ordered) or re.search(_NAMES, str(mode.name))
            is_smooth = gain > (max(SMOOTH, 2 * error) if is_time else max(_PLAINLY_SMOOTH, 5 * error))
            if np.isfinite(ordered.positions).all() and (
                is_smooth or _has_cycle(rows, index, ordered.positions)
            ):
                modes[index] = ordered
    if any(mode.is_dated or is_year(mode) for mode in modes):
        modes = [mode if schema.symmetry.orbit(k)[1:] else _as_part(mode) for k, mode in enumerate(modes)]
    return replace(schema, modes=tuple(modes))


def _as_part(mode: Mode) -> Mode:
    """The mode in order, if it names the months, hours or other parts of a year or a day."""
    if mode.positions is not None or mode.typed.dtype == pl.Object:
        return mode
    names = mode.typed.cast(pl.String).str.head(3).str.to_lowercase()
    if len(names) > 2 and names.is_in(_MONTHS).all() and names.is_unique().all():
        return mode.with_order(mode.labels[np.argsort(list(map(_MONTHS.index, names)))])
    with suppress(InputError):
        if re.fullmatch(_PARTS, str(mode.name)):
            return mode.with_order(None)
    return mode


def is_year(mode: Mode) -> bool:
    """Whether an ordered mode's labels look like years."""
    return mode.positions is not None and 1700 <= mode.positions.min() <= mode.positions.max() <= 2200


def whole_fibres(data: Dataset, mode: int) -> Observations:
    """The rows of a sample of the fibres along a mode."""
    others = [other for other in range(len(data.shape)) if other != mode]
    fibres = prod(data.shape[other] for other in others)
    return data.sample(max(_SAMPLE_ROWS, 10 * data.size // fibres), others)


def smoothness(rows: Observations, mode: int, positions: Floats) -> tuple[float, float]:
    """How much nearer a value is to the next in its fibre than to another at random, and the standard error.

    It is zero for ids, and about 0.5 for a random walk. Rows of one label count as one.
    """
    fibres, at = (
        np.unique(fibre_keys(rows.coords, mode), return_inverse=True)[1],
        positions[rows.coords[:, mode]],
    )
    order = np.lexsort((at, fibres))
    fibres, at, values, sizes = fibres[order], at[order], rows.values[order], np.bincount(fibres)
    own = np.flatnonzero((np.diff(fibres) == 0) & (np.diff(at) > 0) & (sizes[fibres[1:]] > 2))
    start, size = (np.cumsum(sizes) - sizes)[fibres[own]], sizes[fibres[own]]
    other = start + (own - start + np.random.default_rng(0).integers(1, size)) % size
    near, far = (np.abs(values[own] / 2 - values[one] / 2) for one in (own + 1, other))
    differs = (near + far > 0) & (at[other] != at[own]) & (np.abs(other - own) > 1)
    labels = np.unique(at[own[differs]], return_inverse=True)[1]
    if labels.max(initial=0) < 2:
        return 0.0, np.inf
    gains = (far - near)[differs] / (far + near)[differs]
    excess = np.bincount(labels, gains - gains.mean())
    return float(gains.mean()), float(np.sqrt(excess @ excess / (1 - 1 / len(excess))) / len(gains))


def _has_cycle(rows: Observations, mode: int, positions: Floats) -> bool:
    fibres = np.unique(fibre_keys(rows.coords, mode), return_inverse=True)[1]
    if len(rows) < 20 * (fibres.max(initial=0) + 1) or (lattice := regular_step(positions)) is None:
        return False
    steps = np.rint((positions - lattice[0]) / lattice[1]).astype(int)
    if (fibres.max() + 1) * steps.max() > 5 * len(rows):
        return False
    grid = np.full((fibres.max() + 1, steps.max() + 1), np.nan)
    grid[fibres, steps[rows.coords[:, mode]]] = rows.values / (np.abs(rows.values).max() or 1.0)
    return bool(find_periods(grid))
