"""Which coders and weights a stream gets, and whether this version has those that a stream names."""

from pathlib import Path
from typing import NamedTuple

from pcacodec.cloud import NORMAL_ROLES, ChunkedCloud, Role, assign_roles
from pcacodec.colour import DEFAULT_MODEL, PRESETS, REGISTRY
from pcacodec.colour.coder import ARITHMETICS as COLOUR_ARITHMETICS
from pcacodec.colour.coder import open_colour_coder
from pcacodec.colour.interface import ColourCoder
from pcacodec.columns.table import ARITHMETICS as COLUMN_ARITHMETICS
from pcacodec.core.weights import digests_in
from pcacodec.errors import WeightsError
from pcacodec.geometry.coder import ARITHMETICS as GEOMETRY_ARITHMETICS
from pcacodec.geometry.coder import FILLING_ARITHMETICS, GeometryCoder, load_filling
from pcacodec.geometry.grid import Grid
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.track import Track
from pcacodec.motion.history import History
from pcacodec.normals import ARITHMETICS as NORMAL_ARITHMETICS
from pcacodec.normals import find_normals
from pcacodec.options import DEFAULT_RATE, Options
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import NO_WEIGHTS, Coder, Coding, ColourMethod, Visual
from pcacodec.stream.limits import CELL_STEPS, MAX_CELL, RATE_STEPS
from pcacodec.stream.wire import check, require_known


class Tracks(NamedTuple):
    """A tile's way through a sequence. The two do not depend on each other, so their coders can run side by side."""

    geometry: Track = Track()
    colour: Track = Track()

    def next(self, coding: Coding) -> "Tracks":
        colour_coder = coding.preset, coding.model, coding.colour_method, coding.colour_coder
        return Tracks(self.geometry.next((coding.preset, coding.geometry_coder)), self.colour.next(colour_coder))


class Runtime(NamedTuple):
    """What coding needs that a stream does not record."""

    weights: Path | None = None
    device: str | None = None
    spare_thread: bool = False  # a tile may use a second thread
    tracks: Tracks | None = None  # in a sequence

    def for_next_frame(self, coding: Coding) -> "Runtime":
        """With tracks that lead on from these, which stay as they are."""
        return self._replace(tracks=self.tracks and self.tracks.next(coding))

    def colour_history(self, grid: Grid | None) -> History | None:
        return self.tracks.colour.on(grid) if self.tracks else None

    def geometry_coder(self, coding: Coding) -> GeometryCoder:
        return GeometryCoder(coding, self.weights, self.spare_thread, self.tracks.geometry if self.tracks else None)

    def colour_coder(self, coding: Coding) -> ColourCoder:
        return open_colour_coder(coding, self.weights, self.device, coding.colour_coder.weights, self.spare_thread)


def choose_coding(
    cloud: ChunkedCloud, options: Options, rounded: frozenset[str] = frozenset(), in_sequence: bool = False
) -> Coding:
    """What follows from the options alone. It loads the weights, so that missing ones are told before any work.

    `rounded` are the properties whose step the user has chosen.
    """
    method = ColourMethod.EXACT if options.lossless else ColourMethod.LOSSY
    geometry = NO_WEIGHTS if options.attributes_only else Occupancy(options.preset, options.weights).digest
    coding = Coding(
        dtype=cloud.dtype,
        property_roles=assign_roles(cloud.dtype),
        numbered=False,
        attributes_only=bool(options.attributes_only),
        preset=options.preset,
        model=DEFAULT_MODEL if options.lossless else options.model,
        colour_method=method,
        rate=_stored_rate(options.rate or DEFAULT_RATE),
        scale=ColourScale(),
        geometry_coder=Coder(GEOMETRY_ARITHMETICS[-1], geometry),
        colour_coder=Coder(COLOUR_ARITHMETICS[method][-1]),
        column_coder=Coder(COLUMN_ARITHMETICS[-1]),
    )
    if options.visual:
        filling = Coder(FILLING_ARITHMETICS[-1], load_filling(options.preset, options.weights).digest)
        coding = coding._replace(
            property_roles=_with_normals(coding, rounded),
            visual=Visual(coding.rate, MAX_CELL * CELL_STEPS, filling, Coder(NORMAL_ARITHMETICS[-1])),
        )
    if coding.roles.colour:
        digest = open_colour_coder(coding, options.weights, options.device, digest=None).digest
        coding = coding._replace(colour_coder=coding.colour_coder._replace(weights=digest))
    if options.weights is None or (in_sequence and inter_weights_in(options.weights, coding)):
        return coding
    if not digests_in(options.weights) & set(weights_of(coding).values()):
        raise WeightsError(
            f"{options.weights} has no weights that this cloud can use with the model {coding.model} and the preset "
            f"{coding.preset}: name the preset that they were trained for, or leave out `weights`"
        )
    return coding


