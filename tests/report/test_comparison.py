import json

import numpy as np
import pytest

import tenfill
from tenfill.report import evaluate


def run(table, **options):
    return evaluate(table[:, :3], table[:, 3], **{"methods": ["cp"], "rank": 2, "alpha": 0.05} | options)


def test_figures_are_those_of_the_held_out_rows(table):
    evaluation = run(table, level=0.8)
    result, actual = evaluation.best, evaluation.held.values
    mean, lower, upper = evaluation.estimate(result, evaluation.held.coords)
    assert result.rmse == pytest.approx(np.sqrt(np.mean((actual - mean) ** 2)))
    assert result.mae == pytest.approx(np.abs(actual - mean).mean())
    assert result.coverage == np.mean((lower <= actual) & (actual <= upper))
    assert 0.6 < result.coverage < 0.95
    additive, overall = ({s.name: s for s in evaluation.baselines}[name] for name in ("additive", "mean"))
    assert overall.rmse == pytest.approx(np.sqrt(np.mean((actual - evaluation.train.values.mean()) ** 2)))
    assert result.rmse < 0.15 < additive.rmse < overall.rmse
    assert len(evaluation.train) + len(actual) == len(table)


def test_no_method_sees_a_held_out_value(table):
    first = run(table)
    y = table[:, 3]
    second = run(table.with_columns(y + 100 * y.is_in(first.held.values).cast(float)))
    np.testing.assert_array_equal(second.held.values, first.held.values + 100)
    before, after = ({s.name: s.predicted for s in (*e.results, *e.baselines)} for e in (first, second))
    np.testing.assert_equal(before, after)


@pytest.mark.parametrize(
    ("holdout", "together"), [("cells", [0, 1, 2]), (("fibres", "day"), [0, 2]), (("labels", "sensor"), [2])]
)
def test_units_are_held_out_whole(table, holdout, together):
    evaluation = run(table.vstack(table[:300]), holdout=holdout)
    train, held = (set(map(tuple, part.coords[:, together])) for part in (evaluation.train, evaluation.held))
    assert held
    assert not train & held
    assert evaluation.best.model.holdout == holdout


def test_the_latest_days_are_held_out(table):
    evaluation = run(table, holdout="latest", test_size=0.2)
    assert evaluation.held.coords[:, 1].min() > evaluation.train.coords[:, 1].max()
    assert len(evaluation.held) / len(table) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("holdout", ["runs", "latest"])
def test_a_method_that_knows_no_order_is_still_scored(table, holdout):
    options = {"methods": ["cp", "neighbors"], "ordered": ["sensor"], "holdout": (holdout, "sensor")}
    assert len(run(table, **options).results) == 2


@pytest.mark.parametrize("convert", ["to_pandas", "to_arrow", "rows"])
def test_any_kind_of_table_gives_the_same_result(table, convert):
    X = getattr(table[:, :3], convert)()
    evaluation = evaluate(X, table[:, 3].to_list(), methods="cp", rank=2, alpha=0.05)
    assert evaluation.best.rmse == run(table).best.rmse


def test_rows_of_weight_zero_are_left_out(table):
    weights = np.arange(len(table)) % 3
    kept = weights > 0
    assert (
        run(table, sample_weight=weights).best.rmse
        == run(table.filter(kept), sample_weight=weights[kept]).best.rmse
    )


def test_estimators_are_cloned_and_ranked(table):
    methods = {"one": tenfill.CPCompleter(1), "two": tenfill.CPCompleter(2)}
    evaluation = evaluate(table[:, :3], table[:, 3], methods=methods)
    assert [result.name for result in evaluation.results] == ["two", "one"]
    assert not hasattr(methods["one"], "factors_")


def test_estimators_keep_their_own_structure(table):
    methods = {"plain": tenfill.CPCompleter(1, ordered=False), "ordered": tenfill.CPCompleter(1, ordered=[2])}
    models = {
        result.name: result.model for result in evaluate(table[:, :3], table[:, 3], methods=methods).results
    }
    assert models["plain"].schema_.positions == (None, None, None)
    assert models["ordered"].schema_.positions[2] is not None


def test_a_method_that_cannot_run_is_skipped_with_its_reason(table):
    evaluation = evaluate(table[:, :2], table[:, 3], methods=["sos", "cp"])
    assert [result.name for result in evaluation.results] == ["cp"]
    assert any(warning.startswith("sos was skipped") for warning in evaluation.warnings)
    with pytest.raises(tenfill.InputError, match="modes"):
        evaluate(table[:, :2], table[:, 3], methods=["sos"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["best"]}, "method must be one of"),
        ({"methods": []}, "at least one"),
        ({"methods": ["neighbors"]}, "takes the setting 'alpha'"),
        ({"level": 90}, "level must lie between"),
        ({"test_size": 0}, "test_size must be"),
        ({"holdout": "some"}, "holdout must be one of"),
    ],
)
def test_bad_settings_are_named(table, options, message):
    with pytest.raises(tenfill.InputError, match=message):
        run(table, **options)


def test_one_row_is_too_few(table):
    with pytest.raises(tenfill.InputError, match="too few"):
        run(table[:1])


def test_planted_outliers_come_first(evaluation):
    worst = evaluation.outliers[:8]
    assert {outlier.cell[0] for outlier in worst} == set(evaluation.schema.modes[0].labels)
    assert all(outlier.value - outlier.expected == pytest.approx(30, abs=1) for outlier in worst)


def test_text_and_json_agree(evaluation):
    figures = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    lines = {line.split()[0]: line.split() for line in str(evaluation).splitlines()[4:]}
    assert list(lines) == [*figures["methods"], *figures["baselines"]]
    for name, method in figures["methods"].items():
        assert float(lines[name][1]) == pytest.approx(method["rmse"], rel=1e-3)
    assert figures["outliers"][0]["cell"][1].startswith("2024-01-")


def test_missing_fibres_are_scored_on_whole_fibres_alone():
    rng = np.random.default_rng(0)
    X = np.argwhere(np.broadcast_to(rng.random((25, 20, 1)) > 0.3, (25, 20, 8)))
    result = evaluate(X, rng.standard_normal(len(X)), methods=["cp"])
    held, train = ({*map(tuple, rows.coords[:, :2].tolist())} for rows in (result.held, result.train))
    assert held and not held & train
