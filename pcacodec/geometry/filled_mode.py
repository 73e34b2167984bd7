"""Positions as coarse cells that a network fills with voxels, and strays for what that misses. It suits surfaces."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcacodec.columns.lattice import distinct_values
from pcacodec.core.morton import MAX_DEPTH, to_cells, to_keys
from pcacodec.core.sorting import BITS_A_LEVEL, rows_of, run_starts
from pcacodec.core.weights import Weights
from pcacodec.errors import StreamError
from pcacodec.geometry.filling.blocks import BRICK, Blocks, list_blocks
from pcacodec.geometry.filling.layers import Layers
from pcacodec.geometry.filling.ranking import RANKS, Ranking
from pcacodec.geometry.grid import Grid, TreeOrder
from pcacodec.geometry.interface import Opened
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.placing import Filling, Placed
from pcacodec.geometry.track import Track
from pcacodec.motion.history import History
from pcacodec.stream.limits import CELL_STEPS, MAX_FILLED_ORIGIN, filling_limit
from pcacodec.stream.tile import Kind, Tile
from pcacodec.stream.wire import Reader, Writer, check

if TYPE_CHECKING:
    from pcacodec.geometry.filling.cells import Preference

LAST_VOXEL = 2**MAX_DEPTH - 1
ALL_CUTS = 2**6 - 1
CELL_COST, BRICK_COST = 16, 1024  # what these count as, against the limit on voxels
OUTSIDE = np.iinfo(np.int64).min  # as a part of a Morton key, it makes the whole key negative
FINE_STRAYS_UP_TO = 4  # voxels in a cell's width. Strays are then 2 voxels apart, and otherwise 4.


class _Bounds(NamedTuple):
    """The first and the last voxel of a tile along each axis.

    What is filled beyond a cut belongs to another tile. Beyond any other face it is moved onto that, lest a floor or a
    wall that was filled a voxel too far out be lost.
    """

    low: list[int]
    high: list[int]
    cuts: int  # bit a for the low face of axis a, and bit 3 + a for the high one

    @classmethod
    def around(cls, own: np.ndarray, with_neighbours: np.ndarray) -> "_Bounds":
        """From (n, 3) voxels: the tile's own, and those with the ones just beyond it."""
        faces, outer = (
            [int(end(axis)) for end in (np.min, np.max) for axis in xyz.T] for xyz in (own, with_neighbours)
        )
        return cls(faces[:3], faces[3:], sum((faces[k] != outer[k]) << k for k in range(len(faces))))

    def key_parts(self, axis: int, voxels: np.ndarray) -> np.ndarray:
        """What these coordinates along an axis add to a Morton key."""
        low, high = self.low[axis], self.high[axis]
        xyz = np.zeros((len(voxels), 3), np.int64)
        xyz[:, axis] = voxels.clip(low, high)
        is_low_cut, is_high_cut = (bool(self.cuts >> face & 1) for face in (axis, 3 + axis))
        return np.where(is_low_cut & (voxels < low) | is_high_cut & (voxels > high), OUTSIDE, to_keys(xyz))


