"""A PLY file's metadata, made true of a part or a preview of its points."""

import io
import re

import numpy as np

from pcacodec.formats.ply import body
from pcacodec.formats.ply.header import Element, read_header

# How PCL and the Stanford scans give the size of a grid, besides PCL's camera.
GRID_SIZE = re.compile(rb"obj_info\s+num_(cols|rows)\b", re.IGNORECASE)
SEVERAL_GRID_ROWS = re.compile(rb"obj_info\s+num_rows\s+0*([2-9]|[1-9]\d)", re.IGNORECASE)
# Names of elements and properties that hold the numbers of vertices.
VERTEX_NUMBERS = re.compile(rb"edge|vert|point|index|indices|^v_?\d$", re.IGNORECASE)


def depends_on_rows(metadata: bytes, count: int) -> bool:
    """Whether the metadata lays the `count` points out in a grid, or refers to them by their numbers."""
    stored = io.BytesIO(metadata)
    header = read_header(stored)
    body.check_limits(header.other_elements)
    for element in header.elements:
        data = body.binary_element(stored, element, swap=False)
        if _is_grid_camera(element, data, count):
            if np.frombuffer(data, element.dtype)["viewporty"] > 1:
                return True
        elif element.rows and _refers_to_vertices(element, count):
            return True
    return any(map(SEVERAL_GRID_ROWS.match, header.all_comments))


def for_part(metadata: bytes, source_count: int, count: int) -> tuple[bytes, list[str]]:
    """The metadata for `count` points that came from `source_count`, and notes on what had to change."""
    stored = io.BytesIO(metadata)
    header = read_header(stored)
    body.check_limits(header.other_elements)
    elements, other_rows, dropped, notes = [], b"", [], []
    for element in header.elements:
        data = body.binary_element(stored, element, swap=False)  # the metadata has no rows of vertices
        if _is_grid_camera(element, data, source_count):
            camera = np.frombuffer(data, element.dtype).copy()
            camera["viewportx"], camera["viewporty"] = count, 1
            data = camera.tobytes()
            notes.append(f"the camera's size is now {count} x 1, as PCL takes it for the number of points")
        elif element.rows and _refers_to_vertices(element, source_count):
            dropped.append(f"the {element.rows} {element.what}")
            continue
        elements.append(element._replace(comments=_without_grid_size(element.comments)))
        other_rows += data
    if any(map(GRID_SIZE.match, header.all_comments)):
        dropped.append("the size of the grid")
    if dropped:
        notes.append(f"left out, as it is not true of these points: {', '.join(dropped)}")
    header = header._replace(comments=_without_grid_size(header.comments), elements=elements)
    return header.to_bytes() + other_rows, notes


def _without_grid_size(comments: list[bytes]) -> list[bytes]:
    return [line for line in comments if not GRID_SIZE.match(line)]


def _is_grid_camera(element: Element, data: bytes, source_count: int) -> bool:
    """PCL writes a cloud's width and height as a camera's viewport. Other programs mean a picture's size by it."""
    names = {item.name for item in element.properties}
    if element.rows != 1 or element.has_lists or not {b"viewportx", b"viewporty"} <= names:
        return False
    (camera,) = np.frombuffer(data, element.dtype)
    return camera["viewportx"].item() * camera["viewporty"].item() == source_count


def _refers_to_vertices(element: Element, source_count: int) -> bool:
    """PLY does not say so. It is taken from names, from lists of integers, and from having a row for each vertex."""
    integers = [item for item in element.properties if item.kind.kind != "f"]
    return (
        element.rows == source_count
        or bool(integers and VERTEX_NUMBERS.search(element.name))
        or any(item.count_type or VERTEX_NUMBERS.search(item.name) for item in integers)
    )
