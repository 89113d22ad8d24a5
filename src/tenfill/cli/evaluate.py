"""tenfill evaluate."""

import json
from dataclasses import replace
from typing import Any

import click

from tenfill.cli.console import progress, say
from tenfill.cli.options import data_options, level_option, model_options, source_argument, split
from tenfill.estimators.methods import METHODS


def _methods(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    choice = click.Choice([*METHODS, "all"], case_sensitive=False)
    names = [choice.convert(name, parameter, context) for name in split(*given)]
    return list(METHODS) if "all" in names else names


def _holdout(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, str]:
    from tenfill.validation.holdout import PATTERNS

    pattern, _, mode = text.partition(":")
    pattern = pattern.strip().lower().replace("fibers", "fibres")
    return click.Choice(PATTERNS).convert(pattern, parameter, context), mode.strip()


@click.command()
@source_argument
@click.option(
    "--method",
    "--methods",
    "methods",
    metavar="A,B",
    multiple=True,
    callback=_methods,
    help=f"Any of {', '.join(METHODS)}; or all.  [default: all but sos, which is slow]",
)
@click.option(
    "--holdout",
    metavar="PATTERN[:MODE]",
    default="auto",
    callback=_holdout,
    help="What to hold out: rows, cells, runs, fibres, labels or latest, as in labels:site.  "
    "[default: auto, the pattern of the holes]",
)
@click.option(
    "--test-size",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="The share of the rows to hold out.  [default: 0.1, and at most 100,000 rows]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option(
    "--html", metavar="FILE", help="Also write one page with plots. Adds the cp method, for its factors."
)
@data_options
@level_option
@model_options
def evaluate(source: str, methods: list[str], as_json: bool, html: str | None, **options: Any) -> None:
    """Compare the methods and the baselines on held-out rows.

    Each method is fitted without those rows, and scored on them. Rows whose value is empty are left out.
    """
    from tenfill.cli.inputs import estimator_settings, input_files, load_table
    from tenfill.formats.files import STANDARD_STREAM, check_writable
    from tenfill.report import comparison
    from tenfill.table.request import mode_position
    from tenfill.table.values import check_exact
    from tenfill.table.wanted import WantedCells

    if html == STANDARD_STREAM:
        raise click.UsageError("Standard output holds the figures. Name a file for --html.")
    if html is not None:
        check_writable(html, input_files(source, options))
    table = load_table(source, options)[0]
    if table.modes[1:]:
        methods = (methods or list(comparison.DEFAULT_METHODS)) + ["cp"] * (html is not None)
    methods = methods or ["auto"]
    check_exact(
        table.source, table.value, table.censored, "An error needs exact values to be measured against."
    )
    problem = WantedCells.of(table, allow_none=True).problem()[0]
    pattern, mode = options["holdout"]
    holdout = (pattern, mode_position(table.modes, mode)) if mode else pattern
    settings = (
        {"holdout": holdout, "random_state": 0} | table.structure | estimator_settings(options, table.modes)
    )
    with progress():
        problem = replace(problem, schema=problem.schema.typed())
        evaluation = comparison.compare(problem, methods, settings, options["test_size"], options["level"])
    click.echo(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
    for warning in evaluation.warnings:
        say(f"Warning: {warning}")
    if html is not None:
        from tenfill.report.page import write_page

        write_page(evaluation, html)
        say(f"Wrote {html}.")
