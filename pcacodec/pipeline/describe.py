"""What a stream's header and sizes say, in the terms of the public `Info`."""

from pcacodec.cloud import properties_of
from pcacodec.formats import source_extension
from pcacodec.pipeline.coders import weights_of
from pcacodec.stream.container import Stream
from pcacodec.stream.header import ColourMethod, Header
from pcacodec.summary import ColourKept, Info, PositionsKept, Sizes


def describe(stream: Stream) -> Info:
    """The tiles that have not been read or written count as header."""
    header, coding = stream.header, stream.header.coding
    colour = _colour_kept(header)
    return Info(
        version=stream.version,
        model=coding.model,
        points=header.points,
        bytes=Sizes(header=stream.size - sum(stream.payloads.values()), **stream.payloads),
        preset=coding.preset,
        rate=coding.rate if colour == "lossy" else None,
        lossless=coding.colour_method != ColourMethod.LOSSY and not header.position_step,
        weights={use: digest.hex() for use, digest in weights_of(coding).items()},
        tiles=len(header.tiles),
        properties={name: kind.name for name, kind in properties_of(coding.dtype)},
        source_format=source_extension(header.source).removeprefix("."),
        ordered=header.keeps_order,
        attributes_only=coding.attributes_only,
        colour=colour,
        positions=_positions_kept(header),
        position_step=header.position_step or None,
    )


def _colour_kept(header: Header) -> ColourKept:
    if not header.coding.roles.colour:
        return "absent"
    return "lossy" if header.coding.colour_method == ColourMethod.LOSSY else "exact"


def _positions_kept(header: Header) -> PositionsKept:
    if header.coding.attributes_only:
        return "absent"
    if header.position_step is None:
        return "unknown"
    return "rounded" if header.position_step else "exact"
