"""What every completer's file holds: the labels, the report and the calibration."""

from typing import Any

import numpy as np

from tenfill.data.symmetry import Symmetry
from tenfill.storage.values import Section
from tenfill.table.mode import Mode
from tenfill.table.schema import Schema
from tenfill.validation.calibration import Calibration, SeenFibres
from tenfill.validation.report import Report


def write_common(model: Any) -> Section:
    """The sections that every completer has."""
    modes = [
        Section(
            name=m.name,
            labels=m.labels,
            positions=m.positions,
            order=m.order,
            keys=m.keys,
            notation=m.notation,
        )
        for m in model.schema_.modes
    ]
    swaps = np.array(model.schema_.symmetry.swaps)
    return Section(
        value=model.value_name_, modes=modes, swaps=swaps, **write_trust(model.report_, model.calibration_)
    )


def read_common(model: Any, stored: Section) -> Schema:
    """Give a completer those sections, and return its schema."""
    modes = tuple(
        Mode(m["name"], m["labels"], m["positions"], m["order"], m["keys"], m["notation"])
        for m in stored["modes"]
    )
    swaps = stored.array("swaps", np.int64, None, len(modes)).tolist()
    model.value_name_, model.schema_ = str(stored["value"]), Schema(modes, Symmetry(tuple(map(tuple, swaps))))
    model.report_, model.calibration_ = read_trust(stored, model.schema_)
    return model.schema_


def write_trust(report: Report, calibration: Calibration) -> Section:
    """A report, without its outliers, and a calibration."""
    fibres = calibration.fibres
    return Section(
        report=Section(
            rmse=report.holdout_rmse,
            rmse_se=report.holdout_rmse_se,
            rows=report.holdout_rows,
            holdout=report.holdout,
            baselines=report.baselines,
            rank=report.rank,
            converged=bool(report.converged),
            warnings=report.warnings,
        ),
        calibration=Section(
            scores=calibration.scores,
            centres=calibration.centres,
            quantiles=calibration.quantiles,
            typical=calibration.typical,
            unknown=calibration.unknown,
            narrowing=calibration.narrowing,
            fibres=fibres and Section(mode=fibres.mode, keys=fibres.keys),
        ),
    )


def read_trust(stored: Section, schema: Schema) -> tuple[Report, Calibration]:
    """What `write_trust` wrote."""
    told, own = stored["report"], stored["calibration"]
    figures = float(told["rmse"]), float(told["rmse_se"]), int(told["rows"]), str(told["holdout"])
    report = Report(
        *figures, dict(told["baselines"]), told["rank"], bool(told["converged"]), list(told["warnings"])
    )
    if (fibres := own["fibres"]) is not None:
        fibres = SeenFibres(int(fibres["mode"]), schema.symmetry, fibres.array("keys", np.uint64, None))
    scores, centres = own.array("scores", float, None), own.array("centres", float, None)
    quantiles = own.array("quantiles", float, len(centres), len(scores))
    sizes = float(own["typical"]), float(own["unknown"]), float(own["narrowing"])
    return report, Calibration(scores, centres, quantiles, *sizes, fibres)
