"""Taking in new observations without the old ones.

What the old observations say of a label is summed up as a Gaussian about its present row. Its
precision is the prior's, plus the label's weight so far times the Gram matrix of an average
observation, which follows from the factors. The row solver then combines that with the new rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors, table_offsets, table_rows
from tenfill.backends.interface import Gaussian, Step, Weighting
from tenfill.backends.layout import Layout
from tenfill.backends.solver import solve_rows
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry, with_images
from tenfill.errors import InputError
from tenfill.inference.scores import scored
from tenfill.model.described import Described
from tenfill.model.likelihoods.base import Likelihood, Support
from tenfill.model.model import Adjustment, Model
from tenfill.model.posterior import Block, Posterior, insertion_points
from tenfill.model.sizes import resized
from tenfill.model.terms.factors import free_columns, pinned
from tenfill.runtime.threads import parallel_map
from tenfill.table.schema import Cells, Schema

_GRAM_ROWS = 500  # Enough labels to tell a mode's second moments.


def label_mass(part: Observations, symmetry: Symmetry) -> Floats:
    """The weight of the observations of each table row, images included."""
    rows = table_rows(symmetry.images(part.coords), part.shape).ravel()
    weights = None if part.weights is None else np.resize(part.weights, len(rows))
    return np.bincount(rows, weights, sum(part.shape)).astype(np.float32)


def updated(model: Model, schema: Schema, cells: Cells, rows: Observations, seed: int) -> Model:
    """The model after `rows`, which are `cells` coded by a `schema` that has their unseen labels too."""
    if not model.units.scale and (model.likelihood.latent(rows.values) != model.units.centre).any():
        raise InputError(
            "This model was fitted to constant values, so it knows no scale for others. Refit it."
        )
    points, support = insertion_points(model.schema.shape, cells), Support.of(LocalDataset(rows))
    if (likelihood := model.likelihood.admitting(support)) is None:
        raise InputError(
            f"This model takes {model.likelihood.needs} like those that it was fitted to. Refit it."
        )
    posterior, mass = model.posterior.extended(model.schema, cells), np.insert(model.mass, points, 0)
    units, given, latent = model.units.extended(model.schema, cells), rows, likelihood.encode(rows)

    def usual(coords: Ints) -> Floats:
        means = posterior.means(coords)
        location, spread, _ = units.restore(coords, schema.shape, means, posterior.spreads(coords, means))
        return location if likelihood.is_logarithmic else np.hypot(location, spread).clip(1e-300)

    if len(points):
        units = replace(units, labels=resized(units.labels, latent, usual, mass == 0, schema, likelihood))
    rows = units.standardise(latent)
    batch = _Batch.of(with_images(rows, schema.symmetry), posterior, mass, likelihood, seed)
    # Extending has copied the factors, if there was anything to add.
    blocks = [
        b if len(points) else replace(b, mean=b.mean.copy(), draw=b.draw.copy()) for b in posterior.blocks
    ]
    described = {
        mode: own
        for mode, own in enumerate(posterior.described)
        if own and (schema.described_codes(mode, cells.unseen[mode]) >= 0).all()
    }
    parallel_map(
        lambda index: batch.move(_informed(blocks[index], index, described), seed + index), range(len(blocks))
    )
    posterior = replace(posterior, blocks=tuple(blocks))
    terms = tuple(term.updated(schema, points, scored(rows, posterior, model.shift)) for term in model.terms)
    mass = mass + label_mass(rows, schema.symmetry)
    adjustment = updated_adjustment(model.adjustment, points, given, mass * units.weight)
    return Model(schema, likelihood, units, posterior, model.shift, terms, model.amounts, adjustment, mass)


def _informed(block: Block, index: int, described: dict[int, Described]) -> Block:
    """The block with the narrower priors of labels that features describe. It shares its factors."""
    priors = (
        described[m].regressions[index].rest if m in described else own for m, own in enumerate(block.priors)
    )
    return replace(block, priors=tuple(priors))


def updated_adjustment(adjustment: Adjustment, points: Ints, rows: Observations, mass: Floats) -> Adjustment:
    """Move each effect of the fallback by its label's new residuals, over all the `mass` that it has seen."""
    if (old := adjustment.fallback) is None:
        return adjustment
    offsets = table_offsets(rows.shape)
    new = replace(old, effects=np.insert(old.effects, points, 0), offsets=offsets[:-1])
    for mode in np.argsort(rows.shape)[::-1]:
        labels, predicted = rows.coords[:, mode] + offsets[mode], new.predict(rows.coords)
        moves = np.bincount(labels, rows.mass * (rows.values - predicted), len(mass)) / np.maximum(
            mass, 1e-300
        )
        if new.multiplies:
            usual = np.bincount(labels, predicted, len(mass)) / np.maximum(
                np.bincount(labels, None, len(mass)), 1
            )
            moves *= np.divide(1 + new.effects, usual, out=np.zeros(len(mass)), where=usual > 0)
        new.effects[:] += moves
    return replace(adjustment, fallback=new)


