"""The tensor that `SoSCompleter` predicts from."""

from dataclasses import dataclass

from tenfill.arrays import Floats, Ints
from tenfill.data.symmetry import Symmetry
from tenfill.sos.atoms import Atoms
from tenfill.sos.designs import entries
from tenfill.validation.baselines import Baseline


@dataclass(frozen=True)
class SoSPredictor:
    """`offset + model`, averaged over the swaps and held to `max_abs`; `fallback` serves unseen labels.

    Where `model` is a refit, `certified` is the tensor that the certificate covers.
    """

    model: Atoms | Floats
    offset: Baseline
    fallback: Baseline
    symmetry: Symmetry
    max_abs: float
    certified: Atoms | Floats | None = None

    def at(self, coords: Ints) -> Floats:
        """The estimates at cells, (n, 3), in which a negative code is an unseen label."""
        estimates, seen = self.fallback.predict(coords), (coords >= 0).all(axis=1)
        images = self.symmetry.images(coords[seen])
        fitted = self.offset.predict(images) + entries(self.model, images)
        estimates[seen] = fitted.reshape(len(self.symmetry.swaps), -1).mean(axis=0)
        return estimates.clip(-self.max_abs, self.max_abs)
