"""How far apart a cloud's points lie, whether they cover a surface evenly, and how fast their colour changes."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles, join_records, take_records
from pcacodec.core.sorting import sort_keys
from pcacodec.pipeline.bulk import bulk_ends, distinct_rows
from pcacodec.pipeline.distortion import luma_of
from pcacodec.stream.colour_scale import ColourScale

PROBES = 64  # places where the cloud is looked at closely
ROUGH_SAMPLE = 512  # points
# On a surface with a point for each square of the spacing, the NEAR nearest others lie within NEAR_RADIUS spacings.
NEAR, NEAR_RADIUS = 12, 1.85
WIDE = 40  # neighbours, whose spread tells a surface from a line or a heap
CUBE_SPACINGS = 16  # the side of the cube around a probe, whose points are gathered
XYZ, LUMA = slice(3), 3  # the columns of a cube
MOST_GATHERED = 2**20
HASH_BITS = 20
HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)  # xxHash's primes

# A probe is on a surface if its neighbours' variances along their principal axes, over the greatest, are within these.
MOST_THICKNESS, LEAST_WIDTH = 0.25, 0.3
MOST_UNEVENNESS = 1.7  # and if the spacing there is at most this many times the usual
SURFACE_SHARE = 0.8  # of the probes
GROUND_SHARE, LEAST_UPRIGHT = 0.7, 0.9  # of the probes, and the z of their normals
# A part that is much denser than the rest, as near a scanner, sets the spacing once it has this share of the probes.
DENSE_SHARE, MOST_OVER_DENSE = 0.15, 2


class Spacing(NamedTuple):
    distance: float  # in the unit that all axes share. It is 0 if there are no two distinct positions.
    is_surface: bool  # as opposed to lidar's lines and foliage, or a depth camera's uneven layers
    is_ground: bool = False  # it faces up nearly everywhere, as in a survey from the air
    contrast: float = 0  # the mean deviation of luma among a point's WIDE neighbours, in levels
    side: float = 0  # the longest of the box around most of the points


def measure_spacing(cloud: ChunkedCloud, sample: np.ndarray, units: np.ndarray, scale: ColourScale) -> Spacing:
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
    rough = float(np.median(_spacings(_nearest_offsets(anchors, few)))) * math.sqrt(len(few) / distinct_points)
    low, high = bulk_ends(few.T)
    side = float(np.max(high - low))
    if not 0 < rough < math.inf:
        return Spacing(0, False)
    cubes = _gather_cubes(cloud, anchors, units, CUBE_SPACINGS * rough, scale)
    # In the middle of a cube no neighbour is cut off.
    probes = [_nearest_offsets(_middle(cube), cube) for cube in cubes if len(cube) > WIDE]
    if len(probes) < len(cubes) / 2:
        return Spacing(rough, False, side=side)
    offsets = np.concatenate(probes)
    spacings, lumas = _spacings(offsets), offsets[:, 1:, LUMA]
    usual = min(float(np.median(spacings)), MOST_OVER_DENSE * float(np.quantile(spacings, DENSE_SHARE)))
    are_flat, normals = _fit_planes(offsets[..., XYZ] / usual)
    return Spacing(
        distance=usual,
        is_surface=bool(np.mean(are_flat & (spacings <= MOST_UNEVENNESS * usual)) >= SURFACE_SHARE),
        is_ground=bool(np.mean(np.abs(normals[:, 2]) >= LEAST_UPRIGHT) >= GROUND_SHARE),
        contrast=float(np.nan_to_num(np.abs(lumas - lumas.mean(axis=1, keepdims=True)), posinf=0).mean()),
        side=side,
    )


def _gather_cubes(
    cloud: ChunkedCloud, anchors: np.ndarray, units: np.ndarray, side: float, scale: ColourScale
) -> list[np.ndarray]:
    """For each anchor, the points with distinct positions in its cube of a grid."""
    roles, wanted = find_roles(cloud.dtype), _cube_hashes(list(anchors.T), np.ones(3) / side)
    is_wanted = np.zeros(2**HASH_BITS, bool)
    is_wanted[wanted] = True
    pieces, hashes, room = [], [], MOST_GATHERED
    for chunk in cloud.chunks:
        chunk_hashes = _cube_hashes([chunk[name] for name in roles.position], units / side)
        rows = np.flatnonzero(is_wanted[chunk_hashes])[:room]
        pieces.append(take_records(chunk, rows))
        hashes.append(chunk_hashes[rows])
        room -= len(rows)
    ranked, rows = sort_keys(np.concatenate(hashes))
    records = take_records(join_records(pieces, cloud.dtype), rows).view(roles.dtype)
    points = np.zeros((len(records), LUMA + 1))
    points[:, XYZ] = np.stack([records[name] for name in roles.position], axis=1) * units
    if roles.colour:
        points[:, LUMA] = luma_of([records[name] for name in roles.colour], scale)

    cubes = []
    for anchor, start, end in zip(
        anchors, ranked.searchsorted(wanted), ranked.searchsorted(wanted, "right"), strict=True
    ):
        cube = points[start:end]
        cube = cube[np.abs(cube[:, XYZ] - anchor).sum(axis=1) <= 3 * side]  # a far cube may have the same hash
        cubes.append(cube[distinct_rows(cube[:, XYZ])])
    return cubes


def _cube_hashes(xyz: list[np.ndarray], cubes_a_unit: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(xyz[0]), np.uint64)
    for values, scale, factor in zip(xyz, cubes_a_unit, HASH_FACTORS, strict=True):
        places = values * scale
        numbers = np.floor(places, out=places).astype(np.int64).view(np.uint64)
        numbers *= factor
        hashes += numbers
    return np.right_shift(hashes, np.uint64(64 - HASH_BITS), out=hashes).view(np.int64)


def _middle(cube: np.ndarray) -> np.ndarray:
    offsets = cube[:, XYZ] - np.einsum("ij->j", cube[:, XYZ]) / len(cube)
    return cube[None, np.argmin(np.einsum("ij,ij->i", offsets, offsets))]


def _nearest_offsets(probes: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """By probe, the offsets of the WIDE nearest of some points, after that of the probe itself."""
    offsets = distinct - probes[:, None]
    ranks = np.argsort(np.einsum("pij,pij->pi", offsets[..., XYZ], offsets[..., XYZ]))[:, : WIDE + 1]
    return offsets[np.arange(len(probes))[:, None], ranks]


def _spacings(offsets: np.ndarray) -> np.ndarray:
    near = min(NEAR, offsets.shape[1] - 1)
    return np.linalg.norm(offsets[:, near, XYZ], axis=1) * math.sqrt(NEAR / near) / NEAR_RADIUS


def _fit_planes(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each probe's neighbours lie on a plane, and its normal."""
    centred = np.nan_to_num(offsets - offsets.mean(axis=1, keepdims=True), posinf=0, neginf=0)
    variances, axes = np.linalg.eigh(np.einsum("pij,pik->pjk", centred, centred))
    thickness, width, length = variances.T
    return (thickness <= MOST_THICKNESS * length) & (width >= LEAST_WIDTH * length), axes[:, :, 0]
