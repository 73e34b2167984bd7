"""How far apart a cloud's points lie, and whether they cover a surface evenly."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.core.sorting import sort_keys
from pcacodec.pipeline.bulk import distinct_rows

PROBES = 96  # places where the cloud is looked at closely
ROUGH_SAMPLE = 1024  # points
# On a surface with a point for each square of the spacing, the NEAR nearest others lie within NEAR_RADIUS spacings.
NEAR, NEAR_RADIUS = 12, 1.85
WIDE = 40  # neighbours, whose spread tells a surface from a line or a heap
PATCH_SPACINGS = 16  # the side of the cube around a probe, whose points are gathered
MOST_GATHERED = 2**20
HASH_BITS = 20
HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)  # xxHash's primes

# A probe is on a surface if its neighbours' variances along their principal axes, over the greatest, are within these.
MOST_THICKNESS, LEAST_WIDTH = 0.3, 0.3
MOST_UNEVENNESS = 1.7  # and if the spacing there is at most this many times the usual
SURFACE_SHARE = 0.8  # of the probes


class Spacing(NamedTuple):
    distance: float  # in the unit that all axes share. It is 0 if there are no two distinct positions.
    is_surface: bool  # as opposed to lidar's lines and foliage, or a depth camera's uneven layers


def measure_spacing(cloud: ChunkedCloud, sample: np.ndarray, units: np.ndarray) -> Spacing:
    """`sample` has (3, n) finite positions from all over the cloud, and `units` is the length of each axis's unit.

    A sample is too thin to show what lies between neighbours. So this goes through the cloud once more, for all the
    points in some small cubes.
    """
    distinct = sample.T[distinct_rows(sample.T)] * units
    if len(distinct) < 2:
        return Spacing(0, False)
    few = distinct[:: math.ceil(len(distinct) / ROUGH_SAMPLE)]
    anchors = few[:: math.ceil(len(few) / PROBES)]
    distinct_points = (cloud.count or 0) * len(distinct) / sample.shape[1]
    rough = np.median([_spacing_at(anchor, few) for anchor in anchors]) * math.sqrt(len(few) / distinct_points)
    if not 0 < rough < math.inf:
        return Spacing(0, False)
    patches = _gather_patches(cloud, anchors, units, PATCH_SPACINGS * rough)
    probes = [_probe(patch) for patch in patches if len(patch) > NEAR]
    if not probes:
        return Spacing(float(rough), False)
    spacings, are_flat = np.transpose(probes)
    usual = float(np.median(spacings))
    on_surface = np.count_nonzero(are_flat * (spacings <= MOST_UNEVENNESS * usual))
    return Spacing(usual, bool(on_surface >= SURFACE_SHARE * len(probes) and len(probes) >= len(patches) / 2))


def _gather_patches(cloud: ChunkedCloud, anchors: np.ndarray, units: np.ndarray, side: float) -> list[np.ndarray]:
    """For each anchor, the distinct (n, 3) positions in its cube of a grid."""
    names, wanted = find_roles(cloud.dtype).position, _cube_hashes(list(anchors.T), np.ones(3) / side)
    is_wanted = np.zeros(2**HASH_BITS, bool)
    is_wanted[wanted] = True
    positions, hashes, room = [], [], MOST_GATHERED
    for chunk in cloud.chunks:
        chunk_hashes = _cube_hashes([chunk[name] for name in names], units / side)
        rows = np.flatnonzero(is_wanted[chunk_hashes])[:room]
        positions.append(np.stack([chunk[name][rows] for name in names], axis=1) * units)
        hashes.append(chunk_hashes[rows])
        room -= len(rows)
    ranked, rows = sort_keys(np.concatenate(hashes))
    xyz = np.concatenate(positions)[rows]
    patches = []
    for anchor, start, end in zip(
        anchors, *(np.searchsorted(ranked, wanted, end) for end in ("left", "right")), strict=True
    ):
        patch = xyz[start:end]
        patch = patch[np.abs(patch - anchor).sum(axis=1) <= 3 * side]  # a far cube may have the same hash
        patches.append(patch[distinct_rows(patch)])
    return patches


def _cube_hashes(xyz: list[np.ndarray], cubes_a_unit: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(xyz[0]), np.uint64)
    for values, scale, factor in zip(xyz, cubes_a_unit, HASH_FACTORS, strict=True):
        cubes = values * scale
        numbers = np.floor(cubes, out=cubes).astype(np.int64).view(np.uint64)
        numbers *= factor
        hashes += numbers
    return np.right_shift(hashes, np.uint64(64 - HASH_BITS), out=hashes).view(np.int64)


def _probe(patch: np.ndarray) -> tuple[float, bool]:
    """The spacing in the middle of a patch, where no neighbour is cut off, and whether the points there are flat."""
    middle = patch[np.argmin(_squared_distances(patch.mean(axis=0), patch))]
    around = patch[np.argsort(_squared_distances(middle, patch), kind="stable")[: WIDE + 1]] - middle
    spacing = _spacing_at(np.zeros(3), around)
    thickness, width, length = np.linalg.eigvalsh(np.cov(np.nan_to_num(around.T / spacing)))
    return spacing, thickness <= MOST_THICKNESS * length and width >= LEAST_WIDTH * length


def _spacing_at(point: np.ndarray, distinct: np.ndarray) -> float:
    """`point` is one of the `distinct` (n, 3) positions."""
    near = min(NEAR, len(distinct) - 1)
    return math.sqrt(np.partition(_squared_distances(point, distinct), near)[near] * NEAR / near) / NEAR_RADIUS


def _squared_distances(point: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    offsets = xyz - point
    return np.einsum("ij,ij->i", offsets, offsets)
