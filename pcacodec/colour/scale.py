"""Choosing a cloud's colour scale from its values. The width of their type says little about their range."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import distinct_values
from pcacodec.stream.colour_scale import MAX_PEAK, MAX_STEPS, WHITE, ColourScale

BRIGHT_SHARE = 0.065  # of the points: these do not set the scale. It leaves a margin over 5% for chance in a sample.
OVERSHOOT = 1.04  # filters and rounding leave values this far above a scale, which then stretches to hold them
UNDERSHOOT = 0.125  # of the peak: values further below zero are stand-ins for no data
LARGEST_FRACTIONAL = 32  # floats above this are on a scale of 255 or more
SMALLEST_PEAK = 1e-300
EDGE = 0.125  # of a peak: the band on each side of it in which points are counted

# The steps of 8-bit colour as files hold it: as it is, stretched to 16 bits, or as a fraction.
EIGHT_BIT_STEPS = (1, 255, 256, 257, 1 / 255, 1 / 256)
LEAST_LATTICE_VALUES = 16
ON_LATTICE = 0.9  # the share of distinct values that must lie on a lattice
LATTICE_TOLERANCE = 0.07  # of a step: enough for half-precision floats, and for text with four decimals

# A picture has high dynamic range if much of it would be nearly black on a linear scale.
DARK_MEDIAN = 1 / 32  # of the peak, for the median of all channels. The darkest ordinary pictures have about 1/20.
RADIANCE_MEDIAN = 1 / 6  # the same for fractions that go beyond white, which no ordinary picture does
DARK_QUARTILE = 1 / 64  # of the peak, for the lower quartile of the points' brightest channels
MOST_DISPLAY_STEPS = 1023  # colour of up to ten bits is meant for display, however dark it is
TOE_QUANTILE = 0.05
MOST_OCTAVES = 32


class _Lattice(NamedTuple):
    step: float
    phase: float
    highest: int  # the highest number of steps that occurs


def fit_scale(rgb: np.ndarray) -> ColourScale:
    """The scale for a cloud, from an (n, 3) sample of its colours. A few bright points or stand-ins do not set it."""
    if rgb.dtype == np.uint8:
        return ColourScale()
    whole = rgb.dtype.kind != "f"
    rgb = rgb[np.isfinite(rgb).all(axis=1)].astype(np.float64)
    brightness = np.sort(rgb.max(axis=1))
    brightness = brightness[(brightness > SMALLEST_PEAK) & (brightness < MAX_PEAK / 4)]
    if not len(brightness):
        return ColourScale(peak=WHITE if whole else 1.0)
    bulk_top = brightness[-1 - min(int(BRIGHT_SHARE * len(rgb)), len(brightness) // 2)]
    peak = _find_peak(brightness, bulk_top, whole)
    bulk = rgb[rgb.max(axis=1) <= peak]
    scale = ColourScale(_find_low(bulk, peak), peak)
    bulk = bulk[bulk.min(axis=1) >= scale.low]
    if lattice := _find_lattice(distinct_values(bulk), whole):
        scale = _on_lattice(scale, lattice)
    steps = scale.steps or (scale.peak if whole else math.inf)
    if steps > MOST_DISPLAY_STEPS and scale.low >= -UNDERSHOOT * peak and _is_mostly_dark(bulk, peak):
        toe = max(float(np.quantile(bulk[bulk > 0], TOE_QUANTILE)), scale.peak / 2**MOST_OCTAVES)
        scale = scale._replace(toe=min(toe, scale.peak - scale.low))
    return scale


def as_picture(rgb: np.ndarray) -> np.ndarray:
    """Colours of any kind, three on the last axis, as float levels within 0 to 255."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(fit_scale(rgb.reshape(-1, 3)).to_levels(rgb)).clip(0, WHITE)


