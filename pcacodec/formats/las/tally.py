"""What a LAS header says about its points, kept true of the points that are written."""

import numpy as np

from pcacodec.errors import OutputError
from pcacodec.formats.las.header import EXTRA_BYTES, Header
from pcacodec.formats.las.properties import without_ranges

MAX_LEGACY_COUNT = 2**32 - 1
LEGACY_RETURNS, EXTENDED_RETURNS = 5, 15  # how many return numbers a header counts
LEGACY_RETURN_BITS, EXTENDED_RETURN_BITS = 0b111, 0b1111  # the return number within bit_fields


class Tally:
    """Counts and extremes of the points that pass. The header's own stand unless these points contradict them."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.count_by_return = np.zeros(1 + EXTENDED_RETURNS, np.int64)
        self.corners: list[list[int]] = []  # the lowest and the highest of each chunk
        self.times: list[float] = []  # likewise

    def add(self, chunk: np.ndarray) -> np.ndarray:
        if not len(chunk):
            return chunk
        return_bits = EXTENDED_RETURN_BITS if self.header.has_extended_format else LEGACY_RETURN_BITS
        self.count_by_return += np.bincount(chunk["bit_fields"] & return_bits, minlength=len(self.count_by_return))
        self.corners += [[extreme(chunk[axis]) for axis in "XYZ"] for extreme in (np.min, np.max)]
        if self.header.minor_version >= 5 and "gps_time" in (chunk.dtype.names or ()):
            times = chunk["gps_time"][np.isfinite(chunk["gps_time"])]
            self.times += [times.min(), times.max()] if len(times) else []
        return chunk

    def update_header(self) -> list[str]:
        """Returns a note if the points are a part of those that the header described."""
        header, count = self.header, int(self.count_by_return.sum())
        source_count = header.count
        self._update_bounds(always=count != source_count)
        if count == source_count:
            return []
        self._update_counts(count)
        if header.minor_version >= 5:
            header.latest_and_earliest_time = (max(self.times, default=0), min(self.times, default=0))
        for records in (header.records, header.extended_records):
            for index, record in enumerate(records):
                if record.key == EXTRA_BYTES:
                    records[index] = record._replace(data=without_ranges(record.data))
        if not source_count:  # a new header
            return []
        return [
            f"the header's counts and ranges are now those of these {count} points, not the source's {source_count}"
        ]

    def _update_bounds(self, always: bool) -> None:
        scales, offsets = np.array(self.header.scales), np.array(self.header.offsets)
        corners = np.array(self.corners) * scales + offsets if self.corners else np.zeros((1, 3))
        high, low = np.reshape(self.header.bounds, (3, 2)).T
        # Writers take the bounds before they round the positions, so a point may lie a step outside.
        inside = (low - abs(scales) <= corners) & (corners <= high + abs(scales))
        if always or not inside.all():
            self.header.bounds = tuple(np.stack([corners.max(0), corners.min(0)], axis=1).flat)

    def _update_counts(self, count: int) -> None:
        header = self.header
        by_return = tuple(self.count_by_return[1:])  # return numbers begin at 1
        if header.minor_version >= 4:
            header.long_count, header.long_count_by_return = count, by_return
        elif count > MAX_LEGACY_COUNT:
            raise OutputError(f"LAS 1.{header.minor_version} cannot hold {count} points")
        if header.minor_version >= 4 and (header.has_extended_format or count > MAX_LEGACY_COUNT):
            header.legacy_count, header.legacy_count_by_return = 0, (0,) * LEGACY_RETURNS
        else:
            header.legacy_count, header.legacy_count_by_return = count, by_return[:LEGACY_RETURNS]
