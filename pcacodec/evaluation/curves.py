"""Rate-distortion curves, and Bjøntegaard's mean differences between two of them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    codec: str
    bpp: np.ndarray
    psnr_y: np.ndarray
    psnr_yuv: np.ndarray  # NaN where only Y is known

    @classmethod
    def of(cls, codec: str, points: Iterable[tuple[float, float | None, float | None]]) -> "Curve":
        """From (bpp, Y-PSNR, YUV-PSNR) in any order."""
        return cls(codec, *np.array(sorted(points, key=lambda point: point[0]), np.float64).reshape(-1, 3).T)


class Delta(NamedTuple):
    """Rates in percent (negative is better) and PSNR in dB. NaN where the curves have no range in common."""

    bd_rate_y: float
    bd_rate_yuv: float
    bd_psnr_y: float
    bd_psnr_yuv: float


def bjontegaard(anchor: Curve, curve: Curve) -> Delta:
    """PCHIP through log rate and PSNR, averaged over the range that both curves cover."""
    rates, psnrs = [], []
    for channel in ("psnr_y", "psnr_yuv"):
        first, second = (_frontier(each.bpp, getattr(each, channel)) for each in (anchor, curve))
        rates.append(100 * math.expm1(_mean_gap(first[::-1], second[::-1])))
        psnrs.append(_mean_gap(first, second))
    return Delta(*rates, *psnrs)


def _frontier(bpp: np.ndarray, psnr: np.ndarray) -> np.ndarray:
    """Log rates over PSNRs, both rising, of the finite points that no other point beats."""
    points: list[tuple[float, float]] = []
    for rate, quality in sorted(zip(bpp, psnr, strict=True), key=lambda point: (point[0], -point[1])):
        if rate > 0 and math.isfinite(quality) and (not points or quality > points[-1][1]):
            points.append((math.log(rate), quality))
    return np.reshape(points, (-1, 2)).T


def _mean_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The mean of the second function less the first; each is a row of x over a row of y."""
    from scipy.interpolate import PchipInterpolator

    if min(first.shape[1], second.shape[1]) < 2:
        return math.nan
    low, high = max(first[0, 0], second[0, 0]), min(first[0, -1], second[0, -1])
    if low >= high:
        return math.nan
    areas = [PchipInterpolator(*points).integrate(low, high) for points in (first, second)]
    return float(areas[1] - areas[0]) / float(high - low)
