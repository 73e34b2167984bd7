"""Codes a tile's positions: chooses a mode, and writes it and the grid before the mode's own streams."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from pcacodec.columns.runs import sample_rows
from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.core.weights import Weights, load_weights
from pcacodec.geometry.grid import PLAIN_GRID, Grid, read_grid, write_grid
from pcacodec.geometry.interface import Opened, PositionMode
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.octree_mode import OctreeMode
from pcacodec.geometry.placing import Placed
from pcacodec.geometry.reference_mode import read_reference, write_reference
from pcacodec.geometry.scan_mode import ScanMode
from pcacodec.geometry.track import Track
from pcacodec.stream.header import Coding
from pcacodec.stream.tile import Kind, Streams, Tile
from pcacodec.stream.wire import Reader, Writer, check

if TYPE_CHECKING:
    from pcacodec.geometry.filled_mode import FilledMode
    from pcacodec.geometry.sparse_mode import SparseMode

ARITHMETICS = (1,)  # that it can decode. It encodes with the last.
FILLING_ARITHMETICS = (1,)
OCTREE, SCAN, LOOSE, FILLED, SPARSE = 0, 1, 2, 3, 8  # the modes' numbers in a stream. LOOSE is SCAN without a grid.
PLAIN = 4  # added to a mode's number in place of PLAIN_GRID, which most voxel clouds have
# The modes are tried on a sixteenth of the points, within these bounds.
TRIAL_SHARE, LEAST_TRIAL, LARGEST_TRIAL = 16, 512, 4096


class PropertyWriter(Protocol):
    def __call__(self, rows: np.ndarray | None, dry: bool = False) -> TableWriter:
        """A table of the other properties of these rows, or of all in input order."""


class CodedPositions(NamedTuple):
    streams: Streams
    properties: TableWriter  # in the order of the positions
    in_tree_order: bool


def load_filling(preset: str, folder: Path | None, digest: bytes | None = None) -> Weights:
    return load_weights(f"filling-{preset}", folder, digest)


class GeometryCoder:
    def __init__(self, coding: Coding, weights: Path | None, spare_thread: bool, track: Track | None) -> None:
        self._coding, self._types = coding, coding.types(coding.roles.position)
        self._weights, self._spare_thread, self._track = weights, spare_thread, track
        self._load_occupancy = partial(Occupancy, coding.preset, weights, coding.geometry_coder.weights)
        self._octree = OctreeMode(self._types, self._load_occupancy, track)
        self._scan = ScanMode(self._types)

    def filled_mode(self) -> "FilledMode":
        from pcacodec.geometry.filled_mode import FilledMode

        visual = self._coding.visual
        check(visual and visual.cell_width, "a tile is filled, and its cells have no width")
        assert visual is not None
        filling = load_filling(self._coding.preset, self._weights, visual.filling_coder.weights)
        return FilledMode(
            self._types, visual.cell_width, filling, self._load_occupancy(), self._spare_thread, self._track
        )

    def encode(self, placed: Placed, write_properties: PropertyWriter) -> CodedPositions:
        head, number = Writer(), self._choose_mode(placed, write_properties)
        head.uint(number + PLAIN if placed.grid == PLAIN_GRID else number)
        if placed.grid is not None and placed.grid != PLAIN_GRID:
            write_grid(head, placed.grid)
        if placed.filling:
            streams = [(Kind.GRID, bytes(head) + placed.filling.head), *placed.filling.streams]
            return CodedPositions(streams, write_properties(None), True)
        if self._coding.attributes_only:
            write_reference(head, placed)
            return CodedPositions([(Kind.REFERENCE, bytes(head))], write_properties(placed.order.rows), True)
        mode = self._mode(number)
        properties = write_properties(placed.order.rows if mode.in_tree_order else None)
        streams = [(Kind.GRID, bytes(head)), *mode.write(placed, properties)]
        return CodedPositions(streams, properties, mode.in_tree_order)

    def decode(
        self, tile: Tile, count: int, properties: Callable[[], TableReader], reference: list[np.ndarray] | None
    ) -> Opened:
        """`reference` has the positions of a tile that was coded without them."""
        head = Reader(tile.one(Kind.GRID if reference is None else Kind.REFERENCE))
        stored = head.uint()
        is_plain, number = stored & PLAIN, stored & ~PLAIN
        check(number in (OCTREE, SCAN, LOOSE, FILLED, SPARSE), "positions have no such mode")
        grid: Grid | None = None if number == LOOSE else PLAIN_GRID if is_plain else read_grid(head, self._types)
        if reference is not None:
            opened = read_reference(head, grid, reference)
        elif number == FILLED:
            assert grid is not None
            opened = self.filled_mode().read(tile, count, grid, head)
        else:
            opened = self._mode(number).read(tile, count, grid, properties)
        return opened._replace(grid=grid)

    def _mode(self, number: int) -> PositionMode:
        if number == SPARSE:
            return self._sparse_mode()
        return self._octree if number == OCTREE else self._scan

    def _sparse_mode(self) -> "SparseMode":
        from pcacodec.geometry.sparse_mode import SparseMode

        return SparseMode(self._types, self._load_occupancy)

    def _choose_mode(self, placed: Placed, write_properties: PropertyWriter) -> int:
        """Whichever a sample says is smaller. The order that a mode needs decides what the properties cost, too."""
        if placed.grid is None:
            return LOOSE
        if placed.filling:
            return FILLED
        coding, count = self._coding, len(placed.order.keys)
        plain_voxels = not (coding.numbered or coding.roles.others or any(axis.has_remainders for axis in placed.grid))
        if coding.attributes_only:
            return OCTREE
        # The sparse mode takes three times as long, and learns nothing from the frame before.
        may_be_sparse = coding.visual and coding.preset != "fast" and not self._track
        saving = self._sparse_mode().saving(placed) if may_be_sparse else 0
        tree = SPARSE if saving else OCTREE
        if plain_voxels:
            return tree
        picks = sample_rows(count, min(max(count // TRIAL_SHARE, LEAST_TRIAL), LARGEST_TRIAL))
        scan = self._scan.estimate(placed, picks, write_properties(picks, dry=True))
        octree = self._octree.estimate(placed, picks, write_properties(placed.order.rows[picks], dry=True))
        return SCAN if scan < octree - saving * len(picks) else tree
