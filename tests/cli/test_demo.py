import re

import polars as pl
from click.testing import CliRunner

from tenfill.cli import main
from tenfill.datasets import il2_responses


def test_the_demo_beats_the_baselines_credits_its_data_and_saves_it(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--save", str(tmp_path / "il2.csv")])
    assert result.exit_code == 0
    errors = {name: float(rmse) for name, rmse in re.findall(r"(\w+) +([\d.]+) +#+", result.stdout)}
    assert 2 * errors["tenfill"] < errors["additive"] < errors["mean"]
    assert 85 < float(re.search(r"held ([\d.]+)%", result.stdout)[1]) < 95
    assert "Orcutt-Jahns" in result.stdout
    assert pl.read_csv(tmp_path / "il2.csv").equals(il2_responses())
