"""Colour PSNR as MPEG's pc_error 0.14.2 computes it, for colour of any depth."""

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcacodec.cloud import PointCloud
from pcacodec.colour.scale import ColourScale
from pcacodec.colour.yuv import BT709
from pcacodec.errors import InputError

if TYPE_CHECKING:
    from scipy.spatial import KDTree

# pc_error averages up to 30 neighbours whose squared distances differ by less than 1e-8.
MOST_TIES, TIE = 30, 1e-8
QUERY_POINTS = 1 << 16


@dataclass(frozen=True)
class Quality:
    """PSNR in dB, infinite where the colours are equal."""

    psnr_y: float
    psnr_u: float
    psnr_v: float
    psnr_yuv: float  # (6 Y + U + V) / 8
    same_positions: bool  # if not, points were compared with their nearest neighbours


class Samples(NamedTuple):
    """A cloud's distinct positions in sorted order, each with the mean colour of the points there."""

    xyz: np.ndarray
    colours: np.ndarray  # float64 in the cloud's own units
    peak: float
    whole: bool  # the colours are integers, and so are their means

    @classmethod
    def of(cls, cloud: PointCloud, reference: "Samples | None" = None) -> "Samples":
        """A decoded cloud comes with its reference, whose colour scale it shares."""
        xyz, rgb, role = cloud.xyz, cloud.rgb, "decoded" if reference else "reference"
        if rgb is None:
            raise InputError(f"the {role} cloud has no colour to compare")
        rgb, peak = _on_scale_of(reference, rgb) if reference else (rgb, _peak(rgb))
        usable = np.flatnonzero(np.isfinite(xyz).all(axis=1) & np.isfinite(rgb).all(axis=1))
        if not len(usable):
            raise InputError(f"the {role} cloud has no points with a finite position and colour")
        order = usable[np.lexsort(xyz[usable].T)]
        xyz, colours, whole = xyz[order], rgb[order].astype(np.float64), rgb.dtype.kind != "f"
        starts = np.flatnonzero(np.r_[True, (xyz[1:] != xyz[:-1]).any(axis=1)])
        if len(starts) < len(xyz):
            colours = np.add.reduceat(colours, starts) / np.diff(starts, append=len(xyz))[:, None]
            xyz, colours = xyz[starts], np.floor(colours) if whole else colours
        return cls(xyz, colours, peak, whole)

    @property
    def rgb(self) -> np.ndarray:
        """The colours on a scale of 0 to 255."""
        return self.colours * (255 / self.peak)

    def rgb_at(self, xyz: np.ndarray) -> np.ndarray:
        """As `rgb`, for the nearest point to each position, or the mean of the equally near."""
        if np.array_equal(xyz, self.xyz):
            return self.rgb
        from scipy.spatial import KDTree

        tree = KDTree(self.xyz, balanced_tree=False)
        parts = np.split(xyz, range(QUERY_POINTS, len(xyz), QUERY_POINTS))
        means = np.concatenate([self._mean_of_nearest(tree, part, 2) for part in parts])
        return (np.floor(means + 0.5) if self.whole else means) * (255 / self.peak)

    def _mean_of_nearest(self, tree: "KDTree", xyz: np.ndarray, count: int) -> np.ndarray:
        distances, found = tree.query(xyz, range(1, min(count, tree.n) + 1))
        squares = distances**2
        tied = np.logical_and.accumulate(np.diff(squares, prepend=squares[:, :1]) < TIE, axis=1)
        means = np.einsum("nk,nkc->nc", tied, self.colours[found]) / tied.sum(axis=1, keepdims=True)
        if count < min(MOST_TIES, tree.n) and tied[:, -1].any():
            means[tied[:, -1]] = self._mean_of_nearest(tree, xyz[tied[:, -1]], min(4 * count, MOST_TIES))
        return means


def evaluate(reference: PointCloud | str | os.PathLike[str], decoded: PointCloud | str | os.PathLike[str]) -> Quality:
    """The colour quality of `decoded`. Each argument is a cloud or the path of its file."""
    from pcacodec.formats import read

    samples = Samples.of(reference if isinstance(reference, PointCloud) else read(reference))
    return compare(samples, Samples.of(decoded if isinstance(decoded, PointCloud) else read(decoded), samples))


def compare(reference: Samples, decoded: Samples) -> Quality:
    """Each cloud is compared with its nearest neighbours in the other, and the worse direction counts."""
    same = np.array_equal(reference.xyz, decoded.xyz)
    directions = [(reference, decoded)] if same else [(reference, decoded), (decoded, reference)]
    errors = np.max([np.mean((BT709 @ (a.rgb - b.rgb_at(a.xyz)).T) ** 2, axis=1) for a, b in directions], axis=0)
    y, u, v = (10 * math.log10(255**2 / error) if error else math.inf for error in errors)
    return Quality(y, u, v, combined_psnr(y, u, v), same)


def combined_psnr(y: float, u: float, v: float) -> float:
    return (6 * y + u + v) / 8


def _peak(rgb: np.ndarray) -> float:
    """The value that the codec maps to 255: a few wild values do not flatter the PSNR."""
    if rgb.dtype == np.uint8:
        return 255.0
    finite = rgb[np.isfinite(rgb)]
    return ColourScale.of(finite, np.array([finite.min(), finite.max()])).peak


def _on_scale_of(reference: Samples, rgb: np.ndarray) -> tuple[np.ndarray, float]:
    """Colours and their peak: the reference's, since coding noise may tip their own, unless their depth is another."""
    peak = _peak(rgb)
    if 1 / 3 < peak / reference.peak < 3:
        return rgb, reference.peak
    if rgb.dtype.kind != "f":  # LAS holds 8-bit colour multiplied by 256
        if (reference.peak, peak) == (255, 65535) and not (rgb % 256).any():
            return rgb // 256, reference.peak
        if (reference.peak, peak) == (65535, 255) and not (reference.colours % 256).any():
            return rgb * np.int32(256), reference.peak
    return rgb, peak
