"""What a LAS point's gps_time counts from. Only the header says it, so in PLY and PCD a comment does."""

import re

from pcacodec.formats.las.header import HAS_TIME_OFFSET, STANDARD_GPS_TIME, Header

WEEK_SECONDS = 7 * 24 * 3600
# An offset is what was subtracted from standard GPS time, in millions of seconds. None stands for time of the week.
ADJUSTED_STANDARD_OFFSET = 1000  # the only one before LAS 1.5
MAX_OFFSET = 2**16 - 1

WEEK_COMMENT = b"gps_time is GPS week time"
STANDARD_COMMENT = b"gps_time is standard GPS time minus %de6 seconds"
STANDARD_PATTERN = re.compile(STANDARD_COMMENT.replace(b"%d", rb"(\d{1,5})"))


def comments(header: Header) -> list[bytes]:
    if "gps_time" not in (header.dtype.names or ()):
        return []
    if not header.global_encoding & STANDARD_GPS_TIME:
        return [WEEK_COMMENT]
    has_offset = header.minor_version >= 5 and header.global_encoding & HAS_TIME_OFFSET
    return [STANDARD_COMMENT % (header.time_offset if has_offset else ADJUSTED_STANDARD_OFFSET)]


def is_comment(text: bytes) -> bool:
    return text == WEEK_COMMENT or STANDARD_PATTERN.fullmatch(text) is not None


def find_offset(comments: list[bytes], earliest: float, latest: float) -> int | None:
    """The offset that a comment gives. Without one, times that lie outside a week are adjusted standard time."""
    if WEEK_COMMENT in comments:
        return None
    for text in comments:
        if (match := STANDARD_PATTERN.fullmatch(text)) and int(match[1]) <= MAX_OFFSET:
            return int(match[1])
    return ADJUSTED_STANDARD_OFFSET if earliest < 0 or latest > WEEK_SECONDS else None


def least_minor_version(offset: int | None) -> int:
    return 4 if offset in (None, ADJUSTED_STANDARD_OFFSET) else 5


def declare(header: Header, offset: int | None) -> None:
    if offset is not None:
        header.global_encoding |= STANDARD_GPS_TIME
    if header.minor_version >= 5:
        header.global_encoding |= HAS_TIME_OFFSET
        header.time_offset = offset
