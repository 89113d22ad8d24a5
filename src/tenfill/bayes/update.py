"""Taking in new observations without the old ones.

What the old observations say of a label is summed up as a Gaussian about its present row. Its
precision is the prior's, plus the label's weight so far times the Gram matrix of an average
observation, which follows from the factors. The row solver then combines that with the new rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors
from tenfill.backends.layout import Layout, table_offsets
from tenfill.backends.solver import solve_rows
from tenfill.bayes.chain import free_columns, pinned_prior, share_of
from tenfill.bayes.correction import Residuals, scored, tamed
from tenfill.bayes.model import BayesModel, label_mass
from tenfill.bayes.posterior import Block, Posterior, insertion_points
from tenfill.data.dataset import LocalDataset
from tenfill.data.observations import Observations
from tenfill.data.symmetry import with_images
from tenfill.errors import InputError
from tenfill.runtime.threads import parallel_map
from tenfill.table.schema import Cells, Schema

_GRAM_ROWS = 500  # Enough labels to tell a mode's second moments.


def updated(model: BayesModel, schema: Schema, cells: Cells, rows: Observations, seed: int) -> BayesModel:
    """The model after `rows`, which are `cells` coded with their unseen labels appended to `schema`."""
    if not model.units.scale and (rows.values != model.units.centre).any():
        raise InputError(
            "This model was fitted to constant values, so it knows no scale for others. Refit it."
        )
    rows, points = model.units.standardise(rows), insertion_points(schema.shape, cells)
    posterior, mass = model.posterior.extended(schema, cells), np.insert(model.mass, points, 0)
    batch = _Batch.of(with_images(rows, schema.symmetry), posterior, mass, model.tails, seed)
    # Extending has copied the tables, if there was anything to add.
    blocks = (
        posterior.blocks
        if len(points)
        else [replace(b, mean=b.mean.copy(), draw=b.draw.copy()) for b in posterior.blocks]
    )
    parallel_map(lambda index: batch.move(blocks[index], seed + index), range(len(blocks)))
    posterior = replace(posterior, blocks=tuple(blocks))

    old = model.residuals
    residuals = replace(old, labels=np.insert(old.labels, points, 0))
    if len(old.scores):
        scores = tamed(scored(rows, posterior).values - old.skew)
        coords = np.concatenate([old.coords, rows.coords])
        residuals = Residuals(old.skew, residuals.labels, coords, np.concatenate([old.scores, scores]))
    return replace(
        model, posterior=posterior, residuals=residuals, mass=mass + label_mass(rows, schema.symmetry)
    )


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
    tails: float

    @staticmethod
    def of(rows: Observations, posterior: Posterior, mass: Floats, tails: float, seed: int) -> "_Batch":
        offsets, rng = table_offsets(posterior.shape), np.random.default_rng(seed)
        labels, codes = zip(
            *(np.unique(column, return_inverse=True) for column in rows.coords.T), strict=True
        )
        compact = replace(rows, coords=np.column_stack(codes).astype(np.int32), shape=tuple(map(len, labels)))
        weights = np.split((mass / posterior.variances).astype(float), offsets[1:-1])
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
        return _Batch(layout, posterior, np.concatenate(touched), np.concatenate(evidence), typical, tails)

    def move(self, block: Block, seed: int) -> None:
        """Update a block in place. Its draw shifts with its mean, and is drawn afresh for new labels."""
        posterior, touched = self.posterior, self.touched
        before = Factors(block.mean[touched], self.layout.shape, posterior.width)
        after = before.copy()
        moments: list[Floats] = [
            block.mean[rows].T @ block.mean[rows] / np.float32(len(rows)) for rows in self.typical
        ]
        fresh = np.split(self.evidence == 0, before.offsets[1:-1])
        # New labels go first and twice, so that the old ones do not move to explain them.
        newcomers = [mode for mode, new in enumerate(fresh) if new.any()]
        for mode in [*newcomers, *sorted(range(len(fresh)), key=lambda mode: -self.layout.shape[mode])]:
            self._solve(block, before, after, mode, moments)
        drawn = Factors(block.draw[touched] + (after.table - before.table), before.shape, before.rank)
        for mode in newcomers:
            self._solve(block, before, drawn, mode, moments, active=fresh[mode], seed=(seed << 8) + mode)
        block.mean[touched], block.draw[touched] = after.table, drawn.table

    def _solve(
        self, block: Block, before: Factors, factors: Factors, mode: int, moments: list[Floats], **how: Any
    ) -> None:
        posterior, free = self.posterior, free_columns(mode, len(before.shape), before.rank)
        pins, prior, _ = pinned_prior(
            free, before.rank, block.priors[mode].precision, np.empty((0, len(free)))
        )
        gain = share_of(posterior.symmetry, mode) / posterior.noise
        solve_rows(
            self.layout,
            factors,
            mode,
            prior + np.diag(pins),
            coupled=gain * np.prod(moments[:mode] + moments[mode + 1 :], axis=0),
            strength=self.evidence[before.offsets[mode] : before.offsets[mode + 1]],
            means=before[mode],
            gain=gain,
            scales=1 / posterior.variances[self.touched],
            tails=self.tails,
            **how,
        )
