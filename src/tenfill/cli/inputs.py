"""From a command's options to an encoded table, and to an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from tenfill.cli.console import progress
from tenfill.cli.options import split
from tenfill.errors import InputError
from tenfill.estimators.methods import make_estimator
from tenfill.formats.files import STANDARD_STREAM, format_of, read_table
from tenfill.formats.frostt import FROSTT, index_ranges
from tenfill.formats.netcdf import Groups
from tenfill.table.encoded import EncodedTable
from tenfill.table.problem import Problem
from tenfill.table.request import Request, mode_position
from tenfill.table.source import Dialect, Table, has_name
from tenfill.table.wide import WideTable, encode

_SETTINGS = {"seed": "random_state", "jobs": "n_jobs"} | {
    name: name for name in ("family", "bounds", "time_budget", "rank", "alpha", "nonneg", "checkpoint")
}


def estimator_settings(options: Mapping[str, Any], modes: Sequence[Any] = ()) -> dict[str, Any]:
    """The settings that were given, under the estimators' names for them."""
    settings = {name: options[key] for key, name in _SETTINGS.items() if options.get(key) is not None}
    if options.get("features"):
        dialect = Dialect(decimal=options["decimal"], dates=options["dates"], no_escape=options["no_escape"])
        settings["features"] = {
            str(modes[mode_position(modes, mode)]): read_table(path, dialect, has_values=False)
            for mode, path in options["features"].items()
        }
    return settings


def input_files(source: str, options: Mapping[str, Any]) -> list[str | None]:
    """The files that a command reads, and so must not write."""
    return [source, options.get("cells"), *(options.get("features") or {}).values()]


def dialect_of(options: Mapping[str, Any]) -> Dialect:
    """What the options say about how a file is written."""
    return Dialect(**{field.name: options.get(field.name, field.default) for field in fields(Dialect)})


def request_of(source: str, options: Mapping[str, Any]) -> Request:
    """What the options say about the table in `source`."""
    request = Request(**{key: options[key] for key in vars(Request()) if options.get(key) is not None})
    return replace(request, labels=_ranges(request.labels), cells=_read_cells(source, options))


def estimator_for(table: EncodedTable, method: str, options: Mapping[str, Any]) -> Any:
    """The estimator that the options ask for."""
    return make_estimator(method, table.structure | estimator_settings(options, table.modes))


def fitted(table: EncodedTable, problem: Problem, method: str, options: Mapping[str, Any]) -> Any:
    """An estimator fitted to a file's problem. Its labels are the dates and numbers that the text spells."""
    model = estimator_for(table, method, options)
    with progress():
        return model.fit_problem(replace(problem, schema=problem.schema.typed()))


def read_source(source: str, options: Mapping[str, Any], *, as_array: bool = False) -> tuple[Table, Request]:
    """The table in a file, and what the `data_options` say about it."""
    request = request_of(source, options)
    table = read_table(source, dialect_of(options), _values(request.value, ()))
    if isinstance(table.origin, Groups):
        names = table.frame.columns[len(table.shape or ()) :]
        return table, replace(request, value=names if names[1:] else names[0])
    if table.origin == FROSTT:
        ranges = index_ranges(table) if as_array else {}
        request = replace(
            request, modes=request.modes or table.frame.columns[:-1], labels=ranges | request.labels
        )
    is_new = request.wide is not None or request.keep_wide
    return table, request if is_new else replace(request, value=_values(request.value, table.frame.columns))


def load_table(source: str, options: Mapping[str, Any]) -> tuple[EncodedTable, WideTable | None]:
    """A file's one column of values, encoded, and its layout if the result is to be wide."""
    return encode(*read_source(source, options))


def _values(given: Any, columns: Sequence[str]) -> Any:
    """A name with commas is a list, unless it is the heading of one of the `columns`."""
    if not isinstance(given, str) or "," not in given or has_name(given, columns):
        return given
    names = split(given)
    return names if names[1:] else names[0]


def _ranges(labels: Mapping[str, list[str] | None] | None) -> dict[str, Any]:
    """A list whose only item is FIRST..LAST is a range."""
    return {
        mode: items[0] if items and len(items) == 1 and ".." in items[0] else items
        for mode, items in (labels or {}).items()
    }


def _read_cells(source: str, options: Mapping[str, Any]) -> Table | None:
    if (path := options.get("cells")) is None:
        return None
    if path == source == STANDARD_STREAM:
        raise InputError("Standard input can hold the table or the cells, not both.")
    # The layout options describe the main file. Only "no header" carries over, since names would not match.
    header_row = 0 if options.get("header_row") == 0 else None
    encoding = options.get("encoding") if format_of(path) == format_of(source) else None
    return read_table(path, Dialect(header_row=header_row, encoding=encoding), has_values=False)
