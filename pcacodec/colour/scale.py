"""Colours of any type and range, to the 0 to 255 of the lossy models and back."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import colour_peak

RARE = 0.001  # the share of values that may be wild
WILD = 16  # times the peak of all the others
UNDERSHOOT = 0.125  # of the peak
MAX_PEAK = 1e300


class ColourScale(NamedTuple):
    """The values that 0 and 255 stand for."""

    low: float = 0.0
    peak: float = 255.0

    @classmethod
    def of(cls, sample: np.ndarray, ends: np.ndarray) -> "ColourScale":
        """The scale of colours between two `ends`. Stand-ins for no data, such as -1 or a rare 1e30, do not set it."""
        low, peak = min(float(ends[0]), 0.0), colour_peak(ends)
        ranked = np.sort(sample[np.isfinite(sample)])
        bulk_peak = colour_peak(ranked[: len(ranked) - math.ceil(len(ranked) * RARE)])
        peak = min(bulk_peak if peak > WILD * bulk_peak and len(ranked) > 100 else peak, MAX_PEAK)
        return cls(low if low >= -UNDERSHOOT * peak else 0.0, peak)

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
