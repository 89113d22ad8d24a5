"""Geweke's joint test, for each part of the sampler and for a whole sweep.

Parameters are drawn from their prior and data from those, by code that shares nothing with the
sampler. A right Gibbs step leaves that joint law as it is, so any statistic of parameters and data
has the same mean before and after. The replicates are independent, so no mixing is needed.

The kernels run here as the Python that they are written in, so that errors can be planted in their draws.
`test_compiled.py` holds their machine code to that.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import f as fisher
from scipy.stats import invwishart

from tenfill.backends import reference
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Step
from tenfill.backends.layout import Layout
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry
from tenfill.inference.gibbs import RELAXATION, Chain, Target
from tenfill.model import noise
from tenfill.model.likelihoods import LIKELIHOODS
from tenfill.model.likelihoods.real import Student
from tenfill.model.noise import Noise
from tenfill.model.priors import PRIORS, featured, markov, wishart
from tenfill.model.priors.base import Covariates
from tenfill.model.priors.design import Design, Group
from tenfill.runtime.jit import callback

pytestmark = pytest.mark.usefixtures("interpreted")
LIMIT = 4.5  # Standard errors.
NOISES = {
    kind.working: name for name, kind in LIKELIHOODS.items()
}.values()  # One name for each law of noise.
LINE = Covariates(np.array([3.0, 0.0, 1.0, 9.0, 1.5, 4.0]))
SHAPE = (6, 4)
CELLS = np.tile(np.indices(SHAPE, np.int32).reshape(2, -1).T, (2, 1))


class Spoiled:
    """A generator that notes where it is drawn from, and makes the draws at one such `site` 30% too large."""

    def __init__(self, seed, site=None):
        self.rng, self.site, self.sites = np.random.default_rng(seed), site, set()

    def __getattr__(self, law):
        code = sys._getframe(1).f_code
        site = Path(code.co_filename).stem, code.co_name, law
        self.sites.add(site)

        def draw(*args, **kwargs):
            drawn = getattr(self.rng, law)(*args, **kwargs)
            if site != self.site:
                return drawn
            return drawn**1.3 if site[1] == "draw_shape" else drawn * 1.3  # That one takes its logarithm.

        return draw


def worst_score(replicate, count, sampler):
    """The largest shift, in standard errors, of the statistics that `replicate` gives around a step."""
    rng = np.random.default_rng(0)
    changes = np.array([np.subtract(*replicate(rng, sampler)) for _ in range(count)])
    return np.max(np.abs(changes.mean(axis=0)) / (changes.std(axis=0) + 1e-12)) * np.sqrt(count)


def correlations(prior, known):
    """Between the labels' rows, written out."""
    if prior.name == "exchangeable":
        return np.eye(len(known.positions))
    order = np.argsort(known.positions)
    steps = prior.decay * (np.diff(known.positions[order]) / prior.unit) ** prior.power
    places = np.append(0, np.cumsum(steps))[np.argsort(order)]
    return np.exp(-np.abs(places[:, None] - places))


def prior_and_rows(name, known, columns, rng):
    levels = rng.gamma(wishart.LEVEL_SHAPE, 1 / wishart.LEVEL_RATE, columns)
    covariance = invwishart.rvs(columns + 1, np.diag(levels + 1e-8), random_state=rng)
    mean = rng.normal(0, wishart.MEAN_SCALE, columns)
    prior = replace(PRIORS[name].of(known), mean=mean, precision=np.linalg.inv(covariance))
    if name == "markov":
        decay, power = rng.uniform(markov.LOWEST, markov.HIGHEST)
        prior = replace(prior, decay=np.exp(decay), power=power)
    normals = rng.standard_normal((len(known.positions), columns))
    return prior, mean + np.linalg.cholesky(correlations(prior, known)) @ normals @ np.linalg.cholesky(
        covariance
    ).T


