"""tenfill demo."""

from typing import TYPE_CHECKING

import click

from tenfill.cli.console import progress

if TYPE_CHECKING:
    from tenfill.report import Evaluation

_HIDDEN = 0.6
_EXAMPLES = 6
_INTRODUCTION = """\
How strongly do 8 types of immune cell respond to 13 ligands, at 12 doses and 4 times?
A laboratory measured {known:,} of these combinations. Here {hidden:.0%} of them are hidden, then filled in.
Data: Orcutt-Jahns et al. 2021, MIT licence, copyright the Regents of the University of California.
"""


@click.command()
@click.option("--save", metavar="FILE", help="Also write the data as CSV, to try the other commands on.")
def demo(save: str | None) -> None:
    """Hide most of a real data set, fill it in, and show how that went."""
    from tenfill.datasets import il2_responses
    from tenfill.report import evaluate
    from tenfill.storage.atomic import replacing

    table = il2_responses()
    if save is not None:
        with replacing(save) as path:
            table.write_csv(path)
    known = table.drop_nulls()
    click.echo(_INTRODUCTION.format(known=len(known), hidden=_HIDDEN))
    with progress():
        evaluation = evaluate(
            known.drop("response"),
            known["response"],
            methods=["auto"],
            holdout="cells",
            test_size=_HIDDEN,
            ordered=["hours", "dose"],
        )
    name = save or "il2.csv"
    steps = [f"tenfill demo --save {name}"] * (save is None) + [
        f"tenfill complete {name} --ordered hours,dose -o filled.csv",
        f"tenfill evaluate {name} --ordered hours,dose --html report.html",
    ]
    click.echo("\n".join([*_examples(evaluation), "", *_errors(evaluation), "", "Next, try:"]))
    click.echo("\n".join(f"  {step}" for step in steps))


def _examples(evaluation: "Evaluation") -> list[str]:
    """Hidden cells from low responses to high ones, picked without a look at their errors."""
    from tenfill.report.wording import aligned, label_text

    held, result = evaluation.held, evaluation.best
    rows = [[*map(str, evaluation.schema.names), "hidden", "filled", "90% interval"]]
    for step in range(_EXAMPLES):
        row = abs(held.values - 0.9 * step / _EXAMPLES - 0.05).argmin()
        figures = [
            f"{column[row]:.3f}" for column in (held.values, result.predicted, result.lower, result.upper)
        ]
        labels = map(label_text, evaluation.schema.labels_of(held.coords[row]))
        rows.append([*labels, *figures[:2], " to ".join(figures[2:])])
    return aligned(rows)


def _errors(evaluation: "Evaluation") -> list[str]:
    best = evaluation.best
    errors = {score.name: score.rmse for score in evaluation.baselines[::-1]} | {"tenfill": best.rmse}
    bars = {name: "#" * round(40 * rmse / max(errors.values())) for name, rmse in errors.items()}
    return [
        f"Error (RMSE) on all {len(evaluation.held):,} hidden values:",
        *(f"  {name:<11} {rmse:.4f}  {bars[name]}" for name, rmse in errors.items()),
        f"The 90% intervals held {best.coverage:.1%} of them.",
    ]
