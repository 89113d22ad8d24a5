"""The cluster that --scheduler or --workers asks for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tenfill.cli.console import say
from tenfill.cli.inputs import dialect_of, request_of
from tenfill.data.dataset import MAX_GATHERED_ROWS
from tenfill.errors import InputError
from tenfill.formats.files import TABLE_FORMATS, Destination, format_of
from tenfill.formats.folders import Partition, partitions_of

if TYPE_CHECKING:
    from tenfill.cli.partitioned import PartitionedTable

_WHOLE_TABLE_OPTIONS = (
    "grid",
    "within",
    "labels",
    "wide",
    "keep_wide",
    "leave_empty",
    "estimates",
    "quantity",
    "totals",
)


@contextmanager
def on_cluster(
    source: str, options: Mapping[str, Any], destination: Destination | None = None
) -> Iterator[list[Partition] | None]:
    """The partitions of `source`, with a client for the block; or None if one process is to do the job."""
    if options["scheduler"] is None and options["workers"] is None:
        yield None
        return
    _check_options(options)
    if not Path(source).is_dir() and format_of(source) != "parquet":
        raise InputError(f"A cluster reads a Parquet file or a folder of them, and {source} is neither.")
    partitions = partitions_of(source, dialect_of(options))
    rows = sum(part.rows for part in partitions)
    if destination is not None:
        if destination.format not in TABLE_FORMATS:
            raise InputError("The result of a cluster is a table. Write Parquet, CSV, TSV or xlsx.")
        destination.check(partitions[0].schema.to_frame(), rows)
    if options["workers"] is not None and rows <= MAX_GATHERED_ROWS:
        say(f"{source} has only {rows:,} rows, so no workers are started: one process is quicker.")
        yield None
        return
    from tenfill.cluster.jobs import connected

    with connected(options["scheduler"], options["workers"], options["jobs"]):
        yield partitions


def read_partitioned(
    source: str, partitions: list[Partition], options: Mapping[str, Any]
) -> "PartitionedTable":
    """The table in `source`, surveyed on the cluster."""
    from tenfill.cli.partitioned import PartitionedTable

    return PartitionedTable.of(source, partitions, request_of(source, options))


def _check_options(options: Mapping[str, Any]) -> None:
    if options["scheduler"] is not None and options["workers"] is not None:
        raise click.UsageError("Give --scheduler to use a cluster, or --workers to start one, not both.")
    given = [name for name in _WHOLE_TABLE_OPTIONS if options.get(name)]
    if given or options.get("repeats", "keep") != "keep":
        name = given[0] if given else "repeats"
        raise click.UsageError(
            f"--{name.replace('_', '-')} needs the whole table in one process, so it cannot run on a cluster."
        )
    if not all(map(find_spec, ("cryptography", "distributed", "pandas", "pyarrow"))):
        raise InputError("A cluster needs Dask: run pip install '.[dask]' in tenfill's folder.")
