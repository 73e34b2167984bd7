"""Rate-distortion points from streams that are really written and decoded."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pcacodec import api
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.colour import DEFAULT_MODEL, DEFAULT_PRESET, REGISTRY
from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.errors import InputError, OptionError
from pcacodec.evaluation.curves import Curve, Point
from pcacodec.evaluation.distances import is_voxelised
from pcacodec.evaluation.inputs import open_cloud
from pcacodec.evaluation.measures import Request
from pcacodec.evaluation.metrics import Errors, compare, errors_of
from pcacodec.evaluation.psnr import levels_of, scale_of
from pcacodec.evaluation.render import Picture

RATES = (1, 2, 3, 4, 5, 6, 7)
RAHT = "raht"
QPS = dict(zip(RATES, (51, 46, 40, 34, 28, 22, 16), strict=True))  # G-PCC's quantisation parameter for each rate

# The options of `encode`, by what they mean to a sweep.
TARGETS = ("rate", "psnr", "bpp", "size", "lossless")  # each value is a point of the curve
MOVING_OPTIONS = ("visual", "cell", "precision", "bits")
DECODING_OPTIONS = ("weights", "device", "threads")
UNLABELLED_OPTIONS = (*DECODING_OPTIONS, "preset", "attributes_only", "verify")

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
    """Codes one cloud at any rate. `model` may be "raht"; `options` are those of `encode`."""

    def __init__(
        self, cloud: PointCloud, model: str = DEFAULT_MODEL, request: Request | None = None, **options: Any
    ) -> None:
        usable = np.isfinite(cloud.xyz).all(axis=1)
        if not moves_points(options):
            if (rgb := cloud.rgb) is None:
                raise InputError("the cloud has no colour, and so no rates to sweep without `visual`")
            usable &= np.isfinite(rgb).all(axis=1)
        if not usable.any():
            raise InputError("the cloud has no points with a finite position and colour")
        self.cloud, self.model, self.request, self.options = cloud, model, request or Request(), options
        self.rate_points: list[RatePoint] = []

    @property
    def label(self) -> str:
        if self.model == RAHT:
            return "plain RAHT"
        words, preset = [self.model], self.options.get("preset", DEFAULT_PRESET)
        if REGISTRY[self.model].has_presets and preset != DEFAULT_PRESET:
            words.append(preset)
        words += [_in_words(name, value) for name, value in self.options.items() if name not in UNLABELLED_OPTIONS]
        return " ".join(words)

    def curve(self, total: bool = False) -> Curve:
        return Curve.of(self.label, [point.on_curve(total) for point in self.rate_points])

    def measure(
        self, rate: float | None = None, render: Path | None = None, view: str | None = None, **target: Any
    ) -> RatePoint:
        """Adds the point of a rate, or of another of `TARGETS`. `render` and `view` are those of `evaluate`."""
        decoded, trip = self._through_raht(rate) if self.model == RAHT else self._through_codec(rate, target)
        shown_bytes = trip.bytes if moves_points(self.options) else trip.colour_bytes
        picture = Picture(render, view, f"{8 * shown_bytes / len(self.cloud):.3f} bpp") if render else None
        with open_cloud(self.cloud) as old, open_cloud(decoded) as new:
            quality = compare(old, new, Request(self.request.peak, picture, self.request.with_d2))
        self.rate_points.append(RatePoint(len(self.cloud), trip, errors_of(quality)))
        return self.rate_points[-1]

    def _through_codec(self, rate: float | None, target: dict[str, Any]) -> tuple[PointCloud, RoundTrip]:
        stream, encode_seconds = timed(api.encode, self.cloud, model=self.model, rate=rate, **target, **self.options)
        info = api.info(stream)
        geometry = self.cloud if info.attributes_only else None
        decoded, decode_seconds = timed(api.decode, stream, geometry=geometry, **decoding_options(self.options))
        sizes = len(stream), info.bytes.geometry, info.bytes.colour
        return decoded, RoundTrip(rate or info.rate, *sizes, encode_seconds, decode_seconds, info.weights)

    @np.errstate(all="ignore")
    def _through_raht(self, rate: float | None) -> tuple[PointCloud, RoundTrip]:
        from pcacodec.evaluation import raht

        if rate not in QPS:
            raise OptionError(f"plain RAHT has only the whole rates {RATES[0]} to {RATES[-1]}")
        xyz, rgb, step = self.cloud.xyz, self.cloud.rgb, 2 ** ((QPS[int(rate)] - 4) / 6)  # as in G-PCC
        cells = xyz.astype(np.float64) - np.minimum(xyz.min(axis=0), 0)
        keys, order = np.unique(to_keys(cells) if is_voxelised(cells) else [], return_index=True)
        if len(keys) != len(xyz) or rgb is None or not np.isfinite(rgb).all():
            raise InputError(
                f"plain RAHT needs a voxelised cloud: distinct whole positions of up to {MAX_DEPTH} bits, "
                "with finite colours"
            )
        scale = scale_of(ChunkedCloud.of(self.cloud))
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
