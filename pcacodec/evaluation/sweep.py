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
from pcacodec.errors import InputError
from pcacodec.evaluation.curves import Curve
from pcacodec.evaluation.inputs import open_cloud
from pcacodec.evaluation.metrics import compare
from pcacodec.evaluation.psnr import levels_of, scale_of
from pcacodec.evaluation.render import Picture

RATES = (1, 2, 3, 4, 5, 6, 7)
RAHT = "raht"
QPS = dict(zip(RATES, (51, 46, 40, 34, 28, 22, 16), strict=True))  # G-PCC's quantisation parameter for each rate
DECODING_OPTIONS = ("weights", "device", "threads")

Result = TypeVar("Result")


@dataclass(frozen=True)
class RatePoint:
    rate: int
    points: int
    bytes: int
    geometry_bytes: int
    colour_bytes: int
    bpp: float  # of colour
    psnr_y: float | None
    psnr_u: float | None
    psnr_v: float | None
    psnr_yuv: float | None
    encode_seconds: float
    decode_seconds: float
    psnr_y_per_point: float | None
    weights: dict[str, str]  # digests, as in `Info`


class _RoundTrip(NamedTuple):
    decoded: PointCloud
    bytes: int
    geometry_bytes: int
    colour_bytes: int
    encode_seconds: float
    decode_seconds: float
    weights: dict[str, str]


class Sweep:
    """Codes one cloud at any rate. `model` may be "raht"; `options` are those of `encode`."""

    def __init__(self, cloud: PointCloud, model: str = DEFAULT_MODEL, **options: Any) -> None:
        rgb = cloud.rgb
        if rgb is None:
            raise InputError("the cloud has no colour, and so no rates to sweep")
        if not (np.isfinite(cloud.xyz).all(axis=1) & np.isfinite(rgb).all(axis=1)).any():
            raise InputError("the cloud has no points with a finite position and colour")
        self.cloud, self.rgb, self.model, self.options = cloud, rgb, model, options
        self.rate_points: list[RatePoint] = []

    @property
    def label(self) -> str:
        if self.model == RAHT:
            return "plain RAHT"
        preset = self.options.get("preset", DEFAULT_PRESET)
        return f"{self.model} {preset}" if REGISTRY[self.model].has_presets and preset != DEFAULT_PRESET else self.model

    @property
    def curve(self) -> Curve:
        return Curve.of(self.label, [(point.bpp, point.psnr_y, point.psnr_yuv) for point in self.rate_points])

    def measure(self, rate: int, render: Path | None = None, view: str | None = None) -> RatePoint:
        """Adds a point to the curve. `render` and `view` are those of `evaluate`."""
        trip = self._through_raht(rate) if self.model == RAHT else self._through_codec(rate)
        bpp = 8 * trip.colour_bytes / len(self.cloud)
        with open_cloud(self.cloud) as reference, open_cloud(trip.decoded) as decoded:
            quality = compare(reference, decoded, picture=Picture(render, view, f"{bpp:.3f} bpp") if render else None)
        point = RatePoint(
            rate=rate,
            points=len(self.cloud),
            bytes=trip.bytes,
            geometry_bytes=trip.geometry_bytes,
            colour_bytes=trip.colour_bytes,
            bpp=bpp,
            psnr_y=quality.psnr_y,
            psnr_u=quality.psnr_u,
            psnr_v=quality.psnr_v,
            psnr_yuv=quality.psnr_yuv,
            encode_seconds=trip.encode_seconds,
            decode_seconds=trip.decode_seconds,
            psnr_y_per_point=quality.psnr_y_per_point,
            weights=trip.weights,
        )
        self.rate_points.append(point)
        return point

    def _through_codec(self, rate: int) -> _RoundTrip:
        stream, encode_seconds = timed(api.encode, self.cloud, model=self.model, rate=rate, **self.options)
        info = api.info(stream)
        options = {name: value for name, value in self.options.items() if name in DECODING_OPTIONS}
        geometry = self.cloud if info.attributes_only else None
        decoded, decode_seconds = timed(api.decode, stream, geometry=geometry, **options)
        sizes = len(stream), info.bytes.geometry, info.bytes.colour
        return _RoundTrip(decoded, *sizes, encode_seconds, decode_seconds, info.weights)

    @np.errstate(all="ignore")
    def _through_raht(self, rate: int) -> _RoundTrip:
        from pcacodec.evaluation import raht

        xyz, step = self.cloud.xyz, 2 ** ((QPS[rate] - 4) / 6)  # as in G-PCC
        cells = xyz.astype(np.float64) - np.minimum(xyz.min(axis=0), 0)
        keys, order = np.unique(to_keys(cells) if is_voxelised(cells) else [], return_index=True)
        if len(keys) != len(xyz) or not np.isfinite(self.rgb).all():
            raise InputError(
                f"plain RAHT needs a voxelised cloud: distinct whole positions of up to {MAX_DEPTH} bits, "
                "with finite colours"
            )
        scale = scale_of(ChunkedCloud.of(self.cloud))
        stream, encode_seconds = timed(raht.encode, keys, levels_of(self.rgb[order], scale), step)
        levels, decode_seconds = timed(raht.decode, keys, stream, step)
        decoded = PointCloud.from_arrays(xyz[order], scale.from_levels(levels, self.rgb.dtype))
        return _RoundTrip(decoded, len(stream), 0, len(stream), encode_seconds, decode_seconds, weights={})


def is_voxelised(xyz: np.ndarray) -> bool:
    """Whether the positions are whole numbers that a Morton key holds."""
    return bool(np.all((xyz >= 0) & (xyz < 2**MAX_DEPTH) & (xyz == np.rint(xyz))))


def timed(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started
