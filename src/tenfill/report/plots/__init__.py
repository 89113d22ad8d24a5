"""The plots of an evaluation. Each draws a bounded number of marks, however large the data."""

from tenfill.report.plots.accuracy import plot_coverage, plot_outliers, plot_predictions
from tenfill.report.plots.factors import plot_factors
from tenfill.report.plots.missing import plot_missing
from tenfill.report.plots.series import plot_series
from tenfill.report.plots.slices import plot_slices

__all__ = [
    "plot_coverage",
    "plot_factors",
    "plot_missing",
    "plot_outliers",
    "plot_predictions",
    "plot_series",
    "plot_slices",
]
