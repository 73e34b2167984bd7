"""Colours outside the scale: highlights, stand-ins for no data, NaN. They are stored apart, and spoil no others."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.colour.interface import Channels
from pcacodec.columns.lattice import distinct_values
from pcacodec.columns.table import TableReader, TableWriter, look_up
from pcacodec.stream.colour_scale import ColourScale, linear_exp2, linear_log2, to_type
from pcacodec.stream.wire import Reader, Writer, check

MAX_GROUPS = 2
TABLE_COLUMNS = 7  # the rows, and three channels with their misses
EXACT = 0  # in place of a number of steps
MAX_STEPS_AN_OCTAVE = 2**12
MAX_OCTAVE = 1100  # beyond every double

# Bright points are stored exactly where that is cheap: if they are rare, or saturated to a few values.
RARE = 0.001
FEW_VALUES = 24
RATE_OF_ONE_STEP = 2  # else they get one step an octave at this rate, and twice as many at each rate above


class Group(NamedTuple):
    """Some points of a tile, with their colours."""

    rows: np.ndarray
    columns: dict[int, np.ndarray]  # by channel: the values if they are exact, or else numbers of steps
    steps_an_octave: int = EXACT

    def restore(self, channels: Channels, scale: ColourScale) -> None:
        for index, column in self.columns.items():
            if self.steps_an_octave != EXACT:
                logs = np.clip(column / self.steps_an_octave, -MAX_OCTAVE, MAX_OCTAVE)
                column = to_type(linear_exp2(logs) - _lift(scale), channels[index].dtype, scale.low, math.inf)
            channels[index][self.rows] = column

    def write(self, out: Writer) -> None:
        table = TableWriter(len(self.rows))
        table.numbers(self.rows)
        for column in self.columns.values():
            table.values(column)
        out.uint(len(self.rows), self.steps_an_octave)
        out.blob(table.finish())

    @classmethod
    def read(cls, source: Reader, tile_points: int, types: list[np.dtype]) -> "Group":
        count, steps_an_octave = source.uint(tile_points), source.uint(MAX_STEPS_AN_OCTAVE)
        check(count, "a group of outliers is empty")
        table = TableReader(source.blob(), count, columns=TABLE_COLUMNS)
        rows = look_up(np.arange(tile_points), table.numbers())
        columns = [table.values(dtype if steps_an_octave == EXACT else np.dtype(np.int64)) for dtype in types]
        table.finish()
        return cls(rows, dict(enumerate(columns)), steps_an_octave)


def find(channels: Channels, scale: ColourScale, rate: float) -> list[Group]:
    """The points that have a channel outside the scale. Many bright ones are rounded, about as finely as the rest."""
    low, peak = np.float64(scale.low), np.float64(scale.peak)
    if all(low <= channel.min() and channel.max() <= peak for channel in channels):
        return []
    exact = np.logical_or.reduce([~(np.isfinite(channel) & (channel >= low)) for channel in channels])
    bright = np.logical_or.reduce([channel > peak for channel in channels]) & ~exact
    values = [channel[bright] for channel in channels]
    groups = []
    if np.mean(bright) > RARE and len(distinct_values(np.concatenate(values))) > FEW_VALUES:
        steps_an_octave = 2 ** max(round(rate) - RATE_OF_ONE_STEP, 0)
        logs = [linear_log2(channel + _lift(scale)) for channel in values]
        numbers = [np.rint(np.minimum(log, MAX_OCTAVE) * steps_an_octave).astype(np.int64) for log in logs]
        groups.append(Group(np.flatnonzero(bright), dict(enumerate(numbers)), steps_an_octave))
    else:
        exact |= bright
    if exact.any():
        groups.append(Group(np.flatnonzero(exact), dict(enumerate(channel[exact] for channel in channels))))
    return groups


def smooth_over(levels: np.ndarray, groups: list[Group]) -> None:
    """Gives the outliers levels between those of their neighbours along the tree, which the model codes for little."""
    if not groups:
        return
    rows = np.concatenate([group.rows for group in groups])
    others = np.delete(np.arange(len(levels)), rows)
    for column in levels.T:
        column[rows] = np.interp(rows, others, column[others]) if len(others) else 0


def unpack_by_channel(data: bytes, tile_points: int, types: list[np.dtype]) -> list[Group]:
    """The table of arithmetic 1, which lists each channel's exact outliers by themselves."""
    table, groups = TableReader(data, tile_points, columns=TABLE_COLUMNS), []
    for index, dtype in enumerate(types):
        if count := table.side.uint(tile_points):
            rows = look_up(np.arange(tile_points), table.numbers(count))
            groups.append(Group(rows, {index: table.values(dtype, count)}))
    table.finish()
    return groups


def _lift(scale: ColourScale) -> np.float64:
    """Added before the logarithm, so that a bright point's dim channels get even steps and not ever finer ones."""
    return np.float64((scale.toe or (scale.peak - scale.low) / 2) - scale.low)
