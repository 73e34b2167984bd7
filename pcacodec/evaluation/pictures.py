"""Rate-distortion plots and renders. They need matplotlib, but no display and no GPU."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from pcacodec.colour.yuv import BT709
from pcacodec.errors import OutputError
from pcacodec.evaluation.curves import Curve
from pcacodec.evaluation.metrics import Samples
from pcacodec.system.output import atomic_output

FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
MOST_PANELS = 24
MOST_PIXELS, FEWEST_PIXELS = 1100, 48  # along a render's longer side
RIGHT_AND_UP = {"x": ((0, 0, -1), (0, 1, 0)), "y": ((-1, 0, 0), (0, 0, 1)), "z": ((1, 0, 0), (0, 1, 0))}


def picture_format(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise OutputError(f"cannot tell the picture format of {path}: end its name in .png, .svg, .pdf or .jpg")
    return path.suffix.lower()[1:]


def plot(path: Path, curves: dict[str, list[Curve]], ours: set[str]) -> None:
    """A panel of Y-PSNR for each cloud; a single cloud gets YUV too. The codecs in `ours` have solid lines."""
    panels = [(cloud, channel) for cloud in curves for channel in ("Y", "YUV")[: 1 + (len(curves) == 1)]]
    codecs = list(dict.fromkeys(curve.codec for cloud in curves.values() for curve in cloud))
    columns = min(len(panels), 2 if len(panels) == 4 else 3 if len(panels) < 7 else 4)
    rows = math.ceil(len(panels) / columns)
    lines = {}
    with _figure(path, 4.8 * columns, 3.8 * rows + 0.7) as figure:
        for number, (cloud, channel) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number, title=cloud, xscale="log")
            for curve in curves[cloud]:
                at = codecs.index(curve.codec)
                dashes, width = ("-", 2.0) if curve.codec in ours else ("--", 1.2)
                style = f"{dashes}{'os^vD'[at % 5]}C{at % 10}"
                psnr = curve.psnr_y if channel == "Y" else curve.psnr_yuv
                (lines[curve.codec],) = axes.plot(curve.bpp, psnr, style, markersize=4, linewidth=width)
            axes.set(xlabel="colour bits per point", ylabel=f"{channel}-PSNR (dB)")
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=FormatStrFormatter("%g"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.3)
        figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=2 * columns, frameon=False)


def render(path: Path, reference: Samples, decoded: Samples, caption: str, view: str | None = None) -> None:
    """Original, decoded and luma error side by side, seen from an axis ("z", "-x"): by default the cloud's thinnest."""
    camera = _Camera(reference.xyz, view)
    errors = np.abs((reference.rgb - decoded.rgb_at(reference.xyz)) @ BT709[0])
    seen = _closed(camera.nearest(reference.xyz))
    height, width = seen.shape
    panel = 5.5 * np.maximum(np.array([width, height]) / max(width, height), 0.45)
    with _figure(path, 3 * panel[0] + 1, panel[1] + 0.5) as figure:
        panels = figure.subplots(1, 3)
        for axes, samples in zip(panels, (reference, decoded), strict=False):
            nearest = _closed(camera.nearest(samples.xyz))
            axes.imshow(np.dstack([samples.rgb[nearest].clip(0, 255) / 255, nearest >= 0]))
        top = max(1, np.percentile(errors, 99.5))
        image = panels[2].imshow(np.ma.array(errors[seen], mask=seen < 0), cmap="inferno", vmin=0, vmax=top)
        figure.colorbar(image, ax=panels[2], shrink=0.6, extend="max")
        for axes, title in zip(panels, ("original", caption, "luma error, of 255"), strict=True):
            axes.set_title(title, fontsize=10)
            axes.set_axis_off()


class _Camera:
    """An orthographic view that frames a cloud, with pixels large enough to close the gaps between its points."""

    def __init__(self, xyz: np.ndarray, view: str | None) -> None:
        low, high = np.percentile(xyz.astype(np.float64), [0.02, 99.98], axis=0)  # strays do not set the frame
        view = view or "zxy"[np.argmin((high - low)[[2, 0, 1]] * [1, 1.5, 1.5])]
        right, up = np.array(RIGHT_AND_UP[view[-1]])
        if view[-1] == "x" and (high - low)[2] > (high - low)[1]:
            right, up = up, -right
        right = -right if view[0] == "-" else right
        self.centre, self.axes = (low + high) / 2, np.stack([-up, right, np.cross(right, up)], axis=1)
        self.size = 1.04 * np.abs((high - low) @ self.axes)[:2]
        self.pixel = self.size.max() / MOST_PIXELS or 1.0
        if not (xyz % 1).any():
            self.centre, self.pixel = np.rint(self.centre), math.ceil(self.pixel)
        while self.size.max() > FEWEST_PIXELS * self.pixel and self._has_gaps(xyz):
            self.pixel *= 1.25

    def nearest(self, xyz: np.ndarray) -> np.ndarray:
        """For each pixel, the index of the point in front, or -1."""
        placed = (xyz - self.centre) @ self.axes
        half = np.ceil(self.size / self.pixel / 2).astype(int)
        places = np.floor(placed[:, :2] / self.pixel + 0.5) + half
        inside = np.flatnonzero(((places >= 0) & (places <= 2 * half)).all(axis=1))
        pixels = np.ravel_multi_index(tuple(places[inside].astype(int).T), 2 * half + 1)
        front = np.full(np.prod(2 * half + 1), -np.inf)
        np.maximum.at(front, pixels, placed[inside, 2])
        wins = placed[inside, 2] == front[pixels]
        result = np.full(len(front), -1)
        result[pixels[wins]] = inside[wins]
        return result.reshape(2 * half + 1)

    def _has_gaps(self, xyz: np.ndarray) -> bool:
        """Whether many empty pixels lie between two filled ones."""
        filled = self.nearest(xyz) >= 0
        across = (filled[:, :-2] & ~filled[:, 1:-1] & filled[:, 2:]).sum()
        down = (filled[:-2] & ~filled[1:-1] & filled[2:]).sum()
        touching = (filled[1:] & filled[:-1]).sum()
        return bool(across + down > 0.1 * filled.sum() or touching < 0.75 * filled.sum())


def _closed(nearest: np.ndarray) -> np.ndarray:
    """An empty pixel that is mostly surrounded shows one of its neighbours."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(nearest, 1, constant_values=-1), (3, 3))
    return np.where((nearest < 0) & ((around >= 0).sum(axis=(2, 3)) > 4), around.max(axis=(2, 3)), nearest)


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    # Names come from users' files: a $ in one is no formula, and a letter that the font lacks is no cause for alarm.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Data has no positive values")
        figure = Figure((width, height), dpi=130, layout="constrained")
        yield figure
        with atomic_output(path) as file:
            figure.savefig(file, format=picture_format(path))
