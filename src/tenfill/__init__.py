"""Fill in the missing entries of sparse, noisy multiway data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tenfill import datasets as datasets
    from tenfill import report as report
    from tenfill import sos as sos
    from tenfill import xor as xor
    from tenfill.completion import complete as complete
    from tenfill.completion import totals as totals
    from tenfill.errors import InputError as InputError
    from tenfill.errors import LimitError as LimitError
    from tenfill.errors import TenfillWarning as TenfillWarning
    from tenfill.estimators.completer import Completer as Completer
    from tenfill.estimators.cp import CPCompleter as CPCompleter
    from tenfill.estimators.neighbor import NeighborCompleter as NeighborCompleter
    from tenfill.estimators.sos import SoSCompleter as SoSCompleter
    from tenfill.estimators.sos import SoSRegressor as SoSRegressor
    from tenfill.estimators.splitter import HoldoutSplit as HoldoutSplit
    from tenfill.storage.models import load as load

# Names load on first use, so that `tenfill --help` imports no numerical library.
_HOMES = {
    "CPCompleter": "estimators.cp",
    "Completer": "estimators.completer",
    "HoldoutSplit": "estimators.splitter",
    "InputError": "errors",
    "LimitError": "errors",
    "NeighborCompleter": "estimators.neighbor",
    "SoSCompleter": "estimators.sos",
    "SoSRegressor": "estimators.sos",
    "TenfillWarning": "errors",
    "complete": "completion",
    "load": "storage.models",
    "totals": "completion",
}
_MODULES = ("datasets", "report", "sos", "xor")
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tenfill.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"tenfill.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("tenfill")
    raise AttributeError(f"module 'tenfill' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
