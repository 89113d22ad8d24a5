"""One cluster of two worker processes, and a table to fit."""

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    private = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **private) as started:
        yield started


@pytest.fixture
def client(cluster):
    # A client that is closed inside its block leaves itself as the scheduler of later tests.
    with dask.config.set(scheduler=None), Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture(scope="package")
def table():
    """40,000 rows of rank 3 and an effect for each (shop, day), with text, date and integer labels."""
    rng = np.random.default_rng(0)
    shape = (60, 50, 70)
    shop, day, item = (rng.integers(size, size=40_000) for size in shape)
    a, b, c = (rng.standard_normal((size, 3)) for size in shape)
    values = (a[shop] * b[day] * c[item]).sum(axis=1) + 0.2 * rng.standard_normal(shape[:2])[shop, day]
    return pd.DataFrame(
        {
            "shop": [f"shop {code}" for code in shop],
            "day": np.datetime64("2024-01-01", "s") + day.astype("m8[D]"),
            "item": 10 * item,
            "sales": values + 0.1 * rng.standard_normal(len(values)),
        }
    )
