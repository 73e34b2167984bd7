"""What a user can ask of a sequence, beside the options of each frame."""

import math
from dataclasses import dataclass
from fractions import Fraction

from pcacodec.errors import OptionError
from pcacodec.options import Options
from pcacodec.sequence import DEFAULT_KEYINT
from pcacodec.stream.sequence import MAX_KEYINT, SequenceHeader
from pcacodec.system.amounts import parse_amount

LEAST_FPS, MOST_FPS = 0.001, 1000
LARGEST_FPS_DENOMINATOR = 10_000  # enough for NTSC's 30000/1001
LEAST_SPAN = 16  # frames that share a budget: fewer could not make up for a wrong first guess


@dataclass(frozen=True)
class Timing:
    header: SequenceHeader
    bitrate: float | None  # bits a second

    @classmethod
    def of(cls, fps: float, keyint: int | None, bitrate: float | str | None, options: Options) -> "Timing":
        keyint = DEFAULT_KEYINT if keyint is None else keyint
        if not LEAST_FPS <= fps <= MOST_FPS:
            raise OptionError(f"`fps` must be from {LEAST_FPS} to {MOST_FPS}")
        if not 1 <= keyint <= MAX_KEYINT or keyint % 1:
            raise OptionError(f"`keyint` must be a whole number from 1 to {MAX_KEYINT}")
        if options.size:
            raise OptionError("`size` is for one cloud: a sequence takes `bitrate`")
        if bitrate is not None:
            _check_free_rate(options)
        exact_fps = Fraction(float(fps)).limit_denominator(LARGEST_FPS_DENOMINATOR)
        return cls(
            SequenceHeader(exact_fps, int(keyint)), None if bitrate is None else parse_amount("bitrate", bitrate)
        )

    @property
    def span(self) -> int:
        """The frames that one task codes: a group or, to hold a bitrate, as many groups as make about a second."""
        keyint = self.header.keyint
        if self.bitrate is None:
            return keyint
        return keyint * math.ceil(max(float(self.header.fps), LEAST_SPAN) / keyint)

    @property
    def least_span(self) -> int:
        """Fewer frames than this at the end join the span before, lest their small budget go on a key frame alone."""
        return 1 if self.bitrate is None else self.span


def _check_free_rate(options: Options) -> None:
    for name in "rate", "psnr", "bpp", "lossless":
        if getattr(options, name):
            raise OptionError(f"`bitrate` and `{name}` exclude each other")
    if options.uses_torch:
        raise OptionError(f"{options.model} has only whole rates, and cannot hold a `bitrate`")
