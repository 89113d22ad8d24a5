"""The rows of labels that have features and no observation."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tenfill.arrays import Floats, Ints
from tenfill.errors import InputError
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.table.schema import Schema


@dataclass(frozen=True)
class Regression:
    """The `coefficients` of a block's mean and draw, and the prior on the `rest`.

    They are (2, features + 1, columns), with the intercept last.
    """

    coefficients: Floats
    rest: RowPrior


@dataclass(frozen=True)
class Described:
    """A mode's features, and a regression on them for each block of a posterior.

    `design` has a row for each of the schema's described labels. Along an order a new row leans on what the
    features leave of its neighbours, so there the rows of the `known` labels come first.
    """

    design: csr_array
    known: int
    regressions: tuple[Regression, ...]

    def __post_init__(self) -> None:
        if any(
            own.coefficients.shape != (2, self.design.shape[1] + 1, len(own.rest.mean))
            for own in self.regressions
        ):
            raise InputError("The features do not match their coefficients.")

    def designs(self, schema: Schema, mode: int, codes: Ints) -> tuple[csr_array | None, csr_array]:
        """The design of the mode's labels, if that is needed, and of the described ones with these codes."""
        if not self.known:
            return None, self.design[codes]
        later = schema.described_codes(mode, schema.modes[mode].labels[self.known :])  # From `update`.
        rows = np.append(np.arange(self.known), self.known + later)
        is_listed = np.append(np.ones(self.known, bool), later >= 0)
        return csr_array(self.design[rows] * is_listed[:, None]), self.design[self.known + codes]

    def rows(
        self,
        block: int,
        given: tuple[Floats, Floats],
        designs: tuple[csr_array | None, csr_array],
        labels: tuple[Covariates, Covariates],
        normals: Floats,
    ) -> tuple[Floats, Floats]:
        """The means and draws of new rows, `given` the block's own. The `labels` are known and new."""
        (known, new), own = designs, self.regressions[block]
        mean, draw = given
        if known is not None:
            mean, draw = (
                rows - known @ c[:-1] - c[-1] for rows, c in zip(given, own.coefficients, strict=True)
            )
        rest = own.rest.new_rows(mean, draw, *labels, normals)
        mean, draw = (rows + new @ c[:-1] + c[-1] for rows, c in zip(rest, own.coefficients, strict=True))
        return mean, draw
