"""The colour that one cloud has at the sites of another: that of its nearest site, or the mean of the equally near."""

import numpy as np

from pcacodec.evaluation.slabs import Slab, SlabbedCloud

MOST_TIES = 30  # as in pc_error
QUERY_POINTS = 2**14
# Two distances are equal if the rounding of the coordinates explains their difference. pc_error has a fixed margin
# instead, which suits voxels but makes all neighbours equally near in a cloud in degrees.
ROUNDING_ULPS = 4
WIDEST_TIE = 1e-3  # of the distance, however coarse the coordinates are


def nearest_colours(slab: Slab, number: int, other: SlabbedCloud) -> np.ndarray:
    """For each site of a cloud's slab with this `number`, the colour there of the `other` cloud, which is not empty."""
    if slab.has_sites_of(other.slab(number)):
        return other.slab(number).site_colours
    space, search = other.space, _Search(slab)
    search.look_in(other.slab(number), np.arange(len(slab.site_rows)))
    along_axis = slab.site_xyz[:, space.axis]
    slabs_below = [(each, space.search_cuts[each]) for each in reversed(range(number))]
    slabs_above = [(each, space.search_cuts[each - 1]) for each in range(number + 1, len(space))]
    for outwards in (slabs_below, slabs_above):
        for neighbour, near_face in outwards:
            within_reach = np.flatnonzero(np.abs(along_axis - near_face) < search.reach())
            if not len(within_reach):
                break
            search.look_in(other.slab(neighbour), within_reach)
    means = search.colour_sums / search.ties[:, None]
    return np.floor(means + 0.5) if space.whole_colours else means


class _Search:
    """The nearest sites found so far, for each site of a slab."""

    def __init__(self, slab: Slab) -> None:
        self.xyz = slab.site_xyz
        self.rounding = ROUNDING_ULPS * slab.space.resolution * np.abs(self.xyz).max(axis=1)
        self.distances = np.full(len(self.xyz), np.inf)
        self.colour_sums = np.zeros((len(self.xyz), 3))
        self.ties = np.zeros(len(self.xyz))

    def reach(self) -> np.ndarray:
        """The distance below which a site may still count."""
        return self.distances * (1 + 2 * WIDEST_TIE)

    def look_in(self, slab: Slab, rows: np.ndarray) -> None:
        if not len(slab.points):
            return
        for start in range(0, len(rows), QUERY_POINTS):
            self._query(slab, rows[start : start + QUERY_POINTS], neighbours=2)

    def _query(self, slab: Slab, rows: np.ndarray, neighbours: int) -> None:
        most = min(MOST_TIES, slab.tree.n)
        distances, found = slab.tree.query(self.xyz[rows], range(1, min(neighbours, most) + 1))
        nearest = np.minimum(distances[:, 0], self.distances[rows])
        limits = nearest + np.minimum(self.rounding[rows], WIDEST_TIE * nearest)
        tied = distances <= limits[:, None]
        if neighbours < most and (may_have_more := tied[:, -1]).any():
            self._query(slab, rows[may_have_more], 4 * neighbours)
            rows, nearest, limits, tied, found = (each[~may_have_more] for each in (rows, nearest, limits, tied, found))
        beaten = rows[self.distances[rows] > limits]
        self.colour_sums[beaten], self.ties[beaten] = 0, 0
        self.colour_sums[rows] += np.einsum("nk,nkc->nc", tied, slab.site_colours[found], dtype=np.float64)
        self.ties[rows] += tied.sum(axis=1)
        self.distances[rows] = nearest
