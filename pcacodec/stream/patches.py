"""A frame's description as its changes from the one before: a patch or, if it is shorter, deflate with a dictionary.

Mostly a few counts change, each by a little. So a patch takes both descriptions as rows of numbers, and gives the
differences. It need not know which number is which field.
"""

import re
import zlib

from pcacodec.errors import StreamError
from pcacodec.stream.fields import RAW_DEFLATE
from pcacodec.stream.limits import MAX_METADATA
from pcacodec.stream.wire import MORE, Reader, Writer, check

MAX_DESCRIPTION = 2 * MAX_METADATA  # bytes
MAX_PATCHED = 1024  # bytes of a description that a patch starts from
MAX_CHANGE = 2**32
GAPS = 8  # a change and the gap before it share a number. The last gap says that more of it follows.


def write_changes(out: Writer, description: bytes, before: bytes) -> None:
    deflater = zlib.compressobj(zlib.Z_BEST_COMPRESSION, wbits=RAW_DEFLATE, zdict=before)
    deflated, patch = deflater.compress(description) + deflater.flush(), _patch(description, before)
    changes = deflated if patch is None else min(deflated, patch, key=len)
    out.uint(2 * len(changes) + (changes is patch))
    out.extend(changes)


def read_changes(source: Reader, before: bytes) -> bytes:
    length, is_patch = divmod(source.uint(), 2)
    changes = source.take(length)
    return _patched(before, Reader(changes)) if is_patch else _inflated(changes, before)


def _patch(description: bytes, before: bytes) -> bytes | None:
    if max(len(description), len(before)) > MAX_PATCHED:
        return None
    old, new = _to_numbers(before), _to_numbers(description)
    if len(old) != len(new):
        return None
    out, gap = Writer(), 0
    for old_number, new_number in zip(old, new, strict=True):
        change = new_number - old_number
        if abs(change) > MAX_CHANGE:
            return None
        if not change:
            gap += 1
            continue
        out.sint(change * GAPS + min(gap, GAPS - 1))
        if gap >= GAPS - 1:
            out.uint(gap - (GAPS - 1))
        gap = 0
    return bytes(out)


def _patched(before: bytes, patch: Reader) -> bytes:
    check(len(before) <= MAX_PATCHED, "a frame's description is too long to patch")
    numbers, place = _to_numbers(before), 0
    while patch.left:
        change, gap = divmod(patch.sint(), GAPS)
        place += gap + (patch.uint() if gap == GAPS - 1 else 0)
        check(place < len(numbers) and numbers[place] + change >= 0, "a patch does not fit its description")
        numbers[place] += change
        place += 1
    return _from_numbers(numbers)


def _to_numbers(description: bytes) -> list[int]:
    """A number ends where a `uint` would. The top bits count too, so that any bytes come back as they were."""
    pieces = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", description + b"\0")
    return [sum(byte * MORE**place for place, byte in enumerate(piece)) for piece in pieces]


def _from_numbers(numbers: list[int]) -> bytes:
    out = bytearray()
    for number in numbers:
        while number >= MORE:
            out.append(MORE + number % MORE)
            number = number // MORE - 1
        out.append(number)
    return bytes(out[:-1])


def _inflated(deflated: bytes, dictionary: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=RAW_DEFLATE, zdict=dictionary)
    try:
        description = inflater.decompress(deflated, MAX_DESCRIPTION)
    except zlib.error as error:
        raise StreamError("the stream is damaged: a frame's description does not inflate") from error
    check(inflater.eof and not inflater.unused_data, "a frame's description has the wrong length")
    return description
