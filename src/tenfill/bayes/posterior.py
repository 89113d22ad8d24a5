"""What is kept of the chains, and the predictions that it makes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_rows
from tenfill.backends.layout import table_offsets
from tenfill.backends.vector.products import line_zeros, sum_products
from tenfill.bayes.chain import Chain, Target, free_columns
from tenfill.bayes.priors import Line, RowPrior, inverse_root
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.model.unseen import Bracket
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.table.schema import Cells, Schema

WIDTH_STEP = 16  # Whole vectors on every machine, so that saved tables need no padding.


@dataclass(frozen=True)
class Block:
    """A few consecutive sweeps of a chain, as tables of (sum of mode sizes, width) float32.

    The `mean` of their factors predicts as well as all of them together would. The last `draw`
    keeps the posterior's spread, and `priors` are those that went with it.
    """

    mean: Floats
    draw: Floats
    priors: tuple[RowPrior, ...]

    @staticmethod
    def sample(chain: Chain, target: Target, sweeps: int, deadline: float) -> "Block":
        """Run a chain on, for one sweep at least."""
        table = chain.factors.table
        total = line_zeros(table, *table.shape)
        first = chain.sweeps
        while chain.sweeps == first or (chain.sweeps < first + sweeps and time.monotonic() < deadline):
            chain.sweep(target)
            total += table
        total /= np.float32(chain.sweeps - first)
        return Block(total, table.copy(), tuple(chain.priors))


@dataclass(frozen=True)
class Posterior:
    """Blocks from one or more chains, in standardised units.

    The noise at a cell has the variance `noise` times the `variances` of its labels (one for each table row).
    """

    shape: tuple[int, ...]
    symmetry: Symmetry
    blocks: tuple[Block, ...]
    noise: float
    variances: Floats

    def __post_init__(self) -> None:
        rows, n_modes = sum(self.shape), len(self.shape)
        width = self.blocks[0].mean.shape[-1] if self.blocks and self.blocks[0].mean.ndim else 0
        tables = [table for block in self.blocks for table in (block.mean, block.draw)]
        free = width - n_modes + 1
        if (
            not width
            or width % WIDTH_STEP
            or min(self.shape) < 1
            or self.variances.shape != (rows,)
            or len(self.symmetry.swaps[0]) != n_modes
            or any(table.shape != (rows, width) or table.dtype != np.float32 for table in tables)
            or any(not table.flags.c_contiguous for table in tables)
            or any(
                [prior.precision.shape for prior in block.priors] != [(free, free)] * n_modes
                for block in self.blocks
            )
        ):
            raise InputError("The posterior's tables do not match its shape.")

    @staticmethod
    def of(blocks: Sequence[Block], chains: Sequence[Chain], symmetry: Symmetry) -> "Posterior":
        """The posterior that these chains, which made these blocks, agree on."""
        # Geometric means, since chains split the noise differently between its level and the modes.
        variances = np.exp(np.mean([np.log(chain.variances) for chain in chains], axis=0))
        noise = float(np.exp(-np.mean([np.log(chain.precision) for chain in chains])))
        return Posterior(chains[0].factors.shape, symmetry, tuple(blocks), noise, variances)

    @property
    def width(self) -> int:
        """The columns of each table: a bias for each mode, then the components."""
        return self.blocks[0].mean.shape[1]

    def rank(self, mass: Floats, margin: float = 1.0) -> int:
        """The most directions along any mode with `margin` times the energy that noise could give one.

        `mass` is each table row's weight. Counting components would overstate the rank, since
        several can share one direction.
        """
        cuts = table_offsets(self.shape)[1:-1]
        whole, centred = [], []
        for rows, weights in zip(np.split(self.blocks[-1].mean, cuts), np.split(mass, cuts), strict=True):
            shares = weights.astype(float) / weights.sum()
            whole.append((rows.T * shares) @ rows)
            centred.append(whole[-1] - np.outer(shares @ rows, shares @ rows))
        least = margin * max(2 * self.noise * sum(self.shape) * len(self.shape) / mass.sum(), 1e-7)
        energies = (
            np.linalg.eigvals(gram @ np.prod(whole[:mode] + whole[mode + 1 :], axis=0)).real
            for mode, gram in enumerate(centred)
        )
        return max(1, *(int((energy > least).sum()) for energy in energies))

    def noise_at(self, coords: Ints) -> Floats:
        """The noise's standard deviation at each cell."""
        rows = table_rows(self.symmetry.canonical(coords), self.shape)
        return np.sqrt(self.noise * self.variances.take(rows).prod(axis=0, dtype=float))

    def means(self, coords: Ints) -> Floats:
        """The posterior mean at each cell."""
        tables = [block.mean for block in self.blocks]
        return _in_chunks(
            lambda rows: self._values(tables, coords[rows]).mean(axis=0, dtype=float), len(coords)
        )

    def fibres(self, coords: Ints, mode: int) -> Floats:
        """The posterior mean along `mode` through each cell, without symmetry: (n, mode size)."""
        others, offsets = np.delete(table_rows(coords, self.shape), mode, axis=0), table_offsets(self.shape)
        total = np.zeros((len(coords), self.shape[mode]), np.float32)
        for block in self.blocks:
            total += block.mean[others].prod(axis=0) @ block.mean[offsets[mode] : offsets[mode + 1]].T
        return total / np.float32(len(self.blocks))

    def doubts(self, coords: Ints, means: Floats) -> Floats:
        """The posterior standard deviation at each cell, about its mean."""
        return _in_chunks(
            lambda rows: np.sqrt(np.mean((self.draws(coords[rows]) - means[rows]) ** 2, axis=0)), len(coords)
        )

    def draws(self, coords: Ints) -> Floats:
        """Each block's draw at each cell: (n_blocks, n)."""
        return self._values([block.draw for block in self.blocks], coords)

    def _values(self, tables: Sequence[Floats], coords: Ints) -> Floats:
        rows = table_rows(self.symmetry.images(self.symmetry.canonical(coords)), self.shape)
        out = np.empty((len(tables), rows.shape[1]), np.float32)
        for table, values in zip(tables, out, strict=True):
            sum_products(table, rows, values)
        swaps = len(self.symmetry.swaps)
        return out if swaps == 1 else out.reshape(len(tables), swaps, len(coords)).mean(axis=1)

    def extended(self, schema: Schema, cells: Cells, rng: np.random.Generator | None = None) -> "Posterior":
        """The posterior with rows for the cells' unseen labels, from the prior given their neighbours.

        Without `rng` all the new labels of a mode share their random part, so that a cell's
        spread does not depend on which others were asked for.
        """
        if not any(map(len, cells.unseen)):
            return self
        offsets = table_offsets(self.shape)
        ends = insertion_points(self.shape, cells)
        brackets = [
            _bracket(known, new) for known, new in zip(schema.positions, cells.positions, strict=True)
        ]
        common = np.random.default_rng(0).standard_normal((len(self.blocks), len(self.shape), 1, self.width))
        blocks = []
        for block, shared in zip(self.blocks, common, strict=True):
            means, draws = [], []
            for mode, bracket in enumerate(brackets):
                noise = (
                    shared[mode] if rng is None else rng.standard_normal((bracket.gaps.shape[1], self.width))
                )
                mean, draw = _new_rows(block, mode, offsets[mode] + bracket.codes, bracket.gaps, noise)
                means.append(mean)
                draws.append(draw)
            tables = (
                np.insert(old, ends, np.vstack(new), axis=0)
                for old, new in ((block.mean, means), (block.draw, draws))
            )
            blocks.append(Block(next(tables), next(tables), block.priors))
        usual = np.add.reduceat(self.variances, offsets[:-1]) / self.shape
        variances = np.insert(self.variances, ends, np.repeat(usual, list(map(len, cells.unseen))))
        shape = tuple(size + len(new) for size, new in zip(self.shape, cells.unseen, strict=True))
        return replace(self, shape=shape, blocks=tuple(blocks), variances=variances)


