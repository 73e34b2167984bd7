"""From one format's conventions to another's. Point data is converted exactly or refused; lost metadata is named."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from pcacodec.cloud import COLOUR_NAMES, ChunkedCloud, Source, find_roles, packed_colour
from pcacodec.formats import las, pcd, ply, rows

TOP_BYTES = {"rgba": "alpha", "rgb": "rgb_top"}  # what the fourth byte of packed colour is called when unpacked


def convert(cloud: ChunkedCloud, target: str, cleanup: ExitStack) -> tuple[ChunkedCloud, list[str]]:
    """The cloud as the format `target` ("ply", "pcd" or "las") holds it, and notes on what was left out."""
    comments, lost = {"ply": ply, "pcd": pcd, "las": las}[cloud.source.format].describe(cloud.source.metadata)
    notes: list[str] = []
    if cloud.source.format == "las":
        from pcacodec.formats.las_conversion import from_las

        cloud = from_las(cloud)
    cloud = _mapped(cloud, _pack_colour if target == "pcd" else _unpack_colour)
    if target == "las":
        from pcacodec.formats.las_conversion import to_las

        lost += ["the comments"] * bool(comments)
        cloud, notes = to_las(cleanup.enter_context(rows.spooled(cloud)).chunks, cloud.dtype)
    else:
        metadata = (ply if target == "ply" else pcd).with_comments(comments, cloud.dtype)
        cloud = replace(cloud, source=Source(target, metadata))
    if lost:
        notes.append(f"left out, as {target.upper()} cannot hold it: {', '.join(lost)}")
    return cloud, notes


def plain_form(cloud: ChunkedCloud) -> ChunkedCloud:
    if cloud.source.format == "las":
        from pcacodec.formats.las_conversion import from_las

        cloud = replace(from_las(cloud), ordered=cloud.ordered)
    return replace(_mapped(cloud, _unpack_colour), source=Source())


def _mapped(cloud: ChunkedCloud, change: Callable[[np.ndarray], np.ndarray]) -> ChunkedCloud:
    return replace(
        cloud, dtype=change(np.empty(0, cloud.dtype)).dtype, chunks=rows.Repeatable(lambda: map(change, cloud.chunks))
    )


def _unpack_colour(points: np.ndarray) -> np.ndarray:
    roles, packed = find_roles(points.dtype), packed_colour(points.dtype)
    if not packed or roles.dtype == points.dtype:
        return points
    view, taken = points.view(roles.dtype), set(points.dtype.names or ())
    columns = {name: view[name] for name in roles.position}
    columns |= {rows.unused_name(new, taken): view[old] for new, old in zip(COLOUR_NAMES[0], roles.colour, strict=True)}
    for name in roles.others:
        columns[rows.unused_name(TOP_BYTES[packed.lower()], taken) if name == f"{packed} top" else name] = view[name]
    return rows.from_columns(columns)


def _pack_colour(points: np.ndarray) -> np.ndarray:
    """PCL wants x, y and z in lower case, and 8-bit colour packed. Deeper colour stays in fields of its own."""
    roles = find_roles(points.dtype)
    columns = {name: points[name] for name in points.dtype.names or ()}
    if not {*"xyz"} & (set(columns) - set(roles.position)):
        columns = {axis: columns.pop(name) for axis, name in zip("xyz", roles.position, strict=True)} | columns
    eight_bit = [name for name, values in columns.items() if values.dtype == np.uint8]
    if roles.colour and set(roles.colour) <= set(eight_bit) and not set(TOP_BYTES) & set(columns):
        packed = "rgba" if "alpha" in eight_bit else "rgb"
        top = columns.pop(TOP_BYTES[packed]) if TOP_BYTES[packed] in eight_bit else np.zeros(len(points), np.uint8)
        parts = np.stack([*(columns.pop(name) for name in reversed(roles.colour)), top], axis=1)
        columns[packed] = parts.view("<u4" if packed == "rgba" else "<f4")[:, 0]
    return rows.from_columns(columns)
