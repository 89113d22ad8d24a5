"""tenfill complete."""

import sys
from typing import Any

import click

from tenfill.cli import cluster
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
    from tenfill.cli.inputs import estimator_settings, load_with_layout
    from tenfill.filling.estimates import Filling, fit
    from tenfill.filling.outputs import check_output, write_output
    from tenfill.filling.targets import Targets
    from tenfill.formats.files import Destination, check_writable

    grid = options["grid"] or bool(options["labels"])
    reshapes = grid or options["within"] or options["cells"] or options["repeats"] != "keep"
    if options["keep_wide"] and (reshapes or not options["wide"]):
        raise click.UsageError("--keep-wide needs --wide, and cannot go with options that add or merge rows.")
    destination = Destination.of(output, source)
    check_writable(output, [source, options["cells"]])
    if cluster.is_wanted(options):
        cluster.complete(source, destination, method, level, options)
        return
    problem, layout = load_with_layout(source, options)
    wide = layout if options["keep_wide"] else None
    targets = Targets.of(problem, grid, options["within"])
    check_output(destination, targets, wide)
    with progress():
        model = fit(problem, method, estimator_settings(options), targets)
    with progress(bar=not (output == "-" and sys.stdout.isatty())):
        has_intervals = wide is None and destination.format not in ("npy", "tns")
        write_output(destination, Filling.of(model, targets, level if has_intervals else None), wide)
    say(f"Filled {len(targets):,} cell(s) from {problem.observed.sum():,} observations of {problem}.")
    summarise(model)
