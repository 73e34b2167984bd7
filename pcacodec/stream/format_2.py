"""Writes and reads the header of format 2. docs/format.md specifies it."""

from collections import Counter
from itertools import pairwise

import numpy as np

from pcacodec.cloud import (
    COLOUR_ROLES,
    MAX_POINTS,
    MAX_PROPERTIES,
    NORMAL_ROLES,
    POSITION_ROLES,
    Role,
    properties_of,
    resolve_roles,
)
from pcacodec.errors import InputError, StreamError
from pcacodec.stream import fields
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import Coder, Coding, ColourMethod, Header, Moves, Sort, SortKey, Visual
from pcacodec.stream.limits import CELL_STEPS, MAX_WIDE_CELL, RATE_STEPS
from pcacodec.stream.regions import Regions
from pcacodec.stream.wire import Reader, Writer, check

# Flags. Each of the last five says that a group of fields is present.
ORDERED, ATTRIBUTES_ONLY, SORTED, ROUNDED, SCALED, VISUAL, EDITED = 1, 2, 4, 8, 16, 32, 64
ALL_FLAGS = 127
# Names that take one byte. A whole stream may be only a few hundred.
WORDS = ("x", "y", "z", "red", "green", "blue", "alpha", "nx", "ny", "nz", "fast", "default", "best", "multiscale")
ROLE_UNIT = 16  # a property's role and type share one number: role * ROLE_UNIT + type
# No properties stand for these: float32 positions and uint8 colour.
USUAL_PROPERTIES = [("x", 0x19), ("y", 0x29), ("z", 0x39), ("red", 0x41), ("green", 0x51), ("blue", 0x61)]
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
        VISUAL: coding.visual,
        EDITED: header.edits,
    }
    out.uint(sum(flag for flag, is_set in flags.items() if is_set))
    _write_properties(out, coding)
    _write_word(out, coding.preset)
    _write_word(out, coding.model)
    out.uint(coding.colour_method)
    out.sint(round(coding.rate * RATE_STEPS))
    if scaled:
        coding.scale.write(out)
    _write_coder(out, coding.geometry_coder)
    _write_coder(out, coding.colour_coder)
    out.uint(coding.column_coder.arithmetic)
    if coding.visual:
        assert header.moves
        _write_visual(out, coding.visual, header.moves)
    if header.edits:
        _write_edits(out, header.edits)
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
        preset=_read_word(source),
        model=_read_word(source),
        colour_method=ColourMethod(source.uint(max(ColourMethod))),
        rate=fields.read_rate(source),
        scale=ColourScale.read(source) if flags & SCALED else ColourScale(),
        geometry_coder=_read_coder(source),
        colour_coder=_read_coder(source),
        column_coder=Coder(source.uint()),
    )
    visual, moves = _read_visual(source) if flags & VISUAL else (None, None)
    check(visual or not coding.roles.normal, "it has lossy normals, and no coder for them")
    check(not (visual and coding.attributes_only), "it is visual, and has no positions")
    coding = coding._replace(visual=visual)
    edits = _read_edits(source) if flags & EDITED else ()
    sort = _read_sort(source, coding) if flags & SORTED else None
    position_step = source.f64() if flags & ROUNDED else 0.0
    checksums = source.u32(), source.u32()
    origin, metadata_size = fields.read_source(source)
    regions = Regions.read(source)
    tiles = fields.read_tiles(source, regions, dtype)
    source.finish()
    header = Header(
        coding, bool(flags & ORDERED), sort, position_step, *checksums, origin, regions, tiles, moves, edits
    )
    return header, metadata_size


def _write_word(out: Writer, text: str) -> None:
    out.uint(1 + WORDS.index(text) if text in WORDS else 0)
    if text not in WORDS:
        out.text(text)


def _read_word(source: Reader) -> str:
    number = source.uint(len(WORDS))
    return WORDS[number - 1] if number else source.text()


def _write_coder(out: Writer, coder: Coder) -> None:
    out.uint(coder.arithmetic)
    out.extend(coder.weights)


def _read_coder(source: Reader) -> Coder:
    return Coder(source.uint(), source.take(fields.DIGEST_SIZE))


def _write_visual(out: Writer, visual: Visual, moves: Moves) -> None:
    out.sint(round(visual.rate * RATE_STEPS))
    out.uint(visual.cell_width)
    _write_coder(out, visual.filling_coder)
    out.uint(visual.normal_coder.arithmetic, moves.source_points)
    out.f32(moves.rms, moves.farthest)


def _read_visual(source: Reader) -> tuple[Visual, Moves]:
    rate, cell_width = fields.read_rate(source), source.uint(MAX_WIDE_CELL * CELL_STEPS)
    check(not 0 < cell_width <= CELL_STEPS, "its cells are no wider than its voxels")
    visual = Visual(rate, cell_width, _read_coder(source), Coder(source.uint()))
    return visual, Moves(source.uint(MAX_POINTS), source.f32(), source.f32())


def _write_edits(out: Writer, edits: tuple[tuple[str, float], ...]) -> None:
    out.uint(len(edits))
    for name, step in edits:
        _write_word(out, name)
        out.f64(step)


def _read_edits(source: Reader) -> tuple[tuple[str, float], ...]:
    return tuple((_read_word(source), source.f64()) for _ in range(source.uint(source.left)))


def _write_properties(out: Writer, coding: Coding) -> None:
    properties = [
        (name, role * ROLE_UNIT + fields.TYPES.index(kind.str[1:]))
        for (name, kind), role in zip(properties_of(coding.dtype), coding.property_roles, strict=True)
    ]
    listed = [] if properties == USUAL_PROPERTIES else properties
    out.uint(len(listed))
    for name, number in listed:
        _write_word(out, name)
        out.uint(number)


def _read_properties(source: Reader) -> tuple[np.dtype, tuple[Role, ...]]:
    most = (max(Role) + 1) * ROLE_UNIT - 1
    properties = [(_read_word(source), source.uint(most)) for _ in range(source.uint(MAX_PROPERTIES))]
    properties = properties or USUAL_PROPERTIES
    dtype = fields.record_type([(name, number % ROLE_UNIT) for name, number in properties])
    roles = tuple(Role(number // ROLE_UNIT) for _, number in properties)
    given = Counter(role for role in roles if role != Role.OTHER)
    colours = (), COLOUR_ROLES, (Role.PACKED_COLOUR,)
    allowed = [Counter(POSITION_ROLES + colour + normal) for colour in colours for normal in ((), NORMAL_ROLES)]
    check(given in allowed, "its properties are not one position, and at most one colour and one normal")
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
