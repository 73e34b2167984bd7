"""Where the layers of the blocks lie among the voxels.

The network fills a block with a whole number of layers along each axis. If a cell's width is no whole number of voxels,
the layers lie a little closer together than the voxels do, and off their centres. A cell that is too wide for any
network gets twice the layers of one half as wide, by interpolation.
"""

from typing import NamedTuple

import numpy as np

from pcacodec.stream.limits import CELL_STEPS, MAX_CELL

LEAN_BITS = 3
FULL_LEAN = 1 << LEAN_BITS  # half a layer


class Layers(NamedTuple):
    """Along one axis. Block b has the `side` layers from b * `side` on."""

    width: int  # of a cell, in 1 / CELL_STEPS of a voxel
    phase: int  # how far into its cell voxel 0 starts, in the same unit

    @classmethod
    def at(cls, origin: int, width: int) -> "Layers":
        """For a grid that starts at this voxel of its lattice. In all tiles, cells start at the lattice's zero."""
        return cls(width, origin * CELL_STEPS % width)

    @property
    def zoom(self) -> int:
        """The layers for each one that the network scores."""
        return 1 if self.width <= MAX_CELL * CELL_STEPS else 2

    @property
    def side(self) -> int:
        return -(-self.width // (self.zoom * CELL_STEPS)) * self.zoom

    def around(self, low: int, high: int) -> np.ndarray:
        """The layers of the voxels from `low` to `high`, and at least one more at each end."""
        first, last = ((self.phase + voxel * CELL_STEPS) * self.side // self.width for voxel in (low, high + 1))
        return np.arange(first - 1, last + 2)

    def voxels(self, layers: np.ndarray) -> np.ndarray:
        """Those that hold the layers' centres."""
        return self._centres(layers) // self._voxel

    def leans(self, layers: np.ndarray) -> np.ndarray:
        """How far the centre of its voxel lies beyond that of each layer, within the FULL_LEAN."""
        offsets = self._voxel // 2 - self._centres(layers) % self._voxel
        leans = (FULL_LEAN * offsets + self.width // 2) // self.width
        return leans.clip(-FULL_LEAN, FULL_LEAN).astype(np.int16)

    @property
    def _voxel(self) -> int:
        """A voxel's width, in the unit of `_centres`."""
        return 2 * self.side * CELL_STEPS

    def _centres(self, layers: np.ndarray) -> np.ndarray:
        return (2 * layers.astype(np.int64) + 1) * self.width - 2 * self.side * self.phase
