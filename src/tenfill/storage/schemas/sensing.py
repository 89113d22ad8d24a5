"""`SoSRegressor`, and the certificate that `SoSCompleter` has too."""

from typing import Any

from tenfill.sos.results import Certificate
from tenfill.storage.values import Section


def write(model: Any) -> Section:
    certified = {"certified": model.certified_coef_} if is_refit(model) else {}
    return Section(**write_certificate(model), **certified, tensor=model.coef_)


def read(model: Any, stored: Section) -> None:
    read_certificate(model, stored)
    model.coef_ = stored.array("tensor", float, None, None, None)
    model.certified_coef_ = stored.array("certified", float, *model.coef_.shape) if is_refit(model) else None


def is_refit(model: Any) -> bool:
    """Whether the tensor that predicts is another than the certified one."""
    return bool(model.certificate_.covers != "predictions")


def write_certificate(model: Any) -> Section:
    """The penalty, and the bounds on the program's optimum."""
    own = model.certificate_
    bounds = Section(objective=own.objective, lower_bound=own.lower_bound, gap=own.gap, norm=own.norm)
    return Section(
        alpha=model.alpha_,
        certificate=Section(
            **bounds, degree=own.degree, solver=own.solver, proof=own.proof, covers=own.covers
        ),
    )


def read_certificate(model: Any, stored: Section) -> None:
    """What `write_certificate` wrote."""
    own = stored["certificate"]
    objective, lower_bound, gap, norm = (
        float(own[name]) for name in ("objective", "lower_bound", "gap", "norm")
    )
    model.certificate_ = Certificate(
        objective, lower_bound, gap, norm, int(own["degree"]), own["solver"], own["proof"], own["covers"]
    )
    model.alpha_ = stored["alpha"]
