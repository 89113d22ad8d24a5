"""The interface of a prior on a mode's rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.linalg import inverse_root
from tenfill.errors import InputError
from tenfill.model.part import Part
from tenfill.model.priors.design import Design
from tenfill.model.unseen import Bracket


@dataclass(frozen=True)
class Covariates:
    """What is known of some labels of a mode apart from their values.

    That is their `positions` on a line, and the `design` of their features. Without an order, a row may
    count as the mean of some `weights` of rows. Costly features are drawn only once in a `period` of steps.
    """

    positions: Floats | None
    design: Design | None = None
    weights: Floats | None = None
    period: int = 1

    @cached_property
    def weighted_design(self) -> Design:
        """Each label's features, times the root of its weight."""
        assert self.design is not None
        return self.design if self.weights is None else self.design.take(slice(None), np.sqrt(self.weights))

    @cached_property
    def order(self) -> Ints:
        """The labels' codes, by position."""
        assert self.positions is not None
        return np.argsort(self.positions, kind="stable")

    @cached_property
    def gaps(self) -> Floats:
        """The distances from each label in `order` to the next."""
        return np.empty(0) if self.positions is None else np.diff(self.positions[self.order])

    @cached_property
    def neighbours(self) -> Bracket:
        """The labels before and after each."""
        order = self.order
        codes, gaps = np.zeros((2, len(order)), np.intp), np.full((2, len(order)), np.inf)
        codes[0, order[1:]], codes[1, order[:-1]] = order[:-1], order[1:]
        gaps[0, order[1:]] = gaps[1, order[:-1]] = self.gaps
        return Bracket(codes, gaps)

    @cached_property
    def is_even(self) -> Bools:
        """Whether each label has an even place in the `order`."""
        return np.argsort(self.order) % 2 == 0

    @cached_property
    def unit(self) -> float:
        """The usual gap; zero unless there are three distinct positions, which make a line."""
        gaps = self.gaps[self.gaps > 0]
        return float(np.median(gaps)) if len(gaps) > 1 else 0.0


@dataclass(frozen=True)
class RowPrior(Part, ABC):
    """Each row, taken alone, is Gaussian with this `mean` and `precision`: a bias first, then the components.

    Given other rows, its mean moves and its precision is multiplied by a *strength*.
    """

    mean: Floats
    precision: Floats

    def __post_init__(self) -> None:
        if self.precision.shape != 2 * self.mean.shape or self.mean.ndim != 1:
            raise InputError("A prior's precision does not match its mean.")

    @classmethod
    @abstractmethod
    def of(cls, known: Covariates) -> Self | None:
        """A prior on no columns yet, or None if this kind does not suit such labels."""

    def restarted(self, rows: Floats) -> Self:
        """A prior on as many columns as the `rows` have, about as wide as they are."""
        return replace(self, mean=rows.mean(axis=0), precision=np.diag(1 / (np.mean(rows**2, axis=0) + 1e-3)))

    def steps(self, centred: Floats, known: Covariates) -> Floats:
        """Rows less their mean, (columns, labels), as independent ones with the prior's `precision`."""
        return centred if known.weights is None else centred * np.sqrt(known.weights, dtype=centred.dtype)

    def design_of_steps(self, known: Covariates) -> Design:
        """The `steps` of the features."""
        return known.weighted_design

    def new_rows(
        self, mean: Floats, draw: Floats, known: Covariates, new: Covariates, normals: Floats
    ) -> tuple[Floats, Floats]:
        """The means of new rows given the `mean` ones, and their draws given the `draw`."""
        means, strength = self.of_new(mean, known, new)
        spread = normals @ inverse_root(self.precision) / np.sqrt(strength)[:, None]
        return means, self.of_new(draw, known, new)[0] + spread

    @abstractmethod
    def redrawn(self, rows: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        """A Gibbs step for the prior's own parameters, given all the mode's `rows`."""

    @abstractmethod
    def groups(self, known: Covariates) -> Iterator[Bools | None]:
        """Sets of labels whose rows are independent given all the others. None is every label."""

    @abstractmethod
    def given_others(self, rows: Floats, known: Covariates) -> tuple[Floats, Floats]:
        """Each row's mean and strength given the other rows. One of each may serve all."""

    @abstractmethod
    def of_new(self, rows: Floats, known: Covariates, new: Covariates) -> tuple[Floats, Floats]:
        """As `given_others`, for the rows of `new` labels."""
