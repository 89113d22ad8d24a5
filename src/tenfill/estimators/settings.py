"""Checks of estimators' parameters, with errors that name them."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from tenfill.errors import InputError


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value`, which must be an integer of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def real_number(name: str, value: Any, *, zero: bool = False) -> float:
    """`value`, which must be finite and above 0, or also 0 itself if `zero`."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (value == 0 and not zero):
        raise InputError(f"{name} must be a number {'of at least' if zero else 'above'} 0; got {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """`value`, which must be among `choices`."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def seed_of(random_state: Any) -> int:
    """A 32-bit seed from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        whole_number("random_state", random_state, least=0)
    return int(np.random.default_rng(random_state).integers(2**32))
