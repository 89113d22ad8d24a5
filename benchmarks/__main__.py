"""Run every benchmark in turn, each in its own process, and print the tables as Markdown."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="a folder of .npz cases")
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables, with their cases.json")
    parser.add_argument("--splatt", type=Path, required=True, help="the SPLATT program")
    parser.add_argument("--movielens", type=Path, help="the folder ml-100k; myFM must then be installed")
    options = parser.parse_args()
    cases, splatt = str(options.cases), ["--splatt", str(options.splatt)]
    movielens = ["--movielens", str(options.movielens), "--myfm"] if options.movielens else []
    runs: list[tuple[list[str], dict[str, str]]] = [
        (["accuracy", cases, *splatt], {}),
        (["trust", "6000", "6200"], {}),
        (["series", str(options.tables)], {}),
        (["features", "--tables", str(options.tables), "--many", *movielens], {}),
        (["recovery", *splatt], {}),
        (["sweep", *splatt], {}),
        (["sweep", *splatt], AVX2_ONLY),
        (["dense"], {}),
        (["interfaces"], {}),
        (["files"], {}),
        (["reports"], {}),
        (["neighbors", "latent", "--seeds", "5"], {}),
        (["neighbors", "curves"], {}),
        (["neighbors", "cases", cases], {}),
        (["neighbors", "speed"], {}),
        (["sos_program", "--seeds", "4"], {}),
        (["sos_certified", "--cases", cases], {}),
        (["sos_figure"], {}),
        (["sos_rates"], {}),
        (["cluster", "speed"], {}),
        (["cluster", "small"], {}),
        (["cluster", "memory"], {}),
        (["cluster", "accuracy", "--cases", cases], {}),
    ]
    failed = []
    for (name, *arguments), environment in runs:
        print(f"\n## {' '.join([name, *arguments])}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
        if subprocess.run(command, env=os.environ | environment).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
