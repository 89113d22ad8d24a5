"""One cluster of two worker processes, and a table to fit."""

from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def loopback():
    """Starts a cluster of one-thread workers that only this machine can reach."""
    ports = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return partial(LocalCluster, threads_per_worker=1, host="127.0.0.1", **ports)


@pytest.fixture(scope="package")
def cluster(loopback):
    with loopback(n_workers=2) as started:
        yield started


@pytest.fixture(autouse=True)
def distributed(request, monkeypatch):
    """However few the rows, they stay on the workers, unless a test asks for `gathering`."""
    if "gathering" not in request.fixturenames:
        monkeypatch.setattr("tenfill.cluster.dataset.MAX_LOCAL_ROWS", 0)
        monkeypatch.setattr("tenfill.cli.cluster.MAX_GATHERED_ROWS", 0)


@pytest.fixture
def gathering():
    """Few rows are fitted on the driver, as they are for users."""


@pytest.fixture
def brief(monkeypatch):
    """Completer with one fold and one width. More would only repeat the same rounds, thousands of times."""
    monkeypatch.setattr("tenfill.inference.bayes._FEW_ROWS", 0)
    monkeypatch.setattr("tenfill.inference.schedule.WIDTHS", {16: 0.0})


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
