"""The standard deviation of a new observation, under the law that gives the intervals."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from tenfill.arrays import Floats
from tenfill.runtime.threads import in_chunks
from tenfill.validation.calibration import Calibration, Forecast

_SCORES = np.linspace(-4.0, 4.0, 161)


def deviations(calibration: Calibration, forecast: Forecast, observe: Callable[[Floats], Floats]) -> Floats:
    """For a calibrated forecast, by quadrature over the normal scores of its draws."""
    if observe(np.array([-np.inf, 0.25, 0.75, np.inf])).tolist() == [0, 0, 1, 1]:  # A mean is a probability.
        return np.sqrt(forecast.mean * (1 - forecast.mean))
    weights = softmax(-0.5 * _SCORES**2)

    def some(rows: slice) -> Floats:
        own = Forecast(*(column[rows] for column in forecast))
        errors = calibration.draws(own, _SCORES[:, None], observe) - own.mean
        size = np.abs(errors).max(axis=0, initial=1e-300)
        return size * np.sqrt(weights @ (errors / size) ** 2)

    return in_chunks(some, len(forecast.mean))
