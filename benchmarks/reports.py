"""The cost of the evaluation page and of a model file, as the data grow."""

import argparse
import tempfile
from pathlib import Path

import tenfill
from benchmarks.common import planted, table, timed
from tenfill.report import evaluate
from tenfill.report.page import write_page


def measure(rows: int, folder: Path) -> list[object]:
    """One line of the table, for a tensor whose longest mode grows with its rows."""
    case = planted((rows // 40, 1000, 365), rank=4, rows=rows)
    settings = {"rank": 16, "alpha": 1.0, "max_iter": 4, "init": "random", "ordered": [2]}
    evaluation = evaluate(
        case.coords, case.values, methods={"cp": tenfill.CPCompleter(**settings)}, ordered=[2]
    )
    page, model = folder / "page.html", folder / "model.tenfill"
    drawing = timed(write_page, evaluation, page)[1]
    saving = timed(evaluation.best.model.save, model)[1]
    loading = timed(tenfill.load, model)[1]
    return [f"{rows:,}", drawing, page.stat().st_size / 1e6, saving, loading, model.stat().st_size / 1e6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[40_000, 400_000, 4_000_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(4000, Path(folder))  # Loads the kernels and the fonts.
        header = ["Observations", "Page, s", "Page, MB", "Save, s", "Load, s", "Model, MB"]
        table(header, (measure(rows, Path(folder)) for rows in arguments.rows))


if __name__ == "__main__":
    main()
