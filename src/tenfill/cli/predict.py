"""tenfill predict."""

import sys
from typing import Any

import click

from tenfill.cli import cluster
from tenfill.cli.console import progress, say
from tenfill.cli.options import cluster_options, file_options, level_option, output_option


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("cells", metavar="CELLS")
@output_option
@level_option
@click.option("--jobs", type=int, metavar="N", help="The number of threads.  [default: every core]")
@file_options
@cluster_options
def predict(model_file: str, cells: str, output: str, level: float, jobs: int | None, **options: Any) -> None:
    """Estimate listed cells with a saved model.

    CELLS is a table with a column for each of the model's modes, or - for standard input. Its rows come
    back in order, each with an estimate and an interval.
    """
    from tenfill.cli.inputs import dialect_of
    from tenfill.errors import InputError
    from tenfill.estimators.base import BaseCompleter
    from tenfill.estimators.loading import load
    from tenfill.filling.prediction import predicted_chunks
    from tenfill.formats.files import ARRAY_FORMATS, Destination, check_writable, read_table

    destination = Destination.of(output, "")
    if destination.format in (*ARRAY_FORMATS, "tns"):
        raise InputError("Predictions are a table. Write CSV, TSV, Parquet or xlsx.")
    check_writable(output, [model_file, cells])
    model = load(model_file)
    if not isinstance(model, BaseCompleter):
        raise InputError(
            f"{model_file} holds a {type(model).__name__}, which predicts from arrays in Python."
        )
    if cluster.is_wanted(options):
        cluster.predict(model, cells, destination, level, {**options, "jobs": jobs})
        return
    table = read_table(cells, dialect_of(options), has_values=False)
    destination.check(table.frame, len(table.frame))
    with progress(bar=not (output == "-" and sys.stdout.isatty())):
        destination.write(predicted_chunks(model.set_params(n_jobs=jobs), table, level))
    say(f"Estimated {len(table.frame):,} cell(s).")
