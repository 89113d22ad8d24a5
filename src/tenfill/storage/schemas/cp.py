"""`CPCompleter`."""

from typing import Any

import numpy as np

from tenfill.storage.schemas.common import read_common, write_common
from tenfill.storage.values import Section


def write(model: Any) -> Section:
    factors = np.vstack(model.factors_)
    return Section(
        **write_common(model),
        weights=model.weights_,
        factors=factors,
        alpha=model.alpha_,
        sweeps=model.n_iter_,
    )


def read(model: Any, stored: Section) -> None:
    shape, weights = read_common(model, stored).shape, stored.array("weights", float, None)
    model.factors_ = np.split(stored.array("factors", float, sum(shape), len(weights)), np.cumsum(shape[:-1]))
    model.weights_, model.rank_ = weights, len(weights)
    model.alpha_, model.n_iter_ = float(stored["alpha"]), int(stored["sweeps"])
