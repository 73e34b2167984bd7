"""What every position mode does. A mode is one way to code a tile's positions, with its reader beside its writer."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.geometry.grid import Grid
from pcacodec.geometry.placing import Placed
from pcacodec.stream.tile import Streams, Tile

POSITION_COLUMNS = 7  # the most in a table of positions: repeats, and three axes with their misses


class Opened(NamedTuple):
    """As much of a tile's positions as colour needs, so that the rest can be decoded while colour is."""

    keys: np.ndarray  # rising
    rows: np.ndarray | slice  # where the points of these keys stand among the decoded ones
    finish: Callable[[], list[np.ndarray]]  # gives x, y and z
    grid: Grid | None = None  # that the keys are on


class PositionMode(Protocol):
    """The table of the other properties is coded first, so that its columns can guide those of the positions."""

    in_tree_order: bool  # else the points are coded, and come back, in input order

    def write(self, placed: Placed, properties: TableWriter) -> Streams: ...

    def read(self, tile: Tile, count: int, grid: Grid | None, properties: Callable[[], TableReader]) -> Opened: ...
