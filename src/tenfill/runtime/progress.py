"""Progress of a long fit, for whoever is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass each stage's name, and the share of it that is done, to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def advance(stage: str, done: float) -> None:
    """Say that a share `done`, from 0 to 1, of `stage` is finished."""
    if listener := _listener.get():
        listener(stage, done)
