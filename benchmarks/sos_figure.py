"""Where the certificate closes, as the penalty varies; also draws the picture in docs/sum-of-squares.md."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from benchmarks.common import table
from benchmarks.sos_certified import cube
from tenfill import SoSCompleter
from tenfill.report.plots.canvas import BLUE, GREEN, GREY, INK, ORANGE, SMALL, panels

SIZE = 80
MULTIPLES = (0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4)


def measure() -> list[tuple[float, float, float, int]]:
    """For each multiple of alpha0: the gap, the error against the noiseless tensor, and the rank."""
    case, alpha0, _ = cube(SIZE)
    models = (SoSCompleter(alpha=multiple * alpha0).fit(case.coords, case.values) for multiple in MULTIPLES)
    return [
        (
            multiple,
            model.certificate_.gap,
            case.rmse(model.predict(case.test_coords)),
            model.report_.rank or 0,
        )
        for multiple, model in zip(MULTIPLES, models, strict=True)
    ]


def draw_ladder(axes: Axes) -> None:
    steps = [
        ("lower_bound: a degree-4 proof", ORANGE),
        ("optimum at degree 4", GREY),
        ("optimum at degree 6: the estimator", INK),
        ("optimum under the true nuclear norm", GREY),
        ("objective: a sum of rank-one terms", BLUE),
    ]
    for height, (text, colour) in enumerate(steps):
        axes.plot([0, 0.6], [height, height], color=colour, linewidth=2)
        axes.text(
            0.75, height, text, color=colour if colour != GREY else INK, va="center", fontsize=SMALL + 1
        )
    axes.annotate("", (-0.2, 0), (-0.2, 4), arrowprops={"arrowstyle": "<->", "color": INK})
    axes.text(-0.35, 2, "gap", rotation=90, ha="right", va="center", fontsize=SMALL + 1)
    axes.set(xlim=(-0.7, 5), ylim=(-0.5, 4.5))
    axes.set_title("Always proved: this order", fontsize=10, loc="left")
    axes.set_axis_off()


def draw(points: list[tuple[float, float, float, int]], path: Path) -> None:
    figure, ((ladder, gaps, errors),) = panels(1, 3, 2.9, width_ratios=(1.35, 1, 1))
    draw_ladder(ladder)
    multiples, gap, error, _ = np.array(points).T
    for axes, values, title in (
        (gaps, 100 * gap, "Gap (%): it closes at a high penalty"),
        (errors, error, "RMSE: it is least at a lower one"),
    ):
        axes.axvspan(multiples[gap < 1e-4].min(), multiples[-1], color=GREEN, alpha=0.12, linewidth=0)
        axes.semilogx(multiples, values, "o-", color=BLUE, markersize=4)
        axes.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
        axes.minorticks_off()
        axes.set_xlabel("alpha / alpha0", fontsize=SMALL)
        axes.set_title(title, fontsize=10, loc="left")
    errors.set_ylim(bottom=0)
    gaps.text(2.83, 50 * gap.max(), "optimal", color=GREEN, ha="center", fontsize=SMALL + 1)
    figure.savefig(path, dpi=96)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="where to draw, such as docs/images/sum-of-squares.png")
    options = parser.parse_args()
    points = measure()
    table(["alpha / alpha0", "Gap", "RMSE", "Rank"], points)
    if options.picture:
        draw(points, options.picture)


if __name__ == "__main__":
    main()
