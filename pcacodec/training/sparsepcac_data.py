"""Batches for SparsePCAC: several clouds, each with its own rate, far apart in one sparse tensor."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from pcacodec.colour.sparsepcac.blocks import Blocks
from pcacodec.colour.sparsepcac.sites import Sites
from pcacodec.colour.sparsepcac.transform import LAMBDAS, Geometry, to_yuv
from pcacodec.core.morton import to_cells
from pcacodec.training.sparsepcac_recipes import Recipe
from pcacodec.training.synthesis import Corpus, recolour, voxelise

CLOUD_BITS = 16  # of a coordinate; the bits above the next one say which cloud a voxel is in
CACHED_VOXELS = 50_000_000


@dataclass(frozen=True)
class Batch:
    yuv: torch.Tensor
    blocks: Blocks
    geometry: Geometry
    rates: torch.Tensor  # one for each cloud

    def sum_by_cloud(self, values: torch.Tensor, scale: int) -> torch.Tensor:
        """From a row for each site that is `scale` halvings above the voxels."""
        keys = self.geometry.scales[0].scales(scale)[-1].keys
        clouds = self.blocks.tensor(keys >> 3 * (CLOUD_BITS + 1 - scale))
        return values.new_zeros(len(self.rates)).index_add(0, clouds, values.sum(1))


class Batches:
    """The batch of each step depends on the seed and the step alone."""

    def __init__(self, corpus: Corpus, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.corpus, self.recipe, self.seed, self.device = corpus, recipe, seed, device
        self.cloud = lru_cache(CACHED_VOXELS // recipe.voxels)(self._draw)

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, 0, step])
        turns = step * self.recipe.batch + np.arange(self.recipe.batch)
        clouds = [_vary(rng, *self.cloud(turn % self.recipe.clouds)) for turn in turns]
        rates = rng.permutation(np.resize(rng.permutation(len(LAMBDAS)), len(clouds)))
        keys = np.concatenate([keys | index << 3 * (CLOUD_BITS + 1) for index, (keys, _) in enumerate(clouds)])
        voxels = Sites(keys, self.device)
        blocks = Blocks(voxels)
        geometry = Geometry(voxels, blocks, rates[keys[blocks.starts] >> 3 * (CLOUD_BITS + 1)])
        yuv = to_yuv(np.concatenate([rgb for _, rgb in clouds]))
        return Batch(blocks.tensor(yuv).float(), blocks, geometry, blocks.tensor(rates))

    def _draw(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.seed, 1, index])
        kind = rng.choice(list(self.recipe.kinds), p=list(self.recipe.kinds.values()))
        # A sparse cloud costs several times as much a voxel, since it thins out less from scale to scale.
        voxels = self.recipe.voxels // (1 if kind == "solid" else 3)
        return self.corpus.draw(rng, voxels, kind, photo=rng.random() < self.recipe.photo_share)


def _vary(rng: np.random.Generator, keys: np.ndarray, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cloud mirrored, turned, moved against the blocks and recoloured."""
    cells = to_cells(keys)[:, rng.permutation(3)] * rng.choice([-1, 1], 3)
    keys, rgb = voxelise((cells - cells.min(0) + rng.integers(16, size=3)) % 2**CLOUD_BITS, rgb)
    return keys, recolour(rng, rgb)
