import numpy as np
import polars as pl
import pytest
from sos.helpers import REFERENCE, noise_penalty, orthogonal, sample

from tenfill import InputError, LimitError, SoSCompleter, SoSRegressor, TenfillWarning, load, sos
from tenfill.sos.designs import Completion
from tenfill.sos.objective import Objective


def fit_reference(case, degree, solver):
    model = SoSCompleter(degree, radius=case["radius"], max_abs=case["max_abs"], solver=solver)
    return model.fit(case["coords"], case["values"])


@pytest.mark.parametrize(("degree", "solver"), [(4, "sdp"), (6, "sdp"), (4, "auto")])
@pytest.mark.parametrize("case", REFERENCE["completion"])
@pytest.mark.usefixtures("one_fold")
def test_reference_optima(case, degree, solver):
    model, expected = fit_reference(case, degree, solver), case[f"loss_{degree}"]
    found = model.certificate_
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected, rel=1e-5)
    assert found.lower_bound <= expected * (1 + 3e-7)
    assert np.mean((model.predict(case["coords"]) - case["values"]) ** 2) == pytest.approx(found.objective)
    assert found.norm <= case["radius"] * (1 + 1e-12)


@pytest.mark.parametrize("case", REFERENCE["completion"])
@pytest.mark.usefixtures("one_fold")
def test_the_factored_route_is_open_just_where_the_degrees_differ(case):
    found = fit_reference(case, 6, "factored").certificate_
    assert found.status == ("optimal" if case["loss_4"] == case["loss_6"] else "bounded")
    assert found.objective == pytest.approx(case["loss_6"], rel=1e-5)
    assert found.lower_bound <= case["loss_4"] * (1 + 3e-7)
    assert found.gap == pytest.approx(1 - found.lower_bound / found.objective)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.usefixtures("one_fold")
def test_neither_route_passes_the_other(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 5, 3))
    setting = [{"alpha": rng.uniform(0.01, 0.1)}, {"radius": rng.uniform(1, 5)}][seed % 2]
    if seed % 3 == 2:
        kind, X, y = SoSRegressor, rng.normal(size=(40, *shape)), 3 * rng.normal(size=40)
    else:
        kind, (X, y) = SoSCompleter, sample(rng, rng.normal(size=shape), 40, 0.3)
        setting["max_abs"] = 0.8 if seed % 3 else None
    weights = rng.uniform(0.2, 2, 40)
    models = [kind(4, solver=solver, **setting).fit(X, y, weights) for solver in ("factored", "sdp")]
    factored, full = (model.certificate_ for model in models)
    assert full.status == "optimal"
    assert factored.lower_bound <= full.objective * (1 + 1e-12)
    assert full.lower_bound <= factored.objective * (1 + 1e-12)
    for model, found in zip(models, (factored, full), strict=True):
        tensor = model.coef_ if kind is SoSRegressor else model.tensor_
        error = np.average((model.predict(X) - y) ** 2, weights=weights)
        assert found.objective == pytest.approx(error + setting.get("alpha", 0) * found.norm)
        assert sos.nuclear_norm(tensor, 4, solver="sdp").lower <= found.norm * (1 + 1e-9)


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    tensor = orthogonal(rng, (50, 50, 50), [260, 200, 140])[0]
    return tensor, *sample(rng, tensor, 18_000, 0.1)


@pytest.fixture(scope="module")
def penalised(planted):
    return SoSCompleter(alpha=3 * noise_penalty(50, 18_000, 0.1)).fit(*planted[1:])


def test_a_planted_tensor_is_certified_without_its_rank(planted, penalised):
    found = penalised.certificate_
    assert (found.status, found.solver, found.proof, penalised.report_.rank) == (
        "optimal",
        "factored",
        "lanczos",
        3,
    )
    assert "optimal" in str(found)
    assert f"{found.failure_probability:g}" in str(found)
    assert np.mean((penalised.tensor_ - planted[0]) ** 2) < 0.02


def test_the_radius_of_a_penalised_fit_gives_the_same_fit(planted, penalised):
    model = SoSCompleter(radius=penalised.certificate_.norm).fit(*planted[1:])
    assert (model.certificate_.status, model.alpha_) == ("optimal", None)
    np.testing.assert_allclose(model.tensor_, penalised.tensor_, atol=1e-3)


def test_an_entry_bound_holds_at_every_cell_and_is_certified(planted, penalised):
    bound = 0.9 * np.abs(penalised.tensor_).max()
    model = SoSCompleter(alpha=penalised.alpha_, max_abs=bound).fit(*planted[1:])
    assert model.certificate_.status == "optimal"
    assert model.certificate_.lower_bound > penalised.certificate_.objective
    assert np.abs(model.predictor_.model.dense()).max() == pytest.approx(bound, rel=1e-6)


