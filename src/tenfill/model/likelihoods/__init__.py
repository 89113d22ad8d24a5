"""How an observed value arises from the model's latent one."""

from tenfill.errors import InputError
from tenfill.model.likelihoods.base import Likelihood as Likelihood
from tenfill.model.likelihoods.base import Support
from tenfill.model.likelihoods.binary import Binary
from tenfill.model.likelihoods.count import Count
from tenfill.model.likelihoods.positive import Positive
from tenfill.model.likelihoods.real import Student

# By the names that `family` takes. "auto" is the first that the values allow.
LIKELIHOODS: dict[str, type[Likelihood]] = {kind.name: kind for kind in (Binary, Count, Positive, Student)}


def candidates(family: str, support: Support) -> list[Likelihood]:
    """The forms of a family among which held-out rows choose."""
    if family == "auto":
        kinds = [Student] if support.least == support.greatest else list(LIKELIHOODS.values())
        return next(kind for kind in kinds if kind.allows(support)).forms(support)
    if not (kind := LIKELIHOODS[family]).allows(support):
        raise InputError(
            f"family={family!r} needs {kind.needs}; these run from {support.least:g} to {support.greatest:g}."
        )
    return kind.forms(support)
