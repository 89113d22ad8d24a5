"""The truncated normal law, in NumPy and in the kernel, against SciPy's."""

import numpy as np
import pytest
from scipy.stats import kstest, truncnorm

from tenfill.backends.truncation import log_mass, truncated_draw, truncated_mean
from tenfill.backends.vector.truncation import truncated
from tenfill.runtime.jit import kernel

each_range = pytest.mark.parametrize(
    ("lower", "upper"),
    [(-np.inf, -2.5), (0, np.inf), (-1.5, np.inf), (-0.3, 0.1), (-3, 1), (4, 4.5), (7, np.inf)],
)


@kernel
def from_kernel(lower, upper, normals, random):
    out = np.empty(len(normals))
    for key in range(len(out)):
        out[key] = truncated(lower, upper, normals[key], np.uint64(key << 8), random)
    return out


@each_range
def test_draws_follow_the_law(lower, upper):
    rng, law = np.random.default_rng(0), truncnorm(lower, upper)
    drawn = truncated_draw(np.tile([[lower], [upper]], 5000).astype(float), rng)
    assert kstest(drawn, law.cdf).pvalue > 1e-3
    assert (
        kstest(from_kernel(float(lower), float(upper), rng.standard_normal(5000), True), law.cdf).pvalue
        > 1e-3
    )


@each_range
def test_means_and_masses_match(lower, upper):
    ranges, law = np.array([[lower], [upper]], float), truncnorm(lower, upper)
    assert truncated_mean(ranges) == pytest.approx(law.mean())
    assert from_kernel(float(lower), float(upper), np.zeros(1), False) == pytest.approx(law.mean())
    assert log_mass(ranges) == pytest.approx(
        -0.5 * law.mean() ** 2 - np.log(2 * np.pi) / 2 - law.logpdf(law.mean())
    )


def test_a_mean_far_out_lies_at_the_near_end():
    assert truncated_mean(np.array([[-np.inf, 3e15], [-7e14, np.inf]])) == pytest.approx([-7e14, 3e15])
