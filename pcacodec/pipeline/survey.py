"""The first pass over a cloud: what the encoder must know of the whole before it can code a part."""

import zlib
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, Roles, find_roles, join_records, properties_of
from pcacodec.colour.labels import MAX_LABELS, colour_keys, rank_colours
from pcacodec.colour.scale import fit_scale
from pcacodec.columns.lattice import distinct_values
from pcacodec.pipeline.aspect import find_aspect
from pcacodec.stream.colour_scale import ColourScale

SAMPLE_POINTS = 2**14  # or up to twice as many
MOST_SAMPLE_POINTS = 2**21
POINTS_A_CUT = 4096  # of the sample, to place each cut evenly
JITTER = 2654435761  # Knuth's multiplicative hash
GLANCE = 4 * MAX_LABELS  # points enough to show that most pictures have too many colours for labels


class Survey(NamedTuple):
    checksum: int  # tells clouds apart, however their files were saved
    sample: np.ndarray  # records with finite positions, spread evenly, with packed colour unpacked
    scale: ColourScale
    few_colours: bool  # they could be labels
    aspect: tuple[float, ...]  # the length of each axis's world unit, in that of the shortest: ones, unless they differ
    position_ends: np.ndarray  # (3, 2): each axis's least and greatest finite value, if they were asked for


def survey(cloud: ChunkedCloud, regions: int = 1, position_ends: bool = False) -> Survey:
    """The result does not depend on how the cloud is chunked. Only the sample depends on the `regions` to be cut."""
    roles, checksum = find_roles(cloud.dtype), _description_checksum(cloud)
    usual = _Sampler(cloud.count or 0, SAMPLE_POINTS, roles.dtype)
    for_cuts = _Sampler(cloud.count or 0, min(POINTS_A_CUT * regions, MOST_SAMPLE_POINTS), roles.dtype)
    samplers = [usual, for_cuts] if POINTS_A_CUT * regions > SAMPLE_POINTS else [usual]
    ends = [np.empty(0, roles.dtype[name]) for name in roles.position]
    palette = np.empty(0, roles.dtype) if roles.colour else None
    for chunk in filter(len, cloud.chunks):
        checksum = zlib.crc32(chunk.view(np.uint8).data, checksum)
        points = chunk.view(roles.dtype)
        for sampler in samplers:
            sampler.add(points)
        if position_ends:
            ends = [_finite_ends(known, points[name]) for known, name in zip(ends, roles.position, strict=True)]
        for some in points[:: len(points) // GLANCE + 1], points:
            palette = None if palette is None else _grown_palette(palette, some, roles)
    sample = usual.records()
    scale = fit_scale(_stacked(sample, roles.colour)) if roles.colour else ColourScale()
    sample = _with_finite_positions(sample, roles)
    world = _stacked(sample, roles.position) * cloud.source.scale_and_offset[0] + cloud.source.scale_and_offset[1]
    return Survey(
        checksum=checksum,
        sample=sample if len(samplers) == 1 else _with_finite_positions(for_cuts.records(), roles),
        scale=scale,
        few_colours=palette is not None,
        aspect=find_aspect(world, scale.to_levels(_stacked(sample, roles.colour)) if roles.colour else None),
        position_ends=np.array([pair if len(pair) else (0, 0) for pair in ends], np.float64),
    )


def input_checksum(cloud: ChunkedCloud) -> int:
    """The checksum of a survey, without the rest of it."""
    checksum = _description_checksum(cloud)
    for chunk in cloud.chunks:
        checksum = zlib.crc32(chunk.view(np.uint8).data, checksum)
    return checksum


def _description_checksum(cloud: ChunkedCloud) -> int:
    """Folder jobs know a stream's input by this, so it must stay as in 0.1.0, where no LAS file counted as ordered."""
    properties = [(name, kind.str) for name, kind in properties_of(cloud.dtype)]
    description = properties, cloud.source.format, cloud.ordered and cloud.source.format != "las"
    return zlib.crc32(cloud.source.metadata, zlib.crc32(ascii(description).encode()))


class _Sampler:
    """Gathers evenly spread rows, jittered so that they do not fall in step with the lines of a scan."""

    def __init__(self, count: int, wanted: int, dtype: np.dtype) -> None:
        stride = max(count // wanted, 1)
        slots = np.arange(count // stride)
        self._rows = slots * stride + (slots * JITTER >> 8) % stride
        self._dtype, self._seen = dtype, 0
        self._pieces: list[np.ndarray] = []

    def add(self, points: np.ndarray) -> None:
        first, last = np.searchsorted(self._rows, [self._seen, self._seen + len(points)])
        self._pieces.append(np.take(points, self._rows[first:last] - self._seen))
        self._seen += len(points)

    def records(self) -> np.ndarray:
        return join_records(self._pieces, self._dtype)


def _grown_palette(palette: np.ndarray, points: np.ndarray, roles: Roles) -> np.ndarray | None:
    """A point of each colour seen so far, or None once they are too many for labels."""
    points = join_records([palette, np.ascontiguousarray(points)], roles.dtype)
    channels = [points[name] for name in roles.colour]
    count = len(distinct_values(colour_keys(channels)))
    if count > MAX_LABELS:
        return None
    return palette if count == len(palette) else points[rank_colours(channels)[0]]


def _stacked(points: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    return np.stack([points[name] for name in names], axis=1)


def _with_finite_positions(points: np.ndarray, roles: Roles) -> np.ndarray:
    finite = np.logical_and.reduce([np.isfinite(points[name]) for name in roles.position])
    return points if finite.all() else points[finite]


def _finite_ends(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    values = np.concatenate([known, values[np.isfinite(values)]])
    return np.array([values.min(), values.max()], values.dtype) if len(values) else values
