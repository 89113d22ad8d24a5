"""tenfill complete."""

from typing import Any

import click

from tenfill.cli.console import progress, say, summarise
from tenfill.cli.options import (
    checkpoint_option,
    cluster_options,
    data_options,
    level_option,
    lists_option,
    method_option,
    model_options,
    names_option,
    output_option,
    source_argument,
)
from tenfill.errors import InputError


@click.command()
@source_argument
@output_option
@click.option("--cells", metavar="FILE", help="Add the cells that this table lists.")
@click.option("--grid", is_flag=True, help="Add every absent combination of labels.")
@names_option("--within", "Keep the grid to the combinations of these modes that occur.")
@lists_option(
    "--labels", "Add labels that never occur to the grid: day (its gaps), day=FIRST..LAST or site=X,Y."
)
@data_options
@click.option("--keep-wide", is_flag=True, help="Write a --wide table as it came, without intervals.")
@method_option
@level_option
@model_options
@checkpoint_option
@cluster_options
def complete(source: str, output: str, method: str, level: float, **options: Any) -> None:
    """Fill the holes in a table or an array.

    IN is CSV, TSV, Parquet, xlsx, .npy, NetCDF or .tns, a folder of Parquet files, or - for standard
    input. Rows whose value is empty get an estimate. The added column `filled` marks them, and `lower`
    and `upper` hold their interval.
    """
    from tenfill.cli.cluster import on_cluster, read_partitioned
    from tenfill.cli.inputs import fitted, load_table
    from tenfill.estimators.filler import Filler, fill
    from tenfill.formats.files import Destination, check_writable
    from tenfill.formats.results import check_output, write_output
    from tenfill.table.wanted import WantedCells

    grid = options["grid"] or bool(options["labels"])
    reshapes = grid or options["within"] or options["cells"] or options["repeats"] != "keep"
    if options["keep_wide"] and (reshapes or not options["wide"]):
        raise click.UsageError("--keep-wide needs --wide, and cannot go with options that add or merge rows.")
    destination = Destination.of(output, source)
    check_writable(output, [source, options["cells"]])
    with on_cluster(source, options, destination) as partitions:
        if partitions is None:
            table, layout = load_table(source, options)
            wide = layout if options["keep_wide"] else None
            wanted: Any = WantedCells.of(table, grid, options["within"])
            check_output(destination, wanted, wide)
        elif not (wanted := read_partitioned(source, partitions, options)):
            raise InputError(
                "There is nothing to fill: every row has a value. List some cells with --cells, give "
                "codes for missing values with --missing, or save a model with tenfill fit."
            )
        problem, recoding = wanted.problem()
        model = fitted(wanted.table, problem, method, options)
        with progress(output):
            if partitions is None:
                has_intervals = wide is None and destination.format not in ("npy", "tns")
                filling = fill(model, wanted, recoding, level if has_intervals else None)
                write_output(destination, filling, wide)
            else:
                filler = Filler(model, recoding, level, len(wanted))
                destination.write(wanted.filled(filler, as_typed=destination.format in ("csv", "tsv")))
        say(f"Filled {len(wanted):,} cell(s) from {problem.data.size:,} observations of {wanted.table}.")
    summarise(model)
