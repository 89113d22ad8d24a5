"""Priors on the rows of one mode, learned along with them."""

from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.exchangeable import Exchangeable
from tenfill.model.priors.markov import Markov

# A mode gets the first of these that suits it.
PRIORS: dict[str, type[RowPrior]] = {kind.name: kind for kind in (Markov, Exchangeable)}


def plain_prior(known: Covariates) -> RowPrior:
    """The first of `PRIORS` that suits these labels, on no columns yet."""
    return next(filter(None, (kind.of(known) for kind in PRIORS.values())))
