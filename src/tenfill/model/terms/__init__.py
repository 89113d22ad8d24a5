"""The terms that add up to a location: the factors first, and then what their residuals still show."""

from tenfill.model.terms.base import Term
from tenfill.model.terms.fibres import FibreMeans
from tenfill.model.terms.labels import LabelMeans

# In the order in which they are offered to the held-out rows. Those that hold observations come last.
TERMS: dict[str, type[Term]] = {kind.name: kind for kind in (LabelMeans, FibreMeans)}
