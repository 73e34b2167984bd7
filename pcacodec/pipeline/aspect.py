"""Finding axes in different units, such as degrees with a height in metres.

Taken at face value such a cloud is a needle, in which a point's neighbours are those at its height and not those
around it. Colour then costs many times the bits.
"""

import math

import numpy as np

from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.pipeline.bulk import bulk_ends, densest_group, distinct_rows, least_group

SAME_UNITS = (1.0, 1.0, 1.0)
LEAST_POINTS = 32
NEEDLE = 32  # times as long as it is wide
THINNER_THAN_A_POLE = 300  # without colours, only this tells degrees from a real needle
METRES_A_DEGREE = 111_320.0
CLEARLY = 0.85  # of another aspect's roughness
LEAST_STRETCH, MOST_STRETCH = -2, 6  # a needle is tried at 2**-2 to 2**6 times as wide as it is long
THINNEST = 1e100  # times as long as it is wide


def find_aspect(xyz: np.ndarray, levels: np.ndarray | None) -> tuple[float, ...]:
    """The length of each axis's unit, from a sample of (n, 3) finite world positions and their colours."""
    rows = distinct_rows(xyz)
    if _thinness(xyz[rows]) > NEEDLE:  # two distant groups look like a needle too
        rows = rows[densest_group(xyz[rows], least_group(len(rows)))[0]]
    xyz = xyz[rows]
    thinness = _thinness(xyz)
    if not NEEDLE < thinness < THINNEST:
        return SAME_UNITS
    low, high = bulk_ends(xyz.T)
    long_axis = int(np.argmax(high - low))
    geographic = _geographic_aspect(low, high) if long_axis == 2 else None
    if levels is None:
        return geographic if geographic and thinness > THINNER_THAN_A_POLE else SAME_UNITS

    # A real needle, such as a pole or a corridor, is told by its colours: they are smoothest in the true units.
    def roughness(aspect: tuple[float, ...]) -> float:
        return _roughness((np.clip(xyz, low, high) - low) * aspect, levels[rows])

    factors = (thinness * 2.0 ** np.arange(LEAST_STRETCH, MOST_STRETCH + 1)).tolist()
    tried = [tuple(1.0 if axis == long_axis else factor for axis in range(3)) for factor in factors]
    least, best = min((roughness(aspect), aspect) for aspect in tried)
    plain = roughness(SAME_UNITS)
    if geographic and CLEARLY * roughness(geographic) <= min(plain, least):
        return geographic
    return best if least < CLEARLY * plain else SAME_UNITS


def _thinness(xyz: np.ndarray) -> float:
    """How many times longer than it is wide the bulk of distinct positions is, or 1 if that cannot be told."""
    if len(xyz) < LEAST_POINTS:
        return 1
    low, high = bulk_ends(xyz.T)
    _, width, length = np.sort(high - low)
    return float(length / width) if width else 1


def _geographic_aspect(low: np.ndarray, high: np.ndarray) -> tuple[float, ...] | None:
    """If x and y could be a longitude and a latitude, in either order, of a place far larger than the cloud."""
    x, y = np.abs(low[:2] + high[:2]) / 2
    if max(x, y) > 360 or min(x, y) > 90 or max(x, y) < np.max(high[:2] - low[:2]):
        return None
    # Rounded, so that the stream does not depend on the last bits of a cosine.
    east = max(round(METRES_A_DEGREE * math.cos(math.radians(y if y <= 90 else x))), 1)
    return (east, METRES_A_DEGREE, 1.0) if y <= 90 else (METRES_A_DEGREE, east, 1.0)


def _roughness(xyz: np.ndarray, levels: np.ndarray) -> float:
    """The mean change of colour from point to point in Morton order. The positions are not negative."""
    cells = np.nan_to_num(xyz / xyz.max()) * (2**MAX_DEPTH - 1)
    changes = np.abs(np.diff(levels[np.argsort(to_keys(cells), kind="stable")], axis=0))
    return float(np.mean(np.nan_to_num(changes, nan=0, posinf=0)))
