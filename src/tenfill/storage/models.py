"""Model files: which estimator a file holds, with which parameters, and the schema of its fitted state."""

import os
from importlib import import_module
from typing import Any

import tenfill
from tenfill.errors import InputError
from tenfill.storage.archive import blaming, reading_archive, write_archive
from tenfill.storage.values import Section

# Each estimator's name in a file, which is also that of its module in `schemas`.
KINDS = {
    "completer": "Completer",
    "cp": "CPCompleter",
    "neighbors": "NeighborCompleter",
    "sos": "SoSCompleter",
    "sensing": "SoSRegressor",
}


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, with everything that it holds."""
    cls = type(estimator)
    kind = next((kind for kind, name in KINDS.items() if name == cls.__name__), None)
    if kind is None or cls is not getattr(tenfill, cls.__name__):
        raise InputError(f"Only tenfill's own estimators can be saved this way, not a {cls.__name__}.")
    schema = import_module(f"tenfill.storage.schemas.{kind}")
    fitted = schema.write(estimator)
    with blaming(f"This {cls.__name__} cannot be saved"):
        schema.read(cls(), fitted)  # Never write what could not be read.
    parameters = Section(estimator.get_params(deep=False))
    parameters.pop("features", None)  # The schema holds as much of those tables as predictions need.
    write_archive(Section(kind=kind, parameters=parameters, **fitted), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that `save` or `tenfill fit` wrote, in this release or an earlier one.

    Nothing in the file is run. A file that is truncated, damaged, not a model, or from a newer
    release raises InputError.
    """
    from tenfill.storage.format_1 import add_reduced, migrated

    with reading_archive(path) as (version, stored):
        model = migrated(stored) if version == 1 else stored
        if model["kind"] not in KINDS:
            raise ValueError(f"tenfill has no estimator named {model['kind']!r}")
        estimator = getattr(tenfill, KINDS[model["kind"]])(**model["parameters"])
        import_module(f"tenfill.storage.schemas.{model['kind']}").read(estimator, model)
        if version == 1 and model["kind"] == "completer":
            add_reduced(estimator)
        return estimator
