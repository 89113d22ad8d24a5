"""tenfill update."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from tenfill.cli.console import progress, say
from tenfill.cli.options import file_options, jobs_option, model_output_options, row_options
from tenfill.errors import InputError

if TYPE_CHECKING:
    from tenfill.table.request import Request
    from tenfill.table.source import Table


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("rows", metavar="ROWS")
@model_output_options
@row_options
@file_options
@jobs_option
def update(model_file: str, rows: str, output: str, keep_observations: bool, **options: Any) -> None:
    """Take further observations into a saved model.

    ROWS is a long or a wide table, or - for standard input. It may bring new labels, such as the next day.
    The output may be MODEL itself, which is replaced only once the new file is whole.
    """
    from tenfill.cli.inputs import read_source
    from tenfill.formats.files import check_writable
    from tenfill.storage.models import load
    from tenfill.table.frames import label_frame
    from tenfill.table.request import cell_columns
    from tenfill.table.values import check_exact
    from tenfill.table.wide import encode

    check_writable(output, [rows])
    model = load(model_file)
    if not hasattr(model, "update"):
        raise InputError(f"{model_file} holds a {type(model).__name__}, which cannot be updated. Refit it.")
    had_observations, jobs, before = model.reduced_ is not None, model.n_jobs, model.schema_
    source, request = read_source(rows, options)
    table = encode(source, _like(model, source, request))[0]
    check_exact(table.source, table.value, table.censored, "An update needs exact values.")
    columns = cell_columns(replace(table.source, frame=table.source.frame[table.modes]), before.names)
    order, new = list(map(table.modes.index, columns)), table.observations
    given = [table.schema.modes[mode] for mode in order]
    recoding = before.recoding([mode.labels for mode in given], table.source.dialect)
    # The labels go on in UTC, so the model is told of a change of the clocks beforehand.
    pairs = zip(before.modes, given, strict=True)
    model.schema_ = replace(
        before, modes=tuple(replace(m, zone=m.zone_with(g.labels, g.zone)) for m, g in pairs)
    )
    X = label_frame(*before.extended(recoding(new.coords.T[order])))
    with progress():
        model.set_params(n_jobs=options["jobs"]).update(X, new.values, new.weights)
    model.set_params(n_jobs=jobs).save(output, observations=had_observations or keep_observations)
    gains = zip(before.names, before.shape, model.schema_.shape, strict=True)
    labels = ", ".join(f"{now - then:,} of {name}" for name, then, now in gains if now > then)
    say(f"Took in {len(new):,} observations. New labels: {labels or 'none'}.")


def _like(model: Any, table: "Table", request: "Request") -> "Request":
    """The request, with the model's own names for the roles that it leaves open.

    A table that has all the modes but the last, and no column of values, is wide.
    """
    from tenfill.table.request import named_value
    from tenfill.table.source import has_name

    names, columns = model.schema_.names, list(table.frame.columns)
    found = [name for name in names if isinstance(name, str) and has_name(name, columns)]
    absent = [str(name) for name in names if name not in found]
    value = request.value or (model.value_name_ if has_name(model.value_name_, columns) else None)
    if request.modes is None and (not absent or (found and len(absent) == 1)):
        is_wide = absent and table.shape is None and value is None and named_value(table) is None
        if is_wide or not absent or request.wide:
            request = replace(request, modes=found, wide=request.wide or (absent[0] if is_wide else None))
    return replace(request, value=value)
