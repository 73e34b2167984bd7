"""Rate-distortion points from streams that are really written and decoded."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pcacodec import api
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.colour import DEFAULT_MODEL, DEFAULT_PRESET, REGISTRY
from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.errors import InputError
from pcacodec.evaluation.curves import Curve, Point
from pcacodec.evaluation.distances import is_voxelised
from pcacodec.evaluation.inputs import Decoding
from pcacodec.evaluation.measures import Request
from pcacodec.evaluation.metrics import Errors, errors_between
from pcacodec.evaluation.psnr import levels_of, scale_of
from pcacodec.evaluation.render import Picture
from pcacodec.evaluation.sequences import Frames, mean_errors, open_frames
from pcacodec.sequence.writer import encode_sequence
from pcacodec.summary import Info

RATES = (1, 2, 3, 4, 5, 6, 7)
RAHT = "raht"
QPS = dict(zip(RATES, (51, 46, 40, 34, 28, 22, 16), strict=True))  # G-PCC's quantisation parameter for each rate

# The options of `encode`, by what they mean to a sweep.
TARGETS = ("rate", "psnr", "bpp", "size", "bitrate", "lossless")  # each value is a point of the curve
MOVING_OPTIONS = ("visual", "cell", "precision", "bits")
SEQUENCE_OPTIONS = ("fps", "keyint", "bitrate")
DECODING_OPTIONS = ("weights", "device", "threads")
UNLABELLED_OPTIONS = (*DECODING_OPTIONS, "preset", "attributes_only", "verify", "fps")

Result = TypeVar("Result")


class RoundTrip(NamedTuple):
    """What a stream cost."""

    rate: float | None  # the one that was asked for, or that the encoder found for a target
    bytes: int
    geometry_bytes: int
    colour_bytes: int
    encode_seconds: float
    decode_seconds: float
    weights: dict[str, str]  # digests, as in `Info`

    @classmethod
    def of(cls, info: Info, rate: float | None, encode_seconds: float, decode_seconds: float) -> "RoundTrip":
        sizes = info.size, info.bytes.geometry, info.bytes.colour
        return cls(rate or info.rate, *sizes, encode_seconds, decode_seconds, info.weights)


@dataclass(frozen=True)
class RatePoint:
    points: int  # of the source
    trip: RoundTrip
    errors: Errors

    def bits_a_point(self, size: int) -> float:
        return 8 * size / self.points

    def on_curve(self, total: bool) -> Point:
        """With `total` the whole stream counts, and otherwise its colour."""
        trip, errors = self.trip, self.errors
        bpp = self.bits_a_point(trip.bytes if total else trip.colour_bytes)
        return Point(bpp, errors.psnr_y, errors.psnr_yuv, self.bits_a_point(trip.geometry_bytes), errors.psnr_d1)


class Sweep:
    """Codes a cloud or a sequence at any rate. `model` may be "raht"; `options` are those of the encoder."""

    def __init__(
        self, source: PointCloud | Frames, model: str = DEFAULT_MODEL, request: Request | None = None, **options: Any
    ) -> None:
        self.source, self.model, self.request, self.options = source, model, request or Request(), options
        if isinstance(source, PointCloud):
            _check_cloud(source, needs_colour=not moves_points(options))
        self.points = len(source) if isinstance(source, PointCloud) else source.points
        if not self.points:
            raise InputError("the frames have no points")
        self.rate_points: list[RatePoint] = []

    @property
    def coder(self) -> str:
        if self.model == RAHT:
            return "plain RAHT"
        preset = self.options.get("preset", DEFAULT_PRESET)
        return f"{self.model} {preset}" if REGISTRY[self.model].has_presets and preset != DEFAULT_PRESET else self.model

    @property
    def label(self) -> str:
        told = [_in_words(name, value) for name, value in self.options.items() if name not in UNLABELLED_OPTIONS]
        return " ".join([self.coder, *told])

    def curve(self, total: bool = False) -> Curve:
        return Curve.of(self.label, [point.on_curve(total) for point in self.rate_points])

    def measure(
        self, rate: float | None = None, render: Path | None = None, view: str | None = None, **target: Any
    ) -> RatePoint:
        """Adds the point of a rate, or of another of `TARGETS`. `render` and `view` are those of `evaluate`."""
        if isinstance(self.source, Frames):
            trip, errors = self._through_sequence(self.source, rate, target)
        else:
            is_raht = self.model == RAHT
            decoded, trip = (
                _through_raht(self.source, rate) if is_raht else self._through_codec(self.source, rate, target)
            )
            shown_bytes = trip.bytes if moves_points(self.options) else trip.colour_bytes
            picture = Picture(render, view, f"{8 * shown_bytes / self.points:.3f} bpp") if render else None
            errors = errors_between(self.source, decoded, replace(self.request, picture=picture))
        self.rate_points.append(RatePoint(self.points, trip, errors))
        return self.rate_points[-1]

    def _through_codec(
        self, cloud: PointCloud, rate: float | None, target: dict[str, Any]
    ) -> tuple[PointCloud, RoundTrip]:
        stream, encode_seconds = timed(api.encode, cloud, model=self.model, rate=rate, **target, **self.options)
        info = api.info(stream)
        geometry = cloud if info.attributes_only else None
        decoded, decode_seconds = timed(api.decode, stream, geometry=geometry, **decoding_options(self.options))
        return decoded, RoundTrip.of(info, rate, encode_seconds, decode_seconds)

    def _through_sequence(self, frames: Frames, rate: float | None, target: dict[str, Any]) -> tuple[RoundTrip, Errors]:
        stream, decode_seconds, errors = io.BytesIO(), 0.0, []
        settings = {"model": self.model, "rate": rate} | target | self.options
        _, encode_seconds = timed(encode_sequence, frames.folder, stream, **settings)
        with open_frames(stream.getvalue(), frames, Decoding(**decoding_options(self.options))) as decoded:
            for path in frames.paths:
                (cloud, _), seconds = timed(decoded.of, path)
                decode_seconds += seconds
                errors.append(errors_between(path, cloud, self.request))
        return RoundTrip.of(decoded.info, rate, encode_seconds, decode_seconds), mean_errors(errors)


def _check_cloud(cloud: PointCloud, needs_colour: bool) -> None:
    usable = np.isfinite(cloud.xyz).all(axis=1)
    if needs_colour:
        if (rgb := cloud.rgb) is None:
            raise InputError("the cloud has no colour, and so no rates to sweep without `visual`")
        usable &= np.isfinite(rgb).all(axis=1)
    if not usable.any():
        raise InputError("the cloud has no points with a finite position and colour")


@np.errstate(all="ignore")
def _through_raht(cloud: PointCloud, rate: float | None) -> tuple[PointCloud, RoundTrip]:
    from pcacodec.evaluation import raht

    assert rate in QPS
    xyz, rgb, step = cloud.xyz, cloud.rgb, 2 ** ((QPS[int(rate)] - 4) / 6)  # as in G-PCC
    cells = xyz.astype(np.float64) - np.minimum(xyz.min(axis=0), 0)
    keys, order = np.unique(to_keys(cells) if is_voxelised(cells) else [], return_index=True)
    if len(keys) != len(xyz) or rgb is None or not np.isfinite(rgb).all():
        raise InputError(
            f"plain RAHT needs a voxelised cloud: distinct whole positions of up to {MAX_DEPTH} bits, "
            "with finite colours"
        )
    scale = scale_of(ChunkedCloud.of(cloud))
    stream, encode_seconds = timed(raht.encode, keys, levels_of(rgb[order], scale), step)
    levels, decode_seconds = timed(raht.decode, keys, stream, step)
    decoded = PointCloud.from_arrays(xyz[order], scale.from_levels(levels, rgb.dtype))
    return decoded, RoundTrip(rate, len(stream), 0, len(stream), encode_seconds, decode_seconds, weights={})


def moves_points(options: dict[str, Any]) -> bool:
    return any(options.get(name) for name in MOVING_OPTIONS)


def decoding_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in DECODING_OPTIONS}


def timed(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def _in_words(option: str, value: Any) -> str:
    if isinstance(value, dict):
        value = tuple(f"{name}:{each}" for name, each in value.items())
    if isinstance(value, tuple):
        value = ",".join(value)
    return option if value is True else f"{option}={value}"
