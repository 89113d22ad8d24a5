"""tenfill fit."""

from typing import Any

import click

from tenfill.cli.console import say, summarise
from tenfill.cli.options import (
    checkpoint_option,
    cluster_options,
    data_options,
    method_option,
    model_options,
    model_output_options,
    source_argument,
)


@click.command()
@source_argument
@model_output_options
@data_options
@method_option
@model_options
@checkpoint_option
@cluster_options
def fit(source: str, output: str, method: str, keep_observations: bool, **options: Any) -> None:
    """Fit a model to a table or an array, and save it.

    `tenfill predict` and, in Python, `tenfill.load` read the file. Rows whose value is empty are left
    out, and the reported error is that of cells like theirs.
    """
    from tenfill.cli.cluster import on_cluster, read_partitioned
    from tenfill.cli.inputs import fitted, input_files, load_table
    from tenfill.formats.files import check_writable
    from tenfill.table.wanted import WantedCells

    check_writable(output, input_files(source, options))
    with on_cluster(source, options) as partitions:
        wanted = (
            read_partitioned(source, partitions, options)
            if partitions
            else WantedCells.of(load_table(source, options)[0], allow_none=True)
        )
        problem = wanted.problem()[0]
        model = fitted(wanted.table, problem, method, options)
        model.save(output, **({"observations": True} if keep_observations else {}))
        say(f"Fitted {problem.data.size:,} observations of {wanted.table}.")
    summarise(model if keep_observations else model.shareable())
