"""The prior on one mode's rows, learned along with them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from tenfill.arrays import Bools, Floats, Ints
from tenfill.errors import InputError

_MEAN_SCALE = 0.5  # Of the prior on a column's mean, for values of unit variance.


@dataclass(frozen=True)
class Line:
    """The labels of an ordered mode, in `order`, and the `gaps` between them in units of the usual one."""

    order: Ints
    gaps: Floats
    unit: float
    positions: Floats

    @staticmethod
    def of(positions: Floats | None) -> "Line | None":
        """The line through these positions, if there are enough to make one."""
        if positions is None or len(np.unique(positions)) < 3:
            return None
        order = np.argsort(positions, kind="stable")
        gaps = np.diff(positions[order])
        unit = float(np.median(gaps[gaps > 0]))
        return Line(order, np.maximum(gaps / unit, 1e-3), unit, positions[order])

    def places(self, positions: Floats) -> Floats:
        """Positions on a scale where a usual gap is 1, and a gap of g such is only the root of g."""
        inside = np.clip(positions, self.positions[0], self.positions[-1])
        beyond = (positions - inside) / self.unit
        known = np.append(0, np.cumsum(np.sqrt(self.gaps)))
        return np.interp(inside, self.positions, known) + np.sign(beyond) * np.sqrt(np.abs(beyond))

    @cached_property
    def halves(self) -> tuple[Bools, Bools]:
        """The labels at even and at odd places. Given one half, those of the other are independent."""
        even = np.argsort(self.order) % 2 == 0
        return even, ~even


@dataclass(frozen=True)
class RowPrior:
    """Rows are Gaussian with this `mean` and `precision`.

    Along a line, rows a gap g apart have the correlation exp(-decay * g ** power). A power below
    one suits doses and other labels whose gaps grow geometrically.
    """

    mean: Floats
    precision: Floats
    decay: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        if self.precision.shape != 2 * self.mean.shape or self.mean.ndim != 1:
            raise InputError("A prior's precision does not match its mean.")

    def links(self, gaps: Floats) -> Floats:
        """The correlation across each gap; zero across an infinite one."""
        return np.where(np.isinf(gaps), 0.0, np.exp(-self.decay * np.maximum(gaps, 1e-3) ** self.power))

    def between(self, sides: Floats, links: Floats) -> tuple[Floats, Floats]:
        """The means, (k, columns), and precision multiples, (k,), of rows given the two beside each.

        `sides` is (2, k, columns) and `links` (2, k).
        """
        pull = links / (1 - links**2)
        strength = 1 + (pull * links).sum(axis=0)
        return self.mean + np.einsum("sk,skr->kr", pull / strength, sides - self.mean), strength

    def given_neighbours(self, rows: Floats, line: Line) -> tuple[Floats, Floats]:
        """`between`, for every row of a mode."""
        sides, links = np.zeros((2, *rows.shape)), np.zeros((2, len(rows)))
        before, after = line.order[:-1], line.order[1:]
        sides[0, after], sides[1, before] = rows[before], rows[after]
        links[0, after] = links[1, before] = self.links(line.gaps)
        return self.between(sides, links)


def draw_prior(
    prior: RowPrior, rows: Floats, line: Line | None, lean: bool, rng: np.random.Generator
) -> RowPrior:
    """One Gibbs step for a mode's prior, given its `rows`: the bias first, then the components.

    The covariance is inverse Wishart about a diagonal that is itself learned (Huang and Wand, 2013),
    with one level for the bias and one for all the components: real data have many weak components
    that together predict well. If `lean`, each has its own level, which switches weak ones off.
    """
    size = rows.shape[1]
    freedom = size + 1
    sharing = np.ones(size, int) if lean else np.array([1, size - 1])
    traces = np.add.reduceat(prior.precision.diagonal(), sharing.cumsum() - sharing)
    levels = rng.standard_gamma(sharing * freedom / 2 + 0.5) / (traces / 2 + 0.25)
    base = np.diag(np.repeat(levels, sharing) + 1e-8)
    count = len(rows) + freedom
    centred = rows - prior.mean.astype(rows.dtype)
    if line is None:
        ones = np.ones(len(rows), rows.dtype)
        scatter = base + centred.T @ centred
    else:
        prior, centred, ones, scatter = _draw_line(prior, centred[line.order], line, base, count, rng)
    bartlett = rng.standard_normal((size, size)) * np.tri(size, k=-1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(count - np.arange(size))))
    root = inverse_root(scatter).T @ bartlett
    precision = root @ root.T

    spread = inverse_root(float(ones @ ones) * precision + np.eye(size) / _MEAN_SCALE**2)
    gradient = precision @ (ones @ centred) - prior.mean / _MEAN_SCALE**2
    mean = prior.mean + spread.T @ (spread @ gradient + rng.standard_normal(size))
    return replace(prior, mean=mean, precision=precision)


class _Whitened(NamedTuple):
    """Rows along a line, as independent `steps` in which the mean appears `ones` times."""

    prior: RowPrior
    steps: Floats
    ones: Floats
    scatter: Floats


def _draw_line(
    prior: RowPrior, centred: Floats, line: Line, base: Floats, count: int, rng: np.random.Generator
) -> _Whitened:
    """A Metropolis step for the decay and the power, with the covariance integrated out."""

    def whiten(candidate: RowPrior) -> tuple[float, _Whitened]:
        links = candidate.links(line.gaps)
        scale = (1 - links**2) ** -0.5
        steps = np.vstack([centred[:1], scale[:, None] * (centred[1:] - links[:, None] * centred[:-1])])
        scatter = base + steps.T @ steps
        evidence = len(base) * np.log(scale).sum() + count * np.log(inverse_root(scatter).diagonal()).sum()
        return evidence, _Whitened(candidate, steps, np.append(1, scale * (1 - links)), scatter)

    jump = rng.standard_normal(2) * rng.choice([0.1, 0.5])
    decay, power = np.clip([prior.decay * np.exp(jump[0]), prior.power + jump[1] / 2], [1e-3, 0], [10, 1])
    (old, kept), (new, moved) = whiten(prior), whiten(replace(prior, decay=float(decay), power=float(power)))
    return moved if new - old > -rng.exponential() else kept


def inverse_root(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix's lower Cholesky factor."""
    lower, failed = dpotrf(matrix + np.diag(1e-7 * matrix.diagonal()), lower=True)
    if failed:  # Rounding has made it indefinite.
        return np.diag(matrix.diagonal() ** -0.5)
    return dtrtri(lower, lower=True)[0]
