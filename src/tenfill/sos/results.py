"""What the sum-of-squares routines return."""

from dataclasses import dataclass
from typing import Literal

from scipy.sparse import coo_array

from tenfill.arrays import Floats
from tenfill.sos.atoms import Atoms

Status = Literal["optimal", "bounded"]
Route = Literal["sdp", "block", "factored"]
# Where a bound on an injective norm came from: a checked Gram matrix of the full program, an
# eigenvalue from a dense solver, or an eigenvalue from Lanczos, which can fail with a stated probability.
Proof = Literal["moments", "dense", "lanczos"]

OPTIMAL_GAP = 1e-4  # the largest relative gap that is called closed
TARGET_GAP = 9e-6  # the gap at which the solvers stop
FAILURE_PROBABILITY = 1e-6  # of a bound from Lanczos, over its random starts


def relative_gap(lower: float, upper: float) -> float:
    """The distance between two bounds, as a share of the upper one."""
    return max(0.0, (upper - lower) / upper) if upper > 0 else 0.0


class _Verdict:
    """What follows from a gap and the kind of proof behind it."""

    gap: float
    proof: Proof

    @property
    def status(self) -> Status:
        """The word "optimal" when the bounds meet to a relative 1e-4, and otherwise "bounded"."""
        return "optimal" if self.gap <= OPTIMAL_GAP else "bounded"

    @property
    def failure_probability(self) -> float:
        """The most that the chance of a wrong bound can be: zero unless `proof` is "lanczos"."""
        return FAILURE_PROBABILITY if self.proof == "lanczos" else 0.0

    def _source(self, solver: Route) -> str:
        route = {"sdp": "full program", "block": "one block", "factored": "factored route"}[solver]
        risk = self.failure_probability
        return route + (f", wrong with probability under {risk:g}" if risk else "")


@dataclass(frozen=True)
class NormResult(_Verdict):
    """Verified bounds on a sum-of-squares norm.

    `dual` has the tensor's shape, its dual norm is at most 1, and its inner product with the tensor
    is `lower`. It is an array, except for a large sparse tensor: then it is one atom for the
    injective norm, and sparse for the nuclear norm.
    """

    lower: float
    upper: float
    gap: float
    dual: Floats | Atoms | coo_array
    degree: int
    solver: Route
    proof: Proof

    @property
    def value(self) -> float:
        """The middle of the bracket."""
        return self.lower / 2 + self.upper / 2

    def __str__(self) -> str:
        return (
            f"{self.status}: between {self.lower:.7g} and {self.upper:.7g}, "
            f"gap {self.gap:.2g} (degree {self.degree}, {self._source(self.solver)})"
        )


@dataclass(frozen=True)
class Certificate(_Verdict):
    """How close a fit is to the optimum of the sum-of-squares program.

    The fit is feasible and reaches `objective`; nothing feasible goes below `lower_bound`. `gap` is their
    difference relative to the objective, and `norm` an upper bound on the fit's nuclear norm. It `covers`
    the tensor that makes the predictions, or else only the penalised fit, where a refit makes them.
    """

    objective: float
    lower_bound: float
    gap: float
    norm: float
    degree: int
    solver: Route
    proof: Proof
    covers: Literal["predictions", "penalised fit"] = "predictions"

    def __str__(self) -> str:
        caveat = "; it covers the penalised fit, not the refit that makes the predictions"
        return (
            f"{self.status}: objective {self.objective:.7g}, lower bound {self.lower_bound:.7g}, "
            f"gap {self.gap:.2g} (degree {self.degree}, {self._source(self.solver)})"
        ) + (caveat if self.covers == "penalised fit" else "")