def prior_statistics(prior, rows, known):
    weights = np.linalg.inv(correlations(prior, known))
    centred, root = rows - prior.mean, np.linalg.cholesky(prior.precision)
    scatter = root.T @ centred.T @ weights @ centred @ root
    level = weights.sum(axis=0) @ centred @ root / np.sqrt(weights.sum())
    own = (
        [np.log(prior.decay), prior.power, abs(prior.power - 0.5), np.log(prior.decay) ** 2]
        if prior.name == "markov"
        else []
    )
    unevenness = np.linalg.slogdet(scatter)[1] - len(root) * np.log(np.trace(scatter))
    return [
        np.log(np.trace(scatter)),
        unevenness,
        level @ level,
        prior.mean @ prior.mean,
        *np.log(root.diagonal()),
        *own,
    ]


def prior_step(name):
    def replicate(rng, sampler):
        prior, rows = prior_and_rows(name, LINE, 4, rng)
        after = prior
        for _ in range(3):
            after = after.redrawn(rows, LINE, sampler)
        return prior_statistics(prior, rows, LINE), prior_statistics(after, rows, LINE)

    return replicate


def featured_step(name):
    """Replicates of features' trusts, scales and coefficients, with residuals under the named prior."""
    columns = np.random.default_rng(0).standard_normal((7, 6), np.float32)
    levels = csr_array(np.eye(2, dtype=np.float32)[:, [0, 1, 1, 0, 1, 1]])
    groups = Group(columns[3:], np.array([[1, 1, 1, 1], [4, 1, 0.1, 0.01]])), Group(levels, np.ones((1, 2)))
    is_plain = name == "exchangeable"
    weights = np.array([0.2, 1, 1, 3, 0.5, 2]) if is_plain else None
    known = Covariates(LINE.positions, Design(columns[:3], groups if is_plain else ()), weights)
    design = np.vstack([columns, levels.toarray()]).T[:, : known.design.width]
    roots = np.sqrt(weights)[:, None] if is_plain else 1

    def trust(choices, rng):
        return rng.choice(choices[1:]) * (rng.random() < 0.5)

    def statistics(prior, rows):
        used = prior.variances > 0
        residuals = prior.mean + roots * (rows - design @ prior.coefficients - prior.mean)
        standard = prior.coefficients[used] / np.sqrt(prior.variances[used, None]) / prior.scales
        return [
            *prior_statistics(prior.rest, residuals, LINE),
            *np.log(prior.variances + 1e-5),
            *np.log(prior.scales),
            prior.scales @ prior.scales,
            *(np.sum(standard[own] ** 2 - 1) for own in (slice(used[:3].sum()), slice(used[:3].sum(), None))),
        ]

    def replicate(rng, sampler):
        rest, residuals = prior_and_rows(name, LINE, 2, rng)
        variances = [[trust(featured.SINGLE_TRUSTS, rng) for _ in range(3)]]
        variances += [
            trust(featured.GROUP_TRUSTS, rng) * rng.choice(own.spectra) for own in known.design.groups
        ]
        variances, scales = np.concatenate(variances), np.abs(rng.standard_normal(2))
        coefficients = np.sqrt(variances)[:, None] * scales * rng.standard_normal((len(variances), 2))
        fitted = (design @ coefficients).astype(np.float32)
        rows = (fitted + rest.mean + (residuals - rest.mean) / roots).astype(np.float32)
        after = prior = featured.Featured(
            rest.mean, rest.precision, rest, coefficients, fitted, variances, scales
        )
        for _ in range(2):
            after = after.redrawn(rows, known, sampler)
        np.testing.assert_allclose(after.fitted, design @ after.coefficients, atol=1e-4)
        return statistics(prior, rows), statistics(after, rows)

    return replicate


def scales_step(rng, sampler):
    """The scales of features' coefficients, given those alone."""
    scales, variances = np.abs(rng.standard_normal(20)), np.array([0.5, 0, 2, 1])
    coefficients = np.sqrt(variances)[:, None] * scales * rng.standard_normal((4, 20))
    return [
        [np.log(own).mean(), own @ own]
        for own in (scales, featured._draw_scales(coefficients, variances, scales, sampler))
    ]


