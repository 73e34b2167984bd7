"""What the codec says about a stream."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    """Bytes by purpose. They add up to the stream's size."""

    header: int  # all framing and checksums
    geometry: int
    colour: int
    other: int  # other properties, point order, and what else the source file said


@dataclass(frozen=True)
class Info:
    version: int
    model: str  # for a lossless stream, "multiscale"
    points: int
    bytes: Sizes
    preset: str
    rate: float | None  # None if the colour is lossless or absent
    lossless: bool
    weights: dict[str, str]  # the digests of the "geometry" and "colour" weights that decoding needs
    tiles: int
    properties: dict[str, str]  # names and numpy types
    source_format: str
    ordered: bool
    attributes_only: bool

    @property
    def size(self) -> int:
        return self.bytes.header + self.bytes.geometry + self.bytes.colour + self.bytes.other


@dataclass(frozen=True)
class Summary:
    """The outcome of encoding or decoding a file."""

    info: Info
    points: int  # fewer than the stream's when a box or a level was decoded
    psnr_y: float | None = None  # encoding: infinite if lossless, None without colour
    position_error: float | None = None  # encoding with rounded positions: the most that a coordinate moved
    notes: tuple[str, ...] = ()  # what the user should be told, a line each
