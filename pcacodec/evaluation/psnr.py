"""Colour PSNR: site by site as MPEG's pc_error 0.14.2 has it, and point by point."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud
from pcacodec.colour.yuv import BT709
from pcacodec.core.sorting import run_starts
from pcacodec.evaluation.nearest import Matches, within_rounding
from pcacodec.evaluation.slabs import Slab
from pcacodec.pipeline.survey import survey
from pcacodec.stream.colour_scale import ColourScale

PEAK = 255
LUMA = BT709[0]
# Duplicates with lossy colour have been shuffled if, row by row, their squared errors are both
NOISE_MARGIN = 4  # this many times the largest that coding has caused anywhere,
SHARE_OF_CHANCE = 0.5  # and this share of those of a random order.


class Psnr(NamedTuple):
    y: float
    u: float
    v: float
    y_per_point: float | None  # None if the clouds' points do not pair up
    shuffled_duplicates: bool = False  # the colours show that points at one position have changed rows


PERFECT = Psnr(math.inf, math.inf, math.inf, math.inf)


class ColourErrors:
    """Each cloud is compared with its nearest sites in the other, and the worse direction counts."""

    def __init__(self, scale: ColourScale, same_order: bool) -> None:
        self.scale, self.per_point = scale, _PointErrors(scale, same_order)
        self.squares, self.sites = np.zeros((2, 3)), np.zeros((2, 1))  # from the reference, and from the decoded cloud

    def add(self, forward: Matches, backward: Matches) -> None:
        old, new = forward.slab, backward.slab
        old_errors = site_errors(forward, self.scale)
        new_errors = old_errors if old.has_sites_of(new) else site_errors(backward, self.scale)
        for direction, errors in enumerate((old_errors, new_errors)):
            self.squares[direction] += np.einsum("nc,nc->c", errors, errors)
            self.sites[direction] += len(errors)
        self.per_point.add(old, new, old_errors[:, 0])

    def result(self) -> Psnr:
        y, u, v = map(_decibels, (self.squares / self.sites).max(axis=0))
        return Psnr(y, u, v, self.per_point.psnr, self.per_point.shuffled)


def site_errors(matches: Matches, scale: ColourScale) -> np.ndarray:
    """The errors in Y, U and V at each site, against the colour of its nearest site or the mean of the equally near."""
    slab, matches = matches.slab, matches.tied(within_rounding)
    if not slab.site_count:
        return np.empty((0, 3))
    nearest = matches.gather(lambda other, sites: other.site_colours.take(sites, axis=0))
    if matches.has_ties:
        means = matches.site_means(nearest)
        nearest = np.floor(means + 0.5) if slab.space.whole_colours else means
    rgb = levels_of(slab.site_colours, scale) - levels_of(nearest, scale)
    # Grey has no chroma, but the matrix would give it rounding noise. So the grey part goes to luma directly.
    grey = rgb[:, :1]
    return (rgb - grey) @ BT709.T + grey * (1, 0, 0)


def scale_of(reference: ChunkedCloud) -> ColourScale:
    """The scale on which the encoder measures this cloud's colours."""
    return survey(reference).scale


def levels_of(colours: np.ndarray, scale: ColourScale) -> np.ndarray:
    return scale.to_levels(colours).astype(np.float64)


def combined_psnr(y: float, u: float, v: float) -> float:
    return (6 * y + u + v) / 8


def _decibels(mean_squared_error: float) -> float:
    return 10 * (math.log10(PEAK**2) - math.log10(mean_squared_error)) if mean_squared_error else math.inf


class _PointErrors:
    """The luma error of each point against its own decoded point. Averaging duplicates, as pc_error does, hides it.

    A duplicate's own point is the one in its row if the order was kept. Otherwise it is the one with the same other
    properties and the same rank by luma, which is the pairing with the least error.
    """

    def __init__(self, scale: ColourScale, same_order: bool) -> None:
        self.scale, self.same_order = scale, same_order
        self.paired = True
        self.points = 0
        self.sum_by_rank = self.sum_by_row = 0.0  # of squared errors
        self.largest_by_rank = 1.0  # an error of one level is never evidence
        self.largest_by_chance = 0.0  # the mean by row, in a group whose rows fit no better than chance

    @property
    def shuffled(self) -> bool:
        return self.paired and self.largest_by_chance > NOISE_MARGIN * self.largest_by_rank

    @property
    def psnr(self) -> float | None:
        total = self.sum_by_row if self.same_order and not self.shuffled else self.sum_by_rank
        return _decibels(total / self.points) if self.paired else None

    def add(self, old: Slab, new: Slab, site_luma_errors: np.ndarray) -> None:
        self.paired = self.paired and old.has_sites_of(new) and np.array_equal(old.site_sizes, new.site_sizes)
        if not self.paired:
            return
        self.points += len(old.points)
        lone_errors = site_luma_errors[old.site_sizes == 1] ** 2
        self.sum_by_row += lone_errors.sum()
        self._add_by_rank(lone_errors)
        if len(lone_errors) == len(old.points):
            return
        (old_groups, old_luma), (new_groups, new_luma) = self._duplicates(old), self._duplicates(new)
        old_ranked, new_ranked = np.lexsort((old_luma, old_groups)), np.lexsort((new_luma, new_groups))
        self._add_by_rank((old_luma[old_ranked] - new_luma[new_ranked]) ** 2)
        if self.same_order:
            group_starts = np.flatnonzero(run_starts(old_groups[old_ranked]))
            self._add_by_row(old_luma[old_ranked], new_luma[old_ranked], group_starts)

    def _duplicates(self, slab: Slab) -> tuple[np.ndarray, np.ndarray]:
        """In the cloud's order: a key that is shared by points which only colour tells apart, and their luma."""
        rows = np.sort(slab.by_site[np.repeat(slab.site_sizes > 1, slab.site_sizes)])
        return slab.keys[rows] + slab.points["tag"][rows], levels_of(slab.points["rgb"][rows], self.scale) @ LUMA

    def _add_by_rank(self, squared_errors: np.ndarray) -> None:
        self.sum_by_rank += squared_errors.sum()
        self.largest_by_rank = float(squared_errors.max(initial=self.largest_by_rank))

    def _add_by_row(self, old_luma: np.ndarray, new_luma: np.ndarray, group_starts: np.ndarray) -> None:
        def group_means(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, group_starts) / np.diff(group_starts, append=len(values))

        squared_errors = (old_luma - new_luma) ** 2
        self.sum_by_row += squared_errors.sum()
        by_row = group_means(squared_errors)
        by_chance = group_means(old_luma**2 + new_luma**2) - 2 * group_means(old_luma) * group_means(new_luma)
        as_bad_as_chance = by_row[by_row > SHARE_OF_CHANCE * by_chance]
        self.largest_by_chance = float(as_bad_as_chance.max(initial=self.largest_by_chance))
