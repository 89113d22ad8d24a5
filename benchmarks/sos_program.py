"""The full moment program: tenfill's solver against SCS, and the largest sizes that it reaches.

SCS runs at a tolerance of 1e-5 on two forms of the same program: the plain one over all monomials, and
tenfill's four blocks. On the blocks it then runs at ever finer tolerances, until its solution proves the gap
at which tenfill stops; only the last of those runs is counted.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
import scs
from scipy import sparse

from benchmarks.common import geometric_mean, isolated, table
from tenfill import sos
from tenfill.arrays import Floats, Ints
from tenfill.sos.moments import MomentProgram
from tenfill.sos.results import TARGET_GAP

NORMS = {"injective": sos.injective_norm, "nuclear": sos.nuclear_norm}
# The rows that must vanish, the rows of the cones, the cones' orders, and where the third moments are.
Conic = tuple[sparse.sparray, sparse.sparray, list[int], Ints]


def unreduced(shape: tuple[int, ...], degree: int) -> Conic:
    """One moment for each monomial, one matrix, and the spheres as equations."""
    modes = np.split(np.arange(sum(shape)), np.cumsum(shape)[:-1])

    def monomials(top: int) -> list[tuple[int, ...]]:
        return [m for k in range(top + 1) for m in combinations_with_replacement(range(sum(shape)), k)]

    index = {monomial: position for position, monomial in enumerate(monomials(degree))}
    spheres = sparse.lil_array((3 * len(monomials(degree - 2)), len(index)))
    for row, (monomial, mode) in enumerate((m, mode) for m in monomials(degree - 2) for mode in modes):
        spheres[row, index[monomial]] = -1
        for variable in mode:
            spheres[row, index[tuple(sorted((*monomial, variable, variable)))]] = 1
    basis = monomials(degree // 2)
    left, right = np.triu_indices(len(basis))
    columns = [index[tuple(sorted(basis[a] + basis[b]))] for a, b in zip(left, right, strict=True)]
    cone = sparse.csr_array((np.where(left == right, 1, np.sqrt(2)), (np.arange(len(left)), columns)))
    third = [index[x, y, z] for x in modes[0] for y in modes[1] for z in modes[2]]
    return spheres, cone, [len(basis)], np.array(third)


def run_scs(conic: Conic, tensor: Floats, norm: str, tolerance: float, seconds: float) -> dict[str, Any]:
    zero, cone, sizes, third = conic
    cost = np.zeros(cone.shape[1])
    if norm == "injective":
        fixed, values, cost[third] = [0], np.ones(1), -tensor.ravel()
    else:
        fixed, values, cost[0] = third, tensor.ravel(), 1
    matrix = sparse.vstack([sparse.eye_array(len(cost), format="csr")[fixed], zero, -cone], format="csc")
    data = {"A": matrix, "b": np.append(values, np.zeros(matrix.shape[0] - len(values))), "c": cost}
    cones = {"z": len(values) + zero.shape[0], "s": sizes}
    return scs.solve(
        data, cones, eps_abs=tolerance, eps_rel=tolerance, time_limit_secs=seconds, verbose=False
    )


def plain_value(tensor: Floats, norm: str, seconds: float) -> float:
    """SCS's objective on the unreduced program. Building the program counts, as it does for tenfill."""
    return abs(run_scs(unreduced(tensor.shape, 6), tensor, norm, 1e-5, seconds)["info"]["pobj"])


def verified_gap(tensor: Floats, norm: str, tolerance: float, seconds: float) -> float:
    """The gap that SCS's solution of tenfill's blocks proves, after tenfill's repairs."""
    program = MomentProgram(tensor.shape, 6)
    order = []  # SCS reads each triangle by columns.
    for block in program.blocks:
        column, row = np.triu_indices(block.size)
        order += (block.span.start + row * (row + 1) // 2 + column).tolist()
    count, sizes = program.matrix.shape[1], [block.size for block in program.blocks]
    conic = sparse.csr_array((0, count)), program.matrix[order], sizes, np.arange(count)[program.third]
    solution = run_scs(conic, tensor, norm, tolerance, seconds)
    moments, gram = solution["x"], solution["y"][-len(order) :][np.argsort(order)]
    if norm == "injective":
        dual = tensor.ravel()
    else:
        dual, moments[program.third] = -solution["y"][: tensor.size], tensor.ravel()
    return 1 - dual @ moments[program.third] / (
        program.mass_bound(moments) * program.injective_bound(gram, dual)
    )


def on_one_core(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """A call's result and its processor seconds, which compare the solvers on one thread each."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def gaussian(size: int, seed: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((size,) * 3)


def against_scs(seeds: int, limit: float) -> Iterator[list[object]]:
    ratios = []
    for (norm, function), seed in product(NORMS.items(), range(seeds)):
        tensor = gaussian(4, seed)
        result, ours = on_one_core(function, tensor, 6, solver="sdp", n_jobs=1)
        value, plain = on_one_core(plain_value, tensor, norm, limit)
        assert abs(value / result.value - 1) < 1e-3, "The two programs disagree."
        tries = []
        for tolerance in 10 ** -np.arange(5, 9.1, 0.5):
            tries.append(on_one_core(verified_gap, tensor, norm, tolerance, limit))
            if tries[-1][0] <= TARGET_GAP:
                break
        (loose_gap, loose), (_, tight) = tries[0], tries[-1]
        ratios.append([plain / ours, loose / ours, tight / ours])
        auto = on_one_core(function, tensor, 6, n_jobs=1)[1]
        yield [f"{norm}, seed {seed}", auto, ours, result.gap, plain, loose, loose_gap, tight]
    plain, loose, tight = (f"{geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
    yield ["Ratio to sdp, geometric mean", "", "", "", plain, loose, "", tight]


def large(norm: str, size: int, degree: int, jobs: int | None) -> tuple[str, float]:
    result = NORMS[norm](gaussian(size, 0), degree, solver="sdp", n_jobs=jobs)
    return result.status, result.gap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scs", "large"], help="scs, large or both")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=120, help="seconds after which SCS is stopped")
    parser.add_argument("--jobs", type=int, help="threads for the large programs")
    options = parser.parse_args()
    if "scs" in options.parts:
        header = ["4 x 4 x 4, degree 6, seconds", "auto", "sdp", "its gap", "SCS, unreduced"]
        header += ["SCS, blocks", "its gap", "SCS, blocks, to a verified gap"]
        table(header, against_scs(options.seeds, options.limit))
    if "large" in options.parts:
        cases = [(norm, size, degree) for size, degree in ((8, 6), (20, 4)) for norm in NORMS]
        runs = ((case, isolated(large, *case, options.jobs)) for case in cases)
        rows = ([*case, *result, seconds, round(peak)] for case, (result, seconds, peak) in runs)
        table(["Norm", "Size", "Degree", "Status", "Gap", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
