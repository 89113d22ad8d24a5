"""Shah and Yu's iterative collaborative filtering, as an estimator."""

from collections.abc import Mapping
from copy import copy
from os import PathLike
from typing import Any

import numpy as np

from tenfill.arrays import Floats
from tenfill.data.dataset import MAX_GATHERED_ROWS, Dataset, LocalDataset
from tenfill.data.observations import Observations
from tenfill.errors import InputError, LimitError
from tenfill.estimators.base import BaseCompleter
from tenfill.estimators.conventions import check_is_fitted
from tenfill.estimators.settings import one_of, real_number, whole_number
from tenfill.neighbors.averaging import Neighborhoods
from tenfill.neighbors.distances import Embedding
from tenfill.neighbors.explanation import Explanation, Neighbor
from tenfill.neighbors.fit import Settings, fit_trees, fit_walks
from tenfill.neighbors.search import make_folds
from tenfill.runtime.threads import using_threads
from tenfill.storage import models
from tenfill.table.schema import Cells
from tenfill.validation.holdout import Holdout
from tenfill.validation.report import assess

MAX_DISTANCE_LABELS = 20_000
MAX_GIVEN_DEPTH = 32
MAX_GIVEN_DIMENSION = 128


class NeighborCompleter(BaseCompleter):
    """Estimates a cell as the mean of the observations whose labels are near its own in every mode.

    Distances between labels come from walks on the graph of the observations (Shah and Yu,
    "Iterative Collaborative Filtering for Sparse Noisy Tensor Estimation"). The model holds its
    observations, and so does its saved file.

    Parameters:
        walks: "all" sums over every walk. "tree" is the algorithm as printed, which is far less accurate.
        depth: the length of the walks, in wedges. By default 1 for "all", and the paper's for "tree".
        dimension: for "all", the eigenvectors that place a label. By default chosen for each mode.
        threshold: the greatest distance to a neighbour, in the units of `distances`. By default chosen.
        symmetric: modes, or groups of modes, that share their labels and can be swapped.
        holdout: how rows are held out for these choices and for `report_`; see `HoldoutSplit`.
        random_state: the seed.
        n_jobs: the number of threads; by default every usable core.

    Attributes:
        depth_: the depth that was used.
        neighborhoods_: each mode's distances and threshold.
        observations_: the observations that estimates average; None if they lie on a cluster.
    """

    depth_: int
    neighborhoods_: Neighborhoods
    observations_: Observations | None

    def __init__(
        self,
        *,
        walks: str = "all",
        depth: int | None = None,
        dimension: int | None = None,
        threshold: float | None = None,
        symmetric: Any = None,
        holdout: Any = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.walks = walks
        self.depth = depth
        self.dimension = dimension
        self.threshold = threshold
        self.symmetric = symmetric
        self.holdout = holdout
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        trees = one_of("walks", self.walks, ("all", "tree")) == "tree"
        if trees and self.dimension is not None:
            raise InputError('dimension applies to walks="all" only; trees take a depth.')
        settings = Settings(
            None if self.depth is None else whole_number("depth", self.depth, least=0 if trees else 1),
            None if self.dimension is None else whole_number("dimension", self.dimension, least=0),
            self.threshold
            if self.threshold is None or np.array_equal(self.threshold, np.inf)
            else real_number("threshold", self.threshold, zero=True),
        )
        if (settings.depth or 0) > MAX_GIVEN_DEPTH or (settings.dimension or 0) > MAX_GIVEN_DIMENSION:
            raise LimitError(f"depth can be at most {MAX_GIVEN_DEPTH}, and dimension {MAX_GIVEN_DIMENSION}.")
        return settings

    def _fit(self, data: Dataset, holdout: Holdout, seed: int) -> None:
        settings = self._settings()
        route = fit_trees if self.walks == "tree" else fit_walks
        fit = route(data, make_folds(data, holdout), self.schema_.symmetry, settings, seed)
        self.report_, self.calibration_ = assess(data, holdout, fit.trials, warnings=fit.warnings)
        self.neighborhoods_, self.depth_ = fit.neighborhoods, fit.depth
        self.observations_ = fit.averaged.observations if isinstance(fit.averaged, LocalDataset) else None
        self._remote = fit.averaged if self.observations_ is None else None

    def _averaged(self) -> Dataset:
        if self.observations_ is not None:
            return LocalDataset(self.observations_)
        assert self._remote is not None
        return self._remote

    def _estimate(self, cells: Cells) -> Floats:
        return self.neighborhoods_.estimate(self._averaged(), cells.coords)

    def save(self, path: str | PathLike[str], observations: bool = True) -> None:
        """Write the fitted model, its observations included, to one file. `tenfill.load` reads it."""
        check_is_fitted(self)
        if not observations:
            raise InputError(
                "A NeighborCompleter averages its observations, so it cannot be saved without them."
            )
        data = self._averaged()
        if not data.is_gatherable:
            raise InputError(
                f"This NeighborCompleter averages {data.size:,} observations that lie on a cluster, and "
                f"at most {MAX_GATHERED_ROWS:,} are taken from there into a file. Predict while the "
                "cluster runs, or fit a Completer, which needs no observations afterwards."
            )
        whole = copy(self)
        whole.observations_ = data.collect()
        models.save(whole, path)

    @property
    def thresholds_(self) -> Floats:
        """(modes,) the greatest distance to a neighbour in each mode."""
        return self.neighborhoods_.thresholds

    @property
    def dimensions_(self) -> tuple[int, ...] | None:
        """The eigenvectors that place each mode's labels, beside their means; None for trees."""
        modes = self.neighborhoods_.distances
        return tuple(mode.points.shape[1] - 1 for mode in modes if isinstance(mode, Embedding)) or None

    def distances(self, mode: str | int) -> Floats:
        """(labels, labels) the distances within a mode, in the sorted order of its labels.

        Over all walks, a distance is a low estimate of the mean squared difference between two labels'
        slices, in variances of the values. Between trees it is the paper's, which can be negative.
        """
        check_is_fitted(self)
        distances = self.neighborhoods_.distances[self.schema_.index(mode)]
        if len(distances) > MAX_DISTANCE_LABELS:
            raise LimitError(
                f"Mode {mode!r} has {len(distances):,} labels, and distances() takes at most "
                f"{MAX_DISTANCE_LABELS:,}. similar() works at any length."
            )
        return distances.between(np.arange(len(distances)))

    def similar(self, mode: str | int, label: Any, k: int = 5) -> list[Neighbor]:
        """The `k` other labels nearest to `label`, nearest first; all of them, if there are fewer."""
        check_is_fitted(self)
        index, k = self.schema_.index(mode), whole_number("k", k)
        code = self.schema_.modes[index].code(label)
        row = self.neighborhoods_.distances[index].between(np.array([code]))[0]
        order = np.argsort(row, kind="stable")
        along = np.arange(self.n_features_in_) == index
        return [
            Neighbor(self.schema_.labels_of(along * other)[index], float(row[other]))
            for other in order[order != code][:k]
        ]

    def explain(self, cell: Any) -> Explanation:
        """The observations behind one cell's estimate, with the weights that reproduce it.

        `cell` gives one label for each mode: in order, by the modes' names, or as a table of one row.
        """
        check_is_fitted(self)
        coords = self._cells(self._as_table(cell)).coords
        if len(coords) != 1:
            raise InputError(f"explain takes one cell; got {len(coords):,}.")
        with using_threads(self.n_jobs):
            found, thresholds = self.neighborhoods_.explain(self._averaged(), coords[0])
        found = found.take(np.argsort(-found.mass, kind="stable"))
        return Explanation(
            float(self._estimate(Cells.known(coords))[0]),
            [self.schema_.labels_of(codes) for codes in found.coords],
            found.values,
            found.mass,
            np.where(coords[0] < 0, np.inf, thresholds),
            widened=bool((thresholds > self.thresholds_).any()),
        )

    def _as_table(self, cell: Any) -> Any:
        names = self.schema_.names
        if hasattr(cell, "keys") and np.ndim(cell) < 2:  # A mapping, or a pandas row.
            if set(names) <= set(cell.keys()):
                return [[cell[name] for name in names]]
            if isinstance(cell, Mapping):
                raise InputError(f"The cell needs a label for each of {names}; got {list(cell)}.")
        if len(getattr(cell, "shape", ())) == 2:
            return cell
        if isinstance(cell, str) or not np.iterable(cell):
            raise InputError(f"A cell is one label for each of {names}; got {cell!r}.")
        return [list(cell)]
