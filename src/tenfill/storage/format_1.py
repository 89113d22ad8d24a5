"""From format 1 to format 2. The numbers here are those that release 0.1.0 kept in its code."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tenfill.inference.reduced import Reduced
from tenfill.model.priors.base import Covariates
from tenfill.model.terms.fibres import FibreMeans
from tenfill.storage.values import Section
from tenfill.table.schema import Cells
from tenfill.validation.calibration import root_mean_square


def migrated(old: Section) -> Section:
    """The format-2 sections of a format-1 model."""
    if old["class"] not in _ESTIMATORS:
        raise ValueError(f"tenfill has no estimator named {old['class']!r}")
    (kind, own), fitted = _ESTIMATORS[old["class"]], old["fitted"]
    common = {} if kind == "sensing" else _common(fitted)
    return Section(kind=kind, parameters=old["parameters"], **common, **own(fitted))


def add_reduced(estimator: Any) -> None:
    """Say what a loaded `Completer` would lose with its residuals, from what they add to it."""
    model = estimator.model_
    if not model.terms or not isinstance(term := model.terms[-1], FibreMeans):
        return
    held = np.arange(len(term.scores)) % 10 == 1
    others = replace(term, coords=term.coords[~held], scores=term.scores[~held])
    noise = model.units.scale * model.posterior.noise_at(term.coords[held])
    added = model.amounts[len(model.schema.modes) :] @ others.features(Cells.known(term.coords[held]), noise)
    report, calibration = estimator.report_, estimator.calibration_
    # The amounts were fitted by least squares, so what they add is at right angles to the error that is left.
    loss = float(np.hypot(1, root_mean_square(noise * added) / (report.holdout_rmse or 1.0)))
    doubt = "This model was saved without its residuals, at a cost that only a refit would measure."
    report = replace(report, holdout_rmse=loss * report.holdout_rmse, warnings=[*report.warnings, doubt])
    estimator.reduced_ = Reduced(
        0, np.zeros(0), model.adjustment, report, replace(calibration, quantiles=loss * calibration.quantiles)
    )


def _common(fitted: Section) -> Section:
    schema, report = fitted["schema_"], fitted["report_"]
    return Section(
        value=fitted["value_name_"],
        modes=[Section(mode, keys=None, notation=None) for mode in schema["modes"]],
        swaps=np.array(schema["symmetry"]["swaps"]),
        report=Section(
            report,
            rmse=report["holdout_rmse"],
            rmse_se=report["holdout_rmse_se"],
            rows=report["holdout_rows"],
        ),
        calibration=_calibration(fitted["calibration_"], len(schema["modes"])),
    )


def _calibration(old: Section, n_modes: int) -> Section:
    """There were two contexts at most: a fibre that was seen, with its own factor, and one that was not."""
    footprints, factors, contexts = [], [1.0], np.zeros((1, n_modes + 1), np.int32)
    if (fibres := old["fibres"]) is not None:
        others = [mode for mode in range(n_modes) if mode != fibres["mode"]]
        footprints = [Section(modes=others, starts=fibres["keys"], ruler=None)]
        unseen = np.eye(n_modes + 2, dtype=np.int32)[[*others, -1]]  # A new label makes a new fibre too.
        factors, contexts = [old["narrowing"], *[1.0] * n_modes], np.vstack([0 * unseen[0], unseen])
    every = np.full(contexts.shape[1], 127, np.int32)
    return Section(
        old,
        scores=np.linspace(-4.0, 4.0, 81),
        footprints=footprints,
        components=[],
        contexts=contexts,
        factors=np.array(factors, float),
        tested=every,
        trusted=every,
        ignorance=np.zeros((2, 1)),
    )


def _completer(fitted: Section) -> Section:
    model, modes = fitted["model_"], fitted["schema_"]["modes"]
    posterior, residuals, units = model["posterior"], model["residuals"], model["units"]
    gaps, old_blocks = [Covariates(mode["positions"]).unit for mode in modes], posterior["blocks"]
    spares = np.random.default_rng(0).standard_normal(
        (len(old_blocks), len(modes), old_blocks[0]["mean"].shape[1])
    )
    noise = Section(precision=1 / posterior["noise"], scales=1 / posterior["variances"])
    blocks = [Section(block, spare=spare, **noise) for block, spare in zip(old_blocks, spares, strict=True)]
    for block in blocks:
        block["priors"] = [
            Section(prior, kind="markov" if unit else "exchangeable", unit=unit, least_gap=1e-3)
            for prior, unit in zip(block["priors"], gaps, strict=True)
        ]
    terms = [Section(kind="label_means", means=residuals["labels"], clip=10.0)][: len(model["amounts"])]
    if len(residuals["scores"]):
        priors = Section(priors=np.array([2.0, 20.0]), near_priors=np.array([0.2, 3.0]))
        terms.append(Section(residuals, kind="fibre_means", **priors, reach=8.0, kernels=3, window=12))
    return Section(
        bounds=np.array(fitted["bounds_"], float),
        likelihood=Section(kind="real", tails=model["tails"]),
        units=Section(
            units, kind="units", limit=units["limit"] if units["tied"] else 1e9, labels=np.empty((5, 0))
        ),
        blocks=blocks,
        shift=residuals["skew"],
        terms=terms,
        amounts=model["amounts"],
        adjustment=Section(dispersion=1.0, gain=1.0, unseen_gains=None, pivot=0.0, fallback=None),
        mass=model["mass"],
        reduced=None,
        features=[],
        series=None,
    )


def _cp(fitted: Section) -> Section:
    factors = np.vstack(fitted["factors_"])
    return Section(
        weights=fitted["weights_"], factors=factors, alpha=fitted["alpha_"], sweeps=fitted["n_iter_"]
    )


def _neighbors(fitted: Section) -> Section:
    near = fitted["neighborhoods_"]
    return Section(
        depth=fitted["depth_"],
        distances=near["distances"],
        thresholds=near["thresholds"],
        observations=fitted["observations_"],
    )


def _sos(fitted: Section) -> Section:
    own = fitted["predictor_"]
    if isinstance(tensor := own["model"], Section):
        tensor = Section(tensor, factors=np.vstack(tensor["factors"]))
    return Section(own, tensor=tensor, **_certificate(fitted))


def _sensing(fitted: Section) -> Section:
    return Section(tensor=fitted["coef_"], **_certificate(fitted))


def _certificate(fitted: Section) -> Section:
    return Section(alpha=fitted["alpha_"], certificate=Section(fitted["certificate_"], covers="predictions"))


_ESTIMATORS: dict[str, tuple[str, Callable[[Section], Section]]] = {
    "Completer": ("completer", _completer),
    "CPCompleter": ("cp", _cp),
    "NeighborCompleter": ("neighbors", _neighbors),
    "SoSCompleter": ("sos", _sos),
    "SoSRegressor": ("sensing", _sensing),
}
