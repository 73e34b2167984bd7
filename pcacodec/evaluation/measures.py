"""One walk through the slabs of a pair, which takes all the measures that compare nearest sites."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pcacodec.errors import InputError, OptionError
from pcacodec.evaluation.changes import Changes
from pcacodec.evaluation.distances import UNMOVED, Distances, PlaneDistances, PointDistances
from pcacodec.evaluation.nearest import Matches, match_sites
from pcacodec.evaluation.normals import NormalError, NormalErrors
from pcacodec.evaluation.pair import Pair
from pcacodec.evaluation.psnr import PERFECT, ColourErrors, Psnr
from pcacodec.evaluation.render import Picture
from pcacodec.evaluation.slabs import Carried, SlabbedCloud, cut_into_slabs
from pcacodec.pipeline.spool import Scratch, open_spool


@dataclass(frozen=True)
class Request:
    peak: float | None = None  # of D1 and D2, in place of the reference's own
    picture: Picture | None = None
    with_d2: bool = True  # estimating normals takes longer than all else

    def __post_init__(self) -> None:
        if self.peak is not None and not 0 < self.peak < math.inf:
            raise OptionError("`peak` must be a number above 0")


WITHOUT_D2 = Request(with_d2=False)


class Measures(NamedTuple):
    """Each is None unless both clouds have points that it applies to."""

    colour: Psnr | None = None
    distances: Distances | None = None
    normals: NormalError | None = None


class _Wanted(NamedTuple):
    colour: bool
    distances: bool
    normals: bool


class _Meter(Protocol):
    def add(self, forward: Matches, backward: Matches) -> None:
        """Takes in a slab's matches: those from the reference's sites, and those from the decoded cloud's."""


def measure(pair: Pair, changes: Changes, request: Request) -> Measures:
    """What the `changes` show to be exact is not measured."""

    def is_exact(names: list[str]) -> bool:
        return changes.same_positions and set(names) <= set(pair.shared) - set(changes.names)

    normal = pair.reference.layout.normal if pair.reference.has_normals and pair.decoded.has_normals else []
    measures = Measures()
    if pair.reference.count and pair.decoded.count:
        wanted = _Wanted(
            colour=bool(pair.colour and (request.picture or not is_exact(pair.colour))),
            distances=not changes.same_positions,
            normals=bool(normal) and not is_exact(normal),
        )
        found = _measure(pair, changes, request, wanted) if any(wanted) else Measures()
        measures = Measures(
            colour=PERFECT if pair.colour and not wanted.colour else found.colour,
            distances=found.distances if wanted.distances else UNMOVED,
            normals=NormalError(0.0, 0.0) if normal and not wanted.normals else found.normals,
        )
    if request.picture and not measures.colour:
        raise InputError("`render` needs points with a finite position and colour in both clouds")
    return measures


def _measure(pair: Pair, changes: Changes, request: Request, wanted: _Wanted) -> Measures:
    # If their rows do not pair duplicates up, their unchanged properties must.
    tagged = [] if changes.same_order else [name for name in pair.others if name not in changes.names]
    carried = Carried(wanted.colour, normals=wanted.distances or wanted.normals, tagged=tagged)
    with cut_into_slabs(pair, carried) as (old, new):
        # Points whose colour is not finite are left out of the slabs, but count for the other measures.
        if not (carried.normals and (old.lost_to_colour or new.lost_to_colour)):
            return _walk(pair, changes, old, new, request, wanted)
        colour = _walk(pair, changes, old, new, request, wanted._replace(distances=False, normals=False)).colour
    return _measure(pair, changes, request, wanted._replace(colour=False))._replace(colour=colour)


def _walk(
    pair: Pair, changes: Changes, old: SlabbedCloud, new: SlabbedCloud, request: Request, wanted: _Wanted
) -> Measures:
    if not len(old) or not len(new):
        return Measures()
    with ExitStack() as cleanup:
        colour = ColourErrors(pair.survey.scale, changes.same_order) if wanted.colour else None
        normals = NormalErrors() if wanted.normals else None
        points = PointDistances() if wanted.distances else None
        planes = None
        if wanted.distances and request.with_d2:
            planes = PlaneDistances(old, new, cleanup.enter_context(open_spool(len(old), Scratch())))
        meters: list[_Meter] = [meter for meter in (colour, normals, points, planes) if meter]
        for number in range(len(old.space)):
            forward, backward = match_sites(old.slab(number), new), match_sites(new.slab(number), old)
            for meter in meters:
                meter.add(forward, backward)
        distances = points.result(old, planes.squares() if planes else None, request.peak) if points else None
    psnr = colour.result() if colour else None
    if psnr and request.picture:
        request.picture.draw(old, new, pair.survey.scale, psnr.y)
    return Measures(psnr, distances, normals.result() if normals else None)
