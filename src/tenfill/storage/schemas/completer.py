"""`Completer`: the parts of its model, each under the name by which it is registered."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tenfill.backends.factors import Factors, table_offsets
from tenfill.inference.reduced import Reduced
from tenfill.model.likelihoods import LIKELIHOODS
from tenfill.model.model import Adjustment, Model
from tenfill.model.noise import Noise
from tenfill.model.part import Part
from tenfill.model.posterior import Block, Posterior
from tenfill.model.priors import PRIORS
from tenfill.model.terms import TERMS
from tenfill.model.units import Units
from tenfill.series.model import SeriesModel
from tenfill.storage.schemas.common import read_schema, read_trust, write_common, write_trust
from tenfill.storage.schemas.features import read_described, read_features, write_features
from tenfill.storage.schemas.series import read_series, write_series
from tenfill.storage.values import Section
from tenfill.table.schema import Cells, Schema
from tenfill.validation.baselines import Baseline


def write(estimator: Any) -> Section:
    model, reduced = estimator.model_, estimator.reduced_
    series, factors = (
        (model, model.tensor and model.tensor.model) if isinstance(model, SeriesModel) else (None, model)
    )
    return Section(
        **write_common(estimator),
        bounds=np.array(estimator.bounds_),
        **(_write_factors(factors) if factors else {}),
        series=series and Section(write_series(series), likelihood=_write_part(series.likelihood)),
        reduced=reduced
        and Section(
            terms=reduced.terms,
            amounts=reduced.amounts,
            adjustment=_write_adjustment(reduced.adjustment),
            **write_trust(reduced.report, reduced.calibration),
        ),
    )


def read(estimator: Any, stored: Section) -> None:
    schema, series, factors = read_schema(stored), stored["series"], partial(_read_factors, stored)
    if series is None:
        model: Model | SeriesModel = factors(schema)
        viewed, shape = schema, schema.shape
    else:
        model = read_series(series, schema, _read_part(series["likelihood"], LIKELIHOODS), factors)
        viewed, shape = model.view.schema, model.tensor.view.schema.shape if model.tensor else ()
    model.mean(Cells.known(np.zeros((1, len(schema.shape)), np.int32)))  # The amounts must fit the terms.
    estimator.schema_, estimator.value_name_, estimator.model_ = model.schema, str(stored["value"]), model
    estimator.report_, estimator.calibration_ = read_trust(stored, viewed)
    estimator.bounds_ = tuple(stored.array("bounds", float, 2).tolist())
    own = stored["reduced"]
    estimator.reduced_ = own and Reduced(
        int(own["terms"]),
        own.array("amounts", float, None),
        _read_adjustment(own["adjustment"], shape),
        *read_trust(own, viewed),
    )


def _write_factors(model: Model) -> Section:
    blocks = [
        Section(
            mean=block.mean.stacked,
            draw=block.draw.stacked,
            priors=list(map(_write_part, block.priors)),
            precision=block.noise.precision,
            scales=block.noise.scales,
            spare=block.spare,
        )
        for block in model.posterior.blocks
    ]
    return Section(
        likelihood=_write_part(model.likelihood),
        units=_write_part(model.units),
        blocks=blocks,
        shift=model.shift,
        terms=list(map(_write_part, model.terms)),
        amounts=model.amounts,
        adjustment=_write_adjustment(model.adjustment),
        mass=model.mass,
        features=write_features(model, _write_part),
    )


def _read_factors(stored: Section, schema: Schema) -> Model:
    schema = read_described(schema, stored["features"])
    labels, width = sum(schema.shape), stored["blocks"][0]["mean"].shape[-1]

    def block(own: Section) -> Block:
        mean, draw = (
            Factors.unstack(own.array(name, np.float32, labels, width), schema.shape)
            for name in ("mean", "draw")
        )
        noise = Noise(float(own["precision"]), own.array("scales", np.float32, labels))
        priors = tuple(_read_part(prior, PRIORS) for prior in own["priors"])
        return Block(mean, draw, priors, noise, own.array("spare", float, len(schema.shape), width))

    model = Model(
        schema,
        _read_part(stored["likelihood"], LIKELIHOODS),
        _read_part(stored["units"], {Units.name: Units}),
        Posterior(schema.symmetry, tuple(map(block, stored["blocks"]))),
        float(stored["shift"]),
        tuple(_read_part(term, TERMS, schema=schema) for term in stored["terms"]),
        stored.array("amounts", float, None),
        _read_adjustment(stored["adjustment"], schema.shape),
        stored.array("mass", np.float32, labels),
    )
    return read_features(model, stored["features"], lambda own: _read_part(own, PRIORS))


def _write_adjustment(own: Adjustment) -> Section:
    simple = own.fallback
    fallback = simple and Section(mean=simple.mean, effects=simple.effects, multiplies=simple.multiplies)
    return Section(
        dispersion=own.dispersion,
        gain=own.gain,
        unseen_gains=own.unseen_gains,
        pivot=own.pivot,
        fallback=fallback,
    )


def _read_adjustment(stored: Section, shape: tuple[int, ...]) -> Adjustment:
    if (own := stored["fallback"]) is not None:
        own = Baseline(
            float(own["mean"]),
            own.array("effects", float, sum(shape)),
            table_offsets(shape)[:-1],
            bool(own["multiplies"]),
        )
    gains = None if stored["unseen_gains"] is None else stored.array("unseen_gains", float, len(shape))
    return Adjustment(float(stored["dispersion"]), float(stored["gain"]), gains, float(stored["pivot"]), own)


def _write_part(part: Part) -> Section:
    return Section(kind=part.name, **part.state())


def _read_part(stored: Section, kinds: Mapping[str, Any], **context: Any) -> Any:
    kind = kinds[stored["kind"]]
    return kind(*(stored[name] for name in kind.stored), **context)
