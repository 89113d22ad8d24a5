"""The peers, each tuned on a tenth of the training rows and then refitted on all of them."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import Case
from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors

DENSE_CELLS = 1_000_000  # TensorLy holds the whole tensor.


def tuned(
    fit: Callable[[Case, Any], Floats], case: Case, settings: Iterable[Any], final: Any = None
) -> Floats:
    """Predictions of the test rows under the best of `settings` (or `final`), from standardised values."""
    centre, scale = case.values.mean(), case.values.std()
    case = replace(case, values=(case.values - centre) / scale)
    held = np.random.default_rng(0).random(len(case.values)) < 0.1
    inner = replace(
        case,
        coords=case.coords[~held],
        values=case.values[~held],
        test_coords=case.coords[held],
        test_values=case.values[held],
    )
    best = min(settings, key=lambda setting: np.nan_to_num(inner.rmse(fit(inner, setting)), nan=np.inf))
    return centre + scale * fit(case, best if final is None else final)


def dense(case: Case) -> Floats:
    """The training rows as an array, with NaN elsewhere."""
    array = np.full(case.shape, np.nan)
    array[tuple(case.coords.T)] = case.values
    return array


def tensorly_fit(case: Case, rank: int, sweeps: int = 300) -> Floats:
    """Masked `parafac`."""
    from tensorly.decomposition import parafac

    array = dense(case)
    try:
        weights, factors = parafac(
            np.nan_to_num(array),
            rank,
            n_iter_max=sweeps,
            init="random",
            mask=~np.isnan(array),
            random_state=0,
        )
    except np.linalg.LinAlgError:
        return np.full(len(case.test_coords), np.nan)
    return Factors.of([factors[0] * weights, *factors[1:]]).values(case.test_coords)


def tensorly_tuned(case: Case) -> Floats:
    """Ranks 2 to 32."""
    return tuned(tensorly_fit, case, (2, 4, 8, 16, 32))


def smurff_fit(case: Case, rank: int, threads: int) -> Floats:
    """Bayesian CP with adaptive noise: 100 sweeps of burn-in and 100 samples."""
    import pandas as pd
    import smurff

    def tensor(coords: Ints, values: Floats) -> Any:
        return smurff.SparseTensor(
            pd.DataFrame(coords.astype(np.int64)).assign(value=values), list(case.shape)
        )

    cells, cell = np.unique(case.test_coords, axis=0, return_inverse=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        session = smurff.TrainSession(
            priors=["normal"] * len(case.shape),
            num_latent=rank,
            burnin=100,
            nsamples=100,
            num_threads=threads,
            seed=0,
            verbose=0,
        )
        session.addTrainAndTest(
            tensor(case.coords, case.values),
            tensor(cells, np.zeros(len(cells))),
            smurff.AdaptiveNoise(1.0, 1000.0),
        )
        found = {tuple(entry.coords): entry.pred_avg for entry in session.run()}
    return np.array([found[tuple(entry)] for entry in cells.tolist()])[cell]


def smurff_tuned(case: Case, threads: int, final: int | None = None) -> Floats:
    """Ranks 8 and 32."""
    return tuned(partial(smurff_fit, threads=threads), case, (8, 32), final)


def splatt_run(
    program: Path, case: Case, rank: int, ridge: float, sweeps: int, threads: int
) -> tuple[Floats, list[float]]:
    """SPLATT's ALS: its predictions, and its own cumulative clock after each sweep."""
    # SPLATT drops empty slices, so labels are numbered without gaps here.
    labels, codes = zip(*(np.unique(column, return_inverse=True) for column in case.coords.T), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        rows = pl.DataFrame([*(code + 1 for code in codes), case.values.astype(np.float32)], orient="col")
        rows.write_csv(Path(folder, "train.tns"), separator=" ", include_header=False)
        command = (
            f"complete train.tns -a als -r {rank} --reg {ridge} -i {sweeps} --tol=-1e30 -t {threads} --seed 1"
        )
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        run = subprocess.run(
            [program.resolve(), *command.split()],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        factors = [np.zeros((size, rank)) for size in case.shape]
        for mode, factor in enumerate(factors):
            factor[labels[mode]] = np.loadtxt(Path(folder, f"mode{mode + 1}.mat"), ndmin=2)
    clock = [float(seconds) for seconds in re.findall(r"epoch:.*time:\s*([\d.]+)s", run.stdout)]
    return Factors.of(factors).values(case.test_coords), clock


def splatt_tuned(case: Case, program: Path, threads: int) -> Floats:
    """Ranks 4 to 48 and ridges 0.1 to 25, with 40 sweeps; two settings where there are millions of rows."""
    settings = product((4, 16, 48), (0.1, 1, 5, 25)) if len(case.values) < 1e6 else [(48, 1), (48, 5)]
    return tuned(lambda rows, setting: splatt_run(program, rows, *setting, 40, threads)[0], case, settings)
