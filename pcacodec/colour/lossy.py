"""Lossy colour: a model codes levels from 0 to 255, and a table keeps what that would spoil."""

import math
from pathlib import Path
from typing import cast

import numpy as np

from pcacodec.colour import grey, outliers
from pcacodec.colour.interface import Channels, CodedColour
from pcacodec.colour.registry import REGISTRY, PreviewingModel, load_model
from pcacodec.core.sorting import coarse_cell_middles
from pcacodec.motion.history import History
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import Coding
from pcacodec.stream.wire import Reader, Writer

OCTAVES_AT_THE_PLAIN_RATE = 4  # a logarithmic scale that spans more is coded at a higher rate


class LossyColourCoder:
    def __init__(
        self, coding: Coding, weights: Path | None, digest: bytes | None, device: str | None, spare_thread: bool
    ) -> None:
        entry = REGISTRY[coding.model]
        self._model = load_model(coding.model, coding.preset, weights, digest, device)
        if coding.visual and entry.previews:
            from pcacodec.colour.interpolated import Interpolated

            self._model = Interpolated(cast(PreviewingModel, self._model).in_lanes(spare_thread))
        self._types, self._scale = coding.types(coding.roles.colour), coding.scale
        self._rate = min(coding.rate + _extra_rate(coding.scale), entry.highest_rate)
        self._arithmetic = coding.colour_coder.arithmetic
        self.digest, self.bit_exact = self._model.digest, entry.bit_exact

    def encode(
        self, keys: np.ndarray, channels: Channels, history: History | None = None
    ) -> tuple[CodedColour, Channels]:
        groups = outliers.find(channels, self._scale, self._rate)
        levels = np.empty((len(keys), 3), np.float32)
        for column, channel in zip(levels.T, channels, strict=True):
            column[:] = self._scale.to_levels(channel)
        outliers.smooth_over(levels, groups)
        greys = grey.find(channels, levels)
        streams, levels = self._model.encode(keys, levels, self._rate, history)
        return CodedColour(streams, _pack_table(greys, groups)), self._finish(levels, greys, groups)

    def decode(self, keys: np.ndarray, coded: CodedColour, history: History | None = None) -> Channels:
        levels = self._model.decode(keys, coded.streams, self._rate, history)
        return self._finish(levels, *self._unpack_table(coded.table, len(keys)))

    def preview(self, keys: np.ndarray, coded: CodedColour, level: int) -> Channels:
        levels = cast(PreviewingModel, self._model).preview(keys, coded.streams, self._rate, level)
        greys, _ = self._unpack_table(coded.table, len(keys))
        return self._finish(levels, None if greys is None else greys[coarse_cell_middles(keys, level)], [])

    def _finish(self, levels: np.ndarray, greys: np.ndarray | None, groups: list[outliers.Group]) -> Channels:
        """From the model's levels to the decoded channels."""
        if greys is not None:
            levels = grey.restore(levels, greys)
        channels = [self._scale.from_levels(column, dtype) for column, dtype in zip(levels.T, self._types, strict=True)]
        for group in groups:
            group.restore(channels, self._scale)
        return channels

    def _unpack_table(self, data: bytes, count: int) -> tuple[np.ndarray | None, list[outliers.Group]]:
        if not data:
            return None, []
        if self._arithmetic == 1:
            return None, outliers.unpack_by_channel(data, count, self._types)
        source = Reader(data)
        greys = grey.unpack(source.blob(), count)
        groups = [outliers.Group.read(source, count, self._types) for _ in range(source.uint(outliers.MAX_GROUPS))]
        source.finish()
        return greys, groups


def _pack_table(greys: np.ndarray | None, groups: list[outliers.Group]) -> bytes:
    if greys is None and not groups:
        return b""
    out = Writer()
    out.blob(grey.pack(greys))
    out.uint(len(groups))
    for group in groups:
        group.write(out)
    return bytes(out)


def _extra_rate(scale: ColourScale) -> int:
    """One more rate halves the error. Adding one for each doubling of the octaves keeps the relative error the same."""
    if not scale.toe:
        return 0
    return max(math.ceil(scale.octaves / OCTAVES_AT_THE_PLAIN_RATE) - 1, 0).bit_length()
