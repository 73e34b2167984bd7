"""A triangle rasteriser in numpy, so that no OpenGL or display is needed."""

import numpy as np

from pcacodec.pose.frame import Frame, Pose, project
from pcacodec.pose.mesh import Mesh

NEAREST = 1.0  # faces that come closer to the camera are left out


def render(
    mesh: Mesh, pose: Pose, camera: np.ndarray, shape: tuple[int, ...], light: np.ndarray | None = None
) -> Frame:
    """The mesh on black. `light` points at a lamp, and its length (below 1) is that lamp's share of the light."""
    vertices = pose.apply(mesh.vertices)
    vertices[:, 2] = vertices[:, 2].clip(min=NEAREST)
    corners, corner_depths = project(vertices, camera).T.take(mesh.faces.T, 1), vertices[:, 2].take(mesh.faces.T)
    face, row, column = _candidates(corners, corner_depths.min(0) > NEAREST, shape)
    weights = _barycentric(corners.take(face, 2), column, row)
    inside = np.flatnonzero(weights.min(0) >= -1e-9)
    face, pixel = face[inside], (row * shape[1] + column)[inside]
    weights = weights[:, inside] / corner_depths[:, face]  # 1/z is what varies linearly across the image
    distance = 1 / weights.sum(0)

    depth = np.full(shape[0] * shape[1], np.inf)
    np.minimum.at(depth, pixel, distance)
    seen = np.flatnonzero(distance == depth[pixel])
    face, pixel, weights = face[seen], pixel[seen], weights[:, seen] * distance[seen]
    colours = mesh.colours(np.einsum("kn,nkc->nc", weights, mesh.paint[mesh.faces[face]]))
    if light is not None:
        normals = mesh.normals[face] @ pose.rotation.T
        towards_lamp = -np.sign(normals[:, 2]) * (normals @ light)  # whichever way the faces are wound
        colours = colours * (1 - np.linalg.norm(light) + towards_lamp.clip(min=0))[:, None]
    rgb = np.zeros((len(depth), 3), np.uint8)
    rgb[pixel] = np.rint(colours).clip(0, 255)
    depth[np.isinf(depth)] = 0
    return Frame(rgb.reshape(*shape, 3), depth.astype(np.float32).reshape(shape), camera)


def _candidates(
    corners: np.ndarray, drawn: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every (face, row, column) with the pixel inside the face's bounding box. `corners` is (2, 3, faces)."""
    low = np.ceil(corners.min(1)).clip(min=0).astype(int)
    high = np.floor(corners.max(1)).clip(max=[[shape[1] - 1], [shape[0] - 1]]).astype(int)
    widths, heights = (high - low + 1).clip(min=0)
    counts = widths * heights * drawn
    face = np.repeat(np.arange(len(counts)), counts)
    row, column = np.divmod(np.arange(len(face)) - (counts.cumsum() - counts)[face], widths[face])
    return face, row + low[1, face], column + low[0, face]


def _barycentric(corners: np.ndarray, column: np.ndarray, row: np.ndarray) -> np.ndarray:
    x, y = corners[0] - column, corners[1] - row
    areas = np.stack([x[i] * y[j] - x[j] * y[i] for i, j in ((1, 2), (2, 0), (0, 1))])
    total = areas.sum(0)
    return np.divide(areas, total, out=np.full_like(areas, -1), where=np.abs(total) > 1e-12)
