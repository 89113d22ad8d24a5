"""tenfill norm."""

import json
from math import prod
from typing import TYPE_CHECKING, Any

import click

from tenfill.cli.console import progress, say
from tenfill.cli.options import file_options, names_option, source_argument
from tenfill.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import coo_array

    from tenfill.arrays import Floats
    from tenfill.filling.problem import Problem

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
@click.option("--value", metavar="COLUMN", help="The column of values.  [default: the last]")
@click.option(
    "--repeats", type=click.Choice(["sum", "mean"]), help="How to make one entry of a repeated cell."
)
@file_options
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The random seed.  [default: 0]")
@click.option("--jobs", type=int, metavar="N", help="The number of threads.  [default: every core]")
def norm(source: str, degree: int, solver: str, only: str | None, as_json: bool, **options: Any) -> None:
    """Bound the sum-of-squares norms of a three-way tensor.

    Prints verified lower and upper bounds on the injective and the nuclear norm. A cell that a table does
    not list counts as zero; an empty value is refused.
    """
    from tenfill import sos
    from tenfill.cli.inputs import estimator_settings, load_problem
    from tenfill.sos.routes import check_settings

    check_settings(degree, solver)
    tensor = _tensor(load_problem(source, options))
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


def _tensor(problem: "Problem") -> "Floats | coo_array":
    """The whole tensor that a file describes."""
    from scipy.sparse import coo_array

    if len(problem.shape) != 3:
        raise InputError(f"These norms need exactly 3 modes; found {len(problem.shape)}: {problem}.")
    if unknown := int((~problem.observed).sum()):
        raise InputError(
            f"{unknown:,} value(s) are missing, and a norm needs all. `tenfill complete` fills them."
        )
    tensor = coo_array((problem.values, tuple(problem.coords.T)), problem.shape)
    tensor.sum_duplicates()
    if repeats := len(problem.values) - tensor.nnz:
        raise InputError(f"{repeats:,} row(s) repeat a cell. Choose --repeats sum or --repeats mean.")
    if absent := prod(problem.shape) - tensor.nnz:
        say(f"The {absent:,} cell(s) that are not listed count as zero.")
    return tensor.toarray() if absent < 10 * tensor.nnz else tensor
