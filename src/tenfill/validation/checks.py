"""Signs that the data are not what a completion assumes."""

import re

import numpy as np

from tenfill.data.dataset import Dataset
from tenfill.table.schema import Schema
from tenfill.validation.components import label_counts

_FEW = 3
_NINES = re.compile(r"-?9{2,}(\.9*)?0?|-9\.0|-1\.0")


def data_warnings(data: Dataset, schema: Schema) -> list[str]:
    """A sentence for each doubt about the data."""
    return _value_warnings(data) + _label_warnings(data, schema)


def _value_warnings(data: Dataset) -> list[str]:
    moments = data.moments
    if moments.least == moments.greatest:
        return [
            f"Every value is {moments.least:g}, so every estimate is too. If this is an event log, "
            "add the cells where nothing happened as zeros: an absent cell is unknown, not zero."
        ]
    sample = data.sample(50_000).values
    values, counts = np.unique(sample, return_counts=True)
    if len(values) < 4:
        return []
    found = []
    for index in {0, len(values) - 1, *np.flatnonzero(values == 0).tolist()}:
        value, others = values[index], np.delete(values, index)
        nearest = np.argsort(np.abs(others - value))[:5]
        spike = counts[index] > max(10 * np.delete(counts, index)[nearest].max(), 0.02 * counts.sum())
        apart = np.abs(others[nearest[0]] - value) > 0.5 * np.ptp(others)
        looks_coded = bool(_NINES.fullmatch(str(value)))
        # Values that crowd right up to a spike at the end of their range make it a floor, not a code.
        floor = (
            index in (0, len(others))
            and np.mean(np.abs(sample - value) < 0.05 * np.ptp(others), where=sample != value) > 0.2
        )
        if (spike and not floor and (value == 0 or looks_coded or apart)) or (looks_coded and apart):
            found.append(
                f"{counts[index] / counts.sum():.1%} of the values are exactly {value:g}. If that is a "
                "missing-value code, leave those rows out (--missing on the command line)."
            )
    return found


def _label_warnings(data: Dataset, schema: Schema) -> list[str]:
    found = []
    for index, counts in enumerate(label_counts(data, schema.symmetry)):
        mode, thin = schema.modes[index], int((counts < _FEW).sum())
        if (
            index == schema.symmetry.orbit(index)[0]
            and index not in schema.times
            and thin > 0.05 * len(mode.labels)
        ):
            has, its = ("has", "its") if thin == 1 else ("have", "their")
            found.append(
                f"{thin:,} of the {len(mode.labels):,} labels of {mode.name!r} {has} too little data "
                f"(fewer than {_FEW} observations); {its} estimates lean on the other labels."
            )
    return found
