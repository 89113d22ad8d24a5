"""The best labels of one mode, given the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tenfill.arrays import Array, Floats, Ints
from tenfill.data.keys import fibre_keys
from tenfill.errors import InputError
from tenfill.estimators.inputs import read_modes
from tenfill.runtime.threads import chunks, parallel_map
from tenfill.table.columns import as_objects, concatenate, listed_labels, union
from tenfill.table.encoded import places_among
from tenfill.table.mode import Mode
from tenfill.table.schema import Cells, Schema

_BATCH_CELLS = 1 << 19
_ELSEWHERE = np.iinfo(np.int32).min


@dataclass(frozen=True)
class Ranking:
    """The labels of `mode` with the sorted codes `choices`, in each of the `contexts`.

    The contexts are cells whose code in that mode is zero. They list the unseen choices too.
    """

    schema: Schema
    mode: int
    contexts: Cells
    choices: Ints

    @staticmethod
    def of(schema: Schema, mode: int, X: Any, candidates: Any) -> "Ranking":
        """`X` has a column for each other mode. Without `candidates`, every known label is one."""
        columns = read_modes(X, schema.names[:mode] + schema.names[mode + 1 :])
        offered = schema.modes[mode].labels if candidates is None else union([listed_labels(candidates)])
        if not len(offered):
            raise InputError("candidates lists no label.")
        labels = [column.labels for column in columns]
        recoding = schema.recoding([*labels[:mode], offered, *labels[mode:]])
        others = [codes for other, codes in enumerate(recoding.codes) if other != mode]
        coords = np.column_stack([codes[column.codes] for codes, column in zip(others, columns, strict=True)])
        contexts = Cells(
            np.insert(coords, mode, 0, axis=1), tuple(recoding.unseen), tuple(recoding.positions)
        )
        return Ranking(schema, mode, contexts, np.unique(recoding.codes[mode]))

    def coords_of(self, table: Any) -> Ints:
        """The cells of a table, with unseen labels coded as they are in the contexts."""
        cells = self.schema.encode(read_modes(table, self.schema.names))
        coords = cells.coords.copy()
        for column, own, other in zip(coords.T, cells.unseen, self.contexts.unseen, strict=True):
            places = Mode(0, other).codes(own) if len(other) else np.full(len(own), -1)
            column[column < 0] = np.where(places < 0, _ELSEWHERE, -1 - places)[-1 - column[column < 0]]
        return coords

    def best(self, score: Callable[[Cells], Floats], k: int, skipped: Sequence[Ints]) -> tuple[Array, Floats]:
        """The `k` labels with the highest `score` in each context, bar `skipped` cells; and the scores."""
        mode, size, partners = self.mode, len(self.choices), _partners(self.schema, self.mode)
        keys, first, context = np.unique(
            fibre_keys(self.contexts.coords, mode), return_index=True, return_inverse=True
        )
        barred, k = csr_array((len(keys), size), dtype=bool), min(k, size)
        for coords in map(self.schema.symmetry.images, skipped if len(keys) else []):
            rows = places_among(fibre_keys(coords, mode), keys)
            columns = places_among(coords[:, mode], self.choices)
            match = (rows >= 0) & (columns >= 0)
            barred += csr_array((match[match], (rows[match], columns[match])), barred.shape)
        places, scores = np.empty((len(keys), k), np.intp), np.empty((len(keys), k))

        def rank(rows: slice) -> None:
            coords = np.repeat(self.contexts.coords[first[rows]], size, axis=0)
            coords.reshape(-1, size, coords.shape[1])[:, :, mode] = self.choices
            losses = -score(replace(self.contexts, coords=coords))
            losses[(coords[:, partners] == coords[:, [mode]]).any(axis=1)] = np.inf
            losses = losses.reshape(-1, size)
            losses[barred[rows].nonzero()] = np.inf
            best = np.sort(np.argpartition(losses, k - 1)[:, :k])
            places[rows] = np.take_along_axis(
                best, np.argsort(np.take_along_axis(losses, best, 1), kind="stable"), 1
            )
            scores[rows] = -np.take_along_axis(losses, places[rows], 1)

        parallel_map(rank, chunks(len(keys), max(1, _BATCH_CELLS // size)))
        unseen = self.contexts.unseen[mode][-1 - self.choices[self.choices < 0]]
        seen = self.schema.modes[mode].labels[self.choices[self.choices >= 0]]
        offered, short = concatenate([unseen, seen]), np.isinf(scores)
        if short.any():
            offered = np.fromiter([*as_objects(offered), None], object)
            places[short], scores[short] = -1, np.nan
        return offered[places[context]], scores[context]


def _partners(schema: Schema, mode: int) -> list[int]:
    """The modes whose label this one may not repeat.

    In groups such as (drug, dose) only the mode that names a thing has any: two drugs may share a dose.
    """

    def measures(index: int) -> tuple[bool, int]:
        own = schema.modes[index]
        return own.positions is not None, {"String": 0, "Float64": 2}.get(str(own.typed.dtype), 1)

    orbit = schema.symmetry.orbit
    naming = min((m for m in range(len(schema.modes)) if len(orbit(m)) > 1), key=measures, default=mode)
    return [other for other in orbit(mode) if other != mode and naming in orbit(mode)]
