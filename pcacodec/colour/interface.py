"""What every colour coder does. Colours are three channels in their own types, in the order of their Morton keys."""

from typing import NamedTuple, Protocol

import numpy as np

from pcacodec.motion.history import History

Channels = list[np.ndarray]


class CodedColour(NamedTuple):
    streams: list[bytes]  # a network's
    table: bytes  # all else; usually empty

    @property
    def size(self) -> int:
        return sum(map(len, self.streams)) + len(self.table)


class ColourCoder(Protocol):
    @property
    def digest(self) -> bytes:
        """Four bytes that name its weights."""

    @property
    def bit_exact(self) -> bool:
        """Whether it decodes to the same colours on every machine."""

    def encode(
        self, keys: np.ndarray, channels: Channels, history: History | None = None
    ) -> tuple[CodedColour, Channels]:
        """The coded colours of a tile, and the channels that they decode to.

        In a sequence there is a `history`, from which a coder may predict.
        """

    def decode(self, keys: np.ndarray, coded: CodedColour, history: History | None = None) -> Channels:
        """The channels that `encode` promised."""

    def preview(self, keys: np.ndarray, coded: CodedColour, level: int) -> Channels:
        """A colour for each coarse cell: each distinct `keys >> 3 * level`."""
