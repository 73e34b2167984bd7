"""The encoder and decoder networks: colours <-> latents at 1/8 scale. Each corrects the linear block transform."""

import numpy as np
import torch
from torch import Tensor, nn

from pcacodec.colour.sparsepcac.blocks import CHANNELS, Blocks, BlockTransform
from pcacodec.colour.sparsepcac.convolution import SparseConv
from pcacodec.colour.sparsepcac.sites import Sites
from pcacodec.colour.yuv import BT709

LAMBDAS = np.array([100, 400, 1000, 2000, 4000, 8000, 16000])
ERROR_COST = 7.1  # in bits, of a squared error of one quantiser step
# The step at which bits + lambda x MSE has that cost. The networks see colours in this unit, so all rates look alike.
STEPS = np.sqrt(3 * ERROR_COST / LAMBDAS)
MEAN_PRECISION = 4 / 3  # means are quantised more finely than the rest: their errors show as blocks


def to_yuv(rgb: np.ndarray) -> np.ndarray:
    """From 0..255 to BT.709 in -0.5..0.5."""
    return (rgb / 255 - 0.5) @ BT709.T


def to_rgb(yuv: np.ndarray) -> np.ndarray:
    return (yuv @ np.linalg.inv(BT709).T + 0.5) * 255


class Geometry:
    """What both networks know beforehand: the voxels at four scales, and each block's rate index, from 0."""

    def __init__(self, voxels: Sites, blocks: Blocks, rates: np.ndarray) -> None:
        self.scales = voxels.scales(3)
        self.linear = BlockTransform(voxels, blocks)
        self.rates = blocks.tensor(rates)
        self.used = blocks.tensor(blocks.used)
        self.steps = blocks.tensor(STEPS[rates].repeat(blocks.counts)[:, None]).float()
        self.mean_gains = blocks.tensor(MEAN_PRECISION * blocks.mean_gains / np.sqrt(blocks.counts[:, None])).float()
        # What a squared error of one in each latent adds to the loss, in bits.
        self.error_costs = (
            ERROR_COST / nn.functional.pad(self.mean_gains.expand(-1, 3), (0, CHANNELS - 3), value=1) ** 2
        )

    def contrasts(self, colours: Tensor) -> list[Tensor]:
        """At each scale, (n, 27 x 3) squashed differences from the local mean colour to those around it.

        A missing neighbour gives no difference, so flat colour looks the same on any geometry.
        """
        sums, contrasts = nn.functional.pad(colours.detach(), (0, 1), value=1), []
        for scale, sites in enumerate(self.scales):
            means = sums[:, :3] / sums[:, 3:] * (3 + scale)
            table = np.where(sites.neighbours < 0, sites.neighbours[:, 13:14], sites.neighbours)
            around = means.index_select(0, torch.from_numpy(table).to(sites.device).flatten()).view(-1, 81)
            contrasts.append(nn.functional.softsign(around.sub_(means.repeat(1, 27))))
            parents = torch.from_numpy(sites.parents).to(sites.device)
            sums = sums.new_zeros(len(sites.coarser), 4).index_add_(0, parents, sums)
        return contrasts


class ColourInput(nn.Linear):
    """A 3x3x3 convolution of one scale's colours, added to that scale's features, which gate it."""

    def __init__(self, channels: int) -> None:
        super().__init__(27 * 3, channels)
        nn.init.normal_(self.weight, std=0.2)

    def add(self, features: Tensor, contrasts: Tensor) -> Tensor:
        return torch.addcmul(features, self(contrasts), features.sigmoid())


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv0 = ColourInput(width // 2)
        self.down0 = SparseConv(width // 2, width)
        self.conv1 = SparseConv(width, width)
        self.down1 = SparseConv(width, width)
        self.conv2 = SparseConv(width, width)
        self.down2 = SparseConv(width, CHANNELS, gain=0)
        self.colours1, self.colours2 = ColourInput(width), ColourInput(width)
        self.rate_shrinkage = nn.Parameter(torch.full((len(LAMBDAS), CHANNELS - 3), 0.1))

    def forward(self, yuv: Tensor, geometry: Geometry, corrected: bool = True) -> Tensor:
        """Unrounded latents. The network moves each mean, and draws each other coefficient towards zero."""
        colours = yuv / geometry.steps
        with torch.autocast(yuv.device.type, enabled=False):
            coefficients = geometry.linear.forward(colours)
        change = self._correct(colours, geometry).float() / 16 if corrected else torch.zeros_like(coefficients)
        means, details = coefficients[:, :3] * geometry.mean_gains, coefficients[:, 3:]
        shrinkage = (self.rate_shrinkage[geometry.rates] + change[:, 3:]) * torch.tanh(4 * details)
        return torch.cat([means + change[:, :3], details - shrinkage], 1)

    def _correct(self, colours: Tensor, geometry: Geometry) -> Tensor:
        full, half, quarter, _ = geometry.scales
        contrasts = geometry.contrasts(colours)
        x = self.down0(self.conv0(contrasts[0]), full.down)
        x = self.colours1.add(x, contrasts[1]).relu()
        x = self.down1(self.conv1(x, half.same), half.down)
        x = self.colours2.add(x, contrasts[2]).relu()
        return self.down2(self.conv2(x, quarter.same), quarter.down)


class Decoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up2 = SparseConv(CHANNELS, width)
        self.conv2 = SparseConv(width, width)
        self.up1 = SparseConv(width, width)
        self.conv1 = SparseConv(width, width)
        self.up0 = SparseConv(width, width // 2)
        self.conv0 = SparseConv(width // 2, 3, gain=0)
        self.colours3, self.colours2 = ColourInput(CHANNELS), ColourInput(width)
        self.colours1, self.colours0 = ColourInput(width), ColourInput(width // 2)
        self.rate_gain = nn.Parameter(torch.ones(len(LAMBDAS), CHANNELS - 3))
        self.rate_features = nn.Parameter(torch.zeros(len(LAMBDAS), CHANNELS))

    def forward(self, latents: Tensor, geometry: Geometry) -> Tensor:
        means, details = latents[:, :3], latents[:, 3:]
        coefficients = torch.cat([means / geometry.mean_gains, details * self.rate_gain[geometry.rates]], 1)
        with torch.autocast(latents.device.type, enabled=False):
            colours = geometry.linear.inverse(coefficients)
        features = nn.functional.pad(nn.functional.softsign(details), (3, 0)) + self.rate_features[geometry.rates]
        return (colours + self._correct(features, colours, geometry).float() / 32) * geometry.steps

    def _correct(self, x: Tensor, colours: Tensor, geometry: Geometry) -> Tensor:
        full, half, quarter, _ = geometry.scales
        contrasts = geometry.contrasts(colours)
        x = self.up2(self.colours3.add(x, contrasts[3]), quarter.up)
        x = self.conv2(self.colours2.add(x, contrasts[2]), quarter.same).relu()
        x = self.up1(x, half.up)
        x = self.conv1(self.colours1.add(x, contrasts[1]), half.same).relu()
        x = self.up0(x, full.up)
        return self.conv0(self.colours0.add(x, contrasts[0]), full.same)
