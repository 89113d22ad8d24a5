"""An evaluation as one HTML page, with no script and nothing to fetch."""

import io
import os
import re
from collections.abc import Sequence
from html import escape
from importlib.resources import files

import matplotlib.style

from tenfill.report import plots
from tenfill.report.evaluation import Evaluation
from tenfill.report.plots.canvas import Plot
from tenfill.report.wording import label_text, mode_name, number, percent, shortened
from tenfill.storage.atomic import replacing

# Should a label ever escape its quoting, the browser still runs and fetches nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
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
    heading = _text(f"Filling in {evaluation.value}" if title is None else title)
    with matplotlib.style.context(["default", _SVG_STYLE]):
        sections = _sections(evaluation)
    links = " ".join(f'<a href="#{key}">{name}</a>' for key, name, _ in sections)
    body = "\n".join(f'<section id="{key}"><h2>{name}</h2>\n{html}</section>' for key, name, html in sections)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{heading} - tenfill</title>
<style>{(files("tenfill.report") / "page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<h1>{heading}</h1>
<p>{_text(" ".join(evaluation.describe()))}</p>
<p class="verdict">{_text(_verdict(evaluation))}</p>
<nav>{links}</nav>
{body}
</body>
</html>
"""


def _verdict(evaluation: Evaluation) -> str:
    best, baseline = evaluation.best, evaluation.baselines[0]
    return (
        f"The best method, {best.name}, has an RMSE of {number(best.rmse)}, "
        f"{'against' if best.rmse < baseline.rmse else 'no better than'} {number(baseline.rmse)} for the "
        f"{baseline.name} baseline. Its {100 * evaluation.level:g}% intervals held {percent(best.coverage)} "
        "of the held-out values."
    )


def _sections(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    """The anchor, heading and HTML of each section."""
    best, cp_model = evaluation.best.name, evaluation.cp_model
    missing = _figure(
        plots.plot_missing(evaluation),
        "The share of the cells that is observed, for each pair of modes. Pale orange marks pairs of labels "
        "that never occur together. Labels with no order run from the most observed to the least.",
    )
    predictions = _figure(
        plots.plot_predictions(evaluation),
        "Held-out rows, or a sample if they are many. A perfect estimate lies on the dashed line.",
    )
    coverage = _figure(
        plots.plot_coverage(evaluation),
        "Honest intervals follow the dashed lines. Below them, they promise more than they keep.",
    )
    slices = _figure(
        plots.plot_slices(evaluation),
        f"Estimates of {best} along single fibres, with the rows that it saw and those that were held out.",
    )
    factors = "<p>Evaluate the method cp to see its factors.</p>"
    if cp_model is not None:
        factors = _figure(
            plots.plot_factors(cp_model),
            f"The heaviest components of the CP model, whose rank is {len(cp_model.weights_)}. Each column "
            "is one pattern: its weight times one loading from each mode is its part of a cell's estimate.",
        )
    return [
        ("methods", "Held-out error", _methods(evaluation)),
        ("missing", "What is missing", missing),
        ("predictions", "Predicted against actual", predictions),
        ("coverage", "Interval coverage", coverage),
        ("slices", "Filled slices", slices),
        ("factors", "Factors", factors),
        ("outliers", "Outliers", _outliers(evaluation)),
    ]


def _methods(evaluation: Evaluation) -> str:
    warnings = "".join(f"<li>{_text(warning)}</li>" for warning in evaluation.warnings)
    return (
        "<p>No method saw the held-out rows. +/- is the standard error of the RMSE. The additive baseline "
        f"adds one effect for each label to the mean.</p>{_table(evaluation.table(), labels=1)}"
        + (warnings and f'<ul class="warnings">{warnings}</ul>')
    )


def _outliers(evaluation: Evaluation) -> str:
    if not evaluation.outliers:
        return "<p>No observation stands out.</p>"
    names = [mode_name(mode) for mode in evaluation.schema.modes]
    rows = [
        [
            *(shortened(label, 60) for label in o.cell),
            number(o.value, 6),
            number(o.expected),
            f"{o.score:+.1f}",
        ]
        for o in evaluation.outliers
    ]
    figure = _figure(
        plots.plot_outliers(evaluation),
        "The observations furthest from their estimates. They may be mistakes in the data, or real events.",
    )
    return figure + _table([[*names, "observed", "expected", "standard deviations"], *rows], len(names))


def _text(text: str) -> str:
    return escape(label_text(text))


def _table(rows: Sequence[Sequence[str]], labels: int) -> str:
    """A table whose first row is its header, and whose first `labels` columns are not numbers."""

    def line(tag: str, row: Sequence[str]) -> str:
        openings = [f'<{tag} class="label">'] * labels + [f"<{tag}>"] * (len(row) - labels)
        cells = (f"{opening}{_text(cell)}</{tag}>" for opening, cell in zip(openings, row, strict=True))
        return f"<tr>{''.join(cells)}</tr>\n"

    body = "".join(line("td", row) for row in rows[1:])
    return (
        f'<div class="scroll"><table><thead>{line("th", rows[0])}</thead><tbody>{body}</tbody></table></div>'
    )


def _figure(plot: Plot, explanation: str) -> str:
    buffer = io.StringIO()
    plot.savefig(buffer, format="svg", dpi=130, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Inside HTML, an SVG needs no prolog and no namespaces, and takes its size from the page.
    box, drawing = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', buffer.getvalue(), maxsplit=1)[1:]
    return f"<p>{_text(explanation)}</p>\n<figure><svg {box}>{drawing}</figure>"
