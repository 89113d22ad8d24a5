"""Sum-of-squares relaxations of the tensor injective and nuclear norms, with verified bounds."""

from tenfill.sos.atoms import Atoms
from tenfill.sos.norms import injective_norm, nuclear_norm
from tenfill.sos.results import Certificate, NormResult
from tenfill.sos.subgradients import project_parallel, project_perpendicular, subgradient

__all__ = [
    "Atoms",
    "Certificate",
    "NormResult",
    "injective_norm",
    "nuclear_norm",
    "project_parallel",
    "project_perpendicular",
    "subgradient",
]
