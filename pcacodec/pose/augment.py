"""Training samples: real frames through a turned camera, with rendered objects set into them."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from torch import Tensor, from_numpy
from torch.utils import data

from pcacodec.errors import InputError
from pcacodec.pose.bop import Dataset, Shot
from pcacodec.pose.config import Config
from pcacodec.pose.frame import Example, Frame, Pose, project, rays
from pcacodec.pose.inputs import Inputs, prepare, sample_pixels, targets
from pcacodec.pose.keypoints import ObjectModel
from pcacodec.pose.render import render

AT_OBJECT = 0.5  # the share of crops that look at a real object; the others look anywhere
RENDERED = 0.7  # the share of those others, and of whole frames, that get a rendered object
ROLL, PAN = 25, 5  # degrees: standard deviations of the camera's turn
CACHED_FRAMES = 256


class Samples(data.Dataset):
    """Sample `index` is always the same, so a resumed run sees what an unbroken one would."""

    def __init__(self, dataset: Dataset, shots: list[Shot], objects: dict[int, ObjectModel], config: Config) -> None:
        self.dataset, self.shots, self.objects, self.config = dataset, shots, objects, config
        self.poses = [pose for shot in shots for pose in shot.poses if pose.object_id in objects]
        if not self.poses:
            raise InputError("none of the frames to train on has a pose")
        self.focal = float(shots[0].camera[0, 0])
        self.cache = {0: dataset.load(shots[0])}
        self.shape = (config.crop, config.crop) if config.crop else self.cache[0].frame.depth.shape

    def __getitem__(self, index: int) -> tuple[Inputs, Tensor, Tensor]:
        rng = np.random.default_rng(index)
        example = self.example(rng)
        pixels = sample_pixels(example.frame, self.config.point_count(example.frame.depth.size), rng)
        labels, offsets = targets(example, pixels, self.objects)
        return prepare(example.frame, pixels, self.config), from_numpy(labels), from_numpy(offsets)

    def example(self, rng: np.random.Generator) -> Example:
        real = self._load(int(rng.integers(len(self.shots))))
        at_object = bool(self.config.crop and real.poses and rng.random() < AT_OBJECT)
        model = self.poses[rng.integers(len(self.poses))]
        example = turn_camera(real, self._target(real, at_object, rng), self.focal, self.shape, rng)
        if not at_object and rng.random() < RENDERED:
            example = self._add_object(example, model, rng)
        frame = replace(example.frame, rgb=_vary_colour(example.frame.rgb, rng))
        poses = [canonical(pose, self.dataset.symmetries[pose.object_id]) for pose in example.poses]
        return Example(frame, poses, example.owners)

    def _load(self, index: int) -> Example:
        example = self.cache.get(index) or self.dataset.load(self.shots[index])
        if len(self.cache) < CACHED_FRAMES:
            self.cache[index] = example
        return example

    def _target(self, real: Example, at_object: bool, rng: np.random.Generator) -> np.ndarray:
        """The pixel that the sample is centred on."""
        size = np.array(real.frame.depth.shape[::-1])
        if not self.config.crop:
            return size / 2
        if not at_object:
            return rng.uniform(0.05, 0.95, 2) * size
        pose = real.poses[rng.integers(len(real.poses))]
        centre = project(pose.apply(self.objects[pose.object_id].centre), real.frame.camera)
        return (centre + rng.normal(0, 0.12 * self.config.crop, 2)).clip(0, size)

    def _add_object(self, example: Example, model: Pose, rng: np.random.Generator) -> Example:
        """Render an object in a pose like `model`, in front of what the frame shows at a random place."""
        mesh, frame = self.dataset.meshes[model.object_id], example.frame
        row, column = (rng.uniform(0.25, 0.75, 2) * self.shape).astype(int)
        distance = model.apply(mesh.centre)[2] * rng.uniform(0.85, 1.2)
        in_front = frame.depth[row, column] - mesh.radius * rng.uniform(0.4, 1.2)
        if 0.6 * distance < in_front < 1.3 * distance:
            distance = in_front
        stray = Rotation.from_rotvec(rng.normal(0, self.config.pose_spread, 3), degrees=True)
        rotation = (_roll(rng) * stray).as_matrix() @ model.rotation
        centre = distance * np.linalg.solve(frame.camera, [column, row, 1])
        pose = Pose(model.object_id, rotation, centre - rotation @ mesh.centre)
        lamp = rng.normal([0, -0.5, -1], 0.6)
        drawn = render(mesh, pose, frame.camera, self.shape, lamp * rng.uniform(0, 0.6) / np.linalg.norm(lamp))
        return paste(example, _as_sensed(drawn, rng), pose)


def paste(example: Example, drawn: Frame, pose: Pose) -> Example:
    """Add a rendered object where nothing in the frame hides it."""
    frame = example.frame
    seen = (drawn.depth > 0) & ((drawn.depth < frame.depth) | (frame.depth == 0))
    rgb, depth = np.where(seen[..., None], drawn.rgb, frame.rgb), np.where(seen, drawn.depth, frame.depth)
    owners = np.where(seen, len(example.poses), example.owners)
    return Example(Frame(rgb, depth, frame.camera), [*example.poses, pose], owners)


def turn_camera(
    example: Example, target: np.ndarray, focal: float, shape: tuple[int, ...], rng: np.random.Generator
) -> Example:
    """The view around `target` of a camera that turned on the spot and zoomed, which keeps every label exact."""
    frame = example.frame
    turn = (_roll(rng) * Rotation.from_rotvec([*rng.normal(0, PAN, 2), 0], degrees=True)).as_matrix()
    camera = frame.camera.copy()
    camera[:2] *= focal / camera[0, 0] * np.exp(rng.uniform(-0.15, 0.15))
    camera[:2, 2] += np.array(shape[::-1]) / 2 - project(turn @ np.linalg.solve(frame.camera, [*target, 1]), camera)
    homography, size = camera @ turn @ np.linalg.inv(frame.camera), (shape[1], shape[0])
    rgb = cv2.warpPerspective(frame.rgb, homography, size, flags=cv2.INTER_LINEAR)
    depth = cv2.warpPerspective(frame.depth, homography, size, flags=cv2.INTER_NEAREST)
    owners = cv2.warpPerspective(example.owners, homography, size, flags=cv2.INTER_NEAREST, borderValue=(-1,))
    depth = depth / (rays(camera, shape) @ turn[:, 2].astype(np.float32))
    poses = [Pose(pose.object_id, turn @ pose.rotation, turn @ pose.translation) for pose in example.poses]
    return Example(Frame(rgb, depth, camera), poses, owners)


def canonical(pose: Pose, symmetries: np.ndarray) -> Pose:
    """Of the poses that look alike, the least turned one, so that one view has one set of targets."""
    best = symmetries[np.einsum("ij,nji->n", pose.rotation, symmetries[:, :3, :3]).argmax()]
    return Pose(pose.object_id, pose.rotation @ best[:3, :3], pose.apply(best[:3, 3]))


def _roll(rng: np.random.Generator) -> Rotation:
    return Rotation.from_rotvec([0, 0, rng.normal(0, ROLL)], degrees=True)


def _as_sensed(drawn: Frame, rng: np.random.Generator) -> Frame:
    """Give a rendering a depth camera's ripples and steps, and an exposure of its own."""
    height, width = drawn.depth.shape
    ripples = cv2.resize(rng.normal(0, 1.5, (height // 4, width // 4)), (width, height))
    step = rng.uniform(1, 4)
    depth = np.where(drawn.depth > 0, np.rint((drawn.depth + ripples) / step) * step, 0).astype(np.float32)
    return Frame(cv2.convertScaleAbs(drawn.rgb, alpha=rng.uniform(0.7, 1.2)), depth, drawn.camera)


def _vary_colour(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    saturation = rng.uniform(0.75, 1.25)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.04, (3, 1)))
    rgb = cv2.transform(rgb, np.hstack([mix, np.full((3, 1), rng.normal(0, 8))]))
    rgb = cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.2, 1.0))
    noise = (rng.random(rgb.shape, np.float32) - 0.5) * np.float32(rng.uniform(0, 12))
    return (rgb + noise + 0.5).clip(0, 255).astype(np.uint8)
