"""Data sets in the layout of the BOP benchmark: `models/` and `SPLIT/SCENE/{rgb,depth,mask_visib,scene_*.json}`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pcacodec.errors import InputError
from pcacodec.pose.frame import Example, Frame, Pose
from pcacodec.pose.images import read_frame, read_image
from pcacodec.pose.mesh import Mesh, read_mesh
from pcacodec.pose.render import render

UNIT_ADVICE = "the unit of BOP meshes and poses is the millimetre"
VISIBLE_WITHIN = 15.0  # a surface this far behind the measured depth still counts as seen
TURN_STEPS = 72  # a continuous symmetry is taken as this many discrete ones


@dataclass(frozen=True)
class Shot:
    """One frame of a data set, not yet read."""

    scene: Path
    number: int
    camera: np.ndarray
    depth_scale: float
    poses: list[Pose]

    @property
    def name(self) -> str:
        return f"{self.scene.name}_{self.number:06d}"

    def image(self, *folders: str) -> Path:
        stems = [self.scene / folder / f"{self.number:06d}" for folder in folders]
        for path in (stem.with_suffix(suffix) for stem in stems for suffix in (".png", ".jpg", ".tif")):
            if path.is_file():
                return path
        raise InputError(f"the {folders[0]} image {stems[0]}.png is missing")


class Dataset:
    """One split, with the meshes of the chosen objects (by default, of all that appear in it)."""

    def __init__(self, root: Path, split: str, object_ids: tuple[int, ...] = ()) -> None:
        scenes = sorted(path.parent for path in (root / split).glob("*/scene_gt.json"))
        if not scenes:
            raise InputError(f"{root} has no '{split}' split in BOP layout: {split}/*/scene_gt.json matches nothing")
        self.shots = [shot for scene in scenes for shot in _read_scene(scene, object_ids)]
        present = {pose.object_id for shot in self.shots for pose in shot.poses}
        if absent := sorted(set(object_ids) - present):
            raise InputError(f"object {absent[0]} is in no frame of {root / split}")
        if not present:
            raise InputError(f"no frame of {root / split} has a pose")
        self.meshes: dict[int, Mesh] = {}
        self.symmetries: dict[int, np.ndarray] = {}  # (n, 4, 4), the identity first
        for object_id in sorted(object_ids or present):
            self._read_object(root / "models", object_id)

    def load(self, shot: Shot) -> Example:
        frame = read_frame(shot.image("rgb", "gray"), shot.image("depth"), shot.camera, shot.depth_scale)
        owners = np.full(frame.depth.shape, -1, np.int16)
        poses: list[Pose] = []
        for index, pose in enumerate(shot.poses):
            if pose.object_id in self.meshes:
                owners[self._visible(shot, index, frame)] = len(poses)
                poses.append(pose)
        return Example(frame, poses, owners)

    def _visible(self, shot: Shot, index: int, frame: Frame) -> np.ndarray:
        pose = shot.poses[index]
        mesh, path = self.meshes[pose.object_id], shot.scene / "mask_visib" / f"{shot.number:06d}_{index:06d}.png"
        if pose.apply(mesh.centre)[2] < mesh.radius / 2:
            raise InputError(f"the pose in frame {shot.name} puts the camera inside or past the mesh: {UNIT_ADVICE}")
        if not path.is_file():
            depth = render(mesh, pose, frame.camera, frame.depth.shape).depth
            _check_units(shot, pose, mesh, frame, depth > 0)
            return (depth > 0) & ((frame.depth == 0) | (depth < frame.depth + VISIBLE_WITHIN))
        mask = read_image(path, cv2.IMREAD_GRAYSCALE) > 0
        if mask.shape != frame.depth.shape:
            raise InputError(f"the mask {path} is not the size of its frame")
        _check_units(shot, pose, mesh, frame, mask)
        return mask

    def _read_object(self, folder: Path, object_id: int) -> None:
        path = folder / f"obj_{object_id:06d}.ply"
        if not path.is_file() and path.with_suffix(".obj").is_file():
            path = path.with_suffix(".obj")
        mesh = self.meshes[object_id] = read_mesh(path, advice=UNIT_ADVICE)
        self.symmetries[object_id] = np.eye(4)[None]
        if not (folder / "models_info.json").is_file():
            return
        with _fields(folder / "models_info.json") as objects:
            info = objects.get(str(object_id), {})
            self.symmetries[object_id] = _symmetries(info)
            if not 0.8 < info.get("diameter", mesh.diameter) / mesh.diameter < 1.25:
                sizes = f"{mesh.diameter:.4g} across but models_info.json says {info['diameter']:.4g}"
                raise InputError(f"{path} is {sizes}, so one has the wrong unit: {UNIT_ADVICE}")


def _check_units(shot: Shot, pose: Pose, mesh: Mesh, frame: Frame, mask: np.ndarray) -> None:
    """Mesh, pose and depth must agree, or training would go through without ever seeing the object."""
    distance, measured = pose.apply(mesh.centre)[2], frame.depth[mask & (frame.depth > 0)]
    if np.sqrt(mask.sum()) * distance / frame.camera[0, 0] > 2 * mesh.diameter:
        raise InputError(f"in frame {shot.name} the mask is far larger than object {pose.object_id}: {UNIT_ADVICE}")
    if len(measured) > 100 and not 0.2 < np.median(measured) / distance < 5:
        distances = f"{distance:.4g} mm away by its pose but {np.median(measured):.4g} mm by the depth image"
        raise InputError(f"in frame {shot.name} object {pose.object_id} is {distances}: check the unit and depth_scale")


@contextmanager
def _fields(path: Path) -> Iterator[dict]:
    """A JSON file, to which any fault in reading its fields is put down."""
    try:
        yield json.loads(path.read_bytes())
    except KeyError as error:
        raise InputError(f"{path} has no entry {error}") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def _read_scene(scene: Path, object_ids: tuple[int, ...]) -> list[Shot]:
    with _fields(scene / "scene_gt.json") as truth:
        poses = {key: [_pose(each) for each in truth[key]] for key in sorted(truth, key=int)}
    if object_ids and not any(pose.object_id in object_ids for each in poses.values() for pose in each):
        return []  # LineMOD labels one object in each scene, although the others stand there too
    with _fields(scene / "scene_camera.json") as cameras:
        return [
            Shot(
                scene, int(key), _numbers(cameras[key]["cam_K"], 3, 3), float(cameras[key].get("depth_scale", 1)), each
            )
            for key, each in poses.items()
        ]


def _pose(fields: dict) -> Pose:
    return Pose(int(fields["obj_id"]), _numbers(fields["cam_R_m2c"], 3, 3), _numbers(fields["cam_t_m2c"], 3))


def _numbers(values: list, *shape: int) -> np.ndarray:
    return np.asarray_chkfinite(values, float).reshape(shape)


def _symmetries(info: dict) -> np.ndarray:
    result = np.array([np.eye(4), *(_numbers(each, 4, 4) for each in info.get("symmetries_discrete", []))])
    for symmetry in info.get("symmetries_continuous", []):
        axis, offset = _numbers(symmetry["axis"], 3), _numbers(symmetry["offset"], 3)
        angles = np.linspace(0, 2 * np.pi, TURN_STEPS, endpoint=False)
        turns = np.tile(np.eye(4), (TURN_STEPS, 1, 1))
        turns[:, :3, :3] = Rotation.from_rotvec(np.outer(angles, axis / np.linalg.norm(axis))).as_matrix()
        turns[:, :3, 3] = offset - turns[:, :3, :3] @ offset
        result = (turns[:, None] @ result).reshape(-1, 4, 4)
    return result
