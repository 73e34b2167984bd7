"""Reads the header of format 1, and fills in what that format only implied. It is released: nothing here may change."""

from pcacodec.cloud import MAX_PROPERTIES, RoleNames, assign_roles
from pcacodec.errors import InputError, StreamError
from pcacodec.stream import fields
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import Coder, Coding, ColourMethod, Header
from pcacodec.stream.regions import Regions, Zone
from pcacodec.stream.wire import Reader

ORDERED, ATTRIBUTES_ONLY, LOSSLESS = 1, 2, 4  # flags
ARITHMETIC = 1  # of every coder
ROLE_NAMES = RoleNames(
    position=("x", "y", "z"),
    colours=(("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")),
    packed=("rgb", "rgba"),
)


def unpack_header(data: bytes) -> tuple[Header, int]:
    """The header, and how many of its bytes are the source's metadata."""
    source = Reader(data)
    coding = _read_coding(source)
    input_checksum, options_checksum = source.u32(), source.u32()
    origin, metadata_size = fields.read_source(source)
    regions = Regions((Zone.read(source), Zone()))  # the second zone takes the points beyond the first one's box
    tiles = fields.read_tiles(source, regions, coding.dtype)
    source.finish()
    header = Header(
        coding=coding,
        ordered=coding.numbered,
        sort=None,
        position_step=None,
        input_checksum=input_checksum,
        options_checksum=options_checksum,
        source=origin,
        regions=regions,
        tiles=tiles,
    )
    return header, metadata_size


def _read_coding(source: Reader) -> Coding:
    dtype = fields.record_type([(source.text(), source.uint()) for _ in range(source.uint(MAX_PROPERTIES))])
    try:
        roles = assign_roles(dtype, ROLE_NAMES)
    except InputError as error:
        raise StreamError(f"the stream is damaged: {error}") from error
    flags = source.uint(ORDERED | ATTRIBUTES_ONLY | LOSSLESS)
    return Coding(  # in the order of the fields
        dtype=dtype,
        property_roles=roles,
        numbered=bool(flags & ORDERED),
        attributes_only=bool(flags & ATTRIBUTES_ONLY),
        colour_method=ColourMethod.EXACT if flags & LOSSLESS else ColourMethod.LOSSY,
        model=source.text(),
        preset=source.text(),
        rate=fields.read_rate(source),
        geometry_coder=Coder(ARITHMETIC, source.take(fields.DIGEST_SIZE)),
        colour_coder=Coder(ARITHMETIC, source.take(fields.DIGEST_SIZE)),
        column_coder=Coder(ARITHMETIC),
        scale=ColourScale(low=source.f64(), peak=source.f64()).checked(),
    )
