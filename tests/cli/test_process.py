"""The command as a process: its imports, signals, pipes, terminal and disk."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from synthetic import low_rank

import tenfill

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and terminals")

COMMAND = [sys.executable, "-m", "tenfill", "complete", "in.csv", "--rank", "1", "--alpha", "1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A table whose grid takes a long while to write, and an earlier output."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{index},{index},{index},{index % 5}\n" for index in range(600))
    (tmp_path / "in.csv").write_text(f"a,b,c,[red]v\n{rows}\x1b[2J[b]x,1,1,\n")
    (tmp_path / "out.csv").write_text("earlier")
    return tmp_path


def assert_untouched(folder):
    assert (folder / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "out.csv"]


def test_help_imports_nothing_numerical():
    command = [sys.executable, "-X", "importtime", "-m", "tenfill", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in ("complete", "fit", "predict", "evaluate", "norm", "demo"))
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "polars", "numba", "sklearn", "rich"}


def test_a_text_file_is_read_and_written_without_the_libraries_of_other_formats():
    code = """
import sys
from tenfill.cli.inputs import read_source
from tenfill.formats.results import Destination
from tenfill.table.plan import Plan
plan = Plan.of(*read_source("in.csv", {}))
Destination.of("out.csv", "").write([plan.table.source.frame])
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    unwanted = "jinja2 matplotlib narwhals pandas pyarrow python_calamine scipy.stats sklearn"
    unwanted += " tenfill.neighbors tenfill.sos xarray xlsxwriter"
    assert "tenfill.formats.delimited" in loaded
    assert not set(unwanted.split()) & set(loaded.split())


def test_the_command_does_without_scikit_learn_and_gives_what_the_library_does(tmp_path):
    cells = np.indices((9, 8, 5)).reshape(3, -1)
    values = np.where(np.arange(360) % 7, low_rank((9, 8, 5), 2).ravel(), np.nan)
    table = pl.DataFrame({**dict(zip("abc", cells, strict=True)), "value": values}, nan_to_null=True)
    table.write_csv(tmp_path / "small.csv")
    command = [sys.executable, "-X", "importtime", "-m", "tenfill", "complete", tmp_path / "small.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "sklearn" not in result.stderr
    found = pl.read_csv(result.stdout.encode())["value"]
    np.testing.assert_allclose(found, tenfill.complete(table)["value"], atol=1e-6)  # Single precision.


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_during_the_write_leaves_the_earlier_file(folder, stop):
    def heed_ctrl_c():  # A test run in the background inherits it ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(
        [*COMMAND, "--grid", "-o", "out.csv"], stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as process:
        while process.poll() is None and not any(path.stat().st_size for path in folder.glob(".tenfill*")):
            time.sleep(0.02)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + stop
    assert_untouched(folder)


def test_a_full_disk_leaves_the_earlier_file(folder):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22))

    result = subprocess.run(
        [*COMMAND, "--grid", "-o", "out.csv"], capture_output=True, text=True, preexec_fn=limit
    )
    assert result.stderr.endswith("Error: out.csv: File too large.\n")
    assert_untouched(folder)


def test_a_closed_pipe_ends_the_stream_quietly():
    with subprocess.Popen([*COMMAND, "--grid"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"a,b,c")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141


def test_a_terminal_shows_a_bar_and_labels_as_text():
    reader, terminal = os.openpty()
    shown = b""
    with subprocess.Popen(
        COMMAND, stdout=terminal, stderr=terminal, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # How Linux says that the terminal has closed.
            while part := os.read(reader, 2**16):
                shown += part
    os.close(reader)
    assert process.returncode == 0
    assert b"%" in shown
    assert b"\x1b[2J" not in shown
    assert rb"\x1b[2J[b]x,1,1," in shown
    assert rb"such as '\x1b[2J[b]x'" in shown
    assert b"observations of [red]v" in shown


def test_compiling_is_announced_once(capsys):
    import numba

    from tenfill.cli.console import progress

    with progress():
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1
