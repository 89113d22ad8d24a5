"""The `tenfill` command. Its modules import nothing numerical until a command runs."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from tenfill.cli.console import plain_failures

COMMANDS = ["complete", "fit", "update", "predict", "evaluate", "norm", "demo"]


class _Commands(click.Group):
    """Each command lives in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        # The libraries create many lasting objects. Searching them for garbage, while they are
        # imported and again at exit, would be a fifth of a small job's time.
        thresholds = gc.get_threshold()
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            with plain_failures():
                return super().invoke(ctx)
        finally:
            gc.set_threshold(*thresholds)


@click.group(
    "tenfill",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="tenfill")
def main() -> None:
    """Fill in the missing entries of sparse, noisy multiway data.

    Start with `tenfill demo`, then `tenfill complete table.csv -o filled.csv`.
    """
