"""What a stream says before its tiles. Every format version is read into these structures."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import Role, Roles, Source, resolve_roles
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.regions import Regions

NO_WEIGHTS = bytes(4)


class Coder(NamedTuple):
    """All that a coder's bytes depend on."""

    arithmetic: int  # counts from 1, and rises with each change to the coder that changes streams
    weights: bytes = NO_WEIGHTS  # the digest of its weights file


class ColourMethod(IntEnum):
    LOSSY = 0  # the colour model, at a rate
    EXACT = 1  # the lossless network
    LABELS = 2  # a palette, and each point's rank in it


class Visual(NamedTuple):
    """What a stream that keeps only the look of its cloud has besides."""

    rate: float  # that positions and normals follow
    cell_width: int  # in 1 / CELL_STEPS of a voxel, or 0 if no tile is filled
    filling_coder: Coder
    normal_coder: Coder


class Coding(NamedTuple):
    """How every tile of a stream is coded."""

    dtype: np.dtype
    property_roles: tuple[Role, ...]
    numbered: bool  # each point carries its row in the input
    attributes_only: bool
    preset: str
    model: str
    colour_method: ColourMethod
    rate: float
    scale: ColourScale
    geometry_coder: Coder
    colour_coder: Coder
    column_coder: Coder
    visual: Visual | None = None

    @property
    def roles(self) -> Roles:
        return resolve_roles(self.dtype, self.property_roles)

    def types(self, names: tuple[str, ...]) -> list[np.dtype]:
        dtype = self.roles.dtype
        return [dtype[name] for name in names]


class SortKey(NamedTuple):
    name: str  # of a property that is not colour
    descending: bool = False


class Sort(NamedTuple):
    """A rule that puts the points back in their order, so that they need no row numbers."""

    keys: tuple[SortKey, ...]  # the most significant first
    interleaved: bool = False  # the bits of three keys make one Morton key
    splitters: tuple[float, ...] = ()  # rising values of the leading key, by which a decoder sorts in pieces


class TileEntry(NamedTuple):
    region: int
    points: int


class Moves(NamedTuple):
    """How far the decoded points lie from the source's, in world units. Of the two directions, the worse counts."""

    source_points: int
    rms: float
    farthest: float


class Header(NamedTuple):
    coding: Coding
    ordered: bool  # the order of the points has meaning, or was asked for
    sort: Sort | None
    position_step: float | None  # what positions were rounded to: 0 if they are exact, None if that is not recorded
    input_checksum: int
    options_checksum: int
    source: Source
    regions: Regions
    tiles: list[TileEntry]
    moves: Moves | None = None  # with `coding.visual`
    edits: tuple[tuple[str, float], ...] = ()  # properties, each with the step that it was rounded to, or 0 if dropped

    @property
    def points(self) -> int:
        return sum(tile.points for tile in self.tiles)

    @property
    def source_points(self) -> int:
        return self.moves.source_points if self.moves else self.points

    @property
    def keeps_order(self) -> bool:
        return self.coding.numbered or self.sort is not None