def _find_peak(brightness: np.ndarray, bulk_top: float, whole: bool) -> float:
    """The least usual peak above the bulk of the points, or a higher one if the picture goes on beyond that."""
    fractional = not whole and bulk_top <= LARGEST_FRACTIONAL
    peak = 2.0 ** math.ceil(math.log2(bulk_top / OVERSHOOT)) if fractional else _full_scale(bulk_top / OVERSHOOT)
    while peak not in (1, WHITE) and _goes_on_beyond(brightness, peak):
        peak = 2 * peak if fractional else _full_scale(2 * peak)
    highest = float(brightness[brightness <= OVERSHOOT * peak][-1])
    # Fractions have no usual peak but 1, so a darker or brighter picture is stretched to fill the levels.
    return highest if fractional and peak != 1 else max(peak, highest)


def _full_scale(value: float) -> float:
    """The least of 255, 511, 1023 and so on that holds the value."""
    return float(max(2 ** math.ceil(value).bit_length() - 1, WHITE))


def _goes_on_beyond(brightness: np.ndarray, peak: float) -> bool:
    """Whether points are about as common just above the peak as just below it."""
    below, above = np.diff(np.searchsorted(brightness, peak * np.array([1 - EDGE, 1, 1 + EDGE]), "right"))
    return above > 0 and below / 8 <= above <= 2 * below + 2


def _find_low(bulk: np.ndarray, peak: float) -> float:
    """Zero, or the least value of a picture that undershoots or is signed."""
    negatives = distinct_values(bulk[(bulk < 0) & (bulk >= -OVERSHOOT * peak)])
    signed = np.mean(bulk.min(axis=1) < 0) > BRIGHT_SHARE and len(negatives) >= LEAST_LATTICE_VALUES
    return float(np.min(negatives, where=signed | (negatives >= -UNDERSHOOT * peak), initial=0))


def _find_lattice(values: np.ndarray, whole: bool) -> _Lattice | None:
    """The even steps on which distinct, rising values lie, if they are coarser than their type's."""
    if len(values) < 2:
        return None
    gaps = np.diff(values)
    candidates = sorted(EIGHT_BIT_STEPS, reverse=True)
    if len(values) >= LEAST_LATTICE_VALUES:
        usual = np.sort(gaps)[len(gaps) // 4]
        measured = float(gaps[np.abs(gaps - usual) <= usual / 4].mean())
        # A measured step that is nearly a known one is that one, with rounding errors.
        candidates = [next((step for step in candidates if abs(step / measured - 1) < 0.001), measured), *candidates]
    for step in candidates:
        step = round(step) if whole else step
        if (whole and step < 2) or not 1.5 < (values[-1] - values[0]) / step < MAX_STEPS / 2:
            continue
        # Integers may sit in the middle of their steps, as in 256 k + 128. It takes many values to show that.
        phase = float(np.median(values % step)) if whole and len(values) >= LEAST_LATTICE_VALUES else 0.0
        numbers = (values - phase) / step
        on_lattice = np.abs(numbers - np.rint(numbers)) <= (0 if whole else LATTICE_TOLERANCE)
        if on_lattice.mean() >= ON_LATTICE:
            return _Lattice(step, phase, round(numbers[on_lattice][-1]))
    return None


def _on_lattice(scale: ColourScale, lattice: _Lattice) -> ColourScale:
    """The scale with both ends on the lattice. Colour that was once 8 or 10 bits gets the scale that it had then."""
    step, phase, last = lattice
    first = min(round((scale.low - phase) / step), 0) if scale.low else 0
    if step in EIGHT_BIT_STEPS or last > WHITE / 2:
        last = max(int(_full_scale(last / OVERSHOOT)), last)
    else:
        last = max(math.floor((scale.peak - phase) / step), last)
    if last - first > MAX_STEPS:
        return scale
    return ColourScale(phase + first * step, phase + last * step, last - first)


def _is_mostly_dark(bulk: np.ndarray, peak: float) -> bool:
    lit = bulk[bulk.max(axis=1) > 0]
    if not len(lit):
        return False
    dark_median = RADIANCE_MEDIAN if OVERSHOOT < peak < WHITE else DARK_MEDIAN
    median, quartile = np.median(lit[lit > 0]), np.quantile(lit.max(axis=1), 0.25)
    return bool(median < dark_median * peak or quartile < DARK_QUARTILE * peak)
