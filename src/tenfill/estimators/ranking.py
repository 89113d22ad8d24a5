"""The best labels of one mode, given the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tenfill.arrays import Array, Floats, Ints
from tenfill.data.keys import fibre_keys
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.table.mode import Mode
from tenfill.table.schema import Cells, Schema

_BATCH_CELLS = 1 << 19
_ELSEWHERE = np.iinfo(np.int32).min


def best_labels(
    estimate: Callable[[Cells, int], Floats],
    schema: Schema,
    contexts: Cells,
    mode: int,
    k: int,
    skipped: Sequence[Ints],
) -> tuple[Array, Floats]:
    """The `k` labels of `mode` that `estimate` rates highest in each context, bar the `skipped` cells."""
    size = schema.shape[mode]
    k = min(k, size)
    keys, first, context = np.unique(
        fibre_keys(contexts.coords, mode), return_index=True, return_inverse=True
    )
    barred = csr_array((len(keys), size), dtype=bool)
    for coords in map(schema.symmetry.images, skipped if len(keys) else []):
        wanted = fibre_keys(coords, mode)
        found = np.searchsorted(keys, wanted)
        match = (keys.take(found, mode="clip") == wanted) & (coords[:, mode] >= 0)
        barred += csr_array((match[match], (found[match], coords[match, mode])), barred.shape)
    codes, scores = np.empty((len(keys), k), np.intp), np.empty((len(keys), k))

    def rank(rows: slice) -> None:
        coords = np.repeat(contexts.coords[first[rows]], size, axis=0)
        coords.reshape(-1, size, coords.shape[1])[:, :, mode] = np.arange(size)
        losses = -estimate(replace(contexts, coords=coords), mode).reshape(-1, size)
        losses[barred[rows].nonzero()] = np.inf
        best = np.sort(np.argpartition(losses, k - 1)[:, :k])
        codes[rows] = np.take_along_axis(
            best, np.argsort(np.take_along_axis(losses, best, 1), kind="stable"), 1
        )
        scores[rows] = -np.take_along_axis(losses, codes[rows], 1)

    parallel_map(rank, chunks(len(keys), max(1, _BATCH_CELLS // size)))
    labels, short = schema.modes[mode].labels[codes], np.isinf(scores)
    if short.any():
        labels, scores = (
            np.where(short, np.array(None), labels.astype(object)),
            np.where(short, np.nan, scores),
        )
    return labels[context], scores[context]


def recode(cells: Cells, like: Cells) -> Ints:
    """The coordinates of `cells`, with unseen labels coded as they are in `like`."""
    coords = cells.coords.copy()
    for column, own, other in zip(coords.T, cells.unseen, like.unseen, strict=True):
        places = Mode(0, other).codes(own) if len(other) else np.full(len(own), -1)
        column[column < 0] = np.where(places < 0, _ELSEWHERE, -1 - places)[-1 - column[column < 0]]
    return coords
