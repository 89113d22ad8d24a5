"""Noisy 3-XOR: telling planted instances from random ones by completion, and refuting by a certificate.

A clause (i, j, k) with sign s asks that x_i x_j x_k = s, for x in {-1, 1}^d. A planted instance is a noisy
sample of the rank-one tensor x (x) x (x) x, which is why completion below d^1.5 entries is thought hard.
"""

from dataclasses import dataclass
from itertools import permutations
from numbers import Real
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from tenfill.arrays import Floats, Ints
from tenfill.errors import InputError
from tenfill.estimators.cp import CPCompleter
from tenfill.estimators.settings import seed_of, whole_number
from tenfill.runtime.threads import using_threads
from tenfill.sos.atoms import Atoms
from tenfill.sos.proof import injective_bound
from tenfill.sos.results import FAILURE_PROBABILITY
from tenfill.sos.tensors import SparseTensor
from tenfill.table.columns import read_numbers

_SIGNIFICANT = 3.5  # Standard deviations. By Hoeffding's inequality, chance gets this far once in 450 tries.


@dataclass(frozen=True)
class Instance:
    """`clauses`, (m, 3) variable numbers from 0, their `signs`, (m,), and any planted `assignment`."""

    clauses: Ints
    signs: Ints
    assignment: Ints | None = None

    def satisfied(self, assignment: Any) -> float:
        """The share of the clauses that an assignment of -1 and 1 satisfies."""
        return float(np.mean(np.asarray(assignment)[self.clauses].prod(axis=1) == self.signs))


@dataclass(frozen=True)
class Refutation:
    """No assignment satisfies more than a share `bound` of the clauses, except with `failure_probability`."""

    bound: float
    failure_probability: float


def planted_instance(variables: int, clauses: int, noise: float = 0.1, random_state: Any = 0) -> Instance:
    """Uniform triples, signed by a hidden assignment; each distinct one flips with probability `noise`."""
    if not isinstance(noise, Real) or not 0 <= noise <= 0.5:
        raise InputError(f"noise must lie between 0 and 0.5; got {noise!r}.")
    rng = np.random.default_rng(seed_of(random_state))
    triples = rng.integers(whole_number("variables", variables), size=(whole_number("clauses", clauses), 3))
    assignment = rng.choice([-1, 1], variables)
    flipped = rng.random(clauses)[_numbered(triples)] < noise
    return Instance(triples, assignment[triples].prod(axis=1) * np.where(flipped, -1, 1), assignment)


def random_instance(variables: int, clauses: int, random_state: Any = 0) -> Instance:
    """Uniform triples, each distinct one with a uniform sign."""
    planted = planted_instance(variables, clauses, 0.5, random_state)
    return Instance(planted.clauses, planted.signs)


def distinguish(
    clauses: Any,
    signs: Any,
    noise: float = 0.1,
    *,
    completer: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Literal["planted", "random"]:
    """Decide whether an instance was planted with this `noise`, which is below 1/4, or is random.

    This is the reduction in Theorem 7 of Foster and Risteski. A copy of `completer` (by default a CP model
    of rank one) is fitted to half of the clauses, each in all six orders. The instance is planted if its
    mean squared error on the other half is below 1 - (1 - 4 noise)^4 / 2, and is so beyond chance.
    """
    triples, values = _read(clauses, signs)
    if not isinstance(noise, Real) or not 0 <= noise < 0.25:
        raise InputError(f"noise must be at least 0 and below 1/4; got {noise!r}.")
    seed = seed_of(random_state)
    # Clauses on the same variables stay together, or a random instance could be predicted from memory.
    groups = _numbered(np.sort(triples, axis=1))
    train = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % 2 == 0
    test = ~train & np.isin(triples, triples[train]).all(axis=1)
    if not test.any():
        return "random"
    if completer is None:
        completer = CPCompleter(rank=1, alpha=1.0, holdout=None, random_state=seed, n_jobs=n_jobs)
    model = clone(completer).fit(_every_order(triples[train]), np.tile(values[train], 6))
    predicted = model.predict(triples[test]).clip(-1, 1)
    error = np.mean((predicted - values[test]) ** 2)
    agreements = np.bincount(groups[test], predicted * values[test])
    beyond_chance = agreements.sum() > _SIGNIFICANT * np.linalg.norm(agreements)
    return "planted" if error < 1 - (1 - 4 * noise) ** 4 / 2 and beyond_chance else "random"


def refute(clauses: Any, signs: Any, *, random_state: Any = 0, n_jobs: int | None = None) -> Refutation:
    """Prove an upper bound on the share of the clauses that any assignment satisfies.

    With G the symmetrised tensor of the m signs, x satisfies a share 1/2 + <G, x (x) x (x) x> / (2 m), and
    a degree-4 proof bounds that inner product for every x of length sqrt(d).
    """
    triples, values = _read(clauses, signs)
    size = int(triples.max()) + 1
    tensor = SparseTensor.of(_every_order(triples), np.tile(values / 6, 6), (size,) * 3)
    with using_threads(n_jobs):
        norm = injective_bound(tensor, Atoms.none(tensor.shape), np.random.default_rng(seed_of(random_state)))
    bound = 0.5 + size**1.5 * norm.value / (2 * len(values))
    return Refutation(min(bound, 1.0), FAILURE_PROBABILITY if norm.proof == "lanczos" and bound < 1 else 0.0)


def _read(clauses: Any, signs: Any) -> tuple[Ints, Floats]:
    """The clauses, with the variables that occur numbered from 0, and their signs."""
    triples = np.asarray(clauses)
    if triples.ndim != 2 or triples.shape[1] != 3 or not len(triples):
        raise InputError(f"clauses must have shape (m, 3), with m at least 1; got {triples.shape}.")
    is_numeric = triples.dtype.kind in "iuf"
    if not is_numeric or not (np.isfinite(triples) & (triples >= 0) & (triples == triples.round())).all():
        raise InputError(
            "clauses must hold variable numbers: whole, and not negative. A negation belongs in signs."
        )
    if np.shape(signs) != (len(triples),):
        raise InputError(f"There are {len(triples)} clauses, but signs has shape {np.shape(signs)}.")
    values = read_numbers(signs, len(triples), "signs")
    if (np.abs(values) != 1).any():
        raise InputError(f"signs must be -1 or 1; found {values[np.abs(values) != 1][0]:g}.")
    return np.unique(triples, return_inverse=True)[1].reshape(triples.shape), values


def _numbered(triples: Ints) -> Ints:
    """A number for each row, from 0, that equal rows share."""
    return np.unique(triples, axis=0, return_inverse=True)[1].ravel()


def _every_order(triples: Ints) -> Ints:
    return np.vstack([triples[:, order] for order in permutations(range(3))])
