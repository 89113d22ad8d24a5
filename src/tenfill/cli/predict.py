"""tenfill predict."""

from typing import Any

import click

from tenfill.cli.console import progress, say
from tenfill.cli.options import cluster_options, file_options, jobs_option, level_option, output_option


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("cells", metavar="CELLS")
@output_option
@level_option
@jobs_option
@file_options
@cluster_options
def predict(model_file: str, cells: str, output: str, level: float, **options: Any) -> None:
    """Estimate listed cells with a saved model.

    CELLS is a table with a column for each of the model's modes, or - for standard input. Its rows come
    back in order, each with an estimate and an interval.
    """
    from tenfill.cli.cluster import on_cluster
    from tenfill.cli.inputs import dialect_of
    from tenfill.errors import InputError
    from tenfill.estimators.base import BaseCompleter
    from tenfill.estimators.filler import predicted_chunks
    from tenfill.formats.files import TABLE_FORMATS, Destination, check_writable, read_table
    from tenfill.storage.models import load

    destination = Destination.of(output, "", escape=not options["no_escape"])
    if destination.format not in TABLE_FORMATS:
        raise InputError("Predictions are a table. Write CSV, TSV, Parquet or xlsx.")
    check_writable(output, [model_file, cells])
    model = load(model_file)
    if not isinstance(model, BaseCompleter):
        raise InputError(
            f"{model_file} holds a {type(model).__name__}, which predicts from arrays in Python."
        )
    model.set_params(n_jobs=options["jobs"])
    with on_cluster(cells, options, destination) as partitions, progress(output):
        if partitions is None:
            table = read_table(cells, dialect_of(options), has_values=False)
            rows = len(table.frame)
            destination.check(table.frame, rows)
            destination.write(predicted_chunks(model, table, level))
        else:
            from tenfill.cli.partitioned import predicted

            rows = sum(partition.rows for partition in partitions)
            destination.write(predicted(model, cells, partitions, level))
    say(f"Estimated {rows:,} cell(s).")
