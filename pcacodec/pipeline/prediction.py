"""What leads from one frame of a sequence to the next: the tiles' pasts, and the choices that keep them useful."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcacodec.columns.lattice import Affine, Decimal
from pcacodec.options import DEFAULT_RATE
from pcacodec.pipeline.coders import Tracks
from pcacodec.stream.header import Header, TileEntry
from pcacodec.stream.regions import Regions

if TYPE_CHECKING:
    from pcacodec.pipeline.visual.resolution import Curve

MAX_PREDICTED_TILES, MAX_PREDICTED_POINTS = 64, 2**23  # of a frame. The format fixes these two.
MOST_IMBALANCE = 1.5  # times the points that a frame's own regions would put in their fullest
MOST_STEP_CHANGE = 0.15  # of the step that a frame would take by itself
MOST_BUSYNESS_CHANGE = 0.5  # of its colour, which sets the width of its cells
COMPARED_CELL = 4

Place = tuple[int, int]  # a tile's region, and how many tiles of that region come before it


class FramePast(NamedTuple):
    """The tracks of a frame's tiles, once they are coded. The default is what a group starts with."""

    regions: Regions | None = None
    tracks: Mapping[Place, Tracks | None] = {}

    def tracks_for(self, regions: Regions, tiles: list[TileEntry], source_points: int) -> list[Tracks | None]:
        """What each tile of the next frame is predicted from. A frame that is too large to hold is coded alone."""
        if len(tiles) > MAX_PREDICTED_TILES or source_points > MAX_PREDICTED_POINTS:
            return [None] * len(tiles)
        earlier = self.tracks if regions == self.regions else {}
        return [earlier.get(place) or Tracks() for place in _places(tiles)]

    def after(self, header: Header, tracks: list[Tracks | None]) -> "FramePast":
        """Once that frame is coded. An empty one changes nothing."""
        if not header.tiles:
            return self
        return FramePast(header.regions, dict(zip(_places(header.tiles), tracks, strict=True)))


class Plan(NamedTuple):
    """The encoder's choices that frames must share, if one is to be predicted from another."""

    regions: Regions
    curve: "Curve | None"  # which sets a visual frame's voxels and cells
    position_types: list[np.dtype]


class Continuity(NamedTuple):
    """What the encoder of a frame hands to that of the next."""

    past: FramePast = FramePast()
    plan: Plan | None = None

    def after(self, header: Header, tracks: list[Tracks | None], plan: Plan) -> "Continuity":
        return Continuity(self.past.after(header, tracks), plan) if header.tiles else self

    def plan_for(self, own: Plan, sample: np.ndarray) -> Plan:
        """As much of the last frame's plan as fits the next, which has its `own` plan and a (3, n) sample."""
        earlier = self.plan
        if earlier is None or not sample.size or earlier.position_types != own.position_types:
            return own
        regions = earlier.regions if _regions_fit(earlier.regions, own.regions, sample) else own.regions
        curve = earlier.curve if earlier.curve and own.curve and _curve_fits(earlier.curve, own.curve) else own.curve
        return Plan(regions, curve, own.position_types)


def _places(tiles: list[TileEntry]) -> list[Place]:
    seen: Counter[int] = Counter()
    places = []
    for tile in tiles:
        places.append((tile.region, seen[tile.region]))
        seen[tile.region] += 1
    return places


def _regions_fit(earlier: Regions, own: Regions, sample: np.ndarray) -> bool:
    def fullest(regions: Regions) -> int:
        return max(len(rows) for _, rows in regions.route(list(sample)))

    return len(earlier.zones) == len(own.zones) and fullest(earlier) <= MOST_IMBALANCE * fullest(own)


def _curve_fits(earlier: "Curve", own: "Curve") -> bool:
    """Whether the two differ only as much as two measurements of one kind of cloud do."""
    old, new = (curve.resolution(DEFAULT_RATE, COMPARED_CELL) for curve in (earlier, own))
    are_alike = all(map(_are_alike, old.lattices, new.lattices))
    is_as_busy = abs(earlier.busyness - own.busyness) <= MOST_BUSYNESS_CHANGE
    is_as_fine = old.cell_width == new.cell_width and abs(old.step / new.step - 1) <= MOST_STEP_CHANGE
    return are_alike and is_as_busy and is_as_fine


def _are_alike(earlier: Decimal | Affine, own: Decimal | Affine) -> bool:
    """A lattice that does not go through zero follows its frame's own grid or plane, and is not to be replaced."""
    offsets = [lattice.offset if isinstance(lattice, Affine) else lattice.phase for lattice in (earlier, own)]
    return earlier == own or (not any(offsets) and abs(earlier.spacing / own.spacing - 1) <= MOST_STEP_CHANGE)
