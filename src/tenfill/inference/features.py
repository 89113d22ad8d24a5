"""What is known of the labels apart from their values, on its way into the chains and out of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.backends.factors import table_offsets, table_rows
from tenfill.data.dataset import Dataset
from tenfill.graph.company import company
from tenfill.inference.smoother import Smoother, learners, weighed
from tenfill.model.described import Described, Regression
from tenfill.model.model import Model
from tenfill.model.posterior import Block, Posterior
from tenfill.model.priors.base import Covariates
from tenfill.model.priors.design import Design, Group, standardised
from tenfill.model.priors.featured import Featured
from tenfill.model.sizes import unseen_units
from tenfill.model.terms.factors import free_columns
from tenfill.model.units import Units
from tenfill.runtime.threads import parallel_map
from tenfill.table.features import Features
from tenfill.table.schema import Schema
from tenfill.validation.components import label_counts

_PROBES = 200  # Fibres, whose values say how alike two labels are.
_FEW_LACKING = 0.02  # A fold that lacks a smaller share of the labels needs no regression for them.


@dataclass(frozen=True)
class SideInformation:
    """The chains' `covariates`, and the design of each mode's table, for its known and described labels.

    The whole of the data has `size` rows.
    """

    schema: Schema
    covariates: tuple[Covariates, ...]
    tables: tuple[Design | None, ...]
    size: int

    @staticmethod
    def of(data: Dataset, schema: Schema, features: Sequence[Features | None]) -> "SideInformation":
        """The user's `features`, if there are any, and the company that each label keeps."""
        covariates: list[Covariates] = []
        tables: list[Design | None] = []
        for mode, line in enumerate(map(Covariates, schema.positions)):
            if (first := schema.symmetry.orbit(mode)[0]) < mode:
                covariates.append(covariates[first])
                tables.append(tables[first])
                continue
            own, size = features[mode] if features else None, schema.shape[mode]
            table = Design.of(own, ordered=bool(line.unit)) if own else None
            design = table.take(slice(size)) if table else Design(np.empty((0, size), np.float32))
            if not line.unit:
                activity, basis = company(data, schema.symmetry, mode)
                groups = [Group.of(basis, (1.0, 3.0, 9.0))] if len(basis) else []
                design = Design(
                    np.vstack([design.singles, standardised(activity, size)]), (*design.groups, *groups)
                )
            # Drawing the coefficients should cost much less than the sweeps in between.
            period = int(np.clip(round(design.width * (size + 400) / (3 * data.size + 30_000)), 2, 8))
            covariates.append(replace(line, design=design, period=period) if design.width else line)
            tables.append(table if table and table.width else None)
        return SideInformation(schema, tuple(covariates), tuple(tables), data.size)

    def sized(self, units: Units, data: Dataset) -> Units:
        """The units of `data`, in which labels without rows have the sizes that their features show."""
        if not units.labels.size:
            return units
        labels = units.labels.copy()
        described: list[Floats] = []
        by_mode = np.split(labels, table_offsets(data.shape)[1:-1], axis=1)
        for own, table, line, counts in zip(
            by_mode, self.tables, self.covariates, label_counts(data, self.schema.symmetry), strict=True
        ):
            new = _without_rows(table, counts)
            if table is None or line.unit or not len(new) or not np.ptp(own[:, counts > 0], axis=1).any():
                described.append(np.empty((5, 0)))
                continue
            sizes, lacking = _sizes(own, units, table, counts, new), new < len(counts)
            own[:, new[lacking]] = sizes[:, lacking]
            described.append(sizes[:, ~lacking])
        return replace(units, labels=labels, described=tuple(described))

    def finished(self, posterior: Posterior, data: Dataset) -> Posterior:
        """A posterior of `data`, with what new labels need.

        A new label keeps no company yet, so the chains' featured priors give way to plain ones and to a
        regression on the table alone. The labels that only a fold lacks get their rows in that way too.
        """
        blocks = posterior.blocks
        described: list[Described | None] = [None] * len(self.tables)
        for mode, counts in enumerate(label_counts(data, self.schema.symmetry)):
            if self.covariates[mode].design is None:
                continue
            line, table, smoother = Covariates(self.schema.positions[mode]), self.tables[mode], None
            describes = table is not None and data.size == self.size and table.size > len(counts)
            if table and (describes or np.mean(counts == 0) > _FEW_LACKING):
                values = _values(posterior, data, mode, learners(line, counts))
                smoother = Smoother.of(table, line, counts, values)
            blocks, regressions = zip(
                *parallel_map(_finisher(mode, line, counts, smoother), blocks), strict=True
            )
            if smoother and describes:
                known = len(counts) if line.unit else 0
                matrix = smoother.table.take(slice(len(counts) - known, None)).matrix(smoother.columns)
                described[mode] = Described(matrix, known, regressions)
        return replace(posterior, blocks=blocks, described=tuple(described))

    def without_gains(self, model: Model) -> Model:
        """A described label has its own mean, and needs no gain to bring it to that of the others."""
        if (gains := model.adjustment.unseen_gains) is None:
            return model
        gains = np.where([own is None for own in model.posterior.described], gains, 1.0)
        return replace(model, adjustment=replace(model.adjustment, unseen_gains=gains))


