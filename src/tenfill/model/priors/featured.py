"""Rows whose means are a regression on their labels' features, and whose residuals have any other prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tenfill.arrays import Bools, Floats
from tenfill.backends.linalg import inverse_root
from tenfill.model.priors import plain_prior
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.priors.design import Group
from tenfill.runtime.jit import kernel

# The trust in one feature, and in a group. All but zero are equally likely beforehand.
SINGLE_TRUSTS = np.append(0, 4.0 ** np.arange(-6, 1))
GROUP_TRUSTS = np.append(0, 3.0 ** np.arange(-9, 2))
USEFUL_SINGLES = 4  # How many are expected beforehand, or half if that is fewer.
_EAGER_STEPS = 3  # As many draw the coefficients, whatever they cost.


@dataclass(frozen=True)
class Featured(RowPrior):
    """A row is `fitted`, its label's design times the `coefficients`, plus a draw from `rest`.

    Coefficient (j, c) is normal with the variance `variances[j] * scales[c] ** 2`. The first is the trust in
    a feature, which may be zero; the second is half-normal. The `mean` and `precision` are those of `rest`.
    `age` counts the steps since it last gained columns.
    """

    name = "featured"

    rest: RowPrior
    coefficients: Floats
    fitted: Floats
    variances: Floats
    scales: Floats
    age: int = 0

    @classmethod
    def of(cls, known: Covariates) -> Self | None:
        if known.design is None:
            return None
        rest, width = plain_prior(known), known.design.width
        fitted = np.empty((known.design.size, 0), np.float32)
        return cls(
            rest.mean, rest.precision, rest, np.empty((width, 0)), fitted, np.zeros(width), np.empty(0)
        )

    def restarted(self, rows: Floats) -> Self:
        added, rest = ((0, 0), (0, rows.shape[1] - len(self.mean))), self.rest.restarted(rows)
        coefficients, fitted = np.pad(self.coefficients, added), np.pad(self.fitted, added)
        scales = np.append(self.scales, rest.precision.diagonal()[len(self.mean) :] ** -0.5)
        return type(self)(rest.mean, rest.precision, rest, coefficients, fitted, self.variances, scales)

    def redrawn(self, rows: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        rest = self.rest.redrawn(rows - self.fitted, known, rng)
        prior = replace(self, mean=rest.mean, precision=rest.precision, rest=rest, age=self.age + 1)
        if self.age >= _EAGER_STEPS and self.age % known.period:
            return prior
        steps, explained = (
            rest.steps(own.T, known) for own in (rows - rest.mean.astype(rows.dtype), self.fitted)
        )
        stretches = _draw_stretches(steps, explained, rest.precision, self.scales, rng)
        coefficients = self.coefficients * stretches
        scales = _draw_scales(coefficients, self.variances, np.abs(self.scales * stretches), rng)
        left = steps - explained * stretches.astype(np.float32)[:, None]
        return replace(prior, coefficients=coefficients, scales=scales)._regressed(left, known, rng)

    def _regressed(self, left: Floats, known: Covariates, rng: np.random.Generator) -> Self:
        """Draw each trust and its coefficients in turn, from the independent residuals that are `left`.

        The columns are first turned so that the residuals have unit variance, and the coefficients `sizes`.
        """
        design, root = self.rest.design_of_steps(known), inverse_root(self.precision)
        lower = np.linalg.inv(root)
        sizes, axes = np.linalg.eigh((lower.T * self.scales**2) @ lower)
        turn, sizes = lower @ axes, np.maximum(sizes, 0)
        left = turn.T.astype(np.float32) @ left.astype(np.float32, copy=False)
        turned, variances, span = self.coefficients @ turn, self.variances.copy(), design.spans[0]
        if count := len(design.singles):
            luck = _draw_luck(count, min(0.5, USEFUL_SINGLES / count), len(SINGLE_TRUSTS), rng)
            normals = rng.standard_normal((count, len(sizes)))
            _draw_singles(
                design.singles, left, turned[span], variances[span], sizes, SINGLE_TRUSTS, luck, normals
            )
        for group, span in zip(design.groups, design.spans[1:], strict=True):
            before = turned[span].copy()
            turned[span], variances[span] = _draw_group(group, left, before, sizes, rng)
            if group is not design.groups[-1] and (change := turned[span] - before).any():
                left -= change.T.astype(np.float32) @ group.basis
        assert known.design is not None
        coefficients = turned @ (axes.T @ root)
        return replace(
            self, coefficients=coefficients, fitted=known.design.times(coefficients), variances=variances
        )

    def groups(self, known: Covariates) -> Iterator[Bools | None]:
        return self.rest.groups(known)

    def given_others(self, rows: Floats, known: Covariates) -> tuple[Floats, Floats]:
        means, strength = self.rest.given_others(rows - self.fitted, known)
        return self.fitted + means.astype(np.float32), strength

    def of_new(self, rows: Floats, known: Covariates, new: Covariates) -> tuple[Floats, Floats]:
        """As for labels of average features. A finished posterior has `model.described` instead."""
        return self.rest.of_new(rows - self.fitted, known, new)


def _draw_stretches(
    steps: Floats, explained: Floats, precision: Floats, scales: Floats, rng: np.random.Generator
) -> Floats:
    """Factors for each column's scale and coefficients together, which moves fast where those are small."""
    root = inverse_root((explained @ explained.T) * precision + np.diag(scales**2))
    pull = np.sum((explained @ steps.T) * precision, axis=1)
    return root.T @ (root @ pull + rng.standard_normal(len(pull)))


