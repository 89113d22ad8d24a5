"""`Chain.sweep` in one kernel, for data so small that a sweep would mostly wait for the interpreter.

It takes the same steps with the same numbers, and leaves the interpreter free for other chains.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tenfill.arrays import Bools, Floats, Ints
from tenfill.backends.interface import Shard, Weighting
from tenfill.backends.vector.rows import solve_shard
from tenfill.backends.vector.solver import kernel_data
from tenfill.backends.vector.weights import Data, Move, Prior
from tenfill.inference.gibbs import Chain, Target, duties, seed_from
from tenfill.model.noise import Noise, draw_noise
from tenfill.model.priors import exchangeable, markov
from tenfill.model.terms.factors import free_columns, pin
from tenfill.runtime.jit import inner, kernel


class _Labels(NamedTuple):
    """For each table row, its `counts`; and along an order, its neighbours and whether it is even.

    The neighbours' codes and gaps lie mode after mode, each as a flattened (2, labels).
    """

    offsets: Ints
    shares: Floats
    counts: Floats
    codes: Ints
    gaps: Floats
    is_even: Bools
    is_odd: Bools


@dataclass(frozen=True)
class Compiled:
    """A target's rows in one `shard`, whose labels are those of all the modes."""

    shard: Shard
    labels: _Labels

    @staticmethod
    def of(target: Target, chain: Chain) -> "Compiled | None":
        """None unless the rows are at hand, and the priors are among those that the kernel knows."""
        kinds = {type(prior) for prior in chain.priors}
        if not kinds <= {exchangeable.Exchangeable, markov.Markov} or not (shard := target.layout.joined()):
            return None
        sizes = target.layout.shape
        codes, gaps, is_even = zip(
            *(
                (known.neighbours.codes.ravel(), known.neighbours.gaps.ravel(), known.is_even)
                if known.unit
                else (np.zeros(2 * size, np.intp), np.zeros(2 * size), np.ones(size, bool))
                for known, size in zip(target.covariates, sizes, strict=True)
            ),
            strict=True,
        )
        shares = np.array([target.symmetry.share(mode) for mode in range(len(sizes))])
        even = np.concatenate(is_even)
        counts, neighbours = np.concatenate(target.counts), (np.concatenate(codes), np.concatenate(gaps))
        return Compiled(shard, _Labels(np.cumsum([0, *sizes]), shares, counts, *neighbours, even, ~even))

    def run(self, chain: Chain, sweeps: int, total: Floats) -> None:
        """Move a chain by some sweeps, and add its table to `total` after each."""
        n_modes, scales = len(chain.priors), chain.noise.scales.copy()
        means = np.array([prior.mean for prior in chain.priors], float)
        precisions = np.array([prior.precision for prior in chain.priors], float)
        laws = np.array([own.law if isinstance(own, markov.Markov) else np.zeros(4) for own in chain.priors])
        precision = _sweeps(
            self.shard,
            self.labels,
            kernel_data(
                chain.factors, 0, True, 1, Weighting(chain.likelihood, chain.noise.precision, scales)
            ),
            np.array([free_columns(mode, n_modes, chain.factors.rank) for mode in range(n_modes)]),
            means,
            precisions,
            laws,
            chain.sweeps,
            chain.sweeps + sweeps,
            chain.widened_at,
            chain.relaxation,
            total,
            chain.generator(),
        )
        chain.noise, chain.sweeps = Noise(precision, scales), chain.sweeps + sweeps
        for mode, (prior, law) in enumerate(zip(chain.priors, laws.tolist(), strict=True)):
            along = {"decay": law[1], "power": law[2]} if law[0] else {}
            chain.priors[mode] = replace(prior, mean=means[mode], precision=precisions[mode], **along)


@kernel
def _sweeps(
    whole: Shard,
    labels: _Labels,
    data: Data,
    free: Ints,
    means: Floats,
    precisions: Floats,
    laws: Floats,
    first: int,
    last: int,
    widened_at: int,
    overshoot: float,
    total: Floats,
    rng: np.random.Generator,
) -> float:
    """The noise's precision after the sweeps. All else is moved in place."""
    table, precision, width, rank = (
        data.table,
        data.precision,
        data.table.shape[1],
        free.shape[1] + len(free) - 1,
    )
    base = np.zeros((width, width), np.float32)
    for sweep in range(first, last):
        by_label, with_priors, relaxation = duties(sweep, widened_at, overshoot)
        for turn in range(-1, len(means)):  # The first is the noise's.
            mode = turn if turn >= 0 else sweep % len(means)
            start, end = labels.offsets[mode], labels.offsets[mode + 1]
            shard = Shard(
                0, False, whole.bounds[start : end + 1], whole.rows, whole.values, whole.weights, whole.ranges
            )
            codes = labels.codes[2 * start : 2 * end].reshape(2, end - start)
            gaps = labels.gaps[2 * start : 2 * end].reshape(2, end - start)
            rows, errors, ones = (
                np.zeros((end - start, free.shape[1])),
                np.zeros(end - start),
                np.ones(end - start),
            )
            mean, law, is_ordered = means[mode], laws[mode], laws[mode, 0] > 0
            for group in range(2 if is_ordered and turn >= 0 else 1):
                _gather(table[start:end], free[mode], rows)
                if turn >= 0 and with_priors and not group:
                    if is_ordered:
                        centre, drawn, moved = markov.redraw(
                            rows, codes[0], gaps[0], mean, precisions[mode], law, rng
                        )
                        _copy(moved, law)
                    else:
                        centre, drawn = exchangeable.redraw(rows, ones, mean, precisions[mode], rng)
                    _copy(centre, mean)
                    _copy(drawn.reshape(-1), precisions[mode].reshape(-1))
                centres, strength = mean.reshape(1, -1), ones
                if is_ordered and turn >= 0:
                    centres, strength = markov.between(rows, mean, codes, gaps, law)
                coupled, pinned = pin(free[mode], width, precisions[mode], centres)
                active = (labels.is_odd if group else labels.is_even)[start : end if turn >= 0 else start]
                solve_shard(
                    shard,
                    Data(
                        table,
                        start,
                        True,
                        seed_from(rng),
                        data.working,
                        data.parameters,
                        data.normals,
                        precision,
                        data.scales,
                        labels.shares[mode],
                    ),
                    rank * (turn >= 0),
                    Prior(base, coupled, strength.astype(np.float32), pinned),
                    Move(active, relaxation, np.sqrt(relaxation * (2 - relaxation)), False),
                    table[start:end],
                    errors,
                )
            if turn < 0:
                precision = draw_noise(
                    precision, data.scales[start:end], labels.counts[start:end], errors, by_label, rng
                )
        for row in range(len(table)):
            for column in range(width):
                total[row, column] += table[row, column]
    return precision


@inner
def _gather(table: Floats, columns: Ints, out: Floats) -> None:
    for row in range(len(out)):
        for column in range(len(columns)):
            out[row, column] = table[row, columns[column]]


@inner
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]
