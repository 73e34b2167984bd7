"""Two clouds with their properties matched, so that equal values have equal bits on both sides."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pcacodec.cloud import ChunkedCloud
from pcacodec.evaluation import equality
from pcacodec.evaluation.colour_depth import find_depth_conversion
from pcacodec.evaluation.equality import Conversion, Conversions
from pcacodec.evaluation.layout import Columns, Layout, stack
from pcacodec.evaluation.metadata import recorded_shift
from pcacodec.pipeline.survey import Survey, survey
from pcacodec.stream.colour_scale import ColourScale

SAMPLE_POINTS = 2**15
ALPHA = "alpha"
# The older LAS point formats hold the scan angle in whole degrees, and the newer ones in steps.
WHOLE_SCAN_ANGLE, FINE_SCAN_ANGLE, SCAN_ANGLE_STEP = "scan_angle_rank", "scan_angle", 0.006


@dataclass
class Side:
    """One cloud of a pair. Its columns go by the reference's names."""

    cloud: ChunkedCloud
    layout: Layout
    own_names: dict[str, str] = field(default_factory=dict)
    conversions: dict[str, Conversion] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return self.cloud.count or 0

    def columns(self, records: np.ndarray, names: list[str]) -> Columns:
        own = self.layout.read(records, [self.own_names[name] for name in names])
        return {name: self.conversions[name](own[self.own_names[name]]) for name in names}

    def chunks(self, names: list[str]) -> Iterator[Columns]:
        return (self.columns(records, names) for records in self.cloud.chunks)

    def sample(self, names: list[str]) -> np.ndarray:
        """A row for each of some points from all over the cloud. Clouds of one size have the same rows sampled."""
        return stack(self.columns(self.sampled_records, names), names)

    def unconverted_sample(self, names: list[str]) -> np.ndarray:
        own_names = [self.own_names[name] for name in names]
        return stack(self.layout.read(self.sampled_records, own_names), own_names)

    def normals(self, records: np.ndarray) -> np.ndarray:
        return stack(self.layout.read(records, self.layout.normal), self.layout.normal)

    @cached_property
    def has_normals(self) -> bool:
        """Many programs write zeros in place of normals that they do not have."""
        return bool(self.layout.normal) and bool(np.nan_to_num(self.normals(self.sampled_records)).any())

    @cached_property
    def sampled_records(self) -> np.ndarray:
        picks = np.sort(np.random.default_rng(0).choice(self.count, min(self.count, SAMPLE_POINTS), replace=False))
        parts, first_row = [np.empty(0, self.cloud.dtype)], 0
        for chunk in self.cloud.chunks:
            start, stop = np.searchsorted(picks, [first_row, first_row + len(chunk)])
            parts.append(chunk[picks[start:stop] - first_row])
            first_row += len(chunk)
        return np.concatenate(parts)


class Pair:
    """Within a format, names, types and bits all count. Across formats only the values do."""

    def __init__(self, reference: ChunkedCloud, decoded: ChunkedCloud) -> None:
        self.same_format = reference.source.format == decoded.source.format
        old, new = Layout(reference, not self.same_format), Layout(decoded, not self.same_format)
        self.position = old.position
        self.colour = old.colour if new.colour else []
        partners = dict(zip(self.position + self.colour, new.position + new.colour, strict=False))
        partners |= _match_names(old.others, new.others, self.same_format)
        self.others = [name for name in old.others if name in partners]
        self.shared = self.position + self.others + self.colour
        self.missing = [name for name in old.types if name not in partners]
        not_extra = {*partners.values(), *(() if self.same_format else new.imposed)}
        self.extra = [name for name in new.types if name not in not_extra]

        self.reference = Side(reference, old, {name: name for name in partners})
        self.decoded = Side(decoded, new, partners)
        rescaled = self._colour_conversions()
        conversions = {name: self._conversions(name) for name in partners} | rescaled
        for name, (for_reference, for_decoded) in conversions.items():
            self.reference.conversions[name], self.decoded.conversions[name] = for_reference, for_decoded
        self.retyped = [  # under another name or type, or at another colour depth
            name
            for name, own in partners.items()
            if self.same_format and (name in rescaled or name != own or old.types[name] != new.types[own])
        ]

    @cached_property
    def survey(self) -> Survey:
        """The encoder's view of the reference: the scale of its colours, and the units of its axes."""
        return survey(self.reference.cloud)

    def _conversions(self, name: str) -> Conversions:
        old, new, own_name = self.reference, self.decoded, self.decoded.own_names[name]
        old_type, new_type = old.layout.types[name], new.layout.types[own_name]
        if name in self.position:
            axis = self.position.index(name)
            old_shift, new_shift = (recorded_shift(side.cloud.source)[axis] for side in (old, new))
            if new_shift not in (0, old_shift):
                return equality.for_shifted_axis(old_shift, new_shift)
            if on_grid := equality.for_las_axis(old.cloud.source, new.cloud.source, axis, old_type):
                return on_grid
        if _folded(name) == _folded(WHOLE_SCAN_ANGLE) and own_name == FINE_SCAN_ANGLE:
            return equality.for_computed(old_type, lambda steps: np.rint(steps * SCAN_ANGLE_STEP))
        if name == ALPHA and old_type != new_type and not self.same_format:
            samples = old.unconverted_sample([name]), new.unconverted_sample([name])
            if to_reference_depth := find_depth_conversion(*samples, ColourScale()):
                return equality.for_computed(old_type, to_reference_depth)
        return equality.for_types(old_type, new_type, self.same_format)

    def _colour_conversions(self) -> dict[str, Conversions]:
        """Those that the colours need if their depths differ."""
        if not self.colour:
            return {}
        old, new = self.reference.unconverted_sample(self.colour), self.decoded.unconverted_sample(self.colour)
        if old.dtype == new.dtype and np.array_equal(old, new):
            return {}
        to_reference_depth = find_depth_conversion(old, new, self.survey.scale)
        if not to_reference_depth:
            return {}
        return dict.fromkeys(self.colour, equality.for_computed(old.dtype, to_reference_depth))


def _match_names(old: list[str], new: list[str], same_format: bool) -> dict[str, str]:
    """Across formats, GpsTime is gps_time, and a property that its LAS field cannot hold has a number added."""
    partners = {name: name for name in old if name in new}
    if same_format:
        return partners
    unmatched = [name for name in new if name not in partners]
    respelt = {_folded(name): name for name in unmatched}
    numbered = {found[1]: name for name in unmatched if (found := re.fullmatch(r"(.+)_\d+", name))}
    for name in old:
        if name in partners:
            partners[name] = numbered.get(name, name)
        elif _folded(name) in respelt:
            partners[name] = respelt.pop(_folded(name))
    for name in old:
        if _folded(name) == _folded(WHOLE_SCAN_ANGLE) and name not in partners and _folded(FINE_SCAN_ANGLE) in respelt:
            partners[name] = respelt.pop(_folded(FINE_SCAN_ANGLE))
    return partners


def _folded(name: str) -> str:
    return name.lower().replace("_", "")
