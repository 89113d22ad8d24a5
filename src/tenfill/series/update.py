"""Taking in new observations, by fitting the process again to the steps around them."""

from dataclasses import replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Support
from tenfill.series.context import Context
from tenfill.series.grid import BESIDE, kinds_of_steps
from tenfill.series.groups import group_series
from tenfill.series.model import SeriesModel, Surface, surface_of
from tenfill.series.panel import Panel
from tenfill.series.views import View, series_of
from tenfill.table.schema import Cells, Schema

_LEAST_WINDOW = 1000  # Steps on either side of the new rows.
_SPARE_CELLS = 2_000_000  # One update may leave the grid five times as large, and so much more.


def updated_series(
    model: SeriesModel, schema: Schema, cells: Cells, rows: Observations, seed: int
) -> SeriesModel:
    """The model after `rows`, which are `cells` coded by a `schema` that has their unseen labels too."""
    timeline, old, cycles = model.timeline, model.surface, model.timeline.cycles
    if (likelihood := model.likelihood.admitting(Support.of(LocalDataset(rows)))) is None:
        raise InputError(
            f"This model takes {model.likelihood.needs} like those that it was fitted to. Refit it."
        )
    series, steps = series_of(Cells.known(rows.coords), timeline), timeline.steps(model.schema, cells)[0]
    seen = np.union1d(model.view.times[0], steps)
    first, end = min(old.frame.first, int(seen[0])), old.frame.first + old.frame.length
    end = max(end, int(seen[-1]) + 1 + cycles.reach + cycles.repeat)
    if (end - first) * len(old.mean) > 5 * old.mean.size + _SPARE_CELLS:
        cell = schema.labels_of(rows.coords[np.abs(steps - old.frame.first).argmax()])
        raise InputError(
            f"The data of this model have no times like that of {tuple(map(str, cell))}. Refit it."
        )
    frame = replace(old.frame.including(series.coords, rows.values), first=first, length=end - first)
    margins = (
        (0, len(frame.series) - len(old.frame.series)),
        (old.frame.first - first, end - old.frame.first - old.frame.length),
    )
    mean, spread, values = (
        np.pad(own, margins, constant_values=np.nan) for own in (old.mean, old.spread, _known(old, seed))
    )
    fresh = frame.scatter(series.coords, steps, rows.values, rows.weights)
    if old.values is not None:
        fresh = np.where(np.isnan(values), fresh, (fresh + values) / 2)
    values = np.where(np.isnan(fresh), values, fresh)

    reach = max(_LEAST_WINDOW, 12 * cycles.longest, round(2.5 * cycles.year))
    low, high = int(steps.min()) - first, int(steps.max()) + 1 - first
    is_latest = seen[-1] < steps.max() + reach
    window = slice(max(low - reach, 0), None if is_latest else high + reach)
    own = values[:, window]
    panel = Panel.of(own, Context.none(own), group_series(own, cycles), cycles, model.weighing.forms, seed)
    new = surface_of(frame, own, panel.kinds, *model.weighing(panel), timeline)
    new = new.outlined(timeline) if old.values is None else new
    frame = new.frame
    # A hole is filled anew if no value of its own series lies between it and the new rows.
    counts = np.cumsum(~np.isnan(values), axis=1, dtype=np.int32)
    is_near = (counts >= counts[:, [max(low - 1, 0)]]) & (counts <= counts[:, [high - 1]])
    is_near &= np.isnan(values)
    is_near[:, low:high] |= ~np.isnan(fresh[:, low:high])
    is_near = (is_near | np.isnan(mean))[:, window] & ~np.isnan(new.mean)
    mean[:, window][is_near], spread[:, window][is_near] = new.mean[is_near], new.spread[is_near]
    if (lacking := np.nonzero(np.isnan(mean))) and len(lacking[0]):
        places, columns = lacking
        found = old.at(frame.series[places], first + columns, timeline)
        mean[lacking], spread[lacking] = (
            (found[0] - frame.origin[places]) / frame.scale[places],
            found[1] / frame.scale[places],
        )
    surface = Surface(frame, kinds_of_steps(values), mean, spread, None if old.values is None else values)
    tensor = model.tensor
    if tensor and tensor.view.schema.described[-1]:  # Only the factors still know the features of the times.
        tensor = replace(tensor, shares=np.append(tensor.shares[BESIDE], [1.0, 1.0, 1.0]))
    family = model.family if likelihood is model.likelihood else likelihood.name
    view = View.of(schema, timeline, seen)
    return replace(
        model, schema=schema, family=family, likelihood=likelihood, view=view, surface=surface, tensor=tensor
    )


def observations_of(model: SeriesModel, seed: int) -> Observations:
    """The model's known cells as rows, for a fit on another timeline. Each step has one of its labels."""
    schema, timeline, frame = model.schema, model.timeline, model.surface.frame
    axes = [np.arange(size if mode in timeline.modes else 1) for mode, size in enumerate(schema.shape)]
    times = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)]).astype(np.int32)
    steps, first = np.unique(timeline.steps(schema, Cells.known(times))[0] - frame.first, return_index=True)
    inside = (steps >= 0) & (steps < frame.length)
    values = _known(model.surface, seed)[:, steps[inside]]
    rows, columns = np.nonzero(~np.isnan(values))
    coords = times[first[inside][columns]]
    coords[:, timeline.others(len(axes))] = frame.series[rows]
    found = frame.origin[rows] + frame.scale[rows] * values[rows, columns]
    return Observations(coords, model.likelihood.observe(found), schema.shape)


def _known(surface: Surface, seed: int) -> Floats:
    """The observed values. Where those were not kept, a draw stands for each cell of a step that had any."""
    if surface.values is not None:
        return surface.values
    noise = np.random.default_rng(seed).standard_normal(surface.mean.shape, np.float32)
    draws = surface.mean + surface.spread * noise
    has_zero = (surface.frame.origin == 0)[:, None]
    return np.where(surface.kinds == BESIDE, np.where(has_zero, np.abs(draws), draws), np.nan)
