"""Conversions after which equal values have equal bits, although the two clouds stored them differently.

Each function returns one conversion for the reference's column and one for the decoded cloud's.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pcacodec.cloud import Source

Conversion = Callable[[np.ndarray], np.ndarray]
Conversions = tuple[Conversion, Conversion]

GRID_SLACK = 1e-6  # the share of a LAS step by which a double may miss it, and still be that step
GRID_SLACK_ULPS = 4  # the same in units in the last place, for coordinates far from zero


def for_types(old: np.dtype, new: np.dtype, same_format: bool) -> Conversions:
    """Within one format and type the bits count, even those of a NaN."""
    if old == new and (same_format or old.kind != "f"):
        return np.asarray, np.asarray
    if old.kind != "f" and new.kind != "f":
        return _as_integer, _as_integer
    return _as_double, _as_double


def for_computed(old: np.dtype, compute: Conversion) -> Conversions:
    """For decoded values that must be computed first. They need be no finer than the reference's floats are."""

    def convert(values: np.ndarray) -> np.ndarray:
        return _as_double(compute(values).astype(old) if old.kind == "f" else compute(values))

    return _as_double, convert


def for_las_axis(old: Source, new: Source, axis: int, old_type: np.dtype) -> Conversions | None:
    """A LAS coordinate is steps * scale + offset, which rounds. So its last bits need not be the other file's."""
    placements = [source.scale_and_offset for source in (old, new) if source.format == "las"]
    grids = {(float(scales[axis]), float(offsets[axis])) for scales, offsets in placements}
    if not grids or (old.format == new.format and len(grids) == 1):
        return None
    if old_type.kind == "f" and old_type != np.float64:
        return for_computed(old_type, np.asarray)
    finest_scale, offset = min(grids, key=lambda grid: abs(grid[0]))
    on_grid = partial(_snapped, finest_scale, offset)
    return on_grid, on_grid


def for_shifted_axis(old_shift: float, new_shift: float) -> Conversions:
    def add(shift: float, values: np.ndarray) -> np.ndarray:
        return _as_double(values) + shift

    return partial(add, old_shift), partial(add, new_shift)


def _as_integer(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64)


def _as_double(values: np.ndarray) -> np.ndarray:
    """The values, with one zero and one NaN. An integer that no double holds is NaN too: no double equals it."""
    doubles = values.astype(np.float64) + 0.0
    is_number = ~np.isnan(doubles) if values.dtype.kind == "f" else doubles.astype(values.dtype) == values
    return np.where(is_number, doubles, np.nan)


def _snapped(scale: float, offset: float, values: np.ndarray) -> np.ndarray:
    values = _as_double(values)
    nearest = np.rint((values - offset) / scale) * scale + offset + 0.0
    slack = np.maximum(GRID_SLACK * abs(scale), GRID_SLACK_ULPS * np.spacing(np.abs(values) + abs(offset)))
    return np.where(np.abs(nearest - values) <= slack, nearest, values)
