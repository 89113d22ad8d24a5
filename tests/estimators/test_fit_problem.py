"""`complete` and `fit` make one and the same fit, whose model knows the table's own labels."""

import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import tenfill

SITE, DAY, DOSE = np.indices((11, 10, 4)).reshape(3, -1)
VALUES = (1 + SITE) * (2 + np.sin(DAY)) * (1 + DOSE) + np.random.default_rng(0).normal(0, 0.1, len(SITE))


def table(layout):
    """Text throughout. Blank rows are scattered, and fill one day."""
    return pl.DataFrame(
        {
            "site": [f"{site}{' ' * (row % 2)}" for row, site in enumerate(SITE)],
            "day": [f"{date(2024, 2, 1) + timedelta(int(day)):{layout}}" for day in DAY],
            "dose": np.array(["0,5", "1", "2,50", "10"])[DOSE],
            "v": np.where((np.arange(len(SITE)) % 7 == 0) | (DAY == 4), np.nan, VALUES),
        }
    )


def test_an_estimator_gets_the_fit_that_complete_makes_by_itself():
    flights, model = tenfill.datasets.air_times(), tenfill.Completer()
    assert tenfill.complete(flights, method=model).equals(tenfill.complete(flights))
    assert model.report_.holdout == "random cells; whole fibres along 'carrier'; runs of 4 along 'date'"
    assert model.get_params() == tenfill.Completer().get_params()


@pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")
@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
@pytest.mark.parametrize(
    ("layout", "dates"),
    [("%Y-%m-%d", None), ("%d/%m/%Y", "dmy"), ("%m/%d/%y", "mdy"), (" %a %d %b %Y", None)],
)
def test_the_model_predicts_what_was_filled_from_the_same_frame(convert, layout, dates, tmp_path):
    frame, model = table(layout), tenfill.Completer(ordered=["dose"])
    filled = pl.DataFrame(tenfill.complete(convert(frame), dates=dates, method=model))
    assert model.ordered == ["dose"]
    assert set(model.labels_[1]) < set(frame["day"])
    assert model.top_k([("3", frame["day"][0])], "dose", 2)[0].tolist() == [["10", "2,50"]]
    model.save(tmp_path / "model", observations=True)
    for fitted in (model, tenfill.load(tmp_path / "model")):
        predicted = fitted.predict_with_interval(convert(frame.filter(filled["filled"])))
        np.testing.assert_array_equal(predicted, filled.filter("filled")["v", "lower", "upper"].to_numpy().T)
        with warnings.catch_warnings(action="error"):
            assert len(fitted.predict(convert(frame.filter(DAY != 4)))) == (DAY != 4).sum()


@pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")
def test_fit_reads_text_as_complete_does():
    frame, settings = table("%d %b %Y"), {"rank": 2, "ordered": ["dose"], "holdout": "cells"}
    known, blank = frame.drop_nans(), frame.filter(pl.col("v").is_nan())
    model = tenfill.CPCompleter(**settings).fit(known.drop("v"), known["v"])
    np.testing.assert_array_equal(
        model.predict(blank), tenfill.complete(frame, **settings).filter("filled")["v"]
    )
