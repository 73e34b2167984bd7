"""For each site of one cloud, the nearest site of another, or all that are equally near."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcacodec.core.sorting import run_starts
from pcacodec.evaluation.slabs import Slab, SlabbedCloud

MOST_TIES = 30  # as in pc_error
QUERY_POINTS = 2**14
ROUNDING_ULPS = 4
WIDEST_ROUNDING = 1e-3  # of the distance, however coarse the coordinates are
PC_ERROR_MARGIN = 1e-4  # in the cloud's unit; pc_error adds its square to that of the least distance
WIDEST_MARGIN = 0.1  # of the distance, lest all neighbours be equally near in a cloud in a large unit

# From some sites of a slab and their least distances, the greatest distances that count as equal to those.
TieRule = Callable[[Slab, np.ndarray, np.ndarray], np.ndarray]


def within_rounding(slab: Slab, sites: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Distances are equal if the rounding of the coordinates explains their difference. The unit plays no part."""
    return least + np.minimum(ROUNDING_ULPS * slab.site_resolutions[sites], WIDEST_ROUNDING * least)


def within_margin(slab: Slab, _sites: np.ndarray, least: np.ndarray) -> np.ndarray:
    """pc_error's rule for the errors that it averages."""
    return np.minimum(np.hypot(least, PC_ERROR_MARGIN * slab.space.unit_factor), (1 + WIDEST_MARGIN) * least)


def exactly(_slab: Slab, _sites: np.ndarray, least: np.ndarray) -> np.ndarray:
    """pc_error's rule for the normals that it averages."""
    return least


@dataclass
class Matches:
    """The sites of a slab, each with its nearest sites in the `other` cloud. The arrays have a row for each match."""

    slab: Slab
    other: SlabbedCloud
    sites: np.ndarray  # rising
    other_slabs: np.ndarray
    other_sites: np.ndarray
    distances: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        """Each site's first match."""
        return np.flatnonzero(run_starts(self.sites))

    @cached_property
    def ties(self) -> np.ndarray:
        """The number of each site's matches."""
        return np.diff(self.starts, append=len(self.sites))

    @property
    def has_ties(self) -> bool:
        return len(self.sites) > len(self.starts)

    @cached_property
    def least_distances(self) -> np.ndarray:
        return np.minimum.reduceat(self.distances, self.starts)

    def are_tied(self, rule: TieRule) -> np.ndarray:
        """Whether each match is as near as its site's nearest."""
        return self.distances <= rule(self.slab, self.sites, np.repeat(self.least_distances, self.ties))

    def tied(self, rule: TieRule) -> "Matches":
        return self.take(self.are_tied(rule)) if self.has_ties else self

    def take(self, rows: np.ndarray) -> "Matches":
        arrays = self.sites, self.other_slabs, self.other_sites, self.distances
        return Matches(self.slab, self.other, *(array[rows] for array in arrays))

    def gather(self, vectors_at: Callable[[Slab, np.ndarray], np.ndarray]) -> np.ndarray:
        """For each match, the three numbers that `vectors_at` gives for a slab of the other cloud and a site of it."""
        if len(self.sites) and not np.ptp(self.other_slabs):
            return vectors_at(self.other.slab(int(self.other_slabs[0])), self.other_sites)
        vectors = np.empty((len(self.sites), 3))
        for number in np.unique(self.other_slabs).tolist():
            rows = self.other_slabs == number
            vectors[rows] = vectors_at(self.other.slab(number), self.other_sites[rows])
        return vectors

    def site_means(self, values: np.ndarray) -> np.ndarray:
        """From a value for each match, the mean for each site."""
        return (np.add.reduceat(values, self.starts, dtype=np.float64).T / self.ties).T


def match_sites(slab: Slab, other: SlabbedCloud) -> Matches:
    """The matches that tie by any rule. The `other` cloud is not empty."""
    if not slab.site_count or slab.has_sites_of(other.slab(slab.number)):
        sites = np.arange(slab.site_count)
        return Matches(slab, other, sites, np.full(len(sites), slab.number, np.int32), sites, np.zeros(len(sites)))
    return _Search(slab, other).run()


class _Search:
    """The nearest sites found so far, for each site of a slab."""

    def __init__(self, slab: Slab, other: SlabbedCloud) -> None:
        self.slab, self.other, self.xyz = slab, other, slab.site_xyz
        self.least = np.full(len(self.xyz), np.inf)  # each site's distance
        self.found: list[tuple[np.ndarray, ...]] = []  # pieces of the arrays of `Matches`

    def run(self) -> Matches:
        self._match_shared_sites()
        sites = self.slab.in_space_order(np.flatnonzero(self.least))
        for slab, rows in self.other.slabs_in_reach(self.xyz[sites], self.slab.number, lambda: self._limits(sites)):
            for start in range(0, len(rows), QUERY_POINTS):
                self._query(slab, sites[rows[start : start + QUERY_POINTS]], neighbours=2)
            self._drop_beaten()
        matches = Matches(self.slab, self.other, *self.found[0])
        return matches.take(np.argsort(matches.sites, kind="stable"))

    def _match_shared_sites(self) -> None:
        twin = self.other.slab(self.slab.number)
        sites, found = self.slab.shared_sites(twin)
        self.least[sites] = 0
        self._record(sites, twin, found, self.least[sites])

    def _limits(self, sites: np.ndarray) -> np.ndarray:
        least = self.least[sites]
        return np.maximum(within_rounding(self.slab, sites, least), within_margin(self.slab, sites, least))

    def _query(self, slab: Slab, sites: np.ndarray, neighbours: int) -> None:
        most = min(MOST_TIES, slab.site_count)
        distances, found = slab.tree.query(self.xyz[sites], range(1, min(neighbours, most) + 1))
        self.least[sites] = np.minimum(distances[:, 0], self.least[sites])
        tied = distances <= self._limits(sites)[:, None]
        if neighbours < most and len(may_have_more := np.flatnonzero(tied[:, -1])):
            self._query(slab, sites[may_have_more], 4 * neighbours)
            tied[may_have_more] = False
        self._record(np.repeat(sites, tied.sum(axis=1)), slab, found[tied], distances[tied])

    def _record(self, sites: np.ndarray, slab: Slab, found: np.ndarray, distances: np.ndarray) -> None:
        self.found.append((sites, np.full(len(sites), slab.number, np.int32), found, distances))

    def _drop_beaten(self) -> None:
        """Joins the pieces, without the matches that a later slab has bettered."""
        sites, slabs, found, distances = map(np.concatenate, zip(*self.found, strict=True))
        kept = distances <= self._limits(sites)
        self.found = [(sites[kept], slabs[kept], found[kept], distances[kept])]
