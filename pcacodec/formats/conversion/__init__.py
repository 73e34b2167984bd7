"""From one format's conventions to another's, by way of a plain form that belongs to none.

Point data is converted exactly or refused, unless the output is to be portable. Lost metadata is named.
"""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from pcacodec.cloud import ChunkedCloud, Source
from pcacodec.formats import las, pcd, ply, rows
from pcacodec.formats.conversion import colour, names, numbers
from pcacodec.formats.conversion.values import Values

FORMATS = {"ply": ply, "pcd": pcd, "las": las}


def plain_form(cloud: ChunkedCloud) -> ChunkedCloud:
    if cloud.source.format == "las":
        from pcacodec.formats.conversion.from_las import from_las

        cloud = from_las(cloud)
    return replace(rows.mapped(cloud, names.to_plain), source=Source())


def convert(cloud: ChunkedCloud, target: str, portable: bool, cleanup: ExitStack) -> tuple[ChunkedCloud, list[str]]:
    """The cloud as the format `target` ("ply", "pcd" or "las") holds it, and notes on what changed or was left out."""
    source = cloud.source
    if source.format == target == "las":  # only for `portable`. Its header and types are standard already.
        values = Values(cloud, cleanup)
        casts = colour.for_las(values, portable)
        return casts.apply(values.cloud), casts.notes
    comments, lost = FORMATS[source.format].describe(source.metadata)
    values = Values(plain_form(cloud), cleanup)
    if target == "las":
        from pcacodec.formats.conversion.to_las import to_las
        from pcacodec.formats.las import gps_time

        if not all(map(gps_time.is_comment, comments)):
            lost.append("the comments")
        cloud, notes = to_las(values, comments, portable)
        return cloud, _lost_note(lost, "LAS") + notes

    shift = numbers.find_shift(values) if portable else np.zeros(3)
    casts = numbers.portable(values, shift) if portable else numbers.exact(values, target)
    casts |= colour.for_viewers(values, portable)
    cloud = casts.apply(values.cloud)
    if target == "pcd":
        cloud = rows.mapped(cloud, names.to_pcd)
    if source.format == target == "pcd" and source.metadata:  # any viewer reads the grid and the viewpoint
        metadata, lost = pcd.as_portable(source.metadata, casts.comments, shift), []
    else:
        metadata = FORMATS[target].with_comments(comments + casts.comments, cloud.dtype)
    holder = "a portable file" if source.format == target else target.upper()
    return replace(cloud, source=Source(target, metadata)), _lost_note(lost, holder) + casts.notes


def _lost_note(lost: list[str], holder: str) -> list[str]:
    return [f"left out, as {holder} cannot hold it: {', '.join(lost)}"] if lost else []
