"""Two clouds with their properties matched, so that equal values have equal bits on both sides."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pcacodec import formats
from pcacodec.cloud import COLOUR_NAMES, ChunkedCloud, Source, find_roles, packed_colour, properties_of
from pcacodec.evaluation.colour_depth import find_whites
from pcacodec.formats import rows

Columns = dict[str, np.ndarray]
Conversion = Callable[[np.ndarray], np.ndarray]

SAMPLE_POINTS = 2**15
GRID_SLACK = 1e-6  # the share of a LAS step by which a double may miss it, and still be that step
GRID_SLACK_ULPS = 4  # the same in units in the last place, for coordinates far from zero


@dataclass(frozen=True)
class Side:
    """One cloud of a pair. Its columns go by the reference's names."""

    cloud: ChunkedCloud
    unpack: Callable[[np.ndarray], Columns]
    matched: dict[str, tuple[str, Conversion]]  # for each name of the reference: this cloud's own, and its conversion
    sampled_records: np.ndarray

    @property
    def count(self) -> int:
        return self.cloud.count or 0

    @cached_property
    def sample(self) -> Columns:
        """Rows from all over the cloud. Clouds of one size have the same rows sampled."""
        return self.columns(self.sampled_records)

    def columns(self, records: np.ndarray) -> Columns:
        own = self.unpack(records)
        return {name: convert(own[own_name]) for name, (own_name, convert) in self.matched.items()}

    def __iter__(self) -> Iterator[Columns]:
        return map(self.columns, self.cloud.chunks)


class Pair(NamedTuple):
    reference: Side
    decoded: Side
    position: list[str]
    colour: list[str]  # empty unless both clouds have colour
    others: list[str]  # the other properties that both have
    missing: list[str]  # in the reference only
    extra: list[str]  # in the decoded cloud only
    retyped: list[str]  # under another type, name or colour depth, although the format is the same
    colour_names: set[str]  # of either cloud

    @property
    def shared(self) -> list[str]:
        return self.position + self.others + self.colour


class _Layout(NamedTuple):
    """A cloud's properties, under the names that its users know."""

    unpack: Callable[[np.ndarray], Columns]
    types: dict[str, np.dtype]
    position: list[str]
    colour: list[str]

    @property
    def others(self) -> list[str]:
        return [name for name in self.types if name not in self.position + self.colour]


def pair_up(reference: ChunkedCloud, decoded: ChunkedCloud) -> Pair:
    """Within a format, names, types and bits all count. Across formats only the values do."""
    same_format = reference.source.format == decoded.source.format
    old, new = _layout(reference, same_format), _layout(decoded, same_format)
    old_sample, new_sample = _sample(reference), _sample(decoded)
    colour = old.colour if new.colour else []
    partners = dict(zip(old.position + colour, new.position + new.colour, strict=False))
    partners |= _match_names(old.others, new.others, same_format)
    retyped = [name for name, own in partners.items() if (name, old.types[name]) != (own, new.types[own])]

    conversions = {name: _conversions(old.types[name], new.types[own], same_format) for name, own in partners.items()}
    for axis, name in enumerate(old.position):
        if on_grid := _grid_conversions(reference.source, decoded.source, axis, old.types[name]):
            conversions[name] = on_grid
    if colour:
        old_rgb, new_rgb = stack(old.unpack(old_sample), old.colour), stack(new.unpack(new_sample), new.colour)
        if whites := find_whites(old_rgb, new_rgb):
            conversions |= dict.fromkeys(colour, (_as_double, partial(_at_depth, old_rgb.dtype, *whites)))
            retyped += [name for name in colour if name not in retyped]

    unmatched = [name for name in new.types if name not in partners.values()]
    imposed = set() if same_format else _imposed_names(decoded)
    return Pair(
        Side(reference, old.unpack, {name: (name, conversions[name][0]) for name in partners}, old_sample),
        Side(decoded, new.unpack, {name: (own, conversions[name][1]) for name, own in partners.items()}, new_sample),
        position=old.position,
        colour=colour,
        others=[name for name in old.others if name in partners],
        missing=[name for name in old.types if name not in partners],
        extra=[name for name in unmatched if name not in imposed],
        retyped=retyped if same_format else [],
        colour_names={*old.colour, *new.colour},
    )


def stack(columns: Columns, names: list[str]) -> np.ndarray:
    return np.stack([columns[name] for name in names], axis=1)


