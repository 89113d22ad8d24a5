"""The cross-spectrum of a few series on a circle of steps, and its estimate.

At frequency k it is `power[k]` times the matrix of k's band. A cycle's fixed profile lies at the multiples of
its frequency, the *lines*, which have bands of their own; a profile that drifts lies beside them.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import scipy

from tenfill.arrays import Array, Bools, Floats, Ints

_LEAST_BAND, _GROWTH = 12, 0.5  # Bands widen with the frequency.
_STRETCHES = 6  # Of time, which alternate between the two halves of the cross-validation.
_STEPS = 3  # Towards the best shares of the targets, in each estimate.
_LEAST_NOISE = 1e-4  # The share of a series' power that is its own, even if it is a copy of another.
_SCALE_PRIOR = 20  # In frequencies.


@dataclass(frozen=True)
class Frequencies:
    """Those of a circle of `length` steps, which is a multiple of the `periods`."""

    length: int
    periods: tuple[int, ...]

    @cached_property
    def all(self) -> Ints:
        """In turns of the circle."""
        return np.arange(self.length // 2 + 1)

    @cached_property
    def is_line(self) -> Bools:
        """Whether each is a line of the longest cycle."""
        return self._multiples(self.periods[-1:])

    @cached_property
    def families(self) -> list[list[Ints]]:
        """The bands off the lines, on the lines of the longest cycle alone, and on the shortest one's."""
        is_short = self._multiples(self.periods[:1])
        return [_banded(self.all[own]) for own in (~self.is_line, self.is_line & ~is_short, is_short)]

    @cached_property
    def bands(self) -> list[Ints]:
        """The frequencies of each band."""
        return [band for family in self.families for band in family]

    @cached_property
    def distances(self) -> Floats:
        """Between bands: one for neighbours, and far between families."""
        places = np.concatenate([100 * k + np.arange(len(own)) for k, own in enumerate(self.families)])
        return np.abs(places[:, None] - places)

    @cached_property
    def peaks(self) -> Ints:
        """A number shared by frequencies about as far from about as high a line; zero where none is near."""
        turns = self.length // self.periods[0]
        harmonic, offset = np.divmod(self.all + turns // 2, turns)
        nearness = np.ceil(np.log2(np.abs(offset - turns // 2) + 0.5)) + 2
        kind = (np.ceil(1.5 * np.log2(harmonic + 0.5)) + 1) * 100 + 2 * nearness + self.is_line
        return np.unique(kind * ((harmonic > 0) | self.is_line), return_inverse=True)[1]

    def _multiples(self, periods: tuple[int, ...]) -> Bools:
        return (self.all > 0) & (self.all % (self.length // periods[0] if periods else self.length + 1) == 0)


frequencies_of = lru_cache(16)(Frequencies)


def _banded(frequencies: Ints) -> list[Ints]:
    edges = [0]
    while (width := max(_LEAST_BAND, int(_GROWTH * edges[-1]))) * 1.5 < len(frequencies) - edges[-1]:
        edges.append(edges[-1] + width)
    return [frequencies[a:b] for a, b in pairwise([*edges, len(frequencies)]) if b > a]


@dataclass(frozen=True)
class Spectrum:
    """`matrices` are (n_bands, n_series, n_series), and `shares`, (n_targets, n_bands), made them."""

    frequencies: Frequencies
    power: Floats
    matrices: Array
    shares: Floats

    @staticmethod
    def of(parts: Floats, frequencies: Frequencies, known: slice, last: "Spectrum | None") -> "Spectrum":
        """The spectrum whose periodogram is the sum of those of the `parts`, (n_parts, n_series, length).

        A band has too few frequencies for its own matrix, so that is a mixture of smoother targets. Their
        shares go on from those of the `last` estimate, towards the mixture under which each half of the
        `known` steps is likeliest given the other. Halves of the frequencies would share every storm.
        """
        waves = scipy.fft.rfft(parts, norm="ortho")
        periodogram = np.sum(waves.real**2 + waves.imag**2, axis=0)
        power = _mean_power(periodogram, frequencies)
        waves /= np.sqrt(power)
        scales = _band_scales(periodogram / power, frequencies)
        sums, counts = _halves(waves, frequencies, known)
        outer = scales[:, :, None] * scales[:, None]
        sums /= outer
        targets = np.array([_targets(*other, frequencies) for other in zip(sums, counts, strict=True)])[::-1]
        shares = (
            np.full(targets.shape[1:3], 1 / targets.shape[1], np.float32) if last is None else last.shares
        )
        nearness = np.exp(-frequencies.distances / 0.7, dtype=np.float32)
        for _ in range(_STEPS * (2 if last is None else 1)):
            inverse = np.linalg.inv(_mixed(shares, targets))
            met, expected = (
                np.einsum("hbij,htbij->tb", own.view(np.float32), targets.view(np.float32)) @ nearness
                for own in (inverse @ sums @ inverse, inverse * counts[:, :, None, None])
            )
            shares = shares * (met / expected.clip(1e-20)).clip(0.2, 5)
            shares[0] = shares[0].clip(_LEAST_NOISE * shares.sum(axis=0).clip(1))
        matrices = _mixed(shares, _targets(sums.sum(axis=0), counts.sum(axis=0), frequencies))
        matrices = matrices.astype(complex) * outer
        return Spectrum(frequencies, power, (matrices + matrices.conj().swapaxes(1, 2)) / 2, shares)

    def on(self, other: Frequencies) -> "Spectrum":
        """The same spectrum on another circle. A line's power grows with the length."""
        own, stretch = self.frequencies, other.length / self.frequencies.length
        between = own.all[~own.is_line]
        power = np.exp(np.interp(other.all / stretch, between, np.log(self.power[between]))).astype(
            np.float32
        )
        power[other.is_line] = self.power[own.is_line] * stretch
        middles = np.concatenate(
            [[band.mean() / own.length + k for band in bands] for k, bands in enumerate(own.families)]
        )
        nearest = [
            np.abs(band.mean() / other.length + k - middles).argmin()
            for k, bands in enumerate(other.families)
            for band in bands
        ]
        return Spectrum(other, power, self.matrices[nearest], self.shares[:, nearest])

    @cached_property
    def _roots(self) -> tuple[Array, Array]:
        """The inverse of each matrix, and a root of that."""
        lower = np.linalg.inv(np.linalg.cholesky(self.matrices))
        root = lower.conj().swapaxes(1, 2)
        return (root @ lower).astype(np.complex64), root.astype(np.complex64, order="C")

    def precision(self, series: Floats) -> Floats:
        """The inverse of the covariance, times `series`, (n_series, length)."""
        return self._filter(self._roots[0], 1 / self.power, series)

    def perturbation(self, rng: np.random.Generator) -> Floats:
        """A normal draw whose covariance is the precision."""
        normals = rng.standard_normal((self.matrices.shape[1], self.frequencies.length), np.float32)
        return self._filter(self._roots[1], self.power**-0.5, normals)

    @cached_property
    def own_precisions(self) -> Floats:
        """The precision of one value of each series, given all other values."""
        weights = [2 * np.sum(1 / self.power[band]) for band in self.frequencies.bands]
        return np.einsum("b,bii->i", weights, self._roots[0].real) / self.frequencies.length

    def autocovariances(self) -> Floats:
        """Those at lags 0 and 1 of what the lines leave: (2, n_series, n_series)."""
        own = self.frequencies
        weights = np.where(own.is_line | (own.all == 0), 0, 2 * self.power / own.length)
        lags = weights * np.exp(2j * np.pi / own.length * np.outer([0, 1], own.all))
        sums = np.column_stack([lags[:, band].sum(axis=1) for band in own.bands])
        return np.tensordot(sums, self.matrices, 1).real

    def _filter(self, matrices: Array, gains: Floats, series: Floats) -> Floats:
        waves, between = scipy.fft.rfft(series), len(self.frequencies.families[0])
        filtered = np.zeros_like(waves)
        for index, (matrix, band) in enumerate(zip(matrices, self.frequencies.bands, strict=True)):
            if index < between:  # A slice is quicker, and the lines in it are overwritten.
                own = slice(band[0], band[-1] + 1)
                np.matmul(matrix, waves[:, own], out=filtered[:, own])
            else:
                filtered[:, band] = matrix @ waves[:, band]
        filtered *= gains
        return scipy.fft.irfft(filtered, self.frequencies.length, overwrite_x=True)


def _mean_power(periodogram: Floats, frequencies: Frequencies) -> Floats:
    """A curve that is smooth in the logarithm of the frequency, times a peak around each line."""
    observed, is_line = periodogram.mean(axis=0, dtype=float) + 1e-6, frequencies.is_line
    logs, between = np.log(frequencies.all + 3), ~is_line & (frequencies.all > 0)
    bins = np.unique(logs[between] // 0.25, return_inverse=True)[1]
    counts, peaks = np.bincount(bins), np.ones(len(logs))
    evidence = min(len(periodogram), 6)  # More series are seldom more independent ones.
    for _ in range(3 if frequencies.periods else 1):
        means = np.bincount(bins, (observed / peaks)[between]) / counts
        smooth = np.exp(np.interp(logs, np.bincount(bins, logs[between]) / counts, np.log(means)))
        if frequencies.periods:
            kinds, prior = frequencies.peaks, max(1, 4 / evidence)
            heights = (np.bincount(kinds, observed / smooth) + prior) / (np.bincount(kinds) + prior)
            peaks = np.where(kinds > 0, heights[kinds], 1)
    lines = np.maximum((evidence * observed + 2 * smooth * peaks) / (evidence + 2), smooth)
    power = np.where(is_line, lines, smooth * peaks)
    power[0] = max(power[1], observed[0])
    return np.maximum(power, 1e-7 * power.max()).astype(np.float32)


def _band_scales(periodogram: Floats, frequencies: Frequencies) -> Floats:
    """Each series' amplitude in each band, drawn towards that in the bands nearby."""
    totals = np.array([periodogram[:, band].sum(axis=1) for band in frequencies.bands])
    counts = np.array([[len(band)] for band in frequencies.bands])
    weights = (np.exp(-frequencies.distances / 1.5) + 1e-3) / np.sqrt(counts.T)
    nearby = weights @ totals / (weights @ counts)
    return np.sqrt((totals + _SCALE_PRIOR * nearby) / (counts + _SCALE_PRIOR) + 1e-6).astype(np.float32)


def _halves(waves: Array, frequencies: Frequencies, known: slice) -> tuple[Array, Floats]:
    """The sums of the waves' outer products in each band, and their counts, in two halves of the data."""
    between, *lines = frequencies.families
    noise = scipy.fft.irfft(waves * ~frequencies.is_line, frequencies.length)
    stretch = np.full(frequencies.length, -1)
    size = len(stretch[known])
    stretch[known] = np.arange(size) * min(_STRETCHES, size) // size % 2
    sums, counts = [], []
    for half in range(2):
        own, share = scipy.fft.rfft(noise * (stretch == half)), np.mean(stretch == half)
        pieces = [own[:, :, band] for band in between]
        on_lines = [waves[:, :, band[half::2]] for family in lines for band in family]
        counts.append([share * len(band) for band in between] + [piece.shape[2] for piece in on_lines])
        sums.append([(piece @ piece.conj().swapaxes(1, 2)).sum(axis=0) for piece in pieces + on_lines])
    return np.array(sums), np.array(counts, np.float32)


def _targets(sums: Array, counts: Floats, frequencies: Frequencies) -> Array:
    """For each band: independence, and the coherence of ever more bands. Real parts have no lead or lag."""

    def pooled(reach: float, evenness: float) -> Array:
        weights = np.exp(-frequencies.distances / reach) / (counts + 1) ** evenness
        weights = (weights / np.maximum(weights @ counts, 1e-9)[:, None]).astype(np.float32)
        return (weights @ sums.reshape(len(sums), -1).view(np.float32)).view(np.complex64).reshape(sums.shape)

    near, identity = pooled(0.7, 0), np.broadcast_to(np.eye(sums.shape[1], dtype=np.float32), sums.shape)
    return np.array(
        [identity, pooled(0.01, 0), near, near.real, pooled(2.5, 0.5).real, pooled(200, 0.5).real]
    )


def _mixed(shares: Floats, targets: Array) -> Array:
    return np.einsum("tb,...tbij->...bij", shares, targets.view(np.float32), order="C").view(np.complex64)
