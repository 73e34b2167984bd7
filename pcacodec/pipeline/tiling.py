"""The encoder's choice of regions. A region is usually one tile."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pcacodec.cloud import Roles
from pcacodec.options import Options
from pcacodec.pipeline.bulk import FAR, bulk_ends, densest_group, distinct_rows, least_group
from pcacodec.pipeline.rounding import Rounding
from pcacodec.pipeline.spool import Bin, Records, Spool
from pcacodec.stream.header import TileEntry
from pcacodec.stream.limits import MAX_TILE_BYTES
from pcacodec.stream.regions import Box, Cut, Regions, Zone

# From these many points, a second thread is worth what a cut costs. Remainders and other properties take time too.
# A visual stream is spared the cut, since at its rates the colour would show a seam there.
TWO_TILES_OF_VOXELS, TWO_TILES = 400_000, 50_000
LARGE_TILE, USUAL_TILE = 2**21, 2**19  # points
USUAL_TILE_BYTES = MAX_TILE_BYTES // 16

MOST_GROUPS = 16
CUT_SLACK = 0.01  # the share of the points by which a cut may miss the middle, to fall on a round coordinate


def region_count(points: int, record_size: int, plain_voxels: bool, options: Options) -> int:
    """Threads work across tiles, each cut costs a little compression, and memory follows the tile."""
    if options.tile_points:
        wanted = math.ceil(points / options.tile_points)
    elif options.preset == "best" or options.uses_torch:
        wanted = math.ceil(points / LARGE_TILE)
    elif points <= (LARGE_TILE if options.visual else TWO_TILES_OF_VOXELS if plain_voxels else TWO_TILES):
        wanted = 1
    else:
        wanted = 2 if points <= LARGE_TILE else 2 * math.ceil(points / (2 * USUAL_TILE))
    return max(wanted, math.ceil(points * record_size / USUAL_TILE_BYTES), 1)


def plan_regions(sample: np.ndarray, units: np.ndarray, count: int) -> Regions:
    """About `count` regions that divide a sample of (3, n) finite positions evenly, with far groups kept apart."""
    zones, left = [], sample
    for box in [*_find_groups(sample.T, units), Box()]:
        inside = box.holds(list(left))
        share = np.count_nonzero(inside) / max(sample.shape[1], 1)
        zones.append(Zone(box, tuple(_cut(left[:, inside], units, max(round(share * count), 1)))))
        left = left[:, ~inside]
    return Regions(tuple(zones))


def main_group(regions: Regions, sample: np.ndarray) -> np.ndarray:
    """The distinct (3, n) positions of a sample in the zone that has most of them."""
    left, groups = sample[:, distinct_rows(sample.T)], []
    for zone in regions.zones:
        inside = zone.box.holds(list(left))
        groups.append(left[:, inside])
        left = left[:, ~inside]
    return max(groups, key=np.size)


def distribute(chunks: Iterable[np.ndarray], roles: Roles, regions: Regions, spool: Spool, numbered: bool) -> None:
    """Adds each point to its region's bin, with its row in the input if it is to be `numbered`."""
    seen = 0
    for chunk in filter(len, chunks):
        records = Records(chunk.view(roles.dtype), np.arange(seen, seen + len(chunk)) if numbered else None)
        for region, picks in regions.route([np.ascontiguousarray(chunk[name]) for name in roles.position]):
            spool.add(region, records, picks)
        seen += len(chunk)


def distribute_to_resample(
    chunks: Iterable[np.ndarray],
    roles: Roles,
    regions: Regions,
    spool: Spool,
    rounding: Rounding,
    margins: Sequence[float],
) -> dict[int, Bin]:
    """Adds each point, as it is, to the bin of the region that it will be rounded into.

    Returns each region's bin of the points that lie beyond it, but within the margins.
    """
    beyond = Spool(spool.disk)
    for chunk in filter(len, chunks):
        records = Records(chunk.view(roles.dtype))
        has_cuts = any(zone.cuts for zone in regions.zones)
        xyz = rounding.positions(chunk) if has_cuts else [np.ascontiguousarray(chunk[name]) for name in roles.position]
        homes = np.empty(len(chunk), np.int32)
        for region, picks in regions.route(xyz):
            spool.add(region, records, picks)
            homes[picks] = region
        for region, picks in regions.route(xyz, margins) if has_cuts and any(margins) else ():
            beyond.add(region, records, picks[homes[picks] != region])
    return beyond.bins


def without_needless_box(regions: Regions, used: set[int]) -> Regions:
    """If all finite positions lie in the first zone, as they mostly do, the header need not hold its box."""
    first, *others = regions.zones
    if any(len(first.cuts) < region < regions.loose for region in used):
        return regions
    return Regions((first._replace(box=Box()), *others))


def list_tiles(spool: Spool, most_points: int) -> list[TileEntry]:
    """A region that cuts could not thin out, such as a heap of duplicates, becomes several tiles."""
    tiles = []
    for region, points in sorted(spool.bins.items()):
        count, parts = len(points), math.ceil(len(points) / most_points)
        tiles += [TileEntry(region, count * (k + 1) // parts - count * k // parts) for k in range(parts)]
    return tiles


def _find_groups(xyz: np.ndarray, units: np.ndarray) -> list[Box]:
    """Boxes around the groups of (n, 3) positions that are tiny beside the distances between them."""
    left = xyz[distinct_rows(xyz)]
    boxes: list[Box] = []
    least = least_group(len(left))
    while len(left) > 1 and len(boxes) < MOST_GROUPS:
        group, clearance = densest_group(left * units, least)
        low, high = bulk_ends(left[group].T)
        reach = min(FAR * np.max((high - low) * units), clearance) / units
        box = Box(tuple((low - reach).tolist()), tuple((high + reach).tolist()))
        if not (reach.all() and np.isfinite(box).all()):
            break
        boxes.append(box)
        left = left[~box.holds(list(left.T))]
        if len(left) < least:
            break
    return boxes


def _cut(sample: np.ndarray, units: np.ndarray, regions: int) -> list[Cut]:
    """Cuts across the longest axis, again and again, so that the regions share the points evenly."""
    count = sample.shape[1]
    if regions == 1 or not count:
        return [Cut(0, 0.0)] * (regions - 1)
    low, high = bulk_ends(sample, CUT_SLACK)
    axis, half = int(np.argmax((high - low) * units)), regions // 2
    ranked, middle, slack = np.sort(sample[axis]), count * half // regions, int(count * CUT_SLACK)
    at = _roundest(float(ranked[max(middle - slack, 0)]), float(ranked[min(middle + slack, count - 1)]))
    below = sample[axis] < at
    return [Cut(axis, at), *_cut(sample[:, below], units, half), *_cut(sample[:, ~below], units, regions - half)]


def _roundest(low: float, high: float) -> float:
    """The multiple of the highest power of two in a range: a cut there splits the fewest cells."""
    if not 1e-300 < high - low < 1e300:
        return high
    step = 2.0 ** (math.frexp(high - low)[1] + 8)
    while high // step * step < low:
        step /= 2
    return high // step * step
