"""A tensor in the bases of its own fibres. Its norms are those of this core, which may be far smaller."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tenfill.arrays import Floats
from tenfill.sos.tensors import DenseTensor

_NEGLIGIBLE = 1e-7  # of the largest singular value; single-precision rounding lies below it
_MAX_WORK = 1e10  # cells times the smaller side of an unfolding


def along_modes(tensor: Floats, matrices: Sequence[Floats | None]) -> Floats:
    """Apply each matrix to the fibres of its mode; None leaves a mode as it is."""
    for mode, matrix in enumerate(matrices):
        if matrix is not None:
            tensor = np.moveaxis(np.tensordot(matrix, tensor, (1, mode)), 0, mode)
    return np.ascontiguousarray(tensor)


@dataclass(frozen=True)
class Compression:
    """`expand(core) + rest` is the tensor. A basis is orthonormal, or None for a mode of full rank."""

    core: Floats
    bases: list[Floats | None]
    rest: Floats | None

    @staticmethod
    def of(tensor: Floats) -> "Compression":
        """Reduce each mode of a nonzero tensor to its rank, where that is quick to find."""
        core = tensor
        bases: list[Floats | None] = [None] * 3
        for mode in np.argsort(tensor.shape).tolist():
            size = core.shape[mode]
            if core.size * min(size, core.size // size) > _MAX_WORK:
                continue
            unfolding = DenseTensor(core).unfolding(mode)
            wide = size < unfolding.shape[1]
            left, singular, _ = np.linalg.svd(
                np.transpose(np.linalg.qr(unfolding.T, "r")) if wide else unfolding, False
            )
            basis = left[:, singular > _NEGLIGIBLE * singular[0]]
            if basis.shape[1] < size:
                bases[mode] = basis
                core = along_modes(core, [basis.T if other == mode else None for other in range(3)])
        return Compression(core, bases, None if core is tensor else tensor - along_modes(core, bases))

    def expand(self, core: Floats) -> Floats:
        """A tensor of the core's shape, in the original coordinates. No norm changes."""
        return along_modes(core, self.bases)