class FilledMode:
    def __init__(
        self,
        types: list[np.dtype],
        width: int,
        filling: Weights,
        occupancy: Occupancy,
        spare_thread: bool,
        track: Track | None,
    ) -> None:
        """`width` is that of a cell, in 1 / CELL_STEPS of a voxel."""
        self._types, self._width, self._spare_thread = types, width, spare_thread
        self._tensors, self._occupancy, self._track = filling.tensors, occupancy, track
        self._cell_occupancy = occupancy.with_still(filling)  # chosen cells are smoother than any cloud's voxels
        self._side = Layers(width, 0).side
        self._stray_level = 1 if self._side <= FINE_STRAYS_UP_TO else 2

    def fill(self, grid: Grid, voxels: np.ndarray, own: np.ndarray, preference: "Preference") -> Placed | None:
        """Codes a surface, and returns the points that it decodes to, or None if the format cannot hold it.

        Both are distinct rising keys: `own` of the tile's voxels, and `voxels` of those and the ones just beyond it.
        """
        from pcacodec.geometry.filling.cells import choose_cells

        width, axes = self._width / CELL_STEPS, self._layers_of(grid)
        xyz = to_cells(voxels)
        bounds = _Bounds.around(xyz if own is voxels else to_cells(own), xyz)
        places = (xyz + [layers.phase / CELL_STEPS + 0.5 for layers in axes]) / width
        cells = choose_cells(self._cell_occupancy, places, width, self._history(grid), preference)
        blocks = self._blocks_within(cells.keys, filling_limit(len(voxels)))
        if blocks is None:
            return None
        ranking = Ranking(self._tensors, blocks, axes, self._spare_thread)
        threshold = ranking.threshold_for(cells.voxels * (self._side / width) ** 3)
        filled = _filled_keys(ranking.layers_above(threshold), axes, bounds)
        strays = self._find_strays(own, filled, bounds)
        keys = self._with_strays(filled, strays, bounds)
        if len(keys) < len(voxels) and self._blocks_within(cells.keys, filling_limit(len(keys))) is None:
            return None

        head, streams = Writer(), [(Kind.CELLS, cells.payload)]
        head.uint(*bounds.low, *bounds.high, bounds.cuts, len(cells.keys), len(strays))
        head.sint(threshold)
        if len(strays):
            streams.append((Kind.OCCUPANCY, self._occupancy.encode(strays)))
        order = TreeOrder(keys, np.arange(len(keys)))
        return Placed(self._positions(keys, grid), [], grid, order, Filling(bytes(head), streams))

    def read(self, tile: Tile, count: int, grid: Grid, head: Reader) -> Opened:
        low, high = ([head.uint(LAST_VOXEL) for _ in range(3)] for _ in range(2))
        bounds = _Bounds(low, high, head.uint(ALL_CUTS))
        cell_count, stray_count = head.uint(filling_limit(count) // CELL_COST), head.uint(count)
        threshold = head.sint(RANKS.start, RANKS.stop)
        head.finish()
        check(
            all(not axis.shift and abs(axis.origin) <= MAX_FILLED_ORIGIN for axis in grid), "its grid cannot be filled"
        )
        check(np.less_equal(low, high).all(), "a tile ends before it starts")

        cells = self._cell_occupancy.decode(tile.one(Kind.CELLS), cell_count, self._history(grid))
        blocks = self._blocks_within(cells, filling_limit(count))
        if blocks is None:
            raise StreamError("the stream is damaged: a tile has too many blocks for its points")
        axes = self._layers_of(grid)
        ranking = Ranking(self._tensors, blocks, axes, self._spare_thread)
        filled = _filled_keys(ranking.layers_above(threshold), axes, bounds)
        strays = self._occupancy.decode(tile.one(Kind.OCCUPANCY), stray_count) if stray_count else filled[:0]
        keys = self._with_strays(filled, strays, bounds)
        check(len(keys) == count, "a tile's cells fill with another number of points")
        return Opened(keys, slice(None), lambda: self._positions(keys, grid))

    def _layers_of(self, grid: Grid) -> list[Layers]:
        return [Layers.at(axis.origin, self._width) for axis in grid]

    def _history(self, grid: Grid) -> History | None:
        return self._track.on(grid, self._width) if self._track else None

    def _blocks_within(self, cells: np.ndarray, limit: int) -> Blocks | None:
        """The cells' blocks, or None if to list or to fill them would take more memory than the limit allows."""
        bricks = int(np.count_nonzero(run_starts(cells // BRICK**3)))
        if max(len(cells) * CELL_COST, bricks * BRICK_COST) > limit:
            return None
        blocks = list_blocks(cells)
        return blocks if len(blocks.numbers) * self._side**3 <= limit else None

    def _find_strays(self, own: np.ndarray, filled: np.ndarray, bounds: _Bounds) -> np.ndarray:
        """Wires, specks and sparse parts give cells too little support. They are thinned to a coarser grid instead."""
        from pcacodec.core.nearest import Nearest

        coarse, covered = (keys >> BITS_A_LEVEL * self._stray_level for keys in (own, filled))
        coarse, covered = coarse[run_starts(coarse)], covered[run_starts(covered)]
        coarse = coarse[rows_of(covered, coarse) == len(covered)]
        reach = self._width / CELL_STEPS + 2**self._stray_level / 2
        found = Nearest(to_cells(filled).astype(float), filled).find(
            self._stray_voxels(coarse, bounds).astype(float), reach
        )
        return coarse[found.counts == 0]

    def _stray_voxels(self, strays: np.ndarray, bounds: _Bounds) -> np.ndarray:
        middles = (2 * to_cells(strays) + 1) << self._stray_level - 1
        return np.clip(middles, np.array(bounds.low, np.int32), np.array(bounds.high, np.int32))

    def _with_strays(self, filled: np.ndarray, strays: np.ndarray, bounds: _Bounds) -> np.ndarray:
        keys = distinct_values(to_keys(self._stray_voxels(strays, bounds)))
        return np.insert(filled, np.searchsorted(filled, keys), keys) if len(keys) else filled

    def _positions(self, keys: np.ndarray, grid: Grid) -> list[np.ndarray]:
        columns = zip(grid, to_cells(keys).T, self._types, strict=True)
        return [axis.lattice.values(axis.edges(voxels), dtype) for axis, voxels, dtype in columns]


def _filled_keys(xyz_layers: list[np.ndarray], axes: list[Layers], bounds: _Bounds) -> np.ndarray:
    """The distinct rising keys of the voxels that these layers meet in."""
    keys = np.zeros(len(xyz_layers[0]), np.int64)
    for axis, layers in enumerate(axes):
        # A table has each layer's bits of a key. Its ends stand for all layers beyond.
        listed = layers.around(bounds.low[axis], bounds.high[axis])
        keys |= bounds.key_parts(axis, layers.voxels(listed)).take(xyz_layers[axis] - int(listed[0]), mode="clip")
    keys = distinct_values(keys)
    return keys[np.searchsorted(keys, 0) :]
