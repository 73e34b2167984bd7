"""How far points moved, as MPEG's pc_error 0.14.2 has it: point to point (D1), point to plane (D2) and Hausdorff."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcacodec.core.morton import MAX_DEPTH
from pcacodec.evaluation.nearest import Matches, exactly, match_sites, within_margin
from pcacodec.evaluation.normals import dot, surface_normals
from pcacodec.evaluation.slabs import SLAB_POINTS, Slab, SlabbedCloud
from pcacodec.pipeline.spool import Bin, Records, Spool

AXES = 3  # MPEG's PSNR takes the peak's square once for each
# A site of the reference that is not in the decoded cloud, kept with the decoded site that it is matched with.
MOVE = np.dtype([("decoded_site", "i4"), ("ties", "u2"), ("is_nearest", "?"), ("offset", "f8", 3), ("normal", "f4", 3)])


class Distances(NamedTuple):
    """PSNRs in dB, and lengths in the cloud's unit. Each is that of the worse direction."""

    psnr_d1: float | None
    psnr_d2: float | None
    hausdorff: float
    rms_distance: float
    peak: float | None


UNMOVED = Distances(math.inf, math.inf, hausdorff=0.0, rms_distance=0.0, peak=None)


class PointDistances:
    """The distance from each site to the nearest of the other cloud, and the peak that the reference implies."""

    def __init__(self) -> None:
        self.squares, self.sites = np.zeros((2, 2))  # each in both directions
        self.longest = 0.0
        self.low, self.high, self.is_voxelised = np.full(3, np.inf), np.full(3, -np.inf), True

    def add(self, forward: Matches, backward: Matches) -> None:
        for direction, matches in enumerate((forward, backward)):
            distances = matches.least_distances
            self.squares[direction] += distances @ distances
            self.sites[direction] += len(distances)
            self.longest = float(distances.max(initial=self.longest))
        if len(xyz := forward.slab.points["xyz"]):
            self.low = np.minimum(self.low, [values.min() for values in xyz.T])
            self.high = np.maximum(self.high, [values.max() for values in xyz.T])
            self.is_voxelised = self.is_voxelised and is_voxelised(xyz)

    def result(self, reference: SlabbedCloud, plane_squares: np.ndarray | None, peak: float | None) -> Distances:
        """`plane_squares` are those of `PlaneDistances`, if it was used."""
        unit = reference.space.unit_factor
        peak = peak or self._default_peak(reference)

        def rms(squares: np.ndarray) -> float:
            return math.sqrt(max(squares / self.sites)) / unit

        return Distances(
            psnr_d1=_decibels(rms(self.squares), peak),
            psnr_d2=None if plane_squares is None else _decibels(rms(plane_squares), peak),
            hausdorff=self.longest / unit,
            rms_distance=rms(self.squares),
            peak=peak,
        )

    def _default_peak(self, reference: SlabbedCloud) -> float:
        if self.is_voxelised:
            return float(2 ** int(self.high.max()).bit_length() - 1)
        low, high = reference.space.for_search(np.array([self.low, self.high]))
        return float(max(high - low)) / reference.space.unit_factor