def test_threads_do_not_change_the_fit(planted, penalised):
    model = SoSCompleter(alpha=penalised.alpha_, n_jobs=1).fit(*planted[1:])
    np.testing.assert_allclose(model.tensor_, penalised.tensor_, atol=1e-6)


def test_validation_beats_the_certified_penalty_and_calibrates():
    rng = np.random.default_rng(0)
    tensor = orthogonal(rng, (20, 18, 16), [60, 40])[0] + 5
    (cells, values), (new_cells, new_values) = (sample(rng, tensor, 2500, 0.1) for _ in range(2))
    model = SoSCompleter().fit(cells, values)
    assert np.sqrt(np.mean((model.tensor_ - tensor) ** 2)) < 0.03
    assert 0.1 < model.alpha_ / noise_penalty(18, 2500, 0.1) < 3
    lower, upper = model.predict_interval(new_cells)
    assert 0.85 < np.mean((lower <= new_values) & (new_values <= upper)) < 0.96


def test_a_refit_predicts_when_held_out_rows_prefer_it(planted, penalised, tmp_path):
    tensor, cells, values = planted
    SoSCompleter().fit(cells, values).save(tmp_path / "model")
    model = load(tmp_path / "model")
    found, certified = model.certificate_, model.predict_certified(cells)
    assert (found.status, found.covers) == ("optimal", "penalised fit")
    assert "not the refit" in str(found)
    assert found.objective == pytest.approx(np.mean((certified - values) ** 2) + model.alpha_ * found.norm)
    assert np.sqrt(np.mean((model.tensor_ - tensor) ** 2)) < 0.02 < np.std(certified - tensor[tuple(cells.T)])
    assert model.report_.holdout_rmse < 0.9 * np.std(certified - values)
    assert penalised.certificate_.covers == "predictions"
    np.testing.assert_array_equal(penalised.predict_certified(cells), penalised.predict(cells))


def test_terms_pass_the_usual_limit_while_they_pay():
    rng = np.random.default_rng(0)
    cells = np.argwhere(np.ones((16, 16, 16)))
    model = SoSCompleter(alpha=2e-4, solver="factored").fit(cells, rng.normal(size=len(cells)))
    assert model.report_.rank > 128
    assert model.certificate_.objective - model.alpha_ * model.certificate_.norm < 0.02


@pytest.mark.parametrize("solver", ["auto", "factored"])
@pytest.mark.parametrize("kind", ["offset", "spike", "signal"])
@pytest.mark.usefixtures("one_fold")
def test_optimal_is_true_beside_huge_values(kind, solver):
    rng = np.random.default_rng(0)
    cells = rng.permutation(np.argwhere(np.ones((7, 6, 5))))[:150]
    huge = {
        "offset": 1e6,
        "spike": 1e8 * np.eye(150)[0],
        "signal": 1e6 * rng.normal(size=7)[cells].prod(axis=1),
    }
    values = huge[kind] + rng.normal(size=150)
    model = SoSCompleter(4, radius=1e10, solver=solver).fit(cells, values)
    found = model.certificate_
    assert (found.status, found.lower_bound) == ("optimal", 0)
    assert max(found.objective, np.mean((model.predict(cells) - values) ** 2)) < 1e-10


def test_a_poor_fit_beside_huge_values_is_not_optimal():
    design = Completion.of(np.zeros((1, 3), int), np.ones(1), np.ones(1), (1, 1, 1))
    assert Objective(design, radius=2).gap(0, 0.13 / 1e16) == 1


@pytest.mark.parametrize("solver", ["sdp", "factored"])
def test_the_extremes_of_the_settings(solver):
    cells = np.argwhere(np.ones((2, 3, 2)))
    values = np.random.default_rng(0).normal(size=len(cells))
    for setting, expected in [({"alpha": 100.0}, 0), ({"radius": 1e-12}, 0), ({"radius": 1e3}, values)]:
        model = SoSCompleter(4, solver=solver, **setting).fit(cells, values)
        assert model.certificate_.status == "optimal"
        np.testing.assert_allclose(model.predict(cells), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-200, 1e-8, 1e8, 1e200])
