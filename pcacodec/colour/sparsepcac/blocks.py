"""The linear transform that the networks start from: principal components of each block of 8x8x8 voxels.

A fixed kernel cut down to the voxels that happen to be occupied is no longer orthogonal, and a network needs long
training to make up for that. So each block's components are made orthonormal over its own voxels.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pcacodec.colour.sparsepcac.sites import Sites
from pcacodec.core.morton import to_cells

LUMA_COMPONENTS = 72
CHROMA_COMPONENTS = 28
CHANNELS = LUMA_COMPONENTS + 2 * CHROMA_COMPONENTS
# Latent channel -> (component, colour plane). The first three channels are the block's mean colour.
COMPONENT, PLANE = np.nonzero(np.arange(LUMA_COMPONENTS)[:, None] < [LUMA_COMPONENTS, *[CHROMA_COMPONENTS] * 2])
VOXELS = to_cells(np.arange(512)).astype(np.int64)


class Blocks:
    """What the entropy model may know of the geometry: the blocks, and how many voxels each holds."""

    def __init__(self, voxels: Sites) -> None:
        keys, self.starts, self.counts = np.unique(voxels.keys >> 9, return_index=True, return_counts=True)
        self.sites = Sites(keys, voxels.device)
        self.used = self.counts[:, None] > COMPONENT  # n voxels have only n components
        # About sqrt(count), as an orthonormal mean has; in powers of two, so that flat colour gives equal values.
        self.mean_gains = 2.0 ** np.digitize(self.counts, [2, 8, 32])[:, None]

    def __len__(self) -> int:
        return len(self.counts)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.sites.device)


class BlockTransform:
    """Colours of voxels <-> coefficients of blocks."""

    def __init__(self, voxels: Sites, blocks: Blocks) -> None:
        self.groups, members, places = [], [], []
        for group, rows, present in _groups_of_like_size(blocks):
            basis = _components(voxels.keys[rows] & 511, present).float().to(voxels.device)
            self.groups.append((blocks.tensor(rows), basis))
            members.append(group)
            places.append(np.where(present, rows, len(voxels)).ravel())
        self.members = blocks.tensor(np.concatenate(members))
        self.voxel_order = blocks.tensor(np.argsort(np.concatenate(places), kind="stable")[: len(voxels)])
        self.channels = blocks.tensor(COMPONENT * 3 + PLANE)

    def forward(self, colours: Tensor) -> Tensor:
        every = torch.cat([(basis.mT @ colours[rows]).flatten(1) for rows, basis in self.groups])
        return every[self.members.argsort()][:, self.channels]

    def inverse(self, coefficients: Tensor) -> Tensor:
        every = coefficients.new_zeros(len(coefficients), LUMA_COMPONENTS * 3)
        every = every.index_copy(1, self.channels, coefficients[self.members]).unflatten(1, (-1, 3))
        pieces = every.split([len(rows) for rows, _ in self.groups])
        colours = [(basis @ piece).flatten(0, 1) for (_, basis), piece in zip(self.groups, pieces, strict=True)]
        return torch.cat(colours).index_select(0, self.voxel_order)


def _groups_of_like_size(blocks: Blocks) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks, the indices of their voxels padded to one length, and which of those are real."""
    lengths = np.where(blocks.counts < 8, blocks.counts, -(-blocks.counts // 8) * 8)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for group in np.array_split(alike, 1 + len(alike) * length**2 // 2**20):
            present = np.arange(length) < blocks.counts[group, None]
            yield group, blocks.starts[group, None] + np.arange(length) * present, present


def _components(voxels: np.ndarray, present: np.ndarray) -> Tensor:
    """(blocks, voxels, LUMA_COMPONENTS) orthonormal columns, smoothest first, and zero beyond the count of voxels.

    One step of orthogonal iteration from cosines towards the eigenvectors of the covariance. Unlike the eigenvectors
    themselves, the result has no arbitrary signs or order, so every machine finds the same one.
    """
    counts, mask = present.sum(1)[:, None], torch.from_numpy(present[:, :, None])
    width = min(voxels.shape[1], LUMA_COMPONENTS)
    axes, thick = _shapes(voxels, present)
    start = torch.from_numpy(_cosines()[thick[:, None], axes[:, None], voxels, :width]) * mask
    start = (start - start.sum(1, keepdim=True) / torch.from_numpy(counts[:, None])) * mask
    smoothed = torch.from_numpy(_covariance().take(voxels[:, :, None] * 512 + voxels[:, None])) @ start
    smoothed[:, :, 0] = 1
    basis, triangle = torch.linalg.qr(smoothed * mask)
    signs = triangle.diagonal(dim1=1, dim2=2).sign() * torch.from_numpy(np.arange(width) < counts)
    return torch.nn.functional.pad(basis * signs[:, None] * mask, (0, LUMA_COMPONENTS - width))


def _shapes(voxels: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axis that each block's surface faces, and 1 if it is thick along it: two sheets, a corner, a solid."""
    counts, cells = present.sum(1), VOXELS[voxels] * present[:, :, None]
    axes = (counts[:, None] * np.square(cells).sum(1) - np.square(cells.sum(1))).argmin(1)
    depths = np.take_along_axis(cells, axes[:, None, None], 2)[:, :, 0]
    columns = voxels & ~(0b1001001 << axes[:, None])
    stacked = (columns[:, :, None] == columns[:, None]) & (depths[:, :, None] - depths[:, None] >= 2)
    return axes, (12 * (stacked & present[:, None]).any(2).sum(1) > counts).astype(int)


@cache
def _covariance() -> np.ndarray:
    return np.exp(-np.linalg.norm(VOXELS[:, None] - VOXELS, axis=2) / 16)


@cache
def _cosines() -> np.ndarray:
    """(thick or not, axis faced, 512, LUMA_COMPONENTS): cosines by rising frequency. On a sheet they are 2-D."""
    cosines = np.empty((2, 3, 512, LUMA_COMPONENTS))
    for thick, axis in product(range(2), range(3)):
        frequencies = np.array(list(product(range(8 if thick else 1), range(10), range(10))))
        lowest = np.argsort(np.square(frequencies * [1.5, 1, 1]).sum(1), kind="stable")[:LUMA_COMPONENTS]
        phases = (np.roll(VOXELS, -axis, 1)[:, None] + 0.5) * frequencies[lowest]
        cosines[thick, axis] = np.cos(np.pi * phases / 8).prod(2)
    # A trace of noise keeps the columns independent on any set of voxels. numpy promises this generator's values.
    return cosines + np.random.RandomState(0).uniform(-1e-3, 1e-3, cosines.shape[2:])
