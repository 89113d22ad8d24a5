"""The standard normal law between two limits, one number at a time."""

import math
from typing import Any

import numpy as np

from tenfill.data.keys import mix
from tenfill.runtime.jit import inner


@inner
def truncated(lower: float, upper: float, normal: float, key: Any, random: bool) -> float:
    """A draw that follows from a standard `normal` number and a `key` or, unless `random`, the mean."""
    if random and lower <= normal <= upper:
        return normal
    sign = 1.0
    if lower < -upper:
        lower, upper, sign = -upper, -lower, -1.0
    if lower > 8:  # So far out, the law is exponential and all but at its edge.
        return sign * min(lower + 1 / lower, (lower + upper) / 2)
    if not random:
        mass = math.erfc(lower / math.sqrt(2)) - math.erfc(upper / math.sqrt(2))
        mean = math.sqrt(2 / math.pi) * (math.exp(-lower * lower / 2) - math.exp(-upper * upper / 2))
        return sign * min(max(mean / max(mass, 1e-300), lower), upper)
    # Rejection from an exponential law (Robert, 1995). Less than 1e-5 of the mass lies below -4.5.
    lower = max(lower, -4.5)
    rate = max(lower, 0.5)
    share, peak = 1 - math.exp(-rate * min(upper - lower, 1e3)), min(rate, upper)
    for _ in range(200):
        key = mix(key + np.uint64(1))
        first, second = (key >> np.uint64(32)) * 2.0**-32, (key & np.uint64(0xFFFFFFFF)) * 2.0**-32
        drawn = lower - math.log(1 - first * share) / rate
        if second < math.exp(((peak - rate) ** 2 - (drawn - rate) ** 2) / 2):
            break
    return sign * drawn
