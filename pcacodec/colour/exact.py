"""Exact colour of any type. The lossless network codes small integers, so other values go through a palette."""

from pathlib import Path

import numpy as np

from pcacodec.colour.interface import Channels, CodedColour
from pcacodec.colour.multiscale import Lossless
from pcacodec.columns.lattice import distinct_values, from_ordinals, to_ordinals
from pcacodec.columns.table import TableReader, TableWriter, look_up
from pcacodec.motion.history import History
from pcacodec.stream.header import Coding
from pcacodec.stream.wire import check

BYTE_VALUES = 256  # colours below this need no palette
MAX_PALETTE = 2**16
COARSE_PALETTE = 256  # about the entries kept of a palette that would be too large
TABLE_COLUMNS = 6


class ExactCoder:
    bit_exact = True

    def __init__(self, coding: Coding, weights: Path | None, digest: bytes | None) -> None:
        self._network = Lossless(weights, digest)
        self._types = coding.types(coding.roles.colour)
        self.digest = self._network.digest

    def encode(
        self, keys: np.ndarray, channels: Channels, history: History | None = None
    ) -> tuple[CodedColour, Channels]:
        ranks, table = _to_ranks(channels)
        return CodedColour(self._network.encode(keys, ranks, history), table), channels

    def decode(self, keys: np.ndarray, coded: CodedColour, history: History | None = None) -> Channels:
        ranks = self._network.decode(keys, coded.streams, history)
        if not coded.table:
            return self._typed(list(ranks.T))
        palette, table = _read_palette(coded.table, len(keys))
        ordinals = [look_up(palette, channel) + table.numbers() for channel in ranks.T]
        table.finish()
        return self._typed(ordinals)

    def preview(self, keys: np.ndarray, coded: CodedColour, level: int) -> Channels:
        palette = _read_palette(coded.table, len(keys))[0] if coded.table else np.arange(BYTE_VALUES)
        ranks = np.clip(self._network.preview(keys, coded.streams, level), 0, len(palette) - 1)
        return self._typed(list(palette[ranks].T))

    def _typed(self, ordinals: Channels) -> Channels:
        return [from_ordinals(channel, dtype) for channel, dtype in zip(ordinals, self._types, strict=True)]


def _to_ranks(channels: Channels) -> tuple[np.ndarray, bytes]:
    """(n, 3) ranks in a palette of ordinals, and a table of that palette and of each value's excess over its entry."""
    if all(channel.dtype == np.uint8 for channel in channels):
        return np.stack(channels, axis=1, dtype=np.int32), b""
    ordinals = np.stack([to_ordinals(channel) for channel in channels], axis=1)
    palette = distinct_values(ordinals)
    if palette[0] >= 0 and palette[-1] < BYTE_VALUES:
        return ordinals.astype(np.int32), b""
    if len(palette) > MAX_PALETTE:
        palette = palette[:: len(palette) // COARSE_PALETTE + 1]
    ranks = np.searchsorted(palette, ordinals, "right") - 1
    table = TableWriter(len(ordinals))
    table.side.uint(len(palette))
    table.numbers(palette)
    for excess in (ordinals - palette[ranks]).T:
        table.numbers(excess)
    return ranks.astype(np.int32), table.finish()


def _read_palette(data: bytes, count: int) -> tuple[np.ndarray, TableReader]:
    """The palette, and the table, which goes on with the excesses."""
    table = TableReader(data, count, columns=TABLE_COLUMNS)
    size = table.side.uint(MAX_PALETTE)
    check(size, "a palette is empty")
    return table.numbers(size), table
