"""Running chains on threads, a block of sweeps at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tenfill.arrays import Floats
from tenfill.backends.factors import Factors
from tenfill.inference.compiled import Compiled
from tenfill.inference.gibbs import Chain, Target
from tenfill.model.posterior import Block, Posterior
from tenfill.runtime.stages import Stages
from tenfill.runtime.threads import parallel_map, threads_in_use

_FEW_ROWS, _MANY_ROWS = 30_000, 300_000
_COSTLY = 1e10  # Products in a sweep.


@dataclass(frozen=True)
class Run:
    """Chains after some sweeps, and the blocks that each made on the way."""

    chains: list[Chain]
    blocks: list[list[Block]]


@dataclass(frozen=True)
class Runner:
    """Deals chains out to the `targets` in turn, and stops short at the `deadline` of `time.monotonic`."""

    targets: Sequence[Target]
    stages: Stages
    deadline: float
    _compiled: list[Compiled | None] = field(default_factory=list, init=False)

    @property
    def is_late(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self.deadline

    @property
    def mass(self) -> Floats:
        """The observations of each table row, in the first target."""
        return np.concatenate(self.targets[0].layout.data.counts).astype(float)

    def is_costly(self, chains: Sequence[Chain]) -> bool:
        """Whether sweeps are so costly that runs are cut short. With that many rows, draws vary little."""
        data = self.targets[0].layout.data
        return data.size * len(data.shape) * chains[0].factors.rank ** 2 > _COSTLY

    def run(self, chains: Sequence[Chain], spans: Sequence[int]) -> Run:
        """Copies of the chains after a block of each of these numbers of sweeps."""
        return self.stages.run(partial(self._run, chains, spans))

    def posteriors(self, run: Run) -> list[Posterior]:
        """For each target, the posterior of its chains."""
        posteriors = []
        for first, target in enumerate(self.targets):
            blocks = [block for made in run.blocks[first :: len(self.targets)] for block in made]
            # So few normal numbers would otherwise leave the spread of a new label to chance.
            size = np.sqrt(np.mean([block.spare**2 for block in blocks], axis=0))
            posteriors.append(
                Posterior(target.symmetry, tuple(replace(own, spare=own.spare / size) for own in blocks))
            )
        return posteriors

    def _run(self, chains: Sequence[Chain], spans: Sequence[int]) -> Run:
        run = Run([chain.copy() for chain in chains], [[] for _ in chains])
        # A chain to a thread beats sharing out each sweep, unless that leaves threads idle for long.
        size = self.targets[0].layout.data.size
        apart = size < (_MANY_ROWS if len(chains) >= threads_in_use() else _FEW_ROWS)
        if not self._compiled:
            self._compiled.extend(Compiled.of(own, chains[0]) if apart else None for own in self.targets)
        # In the interpreter, threads with short sweeps would mostly wait for each other.
        apart &= all(self._compiled) or size > _FEW_ROWS / 6
        for batch in [range(len(chains))] if apart else [[index] for index in range(len(chains))]:
            parallel_map(partial(self._add_blocks, run, spans), batch)
        return run

    def _add_blocks(self, run: Run, spans: Sequence[int], index: int) -> None:
        for span in spans:
            self._add_block(run, span, index)
            if self.is_late:
                break

    def _add_block(self, run: Run, sweeps: int, index: int) -> None:
        """Run one chain on, for one sweep at least."""
        chain, which = run.chains[index], index % len(self.targets)
        mean, before = Factors.zeros(chain.factors.shape, chain.factors.rank, np.float32), chain.sweeps
        layout, width = self.targets[which].layout, chain.factors.rank
        is_dense = any(layout.is_dense(mode, width, True) for mode in range(len(layout.shape)))
        if not is_dense and (compiled := self._compiled[which]):
            compiled.run(chain, 1 if self.is_late else sweeps, mean.table)
        else:
            rng = chain.generator()
            for _ in range(sweeps):
                chain.sweep(self.targets[which], rng)
                mean.stacked[:] += chain.factors.stacked
                if self.is_late:
                    break
        mean.stacked[:] /= chain.sweeps - before
        spare = np.random.default_rng([chain.seed, chain.sweeps, 0]).standard_normal(
            (len(mean.shape), mean.rank)
        )
        run.blocks[index].append(Block(mean, chain.factors.copy(), tuple(chain.priors), chain.noise, spare))
