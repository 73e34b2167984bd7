"""The coloured points of a pair of clouds, cut into slabs along one axis so that memory need hold only a few."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pcacodec.core.sorting import run_starts
from pcacodec.evaluation.hashes import hash_points
from pcacodec.evaluation.layout import Columns, stack
from pcacodec.evaluation.pair import Pair, Side
from pcacodec.pipeline.spool import Records, Scratch, Spool, open_spool

if TYPE_CHECKING:
    from scipy.spatial import KDTree

SLAB_POINTS = 2**18
SLABS_HELD = 3  # of each cloud: a slab and its two neighbours
FAR = 1e150  # the search takes coordinates to end here, since the squares of larger ones overflow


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
        has_integers = pair.reference.unconverted_sample(pair.colour).dtype.kind != "f"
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

    points: np.ndarray  # records of "xyz", "rgb" and "tag"
    space: Space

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

    @cached_property
    def site_rows(self) -> np.ndarray:
        """One row of each site."""
        return self.by_site[self.site_starts]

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
    def site_xyz(self) -> np.ndarray:
        return self.space.for_search(self.points["xyz"].take(self.site_rows, axis=0))

    @cached_property
    def tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self.site_xyz, balanced_tree=False)

    def has_sites_of(self, other: "Slab") -> bool:
        return np.array_equal(self.keys[self.site_rows], other.keys[other.site_rows])


class SlabbedCloud:
    """The points of a cloud that have a finite position and colour."""

    def __init__(self, pair: Pair, side: Side, tagged: list[str], space: Space, spool: Spool) -> None:
        self.space, self._spool = space, spool
        self._held: dict[int, Slab] = {}  # from the least to the most recently used
        names = pair.position + pair.colour + tagged
        self._no_points = _records(side.columns(side.sampled_records[:0], names), pair, tagged)
        for columns in side.chunks(names):
            batch = Records(_records(columns, pair, tagged))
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

    def _load(self, number: int) -> Slab:
        bins = self._spool.bins
        return Slab(bins[number].load().points if number in bins else self._no_points, self.space)


@contextmanager
def cut_into_slabs(pair: Pair, tagged: list[str]) -> Iterator[tuple[SlabbedCloud, SlabbedCloud]]:
    """The reference and the decoded cloud. A point's tag is a hash of its `tagged` properties."""
    space = Space(pair)
    with open_spool(pair.reference.count, Scratch()) as old, open_spool(pair.decoded.count, Scratch()) as new:
        yield (
            SlabbedCloud(pair, pair.reference, tagged, space, old),
            SlabbedCloud(pair, pair.decoded, tagged, space, new),
        )


def _records(columns: Columns, pair: Pair, tagged: list[str]) -> np.ndarray:
    xyz, rgb = stack(columns, pair.position), stack(columns, pair.colour)
    tags = hash_points(columns[name] for name in tagged) if tagged else np.zeros(len(xyz), np.uint8)
    records = np.empty(len(xyz), [("xyz", xyz.dtype, 3), ("rgb", rgb.dtype, 3), ("tag", tags.dtype)])
    records["xyz"], records["rgb"], records["tag"] = xyz, rgb, tags
    usable = np.logical_and.reduce([np.isfinite(columns[name]) for name in pair.position + pair.colour])
    return records if usable.all() else records[usable]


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
