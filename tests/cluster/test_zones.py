"""The zone of a Dask frame is that of all its partitions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from tenfill.estimators.inputs import read_problem


@pytest.mark.parametrize("as_text", [False, True])
def test_partitions_on_both_sides_of_a_clock_change(client, as_text):
    hours = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin", unit="s")
    frame = pd.DataFrame({"time": hours.astype(str) if as_text else hours, "site": 0, "level": 1.0})
    lazy = dd.from_pandas(frame, npartitions=4)
    mode = read_problem(lazy[["time", "site"]], lazy["level"]).schema.modes[0]
    np.testing.assert_array_equal(mode.local(mode.positions), hours.tz_localize(None).asi8)
