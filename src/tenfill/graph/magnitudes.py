"""The sizes of a CP model's factors, which show in far fewer rows than their signs.

Over the unknown signs, a value at (i, j, k) has the variance sum_r a_ir b_jr c_kr, where a, b and c
are the squared factors. These have positive means, so each pair of modes sees them as a matrix, and
a fixed number of rows for each label reveals them. They tell which component dominates each row.
The signs of one component are then a noisy XOR problem on its own rows, with little interference from
the others. No sign enters the sizes, so a search for signs is tested against the same null as before.
"""

from dataclasses import replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.interface import Shard
from tenfill.backends.layout import Layout
from tenfill.backends.vector.products import BLOCK, combine, dot_products, gather_products, line_zeros
from tenfill.backends.vector.simd import lanes_of, load, store
from tenfill.data.observations import Observations
from tenfill.graph.guesses import Effort, Residuals, distinct, label_sums, significant_terms
from tenfill.graph.thinning import FEW_ROWS, thinned
from tenfill.runtime.jit import kernel

MAX_COMPONENTS = 16
_FLOOR = 0.02  # Added to every variance, for the noise.
_FREEDOM = 20.0  # Of the Student's t that the values follow, so that an outlier's pull is bounded.
_SWEEPS, _MOMENTUM = 36, 0.7
_PATIENCE = 26  # If no component has dropped out within as many sweeps, all are fitting noise.
_FAINT = 0.1  # A component with less than this share of the largest one's variance is dropped.
_TRIES = 5  # If none of as many of the largest components has signs to find, the rest are not tried.
_SIGNS = Effort(guided=8, free=8)
_UNINFORMATIVE = 0.2  # Rows whose sign says less than this of a component's are not worth their time.


def terms_by_magnitude(residuals: Residuals, rng: np.random.Generator, fewest: float) -> Factors:
    """Significant rank-one terms, sought singly if the values' sizes show `fewest` components or more."""
    layout, scale = residuals.layout, residuals.scale
    variances = fit_variances(layout, scale, fewest, rng)
    found = nothing = variances.select(slice(0))
    for index in range(variances.rank):
        if index == _TRIES and not found.rank:
            break
        component = variances.select([index])
        rows = layout.data.transform(clauses, scale, variances, component)
        if not rows.size:
            continue
        xor = Residuals.of(Layout.of(rows, layout.dtype), rows, thinned(rows, FEW_ROWS).collect(), nothing)
        term = significant_terms(xor, rng, _SIGNS).select(slice(1))
        term.stacked[:] *= np.sqrt(component.stacked)
        term[0][:] *= scale
        found = found.beside(term)
    return distinct(found)


def fit_variances(layout: Layout, scale: float, fewest: float, rng: np.random.Generator) -> Factors:
    """Squared factors of the values over `scale`, largest first; none if under `fewest` components remain.

    This is the Itakura-Saito factorisation, by multiplicative updates with momentum. An entry's prior is
    a scaled chi-squared with its column's mean, which drives out the components that are not needed.
    """
    shape = layout.shape
    variances = Factors.zeros(shape, MAX_COMPONENTS, layout.dtype)
    spread = np.exp(0.5 * rng.standard_normal(variances.stacked.shape, np.float32))
    variances.stacked[:] = spread / spread.mean() * MAX_COMPONENTS ** (-1 / len(shape))
    velocities = [np.zeros_like(matrix) for matrix in variances.matrices]
    # Degrees of freedom, which grow as the pull of noise on a label does.
    priors = np.clip(0.14 * np.sqrt(layout.data.size / np.array(shape)), 0.5, 2).tolist()
    for sweep in range(_SWEEPS):
        for mode, own in enumerate(variances.matrices):
            sums = label_sums(layout.shards[mode], len(own), _sums, variances, mode, scale)
            step = np.log(
                (own * sums[:, 0] + priors[mode]) / (own * (sums[:, 1] + priors[mode] / own.mean(axis=0)))
            )
            step = np.clip(step + _MOMENTUM * velocities[mode], -1, 1)
            own *= np.exp(step)
            # A label's total settles in one step. Only its split among the components is slow.
            velocities[mode] = step - step.mean(axis=1, keepdims=True)
        sizes = np.prod([own.mean(axis=0, dtype=float) for own in variances.matrices], axis=0)
        kept = sizes > _FAINT * sizes.max()
        if kept.sum() < fewest or (sweep == _PATIENCE and kept.sum() == MAX_COMPONENTS):
            return variances.select(slice(0))
        if not kept.all():
            variances, velocities = variances.select(kept), [own[:, kept] for own in velocities]
    return variances.select(np.argsort(-sizes[kept]))


def clauses(part: Observations, scale: float, variances: Factors, component: Factors) -> Observations:
    """The rows that tell the sign of one `component` of the `variances`, each with that sign's mean."""
    own = component.values(part.coords)
    # The sizes are estimates, so half of the component's own variance stays with the noise.
    noise = variances.values(part.coords) - own / 2 + _FLOOR
    signs = np.tanh(part.values / scale * np.sqrt(own) / noise)
    return replace(part, values=signs, ranges=None).take(np.abs(signs) > _UNINFORMATIVE)


def _sums(shard: Shard, variances: Factors, out: Floats, mode: int, scale: float) -> None:
    first, values = int(variances.offsets[mode]) + shard.first, shard.values / scale
    variance_sums(variances.table, first, shard.bounds, shard.rows, values, out)


@kernel
def variance_sums(table: Floats, first: int, bounds: Ints, rows: Ints, values: Floats, out: Floats) -> None:
    """Add the two sides of the gradient, for table rows from `first` on, to `out`, (runs, 2, width).

    With z = value ** 2 / variance, they are product / variance times z (freedom + 1) / (freedom + z), and
    product / variance itself.
    """
    width, real = table.shape[1], table.dtype.type
    products = line_zeros(table, np.int64(BLOCK), width)
    precisions, pulls = np.empty(BLOCK, table.dtype), np.empty(BLOCK, table.dtype)
    for run in range(len(bounds) - 1):
        for start in range(bounds[run], bounds[run + 1], BLOCK):
            count = min(BLOCK, bounds[run + 1] - start)
            gather_products(table, rows, start, count, products)
            dot_products(products, count, table, np.int64(first + run), precisions)
            own = values[start:]
            for t in range(count):
                precisions[t] = precision = real(1) / (precisions[t] + real(_FLOOR))
                score = min(own[t] * own[t] * precision, real(1e9))
                pulls[t] = precision * score * real(_FREEDOM + 1) / (real(_FREEDOM) + score)
            for column in range(0, width, lanes_of(table)):
                at = 2 * run * width + column
                store(out, at, load(out, at) + combine(products, column, count, width, pulls))
                store(
                    out,
                    at + width,
                    load(out, at + width) + combine(products, column, count, width, precisions),
                )
