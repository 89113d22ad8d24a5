"""An evaluation as one HTML page, with no script and nothing to fetch."""

import io
import os
import re

import jinja2
import matplotlib.style

from tenfill.report import plots
from tenfill.report.evaluation import STABLE, Evaluation, own_baselines
from tenfill.report.plots.canvas import Plot
from tenfill.report.plots.series import time_mode
from tenfill.report.wording import congruence, label_text, local_label, mode_name, number, percent, shortened
from tenfill.storage.atomic import replacing

# Text stays text, so that a label can be searched for; the salt makes the page the same on each run.
_SVG_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tenfill",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
}


def write_page(evaluation: Evaluation, path: str | os.PathLike[str], title: str | None = None) -> None:
    """Write `render_page` to a file, atomically."""
    page = render_page(evaluation, title)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def render_page(evaluation: Evaluation, title: str | None = None) -> str:
    """The table of errors and every plot, as a self-contained HTML document."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tenfill.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        function.__name__: function
        for function in (congruence, label_text, local_label, mode_name, number, percent, shortened)
    } | {"svg": _svg, "verdict": _verdict}
    with matplotlib.style.context(["default", _SVG_STYLE]):
        along = time_mode(evaluation.schema, numbers=False)
        if along is None:  # The method may have found an order by itself.
            along = time_mode(evaluation.best.model.schema_, numbers=False)
        page = environment.get_template("page.html")
        return page.render(evaluation=evaluation, title=title, plots=plots, along=along, stable=STABLE)


def _verdict(evaluation: Evaluation) -> str:
    """The best method beside the best baseline of the table, and any other baseline that it does not beat."""
    best, simple = evaluation.best, evaluation.baselines[0]
    word = "against" if best.rmse < simple.rmse else "no better than"
    text = (
        f"The best method, {best.name}, has a typical error (RMSE) of {number(best.rmse)}, "
        f"{word} {number(simple.rmse)} for the {simple.name} baseline."
    )
    for result, own in own_baselines(evaluation)[:1]:
        if own[name := min(own, key=own.__getitem__)] <= result.model.report_.holdout_rmse:
            text += f" In a test of its own, {result.name} did no better than the {name} baseline."
    return text


def _svg(plot: Plot) -> str:
    buffer = io.StringIO()
    plot.savefig(buffer, format="svg", dpi=130, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Inside HTML, an SVG needs no prolog and no namespaces, and takes its size from the page.
    box, drawing = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', buffer.getvalue(), maxsplit=1)[1:]
    return f"<svg {box}>{drawing}"
