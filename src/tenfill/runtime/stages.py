"""The points from which a long fit can be taken up again."""

from collections.abc import Callable
from typing import TypeVar

State = TypeVar("State")


class Stages:
    """A fit passes each stretch of its work through `run`, in an order that its inputs fix.

    This class just runs them. A subclass may keep the results, and hand them back to the same fit
    run again; so a stage returns everything that it changed, and draws only from seeds of its own.
    """

    def run(self, stage: Callable[[], State]) -> State:
        """The next stage's result: dataclasses, arrays and plain values. It may run stages of its own."""
        return stage()

    def repeat(
        self, state: State, stage: Callable[[State], State], is_done: Callable[[State], bool]
    ) -> State:
        """Stages that each lead from one `state` to the next, so that only the latest needs keeping."""
        while not is_done(state):
            state = stage(state)
        return state
