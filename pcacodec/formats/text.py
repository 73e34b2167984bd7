"""The text bodies of PLY and PCD files."""

import re
import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from pcacodec.cloud import find_roles, packed_colour, properties_of
from pcacodec.errors import InputError
from pcacodec.formats import digits
from pcacodec.formats.rows import FLOAT_TOLERANCE, MAX_HEADER, WORD, quoted, retyped, slices, surplus_error, type_name

TEXT_BLOCK = 1 << 17  # numbers converted at a time
BLANKS = bytes(range(33))
NEXT_LINE = re.compile(rb"[\x00- ]*([^\r\n]*)")


class TextRows:
    """Reads the text body of a file, one row a line. Its errors name the line."""

    def __init__(self, file: BinaryIO) -> None:
        self.at = file.tell()
        file.seek(0)
        self.text = file.read()
        commas = self.text.find(b",", self.at) >= 0 and self.text.find(b".", self.at) < 0
        self.mark = ord("," if commas else ".")

    def read(self, dtype: np.dtype, count: int, what: str) -> np.ndarray:
        return self._read(dtype, dtype, count, what)[0]

    def read_points(self, dtype: np.dtype, count: int, what: str) -> np.ndarray:
        """As `read`, but positions are widened to double where their declared float would lose real digits."""
        position = [name for name in find_roles(dtype).position if dtype[name] == np.float32]
        packed = [name for name in [packed_colour(dtype)] if name and dtype[name].kind == "f"]
        rows, too_fine = self._read(dtype, retyped(dtype, position + packed, "<f8"), count, what)
        widen = too_fine.intersection(position) and _single_moves_points(rows, position)
        with np.errstate(over="ignore"):
            points = rows.astype(retyped(dtype, position if widen else [], "<f8"))
        for name in too_fine.intersection(packed):  # some writers print the 32 bits as an integer under TYPE F
            if np.all(rows[name] == np.clip(np.rint(rows[name]), 0, 2**32 - 1)):
                points[name] = rows[name].astype(np.uint32).view(np.float32)
        return points

    def words(self) -> list[bytes]:
        """The words of the next line that is not blank."""
        line = NEXT_LINE.match(self.text, self.at)
        assert line is not None
        self.at = line.end()
        if len(line[1]) > MAX_HEADER:
            raise InputError(f"{self.where()} is past the limit of {MAX_HEADER} bytes")
        return WORD.findall(line[1])

    def parse(self, word: bytes, name: str, kind: np.dtype) -> bytes:
        """One word as a little-endian value."""
        try:
            if kind.kind == "f":
                return struct.pack("<" + kind.char, digits.parse_real(word, self.mark))
            return digits.parse_whole(word, self.mark).to_bytes(kind.itemsize, "little", signed=kind.kind == "i")
        except (ValueError, ArithmeticError):
            raise self._bad_value(word, name, kind) from None

    def where(self) -> str:
        line_ends = self.text.count(b"\n", 0, self.at) or self.text.count(b"\r", 0, self.at)
        return f"line {line_ends + 1}"

    def finish(self, count: int, what: str) -> None:
        if self.words():
            raise surplus_error(count, what, f"{self.where()} comes")

    def _read(self, declared: np.dtype, dtype: np.dtype, count: int, what: str) -> tuple[np.ndarray, set[str]]:
        names = dtype.names or ()
        # A number and its separator take two bytes: a count beyond that fails below, on the line where the rows end.
        rows = np.empty(min(count, (len(self.text) - self.at + 1) // (2 * len(names)) + 1), dtype)
        too_fine: set[str] = set()
        done = 0
        for block in slices(rows, _block_rows(dtype)):
            table = np.empty((len(block), len(names)), np.int64)
            start = self.at
            self.at, read, column, flags = digits.parse(self.text, start, table, _kinds(declared), self.mark)
            done += read
            if read < len(block):
                raise self._bad_row(declared, column, f"the header counts {count} {what}, but there are {done}")
            for column, name in enumerate(names):
                if (row := _store(table[:, column], block[name])) is not None:
                    self.at = digits.parse(self.text, start, table[:row], _kinds(declared), self.mark)[0]
                    raise self._bad_row(declared, column, "")
            too_fine.update(name for name, flag in zip(names, flags, strict=True) if flag)
        return rows, too_fine

    def _bad_row(self, dtype: np.dtype, column: int, counts: str) -> InputError:
        words, properties = self.words(), properties_of(dtype)
        if counts and len(words) < len(properties) and not self.text[self.at :].strip(BLANKS):
            return InputError(f"{self.where()}: the file ends early (truncated, or a wrong count): {counts}")
        if len(words) != len(properties):
            found = f"{len(words)} blank-separated values in {quoted(b' '.join(words))}"
            return InputError(f"{self.where()}: {found}, but the header has {len(properties)} properties")
        return self._bad_value(words[column], *properties[column])

    def _bad_value(self, word: bytes, name: str, kind: np.dtype) -> InputError:
        cause = "is not a number"
        if b"," in word and self.mark != ord(","):
            cause = "has a comma, but the file also has decimal points"
        elif re.fullmatch(rb"[-+]?[\d.,]+([eE][-+]?\d+)?", word):
            whole = kind.kind == "f" or not re.search(rb"[.,]\d*[1-9]", word)
            cause = f"{'is out of range' if whole else 'is not a whole number, as needed'} for {type_name(kind)}"
        return InputError(f"{self.where()}: {name} {quoted(word)} {cause}")


def write_text(file: BinaryIO, chunks: Iterable[np.ndarray]) -> None:
    for chunk in chunks:
        file.writelines(map(_render, slices(chunk, _block_rows(chunk.dtype))))


def _single_moves_points(rows: np.ndarray, names: list[str]) -> bool:
    """Whether float32 moves a point by more than a millionth of the cloud's extent."""
    finite = {name: rows[name][np.isfinite(rows[name])] for name in find_roles(rows.dtype).position}
    with np.errstate(over="ignore"):
        extent = max(float(values.max()) - float(values.min()) for values in finite.values() if len(values))
        moved = max(np.abs(finite[name].astype(np.float32) - finite[name]).max(initial=0) for name in names)
    return bool(moved > extent * FLOAT_TOLERANCE)


def _block_rows(dtype: np.dtype) -> int:
    return TEXT_BLOCK // len(_kinds(dtype))


def _kinds(dtype: np.dtype) -> bytes:
    return "".join("d" if kind == np.float64 else kind.kind for _, kind in properties_of(dtype)).encode()


def _store(cells: np.ndarray, column: np.ndarray) -> int | None:
    """Copies a table's column into its own type, and gives the first row that does not fit."""
    values = cells.view(column.dtype.kind + "8")
    with np.errstate(over="ignore"):
        column[:] = values
    unfit = np.isinf(column) != np.isinf(values) if column.dtype.kind == "f" else column != values
    return int(unfit.argmax()) if unfit.any() else None


def _render(rows: np.ndarray) -> bytes:
    table = np.empty((len(rows), len(_kinds(rows.dtype))), np.int64)
    with np.errstate(invalid="ignore"):
        for column, (name, kind) in enumerate(properties_of(rows.dtype)):
            table.view(kind.kind + "8")[:, column] = rows[name]
    return digits.render(table, _kinds(rows.dtype))
