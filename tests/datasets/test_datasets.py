import datetime
from importlib.resources import files

import numpy as np
from tensorly.datasets import load_IL2data

from tenfill import datasets


def test_il2_responses_are_those_of_the_source():
    responses = datasets.il2_responses()["response"].to_numpy()
    np.testing.assert_allclose(responses, load_IL2data().tensor.ravel(), atol=5.1e-5)


def test_air_times_have_dates_and_the_holes_that_a_blizzard_left():
    table = datasets.air_times()
    holes = table.filter(table["minutes"].is_null())
    assert (table.height, holes.height) == (12_823, 222)
    assert holes["date"].mode().item() == datetime.date(2013, 2, 8)


def test_each_table_ships_with_its_credit():
    folder = files(datasets)
    tables = [entry for entry in folder.iterdir() if entry.name.endswith(".gz")]
    assert tables
    assert all(entry.name in (folder / "CREDITS.md").read_text() for entry in tables)
