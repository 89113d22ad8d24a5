"""The rows of labels that have features and no observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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

    def rows(
        self, given: Sequence[Floats], designs: Sequence[Any], labels: Sequence[Covariates], normals: Floats
    ) -> list[Floats]:
        """The means and the draws of new rows, `given` the block's.

        `designs` and `labels` are of the known and the new. Off a line, the first design is None.
        """
        known, new = designs
        if known is not None:
            given = [rows - known @ c[:-1] - c[-1] for rows, c in zip(given, self.coefficients, strict=True)]
        rest = self.rest.new_rows(given[0], given[1], labels[0], labels[1], normals)
        return [rows + new @ c[:-1] + c[-1] for rows, c in zip(rest, self.coefficients, strict=True)]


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
