"""Rate-distortion points from streams that are really written and decoded."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

import pcacodec
from pcacodec.cloud import PointCloud
from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.errors import InputError
from pcacodec.evaluation.curves import Curve
from pcacodec.evaluation.metrics import Samples, compare

RATES = (1, 2, 3, 4, 5, 6, 7)
RAHT = "raht"
QPS = dict(zip(RATES, (51, 46, 40, 34, 28, 22, 16), strict=True))  # the step is 2 ** ((QP - 4) / 6), as in G-PCC

Result = TypeVar("Result")


@dataclass(frozen=True)
class RatePoint:
    rate: int
    points: int
    bytes: int
    geometry_bytes: int
    colour_bytes: int
    bpp: float  # of colour
    psnr_y: float
    psnr_u: float
    psnr_v: float
    psnr_yuv: float
    encode_seconds: float
    decode_seconds: float


class Sweep:
    """Codes one cloud at any rate. `model` may be "raht"; `options` are those of `encode`."""

    def __init__(
        self, cloud: PointCloud, model: str = "multiscale", threads: int | None = None, **options: Any
    ) -> None:
        self.cloud, self.model, self.threads, self.options = cloud, model, threads, options
        self.reference = Samples.of(cloud)
        self.points: list[RatePoint] = []

    @property
    def label(self) -> str:
        preset = self.options.get("preset", "default")
        if self.model == RAHT:
            return "plain RAHT"
        return self.model if preset == "default" or self.model != "multiscale" else f"{self.model} {preset}"

    @property
    def curve(self) -> Curve:
        return Curve.of(self.label, [(point.bpp, point.psnr_y, point.psnr_yuv) for point in self.points])

    def measure(self, rate: int) -> Samples:
        """Adds a point, and returns what was decoded."""
        sizes, cloud, seconds = self._code_raht(rate) if self.model == RAHT else self._code(rate)
        decoded = Samples.of(cloud, self.reference)
        quality = compare(self.reference, decoded)
        psnrs = quality.psnr_y, quality.psnr_u, quality.psnr_v, quality.psnr_yuv
        self.points.append(RatePoint(rate, len(self.cloud), *sizes, 8 * sizes[2] / len(self.cloud), *psnrs, *seconds))
        return decoded

    def _code(self, rate: int) -> tuple[tuple[int, int, int], PointCloud, tuple[float, float]]:
        settings = {"model": self.model, "rate": rate, "threads": self.threads, **self.options}
        data, encoding = timed(pcacodec.encode, self.cloud, **settings)
        shared = {name: settings[name] for name in ("weights", "device", "threads") if name in settings}
        geometry = self.cloud if settings.get("attributes_only") else None
        decoded, decoding = timed(pcacodec.decode, data, geometry=geometry, **shared)
        sizes = pcacodec.info(data).bytes
        return (len(data), sizes.geometry, sizes.colour), decoded, (encoding, decoding)

    def _code_raht(self, rate: int) -> tuple[tuple[int, int, int], PointCloud, tuple[float, float]]:
        from pcacodec.evaluation import raht

        xyz, step = self.reference.xyz, 2 ** ((QPS[rate] - 4) / 6)
        cells = xyz.astype(np.float64) - np.minimum(xyz.min(axis=0), 0)
        if len(xyz) != len(self.cloud) or cells.max() >= 2**MAX_DEPTH or (cells % 1).any():
            raise InputError(f"plain RAHT needs a voxelised cloud: distinct whole positions of up to {MAX_DEPTH} bits")
        keys = to_keys(cells)
        order = np.argsort(keys)
        data, encoding = timed(raht.encode, keys[order], self.reference.rgb[order], step)
        rgb, decoding = timed(raht.decode, keys[order], data, step)
        colours = rgb.clip(0, 255) * (self.reference.peak / 255)
        decoded = PointCloud.from_arrays(xyz[order], np.rint(colours) if self.reference.whole else colours)
        return (len(data), 0, len(data)), decoded, (encoding, decoding)


def timed(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started
