"""Modes that share their labels and can be swapped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import factorial
from typing import Any

import numpy as np

from tenfill.arrays import Ints
from tenfill.data.observations import Observations
from tenfill.errors import InputError, LimitError

MAX_SWAPS = 24


@dataclass(frozen=True)
class Symmetry:
    """The permutations of the modes that leave the tensor as it is, the identity first."""

    swaps: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        if not self.swaps or any(sorted(swap) != list(range(len(self.swaps[0]))) for swap in self.swaps):
            raise InputError("A symmetry must consist of permutations of the modes.")

    @staticmethod
    def none(n_modes: int) -> "Symmetry":
        """No modes can be swapped."""
        return Symmetry((tuple(range(n_modes)),))

    @staticmethod
    def parse(symmetric: Any, n_modes: int, position: Callable[[Any], int]) -> "Symmetry":
        """Read the `symmetric` parameter: modes, or groups of modes, that can be swapped."""
        if symmetric is None or (isinstance(symmetric, Sequence) and not symmetric):
            return Symmetry.none(n_modes)
        if isinstance(symmetric, str) or not isinstance(symmetric, Sequence | np.ndarray):
            raise InputError(f"symmetric must list modes, as in (0, 1); got {symmetric!r}.")
        groups = [
            [position(mode) for mode in (group if isinstance(group, list | tuple) else [group])]
            for group in symmetric
        ]
        moved = [mode for group in groups for mode in group]
        if len(groups) < 2 or len(set(map(len, groups))) > 1 or len(set(moved)) < len(moved):
            raise InputError(
                f"symmetric needs two or more different modes, or groups of equal length; got {symmetric!r}."
            )
        if factorial(len(groups)) > MAX_SWAPS:
            raise LimitError(f"At most 4 modes or groups can be symmetric; got {len(groups)}.")
        swaps = []
        for shuffled in permutations(groups):
            source = dict(zip(moved, (mode for group in shuffled for mode in group), strict=True))
            swaps.append(tuple(source.get(mode, mode) for mode in range(n_modes)))
        return Symmetry(tuple(swaps))

    def orbit(self, mode: int) -> list[int]:
        """The modes that can take the place of `mode`, itself included, in order."""
        return sorted({swap[mode] for swap in self.swaps})

    def share(self, mode: int) -> float:
        """The weight of an image in `mode`: one over the times that each label meets the same observation."""
        return len(self.orbit(mode)) / len(self.swaps)

    def images(self, coords: Ints) -> Ints:
        """The cells (n, n_modes) under each swap in turn: (n_swaps * n, n_modes)."""
        if len(self.swaps) == 1:
            return coords
        return np.concatenate([coords.take(swap, axis=1) for swap in self.swaps])

    def canonical(self, coords: Ints) -> Ints:
        """One image for each cell, the same whichever image is given."""
        least = coords
        for swap in self.swaps[1:]:
            image = coords.take(swap, axis=1)
            first = (np.arange(len(coords)), (image != least).argmax(axis=1))
            least = np.where((image[first] < least[first])[:, None], image, least)
        return least


def with_images(part: Observations, symmetry: Symmetry) -> Observations:
    """Each observation once for each swap. Its images stay together, wherever the parts are cut."""
    coords = part.coords.take(symmetry.swaps, axis=1).reshape(-1, len(part.shape))
    return replace(part.take(np.arange(len(coords)) // len(symmetry.swaps)), coords=coords)