def _without_rows(table: Design | None, counts: Ints) -> Ints:
    """The labels of a table that have no observation: those that a fold lacks, then the described ones."""
    return np.append(np.flatnonzero(counts == 0), np.arange(len(counts), table.size if table else 0))


def _values(posterior: Posterior, data: Dataset, mode: int, labels: Ints) -> Floats:
    """About the posterior mean of some `labels` in some of the data's fibres: (labels, fibres)."""
    others = np.delete(table_rows(data.sample(_PROBES).coords, data.shape), mode, axis=0)
    blocks = posterior.blocks[:: len(posterior.blocks) // 8 + 1]
    return np.mean(
        [own.mean[mode][labels] @ own.mean.stacked[others].prod(axis=0).T for own in blocks],
        axis=0,
        dtype=float,
    )


def _finisher(
    mode: int, line: Covariates, counts: Ints, smoother: Smoother | None
) -> Callable[[Block], tuple[Block, Regression]]:
    """Gives a block a plain prior on one mode and rows for the labels that it lacks, and its regression."""
    labels, lacking = learners(line, counts), np.flatnonzero(counts == 0)
    known, new = (
        weighed(line, counts),
        Covariates(None if line.positions is None else line.positions[lacking]),
    )
    designs: tuple[Floats | None, Floats] = None, np.empty((len(lacking), 0))
    if smoother and len(lacking):
        designs = smoother.design(labels) if line.unit else None, smoother.design(lacking)

    def finish(block: Block) -> tuple[Block, Regression]:
        featured, rng = block.priors[mode], np.random.default_rng(block.spare[mode].view(np.uint32))
        assert isinstance(featured, Featured)
        free = free_columns(mode, len(block.priors), block.mean.rank)
        mean, draw = (own[mode][np.ix_(labels, free)] for own in (block.mean, block.draw))
        plain = featured.rest.redrawn(draw, known, rng).redrawn(draw, known, rng)
        own = (
            smoother.regression(mean, draw, plain, rng)
            if smoother
            else Regression(np.zeros((2, 1, len(free))), plain)
        )
        block = replace(block, priors=(*block.priors[:mode], plain, *block.priors[mode + 1 :]))
        if len(lacking):
            block, at = replace(block, mean=block.mean.copy(), draw=block.draw.copy()), np.ix_(lacking, free)
            normals = rng.standard_normal((len(lacking), len(free)))
            block.mean[mode][at], block.draw[mode][at] = own.rows(
                (mean, draw), designs, (known, new), normals
            )
        return block, own

    return finish


def _sizes(known: Floats, units: Units, table: Design, counts: Ints, new: Ints) -> Floats:
    """`Units.labels` of the `new` labels: what features say, and the usual label of what they leave."""

    def moved(own: Floats, by: Floats) -> Floats:
        stretch, base, size, level, doubt = own + np.zeros(by.shape[1])
        return np.array([stretch * np.exp(by[0]), base + by[1], size * np.exp(by[2]), level + by[3], doubt])

    line = Covariates(None)
    known = known[:, labels := learners(line, counts)]
    values = np.column_stack([np.log(known[0]), known[1], np.log(known[2]), known[3]])
    smoother = Smoother.of(table, line, counts, values / np.maximum(values.std(axis=0), 1e-300))
    found = smoother.coefficients(values)
    old, added = ((smoother.design(own) @ found[:-1] + found[-1]).T for own in (labels, new))
    usual = unseen_units(moved(known, -old), None, units.centre, units.scale)
    return moved(usual, added.clip(values.min(axis=0)[:, None], values.max(axis=0)[:, None]))
