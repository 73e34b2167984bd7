"""The points of a pair of clouds, cut into slabs along one axis so that memory need hold only a few."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcacodec.core.sorting import run_starts
from pcacodec.evaluation.hashes import hash_points
from pcacodec.evaluation.layout import stack
from pcacodec.evaluation.pair import Pair, Side
from pcacodec.pipeline.spool import Records, Scratch, Spool, open_spool

if TYPE_CHECKING:
    from scipy.spatial import KDTree

SLAB_POINTS = 2**18
SLABS_HELD = 3  # of each cloud: a slab and its two neighbours
FAR = 1e150  # the search takes coordinates to end here, since the squares of larger ones overflow


class Carried(NamedTuple):
    """What the points in the slabs have besides their positions."""

    colour: bool
    normals: bool  # in each cloud that has them
    tagged: list[str]  # the properties of which a point's tag is a hash


class Space:
    """What both clouds share: where the slabs are cut, and how distances and mean colours are taken."""

    def __init__(self, pair: Pair) -> None:
        old, new = (_finite(side.sample(pair.position)) for side in (pair.reference, pair.decoded))
        both = np.concatenate([old, new])
        self.axis = int(np.argmax([len(np.unique(values)) for values in both.T]))
        slabs = math.ceil(max(pair.reference.count, pair.decoded.count) / SLAB_POINTS)
        ranked = np.sort(both[:, self.axis])
        self.cuts = np.unique(ranked[np.arange(1, slabs) * len(ranked) // slabs]) if len(ranked) else ranked
        self.unit_factor = _unit_factor(old)
        self.factors = np.array(pair.survey.aspect) * self.unit_factor
        self.resolution = max(_resolution(side, pair.position) for side in (pair.reference, pair.decoded))
        # pc_error works on integers, so where colours are whole numbers, their means are too.
        has_integers = bool(pair.colour) and pair.reference.unconverted_sample(pair.colour).dtype.kind != "f"
        self.whole_colours = has_integers and not (pair.decoded.sample(pair.colour) % 1).any()

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def for_search(self, xyz: np.ndarray) -> np.ndarray:
        """Positions with one unit on all three axes, and of a size at which distances can be squared."""
        return np.clip(xyz * self.factors, -FAR, FAR)

    @cached_property
    def search_cuts(self) -> np.ndarray:
        return self.for_search(self.cuts[:, None])[:, self.axis]


@dataclass
class Slab:
    """Some points of a cloud, in its order. A site is a position with one or more points."""

    points: np.ndarray  # records of "xyz", and of what is carried: "rgb" and "tag", and "normal"
    space: Space
    number: int

    @cached_property
    def keys(self) -> np.ndarray:
        """A hash of each point's position."""
        return hash_points((self.points["xyz"] + 0).T)  # adding zero turns -0.0 into 0.0

    @cached_property
    def by_site(self) -> np.ndarray:
        """The rows, sorted so that those of a site lie together. Clouds with the same sites list them alike."""
        return np.argsort(self.keys)

    @cached_property
    def site_starts(self) -> np.ndarray:
        """Where in `by_site` each site begins."""
        return np.flatnonzero(run_starts(self.keys[self.by_site]))

    @property
    def site_count(self) -> int:
        return len(self.site_starts)

    @cached_property
    def site_rows(self) -> np.ndarray:
        """One row of each site."""
        return self.by_site[self.site_starts]

    @cached_property
    def site_keys(self) -> np.ndarray:
        return self.keys[self.site_rows]

    @cached_property
    def site_sizes(self) -> np.ndarray:
        return np.diff(self.site_starts, append=len(self.points))

    @cached_property
    def site_colours(self) -> np.ndarray:
        """The mean colour at each site, in the reference's units."""
        colours = self.points["rgb"].take(self.by_site, axis=0)
        if len(self.site_starts) == len(colours):
            return colours
        means = np.add.reduceat(colours, self.site_starts, dtype=np.float64) / self.site_sizes[:, None]
        return np.floor(means) if self.space.whole_colours else means

    @cached_property
    def site_normals(self) -> np.ndarray:
        """That of each site's first point, as in pc_error, at unit length. NaN where it is zero or missing."""
        if "normal" not in (self.points.dtype.names or ()):
            return np.broadcast_to(np.nan, (self.site_count, 3))
        normals = self.points["normal"][np.minimum.reduceat(self.by_site, self.site_starts)].astype(np.float64)
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        return normals / np.where(np.isfinite(lengths), lengths, np.nan)

    @cached_property
    def estimated_normals(self) -> np.ndarray:
        """Room for those that `surface_normals` has worked out. The rest are NaN."""
        return np.full((self.site_count, 3), np.nan, np.float32)

    @cached_property
    def site_xyz(self) -> np.ndarray:
        return self.space.for_search(self.points["xyz"].take(self.site_rows, axis=0))

    @cached_property
    def site_resolutions(self) -> np.ndarray:
        """How finely the clouds' types hold a position there."""
        return self.space.resolution * np.abs(self.site_xyz).max(axis=1)

    @cached_property
    def tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self.site_xyz, balanced_tree=False)

    def only(self, sites: np.ndarray) -> "Slab":
        """A slab of one point for each of these rising sites, which it lists in the same order."""
        return Slab(self.points[self.site_rows[sites]], self.space, self.number)

    def in_space_order(self, sites: np.ndarray) -> np.ndarray:
        """A tree answers twice as fast if each question is close to the one before."""
        is_wanted = np.zeros(self.site_count, bool)
        is_wanted[sites] = True
        return self.tree.indices[is_wanted[self.tree.indices]]

    def shared_sites(self, other: "Slab") -> tuple[np.ndarray, np.ndarray]:
        """The sites that both slabs have, as each numbers them."""
        places = np.searchsorted(other.site_keys, self.site_keys)
        sites = np.flatnonzero(places < other.site_count)
        sites = sites[other.site_keys[places[sites]] == self.site_keys[sites]]
        return sites, places[sites]

    def has_sites_of(self, other: "Slab") -> bool:
        return np.array_equal(self.site_keys, other.site_keys)


