"""Colours of any type and range, to the 0 to 255 of the lossy models and back."""

from typing import NamedTuple

import numpy as np

from pcacodec.cloud import colour_peak

BULK = 0.001  # the share of values at each end that may be wild
WILD = 15  # how many times the bulk's range a wild value lies outside it


class ColourScale(NamedTuple):
    """The values that 0 and 255 stand for."""

    low: float = 0.0
    peak: float = 255.0

    @classmethod
    def of(cls, sample: np.ndarray, ends: np.ndarray) -> "ColourScale":
        """The scale of colours that lie between two `ends`. A few wild values, such as -9999, do not set it."""
        low, peak = min(float(ends[0]), 0.0), colour_peak(ends)
        ranked = np.sort(sample[np.isfinite(sample)], axis=None)
        if len(ranked):
            spared = int(len(ranked) * BULK) + (len(ranked) > 100)
            bulk = ranked[[spared, -1 - spared]]
            bulk_low, bulk_peak = min(float(bulk[0]), 0.0), colour_peak(bulk)
            reach = WILD * (bulk_peak - bulk_low)
            low, peak = low if low >= bulk_low - reach else bulk_low, peak if peak <= bulk_peak + reach else bulk_peak
        return cls(max(low, -1e300), min(peak, 1e300))

    def outside(self, channel: np.ndarray) -> np.ndarray:
        """The rows that the scale does not cover, non-finite ones among them. They are stored exactly."""
        low, peak = np.float64(self.low), np.float64(self.peak)
        if low <= channel.min() and channel.max() <= peak:
            return np.empty(0, np.int64)
        return np.flatnonzero(~((channel >= low) & (channel <= peak)))

    def to_levels(self, channel: np.ndarray) -> np.ndarray:
        if self == ColourScale():
            return channel.astype(np.float32)
        return ((channel - np.float64(self.low)) * (255 / (self.peak - self.low))).astype(np.float32)

    def from_levels(self, levels: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self == ColourScale() and dtype == np.uint8:
            return np.rint(np.clip(levels, 0, 255)).astype(dtype)
        values = levels * np.float64((self.peak - self.low) / 255) + self.low
        if dtype.kind == "f":
            most = float(np.finfo(dtype).max)
            return np.clip(values, max(self.low, -most), min(self.peak, most)).astype(dtype)
        most = min(np.iinfo(dtype).max, 2 ** (8 * dtype.itemsize - (dtype.kind == "i")) * (1 - 2**-53))
        return np.rint(np.clip(values, max(self.low, np.iinfo(dtype).min), min(self.peak, most))).astype(dtype)
