"""What two files say besides their points, and where that differs.

How the points are stored does not count: text or binary, LAS or LAZ, a spatial index. Nor does what follows from the
points, such as their count and bounds.
"""

import io

import numpy as np

from pcacodec.cloud import Source
from pcacodec.formats import las, pcd
from pcacodec.formats.conversion import FORMATS
from pcacodec.formats.conversion.numbers import shift_in
from pcacodec.formats.las import header as las_header
from pcacodec.formats.ply import header as ply_header

Parts = dict[str, object]

COMMENTS, COORDINATE_SYSTEM, LAS_RECORDS = "the comments", "the coordinate system", "the LAS records"
# The bytes of a LAS header from its file source ID to its creation year: flags, project, version, system and software.
LAS_IDENTITY = slice(4, 94)
LAS_DESCRIPTION_BYTES = 32  # at the end of a record's head
LAS_STORAGE_RECORDS = (las_header.LASZIP, las_header.LASTOOLS_INDEX)  # the compressor's settings, and an appended index


def metadata_changes(reference: Source, decoded: Source) -> list[str]:
    """The names of the parts that differ. Across formats, of those that the reference has and the other lacks."""
    if reference == decoded:
        return []
    if reference.format != decoded.format:
        return _lost_in_conversion(reference, decoded)
    parts_of = {"ply": _ply_parts, "pcd": _pcd_parts, "las": _las_parts}[reference.format]
    old, new = parts_of(reference.metadata), parts_of(decoded.metadata)
    return [name for name in old | new if old.get(name) != new.get(name)]


def recorded_shift(source: Source) -> np.ndarray:
    """What a portable file says must be added to its positions."""
    comments, _ = FORMATS[source.format].describe(source.metadata)
    return shift_in(comments)


def _lost_in_conversion(reference: Source, decoded: Source) -> list[str]:
    old_comments, lost = FORMATS[reference.format].describe(reference.metadata)
    new_comments, _ = FORMATS[decoded.format].describe(decoded.metadata)
    if reference.format == "las":  # its header and its extra bytes' descriptions only say how it stores points
        projections, others = _las_records(las_header.Header.from_metadata(reference.metadata))
        lost = [COORDINATE_SYSTEM] if projections else []
        if any(record.key != las_header.EXTRA_BYTES for record in others):
            lost.append(LAS_RECORDS)
    if not {text.strip() for text in old_comments} <= {text.strip() for text in new_comments}:
        lost.append(COMMENTS)
    return lost


def _ply_parts(metadata: bytes) -> Parts:
    if not metadata:
        return {}
    file = io.BytesIO(metadata)
    header = ply_header.read_header(file)
    comments = header.comments + [line for element in header.elements for line in element.comments]
    elements = [
        (element.name, element.rows, [(item.name, item.kind) for item in element.properties])
        for element in header.elements
        if element is not header.vertex and element.rows
    ]
    return {COMMENTS: comments or None, "the other elements": (elements, file.read()) if elements else None}


def _pcd_parts(metadata: bytes) -> Parts:
    if not metadata:
        return {}
    header = pcd.read_header(io.BytesIO(metadata))
    return {
        COMMENTS: pcd.describe(metadata)[0] or None,
        "the viewpoint": header.viewpoint if header.viewpoint != pcd.ORIGIN else None,
        "the grid": (header.width, header.height) if header.height > 1 else None,
    }


def _las_parts(metadata: bytes) -> Parts:
    header = las_header.Header.from_metadata(metadata)
    user_bytes = header.block[las_header.HEADER_SIZES[header.minor_version] :], header.gap
    time_offset = header.time_offset if header.minor_version >= 5 else None
    projections, others = _las_records(header)
    return {
        "the LAS header": (header.block[LAS_IDENTITY], header.point_format, time_offset, user_bytes),
        "the scales and offsets": (header.scales, header.offsets),
        COORDINATE_SYSTEM: sorted(map(_content, projections)),
        LAS_RECORDS: sorted(map(_content, others)),
    }


def _las_records(header: las_header.Header) -> tuple[list[las_header.Record], list[las_header.Record]]:
    """Those of the coordinate system, and the others that serve neither compression nor an index."""
    projections, others = [], []
    for record in header.records + header.extended_records:
        if record.owner in las.PROJECTION_OWNERS:
            projections.append(record)
        elif record.owner not in las.COPC_OWNERS and record.key not in LAS_STORAGE_RECORDS:
            others.append(record)
    return projections, others


def _content(record: las_header.Record) -> tuple[tuple[bytes, int], bytes, bytes]:
    description = record.head[-LAS_DESCRIPTION_BYTES:].partition(b"\0")[0]
    return record.key, description, record.data
