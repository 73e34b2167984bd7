"""Lattices number the values that a column can hold, so that it can be coded as small integers.

`nearest` gives each value's int64 number, and `values` is the way back. Where that misses the value, `Numbered` keeps
the difference of their bit patterns. So any lattice is exact for any column, and a good one makes it small.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcacodec.stream.wire import Reader, Writer, check

MAX_DIGITS = 15
MAX_NUMBER = 2.0**53


def to_ordinals(values: np.ndarray) -> np.ndarray:
    """An int64 for each bit pattern. Neighbouring floats get neighbouring integers, and -0.0 gets -1."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    return _flip_negatives(values.view(f"<i{values.itemsize}")).astype(np.int64, copy=False)


def from_ordinals(ordinals: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        return ordinals.astype(dtype)
    return _flip_negatives(ordinals.astype(f"<i{dtype.itemsize}", copy=False)).view(dtype)


@dataclass(frozen=True)
class Decimal:
    """Number k stands for (k * step + phase) / 10**digits. Integer types have no digits."""

    step: int = 1
    phase: int = 0
    digits: int = 0

    @property
    def spacing(self) -> float:
        return self.step / 10**self.digits

    def nearest(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f":
            plain = self == Decimal()
            return _round(values if plain else (values * np.float64(10**self.digits) - self.phase) / self.step)
        if self.step == 1:
            return values.astype(np.int64)
        whole, rest = np.divmod(values.astype(np.int64), self.step)
        return whole + (rest - self.phase + self.step // 2) // self.step

    def values(self, numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        whole = numbers if self.step == 1 else numbers * self.step + self.phase
        return (whole / float(10**self.digits) if self.digits else whole).astype(dtype)


@dataclass(frozen=True)
class Affine:
    """Number k stands for the float k * spacing + offset or, given `depths`, for that times the row's depth."""

    spacing: float
    offset: float
    depths: np.ndarray | None = None

    def nearest(self, values: np.ndarray) -> np.ndarray:
        values = values if self.depths is None else values / self.depths.astype(np.float64)
        return _round((values - np.float64(self.offset)) / self.spacing)

    def values(self, numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        values = numbers * self.spacing + self.offset
        if self.depths is not None:
            # Zero times infinity is a NaN whose sign depends on the CPU. The format takes x86's.
            values = np.where((values == 0) & np.isinf(self.depths), np.copysign(np.nan, -1), values * self.depths)
        return values.astype(dtype)


@dataclass(frozen=True)
class Floating:
    """The floats of `size` bytes, numbered by their ordinals."""

    size: int

    def nearest(self, values: np.ndarray) -> np.ndarray:
        return to_ordinals(values.astype(f"<f{self.size}", copy=False))

    def values(self, numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return from_ordinals(numbers, np.dtype(f"<f{self.size}")).astype(dtype, copy=False)


Lattice = Decimal | Affine | Floating


class Numbered(NamedTuple):
    """A column as numbers on a lattice, and by how many ordinals each misses its value (None if none does)."""

    lattice: Lattice
    numbers: np.ndarray
    misses: np.ndarray | None

    @classmethod
    def on(cls, lattice: Lattice, values: np.ndarray) -> "Numbered":
        numbers = lattice.nearest(values)
        near = lattice.values(numbers, values.dtype)
        exact = np.array_equal(near.view(f"u{values.itemsize}"), values.view(f"u{values.itemsize}"))
        return cls(lattice, numbers, None if exact else to_ordinals(values) - to_ordinals(near))

    def values(self, dtype: np.dtype) -> np.ndarray:
        near = self.lattice.values(self.numbers, dtype)
        return near if self.misses is None else from_ordinals(to_ordinals(near) + self.misses, dtype)

    def take(self, rows: np.ndarray | slice) -> "Numbered":
        return Numbered(self.lattice, self.numbers[rows], None if self.misses is None else self.misses[rows])


def write_lattice(out: Writer, lattice: Lattice) -> None:
    out.uint((Decimal, Affine, Floating).index(type(lattice)))
    if isinstance(lattice, Decimal):
        out.uint(lattice.step, lattice.phase, lattice.digits)
    elif isinstance(lattice, Affine):
        out.f64(lattice.spacing, lattice.offset)
    else:
        out.uint(lattice.size)


def read_lattice(source: Reader, dtype: np.dtype) -> Lattice:
    kind = source.uint(2 if dtype.kind == "f" else 0)
    if kind == 0:
        step, phase = source.uint(2**62), source.uint(2**62)
        check(phase < step, "a lattice has no such phase")
        return Decimal(step, phase, source.uint(MAX_DIGITS if dtype.kind == "f" else 0))
    if kind == 1:
        return Affine(source.f64(), source.f64())
    size = source.uint(dtype.itemsize)
    check(size in (2, 4, 8), "a lattice has no such float size")
    return Floating(size)


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    return bits ^ (bits >> (8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max)


def _round(values: np.ndarray) -> np.ndarray:
    """What is not finite, or too large to count in steps, gets number 0 and is left to its miss."""
    rounded, limit = np.rint(values), np.float64(MAX_NUMBER)
    if not -limit < rounded.min(initial=0) <= rounded.max(initial=0) < limit:
        rounded[~(np.abs(rounded) < limit)] = 0
    return rounded.astype(np.int64)


def distinct_values(values: np.ndarray) -> np.ndarray:
    """As np.unique, which hashes integers and is several times slower."""
    ranked = np.sort(values, axis=None)
    return np.concatenate([ranked[:1], ranked[1:][ranked[1:] != ranked[:-1]]])
