"""Distances from all the walks of the observation graph at once, where a tree keeps only a few.

Labels are placed by the leading eigenvectors of their mode's wedge matrix. The step is then
iterated: labels that came out alike are pooled, so that a wedge may close on any similar fibre
and not only on the same one, which on sparse data multiplies the wedges many times over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy.sparse import csr_array

from tenfill.arrays import Array, Floats, Ints
from tenfill.data.dataset import Dataset, Moments
from tenfill.data.observations import Observations
from tenfill.data.symmetry import Symmetry, with_images
from tenfill.graph.wedges import WedgeGraph, squashed
from tenfill.neighbors.distances import Embedding
from tenfill.validation.baselines import Baseline, fit_additive

MAX_DIMENSION = 16
_POOLED_FIBRE_BITS = 10
_LANCZOS_STEPS = 6
_DENSE = 0.5  # Fibres that are this full close enough wedges by themselves.
_POOLED_ROUNDS = 2
_SQUASH = 2.0  # In standard deviations of the residuals.
_SHRINK = 0.2


@dataclass(frozen=True, eq=False)
class Placement:
    """Where one mode's labels lie, in standard deviations of the values.

    The squared distance between two labels estimates the mean squared difference between their
    slices. It runs low, because large values are squashed and pooling blurs the fibres.

    Attributes:
        effects: (labels,) how far each label's slice lies above the mean.
        components: (labels, k) the eigenvectors of what is left, each scaled by the root of its eigenvalue.
        strengths: (k,) those eigenvalues over the largest.
        pools: for each mode, the pool that each label was in for these wedges; None if none were pooled.
    """

    effects: Floats
    components: Floats
    strengths: Floats
    pools: list[Ints] | None

    def embedding(self, dimension: int, depth: int = 1) -> Embedding:
        """The first `dimension` components, for walks of `depth` wedges: longer ones favour the strong."""
        damping = self.strengths[:dimension] ** ((depth - 1) / 2)
        return Embedding(np.column_stack([self.effects, self.components[:, :dimension] * damping]))

    def denoised(self) -> Embedding:
        """Every component, less the share of it that the weakest one suggests is noise."""
        noise = self.strengths[-1] if len(self.strengths) >= MAX_DIMENSION else 0.0
        signal = 1 - noise / np.maximum(self.strengths, 1e-12)
        return Embedding(np.column_stack([self.effects, self.components * np.sqrt(signal)]))


def place_labels(
    data: Dataset, symmetry: Symmetry, count: int, seed: int, earlier: Sequence[Placement] | None = None
) -> list[Placement]:
    """Each mode's labels along `count` components. Modes that can be swapped share one placement.

    Labels are pooled as they were for `earlier` or, without it, as a first round with no pooling suggests.
    """
    moments = data.moments
    data = data.transform(_standardized, symmetry, moments, moments.mass / data.size)
    # A label's mean needs no walk, and would otherwise take the leading eigenvector, less precisely.
    additive = fit_additive(data)
    effects = np.split(additive.effects, additive.offsets[1:])
    data = data.transform(_residuals, additive)
    unit = _SQUASH * data.moments.deviation or 1.0
    data = data.transform(squashed, 0.0, unit)
    leaders = [symmetry.orbit(mode)[0] for mode in range(len(data.shape))]

    def place(mode: int, pools: list[Ints] | None) -> Placement:
        graph = WedgeGraph.of(data.transform(_pooled, pools) if pools else data, mode)
        components, values = _walk(graph, count, np.random.default_rng([seed, mode]))
        return Placement(effects[mode], unit * components, values / (values[0] or 1.0), pools)

    placed = {mode: place(mode, earlier[mode].pools if earlier else None) for mode in sorted(set(leaders))}
    if not earlier and data.size < _DENSE * prod(data.shape):
        for _ in range(_POOLED_ROUNDS):
            denoised = [placed[mode].denoised() for mode in leaders]
            for mode in placed:
                if pools := _pooling(mode, denoised):
                    placed[mode] = place(mode, pools)
    return [placed[mode] for mode in leaders]


def _walk(graph: WedgeGraph, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """(labels, count) points whose inner products are the mean products along wedges, and the eigenvalues."""
    spectrum = graph.spectrum(count, rng, _LANCZOS_STEPS)
    values = np.maximum(spectrum.values, 0)
    # Labels a and b share about wedges[a] * wedges[b] / total wedges. Dividing that out keeps how
    # often a label occurs from moving it, except that a rare one is drawn towards the middle.
    wedges = graph.parts.sum(_count_wedges)
    shrunk = (1 - _SHRINK) * wedges + _SHRINK * np.median(wedges) + 1
    scale = np.sqrt(wedges.sum()) / shrunk / graph.balance
    return scale[:, None] * spectrum.vectors * np.sqrt(values), values


def _pooling(mode: int, embeddings: Sequence[Embedding]) -> list[Ints] | None:
    """Groups of the other modes' labels that leave `mode` about a thousand fibres; None if it has no more."""
    others = [other for other in range(len(embeddings)) if other != mode]
    if prod(len(embeddings[other]) for other in others) <= 2**_POOLED_FIBRE_BITS:
        return None
    levels = dict.fromkeys(others, 0)
    for _ in range(_POOLED_FIBRE_BITS):
        levels[
            min(others, key=lambda other: (2 ** levels[other] >= len(embeddings[other]), levels[other]))
        ] += 1
    return [
        embedding.groups(levels[other]) if other != mode else np.arange(len(embedding), dtype=np.int32)
        for other, embedding in enumerate(embeddings)
    ]


def _standardized(part: Observations, symmetry: Symmetry, moments: Moments, weight: float) -> Observations:
    return with_images(part.rescaled(moments.mean, moments.deviation or 1.0, weight), symmetry)


def _residuals(part: Observations, additive: Baseline) -> Observations:
    return replace(part, values=part.values - additive.predict(part.coords))


def _pooled(part: Observations, groups: Sequence[Ints]) -> Observations:
    columns = [group[codes] for group, codes in zip(groups, part.coords.T, strict=True)]
    return replace(part, coords=np.column_stack(columns))


def _count_wedges(unfolding: csr_array) -> Array:
    lengths = np.diff(unfolding.indptr)
    return np.bincount(unfolding.indices, np.repeat(lengths - 1.0, lengths), unfolding.shape[1])
