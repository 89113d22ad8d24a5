"""Labels that never occur, declared as a range or as the gaps in a regular series."""

from typing import Any

import numpy as np
import polars as pl

from tenfill.arrays import Array
from tenfill.errors import InputError
from tenfill.limits import MAX_DECLARED_LABELS, check_limit
from tenfill.table.columns import listed_labels
from tenfill.table.mode import Mode
from tenfill.table.source import Dialect


def declared_labels(mode: Mode, spec: Any, dialect: Dialect) -> Array:
    """The labels that `spec` declares: a list, "FIRST..LAST", or "gaps"."""
    if spec is not None and not isinstance(spec, str):
        return listed_labels(spec)
    if spec in (None, "gaps"):
        return regular_labels(mode.typed, mode.typed)
    ends = np.array(spec.split(".."), object)
    if len(ends) != 2:
        raise InputError(
            f"Declare the labels of {mode.name!r} as a list, 'FIRST..LAST' or 'gaps'; got {spec!r}."
        )
    wider = mode.including(ends, dialect)
    first, last = wider.codes(ends, dialect).tolist()
    if first > last:
        raise InputError(f"The range {spec!r} of {mode.name!r} runs backwards.")
    return regular_labels(wider.typed[first : last + 1], wider.typed.gather(wider.codes(mode.labels)))


def regular_labels(keys: pl.Series, seen: pl.Series) -> Array:
    """Every step from the first of the sorted `keys` to the last, at the spacing of those `seen`.

    Dates step by whole months if they all fall on one day of the month, or all on its last.
    """
    if keys.dtype.is_temporal():
        for unit in ("M", "D", "us"):
            # Counted from the next day, the ends of months are their starts.
            for shift in (np.timedelta64(0, "D"), np.timedelta64(1, "D")):
                moments, known = keys.to_numpy() + shift, seen.to_numpy() + shift
                if moments.dtype.kind == "m" and unit == "M":
                    continue
                periods = moments.astype(f"{moments.dtype.kind}8[{unit}]")
                offsets = moments - periods
                if (offsets == offsets[0]).all() and (unit != "M" or offsets[0] < np.timedelta64(28, "D")):
                    steps = _steps(
                        periods.astype(np.int64), known.astype(periods.dtype).astype(np.int64), keys.name
                    )
                    return steps.astype(periods.dtype) + offsets[0] - shift
    if keys.dtype.is_integer():
        return _steps(keys.to_numpy(), seen.to_numpy(), keys.name)
    if keys.dtype.is_float():
        for scale in 10.0 ** np.arange(7):
            whole, known = (np.rint(labels.to_numpy() * scale).astype(np.int64) for labels in (keys, seen))
            if (whole / scale == keys.to_numpy()).all():
                return _steps(whole, known, keys.name) / scale
    raise InputError(
        f"The labels of {keys.name!r} are not evenly spaced numbers or dates, so list those that never occur."
    )


def _steps(points: Array, seen: Array, name: str) -> Array:
    step = int(np.gcd.reduce(np.diff(seen if len(seen) > 1 else points))) or 1
    first, last = int(points[0]), int(points[-1])
    first += (int(seen[0]) - first) % step
    check_limit((last - first) // step + 1, MAX_DECLARED_LABELS, f"{name!r} would have {{}} labels")
    return np.arange(first, last + 1, step)
