"""Colours that are labels: a few of them, in flat patches. They are coded exactly, as ranks in a palette."""

import numpy as np

from pcacodec.colour.interface import Channels, CodedColour
from pcacodec.columns.lattice import distinct_values, to_ordinals
from pcacodec.columns.table import TableReader, TableWriter, look_up
from pcacodec.core.sorting import coarse_cell_middles
from pcacodec.motion.history import History
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import NO_WEIGHTS, Coding
from pcacodec.stream.wire import check

MAX_LABELS = 256
CHANNEL_BITS = 21  # of a colour's key
TABLE_COLUMNS = 7  # the palette's three channels with their misses, and the ranks

# How labels are told from a picture. A colour's flatness is the share of its points that follow one of the same colour.
LEAST_POINTS_A_LABEL = 4
FEW_LABELS = 16  # no picture has so few colours, so these are labels even if they are speckled
VERY_FLAT = 0.8
FLAT = 0.5  # a smooth picture can be this flat too, but its colours change in small steps
LABEL_CONTRAST = 8  # levels


class LabelCoder:
    bit_exact = True
    digest = NO_WEIGHTS

    def __init__(self, coding: Coding) -> None:
        self._types = coding.types(coding.roles.colour)

    def encode(
        self, keys: np.ndarray, channels: Channels, history: History | None = None
    ) -> tuple[CodedColour, Channels]:
        examples, ranks = rank_colours(channels)
        table = TableWriter(len(keys))
        table.side.uint(len(examples))
        for channel in channels:
            table.values(channel[examples])
        table.numbers(ranks)
        return CodedColour([], table.finish()), channels

    def decode(self, keys: np.ndarray, coded: CodedColour, history: History | None = None) -> Channels:
        table = TableReader(coded.table, len(keys), columns=TABLE_COLUMNS)
        size = table.side.uint(min(MAX_LABELS, len(keys)))
        check(size and not coded.streams, "its labels have no palette, or a stream")
        palette = [table.values(dtype, size) for dtype in self._types]
        ranks = table.numbers()
        table.finish()
        return [look_up(entries, ranks) for entries in palette]

    def preview(self, keys: np.ndarray, coded: CodedColour, level: int) -> Channels:
        """A mean of labels is no label, so a cell takes the colour of the point that stands for it."""
        middles = coarse_cell_middles(keys, level)
        return [channel[middles] for channel in self.decode(keys, coded)]


def colour_keys(channels: Channels) -> np.ndarray:
    """An int64 for each point, equal where the colours are. Only millions of distinct values could make two collide."""
    keys = np.zeros(len(channels[0]), np.int64)
    for digits in map(to_ordinals, channels):
        if int(digits.max()) - int(digits.min()) >= 2**CHANNEL_BITS:
            digits = np.searchsorted(distinct_values(digits), digits)
        keys <<= CHANNEL_BITS
        keys += digits
    return keys


def rank_colours(channels: Channels) -> tuple[np.ndarray, np.ndarray]:
    """A row for each distinct colour, and each point's rank among those."""
    keys = colour_keys(channels)
    palette = distinct_values(keys)
    ranks = np.searchsorted(palette, keys)
    examples = np.empty(len(palette), np.int64)
    examples[ranks] = np.arange(len(ranks))
    return examples, ranks


def are_labels(channels: Channels, scale: ColourScale) -> bool:
    """Whether a tile's colours, in tree order and at most MAX_LABELS distinct ones, are labels and not a picture."""
    examples, ranks = rank_colours(channels)
    if len(ranks) < LEAST_POINTS_A_LABEL * len(examples):
        return False
    if len(examples) <= FEW_LABELS:
        return True
    repeats = ranks[1:] == ranks[:-1]
    # Each colour counts once, so that a flat background does not make a picture look flat.
    flatness = np.median(np.bincount(ranks[1:], repeats, len(examples)) / np.bincount(ranks))
    changes = np.max([np.abs(np.diff(scale.to_levels(channel))) for channel in channels], axis=0)[~repeats]
    return bool(flatness >= VERY_FLAT or (flatness >= FLAT and not np.median(changes) < LABEL_CONTRAST))
