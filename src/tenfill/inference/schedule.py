"""How wide the chains grow and how long they run.

The chains first learn without a fold of the rows. They advance together, a run of sweeps at a
time, and their error on the folds settles the width and the end of the burn-in.
`sampling.py` goes on from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Bools, Floats
from tenfill.data.observations import Observations
from tenfill.inference.diagnostics import has_spectral_gap
from tenfill.inference.gibbs import Chain
from tenfill.inference.runner import Run, Runner
from tenfill.inference.scores import scores_of, standard_ranges, surprises
from tenfill.runtime.progress import advance

# Each width, and the share of the loss that the one before it must have saved. A doubling
# costs up to four times as much, and tends to save less than half of what the last one did.
WIDTHS = {16: 0.0, 32: 0.0, 64: 0.02, 128: 0.08}
# The last width is this instead, if the one before it saved as much and the dense solver keeps it cheap.
_DENSE_WIDTH, _STARVED = 160, 0.25
_WORTHWHILE = 0.005  # The share of the loss that a wider or a further run has to save.
_MAX_RUNS = 25  # Of burn-in at the final width.


@dataclass(frozen=True)
class Scored(Run):
    """A run, and its `errors` and `loss` on the held-out rows.

    `gain` is the share of the loss that the last widening saved. If `is_quiet`, the last run saved
    little.
    """

    errors: Floats
    loss: float
    gain: float = np.inf
    is_quiet: bool = False

    def beats(self, other: "Scored") -> bool:
        """Whether its squared error is clearly lower, or no higher while most errors are far smaller."""
        # A common shift is left out of it, since the correction puts the mean back.
        excess = (self.errors - self.errors.mean()) ** 2 - (other.errors - other.errors.mean()) ** 2
        closer = np.median(np.abs(self.errors)) < 0.8 * np.median(np.abs(other.errors))
        return bool(excess.mean() < (1 if closer else -2) * excess.std() / np.sqrt(len(excess)))


@dataclass(frozen=True)
class BurnIn:
    """Takes chains from their start to where they settle. The runner's target k lacks `held[k]`."""

    runner: Runner
    held: Sequence[Observations]

    def settled(self, best: Scored) -> Scored:
        """Run the chains on, for as long as that helps."""
        # Few held-out rows cannot show a slow gain, so it takes several quiet runs to trust them.
        patience, blocks, quiet = 3 if len(best.errors) < 500 else 1, best.blocks, int(best.is_quiet)
        # A costly model that has just been widened is left to settle on all the rows.
        quiet |= best.chains[0].factors.rank >= max(WIDTHS) and self.runner.is_costly(best.chains)
        for done in range(_MAX_RUNS):
            if quiet == patience or self.runner.is_late:
                break
            advance("Settling", done / _MAX_RUNS)
            before, best = best, self.advance(best.chains)
            blocks = [old[2 - 4 * patience :] + new for old, new in zip(blocks, best.blocks, strict=True)]
            quiet += _following(before, best).is_quiet
        return replace(best, blocks=blocks)

    def advance(self, chains: Sequence[Chain], discarded: int = 0) -> Scored:
        """The chains after one more run."""
        span = 2 if self.runner.is_costly(chains) else 5
        chains = self.runner.run(chains, [min(discarded, 4 * span)]).chains if discarded else chains
        run = self.runner.run(chains, [span] * 4)
        means, spreads = [], []
        for rows, posterior in zip(self.held, self.runner.posteriors(run), strict=True):
            means.append(posterior.means(rows.coords))
            spreads.append(
                np.ones(len(rows)) if rows.ranges is None else posterior.spreads(rows.coords, means[-1])
            )
        held, mean, spread = Observations.join(self.held), np.concatenate(means), np.concatenate(spreads)
        errors = spread * scores_of(held, mean, spread)
        return Scored(run.chains, run.blocks, errors, _loss(errors, *standard_ranges(held, mean, spread)))

    def resumed(self, last: Scored) -> Scored:
        """One more run, of chains that have just been given more rows."""
        return _following(last, self.advance(last.chains))

    def is_plain(self, run: Run) -> bool:
        """Whether the rank is plainly low."""
        return has_spectral_gap(self.runner.posteriors(run)[0], self.runner.mass)

    def relaxed(self, first: Scored) -> Scored:
        """One more run, under a less robust likelihood unless that does harm."""
        if (likelihood := first.chains[0].likelihood.relaxed()) is None or self.runner.is_late:
            return first
        light = self.advance([replace(chain, likelihood=likelihood) for chain in first.chains])
        sizes = np.abs(light.errors)
        if np.mean(sizes > 8 * np.median(sizes)) < 0.005 or self.runner.is_late:  # No outliers to speak of.
            return _following(first, light)
        robust = self.advance(first.chains)
        return _following(first, robust if robust.beats(light) else light)

    def widened(self, best: Scored, most: int = max(WIDTHS)) -> Scored:
        """Wider chains, for as long as that helps."""
        data, gain = self.runner.targets[0].layout.data, best.gain
        for done, (width, needed) in enumerate(WIDTHS.items()):
            if not best.chains[0].factors.rank < width <= most:
                continue
            # Factors that far outnumber the rows would stay at their prior.
            if (
                gain < needed
                or width * sum(data.shape) > 3 * data.size
                or best.loss < 1e-3
                or self.runner.is_late
            ):
                break
            if self.is_plain(best):
                break
            advance("Choosing the rank", done / len(WIDTHS))
            if (
                width == max(WIDTHS)
                and gain > _STARVED
                and self.runner.targets[0].layout.is_dense(0, width, True)
            ):
                width = _DENSE_WIDTH
            wider = self.advance([chain.widened(width) for chain in best.chains], 10)
            gain = 1 - wider.loss / best.loss
            # On few held-out rows a small gain may not show; the wider model is then safer, and cheap.
            if gain > _WORTHWHILE - 100 / len(best.errors):
                best = wider
            else:
                gain = -np.inf
        return replace(best, gain=gain)


def _following(before: Scored, after: Scored) -> Scored:
    """The wider the chains, the more a run costs, and the more it has to save."""
    needed = 2 * _WORTHWHILE * max(1, after.chains[0].factors.rank / 32) ** 1.5
    return replace(after, is_quiet=after.loss > (1 - needed) * before.loss)


def _loss(errors: Floats, ranged: Bools, ranges: Floats) -> float:
    """A mean absolute error that a few wild rows cannot sway: far steadier than the RMSE.

    Rows that give only a range count by the root of their log loss instead, in a geometric mean.
    """
    sizes = np.abs(errors[~ranged]) if not ranged.all() else np.ones(1)
    exact = max(np.minimum(sizes, 3 * np.quantile(sizes, 0.9)).mean(), 5e-6)  # Single precision ends there.
    share = ranged.mean()
    return float(exact ** (1 - share) * (max(surprises(ranges).mean(), 1e-4) ** (share / 2) if share else 1))
