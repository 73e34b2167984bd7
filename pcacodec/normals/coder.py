"""A tile's normals as one payload: the lengths in a table, and the directions. docs/format/normals.md specifies it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import from_ordinals, to_ordinals
from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.core.bits import Bits
from pcacodec.normals.directions import MAX_LEVEL, choose_top_level, code_directions
from pcacodec.stream.wire import Reader, Writer, check

STEPS_A_RADIAN = 2**16
FINEST_STEP, COARSEST_STEP = 2**6, 2**16
MANTISSA_BITS = 23  # of a float32
SHORTEST, LONGEST = 2.0**-50, 2.0**50  # other lengths are kept exact
MAX_RATIO = LONGEST / SHORTEST
CELL_MASK = 2**24 - 1  # so that the kernels' sums cannot overflow
MAX_CENTRE = 2**63
TABLE_COLUMNS = 4
MAX_DECISIONS = 128  # for one point

# The encoder's choices.
# Up to rate 6 each rate halves the step. Rate 7 has the mean error of three 8-bit values, as Draco stores a normal.
RATES, STEP_DEGREES = (1, 6, 7, 9), (50, 50 / 2**5, 0.42, 0.42 / 2**2)
SAME_LENGTH = 0.01  # lengths this close to the usual one differ only by rounding
FEWEST_LENGTH_BITS = 4


class _Scale(NamedTuple):
    """A normal is `centre + direction * length`. The ratio of its length to the `usual` one is a short float."""

    centre: int
    usual: float
    mantissa_bits: int

    def ratios(self, numbers: np.ndarray) -> np.ndarray:
        return from_ordinals(numbers << (MANTISSA_BITS - self.mantissa_bits), np.dtype("<f4")).astype(np.float64)

    def numbers(self, ratios: np.ndarray) -> np.ndarray:
        dropped = MANTISSA_BITS - self.mantissa_bits
        return (to_ordinals(ratios.astype("<f4")) + (1 << dropped) // 2) >> dropped


def step_at(rate: float) -> int:
    """The side of a square of directions that decode alike, in units of 1 / STEPS_A_RADIAN."""
    return round(math.radians(2 ** np.interp(rate, RATES, np.log2(STEP_DEGREES))) * STEPS_A_RADIAN)


@np.errstate(all="ignore")
def encode(cells: np.ndarray, columns: list[np.ndarray], rate: float) -> tuple[bytes, list[np.ndarray]]:
    """The payload for three columns, and the columns that it decodes to. `cells` are (n, 3), in tree order."""
    step, centre = step_at(rate), _centre_of(columns)
    vectors = np.stack(columns, axis=1, dtype=np.float64) - centre
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    is_zero = np.logical_and.reduce([column == 0 for column in columns])
    lossy = (lengths >= SHORTEST) & (lengths <= LONGEST) & ~is_zero
    mantissa_bits = max(round(math.log2(STEPS_A_RADIAN / step)), FEWEST_LENGTH_BITS)
    scale = _Scale(centre, _usual_length(lengths[lossy]), mantissa_bits)
    ratios = lengths / scale.usual
    numbers = np.where(lossy, scale.numbers(np.where(np.abs(ratios - 1) <= SAME_LENGTH, 1, ratios)), 0)

    table = TableWriter(len(cells))
    table.numbers(numbers)
    decoded = [column.copy() for column in columns]
    if not lossy.all():
        for column in columns:
            table.values(column[~lossy])
    out = Writer()
    out.blob(table.finish())
    if lossy.any():
        cells, normals, bits = _cells_of(cells, lossy), vectors[lossy] / lengths[lossy, None], Bits()
        top_level = choose_top_level(cells, step / STEPS_A_RADIAN, normals)
        _fill(decoded, numbers, code_directions(bits, cells, step / STEPS_A_RADIAN, top_level, normals), scale)
        out.uint(step, top_level, scale.centre, scale.mantissa_bits)
        out.f64(scale.usual)
        out.extend(bits.finish())
    return bytes(out), decoded


@np.errstate(all="ignore")
def decode(cells: np.ndarray, data: bytes, types: Sequence[np.dtype]) -> list[np.ndarray]:
    """The columns that `encode` promised."""
    source = Reader(data)
    table = TableReader(source.blob(), len(cells), TABLE_COLUMNS)
    numbers = table.numbers()
    lossy, decoded = numbers != 0, [np.empty(len(cells), dtype) for dtype in types]
    if not lossy.all():
        for column in decoded:
            column[~lossy] = table.values(column.dtype, len(cells) - int(lossy.sum()))
    table.finish()
    if lossy.any():
        step, top_level = source.uint(COARSEST_STEP), source.uint(MAX_LEVEL)
        centre, mantissa_bits, usual = source.uint(MAX_CENTRE), source.uint(MANTISSA_BITS), source.f64()
        check(step >= FINEST_STEP and SHORTEST <= usual <= LONGEST, "the normals have no such step or length")
        scale = _Scale(centre, usual, mantissa_bits)
        check(0 <= numbers.min() <= numbers.max() <= scale.numbers(np.array([MAX_RATIO]))[0], "a normal is too long")
        bits = Bits(source.take(source.left), MAX_DECISIONS * len(cells))
        _fill(decoded, numbers, code_directions(bits, _cells_of(cells, lossy), step / STEPS_A_RADIAN, top_level), scale)
        bits.finish()
    source.finish()
    return decoded


def _cells_of(cells: np.ndarray, lossy: np.ndarray) -> np.ndarray:
    return (cells[lossy] & CELL_MASK).astype(np.int32)


def _centre_of(columns: list[np.ndarray]) -> int:
    """Unsigned types hold a normal about the middle of the bits that they use."""
    if any(column.dtype.kind != "u" for column in columns):
        return 0
    return (1 << max(int(column.max()) for column in columns).bit_length()) // 2


def _usual_length(lengths: np.ndarray) -> float:
    median = float(np.partition(lengths, len(lengths) // 2)[len(lengths) // 2]) if len(lengths) else 1.0
    return 1.0 if abs(median - 1) <= SAME_LENGTH else median


def _fill(columns: list[np.ndarray], numbers: np.ndarray, directions: np.ndarray, scale: _Scale) -> None:
    """Sets the rows that have a length to the nearest values that their types hold."""
    lossy = numbers != 0
    lengths = scale.ratios(numbers[lossy]) * scale.usual
    for column, direction in zip(columns, directions.T, strict=True):
        values = direction * lengths + float(scale.centre)
        if column.dtype.kind == "f":
            most = float(np.finfo(column.dtype).max)
            column[lossy] = values.clip(-most, most)
        else:
            limits = np.iinfo(column.dtype)
            below_the_end = np.nextafter(float(limits.max + 1), 0)  # the highest 64-bit values are no doubles
            column[lossy] = np.trunc(np.rint(values).clip(float(limits.min), below_the_end))
