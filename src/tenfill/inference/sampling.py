"""Chains that have settled take in every row, and are sampled."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from tenfill.backends.factors import Factors
from tenfill.data.observations import count_ranges
from tenfill.inference.diagnostics import has_spectral_gap, leading_columns
from tenfill.inference.gibbs import Chain, Target
from tenfill.inference.runner import Run, Runner
from tenfill.model.posterior import Block
from tenfill.runtime.progress import advance

_MAX_BLOCKS, _KEPT_BYTES = 32, 64e6  # A posterior keeps fewer blocks of large factors, down to 8.
_COSTLY_SWEEPS, _PLAIN_SWEEPS = 12, 24  # The most that are kept.
_PLAIN_ROWS = 50  # For each label.
_CENTRING_SWEEPS = 3
_TESTED_ROWS, _AS_WELL = 50_000, 1.01
_SPARE_BIAS, _HELD = 1.5, 1e20  # In variances of a bias's estimate; and a precision that no data can move.


def sample_posterior(runner: Runner, chains: Sequence[Chain], discarded: int, sweeps: int) -> Run:
    """Let the chains take in the runner's rows for some `discarded` sweeps, then keep about `sweeps` more.

    Where rows are ample and the rank is plainly low, the posterior is all but normal. Its mode then stands
    for its mean, which draws would blur, and they only measure its spread.
    """
    is_costly = runner.is_costly(chains)
    run = runner.run(chains, [discarded // (1 + is_costly)])
    pruned, least = _pruned(runner, run), 3 - is_costly
    sweeps = min(sweeps, _COSTLY_SWEEPS if is_costly else _PLAIN_SWEEPS if pruned else sweeps)
    kept = int(np.clip(_KEPT_BYTES / (2 * chains[0].factors.stacked.nbytes), 8, _MAX_BLOCKS))
    rounds = -(-min(kept, len(chains) * sweeps // least) // (2 * len(chains)))
    span, run = max(least, round(sweeps / 2 / rounds)), pruned or run
    for done in range(rounds):
        advance("Sampling", done / rounds)
        if runner.is_late:
            return run
        before, run = run.blocks if done else [[] for _ in chains], runner.run(run.chains, [span, span])
        run = Run(run.chains, [old + new for old, new in zip(before, run.blocks, strict=True)])
    if not pruned:
        return run
    pairs = zip(run.chains, run.blocks, strict=True)
    centred = Run(
        run.chains, [runner.stages.run(partial(_centred, runner.targets[0], *own)) for own in pairs]
    )
    return centred if _fits_as_well(runner, centred, run) else run


def _pruned(runner: Runner, run: Run) -> Run | None:
    """The chains without their spare components, if the rank is plainly low and they then fit as well."""
    (posterior,), (target,), mass = runner.posteriors(run), runner.targets, runner.mass
    data = target.layout.data
    if mass.mean() < _PLAIN_ROWS or any(known.design for known in target.covariates) or runner.is_late:
        return None
    if not has_spectral_gap(posterior, mass) or data.sum(count_ranges):
        return None
    chains = list(map(Chain.narrowed, run.chains, leading_columns(posterior, mass)))
    narrow = runner.run(chains, [2 if runner.is_costly(run.chains) else 8])
    # Spare components may have fitted as much of the noise as they have numbers.
    slack = (posterior.width - chains[0].factors.rank) * len(mass) / data.size / 2
    return narrow if _fits_as_well(runner, narrow, run, slack) else None


def _fits_as_well(runner: Runner, run: Run, other: Run, slack: float = 0.0) -> bool:
    """By the residuals themselves: the noise that a chain states leaves out those that it has written off."""
    rows = runner.targets[0].layout.data.sample(_TESTED_ROWS)
    own, theirs = (np.abs(rows.values - runner.posteriors(one)[0].means(rows.coords)) for one in (run, other))
    return all(
        np.linalg.norm(own, order) <= (_AS_WELL + slack) * np.linalg.norm(theirs, order) for order in (1, 2)
    )


def _centred(target: Target, chain: Chain, blocks: Sequence[Block]) -> list[Block]:
    """A chain's blocks, with the mode that lies near their means in place of those."""
    usual = np.mean([block.mean.stacked for block in blocks], axis=0)
    chain = replace(chain, factors=Factors.unstack(usual, chain.factors.shape), priors=list(chain.priors))
    for mode, (prior, counts) in enumerate(zip(chain.priors, target.counts, strict=True)):
        # Biases that differ no more than noise makes them are held at their mean.
        level = np.average(biases := chain.factors[mode][:, mode], weights=counts)
        if np.mean(counts * (biases - level) ** 2) * chain.noise.usual(chain.factors.offsets) < _SPARE_BIAS:
            precision = block_diag(_HELD, prior.precision[1:, 1:])
            chain.priors[mode] = replace(prior, mean=np.append(level, prior.mean[1:]), precision=precision)
    for mode in list(range(len(chain.priors))) * _CENTRING_SWEEPS:
        chain.draw_rows(target, mode, 1.0, None)
    return [replace(block, mean=chain.factors.copy()) for block in blocks]