def shape_step(rng, sampler):
    """The shape of the labels' scales, given their errors alone."""
    shape, counts = rng.choice(noise.SHAPES), np.full(12, 20.0)
    errors = rng.gamma(counts) / rng.gamma(shape, 1 / shape, 12)
    fit = fisher.logpdf(errors / counts, 2 * counts, 2 * noise.SHAPES[:, None]).sum(axis=1)
    fits = dict(zip(noise.SHAPES, fit - fit.max(), strict=True))
    return [[np.log(own), fits[own]] for own in (shape, noise.draw_shape(2 * counts, errors, sampler))]


def chain_step(step, likelihood="real", prior="markov", censored=False):
    """Replicates of a chain on a small matrix, around any `step` of it."""
    covariates, law = (
        (LINE, Covariates(np.arange(4.0))),
        Student(0.0) if censored else LIKELIHOODS[likelihood](),
    )

    def statistics(chain, rows):
        fitted, at = chain.factors.values(CELLS), CELLS + chain.factors.offsets[:-1]
        squares = (
            (rows.values - fitted) ** 2
            * rows.mass
            * chain.noise.precision
            * chain.noise.scales[at].prod(axis=1)
        )
        own = [
            prior_statistics(chain.priors[m], chain.factors[m][:, [m, 2]].astype(float), covariates[m])[0]
            for m in (0, 1)
        ]
        return [
            np.log1p(squares).mean(),
            np.log(chain.noise.precision),
            np.log(chain.noise.scales).mean(),
            *own,
        ]

    def replicate(rng, sampler):
        factors, priors = Factors.of([np.ones((size, 3)) for size in SHAPE], np.float32), []
        for mode, name in enumerate((prior, "exchangeable")):
            drawn, factors[mode][:, [mode, 2]] = prior_and_rows(name, covariates[mode], 2, rng)
            priors.append(drawn)
        shapes = np.repeat(rng.choice(noise.SHAPES, 2), SHAPE)
        truth = Noise(
            rng.exponential(2 / noise.LEAST_VARIANCE / len(CELLS)),
            rng.gamma(shapes, 1 / shapes).astype(np.float32),
        )
        weights = rng.uniform(0.5, 2, len(CELLS))
        precisions = weights * truth.precision * truth.scales[CELLS + factors.offsets[:-1]].prod(axis=1)
        values = factors.values(CELLS) + law.noise(rng, len(CELLS)) / np.sqrt(precisions)
        rows = Observations(CELLS, values, SHAPE, weights)
        if (
            censored
        ):  # Each is known only by its stretch of a fixed scale, and what stands for it is fixed too.
            edges = np.array([-np.inf, -2, 0, 1, np.inf])
            stretch = np.searchsorted(edges, values)
            ranges = np.column_stack([edges[stretch - 1], edges[stretch]])
            rows = replace(rows, values=np.array([0, -3, -1, 0.5, 2])[stretch], ranges=ranges)
        chain = Chain(
            factors, priors, truth, law, seed=int(rng.integers(2**32)), sweeps=100 + int(rng.integers(2))
        )
        before = statistics(chain, rows)
        step(chain, Target(Layout.of(LocalDataset(rows)), covariates, Symmetry.none(2)), sampler)
        return before, statistics(chain, rows)

    return replicate


@pytest.fixture(autouse=True)
def noise_that_single_precision_resolves(monkeypatch):
    monkeypatch.setattr(noise, "LEAST_VARIANCE", 0.01)


def draw_noise(chain, target, rng):
    chain.draw_noise(target, 0, True, rng)


def draw_rows(chain, target, rng):
    chain.draw_rows(target, 0, RELAXATION, rng)


def sweep(chain, target, _):
    chain.sweep(target, chain.generator())


