"""The point cloud, and which of its properties are position and colour."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pcacodec.errors import InputError

MAX_PROPERTIES = 1024
MAX_POINTS = 2**40

COLOUR_NAMES = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
PACKED_COLOUR_NAMES = ("rgb", "rgba")
PACKED_COLOUR_BYTES = ("blue", "green", "red", "top")  # of 0xAARRGGBB, in memory
LAS_SCALES_AT = 131  # in a LAS header: three scales, then three offsets


@dataclass(frozen=True)
class Source:
    """The format of a cloud's file ("ply", "las" or "pcd"), and all that the file said besides its points.

    `count` is the number of points that the file had, if known. By it a writer tells a part from the whole.
    """

    format: str = "ply"
    metadata: bytes = b""
    count: int | None = field(default=None, compare=False)

    @property
    def scale_and_offset(self) -> tuple[np.ndarray, np.ndarray]:
        """A stored position p lies at p * scale + offset. Only LAS has other values than 1 and 0."""
        if self.format != "las":
            return np.ones(3), np.zeros(3)
        if len(self.metadata) < LAS_SCALES_AT + 48:
            raise InputError("the cloud's LAS header is cut short")
        numbers = np.frombuffer(self.metadata, "<f8", 6, LAS_SCALES_AT)
        return numbers[:3], numbers[3:]


class Role(IntEnum):
    """What a property is for. Streams store these numbers."""

    OTHER = 0
    X, Y, Z = 1, 2, 3
    RED, GREEN, BLUE = 4, 5, 6
    PACKED_COLOUR = 7
    NORMAL_X, NORMAL_Y, NORMAL_Z = 8, 9, 10  # only where normals are lossy


POSITION_ROLES = (Role.X, Role.Y, Role.Z)
COLOUR_ROLES = (Role.RED, Role.GREEN, Role.BLUE)
NORMAL_ROLES = (Role.NORMAL_X, Role.NORMAL_Y, Role.NORMAL_Z)


class RoleNames(NamedTuple):
    """The lower-case names by which roles are found. Of the colours, the first that a cloud has counts."""

    position: tuple[str, ...]
    colours: tuple[tuple[str, ...], ...]
    packed: tuple[str, ...]


ROLE_NAMES = RoleNames(("x", "y", "z"), COLOUR_NAMES, PACKED_COLOUR_NAMES)


class Roles(NamedTuple):
    """The properties by role. The names are those of `points.view(dtype)`, where packed colour is four bytes."""

    dtype: np.dtype
    position: tuple[str, ...]
    colour: tuple[str, ...]  # red, green and blue, or empty
    others: tuple[str, ...]
    normal: tuple[str, ...] = ()


@dataclass(eq=False)
class PointCloud:
    """A structured array of points under their file's own names and types.

    `ordered` says that the order of the points carries meaning, as in an organised PCD.
    """

    points: np.ndarray
    source: Source = field(default_factory=Source)
    ordered: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.points, np.ndarray) or self.points.dtype.names is None or self.points.ndim != 1:
            raise InputError("points must be a one-dimensional structured array; see PointCloud.from_arrays")
        self.points = np.ascontiguousarray(self.points, plain_dtype(self.points.dtype))
        find_roles(self.points.dtype)

    @classmethod
    def from_arrays(cls, xyz: np.ndarray, rgb: np.ndarray | None = None, **others: np.ndarray) -> "PointCloud":
        """A cloud of (n, 3) positions, (n, 3) colours and further properties of n values, each in its own type."""
        columns = _named_columns("xyz", xyz, ("x", "y", "z"))
        if rgb is not None:
            columns += _named_columns("rgb", rgb, COLOUR_NAMES[0])
        columns += [(name, np.asarray(values)) for name, values in others.items()]
        for name, values in columns:
            if values.shape != (len(xyz),):
                raise InputError(f"{name} has shape {values.shape}, but there are {len(xyz)} positions")
        points = np.empty(len(xyz), make_dtype([(name, values.dtype) for name, values in columns]))
        for name, values in columns:
            points[name] = values
        return cls(points)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def roles(self) -> Roles:
        return find_roles(self.points.dtype)

    @property
    def xyz(self) -> np.ndarray:
        """A copy of the (n, 3) positions. Those of a LAS file have its scale and offset applied."""
        stored = np.stack([self.points[name] for name in self.roles.position], axis=1)
        if self.source.format != "las":
            return stored
        scale, offset = self.source.scale_and_offset
        return stored * scale + offset

    @property
    def rgb(self) -> np.ndarray | None:
        """A copy of the (n, 3) colours in their own type, or None if the cloud has no colour."""
        roles = self.roles
        if not roles.colour:
            return None
        return np.stack([self.points.view(roles.dtype)[name] for name in roles.colour], axis=1)


@dataclass(frozen=True)
class ChunkedCloud:
    """A cloud that comes in pieces. `count` is None if it is not known until the last piece."""

    dtype: np.dtype
    count: int | None
    chunks: Iterable[np.ndarray]
    source: Source = field(default_factory=Source)
    ordered: bool = False

    @classmethod
    def of(cls, cloud: PointCloud) -> "ChunkedCloud":
        return cls(cloud.points.dtype, len(cloud), [cloud.points], cloud.source, cloud.ordered)

    def join(self) -> PointCloud:
        return PointCloud(join_records(list(self.chunks), self.dtype), self.source, self.ordered)


def make_dtype(properties: list[tuple[str, np.dtype]]) -> np.dtype:
    """The little-endian, unpadded record of these properties, each a single integer or float."""
    if len(properties) > MAX_PROPERTIES:
        raise InputError(f"{len(properties)} properties are more than the limit of {MAX_PROPERTIES}")
    seen = set()
    for name, kind in properties:
        if name in seen:
            raise InputError(f"duplicate property {name}")
        if kind.kind not in "iuf" or kind.itemsize > 8:
            raise InputError(f"property {name} has type {kind}, not an integer or float of up to 64 bits")
        seen.add(name)
    return np.dtype([(name, kind.newbyteorder("<")) for name, kind in properties])


def properties_of(dtype: np.dtype) -> list[tuple[str, np.dtype]]:
    return [(name, dtype[name]) for name in dtype.names or ()]


def plain_dtype(dtype: np.dtype) -> np.dtype:
    return make_dtype(properties_of(dtype))


@lru_cache
def find_roles(dtype: np.dtype) -> Roles:
    return resolve_roles(dtype, assign_roles(dtype))


def assign_roles(dtype: np.dtype, known: RoleNames = ROLE_NAMES) -> tuple[Role, ...]:
    """Each property's role, found by name in any case and order."""
    names = dtype.names or ()
    for axis in known.position:
        if not _find(names, [axis]):
            raise InputError(f"there is no {axis} property")
    roles = dict(zip(_find(names, known.position), POSITION_ROLES, strict=True))
    if colour := next(filter(None, (_find(names, wanted) for wanted in known.colours)), None):
        roles |= zip(colour, COLOUR_ROLES, strict=True)
    elif packed := packed_colour(dtype, known):
        roles[packed] = Role.PACKED_COLOUR
    return tuple(roles.get(name, Role.OTHER) for name in names)


