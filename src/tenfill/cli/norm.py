"""tenfill norm."""

import json
from math import prod
from typing import TYPE_CHECKING, Any

import click

from tenfill.cli.console import progress, say
from tenfill.cli.options import (
    file_options,
    jobs_option,
    names_option,
    seed_option,
    source_argument,
    value_option,
)
from tenfill.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import coo_array

    from tenfill.arrays import Floats
    from tenfill.table.encoded import EncodedTable

_NORMS = ("injective", "nuclear")
_FIELDS = ("value", "lower", "upper", "gap", "status", "degree", "solver", "proof", "failure_probability")


@click.command()
@source_argument
@click.option("--degree", type=int, default=6, show_default=True, help="An even number from 4.")
@click.option(
    "--solver",
    type=click.Choice(["auto", "sdp", "factored"]),
    default="auto",
    show_default=True,
    help="The full program, the bounds that reach any size, or the second and then the first.",
)
@click.option("--only", type=click.Choice(_NORMS), help="One norm.  [default: both]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@names_option("--modes", "The three columns of labels.  [default: all but the value]", "A,B,C")
@value_option
@click.option(
    "--repeats", type=click.Choice(["sum", "mean"]), help="How to make one entry of a repeated cell."
)
@file_options
@seed_option
@jobs_option
def norm(source: str, degree: int, solver: str, only: str | None, as_json: bool, **options: Any) -> None:
    """Bound the sum-of-squares norms of a three-way tensor.

    Prints verified lower and upper bounds on the injective and the nuclear norm. A cell that a table does
    not list counts as zero; an empty value is refused.
    """
    from tenfill import sos
    from tenfill.cli.inputs import estimator_settings, load_table
    from tenfill.sos.routes import check_settings

    check_settings(degree, solver)
    tensor = _tensor(load_table(source, options)[0])
    found = {}
    for name, function in zip(_NORMS, (sos.injective_norm, sos.nuclear_norm), strict=True):
        if only not in (None, name):
            continue
        with progress():
            result = function(tensor, degree, solver=solver, **estimator_settings(options))
        found[name] = {field: getattr(result, field) for field in _FIELDS}
        if not as_json:
            click.echo(f"{name} norm {result.value:.7g}, {result}")
    if as_json:
        click.echo(json.dumps(found, indent=2))


def _tensor(table: "EncodedTable") -> "Floats | coo_array":
    """The whole tensor that a file describes."""
    from scipy.sparse import coo_array

    from tenfill.table.values import check_exact

    if len(table.schema.shape) != 3:
        raise InputError(f"These norms need exactly 3 modes; found {len(table.schema.shape)}: {table}.")
    if unknown := int((~table.observed).sum()):
        raise InputError(
            f"{unknown:,} value(s) are missing, and a norm needs all. `tenfill complete` fills them."
        )
    check_exact(table.source, table.value, table.censored, "A norm needs exact values.")
    tensor = coo_array((table.values, tuple(table.coords.T)), table.schema.shape)
    tensor.sum_duplicates()
    if repeats := len(table.values) - tensor.nnz:
        raise InputError(f"{repeats:,} row(s) repeat a cell. Choose --repeats sum or --repeats mean.")
    if absent := prod(table.schema.shape) - tensor.nnz:
        say(f"The {absent:,} cell(s) that are not listed count as zero.")
    return tensor.toarray() if absent < 10 * tensor.nnz else tensor
