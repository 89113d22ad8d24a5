"""tenfill complete."""

from dataclasses import replace
from pathlib import Path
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


@click.command()
@source_argument
@output_option
@click.option("--cells", metavar="FILE", help="Add the cells that this table lists.")
@click.option("--grid", is_flag=True, help="Add every absent combination of labels.")
@names_option("--within", "Keep the grid to the combinations of these modes that occur.")
@lists_option(
    "--labels", "Add labels that never occur to the grid: day (its gaps), day=FIRST..LAST or site=X,Y."
)
@click.option("--leave-empty", is_flag=True, help="Leave empty the places that never have a value.")
@data_options
@click.option(
    "--quantity",
    metavar="MODE",
    callback=lambda _, __, name: False if name == "none" else name,
    help="The mode whose labels are quantities, each with its own model; or none.  [default: by its name]",
)
@click.option(
    "--keep-wide/--no-keep-wide",
    default=None,
    help="Write a wide table as it came, or with a row for each cell.  [default: as it came, without --wide]",
)
@click.option("--estimates", metavar="FILE", help="Also write the filled cells alone, with their intervals.")
@names_option("--totals", "Write totals by these columns in place of the table, as in site,time:day.")
@method_option
@level_option
@model_options
@checkpoint_option
@cluster_options
def complete(source: str, output: str, method: str, level: float, **options: Any) -> None:
    """Fill the holes in a table or an array.

    IN is CSV, TSV, Parquet, xlsx, .npy, NetCDF or .tns, a folder of Parquet files, or - for standard
    input. Rows whose value is empty get an estimate. The added column `filled` marks them, and `lower`
    and `upper` hold their interval. A wide table, with a series in each column, comes back in its layout.
    """
    from tenfill.cli.cluster import on_cluster
    from tenfill.cli.inputs import input_files
    from tenfill.formats.files import TABLE_FORMATS, Destination, check_writable

    destination = Destination.of(output, source, escape=not options["no_escape"])
    check_writable(output, input_files(source, options))
    if options["totals"] and destination.format not in TABLE_FORMATS:
        raise InputError("Totals are a table. Write CSV, TSV, Parquet or xlsx.")
    estimates = options["estimates"] and Destination.of(options["estimates"], "", escape=destination.escape)
    if estimates:
        if estimates.format not in TABLE_FORMATS or Path(estimates.path).resolve() == Path(output).resolve():
            raise click.UsageError("--estimates names a file of its own: CSV, TSV, Parquet or xlsx.")
        check_writable(estimates.path, input_files(source, options))
    with on_cluster(source, options, destination) as partitions:
        if partitions is None:
            model = _in_memory(source, destination, estimates, method, level, options)
        else:
            model = _on_cluster(source, partitions, destination, method, level, options)
    summarise(model)


def _in_memory(
    source: str,
    destination: "Destination",
    estimates: "Destination | None",
    method: str,
    level: float,
    options: dict[str, Any],
) -> Any:
    from tenfill.cli.inputs import estimator_for, read_source
    from tenfill.estimators.fitted import Fitted
    from tenfill.estimators.totals import Totals
    from tenfill.formats.files import ARRAY_FORMATS, TABLE_FORMATS
    from tenfill.formats.results import check_output, write_estimates, write_output
    from tenfill.table.plan import Plan

    table, request = read_source(source, options, as_array=destination.format in ARRAY_FORMATS)
    request, by = replace(request, grid=options["grid"] or bool(options["labels"])), options["totals"]
    plan = Plan.of(table, request, for_totals=bool(by))
    plan = plan if destination.format in TABLE_FORMATS else replace(plan, wide=None)
    model = estimator_for(plan.table, method, options)
    if totals := by and Totals.of(plan, by, model, level):
        plan = totals.plan
        destination.check(plan.table.source.frame[plan.table.modes], len(totals.groups.first))
    else:
        check_output(destination, plan)
    with progress():
        fitted = Fitted.of(plan, model, typed=True)
    with progress(destination.path):
        has_intervals = estimates or not (totals or plan.wide or destination.format in ("npy", "tns"))
        fillings = fitted.fillings(level if has_intervals else None)
        if totals:
            destination.write([totals.frame(fitted, fillings)])
        else:
            write_output(destination, fillings, plan.wide)
        if estimates:
            write_estimates(estimates, fillings)
    say(f"Filled {len(plan):,} cell(s) from {plan.n_observed:,} observations of {plan}.")
    for remark in plan.remarks([fit.model.schema_ for fit in fitted.fits]):
        say(remark)
    return model


def _on_cluster(
    source: str,
    partitions: Any,
    destination: "Destination",
    method: str,
    level: float,
    options: dict[str, Any],
) -> Any:
    from tenfill.cli.cluster import read_partitioned
    from tenfill.cli.inputs import fitted
    from tenfill.estimators.filler import Filler

    if not (wanted := read_partitioned(source, partitions, options)):
        raise InputError(
            "There is nothing to fill: every row has a value. List some cells with --cells, give "
            "codes for missing values with --missing, or save a model with tenfill fit."
        )
    problem, recoding = wanted.problem()
    model = fitted(wanted.table, problem, method, options)
    with progress(destination.path):
        filler = Filler(model, recoding, level, len(wanted))
        chunks = wanted.filled(filler, as_typed=destination.format in ("csv", "tsv"))
        destination.write(chunks, partitions[0].origin)
    say(f"Filled {len(wanted):,} cell(s) from {problem.data.size:,} observations of {wanted.table}.")
    return model
