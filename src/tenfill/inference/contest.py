"""The choice among the forms of a family, by short runs and their forecasts of held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from tenfill.arrays import Floats
from tenfill.data.dataset import Dataset
from tenfill.data.observations import Observations
from tenfill.inference.adjustment import dispersion
from tenfill.inference.beginning import Encoded, begin
from tenfill.inference.schedule import BurnIn, Runner, Scored
from tenfill.model.likelihoods.base import Likelihood
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.table.schema import Schema

_LEVELS = (np.arange(10) + 0.5) / 10
LOG = []


@dataclass(frozen=True)
class Entry:
    """A likelihood's first run: on the `folds`, of rows that all together would be `whole`."""

    likelihood: Likelihood
    whole: Encoded
    folds: list[Encoded]
    burn_in: BurnIn
    run: Scored

    def losses(self, held: Sequence[Observations]) -> tuple[Floats, Floats]:
        """Each held-out row's ranked probability score, and the error of its mean."""
        parts, likelihood = [], self.likelihood
        for rows, fold, posterior in zip(
            held, self.folds, self.burn_in.runner.posteriors(self.run), strict=True
        ):
            means = posterior.means(rows.coords)
            parts.append(
                fold.units.restore(rows.coords, rows.shape, means, posterior.spreads(rows.coords, means))
            )
        rows, (location, spread) = Observations.join(held), np.hstack(parts)
        spread *= dispersion(likelihood.encode(rows), location, spread)
        misses = rows.values - likelihood.observe(location + ndtri(_LEVELS)[:, None] * spread)
        pinball = np.maximum(_LEVELS[:, None] * misses, (_LEVELS[:, None] - 1) * misses)
        return pinball.mean(axis=0), rows.values - likelihood.mean(location, spread)


def contest(
    forms: Sequence[Likelihood],
    data: Dataset,
    splits: Sequence[tuple[Dataset, Observations]],
    schema: Schema,
    chains: int,
    seed: int,
    stages: Stages,
    deadline: float,
) -> Entry:
    """The form with the best forecasts, unless its means are clearly worse. Each is further from the plainest."""
    held = [rows for _, rows in splits]
    mass, size = Observations.join(held).mass, data.moments.deviation or 1.0

    def entered(likelihood: Likelihood) -> Entry:
        whole = Encoded.of(data, likelihood, schema)
        folds = [Encoded.of(train, likelihood, schema, whole.units) for train, _ in splits]
        runner = Runner([fold.target(schema) for fold in folds], stages, deadline)
        burn_in = BurnIn(
            runner,
            [fold.units.standardise(likelihood.encode(rows)) for fold, rows in zip(folds, held, strict=True)],
        )
        started = stages.run(partial(begin, runner.targets, len(folds) * chains, likelihood, seed))
        return Entry(likelihood, whole, folds, burn_in, burn_in.advance(started))

    best = entered(forms[0])
    LOG.clear()
    for done, likelihood in enumerate(forms[1:], 1):
        if best.burn_in.runner.is_late:
            break
        advance("Choosing the family", done / len(forms))
        entry = entered(likelihood)
        (score, errors), (own_score, own_errors) = (
            np.divide(one.losses(held), size) for one in (best, entry)
        )
        excess = mass * (own_errors**2 - errors**2)
        LOG.append(
            f"{likelihood.power}:{mass @ own_score / (mass @ score):.3f},{np.sqrt(np.mean(own_errors**2) / np.mean(errors**2)):.3f},{excess.mean() / excess.std() * np.sqrt(len(excess)):.1f}"
        )
        if mass @ own_score < mass @ score and excess.mean() < 2 * excess.std() / np.sqrt(len(excess)):
            best = entry
    return best
