"""The map between a cloud's colour values, of any type and range, and the levels 0 to 255 of the lossy models."""

from typing import NamedTuple

import numpy as np

from pcacodec.stream.wire import Reader, Writer, check

WHITE = 255  # the highest level
MAX_PEAK = 1e300
MAX_STEPS = 2**16


class ColourScale(NamedTuple):
    """Level 0 stands for the value `low`, and level 255 for `peak`. The default is 8-bit colour."""

    low: float = 0.0
    peak: float = 255.0
    steps: int = 0  # if not 0, decoded values lie on the lattice of this many even steps from low to peak
    toe: float = 0.0  # if not 0, levels follow the logarithm of (value - low + toe), for high dynamic range

    @property
    def octaves(self) -> float:
        """The doublings that a logarithmic scale spans."""
        return float(linear_log2(self.peak - self.low + self.toe) - linear_log2(self.toe))

    def to_levels(self, values: np.ndarray) -> np.ndarray:
        """Float32 levels. Beyond 0 and 255 they grow as a logarithm, so that there a relative error is what counts."""
        if self == ColourScale() and values.dtype == np.uint8:
            return values.astype(np.float32)
        shares = (values - np.float64(self.low)) / (self.peak - self.low)
        below, above = shares < 0, shares > 1
        if self.toe:
            lifted = np.maximum(values - np.float64(self.low), 0) + self.toe
            shares[~below] = ((linear_log2(lifted) - linear_log2(self.toe)) / self.octaves)[~below]
        else:
            shares[above] = 1 + np.log(shares[above])
        shares[below] = -np.log1p(-shares[below])
        return (WHITE * shares).astype(np.float32)

    def from_levels(self, levels: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The values that levels decode to. The format fixes every rounding here."""
        if self == ColourScale() and dtype == np.uint8:
            return np.rint(np.clip(levels, 0, WHITE)).astype(dtype)
        span = self.peak - self.low
        if self.toe:
            logs = np.clip(levels, 0, WHITE) * np.float64(self.octaves / WHITE) + linear_log2(self.toe)
            heights = linear_exp2(logs) - self.toe
        else:
            heights = levels * np.float64(span / WHITE)
        if self.steps:
            heights = np.rint(heights * (self.steps / span)) * span / self.steps
        return to_type(heights + self.low, dtype, self.low, self.peak)

    def write(self, out: Writer) -> None:
        out.f64(self.low, self.peak)
        out.uint(self.steps, bool(self.toe))
        if self.toe:
            out.f64(self.toe)

    @classmethod
    def read(cls, source: Reader) -> "ColourScale":
        low, peak, steps = source.f64(), source.f64(), source.uint(MAX_STEPS)
        return cls(low, peak, steps, source.f64() if source.uint(1) else 0.0).checked()

    def checked(self) -> "ColourScale":
        fits = -MAX_PEAK <= self.low < self.peak <= MAX_PEAK and 0 <= self.toe <= self.peak - self.low
        check(fits, "the colours have no such scale")
        return self


def to_type(values: np.ndarray, dtype: np.dtype, low: float, high: float) -> np.ndarray:
    """Doubles clipped to a range and to what the type can hold, and rounded if it is an integer type."""
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)
        return np.clip(values, max(low, -most), min(high, most)).astype(dtype)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up as doubles, to a value that the type cannot hold.
    most = min(limits.max, (limits.max + 1) * (1 - 2**-53))
    return np.rint(np.clip(values, max(low, limits.min), min(high, most))).astype(dtype)


def linear_log2(values: np.ndarray | float) -> np.ndarray:
    """log2 at powers of two, and straight lines between. Unlike log2, it has the same bits on every machine."""
    fractions, exponents = np.frexp(values)
    return exponents + (2 * fractions - 2)


def linear_exp2(logs: np.ndarray) -> np.ndarray:
    """The inverse of `linear_log2`."""
    whole = np.floor(logs)
    return np.ldexp(1 + (logs - whole), whole.astype(np.int32))
