"""Plots of rate-distortion curves."""

import math
from pathlib import Path

import numpy as np

from pcacodec.evaluation.curves import Curve
from pcacodec.evaluation.figures import saved_figure

MOST_PANELS = 24
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_HEIGHT = 4.8, 3.8, 0.7  # inches
MEASURES = {"psnr_y": "Y", "psnr_d1": "D1", "psnr_yuv": "YUV"}  # the most telling first
MARKERS = "os^vD"
OUR_LINES = {"linestyle": "-", "linewidth": 2.0}
OTHER_LINES = {"linestyle": "--", "linewidth": 1.2}


def plot_curves(path: Path, curves: dict[str, list[Curve]], ours: set[str], total: bool = False) -> None:
    """The codecs in `ours` have solid lines. `total` says that the curves count whole streams."""
    from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

    measures_a_cloud = 2 if len(curves) == 1 else 1
    panels = [(cloud, measure) for cloud in curves for measure in _measures(curves[cloud], ours)[:measures_a_cloud]]
    codecs = list(dict.fromkeys(curve.codec for cloud in curves.values() for curve in cloud))
    columns = _column_count(len(panels))
    rows = math.ceil(len(panels) / columns)
    lines = {}
    with saved_figure(path, PANEL_WIDTH * columns, PANEL_HEIGHT * rows + LEGEND_HEIGHT) as figure:
        for place, (cloud, measure) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place, title=cloud, xscale="log")
            for curve in curves[cloud]:
                number = codecs.index(curve.codec)
                style: dict = {"color": f"C{number}", "marker": MARKERS[number % len(MARKERS)], "markersize": 4}
                style |= OUR_LINES if curve.codec in ours else OTHER_LINES
                (lines[curve.codec],) = axes.plot(curve.bpp, getattr(curve, measure), **style)
            axes.set(xlabel=f"{'total' if total else 'colour'} bits per point", ylabel=f"{MEASURES[measure]}-PSNR (dB)")
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=FormatStrFormatter("%g"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(alpha=0.3)
        figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=2 * columns, frameon=False)


def _measures(curves: list[Curve], ours: set[str]) -> list[str]:
    """Those of which our curves have something to draw."""
    own = [curve for curve in curves if curve.codec in ours]
    return [name for name in MEASURES if any(np.isfinite(getattr(curve, name)).any() for curve in own)] or ["psnr_y"]


def _column_count(panels: int) -> int:
    if panels == 4:
        return 2
    return min(panels, 3) if panels <= 6 else 4
