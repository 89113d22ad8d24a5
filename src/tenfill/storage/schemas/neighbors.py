"""`NeighborCompleter`: each mode's distances, as points or pair by pair, and the observations."""

from typing import Any

import numpy as np

from tenfill.backends.factors import table_rows
from tenfill.data.observations import Observations
from tenfill.neighbors.averaging import Neighborhoods
from tenfill.neighbors.distances import DistanceTable, Embedding
from tenfill.storage.schemas.common import read_common, write_common
from tenfill.storage.values import Section


def write(model: Any) -> Section:
    rows, near = model.observations_, model.neighborhoods_
    distances = [
        Section(points=own.points) if isinstance(own, Embedding) else Section(table=own.table)
        for own in near.distances
    ]
    observations = Section(coords=rows.coords, values=rows.values, weights=rows.weights)
    return Section(
        **write_common(model),
        depth=model.depth_,
        distances=distances,
        thresholds=near.thresholds,
        observations=observations,
    )


def read(model: Any, stored: Section) -> None:
    schema, rows = read_common(model, stored), stored["observations"]
    distances = tuple(
        Embedding(own["points"]) if "points" in own else DistanceTable(own["table"])
        for own in stored["distances"]
    )
    model.neighborhoods_ = Neighborhoods(distances, stored.array("thresholds", float, None), schema.symmetry)
    coords = rows.array("coords", np.int32, None, len(schema.shape))
    if model.neighborhoods_.shape != schema.shape or not table_rows(coords, schema.shape).size:
        raise ValueError("the labels, the distances and the observations differ in shape")
    weights = None if rows["weights"] is None else rows.array("weights", float, len(coords))
    model.observations_ = Observations(
        coords, rows.array("values", float, len(coords)), schema.shape, weights
    )
    model.depth_ = int(stored["depth"])
