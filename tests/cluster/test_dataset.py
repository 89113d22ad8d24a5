"""A dataset on workers gives what a local one gives, however its rows are cut."""

import gc
import os
import pickle
import platform
import time
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout
from tenfill.backends.solver import solve_rows
from tenfill.cluster import bundles
from tenfill.cluster.payloads import Bundle, Payload, Snapshot
from tenfill.cluster.workers import Workers
from tenfill.data.symmetry import Symmetry, with_images
from tenfill.errors import InputError, LimitError
from tenfill.estimators.inputs import read_problem
from tenfill.inference.typos import set_typos_aside
from tenfill.table.problem import Problem
from tenfill.validation.baselines import BASELINES
from tenfill.validation.components import find_components
from tenfill.validation.contexts import Surroundings
from tenfill.validation.holdout import choose_holdout

MODES = ["a", "b", "c"]


def both(rows=50_000, partitions=7, seed=0):
    """The same weighted rows here and on the cluster. One label of "c" has most of them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(40, size=(rows, 3)), columns=MODES)
    frame.loc[rng.random(rows) < 0.7, "c"] = 3
    frame = frame.assign(y=rng.standard_normal(rows), w=rng.integers(4, size=rows))
    local = read_problem(frame[MODES], frame.y, frame.w)
    lazy = dd.from_pandas(frame, npartitions=partitions)
    return local.schema, local.data, read_problem(lazy[MODES], lazy.y, lazy.w).data


def assert_same_rows(left, right):
    assert_array_equal(left.coords, right.coords)
    assert_array_equal(left.values, right.values)
    assert_array_equal(left.mass, right.mass)
    assert_array_equal(left.spans, right.spans)


def test_samples_holdouts_and_images_do_not_depend_on_the_parts(client):
    schema, local, remote = both(200_000)
    assert remote.size == local.size
    assert remote.checksum() == local.checksum()
    assert_same_rows(remote.sample(1000), local.sample(1000))
    assert_same_rows(remote.sample(1000, [0, 1]), local.sample(1000, [0, 1]))
    swap = Symmetry(((0, 1, 2), (1, 0, 2)))
    assert_same_rows(*(data.transform(with_images, swap).sample(1000) for data in (remote, local)))
    for by in ("auto", "rows", "fibres"):
        (train, held), (other_train, other_held) = (
            next(choose_holdout(Problem(schema, data), 5, by).splits(data)) for data in (remote, local)
        )
        assert_same_rows(held, other_held)
        assert_same_rows(train.sample(1000), other_train.sample(1000))


def test_contexts_baselines_and_typos_do_not_depend_on_the_parts(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.permutation(np.argwhere(np.ones((20, 20, 60)))), columns=MODES)
    frame = frame[((frame.a < 10) == (frame.b < 10)) & ((frame.a + frame.b + frame.c // 10) % 7 > 0)]
    frame = frame.assign(y=np.append(1e6, rng.uniform(1, 2, len(frame) - 1)))
    lazy = dd.from_pandas(frame.reset_index(drop=True), npartitions=5)
    found = []
    for rows in (frame, lazy):
        problem = read_problem(rows[MODES], rows.y, None, ["c"])
        data, typos = set_typos_aside(problem.data)
        holdout = choose_holdout(problem, 0)
        surroundings = Surroundings(holdout.footprints, find_components(data, problem.schema.symmetry))
        train, held = next(holdout.splits(data))
        assert (typos.values.tolist(), len(surroundings.footprints), len(surroundings.components)) == (
            [1e6],
            2,
            1,
        )
        estimates = [fit(train).predict(held.coords) for fit in BASELINES.values()]
        found.append(np.column_stack([surroundings.held_out(problem.schema, train, held.coords), *estimates]))
    assert_allclose(*found)


def test_the_shards_are_the_local_ones_and_are_shared_evenly(client):
    _, local, remote = both(80_000)
    for here, there in zip(Layout.of(local).shards, Layout.of(remote).shards, strict=True):
        for shard, twin in zip(here.map(tuple), there.map(tuple), strict=True):
            for field, other in zip(shard, twin, strict=True):
                assert_array_equal(field, other)
        processes = set(there.map(lambda shard: os.getpid()))
        assert len(processes) == 2
        assert os.getpid() not in processes
    assert any(here.map(lambda shard: shard.is_partial))


def test_the_pieces_of_a_frequent_label_add_up_to_its_least_squares_row(client):
    _, local, remote = both(80_000)
    factors = Factors.of(list(np.random.default_rng(0).standard_normal((3, 40, 19))))
    solve_rows(Layout.of(remote, np.float64), factors, 2, 0.5)
    rows = local.observations.take(local.observations.coords[:, 2] == 3)
    design = factors[0][rows.coords[:, 0]] * factors[1][rows.coords[:, 1]]
    weighted = design.T * rows.mass
    assert_allclose(
        factors[2][3], np.linalg.solve(weighted @ design + 0.5 * np.eye(19), weighted @ rows.values)
    )


@pytest.mark.parametrize(("groups", "partitions"), [(1, 3), (11, 1), (50, 9)])
def test_a_shuffle_into_many_bundles_keeps_the_order(client, monkeypatch, groups, partitions):
    monkeypatch.setattr(Workers, "bundles_for", lambda self, rows: 11)
    _, local, remote = both(3000, partitions)
    here, there = (
        data.transform(lambda part: replace(part, ranges=part.spans + np.arange(2)))
        .regroup(lambda part: part.coords[:, 0] % groups, groups, lambda *pair: pair)
        .map(tuple)
        for data in (local, remote)
    )
    assert [group for group, _ in there] == list(range(groups))
    for (_, rows), (_, other) in zip(here, there, strict=True):
        assert_same_rows(rows, other)


def test_a_step_keeps_its_arguments_as_they_were(client):
    _, local, remote = both(100)
    shift = np.ones(1)
    shifted = remote.transform(lambda part, by: replace(part, values=part.values + by), shift)
    shift[:] = 100
    assert_array_equal(shifted.collect().values, local.collect().values + 1)


@pytest.mark.parametrize(("kind", "offset"), [(bytes, 0), (bytes, 1), (bytearray, 1)])
def test_arrays_arrive_writable_and_aligned(kind, offset):
    def sent(value):
        buffers = []
        message = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        frames = [memoryview(kind(offset) + bytes(buffer))[offset:] for buffer in buffers]
        return pickle.loads(message, buffers=frames)

    parts = [np.arange(3, dtype=np.uint8), np.empty(0), np.arange(35, dtype=np.float32)[3:].reshape(4, 8)]
    bundle = Bundle.of(parts)
    for arrived in (sent(Payload(parts)).value, Snapshot.of(parts).open(), bundle, sent(bundle)):
        for array, original in zip(arrived, parts, strict=True):
            assert_array_equal(array, original, strict=True)
            assert array.flags.writeable and array.flags.aligned


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")
def test_a_worker_reuses_memory_in_a_round_and_returns_it_after(client):
    def faults(_):
        import resource

        bytearray(20_000_000)
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        bytearray(20_000_000)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert max(both(100, 2)[2].map(faults)) < min(client.run(faults, None).values()) / 4


@pytest.mark.parametrize("kind", [LimitError, FileNotFoundError])
def test_a_workers_error_arrives_as_it_was_raised(client, kind):
    def refuse(*_):
        raise kind("Too much.")

    remote = both(100)[2]
    with pytest.raises(kind, match="Too much"):
        remote.map(refuse)
    with pytest.raises(kind, match="Too much"):
        remote.regroup(refuse, 2, refuse)
    with pytest.raises(kind, match="Too much"):
        remote.regroup(lambda part: part.coords[:, 0] % 2, 2, refuse)
    left = client.run(lambda dask_worker: list(Path(dask_worker.local_directory).glob("tenfill*")))
    assert not any(left.values())


def test_a_worker_of_another_version_refuses(client, monkeypatch):
    monkeypatch.setattr(bundles, "RELEASE", "0")
    with pytest.raises(InputError, match="tenfill 0, but a worker runs"):
        both(100)


def test_a_worker_with_too_little_memory_is_refused(client, monkeypatch):
    monkeypatch.setattr("tenfill.cluster.workers.MIN_WORKER_BYTES", 1e15)
    with pytest.raises(LimitError, match="needs at least"):
        both(100)


def test_spilled_bundles_are_read_back(client):
    _, local, remote = both()

    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()
        return len(dask_worker.data.slow)

    assert remote.size
    assert sum(client.run(spill).values()) >= 7
    assert remote.checksum() == local.checksum()


def test_workers_forget_a_dataset_with_its_last_reference(client):
    gc.disable()
    try:
        assert Layout.of(both()[2]).shape == (40, 40, 40)
        deadline = time.monotonic() + 10
        while client.who_has() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not client.who_has()
    finally:
        gc.enable()