@pytest.mark.usefixtures("one_fold")
def test_the_fit_scales_with_the_values(scale):
    case = REFERENCE["completion"][0]
    cells, values = case["coords"], np.array(case["values"])
    for name, setting in (("radius", 0.8), ("alpha", 0.02)):
        plain, scaled = (SoSCompleter(**{name: setting * s}).fit(cells, values * s) for s in (1, scale))
        assert scaled.certificate_.status == "optimal"
        np.testing.assert_allclose(scaled.tensor_ / scale, plain.tensor_, atol=1e-3)


@pytest.mark.parametrize("value", [0.0, 7.5])
@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 1, 3), (5, 4, 3)])
def test_constant_values(shape, value):
    cells = np.argwhere(np.ones(shape))
    model = SoSCompleter().fit(cells, np.full(len(cells), value))
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.tensor_, value)


def test_a_mode_of_length_one_is_matrix_completion():
    rng = np.random.default_rng(0)
    tensor = (rng.normal(size=(60, 2)) @ rng.normal(size=(2, 50)))[:, None]
    model = SoSCompleter(alpha=1e-3).fit(*sample(rng, tensor, 2000, 0.05))
    assert model.certificate_.status == "optimal"
    assert np.mean((model.tensor_ - tensor) ** 2) < 0.05


def test_unseen_labels_fall_back_on_the_known_ones():
    frame = pl.DataFrame(
        [(a, b, c) for a in "uvwx" for b in range(4) for c in range(3)], list("abc"), orient="row"
    )
    model = SoSCompleter(4, alpha=0.01).fit(frame, 10.0 * frame["b"])
    with pytest.warns(TenfillWarning, match="not seen"):
        estimates = model.predict(pl.DataFrame({"a": ["new", "new"], "b": [3, 99], "c": [0, 99]}))
    np.testing.assert_allclose(estimates, [30, 15], atol=0.5)


def test_symmetric_modes():
    rng = np.random.default_rng(0)
    shared, last = rng.normal(size=(12, 2)), rng.normal(size=(9, 2))
    tensor = np.einsum("ir,jr,kr->ijk", shared, shared, last)
    cells = np.argwhere(np.triu(np.ones((12, 12)))[:, :, None] * np.ones(9))
    model = SoSCompleter(alpha=1e-4, symmetric=(0, 1), solver="factored").fit(cells, tensor[tuple(cells.T)])
    np.testing.assert_allclose(model.tensor_, model.tensor_.transpose(1, 0, 2), atol=1e-12)
    np.testing.assert_allclose(model.tensor_, tensor, atol=0.05)


@pytest.mark.parametrize("size", [1.0, 1e-120, 1e120])
def test_sensing_recovers_a_tensor_from_fewer_measurements_than_entries(size):
    rng = np.random.default_rng(0)
    tensor, X = orthogonal(rng, (10, 11, 12), [1, -0.7])[0], rng.normal(size=(500, 10, 11, 12))
    y = np.tensordot(X, tensor, 3) + 0.05 * rng.normal(size=500)
    model = SoSRegressor(alpha=0.12 * size).fit(X * size, y)
    assert model.certificate_.status == "optimal"
    assert np.linalg.norm(model.coef_ * size - tensor) < 0.15


def test_sensing_chooses_its_penalty():
    rng = np.random.default_rng(0)
    tensor, X = orthogonal(rng, (5, 5, 5), [1])[0], rng.normal(size=(100, 5, 5, 5))
    model = SoSRegressor(solver="factored").fit(X, np.tensordot(X, tensor, 3) + 0.05 * rng.normal(size=100))
    assert np.linalg.norm(model.coef_ - tensor) < 0.1
    assert (model.certified_coef_ is None) == (model.certificate_.covers == "predictions")
    with pytest.raises(InputError, match="shape"):
        model.predict(X[:, :4])


@pytest.mark.parametrize(
    ("settings", "modes", "error", "message"),
    [
        ({}, 2, InputError, "exactly 3 modes"),
        ({}, 4, InputError, "exactly 3 modes"),
        ({"radius": 1, "alpha": 1}, 3, InputError, "not both"),
        ({"alpha": -1}, 3, InputError, "alpha"),
        ({"radius": np.nan}, 3, InputError, "radius"),
        ({"max_abs": 0}, 3, InputError, "max_abs"),
        ({"time_budget": -1}, 3, InputError, "time_budget"),
        ({"degree": 3}, 3, InputError, "degree"),
        ({"solver": "sdp"}, 3, LimitError, "GB.*factored"),
        ({"max_abs": 1}, 3, LimitError, "every cell"),
    ],
)
def test_refusals(settings, modes, error, message):
    with pytest.raises(error, match=message):
        SoSCompleter(**settings).fit(np.arange(3000)[:, None].repeat(modes, axis=1), np.ones(3000))
