"""Rate-distortion curves, and Bjøntegaard's mean differences between two of them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class Point(NamedTuple):
    """Bits are those for each point of the source. A figure that is not known is None or NaN."""

    bpp: float  # of colour, or of the whole stream
    psnr_y: float | None
    psnr_yuv: float | None
    geometry_bpp: float | None = None
    psnr_d1: float | None = None


class Curve(NamedTuple):
    """The fields of some `Point`s, from the fewest bits up."""

    codec: str
    bpp: np.ndarray
    psnr_y: np.ndarray
    psnr_yuv: np.ndarray
    geometry_bpp: np.ndarray
    psnr_d1: np.ndarray

    @classmethod
    def of(cls, codec: str, points: Iterable[Point]) -> "Curve":
        rising = sorted(points, key=lambda point: point.bpp)
        return cls(codec, *np.array(rising, np.float64).reshape(-1, len(Point._fields)).T)


class Delta(NamedTuple):
    """Rates in percent (negative is better) and PSNR in dB. NaN where the curves have no range in common."""

    bd_rate_y: float
    bd_rate_yuv: float
    bd_psnr_y: float
    bd_psnr_yuv: float
    bd_rate_d1: float  # of the geometry's bits alone
    d1_margin: float  # the least by which D1 is above the anchor's at the same Y-PSNR


def bjontegaard(anchor: Curve, curve: Curve) -> Delta:
    """PCHIP through log rate and PSNR, averaged over the range that both curves cover."""

    def rate_and_gain(bits: str, psnr: str) -> tuple[float, float]:
        first, second = (_frontier(getattr(each, bits), getattr(each, psnr)) for each in (anchor, curve))
        return 100 * math.expm1(_mean_gap(first[::-1], second[::-1])), _mean_gap(first, second)

    (rate_y, gain_y), (rate_yuv, gain_yuv) = rate_and_gain("bpp", "psnr_y"), rate_and_gain("bpp", "psnr_yuv")
    rate_d1, _ = rate_and_gain("geometry_bpp", "psnr_d1")
    return Delta(rate_y, rate_yuv, gain_y, gain_yuv, rate_d1, _least_d1_gain(anchor, curve))


def d1_at(curve: Curve, psnr_y: np.ndarray) -> np.ndarray:
    """The curve's D1 at these Y-PSNRs. NaN beyond its range."""
    known = np.isfinite(curve.psnr_y) & np.isfinite(curve.psnr_d1)
    own_y, rows = np.unique(curve.psnr_y[known], return_index=True)
    return _interpolated(own_y, curve.psnr_d1[known][rows])(psnr_y) if len(own_y) > 1 else psnr_y * np.nan


def bpp_to_reach(bpp: np.ndarray, psnr: np.ndarray, wanted: float) -> float:
    """Between a curve's points, or at its first if that is good enough. NaN if its last is not."""
    log_rates, psnrs = _frontier(bpp, psnr)
    if len(psnrs) < 2:
        return math.nan
    return math.exp(_interpolated(psnrs, log_rates)(max(wanted, psnrs[0])))


def _least_d1_gain(anchor: Curve, curve: Curve) -> float:
    """At the points of either curve."""
    gains = np.concatenate([curve.psnr_d1 - d1_at(anchor, curve.psnr_y), d1_at(curve, anchor.psnr_y) - anchor.psnr_d1])
    return min(gains[np.isfinite(gains)].tolist(), default=math.nan)


def _frontier(bpp: np.ndarray, psnr: np.ndarray) -> np.ndarray:
    """Log rates over PSNRs, both rising, of the finite points that no other point beats."""
    points: list[tuple[float, float]] = []
    for rate, quality in sorted(zip(bpp, psnr, strict=True), key=lambda point: (point[0], -point[1])):
        if rate > 0 and math.isfinite(quality) and (not points or quality > points[-1][1]):
            points.append((math.log(rate), quality))
    return np.reshape(points, (-1, 2)).T


def _mean_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The mean of the second function less the first; each is a row of x over a row of y."""
    if min(first.shape[1], second.shape[1]) < 2:
        return math.nan
    low, high = max(first[0, 0], second[0, 0]), min(first[0, -1], second[0, -1])
    if low >= high:
        return math.nan
    areas = [_interpolated(*points).integrate(low, high) for points in (first, second)]
    return float(areas[1] - areas[0]) / float(high - low)


def _interpolated(x: np.ndarray, y: np.ndarray) -> Any:
    from scipy.interpolate import PchipInterpolator

    return PchipInterpolator(x, y, extrapolate=False)
