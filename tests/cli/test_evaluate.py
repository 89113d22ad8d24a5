import json

import numpy as np
import pytest
from click.testing import CliRunner

from tenfill.cli import main


@pytest.fixture
def source(tmp_path):
    rng = np.random.default_rng(0)
    tensor = np.einsum("ir,jr,kr->ijk", *rng.normal(1, 1, (3, 10, 2))) + rng.normal(0, 0.1, (10, 10, 10))
    rows = [f"s{i},2024-03-{j + 1:02},{k},{value:.3f}" for (i, j, k), value in np.ndenumerate(tensor)]
    path = tmp_path / "levels.csv"
    path.write_text("\n".join(["Site\x1b[2J,day,[red]lot,level", *rng.permutation(rows)[:700]]))
    return path


def run(*arguments, **options):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], **options)


def figures(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_methods_stand_beside_the_baselines(source):
    result = run(source)
    assert result.exit_code == 0
    assert "700 observations of level over Site\\x1b[2J (10) x day (10) x [red]lot (10)" in result.stdout
    errors = {line.split()[0]: line.split() for line in result.stdout.splitlines()[4:]}
    assert set(errors) == {"auto", "cp", "neighbors", "additive", "label_means", "mean"}
    assert float(errors["auto"][1]) < 0.2 < float(errors["additive"][2])


def test_options_reach_the_methods_that_have_them(source):
    found = figures(source, "--method", "cp,neighbors", "--rank", 3, "--level", 0.5, "--test-size", 0.3)
    assert found["methods"]["cp"]["rank"] == 3
    assert found["methods"]["neighbors"]["coverage"] == pytest.approx(0.5, abs=0.25)
    assert found["holdout"]["rows"] == pytest.approx(210, abs=40)


@pytest.mark.parametrize(
    ("holdout", "description"),
    [
        ("cells", "random cells"),
        ("fibres:DAY", "whole fibres along 'day'"),
        ("labels:[red]lot", "whole labels of '[red]lot'"),
        ("latest", "the latest labels of 'day'"),
    ],
)
def test_the_holdout_can_be_chosen(source, holdout, description):
    assert figures(source, "--method", "cp", "--holdout", holdout)["holdout"]["description"] == description


def test_empty_values_set_the_pattern_of_the_holdout(source):
    source.write_text(source.read_text() + "".join(f"\ns{site},2024-03-11,0," for site in range(10)))
    assert figures(source, "--method", "cp")["holdout"]["by"] == "latest"


def test_standard_input_gives_the_same_figures(source):
    piped = json.loads(run("-", "--method", "cp", "--json", input=source.read_bytes()).stdout)
    assert piped["baselines"] == figures(source, "--method", "cp")["baselines"]


def test_the_page_has_factors_whichever_methods_are_asked_for(source):
    page = source.with_name("page.html")
    assert set(figures(source, "--method", "neighbors", "--html", page)["methods"]) == {"neighbors", "cp"}
    assert "1: weight" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "best"], "'best' is not one of"),
        (["--holdout", "some"], "'some' is not one of"),
        (["--holdout", "labels:month"], "month"),
        (["--holdout", "latest:[red]lot"], "has no order"),
        (["--method", "neighbors", "--rank", 2], "takes the setting 'rank'"),
        (["--html", "-"], "Name a file"),
    ],
)
def test_bad_options_get_a_clear_error(source, arguments, message):
    result = run(source, *arguments)
    assert isinstance(result.exception, SystemExit)
    assert message in result.stderr


def test_the_page_never_replaces_the_input(source):
    before = source.read_bytes()
    assert "would be lost" in run(source, "--html", source).stderr
    assert source.read_bytes() == before
