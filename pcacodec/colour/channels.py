"""A tile's three colour channels, in their own types and in tree order, to streams and back."""

from typing import NamedTuple

import numpy as np

from pcacodec.colour import ColourModel, load_model
from pcacodec.colour.multiscale import Lossless
from pcacodec.colour.yuv import BT709
from pcacodec.columns.lattice import distinct_values, from_ordinals, to_ordinals
from pcacodec.columns.table import TableReader, TableWriter, look_up
from pcacodec.stream.header import Coding, Runtime
from pcacodec.stream.wire import check, checksum_of

MAX_PALETTE = 2**16


class CodedColour(NamedTuple):
    streams: list[bytes]  # the model's
    table: bytes  # what the model cannot hold; usually empty
    checksum: int


def encode_colour(
    channels: list[np.ndarray], keys: np.ndarray, coding: Coding, runtime: Runtime
) -> tuple[CodedColour, list[np.ndarray]]:
    """The coded colours, and the channels that they decode to."""
    if coding.lossless:
        ranks, table = _to_ranks(channels)
        coded = CodedColour(_lossless(coding, runtime).encode(keys, ranks), table, _checksum(channels, coding))
        return coded, channels
    scale, outside = coding.scale, [coding.scale.outside(channel) for channel in channels]
    levels = np.empty((len(keys), 3), np.float32)
    for k, (channel, rows) in enumerate(zip(channels, outside, strict=True)):
        levels[:, k] = scale.to_levels(channel)
        if len(rows):
            covered = np.delete(np.arange(len(keys)), rows)
            levels[rows, k] = np.interp(rows, covered, levels[covered, k]) if len(covered) else 0
    streams, levels = _lossy(coding, runtime).encode(keys, levels, coding.rate)
    decoded = [scale.from_levels(levels[:, k], channel.dtype) for k, channel in enumerate(channels)]
    for channel, near, rows in zip(channels, decoded, outside, strict=True):
        near[rows] = channel[rows]
    return CodedColour(streams, _write_outside(channels, outside), _checksum(decoded, coding)), decoded


def luma_errors(
    channels: list[np.ndarray], decoded: list[np.ndarray], starts: np.ndarray | None, peak: float
) -> np.ndarray:
    """The finite errors on a scale of 255. As in pc_error, the points from each of `starts` on count as their mean."""
    errors = np.zeros(len(channels[0] if starts is None else starts), np.float32)
    for weight, *pair in zip(BT709[0].tolist(), channels, decoded, strict=True):
        if starts is not None:
            means = [np.add.reduceat(side, starts, dtype="f8") / np.diff(starts, append=len(side)) for side in pair]
            pair = means if pair[0].dtype.kind == "f" else list(map(np.floor, means))
        errors += np.subtract(*pair, dtype="f4" if pair[0].itemsize < 4 else "f8") * (weight * 255 / peak)
    return errors if np.isfinite(errors).all() else errors[np.isfinite(errors)]


def decode_colour(
    coded: CodedColour, keys: np.ndarray, coding: Coding, runtime: Runtime, level: int = 0
) -> list[np.ndarray]:
    """The channels. At a `level` above 0, they have a colour for each distinct `keys >> 3 * level`."""
    if level:
        return _preview(coded, keys, level, coding, runtime)
    dtypes = coding.types(coding.roles.colour)
    if coding.lossless:
        channels = _from_ranks(_lossless(coding, runtime).decode(keys, coded.streams), coded.table, dtypes)
    else:
        levels = _lossy(coding, runtime).decode(keys, coded.streams, coding.rate)
        channels = [coding.scale.from_levels(levels[:, k], dtype) for k, dtype in enumerate(dtypes)]
        _read_outside(coded.table, channels)
    check(_checksum(channels, coding) == coded.checksum, "the decoded colours fail their checksum")
    return channels


def _preview(coded: CodedColour, keys: np.ndarray, level: int, coding: Coding, runtime: Runtime) -> list[np.ndarray]:
    dtypes = coding.types(coding.roles.colour)
    if not coding.lossless:
        levels = _lossy(coding, runtime).preview(keys, coded.streams, coding.rate, level)  # type: ignore[attr-defined]
        return [coding.scale.from_levels(levels[:, k], dtype) for k, dtype in enumerate(dtypes)]
    palette, _ = _read_palette(coded.table, len(keys))
    ranks = _lossless(coding, runtime).preview(keys, coded.streams, level)
    ranks = np.rint(np.clip(ranks, 0, len(palette) - 1)).astype(np.int64)
    return [from_ordinals(palette[ranks[:, k]], dtype) for k, dtype in enumerate(dtypes)]


def _lossy(coding: Coding, runtime: Runtime) -> ColourModel:
    return load_model(coding.model, coding.preset, runtime.weights, coding.colour_weights, runtime.device)


def _lossless(coding: Coding, runtime: Runtime) -> Lossless:
    return Lossless(runtime.weights, coding.colour_weights)


def _checksum(channels: list[np.ndarray], coding: Coding) -> int:
    """sparsepcac's float synthesis may move a colour by a level, so it has none."""
    return checksum_of(channels) if coding.model == "multiscale" else 0


def _write_outside(channels: list[np.ndarray], outside: list[np.ndarray]) -> bytes:
    if not any(map(len, outside)):
        return b""
    table = TableWriter(len(channels[0]))
    for channel, rows in zip(channels, outside, strict=True):
        table.side.uint(len(rows))
        if len(rows):
            table.numbers(rows)
            table.values(channel[rows])
    return table.finish()


def _read_outside(data: bytes, channels: list[np.ndarray]) -> None:
    if not data:
        return
    table = TableReader(data, len(channels[0]), columns=6)
    for channel in channels:
        if count := table.side.uint(len(channel)):
            rows = look_up(np.arange(len(channel)), table.numbers(count))
            channel[rows] = table.values(channel.dtype, count)
    table.finish()


def _to_ranks(channels: list[np.ndarray]) -> tuple[np.ndarray, bytes]:
    """Colours as ranks among the values that occur. If those are too many, ranks in a coarse palette and the excess."""
    if all(channel.dtype == np.uint8 for channel in channels):
        return np.stack(channels, axis=1, dtype=np.int32), b""
    ordinals = np.stack([to_ordinals(channel) for channel in channels], axis=1)
    palette = distinct_values(ordinals)
    if palette[0] >= 0 and palette[-1] <= 255:
        return ordinals.astype(np.int32), b""
    if len(palette) > MAX_PALETTE:
        palette = palette[:: len(palette) // 256 + 1]
    ranks = np.searchsorted(palette, ordinals, "right") - 1
    table = TableWriter(len(ordinals))
    table.side.uint(len(palette))
    table.numbers(palette)
    for excess in (ordinals - palette[ranks]).T:
        table.numbers(excess)
    return ranks.astype(np.int32), table.finish()


def _from_ranks(ranks: np.ndarray, data: bytes, dtypes: list[np.dtype]) -> list[np.ndarray]:
    palette, table = _read_palette(data, len(ranks))
    if table is None:
        return [from_ordinals(ranks[:, k], dtype) for k, dtype in enumerate(dtypes)]
    channels = [from_ordinals(look_up(palette, ranks[:, k]) + table.numbers(), dtype) for k, dtype in enumerate(dtypes)]
    table.finish()
    return channels


def _read_palette(data: bytes, count: int) -> tuple[np.ndarray, TableReader | None]:
    if not data:
        return np.arange(256), None
    table = TableReader(data, count, columns=6)
    size = table.side.uint(MAX_PALETTE)
    check(size, "a palette is empty")
    return table.numbers(size), table