@dataclass(frozen=True)
class _Batch:
    """New observations, laid out over just the table rows that they touch, which are `touched`.

    `evidence` is the precision that each of those has gathered so far, in average observations,
    and `typical` holds table rows of each mode, drawn as often as their observations count.
    """

    layout: Layout
    posterior: Posterior
    touched: Ints
    evidence: Floats
    typical: list[Ints]
    likelihood: Likelihood

    @staticmethod
    def of(
        rows: Observations, posterior: Posterior, mass: Floats, likelihood: Likelihood, seed: int
    ) -> "_Batch":
        offsets, rng = table_offsets(posterior.shape), np.random.default_rng(seed)
        labels, codes = zip(
            *(np.unique(column, return_inverse=True) for column in rows.coords.T), strict=True
        )
        compact = replace(rows, coords=np.column_stack(codes).astype(np.int32), shape=tuple(map(len, labels)))
        weights = np.split((mass * posterior.noise.scales).astype(float), offsets[1:-1])
        typical = [
            start + rng.choice(len(w), _GRAM_ROWS, p=w / w.sum())
            for start, w in zip(offsets, weights, strict=False)
        ]
        usual = np.array([w.sum() for w in weights]) / (mass.sum() / len(weights))
        touched = [own + start for own, start in zip(labels, offsets, strict=False)]
        evidence = [
            w[own] * usual.prod() / level for w, own, level in zip(weights, labels, usual, strict=True)
        ]
        layout = Layout.of(LocalDataset(compact))
        return _Batch(
            layout, posterior, np.concatenate(touched), np.concatenate(evidence), typical, likelihood
        )

    def move(self, block: Block, seed: int) -> None:
        """Update a block in place. Its draw shifts with its mean, and is drawn afresh for new labels."""
        means, draws, touched = block.mean.stacked, block.draw.stacked, self.touched
        before = Factors.unstack(means[touched], self.layout.shape)
        after, fresh = before.copy(), np.split(self.evidence == 0, before.offsets[1:-1])
        moments: list[Floats] = [means[rows].T @ means[rows] / np.float32(len(rows)) for rows in self.typical]
        # New labels go first and twice, so that the old ones do not move to explain them.
        newcomers = [mode for mode, new in enumerate(fresh) if new.any()]
        # A range tells less than a value in each step, so it takes several.
        steps = 1 if self.layout.data.collect().ranges is None else 4
        for mode in steps * [
            *newcomers,
            *sorted(range(len(fresh)), key=lambda mode: -self.layout.shape[mode]),
        ]:
            self._solve(block, before, after, mode, moments, Step())
        drawn = Factors.unstack(draws[touched] + (after.stacked - before.stacked), before.shape)
        for mode in newcomers:
            self._solve(block, before, drawn, mode, moments, Step((seed << 8) + mode, active=fresh[mode]))
        means[touched], draws[touched] = after.stacked, drawn.stacked

    def _solve(
        self, block: Block, before: Factors, factors: Factors, mode: int, moments: list[Floats], step: Step
    ) -> None:
        noise, share = self.posterior.noise, self.posterior.symmetry.share(mode)
        free = free_columns(mode, len(before.shape), before.rank)
        prior = pinned(free, before.rank, block.priors[mode].precision, np.empty((0, len(free))), np.ones(1))
        gram = share * noise.precision * np.prod(moments[:mode] + moments[mode + 1 :], axis=0)
        evidence = self.evidence[before.offsets[mode] : before.offsets[mode + 1]]
        so_far = Gaussian(prior.coupled, gram, evidence, before[mode])
        weighting = Weighting(self.likelihood, noise.precision, noise.scales[self.touched], share)
        solve_rows(self.layout, factors, mode, so_far, weighting, step)
