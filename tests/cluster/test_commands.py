"""The commands give the same result on a cluster as here, from a folder of Parquet files."""

import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from distributed import Client, Security
from polars.testing import assert_frame_equal

import tenfill
from tenfill.cli import main
from tenfill.cluster.jobs import connected
from tenfill.errors import InputError
from tenfill.formats import folders
from tenfill.table.source import Dialect

CP = ["--rank", 3, "--alpha", 0.1]


def run(*words, status=0):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr


@pytest.fixture
def folder(table, tmp_path, monkeypatch):
    """Rows as people write them: dates as text, stray spaces, holes, and a last day that has only holes."""
    monkeypatch.setattr(folders, "PARTITION_ROWS", 1500)
    monkeypatch.chdir(tmp_path)
    rows = table[:6000].copy()
    rows["day"] = rows.day.dt.strftime("%d/%m/%Y").mask(rows.index >= 5990, "01/06/2024")
    rows["shop"] = rows.shop.mask(rows.index % 5 == 0, rows.shop + " ")
    rows["sales"] = rows.sales.mask((rows.index % 9 == 0) | (rows.index >= 5990))
    rows.insert(0, "count", 1 + rows.index % 3)
    dd.from_pandas(rows, npartitions=3).to_parquet("rows", compute_kwargs={"scheduler": "sync"})
    return rows


def test_complete(cluster, folder):
    cells = folder[["shop", "day", "item"]][:3]  # The first is one of the holes.
    cells.to_csv("cells.csv", index=False)
    options = ["complete", "rows", "--weight", "count", "--cells", "cells.csv", *CP]
    run(*options, "-o", "here.parquet")
    said = run(*options, "-o", "there.parquet", "--scheduler", cluster.scheduler_address)
    there = pl.read_parquet("there.parquet")
    assert there.height == len(folder) + 2
    assert there["extrapolated"].sum() == 10
    assert said.count("not seen in training") == 1
    assert_frame_equal(there, pl.read_parquet("here.parquet"), abs_tol=1e-4)


def test_limits_are_fitted_and_filled_on_a_cluster(gathering, cluster, tmp_path, monkeypatch):
    a, b = np.indices((20, 15)).reshape(2, -1)
    values = (1 + a) * (1 + b) * np.random.default_rng(0).uniform(0.9, 1.1, len(a))
    source, there, here = (tmp_path / f"{name}.parquet" for name in ("rows", "there", "here"))
    pl.DataFrame({"a": a, "b": b, "value": np.where(values < 12, "<12", values.astype(str))}).write_parquet(
        source
    )
    run("complete", source, "-o", there, "--scheduler", cluster.scheduler_address)
    run("complete", source, "-o", here)
    assert (pl.read_parquet(there).filter("filled")["upper"] <= 12).sum() == (values < 12).sum()
    assert_frame_equal(pl.read_parquet(there), pl.read_parquet(here), rel_tol=0.02)
    monkeypatch.setattr("tenfill.cluster.dataset.MAX_LOCAL_ROWS", 0)
    run("complete", source, "-o", there, "--scheduler", cluster.scheduler_address, "--time-budget", 0.5)
    assert (pl.read_parquet(there).filter("filled")["upper"] <= 12).sum() == (values < 12).sum()


def test_fit_on_new_workers_and_predict(cluster, folder):
    options = ["fit", "rows", "--modes", "shop,day,item", *CP]
    said = run(*options, "-o", "there.model", "--workers", 1, "--checkpoint", "progress")
    assert said == run(*options, "-o", "here.model")
    assert tenfill.load("there.model").labels_[1].dtype.kind == "M"
    run("predict", "here.model", "rows", "-o", "here.csv")
    run("predict", "there.model", "rows", "-o", "there.csv", "--scheduler", cluster.scheduler_address)
    assert_frame_equal(pl.read_csv("there.csv"), pl.read_csv("here.csv"), abs_tol=1e-4)


def test_new_workers_serve_only_the_client_that_has_their_keys_and_are_replaced():
    with dask.config.set(scheduler=None), connected(None, 1, 1) as client:
        address = client.scheduler.address
        assert all(peer.startswith("tls://127.0.0.1:") for peer in [address, *client.nthreads()])
        for target, keys in [(address, Security.temporary()), (address.replace("tls:", "tcp:"), None)]:
            with pytest.raises(OSError):
                Client(target, security=keys, timeout=0.3, set_as_default=False)
        assert client.submit(abs, -1).result() == 1
        os.kill(client.submit(os.getpid).result(), signal.SIGTERM)
        assert client.submit(signal.getsignal, signal.SIGINT).result() == signal.SIG_IGN


def test_a_small_table_starts_no_workers(gathering, folder, monkeypatch):
    monkeypatch.delattr("tenfill.cluster.jobs.LocalCluster")
    options = ["complete", "rows", "--modes", "shop,day,item", *CP]
    assert "no workers are started" in run(*options, "-o", "there.parquet", "--workers", 2)
    run(*options, "-o", "here.parquet")
    assert_frame_equal(pl.read_parquet("there.parquet"), pl.read_parquet("here.parquet"))


def test_the_blank_rows_choose_the_holdout_on_a_cluster_too(cluster, folder):
    known = folder.dropna()
    known.assign(sales=known.sales.mask(known["item"] < 50)).to_parquet("new.parquet")
    options = ["fit", "new.parquet", "--modes", "shop,day,item", "-o", "model", *CP]
    said = run(*options, "--scheduler", cluster.scheduler_address)
    assert "whole labels of 'item'" in said
    assert said == run(*options)


def test_what_a_cluster_cannot_do_is_refused(cluster, folder):
    scheduler = ["--scheduler", cluster.scheduler_address]
    assert "not both" in run("fit", "rows", "-o", "model", "--workers", 2, *scheduler, status=2)
    assert "--grid needs the whole" in run("complete", "rows", "--grid", *scheduler, status=2)
    assert "is neither" in run("complete", "rows.csv", *scheduler, status=1)
    assert "is a table" in run("complete", "rows", "-o", "out.npy", *scheduler, status=1)
    assert "input folder" in run("complete", "rows", "-o", "rows/part.0.parquet", status=1)
    folder.dropna().to_parquet("full.parquet")
    assert "nothing to fill" in run("complete", "full.parquet", *scheduler, status=1)
    folder.assign(shop=folder.shop.mask(folder.index == 1600)).to_parquet("gap.parquet")
    said = run("complete", "gap.parquet", *scheduler, status=1)
    assert "missing in row 100, column 'shop'" in said
    assert "from row 1,500 on" in said


def test_a_folder_is_one_table_in_the_order_of_its_names(tmp_path):
    for name, kind, values in [("a=x%20y/part.10", np.int64, [3]), ("a=x%20y/part.2", np.int8, [1, 2])]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pl.DataFrame({"v": np.array(values, kind)}).write_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "_temporary").mkdir()
    for junk in ("_SUCCESS", "_temporary/part.0.parquet", "README.md"):
        (tmp_path / junk).write_text("junk")
    assert folders.read_folder(str(tmp_path), Dialect()).frame.rows() == [("x y", 1), ("x y", 2), ("x y", 3)]
    pl.DataFrame({"other": [1]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match="has the columns 'other'"):
        folders.read_folder(str(tmp_path), Dialect())
    with pytest.raises(InputError, match=r"part\.0\.parquet cannot be read"):
        folders.read_folder(str(tmp_path / "_temporary"), Dialect())
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="no Parquet files"):
        folders.read_folder(str(tmp_path / "empty"), Dialect())
