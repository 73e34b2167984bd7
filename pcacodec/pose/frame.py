"""RGB-D frames, poses, and the pinhole camera that joins them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcacodec.errors import InputError

MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}


@dataclass(frozen=True)
class Pose:
    """Where one instance of an object is: `rotation @ x + translation` takes its mesh into the camera's frame."""

    object_id: int
    rotation: np.ndarray
    translation: np.ndarray
    score: float = 1.0

    def apply(self, points: np.ndarray) -> np.ndarray:
        return points @ self.rotation.T + self.translation

    def to_json(self) -> dict:
        """With the field names of BOP's `scene_gt.json`."""
        return {
            "obj_id": self.object_id,
            "cam_R_m2c": self.rotation.ravel().round(7).tolist(),
            "cam_t_m2c": self.translation.round(3).tolist(),
            "score": round(self.score, 1),
        }


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray  # (height, width, 3) uint8
    depth: np.ndarray  # (height, width) float32, 0 where the sensor saw nothing
    camera: np.ndarray  # 3 x 3

    def __post_init__(self) -> None:
        if self.rgb.shape[:2] != self.depth.shape:
            colour, depth = (f"{each.shape[1]} x {each.shape[0]}" for each in (self.rgb, self.depth))
            raise InputError(f"the colour image is {colour} but the depth image is {depth}: register them first")
        if not (np.isfinite(self.camera).all() and self.camera[0, 0] > 0 and self.camera[1, 1] > 0):
            raise InputError("the camera matrix needs finite entries and positive focal lengths")

    @cached_property
    def xyz(self) -> np.ndarray:
        """The point that each pixel sees, or the origin."""
        return rays(self.camera, self.depth.shape) * self.depth[..., None]


@dataclass(frozen=True)
class Example:
    """A frame with its truth."""

    frame: Frame
    poses: list[Pose]
    owners: np.ndarray  # (height, width) int16: each pixel's index in `poses`, or -1


def rays(camera: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The point at depth 1 behind each pixel."""
    result = np.ones((*shape, 3), np.float32)
    result[..., 0] = (np.arange(shape[1]) - camera[0, 2]) / camera[0, 0]
    result[..., 1] = ((np.arange(shape[0]) - camera[1, 2]) / camera[1, 1])[:, None]
    return result


def project(points: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """Pixel coordinates, as (column, row)."""
    return points[..., :2] / points[..., 2:] * camera.diagonal()[:2] + camera[:2, 2]


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)
