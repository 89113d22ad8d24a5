"""How long the chains run and how wide they grow, as held-out rows decide.

The chains first learn without a fold of the rows. They advance together, a leg of sweeps at a
time, and their error on the folds settles the tails, the width and the end of the burn-in. They
then take in every row, and are sampled.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.bayes.chain import Chain, Target
from tenfill.bayes.posterior import Block, Posterior
from tenfill.data.observations import Observations
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.runtime.threads import parallel_map, threads_in_use

LIGHT_TAILS, HEAVY_TAILS = 1 / 50, 1 / 4
# Each width, and the share of the error that the one before it must have saved. A doubling
# costs up to four times as much, and tends to save less than half of what the last one did.
_WIDTHS = {32: 0.0, 64: 0.02, 128: 0.08}
_WORTHWHILE = 0.005  # The share of the error that a wider or a further leg has to save.
_CLEAR = 10.0  # Times the energy that noise could give a direction.
_MAX_LEGS = 25  # Of burn-in at the final width.
_MAX_BLOCKS, _KEPT_BYTES = 32, 64e6  # A posterior keeps fewer blocks of large tables, down to 8.


@dataclass(frozen=True)
class Leg:
    """Chains after some sweeps, and the blocks that each made on the way."""

    chains: list[Chain]
    blocks: list[list[Block]]


@dataclass(frozen=True)
class Tuned(Leg):
    """The last legs of the burn-in as one, and whether the chains had stopped improving."""

    converged: bool


@dataclass(frozen=True)
class Runner:
    """Deals chains out to the `targets` in turn, and stops short at the `deadline` of `time.monotonic`."""

    targets: Sequence[Target]
    stages: Stages
    deadline: float

    def run(self, chains: Sequence[Chain], spans: Sequence[int]) -> Leg:
        """Copies of the chains after a block of each of these numbers of sweeps."""

        def stage() -> Leg:
            leg = Leg([chain.copy() for chain in chains], [[] for _ in chains])

            def sample(job: tuple[int, int]) -> None:
                index, span = job
                target = self.targets[index % len(self.targets)]
                leg.blocks[index].append(Block.sample(leg.chains[index], target, span, self.deadline))

            # A chain to a thread beats sharing out each sweep, unless that leaves threads idle, or the
            # sweeps are so short that the threads would mostly wait for the interpreter.
            apart = len(chains) >= threads_in_use() and 5000 < self.targets[0].layout.data.size < 300_000
            for span in spans:
                jobs = [(index, span) for index in range(len(chains))]
                for batch in [jobs] if apart else [[job] for job in jobs]:
                    parallel_map(sample, batch)
                if self.late:
                    break
            return leg

        return self.stages.run(Leg, stage)

    @property
    def late(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self.deadline

    def posteriors(self, leg: Leg) -> list[Posterior]:
        """For each target that has chains, the posterior of those."""
        step, symmetry = len(self.targets), self.targets[0].symmetry
        return [
            Posterior.of(
                [block for made in leg.blocks[first::step] for block in made],
                leg.chains[first::step],
                symmetry,
            )
            for first in range(min(step, len(leg.chains)))
        ]


@dataclass(frozen=True)
class _Scored:
    """A leg, and its `errors` on the held-out rows."""

    leg: Leg
    errors: Floats

    @property
    def loss(self) -> float:
        """A mean absolute error that a few wild rows cannot sway: far steadier than the RMSE."""
        sizes = np.abs(self.errors)
        return float(np.minimum(sizes, 3 * np.quantile(sizes, 0.9)).mean())

    def gain_over(self, other: "_Scored") -> float:
        """The share of the other's loss that this leg saves, down to what single precision resolves."""
        return 1 - max(self.loss, 5e-6) / max(other.loss, 5e-6)


