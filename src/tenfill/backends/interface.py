"""What a back end of the row solver is given, and what it owes.

With the other modes fixed, a CP model is linear in the row u of one label: observation t has the
fitted value x_t . u, where x_t is the product of its other labels' rows. The row solver minimises

    sum_t w_t (z_t - x_t . u)^2 + (u - mean)' precision (u - mean),

or draws u from the Gaussian that this defines. A likelihood gives the working response z and weight w.
Under one, a value that is only known to lie in a range is first drawn from the truncated normal noise.
The likelihood then discounts it only if it is not `NEAR` its fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.factors import Factors

NEAR = 4.0  # Deviations within which the noise of a value that gives only a range is normal.
GROSS = 50.0  # Deviations beyond which a residual is a mistake in the data, not noise.


class Shard(NamedTuple):
    """The observations of consecutive labels of one mode, from `first` on.

    Label `first + i` has those from `bounds[i]` to `bounds[i + 1]`. `rows`, (n_modes - 1, n),
    holds their table rows in the other modes. `weights` is empty if all are one, and `ranges` if all
    values are exact. A label with very many observations is spread over several shards, each of
    which `is_partial`.
    """

    first: int
    is_partial: bool
    bounds: Ints
    rows: Ints
    values: Floats
    weights: Floats
    ranges: Floats


class Working(Protocol):
    """What the solver needs of a likelihood; `model.likelihoods.base` describes both."""

    @property
    def working(self) -> Callable[[Floats, Floats, Floats, Floats, Floats], None]: ...

    @property
    def parameters(self) -> Floats: ...


@dataclass(frozen=True)
class Weighting:
    """An observation's noise precision is its own weight, times `precision`, times its labels' `scales`.

    `scales` has an entry for each table row. The weights that the `likelihood` makes of those
    precisions count for this `share`.
    """

    likelihood: Working
    precision: float = 1.0
    scales: Floats | None = None
    share: float = 1.0


@dataclass(frozen=True)
class Gaussian:
    """Label i's row has the prior mean `means[i]` and precision `base + strength[i] * coupled`.

    The matrices are (rank, rank) and the means (n_labels, rank). One mean or strength serves all.
    """

    base: Floats
    coupled: Floats
    strength: Floats
    means: Floats

    @staticmethod
    def ridge(penalty: float | Floats, rank: int) -> "Gaussian":
        """A penalty on the squared size of every component, or one for each."""
        return Gaussian(np.zeros((rank, rank)), penalty * np.eye(rank), np.ones(1), np.zeros((1, rank)))


@dataclass(frozen=True)
class Step:
    """Where the `active` labels go: to their optimum or, given a `seed`, to a draw.

    A draw depends on the seed and the label alone. A `relaxation` between 1 and 2 overshoots the
    optimum, with less noise to match (Adler, 1981). With `nonneg`, rows stay in the orthant.
    `refine` works on residuals, which keeps digits that a Gram matrix loses, and yields their
    squared errors. Anything but plain least squares does so anyway.
    """

    seed: int | None = None
    relaxation: float = 1.0
    active: Bools | None = None
    nonneg: bool = False
    refine: bool = False

    @property
    def noise(self) -> float:
        """The multiple of a draw from the posterior that is added to the step."""
        return 0.0 if self.seed is None else float(np.sqrt(self.relaxation * (2 - self.relaxation)))


@dataclass(frozen=True)
class RowSolver(ABC):
    """One step for the rows of `factors[mode]`, taken a shard at a time, wherever the shard lies.

    Squared errors are weighted, and are those before the step. They leave out `GROSS` ones that the
    likelihood has discounted, or a label with a single typo would pass for a noisy one.
    """

    factors: Factors
    mode: int
    prior: Gaussian
    weighting: Weighting | None
    step: Step

    @property
    def refines(self) -> bool:
        """Whether the sums are of residuals from the present rows, and not of the values themselves."""
        return self.step.refine or self.step.nonneg or self.step.relaxation != 1 or self.weighting is not None

    @abstractmethod
    def solve(self, shard: Shard) -> tuple[Floats, Floats]:
        """The new rows of a shard's labels, (labels, rank), and their squared errors."""

    @abstractmethod
    def sums(self, shard: Shard) -> tuple[Floats, Floats]:
        """For a partial shard: the Gram matrix above the gradient, (rank + 1, rank); the squared error."""

    @abstractmethod
    def errors(self, shard: Shard) -> Floats:
        """The squared errors of a shard's labels, and nothing else."""
