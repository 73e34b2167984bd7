"""How a stream divides space. Zones keep distant groups of points apart, and cuts divide a zone into regions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcacodec.stream.limits import MAX_ZONES
from pcacodec.stream.wire import Reader, Writer, check

LARGEST = float(np.finfo(np.float64).max)


class Box(NamedTuple):
    """Both corners are inside. The default holds every finite position."""

    low: Sequence[float] = (-LARGEST,) * 3
    high: Sequence[float] = (LARGEST,) * 3

    def holds(self, xyz: Sequence[np.ndarray]) -> np.ndarray:
        """A mask of the positions inside, given a column for each axis."""
        sides = zip(xyz, np.array(self.low), np.array(self.high), strict=True)
        return np.logical_and.reduce([(axis >= low) & (axis <= high) for axis, low, high in sides])

    def holds_all(self, xyz: Sequence[np.ndarray]) -> bool:
        return bool(self.holds([np.array([axis.min(), axis.max()]) for axis in xyz]).all())

    def meets(self, other: "Box") -> bool:
        return bool(np.all(np.maximum(self.low, other.low) <= np.minimum(self.high, other.high)))


class Cut(NamedTuple):
    axis: int
    at: float


class _Branch(NamedTuple):
    """A node in a zone's tree of cuts, and the run of regions under it."""

    cut: int
    first_region: int
    regions: int

    def children(self) -> tuple["_Branch", "_Branch"]:
        """The branches below and above the cut."""
        half = self.regions // 2
        below = _Branch(self.cut + 1, self.first_region, half)
        return below, _Branch(self.cut + half, self.first_region + half, self.regions - half)


class Zone(NamedTuple):
    """n - 1 cuts, in preorder, make n regions. Of a branch's k regions, the first k // 2 lie below its cut."""

    box: Box = Box()
    cuts: tuple[Cut, ...] = ()

    def route(
        self, xyz: Sequence[np.ndarray], rows: np.ndarray | None, first: int, margins: Sequence[float]
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Divides rising rows, or all if `rows` is None, among the regions, which are numbered from `first`."""
        pending = [(_Branch(0, first, len(self.cuts) + 1), rows)]
        while pending:
            branch, rows = pending.pop()
            if branch.regions == 1:
                yield branch.first_region, np.arange(len(xyz[0])) if rows is None else rows
            elif rows is None or len(rows):
                axis, at = self.cuts[branch.cut]
                values, margin = xyz[axis] if rows is None else xyz[axis][rows], np.float64(margins[axis])
                below = values < at + margin
                sides = below, values >= at - margin if margin else ~below
                for child, side in zip(branch.children(), sides, strict=True):
                    pending.append((child, np.flatnonzero(side) if rows is None else np.compress(side, rows)))

    def regions_meeting(self, box: Box, first: int) -> Iterator[int]:
        pending = [_Branch(0, first, len(self.cuts) + 1)] if self.box.meets(box) else []
        while pending:
            branch = pending.pop()
            if branch.regions == 1:
                yield branch.first_region
                continue
            axis, at = self.cuts[branch.cut]
            below, above = branch.children()
            if box.low[axis] < at:
                pending.append(below)
            if box.high[axis] >= at:
                pending.append(above)

    def write(self, out: Writer) -> None:
        out.uint(len(self.cuts))
        for axis, at in self.cuts:
            out.uint(axis)
            out.f64(at)
        out.uint(self.box != Box())
        if self.box != Box():
            out.f64(*self.box.low, *self.box.high)

    @classmethod
    def read(cls, source: Reader) -> "Zone":
        cuts = tuple(Cut(source.uint(2), source.f64()) for _ in range(source.uint(source.left)))
        corners = [(source.f64(), source.f64(), source.f64()) for _ in range(2 * source.uint(1))]
        return cls(Box(*corners), cuts)


class Regions(NamedTuple):
    """A position belongs to the first zone whose box holds it. The regions are numbered through all zones."""

    zones: tuple[Zone, ...] = (Zone(),)

    @property
    def loose(self) -> int:
        """The last region, for positions that are NaN or infinite and so in no zone."""
        return sum(len(zone.cuts) + 1 for zone in self.zones)

    def numbered_zones(self) -> Iterator[tuple[int, Zone]]:
        """Each zone, after the number of its first region."""
        first = 0
        for zone in self.zones:
            yield first, zone
            first += len(zone.cuts) + 1

    def route(
        self, xyz: Sequence[np.ndarray], margins: Sequence[float] = (0, 0, 0)
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Regions, each with the rising rows of the positions in it, or within the axes' margins of its cuts."""
        if self.zones[0].box.holds_all(xyz):  # the usual case needs no masks
            yield from self.zones[0].route(xyz, None, 0, margins)
            return
        left = np.ones(len(xyz[0]), bool)
        for first, zone in self.numbered_zones():
            inside = left & zone.box.holds(xyz)
            yield from zone.route(xyz, np.flatnonzero(inside), first, margins)
            left &= ~inside
        yield self.loose, np.flatnonzero(left)

    def meeting(self, box: Box) -> set[int]:
        """The regions that may have points in the box."""
        return {region for first, zone in self.numbered_zones() for region in zone.regions_meeting(box, first)}

    def write(self, out: Writer) -> None:
        out.uint(len(self.zones))
        for zone in self.zones:
            zone.write(out)

    @classmethod
    def read(cls, source: Reader) -> "Regions":
        zones = tuple(Zone.read(source) for _ in range(source.uint(MAX_ZONES)))
        check(zones, "it has no zone")
        return cls(zones)