def _draw_scales(coefficients: Floats, variances: Floats, scales: Floats, rng: np.random.Generator) -> Floats:
    """A Metropolis step for the scales alone, which moves fast where the coefficients are well known."""
    if (count := np.count_nonzero(variances)) < 2:
        return scales
    squares = (1 / variances[variances > 0]) @ coefficients[variances > 0] ** 2
    proposed = np.sqrt(squares / rng.chisquare(count - 1, len(scales)) + 1e-20)
    return np.where((proposed**2 - scales**2) / 2 < rng.exponential(size=len(scales)), proposed, scales)


def _draw_luck(count: int, useful: float, trusts: int, rng: np.random.Generator) -> Floats:
    """Log priors of the trusts plus Gumbel noise: add the log evidence, and the greatest is a draw."""
    return np.log([1 - useful, *[useful / (trusts - 1)] * (trusts - 1)]) + rng.gumbel(size=(count, trusts))


def _draw_group(
    group: Group, left: Floats, before: Floats, sizes: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A group's trust and spectrum, with its coefficients integrated out; then those and their variances."""
    gram, roots, masses = group.axes
    pull = group.basis @ left.T + gram @ before
    pulls = pull[None] if roots is None else roots.transpose(0, 2, 1) @ pull
    priors = (GROUP_TRUSTS[:, None, None] * sizes).astype(np.float32)
    ratios = priors * masses.astype(np.float32)[:, None, :, None]
    terms = np.square(pulls, dtype=np.float32)[:, None] * priors / (1 + ratios) - np.log1p(ratios)
    scores = terms.sum(axis=(2, 3), dtype=float) / 2 + _draw_luck(len(masses), 0.5, len(GROUP_TRUSTS), rng)
    spectrum, trust = np.unravel_index(scores.argmax(), scores.shape)
    variance = priors[trust] / (1 + ratios[spectrum, trust])
    drawn = variance * pulls[spectrum] + np.sqrt(variance) * rng.standard_normal(pull.shape)
    return drawn if roots is None else roots[spectrum] @ drawn, GROUP_TRUSTS[trust] * group.spectra[spectrum]


@kernel
def _draw_singles(
    singles: Floats,
    left: Floats,
    coefficients: Floats,
    variances: Floats,
    sizes: Floats,
    trusts: Floats,
    luck: Floats,
    normals: Floats,
) -> None:
    """`_draw_group` for one column after another, in place. What is `left` is kept up to date."""
    pull = np.empty(len(sizes))
    for j in range(len(singles)):
        feature, mass = singles[j], np.float32(0)
        for i in range(len(feature)):
            mass += feature[i] * feature[i]
        for c in range(len(sizes)):
            residuals, total = left[c], np.float32(0)
            for i in range(len(feature)):
                total += feature[i] * residuals[i]
            pull[c] = total + mass * coefficients[j, c]
        best, trust = luck[j, 0], 0.0
        for choice in range(1, len(trusts)):
            gain, share = 0.0, 1.0
            for c in range(len(sizes)):
                kept = 1 / (1 + trusts[choice] * sizes[c] * mass)
                gain += pull[c] ** 2 * trusts[choice] * sizes[c] * kept
                share *= kept
                if share < 1e-200:
                    gain, share = gain + np.log(share), 1.0
            score = luck[j, choice] + (gain + np.log(share)) / 2
            if score > best:
                best, trust = score, trusts[choice]
        if trust or variances[j]:
            for c in range(len(sizes)):
                variance = trust * sizes[c] / (1 + trust * sizes[c] * mass)
                drawn = variance * pull[c] + np.sqrt(variance) * normals[j, c]
                residuals, change = left[c], np.float32(drawn - coefficients[j, c])
                for i in range(len(feature)):
                    residuals[i] -= change * feature[i]
                coefficients[j, c] = drawn
        variances[j] = trust