@lru_cache
def resolve_roles(dtype: np.dtype, roles: tuple[Role, ...]) -> Roles:
    """Groups the properties, given the role of each."""
    name_of = dict(zip(roles, dtype.names or (), strict=True))
    position = tuple(name_of[role] for role in POSITION_ROLES)
    colour = tuple(name_of[role] for role in COLOUR_ROLES if role in name_of)
    if Role.PACKED_COLOUR in name_of:
        dtype, colour = _unpack(dtype, name_of[Role.PACKED_COLOUR])
    normal = tuple(name_of[role] for role in NORMAL_ROLES if role in name_of)
    others = tuple(name for name in dtype.names or () if name not in position + colour + normal)
    return Roles(dtype, position, colour, others, normal)


def packed_colour(dtype: np.dtype, known: RoleNames = ROLE_NAMES) -> str | None:
    """The name of the four-byte property that holds 0xAARRGGBB, if there is one."""
    candidates = (name for name in dtype.names or () if name.lower() in known.packed)
    return next((name for name in candidates if dtype[name].itemsize == len(PACKED_COLOUR_BYTES)), None)


def join_records(pieces: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    if len(pieces) == 1:
        return pieces[0]
    # As bytes, since numpy joins structured arrays one field at a time.
    return np.concatenate([np.empty(0, np.uint8), *(piece.view(np.uint8) for piece in pieces)]).view(dtype)


def take_records(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Like points[rows], but several times faster. numpy releases the GIL only for records that have no fields."""
    return np.take(points.view((np.void, points.itemsize)), rows).view(points.dtype)


def _find(names: tuple[str, ...], wanted: Iterable[str]) -> tuple[str, ...]:
    """The first property of each wanted name in any case, or nothing if one is missing."""
    by_lower_case = {name.lower(): name for name in reversed(names)}
    found = tuple(by_lower_case.get(name, "") for name in wanted)
    return found if all(found) else ()


def _unpack(dtype: np.dtype, packed: str) -> tuple[np.dtype, tuple[str, ...]]:
    if dtype[packed].itemsize != len(PACKED_COLOUR_BYTES):
        raise InputError(f"the packed colour {packed} does not have four bytes")
    blue, green, red, top = (f"{packed} {part}" for part in PACKED_COLOUR_BYTES)
    properties = properties_of(dtype)
    at = properties.index((packed, dtype[packed]))
    properties[at : at + 1] = [(name, np.dtype("u1")) for name in (blue, green, red, top)]
    return make_dtype(properties), (red, green, blue)


def _named_columns(label: str, values: np.ndarray, names: tuple[str, ...]) -> list[tuple[str, np.ndarray]]:
    values = np.asarray(values)
    if values.ndim != 2 or values.shape[1] != 3:
        raise InputError(f"{label} must have shape (n, 3), not {values.shape}")
    return list(zip(names, values.T, strict=True))
