"""What fit, complete and predict do under --scheduler or --workers."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tenfill.cli.console import progress, say, summarise
from tenfill.errors import InputError

if TYPE_CHECKING:
    from tenfill.estimators.base import BaseCompleter
    from tenfill.formats.files import Destination
    from tenfill.formats.folders import Piece

_WHOLE_TABLE_OPTIONS = ("grid", "within", "labels", "wide")


def is_wanted(options: Mapping[str, Any]) -> bool:
    """Whether the options ask for a cluster. Refuses those that cannot go with one."""
    if options["scheduler"] is None and options["workers"] is None:
        return False
    if options["scheduler"] is not None and options["workers"] is not None:
        raise click.UsageError("Give --scheduler to use a cluster, or --workers to start one, not both.")
    given = [name for name in _WHOLE_TABLE_OPTIONS if options.get(name)]
    if given or options.get("repeats", "keep") != "keep":
        name = given[0] if given else "repeats"
        raise click.UsageError(
            f"--{name} needs the whole table in one process, so it cannot run on a cluster."
        )
    if not all(map(find_spec, ("distributed", "pandas", "pyarrow"))):
        raise InputError("A cluster needs Dask: run pip install '.[dask]' in tenfill's folder.")
    return True


def fit(source: str, output: str, method: str, options: Mapping[str, Any]) -> None:
    """tenfill fit."""
    from tenfill.cli.inputs import estimator_settings, request_of
    from tenfill.filling.pieces import LargeProblem

    pieces, request = _pieces(source, options), request_of(source, options)
    with _connected(options):
        problem = LargeProblem.of(source, pieces, request)
        with progress():
            model = problem.fit(method, estimator_settings(options))
        model.save(output)
    say(f"Fitted {problem.observed:,} observations of {problem}.")
    summarise(model)


def complete(
    source: str, destination: "Destination", method: str, level: float, options: Mapping[str, Any]
) -> None:
    """tenfill complete."""
    from tenfill.cli.inputs import estimator_settings, request_of
    from tenfill.filling.pieces import LargeProblem

    pieces, request = _pieces(source, options, destination), request_of(source, options)
    with _connected(options):
        problem = LargeProblem.of(source, pieces, request)
        if not problem.blank and request.cells is None:
            raise InputError(
                "There is nothing to fill: every row has a value. List some cells with --cells, give "
                "codes for missing values with --missing, or save a model with tenfill fit."
            )
        with progress():
            model = problem.fit(method, estimator_settings(options))
        with _writing(destination):
            destination.write(problem.filled(model, level, as_typed=destination.format in ("csv", "tsv")))
    observed = f"{problem.observed:,} observations of {problem}"
    listed = "" if request.cells is None else " and the listed cells"
    say(f"Filled {problem.blank:,} empty value(s){listed} from {observed}.")
    summarise(model)


def predict(
    model: "BaseCompleter", cells: str, destination: "Destination", level: float, options: Mapping[str, Any]
) -> None:
    """tenfill predict."""
    from tenfill.filling.pieces import predicted_pieces

    pieces = _pieces(cells, options, destination)
    with _connected(options), _writing(destination):
        destination.write(predicted_pieces(model, cells, pieces, level))
    say(f"Estimated {sum(piece.rows for piece in pieces):,} cell(s).")


def _pieces(
    source: str, options: Mapping[str, Any], destination: "Destination | None" = None
) -> list["Piece"]:
    """The pieces of `source`, whose rows `destination` must be able to hold."""
    from tenfill.cli.inputs import dialect_of
    from tenfill.formats.files import format_of
    from tenfill.formats.folders import pieces_of

    if not Path(source).is_dir() and format_of(source) != "parquet":
        raise InputError(f"A cluster reads a Parquet file or a folder of them, and {source} is neither.")
    pieces = pieces_of(source, dialect_of(options))
    if destination is not None:
        if destination.format not in ("csv", "tsv", "parquet", "xlsx"):
            raise InputError("The result of a cluster is a table. Write Parquet, CSV, TSV or xlsx.")
        destination.check(pieces[0].schema.to_frame(), sum(piece.rows for piece in pieces))
    return pieces


def _connected(options: Mapping[str, Any]) -> AbstractContextManager[object]:
    from tenfill.cluster.jobs import connected

    return connected(options["scheduler"], options["workers"], options["jobs"])


def _writing(destination: "Destination") -> AbstractContextManager[None]:
    return progress(bar=not (destination.path == "-" and sys.stdout.isatty()))
