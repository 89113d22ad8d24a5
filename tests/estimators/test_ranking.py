"""top_k, against sorting every prediction."""

import numpy as np
import pandas as pd
import pytest
from synthetic import planted

import tenfill

PROBLEM = planted((20, 30, 6), 2, 1500)
FRAME = pd.DataFrame(
    {"user": PROBLEM.X[:, 0], "item": [f"i{code:02}" for code in PROBLEM.X[:, 1]], "week": PROBLEM.X[:, 2]}
)
ITEMS = sorted(set(FRAME["item"]))
CONTEXTS = pd.DataFrame({"week": [0, 5, 0, 2], "user": [3, 19, 3, 999]})

pytestmark = pytest.mark.filterwarnings("ignore::tenfill.TenfillWarning")


@pytest.fixture(scope="module", params=[tenfill.Completer, tenfill.CPCompleter])
def model(request):
    fibre_effects = np.random.default_rng(0).standard_normal((20, 30))[PROBLEM.X[:, 0], PROBLEM.X[:, 1]]
    return request.param(ordered=["week"]).fit(FRAME, PROBLEM.y + 0.3 * fibre_effects)


@pytest.mark.parametrize("exclude_observed", [False, True])
def test_it_matches_sorting(model, exclude_observed):
    labels, scores = model.top_k(CONTEXTS, "item", 5, exclude_observed=exclude_observed)
    for context, best, values in zip(CONTEXTS.itertuples(), labels, scores, strict=True):
        seen = (
            FRAME.query(f"user == {context.user} and week == {context.week}")["item"]
            if exclude_observed
            else []
        )
        items = sorted(set(ITEMS) - set(seen))
        predicted = pd.Series(
            model.predict(pd.DataFrame({"user": context.user, "item": items, "week": context.week})), items
        )
        assert best.tolist() == predicted.nlargest(5).index.tolist()
        np.testing.assert_allclose(values, predicted.nlargest(5), atol=1e-5)


def test_too_few_labels_leave_blanks(model):
    labels, scores = model.top_k(
        CONTEXTS[3:], "item", 99, exclude=pd.DataFrame({"user": 999, "item": ITEMS[1:], "week": 2})
    )
    assert labels.tolist() == [[ITEMS[0]] + [None] * 29]
    assert np.isnan(scores).sum() == 29


def test_a_loaded_model_has_to_be_told_what_was_observed(model, tmp_path):
    model.save(tmp_path / "model", observations=True)
    loaded = tenfill.load(tmp_path / "model")
    with pytest.raises(ValueError, match="exclude"):
        loaded.top_k(CONTEXTS, "item", exclude_observed=True)
    assert (
        loaded.top_k(CONTEXTS, "item", exclude=FRAME)[0]
        == model.top_k(CONTEXTS, "item", exclude_observed=True)[0]
    ).all()


def test_candidates_may_be_repeated_or_new(model):
    offered = ["i07", "new", "i03", "i07", "i21"]
    labels, scores = model.top_k(CONTEXTS[:1], "item", candidates=offered, exclude=[[3, "i21", 0]])
    expected = model.predict([[3, item, 0] for item in offered[:3]])
    assert labels[0].tolist() == [*np.take(offered, np.argsort(-expected)), None]
    np.testing.assert_allclose(scores[0, :3], -np.sort(-expected), 1e-5)
    with pytest.raises(tenfill.InputError, match="no label"):
        model.top_k(CONTEXTS, "item", candidates=[])


def test_a_threshold_ranks_by_the_chance_of_exceeding_it(model):
    labels, chances = model.top_k(CONTEXTS[:1], "item", 30, threshold=0.5)
    cells = [[3, item, 0] for item in labels[0]]
    assert (np.diff(chances[0]) <= 0).all()
    np.testing.assert_array_equal(chances[0] > 0.95, model.predict_interval(cells)[0] > 0.5)
    if hasattr(model, "probability_above"):
        np.testing.assert_allclose(chances[0], model.probability_above(cells, 0.5), 1e-5)


@pytest.mark.parametrize("kind", [tenfill.Completer, tenfill.CPCompleter])
def test_a_drug_is_never_its_own_partner_but_a_dose_may_be(kind):
    cells = np.argwhere(np.ones((3, 5, 3, 5)))
    X = [[0.5 * dose, "abcde"[drug], 0.5 * other, "abcde"[partner]] for dose, drug, other, partner in cells]
    model = kind(symmetric=[(0, 1), (2, 3)], n_jobs=1).fit(X, cells.sum(axis=1) + 0.5)
    assert model.top_k([[0.0, "e", 0.0]], 3)[0].tolist() == [[*"dcba", None]]
    assert model.top_k([[0.0, "new", 0.0]], 3, candidates=["new", "a"])[0].tolist() == [["a", None]]
    assert model.top_k([[1.0, "a", "b"]], 2)[0].tolist() == [[1.0, 0.5, 0.0]]


def test_a_short_list_of_moments_holds_moments():
    times = np.datetime64("2024-01-01T08:00", "ns") + np.arange(3) * np.timedelta64(1, "h")
    X = pd.DataFrame({"site": list("aaabb"), "time": times[[0, 1, 2, 0, 1]]})
    model = tenfill.CPCompleter(1, 0.1, holdout=None).fit(X, [1, 2, 3, 2, 4])
    labels, _ = model.top_k([["b"]], "time", 2, exclude_observed=True)
    assert labels.tolist() == [[pd.Timestamp("2024-01-01 10:00"), None]]
