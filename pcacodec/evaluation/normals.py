"""The normals of a cloud's sites: its own or estimated ones, and the angles between those of two clouds."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.evaluation.nearest import QUERY_POINTS, Matches, within_rounding
from pcacodec.evaluation.slabs import Slab, SlabbedCloud

NEIGHBOURS = 12  # the sites that a plane is fitted to, with the one whose normal it gives


class NormalError(NamedTuple):
    """In degrees."""

    mean: float
    rms: float


class NormalErrors:
    """The angle from each site's normal to those of its nearest sites. The worse direction counts."""

    def __init__(self) -> None:
        self.sums, self.squares, self.sites = np.zeros((3, 2))  # each from the reference, and from the decoded cloud

    def add(self, forward: Matches, backward: Matches) -> None:
        for direction, matches in enumerate((forward.tied(within_rounding), backward.tied(within_rounding))):
            own = matches.slab.site_normals[matches.sites]
            others = matches.gather(lambda slab, sites: slab.site_normals[sites])
            angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(own, others), axis=1), dot(own, others)))
            known = ~np.isnan(angles)
            matches, angles = matches.take(known), angles[known]
            self.sums[direction] += matches.site_means(angles).sum()
            self.squares[direction] += matches.site_means(angles**2).sum()
            self.sites[direction] += len(matches.starts)

    def result(self) -> NormalError | None:
        if not self.sites.all():
            return None
        return NormalError(float(max(self.sums / self.sites)), math.sqrt(max(self.squares / self.sites)))


def surface_normals(cloud: SlabbedCloud, slab: Slab, sites: np.ndarray) -> np.ndarray:
    """Unit normals at some sites of a slab: the cloud's own, and estimates, of either sign, where it has none."""
    normals = slab.site_normals[sites]
    lacking = np.isnan(normals[:, 0])
    unknown = sites[lacking & np.isnan(slab.estimated_normals[sites, 0])]
    to_estimate = slab.in_space_order(unknown) if len(unknown) else unknown
    for start in range(0, len(to_estimate), QUERY_POINTS):
        some = to_estimate[start : start + QUERY_POINTS]
        slab.estimated_normals[some] = _plane_normals(_neighbourhoods(cloud, slab, some))
    normals[lacking] = slab.estimated_normals[sites[lacking]]
    return normals


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("nc,nc->n", first, second)


def _neighbourhoods(cloud: SlabbedCloud, home: Slab, sites: np.ndarray) -> np.ndarray:
    """The (n, NEIGHBOURS, 3) offsets from some sites to the nearest of their own cloud. If it has too few, zeros."""
    xyz, ranks = home.site_xyz[sites], range(1, NEIGHBOURS + 1)
    distances, offsets = np.full((len(xyz), NEIGHBOURS), np.inf), np.zeros((len(xyz), NEIGHBOURS, 3))
    for slab, rows in cloud.slabs_in_reach(xyz, home.number, lambda: distances[:, -1]):
        new_distances, found = slab.tree.query(xyz[rows], ranks)
        new_offsets = slab.site_xyz.take(found, axis=0, mode="clip") - xyz[rows, None]
        new_offsets[np.isinf(new_distances)] = 0
        if slab.number != home.number:
            new_distances = np.hstack([distances[rows], new_distances])
            nearest = np.argsort(new_distances, axis=1, kind="stable")[:, :NEIGHBOURS]
            new_distances = np.take_along_axis(new_distances, nearest, axis=1)
            new_offsets = np.take_along_axis(np.hstack([offsets[rows], new_offsets]), nearest[:, :, None], axis=1)
        distances[rows], offsets[rows] = new_distances, new_offsets
    return offsets


def _plane_normals(neighbourhoods: np.ndarray) -> np.ndarray:
    """The direction in which each neighbourhood is thinnest."""
    centred = neighbourhoods - neighbourhoods.mean(axis=1, keepdims=True)
    return np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][:, :, 0]
