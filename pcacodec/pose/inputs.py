"""From a frame to what the network reads: sampled points, and who is whose neighbour."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pcacodec.pose.config import THINNING, Config
from pcacodec.pose.frame import Example, Frame
from pcacodec.pose.keypoints import ObjectModel

NORMAL_REACH = 3  # pixels; nearer ones differ by little more than the sensor's depth step


class Inputs(NamedTuple):
    """Points come in random order, so each level's points are the first quarter of the level before."""

    image: Tensor  # (height, width, 3) uint8
    measured: Tensor  # (height, width): which pixels have depth
    points: Tensor  # (n, 9): position in metres, colour, normal
    pixels: Tensor  # (n, 2): each point's row and column
    neighbours: list[Tensor]  # for each level: each point's nearest points
    parents: list[Tensor]  # for each level: each point's nearest point in the next level
    near_pixels: list[Tensor]  # for each fusion site: each point's nearest pixels
    near_points: list[Tensor]  # for each fusion site: each pixel's nearest points


def sample_pixels(frame: Frame, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows and columns of pixels with depth, in random order. They repeat if there are too few."""
    measured = np.flatnonzero(frame.depth) if frame.depth.any() else np.zeros(1, int)
    chosen = np.resize(rng.choice(measured, min(count, len(measured)), replace=False), count)
    return np.stack(np.unravel_index(chosen, frame.depth.shape), 1)


def prepare(frame: Frame, pixels: np.ndarray, config: Config) -> Inputs:
    row, column = pixels.T
    xyz = frame.xyz[row, column]
    features = np.hstack([xyz / 1000, frame.rgb[row, column] / 127.5 - 1, _normals(frame, row, column)])
    levels = [_tree(xyz[: len(xyz) // THINNING**level]) for level in range(len(config.stage_ends) + 1)]
    neighbours = [_nearest(level, level.data, config.neighbours) for level in levels[:-1]]
    parents = [_nearest(coarse, fine.data, 1) for fine, coarse in pairwise(levels)]
    sites = config.fusion_sites if config.fusion else []
    # Subsampled, never averaged: the mean of a near and a far point lies on no surface.
    maps = {stride: _tree(frame.xyz[::stride, ::stride].reshape(-1, 3)) for stride in {each for _, each in sites}}
    near_pixels = {site: _nearest(maps[site[1]], levels[site[0]].data, config.pixel_neighbours) for site in set(sites)}
    near_points = {site: _nearest(levels[site[0]], maps[site[1]].data, config.point_neighbours) for site in set(sites)}
    return Inputs(
        torch.tensor(frame.rgb),
        torch.from_numpy(frame.depth > 0),
        torch.from_numpy(features).float(),
        torch.from_numpy(pixels),
        neighbours,
        parents,
        [near_pixels[site] for site in sites],
        [near_points[site] for site in sites],
    )


def collate(batch: list[Inputs]) -> Inputs:
    return torch.utils.data.default_collate(batch)


def to_device(inputs: Inputs, device: torch.device) -> Inputs:
    moved = ([each.to(device) for each in field] if isinstance(field, list) else field.to(device) for field in inputs)
    return Inputs._make(moved)


def targets(example: Example, pixels: np.ndarray, objects: dict[int, ObjectModel]) -> tuple[np.ndarray, np.ndarray]:
    """Each point's label (0, or 1 + its object's place in `objects`) and offsets to the landmarks, in diameters."""
    xyz, owners = example.frame.xyz[*pixels.T], example.owners[*pixels.T]
    labels = np.zeros(len(xyz), np.int64)
    offsets = np.zeros((len(xyz), *next(iter(objects.values())).landmarks.shape), np.float32)
    for index, pose in enumerate(example.poses):
        model = objects[pose.object_id]
        landmarks = pose.apply(model.landmarks)
        # At a mask's edge, the depth is often that of the background.
        own = (owners == index) & (np.linalg.norm(xyz - landmarks[0], axis=1) < 1.2 * model.radius)
        labels[own] = 1 + list(objects).index(pose.object_id)
        offsets[own] = (landmarks - xyz[own, None]) / model.diameter
    return labels, offsets


def _normals(frame: Frame, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Unit normals that face the camera. Beside a hole, the point itself stands in for the missing neighbour."""
    height, width = frame.depth.shape

    def beside(down: int, right: int) -> np.ndarray:
        other = frame.xyz[(row + down).clip(0, height - 1), (column + right).clip(0, width - 1)]
        return np.where(other[:, 2:] > 0, other, frame.xyz[row, column])

    reach = NORMAL_REACH
    normals = np.cross(beside(reach, 0) - beside(-reach, 0), beside(0, reach) - beside(0, -reach))
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)


def _nearest(tree: KDTree, points: np.ndarray, count: int) -> Tensor:
    return torch.from_numpy(tree.query(points, count)[1].reshape(len(points), count))
