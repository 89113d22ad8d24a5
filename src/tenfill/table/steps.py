"""The regular step behind times that have gaps, lie a little off their ticks, or hold a few strays."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats

TOLERANCE = 0.125  # The share of a step by which a position may miss its tick.
_STRAYS = 0.05  # The share of positions that may miss by more.
_ADJACENT = 0.2  # The share of ticks in use that must be followed by the next.
_CHANCE = 1e-4  # How seldom random positions may fit as well.
_CLOCK_ERROR = 600.0  # Readings this many seconds apart may be meant for one moment.
_ROUND = np.array([86400, 3600, 300, 60, 10, 1, 0.1, 0.01, 1e-3, 1e-6])
_SAMPLE = 5_000


@dataclass(frozen=True)
class _Lattice:
    """All but the strays lie within `width` of a tick."""

    origin: float
    step: float
    width: float


def regular_step(positions: Floats) -> tuple[float, float] | None:
    """The origin and step of the lattice on which nearly all distinct positions lie, or None if none does.

    The origin is the tick nearest the first position. Both are round numbers of seconds, where such fit
    as well. A lattice does not count if few of its ticks in use are neighbours, since any times that are
    rounded to the second lie on one. Months and years count, with their mean length as the step.
    """
    points = np.unique(positions[np.isfinite(positions)]).astype(np.float64)
    if len(points) < 2:
        return None
    gaps, sample, best, crowds = np.diff(points), _sample(points), None, 0
    # Positions less than `reach` apart crowd round one tick. Each reach suggests a step.
    for reach in np.geomspace(gaps.min(), gaps.max(), min(2 + int(np.log(gaps.max() / gaps.min())), 50)):
        starts = np.flatnonzero(np.r_[True, gaps >= reach])
        if len(starts) == crowds:
            continue
        crowds, sizes = len(starts), np.diff(starts, append=len(points))
        usual = np.median(sizes[np.searchsorted(points[starts], sample, "right") - 1])
        centres = points[starts + sizes // 2][4 * sizes >= usual]  # Without the strays.
        found = _lattice(centres, sample) if len(centres) > 1 + (len(points) > 2) else None
        if found and (best is None or _is_jitter(best, found, gaps)):
            best = found
    if best is None:
        return None
    return float(best.origin + best.step * np.rint((points[0] - best.origin) / best.step)), float(best.step)


def _is_jitter(fine: _Lattice, coarse: _Lattice, gaps: Floats) -> bool:
    """Whether the fine lattice is only the clock's resolution, and not a timetable such as 8:00 to 10:00."""
    if coarse.step < 2 * fine.step:
        return False
    is_unbroken = np.mean(gaps[gaps < coarse.step / 2] < 1.5 * fine.step) > 0.9
    return 2 * coarse.width < _CLOCK_ERROR or (fine.step <= 60 and not is_unbroken)


def _lattice(centres: Floats, points: Floats) -> _Lattice | None:
    """The lattice through the `centres` of crowds, if it holds the `points`."""
    gaps, span = np.diff(centres), centres[-1] - centres[0]
    short = np.quantile(gaps, _ADJACENT, method="lower")
    step, starts, reach = np.median(gaps[(gaps > 0.7 * short) & (gaps < 1.4 * short)]), _sample(centres), 2.5
    while reach * step < 3 * span:  # Each estimate counts the steps of a longer stretch, for a better one.
        stretches = centres[np.searchsorted(centres, starts + reach * step, "right") - 1] - starts
        if not (counts := np.rint(stretches / step)).any():
            return None
        long = counts >= np.quantile(counts[counts > 0], 0.5) / 2
        step, reach = np.median(stretches[long] / counts[long]), 2 * reach
    fit = _placed(points, float(step))
    rounded = (_placed(points, nicer) for nicer in _round_numbers(fit.step, fit.step / 50))
    fit = next((other for other in rounded if other.width <= min(3 * fit.width, TOLERANCE * fit.step)), fit)
    ticks = np.diff(np.unique(np.rint((centres - fit.origin) / fit.step)))
    share = fit.width / fit.step
    is_luck = not len(ticks) or (len(points) > 2 and (2 * share) ** (len(ticks) - 1) > _CHANCE)
    if share > TOLERANCE or is_luck:
        return None
    return fit if np.mean(ticks == 1) >= _ADJACENT and np.median(ticks) <= 10 else None


def _placed(points: Floats, step: float) -> _Lattice:
    """The lattice of this step that lies nearest the points."""

    def misses(origin: float) -> Floats:
        return points - origin - step * np.rint((points - origin) / step)

    turn = np.angle(np.exp(2j * np.pi * (points - points[0]) / step).sum()) / (2 * np.pi)
    origin = points[0] + turn * step
    origin += np.median(misses(origin))
    noise = 4 * np.spacing(np.abs(points).max())
    width = np.quantile(np.abs(misses(origin)), 1 - _STRAYS, method="higher") + noise
    nicer = _round_numbers(origin, min(1.5 * width, max(TOLERANCE * step - width, 0)))
    return _Lattice(nicer[0] if nicer else origin, step, width)


def _round_numbers(value: float, slack: float) -> list[float]:
    """The round numbers within `slack` of a value, the roundest first."""
    rounded = np.round(np.rint(value / _ROUND) * _ROUND, 6)
    return list(dict.fromkeys(rounded[np.abs(rounded - value) <= slack].tolist()))


def _sample(points: Floats) -> Floats:
    """Some of many points. A fixed stride could pick one series alone."""
    if len(points) <= _SAMPLE:
        return points
    return points[np.sort(np.random.default_rng(0).integers(len(points), size=_SAMPLE))]
