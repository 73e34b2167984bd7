"""The occupied sites of a sparse tensor at each scale, and which of them a convolution connects."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch

from pcacodec.core.morton import to_cells

CPU = torch.device("cpu")


def _kernel_places(radius: int) -> np.ndarray:
    """For each octant and each tap in raster order, the place among the 27 x 8 children around the parent."""
    octants = np.arange(8)[:, None, None] >> np.arange(3) & 1
    at = octants + np.array(list(product(range(-radius, radius + 1), repeat=3)))
    return ((at >> 1) + 1) @ [72, 24, 8] + (at & 1) @ [1, 2, 4]


KERNEL_3 = _kernel_places(1)
MASKED_KERNEL_5 = _kernel_places(2)[:, :62]  # the taps before the centre


@dataclass(frozen=True)
class KernelMap:
    """For each of 27 taps, the pairs of sites that it connects: the first `counts[tap]` of its two lists."""

    sources: tuple[torch.Tensor, ...]
    targets: tuple[torch.Tensor, ...]
    counts: list[int]
    source_gain: torch.Tensor
    target_gain: torch.Tensor  # 1 / sqrt(taps present), so that missing neighbours do not shrink the output

    @classmethod
    def of(cls, table: np.ndarray, source_count: int, device: torch.device) -> "KernelMap":
        """From the source of each target at each tap, -1 where there is none."""
        taps = np.ascontiguousarray(table.T)
        targets = [np.flatnonzero(tap >= 0) for tap in taps]
        sources = [tap[rows] for tap, rows in zip(taps, targets, strict=True)]
        counts = [len(rows) for rows in targets]
        lengths = [_round_up(count) for count in counts]
        lists, gains = [], []
        for side, size in ((sources, source_count), (targets, len(table))):
            padded = [np.append(rows, np.zeros(n - len(rows), int)) for rows, n in zip(side, lengths, strict=True)]
            lists.append(torch.from_numpy(np.concatenate(padded)).to(device).split(lengths))
            present = np.bincount(np.concatenate(side), minlength=size)
            gains.append(torch.from_numpy(1 / np.sqrt(present[:, None])).to(device))
        return cls(lists[0], lists[1], counts, gains[0], gains[1])

    def transposed(self) -> "KernelMap":
        return KernelMap(self.targets, self.sources, self.counts, self.target_gain, self.source_gain)


def _round_up(count: int) -> int:
    """One of a few lengths: torch compiles a bfloat16 matrix product anew for each shape."""
    unit = 1 << max(count.bit_length() - 4, 4)
    return -(-count // unit) * unit


class Sites:
    """Distinct rising Morton keys. Coarser scales and kernel maps are made when first used."""

    def __init__(self, keys: np.ndarray, device: torch.device = CPU) -> None:
        self.keys = keys
        self.device = device

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def parents(self) -> np.ndarray:
        """Each site's index in `coarser`."""
        return np.cumsum(np.diff(self.keys >> 3, prepend=-1) != 0) - 1

    @cached_property
    def coarser(self) -> "Sites":
        return Sites((self.keys >> 3)[np.diff(self.parents, prepend=-1) != 0], self.device)

    def scales(self, count: int) -> list["Sites"]:
        """These sites and the next `count` coarser ones."""
        return [self, *self.coarser.scales(count - 1)] if count else [self]

    @cached_property
    def neighbours(self) -> np.ndarray:
        """(n, 27) indices of the 3x3x3 sites around each, -1 where there is none."""
        if len(self) == 1:
            return np.where(np.arange(27) == 13, 0, -1)[None]
        return self._look_around(KERNEL_3)

    @cached_property
    def earlier_neighbours(self) -> np.ndarray:
        """(n, 62) indices of the 5x5x5 sites that come before each in raster order, -1 where there is none."""
        return self._look_around(MASKED_KERNEL_5)

    @cached_property
    def same(self) -> KernelMap:
        """Stride 1."""
        return KernelMap.of(self.neighbours, len(self), self.device)

    @cached_property
    def down(self) -> KernelMap:
        """Stride 2, onto `coarser`: the kernel is centred on each parent's first corner."""
        return KernelMap.of(self._around_parents[:, KERNEL_3[0]], len(self), self.device)

    @property
    def up(self) -> KernelMap:
        """Transposed stride 2, from `coarser`."""
        return self.down.transposed()

    @cached_property
    def _around_parents(self) -> np.ndarray:
        children = np.full((len(self.coarser) + 1, 8), -1, np.int32)  # the last row answers for a missing parent
        children[self.parents, self.keys & 7] = np.arange(len(self))
        return children.take(self.coarser.neighbours, 0).reshape(-1, 27 * 8)

    def _look_around(self, places: np.ndarray) -> np.ndarray:
        return self._around_parents.take(places[self.keys & 7] + self.parents[:, None] * (27 * 8))

    def wavefronts(self) -> list[np.ndarray]:
        """The sites in groups, each of which has all its earlier neighbours in the groups before it.

        The planes of equal 9x + 3y + z would do. Each site goes in the first group that it can, which makes fewer,
        and far fewer where the cloud is sparse.
        """
        x, y, z = to_cells(self.keys).T
        front = np.zeros(len(self) + 1, np.int64)
        for site in np.argsort(9 * x + 3 * y + z):
            front[site] = front[self.earlier_neighbours[site]].max() + 1
        return np.split(np.argsort(front[:-1], kind="stable"), np.cumsum(np.bincount(front[:-1]))[1:-1])
