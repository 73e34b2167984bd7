# cython: language_level=3
# mypy: disable-error-code="valid-type,attr-defined"
"""Rows of numbers to text and back.

A table is a (rows, columns) int64 array. A column's kind says what its 64 bits are: a signed or unsigned integer, or a
double that stands for a 32-bit or 64-bit float.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, rint, signbit
from cython.cimports.libc.string import memcpy

SIGNED = cython.declare(cython.uchar, ord("i"))
UNSIGNED = cython.declare(cython.uchar, ord("u"))
SINGLE = cython.declare(cython.uchar, ord("f"))
EXACT_BELOW = cython.declare(cython.double, 2.0**53)
LONGEST_NUMBER = cython.declare(cython.int, 32)
MAX_POWER = cython.declare(cython.int, 22)  # of ten, that a double holds exactly
POWERS = cython.declare(cython.double[::1], np.array([float(10**power) for power in range(MAX_POWER + 1)]))

Number = cython.struct(value=cython.double, last_place=cython.int, exact=cython.bint)


def parse(text: bytes, at: cython.Py_ssize_t, table: np.ndarray, kinds: bytes, mark: cython.uchar) -> tuple:
    """Fills the table from one line a row, skipping blank lines. `mark` is the decimal mark.

    Returns where it stopped, the rows read, the first column that is no number of its kind (or -1), and for each column
    whether it has digits that a 32-bit float cannot reproduce. It stops at the start of a line that it cannot read.
    """
    data: cython.p_const_uchar = text
    size: cython.Py_ssize_t = len(text)
    kind: cython.p_const_uchar = kinds
    cells: cython.longlong[:, ::1] = table
    reals: cython.double[:, ::1] = table.view(np.float64)
    too_fine = np.zeros(len(kinds), np.uint8)
    flags: cython.uchar[::1] = too_fine
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(cells.shape[0]):
        while at < size and data[at] <= ord(" "):
            at += 1
        line: cython.Py_ssize_t = at
        for column in range(cells.shape[1]):
            start: cython.Py_ssize_t = at
            while at < size and data[at] > ord(" "):
                at += 1
            if at == start:
                return line, row, -1, too_fine
            number: Number = scan(data + start, at - start, mark)
            try:
                if kind[column] != SIGNED and kind[column] != UNSIGNED:
                    reals[row, column] = number.value if number.exact else parse_real(text[start:at], mark)
                    if kind[column] == SINGLE and not flags[column]:
                        flags[column] = not single_reproduces(reals[row, column], number.last_place)
                elif number.exact and number.value == rint(number.value) and 0 <= number.value < EXACT_BELOW:
                    cells[row, column] = cython.cast(cython.longlong, number.value)
                elif kind[column] == SIGNED:
                    cells[row, column] = parse_whole(text[start:at], mark)
                else:
                    unsigned: cython.ulonglong = parse_whole(text[start:at], mark)
                    cells[row, column] = unsigned
            except (ValueError, ArithmeticError):
                return line, row, column, too_fine
            while at < size and data[at] <= ord(" ") and data[at] != ord("\n") and data[at] != ord("\r"):
                at += 1
        if at < size and data[at] > ord(" "):
            return line, row, -1, too_fine
    return at, cells.shape[0], -1, too_fine


def parse_real(word: bytes, mark: int) -> float:
    """The slow way, for any spelling, including what Windows prints for NaN and infinity."""
    word = word.lower().replace(bytes([mark]), b".")
    if b"_" in word:
        raise ValueError(word)
    if b"1.#" in word or word.endswith(b"nan(ind)"):
        return float(word[:1] * word.startswith(b"-") + (b"inf" if b"#inf" in word else b"nan"))
    return float(word)


def parse_whole(word: bytes, mark: int) -> int:
    if word.lstrip(b"+-").isdigit():
        return int(word)
    from decimal import Decimal

    if not abs(parse_real(word, mark)) < 1e20:
        raise OverflowError(word)
    value = Decimal(word.replace(bytes([mark]), b".").decode())
    if value != int(value):
        raise ValueError(word)
    return int(value)


@cython.cfunc
@cython.exceptval(check=False)
def scan(word: cython.p_const_uchar, size: cython.Py_ssize_t, mark: cython.uchar) -> Number:
    """The power of ten of a decimal number's last digit, and its value if one rounded operation gives that exactly."""
    number: Number = Number(0.0, 0, False)
    at: cython.Py_ssize_t = word[0] == ord("-") or word[0] == ord("+")
    digits: cython.Py_ssize_t = 0
    after_mark: cython.bint = False
    while at < size and digits < 1000 and (ord("0") <= word[at] <= ord("9") or (word[at] == mark and not after_mark)):
        if word[at] == mark:
            after_mark = True
        else:
            number.value = number.value * 10 + (word[at] - ord("0"))
            number.last_place -= after_mark
            digits += 1
        at += 1
    if at + 1 < size and (word[at] == ord("e") or word[at] == ord("E")):
        sign: cython.int = -1 if word[at + 1] == ord("-") else 1
        at += 1 + (at + 2 < size and (word[at + 1] == ord("-") or word[at + 1] == ord("+")))
        exponent: cython.int = 0
        while at < size and exponent < 1000 and ord("0") <= word[at] <= ord("9"):
            exponent = exponent * 10 + word[at] - ord("0")
            at += 1
        number.last_place += sign * exponent
    if at == size and digits and number.value < EXACT_BELOW and -MAX_POWER <= number.last_place <= MAX_POWER:
        if number.last_place < 0:
            number.value /= POWERS[-number.last_place]
        else:
            number.value *= POWERS[number.last_place]
        number.value = -number.value if word[0] == ord("-") else number.value
        number.exact = True
    return number


