"""The estimators on a cluster of worker processes."""

import gc
import os
import signal
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from series.examples import long_table, sensors
from sklearn.base import clone

import tenfill
from tenfill import Completer, CPCompleter, NeighborCompleter
from tenfill.cluster import dataset
from tenfill.errors import InputError, TenfillWarning
from tenfill.estimators.inputs import read_problem
from tenfill.runtime.progress import listening

MODES = ["shop", "day", "item"]
QUICK = {"rank": 3, "alpha": 0.1, "max_iter": 24, "tol": 0}


def fit(model, frame, partitions=None):
    frame = frame if partitions is None else dd.from_pandas(frame, npartitions=partitions)
    return model.fit(frame[MODES], frame.sales)


def assert_same_factors(model, other):
    assert_allclose(model.weights_, other.weights_, rtol=1e-5)
    for factor, twin in zip(model.factors_, other.factors_, strict=True):
        assert_allclose(factor, twin, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {**QUICK, "dtype": "float64", "nonneg": True, "holdout": "rows"}])
def test_cp_finds_the_local_factors(client, table, settings):
    local, remote = fit(CPCompleter(**settings), table), fit(CPCompleter(**settings), table, 5)
    assert_same_factors(remote, local)
    assert remote.report_.holdout_rmse == pytest.approx(local.report_.holdout_rmse, rel=1e-5)
    for labels, twin in zip(remote.labels_, local.labels_, strict=True):
        assert_array_equal(labels, twin)


@pytest.mark.parametrize("kind", [Completer, NeighborCompleter])
def test_the_others_have_the_local_error_and_can_be_saved(brief, client, table, tmp_path, kind):
    train, test = table[:36_000], table[36_000:]
    local, remote = fit(kind(), train), fit(kind(), train, 3)
    cells = dd.from_pandas(test, npartitions=3)
    estimates = remote.predict(cells).compute()
    error, local_error = (np.sqrt(np.mean((e - test.sales) ** 2)) for e in (estimates, local.predict(test)))
    assert error == pytest.approx(local_error, rel=0.02)
    assert remote.report_.holdout_rmse == pytest.approx(local.report_.holdout_rmse, rel=0.02)
    remote.save(tmp_path / "model", observations=True)
    assert_allclose(tenfill.load(tmp_path / "model").predict(test), estimates, atol=1e-6)


def test_few_rows_are_fitted_on_the_driver(gathering, client, table, monkeypatch):
    rows = table[:3000]
    model, local = fit(CPCompleter(**QUICK), rows, 3), fit(CPCompleter(**QUICK), rows)
    assert_array_equal(model.predict(rows), local.predict(rows))
    assert model.top_k(rows[:1], "item", 2, exclude_observed=True)[0].shape == (1, 2)
    monkeypatch.setattr(dataset, "MAX_LOCAL_ROWS", len(rows) - 1)
    lazy = dd.from_pandas(rows, npartitions=3)
    assert isinstance(read_problem(lazy[MODES], lazy.sales).data, dataset.ClusterDataset)


