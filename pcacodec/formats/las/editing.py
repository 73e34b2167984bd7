"""LAS records taken apart into the properties that users name, and put together again when some have changed."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

import laspy
import numpy as np

from pcacodec.cloud import ChunkedCloud
from pcacodec.formats import las, rows
from pcacodec.formats.las.header import EXTRA_BYTES, Header, Record
from pcacodec.formats.las.properties import FIRST_EXTENDED_FORMAT, POINT_FORMATS, WAVE_PACKET, Extra, split_descriptors

RETURNS = ("return_number", "number_of_returns")  # which count from 1


def unpacked(cloud: ChunkedCloud) -> ChunkedCloud:
    """Each bit field as a property, and the extra bytes as all the records describe them. Values stay as stored."""
    header = las.header_of(cloud)
    point_format, extras = laspy.PointFormat(header.point_format), unpacked_extras(header)
    described = header.dtype_with(header.all_extras)

    def unpack(chunk: np.ndarray) -> np.ndarray:
        chunk = chunk.view(described)
        record = laspy.PackedPointRecord(rows.by_name(chunk, point_format.dtype()), point_format)
        columns = {name: np.asarray(record[name]) for name in point_format.dimension_names}
        return rows.from_columns(columns | {name: chunk[extra.name] for name, extra in extras.items()})

    return rows.mapped(cloud, unpack)


def unpacked_extras(header: Header) -> dict[str, Extra]:
    """The extra bytes by their names in the unpacked cloud, where a bit field may have taken their own."""
    taken = set(laspy.PointFormat(header.point_format).dimension_names)
    return {rows.unused_name(extra.name, taken): extra for extra in header.all_extras}


def bit_fields(header: Header) -> dict[str, list[str]]:
    """The names of the bit fields in each byte that has some."""
    composed = laspy.point.dims.COMPOSED_FIELDS[header.point_format]
    return {byte: [field.name for field in fields] for byte, fields in composed.items()}


def packed(cloud: ChunkedCloud, changed: Collection[str]) -> tuple[ChunkedCloud, list[str]]:
    """The records of an unpacked cloud whose `changed` properties are rounded or gone, and notes.

    What is gone leaves the header if LAS allows that, and is blank otherwise.
    """
    header, present = Header.from_metadata(cloud.source.metadata), set(cloud.dtype.names or ())
    old_extras = unpacked_extras(header)
    times_changed = "gps_time" in changed and header.minor_version >= 5
    if times_changed or "return_number" in changed or present & set(changed) & set(old_extras):
        header.forget_counts()
    extras = _keep_extras(header, present)
    point_format = _smallest_format(header.point_format, present)
    header.format_byte += point_format.id - header.point_format
    layout = header.dtype_with([old_extras[name] for name in extras])
    header.row_bytes = layout.itemsize
    dtype = header.dtype

    def pack(chunk: np.ndarray) -> np.ndarray:
        record = laspy.PackedPointRecord.zeros(len(chunk), point_format)
        for field in point_format.dimensions:
            if field.name in present:
                is_bit_field = field.kind == laspy.DimensionKind.BitField
                record[field.name] = np.minimum(chunk[field.name], field.max) if is_bit_field else chunk[field.name]
            elif field.name in RETURNS:
                record[field.name][:] = 1
        points = rows.by_name(record.array, layout)
        for name in present.intersection(extras):
            points[old_extras[name].name] = chunk[name]
        return points.view(dtype)

    blank = [name for name in (*point_format.dimension_names, *extras) if name not in present]
    notes = [f"this LAS file must have {', '.join(blank)}, so only the values are dropped"] if blank else []
    return replace(rows.mapped(cloud, pack), source=replace(cloud.source, metadata=header.to_metadata())), notes


def _smallest_format(old: int, present: set[str]) -> laspy.PointFormat:
    """Among those of the same generation. Wave packets stay, since the header and other records speak of them."""
    had = set(laspy.PointFormat(old).dimension_names)
    needed = had & (present | {name for name, _ in WAVE_PACKET})
    kin = [number for number in POINT_FORMATS if (number < FIRST_EXTENDED_FORMAT) == (old < FIRST_EXTENDED_FORMAT)]
    fitting = [other for other in map(laspy.PointFormat, kin) if needed <= set(other.dimension_names) <= had]
    return min(fitting, key=lambda other: other.size)


def _keep_extras(header: Header, present: set[str]) -> list[str]:
    """Takes from the header each descriptor that has no property left. Returns the extras that keep their bytes."""
    names, kept = iter(unpacked_extras(header)), []

    def pruned(record: Record) -> list[Record]:
        if record.key != EXTRA_BYTES:
            return [record]
        data = b""
        for descriptor, length in split_descriptors(record.data):
            own = list(islice(names, length))
            if not own or present.intersection(own):
                data += descriptor
                kept.extend(own)
        return [record.with_data(data)] if data else []

    for records in header.records, header.extended_records:
        records[:] = [new for record in records for new in pruned(record)]
    undescribed = list(names)
    return kept + undescribed if present.intersection(undescribed) else kept
