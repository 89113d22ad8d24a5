"""Series with known parts, and holes in them."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

import tenfill

START = np.datetime64("2024-01-01T00", "us")
HOUR = np.timedelta64(1, "h")


def wandering(rng, shape, kept):
    """Stationary autoregressions of variance one, along the last axis."""
    normals = rng.standard_normal((*shape[:-1], shape[-1] + 200))
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], normals)[..., 200:]


def sensors(seed=0, sites=6, days=35, weather=1.0):
    """Hourly readings, (sites, hours): a daily and a weekly cycle, weather that all share, and their own."""
    rng, hours = np.random.default_rng(seed), np.arange(24 * days)
    daily = np.sin(2 * np.pi * (hours / 24 + rng.random((sites, 1)))) * np.where(hours // 24 % 7 < 5, 10, 3)
    local = 4 * wandering(rng, (len(hours),), 0.95) + 1.5 * wandering(rng, (sites, len(hours)), 0.9)
    return (
        50 + 5 * rng.standard_normal((sites, 1)) + daily + weather * local + rng.standard_normal(daily.shape)
    )


def holes(kind, shape, seed=0):
    rng, hidden = np.random.default_rng(seed), np.zeros(shape, bool)
    if kind == "next":
        hidden[:, -48:] = True
    while hidden.mean() < 0.1 and kind != "next":
        site, hour = rng.integers(shape[0]), rng.integers(shape[1])
        if kind == "outages":
            hidden[site, hour : hour + rng.integers(3, 48)] = True
        else:
            start, length = (hour // 24 * 24, 24) if kind == "days" else (hour, 6)
            hidden[:, start : start + length] = True
    return hidden


def long_table(values, hidden=False, times=None):
    """(time, site, value), with NaN where `hidden`."""
    sites, steps = values.shape
    times = START + HOUR * np.arange(steps) if times is None else times
    names = np.repeat([f"site {k}" for k in range(sites)], steps)
    return pl.DataFrame(
        {"time": np.tile(times, sites), "site": names, "value": np.where(hidden, np.nan, values).ravel()}
    )


def completed(table, truth, **settings):
    """The RMSE and the coverage at the blank rows, and the model."""
    model, blank = tenfill.Completer(**settings), table["value"].is_nan().to_numpy()
    mean, lower, upper = tenfill.complete(table, method=model).filter(blank)["value", "lower", "upper"]
    truth = np.ravel(truth)[blank]
    return (
        rmse(mean.to_numpy(), truth),
        np.mean((lower.to_numpy() <= truth) & (truth <= upper.to_numpy())),
        model,
    )


def fitted(values, hidden=False, **settings):
    known = long_table(values, hidden).drop_nans()
    return tenfill.Completer(**settings).fit(known.drop("value"), known["value"])


def rmse(estimates, truth):
    return float(np.sqrt(np.mean((estimates - truth) ** 2)))
