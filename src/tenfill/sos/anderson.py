"""Anderson acceleration of a fixed-point iteration."""

import numpy as np

from tenfill.arrays import Floats

_MEMORY = 30


class Anderson:
    """Extrapolates z -> z + step(z) from the last steps, and goes back when that made matters worse.

    The history is kept in single precision: it only proposes points, and reading it is the whole cost.
    """

    def __init__(self, length: int) -> None:
        self._step_changes = np.empty((_MEMORY, length), np.float32)
        self._point_changes = np.empty((_MEMORY, length), np.float32)
        self._gram = np.zeros((_MEMORY, _MEMORY))
        self.forget()

    def forget(self) -> None:
        """Start again, as after a change of the iteration itself."""
        self._count = 0
        self._last: tuple[Floats, Floats, float] | None = None

    def skip(self) -> None:
        """Keep the history, but do not compare the next step with the last: the iteration has drifted."""
        self._last = None

    def advance(self, point: Floats, step: Floats) -> Floats:
        """The next point, given the plain step at this one."""
        plain, size = point + step, float(np.linalg.norm(step))
        last, self._last = self._last, (plain, step, size)
        if last is not None:
            last_plain, last_step, last_size = last
            if self._count and size > 2 * last_size:
                self.forget()
                return last_plain
            self._remember(step - last_step, plain - last_plain, size)
        used = min(self._count, _MEMORY)
        if not used:
            return plain
        overlaps = self._step_changes[:used] @ step.astype(np.float32)
        mix = np.linalg.solve(self._gram[:used, :used] + 1e-5 * np.eye(used), overlaps)
        return plain - mix.astype(np.float32) @ self._point_changes[:used]

    def _remember(self, change: Floats, move: Floats, size: float) -> None:
        scale = np.linalg.norm(change)
        if scale <= 1e-8 * size:
            return
        slot = self._count % _MEMORY
        self._count += 1
        used = min(self._count, _MEMORY)
        self._step_changes[slot] = change / scale
        self._point_changes[slot] = move / scale
        changes = self._step_changes[:used]
        self._gram[slot, :used] = self._gram[:used, slot] = changes @ changes[slot]
