"""The options that several commands share."""

import csv
from collections.abc import Callable
from typing import Any, TypeVar

import click

from tenfill.estimators.methods import METHODS

Command = TypeVar("Command", bound=Callable[..., Any])
FAMILIES = ("auto", "real", "positive", "count", "binary")


def split(*texts: str) -> list[str]:
    """The items of lists such as a,b,"c, d"."""
    lists = (next(csv.reader([text.replace("\n", ",")], skipinitialspace=True), []) for text in texts)
    return [item.strip() for items in lists for item in items]


def _names(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return split(*given) or None


def _lists(
    _: click.Context, __: click.Parameter, given: tuple[str, ...]
) -> dict[str, list[str] | None] | None:
    """Modes, as in a,b, or one mode with its labels, as in a=x,y."""
    found: dict[str, list[str] | None] = {}
    for text in given:
        names, has_labels, labels = text.partition("=")
        found |= dict.fromkeys(split(names))
        if has_labels and found:
            found[next(reversed(found))] = split(labels)
    return found or None


def _groups(_: click.Context, __: click.Parameter, text: str | None) -> list[list[str]] | None:
    return None if text is None else [group.split("+") for group in split(text)]


def _value(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | list[str] | None:
    """One text is kept whole, since a heading may hold a comma."""
    return split(*given) if given[1:] else next(iter(given), None)


def _by_quantity(read: Callable[[str], Any]) -> Callable[..., Any]:
    """The callback of an option that is given once for all the quantities, or as NAME=... for each."""

    def callback(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
        found = {name: read(text) for name, _, text in (own.rpartition("=") for own in given)}
        if "" in found and len(found) > 1:
            raise click.BadParameter("give it once for all the quantities, or as NAME=... for each.")
        return found.get("", found or None)

    return callback


def _family(text: str) -> str:
    return str(click.Choice(FAMILIES).convert(text, None, None))


def _bounds(text: str) -> tuple[float | None, float | None]:
    try:
        low, high = (
            float(end) if end.strip().lower() not in ("", "none") else None for end in text.split(",")
        )
    except ValueError:
        raise click.BadParameter("give LOW,HIGH, as in 0,100. Either may be left empty.") from None
    return low, high


def _files(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = {mode: path for mode, _, path in (text.partition("=") for text in given)}
    if len(pairs) < len(given) or not all(mode and path not in ("", "-") for mode, path in pairs.items()):
        raise click.BadParameter("give MODE=FILE, once for each mode.")
    return pairs


def _model_file(_: click.Context, __: click.Parameter, path: str) -> str:
    if path == "-":
        raise click.UsageError("A model is saved to a file. Name one with -o.")
    return path


def _separator(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)
    if text is not None and (len(text.encode()) != 1 or text in '"\r\n'):
        raise click.BadParameter("give one character, or 'tab' or 'space'.")
    return text


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def names_option(flag: str, help: str, metavar: str = "A,B") -> Callable[[Command], Command]:
    """An option that takes a list, and may be repeated."""
    return click.option(flag, metavar=metavar, multiple=True, callback=_names, help=help)


def lists_option(flag: str, help: str) -> Callable[[Command], Command]:
    """An option that takes modes, or a mode with a list of its labels, and may be repeated."""
    return click.option(flag, metavar="A,B|A=X,Y", multiple=True, callback=_lists, help=help)


source_argument = click.argument("source", metavar="IN")

output_option = click.option(
    "-o",
    "--output",
    default="-",
    metavar="OUT",
    help="The file to write, in the format of its name.  [default: standard output]",
)

model_output_options = _together(
    click.option(
        "-o",
        "--output",
        required=True,
        metavar="MODEL",
        callback=_model_file,
        help="The model file to write.",
    ),
    click.option(
        "--keep-observations",
        is_flag=True,
        help="Also save the residuals of single rows, which give those rows away.",
    ),
)

level_option = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="The chance that a new observation lies between lower and upper.",
)

method_option = click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    default="auto",
    show_default=True,
    help="The estimator.",
)

file_options = _together(
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option(
        "--header-row",
        type=click.IntRange(0),
        metavar="N",
        help="The header's row, from 1; 0 if there is none.",
    ),
    click.option(
        "--separator", metavar="CHAR", callback=_separator, help="What parts the fields of a text file."
    ),
    click.option(
        "--encoding", metavar="NAME", help="A text file's encoding, if not UTF-8, UTF-16 or Windows-1252."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--dates", type=click.Choice(["dmy", "mdy", "ymd", "text"]), help="How to read 01/02/2024."),
    click.option("--blank-labels", is_flag=True, help="Take an empty label as a label of its own."),
    click.option("--no-escape", is_flag=True, help="Read and write text such as =A1 with no apostrophe."),
)

seed_option = click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="The random seed.  [default: 0]"
)
jobs_option = click.option(
    "--jobs", type=int, metavar="N", help="The number of threads.  [default: every core]"
)
value_option = click.option(
    "--value",
    metavar="COLUMN",
    multiple=True,
    callback=_value,
    help="The column of values; complete takes several, as A,B.  [default: `value`, or the last]",
)

row_options = _together(
    names_option("--modes", "The columns of labels.  [default: all but the value]", "A,B,C"),
    value_option,
    click.option(
        "--weight", metavar="COLUMN", help="A column that counts the measurements behind each value."
    ),
    click.option(
        "--wide", metavar="NAME", help="The table is wide, and this names the mode across its columns."
    ),
    names_option("--missing", "Codes that stand for a missing value, such as 0,-999.", "CODES"),
    click.option(
        "--repeats",
        type=click.Choice(["keep", "sum", "mean"]),
        default="keep",
        show_default=True,
        help="Keep a repeated cell as repeated measurements, or make one row of it.",
    ),
)

data_options = _together(
    row_options,
    lists_option("--ordered", "Modes whose labels have an order, or one with its order: day=Mon,Tue,Wed."),
    click.option(
        "--symmetric",
        metavar="A,B",
        callback=_groups,
        help="Modes that can be swapped, or groups: drug1+dose1,drug2+dose2.",
    ),
    file_options,
)

cluster_options = _together(
    click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster of this scheduler."),
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Start a cluster of N processes here."
    ),
)

checkpoint_option = click.option(
    "--checkpoint",
    metavar="FOLDER",
    help="Keep the fit's progress here, so that the same command resumes it.",
)

model_options = _together(
    click.option(
        "--features",
        metavar="MODE=FILE",
        multiple=True,
        callback=_files,
        help="A table that describes the labels of a mode, which its first column lists.",
    ),
    click.option(
        "--family",
        metavar="[NAME=]FAMILY",
        multiple=True,
        callback=_by_quantity(_family),
        help=f"The kind of value, of all quantities or of one: {', '.join(FAMILIES)}.  [default: auto]",
    ),
    click.option(
        "--bounds",
        metavar="[NAME=]LOW,HIGH",
        multiple=True,
        callback=_by_quantity(_bounds),
        help="The range in which values lie.",
    ),
    click.option(
        "--time-budget",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="The time that the fit may take.",
    ),
    click.option(
        "--rank", type=click.IntRange(1), metavar="N", help="The rank of the cp method.  [default: chosen]"
    ),
    click.option(
        "--alpha",
        type=click.FloatRange(0),
        metavar="X",
        help="The penalty of the cp and sos methods.  [default: chosen]",
    ),
    click.option(
        "--nonneg", is_flag=True, default=None, help="Keep the factors of the cp method nonnegative."
    ),
    seed_option,
    jobs_option,
)
