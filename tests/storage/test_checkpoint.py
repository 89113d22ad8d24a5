"""A fit that is cut short ends where an unbroken one does."""

import subprocess
import sys
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tenfill import Completer, CPCompleter
from tenfill.errors import InputError, TenfillWarning
from tenfill.storage import checkpoint

rng = np.random.default_rng(0)
X = rng.integers(14, size=(1500, 3))
y = np.prod(rng.standard_normal((14, 2))[X], axis=1).sum(axis=1) + 0.1 * rng.standard_normal(len(X))


def fit_until(model, writes, values=y, cells=X):
    """Fit until the stage that would make one more than this many files. Returns how many were made."""
    made = count()

    def write(*args, original=checkpoint.write_state):
        if next(made) == writes:
            raise KeyboardInterrupt
        original(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint, "write_state", write)
        try:
            model.fit(cells, values)
        except KeyboardInterrupt:
            return writes
    return next(made)


@pytest.mark.parametrize("kind", [Completer, CPCompleter])
def test_no_stage_is_run_twice_and_the_result_is_the_same(kind, tmp_path):
    unbroken, model = kind(ordered=[1]).fit(X, y), kind(ordered=[1], checkpoint=tmp_path / "new" / "folder")
    stages = fit_until(model, None)
    assert stages > 1
    for _ in range(stages - 1):  # Cut short in every stage, having kept one more each time.
        fit_until(model, 1)
    assert fit_until(model, None) == 1
    assert_array_equal(model.predict_with_interval(X), unbroken.predict_with_interval(X))
    assert model.report_ == unbroken.report_


def test_a_fit_resumes_after_its_process_dies(tmp_path):
    settings = {"rank": 2, "alpha": 0.1, "max_iter": 80, "tol": 0}
    np.savez(tmp_path / "rows.npz", X=X, y=y)
    code = f"""
import os, numpy, tenfill
from tenfill.runtime.progress import listening
with listening(lambda stage, done: stage == "Fitting" and done > 0.9 and os._exit(9)):
    tenfill.CPCompleter(**{settings}, checkpoint=".").fit(**numpy.load("rows.npz"))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.glob("*/*"))) == 3  # The start, and the latest of each run of sweeps.
    model = CPCompleter(**settings, checkpoint=tmp_path, n_jobs=1)
    assert fit_until(model, None) == 1
    assert_array_equal(model.predict(X), CPCompleter(**settings).fit(X, y).predict(X))
    assert [path.name for path in tmp_path.iterdir()] == ["rows.npz"]


@pytest.mark.parametrize(
    ("settings", "cells", "values"),
    [
        ({"rank": 3}, X, y),
        ({"random_state": 1}, X, y),
        ({"ordered": [0]}, X, y),
        ({}, X, np.append(y[:-1], np.nextafter(y[-1], 9))),
        ({}, X[::-1], y[::-1]),
    ],
)
def test_the_checkpoint_of_another_fit_is_left_alone(tmp_path, settings, cells, values):
    fit_until(CPCompleter(2, 0.1, checkpoint=tmp_path), 2)
    before = sorted(tmp_path.rglob("*"))
    model = CPCompleter(2, 0.1).set_params(**settings)
    expected = model.fit(cells, values).predict(X)
    with pytest.warns(TenfillWarning, match="other data or settings"):
        model.set_params(checkpoint=tmp_path).fit(cells, values)
    assert_array_equal(model.predict(X), expected)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_damaged_stage_is_run_again_and_other_files_stay(tmp_path):
    model = CPCompleter(2, 0.1, checkpoint=tmp_path)
    fit_until(model, 3)
    damaged = max(tmp_path.glob("*/*"))
    damaged.write_bytes(damaged.read_bytes()[:-100])
    (notes := damaged.with_name("1.txt")).write_text("mine")
    with pytest.warns(TenfillWarning, match="run again"):
        model.fit(X, y)
    assert_array_equal(model.predict(X), CPCompleter(2, 0.1).fit(X, y).predict(X))
    assert list(tmp_path.glob("*/*")) == [notes]


def test_settings_that_could_not_resume_are_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    for settings, cause in [
        ({"checkpoint": tmp_path / "file"}, "is a file"),
        ({"checkpoint": True}, "path of a folder"),
        ({"checkpoint": tmp_path, "random_state": None}, "random_state"),
    ]:
        with pytest.raises(InputError, match=cause):
            CPCompleter(**settings).fit(X, y)


def test_a_stage_that_names_code_is_not_run(tmp_path):
    class Printer:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    model = CPCompleter(2, 0.1, checkpoint=tmp_path)
    fit_until(model, 1)
    checkpoint.write_state(Printer(), max(tmp_path.glob("*/*")))
    with pytest.warns(TenfillWarning, match="it names .* run again"):
        model.fit(X, y)
    assert not (tmp_path / "ran").exists()
