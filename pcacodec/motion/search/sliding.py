"""Chooses the motion's correction: where sliding the frame before makes its colours fit, by more than the bits cost.

The first channel's error is linearised at some sample cells, as in optical flow.
"""

import numpy as np

from pcacodec.core.morton import to_cells
from pcacodec.motion.field import Field
from pcacodec.motion.matching import shapes
from pcacodec.motion.pyramid import ENOUGH_WEIGHT, Colours
from pcacodec.motion.search.descent import choose_indices
from pcacodec.motion.voxels import PARTS

HEIGHT = 1  # of the sample cells, whose means have less noise and longer slopes than points
STRIDE = 3  # between them
SLOPE_REACH = 3 * PARTS // 4  # to each side
PRICE = 0.22  # the squared steps of error that a nat must save
LEAST_PRICE = 10  # in squared levels. Below this, a correction would only fit the samples' noise.
ERROR_PRICE = 0.25  # a large error is coded anyway, so only its logarithm counts
LEAVING_COST = 0.7  # of moving off the surface, against that of the same move along the slope


class Slider:
    def __init__(self, field: Field, before: Colours, now: Colours, step: float) -> None:
        """`step` is the colour quantiser's. The caller adds each chosen layer to `field`."""
        self._field, self._before, self._price = field, before, PRICE * step**2 + LEAST_PRICE
        self._samples = np.ascontiguousarray(now.pyramid.keys(HEIGHT)[::STRIDE])
        self._truth = now.means(HEIGHT)[::STRIDE, 0]
        self._points_a_sample = len(now.pyramid.point_keys) / len(self._samples)
        across = shapes(now.pyramid.voxels(HEIGHT), to_cells(self._samples))[1].astype(np.float32)
        self._leaving = np.einsum("nab,nbc->nac", across, LEAVING_COST * across)

    def choose(self, layer: Field) -> np.ndarray:
        origins = self._field.origins(self._samples, HEIGHT)
        sums = self._before.sums_at(origins, HEIGHT)
        errors, slopes = self._truth - sums[:, 0] / sums[:, 3], self._slopes(origins)
        nats_an_error = self._points_a_sample / (self._price + ERROR_PRICE * errors**2) * (sums[:, 3] >= ENOUGH_WEIGHT)
        steepness = np.einsum("na,na->n", slopes, slopes)
        curvatures = slopes[:, :, None] * slopes[:, None] + steepness[:, None, None] * self._leaving

        cubes = np.arange(len(layer.cubes) + 1)
        cubes_of_nodes = np.full((len(layer.vectors), 8), -1, np.int32)
        cubes_of_nodes[layer.corners, np.arange(8)] = cubes[:-1, None]
        return choose_indices(
            cubes_of_nodes,
            np.searchsorted(layer.cubes_of(self._samples, HEIGHT), cubes),
            layer.weights(self._samples, HEIGHT),
            curvatures * nats_an_error[:, None, None],
            slopes * (errors * nats_an_error)[:, None],
        )

    def _slopes(self, origins: np.ndarray) -> np.ndarray:
        """Of the first channel, for each cell of height 0."""
        rises = [
            self._before.at(origins + reach, HEIGHT)[:, 0] - self._before.at(origins - reach, HEIGHT)[:, 0]
            for reach in SLOPE_REACH * np.eye(3, dtype=np.int32)
        ]
        return np.stack(rises, axis=1) * (PARTS / 2**HEIGHT / (2 * SLOPE_REACH))
