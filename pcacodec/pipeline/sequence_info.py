"""What the codec says about a sequence."""

from dataclasses import dataclass

from pcacodec.summary import Info, Sizes


@dataclass(frozen=True)
class FrameInfo:
    name: str
    key: bool  # it starts a group, and needs no other frame
    points: int
    bytes: Sizes
    rate: float | None


@dataclass(frozen=True, kw_only=True)
class SequenceInfo(Info):
    """`points`, `bytes` and `tiles` are totals, and `rate` is a mean. The rest is what every frame kept."""

    fps: float
    keyint: int
    frames: int
    groups: int
    bitrate: float  # bits a second
    per_frame: tuple[FrameInfo, ...]


def bitrate_words(bits_a_second: float) -> str:
    if bits_a_second < 10**6:
        return f"{bits_a_second / 10**3:,.1f} kbit/s"
    return f"{bits_a_second / 10**6:,.2f} Mbit/s"
