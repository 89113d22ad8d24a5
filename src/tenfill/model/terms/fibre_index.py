"""Residuals, looked up by fibre."""

from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.data.keys import fibre_keys, runs
from tenfill.runtime.jit import kernel

_LOW = np.uint64(1 << 22)


@dataclass(frozen=True)
class FibreIndex:
    """Residuals sorted by fibre along `mode`, and by place within each.

    Fibre f has the hash `keys[f]`, the rows from `bounds[f]` to `bounds[f + 1]` and the sum
    `totals[f]`. Keys whose top bits spell b start at `buckets[b]`. `places` is empty without an order.
    """

    mode: int
    buckets: Ints
    keys: Ints
    bounds: Ints
    totals: Floats
    places: Floats
    residuals: Floats

    @staticmethod
    def of(coords: Ints, residuals: Floats, mode: int, places: Floats | None) -> "FibreIndex":
        """Index `residuals` at `coords`; `places` puts the mode's labels on a line, in usual gaps."""
        keys = _fibre_keys(coords, mode)
        if places is None:
            order = np.argsort(keys)
        else:
            order = np.argsort(
                keys | np.argsort(np.argsort(places)).astype(np.uint64)[coords[:, mode]] % _LOW
            )
        keys, residuals = keys[order], residuals[order]
        along = np.empty(0) if places is None else places[coords[order, mode]]
        del order
        bounds = runs(keys)
        keys, totals = keys[bounds[:-1]], np.add.reduceat(residuals, bounds[:-1])
        bounds, bits = bounds.astype(np.uint32), len(keys).bit_length()
        buckets = np.zeros((1 << bits) + 1, np.uint32)
        np.cumsum(
            np.bincount((keys >> np.uint64(64 - bits)).view(np.int64), minlength=1 << bits), out=buckets[1:]
        )
        return FibreIndex(mode, buckets, keys, bounds, totals, along, residuals[: len(along)].copy())

    def sums(self, coords: Ints, at: Floats, reach: float, kernels: int, window: int) -> Floats:
        """Sums of residuals and of their weights, for cells at the places `at` (or none).

        They are (1 or 1 + kernels, 2, n). The first pair is over the cell's whole fibre, and the
        others fade with distance from it, as `FibreMeans` describes.
        """
        out = np.zeros((1 + kernels if len(self.places) else 1, 2, len(coords)), np.float32)
        shift = np.uint64(65 - (len(self.buckets) - 1).bit_length())
        index = self.buckets, self.keys, self.bounds, self.totals, self.places, self.residuals
        _look_up(*index, _fibre_keys(coords, self.mode), shift, at, reach, window, out)
        return out


def _fibre_keys(coords: Ints, mode: int) -> Ints:
    """Hashes whose low bits are left free for the order within a fibre."""
    return fibre_keys(coords, mode) // _LOW * _LOW


@kernel
def _look_up(
    buckets: Ints,
    keys: Ints,
    bounds: Ints,
    totals: Floats,
    places: Floats,
    residuals: Floats,
    wanted: Ints,
    shift: np.uint64,
    at: Floats,
    reach: float,
    window: int,
    out: Floats,
) -> None:
    for cell in range(len(wanted)):
        bucket = np.int64(wanted[cell] >> shift)
        for fibre in range(buckets[bucket], buckets[bucket + 1]):
            if keys[fibre] != wanted[cell]:
                continue
            first, end = np.int64(bounds[fibre]), np.int64(bounds[fibre + 1])
            out[0, 0, cell], out[0, 1, cell] = totals[fibre], end - first
            if not len(at) or np.isnan(at[cell]):
                break
            low, high = first, end
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if places[middle] < at[cell] else (low, middle)
            for row in range(max(first, low - window), min(end, low + window)):
                weight = np.exp(np.float32(-min(abs(places[row] - at[cell]) / reach, 5.0)))
                for line in range(1, len(out)):
                    out[line, 0, cell] += weight * residuals[row]
                    out[line, 1, cell] += weight
                    weight = (weight * weight) * (weight * weight) if line < len(out) - 1 else weight
