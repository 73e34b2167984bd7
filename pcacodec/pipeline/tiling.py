"""How a cloud is divided: a tree of cuts makes compact regions, and a region is usually one tile."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import find_roles
from pcacodec.options import MAX_TILE_POINTS, Options
from pcacodec.pipeline.spool import Batch, Spool

MAX_TILE_BYTES = 2**29
FAR = 256  # a point this many times the bulk's width away would leave no depth in the tree for the bulk


def region_count(points: int, row_size: int, plain_voxels: bool, options: Options) -> int:
    """Threads work across tiles, each cut costs a little compression, and memory follows the tile."""
    worth_two_threads = 400_000 if plain_voxels else 50_000  # remainders and other properties take time too
    by_memory = math.ceil(points * row_size / (MAX_TILE_BYTES // 16))
    if options.tile_points:
        wanted = math.ceil(points / options.tile_points)
    elif options.preset == "best" or options.model == "sparsepcac" or points <= worth_two_threads:
        wanted = math.ceil(points / 2**21)
    else:
        wanted = 2 if points <= 2**21 else 2 * math.ceil(points / 2**20)
    return max(wanted, by_memory, 1)


def tile_limit(row_size: int) -> int:
    """The most points that the format allows in a tile."""
    return min(MAX_TILE_POINTS, MAX_TILE_BYTES // row_size)


class Plan(NamedTuple):
    """n - 1 cuts make regions 0 to n - 1. Region n is for far outliers, and n + 1 for positions that are not finite.

    A node with k regions gives the first k // 2 of them the points below its cut. Cuts are listed in preorder.
    """

    cuts: tuple[tuple[int, float], ...] = ()  # axis and coordinate
    bounds: tuple[float, ...] = ()  # three lows and three highs, outside which a point is far

    @classmethod
    def of(cls, sample: np.ndarray, regions: int) -> "Plan":
        """The plan that divides the (3, n) finite positions of a sample evenly."""
        if not sample.shape[1]:
            return cls()
        low, high = _bulk(sample, 0.05)
        reach = FAR * (high - low).max()
        bounds = np.r_[low - reach, high + reach]
        return cls(tuple(_cut(sample, regions)), tuple(bounds.tolist()) if reach and np.isfinite(bounds).all() else ())

    @property
    def far_region(self) -> int:
        return len(self.cuts) + 1

    @property
    def loose_region(self) -> int:
        return len(self.cuts) + 2

    def distribute(self, chunks: Iterable[np.ndarray], spool: Spool, numbered: bool = False) -> None:
        """Adds each point to its region's bin. Packed colours are unpacked on the way."""
        seen = 0
        for chunk in filter(len, chunks):
            roles = find_roles(chunk.dtype)
            batch = Batch(chunk.view(roles.dtype), np.arange(seen, seen + len(chunk)) if numbered else None)
            for region, picks in self._route([chunk[name] for name in roles.position]):
                spool.add(region, batch, picks)
            seen += len(chunk)

    def _route(self, xyz: list[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Each region's rising rows among these positions."""
        bounds = np.array(self.bounds or [-np.finfo("f8").max] * 3 + [np.finfo("f8").max] * 3)
        xyz = [np.ascontiguousarray(axis) for axis in xyz]
        rows = None
        if not all(bounds[k] <= axis.min() and axis.max() <= bounds[3 + k] for k, axis in enumerate(xyz)):
            finite = np.logical_and.reduce([np.isfinite(axis) for axis in xyz])
            near = inside(xyz, bounds)
            rows = np.flatnonzero(near)
            yield self.far_region, np.flatnonzero(finite & ~near)
            yield self.loose_region, np.flatnonzero(~finite)
        pending = [(0, 0, self.far_region, rows)]
        while pending:
            node, first, regions, rows = pending.pop()
            if regions == 1:
                yield first, np.arange(len(xyz[0])) if rows is None else rows
            elif rows is None or len(rows):
                axis, at = self.cuts[node]
                below = (xyz[axis] if rows is None else xyz[axis][rows]) < np.float64(at)
                for child, side in zip(_children(node, first, regions), (below, ~below), strict=True):
                    pending.append((*child, np.flatnonzero(side) if rows is None else np.compress(side, rows)))

    def regions_in(self, box: np.ndarray) -> set[int]:
        """The regions that may have points between three lows and three highs."""
        found, pending = {self.far_region}, [(0, 0, self.far_region)]
        while pending:
            node, first, regions = pending.pop()
            if regions == 1:
                found.add(first)
                continue
            axis, at = self.cuts[node]
            below, above = _children(node, first, regions)
            pending += [below] * bool(box[axis] < at) + [above] * bool(box[3 + axis] >= at)
        return found


def inside(xyz: list[np.ndarray], box: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce([(axis >= box[k]) & (axis <= box[3 + k]) for k, axis in enumerate(xyz)])


def _children(node: int, first: int, regions: int) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    half = regions // 2
    return (node + 1, first, half), (node + half, first + half, regions - half)


def _bulk(sample: np.ndarray, spared: float) -> tuple[np.ndarray, np.ndarray]:
    ranked, skipped = np.sort(sample, axis=1), int(sample.shape[1] * spared)
    return ranked[:, skipped], ranked[:, -1 - skipped]


def _cut(sample: np.ndarray, regions: int) -> list[tuple[int, float]]:
    if regions == 1 or not sample.shape[1]:
        return [(0, 0.0)] * (regions - 1)
    low, high = _bulk(sample, 0.01)
    axis, half = int(np.argmax(high - low)), regions // 2
    ranked = np.sort(sample[axis])
    share = len(ranked) * half // regions
    slack = len(ranked) // 100
    at = _roundest(float(ranked[max(share - slack, 0)]), float(ranked[min(share + slack, len(ranked) - 1)]))
    below = sample[axis] < at
    return [(axis, at), *_cut(sample[:, below], half), *_cut(sample[:, ~below], regions - half)]


def _roundest(low: float, high: float) -> float:
    """The multiple of the highest power of two in a range: a cut there splits the fewest cells."""
    if not 1e-300 < high - low < 1e300:
        return high
    step = 2.0 ** (math.frexp(high - low)[1] + 8)
    while high // step * step < low:
        step /= 2
    return high // step * step
