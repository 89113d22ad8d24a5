"""Features and stability on a cluster of worker processes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tenfill import Completer, CPCompleter

MODES = ["shop", "day", "item"]


def test_new_labels_are_predicted_from_features(brief, client):
    rng = np.random.default_rng(0)
    traits, (shop, item) = rng.standard_normal((60, 2)), np.indices((60, 20)).reshape(2, -1)
    table = pd.DataFrame({"shop": shop, "item": item})
    table["sales"] = (traits @ rng.standard_normal((2, 20))).ravel() + 0.1 * rng.standard_normal(len(shop))
    train, test = (dd.from_pandas(table[rows], npartitions=2) for rows in (shop < 50, shop >= 50))
    model = Completer(features={"shop": traits}, n_jobs=1).fit(train[["shop", "item"]], train.sales)
    assert np.std(model.predict(test).compute() - test.sales.compute()) < 0.15


def test_stability_is_the_local_one(client, table):
    model, lazy = CPCompleter(4, 0.1, max_iter=8, n_jobs=1), dd.from_pandas(table, npartitions=3)
    local = model.stability(table[MODES], table.sales, refits=1)
    assert_allclose(model.stability(lazy[MODES], lazy.sales, refits=1), local, atol=1e-3)
