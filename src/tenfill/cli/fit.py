"""tenfill fit."""

from typing import Any

import click

from tenfill.cli import cluster
from tenfill.cli.console import progress, say, summarise
from tenfill.cli.options import (
    checkpoint_option,
    cluster_options,
    data_options,
    method_option,
    model_options,
    source_argument,
)


@click.command()
@source_argument
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@data_options
@method_option
@model_options
@checkpoint_option
@cluster_options
def fit(source: str, output: str, method: str, **options: Any) -> None:
    """Fit a model to a table or an array, and save it.

    `tenfill predict` and, in Python, `tenfill.load` read the file. Rows whose value is empty are left out.
    """
    from tenfill.cli.inputs import estimator_settings, load_problem
    from tenfill.filling import estimates
    from tenfill.formats.files import check_writable

    if output == "-":
        raise click.UsageError("A model is saved to a file. Name one with -o.")
    check_writable(output, [source])
    if cluster.is_wanted(options):
        cluster.fit(source, output, method, options)
        return
    problem = load_problem(source, options)
    with progress():
        model = estimates.fit(problem, method, estimator_settings(options))
    model.save(output)
    say(f"Fitted {problem.observed.sum():,} observations of {problem}.")
    summarise(model)
