"""Holding out what resembles the cells to be filled, so that the reported error is theirs.

An estimator sees only the observations, and takes every absent cell for one that is wanted.
"""

import numpy as np

from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.filling.problem import occur_among
from tenfill.filling.targets import Targets
from tenfill.table.schema import Mode, Schema
from tenfill.validation.holdout import choose_holdout

# Fewer labels than this cannot spare one for a test.
_LEAST_LABELS = 10
_SAMPLE_CELLS = 10_000


def holdout_like(targets: Targets) -> str | tuple[str, str]:
    """A value for an estimator's `holdout`: "auto", unless the targets show that it would mislead."""
    if not len(targets) or "symmetric" in targets.problem.structure:
        return "auto"
    return _whole_labels(targets) or ("cells" if _empty_fibres_are_unwanted(targets) else "auto")


def _whole_labels(targets: Targets) -> tuple[str, str] | None:
    """The pattern to hold out if most targets lie on labels without any value, which are harder to fill."""
    problem = targets.problem
    observed = problem.observed
    for mode, axis in enumerate(problem.axes):
        seen = np.bincount(problem.coords[:, mode], observed, len(axis.keys)) > 0
        if seen.all() or seen.sum() < _LEAST_LABELS:
            continue
        counts = targets.counts(mode)
        is_dated = axis.keys.dtype.is_temporal() and problem.structure.get("ordered") is not False
        if is_dated and 2 * counts[np.flatnonzero(seen)[-1] + 1 :].sum() > len(targets):
            return "latest", axis.name
        if 2 * counts[~seen].sum() > len(targets):
            return "labels", axis.name
    return None


def _empty_fibres_are_unwanted(targets: Targets) -> bool:
    """Whether "auto" would hold out whole fibres, though most targets lie in fibres that hold values."""
    problem = targets.problem
    if problem.table.shape is not None:  # Every absent cell of an array is wanted.
        return False
    coords = problem.coords[problem.observed]
    modes = tuple(Mode(axis.name, np.arange(len(axis.keys))) for axis in problem.axes)
    data = LocalDataset(Observations(np.ascontiguousarray(coords), problem.y, problem.shape))
    chosen = choose_holdout(data, Schema(modes, Symmetry.none(len(modes))), seed=0)
    if chosen.by != "fibres":
        return False
    fibres = (np.delete(cells, chosen.mode, axis=1) for cells in (targets.sample(_SAMPLE_CELLS), coords))
    return bool(occur_among(*fibres).mean() > 0.5)
