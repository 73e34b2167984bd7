"""Which coders and weights a stream gets, and whether this version has those that a stream names."""

from pathlib import Path
from typing import NamedTuple

from pcacodec.cloud import ChunkedCloud, assign_roles
from pcacodec.colour import DEFAULT_MODEL, PRESETS, REGISTRY
from pcacodec.colour.coder import ARITHMETICS as COLOUR_ARITHMETICS
from pcacodec.colour.coder import open_colour_coder
from pcacodec.colour.interface import ColourCoder
from pcacodec.columns.table import ARITHMETICS as COLUMN_ARITHMETICS
from pcacodec.core.weights import digests_in
from pcacodec.errors import WeightsError
from pcacodec.geometry.coder import ARITHMETICS as GEOMETRY_ARITHMETICS
from pcacodec.geometry.coder import GeometryCoder
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.options import DEFAULT_RATE, Options
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import NO_WEIGHTS, Coder, Coding, ColourMethod
from pcacodec.stream.limits import RATE_STEPS
from pcacodec.stream.wire import check, require_known


class Runtime(NamedTuple):
    """What coding needs that a stream does not record."""

    weights: Path | None = None
    device: str | None = None
    spare_thread: bool = False  # a tile may use a second thread

    def geometry_coder(self, coding: Coding) -> GeometryCoder:
        return GeometryCoder(coding, self.weights)

    def colour_coder(self, coding: Coding) -> ColourCoder:
        return open_colour_coder(coding, self.weights, self.device, coding.colour_coder.weights)


def choose_coding(cloud: ChunkedCloud, options: Options) -> Coding:
    """What follows from the options alone. It loads the weights, so that missing ones are told before any work."""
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
        rate=round((options.rate or DEFAULT_RATE) * RATE_STEPS) / RATE_STEPS,
        scale=ColourScale(),
        geometry_coder=Coder(GEOMETRY_ARITHMETICS[-1], geometry),
        colour_coder=Coder(COLOUR_ARITHMETICS[method][-1]),
        column_coder=Coder(COLUMN_ARITHMETICS[-1]),
    )
    if coding.roles.colour:
        digest = open_colour_coder(coding, options.weights, options.device, digest=None).digest
        coding = coding._replace(colour_coder=coding.colour_coder._replace(weights=digest))
    if options.weights is not None and not digests_in(options.weights) & set(weights_of(coding).values()):
        raise WeightsError(
            f"{options.weights} has no weights that this cloud can use with the model {coding.model} and the preset "
            f"{coding.preset}: name the preset that they were trained for, or leave out `weights`"
        )
    return coding


def for_labels(coding: Coding) -> Coding:
    method = ColourMethod.LABELS
    return coding._replace(
        colour_method=method, colour_coder=Coder(COLOUR_ARITHMETICS[method][-1]), scale=ColourScale()
    )


def weights_of(coding: Coding) -> dict[str, bytes]:
    """The digests of the weights that decoding needs, by their use."""
    digests = {"geometry": coding.geometry_coder.weights, "colour": coding.colour_coder.weights}
    return {use: digest for use, digest in digests.items() if digest != NO_WEIGHTS}


def require_coders(coding: Coding) -> None:
    """Refuses a stream that needs a coder which this version does not have."""
    require_known("colour model", coding.model, REGISTRY)
    require_known("preset", coding.preset, PRESETS)
    require_known("geometry arithmetic", coding.geometry_coder.arithmetic, GEOMETRY_ARITHMETICS)
    require_known("colour arithmetic", coding.colour_coder.arithmetic, COLOUR_ARITHMETICS[coding.colour_method])
    require_known("column arithmetic", coding.column_coder.arithmetic, COLUMN_ARITHMETICS)
    check(REGISTRY[coding.model].has_rate(coding.rate), f"{coding.model} has no such rate")
