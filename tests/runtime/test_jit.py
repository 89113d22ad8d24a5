"""The cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tenfill

CALLER = """
from tenfill.runtime.helper import answer
from tenfill.runtime.jit import kernel

@kernel
def ask():
    return answer()
"""
HELPER = """
from tenfill.runtime.constant import ANSWER
from tenfill.runtime.jit import inner

@inner
def answer():
    return ANSWER
"""


def test_an_upgrade_of_another_file_never_runs_old_machine_code(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "datasets")
    folder = shutil.copytree(Path(tenfill.__file__).parent, tmp_path / "tenfill", ignore=ignored) / "runtime"
    (folder / "caller.py").write_text(CALLER)
    (folder / "helper.py").write_text(HELPER)

    def run(answer):
        (folder / "constant.py").write_text(f"ANSWER = {answer}")
        code = "from tenfill.runtime.caller import ask; print(ask(), len(ask.stats.cache_hits))"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-Bc", code], env=environment, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
