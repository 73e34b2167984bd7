"""New weights against the shipped ones, on clouds that were held out of their training."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from pcacodec import formats
from pcacodec.cloud import PointCloud
from pcacodec.evaluation.curves import Curve, bjontegaard
from pcacodec.evaluation.measures import WITHOUT_D2
from pcacodec.evaluation.sequences import Frames
from pcacodec.evaluation.sweep import Sweep

RATES, CELLS, FPS = (2, 4, 6), (2, 4, 8), 30


class Figure(NamedTuple):
    name: str
    settings: list[dict[str, Any]]  # of the encoder, for each point of a curve
    percent: Callable[[Curve, Curve], float]  # of the second curve's bytes over the first's


FIGURES = {  # by model
    "multiscale": Figure(
        "colour bytes at equal Y-PSNR",
        [{"rate": rate} for rate in RATES],
        lambda old, new: bjontegaard(old, new).bd_rate_y,
    ),
    "filling": Figure(
        "geometry bytes at equal D1",
        [{"cell": cell} for cell in CELLS],
        lambda old, new: bjontegaard(old, new).bd_rate_d1,
    ),
    "lossless": Figure("colour bytes", [{"lossless": True}], lambda old, new: _percent(old.bpp[0], new.bpp[0])),
    "geometry": Figure(
        "geometry bytes", [{"rate": 1}], lambda old, new: _percent(old.geometry_bpp[0], new.geometry_bpp[0])
    ),
}


def against_shipped(figure: Figure, clips: list[list[PointCloud]], weights: Path, preset: str) -> float:
    """The mean in percent, or NaN if no clip gives the figure. A clip of one frame is coded as a still."""
    percents = []
    for frames in clips:
        with tempfile.TemporaryDirectory() as folder:
            source = frames[0] if len(frames) == 1 else _as_files(frames, Path(folder))
            old, new = (_curve(source, figure, weights=each, preset=preset) for each in (None, weights))
        percents.append(figure.percent(old, new))
    return fmean([percent for percent in percents if math.isfinite(percent)] or [math.nan])


def _as_files(frames: list[PointCloud], folder: Path) -> Frames:
    for number, frame in enumerate(frames):
        formats.write(folder / f"{number}.ply", frame)
    return Frames(folder)


def _curve(source: PointCloud | Frames, figure: Figure, **options: Any) -> Curve:
    options |= {"fps": FPS} if isinstance(source, Frames) else {}
    points = []
    for setting in figure.settings:
        others = {name: value for name, value in setting.items() if name != "rate"}
        points.append(Sweep(source, request=WITHOUT_D2, **options, **others).measure(setting.get("rate")))
    return Curve.of(figure.name, [point.on_curve(total=False) for point in points])


def _percent(old: float, new: float) -> float:
    return 100 * (new / old - 1) if old else math.nan