def _layout(cloud: ChunkedCloud, same_format: bool) -> _Layout:
    """Colours stay at their stored depth. All else takes its plain form, if the format's own would hide something."""
    stored = find_roles(cloud.dtype)
    if cloud.source.format == "las" or not same_format:

        def named(records: np.ndarray) -> np.ndarray:
            return formats.plain_form(ChunkedCloud(cloud.dtype, len(records), [records], cloud.source)).join().points

    else:

        def named(records: np.ndarray) -> np.ndarray:
            return records.view(_with_named_channels(cloud.dtype))

    nothing = np.empty(0, cloud.dtype)
    roles = find_roles(named(nothing).dtype)

    def unpack(records: np.ndarray) -> Columns:
        points = named(records)
        columns = {name: points[name] for name in points.dtype.names or ()}
        for name, stored_name in zip(roles.colour, stored.colour, strict=True):
            columns[name] = records.view(stored.dtype)[stored_name]
        return columns

    types = {name: values.dtype for name, values in unpack(nothing).items()}
    return _Layout(unpack, types, list(roles.position), list(roles.colour))


def _with_named_channels(dtype: np.dtype) -> np.dtype:
    """The same record, with the four bytes of a packed colour as red, green, blue and alpha."""
    roles, own_names = find_roles(dtype), set(dtype.names or ())
    channels = dict(zip(roles.colour, COLOUR_NAMES[0], strict=False))
    properties = [
        (name if name in own_names else rows.unused_name(channels.get(name, "alpha"), own_names), kind)
        for name, kind in properties_of(roles.dtype)
    ]
    return np.dtype(properties)


def _sample(cloud: ChunkedCloud) -> np.ndarray:
    count = cloud.count or 0
    picks = np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE_POINTS), replace=False))
    parts, first_row = [np.empty(0, cloud.dtype)], 0
    for chunk in cloud.chunks:
        start, stop = np.searchsorted(picks, [first_row, first_row + len(chunk)])
        parts.append(chunk[picks[start:stop] - first_row])
        first_row += len(chunk)
    return np.concatenate(parts)


def _match_names(old: list[str], new: list[str], same_format: bool) -> dict[str, str]:
    """Across formats, GpsTime is gps_time, and a property that a LAS field cannot hold has a number added."""
    partners = {name: name for name in old if name in new}
    if not same_format:
        unmatched = [name for name in new if name not in partners]
        respelt = {_folded(name): name for name in unmatched}
        numbered = {re.sub(r"_\d+$", "", name): name for name in unmatched if re.search(r"_\d+$", name)}
        for name in old:
            if name in partners and name in numbered:
                partners[name] = numbered[name]
            elif name not in partners and _folded(name) in respelt:
                partners[name] = respelt.pop(_folded(name))
    return partners


def _folded(name: str) -> str:
    return name.lower().replace("_", "")


def _imposed_names(cloud: ChunkedCloud) -> set[str]:
    """The fields that a file of this format has whether or not there was anything to put in them."""
    if cloud.source.format == "las":
        import laspy

        return {*laspy.PointFormat(6).dimension_names, *laspy.PointFormat(1).dimension_names}
    return {"rgb_top"} if packed_colour(cloud.dtype) else set()


def _conversions(old: np.dtype, new: np.dtype, same_format: bool) -> tuple[Conversion, Conversion]:
    if old == new and (same_format or old.kind != "f"):
        return np.asarray, np.asarray
    if old.kind != "f" and new.kind != "f":
        return _as_integer, _as_integer
    return _as_double, _as_double


def _as_integer(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64)


def _as_double(values: np.ndarray) -> np.ndarray:
    """The values, with one zero and one NaN. An integer that no double holds is NaN too: no double equals it."""
    doubles = values.astype(np.float64) + 0.0
    is_number = ~np.isnan(doubles) if values.dtype.kind == "f" else doubles.astype(values.dtype) == values
    return np.where(is_number, doubles, np.nan)


def _grid_conversions(old: Source, new: Source, axis: int, old_type: np.dtype) -> tuple[Conversion, Conversion] | None:
    """A LAS coordinate is step * scale + offset, which rounds. So its last bits need not be those of the other file."""
    grids = {
        (float(source.scale_and_offset[0][axis]), float(source.scale_and_offset[1][axis]))
        for source in (old, new)
        if source.format == "las"
    }
    if not grids or (old.format == new.format and len(grids) == 1):
        return None
    if old_type.kind == "f" and old_type != np.float64:
        return _as_double, lambda values: _as_double(values.astype(old_type))
    on_finest_grid = partial(_snapped, *min(grids, key=lambda grid: abs(grid[0])))
    return on_finest_grid, on_finest_grid


def _snapped(scale: float, offset: float, values: np.ndarray) -> np.ndarray:
    values = _as_double(values)
    nearest = np.rint((values - offset) / scale) * scale + offset + 0.0
    slack = np.maximum(GRID_SLACK * abs(scale), GRID_SLACK_ULPS * np.spacing(np.abs(values) + abs(offset)))
    return np.where(np.abs(nearest - values) <= slack, nearest, values)


def _at_depth(reference_type: np.dtype, reference_white: float, white: float, values: np.ndarray) -> np.ndarray:
    """Colours in the reference's units, and no finer than its floats are."""
    scaled = values.astype(np.float64) * reference_white / white
    return _as_double(scaled.astype(reference_type) if reference_type.kind == "f" else scaled)
