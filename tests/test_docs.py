"""The manual's examples run as written: each page from top to bottom, in an empty folder.

Python blocks share their variables. Of a shell block, the lines that start with `tenfill` or pipe
into it are run, which leaves out installation. Anything that is not meant to run goes in a `text` block.
"""

import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest
import reference
from click.testing import CliRunner

from tenfill.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(block):
    lines = (line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
    return [line for line in lines if re.search(r"(^|\| *)tenfill ", line)]


def run_command(line):
    if re.search(r" (\||<|>|&&) ", line):
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        done = subprocess.run(
            line, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
        )
        status, errors = done.returncode, done.stderr
    else:  # In this process, which saves seconds of imports for each line.
        result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        status, errors = result.exit_code, result.stderr
    assert status == 0, f"{line}\n{errors}"


@each_page
@pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, variables = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            # Blank lines in front make a traceback point at the page's own line.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, page, "exec"), variables)
        elif language in ("sh", "bash", "shell", "console"):
            for line in commands(code):
                run_command(line)


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", page.read_text(encoding="utf-8"))):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], target


def test_commands_are_picked_out_of_a_shell_block():
    block = "pip install . && tenfill demo\n$ tenfill fit a.csv \\\n-o m\ncat a.csv | tenfill complete -\n"
    assert commands(block) == ["tenfill fit a.csv  -o m", "cat a.csv | tenfill complete -"]


def test_the_reference_is_made_from_the_present_docstrings():
    text = reference.reference()
    assert "\nNone\n" not in text
    assert reference.PAGE.read_text(encoding="utf-8") == text, "Run python tests/reference.py"
