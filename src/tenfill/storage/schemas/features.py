"""What a `Completer` keeps of its features: the labels that only a table has, and their regressions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tenfill.model.described import Described, Regression
from tenfill.model.model import Model
from tenfill.model.priors.base import RowPrior
from tenfill.storage.values import Section
from tenfill.table.mode import Mode
from tenfill.table.schema import Schema


def write_features(model: Model, write_prior: Callable[[RowPrior], Section]) -> list[Section]:
    """A section for each mode that has described labels."""
    pairs = zip(model.schema.described, model.posterior.described, strict=False)
    return [
        Section(
            mode=mode,
            labels=labels.labels,
            keys=labels.keys,
            units=model.units.described[mode] if model.units.described else np.empty((5, 0)),
            known=own.known,
            entries=own.design.data,
            columns=own.design.indices,
            starts=own.design.indptr,
            coefficients=np.array([one.coefficients for one in own.regressions]),
            priors=[write_prior(one.rest) for one in own.regressions],
        )
        for mode, (labels, own) in enumerate(pairs)
        if labels and own
    ]


def read_described(schema: Schema, stored: list[Section]) -> Schema:
    """The schema with the labels that `write_features` wrote."""
    labels: list[Mode | None] = [None] * len(schema.modes)
    for own in stored:
        mode = schema.index(own["mode"])
        labels[mode] = replace(
            schema.modes[mode], labels=own["labels"], keys=own["keys"], positions=None, order=None
        )
    return replace(schema, described=tuple(labels))


def read_features(model: Model, stored: list[Section], read_prior: Callable[[Section], RowPrior]) -> Model:
    """The model with the rest of what it wrote."""
    blocks, shape = model.posterior.blocks, model.schema.shape
    described: list[Described | None] = [None] * len(shape)
    units = [np.empty((5, 0))] * len(shape)
    for own in stored:
        mode, known, count = own["mode"], int(own["known"]), len(own["labels"])
        units[mode] = own.array("units", float, 5, None)
        if not 0 <= known <= shape[mode] or units[mode].shape[1] not in (0, count):
            raise ValueError("the features do not match the labels")
        values = own.array("coefficients", np.float32, len(blocks), 2, None, len(blocks[0].priors[mode].mean))
        places = (own.array(name, np.int64, None) for name in ("columns", "starts"))
        design = csr_array(
            (own.array("entries", np.float32, None), *places), (known + count, values.shape[2] - 1)
        )
        design.check_format()
        pairs = zip(values, map(read_prior, own["priors"]), strict=True)
        described[mode] = Described(design, known, tuple(Regression(*pair) for pair in pairs))
    return replace(
        model,
        units=replace(model.units, described=tuple(units)),
        posterior=replace(model.posterior, described=tuple(described)),
    )
