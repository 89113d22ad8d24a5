"""Open saved models."""

import os
from typing import Any

import tenfill
from tenfill.storage.archive import read_model

ESTIMATORS = ("Completer", "CPCompleter", "NeighborCompleter", "SoSCompleter", "SoSRegressor")


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` or `tenfill fit` wrote. It predicts exactly what the saved one did.

    Nothing in the file is run. A file that is truncated, damaged, not a model, or from a newer
    release raises InputError.
    """
    return read_model(path, _estimator_named)


def _estimator_named(name: str) -> type:
    if name not in ESTIMATORS:
        raise ValueError(f"tenfill has no estimator named {name!r}")
    return getattr(tenfill, name)  # Imports that estimator alone.
