"""tenfill complete."""

from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from tenfill.formats.files import Destination
    from tenfill.formats.folders import Partition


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
    from tenfill.cli.cluster import on_cluster
    from tenfill.formats.files import Destination, check_writable

    reshapes = (
        any(options[name] for name in ("grid", "labels", "within", "cells")) or options["repeats"] != "keep"
    )
    if options["keep_wide"] and (reshapes or not options["wide"]):
        raise click.UsageError("--keep-wide needs --wide, and cannot go with options that add or merge rows.")
    destination = Destination.of(output, source)
    check_writable(output, [source, options["cells"]])
    with on_cluster(source, options, destination) as partitions:
        if partitions is None:
            _complete_here(source, destination, method, level, options)
        else:
            _complete_on_cluster(source, partitions, destination, method, level, options)


def _complete_here(source: str, destination: "Destination", method: str, level: float, options: Any) -> None:
    from tenfill.cli.inputs import fitted, load_table
    from tenfill.estimators.filler import fill
    from tenfill.formats.results import check_output, write_output
    from tenfill.table.wanted import WantedCells

    table, layout = load_table(source, options)
    wide = layout if options["keep_wide"] else None
    wanted = WantedCells.of(table, options["grid"] or bool(options["labels"]), options["within"])
    check_output(destination, wanted, wide)
    problem, recoding = wanted.problem()
    model = fitted(table, problem, method, options)
    with progress(destination.path):
        has_intervals = wide is None and destination.format not in ("npy", "tns")
        write_output(destination, fill(model, wanted, recoding, level if has_intervals else None), wide)
    say(f"Filled {len(wanted):,} cell(s) from {problem.data.size:,} observations of {table}.")
    summarise(model)


def _complete_on_cluster(
    source: str,
    partitions: list["Partition"],
    destination: "Destination",
    method: str,
    level: float,
    options: Any,
) -> None:
    from tenfill.cli.inputs import fitted, request_of
    from tenfill.cli.partitioned import PartitionedTable
    from tenfill.estimators.filler import Filler

    table, problem, recoding = PartitionedTable.read(source, partitions, request_of(source, options))
    if not problem.n_wanted:
        raise InputError(
            "There is nothing to fill: every row has a value. List some cells with --cells, give "
            "codes for missing values with --missing, or save a model with tenfill fit."
        )
    model = fitted(table.outline, problem, method, options)
    with progress(destination.path):
        filler = Filler(model, recoding, level, problem.n_wanted)
        destination.write(table.filled(filler, partitions, destination.format in ("csv", "tsv")))
    listed = len(table.outline.listed)
    filled = f"{problem.n_wanted - listed:,} empty value(s){' and the listed cells' * bool(listed)}"
    say(f"Filled {filled} from {problem.data.size:,} observations of {table.outline}.")
    summarise(model)