@dataclass(frozen=True)
class Tuner:
    """Takes chains from their start to the end of their burn-in. The runner's target k lacks `held[k]`."""

    runner: Runner
    held: Sequence[Observations]

    def tune(self, chains: Sequence[Chain]) -> Tuned:
        """Choose the tails and the width, then run the chains until they settle."""
        heavy = self._advance(chains, 0)
        if self._is_plainly_low_rank(heavy.leg):
            lean = _Scored(
                replace(heavy.leg, chains=[replace(chain, lean=True) for chain in heavy.leg.chains]),
                heavy.errors,
            )
            best = self._with_best_tails(lean)
            settled = abs(best.gain_over(heavy)) < 2 * _WORTHWHILE and not self.runner.late
            return Tuned(best.leg.chains, best.leg.blocks, True) if settled else self._settle(best)
        best, gain = self._with_best_tails(heavy), 0.0
        data = self.runner.targets[0].layout.data
        for done, (width, needed) in enumerate(_WIDTHS.items()):
            if width <= heavy.leg.chains[0].factors.rank:  # The start has filled this width already.
                gain = 1.0
                continue
            # Factors that far outnumber the rows would stay at their prior.
            if (
                gain < needed
                or width * sum(data.shape) > 3 * data.size
                or best.loss < 1e-3
                or self.runner.late
            ):
                break
            advance("Choosing the rank", done / len(_WIDTHS))
            wider = self._advance([chain.widened(width) for chain in best.leg.chains], 10)
            gain = wider.gain_over(best)
            # On few held-out rows a small gain may not show; the wider model is then safer, and cheap.
            if gain > _WORTHWHILE - 100 / len(best.errors):
                best = wider
        return self._settle(best)

    def _is_plainly_low_rank(self, leg: Leg) -> bool:
        """Whether a few directions stand far out of the noise, none is near it, and columns are to spare."""
        posterior, data = self.runner.posteriors(leg)[0], self.runner.targets[0].layout.data
        mass = np.concatenate(data.counts).astype(float)
        room = min(posterior.width - len(data.shape) - 1, max(data.shape) // 2)
        return 1 < posterior.rank(mass) == posterior.rank(mass, _CLEAR) < room

    def _settle(self, best: _Scored) -> Tuned:
        # Few held-out rows cannot show a slow gain, so it takes several quiet legs to trust them.
        patience, quiet = 3 if len(best.errors) < 500 else 1, 0
        blocks = [made[2:] for made in best.leg.blocks]
        for done in range(_MAX_LEGS):
            if self.runner.late:
                break
            advance("Settling", done / _MAX_LEGS)
            before, best = best, self._advance(best.leg.chains, 0)
            blocks = [old[2 - 4 * patience :] + new for old, new in zip(blocks, best.leg.blocks, strict=True)]
            quiet += best.gain_over(before) < 2 * _WORTHWHILE
            if quiet == patience:
                return Tuned(best.leg.chains, blocks, not self.runner.late)
        return Tuned(best.leg.chains, best.leg.blocks, False)

    def _advance(self, chains: Sequence[Chain], burn_in: int) -> _Scored:
        leg = self.runner.run(self.runner.run(chains, [burn_in]).chains if burn_in else chains, [5] * 4)
        pairs = zip(self.held, self.runner.posteriors(leg), strict=False)
        return _Scored(
            leg, np.concatenate([held.values - posterior.means(held.coords) for held, posterior in pairs])
        )

    def _with_best_tails(self, heavy: _Scored) -> _Scored:
        """Light tails, unless outliers are so many that they spoil the fit to the rest.

        Heavy ones come first either way: a chain that has once fitted an outlier keeps it.
        """
        if self.runner.late or not heavy.leg.chains[0].tails:
            return heavy
        light = self._advance([replace(chain, tails=LIGHT_TAILS) for chain in heavy.leg.chains], 0)
        sizes = np.abs(light.errors)
        if np.mean(sizes > 8 * np.median(sizes)) < 0.005 or self.runner.late:
            return light
        heavy = self._advance(heavy.leg.chains, 0)
        # A common shift is left out of it, since the correction puts the mean back.
        excess = (heavy.errors - heavy.errors.mean()) ** 2 - (light.errors - light.errors.mean()) ** 2
        chance = excess.std() / np.sqrt(len(excess))
        closer = np.median(np.abs(heavy.errors)) < 0.8 * np.median(sizes)
        return heavy if excess.mean() < (chance if closer else -2 * chance) else light


def sample_posterior(runner: Runner, chains: Sequence[Chain], burn_in: int, sweeps: int) -> Posterior:
    """Let the chains take in the runner's rows for `burn_in` sweeps, then keep about `sweeps` more."""
    kept = int(np.clip(_KEPT_BYTES / (2 * chains[0].factors.table.nbytes), 8, _MAX_BLOCKS))
    rounds = -(-min(kept, len(chains) * sweeps // 3) // (2 * len(chains)))
    span = max(3, round(sweeps / 2 / rounds))
    leg = runner.run(chains, [burn_in])
    blocks: list[Block] = []
    for done in range(rounds):
        advance("Sampling", done / rounds)
        if runner.late:
            break
        leg = runner.run(leg.chains, [span, span])
        blocks += [block for made in leg.blocks for block in made]
    return Posterior.of(blocks or [made[0] for made in leg.blocks], leg.chains, runner.targets[0].symmetry)
