"""What an annotation allows. A file is trusted with no class and no value that one does not."""

import dataclasses
import functools
import numbers
import types
import typing
from collections.abc import Collection, Mapping
from enum import Enum
from typing import Any

import numpy as np

# NumPy's scalars stand in for Python's, as they do in arithmetic.
_SCALARS: dict[Any, Any] = {bool: (bool, np.bool_), int: numbers.Integral, float: numbers.Real}


@functools.cache
def annotations_of(cls: type) -> dict[str, Any]:
    """The evaluated annotations of a class and of its bases."""
    return typing.get_type_hints(cls)


def named_classes(annotation: Any) -> dict[str, type]:
    """The dataclasses and enums that `annotation` mentions, and their subclasses, by name."""
    origin, arguments = _parts(annotation)
    found: dict[str, type] = {}
    if origin is typing.Literal:
        arguments = tuple(type(choice) for choice in arguments)
    if isinstance(origin, type) and origin.__module__.partition(".")[0] not in _PLAIN_MODULES:
        if dataclasses.is_dataclass(origin) or issubclass(origin, Enum):
            found[origin.__name__] = origin
        arguments = (*arguments, *origin.__subclasses__())
    for argument in arguments:
        found = named_classes(argument) | found
    return found


# Their classes are too general to vouch for their subclasses: every class descends from `object`.
_PLAIN_MODULES = ("builtins", "collections", "numpy", "types", "typing")


def conforms(value: Any, annotation: Any) -> bool:
    """Whether `value` is of the annotated type, down to the items of containers and arrays' dtypes."""
    origin, arguments = _parts(annotation)
    if origin is Any or isinstance(origin, typing.TypeVar):
        return True
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return any(isinstance(value, type(choice)) and value == choice for choice in arguments)
    if origin not in type(value).__mro__ and not _is_instance(value, origin):
        return False
    if not arguments:
        return True
    if origin is np.ndarray:
        return conforms(value.dtype, arguments[1])
    if origin is np.dtype:
        return _is_dtype(value, arguments[0])
    if origin is tuple and arguments[-1] is not Ellipsis:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    if isinstance(value, Mapping):
        return all(conforms(pair, types.GenericAlias(tuple, arguments)) for pair in value.items())
    return not isinstance(value, Collection) or all(conforms(item, arguments[0]) for item in value)


def _is_instance(value: Any, cls: Any) -> bool:
    try:
        return isinstance(value, _SCALARS.get(cls, cls))
    except TypeError:  # A protocol, which only the classes that inherit from it satisfy.
        return False


def _is_dtype(dtype: np.dtype[Any], scalar: Any) -> bool:
    origin, choices = _parts(scalar)
    if origin in (typing.Union, types.UnionType):
        return any(_is_dtype(dtype, choice) for choice in choices)
    return origin is Any or np.issubdtype(dtype, origin)


def _parts(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """An annotation's class and its arguments, with aliases made by the `type` statement expanded."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if type(origin).__name__ == "TypeAliasType":
        return _parts(origin.__value__[arguments] if arguments else origin.__value__)
    return types.NoneType if origin is None else origin, arguments
