"""`SoSCompleter`: its tensor, as rank-one terms or cell by cell, and additive effects."""

from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import table_offsets
from tenfill.sos.atoms import Atoms
from tenfill.sos.predictor import SoSPredictor
from tenfill.storage.schemas.common import read_common, write_common
from tenfill.storage.schemas.sensing import is_refit, read_certificate, write_certificate
from tenfill.storage.values import Section
from tenfill.validation.baselines import Baseline


def write(model: Any) -> Section:
    own = model.predictor_
    offset, fallback = (
        Section(mean=additive.mean, effects=additive.effects) for additive in (own.offset, own.fallback)
    )
    certified = {} if own.certified is None else {"certified": _write_tensor(own.certified)}
    return Section(
        **certified,
        **write_common(model),
        **write_certificate(model),
        tensor=_write_tensor(own.model),
        offset=offset,
        fallback=fallback,
        max_abs=own.max_abs,
    )


def read(model: Any, stored: Section) -> None:
    read_certificate(model, stored)
    schema = read_common(model, stored)
    labels, starts = sum(schema.shape), table_offsets(schema.shape)[:-1]
    tensor = _read_tensor(stored, "tensor", schema.shape)
    certified = _read_tensor(stored, "certified", schema.shape) if is_refit(model) else None
    offset, fallback = (
        Baseline(float(own["mean"]), own.array("effects", float, labels), starts)
        for own in (stored["offset"], stored["fallback"])
    )
    model.predictor_ = SoSPredictor(
        tensor, offset, fallback, schema.symmetry, float(stored["max_abs"]), certified
    )


def _write_tensor(tensor: Atoms | Floats) -> Section | Floats:
    return (
        Section(weights=tensor.weights, factors=np.vstack(tensor.factors))
        if isinstance(tensor, Atoms)
        else tensor
    )


def _read_tensor(stored: Section, name: str, shape: tuple[int, ...]) -> Atoms | Floats:
    if not isinstance(own := stored[name], Section):
        return stored.array(name, float, *shape)
    factors = np.split(own.array("factors", float, sum(shape), None), table_offsets(shape)[1:-1])
    return Atoms(own.array("weights", float, None), tuple(factors))
