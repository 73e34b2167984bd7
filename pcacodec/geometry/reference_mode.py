"""Positions that are left out of the stream. The decoder gets them from a reference cloud, and checks them."""

import numpy as np

from pcacodec.errors import InputError
from pcacodec.geometry.grid import Grid, tree_order
from pcacodec.geometry.interface import Opened
from pcacodec.geometry.placing import Placed
from pcacodec.stream.wire import Reader, Writer, checksum_of

WRONG_REFERENCE = "the reference does not have the positions that this stream was encoded with"


def write_reference(out: Writer, placed: Placed) -> None:
    """The points go in tree order, which lets the reference be in any order."""
    out.u32(checksum_of([axis[placed.order.rows] for axis in placed.xyz]))


def read_reference(source: Reader, grid: Grid | None, reference: list[np.ndarray]) -> Opened:
    keys, rows = tree_order(grid, reference)
    xyz = [axis[rows] for axis in reference]
    if checksum_of(xyz) != source.u32():
        raise InputError(WRONG_REFERENCE)
    return Opened(keys, slice(None), lambda: xyz)
