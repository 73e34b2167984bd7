"""Dropping and rounding the properties that the user names, before the encoder sees the cloud."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import COLOUR_NAMES, ChunkedCloud, find_roles, make_dtype, packed_colour, properties_of
from pcacodec.columns.fitting import multiples_of
from pcacodec.columns.lattice import Affine, Decimal
from pcacodec.errors import OptionError
from pcacodec.formats import rows
from pcacodec.normals import find_normals, spelling
from pcacodec.options import Options

MOST_LISTED = 40  # names in a message

Groups = Mapping[str, Iterable[str]]  # further names, each of which stands for some properties


class Edited(NamedTuple):
    cloud: ChunkedCloud
    notes: tuple[str, ...] = ()
    rounded: frozenset[str] = frozenset()  # properties that must come back as they are now


class _Units(NamedTuple):
    """A stored value v means v * scale + offset, unless it is `no_data`."""

    scale: float = 1.0
    offset: float = 0.0
    no_data: np.generic | None = None


def edit(cloud: ChunkedCloud, options: Options) -> Edited:
    """The cloud after `drop` and `round`. Its chunks can be gone through as often as the old one's."""
    if not options.drop and not options.round:
        return Edited(cloud)
    if cloud.source.format != "las":
        return _edit_properties(cloud, options, {}, {})
    from pcacodec.formats import las
    from pcacodec.formats.las import editing

    header, unpacked = las.header_of(cloud), editing.unpacked(cloud)
    extras = editing.unpacked_extras(header)
    units = {name: _Units(extra.scale, extra.offset, extra.no_data) for name, extra in extras.items()}
    edited = _edit_properties(unpacked, options, editing.bit_fields(header), units)
    dropped = set(unpacked.dtype.names or ()) - set(edited.cloud.dtype.names or ())
    packed, notes = editing.packed(edited.cloud, dropped | edited.rounded)
    return edited._replace(cloud=packed, notes=tuple(notes))


def _edit_properties(cloud: ChunkedCloud, options: Options, groups: Groups, units: Mapping[str, _Units]) -> Edited:
    roles, names = find_roles(cloud.dtype), _Names(cloud.dtype, groups)
    dropped = {name for given in options.drop for name in names.find(given, "drop")}
    steps = {name: float(step) for given, step in options.round.items() for name in names.find(given, "round")}
    if dropped.union(steps).intersection(roles.position):
        raise OptionError("`drop` and `round` are not for positions: `precision` rounds those")
    if 0 < len(dropped.intersection(roles.colour)) < len(roles.colour):
        raise OptionError("`drop` cannot take a part of the colour: name all three channels, or colour")
    if both := dropped.intersection(steps):
        raise OptionError(f"`drop` and `round` both name {min(both)}")
    if not options.lossless and steps.keys() & roles.colour:
        raise OptionError("`round` is for colour only with `lossless`: otherwise `rate` sets its quality")
    if roles.dtype != cloud.dtype and dropped.intersection(roles.colour):
        dropped.add(packed_colour(cloud.dtype) or "")
    dtype = make_dtype([(name, kind) for name, kind in properties_of(cloud.dtype) if name not in dropped])

    def change(chunk: np.ndarray) -> np.ndarray:
        if steps:
            chunk = chunk.copy()
            points = chunk.view(roles.dtype)
            for name, step in steps.items():
                points[name] = _rounded(np.ascontiguousarray(points[name]), step, units.get(name, _Units()))
        return rows.by_name(chunk, dtype)

    return Edited(rows.mapped(cloud, change), rounded=frozenset(steps))


class _Names:
    """What a user may call a cloud's properties. Those of packed colour are its three channels."""

    def __init__(self, dtype: np.dtype, groups: Groups) -> None:
        roles = find_roles(dtype)
        self._listed = [name for name in dtype.names or () if name not in roles.position]
        meanings: dict[str, list[str]] = {name: [name] for name in roles.dtype.names or ()}
        if roles.dtype != dtype:
            meanings[packed_colour(dtype) or ""] = list(roles.colour)
        further: dict[str, Iterable[str]] = {**groups}
        further |= dict.fromkeys(("normal", "normals"), find_normals(dtype))
        further |= dict.fromkeys(("colour", "color", "rgb"), roles.colour)
        further |= {channel: [name] for channel, name in zip(COLOUR_NAMES[0], roles.colour, strict=False)}
        for name in self._listed:
            if indexed := re.fullmatch(r"(.+)\[\d+\]", name):
                further[indexed[1]] = [*further.get(indexed[1], ()), name]
        self._meanings = meanings | {
            name: list(some) for name, some in further.items() if some and name not in meanings
        }

    def find(self, given: str, option: str) -> list[str]:
        """A name as it is spelled, or else in any case and with any blanks and underscores, or else a list of names."""
        if given in self._meanings:
            return self._meanings[given]
        for name, meaning in self._meanings.items():
            if spelling(name) == spelling(given):
                return meaning
        if "," in given:
            return [name for part in given.split(",") for name in self.find(part, option)]
        listed = self._listed if len(self._listed) <= MOST_LISTED else [*self._listed[:MOST_LISTED], "and more"]
        has = f"it has {', '.join(listed)}" if listed else "it has only positions"
        raise OptionError(f"`{option}` names {given!r}, which is no property of this cloud: {has}")


@np.errstate(all="ignore")
def _rounded(values: np.ndarray, step: float, units: _Units) -> np.ndarray:
    """The stored values whose meanings are the nearest multiples of `step`. None moves by more than half a step."""
    lattice, zero = multiples_of(step / abs(units.scale), values.dtype), -units.offset / units.scale
    if not np.isfinite(zero) or not lattice.spacing > 0:  # a damaged scale or offset
        return values
    if values.dtype.kind == "f":
        rounded = _rounded_floats(values, Affine(lattice.spacing, zero) if zero else lattice)
    else:
        assert isinstance(lattice, Decimal)
        rounded = _rounded_integers(values, replace(lattice, phase=round(zero) % lattice.step))
    if units.no_data is None:
        return rounded
    no_data = units.no_data.astype(values.dtype)
    return np.where((values == no_data) | (rounded == no_data), values, rounded)


def _rounded_floats(values: np.ndarray, lattice: Decimal | Affine) -> np.ndarray:
    """NaN, infinities and values too large to count in steps stay as they are."""
    rounded = lattice.values(lattice.nearest(values), values.dtype)
    return np.where(np.abs(rounded.astype(np.float64) - values) <= lattice.spacing, rounded, values)


def _rounded_integers(values: np.ndarray, lattice: Decimal) -> np.ndarray:
    """A multiple that the type cannot hold becomes the type's last value on that side."""
    limits, step = np.iinfo(values.dtype), lattice.step
    lowest = np.int64(limits.min).astype(np.uint64)
    heights = values.astype(np.uint64) - lowest  # above the type's lowest value, so that no sum below overflows
    fall = (heights % step + (limits.min - lattice.phase) % step) % step
    rise = step - fall
    down = heights - np.minimum(fall, heights)
    up = heights + np.minimum(rise, limits.max - limits.min - heights)
    return (np.where(fall < rise, down, up) + lowest).astype(values.dtype)
