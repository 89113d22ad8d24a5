"""`SoSCompleter`: its tensor, as rank-one terms or cell by cell, and additive effects."""

from typing import Any

import numpy as np

from tenfill.sos.atoms import Atoms
from tenfill.sos.predictor import SoSPredictor
from tenfill.storage.schemas.common import read_common, write_common
from tenfill.storage.schemas.sensing import read_certificate, write_certificate
from tenfill.storage.values import Section
from tenfill.validation.baselines import Baseline


def write(model: Any) -> Section:
    own = model.predictor_
    tensor = (
        Section(weights=own.model.weights, factors=np.vstack(own.model.factors))
        if isinstance(own.model, Atoms)
        else own.model
    )
    offset, fallback = (
        Section(mean=additive.mean, effects=additive.effects) for additive in (own.offset, own.fallback)
    )
    return Section(
        **write_common(model),
        **write_certificate(model),
        tensor=tensor,
        offset=offset,
        fallback=fallback,
        max_abs=own.max_abs,
    )


def read(model: Any, stored: Section) -> None:
    read_certificate(model, stored)
    schema = read_common(model, stored)
    labels, starts = sum(schema.shape), np.cumsum([0, *schema.shape[:-1]])
    if isinstance(tensor := stored["tensor"], Section):
        factors = np.split(tensor.array("factors", float, labels, None), starts[1:])
        tensor = Atoms(tensor.array("weights", float, None), tuple(factors))
    else:
        tensor = stored.array("tensor", float, *schema.shape)
    offset, fallback = (
        Baseline(float(own["mean"]), own.array("effects", float, labels), starts)
        for own in (stored["offset"], stored["fallback"])
    )
    model.predictor_ = SoSPredictor(tensor, offset, fallback, schema.symmetry, float(stored["max_abs"]))
