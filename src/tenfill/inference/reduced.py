"""A model without the terms that hold single observations, which is what a file holds by default."""

from dataclasses import dataclass, replace

from tenfill.arrays import Floats
from tenfill.model.model import Adjustment, Model
from tenfill.validation.calibration import Calibration
from tenfill.validation.report import Report


@dataclass(frozen=True)
class Reduced:
    """The `amounts` for a model's first `terms` terms, their `adjustment`, and how far to trust them."""

    terms: int
    amounts: Floats
    adjustment: Adjustment
    report: Report
    calibration: Calibration

    def of(self, model: Model) -> Model:
        """The reduced form of the model."""
        return replace(
            model, terms=model.terms[: self.terms], amounts=self.amounts, adjustment=self.adjustment
        )
