"""The names under which programs look for position, colour and normals. The plain form has PLY's."""

import numpy as np

from pcacodec.cloud import COLOUR_NAMES, find_roles, packed_colour
from pcacodec.formats import rows
from pcacodec.formats.rows import Columns

POSITION = ("x", "y", "z")
COLOUR = COLOUR_NAMES[0]
NORMAL = ("nx", "ny", "nz")
PCD_NORMAL = ("normal_x", "normal_y", "normal_z")
TOP_BYTES = {"rgba": "alpha", "rgb": "rgb_top"}  # what the fourth byte of packed colour is called when unpacked


def to_plain(points: np.ndarray) -> np.ndarray:
    roles, packed = find_roles(points.dtype), packed_colour(points.dtype)
    if packed and roles.dtype != points.dtype:
        columns = _unpacked(points, packed)
    else:
        columns = _renamed(rows.columns_of(points), roles.colour, COLOUR)
    columns = _renamed(_renamed(columns, roles.position, POSITION), PCD_NORMAL, NORMAL)
    return points if tuple(columns) == points.dtype.names else rows.from_columns(columns)


def to_pcd(points: np.ndarray) -> np.ndarray:
    """PCL wants the position first, and 8-bit colour packed. Deeper colour stays in fields of its own."""
    roles = find_roles(points.dtype)
    columns = {name: points[name] for name in roles.position} | rows.columns_of(points)
    eight_bit = {name for name, values in columns.items() if values.dtype == np.uint8}
    if roles.colour and set(roles.colour) <= eight_bit and not set(TOP_BYTES) & set(columns):
        packed, kind = ("rgba", "<u4") if TOP_BYTES["rgba"] in eight_bit else ("rgb", "<f4")
        top = columns.pop(TOP_BYTES[packed]) if TOP_BYTES[packed] in eight_bit else np.zeros(len(points), np.uint8)
        red, green, blue = (columns.pop(name) for name in roles.colour)
        columns[packed] = np.stack([blue, green, red, top], axis=1).view(kind)[:, 0]
    return rows.from_columns(_renamed(columns, NORMAL, PCD_NORMAL))


def _unpacked(points: np.ndarray, packed: str) -> Columns:
    roles = find_roles(points.dtype)
    view, taken = points.view(roles.dtype), set(points.dtype.names or ())
    columns = {name: view[name] for name in roles.position}
    for old, new in zip(roles.colour, COLOUR, strict=True):
        columns[rows.unused_name(new, taken)] = view[old]
    for name in roles.others:
        is_top_byte = name not in (points.dtype.names or ())
        columns[rows.unused_name(TOP_BYTES[packed.lower()], taken) if is_top_byte else name] = view[name]
    return columns


def _renamed(columns: Columns, old: tuple[str, ...], new: tuple[str, ...]) -> Columns:
    """The columns under the new names, if all the old ones are there and no other property has a new one."""
    if not old or not set(old) <= set(columns) or set(new) & (set(columns) - set(old)):
        return columns
    new_names = dict(zip(old, new, strict=True))
    return {new_names.get(name, name): values for name, values in columns.items()}
