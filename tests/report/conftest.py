import itertools

import numpy as np
import polars as pl
import pytest

from tenfill.report import evaluate

AWKWARD = [
    "<script>document.title = 'ran'</script>",
    '"><img src=x onerror="document.title = 1">',
    "</svg>",
    "$x^{$",
    "=1+1",
    "[bold]a\x1b[31m\x00",
    "\u6771\u4eac & co",
    "_" * 300,
]


@pytest.fixture(scope="session")
def table():
    """A planted table over site x day x sensor, half observed, with awkward labels and column names."""
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + np.arange(30)
    factors = [rng.normal(1, 1, (size, 2)) for size in (len(AWKWARD), len(days), 9)]
    values = np.einsum("ir,jr,kr->ijk", *factors).ravel()
    cells = list(itertools.product(AWKWARD, days.tolist(), range(9)))
    frame = pl.DataFrame(cells, schema=["<b>site", "day", "sensor"], orient="row")
    frame = frame.with_columns(pl.Series("</title><i>$level", values + rng.normal(0, 0.1, len(values))))
    return frame.filter(rng.random(len(values)) < 0.5)


@pytest.fixture(scope="session")
def evaluation(table):
    """An evaluation in which a held-out row of each site is 30 too high."""
    X, y = table[:, :3], table[:, 3]
    clean = evaluate(X, y, methods=["cp"], rank=2)
    sites = clean.held.coords[:, 0]
    spoiled = clean.held.values[np.unique(sites, return_index=True)[1]]
    return evaluate(X, y + 30 * y.is_in(spoiled).cast(float), methods=["cp", "neighbors"], rank=2)
