"""The errors and warnings that tenfill raises."""

import inspect
import traceback
import warnings


class InputError(ValueError):
    """Data, a setting or a file that cannot be used. The message names the cause."""


class LimitError(InputError):
    """A request beyond a documented limit, refused before the work starts."""


class TenfillWarning(UserWarning):
    """A result that was produced, but deserves less trust than usual."""


def warn(message: str) -> None:
    """Give a TenfillWarning that points at the line which called tenfill."""
    homes = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())]
    outermost = max(level for level, home in enumerate(homes, 1) if home.startswith("tenfill."))
    warnings.warn(message, TenfillWarning, stacklevel=outermost + 1)