def test_what_needs_every_row_in_one_place_says_so(brief, client, table, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_GATHERED_ROWS", 100)
    model = fit(Completer(time_budget=0.5), table[:3000], 2)
    assert not any(term.holds_observations for term in model.model_.terms)
    assert any("own fibres" in warning for warning in model.report_.warnings)
    with pytest.raises(InputError, match="training cells"):
        model.top_k(table[:1], "item", exclude_observed=True)
    with pytest.raises(InputError, match="compute"):
        model.sample(dd.from_pandas(table[:5]))
    with pytest.raises(InputError, match="cluster"):
        fit(NeighborCompleter(dimension=1, threshold=1.0), table[:3000], 2).save(tmp_path / "model")
    with pytest.raises(InputError, match="tree"):
        fit(NeighborCompleter(walks="tree"), table[:3000], 2)


def test_predictions_are_lazy_columns_on_the_frames_index(client, table):
    model, rows = fit(CPCompleter(**QUICK), table), table[:300].set_axis(np.arange(300) // 2)
    frame = dd.from_pandas(rows, npartitions=4)
    estimates, (lower, upper) = model.predict(frame), model.predict_interval(frame, 0.8)
    expected = model.predict_with_interval(rows, 0.8)
    fit(model, table.assign(sales=0.0))  # The columns belong to the model as it was.
    assert isinstance(estimates, dd.Series)
    found = frame.assign(estimate=estimates, lower=lower, upper=upper).compute()
    assert_allclose(found[["estimate", "lower", "upper"]].T, expected)
    assert not len(model.predict(frame[frame.item < 0]).compute())
    with pytest.raises(InputError, match="lacks the column"):
        model.predict(frame[["shop", "day"]])
    with pytest.raises(InputError, match="level"):
        model.predict_interval(frame, 90)


def test_a_lazy_column_keeps_the_observations_that_it_needs(client, table):
    model, rows = NeighborCompleter(dimension=2, threshold=0.5), table[:3000]
    estimates = fit(clone(model), rows, 2).predict(dd.from_pandas(rows, npartitions=3))
    gc.collect()
    assert_allclose(estimates.compute(), fit(model, rows).predict(rows), atol=1e-9)
    fit(model, rows, 2)
    client.close()
    with pytest.raises(InputError, match="no longer on the cluster"):
        model.predict(rows)


def test_unseen_labels_warn_the_driver(client, table):
    model = fit(CPCompleter(**QUICK), table)
    with pytest.warns(TenfillWarning, match="not seen"):
        assert np.isfinite(model.predict(dd.from_pandas(table[:5].assign(shop="new"))).compute()).all()
        client.run(int)  # The warning travels apart from the result.


def test_parquet_with_empty_partitions_categories_and_unused_columns(client, table, tmp_path):
    rows = table[:6000].assign(shop=table.shop[:6000].astype("category"), **dict.fromkeys("pqrstu", 1.0))
    for index, part in enumerate([rows[:0], rows[:10], rows[10:4000], rows[:0], rows[4000:]]):
        part.assign(shop=part.shop.cat.remove_unused_categories() if len(part) else part.shop).to_parquet(
            tmp_path / f"part.{index}.parquet", index=False
        )
    frame = dd.read_parquet(tmp_path)
    assert_same_factors(fit(CPCompleter(**QUICK), frame), fit(CPCompleter(**QUICK), rows))


def test_dask_arrays_are_read_in_place_too(client):
    rng = np.random.default_rng(0)
    X, y = rng.integers(9, size=(500, 3)), rng.random(500)
    remote = CPCompleter(**QUICK).fit(da.from_array(X, (200, 2)), da.from_array(y, 200))
    assert_same_factors(remote, CPCompleter(**QUICK).fit(X, y))


def test_bad_frames_are_refused(client, table):
    rows = table[:100]
    frame = dd.from_pandas(rows, npartitions=2)
    with pytest.raises(InputError, match=r"partition 1: y is missing \(NaN\) in row 7"):
        fit(CPCompleter(), rows.assign(sales=rows.sales.mask(rows.index == 57)), 2)
    with pytest.raises(InputError, match="no observations"):
        fit(CPCompleter(), frame[frame.item < 0])
    for y in (rows.sales, dd.from_pandas(rows.sales, npartitions=3)):
        with pytest.raises(InputError, match="same 2 partition"):
            CPCompleter().fit(frame[MODES], y)
    with pytest.raises(InputError, match="works in memory"):
        tenfill.complete(frame)
    with pytest.raises(InputError, match="lengths must agree"):
        CPCompleter().fit(frame[MODES], frame.sales[frame.item > 100])


def test_a_fit_without_a_client_says_what_to_do(table):
    with pytest.raises(InputError, match="Client"):
        fit(CPCompleter(), table, 2)


def test_a_local_fit_does_not_import_dask():
    code = (
        "import sys, tenfill; tenfill.CPCompleter(1, 1.0).fit([[0, 0], [0, 1], [1, 1]], [1, 2, 3]);"
        "sys.exit('dask' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fit_resumes_on_the_cluster(client, table, tmp_path):
    def stop(stage, done):
        if stage == "Fitting" and done > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listening(stop):
        fit(CPCompleter(**QUICK, checkpoint=tmp_path), table, 4)
    heard = []
    with listening(lambda *news: heard.append(news)):
        resumed = fit(CPCompleter(**QUICK, checkpoint=tmp_path), table, 3)
    assert heard[0] == ("Fitting", 11 / 24)
    assert_same_factors(resumed, fit(CPCompleter(**QUICK), table))


def test_a_killed_worker_loses_nothing(client, table):
    processes = sorted(client.run(os.getpid).values())

    def kill(stage, done):
        if stage == "Fitting" and done == 0.25:
            os.kill(processes[0], signal.SIGTERM)

    neighbors = fit(NeighborCompleter(dimension=2, threshold=0.5), table[:3000], 4)
    before = neighbors.predict(table[:50])
    with listening(kill):
        model = fit(CPCompleter(**QUICK), table, 4)
    assert_allclose(neighbors.predict(dd.from_pandas(table[:50], npartitions=2)).compute(), before)
    assert processes[0] not in client.run(os.getpid).values()
    assert_same_factors(model, fit(CPCompleter(**QUICK), table))


def test_series_are_fitted_as_they_are_locally_or_the_report_says_what_was_left_out(
    brief, client, monkeypatch
):
    frame = long_table(sensors(days=14)).to_pandas()
    remote = dd.from_pandas(frame, npartitions=2)
    later = frame.assign(time=frame.time + np.timedelta64(1, "D"))
    models = [Completer().fit(own[["time", "site"]], own["value"]) for own in (frame, remote)]
    assert_allclose(models[1].predict(dd.from_pandas(later)).compute(), models[0].predict(later), rtol=1e-4)
    monkeypatch.setattr(dataset, "MAX_GATHERED_ROWS", 100)
    model = Completer(time_budget=0.5).fit(remote[["time", "site"]], remote["value"])
    assert any("local in time were left out" in warning for warning in model.report_.warnings)
