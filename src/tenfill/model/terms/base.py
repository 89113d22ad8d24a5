"""The interface of a term that is fitted to the factors' residuals.

Factors miss what is local: a bad afternoon at one station, a storm on one route. A term offers
features of the residuals around a cell, and held-out rows say how much of each to add.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.interface import GROSS
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.model.noise import Noise
from tenfill.model.part import Part
from tenfill.table.schema import Cells, Schema

CLIP = 10.0  # The most standard deviations that one residual tells its neighbours of.


@dataclass(frozen=True)
class Term(Part, ABC):
    """Features of the cells of a `schema`. *Scores* are residuals in standard deviations of the noise."""

    holds_observations: ClassVar[bool] = False

    schema: Schema = field(kw_only=True)

    @classmethod
    @abstractmethod
    def of(cls, scores: Dataset, noise: Noise, schema: Schema) -> Self:
        """The term for the training rows' `scores`."""

    @abstractmethod
    def features(self, cells: Cells, deviations: Floats) -> Floats:
        """(features, n), in units of the noise's `deviations` at the cells."""

    @abstractmethod
    def updated(self, schema: Schema, points: Ints, scores: Observations) -> Self:
        """The term after further rows, under a `schema` whose new labels' table rows go in at `points`."""


def winsorised(scores: Floats) -> Floats:
    """Scores as their neighbours should see them: none beyond `GROSS`, and the rest clipped."""
    return np.where(np.abs(scores) > GROSS, 0, np.clip(scores, -CLIP, CLIP)).astype(np.float32)
