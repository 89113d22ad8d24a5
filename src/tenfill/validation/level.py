"""The level of an interval."""

from numbers import Real
from typing import Any

from tenfill.errors import InputError


def check_level(level: Any) -> None:
    """Refuse a level that is no probability."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, as in 0.9; got {level!r}.")
