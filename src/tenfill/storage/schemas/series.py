"""What a `Completer` keeps of series in time: its timeline, and its estimates on their grid."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.model import Model
from tenfill.series.correlation import Correlation
from tenfill.series.cycles import Cycles
from tenfill.series.grid import BEYOND, KINDS, Frame
from tenfill.series.model import SeriesModel, Surface, Tensor
from tenfill.series.panel import Weighing
from tenfill.series.timeline import Timeline
from tenfill.series.views import View
from tenfill.storage.values import Section
from tenfill.table.schema import Schema


def write_series(model: SeriesModel) -> Section:
    """All but the likelihood, and the factor model itself."""
    timeline, surface, frame, tensor = model.timeline, model.surface, model.surface.frame, model.tensor
    return Section(
        family=model.family,
        modes=list(timeline.modes),
        tick_origin=timeline.origin,
        tick=timeline.step,
        slots=timeline.slots,
        cycle=timeline.cycle,
        kept=timeline.kept,
        periods=list(timeline.cycles.periods),
        year=timeline.cycles.year,
        seen=model.view.times[0],
        series=frame.series,
        origin=frame.origin,
        scale=frame.scale,
        first=frame.first,
        kinds=surface.kinds,
        mean=surface.mean,
        spread=surface.spread,
        values=surface.values,
        weights=model.weighing.weights,
        widths=model.weighing.widths,
        correlation=model.correlation.shares,
        tensor=tensor and Section(period=tensor.view.period, times=tensor.view.times, shares=tensor.shares),
    )


def read_series(
    stored: Section, schema: Schema, likelihood: Likelihood, read_factors: Callable[[Schema], Model]
) -> SeriesModel:
    """What `write_series` wrote."""
    timeline = Timeline(
        tuple(map(schema.index, stored["modes"])),
        float(stored["tick_origin"]),
        float(stored["tick"]),
        stored.array("slots", float, None),
        int(stored["cycle"]),
        stored.array("kept", np.int64, None),
        Cycles(tuple(map(int, stored["periods"])), float(stored["year"])),
    )
    view, kinds = (
        View.of(schema, timeline, stored.array("seen", np.int64, None)),
        stored.array("kinds", np.int8, None),
    )
    series = stored.array("series", np.int32, None, view.n_named)
    units = (stored.array(name, float, len(series)) for name in ("origin", "scale"))
    frame = Frame(series, next(units), next(units), int(stored["first"]), len(kinds))
    mean, spread, *values = (
        stored.array(name, np.float32, len(series), len(kinds))
        for name in ("mean", "spread", "values")[: 2 if stored["values"] is None else 3]
    )
    is_sound = timeline.step > 0 and 0 < timeline.cycle <= 10**7 and 0 < timeline.cycles.repeat <= len(kinds)
    if not (is_sound and mean.size and 0 <= kinds.min() <= kinds.max() <= BEYOND):
        raise ValueError("the series do not match their timeline")
    if (tensor := stored["tensor"]) is not None:
        times = [Section(times=own).array("times", np.int64, None) for own in tensor["times"]]
        folded = View.with_times(schema, timeline, times, int(tensor["period"]))
        factors = read_factors(folded.schema)
        tensor = Tensor(
            replace(folded, schema=factors.schema), factors, tensor.array("shares", float, len(KINDS))
        )
        described = dict(zip(timeline.others(len(schema.modes)), factors.schema.described, strict=False))
        schema = replace(schema, described=tuple(map(described.get, range(len(schema.modes)))))
    return SeriesModel(
        replace(schema, times=timeline.modes),
        str(stored["family"]),
        likelihood,
        timeline,
        view,
        Surface(frame, kinds, mean, spread, values[0] if values else None),
        Weighing(*(stored.array(name, float, None, None) for name in ("weights", "widths"))),
        Correlation(stored.array("correlation", float, None, None, None)),
        tensor,
    )
