"""Compare methods on held-out rows. `plots` and `page` draw the result, and import Matplotlib."""

from tenfill.report.comparison import evaluate
from tenfill.report.evaluation import Evaluation, Result, Score

__all__ = ["Evaluation", "Result", "Score", "evaluate"]
