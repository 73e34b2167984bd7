"""A picture of a reference, its decoded cloud and the luma error, side by side."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcacodec.errors import OptionError
from pcacodec.evaluation.figures import check_figure, saved_figure
from pcacodec.evaluation.nearest import match_sites
from pcacodec.evaluation.psnr import PEAK, levels_of, site_errors
from pcacodec.evaluation.slabs import SlabbedCloud
from pcacodec.stream.colour_scale import ColourScale

VIEWS = ("x", "y", "z", "-x", "-y", "-z")
RIGHT_AND_UP = {"x": ((0, 0, -1), (0, 1, 0)), "y": ((-1, 0, 0), (0, 0, 1)), "z": ((1, 0, 0), (0, 1, 0))}
SIDE_VIEW_BIAS = 1.5  # x or y must be this many times thinner than z to be looked along
STRAYS = 0.0002  # the share of points at each end of an axis that does not set the frame
MARGIN = 1.04
MOST_PIXELS, FEWEST_PIXELS = 1100, 48  # along the longer side
PIXEL_GROWTH = 1.25
MOST_HOLES, FEWEST_TOUCHING = 0.1, 0.75  # shares of the filled pixels, in a picture without gaps
EMPTY = -1
PANEL_INCHES, NARROWEST_PANEL = 5.5, 0.45  # the longer side, and the shorter as a share of it
ERROR_QUANTILE = 0.995  # the top of the error's colour bar


@dataclass(frozen=True)
class Picture:
    path: Path
    view: str | None = None  # the side to look from; by default along the cloud's thinnest axis
    label: str = "decoded"

    def __post_init__(self) -> None:
        check_figure(self.path)
        if self.view not in (None, *VIEWS):
            raise OptionError(f"`view` must be one of {', '.join(VIEWS)}")

    def draw(self, reference: SlabbedCloud, decoded: SlabbedCloud, scale: ColourScale, psnr_y: float) -> None:
        """Unlike the measurements, this holds both clouds in memory."""
        old_xyz, old_levels = _sites(reference, scale)
        new_xyz, new_levels = _sites(decoded, scale)
        slabs = map(reference.slab, range(len(reference.space)))
        errors = np.abs(np.concatenate([site_errors(match_sites(slab, decoded), scale)[:, 0] for slab in slabs]))
        camera = _Camera(old_xyz, self.view)
        old_seen, new_seen = (_fill_holes(camera.front_points(xyz)) for xyz in (old_xyz, new_xyz))

        height, width = PANEL_INCHES * np.maximum(np.divide(old_seen.shape, max(old_seen.shape)), NARROWEST_PANEL)
        with saved_figure(self.path, 3 * width + 1, height + 0.5) as figure:
            panels = old_panel, new_panel, error_panel = figure.subplots(1, 3)
            old_panel.imshow(_rgba(old_levels, old_seen))
            new_panel.imshow(_rgba(new_levels, new_seen))
            shown_errors = np.ma.array(errors[old_seen], mask=old_seen == EMPTY)
            top = max(1, np.quantile(errors, ERROR_QUANTILE))
            image = error_panel.imshow(shown_errors, cmap="inferno", vmin=0, vmax=top)
            figure.colorbar(image, ax=error_panel, shrink=0.6, extend="max")
            titles = "original", f"{self.label}: Y-PSNR {psnr_y:.1f} dB", f"luma error, of {PEAK}"
            for panel, title in zip(panels, titles, strict=True):
                panel.set_title(title, fontsize=10)
                panel.set_axis_off()


def _sites(cloud: SlabbedCloud, scale: ColourScale) -> tuple[np.ndarray, np.ndarray]:
    """All positions, in the cloud's own unit, and their colours as levels."""
    slabs = map(cloud.slab, range(len(cloud.space)))
    xyz, colours = zip(*((slab.site_xyz, slab.site_colours) for slab in slabs), strict=True)
    return np.concatenate(xyz) / cloud.space.unit_factor, levels_of(np.concatenate(colours), scale)


