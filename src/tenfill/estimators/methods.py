"""The estimators, by the names that `method` takes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import tenfill
from tenfill.errors import InputError

if TYPE_CHECKING:
    from tenfill.estimators.base import BaseCompleter

METHODS = {"auto": "Completer", "cp": "CPCompleter", "neighbors": "NeighborCompleter", "sos": "SoSCompleter"}


def make_estimator(method: Any, settings: Mapping[str, Any]) -> "BaseCompleter":
    """An estimator with these `settings`. `method` is a name in METHODS or an estimator.

    Under "auto", a setting that only another method has, such as `rank`, picks that method.
    """
    if method == "auto":
        asked = settings.keys() - {"ordered", "symmetric"}
        method = next((name for name in METHODS if asked <= _new(name).get_params().keys()), method)
    if not (method in METHODS if isinstance(method, str) else hasattr(method, "fit_problem")):
        raise InputError(f"method must be one of {', '.join(METHODS)}, or an estimator; got {method!r}.")
    estimator = _new(method) if isinstance(method, str) else method
    known = estimator.get_params()
    # The order of labels is a fact about the data, which a method is free to ignore.
    optional = {"ordered"} if settings.get("symmetric") else {"ordered", "symmetric"}
    chosen = {key: value for key, value in settings.items() if key in known or key not in optional}
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(
            f"{type(estimator).__name__} has no setting {unknown[0]!r}; it takes {', '.join(sorted(known))}."
        )
    return estimator.set_params(**chosen)


def _new(method: str) -> "BaseCompleter":
    return getattr(tenfill, METHODS[method])()
