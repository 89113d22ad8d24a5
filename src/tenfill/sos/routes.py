"""The choice among the factored route, the one block and the full program, for norms and fits alike."""

from abc import ABC, abstractmethod
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.errors import InputError, LimitError
from tenfill.sos.moments import MomentProgram, check_memory, step_work
from tenfill.sos.results import OPTIMAL_GAP, TARGET_GAP, Route, relative_gap
from tenfill.sos.splitting import Witness, solve

SOLVERS = ("auto", "sdp", "factored")
MAX_DEGREE = 40
# Limits on `step_work`. "auto" runs a program of up to the first: 8^3 at degree 6, or 24^3 at degree 4.
# One of up to the second takes seconds, so it is run even for a small gain.
_AUTO_WORK = 1.6e9
_QUICK_WORK = 6e7


class Search(ABC):
    """The best bounds so far on a problem over tensors of this `shape`, and the last route taken.

    At `deadline`, a reading of `time.monotonic`, "auto" stops tightening them.
    """

    shape: tuple[int, ...]
    route: Route = "factored"
    deadline = np.inf

    @property
    @abstractmethod
    def gap(self) -> float:
        """The relative distance between the bounds."""

    @abstractmethod
    def factored(self) -> None:
        """Take the factored route."""

    def one_block(self) -> None:  # noqa: B027
        """Take the one-block relaxation, if this kind of problem has a use for it."""

    @abstractmethod
    def proximal(self, mass: float, tensor: Floats, p: float, q: float) -> tuple[float, Floats]:
        """The problem, as the full program's solver needs it: see `splitting.ProximalStep`."""

    @abstractmethod
    def use_primal(self, witness: Witness) -> None:
        """Tighten the bounds by a pseudodistribution."""

    @abstractmethod
    def use_dual(self, witness: Witness) -> None:
        """Tighten the bounds by a sum-of-squares proof."""


def check_settings(degree: Any, solver: Any) -> None:
    """Refuse a degree or a solver that does not exist."""
    if not isinstance(degree, Integral) or int(degree) < 4 or degree % 2:
        raise InputError(
            f"degree must be an even number from 4 (degree 2 has no third moments); got {degree!r}."
        )
    if int(degree) > MAX_DEGREE:
        raise LimitError(f"degree must be at most {MAX_DEGREE}; got {degree}.")
    if solver not in SOLVERS:
        raise InputError(f"solver must be one of {', '.join(map(repr, SOLVERS))}; got {solver!r}.")


def close_gap(search: Search, degree: int, solver: str) -> None:
    """Tighten the bounds by the routes that `solver` allows, the cheapest first."""
    if solver == "sdp":
        check_memory(search.shape, degree)
        _run(search, degree, degree)
        return
    search.factored()
    if solver == "factored":
        return
    search.one_block()
    reachable = step_work(search.shape, degree) <= _AUTO_WORK
    for rung in range(4, degree + 1, 2):
        quick = step_work(search.shape, rung) <= _QUICK_WORK
        is_open = search.gap > (TARGET_GAP if quick else OPTIMAL_GAP)
        if is_open and (quick or reachable) and monotonic() < search.deadline:
            try:
                _run(search, rung, degree)
            except LimitError:  # At a high degree the map can outgrow memory before the blocks do.
                return


def _run(search: Search, rung: int, degree: int) -> None:
    solve(MomentProgram(search.shape, rung), search.proximal, partial(_record, search, rung == degree))
    search.route = "sdp"


def _record(search: Search, final: bool, witness: Witness) -> float:
    """A proof of a lower degree holds at a higher one, but a pseudodistribution does not."""
    search.use_dual(witness)
    if final:
        search.use_primal(witness)
    if monotonic() > search.deadline:
        return 0.0
    if final:
        return search.gap
    unsolved = relative_gap(float(np.vdot(witness.dual, witness.tensor)), witness.mass * witness.dual_norm)
    return min(search.gap, 10 * unsolved)
