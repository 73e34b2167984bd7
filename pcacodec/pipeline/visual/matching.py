"""Pairs a tile's source points with its new ones, by nearest neighbours in both directions."""

import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pcacodec.core.morton import to_cells, to_keys
from pcacodec.core.nearest import Nearest, Pairs
from pcacodec.core.sorting import sort_keys
from pcacodec.pipeline.distortion import BothWays, Errors
from pcacodec.stream.colour_scale import ColourScale, to_type
from pcacodec.system.workers import in_background

# Of a new point's nearest source point, against one whose nearest it is. The source's view has the greater error.
NEAREST_WEIGHT = 0.2


class Places(NamedTuple):
    """Positions in steps from a tile's origin, in tree order."""

    xyz: np.ndarray  # (n, 3)
    keys: np.ndarray  # of the nearest whole numbers

    @classmethod
    def of_voxels(cls, keys: np.ndarray) -> "Places":
        return cls(to_cells(keys).astype(np.float64), keys)

    @classmethod
    def sort(cls, xyz: np.ndarray, keys: np.ndarray | None = None) -> tuple["Places", np.ndarray]:
        """Also returns the rows that they came from."""
        keys, rows = sort_keys(to_keys(np.maximum(xyz + 0.5, 0)) if keys is None else keys)
        return cls(xyz.take(rows, axis=0), keys), rows


class Matching:
    def __init__(self, source: Places, own: np.ndarray | slice, new: Places, spare_thread: bool) -> None:
        """Of the source's points, those that are not the tile's `own` only serve as neighbours."""
        self._own = own
        of_new = in_background(partial(Nearest(*source).find, new.xyz, math.inf), spare_thread)
        self._of_source = Nearest(*new).find(source.xyz[own], math.inf)
        self._of_new: Pairs = of_new()

    @cached_property
    def nearest_rows(self) -> np.ndarray:
        """For each new point, a source point that none is nearer than."""
        return self._of_new.rows[np.cumsum(self._of_new.counts) - self._of_new.counts]

    def blend(self, values: np.ndarray, scale: ColourScale) -> np.ndarray:
        """A colour channel for the new points, which is near the source's when seen from either cloud.

        A value beyond the scale would outweigh all around it. So where one would enter, the nearest value is taken.
        """
        source, count = values.astype(np.float64), len(self._of_new.counts)
        low, high = max(np.fmin.reduce(values), scale.low), min(np.fmax.reduce(values), scale.peak)
        source[(source < low) | (source > high)] = np.nan
        own, nearest = source[self._own], self._of_new.means(source)
        means = (NEAREST_WEIGHT * nearest + self._of_source.shared_out(own, count)) / self._weights
        # A source point between several new ones sees their mean, which blurs. A step of least squares undoes that.
        lack = self._of_source.shared_out(own - self._of_source.means(means), count)
        means += (NEAREST_WEIGHT * (nearest - means) + lack) / self._weights
        blended, spoilt = to_type(means, values.dtype, low, high), np.flatnonzero(np.isnan(means))
        blended[spoilt] = values[self.nearest_rows[spoilt]]
        return blended

    @cached_property
    def _weights(self) -> np.ndarray:
        shares = self._of_source.shared_out(np.ones(len(self._of_source.counts)), len(self._of_new.counts))
        return NEAREST_WEIGHT + shares

    def errors(self, source_values: np.ndarray, new_values: np.ndarray) -> BothWays:
        """Each point's value against the mean of its nearest in the other cloud."""
        there = source_values[self._own] - self._of_source.means(new_values.astype(np.float64))
        back = new_values - self._of_new.means(source_values.astype(np.float64))
        return Errors.of(np.square(there, out=there)), Errors.of(np.square(back, out=back))

    def moves(self, step: float) -> BothWays:
        there, back = (Errors.of(pairs.squared_distances * step * step) for pairs in (self._of_source, self._of_new))
        return there, back
