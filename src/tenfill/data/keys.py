"""Hashing and sorting of integer coordinates."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tenfill.arrays import Floats, Ints
from tenfill.runtime.jit import kernel


@kernel
def mix(state: Any) -> Any:
    """Scramble 64 bits, one to one (the finaliser of SplitMix64)."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _hash_rows(coords: Ints, modes: Ints, seed: Any, first: int, out: Ints) -> None:
    for row in range(len(coords)):
        state = mix(seed)
        for mode in modes:
            state = mix(state + np.uint64(coords[row, mode]) + np.uint64(0x9E3779B97F4A7C15))
        if first >= 0:
            state = mix(state + np.uint64(first + row) + np.uint64(0x9E3779B97F4A7C15))
        out[row] = state


def hash_rows(coords: Ints, modes: Iterable[int], seed: int = 0, first: int = -1) -> Ints:
    """A uint64 for each row of `coords`, (n, n_modes), from its coordinates in `modes`.

    It stands in for the index of a cell or a fibre, which can overflow 64 bits. Saved models
    hold these keys, so the function must never change. Given the number of the `first` row, each row's own
    number counts as one more coordinate.
    """
    out = np.empty(len(coords), np.uint64)
    _hash_rows(
        np.require(coords, np.int32, ["C", "W"]),
        np.fromiter(modes, np.int64),
        np.uint64(seed),
        int(first),
        out,
    )
    return out


def fibre_keys(coords: Ints, mode: int) -> Ints:
    """The hash of the fibre along `mode` through each cell."""
    return hash_rows(coords, (other for other in range(coords.shape[1]) if other != mode))


def uniform(keys: Ints) -> Floats:
    """Hashes as numbers in [0, 1)."""
    return (keys >> np.uint64(11)) * 2.0**-53


@kernel
def _place(keys: Ints, cursor: Ints, order: Ints) -> None:
    for index in range(len(keys)):
        order[cursor[keys[index]]] = index
        cursor[keys[index]] += 1


def counting_sort(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """A stable order of `keys`, which lie in range(size), and the size + 1 bounds of their runs."""
    bounds = np.zeros(size + 1, np.int64)
    np.cumsum(np.bincount(keys, minlength=size), out=bounds[1:])
    order = np.empty(len(keys), np.int64)
    _place(np.require(keys, np.int32, ["C", "W"]), bounds.copy(), order)
    return order, bounds


def runs(ordered: Ints) -> Ints:
    """The bounds of the runs of equal entries in a sorted array."""
    if not len(ordered):
        return np.zeros(1, np.int64)
    return np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
