"""What a stream's header and sizes say, in the terms of the public `Info`."""

from pcacodec.cloud import properties_of
from pcacodec.formats import source_extension
from pcacodec.pipeline.coders import weights_of
from pcacodec.stream.container import Stream
from pcacodec.stream.header import ColourMethod, Header
from pcacodec.stream.limits import CELL_STEPS
from pcacodec.summary import ColourKept, Info, PositionsKept, Sizes, VisualInfo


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
        rate=coding.visual.rate if coding.visual else coding.rate if colour == "lossy" else None,
        lossless=coding.colour_method != ColourMethod.LOSSY
        and not (header.position_step or coding.visual or header.edits),
        weights={use: digest.hex() for use, digest in weights_of(coding).items()},
        tiles=len(header.tiles),
        properties={name: kind.name for name, kind in properties_of(coding.dtype)},
        source_format=source_extension(header.source).removeprefix("."),
        ordered=header.keeps_order,
        attributes_only=coding.attributes_only,
        colour=colour,
        positions=_positions_kept(header),
        position_step=header.position_step or None,
        visual=_visual_info(header),
        dropped=tuple(name for name, step in header.edits if not step),
        rounded={name: step for name, step in header.edits if step},
    )


def _visual_info(header: Header) -> VisualInfo | None:
    visual, moves = header.coding.visual, header.moves
    if not visual or not moves:
        return None
    cell = visual.cell_width / CELL_STEPS or None
    return VisualInfo(moves.source_points, cell, moves.rms, moves.farthest, bool(header.coding.roles.normal))


def _colour_kept(header: Header) -> ColourKept:
    if not header.coding.roles.colour:
        return "absent"
    return "lossy" if header.coding.colour_method == ColourMethod.LOSSY else "exact"


def _positions_kept(header: Header) -> PositionsKept:
    if header.coding.attributes_only:
        return "absent"
    if header.position_step is None:
        return "unknown"
    if header.moves and not header.ordered and (header.moves.farthest or header.moves.source_points != header.points):
        return "resampled"
    return "rounded" if header.position_step else "exact"
