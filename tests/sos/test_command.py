import json

import numpy as np
import pytest
from click.testing import CliRunner

from tenfill.cli import main

W_ROWS = "x,y,z,value\nup,up,down,1\nup,down,up,1\ndown,up,up,1\n"


def run(path, *options):
    return CliRunner().invoke(main, ["norm", str(path), *options])


def test_an_array_gets_both_norms(tmp_path):
    np.save(tmp_path / "product.npy", np.array([[[1, 0], [0, -1]], [[0, 1], [1, 0]]]))
    result = run(tmp_path / "product.npy", "--degree", "4")
    assert result.exit_code == 0, result.output
    lines = [line.replace(",", "").split() for line in result.stdout.splitlines()]
    assert [(words[0], round(float(words[2]), 4), words[3]) for words in lines] == [
        ("injective", 1, "optimal:"),
        ("nuclear", 4, "optimal:"),
    ]


def test_cells_that_a_table_leaves_out_are_zero(tmp_path):
    (tmp_path / "w.csv").write_text(W_ROWS)
    result = run(tmp_path / "w.csv", "--only", "nuclear", "--json")
    found = json.loads(result.stdout)
    assert list(found) == ["nuclear"]
    assert found["nuclear"]["lower"] <= 3 <= found["nuclear"]["upper"] < 3.0001
    assert "5 cell(s)" in result.stderr


def test_repeats_are_merged_on_request(tmp_path):
    (tmp_path / "w.csv").write_text(W_ROWS + W_ROWS.partition("\n")[2])
    result = run(tmp_path / "w.csv", "--repeats", "sum", "--json")
    assert json.loads(result.stdout)["nuclear"]["value"] == pytest.approx(6, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (W_ROWS + "up,up,up,\n", [], "missing"),
        (W_ROWS + "up,up,down,2\n", [], "--repeats"),
        ("x,y,value\na,b,1\nb,a,2\n", [], "exactly 3 modes"),
        (W_ROWS, ["--degree", "5"], "even"),
    ],
)
def test_refusals(tmp_path, text, options, message):
    (tmp_path / "in.csv").write_text(text)
    result = run(tmp_path / "in.csv", *options)
    assert result.exit_code == 1
    assert message in result.stderr
