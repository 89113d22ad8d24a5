"""The interface of a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.observations import Observations
from tenfill.model.part import Part

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


@dataclass(frozen=True)
class Likelihood(Part, ABC):
    """A value is `observe(location + noise)`, where the terms of the model add up to the location.

    Fitting happens on the latent scale, standardised. A subclass gives the law of the noise by
    `working` and `noise`. If its values are not the latent ones, it sets `is_linear` to False and
    overrides `latent` and `observe`. Its fields are numbers.
    """

    is_linear: ClassVar[bool] = True

    @staticmethod
    @abstractmethod
    def working(values: Floats, fitted: Floats, weights: Floats, normals: Floats, parameters: Floats) -> None:
        """Overwrite `values` and `weights` with a working response and weight that make the noise normal.

        `weights` arrive as the noise's precisions. Each observation has one standard normal number
        to draw with, or zero if a typical draw is wanted. Compile it with `runtime.jit.callback`.
        """

    @abstractmethod
    def noise(self, rng: np.random.Generator, size: int) -> Floats:
        """Draws of the noise, at a precision of one."""

    @cached_property
    def parameters(self) -> Floats:
        """The stored fields, as `working` gets them."""
        return np.array(list(self.state().values()), float)

    def relaxed(self) -> Self | None:
        """A less robust form to go on with, unless held-out rows speak against it.

        Chains begin with the robust one, since a chain that has once fitted an outlier keeps it.
        """
        return None

    def latent(self, values: Floats) -> Floats:
        """Observed values on the latent scale."""
        return values

    def encode(self, part: Observations) -> Observations:
        """Observations on the latent scale."""
        return replace(part, values=self.latent(part.values))

    def observe(self, latent: Floats) -> Floats:
        """The values that latent ones give. It never falls, so it also maps quantiles."""
        return latent

    def mean(self, location: Floats, scale: Floats) -> Floats:
        """The mean of a value whose latent one is normal, by Gauss-Hermite quadrature."""
        terms = (
            weight * self.observe(location + node * scale)
            for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True)
        )
        return sum(terms, np.zeros(1)) / _NODE_WEIGHTS.sum()