def _with_normals(coding: Coding, rounded: frozenset[str]) -> tuple[Role, ...]:
    normal = find_normals(coding.dtype)
    lossy = {} if rounded.intersection(normal) else dict(zip(normal, NORMAL_ROLES, strict=False))
    return tuple(map(lossy.get, coding.dtype.names or (), coding.property_roles))


def with_rate(coding: Coding, rate: float, colour_rate: float, cell_width: int) -> Coding:
    """Only a visual stream has a use for the first and the last."""
    visual = coding.visual and coding.visual._replace(rate=_stored_rate(rate), cell_width=cell_width)
    if not REGISTRY[coding.model].fractional_rates:
        entry = REGISTRY[coding.model]
        colour_rate = min(max(round(colour_rate), entry.lowest_rate), entry.highest_rate)
    return coding._replace(rate=_stored_rate(colour_rate), visual=visual)


def _stored_rate(rate: float) -> float:
    return round(rate * RATE_STEPS) / RATE_STEPS


def for_labels(coding: Coding) -> Coding:
    method = ColourMethod.LABELS
    return coding._replace(
        colour_method=method, colour_coder=Coder(COLOUR_ARITHMETICS[method][-1]), scale=ColourScale()
    )


def weights_of(coding: Coding) -> dict[str, bytes]:
    """The digests of the weights that decoding needs, by their use."""
    digests = {"geometry": coding.geometry_coder.weights, "colour": coding.colour_coder.weights}
    if coding.visual and coding.visual.cell_width:
        digests["filling"] = coding.visual.filling_coder.weights
    return {use: digest for use, digest in digests.items() if digest != NO_WEIGHTS}


def inter_weights_in(folder: Path, coding: Coding) -> list[str]:
    """The names of the folder's weights that predicted frames would take. Their payloads name them, and no header."""
    colour = "lossless-inter" if coding.colour_method == ColourMethod.EXACT else f"{coding.model}-inter-{coding.preset}"
    names = f"geometry-inter-{coding.preset}", colour
    return [name for name in names if Path(folder, f"{name}.safetensors").is_file()]


def require_coders(coding: Coding) -> None:
    """Refuses a stream that needs a coder which this version does not have."""
    require_known("colour model", coding.model, REGISTRY)
    require_known("preset", coding.preset, PRESETS)
    require_known("geometry arithmetic", coding.geometry_coder.arithmetic, GEOMETRY_ARITHMETICS)
    require_known("colour arithmetic", coding.colour_coder.arithmetic, COLOUR_ARITHMETICS[coding.colour_method])
    require_known("column arithmetic", coding.column_coder.arithmetic, COLUMN_ARITHMETICS)
    if coding.visual:
        require_known("filling arithmetic", coding.visual.filling_coder.arithmetic, FILLING_ARITHMETICS)
        require_known("normal arithmetic", coding.visual.normal_coder.arithmetic, NORMAL_ARITHMETICS)
    check(REGISTRY[coding.model].has_rate(coding.rate), f"{coding.model} has no such rate")
