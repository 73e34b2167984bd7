"""Writes and reads the header of format 2. docs/format.md specifies it."""

from collections import Counter
from itertools import pairwise

import numpy as np

from pcacodec.cloud import COLOUR_ROLES, MAX_PROPERTIES, POSITION_ROLES, Role, properties_of, resolve_roles
from pcacodec.errors import InputError, StreamError
from pcacodec.stream import fields
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import Coder, Coding, ColourMethod, Header, Sort, SortKey
from pcacodec.stream.limits import RATE_STEPS
from pcacodec.stream.regions import Regions
from pcacodec.stream.wire import Reader, Writer, check

# Flags. Each of the last three says that a group of fields is present.
ORDERED, ATTRIBUTES_ONLY, SORTED, ROUNDED, SCALED = 1, 2, 4, 8, 16
ALL_FLAGS = 31
ROLE_UNIT = 16  # a property's role and type share one number: role * ROLE_UNIT + type
MAX_SORT_KEYS = 3


def pack_header(header: Header) -> tuple[bytes, int]:
    """The header's bytes, and how many of them are the source's metadata."""
    out, coding = Writer(), header.coding
    scaled = coding.scale != ColourScale()
    flags = {
        ORDERED: header.ordered,
        ATTRIBUTES_ONLY: coding.attributes_only,
        SORTED: header.sort,
        ROUNDED: header.position_step,
        SCALED: scaled,
    }
    out.uint(sum(flag for flag, is_set in flags.items() if is_set))
    _write_properties(out, coding)
    out.text(coding.preset)
    out.text(coding.model)
    out.uint(coding.colour_method)
    out.sint(round(coding.rate * RATE_STEPS))
    if scaled:
        coding.scale.write(out)
    for coder in coding.geometry_coder, coding.colour_coder:
        out.uint(coder.arithmetic)
        out.extend(coder.weights)
    out.uint(coding.column_coder.arithmetic)
    if header.sort:
        _write_sort(out, header.sort, coding)
    if header.position_step:
        out.f64(header.position_step)
    out.u32(header.input_checksum, header.options_checksum)
    metadata_size = fields.write_source(out, header.source)
    header.regions.write(out)
    fields.write_tiles(out, header.tiles)
    return bytes(out), metadata_size


def unpack_header(data: bytes) -> tuple[Header, int]:
    """The header, and how many of its bytes are the source's metadata."""
    source = Reader(data)
    flags = source.uint(ALL_FLAGS)
    dtype, roles = _read_properties(source)
    coding = Coding(  # in the order of the fields
        dtype=dtype,
        property_roles=roles,
        numbered=flags & (ORDERED | SORTED) == ORDERED,
        attributes_only=bool(flags & ATTRIBUTES_ONLY),
        preset=source.text(),
        model=source.text(),
        colour_method=ColourMethod(source.uint(max(ColourMethod))),
        rate=fields.read_rate(source),
        scale=ColourScale.read(source) if flags & SCALED else ColourScale(),
        geometry_coder=Coder(source.uint(), source.take(fields.DIGEST_SIZE)),
        colour_coder=Coder(source.uint(), source.take(fields.DIGEST_SIZE)),
        column_coder=Coder(source.uint()),
    )
    sort = _read_sort(source, coding) if flags & SORTED else None
    position_step = source.f64() if flags & ROUNDED else 0.0
    checksums = source.u32(), source.u32()
    origin, metadata_size = fields.read_source(source)
    regions = Regions.read(source)
    tiles = fields.read_tiles(source, regions, dtype)
    source.finish()
    return Header(coding, bool(flags & ORDERED), sort, position_step, *checksums, origin, regions, tiles), metadata_size


def _write_properties(out: Writer, coding: Coding) -> None:
    out.uint(len(coding.property_roles))
    for (name, kind), role in zip(properties_of(coding.dtype), coding.property_roles, strict=True):
        out.text(name)
        out.uint(role * ROLE_UNIT + fields.TYPES.index(kind.str[1:]))


def _read_properties(source: Reader) -> tuple[np.dtype, tuple[Role, ...]]:
    most = (max(Role) + 1) * ROLE_UNIT - 1
    properties = [(source.text(), source.uint(most)) for _ in range(source.uint(MAX_PROPERTIES))]
    dtype = fields.record_type([(name, number % ROLE_UNIT) for name, number in properties])
    roles = tuple(Role(number // ROLE_UNIT) for _, number in properties)
    given = Counter(role for role in roles if role != Role.OTHER)
    allowed = [Counter(POSITION_ROLES + colour) for colour in ((), COLOUR_ROLES, (Role.PACKED_COLOUR,))]
    check(given in allowed, "its properties are not one position and at most one colour")
    try:
        resolve_roles(dtype, roles)
    except InputError as error:
        raise StreamError(f"the stream is damaged: {error}") from error
    return dtype, roles


def _sortable(coding: Coding) -> tuple[str, ...]:
    """A sort key is stored as its place among these."""
    return coding.roles.position + coding.roles.others


def _write_sort(out: Writer, sort: Sort, coding: Coding) -> None:
    out.uint(len(sort.keys))
    for name, descending in sort.keys:
        out.uint(2 * _sortable(coding).index(name) + descending)
    out.uint(sort.interleaved, len(sort.splitters))
    out.f64(*sort.splitters)


def _read_sort(source: Reader, coding: Coding) -> Sort:
    names = _sortable(coding)
    numbers = [source.uint(2 * len(names) - 1) for _ in range(source.uint(MAX_SORT_KEYS))]
    keys = tuple(SortKey(names[number // 2], bool(number % 2)) for number in numbers)
    interleaved = bool(source.uint(1))
    splitters = tuple(source.f64() for _ in range(source.uint(source.left)))
    check(len(keys) == MAX_SORT_KEYS if interleaved else keys, "its sort has too few keys")
    check(all(low < high for low, high in pairwise(splitters)), "its sort's splitters do not rise")
    return Sort(keys, interleaved, splitters)
