"""Bringing labels of very different sizes to one scale, so that a large one is signal and not an outlier.

Dividing a label's values by a number leaves a tensor's rank as it is, and subtracting one adds a bias.
Only quantiles are used, so a label counts as large only if most of its values are.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.factors import table_offsets
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry, with_images
from tenfill.model.likelihoods.base import Likelihood
from tenfill.model.unseen import Bracket
from tenfill.table.schema import Schema

_LARGE, _SMALL = np.log(6.0), np.log(30.0)  # Logarithms of the ratios to the usual label that stand out.
_BROAD = 1.5  # A deviation of those logarithms above which no label of a mode is usual.
_FEW = 4  # Fewer values than this do not make a label stand out.
_TOP = 0.9  # A label is small only if this quantile of it is, or values that cross zero would be blown up.
_USUAL = np.array([[1.0], [0], [1], [0], [0]])
_MAD = 1.4826  # A normal law's deviation, in median absolute deviations.


def label_units(rows: Observations, schema: Schema, likelihood: Likelihood) -> Floats:
    """`Units.labels` for latent observations."""
    symmetry, logarithmic = schema.symmetry, likelihood.is_logarithmic
    rows = _finite(rows, symmetry)
    logs = _log_sizes(_logs(rows, likelihood), symmetry, _large(likelihood))
    total = sum(own[codes] for own, codes in zip(logs, rows.coords.T, strict=True))
    values = rows.values - total if logarithmic else rows.values / np.exp(total)
    plain = [mode for mode in range(len(logs)) if len(symmetry.orbit(mode)) == 1 and len(values)]
    found = [(*_own_units(values, rows.coords[:, mode], rows.shape[mode]), mode) for mode in plain]
    strength, stretches, bases, mode = max(found, key=lambda own: own[0], default=(0.0, 1.0, 0.0, 0))
    if not strength and not any(own.any() for own in logs):
        return np.empty((5, 0))
    units, offsets = np.tile(_USUAL, sum(rows.shape)), table_offsets(rows.shape)
    units[0, offsets[mode] : offsets[mode + 1]], units[1, offsets[mode] : offsets[mode + 1]] = (
        stretches,
        bases,
    )
    units[2 + logarithmic] = np.concatenate(logs) if logarithmic else np.exp(np.concatenate(logs))
    return units


def resized(
    units: Floats,
    rows: Observations,
    usual: Callable[[Ints], Floats],
    is_new: Bools,
    schema: Schema,
    likelihood: Likelihood,
) -> Floats:
    """`Units.labels` with no doubt left, in which new table rows have the sizes that `rows` show.

    `usual` gives the latent magnitude that cells have so far. A size moves if it stands out, or was unknown.
    """
    logs, offsets = _logs(_finite(rows, schema.symmetry), likelihood), table_offsets(rows.shape)
    left = logs.values - (usual(logs.coords) if likelihood.is_logarithmic else np.log(usual(logs.coords)))
    labels, moves = units if units.size else np.tile(_USUAL, offsets[-1]), np.zeros(offsets[-1])
    for mode in np.argsort(rows.shape)[::-1]:
        orbit, codes = schema.symmetry.orbit(mode), logs.coords[:, mode]
        if mode == orbit[0]:
            own, size = slice(*offsets[mode : mode + 2]), rows.shape[mode]
            middle, top = (_quantiles(left, codes, size, level) for level in (0.5, _TOP))
            stands_out = (np.bincount(codes, minlength=size) >= _FEW) & (
                (middle > _large(likelihood)) | (top < -_SMALL * _large(likelihood) / _LARGE)
            )
            moved = middle * (is_new[own] & (stands_out | (labels[4, own] > 1)))
            for other in orbit:
                moves[offsets[other] : offsets[other + 1]] = moved
                left = left - moved[logs.coords[:, other]]
    if not units.size and not moves.any():
        return units
    stretch, base, sizes, level, doubt = labels
    if likelihood.is_logarithmic:
        return np.array([stretch, base, sizes, level + moves, 0 * doubt])
    return np.array([stretch, base, sizes * np.exp(moves), level, 0 * doubt])


def unseen_units(known: Floats, line: tuple[Floats, Floats] | None, centre: float, scale: float) -> Floats:
    """The units of labels without values, from the `known` ones, (5, n).

    On a `line`, of known and new positions, each is like the more usual of its neighbours. Otherwise it is
    the mean label, in doubt by as much as labels differ.
    """
    stretch, base, size, level, _ = known
    origins, scales = level + size * (base + stretch * centre), size * stretch
    if line is not None:
        bracket = Bracket.of(*line)
        oddness = np.abs(np.log(scales)) + np.abs(origins - centre) / (scale or 1.0)
        sides = np.where(np.isinf(bracket.gaps), np.inf, oddness[bracket.codes]).argmin(axis=0)
        return known[:, np.take_along_axis(bracket.codes, sides[None], 0)[0]]
    doubt = np.var(origins / (scale or 1.0) / scales.mean()) + np.var(scales / scales.mean())
    usual = np.array(
        [np.average(stretch, weights=size), np.average(base, weights=size), size.mean(), level.mean(), doubt]
    )
    return usual[:, None]


def _finite(rows: Observations, symmetry: Symmetry) -> Observations:
    """The rows whose ranges have two ends, with their images."""
    rows = rows if rows.ranges is None else rows.take(np.isfinite(np.diff(rows.ranges)[:, 0]))
    return rows if len(symmetry.swaps) == 1 else with_images(rows, symmetry)


def _logs(rows: Observations, likelihood: Likelihood) -> Observations:
    """Latent rows on the scale on which sizes add."""
    if likelihood.is_logarithmic:
        return rows
    rows = rows.take(rows.values != 0)
    return replace(rows, values=np.log(np.abs(rows.values)), ranges=None)


def _large(likelihood: Likelihood) -> float:
    """`_LARGE` is a ratio of values. This is what it comes to on the scale of `_logs`."""
    ends = likelihood.latent(np.exp([0, _LARGE]))
    return float(np.ptp(ends if likelihood.is_logarithmic else np.log(ends)))


def _log_sizes(rows: Observations, symmetry: Symmetry, large: float) -> list[Floats]:
    """The logarithm of each label's size, by Tukey's median polish; zero unless it stands out."""
    logs, coords, shape = rows.values, rows.coords, rows.shape
    effects: list[Floats] = [np.zeros(size) for size in shape]
    counts = [np.bincount(codes, minlength=size) for codes, size in zip(coords.T, shape, strict=True)]
    if not len(logs):
        return effects
    left = logs - np.median(logs)
    for mode in sorted(range(len(shape)), key=shape.__getitem__) * 2:
        moved = _quantiles(left, coords[:, mode], shape[mode])
        effects[mode] += moved
        left = left - moved[coords[:, mode]]
    within = _MAD * np.median(np.abs(left[left != 0])) if left.any() else 0.0
    sizes = []
    for mode, count in enumerate(counts):
        own = np.mean([effects[other] for other in symmetry.orbit(mode)], axis=0)
        own = (own - np.median(own[count > 0])) * (count > 0)
        error, sure = (
            1.25 * within / np.sqrt(np.maximum(count, 1)),
            count >= min(_FEW, np.median(count[count > 0])),
        )
        between = np.var(own[sure]) - np.mean(error[sure] ** 2)
        tops = own + _quantiles(left, coords[:, mode], shape[mode], _TOP) - np.quantile(left, _TOP)
        stands_out = (count >= _FEW) & _stand_out(np.clip(tops, own, np.maximum(own, 0)), error, sure, large)
        sizes.append(
            own
            * (np.where(stands_out, 1, between / (between + error**2)) if between > _BROAD**2 else stands_out)
        )
    return sizes


def _own_units(values: Floats, codes: Ints, size: int) -> tuple[float, Floats, Floats]:
    """How far a mode's labels stand out in their medians or spreads, and their stretches and bases."""
    count, centres = np.bincount(codes, minlength=size), _quantiles(values, codes, size)
    spreads = _quantiles(np.abs(values - centres[codes]), codes, size)
    sure = (count >= 2 * _FEW) & (spreads > 1e-13 * np.abs(centres))  # Any less is rounding.
    if sure.sum() < 2:
        return 0.0, np.ones(size), np.zeros(size)
    centre, spread = np.median(centres[sure]), np.median(spreads[sure])
    ratios, usual = (
        np.log(np.where(sure, spreads / spread, 1)),
        np.hypot(spread, np.median(np.abs(centres[sure] - centre))),
    )
    is_apart = (count >= _FEW) & (np.abs(centres - centre) > 3 * np.exp(_LARGE) * usual)
    is_uneven = sure & _stand_out(ratios, 1.6 / np.sqrt(count + 1), sure, _LARGE)
    if is_uneven.sum() > 0.2 * sure.sum():
        is_uneven = sure
    stretches = np.where(is_uneven, np.exp(ratios), 1.0)
    bases = np.where(is_apart | is_uneven, centres - stretches * centre, 0.0)
    return float(np.abs(np.log(stretches)).sum() + is_apart.sum()), stretches, bases


def _stand_out(logs: Floats, errors: Floats, sure: Bools, large: float) -> Bools:
    """Which logarithms of ratios to the usual label lie beyond their `errors` and the others' range."""
    usual = min(3 * _MAD * np.median(np.abs(logs[sure])), _SMALL)
    return (logs > max(large, usual) + 2.5 * errors) | (logs < -_SMALL - 2.5 * errors)


def _quantiles(values: Floats, codes: Ints, size: int, level: float = 0.5) -> Floats:
    """A quantile of each label's values, or zero."""
    groups = pl.DataFrame({"code": codes, "value": values}).group_by("code")
    found, quantiles = groups.quantile(level, "linear"), np.zeros(size)
    quantiles[found["code"].to_numpy()] = found["value"].to_numpy()
    return quantiles