def insertion_points(shape: tuple[int, ...], cells: Cells) -> Ints:
    """Where `np.insert` has to put the table rows of the cells' unseen labels."""
    return np.repeat(table_offsets(shape)[1:], list(map(len, cells.unseen)))


def _in_chunks(function: Callable[[slice], Floats], length: int) -> Floats:
    return np.concatenate([np.empty(0), *parallel_map(function, chunks(length, 1 << 14))])


def _bracket(known: Floats | None, new: Floats) -> Bracket:
    """The neighbours of new labels, with gaps in the units that the prior uses."""
    line = Line.of(known) if len(new) else None
    bracket = Bracket.of(known if line else None, new)
    return replace(bracket, gaps=bracket.gaps / line.unit) if line else bracket


def _new_rows(block: Block, mode: int, sides: Ints, gaps: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The mean and a draw of the rows that lie at these gaps from the table rows `sides`, both (2, k)."""
    prior, width = block.priors[mode], block.mean.shape[1]
    mean, draw = np.ones((2, gaps.shape[1], width), np.float32)
    if len(mean):
        free, links = free_columns(mode, len(block.priors), width), prior.links(gaps)
        mean[:, free], strength = prior.between(block.mean[sides][..., free], links)
        spread = noise[:, free] @ inverse_root(prior.precision) / np.sqrt(strength)[:, None]
        draw[:, free] = prior.between(block.draw[sides][..., free], links)[0] + spread
    return mean, draw
