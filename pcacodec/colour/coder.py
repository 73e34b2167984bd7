"""Opens the colour coder that a stream names."""

from pathlib import Path

from pcacodec.colour.exact import ExactCoder
from pcacodec.colour.interface import Channels, ColourCoder
from pcacodec.colour.labels import LabelCoder
from pcacodec.colour.lossy import LossyColourCoder
from pcacodec.stream.header import Coding, ColourMethod
from pcacodec.stream.wire import checksum_of

# The arithmetics that each method can decode. It encodes with the last.
ARITHMETICS = {ColourMethod.LOSSY: (1, 2), ColourMethod.EXACT: (1,), ColourMethod.LABELS: (1,)}


def open_colour_coder(
    coding: Coding, weights: Path | None, device: str | None, digest: bytes | None, spare_thread: bool = False
) -> ColourCoder:
    """Without a digest, it takes the weights that new streams get."""
    match coding.colour_method:
        case ColourMethod.LOSSY:
            return LossyColourCoder(coding, weights, digest, device, spare_thread)
        case ColourMethod.EXACT:
            return ExactCoder(coding, weights, digest)
        case ColourMethod.LABELS:
            return LabelCoder(coding)


def colour_checksum(coder: ColourCoder, decoded: Channels) -> int:
    return checksum_of(decoded) if coder.bit_exact else 0
