"""Triangle meshes, coloured by vertex or by a texture."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from pcacodec.errors import InputError
from pcacodec.pose.frame import MILLIMETRES

SMALLEST, LARGEST = 5.0, 5000.0  # diameters that a depth camera can make sense of

# Otherwise trimesh prints a traceback for a missing texture.
logging.getLogger("trimesh").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray
    faces: np.ndarray
    paint: np.ndarray  # for each vertex: RGB in 0..255, or (u, v) if there is a texture
    texture: np.ndarray | None = None

    @cached_property
    def centre(self) -> np.ndarray:
        """The middle of the bounding box."""
        return (self.vertices.min(0) + self.vertices.max(0)) / 2

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.vertices - self.centre, axis=1).max())

    @cached_property
    def diameter(self) -> float:
        """The greatest distance between two vertices."""
        # Joggling lets Qhull take a flat mesh.
        hull = self.vertices[ConvexHull(self.vertices, qhull_options="QJ").vertices]
        return max(float(cdist(hull[start : start + 256], hull[start:]).max()) for start in range(0, len(hull), 256))

    @cached_property
    def normals(self) -> np.ndarray:
        a, b, c = self.vertices[self.faces.T]
        return trimesh.unitize(np.cross(b - a, c - a))

    def colours(self, paint: np.ndarray) -> np.ndarray:
        """RGB for values interpolated from `self.paint`."""
        if self.texture is None:
            return paint
        height, width = self.texture.shape[:2]
        u, v = np.where((paint < -1e-6) | (paint > 1 + 1e-6), paint % 1, paint).T
        return self.texture[np.rint((1 - v) * (height - 1)).astype(int), np.rint(u * (width - 1)).astype(int)]


class _Companions(trimesh.resolvers.FilePathResolver):
    """Finds the files that a mesh names, and notes the missing ones, which trimesh silently replaces by grey."""

    missing: str | None = None

    def get(self, name: str) -> bytes:
        try:
            return super().get(name)
        except (OSError, ValueError):
            self.missing = name
            raise


def read_mesh(path: Path, unit: str = "mm", advice: str = "name its unit with --unit") -> Mesh:
    if not path.is_file():
        raise InputError(f"the mesh {path} is missing")
    companions = _Companions(str(path))
    try:
        loaded = trimesh.load_mesh(path, process=False, resolver=companions)
    except Exception as error:  # trimesh's parsers pass on whatever a bad file makes them raise
        raise InputError(f"{path} cannot be read as a mesh: {error}") from error
    if companions.missing and getattr(loaded.visual, "uv", None) is not None:
        raise InputError(f"{path} takes its texture from {companions.missing}, which is not in its folder")
    vertices, faces = np.asarray(loaded.vertices) * MILLIMETRES[unit], np.asarray(loaded.faces)
    if len(faces) == 0 or len(vertices) < 4:
        raise InputError(f"{path} has no surface: a mesh needs faces and at least four vertices")
    if not np.isfinite(vertices).all() or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{path} is damaged: a vertex is not finite, or a face names a vertex that is not there")
    mesh = Mesh(vertices, faces, *_appearance(loaded))
    if not SMALLEST <= 2 * mesh.radius <= LARGEST:
        raise InputError(f"read in {unit}, {path} is {2 * mesh.radius:.4g} mm across, so its unit is wrong: {advice}")
    return mesh


def _appearance(mesh: trimesh.Trimesh) -> tuple[np.ndarray, np.ndarray | None]:
    visual: object = mesh.visual
    if isinstance(visual, trimesh.visual.TextureVisuals):
        if visual.uv is not None and getattr(visual.material, "image", None) is not None:
            return np.asarray(visual.uv), np.asarray(visual.material.image.convert("RGB"))
        return np.tile(visual.material.main_color[:3].astype(float), (len(mesh.vertices), 1)), None
    assert isinstance(visual, trimesh.visual.ColorVisuals)
    return np.asarray(visual.vertex_colors[:, :3], float), None