STEPS = {
    **{name: (prior_step(name), 1800 if name == "exchangeable" else 700) for name in PRIORS},
    **{f"features, {name}": (featured_step(name), 1200) for name in PRIORS},
    "censored rows": (chain_step(draw_rows, censored=True), 400),
    "censored noise": (chain_step(draw_noise, censored=True), 400),
    "scales": (scales_step, 2000),
    "shape": (shape_step, 6000),
    "noise": (chain_step(draw_noise), 250),
    **{f"rows under {name}": (chain_step(draw_rows, prior=name), 250) for name in PRIORS},
    **{f"sweep under {name}": (chain_step(sweep, likelihood=name), 400) for name in NOISES},
}
DRAWS = {
    ("wishart", "draw_scale", "standard_gamma"): "exchangeable",
    ("wishart", "draw_precision", "standard_normal"): "exchangeable",
    ("wishart", "draw_precision", "standard_gamma"): "exchangeable",
    ("wishart", "draw_mean", "standard_normal"): "exchangeable",
    ("featured", "_draw_stretches", "standard_normal"): "features, markov",
    ("featured", "_draw_scales", "chisquare"): "scales",
    ("featured", "_draw_scales", "exponential"): "scales",
    ("featured", "_draw_luck", "gumbel"): "features, markov",
    ("featured", "_regressed", "standard_normal"): "features, markov",
    ("featured", "_draw_group", "standard_normal"): "features, exchangeable",
    ("noise", "draw_level", "standard_gamma"): "noise",
    ("noise", "draw_noise", "standard_gamma"): "noise",
    ("noise", "draw_shape", "standard_gamma"): "shape",
}
# Seeds, and the Metropolis step, whose errors are planted by hand below.
OTHER_DRAWS = {"seed_from", "proposal", "redraw"}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_keeps_the_joint_law(name):
    sampler = Spoiled(1)
    assert worst_score(*STEPS[name], sampler) < LIMIT
    assert {site for site in sampler.sites if site[1] not in OTHER_DRAWS} <= DRAWS.keys()


@pytest.mark.parametrize("site", DRAWS, ids="-".join)
def test_an_error_of_30_percent_in_any_draw_is_found(site):
    assert worst_score(*STEPS[DRAWS[site]], Spoiled(1, site)) > LIMIT


def test_an_error_of_30_percent_in_the_rows_is_found(monkeypatch):
    right = Step.noise.fget
    monkeypatch.setattr(Step, "noise", property(lambda step: 1.3 * right(step)))
    assert worst_score(*STEPS["rows under exchangeable"], Spoiled(1)) > LIMIT


def test_an_error_of_30_percent_in_the_censored_values_is_found(monkeypatch):
    right = reference.truncated_draw
    monkeypatch.setattr(reference, "truncated_draw", lambda *args: 1.3 * right(*args))
    monkeypatch.setattr(
        Layout, "of", lambda data, of=Layout.of: replace(of(data), backend=reference.ReferenceSolver)
    )
    assert worst_score(*STEPS["censored noise"], Spoiled(1)) > LIMIT


def test_an_error_of_30_percent_in_the_latent_precisions_is_found(monkeypatch):
    right = Student.working

    @callback
    def wrong(values, fitted, weights, normals, parameters):
        right(values, fitted, weights, normals, parameters)
        for t in range(len(weights)):
            weights[t] *= 1.3

    monkeypatch.setattr(Student, "working", staticmethod(wrong))
    assert worst_score(*STEPS["noise"], Spoiled(1)) > LIMIT


@pytest.mark.parametrize(
    "spoil",
    [
        lambda law, _: law * [1, 1.3, 1, 1],
        lambda law, _: law / [1, 1, 1.3, 1],
        lambda law, rng: np.array([*law[:2], np.clip(law[2] + rng.normal(0, 0.25), 0, 1), law[3]]),
    ],
    ids=["decay", "power", "clipped"],
)
def test_a_lopsided_metropolis_proposal_is_found(monkeypatch, spoil):
    right = markov.proposal
    monkeypatch.setattr(markov, "proposal", lambda law, rng: spoil(right(law, rng), rng))
    assert worst_score(*STEPS["markov"], Spoiled(1)) > LIMIT