class SlabbedCloud:
    """The points of a cloud that have a finite position, and a finite colour if that is carried."""

    def __init__(self, pair: Pair, side: Side, carried: Carried, space: Space, spool: Spool) -> None:
        self.space, self._spool = space, spool
        self.has_normals = carried.normals and side.has_normals
        self.lost_to_colour = False  # a point was left out only for its colour
        self._held: dict[int, Slab] = {}  # from the least to the most recently used
        self._no_points = self._usable_points(pair, side, carried, side.sampled_records[:0])
        for records in side.cloud.chunks:
            batch = Records(self._usable_points(pair, side, carried, records))
            numbers = np.searchsorted(space.cuts, batch.points["xyz"][:, space.axis], side="right")
            # numpy sorts 16-bit integers by radix, which is much quicker.
            by_slab = np.argsort(numbers.astype(np.min_scalar_type(len(space))), kind="stable")
            ends = np.cumsum(np.bincount(numbers, minlength=len(space)))
            for number, picks in enumerate(np.split(by_slab, ends[:-1])):
                spool.add(number, batch, picks)

    def __len__(self) -> int:
        return sum(map(len, self._spool.bins.values()))

    def slab(self, number: int) -> Slab:
        self._held[number] = self._held.pop(number) if number in self._held else self._load(number)
        if len(self._held) > SLABS_HELD:
            del self._held[next(iter(self._held))]
        return self._held[number]

    def slabs_in_reach(
        self, xyz: np.ndarray, number: int, reach: Callable[[], np.ndarray]
    ) -> Iterator[tuple[Slab, np.ndarray]]:
        """For positions in the slab with this `number`: each slab to search, outwards, and the rows to search it for.

        `reach` tells how far each position must still look, which shrinks as the search goes on.
        """
        if number in self._spool.bins:
            yield self.slab(number), np.arange(len(xyz))
        cuts = self.space.search_cuts
        slabs_below = [(each, cuts[each]) for each in reversed(range(number))]
        slabs_above = [(each, cuts[each - 1]) for each in range(number + 1, len(self.space))]
        for outwards in (slabs_below, slabs_above):
            for neighbour, near_face in outwards:
                rows = np.flatnonzero(np.abs(xyz[:, self.space.axis] - near_face) <= reach())
                if not len(rows):
                    break
                if neighbour in self._spool.bins:
                    yield self.slab(neighbour), rows

    def _load(self, number: int) -> Slab:
        bins = self._spool.bins
        return Slab(bins[number].load().points if number in bins else self._no_points, self.space, number)

    def _usable_points(self, pair: Pair, side: Side, carried: Carried, records: np.ndarray) -> np.ndarray:
        colour, tagged = (pair.colour, carried.tagged) if carried.colour else ([], [])
        columns = side.columns(records, pair.position + colour + tagged)
        fields = {"xyz": stack(columns, pair.position)}
        if colour:
            fields["rgb"] = stack(columns, colour)
            fields["tag"] = hash_points(columns[name] for name in tagged) if tagged else np.zeros(len(records), "u1")
        if self.has_normals:
            fields["normal"] = side.normals(records)
        points = np.empty(len(records), [(name, values.dtype, values.shape[1:]) for name, values in fields.items()])
        for name, values in fields.items():
            points[name] = values
        placed = np.logical_and.reduce([np.isfinite(columns[name]) for name in pair.position])
        usable = np.logical_and.reduce([placed, *(np.isfinite(columns[name]) for name in colour)])
        self.lost_to_colour |= not np.array_equal(placed, usable)
        return points if usable.all() else points[usable]


@contextmanager
def cut_into_slabs(pair: Pair, carried: Carried) -> Iterator[tuple[SlabbedCloud, SlabbedCloud]]:
    """The reference and the decoded cloud."""
    space = Space(pair)
    with open_spool(pair.reference.count, Scratch()) as old, open_spool(pair.decoded.count, Scratch()) as new:
        yield (
            SlabbedCloud(pair, pair.reference, carried, space, old),
            SlabbedCloud(pair, pair.decoded, carried, space, new),
        )


def _finite(xyz: np.ndarray) -> np.ndarray:
    return xyz[np.isfinite(xyz).all(axis=1)].astype(np.float64)


def _unit_factor(xyz: np.ndarray) -> float:
    """A power of two, which rounds nothing, that brings the usual coordinate near 1."""
    sizes = np.abs(xyz[xyz != 0])
    exponent = math.frexp(np.quantile(sizes, 0.5, method="lower"))[1] if len(sizes) else 0
    return 2.0 ** -max(exponent, np.finfo(np.float64).minexp)


def _resolution(side: Side, position: list[str]) -> float:
    """The relative error with which the cloud's type holds a coordinate. Whole numbers are taken to be exact."""
    xyz = side.unconverted_sample(position)
    is_rounded = xyz.dtype.kind == "f" and (_finite(xyz) % 1).any()
    return float(np.finfo(xyz.dtype if is_rounded else np.float64).eps)