class PlaneDistances:
    """The distance from each site to the plane through the nearest of the other cloud.

    The normal of a decoded site is the mean, not scaled to unit length, of those of the reference's sites to which it
    is the nearest. They can lie in any slab, so their moves wait in a spool until all are known. A site that both
    clouds have adds no error, which spares estimating most normals of clouds that barely differ.
    """

    def __init__(self, reference: SlabbedCloud, decoded: SlabbedCloud, spool: Spool) -> None:
        self.reference, self.decoded, self.spool = reference, decoded, spool
        self.backward_squares = 0.0

    def add(self, forward: Matches, backward: Matches) -> None:
        if forward.distances.any():
            self._spool_moves(forward.take(forward.distances > 0).tied(within_margin))
        if backward.distances.any():
            moved = backward.take(backward.distances > 0).tied(within_margin)
            self.backward_squares += moved.site_means(dot(_offsets(moved), self._normals_at(moved)) ** 2).sum()

    def squares(self) -> np.ndarray:
        """The sum of the squared distances in each direction."""
        forward_squares = 0.0
        for number, waiting in sorted(self.spool.bins.items()):
            normals = self._decoded_normals(self.decoded.slab(number), waiting)
            for moves in _in_parts(waiting):
                forward_squares += (dot(moves["offset"], normals[moves["decoded_site"]]) ** 2 / moves["ties"]).sum()
        return np.array([forward_squares, self.backward_squares])

    def _spool_moves(self, moved: Matches) -> None:
        moves = np.empty(len(moved.sites), MOVE)
        moves["decoded_site"], moves["ties"] = moved.other_sites, np.repeat(moved.ties, moved.ties)
        moves["is_nearest"], moves["offset"] = moved.are_tied(exactly), _offsets(moved)
        moves["normal"] = surface_normals(self.reference, moved.slab, moved.sites)
        for number in np.unique(moved.other_slabs).tolist():
            self.spool.add(number, Records(moves), np.flatnonzero(moved.other_slabs == number))

    def _normals_at(self, backward: Matches) -> np.ndarray:
        return backward.gather(lambda slab, sites: surface_normals(self.reference, slab, sites))

    def _decoded_normals(self, slab: Slab, waiting: Bin) -> np.ndarray:
        """Those of the sites that moves end at. The rest are NaN."""
        means = _MeanNormals(slab.site_count, are_oriented=self.reference.has_normals)
        is_end = np.zeros(slab.site_count, bool)
        for moves in _in_parts(waiting):
            is_end[moves["decoded_site"]] = True
            means.add(moves["decoded_site"][moves["is_nearest"]], moves["normal"][moves["is_nearest"]])
        # Two kinds of site take normals from their own nearest: those that the reference has too, as no move stands
        # for that match, and those that were only ever nearly the nearest.
        lacks_own = means.counts == 0
        lacks_own[slab.shared_sites(self.reference.slab(slab.number))[0]] = True
        ends = np.flatnonzero(is_end & lacks_own)
        if len(ends):
            backward = match_sites(slab.only(ends), self.reference).tied(exactly)
            means.add(ends[backward.sites], self._normals_at(backward))
        return means.sums / means.counts[:, None]


class _MeanNormals:
    """Normals that are not oriented would cancel out, so each is first turned to the side of one of them."""

    def __init__(self, sites: int, are_oriented: bool) -> None:
        self.sums, self.counts, self.are_oriented = np.zeros((sites, 3)), np.zeros(sites), are_oriented

    def add(self, sites: np.ndarray, normals: np.ndarray) -> None:
        if not self.are_oriented:
            sides, are_new = self.sums.copy(), self.counts[sites] == 0
            sides[sites[are_new]] = normals[are_new]
            normals = np.where(dot(normals, sides[sites])[:, None] < 0, -normals, normals)
        self.counts += np.bincount(sites, minlength=len(self.counts))
        for axis, values in enumerate(normals.T):
            self.sums[:, axis] += np.bincount(sites, values, len(self.counts))


def is_voxelised(xyz: np.ndarray) -> bool:
    """Whether the positions are whole numbers that a Morton key holds."""
    return bool(np.all((xyz >= 0) & (xyz < 2**MAX_DEPTH) & (xyz == np.rint(xyz))))


def _offsets(matches: Matches) -> np.ndarray:
    return matches.slab.site_xyz[matches.sites] - matches.gather(lambda slab, sites: slab.site_xyz[sites])


def _in_parts(waiting: Bin) -> Iterator[np.ndarray]:
    for start in range(0, len(waiting), SLAB_POINTS):
        yield waiting.part(start, start + SLAB_POINTS).load().points


def _decibels(rms_distance: float, peak: float) -> float | None:
    """None if the reference is a single position, which has no peak."""
    if not rms_distance:
        return math.inf
    return 10 * math.log10(AXES) + 20 * (math.log10(peak) - math.log10(rms_distance)) if peak else None