@cython.cfunc
@cython.exceptval(check=False)
def single_reproduces(value: cython.double, last_place: cython.int) -> cython.bint:
    moved: cython.double = fabs(cython.cast(cython.float, value) - value)
    if last_place < 0:
        return not moved * POWERS[min(-last_place, MAX_POWER)] > 0.50001
    return not moved > 0.50001 * POWERS[min(last_place, MAX_POWER)]


def render(table: np.ndarray, kinds: bytes) -> bytes:
    """One line a row, each float with the fewest decimals that give it back."""
    cells: cython.longlong[:, ::1] = table
    reals: cython.double[:, ::1] = table.view(np.float64)
    kind: cython.p_const_uchar = kinds
    buffer = bytearray(table.size * LONGEST_NUMBER)
    out: cython.p_char = buffer
    at: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            whole: cython.ulonglong = cells[row, column]
            if kind[column] == SIGNED and cells[row, column] < 0:
                at += put_decimal(out + at, True, -whole, 0)
            elif kind[column] == SIGNED or kind[column] == UNSIGNED:
                at += put_decimal(out + at, False, whole, 0)
            else:
                at += put_real(out + at, reals[row, column], kind[column] == SINGLE)
            out[at] = ord(" ") if column + 1 < cells.shape[1] else ord("\n")
            at += 1
    return out[:at]


@cython.cfunc
def put_real(out: cython.p_char, value: cython.double, single: cython.bint) -> cython.int:
    size: cython.double = fabs(value)
    decimals: cython.int
    for decimals in range(MAX_POWER + 1):
        digits: cython.double = rint(size * POWERS[decimals])
        if not digits < EXACT_BELOW:
            break
        back: cython.double = digits / POWERS[decimals]
        if (cython.cast(cython.float, back) if single else back) == size:
            return put_decimal(out, signbit(value) != 0, cython.cast(cython.ulonglong, digits), decimals)
    word: bytes = b"-nan" if value != value and signbit(value) else repr(value).encode()
    memcpy(out, cython.cast(cython.p_char, word), len(word))
    return len(word)


@cython.cfunc
@cython.exceptval(check=False)
def put_decimal(
    out: cython.p_char, negative: cython.bint, digits: cython.ulonglong, decimals: cython.int
) -> cython.int:
    backwards = cython.declare(cython.char[32])
    count: cython.int = 0
    while digits or count <= decimals:
        backwards[count] = ord("0") + digits % 10
        digits //= 10
        count += 1
    out[0] = ord("-")
    at: cython.int = negative
    while count:
        if count == decimals:
            out[at] = ord(".")
            at += 1
        count -= 1
        out[at] = backwards[count]
        at += 1
    return at
