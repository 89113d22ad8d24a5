"""What the commands tell the user on standard error: progress, warnings, summaries and failures."""

import errno
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from tenfill.errors import InputError, TenfillWarning
from tenfill.runtime.progress import listening
from tenfill.runtime.text import printable


def say(text: str) -> None:
    """Print a line on standard error. Labels in it stay text, whatever they look like."""
    print(printable(text), file=sys.stderr, flush=True)


def summarise(model: Any) -> None:
    """Print how far a fitted model can be trusted."""
    say(str(model.report_))
    for name, own in getattr(model, "quantities_", {"": model}).items():
        if hasattr(own, "certificate_"):
            say(f"{name}: {own.certificate_}".removeprefix(": "))


@contextmanager
def plain_failures() -> Iterator[None]:
    """Show warnings and failures as single lines, and exit with the status that a shell expects."""
    with warnings.catch_warnings(), _stopping_cleanly():
        warnings.simplefilter("default", TenfillWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            yield
        except KeyboardInterrupt:
            say("Interrupted.")
            sys.exit(128 + signal.SIGINT)
        except InputError as error:
            # A library may fail again as it discards a damaged file, which would print a traceback.
            sys.unraisablehook = lambda _: None
            raise _failure(str(error)) from error
        except MemoryError as error:
            raise _failure("There is not enough memory for this job.") from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                # The reader has what it wanted. Python would complain again as it flushes at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                sys.exit(141)
            place = f"{error.filename}: " if error.filename else ""
            raise _failure(f"{place}{error.strerror or error}.") from error


def _failure(message: str) -> click.ClickException:
    return click.ClickException(printable(" ".join(message.splitlines())))


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Let a plain `kill` unwind as Ctrl-C does, so that no temporary file is left behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def progress(output: str | None = None) -> Iterator[None]:
    """Say when Numba starts to compile and, on a terminal, show a bar for each stage of the work.

    There is no bar if the `output` that the work writes goes to the terminal too.
    """
    with ExitStack() as stack:
        stack.enter_context(_compile_notice())
        if sys.stderr.isatty() and not (output == "-" and sys.stdout.isatty()):
            stack.enter_context(listening(stack.enter_context(_bar())))
        yield


@contextmanager
def _compile_notice() -> Iterator[None]:
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        is_given = False

        def on_start(self, _: object) -> None:
            if not self.is_given:
                self.is_given = True
                say("Compiling for this machine. This happens once, and may take half a minute.")

        def on_end(self, _: object) -> None:
            """Nothing to add."""

    with event.install_listener("numba:compile", Notice()):
        yield


@contextmanager
def _bar() -> Iterator[Callable[[str, float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=5
    ) as bar:
        task = bar.add_task("Starting", total=1.0)
        # At a full 1 the bar would stop its clock for good, though other stages follow.
        yield lambda stage, done: bar.update(task, description=printable(stage), completed=min(done, 0.999))
