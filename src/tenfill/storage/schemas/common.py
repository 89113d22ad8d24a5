"""What every completer's file holds: the labels, the report and the calibration."""

from typing import Any

import numpy as np

from tenfill.data.symmetry import Symmetry
from tenfill.storage.values import Section
from tenfill.table.mode import Mode
from tenfill.table.schema import Schema
from tenfill.table.zones import Zone
from tenfill.validation.calibration import Calibration
from tenfill.validation.components import Components
from tenfill.validation.contexts import Surroundings
from tenfill.validation.footprint import Footprint, Ruler
from tenfill.validation.report import Report
from tenfill.validation.widening import Widening

_MODE = ("name", "labels", "positions", "order", "keys", "notation")


def write_common(model: Any) -> Section:
    """The sections that every completer has."""
    modes = [
        Section({key: getattr(m, key) for key in _MODE}, zone=m.zone and Section(vars(m.zone)))
        for m in model.schema_.modes
    ]
    swaps = np.array(model.schema_.symmetry.swaps)
    return Section(
        value=model.value_name_, modes=modes, swaps=swaps, **write_trust(model.report_, model.calibration_)
    )


def read_common(model: Any, stored: Section) -> Schema:
    """Give a completer those sections, and return its schema."""
    model.value_name_, model.schema_ = str(stored["value"]), read_schema(stored)
    model.report_, model.calibration_ = read_trust(stored, model.schema_)
    return model.schema_


def read_schema(stored: Section) -> Schema:
    """The labels among those sections."""
    modes = tuple(
        Mode(**{key: m[key] for key in _MODE}, zone=_read_zone(m.get("zone"))) for m in stored["modes"]
    )
    swaps = stored.array("swaps", np.int64, None, len(modes)).tolist()
    return Schema(modes, Symmetry(tuple(map(tuple, swaps))))


def write_trust(report: Report, calibration: Calibration) -> Section:
    """A report, without its outliers, and a calibration."""
    surroundings, widening = calibration.surroundings, calibration.widening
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
            footprints=list(map(_write_footprint, surroundings.footprints)),
            components=[
                Section(modes=list(s.modes), first=s.groups[0], second=s.groups[1])
                for s in surroundings.components
            ],
            contexts=widening.contexts,
            factors=widening.factors,
            tested=widening.tested,
            trusted=widening.trusted,
            ignorance=calibration.ignorance,
        ),
    )


def read_trust(stored: Section, schema: Schema) -> tuple[Report, Calibration]:
    """What `write_trust` wrote."""
    told, own = stored["report"], stored["calibration"]
    figures = float(told["rmse"]), float(told["rmse_se"]), int(told["rows"]), str(told["holdout"])
    report = Report(
        *figures, dict(told["baselines"]), told["rank"], bool(told["converged"]), list(told["warnings"])
    )
    scores, centres = own.array("scores", float, None), own.array("centres", float, None)
    quantiles = own.array("quantiles", float, len(centres), len(scores))
    surroundings = Surroundings(
        tuple(map(_read_footprint, own["footprints"])), tuple(map(_read_components, own["components"]))
    )
    factors, levels = own.array("factors", float, None), len(schema.modes) + 1 + len(surroundings.footprints)
    widening = Widening(
        own.array("contexts", np.int32, len(factors), levels),
        factors,
        *(own.array(name, np.int32, levels) for name in ("tested", "trusted")),
    )
    sizes, ignorance = (float(own["typical"]), float(own["unknown"])), own.array("ignorance", float, 2, None)
    if not (surroundings.fits(schema) and len(factors) and ignorance.size):
        raise ValueError("the contexts do not match the modes")
    return report, Calibration(scores, centres, quantiles, *sizes, surroundings, widening, ignorance)


def _read_zone(stored: Section | None) -> Zone | None:
    if stored is None:
        return None
    moments = stored.array("moments", float, None)
    offsets = stored.array("offsets", float, len(moments))
    zone = Zone.of_offsets(moments, offsets) if stored["name"] is None else Zone.named(str(stored["name"]))
    if zone is None:
        raise ValueError(f"the time zone {stored['name']!r} is unknown")
    return zone


def _write_footprint(footprint: Footprint) -> Section:
    ruler = footprint.ruler and Section(vars(footprint.ruler), ends=footprint.ends)
    return Section(modes=list(footprint.modes), starts=footprint.starts, ruler=ruler)


def _read_footprint(stored: Section) -> Footprint:
    modes, starts = tuple(map(int, stored["modes"])), stored.array("starts", np.uint64, None)
    if (own := stored["ruler"]) is None:
        return Footprint(modes, None, starts, starts)
    ruler = Ruler(int(own["mode"]), own.array("marks", float, None), int(own["bridge"]))
    return Footprint(modes, ruler, starts, own.array("ends", np.uint64, len(starts)))


def _read_components(stored: Section) -> Components:
    first, second = map(int, stored["modes"])
    return Components(
        (first, second), (stored.array("first", np.int32, None), stored.array("second", np.int32, None))
    )
