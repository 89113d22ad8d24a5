"""How an observed value arises from the model's latent one."""

from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.likelihoods.student import Student

LIKELIHOODS: dict[str, type[Likelihood]] = {kind.name: kind for kind in (Student,)}
