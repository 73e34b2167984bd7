"""Rounding positions, which the user may ask for. Points that land on one position stay separate points."""

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.columns.lattice import MAX_DIGITS, Affine, Decimal


class Rounding:
    """Rounds a cloud's chunks to `precision` in world units, or to `bits` between the `ends` of its longest axis."""

    def __init__(self, cloud: ChunkedCloud, precision: float | None, bits: int | None, ends: np.ndarray) -> None:
        self.names = find_roles(cloud.dtype).position
        self.scales = np.abs(cloud.source.scale_and_offset[0]).tolist()
        self.error = None if precision is None and bits is None else 0.0  # the most that a coordinate has moved
        self.lattices: list[Decimal | Affine | None] = [None] * 3
        for k, (name, scale) in enumerate(zip(self.names, self.scales, strict=True)):
            if precision is not None:
                self.lattices[k] = _precision_lattice(cloud.dtype[name], float(precision) / (scale or 1))
            elif bits is not None:
                spacing = float(np.max(np.diff(ends / (2**bits - 1))[:, 0] * self.scales)) / (scale or 1)
                self.lattices[k] = _bits_lattice(cloud.dtype[name], float(ends[k, 0]), spacing)

    def apply(self, chunk: np.ndarray) -> np.ndarray:
        if self.error is None or not len(chunk):
            return chunk
        chunk = chunk.view(np.uint8).copy().view(chunk.dtype)
        for name, scale, lattice in zip(self.names, self.scales, self.lattices, strict=True):
            assert lattice is not None
            chunk[name], moved = _round_to(lattice, np.ascontiguousarray(chunk[name]))
            self.error = max(self.error, moved * scale)
        return chunk


def _precision_lattice(dtype: np.dtype, precision: float) -> Decimal | Affine:
    """The multiples of `precision` or, for an integer type, of the whole step just below it."""
    if dtype.kind != "f":
        return Decimal(int(np.clip(precision * (1 + 1e-12), 1, 2**61)))
    for digits in range(MAX_DIGITS + 1):
        step = round(min(precision * 10**digits, 10**6))
        if step / 10**digits == precision:
            return Decimal(step, 0, digits)
    return Affine(precision, 0.0)


def _bits_lattice(dtype: np.dtype, low: float, spacing: float) -> Decimal | Affine:
    """Steps of at least `spacing` that start at `low`."""
    if dtype.kind == "f":
        return Affine(spacing or 1.0, low)
    step = int(np.clip(np.ceil(spacing * (1 - 1e-12)), 1, 2**61))
    return Decimal(step, int(low) % step)


def _round_to(lattice: Decimal | Affine, values: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest values on the lattice, and the most that one moved. What the type could not hold is left alone."""
    numbers = lattice.nearest(values)
    rounded = lattice.values(numbers, values.dtype)
    if values.dtype.kind == "f":
        moves = np.abs(rounded.astype(np.float64) - values)
        kept = ~(moves <= lattice.spacing)
    else:
        moves = (np.maximum(rounded, values) - np.minimum(rounded, values)).view(f"u{values.itemsize}")
        kept = (moves > lattice.spacing / 2) | (lattice.values(numbers, np.dtype("i8")) != rounded.astype("i8"))
    return np.where(kept, values, rounded), float(np.max(moves, where=~kept, initial=0))
