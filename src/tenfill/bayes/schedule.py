"""How long the chains run and how wide they grow, as held-out rows decide.

Each chain first learns without its own fold of the rows. All of them advance together, a leg of
sweeps at a time, and their pooled error on those folds settles the tails, the width and the end
of the burn-in. They then take in every row, and are sampled.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats
from tenfill.bayes.chain import Chain, Target
from tenfill.bayes.knobs import K
from tenfill.bayes.posterior import WIDTH_STEP, Block, Posterior
from tenfill.data.observations import Observations
from tenfill.runtime.progress import advance
from tenfill.runtime.stages import Stages
from tenfill.runtime.threads import parallel_map, threads_in_use

MAX_WIDTH = 128
HEAVY_TAILS = 0.25
_MAX_LEGS = 25  # Of burn-in at the final width.
_KEPT_BYTES = 128e6


@dataclass(frozen=True)
class Leg:
    """Chains after some sweeps, and the blocks that each made on the way."""

    chains: list[Chain]
    blocks: list[list[Block]]


@dataclass(frozen=True)
class Runner:
    """Runs chain k on `targets[k]`, and stops short at the `deadline` (on the clock of `time.monotonic`)."""

    targets: Sequence[Target]
    stages: Stages
    deadline: float

    def run(self, chains: Sequence[Chain], blocks: int, span: int) -> Leg:
        """Copies of the chains after that many blocks, each of `span` sweeps."""

        def stage() -> Leg:
            leg = Leg([chain.resized(chain.factors.rank) for chain in chains], [[] for _ in chains])

            def sample(index: int) -> None:
                leg.blocks[index].append(
                    Block.sample(leg.chains[index], self.targets[index], span, self.deadline)
                )

            # A chain to a thread beats sharing out each sweep, unless threads would be left idle.
            apart = len(chains) >= threads_in_use() and self.targets[0].layout.data.size < 300_000
            for _ in range(blocks):
                (parallel_map if apart else _serial_map)(sample, range(len(chains)))
                if self.late():
                    break
            return leg

        return self.stages.run(Leg, stage)

    def late(self, seconds: float = 0.0) -> bool:
        """Whether work that takes `seconds` would pass the deadline."""
        return time.monotonic() + seconds > self.deadline


def _serial_map(function, items):
    return [function(item) for item in items]


@dataclass(frozen=True)
class Trained:
    """A leg, and its `errors` on the held-out rows."""

    leg: Leg
    errors: Floats

    @property
    def loss(self) -> float:
        """A mean absolute error that a few wild rows cannot sway: far steadier than the RMSE."""
        sizes = np.abs(self.errors)
        return float(np.minimum(sizes, 3 * np.quantile(sizes, 0.9)).mean())


@dataclass(frozen=True)
class Tuner:
    """Takes chains from their start to the end of their burn-in. Chain k has not seen `held[k]`."""

    runner: Runner
    held: Sequence[Observations]

    def tune(self, chains: Sequence[Chain]) -> tuple[Leg, bool]:
        """The last leg, and whether the chains had stopped improving."""
        best = self._with_best_tails(self._advance(chains))
        data = self.runner.targets[0].layout.data
        widest = min(
            K["maxw"], 3 * data.size / sum(data.shape)
        )  # Wider factors would far outnumber the rows.
        while (width := 2 * best.leg.chains[0].factors.rank) <= widest and not self.runner.late():
            advance("Choosing the rank", np.log2(width / 2 / WIDTH_STEP) / np.log2(MAX_WIDTH / WIDTH_STEP))
            wider = self._advance([chain.resized(width) for chain in best.leg.chains])
            gain = 1 - wider.loss / max(best.loss, 1e-12)
            if K["log"]:
                print("   widen", width, round(gain, 4))
            best = wider if gain > K["gain"] / 4 else best
            if gain < K["gain"]:
                break
        for done in range(_MAX_LEGS):
            if self.runner.late():
                break
            advance("Settling", done / _MAX_LEGS)
            before, best = best, self._advance(best.leg.chains)
            if K["log"]:
                print("   settle", round(1 - best.loss / before.loss, 4))
            if best.loss >= (1 - K["settle"]) * before.loss or best.loss < 1e-5:
                return best.leg, not self.runner.late()
        return best.leg, False

    def _advance(self, chains: Sequence[Chain]) -> Trained:
        leg = self.runner.run(self.runner.run(chains, 1, K["leg"] // 2).chains, 4, K["leg"] // 4)
        symmetry = self.runner.targets[0].symmetry
        errors = [
            held.values - Posterior.of(blocks, [chain], symmetry).means(held.coords)
            for chain, blocks, held in zip(leg.chains, leg.blocks, self.held, strict=False)
        ]
        return Trained(leg, np.concatenate(errors))

    def _with_best_tails(self, light: Trained) -> Trained:
        """Heavy tails where outliers are so many that they spoil the fit to the rest."""
        first = light.leg.chains[0]
        if self.runner.late():
            return light
        heavy, usual = self._advance([replace(first, tails=HEAVY_TAILS)]), light.errors[: len(self.held[0])]
        excess = heavy.errors**2 - usual**2
        closer = np.median(np.abs(heavy.errors)) < 0.7 * np.median(np.abs(usual))
        if K["log"]:
            print(
                "   tails",
                np.median(np.abs(heavy.errors)) / np.median(np.abs(usual)),
                excess.mean() / (excess.std() / np.sqrt(len(excess))),
            )
        # On skewed data heavy tails also come closer to most rows, but at the cost of the mean.
        if closer and excess.mean() < excess.std() / np.sqrt(len(excess)):
            return self._advance(
                [heavy.leg.chains[0], *(replace(chain, tails=HEAVY_TAILS) for chain in light.leg.chains[1:])]
            )
        return light


def sample_posterior(runner: Runner, chains: Sequence[Chain], burn_in: int) -> Posterior:
    """Let the chains take in the runner's rows for `burn_in` sweeps, then keep as many blocks as memory allows."""
    kept = int(np.clip(_KEPT_BYTES / (2 * chains[0].factors.table.nbytes), 8, K["blocks"]))
    rounds = -(-kept // (2 * len(chains)))
    span = max(K["span"], round(K.get("total", 80) / 2 / rounds))
    leg, blocks = runner.run(chains, 1, burn_in), []
    for done in range(rounds):
        advance("Sampling", done / rounds)
        if runner.late():
            break
        leg = runner.run(leg.chains, 2, span)
        blocks += [block for made in leg.blocks for block in made]
    return Posterior.of(blocks or [made[0] for made in leg.blocks], leg.chains, runner.targets[0].symmetry)
