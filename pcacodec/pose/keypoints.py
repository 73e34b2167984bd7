"""SIFT-FPS: keypoints that are distinctive in the object's texture and spread over its surface."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pcacodec.pose.frame import Pose, camera_matrix
from pcacodec.pose.mesh import Mesh
from pcacodec.pose.render import render

VIEWS = 24
VIEW_SIDE = 192
VIEW_DISTANCE = 5  # radii


@dataclass(frozen=True)
class ObjectModel:
    """All that estimating an object's pose needs to know of its mesh."""

    keypoints: np.ndarray
    centre: np.ndarray
    radius: float
    diameter: float

    @property
    def landmarks(self) -> np.ndarray:
        """What the points vote for: the centre, then the keypoints."""
        return np.vstack([self.centre, self.keypoints])

    def to_json(self) -> dict:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: dict) -> "ObjectModel":
        return cls(np.array(fields["keypoints"]), np.array(fields["centre"]), fields["radius"], fields["diameter"])


def describe(mesh: Mesh, count: int = 8) -> ObjectModel:
    """An object with too little texture, or with all of it in one place, gets keypoints from its whole surface."""
    views = [_view(mesh, direction) for direction in _sphere(VIEWS)]
    distinctive, surface = (np.vstack(each) for each in zip(*views, strict=True))
    spread = len(distinctive) >= 4 * count and _breadth(distinctive) > _breadth(surface) / 2
    keypoints = _farthest_points(distinctive if spread else surface, mesh.centre, count)
    return ObjectModel(keypoints, mesh.centre, mesh.radius, mesh.diameter)


def describe_all(meshes: dict[int, Mesh]) -> dict[int, ObjectModel]:
    return {object_id: describe(mesh) for object_id, mesh in meshes.items()}


def _sphere(count: int) -> np.ndarray:
    """Evenly spread directions: the Fibonacci lattice."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], 1)


def _view(mesh: Mesh, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The SIFT points, and all points, that are seen from `direction`, in the object's frame."""
    rotation = Rotation.align_vectors([[0, 0, -1]], [direction])[0].as_matrix()
    pose = Pose(0, rotation, [0, 0, VIEW_DISTANCE * mesh.radius] - rotation @ mesh.centre)
    focal = 0.45 * VIEW_SIDE * VIEW_DISTANCE
    frame = render(mesh, pose, camera_matrix(focal, focal, VIEW_SIDE / 2, VIEW_SIDE / 2), (VIEW_SIDE, VIEW_SIDE))
    covered = frame.depth > 0
    interior = cv2.erode(covered.astype(np.uint8), np.ones((5, 5), np.uint8))  # the outline is not texture
    grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
    grey[~covered] = np.median(grey[covered]) if covered.any() else 0
    found = cv2.SIFT.create(contrastThreshold=0.02).detect(grey, interior)
    column, row = np.rint([each.pt for each in found]).astype(int).reshape(-1, 2).T
    lifted = (frame.xyz - pose.translation) @ rotation
    return lifted[row, column], lifted[covered]


def _breadth(points: np.ndarray) -> float:
    """The spread across the main axis: without it, a turn about that axis cannot be seen."""
    return float(np.sqrt(abs(np.linalg.eigvalsh(np.cov(points.T))[1])))


def _farthest_points(points: np.ndarray, start: np.ndarray, count: int) -> np.ndarray:
    chosen = []
    distances = np.linalg.norm(points - start, axis=1)
    for _ in range(count):
        chosen.append(points[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)
