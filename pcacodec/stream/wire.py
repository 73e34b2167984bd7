"""The field types that headers and side information are written in (see docs/format.md)."""

import math
import struct
import zlib
from collections.abc import Container

import numpy as np

from pcacodec.errors import StreamError

MORE = 128  # in a byte of a uint: more bytes follow
LOW_BITS = 127
LARGEST_F32 = float(np.finfo(np.float32).max)


def check(condition: object, fault: str) -> None:
    """Refuses a stream for which `condition` does not hold."""
    if not condition:
        raise StreamError(f"the stream is damaged: {fault}")


def require_known(what: str, name: str | int, known: Container[str | int]) -> None:
    """Refuses a stream that names something which a later version may have added."""
    if name not in known:
        raise StreamError(
            f"the stream needs the {what} {repr(name)[:40]}, which this version of pcacodec does not have"
        )


def checksum_of(columns: list[np.ndarray]) -> int:
    """The CRC-32 of the columns' bytes, one column after another."""
    checksum = 0
    for column in columns:
        checksum = zlib.crc32(np.ascontiguousarray(column).data, checksum)
    return checksum


class Writer(bytearray):
    def uint(self, *values: int) -> None:
        for value in map(int, values):
            while value >= MORE:
                self.append(value & LOW_BITS | MORE)
                value >>= 7
            self.append(value)

    def sint(self, *values: int) -> None:
        self.uint(*(2 * value if value >= 0 else -2 * value - 1 for value in map(int, values)))

    def u32(self, *values: int) -> None:
        self.extend(struct.pack(f"<{len(values)}I", *values))

    def f32(self, *values: float) -> None:
        self.extend(np.clip(values, -LARGEST_F32, LARGEST_F32).astype("<f4").tobytes())

    def f64(self, *values: float) -> None:
        self.extend(struct.pack(f"<{len(values)}d", *values))

    def blob(self, data: bytes | bytearray) -> None:
        self.uint(len(data))
        self.extend(data)

    def text(self, text: str) -> None:
        self.blob(text.encode("utf-8", "surrogatepass"))


class Reader:
    """Reads what a `Writer` wrote, and never past the end."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    @property
    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, size: int) -> bytes:
        check(size <= self.left, "a field runs past its end")
        self.at += size
        return self.data[self.at - size : self.at]

    def uint(self, most: int = 2**64 - 1) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & LOW_BITS) << shift
            if byte < MORE:
                break
        check(byte < MORE and value <= most, "a number is out of range")
        return value

    def sint(self, least: int = -(2**63), most: int = 2**63 - 1) -> int:
        folded = self.uint()
        value = ~(folded >> 1) if folded & 1 else folded >> 1
        check(least <= value <= most, "a number is out of range")
        return value

    def u32(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def f32(self) -> float:
        return self._float("<f")

    def f64(self) -> float:
        return self._float("<d")

    def _float(self, layout: str) -> float:
        (value,) = struct.unpack(layout, self.take(struct.calcsize(layout)))
        check(math.isfinite(value), "a number is not finite")
        return value

    def blob(self) -> bytes:
        return self.take(self.uint())

    def text(self) -> str:
        try:
            return self.blob().decode("utf-8", "surrogatepass")
        except UnicodeDecodeError as error:
            raise StreamError("the stream is damaged: a name is not UTF-8") from error

    def finish(self) -> None:
        check(not self.left, "bytes follow the last field")