def _rgba(levels: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.dstack([levels[seen].clip(0, PEAK) / PEAK, seen != EMPTY])


class _Camera:
    """An orthographic view that frames a cloud, with pixels large enough to close the gaps between its points."""

    def __init__(self, xyz: np.ndarray, view: str | None) -> None:
        low = np.quantile(xyz, STRAYS, axis=0, method="higher")
        high = np.quantile(xyz, 1 - STRAYS, axis=0, method="lower")
        half_extent = np.abs(high / 2 - low / 2)  # the whole extent may overflow
        self.centre = low / 2 + high / 2
        self.axes = _axes(view or _thinnest_axis(half_extent), half_extent)
        self.half_size = np.abs(half_extent @ self.axes)[:2]
        self.pixel = self.half_size.max() / MOST_PIXELS * 2 * MARGIN or 1.0
        if not (xyz % 1).any():  # voxels fall evenly only into pixels of a whole size
            self.centre, self.pixel = np.rint(self.centre), float(math.ceil(self.pixel))
        while self.half_size.max() / self.pixel * 2 * MARGIN > FEWEST_PIXELS and self._has_gaps(xyz):
            self.pixel *= PIXEL_GROWTH

    def front_points(self, xyz: np.ndarray) -> np.ndarray:
        """For each pixel, the index of the point in front, or EMPTY."""
        placed = (xyz - self.centre) @ self.axes
        middle = np.ceil(self.half_size / self.pixel * MARGIN).astype(int)
        shape = 2 * middle + 1
        places = np.floor(placed[:, :2] / self.pixel + 0.5) + middle
        inside = np.flatnonzero(((places >= 0) & (places < shape)).all(axis=1))
        pixels, heights = np.ravel_multi_index(tuple(places[inside].astype(int).T), shape), placed[inside, 2]
        highest = np.full(shape.prod(), -np.inf)
        np.maximum.at(highest, pixels, heights)
        is_in_front = heights == highest[pixels]
        seen = np.full(shape.prod(), EMPTY)
        seen[pixels[is_in_front]] = inside[is_in_front]
        return seen.reshape(shape)

    def _has_gaps(self, xyz: np.ndarray) -> bool:
        """Whether many empty pixels lie between two filled ones, or few filled ones touch."""
        filled = self.front_points(xyz) != EMPTY
        holes_across = (filled[:, :-2] & ~filled[:, 1:-1] & filled[:, 2:]).sum()
        holes_down = (filled[:-2] & ~filled[1:-1] & filled[2:]).sum()
        touching = (filled[1:] & filled[:-1]).sum()
        return bool(holes_across + holes_down > MOST_HOLES * filled.sum() or touching < FEWEST_TOUCHING * filled.sum())


def _thinnest_axis(extent: np.ndarray) -> str:
    x, y, z = extent
    thickness = {"z": z, "x": x * SIDE_VIEW_BIAS, "y": y * SIDE_VIEW_BIAS}
    return min(thickness, key=thickness.__getitem__)


def _axes(view: str, extent: np.ndarray) -> np.ndarray:
    """As columns: the picture's down and right, and the direction towards the viewer."""
    axis, (_, y_extent, z_extent) = view.removeprefix("-"), extent
    right, up = np.array(RIGHT_AND_UP[axis])
    if axis == "x" and z_extent > y_extent:  # a figure stands upright
        right, up = up, -right
    if view.startswith("-"):
        right = -right
    return np.stack([-up, right, np.cross(right, up)], axis=1)


def _fill_holes(seen: np.ndarray) -> np.ndarray:
    """An empty pixel shows one of its eight neighbours, if most of them are filled."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(seen, 1, constant_values=EMPTY), (3, 3))
    is_hole = (seen == EMPTY) & ((around != EMPTY).sum(axis=(2, 3)) > 4)
    return np.where(is_hole, around.max(axis=(2, 3)), seen)
