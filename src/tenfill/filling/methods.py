"""The estimators, by the names that `method` takes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import tenfill
from tenfill.errors import InputError

if TYPE_CHECKING:
    from tenfill.estimators.base import BaseCompleter

METHODS = {"auto": "Completer", "cp": "CPCompleter", "neighbors": "NeighborCompleter", "sos": "SoSCompleter"}


def settings_of(method: str) -> set[str]:
    """The settings that a method's estimator takes."""
    return set(getattr(tenfill, METHODS[method])().get_params())


def make_estimator(method: Any, structure: Mapping[str, Any], settings: Mapping[str, Any]) -> "BaseCompleter":
    """An estimator, set up for a problem's `structure`. `method` is a name in METHODS or an estimator.

    Under "auto", a setting that only another method has, such as `rank`, picks that method.
    """
    if method == "auto":
        method = next((name for name in METHODS if settings_of(name) >= set(settings)), method)
    if not (method in METHODS if isinstance(method, str) else hasattr(method, "predict_with_interval")):
        raise InputError(f"method must be one of {', '.join(METHODS)}, or an estimator; got {method!r}.")
    estimator = getattr(tenfill, METHODS[method])() if isinstance(method, str) else method
    known = estimator.get_params()
    # The order of labels is a fact about the data, which a method is free to ignore.
    chosen = {key: value for key, value in structure.items() if key != "ordered" or key in known} | {
        **settings
    }
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(
            f"{type(estimator).__name__} has no setting {unknown[0]!r}; it takes {', '.join(sorted(known))}."
        )
    return estimator.set_params(**chosen)
