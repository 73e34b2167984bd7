"""What the codec says about a stream."""

from dataclasses import dataclass, field
from typing import Literal

ColourKept = Literal["exact", "lossy", "absent"]
# "unknown" is for format 1, which does not record whether it rounded.
PositionsKept = Literal["exact", "rounded", "resampled", "absent", "unknown"]


@dataclass(frozen=True)
class Sizes:
    """Bytes by purpose. They add up to the stream's size."""

    header: int  # all framing and checksums
    geometry: int
    colour: int
    other: int  # other properties, point order, and what else the source file said


@dataclass(frozen=True)
class VisualInfo:
    """What a visual stream kept. Distances are to the nearest point in world units, in the worse direction."""

    source_points: int
    cell: float | None  # the width in voxels of the cells that are filled, or None if nothing is
    moved_rms: float
    moved_most: float
    lossy_normals: bool


@dataclass(frozen=True)
class Info:
    version: int
    model: str  # for a lossless stream, "multiscale"
    points: int
    bytes: Sizes
    preset: str
    rate: float | None  # None if nothing follows a rate
    lossless: bool  # the colour is exact, and nothing else was rounded or dropped
    weights: dict[str, str]  # the digests of the "geometry", "filling" and "colour" weights that decoding needs
    tiles: int
    properties: dict[str, str]  # names and numpy types
    source_format: str
    ordered: bool  # the points come back in the order that they had
    attributes_only: bool
    colour: ColourKept
    positions: PositionsKept
    position_step: float | None  # what positions were rounded to, in world units
    visual: VisualInfo | None = None
    dropped: tuple[str, ...] = ()  # properties, as the user named them
    rounded: dict[str, float] = field(default_factory=dict)  # likewise, each with its step

    @property
    def source_points(self) -> int:
        """What bits a point are counted by."""
        return self.visual.source_points if self.visual else self.points

    @property
    def size(self) -> int:
        return self.bytes.header + self.bytes.geometry + self.bytes.colour + self.bytes.other


@dataclass(frozen=True)
class Summary:
    """The outcome of encoding or decoding a file."""

    info: Info
    points: int  # fewer than the stream's when a box or a level was decoded
    psnr_y: float | None = None  # encoding: infinite if the colour is exact, None without colour
    position_error: float | None = None  # encoding: the most that a rounded coordinate, or a visual point, moved
    notes: tuple[str, ...] = ()  # what the user should be told, a line each
    verified: bool = False  # encoding: each tile was decoded and compared
