"""What is kept of the chains, and the values that it gives the factor term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import Factors, table_offsets, table_rows
from tenfill.data.symmetry import Symmetry
from tenfill.errors import InputError
from tenfill.model.described import Described
from tenfill.model.noise import Noise
from tenfill.model.priors.base import Covariates, RowPrior
from tenfill.model.terms.factors import free_columns
from tenfill.runtime.threads import in_chunks
from tenfill.table.schema import Cells, Schema


@dataclass(frozen=True)
class Block:
    """A few consecutive sweeps of a chain.

    The `mean` of their factors predicts as well as all of them together would. The last `draw`
    keeps the posterior's spread, and the `priors` and the `noise` are those that went with it.
    `spare`, (n_modes, width), are standard normal numbers from which to draw a new label's row.
    """

    mean: Factors
    draw: Factors
    priors: tuple[RowPrior, ...]
    noise: Noise
    spare: Floats

    def __post_init__(self) -> None:
        (labels, width), n_modes = self.mean.stacked.shape, len(self.mean.shape)
        found = (
            self.draw.stacked.shape,
            self.noise.scales.shape,
            self.spare.shape,
            [len(p.mean) for p in self.priors],
        )
        if found != ((labels, width), (labels,), (n_modes, width), [width - n_modes + 1] * n_modes):
            raise InputError("The posterior's tables do not match its shape.")

    def extended(self, schema: Schema, cells: Cells, rng: np.random.Generator | None) -> "Block":
        """As `Posterior.extended`."""
        width, means, draws, scales = self.mean.rank, [], [], []
        own_scales = np.split(self.noise.scales, self.mean.offsets[1:-1])
        for mode, (prior, positions) in enumerate(zip(self.priors, cells.positions, strict=True)):
            mean, draw = np.ones((2, len(positions), width), np.float32)
            if len(positions):
                free = free_columns(mode, len(self.priors), width)
                labels = Covariates(schema.positions[mode]), Covariates(positions)
                normals = self.spare[mode, None] if rng is None else rng.standard_normal(mean.shape)
                given = self.mean[mode][:, free], self.draw[mode][:, free]
                mean[:, free], draw[:, free] = prior.new_rows(*given, *labels, normals[:, free])
            means.append(np.vstack([self.mean[mode], mean]))
            draws.append(np.vstack([self.draw[mode], draw]))
            scales += [own_scales[mode], np.repeat(1 / np.mean(1 / own_scales[mode]), len(positions))]
        noise = replace(self.noise, scales=np.concatenate(scales))
        return replace(
            self, mean=Factors.of(means, np.float32), draw=Factors.of(draws, np.float32), noise=noise
        )


@dataclass(frozen=True)
class Posterior:
    """Blocks from one or more chains, in standardised units. Values are averaged over the `symmetry`."""

    symmetry: Symmetry
    blocks: tuple[Block, ...]
    described: tuple[Described | None, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of labels of each mode."""
        return self.blocks[0].mean.shape

    @property
    def width(self) -> int:
        """The columns of the factors: a bias for each mode, then the components."""
        return self.blocks[0].mean.rank

    @cached_property
    def noise(self) -> Noise:
        """The noise that the blocks agree on."""
        return Noise.pooled([block.noise for block in self.blocks])

    def noise_at(self, coords: Ints) -> Floats:
        """The noise's deviation at each cell."""
        return self.noise.deviations(table_rows(self.symmetry.canonical(coords), self.shape))

    def means(self, coords: Ints) -> Floats:
        """The posterior mean at each cell."""
        factors = [block.mean for block in self.blocks]
        return in_chunks(
            lambda rows: self._values(factors, coords[rows]).mean(axis=0, dtype=float), len(coords)
        )

    def fibres(self, coords: Ints, mode: int) -> Floats:
        """The posterior mean along `mode` through each cell, without symmetry: (n, mode size)."""
        others = np.delete(table_rows(coords, self.shape), mode, axis=0)
        total = np.zeros((len(coords), self.shape[mode]), np.float32)
        for block in self.blocks:
            total += block.mean.stacked[others].prod(axis=0) @ block.mean[mode].T
        return total / np.float32(len(self.blocks))

    def spreads(self, coords: Ints, means: Floats) -> Floats:
        """The deviation of a new observation from the `means`: that of the draws, and the noise."""
        variances = in_chunks(
            lambda rows: np.mean((self.draws(coords[rows]) - means[rows]) ** 2, axis=0), len(coords)
        )
        return np.sqrt(variances + self.noise_at(coords) ** 2)

    def draws(self, coords: Ints) -> Floats:
        """Each block's draw at each cell: (n_blocks, n)."""
        return self._values([block.draw for block in self.blocks], coords)

    def _values(self, factors: Sequence[Factors], coords: Ints) -> Floats:
        rows = table_rows(self.symmetry.images(self.symmetry.canonical(coords)), self.shape)
        values, swaps = np.array([one.sums(rows) for one in factors]), len(self.symmetry.swaps)
        return values if swaps == 1 else values.reshape(len(factors), swaps, len(coords)).mean(axis=1)

    def extended(self, schema: Schema, cells: Cells, rng: np.random.Generator | None = None) -> "Posterior":
        """The posterior with rows for the cells' unseen labels, from their priors or features.

        Without `rng` all the new labels of a mode share their random part, so that a cell's
        spread does not depend on which others were asked for.
        """
        if not any(map(len, cells.unseen)):
            return self
        wider = replace(self, blocks=tuple(block.extended(schema, cells, rng) for block in self.blocks))
        for mode, described in enumerate(self.described):
            if described is not None:
                wider._describe(described, schema, cells, mode, rng)
        return wider

    def _describe(
        self, described: Described, schema: Schema, cells: Cells, mode: int, rng: np.random.Generator | None
    ) -> None:
        """Overwrite the rows that have been added for unseen labels, where those have features."""
        codes, size = schema.described_codes(mode, cells.unseen[mode]), schema.shape[mode]
        if not len(new := np.flatnonzero(codes >= 0)):
            return
        free, designs = (
            free_columns(mode, len(self.shape), self.width),
            described.designs(schema, mode, codes[new]),
        )
        labels, added = (
            (Covariates(schema.positions[mode]), Covariates(cells.positions[mode][new])),
            np.ix_(size + new, free),
        )
        for index, block in enumerate(self.blocks):
            mean, draw = block.mean[mode], block.draw[mode]
            normals = (
                block.spare[[mode]][:, free] if rng is None else rng.standard_normal((len(new), len(free)))
            )
            mean[added], draw[added] = described.regressions[index].rows(
                (mean[:size, free], draw[:size, free]), designs, labels, normals
            )


def insertion_points(shape: tuple[int, ...], cells: Cells) -> Ints:
    """Where `np.insert` has to put the table rows of the cells' unseen labels."""
    return np.repeat(table_offsets(shape)[1:], list(map(len, cells.unseen)))
