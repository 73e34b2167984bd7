"""The first pass over a cloud: what the encoder must know of the whole before it can code a part."""

import zlib
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles, properties_of
from pcacodec.colour.scale import ColourScale
from pcacodec.pipeline.spool import Batch


class Survey(NamedTuple):
    checksum: int  # tells clouds apart, however their files were saved
    positions: np.ndarray  # (3, n) float64: a sample of the finite ones
    scale: ColourScale
    position_ends: np.ndarray  # (3, 2): each axis's least and greatest finite value, if they were asked for


def survey(cloud: ChunkedCloud, sample_size: int = 1, position_ends: bool = False) -> Survey:
    """The result does not depend on how the cloud is chunked."""
    roles = find_roles(cloud.dtype)
    description = [(name, kind.str) for name, kind in properties_of(cloud.dtype)], cloud.source.format, cloud.ordered
    checksum = zlib.crc32(cloud.source.metadata, zlib.crc32(ascii(description).encode()))
    scaled = roles.colour if any(roles.dtype[name] != np.uint8 for name in roles.colour) else ()
    ends = {name: np.empty(0, roles.dtype[name]) for name in scaled + roles.position * position_ends}
    picks, samples, seen = _spread(cloud.count or 0, sample_size), [Batch(np.empty(0, roles.dtype))], 0
    for chunk in cloud.chunks:
        checksum = zlib.crc32(chunk.view(np.uint8).data, checksum)
        points = chunk.view(roles.dtype)
        first, last = np.searchsorted(picks, [seen, seen + len(points)])
        samples.append(Batch(points).take(picks[first:last] - seen))
        ends = {name: _finite_ends(np.r_[known, _finite_ends(points[name])]) for name, known in ends.items()}
        seen += len(points)
    sample = Batch.join(samples).points
    positions = np.array([sample[name] for name in roles.position], np.float64)
    box = np.array([ends[name] if len(ends.get(name, ())) else (0, 0) for name in roles.position], np.float64)
    scale = _colour_scale([sample[name] for name in scaled], [ends[name] for name in scaled])
    return Survey(checksum, positions[:, np.isfinite(positions).all(axis=0)], scale, box)


def _colour_scale(samples: list[np.ndarray], ends: list[np.ndarray]) -> ColourScale:
    if not any(map(len, ends)):
        return ColourScale()
    return ColourScale.of(np.concatenate(samples), _finite_ends(np.concatenate(ends)))


def _spread(count: int, wanted: int) -> np.ndarray:
    """Evenly spread rows, jittered so that they do not fall in step with the lines of a scan."""
    stride = max(count // wanted, 1)
    slots = np.arange(count // stride)
    return slots * stride + (slots * 2654435761 >> 8) % stride


def _finite_ends(values: np.ndarray) -> np.ndarray:
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return np.array([values.min(), values.max()], values.dtype) if len(values) else values
