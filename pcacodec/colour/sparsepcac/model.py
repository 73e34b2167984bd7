"""SparsePCAC as a colour model: a tile's colours <-> a hyperprior stream and a latent stream."""

import zlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from pcacodec.colour.sparsepcac.blocks import Blocks
from pcacodec.colour.sparsepcac.entropy import Reader, Writer
from pcacodec.colour.sparsepcac.network import read_network
from pcacodec.colour.sparsepcac.sites import Sites
from pcacodec.colour.sparsepcac.transform import LAMBDAS, Geometry, to_rgb, to_yuv
from pcacodec.core.weights import Weights
from pcacodec.errors import OptionError, StreamError
from pcacodec.motion.history import History

# A tile is coded in parts of about this much, which bounds the memory. The numbers are part of the stream format.
PART_VOXELS = 2**18
VOXELS_FOR_A_BLOCK = 4  # a block's 128 channels take as much room as so many voxels' features
RATES = range(1, len(LAMBDAS) + 1)


class SparsePCAC:
    def __init__(self, weights: Weights, device: torch.device) -> None:
        network, self.tables = read_network(weights)
        self.digest = weights.digest
        self.device = device
        self.encoder = network.encoder.to(device)
        self.decoder = network.decoder.to(device)
        self.prior = network.prior.make_exact()

    @torch.inference_mode()
    def encode(
        self, keys: np.ndarray, rgb: np.ndarray, rate: float, history: History | None = None
    ) -> tuple[list[bytes], np.ndarray]:
        if rate not in RATES:
            raise OptionError(f"sparsepcac has the whole rates 1 to {RATES[-1]}, and no `rate` {rate:g}")
        voxels, starts, counts = np.unique(keys, return_index=True, return_counts=True)
        yuv = to_yuv(np.add.reduceat(rgb, starts, dtype=np.float64) / counts[:, None])
        writer, decoded, check = Writer(self.prior, self.tables, int(rate) - 1), np.empty(yuv.shape, np.float32), 0
        for part, blocks, geometry in self._parts(voxels, writer.rate):
            latents = self.encoder(torch.from_numpy(yuv[part]).float().to(self.device), geometry)
            rounded = writer.write(blocks, latents.cpu().numpy(), geometry.error_costs.cpu().numpy())
            decoded[part], check = self._colours(rounded, geometry), _checksum(rounded, check)
        hyper, main = writer.streams()
        return [hyper, main + check.to_bytes(4, "little")], decoded.repeat(counts, 0)

    @torch.inference_mode()
    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float, history: History | None = None) -> np.ndarray:
        if rate not in RATES or len(streams) != 2:
            raise StreamError(f"the stream is damaged: sparsepcac never writes {len(streams)} parts at rate {rate:g}")
        voxels, counts = np.unique(keys, return_counts=True)
        reader = Reader(self.prior, self.tables, int(rate) - 1, [streams[0], streams[1][:-4]])
        decoded, check = np.empty((len(voxels), 3), np.float32), 0
        for part, blocks, geometry in self._parts(voxels, reader.rate):
            rounded = reader.read(blocks)
            decoded[part], check = self._colours(rounded, geometry), _checksum(rounded, check)
        if check.to_bytes(4, "little") != streams[1][-4:]:
            raise StreamError("the colour stream is damaged: its latents fail their checksum")
        return decoded.repeat(counts, 0)

    def _parts(self, keys: np.ndarray, rate: int) -> Iterator[tuple[slice, Blocks, Geometry]]:
        keys = _without_empty_scales(keys)
        for part in _split(keys):
            voxels = Sites(keys[part], self.device)
            on_device = Blocks(voxels)
            yield part, Blocks(Sites(keys[part])), Geometry(voxels, on_device, np.full(len(on_device), rate))

    def _colours(self, latents: torch.Tensor, geometry: Geometry) -> np.ndarray:
        return to_rgb(self.decoder(latents.float().to(self.device), geometry).cpu().numpy()).clip(0, 255)


def _without_empty_scales(keys: np.ndarray) -> np.ndarray:
    """The keys on the coarsest grid that keeps them distinct, where the kernels reach the most neighbours."""
    while len(keys) > 1 and np.diff(keys >> 3).all():
        keys = keys >> 3
    return keys


def _split(keys: np.ndarray) -> list[slice]:
    """Runs of like cost, which end where a hyper latent's cube of 32 voxels ends."""
    costs = np.cumsum(1 + VOXELS_FOR_A_BLOCK * (np.diff(keys >> 9, prepend=-1) != 0))
    count = 1 + costs[-1] // PART_VOXELS
    cubes = keys[np.searchsorted(costs, np.arange(count) * costs[-1] // count)] >> 15 << 15
    return [slice(*ends) for ends in pairwise([*np.unique(np.searchsorted(keys, cubes)), len(keys)])]


def _checksum(latents: torch.Tensor, so_far: int) -> int:
    return zlib.crc32(latents.numpy().astype("<i2").tobytes(), so_far)
