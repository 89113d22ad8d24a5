"""Values that are only known to lie below or above a limit."""

import numpy as np
import polars as pl
import pytest
from synthetic import low_rank

import tenfill

SHAPE = (20, 15, 6)
SIGNAL = low_rank(SHAPE, 2).ravel()
KINDS = {
    "real": lambda rng: SIGNAL + 0.2 * rng.standard_normal(len(SIGNAL)),
    "positive": lambda rng: np.exp(0.5 * SIGNAL) * rng.gamma(25, 1 / 25, len(SIGNAL)),
    "count": lambda rng: rng.poisson(12 * np.exp(0.4 * SIGNAL)),
}


def censored(family, sign):
    truth = KINDS[family](np.random.default_rng(0))
    limit = np.quantile(truth, 0.25 if sign == "<" else 0.75, method="nearest")
    beyond = truth <= limit if sign == "<" else truth >= limit
    text = [f"{sign}{limit}" if hidden else str(value) for value, hidden in zip(truth, beyond, strict=True)]
    frame = pl.DataFrame(dict(zip("abc", np.indices(SHAPE).reshape(3, -1), strict=True)) | {"value": text})
    return frame, truth, limit, beyond


@pytest.mark.parametrize("sign", "<>")
@pytest.mark.parametrize("family", KINDS)
def test_estimates_respect_the_limit_and_find_how_far_beyond_it_values_lie(family, sign):
    frame, truth, limit, beyond = censored(family, sign)
    result = tenfill.complete(frame)
    assert (result["filled"].to_numpy() == beyond).all()
    mean, lower, upper = found = result.select("value", "lower", "upper").to_numpy()[beyond].T
    assert (found <= limit if sign == "<" else found >= limit).all()
    assert np.mean((lower <= truth[beyond]) & (truth[beyond] <= upper)) > 0.8
    assert np.abs(mean - truth[beyond]).mean() < 0.75 * np.abs(limit - truth[beyond]).mean()


def test_a_method_that_would_take_a_limit_for_a_value_refuses_it():
    with pytest.raises(tenfill.InputError, match="cannot fit a limit"):
        tenfill.complete(censored("real", "<")[0], method="cp")
